"""Sunshine test: a thermometer that has begun to read above others on its feature by day, and not by night.

Such an error never lasts the 24 h that the peer test needs. The contrast is the difference from a peer in the warm
hours, minus that in the cool hours. Shields differ, so it is compared with its own slow EWMA.
"""

import math

from ... import DAY_S, HOUR_S, Batch, kernel
from ...api import Message
from ...stats.neighbours import get_state_index
from .records import NO_FAULT, PEER_DISAGREEMENT, SUN_HEATED, OffsetState, OffsetTuning

WARM_C = 1.0  # above the peer's daily mean; the cool hours are those below the mean
MAX_SKEW_S = HOUR_S / 4  # between two readings, since the air can warm by 3 °C an hour
# These count only the time in the warm hours, or in the cool ones.
FAST_WINDOW_S, SLOW_WINDOW_S, WARMUP_S, DEBOUNCE_S = 12 * HOUR_S, 10 * DAY_S, 36 * HOUR_S, 18 * HOUR_S
DEVIATION_FACTOR, HYSTERESIS_CLEAR_RATIO = 3.0, 0.4


@kernel
def _update_contrast(state: OffsetState, peer: OffsetState, index: int, tolerance_c: float) -> tuple[float, float]:
    """Return the contrast's excess over its usual value, and its limit. Both are NaN outside the warm hours."""
    contrast, elapsed_s = state.sunshine.contrasts[index], state.check_interval_s
    difference_c, anomaly_c = state.value - peer.value, peer.value - peer.level_ewma
    rate = min(elapsed_s / FAST_WINDOW_S, 1.0)
    if contrast.window_s == 0:
        contrast.warm_ewma_c = contrast.cool_ewma_c = difference_c
    if anomaly_c < 0:
        contrast.cool_ewma_c += (difference_c - contrast.cool_ewma_c) * rate
    if anomaly_c < WARM_C:
        return math.nan, math.nan
    contrast.warm_ewma_c += (difference_c - contrast.warm_ewma_c) * rate
    excess_c = contrast.warm_ewma_c - contrast.cool_ewma_c - contrast.usual_c
    limit_c = tolerance_c + DEVIATION_FACTOR * contrast.deviation_c
    if contrast.window_s < WARMUP_S or (state.sunshine.diagnosis.cause == NO_FAULT and excess_c < limit_c / 2):
        contrast.window_s = min(contrast.window_s + elapsed_s, SLOW_WINDOW_S)
        contrast.usual_c += excess_c * elapsed_s / contrast.window_s
        contrast.deviation_c += (abs(excess_c) - contrast.deviation_c) * elapsed_s / contrast.window_s
        contrast.usual_warm_c += (contrast.warm_ewma_c - contrast.usual_warm_c) * elapsed_s / contrast.window_s
    excess_c = min(excess_c, contrast.warm_ewma_c - contrast.usual_warm_c)  # colder nights are a frost hollow
    return (excess_c, limit_c) if contrast.window_s >= WARMUP_S else (math.nan, math.nan)


@kernel
def check_sunshine(batch: Batch, message: Message, state: OffsetState, tuning: OffsetTuning) -> None:
    """Update `state.sunshine.diagnosis` from the latest reading, with debouncing and hysteresis."""
    test, diagnosis = state.sunshine, state.sunshine.diagnosis
    valid_peer_count, is_complete, min_ratio, size_c, position = 0, True, math.inf, 0.0, 0
    for index in range(tuning.sunshine_peer_count):
        state_index = get_state_index(batch, message, tuning.peers[index])
        if state_index < 0:
            continue
        peer = batch.states[state_index]
        if peer.is_initialized and not peer.is_suspect and abs(state.time_s - peer.time_s) <= MAX_SKEW_S:
            excess_c, limit_c = _update_contrast(state, peer, index, tuning.tolerance)
            valid_peer_count, is_complete = valid_peer_count + 1, is_complete and not math.isnan(excess_c)
            if excess_c / limit_c < min_ratio:
                min_ratio, size_c, position = excess_c / limit_c, excess_c, tuning.peers[index]
    if not (valid_peer_count and is_complete):
        return
    is_open = diagnosis.cause != NO_FAULT
    if not is_open and (min_ratio < HYSTERESIS_CLEAR_RATIO or diagnosis.since_s == 0):
        diagnosis.since_s = message.time_s
    is_changing = min_ratio < HYSTERESIS_CLEAR_RATIO if is_open else min_ratio >= 1
    step_s = state.check_interval_s if is_changing else -state.check_interval_s
    test.debounce_s = max(test.debounce_s + step_s, 0.0)
    if test.debounce_s >= (3 * DEBOUNCE_S if is_open else DEBOUNCE_S):  # a few overcast days are no repair
        # A single peer may be the faulty one, by responding too little.
        diagnosis.cause = NO_FAULT if is_open else SUN_HEATED if valid_peer_count > 1 else PEER_DISAGREEMENT
        diagnosis.size, test.debounce_s = size_c, 0.0
        state.peer_position = position if diagnosis.cause == PEER_DISAGREEMENT else state.peer_position
