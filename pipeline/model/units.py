"""Conversions from the units that sensors report to each quantity's standard unit."""

import math
from functools import lru_cache
from typing import NamedTuple

from ..errors import HeadlandError
from .quantities import Quantity
from .times import DAY_S, HOUR_S


class Conversion(NamedTuple):
    """standard = (reported - zero) * scale"""

    scale: float = 1.0
    zero: float = 0.0


_IDENTITY = Conversion()
_TEMPERATURE = {
    "degC C celsius degreeC degreesC degreesCelsius Cel": _IDENTITY,
    "degF F fahrenheit degreeF degreesF degreesFahrenheit [degF]": Conversion(5 / 9, 32),
    "K kelvin": Conversion(1, 273.15),
}
_WATER_DEPTH = {"mm millimeters millimetres": _IDENTITY, "cm": Conversion(10), "in inch inches": Conversion(25.4)}

# Each key lists the spellings of one unit, the preferred one first.
_UNITS: dict[Quantity, dict[str, Conversion]] = {
    Quantity.SOIL_MOISTURE: {"m3/m3 cm3/cm3 fraction m3m-3": _IDENTITY, "% percent pct vol% %vwc": Conversion(0.01)},
    Quantity.SOIL_TEMPERATURE: _TEMPERATURE,
    Quantity.AIR_TEMPERATURE: _TEMPERATURE,
    Quantity.DEW_POINT: _TEMPERATURE,
    Quantity.RELATIVE_HUMIDITY: {"% percent pct %rh": _IDENTITY, "fraction": Conversion(100)},
    Quantity.RAIN: _WATER_DEPTH,
    Quantity.IRRIGATION: _WATER_DEPTH,
    Quantity.WIND_SPEED: {
        "m/s ms-1 meters/second": _IDENTITY,
        "km/h kph kmh km/hr": Conversion(1 / 3.6),
        "mph": Conversion(0.44704),
        "kn kt knots": Conversion(1852 / 3600),
    },
    Quantity.SOLAR_RADIATION: {
        "W/m2 Wm-2": _IDENTITY,
        "kW/m2": Conversion(1000),
        # Totals, as the mean power that gives them. A langley is 41,840 J/m2.
        "MJ/m2/day MJ/m2/d": Conversion(1e6 / DAY_S),
        "kWh/m2/day kWh/m2/d": Conversion(1000 / 24),
        "J/cm2/day": Conversion(1e4 / DAY_S),
        "langley/day": Conversion(41_840 / DAY_S),
        "MJ/m2/h": Conversion(1e6 / HOUR_S),
        "langley/h": Conversion(41_840 / HOUR_S),
    },
    Quantity.WATER_LEVEL: {
        "m meters metres": _IDENTITY,
        "cm": Conversion(0.01),
        "mm": Conversion(0.001),
        "ft feet": Conversion(0.3048),
        "in inch inches": Conversion(0.0254),
    },
    Quantity.BATTERY_VOLTAGE: {"V volt volts": _IDENTITY, "mV": Conversion(0.001)},
    Quantity.AIR_PRESSURE: {
        "hPa mbar mb millibar millibars": _IDENTITY,
        "kPa": Conversion(10),
        "Pa": Conversion(0.01),
        "inHg": Conversion(33.8639),
        "mmHg": Conversion(1.33322),
    },
    Quantity.WIND_DIRECTION: {"deg degree degrees": _IDENTITY, "rad radians": Conversion(180 / math.pi)},
    Quantity.SOIL_TENSION: {
        "kPa cbar cb centibar centibars": _IDENTITY,
        "hPa mbar": Conversion(0.1),
        "bar": Conversion(100),
        "MPa": Conversion(1000),
        "-kPa": Conversion(-1),  # matric potential, which is tension with the opposite sign
    },
    Quantity.SOIL_CONDUCTIVITY: {
        "dS/m dSm-1 mS/cm mmho/cm": _IDENTITY,
        "uS/cm µS/cm μS/cm": Conversion(0.001),
        "mS/m": Conversion(0.01),
        "S/m": Conversion(10),
    },
    Quantity.LEAF_WETNESS: {"% percent pct": _IDENTITY, "fraction": Conversion(100), "0-15": Conversion(100 / 15)},
    Quantity.SURFACE_TEMPERATURE: _TEMPERATURE,
}
_TYPOGRAPHY = str.maketrans(
    {"°": "deg", "º": "deg", "℃": "degC", "℉": "degF", "¹": "1", "²": "2", "³": "3", "⁻": "-"} | dict.fromkeys("^ _·⋅")
)
_CONVERSIONS = {
    quantity: {
        spelling: conversion for spellings, conversion in units.items() for spelling in spellings.lower().split()
    }
    for quantity, units in _UNITS.items()
}
_IS_IMPERIAL_SYSTEM = {"imperial": True, "us": True, "english": True, "metric": False, "si": False}
_IMPERIAL_UNITS = ("degf", "in", "mph", "ft", "inhg")


