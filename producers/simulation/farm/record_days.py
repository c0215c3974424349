"""The daily values of a weather record, with missing variables estimated as in FAO-56 chapter 3."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ....pipeline.formulas import compute_day_of_year, compute_dew_point_c, compute_saturation_pressure_kpa
from ....pipeline.model.times import DAY_S
from . import sky
from .climate import DAY, compute_season, sample_rain_timing
from .evaporation import MJ_PER_WATT_DAY, compute_daily_et0_mm

DEFAULT_WIND_M_S = 2.0
HARGREAVES_INLAND = 0.16  # kRs of Hargreaves' radiation formula (FAO-56 eq. 50)


@dataclass(frozen=True)
class RecordedDays:
    """Days are numbered from 1970-01-01. Outside the record, its first or last day repeats, with no rain."""

    recorded_days: np.ndarray  # the days that have both a minimum and a maximum
    series: dict[str, np.ndarray]  # one value per day, from the first to the last of `recorded_days`

    def get_days(self, span: range, name: str | None = None) -> np.ndarray:
        """Return the `DAY` records for `span`, or only the series `name`."""
        requested = np.arange(span.start, span.stop)
        rows = np.clip(requested, self.recorded_days[0], self.recorded_days[-1]) - self.recorded_days[0]
        if name:
            return self.series[name][rows]
        days = np.empty(len(rows), DAY)
        for field in DAY.names or ():
            days[field] = self.series[field][rows]
        days["rain_mm"] *= rows + self.recorded_days[0] == requested
        return days


def build_recorded_days(table: pl.DataFrame, site: np.ndarray, elevation_m: float) -> RecordedDays:
    """Fill in the missing days and variables of `table`: a daily `Weather` table with wind at 2 m."""
    table = table.with_columns(number=pl.col("date").cast(pl.Int64))
    complete = table.drop_nulls(["minimum_c", "maximum_c"])
    recorded_days = complete["number"].to_numpy()
    numbers, latitude = np.arange(recorded_days[0], recorded_days[-1] + 1), site["latitude"][0]
    table = pl.DataFrame({"number": numbers}).join(table, "number", "left", maintain_order="left")

    def get_column(name: str) -> np.ndarray:
        return table[name].cast(pl.Float64).to_numpy() if name in table.columns else np.full(len(numbers), np.nan)

    def combine_first(*candidates: np.ndarray | float) -> np.ndarray:
        combined = np.full(len(numbers), np.nan)
        for candidate in candidates:
            combined = np.where(np.isnan(combined), candidate, combined)
        return combined

    extremes = [np.interp(numbers, recorded_days, complete[name].to_numpy()) for name in ("minimum_c", "maximum_c")]
    minimum_c, maximum_c = np.sort(extremes, axis=0)
    mean_c, day = (minimum_c + maximum_c) / 2, np.rint(compute_day_of_year(numbers * DAY_S))
    air_c, humidity_pct = combine_first(get_column("air_c"), mean_c), get_column("humidity_pct").clip(1, 100)
    dew_c = combine_first(get_column("dew_point_c"), compute_dew_point_c(air_c, humidity_pct), minimum_c)
    wind_m_s = combine_first(get_column("wind_m_s").clip(0), DEFAULT_WIND_M_S)

    clear_mj = sky.compute_clear_sky_mj(day, latitude, elevation_m)
    long_wave_cloud = sky.infer_cloud_from_long_wave(get_column("longwave_w_m2"), mean_c, dew_c)
    observed_cloud = combine_first(get_column("cloud_pct").clip(0, 100) / 100, long_wave_cloud)
    hargreaves_mj = HARGREAVES_INLAND * np.sqrt(maximum_c - minimum_c) * sky.compute_extraterrestrial_mj(day, latitude)
    measured_mj = get_column("solar_w_m2").clip(0) * MJ_PER_WATT_DAY
    cloud_mj = clear_mj * sky.compute_clear_sky_index(observed_cloud)
    solar_mj = combine_first(measured_mj, cloud_mj, np.minimum(hargreaves_mj, clear_mj))
    vapour_kpa = compute_saturation_pressure_kpa(dew_c)
    cloudless_mj = sky.compute_full_clear_sky_mj(day, latitude, elevation_m, vapour_kpa)
    et_mm = compute_daily_et0_mm(minimum_c, maximum_c, vapour_kpa, wind_m_s, solar_mj, cloudless_mj, elevation_m)

    rain_mm = combine_first(get_column("rain_mm").clip(0), 0.0)
    start_h, length_h = sample_rain_timing(site["key"], numbers, rain_mm, compute_season(numbers * DAY_S, latitude))
    series = {
        "minimum_c": minimum_c,
        "maximum_c": maximum_c,
        "dew_point_c": dew_c,
        "cloud": combine_first(observed_cloud, sky.infer_cloud_from_solar(solar_mj / clear_mj)),
        "wind_m_s": wind_m_s,
        "rain_mm": rain_mm,
        "rain_start_h": np.minimum(start_h, 23 - length_h),  # ends before midnight anywhere in the time zone
        "rain_length_h": length_h,
        "solar_w_m2": solar_mj / MJ_PER_WATT_DAY,
        "reference_et_mm": combine_first(get_column("reference_et_mm"), et_mm).clip(0),
    }
    return RecordedDays(recorded_days, series)
