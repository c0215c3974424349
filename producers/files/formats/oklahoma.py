"""Read the Oklahoma Mesonet's `.mts` and `.mdf` text, whose TIME is minutes after the UTC time on its second line."""

import re
from dataclasses import replace
from datetime import datetime

import polars as pl

from ..grid import grid_under
from ..meanings import described
from ..options import ReadOptions
from ..table import Table
from ..text import Text
from .networks import apply_network
from .spreadsheet import find_station

_START = re.compile(r"\s*\d+ +(\d{4}(?: \d\d){5})\s*")


def read(text: Text, options: ReadOptions) -> Table | None:
    start = next(filter(None, map(_START.fullmatch, text.head[:10])), None)
    if not start or not (grid := grid_under(text, "stid", "time")):
        return None
    try:
        start_time = datetime.strptime(start[1], "%Y %m %d %H %M %S")
    except ValueError:
        raise grid.refusal(f"cannot read {start[1]!r} as the start time") from None
    time = pl.lit(start_time) + pl.duration(minutes=grid.col("time").cast(pl.Int64, strict=False))
    columns = [described(i, heading) for i, heading in enumerate(grid.headings) if heading not in ("STID", "TIME")]
    farm, station = find_station(grid)
    table = Table("", grid, time, columns, farm=farm, zone=0, station=station)
    return apply_network(table, replace(options, units="metric"))
