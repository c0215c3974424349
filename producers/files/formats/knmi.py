"""Read KNMI's daily station data (etmgeg), whose values are in tenths."""

import polars as pl

from ..grid import grid_under
from ..options import ReadOptions
from ..table import Column, Table
from ..text import Text

_TENTHS = pl.first() / 10
_ELEMENTS = {
    "TN": ("air_minimum", "degC", _TENTHS),
    "TX": ("air_maximum", "degC", _TENTHS),
    "TG": ("air_temperature", "degC", _TENTHS),
    "RH": ("rain", "mm", _TENTHS.clip(0)),  # -1 means a trace amount
    "Q": ("solar_radiation", "J/cm2/day", None),
    "UG": ("relative_humidity", "%", None),
    "FG": ("wind_speed", "m/s", _TENTHS),
    "NG": ("cloud", "%", pl.first().clip(0, 8) * 12.5),  # in oktas; 9 means the sky is obscured by fog
}


def read(text: Text, options: ReadOptions) -> Table | None:
    if not (grid := grid_under(text, "stn", "yyyymmdd")):
        return None
    if grid.find("hh") is not None:
        raise grid.refusal("KNMI's hourly data is not supported; download the daily data")
    columns = [
        Column(position, name, name, measures, unit, height_m=10.0 if name == "FG" else None, values=values)
        for name, (measures, unit, values) in _ELEMENTS.items()
        if (position := grid.find(name)) is not None
    ]
    farm = grid.find_varying("stn")
    # No fill values: missing values are blank, and -99 is -9.9 °C.
    return Table("KNMI daily", grid, grid.col("yyyymmdd"), columns, farm=farm, is_daily=True, fill_values=())
