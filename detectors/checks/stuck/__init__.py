"""Stuck: a run of identical readings that is too long for the sensor, for the conditions, or for a whole station.

Each sensor is compared with its own history: an EWMA of its change rate, and a decaying maximum of its run length.
A natural plateau (darkness, calm, saturated air, freezing water) has a much longer limit.
"""

import math
from typing import Annotated, override

from pydantic import Field

from ....pipeline.kernels import kernel
from ....pipeline.model.quantities import QUANTITY_SPECS
from ....pipeline.structs import to_dtype
from ... import DAY_S, HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words
from ...api import Message, close_finding, grade, open_finding
from ...sensor_index import SensorIndex
from ...stats.neighbours import find_colocated, find_nearest
from .console import check_console, is_anchor_stuck, is_station_stale, select_channels
from .exposure import check_exposure, select_reference
from .limits import RUN_LIMITS, is_on_plateau, resolve_limits
from .messages import describe_stuck
from .records import EXPOSED, LONG_RUN, PINNED, RENAMED_FIELDS, STUCK, StuckFarmState, StuckState, StuckTuning
from .runs import is_pinned, is_run_too_long, record_reading
from .soil_moisture import SHALLOW_M, check_soil_run

MIN_REPEATS = 6
MIN_SOIL_RUN_S = 12 * HOUR_S


@kernel
def _check_run(batch: Batch, message: Message, slot: int, state: StuckState, tuning: StuckTuning) -> None:
    quantity = batch.sensors[slot].quantity
    is_long = is_run_too_long(batch, message, quantity, state, tuning)
    if tuning.is_soil_moisture and state.run_s >= MIN_SOIL_RUN_S:
        is_long |= check_soil_run(batch, message, state, tuning.soil, state.run_s - state.checked_run_s)
    is_exposed = tuning.exposure_s < math.inf and check_exposure(batch, message, quantity, state, tuning)
    state.checked_run_s = state.run_s
    if is_pinned(quantity, state, tuning):
        cause, detail = PINNED, state.previous_value
    elif is_exposed or (is_long and state.repeats >= MIN_REPEATS):
        cause, detail = EXPOSED if is_exposed else LONG_RUN, state.soil.rain_mm * 1.0
    else:
        return
    state.is_stuck = True
    open_finding(batch, message, slot, STUCK, state.since_s, (state.value, state.changes_per_s * DAY_S, detail, cause))


@kernel
def _review_finding(batch: Batch, message: Message, row: int, state: StuckState) -> None:
    """Close the finding of a stuck sensor that has changed, was rejected, or whose console has recovered."""
    has_changed = batch.values[row] != state.value or batch.qualities[row] == Quality.BAD.value
    if has_changed or (state.anchor > 0 and not is_anchor_stuck(batch, message, state)):
        close_finding(batch, message, batch.slots[row], STUCK)
        state.is_initialized &= has_changed  # restarts a plateau that outlasts a stale console


@kernel
def _check_consoles(batch: Batch, message: Message) -> None:
    for row in range(message.first_row, message.end_row):
        slot = batch.slots[row]
        state_index = batch.watches[slot].place
        if state_index >= 0 and batch.tunings[state_index].hourly_change > 0:
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if state.run_s >= HOUR_S and not state.is_stuck:
                check_console(batch, message, slot, state, tuning)


@kernel
def scan_batch(batch: Batch) -> None:
    # A call that passes `batch` costs several times as much as a reading, so the common path makes none.
    for message in batch.messages:
        may_be_stale = False
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index, is_bad = batch.watches[slot].place, batch.qualities[row] == Quality.BAD.value
            if state_index < 0:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if tuning.gauge_weight > 0:
                batch.farm_states[message.farm].rain_mm += 0.0 if is_bad else value * tuning.gauge_weight
                if is_station_stale(batch, message, tuning):
                    grade(batch, row, Quality.SUSPECT, STUCK)
                continue
            if state.is_stuck:
                _review_finding(batch, message, row, state)
            if is_bad:
                state.is_initialized = state.is_stuck = False
            elif record_reading(state, tuning, message.time_s, value):
                _check_run(batch, message, slot, state, tuning)
                may_be_stale |= tuning.hourly_change > 0 and not is_on_plateau(value, tuning)
        if may_be_stale:  # after every channel's reading in this message is recorded
            _check_consoles(batch, message)


class StuckSettings(Settings):
    shortest_h: Annotated[float, Field(gt=0)] | None = None  # a shorter run is never a fault
    longest_h: Annotated[float, Field(gt=0)] | None = None  # a longer run is always a fault, even on a plateau


class Stuck(Detector):
    name = "stuck"
    order = 30
    checks = (Check("stuck", taints=Quality.BAD),)
    quantities = frozenset(RUN_LIMITS) | {Quantity.RAIN}
    witnesses = frozenset({Quantity.RAIN})
    settings = StuckSettings
    tuning = to_dtype(StuckTuning)
    state = to_dtype(StuckState)
    farm_state = to_dtype(StuckFarmState)
    renamed_fields = RENAMED_FIELDS
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: StuckSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        quantity, soil = sensor.quantity, (0, 0, 0.0)
        limits, first_check_s = resolve_limits(sensor, settings.shortest_h, settings.longest_h)
        if quantity == Quantity.SOIL_MOISTURE:
            peers = find_nearest(sensor, farm_sensors, Quantity.SOIL_MOISTURE, 2)
            thermometer = find_colocated(sensor, farm_sensors, Quantity.SOIL_TEMPERATURE)
            soil = peers, thermometer, max(sensor.depth_m or SHALLOW_M, 0.05)
        # A console derives its dew point from the humidity, so the two are not independent evidence.
        is_derived = quantity == Quantity.DEW_POINT and farm_sensors.find_positions(
            Quantity.RELATIVE_HUMIDITY, sensor.feature
        )
        return (
            first_check_s,
            *(
                hours * HOUR_S
                for hours in (limits.min_h, limits.max_h, limits.plateau_h, limits.fine_h, limits.exposure_h)
            ),
            limits.missed_changes,
            limits.plateau_min,
            limits.plateau_max,
            limits.pin_jump,
            0.0 if is_derived else limits.hourly_change,
            QUANTITY_SPECS[quantity].resolution,
            1 / len(farm_sensors.find_by_quantity(Quantity.RAIN)) if quantity == Quantity.RAIN else 0.0,
            select_reference(sensor, farm_sensors),
            select_channels(sensor, farm_sensors),
            quantity == Quantity.SOIL_MOISTURE,
            soil,
        )

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_stuck(alarm)


DETECTOR = Stuck()
