"""One thermometer's state, the plausibility filter on its readings, and its staleness timeout."""

import math
from typing import Protocol

from ....pipeline.formulas import compute_dew_point_c
from ....pipeline.structs import Float32, UInt8, to_dtype
from ... import DAY_S, HOUR_S, MINUTE_S, kernel
from .climatology import Climatology
from .forecast import ErrorStats
from .history import AIR_1D, History
from .sun import Sun, get_hours_until_night

CHIP_FAILURE_C = -39.0  # common chips give -40, -45 or -46.85 °C for a raw count of zero
MAX_JUMP_C = 25.0
JUMP_TIMEOUT_H = 6.0  # after this, even a larger jump is accepted
MAX_MISSED_REPORTS = 3
MIN_TIMEOUT_S = HOUR_S
MAX_GAP_FACTOR = 2  # random packet loss almost never causes a gap twice the recent maximum
MAX_TIMEOUT_FACTOR = 2  # caps the timeout on a lossy link
MAX_GAP_DECAY_S = 14 * DAY_S
WARMUP_H = 6  # until then a new thermometer has little trend, and its outlook depends mostly on its level
AUXILIARY_TTL_S = 3 * HOUR_S  # of a humidity or wind reading
MIN_TREND_SPAN_S, MAX_TREND_SPAN_S = 29 * MINUTE_S, 4 * HOUR_S


class Outlook(Protocol):
    minimum_c: float
    chance: float
    threshold_c: float
    expected_s: float


class Trend(Protocol):
    """Two accepted readings at least MIN_TREND_SPAN_S apart. The trend is measured from the older one."""

    older_s: float
    older_c: float
    newer_s: float
    newer_c: float


class Episode(Protocol):
    """The watch or warning that is open on this thermometer. It covers the readings of the whole station."""

    outlook: Outlook  # when the current night was first reported
    noon_s: float  # the solar noon before the current night; 0 in state saved by 0.2.0
    night_s: float  # as reported: a watch may concern a later night
    arrived_s: float  # in the current night; this and `first_arrived_s` are NaN until frost arrives
    first_arrived_s: float
    lowest_c: float
    lowest_s: float
    reported_c: float  # the air temperature in the latest description


class Outage(Protocol):
    """The `frost_unknown` finding that is open on this thermometer."""

    since_s: float
    is_reporting: bool


class Thermometer(Protocol):
    history: History
    climatology: Climatology
    sun: Sun
    outlook: Outlook  # for tonight, or for tomorrow night if that triggers a watch
    trend: Trend
    episode: Episode
    outage: Outage
    last_accepted_s: float  # timestamps are 0 until first set
    last_good_s: float  # a good reading is accepted here and not graded suspect by another check
    deadline_s: float  # for the next good reading
    last_reading_s: float
    humidity_s: float
    wind_s: float
    last_trigger_s: float  # when the condition for `alarm` last held
    opened_s: float
    restated_s: float
    forecast_error: ErrorStats
    last_accepted_c: float
    previous_c: float  # the accepted reading before that
    last_reading_c: Float32
    humidity: Float32  # a dew point, or a relative humidity if `is_relative`
    humid_air_c: Float32  # the air temperature when `humidity` was measured
    wind_ms: Float32
    interval_s: Float32
    max_gap_s: Float32  # a decaying maximum that excludes outages
    alarm: UInt8
    is_relative: bool
    is_overdue: bool
    is_stale: bool
    is_suspect: bool  # the latest reading was not good


THERMOMETER = to_dtype(Thermometer)


@kernel
def _get_max_change_c(elapsed_s: float) -> float:
    """Return about 5 °C in five minutes and 9 °C in an hour, which only the sharpest fronts exceed."""
    return min(3 + 6 * math.sqrt(elapsed_s / HOUR_S), MAX_JUMP_C)


