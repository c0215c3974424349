"""Physics test: readings that stay inconsistent with the sun's position or with the station's other quantities."""

from ....pipeline.formulas import compute_solar_hour, compute_sun_elevation_sine
from ... import DAY_S, HOUR_S, Batch, Quantity, kernel
from ...api import Message, SensorInfo
from ...stats.neighbours import get_state_index
from . import records as causes
from .records import NO_FAULT, OffsetState, OffsetTuning

INCONCLUSIVE = -1
DEW_MARGIN_C = 2.0
SATURATED_PCT, WARM_AFTERNOON_C = 99.0, 3.0  # the latter is relative to the daily mean
MIN_RAIN_HUMIDITY_PCT, HUMID_PCT = 80.0, 88.0
SOLAR_CONSTANT_W_M2, MAX_NIGHT_W_M2, SKY_MARGIN_W_M2 = 1361.0, 30.0, 100.0
SOIL_MARGIN_C, SNOW_FREE_C = 15.0, 5.0  # for daily means; bare desert soil is 10 °C above the air
MAX_INTERVAL_S = 3 * HOUR_S  # a slower reading may average night and day
MIN_STEADY_RAIN_S, MAX_RAIN_PAUSE_S = 2 * HOUR_S, 1.1 * HOUR_S  # a shower or a false tip leaves the air dry
CLEAR_AFTER_S = 36 * HOUR_S
DRY_CLEAR_AFTER_S = 3 * HOUR_S  # near saturation, which a desert reaches for only hours a year


type RuleResult = tuple[int, float, float]  # a cause code or INCONCLUSIVE, the fault's size, and the debounce seconds


@kernel
def record_rain(gauge: OffsetState, time_s: float, rain_mm: float) -> None:
    if rain_mm > 0:
        gauge.last_check_s = gauge.last_check_s if time_s - gauge.time_s <= MAX_RAIN_PAUSE_S else time_s
        gauge.time_s = time_s


@kernel
def _is_rain_steady(gauge: OffsetState, time_s: float) -> bool:
    return abs(time_s - gauge.time_s) < HOUR_S and gauge.time_s - gauge.last_check_s >= MIN_STEADY_RAIN_S


@kernel
def _check_radiation(sensor: SensorInfo, value: float, time_s: float, interval_s: float) -> RuleResult:
    if value <= MAX_NIGHT_W_M2:
        return NO_FAULT, 0.0, 0.0
    # Use the highest possible sun: the reading may average the previous or next interval, with a 1 h clock error.
    margin_s, to_noon_s = interval_s + HOUR_S, (12 - compute_solar_hour(time_s, sensor.longitude)) * HOUR_S
    highest_sun_s = time_s + min(max(to_noon_s, -margin_s), margin_s)
    sine = compute_sun_elevation_sine(highest_sun_s, sensor.latitude, sensor.longitude)
    if sine < -0.1:
        return causes.SUN_AT_NIGHT, value, 3 * HOUR_S
    excess = value - SOLAR_CONSTANT_W_M2 * max(sine, 0.0)
    return (causes.ABOVE_CLEAR_SKY, excess, 3 * HOUR_S) if excess > SKY_MARGIN_W_M2 else (NO_FAULT, 0.0, 0.0)


@kernel
def _check_humidity(value: float, air_above_mean_c: float, is_raining: bool) -> RuleResult:
    if value >= SATURATED_PCT and air_above_mean_c >= WARM_AFTERNOON_C:
        return causes.ALWAYS_SATURATED, value, DAY_S
    if is_raining and value < MIN_RAIN_HUMIDITY_PCT:
        return causes.DRY_IN_RAIN, value, DAY_S
    # A healthy sensor crosses this band on its way to or from saturation.
    return (NO_FAULT if HUMID_PCT <= value < SATURATED_PCT else INCONCLUSIVE), 0.0, 0.0


@kernel
def _evaluate_rules(
    batch: Batch, message: Message, sensor: SensorInfo, state: OffsetState, tuning: OffsetTuning
) -> RuleResult:
    is_frequent = state.interval_s <= MAX_INTERVAL_S
    if sensor.quantity == Quantity.SOLAR_RADIATION.value and is_frequent:
        return _check_radiation(sensor, state.value, message.time_s, state.interval_s)
    air_index = get_state_index(batch, message, tuning.thermometer)
    if air_index < 0 or batch.states[air_index].is_suspect or not batch.states[air_index].is_initialized:
        return INCONCLUSIVE, 0.0, 0.0
    air = batch.states[air_index]
    age_s = abs(message.time_s - air.time_s)
    if sensor.quantity == Quantity.SOIL_TEMPERATURE.value and air.level_ewma > SNOW_FREE_C and age_s <= DAY_S:
        difference_c = state.level_ewma - air.level_ewma
        # Frozen or snow-covered ground stays near 0 °C under warm air.
        if abs(difference_c) > SOIL_MARGIN_C and abs(state.level_ewma) > SNOW_FREE_C:
            return causes.SOIL_FAR_FROM_AIR, difference_c, 5 * DAY_S
        return NO_FAULT, 0.0, 0.0
    if sensor.quantity == Quantity.DEW_POINT.value and is_frequent and age_s <= HOUR_S / 4:
        excess_c = state.value - air.value
        return (causes.DEW_ABOVE_AIR, excess_c, 4 * HOUR_S) if excess_c > DEW_MARGIN_C else (NO_FAULT, 0.0, 0.0)
    if sensor.quantity == Quantity.RELATIVE_HUMIDITY.value and is_frequent and age_s <= HOUR_S:
        gauge_index = get_state_index(batch, message, tuning.gauge)
        is_raining = gauge_index >= 0 and _is_rain_steady(batch.states[gauge_index], message.time_s)
        return _check_humidity(state.value, air.value - air.level_ewma, is_raining)
    return INCONCLUSIVE, 0.0, 0.0


@kernel
def check_physics(batch: Batch, message: Message, slot: int, state: OffsetState, tuning: OffsetTuning) -> None:
    """Update `state.physics.diagnosis` from the latest reading, debouncing both the fault and the recovery."""
    physics, diagnosis = state.physics, state.physics.diagnosis
    cause, size, debounce_s = _evaluate_rules(batch, message, batch.sensors[slot], state, tuning)
    if cause == NO_FAULT:
        physics.passing_s += state.check_interval_s
        clear_after_s = DRY_CLEAR_AFTER_S if diagnosis.cause == causes.DRY_IN_RAIN else CLEAR_AFTER_S
        if diagnosis.cause == NO_FAULT or physics.passing_s >= clear_after_s:
            physics.failing_s, diagnosis.cause = 0.0, NO_FAULT
    elif cause != INCONCLUSIVE:
        if physics.failing_s == 0:
            diagnosis.since_s = message.time_s
        physics.failing_s, physics.passing_s = physics.failing_s + state.check_interval_s, 0.0
        if physics.failing_s >= debounce_s:
            diagnosis.cause, diagnosis.size = cause, size
