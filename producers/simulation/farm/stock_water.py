"""Livestock water: a trough refilled by a proportional float valve, and the well that supplies it and the beds."""

from typing import Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.model.times import DAY_S, HOUR_S
from ....pipeline.structs import Records, UInt64, to_dtype
from ..prng import sample_smooth_noise
from .weather import WeatherSample

TROUGH_AREA_M2 = 2.0
OVERFLOW_LEVEL_M, VALVE_CLOSED_LEVEL_M, VALVE_TRAVEL_M = 0.55, 0.45, 0.08
VALVE_M3_PER_H = 1.2  # fully open
LITRES_PER_HEAD, EXTRA_LITRES_PER_C = 35.0, 2.0  # daily intake of a beef cow, and its increase per °C above 15
NOT_STUCK = -1.0  # sentinel in `stuck_opening`, whose other values are 0 to 1

BED_AREA_M2 = 200.0
SPECIFIC_YIELD = 0.15  # the drainable fraction of the aquifer's volume
RECHARGE_LAG_S, RECESSION_LAG_S, DRAWDOWN_LAG_S = 10 * DAY_S, 120 * DAY_S, HOUR_S
DRAWDOWN_M_PER_M3_PER_H = 0.25
DRY_SEASON_LEVEL_M = 12.0  # of water above the sensor


class TroughState(Protocol):
    key: UInt64
    head: float  # number of cattle
    level_m: float
    supplied_m3: float  # this and the remaining fields are cumulative
    rain_m3: float
    consumed_m3: float
    evaporated_m3: float
    overflow_m3: float


class WellState(Protocol):
    percolating_mm: float  # drained from the beds, and not yet at the water table
    water_table_m: float
    drawdown_m: float


TROUGH, WELL = to_dtype(TroughState), to_dtype(WellState)


@kernel
def _compute_demand_m3_per_h(trough: TroughState, sample: WeatherSample, time_s: float) -> float:
    """Return the herd's drinking rate, which is bursty and mostly diurnal. Both factors have a mean of about 1."""
    daily_m3 = trough.head * (LITRES_PER_HEAD + EXTRA_LITRES_PER_C * max(sample.air_c - 15, 0.0)) / 1000
    diurnal_factor = 0.1 + 1.8 * np.sin(np.pi * (sample.solar_hour - 1) / 24) ** 4 / 0.75
    burst_factor = max(sample_smooth_noise(trough.key, time_s / HOUR_S), 0.0) / 0.42
    return daily_m3 / 24 * diurnal_factor * burst_factor


@kernel
def advance_troughs(
    troughs: Records[TroughState],
    weather: np.ndarray,
    times_s: np.ndarray,
    tick_s: float,
    stuck_opening: np.ndarray,
    level_m: np.ndarray,
    supplied_m3: np.ndarray,
) -> None:
    """Advance each trough, and fill `level_m` and `supplied_m3`. They and `stuck_opening` are by [tick, farm]."""
    steps = int(np.ceil(tick_s / 100))
    step_h = tick_s / HOUR_S / steps
    for tick in range(weather.shape[0]):
        for farm in range(weather.shape[1]):
            trough, sample, before_m3 = troughs[farm], weather[tick, farm], troughs[farm].supplied_m3
            demand_m3 = _compute_demand_m3_per_h(trough, sample, times_s[tick]) * step_h
            rain_m3 = sample.rain_mm * TROUGH_AREA_M2 / 1000 / steps
            for _ in range(steps):
                opening = stuck_opening[tick, farm]
                if opening == NOT_STUCK:
                    opening = min(max((VALVE_CLOSED_LEVEL_M - trough.level_m) / VALVE_TRAVEL_M, 0.0), 1.0)
                inflow_m3 = opening * VALVE_M3_PER_H * step_h
                volume_m3 = trough.level_m * TROUGH_AREA_M2 + inflow_m3 + rain_m3
                consumed_m3 = min(demand_m3, volume_m3)
                evaporated_m3 = min(sample.reference_et_mm * TROUGH_AREA_M2 / 1000 / steps, volume_m3 - consumed_m3)
                overflow_m3 = max(volume_m3 - consumed_m3 - evaporated_m3 - OVERFLOW_LEVEL_M * TROUGH_AREA_M2, 0.0)
                trough.level_m = (volume_m3 - consumed_m3 - evaporated_m3 - overflow_m3) / TROUGH_AREA_M2
                trough.supplied_m3 += inflow_m3
                trough.rain_m3 += rain_m3
                trough.consumed_m3 += consumed_m3
                trough.evaporated_m3 += evaporated_m3
                trough.overflow_m3 += overflow_m3
            level_m[tick, farm], supplied_m3[tick, farm] = trough.level_m, trough.supplied_m3 - before_m3


@kernel
def advance_wells(
    wells: Records[WellState], drainage_mm: np.ndarray, pumped_m3: np.ndarray, tick_s: float, level_m: np.ndarray
) -> None:
    """Advance each well: a linear reservoir recharged by drainage over weeks, minus a first-order pumping drawdown."""
    alpha = 1 - np.exp(-tick_s / DRAWDOWN_LAG_S)
    for tick in range(level_m.shape[0]):
        for farm in range(level_m.shape[1]):
            well = wells[farm]
            recharge_mm = well.percolating_mm * tick_s / RECHARGE_LAG_S
            well.percolating_mm += drainage_mm[tick, farm] - recharge_mm
            recession_m = well.water_table_m * tick_s / RECESSION_LAG_S
            well.water_table_m += recharge_mm / 1000 / SPECIFIC_YIELD - recession_m
            steady_m = DRAWDOWN_M_PER_M3_PER_H * pumped_m3[tick, farm] * HOUR_S / tick_s
            well.drawdown_m += (steady_m - well.drawdown_m) * alpha
            level_m[tick, farm] = max(DRY_SEASON_LEVEL_M + well.water_table_m - well.drawdown_m, 0.0)
