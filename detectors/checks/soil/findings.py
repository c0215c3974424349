"""Opens, restates and closes a probe's finding from the network's outputs."""

import math

import numpy as np

from ... import DAY_S, HOUR_S, Batch, Quality, kernel
from ...api import LOOK_BACK_S, Figures, Message, close_finding, is_open, open_finding, restate_finding, revise
from ...learned.blocks import BLOCK_COUNT, BLOCK_H, STALE_H
from ...stats.neighbours import get_state_index
from .physics import (
    JUMP_MEMORY_S,
    MIN_CONFIRMED_FALL,
    RAMP_BLOCKS,
    SATURATED_LEVEL,
    compare_twins,
    is_water_movement,
    track_ramp,
)
from .records import (
    DAMPING_LOGIT,
    ERROR,
    ERROR_UNIT,
    FAULT_LOGIT,
    FIRST_PEER,
    GAUGE,
    LOG_AGE,
    PEER_COUNT,
    STEP_LOGIT,
    SoilState,
    SoilTuning,
)

BIAS, DRIFT = range(2)
# Margins are in log-odds, relative to the opening threshold.
CLOSE_MARGIN, CONFIRM_MARGIN, FLAGGED_PEER_MARGIN = -2.0, 2.5, 0.7
LOST_GAUGE_MARGIN, LOST_GAUGE_BLOCKS = 1.0, 80  # while the rain history lacks a clogged or silent gauge's readings
DAMPING_MARGIN = -0.7  # a healthy lone probe is mistaken for a damped one less often than for other faults
TWIN_MARGINS = (0.0, 2.0, -5.0)  # by `compare_twins`; the training sites have few probes that track so closely


JUMP_TOLERANCE = 0.3  # a jump reverses a step if it matches within this fraction
RISE_DELAY_S, RISE_BLOCKS = 16 * HOUR_S, 4  # a wetting starts to drain within this time


MIN_ERROR = 0.01  # in m3/m3; a smaller one is within any probe's accuracy
MAX_STEP_AGE_S = 7 * DAY_S  # an error that took longer to show is reported as a drift
RESTATE_RATIO = 1.5
ONSET_MARGIN = 1.3  # multiplies a drift's estimated age
CLOSE_BLOCKS = 3  # one low score may be a peer's gap
RECOVERY_BLOCKS = 8  # a score that falls this soon after an opposite jump shows a repair
INHERITED_DAYS = 14  # how long an unconfirmed finding lasts if it is older than the probe's history


@kernel
def _track_gauge(batch: Batch, message: Message, state: SoilState, tuning: SoilTuning) -> None:
    state.gauge_countdown = max(state.gauge_countdown - 1, 0)
    index = get_state_index(batch, message, tuning.references[GAUGE])
    if index >= 0:
        gauge = batch.states[index].blocks
        if gauge.is_initialized and state.blocks.latest_hour - gauge.latest_hour >= STALE_H:
            state.gauge_countdown = LOST_GAUGE_BLOCKS


@kernel
def _compute_context_margin(batch: Batch, message: Message, state: SoilState, tuning: SoilTuning) -> float:
    """Return the extra log-odds that a finding needs. A fault raises its peers' scores too, so the highest wins."""
    margin = LOST_GAUGE_MARGIN if state.gauge_countdown else 0.0
    for position in tuning.references[FIRST_PEER:]:
        index = get_state_index(batch, message, position)
        if index >= 0:
            peer = batch.states[index]
            is_current = abs(peer.history.block_number - state.history.block_number) <= 2
            if batch.watches[batch.farms[message.farm].first_slot + position].open_mask:
                margin = max(margin, FLAGGED_PEER_MARGIN)
            elif is_current and peer.outputs[FAULT_LOGIT] > state.outputs[FAULT_LOGIT]:
                return math.inf
    return margin


@kernel
def _build_figures(state: SoilState) -> Figures:
    return state.fault.offset * 1.0, state.peer_count * 1.0, state.outputs[DAMPING_LOGIT] * 1.0, 0.0


@kernel
def _clear_hidden_state(state: SoilState) -> None:
    for index in range(len(state.hidden)):
        state.hidden[index] = 0


@kernel
def _open_fault(batch: Batch, message: Message, slot: int, check: int, state: SoilState, tuning: SoilTuning) -> None:
    fault, offset = state.fault, state.outputs[ERROR] * ERROR_UNIT
    age_s = min(math.exp(state.outputs[LOG_AGE]), state.history.age_days) * DAY_S
    since_s, jump = message.time_s - ONSET_MARGIN * age_s - 6 * HOUR_S, state.jumps[int(offset > 0)]
    is_measured = check == BIAS and abs(jump.size) >= 0.5 * abs(offset) and jump.time_s >= since_s - age_s - DAY_S
    ramp_count = state.ramp_count if offset > 0 else -state.ramp_count
    if abs(offset) < MIN_ERROR:
        return
    if is_measured and is_water_movement(jump, state.history, message.time_s):
        if jump.size < 0:  # the network would go on reporting the fall
            _clear_hidden_state(state)
        return
    if is_measured:
        since_s, offset = jump.time_s, jump.size * 1.0
        state.is_rise_pending = offset >= tuning.min_step and message.time_s - since_s < RISE_DELAY_S
    elif ramp_count == RAMP_BLOCKS:
        check, since_s = DRIFT, min(since_s, message.time_s - (RAMP_BLOCKS + 1) * BLOCK_H * HOUR_S)
    elif offset > 0 and state.high_count < RISE_BLOCKS:
        return
    if check == BIAS and (
        abs(offset) < tuning.min_step or state.is_rise_pending or (ramp_count > 0 and not is_measured)
    ):
        return
    if not is_measured and age_s > MAX_STEP_AGE_S:
        check = DRIFT
    fault.since_s, fault.offset, fault.is_measured, fault.low_count = since_s, offset, is_measured, 0
    is_abrupt = is_measured and not state.blocks.sparse_count  # over six hours, soil can freeze or drain as much
    fault.is_confirmed = is_abrupt and offset <= -MIN_CONFIRMED_FALL and jump.level - offset < SATURATED_LEVEL
    fault.recovery_level = state.history.extremes[2, 0] if offset < 0 else -state.history.extremes[2, 1]
    open_finding(batch, message, slot, check, since_s, _build_figures(state))
    if batch.watches[slot].open_mask:
        revise(batch, message, slot, max(since_s, message.time_s - LOOK_BACK_S), message.time_s, Quality.SUSPECT)


