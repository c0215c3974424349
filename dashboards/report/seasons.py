"""Frost by growing season: the last spring frost, the first autumn frost, the count and the lowest temperature."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl

from ...pipeline.catalog import Sensor, get_farm_coordinates
from ...pipeline.model.records import TIME, Quality
from ...pipeline.model.times import DAY_S
from ...pipeline.results.frost_nights import DAWN_AFTER_NOON_S

_MIN_SEASONAL_RANGE_C = 3.0  # between the two halves of the year, to infer the hemisphere
_MIN_HALF_YEAR_DAYS = 30
_MAX_UNOBSERVED_FRACTION = 0.1  # of the days on which a frost would change a date


class FrostDate(NamedTuple):
    day: date | None  # None if no frost was seen
    is_certain: bool  # false if the days between it and midsummer lack readings
    is_observed: bool  # whether that half of the season has any reading


class Season(NamedTuple):
    label: str
    last_spring: FrostDate
    first_autumn: FrostDate
    frost_count: int
    lowest_c: float
    observed_day_count: int

    @property
    def frost_free_day_count(self) -> int | None:
        spring, autumn = self.last_spring, self.first_autumn
        is_certain = spring.is_certain and autumn.is_certain
        return (autumn.day - spring.day).days - 1 if spring.day and autumn.day and is_certain else None


def to_dawn_date(timezone: str) -> pl.Expr:
    """Return `day`, the local date on which the night that begins at `noon_s` ends."""
    dawn = ((pl.col("noon_s") + DAWN_AFTER_NOON_S) * 1000).cast(pl.Int64).cast(TIME)
    return dawn.dt.convert_time_zone(timezone).dt.date().alias("day")


def compute_nightly_minima(traces: Iterable[np.ndarray], noon_s: int, timezone: str) -> pl.DataFrame:
    """Return the `day` and the lowest `value` of each night with a usable reading. `noon_s` begins any night."""
    tables = []
    for trace in traces:
        is_usable = trace["quality"] != Quality.BAD
        noons_s = (trace["time_s"][is_usable] - noon_s) // DAY_S * DAY_S + noon_s
        tables.append(pl.DataFrame({"noon_s": noons_s, "value": trace["value"][is_usable]}).group_by("noon_s").min())
    return pl.concat(tables).group_by(to_dawn_date(timezone)).agg(pl.min("value"))


def infer_is_southern(sensors: Sequence[Sensor], timezone: str, nightly_minima: pl.DataFrame) -> bool | None:
    """Use the latitude, or else the seasons in `nightly_minima` (`day`, `value`), or else the time zone's location."""
    if coordinates := get_farm_coordinates(sensors):
        return coordinates[0] < 0
    months, values = nightly_minima["day"].dt.month(), nightly_minima["value"].to_numpy()
    june, december = (values[months.is_in(half).to_numpy()] for half in ([5, 6, 7, 8, 9], [11, 12, 1, 2, 3]))
    if min(len(june), len(december)) >= _MIN_HALF_YEAR_DAYS:
        difference_c = float(np.mean(december) - np.mean(june))
        if abs(difference_c) >= _MIN_SEASONAL_RANGE_C:
            return difference_c > 0
    lines = (line.split("\t") for line in files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8").splitlines())
    return next((fields[1].startswith("-") for fields in lines if fields[2:3] == [timezone]), None)


def iter_seasons(nightly_minima: pl.DataFrame, frosts: Sequence[date], is_southern: bool) -> Iterator[Season]:
    """Yield each season with readings. `frosts` are the days of `nightly_minima` with a frost.

    A season runs from midwinter to midwinter, and spring ends with the warmest month: July, or January in the south.
    """
    start_month = 7 if is_southern else 1
    year = pl.col("day").dt.year() - (pl.col("day").dt.month() < start_month).cast(pl.Int32)
    for (start_year,), days in nightly_minima.sort("day").group_by(year.alias("year"), maintain_order=True):
        start, end = date(start_year, start_month, 1), date(start_year + 1, start_month, 1)
        midsummer = date(start_year + 1, 2, 1) if is_southern else date(start_year, 8, 1)
        frost_days, observed_days = [day for day in frosts if start <= day < end], days["day"].to_list()
        last = max((day for day in frost_days if day < midsummer), default=None)
        first = min((day for day in frost_days if day >= midsummer), default=None)
        spring_is_certain = _is_observed(observed_days, last + timedelta(1) if last else start, midsummer)
        yield Season(
            f"{start_year}–{(start_year + 1) % 100:02}" if is_southern else str(start_year),
            FrostDate(last, spring_is_certain, observed_days[0] < midsummer),
            FrostDate(first, _is_observed(observed_days, midsummer, first or end), observed_days[-1] >= midsummer),
            len(frost_days),
            min(days["value"]),
            len(observed_days),
        )


def _is_observed(observed_days: Sequence[date], start: date, end: date) -> bool:
    observed_count = sum(start <= day < end for day in observed_days)
    return observed_count >= (1 - _MAX_UNOBSERVED_FRACTION) * (end - start).days
