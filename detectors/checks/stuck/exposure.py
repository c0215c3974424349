"""Exposure: the time in a run during which other sensors showed conditions that move a healthy sensor.

A vane is exposed while the wind blows, a stopped anemometer while its peer turns, and a leaf or tension sensor that
reads dry after heavy rain.
"""

import math

from ... import DAY_S, HOUR_S, Batch, Quantity, Sensor, kernel
from ...api import Message
from ...sensor_index import SensorIndex
from ...stats.change_limits import get_resolution_ratio
from ...stats.neighbours import NO_SENSOR, find_colocated, find_nearest, get_depth_m, get_state_index
from .limits import CALM_M_S, DRY_LEAF_PCT, OFF_SCALE_KPA
from .records import StuckState, StuckTuning

MAX_REFERENCE_AGE_S = 2 * HOUR_S
MAX_WIND_STEP_S = 2 * HOUR_S  # for each reading: daily directions repeat by chance
BREEZE_M_S = 3.0  # turns any free anemometer on the same farm
MAX_DISTANCE_DEG = 0.02  # about 2 km; a valley can be calm while the next station has wind
# Weights of time with no usable anemometer. Many loggers report 0° in a calm.
UNKNOWN_WIND_WEIGHT, UNKNOWN_WIND_NORTH_WEIGHT = 0.25, 0.05
LEAF_RAIN_MM, SOIL_RAIN_MM, RAIN_DECAY_S = 5.0, 40.0, 3 * DAY_S
MAX_WETTED_DEPTH_M = 0.3
MAX_EXPOSURE_FACTOR, MAX_EXPOSURE_DECAY_S = 3.0, 60 * DAY_S
MIN_REPEATS = 3


def _is_nearby(sensor: Sensor, other: Sensor) -> bool:
    """Sensors with no coordinates count as nearby."""
    first, second = ((member.latitude or 0.0, member.longitude or 0.0) for member in (sensor, other))
    return math.dist(first, second) <= MAX_DISTANCE_DEG


def select_reference(sensor: Sensor, farm_sensors: SensorIndex) -> int:
    """Return the position of the sensor that gives the conditions for `sensor`, or NO_SENSOR."""
    match sensor.quantity:
        case Quantity.AIR_TEMPERATURE:
            return find_colocated(sensor, farm_sensors, Quantity.RELATIVE_HUMIDITY)
        case Quantity.WIND_DIRECTION | Quantity.WIND_SPEED:
            [position] = find_nearest(sensor, farm_sensors, Quantity.WIND_SPEED, 1)
            return position if position != NO_SENSOR and _is_nearby(sensor, farm_sensors[position]) else NO_SENSOR
        case Quantity.LEAF_WETNESS:  # one on another feature may be under cover
            return find_colocated(sensor, farm_sensors, Quantity.RAIN)
        case Quantity.SOIL_TENSION if get_depth_m(sensor) <= MAX_WETTED_DEPTH_M:
            return find_nearest(sensor, farm_sensors, Quantity.RAIN, 1)[0]
        case _:
            return NO_SENSOR


@kernel
def read_reference(batch: Batch, message: Message, tuning: StuckTuning) -> float:
    """Return the reference sensor's latest value, or NaN if that is absent, stuck or old."""
    state_index = get_state_index(batch, message, tuning.reference)
    if state_index < 0:
        return math.nan
    state = batch.states[state_index]
    is_current = abs(message.time_s - state.time_s) <= max(MAX_REFERENCE_AGE_S, state.interval_s)
    return state.value if state.is_initialized and not state.is_stuck and is_current else math.nan


@kernel
def _has_rained(state: StuckState, farm_rain_mm: float, elapsed_s: float, min_rain_mm: float) -> bool:
    """Return whether the exponentially decayed rainfall has reached `min_rain_mm` at any time in the run."""
    exposure = state.exposure
    new_rain_mm = farm_rain_mm - exposure.farm_rain_mm if state.checked_run_s > 0 else 0.0
    exposure.rain_mm = exposure.rain_mm * max(1 - elapsed_s * (1 / RAIN_DECAY_S), 0.0) + new_rain_mm
    exposure.farm_rain_mm = farm_rain_mm
    return exposure.duration_s > 0 or exposure.rain_mm >= min_rain_mm


@kernel
def _compute_limit_s(state: StuckState, tuning: StuckTuning) -> float:
    return max(tuning.exposure_s, MAX_EXPOSURE_FACTOR * state.exposure.max_duration_s)


@kernel
def check_exposure(batch: Batch, message: Message, quantity: int, state: StuckState, tuning: StuckTuning) -> bool:
    """Add the time since the last check to the run's exposure, and return whether that is over the limit."""
    elapsed_s, weight = state.run_s - state.checked_run_s, 0.0
    if quantity == Quantity.WIND_DIRECTION.value:
        wind_m_s = read_reference(batch, message, tuning)
        unknown_weight = UNKNOWN_WIND_WEIGHT if state.value % 360 else UNKNOWN_WIND_NORTH_WEIGHT
        weight = unknown_weight if math.isnan(wind_m_s) else 1.0 * (wind_m_s > CALM_M_S)
        weight /= math.sqrt(get_resolution_ratio(state.resolution, tuning.nominal_resolution))
    elif quantity == Quantity.WIND_SPEED.value:
        weight = 1.0 * (state.value <= CALM_M_S and read_reference(batch, message, tuning) >= BREEZE_M_S)
    elif tuning.reference != NO_SENSOR:
        is_leaf = quantity == Quantity.LEAF_WETNESS.value
        if state.value <= DRY_LEAF_PCT if is_leaf else state.value >= OFF_SCALE_KPA:
            min_rain_mm = LEAF_RAIN_MM if is_leaf else SOIL_RAIN_MM
            weight = 1.0 * _has_rained(state, batch.farm_states[message.farm].rain_mm, elapsed_s, min_rain_mm)
    is_wind = quantity == Quantity.WIND_DIRECTION.value or quantity == Quantity.WIND_SPEED.value
    state.exposure.duration_s += weight * (min(elapsed_s, MAX_WIND_STEP_S) if is_wind else elapsed_s)
    return state.exposure.duration_s >= _compute_limit_s(state, tuning) and state.repeats >= MIN_REPEATS


@kernel
def finish_exposure(state: StuckState, is_plateau: bool) -> None:
    """Learn the longest exposure from the run that ends.

    A flagged run counts only if it was under a day and on the plateau, so that a sheltered anemometer is flagged once.
    """
    exposure = state.exposure
    exposure.max_duration_s *= max(1 - state.run_s * (1 / MAX_EXPOSURE_DECAY_S), 0.0)
    if not state.is_stuck:
        exposure.max_duration_s = max(exposure.max_duration_s, exposure.duration_s)
    elif is_plateau and state.run_s < DAY_S and state.anchor == 0:
        exposure.max_duration_s = max(exposure.max_duration_s, state.run_s)
    exposure.duration_s = exposure.rain_mm = 0.0
