"""Opens and closes a sensor's finding from the networks' outputs, and decides which sensor of a station is at fault."""

import math

from ... import DAY_S, HOUR_S, Batch, kernel
from ...api import Message, add_figures, close_finding, is_open, open_finding, restate_finding
from ...learned.blocks import BLOCK_H
from ...stats.hourly import FarmView, locate_state
from .records import (
    AIR,
    BASELINE,
    FAST,
    FAULT_LOGIT,
    FIRST_SYMPTOM_LOGIT,
    LOG_AGE,
    MAXIMUM,
    MEAN,
    MEDIUM,
    OUTPUT_COUNT,
    RAIN,
    RANGE,
    ROUGHNESS,
    SOLAR,
    History,
    StationState,
    StationTuning,
)

INCONSISTENT = 0
WARM_UP_BLOCKS = 20
CLOSE_LOGIT, CLOSE_BLOCKS = -1.0, 4
RENEW_MARGIN, EXPIRY_BLOCKS = -0.75, 56  # frozen baselines can hold a false finding at a middling score for months
CONFIRM_MARGIN = 1.0
SUPERSEDED_H = 48  # without a usable reading; the finding of a rule, or `silent`, then describes the sensor
GAUGE_SUPERSEDED_H = 14 * 24
MIN_COVERAGE = 0.6  # of the usual number of readings in a day
RESTATE_BLOCKS = 8  # by then the daily statistics no longer include the onset
NEW_FAULT_S = 7 * DAY_S  # until then, only the fast EWMAs show a fault at its full size
MIN_STEPS = (3.5, 15.0, math.inf, math.inf, math.inf, math.inf, 3.5)  # by channel: a jump that dates a fault
PEER_MARGIN = -2.0  # in log-odds, relative to the opening threshold
ONSET_MARGIN = 1.3  # multiplies the estimated age
BLAME_BLOCKS = 16  # after a finding opens, until its fault has left the scores of other sensors
MAX_BLOCK_LAG = 4  # an older score says nothing about this block


@kernel
def _is_warm(state: StationState) -> bool:
    return state.history.block_number - state.resumed_block >= WARM_UP_BLOCKS


@kernel
def _has_whole_day(state: StationState, tuning: StationTuning) -> bool:
    """A station that reports only by day looks damped. A pyranometer or a gauge may omit its zeros."""
    counts = state.history.sample_counts
    return counts[0] >= MIN_COVERAGE * counts[1] or tuning.channel in (SOLAR, RAIN)


@kernel
def _get_rival_excess(farm: FarmView, state: StationState, position: int) -> float:
    """Return the `excess` of the sensor at `position`, or -inf if it has no recent score or an old finding."""
    index = locate_state(farm, position)
    if index < 0:
        return -math.inf
    rival = farm.states[index]
    if (
        farm.watches[farm.first_slot + position].open_mask
        and state.history.block_number - rival.opened_block > BLAME_BLOCKS
    ):
        return -math.inf
    is_recent = abs(rival.history.block_number - state.history.block_number) <= MAX_BLOCK_LAG
    return rival.excess if is_recent and _is_warm(rival) else -math.inf


@kernel
def _is_at_fault(farm: FarmView, state: StationState, tuning: StationTuning) -> bool:
    """A fault raises the scores of the sensors that refer to it, so only the highest opens a finding. A high score
    that another sensor of the same quantity shares is weather.
    """
    for position in tuning.references:
        if _get_rival_excess(farm, state, position) > state.excess:
            return False
    for position in tuning.peers:  # noqa: SIM110 (numba does not compile `all` of a generator)
        if _get_rival_excess(farm, state, position) > PEER_MARGIN:
            return False
    return True


@kernel
def _get_levels(history: History, index: int) -> tuple[float, float, float, float]:
    signals = history.signals
    mean, maximum = signals[MEAN].ewmas[index] * 1.0, signals[MAXIMUM].ewmas[index] * 1.0
    return mean, maximum, signals[RANGE].ewmas[index] * 1.0, signals[ROUGHNESS].ewmas[index] * 1.0


