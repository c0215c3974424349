"""Step test: a physically impossible jump after which the sensor stays at the new level."""

from ... import DAY_S, HOUR_S, kernel
from ...stats.change_limits import evaluate_limit
from .records import NO_FAULT, STEP_CHANGE, OffsetState, OffsetTuning

MIN_DURATION_S, MIN_READINGS = HOUR_S, 4  # longer than a spike
MAX_GAP_S = 3 * HOUR_S  # a weather front may pass during a longer gap


@kernel
def track_step(state: OffsetState, tuning: OffsetTuning, time_s: float, change: float) -> None:
    """Update `state.step` with the `change` from the previous reading, which `state` must still hold."""
    step, diagnosis, elapsed_s = state.step, state.step.diagnosis, time_s - state.time_s
    if not step.reading_count:
        is_impossible = abs(change) >= evaluate_limit(tuning.max_change, elapsed_s) and elapsed_s <= MAX_GAP_S
        # A jump towards the daily mean, or from a reading that was already flagged, is a recovery or noise.
        is_departure = abs(state.value + change - state.level_ewma) > abs(state.value - state.level_ewma)
        if (
            is_impossible
            and is_departure
            and not (state.is_fault_confirmed or state.is_suspect)
            and state.interval_s > 0
        ):
            step.reading_count, step.baseline, diagnosis.since_s, diagnosis.size = 1, state.level_ewma, time_s, change
        return
    has_jumped_back = change / diagnosis.size <= -0.5
    has_decayed = time_s - diagnosis.since_s > 2 * DAY_S and (state.level_ewma - step.baseline) / diagnosis.size < 0.4
    if has_jumped_back or has_decayed:
        step.reading_count, diagnosis.cause = 0, NO_FAULT
    elif change != 0:  # a jump to a constant value belongs to the stuck check
        step.reading_count = min(step.reading_count + 1, MIN_READINGS)
        if step.reading_count == MIN_READINGS and time_s - diagnosis.since_s >= MIN_DURATION_S:
            diagnosis.cause = STEP_CHANGE
