"""Find the readings that repeat an earlier reading's sensor and time, and whether their values differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..grid import LINE
from ..source.counts import factorize_series
from ..source.scan import TableScan
from .segments import END_MS, SERIES_KEY, START_MS

DUPLICATE, CONFLICT = "a duplicate of an earlier row", "values that conflict with an earlier row's"
REPEATED_ROWS = pl.Schema({"table": pl.UInt32, LINE: pl.UInt32, "reason": pl.String})
CONFLICTS = pl.Schema(
    {"farm": pl.String, "sensor": pl.String, "time_ms": pl.Int64, "table": pl.UInt32, LINE: pl.UInt32}
    | {"value": pl.Float64, "kept_table": pl.UInt32, "kept_line": pl.UInt32, "kept_value": pl.Float64}
)
_KEY = ["farm", "sensor", "time_ms", "table", LINE]


@dataclass(frozen=True)
class Duplicates:
    rows: pl.DataFrame  # the REPEATED_ROWS, which add no reading. `table` is an index
    conflicts: pl.DataFrame  # the CONFLICTS, one per discarded reading


def find_duplicates(scans: Sequence[TableScan]) -> Duplicates:
    """The first reading, in the order of scans and then of lines, is the one that the engine keeps."""
    repeated, conflicts = [REPEATED_ROWS.to_frame()], [CONFLICTS.to_frame()]
    for indices in _group_by_shared_sensors(scans):
        is_long = any(scans[index].table.is_long for index in indices)
        segments = pl.concat(_select_segments(scans[index], is_long) for index in indices)
        if (windows := _find_overlaps(segments)).is_empty():
            continue
        rows = pl.concat(
            (part for i in indices for part in _select_rows(scans[i], i, windows, is_long)), how="diagonal"
        )
        rows, groups = _sort_by_key(rows)
        is_new, is_conflicting = np.zeros(rows.height, bool), np.zeros(rows.height, bool)
        for column in rows.drop(_KEY):
            firsts, losers, winners = _compare_values(column.to_numpy(), groups)
            is_new[firsts], is_conflicting[losers] = True, True
            sensor = pl.col("sensor") if is_long else pl.lit(column.name.removeprefix("="))
            kept = rows.select(kept_table="table", kept_line=LINE, kept_value=column)[winners]
            lost = rows.select(_KEY).with_columns(sensor=sensor, value=column)[losers]
            conflicts.append(lost.hstack(kept).select(CONFLICTS.names()).cast(CONFLICTS))
        states = rows.select("table", LINE, is_new=is_new, is_conflicting=is_conflicting)
        if is_long and not all(scans[index].table.is_long for index in indices):
            states = states.group_by("table", LINE).agg(pl.all().any())  # a wide row was split into its cells
        reason = pl.when("is_conflicting").then(pl.lit(CONFLICT)).otherwise(pl.lit(DUPLICATE))
        repeated.append(states.filter(~pl.col("is_new")).select("table", LINE, reason=reason).cast(REPEATED_ROWS))
    return Duplicates(pl.concat(repeated), pl.concat(conflicts).sort("table", LINE))


def _group_by_shared_sensors(scans: Sequence[TableScan]) -> list[list[int]]:
    groups: list[tuple[set[str], list[int]]] = []
    for index, scan in enumerate(scans):
        names, indices = set(scan.sensor_names), [index]
        for group in [group for group in groups if not group[0].isdisjoint(names)]:
            groups.remove(group)
            names, indices = names | group[0], indices + group[1]
        groups.append((names, sorted(indices)))
    return [indices for _, indices in groups]


def _select_segments(scan: TableScan, is_long: bool) -> pl.DataFrame:
    if scan.table.is_long or not is_long:
        return scan.segments
    return scan.segments.with_columns(sensor=pl.lit(sorted(scan.sensor_names))).explode("sensor")


def _find_overlaps(segments: pl.DataFrame) -> pl.DataFrame:
    """Return the sorted `start_ms` of each span that two segments of a series share, and the latest `end_ms`."""
    spans = segments.select(*SERIES_KEY, start_ms=START_MS, end_ms=END_MS).sort("start_ms")
    spans = spans.with_columns(previous_ms=pl.col("end_ms").cum_max().shift().over(SERIES_KEY))
    overlaps = spans.filter(pl.col("start_ms") <= pl.col("previous_ms"))
    return overlaps.select("start_ms", end_ms=pl.min_horizontal("end_ms", "previous_ms").cum_max())


def is_in_windows(rows: pl.DataFrame, windows: pl.DataFrame) -> np.ndarray:
    """Return the mask of the rows in one of windows, whose `start_ms` and `end_ms` both never decrease."""
    times_ms = rows["time"].to_physical().to_numpy()
    indices = np.searchsorted(windows["start_ms"].to_numpy(), times_ms, side="right") - 1
    return (indices >= 0) & (times_ms <= windows["end_ms"].to_numpy()[indices])


def _select_rows(scan: TableScan, index: int, windows: pl.DataFrame, is_long: bool) -> Iterator[pl.DataFrame]:
    """Yield the _KEY and the values of the rows in windows. A value column's name is `=` and its sensor, if any."""
    table = scan.table
    for rows in scan.iter_reading_rows():
        rows = rows.filter(is_in_windows(rows, windows))
        keys = {"time_ms": pl.col("time").to_physical(), "table": pl.lit(index, pl.UInt32)}
        if table.is_long:
            rows = rows.select("farm", "sensor", LINE, pl.col("value").alias("="), **keys)
        else:
            values = {f"={column.name}": str(column.position) for column in table.columns}
            rows = rows.select("farm", LINE, **values, **keys, sensor=pl.lit(""))
            if is_long:
                rows = rows.drop("sensor").unpivot(
                    list(values), index=["farm", LINE, *keys], variable_name="sensor", value_name="="
                )
                rows = rows.drop_nulls("=").with_columns(pl.col("sensor").str.slice(1))
        yield rows.cast(dict.fromkeys(SERIES_KEY, pl.Categorical))


def _sort_by_key(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """Return rows in a stable order by series and time, and a number for each row that is equal where those are."""
    codes, times_ms = factorize_series(rows)[1], rows["time_ms"].to_numpy()
    order = np.lexsort((times_ms, codes))
    is_first = np.append(True, (np.diff(codes[order]) != 0) | (np.diff(times_ms[order]) != 0))
    return rows[order], np.cumsum(is_first)


def _compare_values(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the index of each group's first value, of each later value that differs, and of that one's first."""
    indices = np.flatnonzero(~np.isnan(values))
    is_first = np.diff(groups[indices], prepend=0) != 0
    firsts = indices[is_first][np.cumsum(is_first) - 1]
    differs = ~np.isclose(values[indices], values[firsts], rtol=1e-9, atol=1e-9)
    return indices[is_first], indices[differs], firsts[differs]
