"""Apply annotations to the results: set each reading's `reason`, and remove false alarms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from ...detectors.api import LOOK_BACK_S
from ...detectors.registry import list_detectors
from ...pipeline.model.records import CONDITION_CHECKS, Finding, Quality
from ...pipeline.model.times import ALL_TIME, Span, to_epoch_ms
from ...pipeline.results.revisions import Override
from ...pipeline.results.writer import ResultsWriter
from ...pipeline.text import format_count, format_list
from .model import REASON_PREFIX, Annotation, Kind

# These flag every reading while open, as `Check.taints` does, but from their kernels.
_LASTING_CHECKS = dict.fromkeys(("bias", "drift", "noise"), Quality.SUSPECT)

type Extents = list[tuple[Finding, Span]]  # one sensor's findings, each from its onset to its closing


def update_results(results: ResultsWriter, annotations: Sequence[Annotation]) -> list[str]:
    """Add the annotations' overrides to `results`, remove the false alarms, and return notes for the user."""
    if not annotations:
        return []
    extents = _compute_extents(results.list_findings())
    matches = [
        (annotation, finding, extent)
        for annotation in annotations
        if annotation.kind is Kind.FALSE_ALARM
        for sensor in annotation.sensors
        for finding, extent in extents.get((annotation.farm, sensor.name), ())
        if _intersect_spans(annotation.span, extent)
        and (finding.check == annotation.check if annotation.check else finding.check not in CONDITION_CHECKS)
    ]
    results.add_overrides(list(_iter_overrides(annotations, matches, extents)))
    checks = list({finding.check for _, finding, _ in matches})
    is_relevant = pl.col("reason").is_in(checks) | pl.col("reason").str.starts_with(REASON_PREFIX)
    readings = results.scan_readings().filter(is_relevant).select("farm", "sensor", "reason", "time")
    groups = readings.group_by("farm", "sensor", "reason").agg(pl.col("time").to_physical()).collect()
    times_ms = {key: times for key, times in zip(groups.drop("time").iter_rows(), groups["time"], strict=True)}

    def has_readings(farm: str, sensor: str, reason: str, span: Span) -> bool:
        times = times_ms.get((farm, sensor, reason))
        return times is not None and times.is_between(*span, closed="left").any()

    # A finding that still flags readings outside the annotated span remains.
    removed = {
        finding.id: finding
        for annotation, finding, extent in matches
        if annotation.covers_whole_findings or not has_readings(finding.farm, finding.sensor, finding.check, extent)
    }
    results.remove_findings(removed.values())
    effective_lines = {annotation.line for annotation, _, _ in matches} | {
        entry.line
        for entry in annotations
        if entry.reset_times_ms
        or any(has_readings(entry.farm, sensor.name, entry.reason, entry.span) for sensor in entry.sensors)
    }
    return _build_notes(annotations, effective_lines, len(removed))


def _compute_extents(findings: Sequence[Finding]) -> dict[tuple[str, str], Extents]:
    extents: dict[tuple[str, str], Extents] = {}
    for finding in findings:
        since = finding.evidence.get("since")
        start_ms = to_epoch_ms(min(finding.opened, datetime.fromisoformat(since)) if since else finding.opened)
        end_ms = to_epoch_ms(finding.closed) + 1 if finding.closed else ALL_TIME.end_ms
        extents.setdefault((finding.farm, finding.sensor), []).append((finding, Span(start_ms, end_ms)))
    return extents


def _intersect_spans(first: Span, second: Span) -> Span | None:
    span = Span(max(first.start_ms, second.start_ms), min(first.end_ms, second.end_ms))
    return span if span.start_ms < span.end_ms else None


def _widen_extent(finding: Finding, extent: Span, extents: Extents) -> Span:
    """Start `extent` as early as the finding can have flagged readings: an update may have moved its onset forward."""
    earlier_ends_ms = [span.end_ms for other, span in extents if other.check == finding.check and span < extent]
    earliest_ms = max([to_epoch_ms(finding.opened) - int(LOOK_BACK_S * 1000), *earlier_ends_ms])
    return Span(min(extent.start_ms, earliest_ms), extent.end_ms)


def _iter_overrides(
    annotations: Sequence[Annotation],
    matches: Sequence[tuple[Annotation, Finding, Span]],
    extents: dict[tuple[str, str], Extents],
) -> Iterator[Override]:
    """Yield the overrides in increasing order of precedence: false alarms, calibrations, exclusions."""
    taints = {check.name: check.taints for detector in list_detectors() for check in detector.checks if check.taints}
    taints = _LASTING_CHECKS | taints
    dismissed_ids = {finding.id for _, finding, _ in matches}
    restorations = [
        (entry, sensor.name, entry.check, entry.span)  # also for a reason that has no finding, such as `frozen`
        for entry in annotations
        for sensor in entry.sensors
        if entry.check
    ]
    for annotation, finding, extent in matches:
        extent = _widen_extent(finding, extent, extents[finding.farm, finding.sensor])
        span = extent if annotation.covers_whole_findings else annotation.span
        restorations.append((annotation, finding.sensor, finding.check, span))
    for annotation, sensor, check, span in restorations:
        yield Override(annotation.farm, sensor, span, Quality.GOOD, annotation.reason, (check,))
        # A reading has one reason, so the false alarm may have hidden another finding's.
        for other, extent in extents.get((annotation.farm, sensor), ()):
            if other.check in taints and other.id not in dismissed_ids and (overlap := _intersect_spans(span, extent)):
                yield Override(annotation.farm, sensor, overlap, taints[other.check], other.check, (annotation.reason,))
    for annotation in sorted(annotations, key=lambda annotation: annotation.excludes_readings):
        for sensor in annotation.sensors:
            if annotation.calibration:
                yield Override(annotation.farm, sensor.name, annotation.span, Quality.GOOD, annotation.reason, (None,))
            elif annotation.excludes_readings:
                yield Override(annotation.farm, sensor.name, annotation.span, Quality.BAD, annotation.reason)


def _build_notes(annotations: Sequence[Annotation], effective_lines: set[int], removed_count: int) -> list[str]:
    kinds = {annotation.line: annotation.kind for annotation in annotations}
    counts = Counter(kind for line, kind in kinds.items() if line in effective_lines)
    name, notes = annotations[0].path.name, []
    if counts:
        summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        removal = f" They removed {format_count(removed_count, 'finding')}." if removed_count else ""
        notes.append(f"Annotations applied from {name}: {summary}.{removal}")
    if unused := [str(line) for line in kinds if line not in effective_lines]:
        notes.append(f"These lines of {name} match no reading or finding, and had no effect: {format_list(unused)}.")
    return notes
