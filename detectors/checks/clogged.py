"""Clogged: a rain gauge that reports no rain while soil probes show wetting events.

A one-sided CUSUM accumulates the missed events. Unlogged irrigation looks the same to a single probe, so an event is
scored by its evidence for rain: it came with cold air, reached every bed, or hit ground that only rain has wetted.
"""

import math
from typing import Annotated, Protocol, override

import numpy as np

from ...pipeline.structs import Float32, Int16, Int32, to_dtype
from .. import HOUR_S, Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words, kernel
from ..api import close_finding, is_open, open_finding
from ..sensor_index import SensorIndex
from ..stats import hourly
from ..stats.change_limits import SOIL_FREEZING_C
from ..stats.hourly import BACKLOG_TIMEOUT_H, BUFFER_H, FarmView, find_extremes, get_hourly_value, sum_amounts
from ..stats.neighbours import NO_SENSOR, find_by_depth, get_depth_m, pad_positions

CLOGGED = 0
WEATHER_QUANTITIES = (Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY)
MAX_PROBE_DEPTH_M = 0.3  # deeper soil may wet days after the rain
BED_COUNT = 6  # enough to distinguish rain from one valve
MIN_WETTING, MAX_RISE_H = 0.03, 6  # in m3/m3, which takes several millimetres of water, and in hours
BASELINE_RISE_PER_H = 0.001  # a slower rise is not a wetting event
MIN_PEER_RISE = 0.01  # in another bed
EVENT_WINDOW_H = 24  # wettings closer together are one event
MIN_RAIN_MM = 1.0  # per day; a blocked funnel may still drip
MIN_COOLING_24H_C, MIN_COOLING_2H_C = 5.0, 2.0  # a storm's outflow meets both
MIN_RAIN_HUMIDITY_PCT = 80.0  # rain that wets the soil leaves the air at least this humid
SCHEDULE_TOLERANCE_H = 1  # an event this near the previous one's time of day suggests an irrigation timer
RAIN_FED_COUNT = 5  # consecutive events that the gauge measured, after which the ground counts as rain-fed
MIN_MEASURED_COUNT = 2  # such events, with fewer of which irrigation is as likely as rain
RAIN_SCORE, POSSIBLE_RAIN_SCORE, WEAK_RAIN_SCORE, IRRIGATION_SCORE, CUSUM_THRESHOLD = 1.0, 0.5, 0.45, -1.0, 2.0


class CloggedTuning(Protocol):
    is_shallow: bool  # the remaining fields are the positions of a gauge's reference sensors
    beds: Annotated[np.ndarray, ("i2", BED_COUNT)]
    soil_thermometer: Int16
    air_thermometer: Int16
    hygrometer: Int16


class CloggedState(Protocol):
    hours: hourly.HourlyBuffer
    baseline: Float32  # probes only; the remaining fields are for gauges
    cusum: Float32
    since_s: float
    scored_hour: Int32
    missed_hour: Int32
    has_missed: bool  # an event, since the gauge last measured rain
    missed_count: Int32  # events since `since_s`
    measured_count: Int32


class CloggedFarmState(Protocol):
    wetting_hour: Int32
    irrigated_hour: Int32


@kernel
def _has_cold_outflow(farm: FarmView, tuning: CloggedTuning, event_hour: int) -> bool:
    state_index = hourly.locate_state(farm, tuning.air_thermometer)
    if state_index < 0:
        return False
    air, has_cooled_24h, has_cooled_2h = farm.states[state_index].hours, False, False
    for hour in range(event_hour - 3, event_hour + 3):
        has_cooled_24h |= get_hourly_value(air, hour - 24) - get_hourly_value(air, hour) >= MIN_COOLING_24H_C
        has_cooled_2h |= get_hourly_value(air, hour - 2) - get_hourly_value(air, hour) >= MIN_COOLING_2H_C
    return has_cooled_24h and has_cooled_2h


@kernel
def _score_missed_event(farm: FarmView, state: CloggedState, tuning: CloggedTuning, hour: int) -> float:
    """Return the CUSUM increment for a wetting event at `hour` that the gauge did not measure."""
    wet_count = dry_count = 0
    for position in tuning.beds:
        minimum, _, rise = find_extremes(farm, position, hour - EVENT_WINDOW_H, hour + BACKLOG_TIMEOUT_H)
        wet_count += rise >= MIN_PEER_RISE
        dry_count += rise < MIN_PEER_RISE and minimum < math.inf
    max_humidity_pct = find_extremes(farm, tuning.hygrometer, hour - MAX_RISE_H, hour + 2)[1]
    if dry_count > wet_count or -math.inf < max_humidity_pct < MIN_RAIN_HUMIDITY_PCT:
        return 0.0  # irrigation of one bed is no evidence about the gauge
    if _has_cold_outflow(farm, tuning, hour):
        return RAIN_SCORE
    if state.has_missed and (hour - state.missed_hour + SCHEDULE_TOLERANCE_H) % 24 <= 2 * SCHEDULE_TOLERANCE_H:
        return IRRIGATION_SCORE
    if wet_count > 1 and not dry_count:
        return RAIN_SCORE if state.measured_count >= RAIN_FED_COUNT or wet_count > 2 else POSSIBLE_RAIN_SCORE
    if state.measured_count >= RAIN_FED_COUNT:
        return POSSIBLE_RAIN_SCORE
    return WEAK_RAIN_SCORE if state.measured_count >= MIN_MEASURED_COUNT else 0.0


