"""A user's own limits on any sensor. A finding is about the farm, so the readings' quality is unchanged.

Each limit is a timer with hysteresis. A sensor has one finding, at the highest severity that it has reached.
See docs/how-to/set-limits.md.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Protocol, override

import numpy as np

from ....pipeline.model.records import Severity
from ....pipeline.notices import Rule
from ....pipeline.structs import UInt8, to_dtype
from ... import MINUTE_S, Alarm, Batch, Check, Detector, HeadlandError, Quality, Quantity, Sensor, Words, kernel
from ...api import Message, add_figures, is_open, open_finding, refresh_finding, resolve_finding, restate_finding
from ...sensor_index import SensorIndex
from ...stats.change_limits import NO_LIMIT, ChangeLimit
from ..spike import MIN_SPIKE
from .debounce import Debouncer, accept_reading, measure_outage_s
from .messages import describe_threshold
from .sector import NO_SECTOR, Sector, build_sector_limits, compute_proximity_deg
from .settings import (
    SEVERITIES,
    SIGNS,
    SensorRules,
    ThresholdSettings,
    build_limits,
    require_unambiguous_unit,
)

THRESHOLD = 0
SIDE_COUNT, RANK_COUNT = len(SIGNS), len(SEVERITIES)  # a rank is an index into SEVERITIES
LEVEL, CLEAR_LEVEL, DURATION = range(3)  # the fields of `Limit`
MAX_OUTAGE_FRACTION = 0.25  # of a limit's duration; a longer outage restarts its timer
REFRESH_INTERVAL_S, CRITICAL_REFRESH_INTERVAL_S = 59 * MINUTE_S, 9 * MINUTE_S  # a critical alert repeats
_SPIKELESS_QUANTITIES = {Quantity.RAIN, Quantity.IRRIGATION, Quantity.WIND_DIRECTION}  # any jump may be real


class ThresholdTuning(Protocol):
    limits: Annotated[np.ndarray, ("f8", (SIDE_COUNT, RANK_COUNT, 3))]
    min_jump: ChangeLimit
    sector: Sector
    unit: Annotated[str, "U32"]  # for messages; empty for the standard unit


class ThresholdState(Protocol):
    """Extremes and levels are multiplied by the sign of their side."""

    debouncer: Debouncer
    outage_s: float  # the longest since the last accepted reading
    beyond_since_s: Annotated[np.ndarray, ("f8", (SIDE_COUNT, RANK_COUNT))]  # 0 while within the limit
    is_active: Annotated[np.ndarray, ("u1", (SIDE_COUNT, RANK_COUNT))]
    extremes: Annotated[np.ndarray, ("f8", SIDE_COUNT)]  # since the first of the side's timers started
    direction_deg: float  # a vane's last reading
    since_s: float  # this and the following fields describe the open finding
    described_s: float
    crossed_s: float  # crossed_s, level and rank are of the most severe limit that it has reached
    level: float
    rank: UInt8
    side: UInt8


@kernel
def _update_limits(state: ThresholdState, tuning: ThresholdTuning, side: int, value: float, outage_s: float) -> int:
    """Advance one side's timers to the accepted `value`. Return the highest rank that is active, or -1."""
    debouncer, since_s, is_active, limits = state.debouncer, state.beyond_since_s, state.is_active, tuning.limits
    level, jump_level = (value, debouncer.jump_min) if side == 0 else (-value, -debouncer.jump_max)
    active_rank, extreme = -1, level
    for rank in range(RANK_COUNT - 1, -1, -1):
        limit, duration_s = limits[side, rank, LEVEL], limits[side, rank, DURATION]
        if since_s[side, rank] != 0:
            extreme = max(level, state.extremes[side])
        if is_active[side, rank] and level > limits[side, rank, CLEAR_LEVEL]:
            pass  # within the hysteresis
        elif level > limit:
            if since_s[side, rank] == 0 or outage_s > MAX_OUTAGE_FRACTION * duration_s:
                since_s[side, rank] = debouncer.jump_s if jump_level > limit and not outage_s else debouncer.last_s
            # A more severe limit activates this one, so that the finding stays open when that one clears.
            is_active[side, rank] = active_rank >= 0 or debouncer.last_s - since_s[side, rank] >= duration_s
        else:
            is_active[side, rank], since_s[side, rank] = False, 0.0
        if is_active[side, rank]:
            active_rank = max(active_rank, rank)
    state.extremes[side] = extreme
    return active_rank


@kernel
def _add_details(batch: Batch, message: Message, slot: int, state: ThresholdState) -> None:
    add_figures(batch, message, slot, THRESHOLD, (float(state.side), float(state.rank), state.direction_deg, 0.0))
    state.described_s = message.time_s


