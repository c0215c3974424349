"""Disaggregates each day's temperature extremes, cloud, wind and rain to the weather at each tick."""

import math
from typing import Protocol

import numpy as np

from ....pipeline.formulas import compute_day_length_h, compute_day_of_year, compute_saturation_pressure_kpa
from ....pipeline.kernels import kernel
from ....pipeline.model.times import DAY_S, HOUR_S
from ....pipeline.structs import Records, to_dtype
from ..prng import sample_smooth_noise
from .climate import Site, WeatherDay
from .evaporation import compute_hourly_et0_mm
from .sky import compute_clear_sky_index, compute_clear_sky_w_m2

# Parton and Logan (1981), for air at 1.5 m.
PEAK_AFTER_NOON_H = 1.86
NIGHT_DECAY = 2.2
MINIMUM_AFTER_SUNRISE_H = -0.17

BURSTS_PER_RAIN = 3


class WeatherSample(Protocol):
    air_c: float
    dew_point_c: float
    humidity_pct: float
    wind_m_s: float
    solar_w_m2: float
    rain_mm: float  # this and the next are totals over the preceding tick
    reference_et_mm: float
    solar_hour: float
    cloud: float


WEATHER = to_dtype(WeatherSample)


@kernel
def compute_diurnal_c(
    hours_since_minimum: float, daylight_h: float, minimum_c: float, maximum_c: float, next_minimum_c: float
) -> float:
    """Return the Parton-Logan air temperature: a sine by day, then exponential decay adjusted to `next_minimum_c`."""
    to_sunset_h = daylight_h - MINIMUM_AFTER_SUNRISE_H
    half_wave_h = daylight_h + 2 * (PEAK_AFTER_NOON_H - MINIMUM_AFTER_SUNRISE_H)
    phase = np.pi * min(hours_since_minimum, to_sunset_h) / half_wave_h
    daytime_c = minimum_c + (maximum_c - minimum_c) * np.sin(phase)
    if hours_since_minimum <= to_sunset_h:
        return daytime_c
    night_fraction = (hours_since_minimum - to_sunset_h) / (24 - to_sunset_h)
    decay = np.exp(-NIGHT_DECAY * night_fraction) - night_fraction * np.exp(-NIGHT_DECAY)
    return next_minimum_c + (daytime_c - next_minimum_c) * decay


@kernel
def _sum_rain_mm(day: WeatherDay, hour: float) -> float:
    """Return the day's cumulative rain at `hour`. It falls in bursts of decreasing intensity."""
    if day.rain_mm == 0 or hour <= day.rain_start_h:
        return 0.0
    fraction = min((hour - day.rain_start_h) / day.rain_length_h, 1.0)
    fraction -= 0.9 * np.sin(2 * np.pi * BURSTS_PER_RAIN * fraction) / (2 * np.pi * BURSTS_PER_RAIN)
    return day.rain_mm * (1 - (1 - fraction) ** 2)


@kernel
def _compute_rain_weight(day: WeatherDay, hour: float) -> float:
    """Return a weight that rises as rain starts, nears 1 in heavy rain, and decays over the next 5 hours."""
    if day.rain_mm == 0:
        return 0.0
    onset = min(max((hour - day.rain_start_h + 0.4) / 0.8, 0.0), 1.0)
    decay = max(1 - max(hour - day.rain_start_h - day.rain_length_h, 0.0) / 5, 0.0)
    return onset * decay**2 * day.rain_mm / (day.rain_mm + 0.5)


