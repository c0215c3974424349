"""Recorded daily or hourly weather, resampled to any tick.

Disaggregating a daily record preserves each day's minimum, maximum, rain, solar radiation and reference ET.
Its days run from midnight to midnight in the nominal time zone of its longitude.
"""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ....pipeline.errors import HeadlandError
from ....pipeline.formulas import compute_day_length_h, compute_day_of_year, compute_saturation_pressure_kpa
from ....pipeline.kernels import kernel
from ....pipeline.model.times import DAY_S, HOUR_S, to_datetime
from ....pipeline.structs import Records
from ...files.options import ReadOptions
from ...files.weather import read_weather
from ..prng import derive_keys, sample_smooth_noise
from .climate import SITE
from .evaporation import compute_hourly_et0_mm, convert_wind_to_2_m
from .record_days import build_recorded_days
from .record_hours import AMOUNTS, RecordedHours, diff_cumulative
from .sky import compute_clear_sky_index
from .weather import MINIMUM_AFTER_SUNRISE_H, WEATHER, WeatherSample, compute_diurnal_c, generate_weather, get_day_range

STEP_S = 300.0
STEPS_PER_DAY = int(DAY_S / STEP_S)
MAX_GAP_DAYS = 7  # shorter gaps are interpolated, with no rain
PREFETCH_DAYS = 14  # cached ahead, so that small batches do not each regenerate their days


