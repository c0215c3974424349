"""Bias and drift in every quantity except soil moisture.

Four tests feed one finding: an impossible step, comparison with peers, physical consistency, and heating in sunshine.
The finding opens when any of them diagnoses a fault, and closes when none does.
"""

from typing import Annotated, override

from pydantic import Field

from ....pipeline.kernels import kernel
from ....pipeline.structs import to_dtype
from ... import DAY_S, HOUR_S, MINUTE_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words
from ...api import Message, close_finding, grade, is_open, open_finding, revise
from ...sensor_index import SensorIndex
from ...stats.change_limits import MAX_CHANGE, NO_LIMIT
from ...stats.neighbours import NO_SENSOR, find_colocated, find_nearest, pad_positions
from .messages import describe_offset
from .peers import LOCAL_FILTER, MIN_RELATIVE_MEAN, NETWORK_FILTER, STATION_PAIR_FILTER, compare_with_peers
from .physics import check_physics, record_rain
from .records import NO_FAULT, PEER_COUNT, PEER_DRIFT, RENAMED_FIELDS, OffsetState, OffsetTuning, is_fault_confirmed
from .steps import track_step
from .sunshine import check_sunshine

BIAS, DRIFT = range(2)
TOLERANCE = {
    Quantity.AIR_TEMPERATURE: 1.0,
    Quantity.SOIL_TEMPERATURE: 2.5,  # canopy, litter and snow separate healthy sensors by 2 °C within a week
    Quantity.DEW_POINT: 1.5,
    Quantity.RELATIVE_HUMIDITY: 6.0,
    Quantity.WATER_LEVEL: 0.05,
    Quantity.AIR_PRESSURE: 1.5,
    Quantity.SURFACE_TEMPERATURE: 5.0,  # each sees its own patch of ground or canopy
    Quantity.WIND_DIRECTION: 15.0,
    Quantity.WIND_SPEED: 0.25,  # wind and radiation are fractions of the reading
    Quantity.SOLAR_RADIATION: 0.12,
}
CROSS_BED_TOLERANCE_C = 4.0  # mulched soil lags the seasons: 2 °C cooler in spring, and 2 °C warmer in autumn
MAX_AIR_COUPLED_DEPTH_M = 0.5
CHECKED_HOURLY = (Quantity.DEW_POINT, Quantity.RELATIVE_HUMIDITY, Quantity.SOLAR_RADIATION)  # the others every 3 h


@kernel
def _update_findings(batch: Batch, message: Message, slot: int, state: OffsetState) -> None:
    """Report the first of: a step, a confirmed peer fault, a physics fault, a peer disagreement, sun heating."""
    diagnosis = state.step.diagnosis
    if diagnosis.cause == NO_FAULT:
        use_peers = is_fault_confirmed(state.peers.diagnosis) or state.physics.diagnosis.cause == NO_FAULT
        diagnosis = state.peers.diagnosis if use_peers else state.physics.diagnosis
    if diagnosis.cause == NO_FAULT:
        diagnosis = state.sunshine.diagnosis
    was_confirmed, state.is_fault_confirmed = state.is_fault_confirmed, is_fault_confirmed(diagnosis)
    # A newly confirmed fault replaces an open disagreement.
    if diagnosis.cause == NO_FAULT or (state.is_fault_confirmed and not was_confirmed):
        close_finding(batch, message, slot, BIAS)
        close_finding(batch, message, slot, DRIFT)
    if diagnosis.cause != NO_FAULT and not batch.watches[slot].open_mask:
        check = DRIFT if diagnosis.cause == PEER_DRIFT else BIAS
        figures = (diagnosis.cause * 1.0, diagnosis.size * 1.0, state.peer_position * 1.0, 0.0)
        open_finding(batch, message, slot, check, diagnosis.since_s, figures)
        if state.is_fault_confirmed and is_open(batch, slot, check):
            revise(batch, message, slot, diagnosis.since_s, message.time_s, Quality.SUSPECT)


