"""Read the US Bureau of Reclamation's daily and hourly AgriMet data, whose parameter codes imply US units."""

from dataclasses import replace

from ..grid import grid_under
from ..meanings import described
from ..options import ReadOptions
from ..table import Column, Table
from ..text import Text
from .spreadsheet import build_table

_CODES = {
    "MN": ("air_minimum", "degF"),
    "MX": ("air_maximum", "degF"),
    "MM": ("air_temperature", "degF"),
    "YM": ("dew_point", "degF"),
    "TA": ("relative_humidity", "%"),
    "PP": ("rain", "in"),
    "SR": ("solar_radiation", "langley/day"),
    "UA": ("wind_speed", "mph"),
    "ETOS": ("reference_et", "in"),
    "OB": ("air_temperature", "degF"),
    "TP": ("dew_point", "degF"),
    "TU": ("relative_humidity", "%"),
    "PC": ("rain", "in"),  # cumulative
    "SI": ("solar_radiation", "langley/h"),
    "WS": ("wind_speed", "mph"),
}


def read(text: Text, options: ReadOptions) -> Table | None:
    if not (grid := grid_under(text, "mn", "mx") or grid_under(text, "ob", "tp")):
        return None
    table = build_table(grid, "AgriMet")
    columns = []
    for column in table.columns:
        if (code := column.heading.upper()) in _CODES:
            columns.append(Column(column.position, column.heading, code, *_CODES[code], cumulative=code == "PC"))
        else:
            columns.append(replace(described(column.position, column.heading), is_ambiguous=False))
    return replace(table, format="AgriMet", columns=columns, notes=["The headings are AgriMet's codes, in US units."])
