"""Run the notifier and the heartbeat on a separate event loop, so that they and the worker cannot block each other."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

SHUTDOWN_TIMEOUT_S = 25.0  # exceeds a channel's SEND_TIMEOUT_S

log = logging.getLogger(__name__)

type Job = Callable[[asyncio.Event], Awaitable[None]]  # returns once the stop event is set


@contextmanager
def run_in_background(jobs: Sequence[Job]) -> Iterator[None]:
    loop, stop_event = asyncio.new_event_loop(), asyncio.Event()

    async def run_jobs() -> None:
        await asyncio.gather(stop_event.wait(), *(job(stop_event) for job in jobs))

    thread = threading.Thread(target=loop.run_until_complete, args=[run_jobs()], name="alerts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop_event.set)
        thread.join(SHUTDOWN_TIMEOUT_S)
        if thread.is_alive():
            log.warning("alerts did not stop within %.0f s, so the last one may be sent again", SHUTDOWN_TIMEOUT_S)
