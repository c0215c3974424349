"""A dead man's switch: ping a monitor's URL only while the worker is healthy."""

import asyncio
import logging
import operator
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from urllib3 import Retry
from urllib3.exceptions import HTTPError

from ..config import Services
from ..errors import HeadlandError
from ..http_client import create_http_client
from ..influx.client import Influx, quote_string
from ..influx.lines import HEALTH
from ..kafka import clients
from ..kafka.backlog import fetch_offsets
from ..model.times import MINUTE_S, format_duration
from ..worker.metrics import REPORT_INTERVAL_S, get_worker_name

MAX_LAG_S = 5 * MINUTE_S  # well above the maximum checkpoint interval
MAX_REPORT_AGE_S = 3 * REPORT_INTERVAL_S
PING_TIMEOUT_S = 10
_REDIRECTS_ONLY = Retry(None, connect=0, read=0, other=0, redirect=10, raise_on_redirect=False, retry_after_max=0)

log = logging.getLogger(__name__)


class LagMonitor:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, list[int]]] = deque()  # times and end offsets

    def check_progress(self, committed: list[int], ends: list[int], now_s: float) -> bool:
        """Record `ends`, and return whether `committed` has reached the end offsets of MAX_LAG_S ago."""
        self._samples.append((now_s, ends))
        while len(self._samples) > 1 and now_s - self._samples[1][0] >= MAX_LAG_S:
            self._samples.popleft()
        sampled_s, old_ends = self._samples[0]
        return now_s - sampled_s < MAX_LAG_S or all(map(operator.ge, committed, old_ends, strict=False))


class Heartbeat:
    """Checks the worker's health from what has reached Kafka and InfluxDB, so that it detects a hung worker."""

    def __init__(self, services: Services, url: str, get_alert_failure: Callable[[], str | None]) -> None:
        self._services, self._url, self._get_alert_failure = services, url, get_alert_failure
        self._influx, self._lag_monitor = Influx(services), LagMonitor()

    async def run(self, stop_event: asyncio.Event) -> None:
        last_failure = None
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop_event.wait(), self._services.heartbeat_every)
                return
            failure = await self._find_failure() or await asyncio.to_thread(send_ping, self._url)
            if failure and failure != last_failure:
                log.warning("no heartbeat: %s", failure)
            elif last_failure and not failure:
                log.info("heartbeat resumed")
            last_failure = failure

    async def _find_failure(self) -> str | None:
        since_ms = round((time.time() - MAX_REPORT_AGE_S) * 1000)
        query = f"SELECT lag FROM {HEALTH} WHERE worker = {quote_string(get_worker_name())} AND time > {since_ms}ms"
        try:
            with clients.translate_kafka_errors(self._services):
                offsets = await asyncio.wait_for(fetch_offsets(self._services), clients.REQUEST_TIMEOUT_S)
            (reports,) = await asyncio.to_thread(self._influx.query, [query])
        except (HeadlandError, OSError) as error:
            return str(error)
        if not self._lag_monitor.check_progress(*offsets, time.monotonic()):
            return f"the workers are more than {format_duration(MAX_LAG_S)} behind"
        if reports.is_empty():
            return f"this worker has stored no health report in the last {format_duration(MAX_REPORT_AGE_S)}"
        return self._get_alert_failure()


def send_ping(url: str) -> str | None:
    """GET `url`, following redirects. Return None on success, or a reason that omits the secret URL."""
    try:
        with create_http_client(url, PING_TIMEOUT_S) as client:
            response = client.request("GET", url, retries=_REDIRECTS_ONLY, preload_content=False)
            response.close()
    except HTTPError, OSError, ValueError:
        return "HEADLAND_HEARTBEAT_URL cannot be reached"
    return None if 200 <= response.status < 300 else f"HEADLAND_HEARTBEAT_URL returned HTTP {response.status}"
