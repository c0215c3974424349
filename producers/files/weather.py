"""Read a weather record that drives a simulated farm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ...pipeline.model.units import get_conversion
from .formats import open_tables
from .grid import select_column
from .meanings import UNIT_QUANTITIES
from .options import DEFAULTS, ReadOptions
from .parse.rows import ParseState, find_readings, parse_rows
from .table import Column, Location
from .text import make_parse_error

# The columns of Weather.table, by variable. Radiation is the mean, and rain the sum, over one time step.
COLUMNS = {
    "air_minimum": "minimum_c",
    "air_maximum": "maximum_c",
    "air_temperature": "air_c",
    "rain": "rain_mm",
    "solar_radiation": "solar_w_m2",
    "relative_humidity": "humidity_pct",
    "dew_point": "dew_point_c",
    "wind_speed": "wind_m_s",
    "cloud": "cloud_pct",
    "longwave": "longwave_w_m2",
    "reference_et": "reference_et_mm",
}


@dataclass(frozen=True)
class Weather:
    """`table` is sorted by time, without duplicate times. A gap is a null or a missing row.

    A daily record has `date`, `minimum_c`, `maximum_c` and `rain_mm`. Any other has `time` (UTC), `air_c` and
    `rain_mm`, at the file's time step. The other COLUMNS are present if the file has them.
    """

    format: str
    place: Location
    is_daily: bool
    table: pl.DataFrame
    wind_height_m: float | None
    notes: Sequence[str]  # assumptions to report to the user


def read_weather(path: Path, options: ReadOptions = DEFAULTS) -> Weather:
    table, *other_sheets = open_tables(path, options)
    if other_sheets:
        raise make_parse_error(path, None, "the record has several sheets or headers; save it as one table")
    columns: dict[str, Column] = {}
    for column in table.columns:
        if column.measures in COLUMNS and column.unit and not column.cumulative:
            columns.setdefault(column.measures, column)
    if not all(map(columns.get, ("air_minimum", "air_maximum") if table.is_daily else ("air_temperature",))):
        required = "minimum and maximum temperatures" if table.is_daily else "air temperature"
        example = "Tmin (C) and Tmax (C)" if table.is_daily else "air_temperature (C)"
        raise table.grid.refusal(f"found no {required} with a unit; write headings like {example}")
    state = ParseState()
    table = replace(table, columns=list(columns.values()))
    if not (chunks := list(parse_rows(table, options, state, {}))):
        raise make_parse_error(path, None, "there are no readings")
    rows = pl.concat(chunks)
    rows = rows.filter(find_readings(table, rows))
    if rows["farm"].n_unique() > 1:
        raise make_parse_error(path, None, "the file contains several stations; a weather record must have one")
    values = {}
    for variable, name in COLUMNS.items():
        if column := columns.get(variable):
            scale, zero = get_conversion(UNIT_QUANTITIES[variable], str(column.unit))
            values[name] = ((select_column(column.position) - zero) * scale).round(6)
    time = pl.col("clock").cast(pl.Datetime("ms")).dt.date().alias("date") if table.is_daily else "time"
    rows = rows.unique("time", keep="first", maintain_order=True).sort("time").select(time, **values)
    notes = [*table.notes, *state.notes]
    if "rain" not in columns:
        rows = rows.with_columns(rain_mm=pl.lit(None, pl.Float64))
        notes.append("The file has no rain.")
    wind_height_m = columns["wind_speed"].height_m if "wind_speed" in columns else None
    return Weather(table.format, table.place, table.is_daily, rows, wind_height_m, notes)
