"""The clients and caches that all requests share. Nothing here is lost by a restart."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Concatenate

from ...pipeline.access.tokens import Grant
from ...pipeline.alerts.reload import RoutingSource
from ...pipeline.alerts.routes import Routing
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.influx.client import Influx
from ...pipeline.model.records import LIVE
from ...pipeline.status.common import NotFoundError, Row
from ...pipeline.status.fleet import query_farms_by_run, query_fleet, query_workers
from ...pipeline.status.models import FarmSummary, Health
from .cache import QueryCache
from .errors import UnavailableError
from .kafka import KAFKA_DOWN, KafkaGateway
from .limits import TokenBuckets

HEALTH_INTERVAL_S = 2.0
HEALTH_TIMEOUT_S = 10
QUERY_THREAD_COUNT = 8
STARTUP_TIMEOUT_S = 30.0
MAX_HEALTHY_LAG = 100_000  # messages; a worker reads that many in seconds
MAX_QUERIED_FARMS = 20  # a token with more farms, or with a prefix, shares the whole fleet's cached list
INFLUX_DOWN = "InfluxDB is unavailable"

log = logging.getLogger(__name__)


class Backend:
    def __init__(self, services: Services, routing_source: RoutingSource | None) -> None:
        self.services, self._routing_source = services, routing_source
        self.kafka, self.buckets = KafkaGateway(services), TokenBuckets()
        self._influx = Influx(services)
        self._health_influx = Influx(services.model_copy(update={"influx_retention": None}), HEALTH_TIMEOUT_S)
        self._executor = ThreadPoolExecutor(QUERY_THREAD_COUNT)  # its own, so that slow queries delay no upload
        self.workers: list[Row] | None = None  # their latest `worker_health` points; None while InfluxDB is down
        self._fleets = QueryCache[str, list[FarmSummary]](
            lambda run: self.query(query_fleet, run, None, time.time()), pinned_key=LIVE
        )
        self._runs = QueryCache[None, dict[str, list[str]]](lambda _: self.query(query_farms_by_run, None), None)
        self._last_influx_error = ""

    @property
    def routing(self) -> Routing | None:
        return self._routing_source and self._routing_source.routing

    @property
    def routes_error(self) -> str | None:
        return self._routing_source and self._routing_source.error

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        """Run the background tasks. A server that is down does not prevent the start, so that pages can report it."""
        await self._poll_workers()
        jobs = self.kafka.run(), self._watch_workers(), self._fleets.run(), self._runs.run()
        tasks = list(map(asyncio.create_task, jobs))
        tasks += [asyncio.create_task(self._routing_source.run())] if self._routing_source else []
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.kafka.has_tried.wait(), STARTUP_TIMEOUT_S)
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def query[**Arguments, Result](
        self,
        function: Callable[Concatenate[Influx, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call a query function in a thread, or fail at once if the last health check failed."""
        if self.workers is None:
            raise UnavailableError(INFLUX_DOWN)
        try:
            return await asyncio.wrap_future(self._executor.submit(function, self._influx, *args, **kwargs))
        except NotFoundError:
            raise
        except HeadlandError as error:
            self._log_influx_error(error)
            raise UnavailableError(INFLUX_DOWN) from None

    async def list_runs(self, grant: Grant) -> dict[str, list[str]]:
        """Return the sorted runs that have a farm which `grant` covers, each with up to MAX_QUERIED_FARMS of them."""
        if names := _list_few_farms(grant):
            farms_by_run = await self.query(query_farms_by_run, names)
        else:
            farms_by_run, _ = await self._runs.get_value(None)
        covered = {run: filter(grant.covers_farm, farms_by_run[run]) for run in sorted(farms_by_run)}
        return {run: sample for run, farms in covered.items() if (sample := list(islice(farms, MAX_QUERIED_FARMS)))}

    async def list_farms(self, grant: Grant, run: str) -> tuple[list[FarmSummary], float]:
        """Return the farms that `grant` covers, worst first, and the time at which the list was current."""
        if names := _list_few_farms(grant):
            return await self.query(query_fleet, run, names, now_s := time.time()), now_s
        fleet, loaded_s = await self._fleets.get_value(run)
        return [summary for summary in fleet if grant.covers_farm(summary.farm)], loaded_s

    def get_health(self) -> Health:
        workers, problems = self.workers or [], []
        lag = round(sum(worker["lag"] for worker in workers))
        if not self.kafka.is_up:
            problems.append(f"{KAFKA_DOWN}, so no reading arrives and no alert is sent.")
        if self.workers is None:
            problems.append(f"{INFLUX_DOWN}, so the current readings and findings are unknown.")
        elif not workers:
            problems.append("No worker is running, so readings are not checked and no alert is sent.")
        elif lag > MAX_HEALTHY_LAG:
            problems.append(f"The workers are {lag:,} messages behind, so findings and alerts are late.")
        return Health(self.kafka.is_up, self.workers is not None, len(workers), lag, problems)

    async def _watch_workers(self) -> None:
        while True:
            await asyncio.sleep(HEALTH_INTERVAL_S)
            await self._poll_workers()

    async def _poll_workers(self) -> None:
        try:
            if self.workers is None:
                await asyncio.to_thread(self._health_influx.ensure_database)
            self.workers = await asyncio.to_thread(query_workers, self._health_influx, time.time())
        except Exception as error:  # of any kind, or the last good report would stand for ever
            self.workers = None
            self._log_influx_error(error)

    def _log_influx_error(self, error: Exception) -> None:
        if str(error) != self._last_influx_error:
            log.warning("%s", error)
        self._last_influx_error = str(error)


def _list_few_farms(grant: Grant) -> tuple[str, ...]:
    """Return the token's farms if they can be queried by name, and otherwise nothing."""
    farms = grant.farms or ()
    return farms if len(farms) <= MAX_QUERIED_FARMS and not any(farm.endswith("*") for farm in farms) else ()
