"""Direct measurements that date, size and qualify what the network detects. Moisture is in m3/m3."""

import math

from ... import DAY_S, kernel
from ...learned.blocks import STALE_H
from ...stats.hourly import to_epoch_hour
from .records import PEER_COUNT, History, Jump, SoilState, SoilTuning

MIN_JUMP, JUMP_MEMORY_S = 0.008, 4 * DAY_S
MIN_CONFIRMED_FALL = 0.03  # soil cannot lose this much between two readings
DRAINED_FRACTION = 0.25  # of a rise in its first day; a loss that is faster shows a wetting
SATURATED_LEVEL = 0.4
MIN_RAMP_CHANGE, RAMP_BLOCKS = 0.006, 5  # an error that grows this much a block, for this long, is a drift
FLOOD_RANGE, FLOOD_TOLERANCE = 0.15, 0.02  # a flooded probe is this far above its minimum, and this near its maximum
MAX_COLOCATED_RATIO = 0.1  # the logarithm of the depth ratio
MAX_TRACKING_SIGMA, MIN_DIVERGENCE, MIN_TRACKING_DAYS = 0.005, 0.02, 10
UNKNOWN, AGREES, DIVERGED = range(3)
MAX_DRY_RISE = 0.0005  # per block, as a six-day mean


@kernel
def track_jumps(state: SoilState, time_s: float, value: float) -> None:
    change = value - state.previous_value
    is_consecutive = state.blocks.is_initialized and to_epoch_hour(time_s) - state.blocks.latest_hour < STALE_H
    if abs(change) >= MIN_JUMP and is_consecutive:
        jump = state.jumps[int(change > 0)]
        if abs(change) >= abs(jump.size) * (1 - (time_s - jump.time_s) / JUMP_MEMORY_S):
            jump.time_s, jump.size, jump.level = time_s, change, value


@kernel
def track_ramp(state: SoilState) -> None:
    change, state.ramp_level = state.history.last - state.ramp_level, state.history.last
    direction = int(change >= MIN_RAMP_CHANGE) - int(change <= -MIN_RAMP_CHANGE)
    count = state.ramp_count + direction if direction * state.ramp_count > 0 else direction
    state.ramp_count = min(max(count, -RAMP_BLOCKS), RAMP_BLOCKS)


@kernel
def is_flooded(history: History, level: float) -> bool:
    """Return whether `level` is the saturation plateau that the probe has reached before."""
    maximum, minimum = history.extremes[2, 0], -history.extremes[2, 1]
    return (
        level >= max(SATURATED_LEVEL, minimum + FLOOD_RANGE)
        and -FLOOD_TOLERANCE <= level - maximum <= FLOOD_TOLERANCE / 2
    )


@kernel
def is_water_movement(jump: Jump, history: History, time_s: float) -> bool:
    """Return whether `jump` is a rise that drains, a small fall from saturation, or the end of a flood."""
    if jump.size > 0:
        days = max((time_s - jump.time_s) / DAY_S, 1.0)
        return jump.level - history.last > DRAINED_FRACTION * jump.size * math.sqrt(days)
    before = jump.level - jump.size
    return is_flooded(history, before) or (before >= SATURATED_LEVEL and jump.size > -MIN_CONFIRMED_FALL)


@kernel
def compare_twins(history: History, tuning: SoilTuning) -> int:
    """Return whether the probe agrees with a colocated one that it tracked closely, or has left it in dry weather."""
    result = UNKNOWN
    for index in range(PEER_COUNT):
        pair = history.pairs[index]
        is_colocated = tuning.peer_shares_feature[index] and abs(tuning.peer_depth_ratios[index]) <= MAX_COLOCATED_RATIO
        if is_colocated and pair.is_current and pair.age_days >= MIN_TRACKING_DAYS:
            moments = pair.moments[1]
            difference = moments[0] * 1.0 - moments[1]
            variance = moments[2] * 1.0 - 2 * moments[3] + moments[4] - difference * difference
            is_dry = history.rise_ewmas[0] < MAX_DRY_RISE and pair.last <= pair.level_ewmas[1]
            distance = abs(history.last - pair.last - difference) if variance < MAX_TRACKING_SIGMA**2 else math.nan
            if is_dry and distance >= MIN_DIVERGENCE:
                return DIVERGED
            if distance < MAX_TRACKING_SIGMA:
                result = AGREES
    return result
