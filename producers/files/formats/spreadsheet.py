"""Read a generic table: long (`farm, sensor, time, value`) or wide (a time column and one column per sensor)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest
from statistics import median_low

import polars as pl

from ....pipeline.codecs.values import UNIT_KEYS
from ....pipeline.model.units import are_same_unit, is_known_unit
from ..grid import Grid, normalize_header, split_head, text_grid
from ..infer.time_columns import find_time_columns, is_daily_table
from ..meanings import deduplicate_names, described, find_role_positions, is_unit, is_unit_of, normalize_unit
from ..parse.timestamps import is_timestamp
from ..table import Column, Location, Table
from ..text import Text, make_no_table_error
from ..zones import zone_in

_NUMBER = re.compile(r"[+−-]?[\d.,]*\d[\d.,]*")
_NUMBER_WITH_UNIT = re.compile(r"[+−-]?[\d.,]*\d\s*([^\s\d.,%]\S*)")  # any column may have a % sign


def is_data_cell(cell: str) -> bool:
    return is_timestamp(cell) or bool(_NUMBER.fullmatch(cell))


def is_data_row(row: Sequence[str]) -> bool:
    """Return whether row has a time and a number, and is mostly those. A line of metadata is mostly labels."""
    cells = list(filter(None, row))
    return (
        any(map(is_timestamp, cells))
        and any(map(_NUMBER.fullmatch, cells))
        and sum(map(is_data_cell, cells)) > max(1, 0.75 * len(cells))
    )


def read(text: Text) -> Table:
    rows, separator = split_head(text)
    if (index := _find_header_row(rows)) is None:
        message = "found no row of headings with a time column, such as: time,bed1.vwc,air"
        raise make_no_table_error(text.path, message)
    next_index, next_row = find_units_row(rows, index)
    if next_row and _count_variables(next_row) > _count_variables(rows[index]):  # the first row only groups them
        headings = [lower or upper for upper, lower in zip_longest(rows[index], next_row, fillvalue="")]
        return build_table(
            text_grid(text, separator, headings, next_index + 1, next_index + 2), "spreadsheet", (), rows[index]
        )
    grid = text_grid(text, separator, rows[index], index + 1, next_index + 2)
    return build_table(grid, "spreadsheet", next_row, rows[index - 1] if index else ())


def find_units_row(rows: Sequence[Sequence[str]], header_index: int) -> tuple[int, Sequence[str]]:
    """Return the index and the cells of a row without data below the header, or else header_index and no cells."""
    index = next((i for i in range(header_index + 1, len(rows)) if any(rows[i])), None)
    return (header_index, ()) if index is None or any(map(is_data_cell, rows[index])) else (index, rows[index])


def _count_variables(row: Sequence[str]) -> int:
    return sum(bool(described(0, cell).measures) for cell in row if cell and not is_unit(cell))


def _find_header_row(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the first full row with a time heading, or else of the row above the first timestamp."""
    widths = [sum(map(bool, row)) for row in rows]
    median_width = max(2, median_low([width for width in widths if width][-50:] or [0]))
    has_time = [width >= 2 and any(map(is_timestamp, row)) for row, width in zip(rows, widths, strict=True)]
    for index, row in enumerate(rows):
        is_candidate = widths[index] >= median_width and not has_time[index] and not row[0].startswith("# ")
        if is_candidate and (find_role_positions(row, "time") or find_role_positions(row, "year")):
            return index
    indices = (i for i in range(len(rows) - 1) if widths[i] >= median_width - 1 and has_time[i + 1] and not has_time[i])
    return next(indices, None)


def build_table(grid: Grid, format_name: str, units: Sequence[str] = (), groups: Sequence[str] = ()) -> Table:
    """Build a long or wide Table from grid. units and groups are the rows below and above the header, if any."""
    time, time_positions, zone = find_time_columns(grid)
    zones = (zone_in(text) for i in time_positions for text in (grid.headings[i], *units[i : i + 1]))
    zone = next((zone for zone in zones if zone is not None), zone)
    sensors, values = (find_role_positions(grid.headings, role) for role in ("sensor", "value"))
    if sensors and values:
        sensor = next(
            (position for position in sensors if not _is_station_heading(grid, position, sensors)), sensors[0]
        )
        farm, station = find_station(grid, sensor)
        table = Table(f"long {format_name}", grid, time, sensor=sensor, value=values[0], unit=_find_unit_column(grid))
        return replace(table, farm=farm, zone=zone, station=station, notes=_describe_farm_column(grid, farm))
    farm, station = find_station(grid)
    key_positions = {*time_positions, farm, *find_role_positions(grid.headings[:1], "index")}
    headings = [(i, heading) for i, heading in enumerate(grid.headings) if i not in key_positions]
    columns = [
        _describe_column(i, heading, units) for i, heading in headings if heading not in ("", "__index_level_0__")
    ]
    columns = [_apply_cell_unit(grid, column) for column in _apply_groups(columns, groups)]
    table = Table(
        f"wide {format_name}",
        grid,
        time,
        deduplicate_names(columns),
        farm=farm,
        notes=_describe_farm_column(grid, farm),
    )
    location = _read_location(grid) if farm is None else Location()
    return replace(table, zone=zone, station=station, place=location, is_daily=is_daily_table(grid, time))