@kernel
def _record_reading(state: OffsetState, tuning: OffsetTuning, time_s: float, value: float) -> None:
    if not state.is_initialized:
        state.is_initialized, state.level_ewma, state.last_check_s = True, value, time_s
    else:
        change = value - state.value
        if state.step.reading_count or abs(change) >= tuning.max_change.base:
            track_step(state, tuning, time_s, change)
        state.interval_s = time_s - state.time_s
        state.level_ewma += (value - state.level_ewma) * min(state.interval_s * (1 / DAY_S), 1.0)
    state.time_s, state.value = time_s, value


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        time_s, is_due = message.time_s, False
        for row in range(message.first_row, message.end_row):
            state_index = batch.watches[batch.slots[row]].place
            if state_index < 0:
                continue
            state, tuning, quality = batch.states[state_index], batch.tunings[state_index], batch.qualities[row]
            if tuning.is_gauge:
                record_rain(state, time_s, batch.values[row])
                continue
            if quality != Quality.BAD.value:
                _record_reading(state, tuning, time_s, batch.values[row])
            is_offset = state.step.reading_count > 0 or state.is_fault_confirmed
            state.is_suspect = quality >= Quality.SUSPECT.value or is_offset
            is_due |= is_offset or time_s - state.last_check_s >= tuning.check_period_s
        # A second pass, so that every neighbour's reading in this message is already recorded.
        for row in range(message.first_row, message.end_row if is_due else message.first_row):
            slot = batch.slots[row]
            state_index = batch.watches[slot].place
            if state_index < 0 or batch.tunings[state_index].is_gauge:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if time_s - state.last_check_s >= tuning.check_period_s and batch.qualities[row] < Quality.SUSPECT.value:
                # Clipped, so that a data gap does not count as evidence.
                state.check_interval_s = min(time_s - state.last_check_s, 2 * state.check_interval_s + HOUR_S, DAY_S)
                if tuning.peers[0] != NO_SENSOR and not state.step.reading_count:
                    compare_with_peers(batch, message, state, tuning)
                    check_sunshine(batch, message, state, tuning)
                if tuning.has_physics:
                    check_physics(batch, message, slot, state, tuning)
                state.last_check_s = time_s
            has_cause = state.step.diagnosis.cause or state.peers.diagnosis.cause or state.physics.diagnosis.cause
            if has_cause or state.sunshine.diagnosis.cause or state.is_fault_confirmed or batch.watches[slot].open_mask:
                _update_findings(batch, message, slot, state)
            is_unconfirmed_step = state.step.reading_count and not state.is_fault_confirmed
            if is_unconfirmed_step or (state.is_fault_confirmed and batch.watches[slot].open_mask):
                grade(batch, row, Quality.SUSPECT)


def _select_peers(sensor: Sensor, farm_sensors: SensorIndex) -> list[int]:
    """Return peer positions. Water levels and regulated sensors are comparable only within one feature."""

    def is_peer(other: Sensor) -> bool:
        is_local = sensor.quantity == Quantity.WATER_LEVEL or sensor.regulated or other.regulated
        return not is_local or (sensor.feature is not None and other.feature == sensor.feature)

    nearest = find_nearest(sensor, farm_sensors, sensor.quantity, PEER_COUNT)
    return [position for position in nearest if position != NO_SENSOR and is_peer(farm_sensors[position])]


def _select_thermometer(sensor: Sensor, farm_sensors: SensorIndex) -> int:
    """Return the position of the air thermometer for the physics test, or NO_SENSOR."""
    if sensor.quantity in (Quantity.DEW_POINT, Quantity.RELATIVE_HUMIDITY):
        return find_colocated(sensor, farm_sensors, Quantity.AIR_TEMPERATURE)
    is_shallow = (sensor.depth_m or 0) <= MAX_AIR_COUPLED_DEPTH_M
    if sensor.quantity == Quantity.SOIL_TEMPERATURE and is_shallow and not sensor.regulated:
        return find_nearest(sensor, farm_sensors, Quantity.AIR_TEMPERATURE, 1)[0]
    return NO_SENSOR


class OffsetSettings(Settings):
    # The allowed divergence from peers, in addition to the learned deviation. A fraction for wind and radiation.
    tolerance: Annotated[float, Field(gt=0)] | None = None


class Offset(Detector):
    name = "offset"
    order = 50
    checks = (Check("bias"), Check("drift"))
    quantities = frozenset(TOLERANCE) | {Quantity.RAIN}
    witnesses = frozenset({Quantity.RAIN})
    settings = OffsetSettings
    tuning = to_dtype(OffsetTuning)
    state = to_dtype(OffsetState)
    renamed_fields = RENAMED_FIELDS
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: OffsetSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        quantity, peers = sensor.quantity, _select_peers(sensor, farm_sensors)
        thermometer, gauge = _select_thermometer(sensor, farm_sensors), NO_SENSOR
        if quantity == Quantity.RELATIVE_HUMIDITY:
            gauge = find_colocated(sensor, farm_sensors, Quantity.RAIN)
        colocated_peer_count = sum(farm_sensors[position].feature == sensor.feature for position in peers)
        is_cross_bed = quantity == Quantity.SOIL_TEMPERATURE and not colocated_peer_count
        cross_station_filter = NETWORK_FILTER if len(peers) > 1 else STATION_PAIR_FILTER
        has_sun_position = quantity == Quantity.SOLAR_RADIATION and None not in (sensor.latitude, sensor.longitude)
        return (
            MAX_CHANGE.get(quantity, NO_LIMIT),
            settings.tolerance or (CROSS_BED_TOLERANCE_C if is_cross_bed else TOLERANCE.get(quantity, 0.0)),
            MIN_RELATIVE_MEAN.get(quantity, 0.0),
            (1 if quantity in CHECKED_HOURLY else 3) * HOUR_S - 5 * MINUTE_S,
            LOCAL_FILTER if colocated_peer_count or is_cross_bed else cross_station_filter,
            pad_positions(peers, PEER_COUNT),
            thermometer,
            gauge,
            has_sun_position or thermometer != NO_SENSOR,
            quantity == Quantity.RAIN,
            quantity == Quantity.WIND_DIRECTION,
            find_nearest(sensor, farm_sensors, Quantity.WIND_SPEED, 1)[0]
            if quantity == Quantity.WIND_DIRECTION
            else NO_SENSOR,
            colocated_peer_count if quantity == Quantity.AIR_TEMPERATURE else 0,
        )

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_offset(alarm)


DETECTOR = Offset()
