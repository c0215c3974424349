"""Frost: a watch when frost is possible, a warning when it is time to act, and `frost_unknown` without usable readings.

Each thermometer has its own outlook and alarm level, and those on one feature share findings.
See docs/reference/frost.md.
"""

import math
from typing import Protocol, override

import numpy as np

from ....pipeline.model.records import FROST_COLUMNS
from ....pipeline.notices import Forecast
from ....pipeline.structs import to_dtype
from ... import MINUTE_S, Alarm, Batch, Check, Detector, Quality, Quantity, Record, Sensor, Words, kernel
from ...api import Message, emit_row
from ...sensor_index import SensorIndex
from .alarm import ALARM_TIMEOUT_S, NO_ALARM, WARNING, update_alarm_level
from .episode import is_freezing
from .forecast import HourlyForecast, store_forecast
from .history import count_elapsed_hours
from .messages import describe_outlook, describe_unknown
from .model import Model, Workspace, load_model
from .outlook import extend_outlook, record_frost, update_outlook
from .station import sync_findings, update_findings
from .thermometer import THERMOMETER, compute_timeout_s, is_plausible, record_reading
from .tuning import FrostSettings, FrostTuning, build_tuning

SWEEP_INTERVAL_S = 10 * MINUTE_S
AUXILIARY_MASK = 1 << Quantity.DEW_POINT | 1 << Quantity.RELATIVE_HUMIDITY | 1 << Quantity.WIND_SPEED


class FrostFarmState(Protocol):
    last_sweep_s: float
    forecast: HourlyForecast


@kernel
def _process_auxiliary(batch: Batch, message: Message, row: int) -> None:
    """Store a humidity or wind reading in the state of each thermometer that uses it."""
    farm, value = batch.farms[message.farm], batch.values[row]
    position, quantity = batch.slots[row] - farm.first_slot, batch.sensors[batch.slots[row]].quantity
    for slot in range(farm.first_slot, farm.end_slot):
        state_index = batch.watches[slot].place
        if state_index >= 0:
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if position == tuning.anemometer:
                state.wind_s, state.wind_ms = message.time_s, max(value, 0.0)
            elif position == tuning.hygrometer:
                state.humidity_s, state.humidity = message.time_s, value
                state.is_relative = quantity == Quantity.RELATIVE_HUMIDITY.value
                state.humid_air_c = state.last_accepted_c


@kernel
def _process_air(batch: Batch, message: Message, row: int, model: Model, workspace: Workspace) -> None:
    slot, air_c, time_s = batch.slots[row], batch.values[row], message.time_s
    state_index, farm_state = batch.watches[slot].place, batch.farm_states[message.farm]
    state, tuning, sensor = batch.states[state_index], batch.tunings[state_index], batch.sensors[slot]
    is_accepted = batch.qualities[row] < Quality.BAD.value and is_plausible(state, time_s, air_c)
    gap_s = record_reading(state, time_s, air_c, sensor.interval_s, is_accepted)
    state.is_suspect = not is_accepted or batch.qualities[row] == Quality.SUSPECT.value
    if not is_accepted and air_c == state.last_accepted_c:  # stuck, so the last accepted readings were not good either
        state.deadline_s = min(state.deadline_s, time_s - 1)
    has_changed, previous_alarm = False, state.alarm
    if not state.is_suspect:
        state.last_good_s, state.deadline_s, state.is_overdue = time_s, time_s + compute_timeout_s(state), False
        if state.is_stale and state.deadline_s >= farm_state.last_sweep_s:  # not until a backlog has caught up
            state.is_stale, has_changed = False, True
    hour_count = count_elapsed_hours(state.history, time_s, gap_s) if is_accepted else 0
    imminent_chance, hour, outlook = 0.0, math.nan, state.outlook
    if hour_count > 0:
        imminent_chance, hour = update_outlook(
            state, tuning, hour_count, sensor.latitude, farm_state.forecast, model, workspace
        )
    is_frost = is_accepted and is_freezing(state, tuning)
    if is_frost:
        record_frost(state, tuning)
    if hour_count > 0 or (is_frost and state.alarm != WARNING):
        if not state.is_suspect or outlook.chance >= tuning.watch_chance:  # a suspect reading never implies no frost
            emit_row(batch, message, slot, (outlook.minimum_c, outlook.chance, outlook.threshold_c, outlook.expected_s))
        extend_outlook(state, tuning, farm_state.forecast)
        update_alarm_level(state, tuning, 1.0 if is_frost else imminent_chance, hour)
        has_changed = True
    if has_changed or is_frost:
        sync_findings(batch, message, slot, previous_alarm, not state.is_suspect)
    if is_accepted and (state.alarm == WARNING or (state.alarm != NO_ALARM and hour_count > 0)):
        update_findings(batch, message, slot)


