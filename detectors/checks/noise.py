"""Noise: a sensor whose readings reverse direction far more than they used to.

Weather and wetting are monotonic over several readings, while white noise reverses at two readings in three. A
one-sided, capped CUSUM rises on each large, symmetric reversal and falls on any other reading, so a single storm or
spike cannot reach its threshold. The noisy state clears when the CUSUM returns to 0.
"""

from typing import Annotated, Protocol, override

from pydantic import Field

from ...pipeline.structs import Float32, UInt8, to_dtype
from .. import DAY_S, HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words, kernel
from ..api import Message, close_finding, grade, is_open, open_finding, revise
from ..sensor_index import SensorIndex
from ..stats import hold_down
from ..stats.change_limits import (
    EPSILON,
    LOGARITHMIC_QUANTITIES,
    ChangeLimit,
    estimate_resolution,
    evaluate_limit,
    measure_reversal,
)
from ..stats.hold_down import HOLD_DOWN_RENAMES, HoldDown

NOISE = 0
MIN_REVERSAL = {
    Quantity.SOIL_MOISTURE: ChangeLimit(0.0012, 0.0007),
    Quantity.SOIL_TEMPERATURE: ChangeLimit(0.25, 0.3),
    Quantity.AIR_TEMPERATURE: ChangeLimit(0.75, 0.45),
    Quantity.DEW_POINT: ChangeLimit(1.0, 1.5),
    Quantity.RELATIVE_HUMIDITY: ChangeLimit(3.0, 5.0),
    Quantity.WATER_LEVEL: ChangeLimit(0.02, 0.03),
    Quantity.AIR_PRESSURE: ChangeLimit(0.6, 0.9),
    Quantity.SURFACE_TEMPERATURE: ChangeLimit(4.0, 2.0),
    Quantity.SOIL_TENSION: ChangeLimit(2.0, 2.0),
    Quantity.SOIL_CONDUCTIVITY: ChangeLimit(0.02, 0.02),
}
REVERSAL_FRACTION = 0.05  # of the reading, for LOGARITHMIC_QUANTITIES
RESOLUTION_FACTOR = 1.5
MAX_THRESHOLD_FACTOR = 8.0  # times MIN_REVERSAL; a larger reversal is noise even in a sensor that was always noisy
MIN_SYMMETRY = 0.31  # the smaller side of a reversal over the larger; a wetting rises far faster than it falls
# CUSUM increments. Each shower or irrigation pulse makes a sharp peak, but no sharp trough.
TROUGH_SCORE, PEAK_SCORE, ROUGH_SCORE, SMOOTH_SCORE = 1.5, 0.5, -0.07, -0.3
CUSUM_THRESHOLD, CUSUM_CAP = 7.0, 14.0
MIN_DURATION_S = HOUR_S
MAX_INTERVAL_S = 6 * HOUR_S  # with slower sampling, the diurnal cycle and the weather cause reversals too
EWMA_WINDOW_S = 7 * DAY_S
WARMUP_S, WARMUP_SAMPLES = 12 * HOUR_S, 24
REVERSAL_PER_SIGMA, CHANGE_PER_SIGMA = 0.62, 1.13  # the mean reversal and mean absolute change of white noise


class NoiseTuning(Protocol):
    min_reversal: ChangeLimit
    ewma_factor: Float32
    min_fraction: Float32  # of the reading


class NoiseState(Protocol):
    time_s: float  # time_s, value and change describe the previous reading
    value: float
    change: Float32
    resolution: Float32
    reversal_ewma: float
    window_s: Float32  # the time that `reversal_ewma` covers
    cusum: Float32
    hold_down: HoldDown
    rejections: HoldDown
    since_s: float  # when the CUSUM left 0; change_sum and change_count accumulate from then
    change_sum: Float32
    change_count: Float32
    sample_count: UInt8
    is_noisy: bool
    is_initialized: bool


@kernel
def _compute_threshold(state: NoiseState, tuning: NoiseTuning, elapsed_s: float) -> float:
    minimum = max(evaluate_limit(tuning.min_reversal, elapsed_s), tuning.min_fraction * abs(state.value))
    if state.window_s < WARMUP_S or state.sample_count < WARMUP_SAMPLES:
        return MAX_THRESHOLD_FACTOR * minimum
    adaptive = max(tuning.ewma_factor * state.reversal_ewma, RESOLUTION_FACTOR * state.resolution)
    return max(minimum, min(adaptive, MAX_THRESHOLD_FACTOR * minimum))


@kernel
def _score_change(change: float, previous_change: float, reversal: float, threshold: float) -> float:
    if abs(change - previous_change) <= threshold:
        return SMOOTH_SCORE
    is_quantization_noise = reversal < 2 * threshold and abs(change + previous_change) < 0.01 * reversal
    is_symmetric = reversal >= MIN_SYMMETRY * max(abs(change), abs(previous_change))
    if reversal > threshold and is_symmetric and not is_quantization_noise:
        return TROUGH_SCORE if change > 0 else PEAK_SCORE
    return ROUGH_SCORE


