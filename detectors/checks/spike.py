"""Spike: an excursion of one to three readings that returns to the previous level.

A front or a wetting is a level shift, so only the return identifies a spike. The finding is then delayed by a few
readings, because repeated excursions are noise instead. A physically impossible jump is graded suspect immediately.
"""

from typing import Protocol, override

from pydantic import Field

from ...pipeline.structs import Float32, UInt8, UInt16, to_dtype
from .. import HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words, kernel
from ..api import Message, close_finding, grade, is_open, open_finding, revise
from ..sensor_index import SensorIndex
from ..stats import hold_down
from ..stats.change_limits import (
    EPSILON,
    LOGARITHMIC_QUANTITIES,
    MAX_CHANGE,
    NO_LIMIT,
    ChangeLimit,
    estimate_resolution,
    evaluate_limit,
    measure_reversal,
)
from ..stats.hold_down import HOLD_DOWN_RENAMES, HoldDown

SPIKE = 0
MIN_SPIKE = {
    Quantity.SOIL_MOISTURE: ChangeLimit(0.012, 0.013),
    Quantity.SOIL_TEMPERATURE: ChangeLimit(1.5, 2.0),
    Quantity.AIR_TEMPERATURE: ChangeLimit(2.5, 6.0),
    Quantity.DEW_POINT: ChangeLimit(4.0, 7.0),
    Quantity.RELATIVE_HUMIDITY: ChangeLimit(15.0, 25.0),
    Quantity.WIND_SPEED: ChangeLimit(12.0, 8.0),
    Quantity.WATER_LEVEL: ChangeLimit(0.05, 0.25),
    Quantity.AIR_PRESSURE: ChangeLimit(3.0, 3.0),  # a thunderstorm's high lasts about an hour
    Quantity.SURFACE_TEMPERATURE: ChangeLimit(12.0, 12.0),  # a cloud's shadow cools dry ground in minutes
    Quantity.SOIL_TENSION: ChangeLimit(20.0, 20.0),
    Quantity.SOIL_CONDUCTIVITY: ChangeLimit(0.5, 1.0),
}
# In m3/m3. Between slow readings soil can wet and drain again, or dry by a fraction of that and be wetted again.
DRAINAGE_PER_S, MAX_DRAINAGE, DRYING_FRACTION = 0.02 / HOUR_S, 0.25, 0.4
CHANGE_FACTOR, REVERSAL_FACTOR, RESOLUTION_FACTOR = 6.0, 12.0, 3.5  # multipliers in the adaptive threshold
SPIKE_FRACTION = 0.6  # of the reading, for LOGARITHMIC_QUANTITIES
CHANGE_WINDOW, REVERSAL_WINDOW = 256, 16  # EWMA windows, in readings regardless of the sampling interval
WARMUP_SAMPLES = 8
NOISE_ONSET_FACTOR = 2.0  # times `change_ewma`
MAX_WIDTH, MAX_WIDTH_S = 3, HOUR_S  # in readings and in seconds
MAX_UNDERSHOOT, MAX_OVERSHOOT = 0.33, 0.75  # of the baseline, as fractions of the return step
# A wetting peak rises over several readings, or leaves water behind. As fractions of the jump and of the return step.
WETTING_LEAD_FRACTION, WETTING_RESIDUAL_FRACTION = 0.15, 0.08
MAX_RESOLUTION = 0.01  # in m3/m3; a larger minimum change is the soil moving between slow readings
SETTLING_FRACTION = 0.12  # of the spike's amplitude; a smaller change after the return is ignored
MIN_DELAY, MAX_DELAY = 2, 4  # in readings between the return and the finding
NO_DELAY_INTERVAL_S = 3 * HOUR_S  # at this sampling interval or slower, the finding opens at the return


class PendingSpike(Protocol):
    """An excursion that has returned, and whose finding is delayed by `countdown` readings."""

    time_s: float
    baseline: Float32
    peak: Float32
    countdown: UInt8
    has_risen: bool
    has_fallen: bool


class SpikeTuning(Protocol):
    min_spike: ChangeLimit
    max_change: ChangeLimit
    drainage_per_s: Float32
    min_fraction: Float32  # of the reading


