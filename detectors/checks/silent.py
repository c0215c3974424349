"""Silent: a sensor that has stopped reporting while the rest of its farm still reports.

A gap in the whole farm's data is not a sensor fault, so only time in which the farm reported counts towards the
timeout. The exception is an empty message, which a live worker sends when the whole farm is idle.

The timeout covers the learned upload delay of a node that batches its samples. A node that was out of radio range has
one finding, which closes when its backlog has caught up with the farm.
"""

from typing import Annotated, Protocol, override

from pydantic import Field

from ...pipeline.model.times import DAY_S, HOUR_S, MINUTE_S, format_duration
from ...pipeline.structs import Float32, to_dtype
from .. import Alarm, Batch, Check, Detector, Quantity, Sensor, Settings, Words, kernel
from ..api import Message, close_finding, open_finding
from ..sensor_index import SensorIndex

SILENT = 0
MAX_MISSED_REPORTS = 3
SWEEP_INTERVAL_S = 10 * MINUTE_S
DEFAULT_INTERVAL_S = DAY_S  # the slowest supported sampling
INTERVAL_DECAY = 0.98  # per report; a decaying maximum retains the longest regular gap through a burst
DELAY_DECAY, MAX_DELAY_GROWTH_S = 0.9, 4 * HOUR_S  # per upload


class SilentTuning(Protocol):
    interval_s: float
    grace_s: float
    may_be_event_driven: bool


class SilentState(Protocol):
    last_report_s: float
    silence_s: float
    interval_s: float
    upload_delay_s: Float32
    has_reported: bool
    reports_zeros: bool


class SilentFarmState(Protocol):
    last_sweep_s: float
    is_initialized: bool


@kernel
def _get_interval_s(state: SilentState, tuning: SilentTuning) -> float:
    if tuning.interval_s > 0:
        return tuning.interval_s
    return state.interval_s if state.interval_s > 0 else DEFAULT_INTERVAL_S


@kernel
def _compute_timeout_s(state: SilentState, tuning: SilentTuning) -> float:
    return max(MAX_MISSED_REPORTS * _get_interval_s(state, tuning), state.upload_delay_s) + tuning.grace_s


@kernel
def _record_report(batch: Batch, message: Message, row: int) -> None:
    slot = batch.slots[row]
    state_index = batch.watches[slot].place
    if state_index < 0:
        return
    state, tuning = batch.states[state_index], batch.tunings[state_index]
    if state.has_reported:
        gap_s = message.time_s - state.last_report_s
        # Clipped, so that only repeated outages raise the interval estimate.
        clipped_gap_s = min(gap_s, 2 * state.interval_s + HOUR_S) if state.interval_s > 0 else gap_s
        state.interval_s = max(clipped_gap_s, INTERVAL_DECAY * state.interval_s)
        if state.silence_s > 0:
            # The silence was an upload delay, not a failure, if the timestamps resume where they stopped.
            is_backlog = gap_s < state.silence_s
            delay_s = min(state.silence_s, state.upload_delay_s + MAX_DELAY_GROWTH_S) if is_backlog else 0.0
            state.upload_delay_s = max(delay_s, DELAY_DECAY * state.upload_delay_s)
    state.has_reported, state.last_report_s, state.silence_s = True, message.time_s, 0.0
    state.reports_zeros |= batch.values[row] == 0
    if batch.farm_states[message.farm].last_sweep_s - message.time_s <= _compute_timeout_s(state, tuning):
        close_finding(batch, message, slot, SILENT)


@kernel
def _check_timeouts(batch: Batch, message: Message, elapsed_s: float) -> None:
    farm = batch.farms[message.farm]
    for slot in range(farm.first_slot, farm.end_slot):
        state_index = batch.watches[slot].place
        if state_index < 0:
            continue
        state, tuning = batch.states[state_index], batch.tunings[state_index]
        if tuning.may_be_event_driven and not state.reports_zeros:
            continue
        if not state.has_reported and state.silence_s == 0:
            state.last_report_s = message.time_s - elapsed_s
        age_s = message.time_s - state.last_report_s
        if message.first_row == message.end_row:
            state.silence_s = age_s
        else:
            counted_s = min(elapsed_s, max(_get_interval_s(state, tuning), HOUR_S))
            state.silence_s = min(state.silence_s + counted_s, age_s)
        if state.silence_s > _compute_timeout_s(state, tuning):
            figures = (_get_interval_s(state, tuning), 1.0 if state.has_reported else 0.0, 0.0, 0.0)
            open_finding(batch, message, slot, SILENT, state.last_report_s, figures)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        farm_state = batch.farm_states[message.farm]
        if not farm_state.is_initialized:
            farm_state.is_initialized, farm_state.last_sweep_s = message.end_row > message.first_row, message.time_s
        for row in range(message.first_row, message.end_row):
            _record_report(batch, message, row)
        elapsed_s = message.time_s - farm_state.last_sweep_s
        if elapsed_s >= SWEEP_INTERVAL_S:
            farm_state.last_sweep_s = message.time_s
            _check_timeouts(batch, message, elapsed_s)


class SilentSettings(Settings):
    grace_h: Annotated[float, Field(ge=0)] = 3.0  # in addition to MAX_MISSED_REPORTS intervals


class Silent(Detector):
    name = "silent"
    order = 90
    checks = (Check("silent"),)
    quantities = frozenset(Quantity)
    grades = False
    settings = SilentSettings
    tuning = to_dtype(SilentTuning)
    state = to_dtype(SilentState)
    farm_state = to_dtype(SilentFarmState)
    renamed_fields = {
        "heard_s": "last_report_s",
        "missed_s": "silence_s",
        "usual_wait_s": "upload_delay_s",
        "was_heard": "has_reported",
        "swept_s": "last_sweep_s",
        "has_begun": "is_initialized",
    }
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: SilentSettings, farm_sensors: SensorIndex) -> tuple[float, float, bool]:
        # A tipping bucket or a valve log may report only when water flows.
        may_be_event_driven = sensor.quantity in (Quantity.RAIN, Quantity.IRRIGATION) and not sensor.interval_s
        return sensor.interval_s or 0.0, settings.grace_h * HOUR_S, may_be_event_driven

    @override
    def describe(self, alarm: Alarm) -> Words:
        interval_s, has_reported, _, _ = alarm.figures
        since = alarm.local(alarm.since_s)
        if not has_reported:
            return Words(f"has never reported, though it has been listed since {since}", {})
        message = f"has sent nothing since {since}; it reported every {format_duration(interval_s)}"
        return Words(message, {"interval_s": round(interval_s, 3)})


DETECTOR = Silent()
