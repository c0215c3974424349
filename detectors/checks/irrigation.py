"""Irrigation: water that a meter or valve log records, while the probes on its feature show no wetting and keep drying.

Each day that starts with logged water is one trial. Saturated soil and a steady drip show no wetting either, so a
finding also needs the soil to have dried since the first missed trial.
"""

import math
from typing import Annotated, Protocol, override

import numpy as np

from ...pipeline.structs import Float32, UInt8, to_dtype
from .. import DAY_S, HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words, kernel
from ..api import Message, close_finding, open_finding
from ..sensor_index import SensorIndex
from ..stats.neighbours import get_depth_m, get_state_index, pad_positions

IRRIGATION = 0
PROBE_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_TENSION)
PROBE_COUNT, MAX_PROBE_DEPTH_M = 4, 0.3
# In m3/m3. A rise is measured from a slew-limited lower envelope, which follows the daily temperature wave.
MIN_RISE, ENVELOPE_RISE_PER_S, MAX_ENVELOPE_STEP, MIN_DRYING = 0.008, 0.0003 / HOUR_S, 0.002, 0.005
MOISTURE_PER_LOG_KPA, TENSION_OFFSET_KPA = 0.05, 25.0  # the slope of a loam's retention curve
TRIAL_S, MAX_LOG_DELAY_S = DAY_S, 12 * HOUR_S  # a dose may be logged when it ends
MAX_RAIN_MM = 2.0  # more would explain a wetting
MIN_DOSE_MM, DEFAULT_DOSE_MM, DOSE_FRACTION = (
    3.0,
    10.0,
    0.8,
)  # a dose smaller than any that showed may not reach a probe
MIN_MISSES, MIN_MISSES_UNPROVEN = 2, 4  # the latter if no dose has ever shown


class IrrigationTuning(Protocol):
    probes: Annotated[np.ndarray, ("i2", PROBE_COUNT)]  # a meter's, shallowest first
    is_used: bool  # the feature has a meter and a probe


class IrrigationState(Protocol):
    time_s: float  # of a probe's last usable reading, or the start of a meter's trial (0 between trials)
    event_s: float  # of a probe's last wetting, or a meter's first missed trial
    wetness: Float32  # a probe's last, or for a meter that of its first probe when the first missed trial began
    envelope: Float32  # a probe's
    dose_mm: Float32  # this and the remaining fields are a meter's
    min_shown_mm: Float32  # the smallest dose that wetted a probe; 0 before any
    missed_mm: Float32
    missed_count: UInt8


class IrrigationFarmState(Protocol):
    rain_mm: float  # over all gauges, since the last dry day
    last_rain_s: float
    wetting_rain_s: float  # the last time that `rain_mm` was at least MAX_RAIN_MM
    due_s: float  # the end of the earliest trial; 0 with none


@kernel
def _record_probe(state: IrrigationState, quantity: int, time_s: float, value: float) -> None:
    is_tension = quantity == Quantity.SOIL_TENSION.value
    state.wetness = -MOISTURE_PER_LOG_KPA * math.log(max(value, 0.0) + TENSION_OFFSET_KPA) if is_tension else value
    max_envelope = state.envelope + min(ENVELOPE_RISE_PER_S * (time_s - state.time_s), MAX_ENVELOPE_STEP)
    state.envelope = min(state.wetness, max_envelope) if state.time_s else state.wetness
    state.time_s = time_s
    if state.wetness - state.envelope >= MIN_RISE:
        state.envelope, state.event_s = state.wetness, time_s


@kernel
def _record_rain(farm_state: IrrigationFarmState, time_s: float, rain_mm: float) -> None:
    if rain_mm > 0:
        farm_state.rain_mm = rain_mm + (farm_state.rain_mm if time_s - farm_state.last_rain_s < DAY_S else 0.0)
        farm_state.last_rain_s = time_s
        if farm_state.rain_mm >= MAX_RAIN_MM:
            farm_state.wetting_rain_s = max(farm_state.wetting_rain_s, time_s)


