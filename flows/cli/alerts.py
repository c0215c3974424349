"""`headland alerts test`, `status` and `acknowledge`, and `headland sensor mute` and `unmute`."""

from typing import Annotated
lazy import asyncio
lazy import time

import typer

from ...pipeline.errors import HeadlandError, format_unknown_name
from .farm import FarmName, Person, SensorName, get_person
from .options import AsJson, print_result
from .services import KafkaAddress, find_services
lazy from ...detectors.registry import find_check_owners, list_detectors
lazy from ...pipeline.alerts.acknowledge import acknowledge_findings
lazy from ...pipeline.alerts.channel import send_to_routes
lazy from ...pipeline.alerts.messages import build_test_message
lazy from ...pipeline.alerts.routes import matches_farm
lazy from ...pipeline.alerts.state import AlertState, Mute, RouteHealth
lazy from ...pipeline.alerts.store import AlertSnapshot, read_snapshot, write_mute
lazy from ...pipeline.config import Services
lazy from ...pipeline.kafka.clients import translate_kafka_errors
lazy from ...pipeline.model.records import WHOLE_FARM
lazy from ...pipeline.model.times import format_iso, to_datetime
lazy from ..live.actions import build_mute
lazy from ..live.alerts import require_routing
lazy from ..live.farms import list_live_farms, require_sensor

CheckName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this check.  [default: all but frost and threshold]")
]


