"""Read NOAA's US Climate Reference Network products daily01, hourly02 and subhourly01, with or without a header."""

import re
from dataclasses import replace
from itertools import product

import polars as pl

from ..grid import Grid, grid_under, split_head, text_grid
from ..options import ReadOptions
from ..table import Column, Location, Table
from ..text import Text

_DEPTHS_CM = (5, 10, 20, 50, 100)


def _build_column(position: int, name: str, measures: str, unit: str, depth_cm: int | None = None) -> Column:
    height_m = 1.5 if measures == "wind_speed" else None
    return Column(position, name, name, measures, unit, depth_cm and depth_cm / 100, height_m)


def _build_soil_columns(first_position: int, depths_cm: tuple[int, ...], suffix: str = "") -> list[Column]:
    """Return the consecutive soil columns: moisture at each depth, then temperature at each depth."""
    variables = ("SOIL_MOISTURE", "soil_moisture", "m3/m3"), ("SOIL_TEMP", "soil_temperature", "degC")
    return [
        _build_column(position, f"{name}_{cm}{suffix}", measures, unit, cm)
        for position, ((name, measures, unit), cm) in enumerate(product(variables, depths_cm), first_position)
    ]


# Each product's time step and columns, by field count.
_PRODUCTS = {
    28: (
        "daily",
        _build_column(5, "T_DAILY_MAX", "air_maximum", "degC"),
        _build_column(6, "T_DAILY_MIN", "air_minimum", "degC"),
        _build_column(8, "T_DAILY_AVG", "air_temperature", "degC"),
        _build_column(9, "P_DAILY_CALC", "rain", "mm"),
        _build_column(10, "SOLARAD_DAILY", "solar_radiation", "MJ/m2/day"),
        _build_column(17, "RH_DAILY_AVG", "relative_humidity", "%"),
        *_build_soil_columns(18, _DEPTHS_CM, "_DAILY"),
    ),
    38: (
        "hourly",
        _build_column(8, "T_CALC", "air_temperature", "degC"),
        _build_column(12, "P_CALC", "rain", "mm"),
        _build_column(13, "SOLARAD", "solar_radiation", "W/m2"),
        _build_column(26, "RH_HR_AVG", "relative_humidity", "%"),
        *_build_soil_columns(28, _DEPTHS_CM),
    ),
    23: (
        "5-minute",
        _build_column(8, "AIR_TEMPERATURE", "air_temperature", "degC"),
        _build_column(9, "PRECIPITATION", "rain", "mm"),
        _build_column(10, "SOLAR_RADIATION", "solar_radiation", "W/m2"),
        _build_column(15, "RELATIVE_HUMIDITY", "relative_humidity", "%"),
        *_build_soil_columns(17, (5,)),
        _build_column(21, "WIND_1_5", "wind_speed", "m/s"),
    ),
}


def read(text: Text, options: ReadOptions) -> Table | None:
    if not (grid := grid_under(text, "wbanno") or _open_headerless_grid(text)):
        return None
    if not (layout := next((entry for entry in _PRODUCTS.values() if grid.find(entry[1].heading) is not None), None)):
        return None
    step, *fields = layout
    columns = [replace(field, position=index) for field in fields if (index := grid.find(field.heading)) is not None]
    if is_daily := step == "daily":
        time, zone = grid.col("lst_date"), None
    else:
        time, zone = pl.concat_str(grid.col("utc_date"), grid.col("utc_time").str.zfill(4), separator=" "), 0
    farm = grid.find_varying("wbanno")
    location = Location(*map(grid.read_first_number, ("latitude", "longitude"))) if farm is None else Location()
    return Table(f"USCRN {step}", grid, time, columns, farm=farm, zone=zone, place=location, is_daily=is_daily)


def _open_headerless_grid(text: Text) -> Grid | None:
    """Open a file without a header, as NOAA serves it. The field count identifies the product."""
    rows, separator = split_head(text)
    row = next(filter(any, rows), [])
    if len(row) not in _PRODUCTS or not re.fullmatch(r"\d{4,5} 20\d{6}", " ".join(row[:2])):
        return None
    step, *fields = _PRODUCTS[len(row)]
    times = ("LST_DATE",) if step == "daily" else ("UTC_DATE", "UTC_TIME", "LST_DATE", "LST_TIME")
    names = dict(enumerate(("WBANNO", *times, "CRX_VN", "LONGITUDE", "LATITUDE")))
    names |= {field.position: field.heading for field in fields}
    return text_grid(text, separator, [names.get(position, "") for position in range(len(row))], None, 1)
