"""Reload the alert routes when their file changes."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from ..errors import HeadlandError
from .routes import Routing

POLL_INTERVAL_S = 1.0

log = logging.getLogger(__name__)

type _FileVersion = tuple[int, int, int] | None  # the inode, size and change time; None if there is no file


class RoutingSource:
    """`routing` is the last valid result of `load`, which reads `path`. Without a `path`, it never changes."""

    def __init__(self, load: Callable[[], Routing], path: Path | None = None) -> None:
        self._load, self._path = load, path
        self._loaded_version = self._polled_version = self._get_version()
        self._next_poll_s = 0.0
        self.routing = load()
        self.error: str | None = None  # why the file's current content does not apply

    async def run(self) -> None:
        """Poll until cancelled."""
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            self.poll()

    def poll(self) -> None:
        """Load a changed file once it has been stable for an interval, since half of a file may be valid too."""
        if time.monotonic() < self._next_poll_s:
            return
        self._next_poll_s = time.monotonic() + POLL_INTERVAL_S
        previous_version, self._polled_version = self._polled_version, self._get_version()
        if self._loaded_version != self._polled_version == previous_version:
            self._loaded_version = self._polled_version
            try:
                self.routing, self.error = self._load(), None
                log.info("reloaded %s; routes: %d", self._path, len(self.routing.routes))
            except (HeadlandError, OSError) as error:
                self.error = f"{self._path}: {error.strerror}" if isinstance(error, OSError) else str(error)
                log.error("the previous alert routes still apply: %s", self.error)

    def _get_version(self) -> _FileVersion:
        try:
            status = self._path and self._path.stat()
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_ctime_ns)
