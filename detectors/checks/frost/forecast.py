"""Bias-corrects a weather service's forecast for one thermometer, and blends it with the model's prediction."""

import math
from typing import Annotated, Protocol

import numpy as np

from ....pipeline.notices import Forecast
from ....pipeline.structs import Float32, UInt8
from ... import HOUR_S, Record, kernel
from .model import HORIZONS_H, MEDIAN, QUANTILES, make_monotonic

FORECAST_H = 72
MAX_INTERPOLATED_GAP_H = 6  # between two points of a forecast
ERROR_DECAY_H = 4.0  # the time constant with which the current error decays to the bias
ERROR_WINDOW_H = 60  # only pre-dawn hours are sampled, so about two weeks
# The prior: an error of 2 °C in the night's minimum, weighted as two nights of samples.
PRIOR_VARIANCE_C2, PRIOR_WEIGHT_H = 4.0, 8
MIN_VARIANCE_C2 = 0.25


class HourlyForecast(Protocol):
    issued_s: float
    first_s: float
    air_c: Annotated[np.ndarray, ("f4", FORECAST_H)]  # NaN if missing
    is_present: bool


class ErrorStats(Protocol):
    """The statistics of the thermometer minus the forecast."""

    bias_c: Float32
    extra_variance_c2: Float32
    sample_count: UInt8


def store_forecast(forecast: Forecast, stored: Record) -> None:
    """Resample `forecast` to an hourly grid in `stored`, unless that holds a newer forecast."""
    issued_s = forecast.issued.timestamp()
    if stored["is_present"] and issued_s < stored["issued_s"]:
        return
    first_s = issued_s // HOUR_S * HOUR_S
    points = sorted(((point.time.timestamp() - first_s) / HOUR_S, point.air_temperature_c) for point in forecast.points)
    hours, air_c = np.array(points).T
    grid = np.arange(FORECAST_H)
    edges = np.concatenate([[-np.inf], hours, [np.inf]])
    next_edge = np.searchsorted(edges, grid)
    gaps_h = edges[next_edge] - edges[next_edge - 1]
    hourly_c = np.where(gaps_h <= MAX_INTERPOLATED_GAP_H, np.interp(grid, hours, air_c), np.nan)
    is_on_grid = (hours > -0.5) & (hours < FORECAST_H - 0.5)
    np.fmin.at(hourly_c, np.rint(hours[is_on_grid]).astype(int), air_c[is_on_grid])
    stored["issued_s"], stored["first_s"], stored["air_c"], stored["is_present"] = issued_s, first_s, hourly_c, True


@kernel
def is_current(forecast: HourlyForecast, time_s: float) -> bool:
    return forecast.is_present and time_s < forecast.first_s + FORECAST_H * HOUR_S


@kernel
def get_forecast_c(forecast: HourlyForecast, time_s: float) -> float:
    """Return the forecast air temperature at the hour nearest to `time_s`, or NaN."""
    hour = (time_s - forecast.first_s) / HOUR_S + 0.5
    return forecast.air_c[int(hour)] if forecast.is_present and 0 <= hour < FORECAST_H else math.nan


@kernel
def update_error_stats(errors: ErrorStats, error_c: float) -> None:
    """Update the EWMAs of the forecast's bias and of its variance in excess of the prior."""
    if not math.isnan(error_c):
        errors.sample_count = min(errors.sample_count + 1, ERROR_WINDOW_H)
        rate, residual_c = 1 / (errors.sample_count + PRIOR_WEIGHT_H), error_c - errors.bias_c
        errors.bias_c += rate * residual_c
        errors.extra_variance_c2 += rate * (residual_c * residual_c - PRIOR_VARIANCE_C2 - errors.extra_variance_c2)


@kernel
def _blend_quantiles(drops_c: np.ndarray, forecast_drop_c: float, forecast_variance: float) -> None:
    """Shift one horizon's quantiles towards the forecast, by inverse-variance weighting."""
    median_c, extra_drop_c = drops_c[MEDIAN], forecast_drop_c - drops_c[MEDIAN]
    variance = ((drops_c[MEDIAN + 2] - drops_c[MEDIAN - 2]) / 2.35) ** 2  # 12 % to 88 % is 2.35 sigma
    # Any difference beyond both variances is split between them if the forecast is colder, since it may include a
    # front that the station cannot observe. If the forecast is warmer, it is all attributed to the forecast.
    unexplained = max(extra_drop_c * extra_drop_c - variance - forecast_variance, 0.0)
    model_variance = variance + (unexplained / 2 if extra_drop_c > 0 else 0.0)
    weight = model_variance / (variance + forecast_variance + unexplained)
    # The errors are correlated, so narrow by half as much as independent errors would allow.
    scale = math.sqrt(model_variance / variance * (1 - weight / 2))
    for quantile in range(len(QUANTILES)):
        drops_c[quantile] = median_c + weight * extra_drop_c + (drops_c[quantile] - median_c) * scale


@kernel
def blend_forecast(
    forecast: HourlyForecast,
    errors: ErrorStats,
    time_s: float,
    air_c: float,
    night_h: tuple[float, float],
    drops_c: np.ndarray,
) -> None:
    """Blend the forecast into `drops_c` in place. `night_h` is the hours until the night's start and end."""
    anomaly_c = air_c - get_forecast_c(forecast, time_s) - errors.bias_c
    anomaly_c = 0.0 if math.isnan(anomaly_c) else anomaly_c
    min_c, is_complete, decay = math.inf, True, 1.0
    lead = first_lead = max(math.ceil(night_h[0]), 1)
    for horizon in range(len(HORIZONS_H)):
        while lead == first_lead or lead <= min(HORIZONS_H[horizon], night_h[1]):
            expected_c = get_forecast_c(forecast, time_s + lead * HOUR_S) + errors.bias_c
            is_complete &= not math.isnan(expected_c)
            if not math.isnan(expected_c):
                decay = math.exp(-lead / ERROR_DECAY_H)
                min_c = min(min_c, expected_c + decay * anomaly_c)
            lead += 1
        drops = drops_c[horizon * len(QUANTILES) : (horizon + 1) * len(QUANTILES)]
        # An incomplete forecast may omit the coldest hour, so it is only allowed to increase the drop.
        if is_complete or air_c - min_c > drops[MEDIAN]:
            variance = (PRIOR_VARIANCE_C2 + errors.extra_variance_c2) * (1 - decay * decay) + MIN_VARIANCE_C2
            _blend_quantiles(drops, air_c - min_c, variance)
    make_monotonic(drops_c)


@kernel
def find_forecast_minimum(
    forecast: HourlyForecast, errors: ErrorStats, time_s: float, first_h: int, last_h: int
) -> tuple[float, float]:
    """Return the minimum bias-corrected forecast (or infinity) from `first_h` to `last_h` ahead, and its time."""
    min_c, min_time_s = math.inf, math.nan
    for lead in range(first_h, last_h + 1):
        expected_c = get_forecast_c(forecast, time_s + lead * HOUR_S) + errors.bias_c
        if expected_c < min_c:
            min_c, min_time_s = expected_c, time_s + lead * HOUR_S
    return min_c, min_time_s


@kernel
def estimate_forecast_chance(errors: ErrorStats, margin_c: float) -> float:
    """Return the Gaussian probability of frost when the forecast minimum is `margin_c` above the threshold."""
    sigma_c = math.sqrt(PRIOR_VARIANCE_C2 + errors.extra_variance_c2 + MIN_VARIANCE_C2)
    return math.erfc(margin_c / sigma_c / math.sqrt(2)) / 2
