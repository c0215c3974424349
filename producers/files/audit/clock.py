"""Find a table's clock faults: resets, misdated rows and backward steps."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ....pipeline.model.times import to_datetime
from ..parse.timestamps import DAY_MS
from .segments import END_MS, MAX_BACKWARD_FRACTION, MAX_STEP_MS, SERIES_KEY, START_MS

_YEAR_MS = 365 * DAY_MS
# The dates from which clocks restart: spreadsheets, Unix, DOS, GPS, Campbell loggers, and real-time clock chips.
_EPOCHS = [
    "1900-01-01",
    "1904-01-01",
    "1970-01-01",
    "1980-01-01",
    "1980-01-06",
    "1990-01-01",
    "2000-01-01",
    "2001-01-01",
]
_EPOCHS_MS = np.array(_EPOCHS, "datetime64[ms]").astype(np.int64)
_MIN_FROZEN_ROWS = 5  # that repeat one time; fewer may be a logger's retries
_MIN_RESET_MS = 5 * _YEAR_MS


@dataclass(frozen=True)
class ClockFault:
    """The rows from `first_line` to `last_line` have the times `start_ms` to `end_ms`."""

    cause: Literal["reset", "future", "misdated", "backward", "frozen"]
    farm: str
    first_line: int
    last_line: int
    start_ms: int
    end_ms: int
    before_ms: int  # the correct times on either side. They are equal if there is only one
    after_ms: int

    def select_rows(self) -> pl.Expr:
        is_in_lines = pl.col("line").is_between(self.first_line, self.last_line) & (pl.col("farm") == self.farm)
        return is_in_lines & pl.col("time").to_physical().is_between(self.start_ms, self.end_ms)


class _Run(NamedTuple):
    """Consecutive segments of one series, with no step over MAX_STEP_MS."""

    first_line: int
    last_line: int
    start_ms: int
    end_ms: int
    row_count: int


def normalize_segment_order(segments: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """Return the segments as if the oldest row came first, with each one's `step_ms`, and whether there is an order."""
    if segments.height == 1 and segments["first_ms"][0] <= segments["last_ms"][0]:
        return segments.hstack([pl.Series("step_ms", [None], pl.Int64)]), True
    step_ms = (pl.col("first_ms") - pl.col("last_ms").shift()).over(SERIES_KEY)
    inner = (pl.col("last_ms") - pl.col("first_ms")).sign() * (pl.col("row_count") - 1)
    signs = segments.select(inner.alias("sign")).vstack(segments.select(sign=step_ms.sign()))["sign"]
    forward_count, backward_count = int(signs.clip(lower_bound=0).sum()), -int(signs.clip(upper_bound=0).sum())
    if backward_count > forward_count:
        swapped = {"first_ms": "last_ms", "last_ms": "first_ms", "first_line": "last_line", "last_line": "first_line"}
        segments = segments.reverse().rename(swapped).select(segments.columns)
    is_ordered = min(forward_count, backward_count) <= max(1, MAX_BACKWARD_FRACTION * (forward_count + backward_count))
    return (segments if is_ordered else segments.sort(START_MS)).with_columns(step_ms=step_ms), is_ordered


