"""The values of an hourly weather record, which override those disaggregated from its daily values."""

import numpy as np
import polars as pl

from ....pipeline.formulas import compute_dew_point_c
from ....pipeline.model.times import HOUR_S
from .sky import infer_cloud_from_long_wave

MAX_GAP_S = 3 * HOUR_S  # longer gaps between readings keep the disaggregated values
AMOUNTS = ("rain_mm", "reference_et_mm")
_INTERPOLATED = ("air_c", "dew_point_c", "wind_m_s", "solar_w_m2", "cloud")


def diff_cumulative(times_s: np.ndarray, tick_s: float, known_s: np.ndarray, cumulative: np.ndarray) -> np.ndarray:
    """Return the increase of `cumulative`, known at `known_s`, over the tick that ends at each of `times_s`."""
    return (np.interp(times_s, known_s, cumulative) - np.interp(times_s - tick_s, known_s, cumulative)).round(9)


class RecordedHours:
    """`table` is an hourly `Weather` table. Its rain and solar radiation refer to the preceding hour."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table = _add_derived_columns(table)
        self._times_s = times_s = table["time"].dt.epoch("ms").to_numpy() / 1000
        interval_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else HOUR_S
        self._max_gap_s = max(MAX_GAP_S, interval_s)
        self._cumulative_rain_mm = table["rain_mm"].fill_null(0).to_numpy().clip(0).cumsum()
        columns = {name: table[name].to_numpy() for name in _INTERPOLATED if name in table.columns}
        if "cloud_pct" in table.columns:
            columns["cloud"] = table["cloud_pct"].to_numpy() / 100
        self._series: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # times padded with ±inf, and values
        for name, values in columns.items():
            if (is_known := ~np.isnan(values)).any():
                known_s = times_s[is_known] - (interval_s / 2 if name == "solar_w_m2" else 0)
                self._series[name] = np.concatenate([[-np.inf], known_s, [np.inf]]), values[is_known]

    def aggregate_daily(self, zone_s: float) -> pl.DataFrame:
        """Return a daily `Weather` table, for days at the UTC offset `zone_s`."""
        date, air = (pl.col("time") + pl.duration(seconds=int(zone_s))).dt.date().alias("date"), pl.col("air_c")
        means = pl.exclude("time", *AMOUNTS).mean()
        days = self._table.group_by(date).agg(means, pl.sum("rain_mm"), minimum_c=air.min(), maximum_c=air.max())
        return days.sort("date")

    def apply_to(self, steps: np.ndarray, times_s: np.ndarray, step_s: float) -> None:
        """Overwrite the `WEATHER` records in `steps`, except within gaps in the record."""
        for name, (edges_s, values) in self._series.items():
            gaps_s = edges_s[edges_s.searchsorted(times_s)] - edges_s[edges_s.searchsorted(times_s, "right") - 1]
            is_covered = gaps_s <= self._max_gap_s
            if name == "solar_w_m2":
                is_covered &= steps[name] > 0  # do not interpolate sunlight into the night
            steps[name] = np.where(is_covered, np.interp(times_s, edges_s[1:-1], values), steps[name])
        steps["dew_point_c"] = np.minimum(steps["dew_point_c"], steps["air_c"])
        steps["rain_mm"] = diff_cumulative(times_s, step_s, self._times_s, self._cumulative_rain_mm)


def _add_derived_columns(hours: pl.DataFrame) -> pl.DataFrame:
    """Add dew point and cloud cover if they can be derived from other columns."""
    air_c = hours["air_c"].to_numpy()
    if "dew_point_c" not in hours.columns and "humidity_pct" in hours.columns:
        humidity_pct = hours["humidity_pct"].to_numpy().clip(1, 100)
        hours = hours.with_columns(dew_point_c=compute_dew_point_c(air_c, humidity_pct))
    if "cloud_pct" not in hours.columns and {"longwave_w_m2", "dew_point_c"} <= set(hours.columns):
        cloud = infer_cloud_from_long_wave(hours["longwave_w_m2"].to_numpy(), air_c, hours["dew_point_c"].to_numpy())
        hours = hours.with_columns(cloud_pct=100 * cloud)
    return hours.fill_nan(None)
