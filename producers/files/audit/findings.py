"""Report a recording's clock faults and outages as findings, and its conflicting readings as revisions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ....pipeline.model.records import LIVE, WHOLE_FARM, Finding, Quality, Revision
from ....pipeline.model.times import HOUR_S, format_duration, load_timezone, to_datetime
from ....pipeline.results.accounting import format_lines
from ..source.scan import TableScan
from .clock import ClockFault, find_backward_steps, find_frozen_clocks
from .duplicates import CONFLICT, DUPLICATE, Duplicates
from .segments import END_MS, START_MS

CLOCK, SILENT, CONFLICT_REASON = "clock", "silent", "conflict"
_MAX_STEP_FINDINGS = 5  # per table; more backward steps are one finding
_MAX_OUTAGE_FRACTION = 0.2  # of a farm's steps. With more long gaps, they are its sampling interval
_MISDATED_CAUSES = {
    "reset": "the clock was reset to {time}",
    "future": "the clock jumps into the future, to {time}",
    "misdated": "the clock jumps to {time} and back",
    "frozen": "the clock stops at {time}",
}


@dataclass(frozen=True)
class FindingBuilder:
    scans: Sequence[TableScan]
    timezones: Mapping[str, str | None]  # by farm, for messages

    def iter_clock_findings(self, duplicates: Duplicates) -> Iterator[Finding]:
        for index, scan in enumerate(self.scans):
            yield from (self._describe_misdated(scan, fault) for fault in scan.misdated)
            segments, is_ordered = scan.oriented
            if segments.height < 2:  # every clock fault starts a segment
                continue
            duplicate_lines, conflict_lines = (
                duplicates.rows.filter(table=index, reason=reason)["line"] for reason in (DUPLICATE, CONFLICT)
            )
            yield from (self._describe_misdated(scan, fault) for fault in find_frozen_clocks(segments, conflict_lines))
            steps = find_backward_steps(segments, duplicate_lines) if is_ordered else []
            groups = [[step] for step in steps] if len(steps) <= _MAX_STEP_FINDINGS else [steps]
            yield from (self._describe_steps(scan, group) for group in groups)

    def iter_outage_findings(self, farms: Sequence[str]) -> Iterator[Finding]:
        """Yield a finding for each long gap in all of a farm's readings, unless misdated rows belong there."""
        is_forward = pl.col("first_ms") <= pl.col("last_ms")
        segments = pl.concat(scan.segments.with_columns(table=index) for index, scan in enumerate(self.scans))
        spans = segments.filter(pl.col("farm").is_in(farms)).with_columns(
            start_ms=START_MS,
            end_ms=END_MS,
            start_line=pl.when(is_forward).then("first_line").otherwise("last_line"),
            end_line=pl.when(is_forward).then("last_line").otherwise("first_line"),
        )
        is_latest = pl.col("end_ms") == pl.col("end_ms").cum_max()
        previous = pl.when(is_latest).then(pl.col("end_ms", "end_line", "table", "max_gap_ms")).forward_fill().shift()
        spans = spans.sort("start_ms").with_columns(previous.over("farm").name.prefix("previous_"))
        spans = spans.with_columns(step_count=(pl.sum("row_count") / pl.col("sensor").n_unique()).over("farm"))
        max_gap_ms = pl.max_horizontal("max_gap_ms", "previous_max_gap_ms")
        gaps = spans.filter(pl.col("start_ms") - pl.col("previous_end_ms") > max_gap_ms)
        gaps = gaps.filter(pl.len().over("farm") <= (_MAX_OUTAGE_FRACTION * pl.col("step_count")).clip(1))
        explained = {(fault.farm, fault.before_ms) for scan in self.scans for fault in scan.misdated}
        for gap in gaps.iter_rows(named=True):
            if (gap["farm"], gap["previous_end_ms"]) not in explained:
                yield self._describe_outage(gap)

    def _describe_outage(self, gap: dict[str, Any]) -> Finding:
        farm, start_ms, end_ms = gap["farm"], gap["previous_end_ms"], gap["start_ms"]
        before, after = (self.scans[gap[key]].name for key in ("previous_table", "table"))
        lines = gap["previous_end_line"], gap["start_line"]
        location = (
            f"lines {lines[0]} and {lines[1]} of {after}"
            if before == after
            else f"line {lines[0]} of {before} and line {lines[1]} of {after}"
        )
        period = f"from {self._format_time(farm, start_ms)} to {self._format_time(farm, end_ms)}"
        message = f"outage: no readings for {format_duration((end_ms - start_ms) / 1000)}, {period}, between {location}"
        evidence = {"file": after, "line": lines[1], "duration_s": (end_ms - start_ms) / 1000}
        return _make_finding(farm, SILENT, start_ms, end_ms, message, evidence)

    def _describe_misdated(self, scan: TableScan, fault: ClockFault) -> Finding:
        name, lines = scan.name, format_lines([(fault.first_line, fault.last_line)])
        cause = _MISDATED_CAUSES[fault.cause].format(time=self._format_time(fault.farm, fault.start_ms))
        neighbor = self._format_time(fault.farm, fault.before_ms)
        context = "" if fault.cause == "frozen" else f", beside {neighbor}"
        message = f"{cause} at {lines} of {name}{context}; those rows are not checked"
        evidence = {"cause": fault.cause, "file": name, "line": fault.first_line, "last_line": fault.last_line}
        return _make_finding(fault.farm, CLOCK, fault.before_ms, fault.after_ms, message, evidence)

    def _describe_steps(self, scan: TableScan, steps: Sequence[ClockFault]) -> Finding:
        first, name = steps[0], scan.name
        step_s, lines = (
            (first.before_ms - first.start_ms) / 1000,
            [(step.first_line, step.first_line) for step in steps],
        )
        times = f"{len(steps):,} times, first " if len(steps) > 1 else ""
        period = (
            f"from {self._format_time(first.farm, first.before_ms)} to {self._format_time(first.farm, first.start_ms)}"
        )
        location = f"{format_lines(lines)} of {name}"
        message = f"the clock steps backward {times}by {format_duration(step_s)}, {period}, at {location}"
        if step_s <= HOUR_S and len(steps) == 1 and to_datetime(first.start_ms / 1000).month in (3, 4, 10, 11):
            message += ". If daylight saving time ended, give the zone by name, as in --timezone America/Chicago"
        evidence = {"cause": "backward", "file": name, "line": first.first_line, "offset_s": -step_s}
        return _make_finding(
            first.farm, CLOCK, first.start_ms, max(step.before_ms for step in steps), message, evidence
        )

    def _format_time(self, farm: str, time_ms: int) -> str:
        time = to_datetime(time_ms / 1000).astimezone(load_timezone(self.timezones.get(farm) or "UTC"))
        return f"{time.day} {time:%b %Y %H:%M}"


def _make_finding(
    farm: str, check: str, opened_ms: int, closed_ms: int, message: str, evidence: dict[str, Any]
) -> Finding:
    opened, closed = to_datetime(opened_ms / 1000), to_datetime(closed_ms / 1000)
    return Finding(LIVE, farm, WHOLE_FARM, check, "warning", opened, closed, message, evidence)


def build_conflict_revisions(conflicts: pl.DataFrame) -> list[Revision]:
    """Mark each kept reading as suspect: nothing shows that it, and not the other, is right."""
    kept = conflicts.unique(["farm", "sensor", "time_ms"]).sort("farm", "sensor", "time_ms")
    is_start = (pl.col("kept_line").cast(pl.Int64).diff().abs() != 1) | (pl.col("kept_table").diff() != 0)
    runs = kept.group_by("farm", "sensor", run=is_start.fill_null(True).cum_sum(), maintain_order=True)
    spans = runs.agg(first=pl.min("time_ms") / 1000, last=pl.max("time_ms") / 1000).drop("run")
    return [
        Revision(LIVE, farm, sensor, to_datetime(first_s), to_datetime(last_s), Quality.SUSPECT, CONFLICT_REASON)
        for farm, sensor, first_s, last_s in spans.iter_rows()
    ]
