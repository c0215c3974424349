"""Apply the units that a wide table states outside its headings: in a line of metadata, or in a `Unit` column."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ....pipeline.model.units import is_known_unit
from ..meanings import described, is_unit_of, normalize_unit
from ..table import Column, Table

_UNIT_LABEL = r"\b(?:units?|einheit(?:en)?|unit[eé]s?|unidad(?:es)?)\b"
_METADATA_LINE = re.compile(rf"(?i)^[#\s\"]*([^,;\t:=]*?){_UNIT_LABEL}\"?\s*[,;\t:=](.+)")


def apply_stated_units(table: Table, lines: Sequence[str]) -> Table:
    """Return table with a unit for each unitless column that exactly one stated unit suits. lines are the metadata."""
    statements = [
        (match[1], unit.strip('" '))
        for match in filter(None, map(_METADATA_LINE.match, lines))
        for unit in re.split(r"[,;\t]", match[2])
    ]
    for column in table.columns:
        if label := re.fullmatch(rf"(?i)(.*?){_UNIT_LABEL}", column.heading.replace("_", " ")):
            cells = table.grid.read_distinct(column.position)
            if all(is_known_unit(normalize_unit(cell)) for cell in cells):  # otherwise they name devices or plots
                statements += [(label[1], unit) for unit in cells]
    units = [(described(0, label).measures, normalize_unit(unit)) for label, unit in statements]
    units = [(measures, unit) for measures, unit in units if is_known_unit(unit)]
    return replace(table, columns=[_fill_unit(table, column, units) for column in table.columns]) if units else table


def _fill_unit(table: Table, column: Column, units: Sequence[tuple[str | None, str]]) -> Column:
    if column.unit or not column.measures:
        return column
    suitable = [(measures, unit) for measures, unit in units if is_unit_of(column.measures, unit)]
    matching = {unit for measures, unit in suitable if measures == column.measures}
    # A unit without a variable, or another's, applies only to temperatures: `cm` may be a depth's, and `%` a battery's.
    if len(candidates := matching or {unit for _, unit in suitable if is_unit_of("air_temperature", unit)}) > 1:
        message = f"the file states several units for {column.heading!r}: {', '.join(sorted(candidates))}"
        raise table.grid.refusal(f"{message}; put the unit in the heading, with one file for each")
    return replace(column, unit=candidates.pop()) if candidates else column
