"""Consume the findings topic and send notifications. It has one partition, whose owner is the only sender."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import override

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from ..access.links import build_link_url
from ..config import Services
from ..errors import HeadlandError
from ..kafka import clients
from ..kafka.topics import ensure_topics
from ..model.records import DRILL_PREFIX
from ..model.times import HOUR_S, MINUTE_S
from .channel import Channel, DeliveryError, Message, create_executor, send_to_routes
from .rate_limit import Notification, RateLimiter
from .reload import RoutingSource
from .store import AlertSnapshot, AlertStore

POLL_TIMEOUT_MS = 250
MAX_POLL_RECORDS = 2_000
STALL_TIMEOUT_S = MINUTE_S
CANARY_RUN_PREFIX = f"{DRILL_PREFIX}canary-"
MAX_CANARY_AGE_S = HOUR_S  # an older canary's finding is from a backlog

log = logging.getLogger(__name__)


class Notifier(ConsumerRebalanceListener):
    def __init__(self, services: Services, source: RoutingSource) -> None:
        self._services, self._source = services, source
        self._reported_error: str | None = None  # of the routes file
        self._report_task: asyncio.Task[object] | None = None
        self._session: _SenderSession | None = None
        self._lock = asyncio.Lock()  # makes a rebalance wait for the current iteration
        self._last_poll_s = time.monotonic()

    def get_failure(self) -> str | None:
        """Return the reason why no alert can be sent now, or None."""
        if time.monotonic() - self._last_poll_s > STALL_TIMEOUT_S:
            return "the sending of alerts has stalled"
        if session := self._session:
            direct_routes = (route for route in session.routing.routes if not route.escalation_only)
            if all(session.health.routes[route.name].failing_since_s for route in direct_routes):
                return "every alert route is failing"
        return None

    async def run(self, stop_event: asyncio.Event) -> None:
        """Run until `stop_event` is set, restarting from the saved state after any exception."""
        last_error = ""
        while not stop_event.is_set():
            try:
                await self._consume_findings(stop_event)
            except Exception as error:
                is_outage = isinstance(error, KafkaError | OSError | HeadlandError)
                if repr(error) != last_error:
                    log.warning("alerts are delayed: %r", error, exc_info=not is_outage)
                last_error = repr(error)
                await asyncio.sleep(clients.REJOIN_DELAY_S)

    @override
    async def on_partitions_assigned(self, assigned: object) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Do nothing: the next iteration of the poll loop starts the session."""

    @override
    async def on_partitions_revoked(self, revoked: object) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        await self._close_session()

    async def _consume_findings(self, stop_event: asyncio.Event) -> None:
        topics = await ensure_topics(self._services)
        group_options = clients.build_group_options(self._services, topics.alerts)
        async with (
            clients.open_producer(self._services) as producer,
            clients.open_consumer(self._services, fetch_max_wait_ms=POLL_TIMEOUT_MS) as state_consumer,
            clients.open_consumer(self._services, rebalance_timeout_ms=30_000, **group_options) as consumer,
        ):
            consumer.subscribe([topics.findings], listener=self)
            try:
                while not stop_event.is_set():
                    await self._reload_routes()
                    has_waited = self._session and await self._session.wait_for_send()
                    timeout_ms = 0 if has_waited else POLL_TIMEOUT_MS
                    fetched = await consumer.getmany(timeout_ms=timeout_ms, max_records=MAX_POLL_RECORDS)
                    async with self._lock, asyncio.timeout(clients.REQUEST_TIMEOUT_S):
                        if self._session:
                            await self._session.process([record for records in fetched.values() for record in records])
                        elif consumer.assignment():
                            snapshot = await AlertSnapshot.load(topics.alerts, state_consumer)
                            store = AlertStore(topics.alerts, state_consumer, snapshot, self._source.routing)
                            self._session = _SenderSession(consumer, producer, store, self._services.web_url)
                            await _seek_to_committed(consumer, TopicPartition(topics.findings, 0))
                            log.info("sending alerts; routes: %d", len(self._source.routing.routes))
                    self._last_poll_s = time.monotonic()
            finally:
                await self._close_session()

    async def _reload_routes(self) -> None:
        """End a session whose routes are outdated. The next one resumes from the saved state."""
        source = self._source
        source.poll()
        if self._session and self._session.routing != source.routing:
            await self._close_session()
        if self._session and source.error and source.error != self._reported_error:
            # A worker cannot start with this file, so the operator must learn of it before the next restart.
            message = Message(
                "Alert routes not reloaded", f"{source.error}. The previous routes still apply.", "warning"
            )
            routes = [route for route in source.routing.routes if route.receives_drill_alerts]
            self._report_task = asyncio.create_task(asyncio.to_thread(send_to_routes, routes, lambda _: message))
        self._reported_error = source.error if self._session else self._reported_error

    async def _close_session(self) -> None:
        async with self._lock:
            session, self._session = self._session, None
            if session:
                await session.close()


