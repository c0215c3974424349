"""A thermometer's hourly history: the last 24 h, the site's mean diurnal cycle, and a set of EWMAs."""

import math
from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, UInt16
from ... import HOUR_S, kernel

DAY_H = 24
CYCLE_WINDOW_DAYS = 20
MAX_CYCLE_GAP_H = 6  # interpolation over a longer gap carries no information about the diurnal cycle

# Indices of the EWMAs, and their windows. A residual is an hour's change minus the diurnal cycle's.
AIR_1D, AIR_4D, AIR_20D, DAILY_RANGE, DAY_TO_DAY, ABS_RESIDUAL, RESIDUAL_BY_CYCLE, CYCLE_SQUARED = range(8)
INTERPOLATED, DEW_4D, DEW_DEPRESSION, DEW_CHANGE, WIND_3H, WIND_8H, WIND_1D, WIND_20D, WIND_CHANGE = range(8, 17)
WINDOWS_H = (24, 96, 480, 480, 720, 4, 8, 8, 12, 96, 480, 5, 3, 8, 24, 480, 5)


class History(Protocol):
    hour_s: float  # the time of the latest sample; the first reading sets the phase of the hourly grid
    air_c: Annotated[np.ndarray, ("f4", DAY_H + 1)]  # indexed by lag in hours
    dew_c: Annotated[np.ndarray, ("f4", DAY_H + 1)]  # dew_c and wind_ms are NaN where not measured
    wind_ms: Annotated[np.ndarray, ("f4", 3)]
    diurnal_change_c: Annotated[np.ndarray, ("f4", DAY_H)]  # the mean change in the hour before each UTC hour
    min_c: Float32  # min_c and max_c are over `air_c`
    max_c: Float32
    ewmas: Annotated[np.ndarray, ("f4", len(WINDOWS_H))]
    ewma_counts: Annotated[np.ndarray, ("u2", len(WINDOWS_H))]
    cycle_hours: UInt16  # the sample count of `diurnal_change_c`
    is_initialized: bool


@kernel
def count_elapsed_hours(history: History, time_s: float, gap_s: float) -> int:
    """Return the hours by which a reading advances the history. It may be early by `gap_s` / 4, up to 15 minutes."""
    if not history.is_initialized:
        return 1
    return math.floor((time_s - history.hour_s + min(gap_s, HOUR_S) / 4) / HOUR_S)


@kernel
def get_utc_hour(history: History) -> int:
    return math.floor(history.hour_s / HOUR_S + 0.5) % DAY_H


@kernel
def get_air_extremes_c(history: History, hour_count: int) -> tuple[float, float]:
    """Return the minimum and maximum air temperature over lags 0 to `hour_count`."""
    min_c = max_c = history.air_c[0]
    for lag in range(1, hour_count + 1):
        min_c, max_c = min(min_c, history.air_c[lag]), max(max_c, history.air_c[lag])
    return min_c, max_c


@kernel
def _update_statistics(history: History, is_interpolated: bool, updates_cycle: bool) -> None:
    air, dew, wind = history.air_c, history.dew_c, history.wind_ms
    hour = get_utc_hour(history)
    expected = history.diurnal_change_c[hour]
    residual = air[0] - air[1] - expected
    if updates_cycle:
        history.diurnal_change_c[hour] += residual / (history.cycle_hours // DAY_H + 1)
        history.cycle_hours = min(history.cycle_hours + 1, DAY_H * (CYCLE_WINDOW_DAYS - 1))
    history.min_c, history.max_c = get_air_extremes_c(history, DAY_H)
    samples = (
        *(air[0], air[0], air[0], history.max_c - history.min_c, abs(air[0] - air[DAY_H])),
        *(abs(residual), residual * expected, expected * expected, np.float32(is_interpolated)),
        *(dew[0], air[0] - dew[0], abs(dew[0] - dew[1])),
        *(wind[0], wind[0], wind[0], wind[0], abs(wind[0] - wind[1])),
    )
    for index in range(len(WINDOWS_H)):
        if not math.isnan(samples[index]):
            history.ewma_counts[index] = min(history.ewma_counts[index] + 1, WINDOWS_H[index])
            history.ewmas[index] += (samples[index] - history.ewmas[index]) / history.ewma_counts[index]


@kernel
def update_history(
    history: History, time_s: float, hour_count: int, air_c: float, dew_c: float, wind_ms: float
) -> None:
    """Advance the history by `hour_count` to these values, interpolating linearly across any gap."""
    air, dew, wind = history.air_c, history.dew_c, history.wind_ms
    updates_cycle = history.is_initialized and hour_count <= MAX_CYCLE_GAP_H
    if not history.is_initialized:
        history.is_initialized, history.hour_s = True, time_s - HOUR_S
        for lag in range(DAY_H + 1):
            air[lag], dew[lag] = air_c, dew_c
        wind[0] = wind[1] = wind[2] = wind_ms
    step_count = min(hour_count, 2 * DAY_H)
    history.hour_s += (hour_count - step_count) * HOUR_S
    for remaining in range(step_count, 0, -1):
        for lag in range(DAY_H, 0, -1):
            air[lag], dew[lag] = air[lag - 1], dew[lag - 1]
        wind[2], wind[1], wind[0] = wind[1], wind[0], wind_ms
        air[0] += (air_c - air[0]) / remaining
        dew[0] = dew_c if math.isnan(dew[0]) else dew[0] + (dew_c - dew[0]) / remaining
        history.hour_s += HOUR_S
        _update_statistics(history, remaining > 1, updates_cycle)
