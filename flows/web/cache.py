"""A stale-while-revalidate cache for the queries whose cost grows with the fleet."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

MAX_UNCACHED_S = 0.1  # a result that loads faster than this is not kept
AGE_PER_LOAD_TIME = 10  # a kept result is reloaded at this multiple of its load time, which bounds InfluxDB's load
MAX_IDLE_S = 3600.0
POLL_INTERVAL_S = 1.0
PRELOAD_INTERVAL_S = 30.0  # of the pinned key while it has no entry, as after a failure or while the fleet is small


@dataclass
class _Entry[Value]:
    value: Value
    loaded_s: float  # when the load started
    duration_s: float
    used_s: float


class QueryCache[Key: Hashable, Value]:
    def __init__(self, load_value: Callable[[Key], Awaitable[Value]], pinned_key: Key) -> None:
        """The result for `pinned_key` is kept fresh even if no request uses it."""
        self._load_value, self._pinned_key = load_value, pinned_key
        self._entries: dict[Key, _Entry[Value]] = {}
        self._loads: dict[Key, asyncio.Task[_Entry[Value]]] = {}

    async def get_value(self, key: Key) -> tuple[Value, float]:
        """Return the value and the time at which it was current."""
        if not (entry := self._entries.get(key)):
            entry = await self._load_once(key)
        entry.used_s = time.time()
        return entry.value, entry.loaded_s

    async def run(self) -> None:
        """Reload the kept results until cancelled. One that fails is dropped, so that a request sees the error."""
        next_preload_s = 0.0
        while True:
            if self._pinned_key not in self._entries and time.time() >= next_preload_s:
                with suppress(Exception):
                    await self._load_once(self._pinned_key)
                next_preload_s = time.time() + PRELOAD_INTERVAL_S
            await asyncio.sleep(POLL_INTERVAL_S)
            for key, entry in list(self._entries.items()):
                if time.time() - entry.used_s > MAX_IDLE_S and key != self._pinned_key:
                    self._entries.pop(key, None)
                elif time.time() - entry.loaded_s > AGE_PER_LOAD_TIME * entry.duration_s:
                    with suppress(Exception):
                        await self._load_once(key)

    async def _load_once(self, key: Key) -> _Entry[Value]:
        """Share one load between concurrent callers."""
        if key not in self._loads:
            self._loads[key] = asyncio.create_task(self._load_entry(key))
        return await asyncio.shield(self._loads[key])

    async def _load_entry(self, key: Key) -> _Entry[Value]:
        start_s = time.time()
        try:
            value = await self._load_value(key)
        finally:
            del self._loads[key]
            previous = self._entries.pop(key, None)
        entry = _Entry(value, start_s, time.time() - start_s, previous.used_s if previous else start_s)
        if entry.duration_s > MAX_UNCACHED_S:
            self._entries[key] = entry
        return entry
