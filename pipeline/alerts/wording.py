"""The headline, type and line of one alert."""

from collections.abc import Sequence

from ..model.records import CONDITION_CHECKS, FROST_CHECKS, WHOLE_FARM
from ..model.times import format_local_time, to_datetime
from ..notices import FALSE_ALARM_KEY
from ..text import format_count, format_sentence
from .channel import NotifyType
from .frost_wording import format_frost_headline, format_frost_statement, format_reading, format_time
from .state import PendingAlert

_FAULT_ADJECTIVES = {
    "stuck": "stuck",
    "noise": "noisy",
    "bias": "reading high or low",
    "drift": "drifting",
    "silent": "silent",
    "clogged": "clogged",
    "inconsistent": "inconsistent with the weather",
    "level": "not being held at its level",
    "siting": "moved or swapped",
    "battery": "low on battery",
    "floor": "not reading below a floor",
    "counter": "not counting",
    "irrigation": "not wetting the soil",
}
_FAULT_LABELS = _FAULT_ADJECTIVES | {"range": "impossible readings", "spike": "a spike"}
_FARM_HEADLINES = {
    "uncataloged": "Sensors not monitored",
    "clock": "Wrong clock",
    "rejected": "Messages rejected",
    "data_loss": "Data lost",
    "silent": "No readings",
}


def format_headline(alert: PendingAlert, now_s: float) -> str:
    check = alert.finding.check
    if alert.transition == "acknowledged":
        return "Frost alert acknowledged" if check in FROST_CHECKS else "Alert acknowledged"
    if check in FROST_CHECKS:
        return format_frost_headline(alert, now_s)
    if check == "threshold":
        return (
            "Back within limit" if alert.is_all_clear else "Limit alert ended" if alert.is_closed else "Limit crossed"
        )
    if alert.finding.sensor == WHOLE_FARM:
        headline = _FARM_HEADLINES.get(check) or f"Farm problem, {_get_fault_label(check)}"
        return f"Alert ended ({headline.lower()})" if alert.is_closed else headline
    return f"{'Cleared' if alert.is_closed else 'Sensor trouble'} ({_get_fault_label(check)})"


def get_notify_type(alert: PendingAlert) -> NotifyType:
    check = alert.finding.check
    if alert.transition == "acknowledged":
        return "info"
    if not alert.is_closed:
        return "failure" if alert.severity == "critical" else alert.severity
    if check in CONDITION_CHECKS and not alert.is_all_clear:
        return "warning"
    # A whole farm's finding also closes when the farm is removed.
    is_neutral = alert.finding.sensor == WHOLE_FARM or (check in FROST_CHECKS and alert.is_farm_warned)
    return "info" if is_neutral else "success"


def format_line(alert: PendingAlert, now_s: float) -> str:
    """Return the alert's text, without its farm."""
    finding = alert.finding
    if finding.check in FROST_CHECKS:
        line = f"{finding.sensor}: {format_frost_statement(alert, now_s)}"
    elif finding.check == "threshold":
        line = f"{finding.sensor} {_format_threshold_statement(alert)}"
    elif finding.sensor == WHOLE_FARM:
        line = format_sentence(_format_statement(alert))
    else:
        line = f"{finding.sensor}: {_format_statement(alert)}"
    if alert.is_closed or not (acknowledgement := alert.acknowledgement):
        return line
    time = format_time(to_datetime(acknowledgement.time_s), alert.timezone, now_s)
    note = f"{acknowledgement.person} acknowledged at {time}."
    return f"{note} {line}" if alert.transition == "acknowledged" else f"{line} {note}"


def format_compact_line(alert: PendingAlert, now_s: float) -> str:
    """Return only the temperature of an open frost alert, for a long list on a service with short messages."""
    return (not alert.is_closed and format_reading(alert, now_s, is_compact=True)) or format_line(alert, now_s)


def format_group_line(group: Sequence[PendingAlert]) -> str:
    """Name the sensors of one farm that have the same fault."""
    first, sensors = group[0], list(dict.fromkeys(alert.finding.sensor for alert in group))
    time = format_local_time(max(alert.finding.closed or alert.finding.opened for alert in group), first.timezone)
    label = _get_fault_label(first.finding.check)
    adjective = _FAULT_ADJECTIVES.get(first.finding.check, f"flagged ({label})")
    status = f"cleared ({label}) by {time}" if first.is_closed else f"{adjective}, found {time}"
    return f"{format_count(len(sensors), 'sensor')} {status}: {', '.join(sensors)}."


def _get_fault_label(check: str) -> str:
    """A plugin's check is labelled with its own name."""
    return _FAULT_LABELS.get(check, check.replace("_", " "))


def _format_threshold_statement(alert: PendingAlert) -> str:
    if alert.is_closed and not alert.is_all_clear:
        return "is not known to be within its limit: the alert ended without a reading to confirm it."
    return alert.finding.message.removesuffix(".") + "."


def _format_statement(alert: PendingAlert) -> str:
    finding = alert.finding
    message, opened = finding.message.removesuffix("."), format_local_time(finding.opened, alert.timezone)
    if not finding.closed:
        return f"{message} (found {opened})."
    closed = format_local_time(finding.closed, alert.timezone)
    if person := finding.evidence.get(FALSE_ALARM_KEY):
        return f"{person} marked it a false alarm. The alert began on {opened}."
    if alert.transition == "opened_and_closed":
        return f"from {opened} to {closed}: {message}."
    if finding.sensor == WHOLE_FARM:
        return f"the alert ran from {opened} to {closed}."
    return f"cleared on {closed}. The alert began on {opened}."
