"""Formats fault and frost scores for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import date
from statistics import median

from ...pipeline.model.records import Finding
from ...pipeline.model.times import format_duration
from ...pipeline.text import align_columns, format_count
from .scoring import FaultDetection, FaultScore, Frost, FrostScore

MAX_TABLE_ROWS = 10  # summary.json has all rows


def format_percent(fraction: float | None) -> str:
    """Round down, so that the displayed percentage never overstates `fraction`."""
    return "-" if fraction is None else f"{int(fraction * 100 + 1e-9)} %"


def format_delay(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _format_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    yield from align_columns(rows[:MAX_TABLE_ROWS], indent=2)
    if len(rows) > MAX_TABLE_ROWS:
        yield f"  and {len(rows) - MAX_TABLE_ROWS:,} more, in summary.json"


def _format_date(day: date, with_year: bool) -> str:
    return f"{day.day} {day:%b %Y}" if with_year else f"{day.day} {day:%b}"


def format_fault_score(score: FaultScore, is_fleet: bool, with_year: bool) -> Iterator[str]:
    def format_detection(detection: FaultDetection) -> tuple[str, str, str]:
        fault, delay_s = detection.fault, detection.delay_s
        delay = f"after {format_duration(delay_s)}" if delay_s else "at once"
        outcome = "MISSED" if delay_s is None else f"caught by {detection.checks[0]} {delay}"
        return f"{fault.farm} {fault.sensor}" if is_fleet else fault.sensor, fault.description, outcome

    def format_finding(finding: Finding) -> tuple[str, str, str]:
        sensor = f"{finding.farm} {finding.sensor}" if is_fleet else finding.sensor
        return sensor, finding.check, _format_date(finding.opened, with_year)

    if score.detections:
        recall = f", and {format_percent(score.reading_recall)} of their readings flagged" if score.faulty_count else ""
        yield f"Faults: {score.detected_count} of {len(score.detections)} caught{recall}"
        yield from _format_table(list(map(format_detection, score.detections)))
    yield f"False findings: {len(score.false_findings) or 'none'}"
    yield from _format_table(list(map(format_finding, score.false_findings)))


def format_frost_score(score: FrostScore, is_fleet: bool, with_year: bool) -> Iterator[str]:
    def format_frost(frost: Frost) -> tuple[str, str, str]:
        night = f"{frost.farm + ' ' if is_fleet else ''}night of {_format_date(frost.night, with_year)}"
        warning = "NOT WARNED" if frost.lead_s is None else f"warned {format_duration(frost.lead_s)} ahead"
        return night, f"down to {frost.minimum_c:.1f} °C", warning

    frosts, leads_s = score.frosts, [frost.lead_s for frost in score.frosts if frost.lead_s is not None]
    warned = f"{len(leads_s)} of {len(frosts)} warned" if frosts else "none"
    if leads_s and len(frosts) > MAX_TABLE_ROWS:  # the table is truncated, so list the missed frosts first
        warned += f", a median of {format_duration(median(leads_s))} ahead"
        frosts = sorted(frosts, key=lambda frost: frost.lead_s is not None)
    yield f"Frosts: {warned}, with {format_count(len(score.false_nights), 'false warning')}"
    yield from _format_table(list(map(format_frost, frosts)))