def find_misdated_rows(segments: pl.DataFrame) -> list[ClockFault]:
    """Return the rows whose dates cannot be right. segments is from normalize_segment_order."""
    is_jump = (pl.col("step_ms").abs() > MAX_STEP_MS).fill_null(False)
    if segments.height < 2 or not segments.select(is_jump.any()).item():
        return []
    lines = pl.min_horizontal("first_line", "last_line").min(), pl.max_horizontal("first_line", "last_line").max()
    runs = segments.with_columns(run=is_jump.cum_sum().over(SERIES_KEY)).group_by(
        *SERIES_KEY, "run", maintain_order=True
    )
    runs = runs.agg(**dict(zip(_Run._fields, (*lines, START_MS.min(), END_MS.max(), pl.sum("row_count")), strict=True)))
    faults: dict[tuple[str, str, int], ClockFault] = {}
    for (farm, _), series in runs.partition_by(SERIES_KEY, as_dict=True).items():
        for fault in _check_runs(farm, [_Run(*row) for row in series.select(_Run._fields).iter_rows()]):
            other = faults.setdefault(key := (farm, fault.cause, fault.before_ms // DAY_MS), fault)  # of another sensor
            lines = {
                "first_line": min(other.first_line, fault.first_line),
                "last_line": max(other.last_line, fault.last_line),
            }
            faults[key] = replace(
                other, **lines, start_ms=min(other.start_ms, fault.start_ms), end_ms=max(other.end_ms, fault.end_ms)
            )
    return list(faults.values())


def _check_runs(farm: str, runs: list[_Run]) -> Iterator[ClockFault]:
    now_ms, total_count = time.time() * 1000, sum(run.row_count for run in runs)
    causes: dict[int, Literal["reset", "future", "misdated"]] = {}
    for index, run in enumerate(runs):
        if run.start_ms > now_ms + MAX_STEP_MS and any(other.start_ms <= now_ms for other in runs):
            causes[index] = "future"
        elif (is_epoch := np.abs(run.start_ms - _EPOCHS_MS).min() < 2 * DAY_MS) or _is_new_year(run.start_ms):
            is_later = [other.start_ms - run.end_ms > _MIN_RESET_MS for other in runs]
            is_brief = run.end_ms - run.start_ms < _YEAR_MS and run.row_count < total_count / 2
            follows_later = any(is_later[:index])
            if (follows_later and (is_epoch or is_brief)) or (is_epoch and is_brief and sum(is_later) == len(runs) - 1):
                causes[index] = "reset"
    valid = [index for index in range(len(runs)) if index not in causes]
    for previous, index, following in zip(valid, valid[1:], valid[2:], strict=False):
        if previous not in causes and _is_displaced(runs[previous], runs[index], runs[following]):
            causes[index] = "misdated"
    for index, cause in sorted(causes.items()):
        before = [runs[i].end_ms for i in valid if i < index and i not in causes][-1:]
        after = [runs[i].start_ms for i in valid if i > index and i not in causes][:1]
        if times_ms := sorted(before + after):
            yield ClockFault(cause, farm, *runs[index][:4], times_ms[0], times_ms[-1])


def _is_new_year(time_ms: int) -> bool:
    """Other clocks restart on 1 January of the year of their firmware."""
    return f"{to_datetime(time_ms / 1000):%m-%d}" in ("12-31", "01-01")


def _is_displaced(previous: _Run, run: _Run, following: _Run) -> bool:
    """Return whether run is far outside the gap between its neighbors, which it would fit."""
    is_outside = run.end_ms < previous.end_ms or run.start_ms > following.start_ms
    does_fit = (
        run.end_ms - run.start_ms <= following.start_ms - previous.end_ms < MAX_STEP_MS + run.end_ms - run.start_ms
    )
    return is_outside and does_fit and run.row_count < previous.row_count + following.row_count


def find_backward_steps(segments: pl.DataFrame, duplicate_lines: pl.Series) -> list[ClockFault]:
    """Return each farm's distinct backward steps, except those to an identical row, as in an overlapping download."""
    steps = segments.filter(
        pl.col("step_ms") < 0, ~pl.col("first_line").is_in(duplicate_lines.cast(pl.Int64).implode())
    )
    steps = steps.select("farm", "first_line", "first_ms", before_ms=pl.col("first_ms") - pl.col("step_ms"))
    steps = steps.unique(["farm", "before_ms"], keep="first").sort("first_line")
    return [
        ClockFault("backward", farm, line, line, ms, ms, before_ms, before_ms)
        for farm, line, ms, before_ms in steps.iter_rows()
    ]


def find_frozen_clocks(segments: pl.DataFrame, conflict_lines: pl.Series) -> list[ClockFault]:
    """Return each time that consecutive rows of a series repeat with other values."""
    rows = segments.filter(pl.col("step_ms") == 0, pl.col("first_line").is_in(conflict_lines.cast(pl.Int64).implode()))
    runs = rows.group_by(*SERIES_KEY, "first_ms").agg(pl.len(), first=pl.min("first_line"), last=pl.max("first_line"))
    runs = (
        runs.filter(pl.col("len") >= _MIN_FROZEN_ROWS).group_by("farm", "first_ms").agg(pl.min("first"), pl.max("last"))
    )
    return [
        ClockFault("frozen", farm, first, last, ms, ms, ms, ms)
        for farm, ms, first, last in runs.sort("first").iter_rows()
    ]
