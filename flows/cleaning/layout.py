"""The columns of the cleaned table: the union of the input tables' columns, and each sensor's flag and reason."""

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain, count

import polars as pl

from ...pipeline.model.units import Conversion
from ...producers.files.table import Column, Table
from ...producers.files.text import get_file_type


class Role(Enum):
    VALUE = auto()  # readings, followed by a flag and a reason column
    TIME = auto()  # a whole timestamp
    NAME = auto()  # a farm's, station's or sensor's name
    OTHER = auto()


@dataclass(frozen=True)
class OutputColumn:
    key: str  # its name in chunks, where a heading could collide with `farm`, `time` or `clock`
    heading: str
    role: Role

    @property
    def flag_key(self) -> str:
        return f"{self.key}_flag"

    @property
    def reason_key(self) -> str:
        return f"{self.key}_reason"


@dataclass
class Layout:
    columns: dict[tuple[str, int, Role], OutputColumn] = field(default_factory=dict)  # by heading, occurrence and role
    # From each value column's scale in its first table to its sensor's unit, such as from tenths.
    conversions: dict[OutputColumn, Conversion] = field(default_factory=dict)

    @property
    def value_columns(self) -> list[OutputColumn]:
        return [column for column in self.columns.values() if column.role is Role.VALUE]

    def _add_column(self, heading: str, role: Role, occurrence: int) -> OutputColumn:
        return self.columns.setdefault(
            (heading, occurrence, role), OutputColumn(f"c{len(self.columns)}", heading, role)
        )

    def add_table(self, table: Table) -> list[OutputColumn]:
        """Return the output column of each of the table's columns, by position."""
        headings = [heading or f"column {index + 1}" for index, heading in enumerate(table.grid.headings)]
        roles = [Role.OTHER] * len(headings)
        if table.time.meta.is_column():
            roles[int(table.time.meta.output_name())] = Role.TIME
        for position in (table.farm, table.sensor, table.unit):
            if position is not None:
                roles[position] = Role.NAME
        for column in table.value_columns:  # a format's heading may join several header rows, as ZENTRA's does
            headings[column.position], roles[column.position] = column.heading, Role.VALUE
        pairs = enumerate(zip(headings[: _count_used_columns(table)], roles, strict=False))
        columns = [self._add_column(heading, role, headings[:index].count(heading)) for index, (heading, role) in pairs]
        for column in table.value_columns:
            conversion = compute_conversion(column)
            if get_file_type(table.grid.path) == "xlsx" and conversion.scale == 100:
                conversion = Conversion()  # the user saw 30 % in a cell that stores 0.3
            self.conversions.setdefault(columns[column.position], conversion)
        return columns

    def build_headings(self, has_stations: bool) -> dict[str, str]:
        """Return each key's heading, in output order. A repeat is numbered, and the user's headings have precedence."""
        used: set[str] = set()

        def reserve_heading(heading: str) -> str:
            candidates = chain([heading], (f"{heading}_{number}" for number in count(2)))
            used.add(unique := next(candidate for candidate in candidates if candidate not in used))
            return unique

        user_headings = {column: reserve_heading(column.heading) for column in self.columns.values()}
        headings = {"station": reserve_heading("station")} if has_stations else {}
        for column, heading in user_headings.items():
            headings[column.key] = heading
            if column.role is Role.VALUE:
                headings[column.flag_key] = reserve_heading(f"{heading}_flag")
                headings[column.reason_key] = reserve_heading(f"{heading}_reason")
        return headings


def compute_conversion(column: Column) -> Conversion:
    """Return the equivalent of `Column.values`, which is affine for ordinary readings."""
    if column.values is None:
        return Conversion()
    first, second = pl.DataFrame({"raw": [100.0, 1100.0]}).select(column.values).to_series()
    scale = (second - first) / 1000
    return Conversion(scale, 100 - first / scale)


def _count_used_columns(table: Table) -> int:
    """Return the table's width without the empty, unnamed columns at its end, which a spreadsheet often saves."""
    grid = table.grid
    positions = [column.position for column in table.value_columns]
    count = max(*positions, *(index for index, heading in enumerate(grid.headings) if heading), 0) + 1
    for chunk in grid.iter_chunks() if count < len(grid.headings) else ():
        count = max([count, *(index + 1 for index in range(count, len(grid.headings)) if chunk[str(index)].count())])
    return count
