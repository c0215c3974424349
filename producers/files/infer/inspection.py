"""Summarize a file's format, time span, step, gaps and columns, and draft its catalog."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from ....pipeline.model.times import to_datetime
from ..formats import open_tables
from ..options import DEFAULTS, ReadOptions
from ..parse.readings import to_long_format
from ..parse.rows import ParseState, parse_rows
from ..source.log_reader import is_log, read_log
from ..source.ordering import find_run_starts
from ..table import Column, Location, Table
from ..text import get_file_type, make_parse_error
from ..zones import format_zone
from .catalog import build_draft_row, build_draft_table, is_sensor_candidate
from .columns import check_columns, describe_sensor, infer_columns, is_numeric_column
from .samples import Sample

GAP_THRESHOLD_STEPS = 1.5  # an interval longer than this multiple of the median step is a gap
POSITIVE_MEDIAN = pl.col("value").filter(pl.col("value") > 0).median()
_INLINE_ZONE = "given with each time"


@dataclass(frozen=True)
class ColumnSummary:
    column: Column
    reading_count: int = 0
    minimum: float | None = None
    maximum: float | None = None


@dataclass(frozen=True)
class Inspection:
    format: str
    zone: str | None  # None if the times are naive; they are then reported as written
    location: Location
    first: datetime
    last: datetime
    step_s: float | None
    gaps: list[tuple[datetime, float]]  # start and duration in seconds, longest first
    column_summaries: list[ColumnSummary]
    notes: list[str]
    draft: pl.DataFrame  # the rows of `sensors.csv`


def inspect_file(path: Path, options: ReadOptions = DEFAULTS) -> Inspection:
    if is_log(path):
        batches = (entry for entry in read_log(path, options.encoding) if isinstance(entry, pl.DataFrame))
        return _inspect_rows(path, batches, None, options)
    sheets, columns = [], {}
    for sheet in open_tables(path, options):
        inferred = infer_columns(sheet, options)
        columns |= {column.name: column for column in inferred}
        numeric = [] if sheet.is_long else [column for column in inferred if is_numeric_column(sheet, column)]
        # A column that will not be read may hold any text.
        sheets.append(
            replace(sheet, columns=numeric, skip_text=sheet.skip_text or any(column.reason for column in numeric))
        )
    states = [ParseState() for _ in sheets]
    batches = (
        to_long_format(sheet, rows)
        for sheet, state in zip(sheets, states, strict=True)
        for rows in parse_rows(sheet, options, state, {None: "UTC"})  # UTC leaves naive times as written
    )
    table = replace(sheets[0], columns=list(columns.values()))
    inspection = _inspect_rows(path, batches, table, options)
    return replace(inspection, zone=_describe_zone(table, options, states[0]), notes=[*table.notes, *states[0].notes])


def _describe_zone(table: Table, options: ReadOptions, state: ParseState) -> str | None:
    if table.zone is not None:
        return format_zone(table.zone)
    if options.timezone:
        return options.timezone
    if table.is_daily:
        return "none, as the rows are days"
    return None if state.has_naive_times else _INLINE_ZONE


def _inspect_rows(path: Path, batches: Iterable[pl.DataFrame], table: Table | None, options: ReadOptions) -> Inspection:
    totals, times_ms = _summarize_batches(path, batches)
    statistics = {name: values for name, *values in totals.drop("value").iter_rows()}
    if not (columns := table and table.columns):  # a log's only evidence is each sensor's median
        samples = [Sample(np.array([median or 0.0]), np.zeros(1, np.int64)) for median in totals["value"]]
        columns = check_columns(list(map(describe_sensor, totals["sensor"])), samples, options)
    summaries = [ColumnSummary(column, *statistics.get(column.name, ())) for column in columns]
    steps_s = np.diff(times_ms) / 1000
    step_s = float(np.quantile(steps_s, 0.5, method="lower")) if len(steps_s) else None
    gap_indices = sorted(np.flatnonzero(steps_s > GAP_THRESHOLD_STEPS * (step_s or 0)), key=lambda i: -steps_s[i])
    gaps = [(to_datetime(times_ms[index] / 1000), float(steps_s[index])) for index in gap_indices]
    format_name = table.format if table else f"{get_file_type(path).upper() or 'exported'} log of observations"
    location, is_daily = (table.place, table.is_daily) if table else (Location(), False)
    draft = build_draft_table(
        build_draft_row(summary.column, location, is_daily, _is_ignored(summary, is_daily)) for summary in summaries
    )
    first, last = to_datetime(times_ms[0] / 1000), to_datetime(times_ms[-1] / 1000)
    return Inspection(format_name, _INLINE_ZONE, location, first, last, step_s, gaps, summaries, [], draft)


def _is_ignored(summary: ColumnSummary, is_daily: bool) -> bool:
    is_identified = summary.column.measures and summary.column.unit and not summary.column.reason
    return not (is_sensor_candidate(summary.column, is_daily) and (summary.reading_count or is_identified))


def _summarize_batches(path: Path, batches: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, np.ndarray]:
    """Return each sensor's median `value`, `count`, `low` and `high`, and the sorted unique times in ms."""
    value, summaries, times_ms = pl.col("value"), [], pl.Series("time", [], pl.Int64)
    for batch in batches:
        readings = batch.select("sensor", "value").filter(value.is_finite()).group_by("sensor", maintain_order=True)
        summaries.append(readings.agg(POSITIVE_MEDIAN, count=pl.len(), low=value.min(), high=value.max()))
        batch_times_ms = batch["time"].to_physical()
        times_ms = times_ms.append(batch_times_ms[find_run_starts(batch_times_ms)]).sort().unique()
    if times_ms.is_empty():
        raise make_parse_error(path, None, "there are no readings")
    totals = pl.concat(summaries).group_by("sensor", maintain_order=True)
    return totals.agg(POSITIVE_MEDIAN, pl.sum("count"), pl.min("low"), pl.max("high")), times_ms.sort().to_numpy()
