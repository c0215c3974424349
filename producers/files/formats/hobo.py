"""Read Onset's HOBOware and HOBOconnect exports, whose headings include the zone, unit, serial numbers and label."""

import re
from dataclasses import replace

from ..grid import split_head, text_grid
from ..meanings import SOIL_VARIABLES, deduplicate_names, described, is_unit, parse_depth_m
from ..options import ReadOptions
from ..table import Column, Table
from ..text import Text
from .spreadsheet import build_table, find_units_row

_DATE = re.compile(r"(?i)date")
_EVENTS = re.compile(r"(?i)#|coupler|host connect|stopped|started|end of file|button|(bad|good) batt")


def read(text: Text, options: ReadOptions) -> Table | None:
    rows, separator = split_head(text)
    index = next((index for index, row in enumerate(rows) if "#" in row and any(map(_DATE.match, row))), None)
    if index is None:
        return None
    units_index, units = find_units_row(rows, index)
    table = build_table(text_grid(text, separator, rows[index], index + 1, units_index + 2), "", units)
    columns = [_parse_heading(column) for column in table.columns if not _EVENTS.match(column.heading)]
    serial = re.search(r"(?i)LGR S/N: *(\d+)", " ".join(rows[index]))
    return replace(table, format="Onset HOBO", columns=deduplicate_names(columns), station=serial and serial[1])


def _parse_heading(column: Column) -> Column:
    """Parse a heading such as `Water Content, m³/m³ (LGR S/N: 20541051, SEN S/N: 20538930, LBL: 30 cm)`."""
    heading, unit = column.heading, column.unit
    column = described(column.position, heading, re.sub(r"(?i)\s*\(LGR.*|^Ch: ?\d+ - ", "", heading))
    if not column.unit and unit and is_unit(unit):
        column = described(column.position, heading, column.name, unit)
    label = re.search(r"(?i)LBL: *([^)]+)", heading) or re.search(r"(?i)SEN S/N: *(\d+)", heading)
    if not label:
        return column
    is_buried = column.measures == "air_temperature" and re.search(r"(?i)soil|\d ?cm", label[1])
    measures = "soil_temperature" if is_buried else column.measures
    depth_m = parse_depth_m(label[1]) if measures in SOIL_VARIABLES else None
    return replace(column, name=f"{column.name} {label[1]}", measures=measures, depth_m=depth_m)
