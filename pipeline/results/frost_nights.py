"""Finds the nights on which a farm had frost or a frost warning. A night runs from one solar noon to the next."""

import math
from collections.abc import Sequence
from datetime import datetime

import polars as pl

from ..catalog import Sensor
from ..model.quantities import Quantity
from ..model.times import DAY_S, HOUR_S, load_timezone
from .reader import ResultsReader, to_epoch_s

DEFAULT_THRESHOLD_C = 0.0
CARRYOVER_S = 6 * HOUR_S  # a warning that closes within this time after noon counts only for the previous night
DAWN_AFTER_NOON_S = 19 * HOUR_S
WARMEST_AFTER_NOON_S = 3 * HOUR_S
_MIN_CYCLE_HOURS = 8  # distinct hours of the day needed to estimate the diurnal phase
_NIGHT_KEY = ["farm", "noon_s"]
_SENSOR_KEY = ["farm", "sensor"]


def find_frost_nights(results: ResultsReader) -> pl.DataFrame:
    """Return one row per night: `farm, sensor, noon_s, outcome`, and for a frost `began_s, minimum_c, lead_s`.

    `outcome` is `warned`, `late`, `missed`, `false`, `pending` if the readings end before dawn, or `opening` for a
    frost at the farm's first reading, which no warning could precede.
    """
    thermometers = _list_thermometers(results)
    warnings = results.findings.filter(check="frost").join(thermometers, on=_SENSOR_KEY)
    warnings = warnings.join(results.farm_ends, "farm", "left")
    warnings = warnings.with_columns(pl.col("end_s").fill_null(pl.col("opened_s") + DAY_S))
    nights = _find_frosts(results, thermometers).join(_find_warned_nights(warnings), _NIGHT_KEY, "full", coalesce=True)

    # Join each frost to the warning that closed last among those opened by `began_s`.
    is_running_max = pl.col("closed_s") > pl.col("closed_s").cum_max().shift(fill_value=-math.inf).over("farm")
    candidates = warnings.sort("opened_s", "closed_s").filter(is_running_max).select("farm", "opened_s", "closed_s")
    nights = nights.sort("began_s").join_asof(
        candidates, left_on="began_s", right_on="opened_s", by="farm", check_sortedness=False
    )
    was_warned = (pl.col("closed_s") > pl.col("began_s")) & (pl.col("opened_s") < pl.col("began_s"))
    nights = nights.join(results.farm_starts, "farm", "left")
    outcome = (
        pl.when(was_warned)
        .then(pl.lit("warned"))
        .when(pl.col("began_s") <= pl.col("start_s"))
        .then(pl.lit("opening"))
        .when(pl.col("began_s").is_not_null())
        .then(pl.when(pl.col("warning_sensor").is_null()).then(pl.lit("missed")).otherwise(pl.lit("late")))
        .when("is_unfinished")
        .then(pl.lit("pending"))
        .otherwise(pl.lit("false"))
    )
    # A warning that closed during an unfinished night is neither a true nor a false positive.
    nights = nights.filter(pl.col("began_s").is_not_null() | pl.col("is_open") | ~pl.col("is_unfinished"))
    lead_s = pl.when(was_warned).then(pl.col("began_s") - pl.col("opened_s"))
    sensor = pl.coalesce("sensor", "warning_sensor")
    return nights.select(*_NIGHT_KEY, sensor, "began_s", "minimum_c", lead_s=lead_s, outcome=outcome).sort(_NIGHT_KEY)


def _find_frosts(results: ResultsReader, thermometers: pl.DataFrame) -> pl.DataFrame:
    """Return the coldest `sensor`, its `minimum_c` and the earliest `began_s` of each night with frost."""
    custom_thresholds = (
        results.outlook.filter(pl.col("threshold_c") != DEFAULT_THRESHOLD_C)
        .join(thermometers.lazy(), on=_SENSOR_KEY)
        .group_by(*_SENSOR_KEY, noon_s=_floor_to_noon(to_epoch_s("time")))
        .agg(pl.col("threshold_c").max())
        .collect(engine="streaming")
    )
    max_threshold_c = custom_thresholds["threshold_c"].extend_constant(DEFAULT_THRESHOLD_C, 1).max()
    return (
        _scan_air_temperatures(results, thermometers, pl.col("value") <= max_threshold_c)
        .with_columns(noon_s=_floor_to_noon(to_epoch_s("time")))
        .join(custom_thresholds.lazy(), on=[*_SENSOR_KEY, "noon_s"], how="left")
        .filter(pl.col("value") <= pl.col("threshold_c").fill_null(DEFAULT_THRESHOLD_C))
        .group_by(*_NIGHT_KEY, "sensor")
        .agg(began_s=to_epoch_s("time").min(), minimum_c=pl.col("value").min())
        .collect(engine="streaming")
        .sort("minimum_c", "sensor")
        .group_by(_NIGHT_KEY)
        .agg(pl.col("sensor", "minimum_c").first(), pl.col("began_s").min())
    )


