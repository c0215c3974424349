"""Validate one table's rows, and keep what later passes need: segments, counts and, if they fit, the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import polars as pl

from ....pipeline.catalog import MAX_SENSORS_PER_FARM
from ..audit.clock import ClockFault, find_misdated_rows, normalize_segment_order
from ..audit.segments import SEGMENTS, build_segments
from ..grid import LINE, SKIPPED_ROWS
from ..options import ReadOptions
from ..parse.clocks import FarmZones
from ..parse.readings import apply_catalog_names
from ..parse.rows import NO_READINGS, ParseState, find_readings, parse_rows
from ..table import Table
from .counts import ReadingCounts
from .ordering import OrderTracker

WRONG_CLOCK = "a wrong clock"


class TableScan:
    """The constructor reads every row. It caches the rows of text with at most `max_cached_cells` cells."""

    def __init__(self, name: str, table: Table, options: ReadOptions, zones: FarmZones, max_cached_cells: int) -> None:
        self.name, self.table, self.state = name, table, ParseState()
        self._options, self._zones = options, zones
        self._cache: list[pl.DataFrame] | None = None
        self.misdated: list[ClockFault] = []  # whose rows iter_rows omits
        self.cached_cell_count = 0
        self._scan_rows(max_cached_cells if table.grid.separator else 0)
        self.misdated = find_misdated_rows(self.oriented[0])
        if self.misdated:
            self._scan_rows(0)

    @cached_property
    def oriented(self) -> tuple[pl.DataFrame, bool]:
        """The result of normalize_segment_order."""
        return normalize_segment_order(self.segments)

    @property
    def sensor_names(self) -> list[str]:
        """The sensors that have readings."""
        return self.series["sensor"].unique(maintain_order=True).to_list()

    def iter_rows(self) -> Iterator[pl.DataFrame]:
        """Yield the chunks of parse_rows, with the catalog's sensor names and without misdated rows."""
        for rows in self._iter_parsed_rows():
            if self.misdated:
                rows = rows.filter(~self._select_misdated())
            if not rows.is_empty():
                yield apply_catalog_names(self.table, rows)

    def iter_reading_rows(self) -> Iterator[pl.DataFrame]:
        chunks = (rows.filter(find_readings(self.table, rows)) for rows in self.iter_rows())
        return (rows for rows in chunks if not rows.is_empty())

    def rename_sensors(self, names: Mapping[str, str]) -> None:
        table, renamed = self.table, pl.col("sensor").replace(names)
        aliases = {**names, **{alias: names.get(name, name) for alias, name in table.sensor_aliases.items()}}
        columns = [replace(column, name=names.get(column.name, column.name)) for column in table.columns]
        self.table = replace(table, columns=columns, sensor_aliases=aliases if table.is_long else {})
        self.segments, self.series = self.segments.with_columns(renamed), self.series.with_columns(renamed)

    def clear_cache(self) -> None:
        self._cache = None

    def _iter_parsed_rows(self) -> Iterator[pl.DataFrame]:
        return (
            parse_rows(self.table, self._options, self.state, self._zones) if self._cache is None else iter(self._cache)
        )

    def _select_misdated(self) -> pl.Expr:
        return pl.any_horizontal(pl.col(LINE).is_null(), *(fault.select_rows() for fault in self.misdated))

    def _scan_rows(self, max_cached_cells: int) -> None:
        """Set `segments`, `series` (each sensor's first `line, farm, sensor, count`), `skipped_rows` and `order`."""
        table, cache, cell_count = self.table, [], 0
        segments, counts, skipped = [SEGMENTS.to_frame()], [], [SKIPPED_ROWS.to_frame()]
        self.order = OrderTracker()
        for rows in self._iter_parsed_rows():
            cell_count += rows.height * rows.width
            cache = [*cache, rows] if cell_count <= max_cached_cells else []
            reason = pl.when(~find_readings(table, rows)).then(pl.lit(NO_READINGS))
            reasons = rows.select(LINE, reason=reason.when(self._select_misdated()).then(pl.lit(WRONG_CLOCK)))
            if reasons["reason"].count():
                skipped.append(reasons.drop_nulls())
                rows = rows.filter(reasons["reason"].is_null())
            if rows.is_empty():
                continue
            segments.append(build_segments(apply_catalog_names(table, rows)))
            self.order.add_rows(rows, readings_per_row=len(table.columns) or 1)
            if not table.is_long:
                counts.append(_count_columns(table, rows))
            elif segments[-1]["sensor"].n_unique() > MAX_SENSORS_PER_FARM:  # perhaps too many: refuse before the end
                ReadingCounts().add_series(table.grid.path, _count_series(segments[-1]))
        if cache:
            self._cache, self.cached_cell_count = cache, cell_count
        self.segments, self.skipped_rows = pl.concat(segments), pl.concat(skipped)
        self.series = _count_series(pl.concat(counts) if counts else self.segments)
        vars(self).pop("oriented", None)


def _count_columns(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    names = {str(column.position): column.name for column in table.columns}
    by_farm = rows.group_by("farm", maintain_order=True).agg(pl.col(list(names)).count(), first_line=pl.first(LINE))
    counts = by_farm.unpivot(index=["farm", "first_line"], variable_name="sensor", value_name="row_count")
    return counts.filter(pl.col("row_count") > 0).with_columns(
        pl.col("sensor").replace_strict(names, return_dtype=pl.String)
    )


def _count_series(segments: pl.DataFrame) -> pl.DataFrame:
    series = segments.group_by("farm", "sensor", maintain_order=True).agg(
        pl.min("first_line").alias(LINE), count=pl.sum("row_count")
    )
    return series.select(LINE, "farm", "sensor", "count")
