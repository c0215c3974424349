"""Convert a chunk of an input table to a chunk of the cleaned table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...pipeline.catalog import get_sensor_conversion
from ...pipeline.model.units import Conversion
from ...producers.files.audit.findings import CLOCK
from ...producers.files.options import DecimalMark
from ...producers.files.table import Column, Table
from ...producers.files.text import get_file_type
from ..annotations.stream import add_unit_conversions
from .flags import MAX_DECIMALS, MISSING, CellFlags, Flagger
from .layout import OutputColumn, Role, compute_conversion
from .options import Flag


@dataclass(frozen=True)
class TableRenderer:
    table: Table
    columns: list[OutputColumn]  # by position
    conversions: Mapping[OutputColumn, Conversion]  # as in `Layout`
    flagger: Flagger
    input_mark: DecimalMark
    output_mark: DecimalMark | None  # None writes values as numbers, and not as text

    @property
    def station(self) -> str | None:
        """The name that distinguishes this table's rows from those of other stations' files."""
        return self.table.station or self.table.default_farm

    @property
    def is_workbook(self) -> bool:
        return get_file_type(self.table.grid.path) == "xlsx"

    def render_chunk(self, cells: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the chunk with flags as `Flag` numbers. `cells` and `rows` are from `iter_source_chunks`."""
        output = {column.key: self._copy_cells(cells, index) for index, column in enumerate(self.columns)}
        groups = list(_iter_groups(rows, ["farm", "sensor"] if self.table.is_long else ["farm"]))
        for column in self.table.value_columns:
            target = self.columns[column.position]
            flagged = self._flag_column(column, output[target.key], rows, groups)
            output[target.key] = self._format_values(column, output[target.key], flagged)
            output[target.flag_key] = pl.Series(flagged.flags)
            output[target.reason_key] = self.flagger.reasons.gather(flagged.reasons)
        sensor = pl.col("sensor") if self.table.is_long else pl.lit("")
        keys = rows.select("farm", "time", "clock", sensor=sensor, station=pl.lit(self.station, pl.String))
        return keys.hstack(pl.DataFrame(output))

    def _copy_cells(self, cells: pl.DataFrame, position: int) -> pl.Series:
        texts = cells[str(position)]
        is_time_part = self.columns[position].role is Role.OTHER and str(position) in self.table.time.meta.root_names()
        if self.is_workbook and is_time_part:  # a worksheet's dates and times of day are both read as timestamps
            return texts.str.replace(r"^1899-12-3. ", "").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        return texts

    def _flag_column(
        self, column: Column, cells: pl.Series, rows: pl.DataFrame, groups: list[tuple[tuple[str, ...], np.ndarray]]
    ) -> CellFlags:
        values = rows["value" if self.table.is_long else str(column.position)].to_numpy()
        times_ms = rows["time"].to_physical().fill_null(0).to_numpy()
        # The defaults apply to the rows with a wrong clock.
        is_empty, get_code = cells.is_null().to_numpy(), self.flagger.get_reason_code
        flags = np.where(is_empty, Flag.MISSING, Flag.BAD).astype(np.uint8)
        reasons = np.where(is_empty, get_code(MISSING), get_code(CLOCK)).astype(np.uint32)
        output = np.full(len(values), np.nan)
        for (farm, *names), indices in groups:
            key = farm, names[0] if names else column.name
            sensor = self.flagger.sensors.get(key)
            if sensor and "unit" in rows:
                conversions = add_unit_conversions(rows[indices].select("unit"), sensor)
                scale, zero = conversions["scale"].to_numpy(), conversions["zero"].to_numpy()
            else:
                scale, zero = get_sensor_conversion(sensor) if sensor else Conversion()
            result = self.flagger.flag_cells(key, times_ms[indices], values[indices], scale, zero)
            flags[indices], reasons[indices], output[indices] = result
        return CellFlags(flags, reasons, output)

    def _format_values(self, column: Column, cells: pl.Series, flagged: CellFlags) -> pl.Series:
        """Return the values in the output column's scale. A kept value keeps its text or its type where possible."""
        conversion, values = self.conversions[self.columns[column.position]], flagged.values
        if conversion != Conversion():
            values = (values / conversion.scale + conversion.zero).round(MAX_DECIMALS) + 0.0
        numbers = pl.Series(values, nan_to_null=True)
        is_same_scale = conversion == compute_conversion(column)  # a later download may have another unit
        is_blank, is_estimated = numbers.is_null(), pl.Series(flagged.flags == Flag.ESTIMATED)
        if cells.dtype.is_numeric() and is_same_scale:
            kept = cells.set(is_blank, None)
            if is_estimated.any():
                kept = numbers.cast(cells.dtype) if cells.dtype.is_float() else numbers
            return kept if self.output_mark is None else self._format_numbers(kept)
        if self.output_mark is None:
            return numbers
        if cells.dtype != pl.String or not is_same_scale or self.input_mark != self.output_mark:
            return self._format_numbers(numbers)
        kept = pl.select(pl.when(~is_blank).then(cells)).to_series()
        if not is_estimated.any():
            return kept
        return self._format_numbers(numbers.set(~is_estimated, None)).zip_with(is_estimated, kept)

    def _format_numbers(self, numbers: pl.Series) -> pl.Series:
        texts = numbers.cast(pl.String).str.strip_suffix(".0")
        return texts.str.replace(".", ",", literal=True) if self.output_mark == "comma" else texts


def _iter_groups(rows: pl.DataFrame, keys: list[str]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield each distinct value of `keys` among the rows that were read, with the indices of its rows."""
    groups = rows.select(*keys, "time").with_row_index().drop_nulls().group_by(keys).agg("index")
    for key, indices in zip(groups.select(keys).iter_rows(), groups["index"], strict=True):
        yield key, indices.to_numpy().astype(np.intp)
