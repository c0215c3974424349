"""The station check's settings, and the choice of each sensor's references."""

import math
from typing import Any

from pydantic import Field

from ... import Quantity, Sensor, Settings
from ...sensor_index import SensorIndex
from ...stats.neighbours import NO_SENSOR, pad_positions
from .records import AIR, DIRECTION, HUMIDITY, PEER_COUNT, PRESSURE, RAIN, REFERENCE_COUNT, SOLAR, WIND

QUANTITIES = (  # by channel
    Quantity.AIR_TEMPERATURE,
    Quantity.RELATIVE_HUMIDITY,
    Quantity.SOLAR_RADIATION,
    Quantity.WIND_SPEED,
    Quantity.RAIN,
    Quantity.WIND_DIRECTION,
    Quantity.AIR_PRESSURE,
)
CHANNELS = {quantity: channel for channel, quantity in enumerate(QUANTITIES)} | {Quantity.DEW_POINT: HUMIDITY}
REFERENCES = {
    AIR: (HUMIDITY, SOLAR, WIND, RAIN),
    HUMIDITY: (AIR, SOLAR, RAIN),
    SOLAR: (AIR, HUMIDITY),
    WIND: (AIR, SOLAR),
    RAIN: (AIR, HUMIDITY, SOLAR),
    DIRECTION: (WIND,),
    PRESSURE: (),
}


class StationSettings(Settings):
    caution: float = Field(1.0, gt=0)  # multiplies the odds that a finding needs


def _find_reference(sensor: Sensor, farm_sensors: SensorIndex, quantity: Quantity) -> int:
    """Return the position of a `quantity` sensor on the same feature, else of the farm's only one, else NO_SENSOR.

    A thermometer and a hygrometer describe the same air only if they share a feature.
    """
    if colocated := farm_sensors.find_positions(quantity, sensor.feature, False):
        return colocated[0]
    candidates = farm_sensors.find_by_quantity(quantity)
    is_coupled = {CHANNELS[sensor.quantity], CHANNELS[quantity]} == {AIR, HUMIDITY}
    is_usable = len(candidates) == 1 and not is_coupled and not candidates[0][1].regulated
    return candidates[0][0] if is_usable else NO_SENSOR


def build_tuning(sensor: Sensor, settings: StationSettings, farm_sensors: SensorIndex) -> tuple[Any, ...]:
    """Return the fields of `StationTuning`."""
    channel, references = CHANNELS[sensor.quantity], [NO_SENSOR] * REFERENCE_COUNT
    for reference in REFERENCES[channel]:
        references[reference] = _find_reference(sensor, farm_sensors, QUANTITIES[reference])
    is_dew_point = has_dew_point = sensor.quantity is Quantity.DEW_POINT
    if HUMIDITY in REFERENCES[channel] and references[HUMIDITY] == NO_SENSOR:
        references[HUMIDITY] = _find_reference(sensor, farm_sensors, Quantity.DEW_POINT)
        has_dew_point = references[HUMIDITY] != NO_SENSOR
    # A dew point beside a hygrometer is computed from it, and would repeat its findings.
    is_derived = is_dew_point and bool(farm_sensors.find_positions(Quantity.RELATIVE_HUMIDITY, sensor.feature))
    candidates = farm_sensors.list_candidates(sensor, sensor.quantity)
    ranked = sorted(
        (other.feature != sensor.feature, position)
        for position, other in candidates
        if other.name != sensor.name and not other.regulated
    )
    return (
        channel,
        not (sensor.regulated or is_derived),
        has_dew_point,
        math.nan if sensor.latitude is None else sensor.latitude,
        settings.caution,
        references,
        pad_positions([position for _, position in ranked[:PEER_COUNT]], PEER_COUNT),
    )
