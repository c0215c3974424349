"""Read the daily SI output of the University of Idaho's Ref-ET, which includes its input weather."""

import re

from ..delimited import WHITESPACE
from ..grid import joined, text_grid
from ..options import ReadOptions
from ..table import Column, Location, Table
from ..text import Text, make_parse_error

_HEADINGS = {
    "Tmin": ("air_minimum", "degC"),
    "Tmax": ("air_maximum", "degC"),
    "Rs": ("solar_radiation", "MJ/m2/day"),
    "Wind": ("wind_speed", "m/s"),
    "DewP": ("dew_point", "degC"),
    "ETo": ("reference_et", "mm"),
}


def read(text: Text, options: ReadOptions) -> Table | None:
    header = "\n".join(text.head)
    if "REF-ET REFERENCE EVAPOTRANSPIRATION" not in header:
        return None
    index = next((i for i, line in enumerate(text.head) if line.split()[:4] == ["Mo", "Day", "Yr", "Tmax"]), None)
    if index is None or "(SI Units)" not in header:
        raise make_parse_error(text.path, None, "only Ref-ET's daily results in SI units are supported")

    def find_number(label: str) -> float | None:
        match = re.search(label + r" is ?: *(-?[\d.]+) +\w+ *(West|South)?", header)
        return float(match[1]) * (-1 if match[2] else 1) if match else None

    headings = [*text.head[index].split(), ""]  # the last column has no heading
    grid = text_grid(text, WHITESPACE, headings, index + 1, index + 3)
    columns = [
        Column(position, name, name, *definition, height_m=find_number("anemometer height") if name == "Wind" else None)
        for name, definition in _HEADINGS.items()
        if (position := grid.find(name)) is not None
    ]
    time = joined(grid.col("yr"), grid.col("mo"), grid.col("day"))
    location = Location(*(find_number(f"station {name}") for name in ("latitude", "longitude", "elevation")))
    return Table("Ref-ET daily results", grid, time, columns, place=location, is_daily=True)