@kernel
def _update_cusum(farm: FarmView, state: CloggedState, tuning: CloggedTuning, farm_state: CloggedFarmState) -> None:
    """Score the farm's latest wetting event, unless the gauge measured it or a thaw or irrigation explains it."""
    hour = state.scored_hour = farm_state.wetting_hour
    if sum_amounts(state.hours, hour - EVENT_WINDOW_H, hour + BUFFER_H) >= MIN_RAIN_MM:
        state.measured_count = min(state.measured_count + 1, RAIN_FED_COUNT)
        return
    may_be_thaw = (
        find_extremes(farm, tuning.soil_thermometer, hour - BUFFER_H, hour + 1)[0] < SOIL_FREEZING_C
        or find_extremes(farm, tuning.air_thermometer, hour - BUFFER_H, hour + 1)[0] < 0
    )
    if may_be_thaw or farm_state.irrigated_hour >= hour - EVENT_WINDOW_H:
        return
    if state.cusum == 0:
        state.since_s, state.missed_count = hour * HOUR_S, 0
    state.cusum = max(state.cusum + _score_missed_event(farm, state, tuning, hour), 0.0)
    state.has_missed, state.missed_hour, state.missed_count = True, hour, state.missed_count + 1


@kernel
def _detect_wetting(state: CloggedState, farm_state: CloggedFarmState, hour: int, value: float) -> None:
    """Record a wetting event when `value` exceeds a slew-limited lower envelope by MIN_WETTING."""
    elapsed_h = hour - state.hours.latest_hour
    max_baseline = state.baseline + min(elapsed_h, MAX_RISE_H) * BASELINE_RISE_PER_H
    state.baseline = min(value, max_baseline) if state.hours.reading_count and elapsed_h <= BUFFER_H else value
    if value - state.baseline >= MIN_WETTING:
        state.baseline = value
        if farm_state.wetting_hour == 0 or hour >= farm_state.wetting_hour + EVENT_WINDOW_H:
            farm_state.wetting_hour = hour


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        hour, farm_state = hourly.to_epoch_hour(message.time_s), batch.farm_states[message.farm]
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0 or not batch.tunings[state_index].is_shallow:
                continue
            state, quantity = batch.states[state_index], batch.sensors[slot].quantity
            is_gauge = quantity == Quantity.RAIN.value
            if batch.qualities[row] >= (Quality.BAD.value if is_gauge else Quality.SUSPECT.value):
                continue
            if quantity == Quantity.SOIL_MOISTURE.value and hour != state.hours.latest_hour:
                _detect_wetting(state, farm_state, hour, value)
            elif quantity == Quantity.IRRIGATION.value and value > 0:
                farm_state.irrigated_hour = hour
            hourly.add_reading(state.hours, hour, value, is_gauge)
            if not is_gauge:
                continue
            if state.has_missed and value > 0 and sum_amounts(state.hours, hour - 24, hour + 1) >= MIN_RAIN_MM:
                if not is_open(batch, slot, CLOGGED):
                    state.measured_count = 0  # the gauge works, so the ground has another water source
                state.cusum, state.has_missed = 0.0, False
                close_finding(batch, message, slot, CLOGGED)
            if farm_state.wetting_hour != state.scored_hour and hour >= farm_state.wetting_hour + BACKLOG_TIMEOUT_H:
                farm = FarmView(batch.states, batch.watches, batch.farms[message.farm].first_slot)
                _update_cusum(farm, state, batch.tunings[state_index], farm_state)
                if state.cusum >= CUSUM_THRESHOLD:
                    open_finding(batch, message, slot, CLOGGED, state.since_s, (state.missed_count, 0, 0, 0))


def _select_probes(farm_sensors: SensorIndex) -> list[int]:
    """Return the position of each bed's shallowest probe, for at most BED_COUNT beds."""
    probes = farm_sensors.find_by_quantity(Quantity.SOIL_MOISTURE)
    position_by_bed: dict[str | None, int] = {}
    for depth_m, position in sorted((get_depth_m(probe), position) for position, probe in probes):
        if depth_m <= MAX_PROBE_DEPTH_M:
            position_by_bed.setdefault(farm_sensors[position].feature, position)
    return list(position_by_bed.values())[:BED_COUNT]


class Clogged(Detector):
    name = "clogged"
    order = 45  # before the soil model, which must not use a clogged gauge
    checks = (Check("clogged", taints=Quality.SUSPECT),)
    witnesses = frozenset({Quantity.SOIL_MOISTURE, Quantity.IRRIGATION, *WEATHER_QUANTITIES})
    quantities = witnesses | {Quantity.RAIN}
    grades = False
    tuning = to_dtype(CloggedTuning)
    state = to_dtype(CloggedState)
    farm_state = to_dtype(CloggedFarmState)
    renamed_fields = hourly.HOURLY_BUFFER_RENAMES | {
        "base": "baseline",
        "suspicion": "cusum",
        "judged_hour": "scored_hour",
        "counted": "missed_count",
        "caught": "measured_count",
        "soaked_hour": "wetting_hour",
    }
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: Settings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        probes = _select_probes(farm_sensors) if sensor.quantity == Quantity.RAIN else []
        weather_sensors = (
            find_by_depth(farm_sensors[probes[0]], farm_sensors, quantity) if probes else NO_SENSOR
            for quantity in WEATHER_QUANTITIES
        )
        return get_depth_m(sensor) <= MAX_PROBE_DEPTH_M, pad_positions(probes, BED_COUNT), *weather_sensors

    @override
    def describe(self, alarm: Alarm) -> Words:
        missed_count = int(alarm.figures[0])
        message = (
            f"has caught no rain since {alarm.local(alarm.since_s)}, though the soil was soaked {missed_count} times:"
            " clear its funnel and check that its bucket tips"
        )
        return Words(message, {"missed_soakings": missed_count})


DETECTOR = Clogged()
