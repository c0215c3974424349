"""Parse the cells of any table into UTC times and numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from ..grid import LINE, SKIPPED_ROWS, SUMMARY_PATTERN
from ..options import SKIP_INVALID_HINT, DateOrder, DecimalMark, OptionRequiredError, ReadOptions
from ..table import Column, Table
from ..text import make_parse_error
from .clocks import FarmZones, UtcConverter, find_late_midnights
from .numbers import MISSING_PATTERN, detect_decimal_mark, make_number_error, parse_numbers
from .timestamps import DAY_MS, infer_date_order, parse_times

NO_READINGS = "no readings"


@dataclass
class ParseState:
    """What parse_rows has inferred about one table. A second pass reuses it."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    has_naive_times: bool = False
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set of assumptions to report
    # These three describe the latest pass.
    skipped_rows: list[pl.DataFrame] = field(default_factory=list)  # SKIPPED_ROWS that were not yielded
    invalid_lines: dict[str, list[pl.Series]] = field(default_factory=dict)  # of skipped text cells, by heading
    late_midnight_lines: list[pl.Series] = field(default_factory=list)


def find_readings(table: Table, rows: pl.DataFrame) -> pl.Series:
    """Return the mask of the rows from parse_rows that have at least one value."""
    names = ["value"] if table.is_long else [str(column.position) for column in table.columns]
    return rows.select(pl.any_horizontal(pl.col(LINE).is_null(), pl.col(names).is_not_null())).to_series()


def parse_rows(table: Table, options: ReadOptions, state: ParseState, zones: FarmZones) -> Iterator[pl.DataFrame]:
    """Yield chunks of `line, farm, time, clock`, plus `sensor, value, unit` or a wide table's columns by position.

    `clock` is the wall-clock time, and missing values are null. A row without readings is kept if its time is valid.
    """
    state.skipped_rows, state.invalid_lines, state.late_midnight_lines = [], {}, []
    converter = UtcConverter(table, options, zones, state.notes)
    carry, direction = None, 0
    for rows in _RowParser(table, options, state).iter_chunks():
        rows = converter.apply_abbreviations(rows) if "abbreviation" in rows else rows
        state.has_naive_times |= rows["offset_ms"].has_nulls()
        rows = converter.add_utc_time(rows, pl.lit("null"))
        direction += int(rows["clock"].diff().sign().sum())
        rows, carry = rows if carry is None else pl.concat([carry, rows], how="diagonal"), None
        if rows["time"][-1] is None:  # the ambiguous hour may continue in the next chunk
            end = rows.height - (rows["time"].is_not_null().reverse().arg_max() or rows.height)
            rows, carry = rows[:end], rows[end:]
        yield from _finish_chunk(rows, converter, state, direction < 0)
    if carry is not None:
        yield from _finish_chunk(carry, converter, state, direction < 0)


def _finish_chunk(
    rows: pl.DataFrame, converter: UtcConverter, state: ParseState, is_descending: bool
) -> Iterator[pl.DataFrame]:
    if rows["time"].has_nulls():
        rows = converter.resolve_ambiguous_times(rows, is_descending)
        nonexistent = rows.filter(pl.col("time").is_null())
        has_readings = find_readings(converter.table, nonexistent)
        if has_readings.any() and not (converter.options.skip_invalid and converter.table.zone is not None):
            raise converter.make_nonexistent_time_error(nonexistent.filter(has_readings))
        state.skipped_rows.append(nonexistent.select(LINE, reason=pl.lit("a local time that does not exist")))
        rows = rows.drop_nulls("time")
    if not rows.is_empty():
        yield rows.drop("offset_ms")


