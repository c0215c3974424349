"""Read METER's ZENTRA workbooks and CSV files, whose header rows are ports, sensor models, and units with variables."""

import re
from dataclasses import replace

from ..grid import grid_under, normalize_header, split_head
from ..meanings import deduplicate_names, described
from ..options import ReadOptions
from ..table import Table
from ..text import Text

FORMAT = "METER ZENTRA"
UNCALIBRATED_SHEET_PREFIX = "Raw"


def read(text: Text, options: ReadOptions) -> Table | None:
    grid = grid_under(text, "timestamp") or grid_under(text, "timestamps")
    header = split_head(text)[0][: grid.first_line - 1] if grid else []
    ports = next((row for row in header[:-1] if any(re.fullmatch(r"(?i)port ?\d+", cell) for cell in row)), None)
    if not grid or not ports:
        return None
    time_position = grid.find("timestamp", "timestamps")
    columns, port = [], ""
    for position, heading in enumerate(grid.headings):
        if position != time_position and heading:
            port = "".join(ports[position : position + 1]).replace(" ", "").lower() or port  # merged cells are blank
            unit, _, label = heading.partition(" ")
            column = described(position, f"{port} {heading}", label, "fraction" if unit == "RH" else unit)
            columns.append(replace(column, name=f"{port}.{normalize_header(label or unit)}", feature=port))
    time = grid.col("timestamp", "timestamps")
    return Table(FORMAT, grid, time, deduplicate_names(columns), station=ports[0] or None)
