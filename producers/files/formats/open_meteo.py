"""Read the longest table of an Open-Meteo CSV: a location block, then tables with units in their headers."""

import re
from itertools import pairwise, zip_longest

from ..delimited import detect_delimiter, split_line
from ..grid import normalize_header, text_grid
from ..meanings import is_unit_of, normalize_unit
from ..options import ReadOptions
from ..table import Column, Location, Table
from ..text import Text, make_parse_error
from .spreadsheet import find_units_row

_VARIABLES = {
    r"temperature_2m(_mean)?": "air_temperature",
    r"temperature_2m_min": "air_minimum",
    r"temperature_2m_max": "air_maximum",
    r"dew_?point_2m(_mean)?": "dew_point",
    r"relative_?humidity_2m(_mean)?": "relative_humidity",
    r"(precipitation|rain)(_sum)?": "rain",
    r"wind_?speed_10m(_mean)?": "wind_speed",
    r"shortwave_radiation(_sum)?": "solar_radiation",
    r"cloud_?cover(_mean)?": "cloud",
    r"et0_fao_evapotranspiration": "reference_et",
    r"soil_moisture_\d\w*cm(_mean)?": "soil_moisture",
    r"surface_pressure(_mean)?": "air_pressure",
    r"wind_?direction_10m": "wind_direction",
    r"soil_temperature_\d\w*cm(_mean)?": "soil_temperature",
}


def read(text: Text, options: ReadOptions) -> Table | None:
    index = next((i for i, line in enumerate(text.head[:20]) if "utc_offset_seconds" in normalize_header(line)), None)
    if index is None:
        return None
    separator = detect_delimiter([text.head[index]])
    names, values, *_ = [row for line in text.head[index:] if any(row := split_line(line, separator))] + [[]]
    metadata = dict(zip(map(normalize_header, names), values, strict=False))
    if "location_id" in metadata:
        raise make_parse_error(text.path, index + 1, "the file has several locations; download one at a time")
    try:
        keys = "latitude", "longitude", "elevation", "utc_offset_seconds"
        *coordinates, offset_s = (float(metadata[key].replace(",", ".")) for key in keys)
    except KeyError, ValueError:
        raise make_parse_error(text.path, index + 2, "cannot parse the location and the UTC offset") from None
    start, end, header, table_count = _find_longest_table(text)
    notes = (
        [f"Of the file's {table_count} tables, only the longest is read: lines {start}-{end - 1}."]
        if table_count > 1
        else []
    )
    headings = split_line(header, separator)
    rows = [split_line(line, separator) for line in text.head[start - 1 : start + 2]]
    units_offset, units = find_units_row(rows, 0)
    headings = [
        f"{name} ({unit})" if unit and "(" not in name and name.lower() != "time" else name
        for name, unit in zip_longest(headings, units[: len(headings)])
    ]
    grid = text_grid(text, separator, headings, start, start + units_offset + 1, end)
    time, time_position = grid.col("time"), grid.find("time")
    is_daily = grid.read_first_chunk().select(time.str.contains(r"^\d{4}-\d\d-\d\d$").all()).item()
    has_precipitation = any(re.match(r"precipitation(_sum)? ", heading.lower()) for heading in grid.headings)
    columns = [
        _build_column(i, heading, has_precipitation)
        for i, heading in enumerate(grid.headings)
        if i != time_position and heading
    ]
    zone = int(offset_s)  # Open-Meteo uses this fixed offset even across a DST transition
    location = Location(*coordinates)
    return Table("Open-Meteo", grid, time, columns, zone=zone, place=location, is_daily=is_daily, notes=notes)


def _find_longest_table(text: Text) -> tuple[int, int, str, int]:
    """Return the longest table's header line number, end line number (exclusive) and header, and the table count."""
    starts, end = {}, 0
    for first_line, block in text.iter_blocks():
        for match in re.finditer(
            r'(?im)^(?:.*[,;\t])?[" ]*time[" ]*(?:[,;\t].*)?$', block if "time" in block.lower() else ""
        ):
            starts.setdefault(match[0], first_line + block.count("\n", 0, match.start()))
        end = first_line + block.count("\n")
    if not starts:
        raise make_parse_error(text.path, None, "there is no table below the location")
    spans = ((*span, line) for span, line in zip(pairwise([*starts.values(), end]), starts, strict=True))
    return *max(spans, key=lambda span: span[1] - span[0]), len(starts)


def _build_column(position: int, heading: str, has_precipitation: bool) -> Column:
    label, _, unit = heading.removesuffix(")").partition(" (")
    name, unit = normalize_header(label), "MJ/m2/day" if unit == "MJ/m²" else normalize_unit(unit)
    measures = next((measures for pattern, measures in _VARIABLES.items() if re.fullmatch(pattern, name)), None)
    if not measures or not is_unit_of(measures, unit) or (has_precipitation and name.startswith("rain")):
        return Column(position, heading, name, unit=unit or None)
    depths_cm = [int(depth) for depth in re.findall(r"\d+", name)] if name.startswith("soil") else []
    depth_m = sum(depths_cm) / len(depths_cm) / 100 if depths_cm else None
    return Column(position, heading, name, measures, unit, depth_m, height_m=10.0 if measures == "wind_speed" else None)