def _describe_column(position: int, heading: str, units: Sequence[str]) -> Column:
    """The cell below a heading is its unit, or else a description such as `Avg`, which leaves the unit open."""
    unit = "".join(units[position : position + 1]).strip("()[]-–—")
    column = described(position, heading)
    is_statistic = re.fullmatch(r"(?i)avg|average|mean|smp|sample|tot(al)?|sum", unit)
    return (
        column
        if not unit or is_statistic or (column.unit and not is_unit(unit))
        else described(position, heading, column.name if column.unit else "", unit)
    )


def _apply_cell_unit(grid: Grid, column: Column) -> Column:
    """Take the unit from cells such as `54.3 °F`, unless the heading states another."""
    cells = grid.read_first_chunk()[str(column.position)]
    if not column.measures or cells.dtype != pl.String:
        return column
    texts = (cells.drop_nulls() if cells.has_nulls() else cells)[:5].to_list()
    match = next(filter(None, map(_NUMBER_WITH_UNIT.fullmatch, texts)), None)
    if not match or not is_unit_of(column.measures, unit := normalize_unit(match[1])):
        return column
    return replace(column, unit=unit, suffix=match[1]) if are_same_unit(unit, column.unit or unit) else column


def _describe_farm_column(grid: Grid, position: int | None) -> list[str]:
    if position is None or position == grid.find("farm"):
        return []
    return [f"Each value of the column {grid.headings[position]!r} is read as a separate farm."]


def _apply_groups(columns: list[Column], groups: Sequence[str]) -> list[Column]:
    """If names repeat, prefix those and any unknown ones with the merged cell above: `Indoor` over `Temperature`."""
    counts = Counter(column.name for column in columns)
    labels = list(accumulate(groups, lambda previous, label: label or previous))
    if len(set(labels[1:])) < 2 or max(counts.values(), default=0) < 2:
        return columns
    labels += labels[-1:] * (columns[-1].position + 1 - len(labels))
    return [
        described(column.position, column.heading, f"{labels[column.position]} {column.name}".strip(), column.unit)
        if counts[column.name] > 1 or not column.measures
        else column
        for column in columns
    ]


def _is_station_heading(grid: Grid, position: int, sensor_positions: Sequence[int]) -> bool:
    """In `sensor_id, variable, value`, the first column names a device, and the second what it measures."""
    return len(sensor_positions) > 1 and normalize_header(grid.headings[position]) == "sensor_id"


def find_station(grid: Grid, sensor_position: int | None = None) -> tuple[int | None, str | None]:
    """Return the position of the column that names each row's farm or station, or else the table's only station."""
    if (farm := grid.find("farm")) is not None:
        return farm, None
    station = None
    for position in find_role_positions(grid.headings, "station"):
        names = set() if position == sensor_position else grid.read_distinct(position)
        if len(names) > 1 and _is_key_column(grid, position, sensor_position):
            return position, None
        if len(names) == 1:
            station = station or names.pop()
    return None, station


def _is_key_column(grid: Grid, position: int, sensor_position: int | None) -> bool:
    """A station column has no gaps or decimals. In a long table, it is a key only if stations share sensor names."""
    rows = grid.read_first_chunk()
    names = grid.get_names(rows, position)
    if names.null_count() > len(names) / 2 or names.str.contains(r"^-?\d+[.,]\d+$").any():
        return False
    if sensor_position is None or names.n_unique() == 1:
        return True
    return rows.n_unique([str(position), str(sensor_position)]) > rows[str(sensor_position)].n_unique()


def _read_location(grid: Grid) -> Location:
    """Return the coordinates in the columns `latitude` and `longitude`, if they are numbers."""
    positions = grid.find("latitude", "lat"), grid.find("longitude", "lon")
    cells = [str(grid.read_first_chunk()[str(position)][0]) for position in positions if position is not None]
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+[.,]\d+", cell)]
    return Location(*numbers) if len(numbers) == 2 else Location()


def _find_unit_column(grid: Grid) -> int | None:
    """Return the position of a long table's units. A `unit` column with no known unit names a device or a plot."""
    if (position := grid.find(*map(normalize_header, UNIT_KEYS))) is None:
        return None
    units = grid.get_names(grid.read_first_chunk(), position).drop_nulls().unique()
    return position if units.is_empty() or any(map(is_known_unit, units)) else None
