"""Suggest a catalog row for an uncataloged sensor, from its name and a reading, for a person to confirm."""

from functools import cache
from typing import NamedTuple

from ...pipeline.model.quantities import BY_LABEL, QUANTITY_SPECS, Quantity
from ...pipeline.model.units import get_conversion, list_units
from ..files.meanings import described

MAX_CELSIUS_GUESS = 45.0  # a warmer reading is more likely in Fahrenheit


class Suggestion(NamedTuple):
    quantity: str | None = None
    unit: str | None = None
    depth_m: float | None = None
    cumulative: bool = False


@cache
def list_unit_choices() -> dict[str, list[str]]:
    return {quantity.label: list_units(quantity) for quantity in Quantity}


def suggest_row(sensor: str, value: float) -> Suggestion:
    """Use the longest tail of a dotted name, such as `node1.soil.temp`, that implies a quantity."""
    parts = sensor.split(".")
    for label in ("_".join(parts[index:]) for index in range(len(parts))):
        column = described(0, label)
        if (quantity := BY_LABEL.get(column.measures or "")) is not None:
            return Suggestion(
                quantity.label, column.unit or _guess_unit(quantity, value), column.depth_m, column.cumulative
            )
    return Suggestion()


def _guess_unit(quantity: Quantity, value: float) -> str | None:
    """Return the first unit in which `value` is plausible."""
    spec = QUANTITY_SPECS[quantity]
    for unit in list_units(quantity):
        scale, zero = get_conversion(quantity, unit)
        maximum = MAX_CELSIUS_GUESS if unit == "degC" else spec.maximum
        if spec.minimum <= (value - zero) * scale <= maximum:
            return unit
    return None
