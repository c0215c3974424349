"""Bias and drift in soil moisture, from a recurrent network that steps once for each six-hour block of a probe.

docs/reference/soil.md describes the model, and `flows/training/soil.py` trains it.
"""

from functools import cache
from pathlib import Path
from typing import Any, override

import numpy as np

from ....pipeline.structs import to_dtype
from ... import Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Words, kernel
from ...api import Message, grade
from ...learned.blocks import BLOCK_COUNT, BLOCK_H, add_sample, is_lagging
from ...learned.network import Network, step_network
from ...sensor_index import SensorIndex
from ...stats.hourly import BACKLOG_TIMEOUT_H, FarmView, locate_state, to_epoch_hour
from .features import FEATURE_BUFFER_SIZE, compute_features, is_frozen
from .findings import reset_history, update_finding
from .messages import describe_fault
from .physics import MIN_JUMP, track_jumps
from .records import HIDDEN_SCALE, HIDDEN_SIZE, SoilState, SoilTuning
from .tuning import AMOUNTS, THERMOMETERS, TUNING, SoilSettings, build_tuning

MODEL_PATH = Path(__file__).with_name("model.npz")
WARM_UP_H = 18
FROZEN, WARM_UP, CONSTANT = range(2, 5)  # reasons are numbered after the checks


@kernel
def _is_warm(state: SoilState) -> bool:
    return state.has_changed and state.blocks.latest_hour - state.blocks.first_hour >= WARM_UP_H


@kernel
def _evaluate_blocks(
    farm: FarmView, state: SoilState, tuning: SoilTuning, network: Network, features: np.ndarray, workspace: np.ndarray
) -> bool:
    """Step the network through the probe's complete blocks, oldest first. Return whether there were any."""
    buffer, has_stepped = state.blocks, False
    for age in range(BLOCK_COUNT - 1, -1, -1):
        block = buffer.ring[(buffer.head + BLOCK_COUNT - age) % BLOCK_COUNT]
        if not block.sample_count or (state.history.age_days and block.number <= state.history.block_number):
            continue
        if age == 0 and buffer.sparse_count < 2:  # a sparse probe has one reading a block, so need not wait for more
            break
        end_hour = min((block.number + 1) * BLOCK_H, buffer.latest_hour)
        if buffer.latest_hour < end_hour + BACKLOG_TIMEOUT_H:
            for position in tuning.references:
                index = locate_state(farm, position)
                if index >= 0 and is_lagging(farm.states[index].blocks, end_hour):
                    return has_stepped
        state.peer_count, has_stepped = compute_features(farm, state.history, tuning, block, features), True
        hidden = features[FEATURE_BUFFER_SIZE:]
        for unit in range(HIDDEN_SIZE):
            hidden[unit] = state.hidden[unit] / HIDDEN_SCALE
        step_network(network, features, hidden, state.outputs[:], workspace)
        for unit in range(HIDDEN_SIZE):
            state.hidden[unit] = np.rint(hidden[unit] * HIDDEN_SCALE)
    return has_stepped


@kernel
def _add_probe_reading(
    batch: Batch, farm: FarmView, message: Message, row: int, state: SoilState, tuning: SoilTuning
) -> None:
    hour = to_epoch_hour(message.time_s)
    value: Any = np.float32(batch.values[row])  # as stored in `previous_value`
    if is_frozen(farm, tuning, hour):
        grade(batch, row, Quality.SUSPECT, FROZEN)
        return
    if not state.has_changed and state.blocks.is_initialized and value != state.previous_value:
        state.has_changed = True
        if abs(value - state.previous_value) >= MIN_JUMP:  # it may have been dead until now
            reset_history(state)
            state.blocks.ring[state.blocks.head].sample_count, state.blocks.is_initialized = 0, False
    track_jumps(state, message.time_s, value)
    state.is_due, state.previous_value = add_sample(state.blocks, hour, value, False), value
    if hour - state.blocks.first_hour >= WARM_UP_H:
        if not state.has_changed:
            grade(batch, row, Quality.UNASSESSED, CONSTANT)
    elif state.upgrade_day:  # a new probe has no earlier behaviour to depart from, but this one has
        grade(batch, row, Quality.UNASSESSED, WARM_UP)


@kernel
def scan_messages(batch: Batch, network: Network, features: np.ndarray, workspace: np.ndarray) -> None:
    for message in batch.messages:
        farm = FarmView(batch.states, batch.watches, batch.farms[message.farm].first_slot)
        rows, hour, is_due = range(message.first_row, message.end_row), to_epoch_hour(message.time_s), False
        # Each pass reads what the one before wrote for other sensors, so the order of the rows changes nothing.
        for row in rows:
            index = batch.watches[batch.slots[row]].place
            if index >= 0 and not batch.tunings[index].is_probe and batch.qualities[row] < Quality.SUSPECT.value:
                add_sample(batch.states[index].blocks, hour, batch.values[row], batch.tunings[index].is_amount)
        for row in rows:
            index = batch.watches[batch.slots[row]].place
            if index >= 0 and batch.tunings[index].is_probe and batch.qualities[row] < Quality.SUSPECT.value:
                _add_probe_reading(batch, farm, message, row, batch.states[index], batch.tunings[index])
                is_due |= batch.states[index].is_due
        for row in rows if is_due else range(0):
            index = batch.watches[batch.slots[row]].place
            if index >= 0 and batch.states[index].is_due:
                state = batch.states[index]
                state.is_due = _evaluate_blocks(farm, state, batch.tunings[index], network, features, workspace)
        for row in rows:
            slot = batch.slots[row]
            index = batch.watches[slot].place
            if is_due and index >= 0 and batch.states[index].is_due:
                state = batch.states[index]
                state.is_due = False
                if _is_warm(state):
                    update_finding(batch, message, slot, state, batch.tunings[index], network.thresholds)
            if batch.watches[slot].open_mask:
                grade(batch, row, Quality.SUSPECT)


@cache
def load_network() -> Network:
    return Network.load(MODEL_PATH)


def scan_batch(batch: Batch) -> None:
    network, features = load_network(), np.zeros(FEATURE_BUFFER_SIZE + HIDDEN_SIZE, np.float32)
    scan_messages(batch, network, features, network.allocate_workspace())


class Soil(Detector):
    name = "soil_offset"
    order = 50
    checks = (Check("bias"), Check("drift"))
    reasons = ("frozen", "warm_up", "constant")
    witnesses = frozenset({*THERMOMETERS, *AMOUNTS})
    quantities = witnesses | {Quantity.SOIL_MOISTURE}
    settings = SoilSettings
    tuning = TUNING
    state = to_dtype(SoilState)
    renamed_fields = {"verdict": "fault", "is_proven": "is_confirmed", "day": "upgrade_day"}
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: SoilSettings, farm_sensors: SensorIndex) -> tuple[Any, ...]:
        return build_tuning(sensor, settings, farm_sensors)

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_fault(alarm)


DETECTOR = Soil()