async def _seek_to_committed(consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
    """Rewind to the first finding that the saved state may not include."""
    if (offset := await consumer.committed(partition)) is None:
        await consumer.seek_to_beginning(partition)
    else:
        consumer.seek(partition, offset)


class _SenderSession:
    """One period as the partition's owner. The order is: save the findings, commit, send, save the deliveries."""

    def __init__(
        self, consumer: AIOKafkaConsumer, producer: AIOKafkaProducer, store: AlertStore, web_url: str | None
    ) -> None:
        self._consumer, self._producer, self._store = consumer, producer, store
        self.routing, self.health = store.tracker.routing, store.health
        self._channels = channels = {route.name: Channel(route) for route in self.routing.routes}
        self._executor = create_executor(len(channels))
        fits_by_route = {name: channel.fits_message for name, channel in channels.items()}
        build_link = partial(build_link_url, web_url, store.link_key) if web_url else None
        self._limiter = RateLimiter(store.tracker, store.health, fits_by_route, build_link)
        self._canary_routes = {name for name, channel in channels.items() if channel.receives_canary}
        self._in_flight: dict[asyncio.Future[None], Notification] = {}
        self._last_prune_s = 0.0

    async def wait_for_send(self) -> bool:
        """Wait instead of polling, so that a batch's messages follow each other. Return False if none is in flight."""
        if not self._in_flight:
            return False
        await asyncio.wait(self._in_flight, timeout=POLL_TIMEOUT_MS / 1000, return_when=asyncio.FIRST_COMPLETED)
        return True

    async def process(self, records: Sequence[ConsumerRecord]) -> None:
        now_s = time.time()
        min_canary_s = now_s - MAX_CANARY_AGE_S
        self._collect_results(now_s)
        for record in records:
            try:
                if "run" not in (payload := json.loads(record.value or b"")):  # only live findings omit `run`
                    self._store.tracker.update_finding(payload, now_s)
                elif payload["run"].startswith(CANARY_RUN_PREFIX) and record.timestamp / 1000 > min_canary_s:
                    self.health.start_canary(payload["run"], self._canary_routes)
            except ValueError, KeyError, TypeError, AttributeError:
                log.warning("skipped offset %d of %s, which is not a valid finding", record.offset, record.topic)
        if now_s - self._last_prune_s > HOUR_S:
            self._last_prune_s = now_s
            self._store.tracker.prune(now_s)
        await self._store.poll_commands()
        await self._store.save(self._producer)
        notifications = list(self._limiter.take_due_notifications(now_s))
        if records or notifications:
            await self._consumer.commit()  # fencing: fails if the partition has been reassigned
        for notification in notifications:
            send = self._channels[notification.route_state.route.name].send
            self._in_flight[asyncio.wrap_future(self._executor.submit(send, notification.message))] = notification

    async def close(self) -> None:
        """Wait for the in-flight sends and save their results, so that the next owner does not repeat them."""
        self._executor.shutdown(wait=False)
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        self._collect_results(time.time())
        await asyncio.wait_for(self._store.save(self._producer), clients.REQUEST_TIMEOUT_S)

    def _collect_results(self, now_s: float) -> None:
        for future in [future for future in self._in_flight if future.done()]:
            notification, error = self._in_flight.pop(future), future.exception()
            name = notification.route_state.route.name
            cause = error and f"route {name!r} failed ({type(error).__name__})"  # its text may hold the URL
            if isinstance(error, DeliveryError):
                cause = str(error)
            if not cause:
                log.info("sent on route %r; findings: %d", name, len(notification.alerts))
            elif not self.health.routes[name].failing_since_s:
                log.warning("%s; retrying with backoff", cause)
            self._limiter.record_result(notification, cause, now_s)
