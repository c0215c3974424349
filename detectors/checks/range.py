"""Range: readings outside the quantity's physical limits, from a railed probe, a broken wire or a lost sign.

A hold-down timer keeps one finding open while a sensor flaps in and out of range. At a high flap rate, its in-range
readings are graded suspect too. Two limits depend on the previous reading: the rain that its interval can hold, and
the codes that a failed temperature chip gives inside the range.
"""

import math
from typing import Protocol, override

import numpy as np

from ...pipeline.model.quantities import QUANTITY_SPECS
from ...pipeline.model.records import COUNTER
from ...pipeline.model.times import format_duration
from ...pipeline.model.units import get_conversion
from ...pipeline.structs import Float32, Records, to_dtype
from .. import (
    DAY_S,
    HOUR_S,
    MINUTE_S,
    Alarm,
    Batch,
    Check,
    Detector,
    HeadlandError,
    Quality,
    Quantity,
    Sensor,
    Settings,
    Words,
    kernel,
)
from ..advice import Advice
from ..api import REASONS, SensorInfo, close_finding, grade, is_open, open_finding
from ..sensor_index import SensorIndex
from ..stats.change_limits import MAX_RAIN_MM, ChangeLimit, evaluate_limit
from ..stats.hold_down import HOLD_DOWN_RENAMES, HoldDown, is_expired, record_fault

RANGE = 0
MAX_FLAP_COUNT, FLAP_DECAY_S = 3.0, 3 * DAY_S
TEMPERATURES = (Quantity.AIR_TEMPERATURE, Quantity.SOIL_TEMPERATURE, Quantity.DEW_POINT, Quantity.SURFACE_TEMPERATURE)
# What a raw count of zero decodes to, in °C: AHT20, SHT2x, SHT3x and SHT4x, and SHT1x or an analog probe's 0 V.
# Then the DS18B20's power-on value.
FAILURE_CODES_C = ((-50.05, -49.95), (-46.95, -46.75), (-45.05, -44.95), (-40.15, -39.55), (84.95, 85.05))
MAX_APPROACH = ChangeLimit(3.0, 4.0)  # a real temperature passes through a code gradually
MIN_RAIN_INTERVAL_S = 10 * MINUTE_S
# Unsigned integers in the sensor's unit: 8 bits of whole or half degrees, 12 or 16 bits of tenths, and 16 bits of
# hundredths, sixteenths or whole degrees.
UNSIGNED_MODULI = (6553.6, 655.36, 256.0, 409.6, 128.0, 4096.0, 65536.0)
SIGN_BITS = (3276.8, 327.68)  # of a sign-and-magnitude integer
MAX_DECODED = 25.0  # degrees below zero: a sign is lost at the first frost, so anything lower is a coincidence
SIGN_ADVICE = Advice(
    "The payload decoder reads a negative temperature as an unsigned number.",
    "Correct the decoder to use a signed integer. Until then, treat these readings as frost.",
)
CODE_ADVICE = Advice(
    "The temperature chip has failed, is wet, or has lost a wire.",
    "Dry the sensor and check its connector. If the value persists, replace the sensor.",
)
RAIN_ADVICE = Advice(
    "The gauge's switch bounced or was knocked, or a running total was sent as an amount.",
    "Check the gauge's mounting and cable, and whether its catalog row should be `cumulative`.",
)
COUNTER_REASON = REASONS.index(COUNTER)


class RangeTuning(Protocol):
    minimum: float
    maximum: float
    has_failure_codes: bool
    has_rain_limit: bool


class RangeState(Protocol):
    hold_down: HoldDown
    flap_count: Float32
    is_out_of_range: bool
    previous_s: float  # 0 until a reading that the next can be compared with
    previous_value: Float32


@kernel
def _get_flap_count(state: RangeState, time_s: float) -> float:
    """Return the exponentially decayed count of out-of-range episodes."""
    return state.flap_count * math.exp(-abs(time_s - state.hold_down.last_fault_s) / FLAP_DECAY_S)


@kernel
def _is_failure_code(state: RangeState, time_s: float, value: float) -> bool:
    is_code = False
    for minimum, maximum in FAILURE_CODES_C:
        is_code |= minimum <= value <= maximum
    max_change = evaluate_limit(MAX_APPROACH, time_s - state.previous_s)
    return is_code and (state.previous_s == 0 or abs(value - state.previous_value) > max_change)


@kernel
def _get_rain_interval_s(state: RangeState, time_s: float, catalog_interval_s: float) -> float:
    """Return the time that a gauge's reading covers, or infinity if that is unknown."""
    interval_s = np.fmax(time_s - state.previous_s if state.previous_s else math.nan, catalog_interval_s)
    return math.inf if math.isnan(interval_s) else max(interval_s, MIN_RAIN_INTERVAL_S)


