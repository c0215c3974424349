"""A stochastic daily weather generator: seasons, and cold fronts with cloud, rain and wind, then clear calm nights.

Each day depends only on the key and its day number, so any date can be generated without simulating earlier ones.
The coefficients were tuned by eye against April at seven US airports; docs/reference/simulator.md has the comparison.
"""

from typing import Protocol

import numpy as np

from ....pipeline.formulas import Number, compute_day_of_year
from ....pipeline.model.times import DAY_S
from ....pipeline.structs import UInt64, to_dtype
from ..prng import sample_normal, sample_uniform, split_keys

NORTHERN_WARMEST_DAY = 201
FRONTS_PER_DAY = 0.2
MEMORY_DAYS = 12
RAIN_DAYS_PER_YEAR = 108  # the rate that results from the cloud model in `generate_days`


class Site(Protocol):
    key: UInt64
    latitude: float
    longitude: float
    mean_c: float  # this and the remaining fields are those of `settings.Climate`
    seasonal_swing_c: float
    daily_range_c: float
    variability_c: float
    rain_mm_per_year: float
    wind_m_s: float


class WeatherDay(Protocol):
    """The weather from one solar midnight to the next."""

    minimum_c: float
    maximum_c: float
    dew_point_c: float
    cloud: float  # cover, 0 to 1
    wind_m_s: float
    rain_mm: float
    rain_start_h: float
    rain_length_h: float


SITE, DAY = to_dtype(Site), to_dtype(WeatherDay)


def compute_season(epoch_s: Number, latitude_deg: Number) -> Number:
    """Return the annual cosine: 1 at midsummer and -1 at midwinter, in either hemisphere."""
    northern = np.cos(2 * np.pi * (compute_day_of_year(epoch_s) - NORTHERN_WARMEST_DAY) / 365.2425)
    return np.where(latitude_deg < 0, -northern, northern)


def compute_normal_c(sites: np.ndarray, epoch_s: Number) -> Number:
    """Return the climatological normal of the daily mean air temperature."""
    return sites["mean_c"] + sites["seasonal_swing_c"] * compute_season(epoch_s, sites["latitude"])


def _filter_ar1(shocks: np.ndarray, autocorrelation: float) -> np.ndarray:
    """Apply a truncated, variance-preserving AR(1) filter along days. The first `MEMORY_DAYS` outputs are invalid."""
    total = sum(autocorrelation**lag * _get_lagged(shocks, lag) for lag in range(MEMORY_DAYS - 2))
    return total * np.sqrt(1 - autocorrelation**2)


def _get_lagged(values: np.ndarray, days: int) -> np.ndarray:
    return np.roll(values, days, axis=1)


def sample_rain_timing(
    keys: np.ndarray, numbers: np.ndarray, rain_mm: np.ndarray, season: Number
) -> tuple[Number, Number]:
    """Return each day's rain start and duration in hours. Rain is shorter in summer than in winter."""
    factor = 0.4 + 1.6 * sample_uniform(split_keys(keys, "rain length"), numbers)
    length_h = np.clip((1.8 - 0.8 * season) * rain_mm**0.4 * factor, 0.3, 20)
    return 1 + sample_uniform(split_keys(keys, "rain start"), numbers) * (23 - length_h), length_h


def generate_days(sites: np.ndarray, day_range: range) -> np.ndarray:
    """Return `DAY` records indexed by [site, day]. Days are numbered from 1970-01-01."""
    site = sites[:, np.newaxis]
    numbers = np.arange(day_range.start - MEMORY_DAYS, day_range.stop + 1)

    def sample_daily(purpose: str) -> np.ndarray:
        return sample_uniform(split_keys(site["key"], purpose), numbers)

    def sample_ar1(purpose: str, autocorrelation: float) -> np.ndarray:
        return _filter_ar1(sample_normal(split_keys(site["key"], purpose), numbers), autocorrelation)

    season = compute_season(numbers * DAY_S, site["latitude"])
    front = (sample_daily("front") < FRONTS_PER_DAY) * (0.4 + 1.2 * sample_daily("front strength"))
    front_next, front_lag1, front_lag2 = (_get_lagged(front, days) for days in (-1, 1, 2))
    air_mass = 0.7 * sample_ar1("air mass", 0.75) - 1.5 * _filter_ar1(front - FRONTS_PER_DAY, 0.65)
    air_mass_c = compute_normal_c(site, numbers * DAY_S) + site["variability_c"] * (1 - 0.35 * season) * air_mass
    cloud = 1 / (1 + np.exp(0.55 - 1.5 * sample_ar1("cloud", 0.4) - 2.6 * front - 0.8 * front_next + 1.3 * front_lag1))
    wind_m_s = site["wind_m_s"] * np.exp(0.3 * sample_ar1("wind", 0.3) + 0.4 * front - 0.35 * front_lag2 - 0.08)

    # Radiative cooling at night is strongest under a clear sky and in calm air.
    radiative = (1 - (cloud + _get_lagged(cloud, 1)) / 2) / (1 + (wind_m_s / 5) ** 2)
    range_c = site["daily_range_c"]
    days = np.empty(cloud.shape, DAY)
    days["minimum_c"] = (air_mass_c + _get_lagged(air_mass_c, 1)) / 2 - range_c * (0.1 + 0.95 * radiative)
    days["maximum_c"] = np.maximum(air_mass_c + range_c * (0.8 - 0.7 * cloud), days["minimum_c"] + 1.5)
    days["dew_point_c"] = air_mass_c - range_c * (0.93 - 0.45 * cloud) + 2.2 * sample_ar1("humidity", 0.6)
    days["cloud"], days["wind_m_s"] = cloud, wind_m_s

    # Wet-day amounts follow a right-skewed Weibull distribution.
    is_wet = sample_daily("wet") < 2.4 * (cloud - 0.5)
    mean_mm = site["rain_mm_per_year"] / RAIN_DAYS_PER_YEAR * (1 + 0.3 * season)
    days["rain_mm"] = is_wet * mean_mm * (-np.log(sample_daily("rain"))) ** 1.3 / 1.167
    days["rain_start_h"], days["rain_length_h"] = sample_rain_timing(site["key"], numbers, days["rain_mm"], season)
    return np.ascontiguousarray(days[:, MEMORY_DAYS:-1])
