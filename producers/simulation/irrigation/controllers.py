"""Daily irrigation scheduling rules. Arrays are indexed by [day, summer], and a day runs from dawn to dawn."""

from typing import NamedTuple

import numpy as np

from ....pipeline.formulas import Number

BUCKET_CAPACITY_MM, BUCKET_DRAINAGE_MM_PER_H = 24.0, 50.8  # Smart Irrigation's defaults
RAIN_SENSOR_TRIP_MM, RAIN_SENSOR_CAPACITY_MM = 6.0, 12.0  # a rain sensor set to a quarter of an inch


class DailyWeather(NamedTuple):
    """Observed daily totals and means, as a weather service reports them."""

    rain_mm: np.ndarray
    reference_et_mm: np.ndarray
    air_c: np.ndarray
    humidity_pct: np.ndarray

    @classmethod
    def from_ticks(cls, weather: np.ndarray) -> DailyWeather:
        """Aggregate `WEATHER` records indexed by [day, tick, summer]."""
        return cls(*((np.sum if name.endswith("_mm") else np.mean)(weather[name], axis=1) for name in cls._fields))


def schedule_timer_mm(weather: DailyWeather, dose_mm: float, every_days: int) -> np.ndarray:
    is_due = np.arange(1, len(weather.rain_mm) + 1) % every_days == 0
    return np.outer(is_due, np.full(weather.rain_mm.shape[1], dose_mm))


def compute_zimmerman_pct(air_c: Number, humidity_pct: Number, rain_mm: Number) -> Number:
    """Return OpenSprinkler's unclamped Zimmerman score, with its default weights and baselines, from metric inputs."""
    return 100 + (30 - humidity_pct) + 4 * (air_c * 1.8 + 32 - 70) - 200 * rain_mm / 25.4


def compute_eto_pct(reference_et_mm: Number, rain_mm: Number, baseline_mm: float) -> Number:
    """Return OpenSprinkler's unclamped ETo score for a day."""
    return 100 * (reference_et_mm - rain_mm) / baseline_mm


def compute_watering_scale(scores_pct: np.ndarray, days: int) -> np.ndarray:
    """Return OpenSprinkler's run time multiplier: the previous `days` scores' mean, clamped to 0-200 % and floored."""
    padded = np.concatenate([np.full_like(scores_pct[:days], 100), scores_pct[:-1]])
    means_pct = np.lib.stride_tricks.sliding_window_view(padded, days, axis=0).mean(axis=-1)
    return np.floor(means_pct.clip(0, 200) + 1e-9) / 100


def schedule_smart_irrigation_mm(weather: DailyWeather, multiplier: float) -> np.ndarray:
    """Return the doses of Home Assistant's Smart Irrigation: no run time limit, and a bucket reset after each run."""
    doses_mm, bucket_mm = np.zeros_like(weather.rain_mm), np.zeros(weather.rain_mm.shape[1])
    for day, gain_mm in enumerate((weather.rain_mm - weather.reference_et_mm)[:-1], 1):
        bucket_mm = np.minimum(bucket_mm + gain_mm, BUCKET_CAPACITY_MM)
        doses_mm[day] = multiplier * np.maximum(-bucket_mm, 0)
        bucket_mm = np.maximum(bucket_mm - BUCKET_DRAINAGE_MM_PER_H * 24 * (bucket_mm / BUCKET_CAPACITY_MM) ** 4, 0)
    return doses_mm


def is_rain_sensor_dry(weather: DailyWeather) -> np.ndarray:
    """Model a hygroscopic-disc rain sensor: it absorbs rain, blocks irrigation, and dries at the reference ET rate."""
    stored_mm = np.zeros_like(weather.rain_mm)
    for day, gain_mm in enumerate((weather.rain_mm - weather.reference_et_mm)[:-1], 1):
        stored_mm[day] = np.clip(stored_mm[day - 1] + gain_mm, 0, RAIN_SENSOR_CAPACITY_MM)
    return stored_mm < RAIN_SENSOR_TRIP_MM
