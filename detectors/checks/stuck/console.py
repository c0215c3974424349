"""A stale console: a station that repeats its last packet, so that several channels freeze at once.

A channel that repeats one value for an hour is ordinary, but the coincidence is not. Each frozen channel adds its
surprisal, ln(1 + typical hourly change / resolution) nats for each hour, unless it is on a natural plateau.
While an outdoor channel still changes, three must have frozen together, so that one stuck sensor implicates no other.
"""

import math

from ... import HOUR_S, Batch, Quantity, Sensor, kernel
from ...api import Message, open_finding
from ...sensor_index import SensorIndex
from ...stats.change_limits import get_resolution_ratio
from ...stats.neighbours import NO_SENSOR, get_state_index
from .exposure import read_reference
from .limits import CALM_M_S, is_on_plateau
from .records import CHANNEL_COUNT, STALE_CONSOLE, STUCK, StuckState, StuckTuning

CHANNELS = (
    Quantity.AIR_TEMPERATURE,
    Quantity.WIND_DIRECTION,
    Quantity.RELATIVE_HUMIDITY,
    Quantity.DEW_POINT,
    Quantity.WIND_SPEED,
    Quantity.SOLAR_RADIATION,
    Quantity.AIR_PRESSURE,
    Quantity.SURFACE_TEMPERATURE,
)
THERMOMETER, VANE, HYGROMETER, DEW_POINT, BAROMETER = 0, 1, 2, 3, 6  # indices into CHANNELS
MIN_SURPRISAL = 8.9  # in nats: two hours of temperature, humidity, and either wind or pressure
MIN_REPEATS = 2
MIN_CHANNELS, MIN_CHANNELS_BESIDE_LIVE = 2, 3
MAX_ONSET_SPREAD_S = 1.5 * HOUR_S  # a channel may have been constant by chance before the others froze
MAX_FAST_INTERVAL_S = HOUR_S / 4  # at faster sampling, changes of a single step are common
MIN_RESOLUTION_FRACTION = 0.1  # of the nominal resolution; finer digits come from averaging
MIN_MISSED_CHANGES = 1.5  # in some channel, so that a source that is polled faster than it updates is not stale


def select_channels(sensor: Sensor, farm_sensors: SensorIndex) -> list[int]:
    """Return a position or NO_SENSOR for each of CHANNELS on the sensor's feature. It stands for its own quantity."""
    if sensor.quantity not in CHANNELS and sensor.quantity != Quantity.RAIN:
        return [NO_SENSOR] * CHANNEL_COUNT
    return [
        farm_sensors.get_position(sensor.name)
        if quantity == sensor.quantity
        else next(iter(farm_sensors.find_positions(quantity, sensor.feature)), NO_SENSOR)
        for quantity in CHANNELS
    ]


@kernel
def _classify_channels(batch: Batch, message: Message, tuning: StuckTuning, duration_s: float) -> tuple[int, bool]:
    """Return a mask of the channels that froze `duration_s` ago, and whether an outdoor one has changed since."""
    frozen_mask, earlier_mask, has_live_channel = 0, 0, False
    for channel in range(CHANNEL_COUNT):
        state_index = get_state_index(batch, message, tuning.channels[channel])
        if state_index < 0:
            continue
        state = batch.states[state_index]
        if not state.is_initialized or abs(message.time_s - state.time_s) > 2 * state.interval_s:
            continue
        if state.run_s < duration_s:
            has_live_channel |= channel != BAROMETER  # which is often inside the console
            if channel == HYGROMETER or channel == DEW_POINT:  # the thermometer is on the same board
                frozen_mask &= ~(1 << THERMOMETER)
        elif state.repeats >= MIN_REPEATS and state.run_s >= batch.tunings[state_index].first_check_s:
            frozen_mask |= (not state.is_stuck or state.anchor > 0) << channel
            earlier_mask |= (state.run_s > duration_s + MAX_ONSET_SPREAD_S) << channel
    return frozen_mask & ~earlier_mask if has_live_channel else frozen_mask, has_live_channel


@kernel
def _get_resolution(state: StuckState, tuning: StuckTuning) -> float:
    """Return the estimated resolution, or the nominal one if that is unknown or may be an overshoot."""
    nominal = tuning.nominal_resolution * 1.0
    if state.resolution == 0 or (state.resolution > nominal and state.interval_s > MAX_FAST_INTERVAL_S):
        return nominal * get_resolution_ratio(state.resolution, nominal)
    return max(state.resolution, MIN_RESOLUTION_FRACTION * nominal)


@kernel
def _is_stale(
    batch: Batch, message: Message, tuning: StuckTuning, mask: int, duration_s: float, min_count: int
) -> bool:
    """Return whether the channels in `mask`, constant for `duration_s`, are too many for weather."""
    surprisal, channel_count, missed_changes = 0.0, 0, 0.0
    for channel in range(CHANNEL_COUNT):
        if not mask >> channel & 1:
            continue
        state_index = get_state_index(batch, message, tuning.channels[channel])
        state, limits = batch.states[state_index], batch.tunings[state_index]
        if channel == VANE:
            is_expected = not read_reference(batch, message, limits) > CALM_M_S
        else:  # the others do not freeze along with air at 0 °C
            is_expected = channel != THERMOMETER and is_on_plateau(state.value, limits)
        if limits.hourly_change > 0 and not is_expected:
            hourly_surprisal = math.log1p(limits.hourly_change / _get_resolution(state, limits))
            surprisal += hourly_surprisal * duration_s / max(state.interval_s, HOUR_S)
            channel_count, missed_changes = channel_count + 1, max(missed_changes, state.changes_per_s * duration_s)
    return channel_count >= min_count and surprisal >= MIN_SURPRISAL and missed_changes >= MIN_MISSED_CHANGES


@kernel
def check_console(batch: Batch, message: Message, slot: int, state: StuckState, tuning: StuckTuning) -> None:
    """Flag every frozen channel if the console is stale over the run of the sensor at `slot`."""
    mask, has_live_channel = _classify_channels(batch, message, tuning, state.run_s)
    min_count = MIN_CHANNELS_BESIDE_LIVE if has_live_channel else MIN_CHANNELS
    if not _is_stale(batch, message, tuning, mask, state.run_s, min_count):
        return
    first_slot, frozen_count = batch.farms[message.farm].first_slot, 0
    for channel in range(CHANNEL_COUNT):
        frozen_count += mask >> channel & 1
    for channel in range(CHANNEL_COUNT):
        if mask >> channel & 1:
            member_slot = first_slot + tuning.channels[channel]
            member = batch.states[batch.watches[member_slot].place]
            member.is_stuck, member.anchor = True, member.anchor or slot - first_slot + 1
            figures = member.value, 0.0, frozen_count - 1.0, STALE_CONSOLE
            open_finding(batch, message, member_slot, STUCK, state.since_s, figures)


@kernel
def is_anchor_stuck(batch: Batch, message: Message, state: StuckState) -> bool:
    """Return whether the console that `state` was flagged with is still stale. A plateau may outlast the fault."""
    state_index = get_state_index(batch, message, state.anchor - 1)
    return state_index >= 0 and batch.states[state_index].is_stuck


@kernel
def is_station_stale(batch: Batch, message: Message, tuning: StuckTuning) -> bool:
    """Return whether the thermometer on the sensor's feature is flagged as part of a stale console."""
    state_index = get_state_index(batch, message, tuning.channels[THERMOMETER])
    return state_index >= 0 and batch.states[state_index].is_stuck and batch.states[state_index].anchor > 0
