"""The frost model's input features, shared by the detector and the fitting script.

A feature is NaN if the hygrometer, anemometer or location that it needs is missing.
"""

import math

import numpy as np

from ... import kernel
from . import climatology as site
from . import history as layout
from .climatology import Climatology, compute_past_drop_c, get_hourly_mean
from .history import DAY_H, History, get_air_extremes_c, get_utc_hour
from .sun import ROLLOVER_H, Sun, get_hours_since_rollover

PEAK_WARMING_H = 10.0  # solar time; the peak of the first harmonic of the hourly change
CALM_MS = 0.3  # added to a mean wind speed that is a divisor

SUN_LEADS_H = (-3, -1, 0, 1, 2, 4, 7)
AIR_LAGS_H = (1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 20, 22, 24)
DEW_LAGS_H = (1, 2, 3, 5, 8, 12, 18, 24)
CYCLE_LEADS_H = (1, 2, 4, 7)
CLIMATOLOGY_LEAD_H = 4
FEATURE_COUNT = 96

_HOUR_SINES, _HOUR_COSINES = (function(2 * np.pi * np.arange(DAY_H) / DAY_H) for function in (np.sin, np.cos))


@kernel
def resolve_longitude_deg(history: History, longitude_deg: float) -> float:
    """Return `longitude_deg` if known, else estimate it from the phase of the learned diurnal cycle, else NaN."""
    if not math.isnan(longitude_deg) or history.cycle_hours < DAY_H:
        return longitude_deg
    sine = cosine = 0.0
    for hour in range(DAY_H):
        sine += history.diurnal_change_c[hour] * _HOUR_SINES[hour]
        cosine += history.diurnal_change_c[hour] * _HOUR_COSINES[hour]
    return 15 * PEAK_WARMING_H - math.degrees(math.atan2(sine, cosine))


@kernel
def _compress_change(change: float) -> float:
    """Return a signed square root that is linear near zero."""
    return math.copysign(math.sqrt(np.float32(0.25) + abs(change)) - np.float32(0.5), change)


@kernel
def _write_sun(sun: Sun, hour: float, out: np.ndarray) -> None:
    sine, cosine = math.sin(hour * np.pi / 12), math.cos(hour * np.pi / 12)
    lacks_location = math.isnan(hour + sun.sine_amplitude)
    out[0], out[1], out[2] = get_hours_since_rollover(hour), sine, cosine
    out[3], out[4] = math.isnan(hour), lacks_location
    if lacks_location:
        out[5:16] = math.nan
        return
    since_noon_h = get_hours_since_rollover(hour) + ROLLOVER_H - 12
    out[5], out[6] = sun.day_length_h, sun.declination_rate
    out[7] = min(max(since_noon_h - sun.day_length_h / 2, -3.0), 3.0)  # hours since sunset
    out[8] = min(max(DAY_H - since_noon_h - sun.day_length_h / 2, -2.0), 5.0)  # hours until sunrise
    for index, lead in enumerate(SUN_LEADS_H):
        lead_cosine = cosine * _HOUR_COSINES[lead] - sine * _HOUR_SINES[lead]
        elevation_sine = sun.sine_mean - sun.sine_amplitude * lead_cosine
        out[9 + index] = -0.15 if elevation_sine < -0.15 else elevation_sine  # below twilight, elevation has no effect


@kernel
def _write_air(history: History, out: np.ndarray) -> None:
    air, ewmas = history.air_c, history.ewmas
    roughness = 0.0
    for lag in range(5):
        roughness += abs(air[lag] - 2 * air[lag + 1] + air[lag + 2])
    out[0], out[1] = air[0], air[0] / (3 + abs(air[0]))  # freezing water holds the air near zero
    out[2], out[3], out[4] = history.max_c - air[0], air[0] - history.min_c, math.sqrt(roughness)
    out[5] = get_air_extremes_c(history, 11)[1] - air[0]
    out[6] = _compress_change(air[0] - get_air_extremes_c(history, 5)[0])
    for index, ewma in enumerate((layout.AIR_1D, layout.AIR_4D, layout.AIR_20D)):
        out[7 + index] = air[0] - ewmas[ewma]
    out[10], out[11] = ewmas[layout.INTERPOLATED], 1 / math.sqrt(history.ewma_counts[layout.AIR_20D])
    for index, lag in enumerate(AIR_LAGS_H):
        out[12 + index] = _compress_change(air[0] - air[lag])


@kernel
def _write_cycle(history: History, out: np.ndarray) -> None:
    """Write the changes that the site's diurnal cycle predicts, and the recent residuals from that cycle."""
    cycle, ewmas, hour = history.diurnal_change_c, history.ewmas, get_utc_hour(history)
    change, lead = 0.0, 0
    for index, end_lead in enumerate(CYCLE_LEADS_H):
        while lead < end_lead:
            lead += 1
            change += cycle[hour + lead - DAY_H]  # a negative index wraps
        out[index] = change
    out[4] = _compress_change(history.air_c[0] - history.air_c[3] - cycle[hour] - cycle[hour - 1] - cycle[hour - 2])
    out[5], out[6], out[7] = ewmas[layout.DAILY_RANGE], ewmas[layout.DAY_TO_DAY], math.sqrt(ewmas[layout.ABS_RESIDUAL])
    out[8] = _compress_change(ewmas[layout.RESIDUAL_BY_CYCLE] / (ewmas[layout.CYCLE_SQUARED] + 0.05))


