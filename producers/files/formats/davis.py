"""Read Davis WeatherLink's text export, with tabs or in fixed-width columns. Its two-line header states no units.

An export from weatherlink.com has units in its header, so spreadsheet.py reads it.
"""

import re
from dataclasses import replace
from itertools import zip_longest

import polars as pl

from ..delimited import WHITESPACE, detect_delimiter, split_line
from ..grid import Grid, normalize_header, select_column, text_grid
from ..infer.units import infer_unit_system
from ..meanings import described, find_role_positions
from ..options import ReadOptions, asking
from ..table import Column, Table
from ..text import Text
from .networks import apply_network

_HEADER_KEYS = {"out", "hum"}  # of the second header line, after the date and the time
_FIXED_WIDTH_CELL = r"\S+( \d\b)?"  # a channel number is part of its heading, as in `Wet 1`


def read(text: Text, options: ReadOptions) -> Table | None:
    if not (index := next((i for i, line in enumerate(text.head) if _is_lower_header(line)), 0)):
        return None
    upper_line, lower_line = next((line for line in reversed(text.head[:index]) if line.strip()), ""), text.head[index]
    if (separator := detect_delimiter([lower_line])) == WHITESPACE:
        upper_cells, lower_cells = _split_fixed_width(upper_line, lower_line)
    else:
        upper_cells, lower_cells = split_line(upper_line, separator), split_line(lower_line, separator)
    headings = [" ".join(filter(None, parts)) for parts in zip_longest(upper_cells, lower_cells)]
    has_rule = "".join(text.head[index + 1 : index + 2]).startswith("----")
    grid = text_grid(text, separator, headings, index + 1, index + 2 + has_rule)
    if options.units not in ("metric", "us"):
        error = grid.refusal("WeatherLink's export states no units; give --units metric or --units us")
        air = Column(0, "Temp Out", "Temp Out", "air_temperature", typical=grid.read_first_number("temp out"))
        raise asking(error, infer_unit_system([air]))
    date, time, *positions = (position for position, heading in enumerate(headings) if heading)
    columns = [replace(described(i, headings[i]), name=normalize_header(headings[i]), unit=None) for i in positions]
    times = pl.concat_str(select_column(date), select_column(time), separator=" ")
    table = apply_network(Table("Davis WeatherLink", grid, times, columns), options)
    columns, notes = [replace(column, is_optional=True) for column in table.columns], []
    for index, column in enumerate(columns):
        if column.unit == "km/h" and _is_metres_per_second(grid, column.position):
            columns[index] = replace(column, unit="m/s")
            notes.append("The wind run shows that wind speed is in m/s.")
    return replace(table, columns=columns, notes=notes)


def _is_lower_header(line: str) -> bool:
    if "hum" not in line.lower():
        return False
    cells = list(filter(None, split_line(line, detect_delimiter([line]))))
    return bool(find_role_positions(cells[:1], "time")) and set(map(normalize_header, cells)) >= _HEADER_KEYS


def _split_fixed_width(upper_line: str, lower_line: str) -> tuple[list[str], list[str]]:
    """Return the cells of both header lines. An upper word belongs to the lower one whose end is nearest to its own."""
    lower_words = list(re.finditer(_FIXED_WIDTH_CELL, lower_line))
    upper_cells = [""] * len(lower_words)
    for word in re.finditer(_FIXED_WIDTH_CELL, upper_line):
        index = min(range(len(lower_words)), key=lambda i: abs(lower_words[i].end() - word.end()))
        upper_cells[index] = f"{upper_cells[index]} {word[0]}".strip()
    return upper_cells, [word[0] for word in lower_words]


def _is_metres_per_second(grid: Grid, speed_position: int) -> bool:
    """Distinguish m/s from km/h, either of which a metric console may use, by the wind run (km per interval)."""
    positions = speed_position, grid.find("wind run"), grid.find("arc int")
    if None in positions:
        return False
    speeds, runs_km, minutes = (pl.col(str(i)).str.replace(",", ".").cast(pl.Float64, strict=False) for i in positions)
    return bool(grid.read_first_chunk().select((runs_km * 60 / minutes).sum() > 2 * speeds.sum()).item())
