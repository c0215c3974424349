"""Tracks a sensor's runs of identical readings, and tests the current one against the sensor's own history."""

import math

from ... import DAY_S, HOUR_S, MINUTE_S, Batch, Quantity, kernel
from ...api import Message
from ...stats.change_limits import estimate_resolution, evaluate_limit, get_resolution_ratio
from .exposure import finish_exposure, read_reference
from .limits import CALM_M_S, is_on_plateau
from .records import StuckState, StuckTuning
from .soil_moisture import start_soil_run

CHECK_PERIOD_S, CONSOLE_CHECK_PERIOD_S = HOUR_S, 9 * MINUTE_S
RATE_WINDOW_S, MAX_RUN_DECAY_S = 3 * DAY_S, 60 * DAY_S
MAX_RUN_FACTOR, FINE_MAX_RUN_FACTOR, FINE_MISSED_CHANGES = 3.0, 1.5, 4.5
MAX_PLATEAU_INTERVAL_S = 6 * HOUR_S  # slower readings may all fall in the dark, calm night
MELTING_HUMIDITY_PCT = 85.0  # only melting or freezing water holds air at 0 °C, and it leaves the air humid
MIN_CALM_S, MAX_CALM_FACTOR, MAX_CALM_DECAY_S = 36 * HOUR_S, 3.0, 12 * DAY_S  # daytime convection ends a real calm
MIN_RELATIVE_TENSION_JUMP = 0.3
MIN_PINNED_REPEATS = 2


@kernel
def _finish_run(state: StuckState, tuning: StuckTuning, value: float) -> None:
    """Update the resolution, change rate and maximum run lengths from the run that `value` ends."""
    run_s, is_plateau = state.run_s, is_on_plateau(state.value, tuning)
    state.resolution = estimate_resolution(state.resolution, abs(value - state.value))
    if tuning.exposure_s < math.inf:
        finish_exposure(state, is_plateau)
        state.max_plateau_s *= max(1 - run_s * (1 / MAX_CALM_DECAY_S), 0.0)
    if is_plateau:
        if not state.is_stuck or run_s < tuning.plateau_s:
            state.max_plateau_s = max(state.max_plateau_s, run_s - state.interval_s)
    elif not state.is_stuck:
        is_change = value != state.previous_value  # toggling between two values is quantization noise
        state.window_s = min(max(state.window_s, DAY_S / 2), RATE_WINDOW_S) + run_s
        state.changes_per_s += (is_change - state.changes_per_s * run_s) / state.window_s
        decayed_s = state.max_run_s * max(1 - run_s * (1 / MAX_RUN_DECAY_S), 0.0)
        state.max_run_s = max(decayed_s, run_s - state.interval_s)
    state.previous_value = state.value


@kernel
def _start_run(state: StuckState, tuning: StuckTuning, time_s: float, value: float) -> None:
    jump = abs(value - state.value)
    is_large = state.is_initialized and jump >= tuning.pin_jump.base  # a lower bound, which saves the square root
    state.began_with_jump = is_large and jump >= evaluate_limit(tuning.pin_jump, abs(time_s - state.time_s))
    state.value, state.since_s, state.run_s, state.checked_run_s, state.repeats = value, time_s, 0.0, 0.0, 0
    state.is_initialized, state.is_stuck, state.anchor = True, False, 0
    start_soil_run(state.soil, value)


@kernel
def record_reading(state: StuckState, tuning: StuckTuning, time_s: float, value: float) -> bool:
    """Extend the run or start another. Return whether the run is due for a check."""
    # Clipped, so that a data gap does not count as part of the run.
    state.interval_s = min(abs(time_s - state.time_s), 2 * state.interval_s + HOUR_S)
    state.run_s += state.interval_s
    if value != state.value or not state.is_initialized:
        if state.is_initialized:
            _finish_run(state, tuning, value)
        _start_run(state, tuning, time_s, value)
    else:
        state.repeats += 1
    state.time_s = time_s
    if state.run_s < tuning.first_check_s or state.is_stuck:
        return False
    if tuning.hourly_change > 0 and not is_on_plateau(value, tuning):
        return state.run_s >= state.checked_run_s + CONSOLE_CHECK_PERIOD_S
    may_fail = state.run_s >= min(tuning.min_s, tuning.fine_s) or state.began_with_jump or tuning.exposure_s < math.inf
    return may_fail and state.run_s >= state.checked_run_s + CHECK_PERIOD_S


@kernel
def is_pinned(quantity: int, state: StuckState, tuning: StuckTuning) -> bool:
    """Return whether the sensor jumped to its value, and has not varied since as it would after a front."""
    if not state.began_with_jump or state.repeats < MIN_PINNED_REPEATS:
        return False
    if quantity == Quantity.SOIL_TENSION.value:  # a fall of any size is a wetting
        return state.value >= (1 + MIN_RELATIVE_TENSION_JUMP) * state.previous_value
    return state.run_s >= HOUR_S * get_resolution_ratio(state.resolution, tuning.nominal_resolution)


@kernel
def is_run_too_long(batch: Batch, message: Message, quantity: int, state: StuckState, tuning: StuckTuning) -> bool:
    has_missed_changes = state.run_s * state.changes_per_s >= tuning.missed_changes
    is_plateau = is_on_plateau(state.value, tuning)
    if is_plateau and quantity == Quantity.AIR_TEMPERATURE.value:
        is_plateau = not read_reference(batch, message, tuning) < MELTING_HUMIDITY_PCT
    if not is_plateau:
        ratio = get_resolution_ratio(state.resolution, tuning.nominal_resolution)
        min_s = max(tuning.min_s * math.sqrt(ratio), MAX_RUN_FACTOR * state.max_run_s)
        is_fine = ratio == 1 and state.run_s * state.changes_per_s >= FINE_MISSED_CHANGES
        is_long_for_fine = is_fine and state.run_s >= max(tuning.fine_s, FINE_MAX_RUN_FACTOR * state.max_run_s)
        return is_long_for_fine or (has_missed_changes and state.run_s >= min_s) or state.run_s >= tuning.max_s
    limit_s = tuning.plateau_s * 1.0
    if quantity == Quantity.WIND_SPEED.value and has_missed_changes:
        is_peer_calm = read_reference(batch, message, tuning) <= CALM_M_S
        limit_s = limit_s if is_peer_calm else min(max(MIN_CALM_S, MAX_CALM_FACTOR * state.max_plateau_s), limit_s)
    return state.run_s >= limit_s and state.interval_s <= MAX_PLATEAU_INTERVAL_S