@kernel
def _check_timeouts(batch: Batch, message: Message) -> None:
    """Mark as stale each thermometer that has passed its deadline for a good reading."""
    farm = batch.farms[message.farm]
    for slot in range(farm.first_slot, farm.end_slot):
        state_index = batch.watches[slot].place
        if state_index < 0:
            continue
        state = batch.states[state_index]
        if state.deadline_s == 0:
            state.interval_s = state.interval_s or np.fmax(batch.sensors[slot].interval_s, 0.0)
            state.deadline_s = message.time_s + compute_timeout_s(state)
        if message.time_s > state.deadline_s:
            # After a gap in the whole farm's data, a thermometer has until the next sweep to report.
            state.is_stale |= state.is_overdue or state.is_suspect or message.first_row == message.end_row
            state.is_overdue = True
            if message.time_s - max(state.last_accepted_s, state.last_trigger_s) >= ALARM_TIMEOUT_S:
                state.alarm = NO_ALARM
            sync_findings(batch, message, slot, state.alarm, False)


@kernel
def _scan_batch(batch: Batch, model: Model, workspace: Workspace) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            is_auxiliary = AUXILIARY_MASK >> batch.sensors[batch.slots[row]].quantity & 1
            if is_auxiliary and batch.qualities[row] < Quality.SUSPECT.value:
                _process_auxiliary(batch, message, row)
        for row in range(message.first_row, message.end_row):
            if batch.watches[batch.slots[row]].place >= 0:
                _process_air(batch, message, row, model, workspace)
        farm_state = batch.farm_states[message.farm]
        if message.time_s - farm_state.last_sweep_s >= SWEEP_INTERVAL_S or farm_state.last_sweep_s == 0:
            farm_state.last_sweep_s = message.time_s
            _check_timeouts(batch, message)


class Frost(Detector):
    name = "frost"
    order = 80
    checks = (Check("frost_watch", "info"), Check("frost", "critical"), Check("frost_unknown"))
    quantities = frozenset({Quantity.AIR_TEMPERATURE})
    grades = False
    settings = FrostSettings
    tuning = to_dtype(FrostTuning)
    state = THERMOMETER
    farm_state = to_dtype(FrostFarmState)
    output_columns = FROST_COLUMNS
    renamed_fields = {
        "usual_change_c": "diurnal_change_c",
        "lowest_c": "min_c",
        "highest_c": "max_c",
        "means": "ewmas",
        "mean_counts": "ewma_counts",
        "has_begun": "is_initialized",
        "day_h": "day_length_h",
        "mean_height": "sine_mean",
        "swing": "sine_amplitude",
        "climb": "declination_rate",
        "believed_s": "last_accepted_s",
        "believed_c": "last_accepted_c",
        "sound_s": "last_good_s",
        "due_s": "deadline_s",
        "heard_s": "last_reading_s",
        "heard_c": "last_reading_c",
        "alarmed_s": "last_trigger_s",
        "raised_s": "opened_s",
        "worded_s": "restated_s",
        "track": "forecast_error",
        "longest_pause_s": "max_gap_s",
        "is_blind": "is_stale",
        "is_doubted": "is_suspect",
        "is_held": "is_present",
        "hours": "sample_count",
        "swept_s": "last_sweep_s",
    }

    @classmethod
    def get_model(cls) -> Model:
        return load_model()

    @classmethod
    @override
    def scan(cls, batch: Batch) -> None:
        _scan_batch(batch, cls.get_model(), Workspace.allocate(cls.get_model()))

    @override
    def tune(self, sensor: Sensor, settings: FrostSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        return build_tuning(sensor, settings, farm_sensors)

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_unknown(alarm) if alarm.check == "frost_unknown" else describe_outlook(alarm)

    @override
    def take_forecast(self, forecast: Forecast, farm_state: Record) -> None:
        store_forecast(forecast, farm_state["forecast"])


DETECTOR = Frost()