@kernel
def _is_impossible(state: RangeState, limits: RangeTuning, sensor: SensorInfo, time_s: float, value: float) -> bool:
    if not limits.minimum <= value <= limits.maximum:
        return True
    if limits.has_rain_limit and value > 0:
        return value > MAX_RAIN_MM * math.sqrt(_get_rain_interval_s(state, time_s, sensor.interval_s) / HOUR_S)
    return limits.has_failure_codes and abs(value) > 39 and _is_failure_code(state, time_s, value)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0 or batch.qualities[row] == Quality.BAD.value:
                continue
            limits, state = batch.tunings[state_index], batch.states[state_index]
            is_impossible = _is_impossible(state, limits, batch.sensors[slot], message.time_s, value)
            if is_impossible:
                grade(batch, row, Quality.BAD)
                if not state.is_out_of_range:
                    state.flap_count = _get_flap_count(state, message.time_s) + 1
                    record_fault(state.hold_down, message.time_s)
                state.is_out_of_range, state.hold_down.last_fault_s = True, message.time_s
                interval_s = _get_rain_interval_s(state, message.time_s, batch.sensors[slot].interval_s)
                figures = value, limits.minimum, limits.maximum, interval_s
                open_finding(batch, message, slot, RANGE, message.time_s, figures)
            elif is_open(batch, slot, RANGE):
                state.is_out_of_range = False
                if is_expired(state.hold_down, message.time_s):
                    close_finding(batch, message, slot, RANGE)
                elif _get_flap_count(state, message.time_s) > MAX_FLAP_COUNT:
                    grade(batch, row, Quality.SUSPECT)
            # A counter's withheld rain is added to its next reading, which then covers both intervals.
            if batch.reasons[row] != COUNTER_REASON if limits.has_rain_limit else not is_impossible:
                state.previous_s, state.previous_value = message.time_s, value


def _decode_as_signed(sensor: Sensor, value: float, minimum: float) -> float | None:
    """Return the temperature that gives `value` when its negative integer is decoded as unsigned, if there is one."""
    scale, zero = get_conversion(sensor.quantity, sensor.unit)
    reported = value / scale + zero
    candidates = *(reported - modulus for modulus in UNSIGNED_MODULI), *(bit - reported for bit in SIGN_BITS)
    decoded = (round((candidate - zero) * scale, 2) for candidate in candidates if -MAX_DECODED <= candidate < 0)
    return next((signed for signed in decoded if signed >= minimum), None)


class RangeSettings(Settings):
    lowest: float | None = None  # in the standard unit
    highest: float | None = None


class Range(Detector):
    name = "range"
    order = 10
    checks = (Check("range", "critical"),)
    quantities = frozenset(Quantity) - {Quantity.OTHER}
    settings = RangeSettings
    tuning = to_dtype(RangeTuning)
    state = to_dtype(RangeState)
    renamed_fields = HOLD_DOWN_RENAMES | {"bouts": "flap_count", "is_outside": "is_out_of_range"}
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: RangeSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        spec = QUANTITY_SPECS[sensor.quantity]
        minimum = spec.minimum if settings.lowest is None else settings.lowest
        maximum = spec.maximum if settings.highest is None else settings.highest
        if minimum >= maximum:
            raise HeadlandError(f"the range of {sensor.name!r} is empty: lowest={minimum:g}, highest={maximum:g}")
        has_rain_limit = sensor.quantity == Quantity.RAIN and settings.highest is None
        return minimum, maximum, sensor.quantity in TEMPERATURES and settings.lowest is None, has_rain_limit

    @override
    def rejects(self, values: np.ndarray, tunings: Records[RangeTuning]) -> np.ndarray:
        return (values < tunings["minimum"]) | (values > tunings["maximum"])

    @override
    def describe(self, alarm: Alarm) -> Words:
        value, minimum, maximum, interval_s = alarm.figures
        message = f"read {alarm.amount(value)} on {alarm.local(alarm.since_s)}"
        evidence = {"value": value, "lowest": minimum, "highest": maximum}
        is_temperature = alarm.sensor.quantity in TEMPERATURES
        if minimum <= value <= maximum and not is_temperature:
            message += f", more rain than can fall in {format_duration(interval_s)}"
            return Words(message, evidence | {"interval_s": interval_s} | RAIN_ADVICE._asdict())
        if is_temperature and any(first <= value <= last for first, last in FAILURE_CODES_C):
            return Words(f"{message}, the value that a failed sensor gives", evidence | CODE_ADVICE._asdict())
        if is_temperature and (signed := _decode_as_signed(alarm.sensor, value, minimum)) is not None:
            message += f", which looks like {alarm.amount(signed)} with its sign lost: check the decoder"
            return Words(message, evidence | {"likely_value": signed} | SIGN_ADVICE._asdict())
        return Words(f"{message}, outside the possible {minimum:g} to {alarm.amount(maximum)}", evidence)


DETECTOR = Range()