@kernel
def _flag_reverted_rise(batch: Batch, message: Message, slot: int, state: SoilState) -> None:
    """Flag the readings of an upward step that ended before its finding was due."""
    fall, rise = state.jumps[0], state.jumps[1]
    if state.is_rise_pending and fall.time_s > rise.time_s and abs(fall.size / rise.size + 1) <= JUMP_TOLERANCE:
        revise(batch, message, slot, rise.time_s, fall.time_s - 1e-3, Quality.SUSPECT)
    state.is_rise_pending = False


@kernel
def reset_history(state: SoilState) -> None:
    state.history.age_days = state.outputs[FAULT_LOGIT] = 0.0
    _clear_hidden_state(state)
    for index in range(BLOCK_COUNT):
        state.blocks.ring[index].sample_count *= index == state.blocks.head
    for index in range(PEER_COUNT):
        state.history.pairs[index].age_days = 0.0


@kernel
def _has_recovered(state: SoilState, time_s: float, excess: float) -> bool:
    """`excess` is the score minus the opening threshold."""
    fault, jump = state.fault, state.jumps[int(state.fault.offset < 0)]
    is_inherited = fault.recovery_level == 0  # from a release that kept no such history
    is_opposite = state.outputs[ERROR] * fault.offset < 0
    has_jumped = abs(jump.size) >= 0.5 * abs(fault.offset) and time_s - jump.time_s < JUMP_MEMORY_S
    if (is_inherited or fault.low_count > RECOVERY_BLOCKS) and is_opposite and excess >= CLOSE_MARGIN:
        if has_jumped:  # the history has absorbed the error, so its repair looks like a new fault
            reset_history(state)
        return has_jumped
    if is_inherited:
        return not fault.is_confirmed and state.history.age_days >= INHERITED_DAYS and excess < CLOSE_MARGIN
    fault.low_count = min(fault.low_count + 1, 255) if excess < CLOSE_MARGIN else 0
    is_reversed = not fault.is_measured or abs(jump.size / fault.offset + 1) <= JUMP_TOLERANCE
    is_repaired = has_jumped and is_reversed and fault.low_count <= RECOVERY_BLOCKS
    is_refuted = (state.history.last - fault.recovery_level) * fault.offset < 0
    has_faded = fault.low_count >= CLOSE_BLOCKS and not fault.is_confirmed
    return has_faded or (fault.low_count > 0 and (is_repaired or is_refuted))


@kernel
def update_finding(
    batch: Batch, message: Message, slot: int, state: SoilState, tuning: SoilTuning, thresholds: np.ndarray
) -> None:
    """`thresholds` holds those of bias and drift without peers, and then with them."""
    fault, score, offset = state.fault, state.outputs[FAULT_LOGIT], state.outputs[ERROR] * ERROR_UNIT
    open_mask = batch.watches[slot].open_mask
    is_drift = is_open(batch, slot, DRIFT) if open_mask else state.outputs[STEP_LOGIT] <= 0
    check = DRIFT if is_drift else BIAS
    excess = score - thresholds[2 * min(state.peer_count, 1) + check] - is_drift * math.log(tuning.caution)
    track_ramp(state)
    _track_gauge(batch, message, state, tuning)
    is_confirmed = excess >= CONFIRM_MARGIN and state.outputs[DAMPING_LOGIT] < 0
    excess -= DAMPING_MARGIN * (state.outputs[DAMPING_LOGIT] > 0 and not state.peer_count)
    excess -= TWIN_MARGINS[compare_twins(state.history, tuning)]
    if not open_mask:
        _flag_reverted_rise(batch, message, slot, state)
        state.high_count = min(state.high_count + 1, RISE_BLOCKS) if excess >= 0 else 0
        if excess >= 0 and excess >= _compute_context_margin(batch, message, state, tuning):
            _open_fault(batch, message, slot, check, state, tuning)
    elif _has_recovered(state, message.time_s, excess):
        close_finding(batch, message, slot, check)
    elif excess >= 0 and not fault.is_measured and offset / fault.offset >= RESTATE_RATIO:
        fault.offset = offset
        restate_finding(batch, message, slot, check, fault.since_s, _build_figures(state))
    fault.is_confirmed |= is_confirmed