class SpikeState(Protocol):
    time_s: float  # time_s, value and change describe the previous reading
    value: float
    change: Float32
    resolution: Float32
    change_ewma: Float32
    reversal_ewma: Float32
    hold_down: HoldDown
    rejections: HoldDown
    jump_s: float  # jump_s to was_noisy describe the last jump
    baseline: Float32
    peak: Float32
    threshold: Float32
    is_impossible: bool
    was_noisy: bool
    width: UInt8  # readings since the jump; 0 once it can no longer return
    is_initialized: bool
    sample_count: UInt16
    spike: PendingSpike


@kernel
def _compute_threshold(state: SpikeState, tuning: SpikeTuning, elapsed_s: float) -> float:
    minimum = evaluate_limit(tuning.min_spike, elapsed_s)
    adaptive = max(CHANGE_FACTOR * state.change_ewma, REVERSAL_FACTOR * state.reversal_ewma)
    return max(
        minimum, adaptive, tuning.min_fraction * abs(state.value), RESOLUTION_FACTOR * min(state.resolution, minimum)
    )


@kernel
def _update_ewmas(state: SpikeState, change: float, threshold: float) -> None:
    """Update the resolution and both EWMAs. Their samples are clipped to `threshold`."""
    abs_change, reversal = abs(change), min(measure_reversal(state.change, change), threshold) + EPSILON
    state.resolution = estimate_resolution(state.resolution, abs_change)
    abs_change = min(abs_change, threshold) + EPSILON
    if state.sample_count < CHANGE_WINDOW:
        state.sample_count += 1
        state.change_ewma += (abs_change - state.change_ewma) / state.sample_count
    else:
        state.change_ewma += (abs_change - state.change_ewma) * (1 / CHANGE_WINDOW)
    state.reversal_ewma += (reversal - state.reversal_ewma) * (1 / REVERSAL_WINDOW)
    state.change = change


@kernel
def _estimate_noise(state: SpikeState) -> float:
    """Return the largest change that noise or quantization explains."""
    return max(CHANGE_FACTOR * state.reversal_ewma, 1.5 * min(state.resolution, MAX_RESOLUTION))


@kernel
def _continues_wetting(state: SpikeState, tuning: SpikeTuning, change: float) -> bool:
    min_lead = max(WETTING_LEAD_FRACTION * change, _estimate_noise(state))
    return tuning.drainage_per_s > 0 and change > 0 and state.change > min_lead


@kernel
def _has_returned(state: SpikeState, tuning: SpikeTuning, value: float, elapsed_s: float) -> bool:
    sign = 1.0 if state.peak > state.baseline else -1.0
    return_step, residual = sign * (state.value - value), sign * (value - state.baseline)
    drainage = min(tuning.drainage_per_s * elapsed_s, MAX_DRAINAGE) * (1.0 if sign > 0 else DRYING_FRACTION)
    threshold = max(state.threshold, drainage)
    max_residual = MAX_UNDERSHOOT * return_step
    if drainage > 0 and sign > 0:
        max_residual = min(max_residual, WETTING_RESIDUAL_FRACTION * return_step + _estimate_noise(state))
    return return_step >= threshold and -MAX_OVERSHOOT * return_step <= residual <= max_residual


@kernel
def _confirm_spike(spike: PendingSpike, change: float) -> bool:
    """Count down one reading after the return, and return whether the finding is due.

    A wetting or a front may follow a spike, but large changes in both directions are noise and cancel it.
    """
    tolerance = SETTLING_FRACTION * abs(spike.peak - spike.baseline)
    spike.has_risen |= change > tolerance
    spike.has_fallen |= change < -tolerance
    spike.countdown = 0 if spike.has_risen and spike.has_fallen else spike.countdown - 1
    if spike.has_risen or spike.has_fallen:
        return spike.countdown == 0 and spike.has_risen != spike.has_fallen
    return spike.countdown <= MAX_DELAY - MIN_DELAY


