"""Detect a worksheet's percent-formatted cells: one that displays 28.1 % stores 0.281."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ....pipeline.model.units import get_conversion
from ....pipeline.text import format_list
from ..meanings import UNIT_QUANTITIES, is_unit_of
from ..options import DEFAULTS
from ..table import Column, Table
from .samples import sample_columns

PERCENT_NOTE = "Taken as cells formatted as percentages, so that 0.3 is 30 %: {}."
_RATIO_VARIABLES = ("soil_moisture", "relative_humidity")


def scale_percent_columns(table: Table) -> Table:
    """Multiply a worksheet's percent-formatted columns by 100."""
    candidates = list(filter(is_percentage, table.columns))
    samples = sample_columns(table, [column.position for column in candidates], DEFAULTS)
    typical = [replace(column, typical=samples[column.position].positive_median) for column in candidates]
    if not (scaled := find_percent_formatted(typical)):
        return table
    positions, values = {column.position for column in scaled}, to_percent(pl.first())
    columns = [replace(column, values=values) if column.position in positions else column for column in table.columns]
    note = PERCENT_NOTE.format(format_list([column.name for column in scaled]))
    return replace(table, columns=columns, notes=[*table.notes, note])


def find_percent_formatted(columns: Sequence[Column]) -> list[Column]:
    """Return the % columns of each quantity whose medians are all at most 1. A lone low median is a sensor fault."""
    candidates = [column for column in columns if is_percentage(column) and column.typical is not None]
    unscaled_variables = {column.measures for column in candidates if (column.typical or 0) > 1}
    return [column for column in candidates if column.measures not in unscaled_variables]


def to_percent(fraction: pl.Expr) -> pl.Expr:
    return (fraction * 100).round(9)


def is_percentage(column: Column) -> bool:
    if not (column.unit and column.measures in _RATIO_VARIABLES and is_unit_of(column.measures, column.unit)):
        return False
    quantity = UNIT_QUANTITIES[column.measures]
    return get_conversion(quantity, column.unit) == get_conversion(quantity, "%")