@kernel
def _fill_tick(
    row: WeatherSample, site: Site, days: Records[WeatherDay], first_day: int, epoch_s: float, tick_s: float
) -> None:
    solar_h = epoch_s / HOUR_S + site.longitude / 15
    today, hour = math.floor(solar_h / 24) - first_day, solar_h % 24
    day, yesterday = days[today], days[today - 1]
    neighbour, weight = days[today + 1 if hour >= 12 else today - 1], abs(hour - 12) / 24

    def sample_noise(stream: int, correlation_h: float) -> float:
        return sample_smooth_noise(site.key + np.uint64(stream), solar_h / correlation_h)

    earlier_h = hour - tick_s / HOUR_S
    row.solar_hour = hour
    row.rain_mm = max(_sum_rain_mm(day, hour) - _sum_rain_mm(day, earlier_h), 0.0)
    row.rain_mm += max(_sum_rain_mm(yesterday, hour + 24) - _sum_rain_mm(yesterday, earlier_h + 24), 0.0)
    rain_weight = max(_compute_rain_weight(day, hour), _compute_rain_weight(yesterday, hour + 24))

    cloud = day.cloud + weight * (neighbour.cloud - day.cloud)
    cloud += 4 * cloud * (1 - cloud) * (0.2 * sample_noise(1, 3.1) + 0.17 * sample_noise(2, 0.23))
    cloud = min(max(cloud, rain_weight), 1.0)
    row.cloud, clear_sky_index = cloud, compute_clear_sky_index(cloud)
    clear_w_m2 = compute_clear_sky_w_m2(epoch_s, site.latitude, site.longitude)
    row.solar_w_m2 = clear_w_m2 * clear_sky_index

    # Convective mixing raises the wind by day, and a stable boundary layer lowers it on clear nights.
    mixing = 1 + 0.6 * row.solar_w_m2 / 800 - 0.45 * (1 - cloud) * max(1 - clear_w_m2 / 300, 0.0)
    gusts = 1 + 0.24 * sample_noise(3, 2.7) + 0.14 * sample_noise(4, 0.6) + 0.1 * sample_noise(5, 0.09)
    row.wind_m_s = (day.wind_m_s + weight * (neighbour.wind_m_s - day.wind_m_s)) * mixing * max(gusts, 0.0)

    daylight_h = compute_day_length_h(compute_day_of_year(epoch_s), site.latitude)
    since_minimum_h = hour - (12 - daylight_h / 2 + MINIMUM_AFTER_SUNRISE_H)
    dawn = today if since_minimum_h >= 0 else today - 1
    minimum_c, maximum_c, next_minimum_c = days[dawn].minimum_c, days[dawn].maximum_c, days[dawn + 1].minimum_c
    air_c = compute_diurnal_c(since_minimum_h % 24, daylight_h, minimum_c, maximum_c, next_minimum_c)
    turbulence_c = (0.06 + row.solar_w_m2 / 4000) * sample_noise(8, 0.11)
    air_c += 0.6 * sample_noise(6, 3.7) + 0.3 * sample_noise(7, 0.8) + turbulence_c
    dew_c = day.dew_point_c + weight * (neighbour.dew_point_c - day.dew_point_c)
    dew_c += 0.9 * sample_noise(9, 4.3) + 0.3 * sample_noise(10, 0.5)

    # Rain moves the air towards its wet bulb. Near saturation, condensation lowers the dew point (softplus).
    depression_c = np.log1p(np.exp(air_c - dew_c))
    row.air_c = air_c - 0.55 * rain_weight * depression_c
    row.dew_point_c = row.air_c - (1 - 0.95 * rain_weight) * depression_c
    saturation_kpa = compute_saturation_pressure_kpa(row.air_c)
    row.humidity_pct = 100 * compute_saturation_pressure_kpa(row.dew_point_c) / saturation_kpa
    et_mm_per_h = compute_hourly_et0_mm(row.air_c, row.humidity_pct, row.wind_m_s, row.solar_w_m2, clear_sky_index)
    row.reference_et_mm = et_mm_per_h * tick_s / HOUR_S


@kernel
def _fill_weather(
    weather: np.ndarray, sites: np.ndarray, days: np.ndarray, first_day: int, times_s: np.ndarray, tick_s: float
) -> None:
    for tick in range(len(times_s)):
        for farm in range(len(sites)):
            _fill_tick(weather[tick, farm], sites[farm], days[farm], first_day, times_s[tick], tick_s)


def get_day_range(times_s: np.ndarray) -> range:
    """Return the day numbers that `times_s` needs: ±1 day from UTC to solar time, and ±1 for interpolation."""
    return range(int(times_s[0] // DAY_S) - 2, int(times_s[-1] // DAY_S) + 3)


def generate_weather(sites: np.ndarray, days: np.ndarray, times_s: np.ndarray, tick_s: float) -> np.ndarray:
    """Return `WEATHER` records by [tick, site], from `days[site, day]`, which covers `get_day_range(times_s)`."""
    weather = np.empty((len(times_s), len(sites)), WEATHER)
    _fill_weather(weather, sites, days, get_day_range(times_s).start, times_s, tick_s)
    return weather