def _find_warned_nights(warnings: pl.DataFrame) -> pl.DataFrame:
    """Return the night in which each warning opened, and each later one in which it outlasted `CARRYOVER_S`."""
    last_s = pl.max_horizontal("opened_s", pl.min_horizontal("closed_s", "end_s") - CARRYOVER_S)
    noons_s = pl.int_ranges(_floor_to_noon(pl.col("opened_s")), _floor_to_noon(last_s) + 1, int(DAY_S))
    nights = warnings.select("farm", "sensor", "is_open", "end_s", noon_s=noons_s).explode("noon_s")
    nights = nights.with_columns(is_unfinished=pl.col("noon_s") + DAWN_AFTER_NOON_S > pl.col("end_s"))
    return nights.group_by(_NIGHT_KEY).agg(pl.col("is_open", "is_unfinished").any(), warning_sensor=pl.min("sensor"))


def _floor_to_noon(time_s: pl.Expr) -> pl.Expr:
    return (time_s - (time_s - pl.col("noon_utc_s")) % DAY_S).round().cast(pl.Int64)


def _list_thermometers(results: ResultsReader) -> pl.DataFrame:
    """Return `farm, sensor, noon_utc_s` for each air thermometer. `noon_utc_s` is solar noon as a UTC time of day."""
    rows = [
        (farm, sensor.name, _compute_noon_utc_s(sensors))
        for farm, sensors in results.catalog.items()
        for sensor in sensors
        if sensor.quantity is Quantity.AIR_TEMPERATURE
    ]
    table = pl.DataFrame(rows, {"farm": pl.String, "sensor": pl.String, "noon_utc_s": pl.Int64}, orient="row")
    if table["noon_utc_s"].has_nulls():
        table = table.update(_estimate_noons(results, table.filter(pl.col("noon_utc_s").is_null())), on="farm")
    return table.with_columns(pl.col("noon_utc_s").fill_null(int(DAY_S / 2)))


def _compute_noon_utc_s(sensors: Sequence[Sensor]) -> int | None:
    """Use the longitude, or else the time zone. Return None for UTC, which is a logger setting, not a location."""
    longitude = next((sensor.longitude for sensor in sensors if sensor.longitude is not None), None)
    if longitude is not None:
        return round(DAY_S / 2 - longitude / 360 * DAY_S)
    zone = next((sensor.timezone for sensor in sensors if sensor.timezone), "UTC")
    return None if zone.endswith("UTC") else round(datetime(1970, 1, 1, 12, tzinfo=load_timezone(zone)).timestamp())


def _estimate_noons(results: ResultsReader, thermometers: pl.DataFrame) -> pl.DataFrame:
    """Estimate `noon_utc_s` from the phase of each farm's mean diurnal cycle (single-bin DFT).

    With fewer than `_MIN_CYCLE_HOURS`, the coldest hour is dawn. Assuming 12:00 UTC would split a Kansas frost in two.
    """
    hourly = _scan_air_temperatures(results, thermometers).group_by("farm", hour=pl.col("time").dt.hour())
    hourly = hourly.agg(pl.col("value").mean()).collect(engine="streaming")
    angle, anomaly = pl.col("hour") * (math.tau / 24), pl.col("value") - pl.col("value").mean()
    peak_s = pl.arctan2((anomaly * angle.sin()).sum(), (anomaly * angle.cos()).sum()) / math.tau * DAY_S
    fallback_noon_s = pl.col("hour").sort_by("value", "hour").first() * HOUR_S + DAY_S - DAWN_AFTER_NOON_S
    noon_s = pl.when(pl.len() >= _MIN_CYCLE_HOURS).then(peak_s - WARMEST_AFTER_NOON_S).otherwise(fallback_noon_s)
    noon_utc_s = (noon_s / HOUR_S).round() % 24 * HOUR_S
    return hourly.group_by("farm").agg(noon_utc_s=noon_utc_s.cast(pl.Int64, strict=False))


def _scan_air_temperatures(results: ResultsReader, thermometers: pl.DataFrame, *filters: pl.Expr) -> pl.LazyFrame:
    """Scan the true air temperatures if there are any, or else the readings that are not graded bad."""
    table = results.readings if results.truth is None else results.truth
    is_thermometer = pl.col("sensor").is_in(thermometers["sensor"].unique().to_list())
    return table.filter(*filters, is_thermometer, pl.col("quality") != "bad").join(thermometers.lazy(), on=_SENSOR_KEY)