@kernel
def _write_climatology(history: History, climatology: Climatology, out: np.ndarray) -> None:
    """Write what is usual at this site and hour, and how today and yesterday differ from that."""
    hour, moments = get_utc_hour(history), climatology.night_moments
    later_hour, air_c = hour + CLIMATOLOGY_LEAD_H - DAY_H, history.air_c[0]
    for statistic in range(site.BELOW_MAX):
        out[statistic] = get_hourly_mean(climatology, hour, statistic)
    out[5], out[6] = (
        compute_past_drop_c(history, 7) - out[site.DROP_7H],
        compute_past_drop_c(history, 14) - out[site.DROP_14H],
    )
    out[7] = history.max_c - air_c - get_hourly_mean(climatology, hour, site.BELOW_MAX)
    out[8] = _compress_change(air_c - history.dew_c[0] - get_hourly_mean(climatology, hour, site.DEW_DEPRESSION))
    out[9] = get_hourly_mean(climatology, later_hour, site.ROUGHNESS)
    out[10] = get_hourly_mean(climatology, later_hour, site.DEW_DEPRESSION)
    mean_ms = get_hourly_mean(climatology, hour, site.WIND) + CALM_MS
    out[11] = math.sqrt(history.wind_ms[0] / mean_ms)
    out[12] = get_hourly_mean(climatology, later_hour, site.WIND) / mean_ms
    out[13] = 1 / math.sqrt(1 + climatology.hourly_counts[hour, site.DROP_7H])
    # Regularized regression slopes. In a hollow, a gust warms the air and the next lull cools it again.
    out[14] = moments[site.RESIDUAL_BY_PREVIOUS] / (moments[site.RESIDUAL_SQUARED] + 0.02)
    out[15] = moments[site.RESIDUAL_BY_WIND] / (moments[site.WIND_SQUARED] + 0.005)
    out[16] = moments[site.RESIDUAL_BY_DEW] / (moments[site.DEW_SQUARED] + 0.02)
    out[17], out[18] = math.sqrt(moments[site.RESIDUAL_SQUARED]), math.sqrt(moments[site.DEW_SQUARED])


@kernel
def _write_humidity(history: History, out: np.ndarray) -> None:
    air, dew, ewmas = history.air_c, history.dew_c, history.ewmas
    min_depression = max_depression = depression = air[0] - dew[0]
    for lag in range(1, DAY_H + 1):
        if not math.isnan(dew[lag]):
            min_depression = min(min_depression, air[lag] - dew[lag])
            max_depression = max(max_depression, air[lag] - dew[lag])
    out[0], out[1] = depression, _compress_change(depression)
    out[2], out[3] = _compress_change(min_depression), max_depression
    out[4], out[5] = dew[0] / (3 + abs(dew[0])), dew[0] - ewmas[layout.DEW_4D]
    out[6], out[7] = ewmas[layout.DEW_DEPRESSION], math.sqrt(ewmas[layout.DEW_CHANGE])
    out[8], out[9] = dew[0] - history.min_c, _compress_change(air[DAY_H] - dew[DAY_H])
    for index, lag in enumerate(DEW_LAGS_H):
        out[10 + index] = _compress_change(dew[0] - dew[lag])


@kernel
def _write_wind(history: History, out: np.ndarray) -> None:
    # Relative to the site's mean, because a farm anemometer's height and shelter are arbitrary.
    mean_ms = history.ewmas[layout.WIND_20D] + CALM_MS
    for lag in range(3):
        out[lag] = math.sqrt(history.wind_ms[lag] / mean_ms)
    for index, ewma in enumerate((layout.WIND_3H, layout.WIND_8H, layout.WIND_1D, layout.WIND_CHANGE)):
        out[3 + index] = history.ewmas[ewma] / mean_ms


@kernel
def write_features(history: History, climatology: Climatology, sun: Sun, hour: float, out: np.ndarray) -> None:
    """Write FEATURE_COUNT features to `out`. `hour` is solar time, or NaN."""
    _write_sun(sun, hour, out[0:16])
    _write_air(history, out[16:41])
    _write_cycle(history, out[41:50])
    _write_climatology(history, climatology, out[50:69])
    out[69:94] = math.nan
    lacks_humidity, lacks_wind = math.isnan(history.dew_c[0]), math.isnan(history.wind_ms[0])
    if not lacks_humidity:
        _write_humidity(history, out[69:87])
    if not lacks_wind:
        _write_wind(history, out[87:94])
    out[94], out[95] = lacks_humidity, lacks_wind
