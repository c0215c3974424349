"""What sensors measure, each in its standard unit."""

import math
from enum import IntEnum
from typing import NamedTuple


class Quantity(IntEnum):
    """Numbered so that kernels can compare them. Files, messages and saved state carry the `label`."""

    SOIL_MOISTURE = 0
    SOIL_TEMPERATURE = 1
    AIR_TEMPERATURE = 2
    DEW_POINT = 3
    RELATIVE_HUMIDITY = 4
    RAIN = 5
    IRRIGATION = 6
    WIND_SPEED = 7
    SOLAR_RADIATION = 8
    WATER_LEVEL = 9
    BATTERY_VOLTAGE = 10
    AIR_PRESSURE = 11
    WIND_DIRECTION = 12  # circular: 359 is beside 0
    SOIL_TENSION = 13  # rises as the soil dries
    SOIL_CONDUCTIVITY = 14
    LEAF_WETNESS = 15
    SURFACE_TEMPERATURE = 16
    OTHER = 17  # in any unit, and watched only for silence

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def unit(self) -> str:
        return QUANTITY_SPECS[self].unit

    @property
    def is_amount(self) -> bool:
        """Whether a reading is the amount since the previous one."""
        return self in (Quantity.RAIN, Quantity.IRRIGATION)


class QuantitySpec(NamedTuple):
    unit: str
    minimum: float  # the range of a healthy sensor on a farm, including its tolerance
    maximum: float
    resolution: float  # of a typical sensor


QUANTITY_SPECS = {
    # Dry soil holds some water, and a mineral soil's pores fill by about 0.6.
    Quantity.SOIL_MOISTURE: QuantitySpec("m3/m3", 0.001, 0.7, 0.001),
    Quantity.SOIL_TEMPERATURE: QuantitySpec("degC", -35.0, 70.0, 0.1),
    Quantity.AIR_TEMPERATURE: QuantitySpec("degC", -55.0, 60.0, 0.1),
    Quantity.DEW_POINT: QuantitySpec("degC", -60.0, 40.0, 0.1),
    Quantity.RELATIVE_HUMIDITY: QuantitySpec("%", 0.5, 105.0, 1.0),
    Quantity.RAIN: QuantitySpec("mm", 0.0, 500.0, 0.2),
    Quantity.IRRIGATION: QuantitySpec("mm", 0.0, 500.0, 0.1),
    Quantity.WIND_SPEED: QuantitySpec("m/s", 0.0, 75.0, 0.1),
    # Pyranometers read a little below zero at night, and above the solar constant beside bright cloud.
    Quantity.SOLAR_RADIATION: QuantitySpec("W/m2", -20.0, 1700.0, 1.0),
    Quantity.WATER_LEVEL: QuantitySpec("m", -500.0, 500.0, 0.001),
    Quantity.BATTERY_VOLTAGE: QuantitySpec("V", 0.5, 60.0, 0.01),
    # From a station at 5,000 m to the highest sea-level pressure on record, 1,084 hPa.
    Quantity.AIR_PRESSURE: QuantitySpec("hPa", 500.0, 1090.0, 0.1),
    Quantity.WIND_DIRECTION: QuantitySpec("deg", 0.0, 360.0, 1.0),
    # A tensiometer reads below zero under a water table, and a porous-ceramic sensor reads up to air-dry soil.
    Quantity.SOIL_TENSION: QuantitySpec("kPa", -20.0, 100_000.0, 1.0),
    Quantity.SOIL_CONDUCTIVITY: QuantitySpec("dS/m", 0.0, 50.0, 0.001),
    Quantity.LEAF_WETNESS: QuantitySpec("%", 0.0, 100.0, 1.0),
    Quantity.SURFACE_TEMPERATURE: QuantitySpec("degC", -60.0, 85.0, 0.1),
    Quantity.OTHER: QuantitySpec("", -math.inf, math.inf, 0.0),
}
BY_LABEL = {quantity.label: quantity for quantity in Quantity}