@kernel
def _score_trial(batch: Batch, message: Message, slot: int, state: IrrigationState, tuning: IrrigationTuning) -> None:
    start_s, state.time_s, has_wetted = state.time_s, 0.0, False
    for position in tuning.probes:
        state_index = get_state_index(batch, message, position)
        has_wetted |= state_index >= 0 and batch.states[state_index].event_s >= start_s - MAX_LOG_DELAY_S
    probe = batch.states[get_state_index(batch, message, tuning.probes[0])]
    if has_wetted:
        if batch.farm_states[message.farm].wetting_rain_s < start_s - DAY_S:
            state.min_shown_mm = min(state.min_shown_mm or math.inf, state.dose_mm)
            state.missed_count = 0
            close_finding(batch, message, slot, IRRIGATION)
        return
    min_dose_mm = max(DOSE_FRACTION * state.min_shown_mm, MIN_DOSE_MM) if state.min_shown_mm else DEFAULT_DOSE_MM
    if state.dose_mm < min_dose_mm or probe.time_s < start_s + TRIAL_S / 2:
        return
    if state.missed_count == 0:
        state.event_s, state.missed_mm, state.wetness = start_s, 0.0, probe.wetness
    state.wetness = max(state.wetness, probe.wetness)  # rain may have wetted the soil between two trials
    state.missed_count, state.missed_mm = min(state.missed_count + 1, 255), state.missed_mm + state.dose_mm
    has_dried = state.wetness - probe.wetness >= MIN_DRYING
    if has_dried and state.missed_count >= (MIN_MISSES if state.min_shown_mm else MIN_MISSES_UNPROVEN):
        figures = state.missed_mm * 1.0, state.missed_count * 1.0, tuning.probes[0] * 1.0, 0.0
        open_finding(batch, message, slot, IRRIGATION, state.event_s, figures)


@kernel
def _score_due_trials(batch: Batch, message: Message) -> None:
    farm, due_s = batch.farms[message.farm], math.inf
    for slot in range(farm.first_slot, farm.end_slot):
        state_index = batch.watches[slot].place
        if state_index >= 0 and batch.tunings[state_index].probes[0] >= 0 and batch.states[state_index].time_s:
            state = batch.states[state_index]
            if message.time_s >= state.time_s + TRIAL_S:
                _score_trial(batch, message, slot, state, batch.tunings[state_index])
            else:
                due_s = min(due_s, state.time_s + TRIAL_S)
    batch.farm_states[message.farm].due_s = due_s if due_s < math.inf else 0.0


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        farm_state, time_s = batch.farm_states[message.farm], message.time_s
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0 or not batch.tunings[state_index].is_used:
                continue
            state, quantity = batch.states[state_index], batch.sensors[slot].quantity
            if batch.qualities[row] >= Quality.SUSPECT.value:
                continue
            if quantity == Quantity.RAIN.value:
                _record_rain(farm_state, time_s, value)
            elif quantity != Quantity.IRRIGATION.value:
                _record_probe(state, quantity, time_s, value)
            elif value > 0 and state.time_s:
                state.dose_mm += value
            elif value > 0:
                state.time_s, state.dose_mm = time_s, value
                farm_state.due_s = min(farm_state.due_s or math.inf, time_s + TRIAL_S)
        if farm_state.due_s and time_s >= farm_state.due_s:
            _score_due_trials(batch, message)


def _select_probes(feature: str | None, farm_sensors: SensorIndex) -> list[int]:
    positions = (
        position for quantity in PROBE_QUANTITIES for position in farm_sensors.find_positions(quantity, feature)
    )
    depths = sorted((get_depth_m(farm_sensors[position]), position) for position in positions)
    return [position for depth_m, position in depths[:PROBE_COUNT] if depth_m <= MAX_PROBE_DEPTH_M]


class Irrigation(Detector):
    name = "irrigation"
    order = 44  # before the soil model, which may flag a probe that ignores logged water
    checks = (Check("irrigation"),)
    witnesses = frozenset({*PROBE_QUANTITIES, Quantity.RAIN})
    quantities = witnesses | {Quantity.IRRIGATION}
    grades = False
    tuning = to_dtype(IrrigationTuning)
    state = to_dtype(IrrigationState)
    farm_state = to_dtype(IrrigationFarmState)
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: Settings, farm_sensors: SensorIndex) -> tuple[list[int], bool]:
        if sensor.quantity == Quantity.IRRIGATION:
            probes = _select_probes(sensor.feature, farm_sensors)
            return pad_positions(probes, PROBE_COUNT), bool(probes)
        is_used = sensor.quantity == Quantity.RAIN or sensor.feature in farm_sensors.get_features(Quantity.IRRIGATION)
        return pad_positions([], PROBE_COUNT), is_used

    @override
    def describe(self, alarm: Alarm) -> Words:
        missed_mm, missed_count, position, _ = alarm.figures
        probe = alarm.farm_sensors[int(position)].name
        message = f"has logged {missed_mm:.0f} mm on {missed_count:.0f} days since {alarm.local(alarm.since_s)}"
        evidence = {"logged_mm": round(missed_mm, 1), "missed_irrigations": int(missed_count), "probe": probe}
        return Words(f"{message}, but {probe} has only dried: check that the water arrives", evidence)


DETECTOR = Irrigation()