@kernel
def _estimate_onset(state: StationState, channel: int) -> None:
    """Set `since_s` and `step` from a large jump near the estimated onset, or else `since_s` from the estimate."""
    history = state.history
    age_days = min(ONSET_MARGIN * math.exp(state.outputs[LOG_AGE]), history.age_days)
    since_s, jump_s = history.block_number * BLOCK_H * HOUR_S - age_days * DAY_S, history.jump_hour * HOUR_S
    is_step = abs(history.jump_size) >= MIN_STEPS[channel] and jump_s >= since_s - DAY_S
    state.since_s, state.step = jump_s if is_step else since_s, history.jump_size if is_step else 0.0


@kernel
def _describe_fault(batch: Batch, message: Message, slot: int, state: StationState) -> None:
    """Open the finding, or restate it if it is open."""
    history, strongest = state.history, FIRST_SYMPTOM_LOGIT
    for output in range(FIRST_SYMPTOM_LOGIT, OUTPUT_COUNT):
        strongest = output if state.outputs[output] > state.outputs[strongest] else strongest
    figures = float(strongest - FIRST_SYMPTOM_LOGIT), history.origin * 1.0, state.step * 1.0, 0.0
    if is_open(batch, slot, INCONSISTENT):
        restate_finding(batch, message, slot, INCONSISTENT, state.since_s, figures)
    else:
        open_finding(batch, message, slot, INCONSISTENT, state.since_s, figures)
    is_new = message.time_s - state.since_s < NEW_FAULT_S
    add_figures(batch, message, slot, INCONSISTENT, _get_levels(history, FAST if is_new else MEDIUM))
    add_figures(batch, message, slot, INCONSISTENT, _get_levels(history, BASELINE))


@kernel
def update_finding(
    batch: Batch, farm: FarmView, message: Message, slot: int, state: StationState, tuning: StationTuning
) -> None:
    number = state.history.block_number
    if is_open(batch, slot, INCONSISTENT):
        state.high_block = number if state.outputs[FAULT_LOGIT] >= CLOSE_LOGIT else state.high_block
        # A thermometer's offset is evident only near its step, and would hide a frost if its finding expired.
        state.is_confirmed |= tuning.channel == AIR and state.step != 0 and state.excess >= CONFIRM_MARGIN
        state.renewed_block = number if state.excess >= RENEW_MARGIN or state.is_confirmed else state.renewed_block
        if number - state.high_block >= CLOSE_BLOCKS or number - state.renewed_block >= EXPIRY_BLOCKS:
            close_finding(batch, message, slot, INCONSISTENT)
        elif number - state.opened_block == RESTATE_BLOCKS and state.excess >= 0:
            _describe_fault(batch, message, slot, state)
    elif state.excess >= 0 and _is_warm(state) and _has_whole_day(state, tuning) and _is_at_fault(farm, state, tuning):
        state.opened_block = state.high_block = state.renewed_block = number
        state.is_confirmed = False
        _estimate_onset(state, tuning.channel)
        _describe_fault(batch, message, slot, state)


@kernel
def close_superseded(batch: Batch, message: Message, hour: int) -> None:
    """Close the farm's findings on sensors that are silent, or whose readings another check rejects."""
    slots = batch.farms[message.farm]
    for slot in range(slots.first_slot, slots.end_slot):
        if batch.watches[slot].open_mask:
            state = batch.states[batch.watches[slot].place]
            # A gauge that omits its zeros is silent in every dry spell.
            timeout_h = GAUGE_SUPERSEDED_H if batch.tunings[batch.watches[slot].place].channel == RAIN else SUPERSEDED_H
            if hour - state.hours.latest_hour > timeout_h:
                close_finding(batch, message, slot, INCONSISTENT)
