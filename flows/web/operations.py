"""The actions behind the pages' buttons. Each publishes the same message as its command."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from ...pipeline.access.tokens import Grant
from ...pipeline.alerts.acknowledge import acknowledge_findings
from ...pipeline.alerts.channel import send_to_routes
from ...pipeline.alerts.messages import build_test_message
from ...pipeline.alerts.state import AlertState, list_active_mutes
from ...pipeline.alerts.store import write_mute
from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import LIVE
from ...pipeline.notices import Notice, encode_notice
from ...pipeline.status.common import NotFoundError
from ...pipeline.status.findings import query_finding, query_open_findings, to_finding_status
from ...pipeline.status.models import FindingDetail, FindingStatus
from ...pipeline.status.sensors import FarmSensors, query_sensors
from ..live.actions import build_false_alarm, build_mute, build_replacement, build_sensor_addition
from .backend import Backend
from .errors import ForbiddenError, UnavailableError
from .limits import ACTION_RATE, ROUTE_TEST_RATE
from .views import ReadSession

APPLY_TIMEOUT_S = 3.0
APPLY_POLL_INTERVAL_S = 0.1


class Session(ReadSession):
    """Each action returns once Kafka has acknowledged it.

    One that a worker applies also waits up to APPLY_TIMEOUT_S for the result, and returns whether it has seen it.
    """

    async def acknowledge_finding(self, farm: str, finding_id: str, run: str = LIVE) -> None:
        finding, backend = await self._find_finding(farm, finding_id, run), self._backend
        if finding.closed:
            raise HeadlandError("the finding has already closed")
        async with backend.kafka.guard_write():
            await acknowledge_findings(backend.services, backend.kafka.alerts, [finding.id], self.grant.name)

    async def mute_finding(self, farm: str, finding_id: str, duration: str = "7d") -> None:
        """Mute the finding's check on its sensor, for a span such as `12h`, or `forever`."""
        finding, backend = await self._find_finding(farm, finding_id, LIVE), self._backend
        mute = build_mute(farm, finding.sensor, finding.check, duration)
        async with backend.kafka.guard_write():
            await write_mute(backend.services, mute)
        backend.kafka.alerts.mutes[farm, mute.sensor, mute.check] = mute

    async def unmute_finding(self, farm: str, finding_id: str) -> None:
        """Remove every mute that covers the finding."""
        finding, backend = await self._find_finding(farm, finding_id, LIVE), self._backend
        for mute in list_active_mutes(backend.kafka.alerts.mutes, farm, finding.sensor, finding.check, time.time()):
            async with backend.kafka.guard_write():
                await write_mute(backend.services, mute, is_removed=True)
            backend.kafka.alerts.mutes.pop((farm, mute.sensor, mute.check), None)

    async def mark_false_alarm(self, farm: str, finding_id: str, run: str = LIVE) -> bool:
        finding = await self._find_finding(farm, finding_id, run)

        async def is_closed() -> bool:
            return bool((await self._backend.query(query_finding, finding.run, farm, finding_id)).closed)

        return await self._publish_notice(build_false_alarm(finding, self.grant.name), is_closed)

    async def record_replacement(self, farm: str, sensor: str, run: str = LIVE) -> bool:
        self._require_action(farm, run)
        notice = build_replacement(run, farm, sensor)
        if sensor not in (await self._query_sensors(run, farm)).catalog:
            raise NotFoundError(f"the catalog of farm {farm!r} has no sensor {sensor!r}")

        async def are_findings_closed() -> bool:
            findings = await self._backend.query(query_open_findings, run, farm)
            return not any(finding.sensor == sensor and finding.opened <= notice.time for finding in findings)

        return await self._publish_notice(notice, are_findings_closed)

    async def confirm_sensor(self, farm: str, row: Mapping[str, Any]) -> bool:
        """Add a sensor to a live farm's catalog. `row` has the fields of `Sensor`."""
        self._require_action(farm)
        notice = build_sensor_addition(farm, row)

        async def is_cataloged() -> bool:
            stored = (await self._query_sensors(LIVE, farm)).catalog.get((sensor := notice.sensors[0]).name, {})
            return (stored.get("quantity"), stored.get("unit")) == (sensor.quantity.label, sensor.unit)

        return await self._publish_notice(notice, is_cataloged)

    async def test_route(self, name: str) -> str | None:
        """Send a test message, and return the reason if its delivery failed."""
        self.require_scope("act")
        if not (routes := [route for route in self._list_routes() if route.name == name]):
            raise NotFoundError(f"there is no route {name!r:.100}")
        if not self._can_test_route(routes[0]):
            raise ForbiddenError(f"route {name!r} also serves farms that the token does not cover")
        self._backend.buckets.consume(ROUTE_TEST_RATE, name)
        return (await asyncio.to_thread(send_to_routes, routes, build_test_message))[name]

    def _require_action(self, farm: str, *other_names: str) -> None:
        self._require_farm("act", farm, *other_names)
        self._backend.buckets.consume(ACTION_RATE, self.grant.name)

    async def _find_finding(self, farm: str, finding_id: str, run: str) -> FindingStatus:
        """Prefer the alert's own copy, so that it can be acknowledged or muted while InfluxDB is down."""
        self._require_action(farm, run, finding_id)
        if (state := self._backend.kafka.alerts.states.get(finding_id)) and state.finding.farm == farm:
            return to_finding_status(state.finding)
        return await self._backend.query(query_finding, run, farm, finding_id)

    async def _query_sensors(self, run: str, farm: str) -> FarmSensors:
        return await self._backend.query(query_sensors, run, farm, time.time())

    async def _publish_notice(self, notice: Notice, is_applied: Callable[[], Awaitable[bool]]) -> bool:
        await self._backend.kafka.publish([(notice.farm, encode_notice(notice))])
        try:
            async with asyncio.timeout(APPLY_TIMEOUT_S):
                while not await is_applied():
                    await asyncio.sleep(APPLY_POLL_INTERVAL_S)
        except TimeoutError, UnavailableError:
            return False
        return True


class LinkSession:
    """What an alert's link permits: to see its one finding, and to acknowledge it in the name of the route."""

    def __init__(self, backend: Backend, finding_id: str, route_name: str) -> None:
        if not (state := backend.kafka.alerts.states.get(finding_id)):
            raise NotFoundError("this alert has ended; sign in to see its finding")
        self._state: AlertState = state
        grant = Grant.model_construct(name=route_name[:60], scopes=("read", "act"), farms=(state.finding.farm,))
        self._session = Session(backend, grant)

    async def get_finding(self) -> FindingDetail:
        """While InfluxDB is down, the result has no `history`."""
        finding = to_finding_status(self._state.finding)
        try:
            detail = await self._session.describe_finding(finding)
        except UnavailableError, NotFoundError:
            detail = self._session.build_finding_detail(finding, self._state.timezone, None)
        history = detail.history and replace(detail.history, findings=[detail.finding])
        return replace(detail, history=history, actions=["acknowledge"] if "acknowledge" in detail.actions else [])

    async def acknowledge_finding(self) -> None:
        await self._session.acknowledge_finding(self._state.finding.farm, self._state.finding.id)
