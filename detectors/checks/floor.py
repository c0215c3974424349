"""Floor: a thermometer that never reads below one value, as when a decoder clamps at zero.

Real minima differ from night to night. A floor is the same exact value in long runs on separate nights, with no lower
reading between them. Readings above the floor are true, so only those at it are flagged.
"""

from typing import Protocol, override

from ...pipeline.model.quantities import QUANTITY_SPECS
from ...pipeline.structs import Float32, UInt32, to_dtype
from .. import DAY_S, HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Words, kernel
from ..api import Message, close_finding, grade, is_open, open_finding, revise
from ..stats.change_limits import estimate_resolution, get_resolution_ratio

FLOOR = 0
NOMINAL_RESOLUTION_C = QUANTITY_SPECS[Quantity.AIR_TEMPERATURE].resolution
MIN_RUN_S, MIN_TOTAL_S, MIN_REPEATS = 1.9 * HOUR_S, 6.9 * HOUR_S, 2  # the times are scaled up for a coarser sensor
MAX_GAP_S = 3 * HOUR_S  # a longer gap between readings ends a run
MIN_SEPARATION_S = 16 * HOUR_S  # between the starts of the first run and the confirming one
CANDIDATE_TTL_S, CLEAR_AFTER_S = 7 * DAY_S, 21 * DAY_S  # without a long run at the floor


class FloorState(Protocol):
    time_s: float  # time_s to has_fallen describe the current run of identical readings
    value: float
    run_start_s: float
    repeats: UInt32
    has_fallen: bool  # to the run's value
    resolution: Float32
    total_s: Float32  # of the long runs at the candidate floor; 0 with no candidate
    floor_c: float
    since_s: float
    last_s: float  # of the last long run at the floor


@kernel
def _record_long_run(batch: Batch, message: Message, slot: int, state: FloorState, ratio: float) -> None:
    """Count the current run towards the candidate floor, or make it the candidate."""
    if state.total_s > 0 and state.value != state.floor_c:
        if is_open(batch, slot, FLOOR) or message.time_s - state.last_s < CANDIDATE_TTL_S:
            return
        state.total_s = 0.0
    if state.total_s == 0:
        state.floor_c, state.since_s, state.last_s = state.value, state.run_start_s, state.run_start_s
    state.total_s += message.time_s - max(state.last_s, state.run_start_s)
    state.last_s = message.time_s
    is_recurrence = state.run_start_s - state.since_s >= MIN_SEPARATION_S
    if is_recurrence and state.total_s >= MIN_TOTAL_S * ratio and not is_open(batch, slot, FLOOR):
        open_finding(batch, message, slot, FLOOR, state.since_s, (state.floor_c, 0.0, 0.0, 0.0))
        revise(batch, message, slot, state.run_start_s, message.time_s, Quality.BAD)


@kernel
def _process_reading(batch: Batch, message: Message, row: int, state: FloorState) -> None:
    slot, value, time_s = batch.slots[row], batch.values[row], message.time_s
    if value != state.value or time_s - state.time_s > MAX_GAP_S:
        if state.time_s != 0:
            state.resolution = estimate_resolution(state.resolution, abs(value - state.value))
        state.has_fallen, state.value, state.run_start_s, state.repeats = value < state.value, value, time_s, 0
    else:
        state.repeats += 1
        ratio = get_resolution_ratio(state.resolution, NOMINAL_RESOLUTION_C)
        if state.has_fallen and state.repeats >= MIN_REPEATS and time_s - state.run_start_s >= MIN_RUN_S * ratio:
            _record_long_run(batch, message, slot, state, ratio)
    state.time_s = time_s
    if value < state.floor_c:
        state.total_s = 0.0
    if is_open(batch, slot, FLOOR):
        if value == state.floor_c:
            grade(batch, row, Quality.BAD)
        elif value < state.floor_c or time_s - state.last_s >= CLEAR_AFTER_S:
            close_finding(batch, message, slot, FLOOR)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot = batch.slots[row]
            state_index = batch.watches[slot].place
            if state_index >= 0 and batch.qualities[row] < Quality.SUSPECT.value and not batch.sensors[slot].regulated:
                _process_reading(batch, message, row, batch.states[state_index])


class Floor(Detector):
    name = "floor"
    order = 25  # before `stuck`, which would otherwise report each night
    checks = (Check("floor"),)
    quantities = frozenset({Quantity.AIR_TEMPERATURE})
    grades = False
    state = to_dtype(FloorState)
    scan = staticmethod(scan_batch)

    @override
    def describe(self, alarm: Alarm) -> Words:
        floor_c, since = alarm.figures[0], alarm.local(alarm.since_s)
        message = f"has stopped at exactly {alarm.amount(floor_c)} on separate nights since {since}"
        return Words(f"{message}, and never reads lower: the air may be colder", {"value": floor_c})


DETECTOR = Floor()