def _normalize_unit(unit: str) -> str:
    return unit.translate(_TYPOGRAPHY).lower()


@lru_cache(maxsize=4096)
def get_conversion(quantity: Quantity, unit: str) -> Conversion:
    """Return the conversion from `unit` to the standard unit of `quantity`."""
    if quantity is Quantity.OTHER:
        return _IDENTITY
    if conversion := _CONVERSIONS[quantity].get(_normalize_unit(unit)):
        return conversion
    choices = ", ".join(list_units(quantity))
    raise HeadlandError(f"unknown unit {unit!r:.60} for {quantity.label}; use one of {choices}")


def list_units(quantity: Quantity) -> list[str]:
    """Return the preferred spelling of each unit, the standard unit first."""
    return [spellings.split()[0] for spellings in _UNITS.get(quantity, ())]


def has_conversion(quantity: Quantity, unit: str) -> bool:
    return _normalize_unit(unit) in _CONVERSIONS.get(quantity, ())


def is_known_unit(unit: str) -> bool:
    spelling = _normalize_unit(unit)
    return any(spelling in conversions for conversions in _CONVERSIONS.values())


def are_same_unit(first: str, second: str) -> bool:
    """Return whether these are two spellings of one unit."""
    first, second = _normalize_unit(first), _normalize_unit(second)
    return first == second or any(
        first in units and units[first] == units.get(second) for units in _CONVERSIONS.values()
    )


def resolve_conversion(quantity: Quantity, catalog_unit: str, unit: str | None, message_unit: str | None) -> Conversion:
    """Return the conversion of a reading that states its `unit`, or whose message states one for all its readings.

    A `message_unit` of another quantity is meant for other readings. Raise HeadlandError if there is no conversion.
    """
    if quantity is Quantity.OTHER:
        if unit and catalog_unit and not are_same_unit(unit, catalog_unit):
            raise HeadlandError(f"cannot convert the unit {unit!r:.60} to the catalog's {catalog_unit!r}")
        return _IDENTITY
    if unit or not message_unit:
        return get_conversion(quantity, unit or catalog_unit)
    if (spelling := _normalize_unit(message_unit)) in _IS_IMPERIAL_SYSTEM:
        return _resolve_system(quantity, catalog_unit, spelling)
    is_for_others = not has_conversion(quantity, spelling) and is_known_unit(spelling)
    return get_conversion(quantity, catalog_unit if is_for_others else message_unit)


def _resolve_system(quantity: Quantity, catalog_unit: str, system: str) -> Conversion:
    """Use `catalog_unit` if it is of `system`. Otherwise only a temperature has a single usual unit in `system`."""
    conversion, is_imperial = get_conversion(quantity, catalog_unit), _IS_IMPERIAL_SYSTEM[system]
    imperial_conversions = list(filter(None, map(_CONVERSIONS[quantity].get, _IMPERIAL_UNITS)))
    if not imperial_conversions or (conversion in imperial_conversions) == is_imperial:
        return conversion
    if _UNITS[quantity] is _TEMPERATURE:
        return get_conversion(quantity, "degF" if is_imperial else "degC")
    raise HeadlandError(f"the message's units are {system}, but the catalog's unit is {catalog_unit}")