def send_test_alerts(
    names: Annotated[list[str] | None, typer.Argument(metavar="ROUTE...", help="[default: every route]")] = None,
    farm: Annotated[str | None, typer.Option(metavar="NAME", help="Only the routes that cover this farm.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a test message on each route. Exits with 1 if any delivery fails.

    Example: HEADLAND_ALERTS=ntfy://a-long-secret-topic headland alerts test
    """
    routes = {route.name: route for route in require_routing(find_services()).routes}
    if unknown_names := [name for name in names or () if name not in routes]:
        if "://" in unknown_names[0]:
            raise HeadlandError("ROUTE must be a route's name; set its URL in HEADLAND_ALERTS")
        raise HeadlandError(format_unknown_name("route", unknown_names[0], routes))
    selected_routes = [routes[name] for name in names or routes if not farm or routes[name].covers_farm(farm)]
    if not selected_routes:
        raise HeadlandError(f"no route covers the farm {farm!r}")
    errors = send_to_routes(selected_routes, build_test_message)
    for name, error in errors.items():
        text = f"FAILED: {error}" if error else f"Sent on route {name!r}."
        print_result({"route": name, "sent": not error, "problem": error}, text, as_json)
    if any(errors.values()):
        raise typer.Exit(1)


def show_status(kafka_address: KafkaAddress = None, as_json: AsJson = False) -> None:
    """Show each route's health, the open critical alerts, the mutes, and the live farms that no route covers.

    Exits with 1 if a route keeps failing.

    Example: headland alerts status
    """
    services = find_services(kafka_address)
    routing, snapshot, now_s = require_routing(services), _read_snapshot(services), time.time()
    tracker, farms, statuses = snapshot.build_tracker(routing), list_live_farms(services), []
    for route in routing.routes:
        health = snapshot.routes.get(route.name) or RouteHealth(route.name)
        statuses.append(
            {
                "route": route.name,
                "severity": route.severity,
                "farms": sum(map(route.covers_farm, farms)),
                "unsent": len(tracker.get_pending_notifications(route, now_s)),
                "unknown_farms": [
                    pattern for pattern in route.farms or () if not any(matches_farm(pattern, farm) for farm in farms)
                ],
                "last_delivery": _format_time(health.delivered_s),
                "failing_since": _format_time(health.failing_since_s),
                "problem": health.error,
            }
        )
    alerts = [_serialize_alert(state, snapshot) for state in snapshot.list_critical_states()]
    mutes = [mute for mute in snapshot.mutes.values() if mute.until_s is None or mute.until_s > now_s]
    uncovered = [farm for farm in farms if not any(route.covers_farm(farm) for route in routing.routes)]
    lines = []
    for status in statuses:
        lines.append(
            "{route}: {severity} and above. Live farms: {farms:,}. Unsent findings: {unsent:,}.".format(**status)
        )
        if status["problem"]:
            lines.append("  FAILING since {failing_since}: {problem}".format(**status))
        lines += [f"  No live farm is called {pattern!r}." for pattern in status["unknown_farms"]]
    lines += [*map(_format_alert, alerts), *map(_format_mute, mutes)]
    lines += [f"No route covers: {', '.join(uncovered)}"] if uncovered else []
    result = {"routes": statuses, "critical_alerts": alerts, "mutes": [*map(_serialize_mute, mutes)]}
    print_result(result | {"uncovered_farms": uncovered}, "\n".join(lines), as_json)
    if any(snapshot.routes[route.name].is_down for route in routing.routes if route.name in snapshot.routes):
        raise typer.Exit(1)


def acknowledge_farms(
    patterns: Annotated[
        list[str], typer.Argument(metavar="FARM...", help="A farm, a prefix followed by *, or a finding's id.")
    ],
    person: Person = None,
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sensor.")] = None,
    check: Annotated[str | None, typer.Option(metavar="NAME", help="Only this check.")] = None,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Stop the repeats and escalations of a farm's critical alerts, and notify the routes that received them.

    A frost warning that is acknowledged still alerts at the crossing, and on each further night.

    Example: headland alerts acknowledge alder-brook --by Sam
    """

    def matches_pattern(pattern: str, state: AlertState) -> bool:
        finding = state.finding
        is_named = matches_farm(pattern, finding.farm) or pattern == finding.id
        return is_named and sensor in (None, finding.sensor) and check in (None, finding.check)

    services = find_services(kafka_address)
    snapshot = _read_snapshot(services)
    named_states = (state for pattern in patterns if (state := snapshot.states.get(pattern)))  # of any severity
    states = {
        state.finding.id: state
        for state in (*snapshot.list_critical_states(), *named_states)
        if not state.finding.closed and any(matches_pattern(pattern, state) for pattern in patterns)
    }
    with translate_kafka_errors(services):
        asyncio.run(acknowledge_findings(services, snapshot, states, get_person(person)))
    for alert in (_serialize_alert(state, snapshot) for state in states.values()):
        print_result(alert, _format_alert(alert), as_json)
    for pattern in patterns:
        if not any(matches_pattern(pattern, state) for state in states.values()):
            raise HeadlandError(f"no open critical alert matches {pattern!r}; `headland alerts status` lists them")


def mute_sensor(
    farm: FarmName,
    sensor: SensorName,
    duration: Annotated[str, typer.Option("--for", metavar="SPAN", help="Such as 12h, 30d or forever.")] = "7d",
    check: CheckName = None,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Suppress the alerts about a known fault for a period. Its findings are still stored and shown.

    Muting a thermometer does not mute its frost warnings or thresholds. The SENSOR '(farm)' selects the findings
    about the whole farm.

    Example: headland sensor mute alder-brook bed1.vwc.a --for 14d
    """
    mute = build_mute(farm, sensor, check, duration)
    _publish_mute(mute, kafka_address, is_lifted=False)
    print_result(_serialize_mute(mute), _format_mute(mute), as_json)


def unmute_sensor(
    farm: FarmName,
    sensor: SensorName,
    check: CheckName = None,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Remove a mute that was set with the same arguments. An open finding that was never sent is sent now.

    Example: headland sensor unmute alder-brook bed1.vwc.a
    """
    _publish_mute(Mute(farm, sensor, check, None), kafka_address, is_lifted=True)
    print_result({"farm": farm, "sensor": sensor, "check": check}, f"Unmuted: {farm}/{sensor}", as_json)


def _publish_mute(mute: Mute, kafka_address: str | None, is_lifted: bool) -> None:
    services = find_services(kafka_address)
    if mute.sensor != WHOLE_FARM:
        if mute.check:
            find_check_owners(mute.check, list_detectors())  # raises for an unknown check
        require_sensor(services, mute.farm, mute.sensor)
    elif not is_lifted:
        _require_farm_finding(services, mute)
    with translate_kafka_errors(services):
        asyncio.run(write_mute(services, mute, is_lifted))


def _require_farm_finding(services: Services, mute: Mute) -> None:
    """Validate names against the farm's findings, since it may have no catalog."""
    findings = (state.finding for state in _read_snapshot(services).states.values())
    checks = {finding.check for finding in findings if (finding.farm, finding.sensor) == (mute.farm, WHOLE_FARM)}
    if not checks:
        raise HeadlandError(f"farm {mute.farm!r} has no recent finding about the whole farm")
    if mute.check and mute.check not in checks:
        raise HeadlandError(format_unknown_name("check", mute.check, checks))


def _read_snapshot(services: Services) -> AlertSnapshot:
    with translate_kafka_errors(services):
        return asyncio.run(read_snapshot(services))


def _format_time(time_s: float | None) -> str | None:
    return format_iso(to_datetime(round(time_s))) if time_s else None


def _serialize_alert(state: AlertState, snapshot: AlertSnapshot) -> dict[str, str | None]:
    finding, acknowledgement = state.finding, snapshot.get_acknowledgement(state.finding.id)
    return {"id": finding.id, "farm": finding.farm, "sensor": finding.sensor, "check": finding.check} | {
        "severity": state.severity,
        "acknowledged_by": acknowledgement.person if acknowledgement else None,
        "acknowledged_at": _format_time(acknowledgement.time_s) if acknowledgement else None,
    }


def _format_alert(alert: dict[str, str | None]) -> str:
    status = (
        "acknowledged by {acknowledged_by} at {acknowledged_at}" if alert["acknowledged_by"] else "not acknowledged"
    )
    return (f"{str(alert['severity']).capitalize()}: {{farm}}/{{sensor}}, {{check}}, " + status).format(**alert)


def _serialize_mute(mute: Mute) -> dict[str, str | None]:
    return {"farm": mute.farm, "sensor": mute.sensor, "check": mute.check, "until": _format_time(mute.until_s)}


def _format_mute(mute: Mute) -> str:
    until = _serialize_mute(mute)["until"] or "unmuted"
    return f"Muted: {mute.farm}/{mute.sensor}, {mute.check or 'all checks but frost and threshold'}, until {until}"
