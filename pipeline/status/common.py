"""Staleness rules and row conversions that the status queries share."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import polars as pl

from ..errors import HeadlandError
from ..model.times import HOUR_S, to_datetime
from .models import Point

type Row = Mapping[str, Any]

MIN_STALE_AFTER_S = HOUR_S / 2
STALE_AFTER_INTERVALS = 3
DEFAULT_INTERVAL_S = HOUR_S / 2  # where the catalog has none, so that an hourly sensor is not stale between readings
MAX_OUTLOOK_AGE_S = 3 * HOUR_S  # the outlook is hourly


class NotFoundError(HeadlandError):
    """The farm, sensor, finding or route does not exist, or the credential does not cover it."""


def is_overdue(time_ms: float | None, interval_s: float | None, now_s: float) -> bool:
    stale_after_s = max(MIN_STALE_AFTER_S, STALE_AFTER_INTERVALS * (interval_s or DEFAULT_INTERVAL_S))
    return time_ms is None or now_s - time_ms / 1000 > stale_after_s


def iter_rows(table: pl.DataFrame) -> Iterator[dict[str, Any]]:
    return table.iter_rows(named=True)


def parse_time(time_ms: float | None) -> datetime | None:
    return None if time_ms is None else to_datetime(time_ms / 1000)


def parse_float(value: float | None) -> float | None:
    """InfluxDB's JSON encodes the float 20.0 as an integer."""
    return None if value is None else float(value)


def parse_point(row: Row) -> Point:
    """InfluxDB cannot remove a field, so a reading that became good may still have a `reason`."""
    reason = None if row["quality"] == "good" else row["reason"]
    return Point(to_datetime(row["time"] / 1000), float(row["value"]), row["quality"], reason)
