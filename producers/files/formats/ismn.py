"""Read International Soil Moisture Network `.stm` files (header and values, or CEOP): one variable at one depth."""

import re

import polars as pl

from ..delimited import WHITESPACE
from ..grid import select_column, text_grid
from ..options import ReadOptions
from ..table import Column, Location, Table
from ..text import Text, get_file_type, make_parse_error

_VARIABLES = {
    "sm": ("soil_moisture", "m3/m3"),
    "ts": ("soil_temperature", "degC"),
    "ta": ("air_temperature", "degC"),
    "p": ("rain", "mm"),
}
_FILE_NAME = re.compile(r"_([a-z]+)_-?\d+\.\d+_-?\d+\.\d+_(?:(.*)_)?\d{8}_\d{8}")
_STATION = re.compile(r"(\S+)" + r"\s+(-?\d+\.\d+)" * 5)  # latitude, longitude, elevation, depth from and to
_MAX_FIELDS = 24  # a provider's flag may contain spaces


def read(text: Text, options: ReadOptions) -> Table | None:
    if get_file_type(text.path) != "stm":
        return None
    file_name, station = _FILE_NAME.search(text.path.name), _STATION.search(text.head[0])
    if not file_name or file_name[1] not in _VARIABLES:
        message = f"an ISMN file name must contain its variable, one of {', '.join(_VARIABLES)}"
        raise make_parse_error(text.path, None, message)
    if not station:
        raise make_parse_error(text.path, 1, "cannot parse the station, its location and the depth")
    latitude, longitude, elevation_m, top_m, bottom_m = map(float, station.groups()[1:])
    is_ceop = bool(re.match(r"\d{4}/", text.head[0]))
    grid = text_grid(text, WHITESPACE, [""] * _MAX_FIELDS, None, 1 if is_ceop else 2)
    position = len(text.head[0][: station.end()].split()) if is_ceop else 2
    measures, unit = _VARIABLES[file_name[1]]
    depth_m = round((top_m + bottom_m) / 2, 4)
    name = ".".join(filter(None, (station[1], file_name[1], f"{depth_m * 100:g}cm", file_name[2])))
    is_soil = measures.startswith("soil")
    column = Column(position, name, name, measures, unit, depth_m if is_soil else None, feature=station[1])
    time = pl.concat_str(select_column(0), select_column(1), separator=" ")
    return Table("ISMN", grid, time, [column], zone=0, place=Location(latitude, longitude, elevation_m))