@kernel
def _get_figures(state: ThresholdState) -> tuple[float, float, float, float]:
    return state.debouncer.accepted_value, state.level, state.extremes[state.side], state.crossed_s


@kernel
def _set_rank(state: ThresholdState, tuning: ThresholdTuning, rank: int) -> None:
    state.rank, state.level = rank, tuning.limits[state.side, rank, LEVEL]
    state.crossed_s = state.beyond_since_s[state.side, rank]


@kernel
def _sync_finding(batch: Batch, message: Message, slot: int, ranks: tuple[int, int]) -> None:
    """Open, update or close the finding, given the highest active rank of each side."""
    state, tuning = batch.states[batch.watches[slot].place], batch.tunings[batch.watches[slot].place]
    if is_open(batch, slot, THRESHOLD):
        interval_s = CRITICAL_REFRESH_INTERVAL_S if state.rank == RANK_COUNT - 1 else REFRESH_INTERVAL_S
        if ranks[state.side] < 0:
            resolve_finding(batch, message, slot, THRESHOLD, state.since_s, _get_figures(state))
        elif ranks[state.side] > state.rank:
            _set_rank(state, tuning, ranks[state.side])
            restate_finding(batch, message, slot, THRESHOLD, state.since_s, _get_figures(state))
        elif message.time_s - state.described_s >= interval_s:
            refresh_finding(batch, message, slot, THRESHOLD, state.since_s, _get_figures(state))
        else:
            return
        _add_details(batch, message, slot, state)
    if not is_open(batch, slot, THRESHOLD) and max(ranks) >= 0:
        state.side = ranks[1] > ranks[0]
        _set_rank(state, tuning, ranks[state.side])
        state.since_s = state.crossed_s
        open_finding(batch, message, slot, THRESHOLD, state.since_s, _get_figures(state))
        _add_details(batch, message, slot, state)


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0 or batch.qualities[row] >= Quality.SUSPECT.value:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            state.outage_s = max(state.outage_s, measure_outage_s(state.debouncer, message.time_s))
            if not math.isnan(tuning.sector.width_deg):
                state.direction_deg, value = value, compute_proximity_deg(tuning.sector, value)
            if accept_reading(state.debouncer, tuning.min_jump, message.time_s, value):
                above_rank = _update_limits(state, tuning, 0, value, state.outage_s)
                below_rank = _update_limits(state, tuning, 1, value, state.outage_s)
                state.outage_s = 0.0
                _sync_finding(batch, message, slot, (above_rank, below_rank))


@contextmanager
def _prefix_errors(sensor: Sensor) -> Iterator[None]:
    try:
        yield
    except HeadlandError as error:
        raise HeadlandError(f"threshold on sensor {sensor.name!r}: {error}") from None


class Threshold(Detector):
    name = "threshold"
    order = 75
    checks = (Check("threshold"),)
    quantities = frozenset(Quantity)
    grades = False
    settings = ThresholdSettings
    tuning = to_dtype(ThresholdTuning)
    state = to_dtype(ThresholdState)
    scan = staticmethod(scan_batch)

    @override
    def is_enabled(self, settings: ThresholdSettings | SensorRules) -> bool:
        return bool(settings.rules)

    @override
    def validate_rule(self, rule: Rule, sensors: Iterable[Sensor]) -> None:
        limits = ThresholdSettings(**rule.model_extra or {}).list_limits()
        if limits and rule.sensor is None and rule.quantity is None:
            raise HeadlandError("a threshold rule with a limit needs a `sensor` or a `quantity`")
        for sensor in sensors:
            with _prefix_errors(sensor):
                for side, amount in limits:
                    require_unambiguous_unit(sensor, side, amount)

    @override
    def tune(
        self, sensor: Sensor, settings: ThresholdSettings | SensorRules, farm_sensors: SensorIndex
    ) -> tuple[Any, ...]:
        with _prefix_errors(sensor):
            if sensor.quantity is Quantity.WIND_DIRECTION and settings.rules:
                sector, limits = build_sector_limits(sensor, settings.rules)
            else:
                sector, limits = NO_SECTOR, build_limits(sensor, settings.rules)
        has_spikes = sensor.quantity not in _SPIKELESS_QUANTITIES and not sensor.states
        min_jump = MIN_SPIKE.get(sensor.quantity, ChangeLimit(0.0, 0.0)) if has_spikes else NO_LIMIT
        units = [amount.unit for rule in settings.rules for _, amount in rule.list_limits()]
        return limits, min_jump, sector, units[-1] if units else ""

    @override
    def get_severity(self, alarm: Alarm) -> Severity:
        return SEVERITIES[int(alarm.extra_figures[1])]

    @override
    def describe(self, alarm: Alarm) -> Words:
        return describe_threshold(alarm)


DETECTOR = Threshold()
