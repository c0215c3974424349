"""A linear score of how much a moisture probe should have changed during a run of identical readings.

A healthy deep probe repeats one value for a week or two several times a year, so duration alone is insufficient. The
score combines the probe's change rate before the run, the rain since, and its peers' changes. Moist or cool soil
transmits rain that dry, warm soil retains near the surface, and moist soil keeps draining.

The weights were fitted to two years of 24 prairie probes (Kansas State University, Konza Prairie). A score of 1 opens
a finding.
"""

from ... import DAY_S, Batch, kernel
from ...api import Message
from ...stats.neighbours import NO_SENSOR, get_state_index
from .records import SoilState, SoilTuning, StuckState

RATE_WEIGHT, MOIST_RATE_WEIGHT = 0.155, 0.42  # per change a day
RAIN_WEIGHT, MOIST_RAIN_WEIGHT, COOL_RAIN_WEIGHT = 0.005, 0.018, 0.052  # per mm
COOL_C, WARM_C, DEFAULT_SOIL_C = 10.0, 25.0, 17.0
PEER_WEIGHT, MAX_PEER_CHANGE = 60.0, 0.02  # per m3/m3, and in m3/m3
SELF_WEIGHT = 0.85  # of the other terms, when there is a peer term
DEPTH_WEIGHT_M = 0.033  # divided by the probe's depth
FITTED_DEPTH_M = 0.5  # below this, soil changes too slowly for the weights; the score falls with the square of depth
FITTED_RESOLUTION = 0.001  # m3/m3; a coarser probe needs proportionally more evidence
MOIST_FRACTION = 0.4  # of the probe's observed range, where moistness saturates at 1
INFILTRATION_S, EVAPORATION_S = DAY_S / 2, 5 * DAY_S  # time constants
DRY_MOISTNESS, WETTING_FRONT_MM = 0.25, 5.0  # the latter is rain that has not yet infiltrated
FULL_WEIGHT_S = 5 * DAY_S  # a shorter run scales the score by the fourth power of its fraction of this
SHALLOW_M = 0.16
SHALLOW_STALL, DEEP_STALL = (4.0, 6.0), (7.0, 12.0)  # a multiple of the longest run, and a count of missed changes
ROOT_ZONE_M, MAX_FIRST_RUN_S, SOAKING_MM = 0.3, 14 * DAY_S, 8.0  # for a probe that has never changed
FROZEN_C, FROZEN_WEIGHT = 0.5, 0.3


@kernel
def start_soil_run(soil: SoilState, value: float) -> None:
    soil.minimum = min(soil.minimum, value) if soil.maximum > 0 else value
    soil.maximum, soil.is_tracking = max(soil.maximum, value), False


@kernel
def _measure_peer_change(batch: Batch, message: Message, soil: SoilState, tuning: SoilTuning) -> float:
    """Return the smaller of the two peers' changes during the run, so that one faulty peer has no effect."""
    min_change = MAX_PEER_CHANGE
    for index in range(2):
        state_index = get_state_index(batch, message, tuning.peers[index])
        value = batch.states[state_index].value if state_index >= 0 else 0.0
        if not soil.is_tracking or soil.peer_baselines[index] == 0:
            soil.peer_baselines[index] = value
        min_change = min(min_change, abs(value - soil.peer_baselines[index]))
    return min_change


@kernel
def _has_stalled(state: StuckState, tuning: SoilTuning) -> bool:
    """Return whether soil that dried steadily, with no long runs, has been constant for at least two days."""
    max_run_factor, missed_changes = SHALLOW_STALL if tuning.depth_m <= SHALLOW_M else DEEP_STALL
    is_long = state.run_s >= max(2 * DAY_S, max_run_factor * state.max_run_s)
    return is_long and state.run_s * state.changes_per_s >= missed_changes


@kernel
def _has_never_responded(state: StuckState, tuning: SoilTuning) -> bool:
    """Return whether a probe with no change rate to score has been constant through a storm, or for weeks."""
    soil = state.soil
    if soil.minimum != soil.maximum or tuning.depth_m > ROOT_ZONE_M:
        return False
    is_soaked = tuning.depth_m <= SHALLOW_M and soil.rain_mm - soil.infiltrating_mm >= SOAKING_MM
    return state.run_s >= (FULL_WEIGHT_S if is_soaked else MAX_FIRST_RUN_S)


@kernel
def check_soil_run(batch: Batch, message: Message, state: StuckState, tuning: SoilTuning, elapsed_s: float) -> bool:
    """Advance `state.soil` by `elapsed_s`, and return whether the probe is stuck."""
    soil, farm_rain_mm = state.soil, batch.farm_states[message.farm].rain_mm
    if not soil.is_tracking:
        soil.farm_rain_mm, soil.rain_mm, soil.infiltrating_mm = farm_rain_mm, 0.0, 0.0
    new_rain_mm = farm_rain_mm - soil.farm_rain_mm
    soil.rain_mm = (soil.rain_mm + new_rain_mm) * max(1 - elapsed_s * (1 / EVAPORATION_S), 0.0)
    soil.infiltrating_mm = (soil.infiltrating_mm + new_rain_mm) * max(1 - elapsed_s * (1 / INFILTRATION_S), 0.0)
    peer_change = _measure_peer_change(batch, message, soil, tuning)
    soil.farm_rain_mm, soil.is_tracking = farm_rain_mm, True

    index = get_state_index(batch, message, tuning.thermometer)
    soil_c = batch.states[index].value if index >= 0 and batch.states[index].is_initialized else DEFAULT_SOIL_C
    coolness = min(max((WARM_C - soil_c) * (1 / (WARM_C - COOL_C)), 0.0), 1.0)
    moist_range = MOIST_FRACTION * (soil.maximum - soil.minimum) + FITTED_RESOLUTION
    moistness = min((state.value - soil.minimum) / moist_range, 1.0)
    rate_score = (RATE_WEIGHT + MOIST_RATE_WEIGHT * moistness) * state.changes_per_s * DAY_S
    rain_weight = RAIN_WEIGHT + MOIST_RAIN_WEIGHT * moistness + COOL_RAIN_WEIGHT * coolness
    rain_score = rain_weight * (soil.rain_mm - soil.infiltrating_mm)
    sensitivity = FITTED_RESOLUTION / max(state.resolution, FITTED_RESOLUTION)
    score = rate_score + sensitivity * (rain_score + DEPTH_WEIGHT_M / tuning.depth_m)
    if tuning.peers[1] != NO_SENSOR:
        score = SELF_WEIGHT * score + sensitivity * PEER_WEIGHT * peer_change
    score *= min(FITTED_DEPTH_M / tuning.depth_m, 1.0) ** 2
    if soil_c < FROZEN_C:
        score *= FROZEN_WEIGHT
    elif _has_stalled(state, tuning) or _has_never_responded(state, tuning):
        return True
    if tuning.depth_m > SHALLOW_M and moistness < DRY_MOISTNESS and soil.infiltrating_mm > WETTING_FRONT_MM:
        return False  # a wetting front is slow in dry soil, and reaches one probe hours before the next
    return score * min(state.run_s * (1 / FULL_WEIGHT_S), 1.0) ** 4 >= 1
