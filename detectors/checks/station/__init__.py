"""Faults of a weather station's sensors that stay in range, from a recurrent network for each quantity.

Each steps once for every six-hour block of a sensor, and compares it with its own history and with the station's other
quantities. docs/reference/stations.md describes the model, and `flows/training/station.py` trains it.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, override

import numpy as np

from ....pipeline.structs import to_dtype
from ... import Alarm, Batch, Check, Detector, Quality, Sensor, Words, kernel
from ...learned.blocks import BLOCK_H, STALE_H
from ...learned.network import Network, select_network, step_network
from ...sensor_index import SensorIndex
from ...stats.hourly import BACKLOG_TIMEOUT_H, BUFFER_H, FarmView, add_reading, locate_state, to_epoch_hour
from .features import FEATURE_COUNT, compute_features
from .findings import close_superseded, update_finding
from .messages import describe_fault
from .records import DIRECTION, FAULT_LOGIT, RAIN, StationFarmState, StationState, StationTuning
from .tuning import CHANNELS, StationSettings, build_tuning
from .window import allocate_window

MODEL_PATH = Path(__file__).with_name("model.npz")
MAX_GAP_BLOCKS = 40  # after a longer gap the season has changed, so the warm-up starts again


@kernel
def add_sample(state: StationState, tuning: StationTuning, hour: int, value: float) -> bool:
    """Add a reading to its hour's mean or sum, and return whether it is the hour's first."""
    is_new_hour = hour != state.hours.latest_hour or not state.hours.reading_count
    if is_new_hour or tuning.channel != DIRECTION:  # directions have no arithmetic mean
        add_reading(state.hours, hour, value, tuning.channel == RAIN)
    return is_new_hour


@kernel
def _is_waiting(farm: FarmView, state: StationState, tuning: StationTuning, end_hour: int) -> bool:
    """Return whether a reference has yet to reach `end_hour`, and may still deliver a backlog."""
    for position in tuning.references:
        index = locate_state(farm, position)
        if index >= 0 and 0 < end_hour - farm.states[index].hours.latest_hour < STALE_H:
            return state.hours.latest_hour < end_hour + BACKLOG_TIMEOUT_H
    return False


@kernel
def _evaluate_blocks(
    farm: FarmView,
    state: StationState,
    tuning: StationTuning,
    is_learning: bool,
    network: Network,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> bool:
    """Step the network through the sensor's complete blocks, oldest first. Return whether there were any."""
    (window, features, workspace), latest_block, has_stepped = buffers, state.hours.latest_hour // BLOCK_H, False
    for number in range(max(state.next_block, latest_block - BUFFER_H // BLOCK_H + 1), latest_block):
        if _is_waiting(farm, state, tuning, (number + 1) * BLOCK_H):
            break
        state.next_block, previous_block = number + 1, state.history.block_number
        if compute_features(farm, state, tuning, number, is_learning, window, features):
            step_network(network, features, state.hidden[:], state.outputs[:], workspace)
            state.excess = state.outputs[FAULT_LOGIT] - network.thresholds[0] - math.log(tuning.caution)
            state.resumed_block = number if number - previous_block > MAX_GAP_BLOCKS else state.resumed_block
            has_stepped = True
    return has_stepped


@kernel
def scan_messages(batch: Batch, networks: Network, buffers: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
    for message in batch.messages:
        rows, hour, is_due = range(message.first_row, message.end_row), to_epoch_hour(message.time_s), False
        # Each pass reads what the one before wrote for other sensors, so the order of the rows changes nothing.
        for row in rows:
            index = batch.watches[batch.slots[row]].place
            if index >= 0 and batch.qualities[row] < Quality.SUSPECT.value:
                state, tuning = batch.states[index], batch.tunings[index]
                if add_sample(state, tuning, hour, batch.values[row]):
                    state.is_due = tuning.is_evaluated and hour // BLOCK_H > state.next_block
                    is_due |= state.is_due
        farm_state = batch.farm_states[message.farm]
        if len(rows) and hour // BLOCK_H > farm_state.swept_block:
            farm_state.swept_block = hour // BLOCK_H
            close_superseded(batch, message, hour)
        if not is_due:
            continue
        farm = FarmView(batch.states, batch.watches, batch.farms[message.farm].first_slot)
        for row in rows:
            watch = batch.watches[batch.slots[row]]
            if watch.place >= 0 and batch.states[watch.place].is_due:
                state, tuning = batch.states[watch.place], batch.tunings[watch.place]
                network = select_network(networks, tuning.channel)
                state.is_due = _evaluate_blocks(farm, state, tuning, not watch.open_mask, network, buffers)
        for row in rows:
            index = batch.watches[batch.slots[row]].place
            if index >= 0 and batch.states[index].is_due:
                batch.states[index].is_due = False
                update_finding(batch, farm, message, batch.slots[row], batch.states[index], batch.tunings[index])


@cache
def load_networks() -> Network:
    """Return the networks, stacked by channel."""
    return Network.load(MODEL_PATH)


def scan_batch(batch: Batch) -> None:
    networks = load_networks()
    buffers = allocate_window(), np.zeros(FEATURE_COUNT, np.float32), networks.allocate_workspace()
    scan_messages(batch, networks, buffers)


class Station(Detector):
    name = "station"
    order = 55  # after the rules, whose findings are more specific
    checks = (Check("inconsistent", taints=Quality.SUSPECT),)
    quantities = frozenset(CHANNELS)
    grades = False
    settings = StationSettings
    tuning = to_dtype(StationTuning)
    state = to_dtype(StationState)
    farm_state = to_dtype(StationFarmState)
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: StationSettings, farm_sensors: SensorIndex) -> tuple[Any, ...]:
        return build_tuning(sensor, settings, farm_sensors)

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_fault(alarm)


DETECTOR = Station()
