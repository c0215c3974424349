"""Read TOMST's TMS loggers, whose `data_SERIAL_N.csv` has no header and is in UTC."""

import re

from ..grid import select_column, split_head, text_grid
from ..options import ReadOptions
from ..parse.timestamps import is_timestamp
from ..table import Column, Table
from ..text import Text

_HEADINGS = ("index", "time", "time zone", "T1", "T2", "T3", "moisture count", "shake", "error flag")
_NO_SENSOR = -200.0  # T2 and T3 of a Thermologger
_THERMOLOGGER_COLUMNS = (Column(3, "T1", "T", "air_temperature", "degC"),)  # named apart from a TMS's buried T1
_TMS_COLUMNS = (
    Column(3, "T1", "T1", "soil_temperature", "degC", depth_m=0.06),
    Column(4, "T2", "T2", "surface_temperature", "degC"),
    Column(5, "T3", "T3", "air_temperature", "degC", height_m=0.15),
    Column(6, _HEADINGS[6], _HEADINGS[6], is_ambiguous=True, reason="raw counts, which need the soil's calibration"),
)


def read(text: Text, options: ReadOptions) -> Table | None:
    rows, separator = split_head(text)
    if max(map(len, rows)) < len(_HEADINGS):
        return None
    index, row = next(((i, row) for i, row in enumerate(rows) if any(map(is_timestamp, row[1:2]))), (0, []))
    has_header = any(sum(map(bool, above)) >= len(_HEADINGS) for above in rows[:index])
    extra_count = len(row) - len(_HEADINGS)  # a dendrometer adds its growth
    if has_header or extra_count < 0 or any(row[len(_HEADINGS) + 1 :]):
        return None
    if not all(re.fullmatch(r"-?\d[\d.,\s]*", row[position]) for position in (0, 2, 6, 7, 8)):
        return None
    grid = text_grid(text, separator, [*_HEADINGS, *[""] * extra_count], None, index + 1)
    is_thermologger = all(re.fullmatch(r"-200([.,]0*)?", cell) for cell in row[4:6])
    columns = _THERMOLOGGER_COLUMNS if is_thermologger else _TMS_COLUMNS
    station = (serial := re.match(r"data_(\d{8})", text.path.name)) and serial[1]
    return Table("TOMST", grid, select_column(1), columns, zone=0, fill_values=(_NO_SENSOR,), station=station)