@kernel
def _track_excursion(
    batch: Batch, message: Message, row: int, state: SpikeState, tuning: SpikeTuning, threshold: float
) -> None:
    """Process a reading that jumps, or that closely follows a jump."""
    slot, value, elapsed_s = batch.slots[row], batch.values[row], message.time_s - state.time_s
    change, spike = value - state.value, state.spike
    has_returned = state.width > 0 and _has_returned(state, tuning, value, elapsed_s)
    if has_returned:
        revise(batch, message, slot, state.jump_s, state.time_s, Quality.BAD)
        spike.time_s, spike.baseline, spike.peak = state.jump_s, state.baseline, state.peak
        spike.countdown, spike.has_risen, spike.has_fallen = 0 if state.was_noisy else MAX_DELAY, False, False
        state.width = 0
        is_due = state.is_impossible or elapsed_s >= NO_DELAY_INTERVAL_S
    else:
        is_due = spike.countdown > 0 and _confirm_spike(spike, change)
    if is_due:
        spike.countdown = 0
        hold_down.record_fault(state.hold_down, message.time_s)
        if not hold_down.is_already_reported(state.rejections, message.time_s):
            open_finding(batch, message, slot, SPIKE, spike.time_s, (spike.peak * 1.0, spike.baseline * 1.0, 0.0, 0.0))
    if has_returned:
        return
    is_narrow = state.width < MAX_WIDTH and message.time_s - state.jump_s <= MAX_WIDTH_S
    if state.width and is_narrow and abs(change) < state.threshold:
        state.width += 1
    elif (
        abs(change) >= threshold
        and state.sample_count >= WARMUP_SAMPLES
        and not _continues_wetting(state, tuning, change)
    ):
        state.width, state.jump_s, state.threshold = 1, message.time_s, threshold
        state.baseline, state.peak = state.value, value
        noise_threshold = max(NOISE_ONSET_FACTOR * state.change_ewma, tuning.min_spike.base / REVERSAL_WINDOW)
        state.was_noisy = state.reversal_ewma > noise_threshold
        state.is_impossible = abs(change) >= evaluate_limit(tuning.max_change, elapsed_s)
    else:
        state.width = 0
    if state.width and state.is_impossible:
        grade(batch, row, Quality.SUSPECT)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if is_open(batch, slot, SPIKE) and hold_down.is_expired(state.hold_down, message.time_s):
                close_finding(batch, message, slot, SPIKE)
            if batch.qualities[row] >= Quality.SUSPECT.value:
                hold_down.record_rejection(state.rejections, state.time_s, message.time_s)
                continue
            if state.is_initialized:
                change = value - state.value
                threshold = tuning.min_spike.base * 1.0  # fast path: most changes are below this lower bound
                if abs(change) >= threshold or state.width or state.spike.countdown:
                    threshold = _compute_threshold(state, tuning, message.time_s - state.time_s)
                    _track_excursion(batch, message, row, state, tuning, threshold)
                _update_ewmas(state, change, threshold)
            state.is_initialized, state.time_s, state.value = True, message.time_s, value


class SpikeSettings(Settings):
    min_amplitude: float | None = Field(None, gt=0, alias="least")  # in the standard unit


class Spike(Detector):
    name = "spike"
    order = 20
    checks = (Check("spike"),)
    quantities = frozenset(MIN_SPIKE)
    settings = SpikeSettings
    tuning = to_dtype(SpikeTuning)
    state = to_dtype(SpikeState)
    renamed_fields = HOLD_DOWN_RENAMES | {
        "step": "resolution",
        "usual_change": "change_ewma",
        "recent_turn": "reversal_ewma",
        "left_s": "jump_s",
        "before": "baseline",
        "least": "threshold",
        "was_restless": "was_noisy",
        "away": "width",
        "has_begun": "is_initialized",
        "changes": "sample_count",
        "waits": "countdown",
    }
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: SpikeSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        min_spike = ChangeLimit(settings.min_amplitude, 0.0) if settings.min_amplitude else MIN_SPIKE[sensor.quantity]
        drainage_per_s = DRAINAGE_PER_S if sensor.quantity == Quantity.SOIL_MOISTURE else 0.0
        min_fraction = SPIKE_FRACTION if sensor.quantity in LOGARITHMIC_QUANTITIES else 0.0
        return min_spike, MAX_CHANGE.get(sensor.quantity, NO_LIMIT), drainage_per_s, min_fraction

    @override
    def describe(self, alarm: Alarm) -> Words:
        peak, baseline, _, _ = alarm.figures
        message = (
            f"leapt from {alarm.amount(baseline)} to {alarm.amount(peak)} on {alarm.local(alarm.since_s)}"
            " and came straight back: if it happens again, check the cable and connectors"
        )
        return Words(message, {"value": round(peak, 4), "size": round(peak - baseline, 4)})


DETECTOR = Spike()
