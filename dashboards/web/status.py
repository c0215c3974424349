"""The tone and the wording of each status that a page shows. None is calm unless the farm is being watched."""

from collections.abc import Sequence
from typing import NamedTuple

from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FROST_CHECKS
from ...pipeline.status.models import FarmDetail, FarmSummary, FindingStatus, Health, SensorStatus
from ...pipeline.text import format_count
from ..common.labels import format_reason
from .formatter import PageFormatter, format_chance

NOTABLE_CHANCE = 0.1  # of frost
# For the findings whose evidence has no `action`.
_DEFAULT_ACTIONS = {
    "frost": "Protect the crop in time. If you use sprinklers, go by the wet bulb on the farm's page, not by the air.",
    "frost_watch": "Get your frost protection ready. A warning follows if frost becomes likely.",
    "frost_unknown": "Read a thermometer in the field yourself, and do not wait for a warning.",
}
_SEVERITY_TONES = {"critical": "bad", "warning": "warning", "info": "cold"}
_QUALITY_STATUSES = {"good": "Good", "suspect": "Suspect", "bad": "Bad", "unassessed": "Unchecked"}


class Status(NamedTuple):
    tone: str  # a class in `page.css`
    label: str
    details: str = ""


def describe_frost(farm: FarmDetail, formatter: PageFormatter) -> Status:
    """The details have one statement a line."""
    if not any(sensor.quantity == Quantity.AIR_TEMPERATURE.label for sensor in farm.sensors):
        return Status("muted", "Frost is not watched", "No sensor in the catalog measures the air temperature.")
    open_checks, frost, air = {finding.check for finding in farm.open_findings}, farm.frost, farm.air
    status = Status("warning", "Frost risk unknown")
    if farm.health.problems:
        details = "Headland is not fully working."
    elif "frost_unknown" in open_checks or not air or air.is_stale or air.latest.quality == "bad":
        details = "There is no current, trusted air temperature."
    elif not frost:
        details = "There is no current outlook."
    else:
        lines = [f"Chance tonight {format_chance(frost.chance)}"]
        if frost.predicted_minimum_c is not None:
            thermometer = next(sensor for sensor in farm.sensors if sensor.sensor == frost.sensor)
            lines[0] += f" · low {formatter.format_value(thermometer, frost.predicted_minimum_c)}"
        if frost.expected_at and frost.expected_at > formatter.now:
            lines.append(f"Frost expected at {formatter.format_time_of_day(frost.expected_at)}")
        details = "\n".join(lines)
        is_possible = frost.chance >= NOTABLE_CHANCE
        status = Status("cold", "Frost is possible") if is_possible else Status("good", "Frost is unlikely")
        status = Status("cold", "Frost watch") if "frost_watch" in open_checks else status
    return Status("bad", "Frost warning", details) if "frost" in open_checks else status._replace(details=details)


def describe_farm(farm: FarmSummary, health: Health) -> Status:
    if "frost" in farm.open_checks:
        return Status("bad", "Frost warning")
    if farm.is_stale:
        return Status("bad" if farm.severity == "critical" else "warning", "Not reporting")
    if farm.severity:
        return Status(_SEVERITY_TONES[farm.severity], format_count(farm.open_finding_count, "finding"))
    return Status("muted", "Unknown") if health.problems else Status("good", "No findings")


def describe_sensor(sensor: SensorStatus) -> Status:
    if not sensor.latest:
        return Status("warning", "No readings")
    if sensor.is_stale:
        return Status("warning", "Stale")
    quality = sensor.latest.quality
    tone = "muted" if quality == "unassessed" else quality
    reason = format_reason(sensor.latest.reason) if sensor.latest.reason != "unchecked" else ""
    return Status(tone, _QUALITY_STATUSES[quality], reason)


def describe_finding(finding: FindingStatus) -> Status:
    if finding.closed:
        return Status("muted", "False alarm" if "false_alarm_by" in finding.evidence else "Closed")
    states = ["acknowledged"] * bool(finding.acknowledged_by) + ["muted"] * finding.is_muted
    return Status(_SEVERITY_TONES[finding.severity], ", ".join([finding.severity.capitalize(), *states]))


def list_advice(finding: FindingStatus) -> list[tuple[str, str]]:
    """Return headings with their text. A closed finding needs no action."""
    action = None if finding.closed else finding.evidence.get("action") or _DEFAULT_ACTIONS.get(finding.check)
    advice = {"Likely cause": finding.evidence.get("likely_cause"), "What to do": action}
    return [(heading, text) for heading, text in advice.items() if text]


def sort_sensors(sensors: Sequence[SensorStatus]) -> list[SensorStatus]:
    """Put those that need attention first."""
    return sorted(sensors, key=lambda sensor: describe_sensor(sensor).tone in ("good", "muted"))


def sort_findings(findings: Sequence[FindingStatus]) -> list[FindingStatus]:
    """Put those about frost first."""
    return sorted(findings, key=lambda finding: finding.check not in FROST_CHECKS)


def list_mute_durations(finding: FindingStatus) -> dict[str, str]:
    """Return labels by duration, the default first. Tomorrow's frost must not be muted by default."""
    durations = {"12h": "12 hours", "7d": "7 days", "30d": "30 days", "forever": "Until unmuted"}
    return durations if finding.check in FROST_CHECKS else {"7d": durations["7d"]} | durations