@dataclass
class _RowParser:
    """Parses values and wall-clock times, and records in `state` each row that it drops."""

    table: Table
    options: ReadOptions
    state: ParseState

    def iter_chunks(self) -> Iterator[pl.DataFrame]:
        table, options, state = self.table, self.options, self.state
        previous_clock_ms = None
        for index, cells in enumerate(table.grid.iter_chunks()):
            if index == 0:
                state.decimal = state.decimal or options.decimal or detect_decimal_mark(table.grid, table.value_columns)
                state.date_order = (
                    state.date_order or options.date_order or table.date_order or infer_date_order(table) or "dmy"
                )
            if table.skip_reason is not None:
                cells = self._skip_rows(cells, table.skip_reason)
            if cells.is_empty() or (rows := self._parse_chunk(cells)).is_empty():
                continue
            if (is_late := find_late_midnights(rows["clock"], previous_clock_ms)).any():
                state.late_midnight_lines.append(rows[LINE].filter(is_late))
                rows = rows.with_columns(rows["clock"] + pl.Series(is_late * DAY_MS))
            previous_clock_ms = rows["clock"][-1]
            yield rows

    def _skip_rows(self, rows: pl.DataFrame, reason: pl.Expr) -> pl.DataFrame:
        reasons = rows.select(LINE, reason=reason).cast(SKIPPED_ROWS)
        self.state.skipped_rows.append(reasons.drop_nulls())
        return rows.filter(reasons["reason"].is_null())

    def _parse_chunk(self, cells: pl.DataFrame) -> pl.DataFrame:
        table, grid = self.table, self.table.grid
        farm = table.default_farm or self.options.farm or ""
        farms = pl.repeat(farm, cells.height, eager=True) if table.farm is None else grid.get_names(cells, table.farm)
        keys = {LINE: cells[LINE], "farm": farms, "time": cells.select(table.time).to_series()}
        values = [self._parse_column(cells, column) for column in table.value_columns]
        if table.sensor is not None:
            keys["sensor"], values = grid.get_names(cells, table.sensor), [values[0].alias("value")]
        if table.unit is not None:
            units = grid.get_names(cells, table.unit)
            is_missing = units.str.contains(MISSING_PATTERN) & ~units.str.to_lowercase().is_in(["m", "mm"])
            keys["unit"] = units.set(is_missing.fill_null(False), None)
        times = parse_times(keys["time"], self.state.date_order or "dmy")
        rows = pl.DataFrame(keys).hstack(values).hstack(times)
        required = [name for name in ("farm", "sensor", "clock") if name in rows and rows[name].has_nulls()]
        return self._skip_incomplete_rows(rows, cells, required) if required else rows

    def _skip_incomplete_rows(self, rows: pl.DataFrame, cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Skip the rows with a null in one of names: footnotes and totals always, and others with --skip-invalid."""
        is_incomplete = pl.any_horizontal(pl.col(names).is_null())
        is_summary = cells.select(pl.any_horizontal(False, pl.col(pl.String).str.contains(SUMMARY_PATTERN)))
        reason = pl.when(~find_readings(self.table, rows)).then(pl.lit(NO_READINGS))
        reason = reason.when(is_summary.to_series() & pl.col("clock").is_null()).then(pl.lit("a summary"))
        rows = self._skip_rows(rows, pl.when(is_incomplete).then(reason))
        if self.options.skip_invalid:
            return self._skip_rows(rows, pl.when(is_incomplete).then(pl.lit("no valid time, farm or sensor")))
        for row in rows.filter(is_incomplete).head(1).iter_rows(named=True):
            if (name := next(name for name in names if row[name] is None)) != "clock":
                message = f"the row names no {name}{SKIP_INVALID_HINT}"
            elif row["time"] is None:
                message = f"the row has readings but no time{SKIP_INVALID_HINT}"
            else:
                fix = "write it like 2026-04-07 05:00, or give --skip-invalid"
                message = f"cannot read {str(row['time'])[:40]!r} as a time; {fix}"
            raise make_parse_error(self.table.grid.path, row[LINE], message)
        return rows

    def _parse_column(self, cells: pl.DataFrame, column: Column) -> pl.Series:
        table, texts = self.table, cells[str(column.position)]
        numbers, invalid_indices = parse_numbers(table, texts, column, self.state.decimal)
        if len(invalid_indices):
            index = invalid_indices[0]
            error = make_number_error(table.grid, texts[index], cells[LINE][index], column.heading)
            is_ambiguous = isinstance(error, OptionRequiredError) and self.state.decimal is None
            if is_ambiguous or not (table.skip_text or self.options.skip_invalid):
                raise error
            self.state.invalid_lines.setdefault(column.heading, []).append(cells[LINE].gather(invalid_indices))
        return numbers if column.values is None else numbers.to_frame().select(column.values).to_series()