@kernel
def _update_baseline(state: NoiseState, reversal: float, abs_change: float, elapsed_s: float) -> None:
    state.resolution = estimate_resolution(state.resolution, abs_change)
    state.window_s = min(state.window_s + elapsed_s, EWMA_WINDOW_S)
    state.sample_count = min(state.sample_count + 1, WARMUP_SAMPLES)
    state.reversal_ewma += (reversal + EPSILON - state.reversal_ewma) * (elapsed_s / state.window_s)


@kernel
def _update_cusum(batch: Batch, message: Message, row: int, state: NoiseState, score: float) -> None:
    """Add `score` to the CUSUM, grade the reading, and open or close the finding."""
    slot, time_s = batch.slots[row], message.time_s
    state.cusum = min(max(state.cusum + score, 0.0), CUSUM_CAP)
    if not state.is_noisy and score > 0 and state.cusum >= CUSUM_THRESHOLD and time_s - state.since_s >= MIN_DURATION_S:
        state.is_noisy = True
        hold_down.record_fault(state.hold_down, time_s)
        revise(batch, message, slot, state.since_s, time_s, Quality.SUSPECT)
    if state.is_noisy and score > 0:
        state.hold_down.last_fault_s = time_s
        if not hold_down.is_already_reported(state.rejections, time_s):
            sigma = state.change_sum / state.change_count / CHANGE_PER_SIGMA
            figures = (sigma, state.reversal_ewma / REVERSAL_PER_SIGMA, state.resolution * 1.0, 0.0)
            open_finding(batch, message, slot, NOISE, state.since_s, figures)
    state.is_noisy &= state.cusum > 0
    if state.is_noisy:
        grade(batch, row, Quality.SUSPECT)
    elif hold_down.is_expired(state.hold_down, time_s) and state.cusum == 0:
        close_finding(batch, message, slot, NOISE)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if batch.qualities[row] >= Quality.SUSPECT.value:
                if batch.qualities[row] == Quality.BAD.value:
                    hold_down.record_rejection(state.rejections, state.time_s, message.time_s)
                if state.cusum > 0 or is_open(batch, slot, NOISE):
                    _update_cusum(batch, message, row, state, SMOOTH_SCORE)
                continue
            elapsed_s = message.time_s - state.time_s
            change = value - state.value if state.is_initialized else 0.0
            if state.is_initialized and elapsed_s <= MAX_INTERVAL_S:
                reversal = measure_reversal(state.change, change)
                if reversal > tuning.min_reversal.base or state.cusum > 0 or is_open(batch, slot, NOISE):
                    threshold = _compute_threshold(state, tuning, elapsed_s)
                    if state.cusum == 0:
                        state.since_s, state.change_sum, state.change_count = state.time_s, 0.0, 0.0
                    state.change_sum += abs(change)
                    state.change_count += 1
                    _update_cusum(batch, message, row, state, _score_change(change, state.change, reversal, threshold))
                    reversal = min(reversal, threshold)
                if state.cusum < CUSUM_THRESHOLD / 2 and not state.is_noisy:
                    _update_baseline(state, reversal, abs(change), elapsed_s)
            state.is_initialized, state.time_s, state.value, state.change = True, message.time_s, value, change


class NoiseSettings(Settings):
    min_reversal: float | None = Field(None, gt=0, alias="least")  # in the standard unit
    times_usual: Annotated[float, Field(gt=1)] = 6.0  # the minimum reversal, as a multiple of the sensor's mean


class Noise(Detector):
    name = "noise"
    order = 40
    checks = (Check("noise"),)
    quantities = frozenset(MIN_REVERSAL)
    settings = NoiseSettings
    tuning = to_dtype(NoiseTuning)
    state = to_dtype(NoiseState)
    renamed_fields = HOLD_DOWN_RENAMES | {
        "step": "resolution",
        "usual_turn": "reversal_ewma",
        "learned_s": "window_s",
        "score": "cusum",
        "bout_change": "change_sum",
        "bout_readings": "change_count",
        "learned_readings": "sample_count",
        "has_begun": "is_initialized",
    }
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: NoiseSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        limit = ChangeLimit(settings.min_reversal, 0.0) if settings.min_reversal else MIN_REVERSAL[sensor.quantity]
        return limit, settings.times_usual, REVERSAL_FRACTION if sensor.quantity in LOGARITHMIC_QUANTITIES else 0.0

    @override
    def describe(self, alarm: Alarm) -> Words:
        sigma, baseline_sigma, resolution, _ = alarm.figures
        baseline_sigma = max(baseline_sigma, resolution / 2)
        message = f"has jittered by about ±{alarm.amount(float(f'{sigma:.2g}'))} since {alarm.local(alarm.since_s)}"
        if baseline_sigma < sigma:
            message += f"; it used to be ±{alarm.amount(float(f'{baseline_sigma:.1g}'))}"
        evidence = {"scatter": round(sigma, 5), "usual_scatter": round(baseline_sigma, 5)}
        return Words(f"{message}: check the cable, the connectors and the power", evidence)


DETECTOR = Noise()
