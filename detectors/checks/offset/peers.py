"""Peer test: a sensor whose difference from others of its quantity has changed.

Healthy sensors differ, so each tracks a fast and a slow EWMA of its difference from up to three peers, and an EWMA of
the deviation from the fast one. A sensor is faulty if it diverges from all its peers in the same direction for 24 h.
Sun, shade and frost hollows vary with the hour, and do not persist that long. Weather separates stations
for longer, so peers that are all on other features have a slower filter.
"""

import math

from ... import DAY_S, HOUR_S, Batch, Quantity, kernel
from ...api import Message
from ...stats.neighbours import get_state_index
from .records import (
    NO_FAULT,
    PEER_BIAS,
    PEER_COUNT,
    PEER_DISAGREEMENT,
    PEER_DRIFT,
    OffsetState,
    OffsetTuning,
    PeerFilter,
)

# These quantities are compared by relative difference, and only while the pair's mean exceeds this value.
MIN_RELATIVE_MEAN = {Quantity.WIND_SPEED: 1.5, Quantity.SOLAR_RADIATION: 100.0}
SLOW_WINDOW_S, WARMUP_S = 45 * DAY_S, 36 * HOUR_S
LOCAL_FILTER = PeerFilter(4 * HOUR_S, 4.0, DAY_S)
# Stations differ by degrees from hour to hour, and for up to two days under a cold-air pool or a stalled front.
NETWORK_FILTER = PeerFilter(12 * HOUR_S, 1.0, 4 * DAY_S)
STATION_PAIR_FILTER = PeerFilter(DAY_S, 2.0, 4 * DAY_S)  # no second peer has to confirm the divergence
MIN_VANE_WIND_M_S = 2.0  # in lighter air, each vane follows its own slope
DIVERGING_RATIO, HYSTERESIS_CLEAR_RATIO = 0.5, 0.5  # fractions of the limit
DIVERGING_WEIGHT = 0.25  # slows the EWMAs above DIVERGING_RATIO, so that they do not absorb a drift
DEBOUNCE_CHECKS, CLEAR_AFTER_S = 4, 12 * HOUR_S
MAX_BIAS_RISE_WINDOWS = 3  # of the fast EWMA; a slower divergence is a drift


@kernel
def _wrap_difference(difference: float, tuning: OffsetTuning) -> float:
    """Reduce a difference of directions to the range from -180 to 180 degrees, and leave any other unchanged."""
    return (difference + 180) % 360 - 180 if tuning.is_circular else difference


@kernel
def _compute_difference(state: OffsetState, peer: OffsetState, tuning: OffsetTuning) -> float:
    """Return the absolute or relative difference from `peer`, or NaN if the readings are not comparable."""
    if not peer.is_initialized or peer.is_suspect or abs(state.time_s - peer.time_s) > HOUR_S:
        return math.nan
    if tuning.min_relative_mean == 0:
        return state.value - peer.value
    mean = (state.value + peer.value) / 2
    return (state.value - peer.value) / mean if mean > tuning.min_relative_mean else math.nan


@kernel
def _update_ewmas(batch: Batch, message: Message, state: OffsetState, tuning: OffsetTuning) -> tuple[int, float, int]:
    """Return the count of valid peers, the smallest divergence as a fraction of its limit, and that peer's index."""
    peers, elapsed_s = state.peers, state.check_interval_s
    fast, slow, window_s = peers.difference_fast_ewma, peers.difference_slow_ewma, peers.window_s
    valid_peer_count, min_ratio, min_index = 0, math.inf, 0
    for index in range(PEER_COUNT):
        state_index = get_state_index(batch, message, tuning.peers[index])
        difference = _compute_difference(state, batch.states[state_index], tuning) if state_index >= 0 else math.nan
        if math.isnan(difference):
            continue
        replaced_s = batch.sensors[batch.farms[message.farm].first_slot + tuning.peers[index]].replaced_s
        if window_s[index] == 0 or replaced_s > state.last_check_s:
            fast[index], slow[index], peers.deviation_ewma[index], window_s[index] = difference, difference, 0, 0
        # A drift barely affects this, so it cannot widen its own limit.
        deviation = _wrap_difference(difference - fast[index], tuning)
        fast[index] += deviation * min(elapsed_s / tuning.peer_filter.fast_window_s, 1.0)
        divergence = _wrap_difference(fast[index] - slow[index], tuning)
        ratio = divergence / (tuning.tolerance + tuning.peer_filter.deviation_factor * peers.deviation_ewma[index])
        is_warmed_up = window_s[index] >= WARMUP_S
        if peers.diagnosis.cause == NO_FAULT and (peers.debounce_s == 0 or not is_warmed_up):
            weight_s = elapsed_s * (DIVERGING_WEIGHT if is_warmed_up and abs(ratio) > DIVERGING_RATIO else 1.0)
            window_s[index] = min(window_s[index] + weight_s, SLOW_WINDOW_S)
            weight = weight_s / window_s[index]
            slow[index] += divergence * weight
            peers.deviation_ewma[index] += (abs(deviation) - peers.deviation_ewma[index]) * weight
        if is_warmed_up:
            # The peers disagree on the direction, which a vane that is half a turn out does not have.
            if valid_peer_count and ratio * min_ratio <= 0 and not (tuning.is_circular and abs(divergence) > 135):
                min_ratio = 0.0
            elif abs(ratio) < abs(min_ratio):
                min_ratio, min_index = ratio, index
            valid_peer_count += 1
    return valid_peer_count, abs(min_ratio), min_index


@kernel
def compare_with_peers(batch: Batch, message: Message, state: OffsetState, tuning: OffsetTuning) -> None:
    """Update `state.peers.diagnosis` from the latest reading, with debouncing and hysteresis."""
    peers, diagnosis, elapsed_s = state.peers, state.peers.diagnosis, state.check_interval_s
    wind_index = get_state_index(batch, message, tuning.anemometer)
    if wind_index >= 0 and batch.states[wind_index].value < MIN_VANE_WIND_M_S:
        return
    valid_peer_count, ratio, index = _update_ewmas(batch, message, state, tuning)
    if not valid_peer_count:
        return
    if diagnosis.cause != NO_FAULT:
        peers.debounce_s = peers.debounce_s + elapsed_s if ratio < HYSTERESIS_CLEAR_RATIO else 0.0
        if peers.debounce_s >= CLEAR_AFTER_S:
            diagnosis.cause, diagnosis.since_s, peers.debounce_s = NO_FAULT, message.time_s, 0.0
        return
    if ratio < DIVERGING_RATIO / 2 or diagnosis.since_s == 0:
        diagnosis.since_s, peers.rise_s = message.time_s, 0.0
    if ratio < (1.0 if peers.debounce_s == 0 else 0.8):
        peers.debounce_s, peers.rise_s = 0.0, peers.rise_s + elapsed_s
        return
    peers.debounce_s += elapsed_s
    if peers.debounce_s < max(tuning.peer_filter.debounce_s, DEBOUNCE_CHECKS * elapsed_s):
        return
    diagnosis.size = _wrap_difference(peers.difference_fast_ewma[index] - peers.difference_slow_ewma[index], tuning)
    peers.debounce_s, state.peer_position = 0.0, tuning.peers[index]
    is_abrupt = peers.rise_s <= max(MAX_BIAS_RISE_WINDOWS * tuning.peer_filter.fast_window_s, elapsed_s)
    diagnosis.cause = PEER_DISAGREEMENT if valid_peer_count == 1 else PEER_BIAS if is_abrupt else PEER_DRIFT