class WeatherRecord:
    """A weather file. `latitude` and `longitude` apply only if the file states no location."""

    def __init__(self, path: Path, latitude: float, longitude: float, timezone: str | None = None) -> None:
        weather = read_weather(path, ReadOptions(timezone))
        location, table = weather.place, weather.table.fill_nan(None)
        self.path, self.notes = path, list(weather.notes)
        self.latitude = latitude if location.latitude is None else location.latitude
        self.longitude = ((longitude if location.longitude is None else location.longitude) + 180) % 360 - 180
        if location.latitude is None:
            coordinates = f"latitude {latitude:g}, longitude {longitude:g}"
            self.notes.append(f"The file names no place, so it is put at {coordinates}.")
        if abs(self.latitude) > 65:
            raise HeadlandError(f"{path}: latitude {self.latitude:g} is beyond ±65°; the model needs a daily sunrise")
        if "wind_m_s" in table.columns:
            wind_factor = convert_wind_to_2_m(1.0, weather.wind_height_m or 2.0)
            table = table.with_columns(wind_m_s=pl.col("wind_m_s") * wind_factor)
        if table["minimum_c" if weather.is_daily else "air_c"].is_null().all():
            raise HeadlandError(f"{path}: the file has no air temperature values")
        self.zone_s = round(self.longitude / 15) * HOUR_S
        self._site = np.zeros(1, SITE)
        self._site[["key", "latitude", "longitude"]] = derive_keys(0, ["record"])[0], self.latitude, self.longitude
        self._hours = None if weather.is_daily else RecordedHours(table)
        daily = table if self._hours is None else self._hours.aggregate_daily(self.zone_s)
        self.days = build_recorded_days(daily, self._site, location.elevation_m or 0.0)
        self._span, self._steps = range(0), np.empty(0, WEATHER)

    def find_coverage_error(self, start_s: float, end_s: float) -> str | None:
        """Return why the record does not cover `start_s` to `end_s`, or None if it does."""
        days = self.days.recorded_days
        if start_s < (days[0] - 1) * DAY_S or end_s > (days[-1] + 2) * DAY_S:
            return f"the record runs from {_format_day(days[0])} to {_format_day(days[-1])}"
        is_gap = (np.diff(days) > MAX_GAP_DAYS + 1) & (days[1:] * DAY_S > start_s) & (days[:-1] * DAY_S < end_s)
        if not is_gap.any():
            return None
        index = is_gap.argmax()
        first, last = _format_day(days[index] + 1), _format_day(days[index + 1] - 1)
        return f"the record has no temperatures from {first} to {last}"

    def require_coverage(self, start_s: float, end_s: float) -> Self:
        if error := self.find_coverage_error(start_s, end_s):
            span = f"{_format_day(int(start_s // DAY_S))} to {_format_day(int((end_s - 1) // DAY_S))}"
            raise HeadlandError(f"{self.path}: the run is from {span}, but {error}; choose another --start or --end")
        return self

    def get_seasonal_mean_c(self, time_s: float) -> float:
        days = self.days.get_days(range(int(time_s // DAY_S) - 20, int(time_s // DAY_S) + 1))
        return float(np.mean(days["minimum_c"] + days["maximum_c"]) / 2)

    def sample(self, times_s: np.ndarray, tick_s: float) -> np.ndarray:
        """Return one `WEATHER` record per tick."""
        span = get_day_range(times_s)
        if span.start < self._span.start or span.stop > self._span.stop:
            self._span = range(span.start, span.stop + PREFETCH_DAYS)
            self._steps = self._generate_steps(self._span)
        steps_s, weather = self._get_step_times_s(self._span), np.empty(len(times_s), WEATHER)
        for name in WEATHER.names or ():
            if name in AMOUNTS:
                weather[name] = diff_cumulative(times_s, tick_s, steps_s, self._steps[name].cumsum())
            else:
                weather[name] = np.interp(times_s, steps_s, self._steps[name])
        weather["solar_hour"] = (times_s / HOUR_S + self.longitude / 15) % 24
        return weather

    def _get_step_times_s(self, span: range) -> np.ndarray:
        return span.start * DAY_S - self.zone_s + STEP_S * np.arange(len(span) * STEPS_PER_DAY)

    def _generate_steps(self, span: range) -> np.ndarray:
        """Disaggregate whole days with the weather generator, then constrain the result to the recorded values."""
        times_s, days = self._get_step_times_s(span), self.days
        steps = generate_weather(self._site, days.get_days(get_day_range(times_s))[np.newaxis], times_s, STEP_S)[:, 0]
        by_day = steps.reshape(len(span), STEPS_PER_DAY)
        depression_c = steps["air_c"] - steps["dew_point_c"]
        steps["air_c"] = _interpolate_extremes(days.get_days(range(span.start - 1, span.stop + 1)), times_s, self._site)
        steps["dew_point_c"] = np.minimum(steps["dew_point_c"], steps["air_c"] - np.minimum(depression_c, 0.5))
        _scale_to_totals(by_day["solar_w_m2"], days.get_days(span, "solar_w_m2") * STEPS_PER_DAY)
        if self._hours is not None:
            self._hours.apply_to(steps, times_s, STEP_S)
        saturation_kpa = compute_saturation_pressure_kpa(steps["air_c"])
        steps["humidity_pct"] = 100 * compute_saturation_pressure_kpa(steps["dew_point_c"]) / saturation_kpa
        _fill_reference_et(steps)
        _scale_to_totals(by_day["reference_et_mm"], days.get_days(span, "reference_et_mm"))
        return steps


def _format_day(day: int) -> str:
    return to_datetime(day * DAY_S).date().isoformat()


def _scale_to_totals(by_day: np.ndarray, totals: np.ndarray) -> None:
    by_day *= (totals / np.maximum(by_day.sum(axis=1), 1e-9))[:, np.newaxis]


@kernel
def _fill_reference_et(steps: Records[WeatherSample]) -> None:
    for step in steps:
        clear_sky_index = compute_clear_sky_index(step.cloud)
        mm_per_h = compute_hourly_et0_mm(step.air_c, step.humidity_pct, step.wind_m_s, step.solar_w_m2, clear_sky_index)
        step.reference_et_mm = mm_per_h * STEP_S / HOUR_S


@kernel
def _fill_wave(wave: np.ndarray, times_s: np.ndarray, latitude: float, longitude: float) -> None:
    for step, time_s in enumerate(times_s):
        daylight_h = compute_day_length_h(compute_day_of_year(time_s), latitude)
        since_minimum_h = time_s / HOUR_S + longitude / 15 - (12 - daylight_h / 2 + MINIMUM_AFTER_SUNRISE_H)
        wave[step] = compute_diurnal_c(since_minimum_h % 24, daylight_h, 0.0, 1.0, 0.0)


def _interpolate_extremes(days: np.ndarray, times_s: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Return air temperatures that attain, and stay within, each day's extremes. `days` has one extra at each end."""
    wave = np.empty((len(days) - 2, STEPS_PER_DAY))
    _fill_wave(wave.ravel(), times_s, site["latitude"][0], site["longitude"][0])
    wave = (wave - wave.min(axis=1, keepdims=True)) / np.ptp(wave, axis=1, keepdims=True)
    lows, highs = days["minimum_c"][:, np.newaxis], days["maximum_c"][:, np.newaxis]
    low, high = lows[1:-1], highs[1:-1]

    def compute_midnight_c(before: slice, after: slice) -> np.ndarray:
        """Return a value a quarter of the way from the next minimum to the last maximum, within both days' ranges."""
        unclamped_c = lows[after] + 0.25 * (highs[before] - lows[after])
        floor_c, ceiling_c = np.maximum(lows[before], lows[after]), np.minimum(highs[before], highs[after])
        return np.clip(np.clip(unclamped_c, floor_c, ceiling_c), low, high)

    first_c, last_c = compute_midnight_c(np.s_[:-2], np.s_[1:-1]), compute_midnight_c(np.s_[1:-1], np.s_[2:])
    # Behind a cold front the extremes fall at midnight, and dawn and afternoon lie between them.
    dawn_c = np.where(last_c == low, (np.minimum(first_c, (low + high) / 2) + low) / 2, low)
    peak_c = np.where(first_c == high, (np.maximum(last_c, dawn_c) + high) / 2, high)
    step = np.arange(STEPS_PER_DAY)
    is_early, is_late = step < wave.argmin(axis=1, keepdims=True), step > wave.argmax(axis=1, keepdims=True)
    early, late = wave / np.maximum(wave[:, :1], 1e-9), (1 - wave) / (1 - wave[:, -1:])
    fraction = np.select([is_early, is_late], [early, late], wave)
    from_c, to_c = np.where(is_late, peak_c, dawn_c), np.select([is_early, is_late], [first_c, last_c], peak_c)
    key, times_h = site["key"], times_s / HOUR_S
    noise_c = 0.5 * sample_smooth_noise(key, times_h / 1.7) + 0.15 * sample_smooth_noise(key, times_h / 0.2)
    air_c = from_c + fraction * (to_c - from_c) + 4 * fraction * (1 - fraction) * noise_c.reshape(wave.shape)
    return np.clip(high - abs(high - low - abs(air_c - low)), low, high).ravel()  # reflected, so never flat
