"""The data behind each page, limited to the farms that a token covers."""

import time
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from ...deploy.common import DEMO_RUN_PREFIX
from ...pipeline.access.tokens import Grant, Scope
from ...pipeline.alerts.routes import Route
from ...pipeline.alerts.state import RouteHealth, list_active_mutes
from ...pipeline.model.names import find_name_error
from ...pipeline.model.records import LIVE, WHOLE_FARM
from ...pipeline.model.times import DAY_S, HOUR_S, to_datetime
from ...pipeline.monitor.coverage import UNCATALOGED
from ...pipeline.notices import can_be_false_alarm
from ...pipeline.status import models
from ...pipeline.status.common import NotFoundError
from ...pipeline.status.farm import query_farm
from ...pipeline.status.findings import query_finding
from ...pipeline.status.fleet import query_drills, query_timezone
from ...pipeline.status.sensors import query_history, query_sensors
from ...producers.ingest.suggestions import list_unit_choices, suggest_row
from .backend import Backend
from .errors import ForbiddenError

MAX_SETUP_FARMS = 20
_WEATHER_CHECKS = ("frost", "frost_watch", "threshold")  # which imply no fault of the sensor


class ReadSession:
    """A farm that the token does not cover raises NotFoundError, like one that does not exist."""

    def __init__(self, backend: Backend, grant: Grant) -> None:
        self._backend, self.grant = backend, grant

    def require_scope(self, scope: Scope) -> None:
        if scope not in self.grant.scopes:
            raise ForbiddenError(f"the token lacks the scope {scope!r}")

    def _require_farm(self, scope: Scope, farm: str, *other_names: str) -> None:
        self.require_scope(scope)
        if not self.grant.covers_farm(farm) or find_name_error(farm):
            raise NotFoundError(f"there is no farm {farm!r:.200}")
        _require_names(*other_names)

    def get_health(self) -> models.Health:
        self.require_scope("read")
        return self._backend.get_health()

    async def list_farms(
        self, run: str | None = None, search: str = "", offset: int = 0, limit: int = 50
    ) -> models.FarmList:
        """`run` defaults to `live`, or to the newest demo if the token covers no live farm."""
        self.require_scope("read")
        runs = await self._backend.list_runs(self.grant)
        run = run or _select_default_run(runs)
        if run not in (LIVE, *runs):
            raise NotFoundError(f"there is no run {run!r:.200}")
        fleet, loaded_s = await self._backend.list_farms(self.grant, run)
        search = search.strip().casefold()
        matches = [summary for summary in fleet if search in summary.farm.casefold()]
        page = matches[offset : offset + limit]
        return models.FarmList(run, list(runs), page, len(matches), to_datetime(loaded_s), self.get_health())

    async def get_timezone(self, run: str | None = None) -> str:
        """Return the time zone for a page about several farms: the token's, or else that of most of its farms."""
        self.require_scope("read")
        if self.grant.timezone:
            return self.grant.timezone
        runs = await self._backend.list_runs(self.grant)
        run = run or _select_default_run(runs)
        return await self._backend.query(query_timezone, run, runs[run]) if run in runs else "UTC"

    async def get_farm(self, farm: str, run: str = LIVE) -> models.FarmDetail:
        self._require_farm("read", farm, run)
        detail = await self._backend.query(query_farm, run, farm, self.get_health(), time.time())
        findings = list(map(self._add_alert_status, detail.open_findings))
        return replace(detail, open_findings=findings, alert_problem=self._find_alert_problem(run, farm))

    async def get_history(
        self, farm: str, sensor: str, run: str = LIVE, start: datetime | None = None, end: datetime | None = None
    ) -> models.SensorHistory:
        """The range defaults to the day before the sensor's last reading, and up to now."""
        self._require_farm("read", farm, run)
        start_s, end_s = (moment.timestamp() if moment else None for moment in (start, end))
        history = await self._backend.query(query_history, run, farm, sensor, start_s, end_s, time.time())
        return replace(history, findings=list(map(self._add_alert_status, history.findings)))

    async def get_finding(self, farm: str, finding_id: str, run: str = LIVE) -> models.FindingDetail:
        self._require_farm("read", farm, run, finding_id)
        return await self.describe_finding(await self._backend.query(query_finding, run, farm, finding_id))

    async def describe_finding(self, finding: models.FindingStatus) -> models.FindingDetail:
        run, farm, now_s, history = finding.run, finding.farm, time.time(), None
        if finding.sensor == WHOLE_FARM:
            timezone = (await self._backend.query(query_sensors, run, farm, now_s)).timezone
        else:
            onset_s = datetime.fromisoformat(finding.evidence.get("since") or finding.opened.isoformat()).timestamp()
            onset_s = min(onset_s, finding.opened.timestamp())
            last_s = finding.closed.timestamp() if finding.closed else max(now_s, finding.opened.timestamp())
            start_s = onset_s - max(DAY_S, (last_s - onset_s) / 2)
            end_s = min(last_s + 6 * HOUR_S, max(now_s, last_s) + HOUR_S)  # so that a new finding's span shows
            history = await self._backend.query(query_history, run, farm, finding.sensor, start_s, end_s, now_s)
            timezone = history.timezone
        return self.build_finding_detail(finding, timezone, history)

    def build_finding_detail(
        self, finding: models.FindingStatus, timezone: str, history: models.SensorHistory | None
    ) -> models.FindingDetail:
        finding = self._add_alert_status(finding)
        is_open, is_live = finding.closed is None, finding.run == LIVE  # only a live farm sends alerts
        conditions: dict[models.Action, bool] = {
            "acknowledge": is_open and not finding.acknowledged_by,
            "mute": is_live and not finding.is_muted,
            "unmute": finding.is_muted,
            "false_alarm": is_open and can_be_false_alarm(finding.sensor, finding.check),
            "replaced": is_open and bool(history and history.sensor.quantity) and finding.check not in _WEATHER_CHECKS,
        }
        actions: list[models.Action] = [name for name in conditions if conditions[name] and "act" in self.grant.scopes]
        return models.FindingDetail(finding, timezone, history, actions, self._backend.get_health())

    async def get_setup(self, farm: str | None = None) -> models.Setup:
        """Return the uncataloged sensors of `farm`, or else of the first MAX_SETUP_FARMS live farms that have any."""
        if farm:
            self._require_farm("read", farm)
            farms = [farm]
        else:
            self.require_scope("read")
            fleet, _ = await self._backend.list_farms(self.grant, LIVE)
            farms = sorted(summary.farm for summary in fleet if UNCATALOGED in summary.open_checks)
        sensors = []
        for name in farms[:MAX_SETUP_FARMS]:
            for status in (await self._backend.query(query_sensors, LIVE, name, time.time())).statuses:
                if status.latest and not status.quantity and status.latest.reason == UNCATALOGED:
                    suggestion = suggest_row(status.sensor, status.latest.value)
                    sensors.append(models.UncatalogedSensor(name, status.sensor, status.latest, *suggestion))
        routes = [self._describe_route(route) for route in self._list_routes()]
        omitted_count = max(len(farms) - MAX_SETUP_FARMS, 0)
        routes_error = None if self.grant.farms else self._backend.routes_error
        return models.Setup(sensors, omitted_count, list_unit_choices(), routes, self.get_health(), routes_error)

    async def get_drills(self) -> models.DrillHistory:
        """Only a token for all farms sees each `problem`, which may name routes and servers."""
        self.require_scope("read")
        return await self._backend.query(query_drills, time.time(), has_problems=self.grant.farms is None)

    def _add_alert_status(self, finding: models.FindingStatus) -> models.FindingStatus:
        alerts = self._backend.kafka.alerts
        if acknowledgement := alerts.get_acknowledgement(finding.id):
            acknowledged_at = to_datetime(acknowledgement.time_s)
            finding = replace(finding, acknowledged_by=acknowledgement.person, acknowledged_at=acknowledged_at)
        mutes = list_active_mutes(alerts.mutes, finding.farm, finding.sensor, finding.check, time.time())
        if mutes and finding.run == LIVE:
            ends_s = [mute.until_s or 0.0 for mute in mutes]
            finding = replace(finding, is_muted=True, muted_until=to_datetime(max(ends_s)) if all(ends_s) else None)
        return finding

    def _find_alert_problem(self, run: str, farm: str) -> str | None:
        if run != LIVE:
            return None
        names = [route.name for route in self._list_routes() if route.covers_farm(farm)]
        if not names:
            return "No alert route covers this farm, so no alert is sent."
        healths = self._backend.kafka.alerts.routes
        if failing_names := [name for name in names if name in healths and healths[name].failing_since_s]:
            return f"Alerts are not reaching {', '.join(failing_names)}."
        return None

    def _list_routes(self) -> list[Route]:
        """Return the routes that receive the alerts of a farm that the token covers."""
        routes, patterns = self._backend.routing.routes if self._backend.routing else (), self.grant.farms
        return [
            route
            for route in routes
            if not patterns
            or any(map(route.covers_farm, patterns))
            or any(map(self.grant.covers_farm, route.farms or ()))
        ]

    def _can_test_route(self, route: Route) -> bool:
        """A token for some farms may test only a route that serves no other farm."""
        is_own = not self.grant.farms or bool(route.farms and all(map(self.grant.covers_farm, route.farms)))
        return is_own and "act" in self.grant.scopes

    def _describe_route(self, route: Route) -> models.RouteStatus:
        health = self._backend.kafka.alerts.routes.get(route.name) or RouteHealth(route.name)
        delivered_at, failing_since = (
            to_datetime(time_s) if time_s else None for time_s in (health.delivered_s, health.failing_since_s)
        )
        state = delivered_at, failing_since, health.error
        return models.RouteStatus(route.name, route.severity, *state, self._can_test_route(route))


def _select_default_run(runs: Collection[str]) -> str:
    demos = [name for name in runs if name.startswith(DEMO_RUN_PREFIX)]
    return max(demos) if demos and LIVE not in runs else LIVE


def _require_names(*names: str) -> None:
    """Nothing is stored under an invalid name, and InfluxQL cannot quote every control character."""
    for name in names:
        if error := find_name_error(name):
            raise NotFoundError(error)