@kernel
def is_plausible(state: Thermometer, time_s: float, air_c: float) -> bool:
    """Reject a jump until the next reading confirms it. The spike check decides too late to prevent an alarm."""
    jump_c, elapsed_s = abs(air_c - state.last_accepted_c), time_s - state.last_accepted_s
    if air_c <= CHIP_FAILURE_C and jump_c > 5:
        return False
    if state.last_accepted_s == 0 or jump_c <= _get_max_change_c(elapsed_s):
        return True
    is_confirmed = 1e-3 < abs(air_c - state.last_reading_c) <= _get_max_change_c(time_s - state.last_reading_s)
    return is_confirmed and (jump_c <= MAX_JUMP_C or elapsed_s >= JUMP_TIMEOUT_H * HOUR_S)


@kernel
def compute_timeout_s(state: Thermometer) -> float:
    """Return the time without a good reading after which the thermometer is stale."""
    base_s = max(MAX_MISSED_REPORTS * (state.interval_s if state.interval_s > 0 else HOUR_S), MIN_TIMEOUT_S)
    return min(max(base_s, MAX_GAP_FACTOR * state.max_gap_s), MAX_TIMEOUT_FACTOR * base_s)


@kernel
def get_extra_lead_h(state: Thermometer) -> float:
    """Return the hours by which the sampling interval, and so the wait for the next outlook, exceeds one hour."""
    return max(state.interval_s / HOUR_S - 1, 0.0)


@kernel
def is_warming_up(state: Thermometer) -> bool:
    return state.history.ewma_counts[AIR_1D] + get_extra_lead_h(state) < WARMUP_H


@kernel
def is_early(state: Thermometer, hour: float) -> bool:
    """Return whether a warning can be deferred: the night has not started, or the thermometer is in warm-up."""
    return is_warming_up(state) or get_hours_until_night(hour) > get_extra_lead_h(state)


@kernel
def is_fresh(measured_s: float, time_s: float) -> bool:
    return measured_s != 0 and abs(time_s - measured_s) <= AUXILIARY_TTL_S


@kernel
def get_dew_point_c(state: Thermometer) -> float:
    """Return the dew point at the last accepted reading, or NaN."""
    dew_c = compute_dew_point_c(state.humid_air_c, state.humidity) if state.is_relative else state.humidity
    return min(dew_c, state.last_accepted_c) if is_fresh(state.humidity_s, state.last_accepted_s) else math.nan


@kernel
def get_trend_c_per_h(state: Thermometer) -> float:
    """Return the rate of change over the last half hour to hour, or since the previous slower reading, or NaN."""
    span_s = state.last_accepted_s - state.trend.older_s
    is_known = state.trend.older_s != 0 and span_s <= MAX_TREND_SPAN_S
    return (state.last_accepted_c - state.trend.older_c) / span_s * HOUR_S if is_known else math.nan


@kernel
def record_reading(
    state: Thermometer, time_s: float, air_c: float, catalog_interval_s: float, is_accepted: bool
) -> float:
    """Update the interval estimates and the last readings. Return the seconds since the previous reading."""
    gap_s = time_s - state.last_reading_s if state.last_reading_s != 0 else 0.0
    if gap_s <= compute_timeout_s(state):
        state.max_gap_s = max(gap_s, state.max_gap_s * (1 - gap_s / MAX_GAP_DECAY_S))
    if catalog_interval_s > 0 or state.interval_s == 0:
        state.interval_s = catalog_interval_s if catalog_interval_s > 0 else gap_s
    else:  # clipped, so that only repeated outages raise the estimate
        state.interval_s += (min(gap_s, 2 * state.interval_s + HOUR_S) - state.interval_s) / 4
    state.last_reading_s, state.last_reading_c = time_s, air_c
    if is_accepted:
        if time_s - state.humidity_s < state.humidity_s - state.last_accepted_s:
            state.humid_air_c = air_c  # this reading is nearer in time to the humidity reading
        state.last_accepted_s, state.last_accepted_c, state.previous_c = time_s, air_c, state.last_accepted_c
        trend = state.trend
        if trend.newer_s == 0 or time_s - trend.newer_s >= MIN_TREND_SPAN_S:
            trend.older_s, trend.older_c, trend.newer_s, trend.newer_c = trend.newer_s, trend.newer_c, time_s, air_c
    return gap_s
