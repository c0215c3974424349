"""Parses and formats times and durations."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..errors import HeadlandError

MINUTE_S = 60.0
HOUR_S = 3600.0
DAY_S = 86400.0

ISO_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"  # `format_iso` as a polars format
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNIT_S = {"s": 1.0, "sec": 1.0, "m": MINUTE_S, "min": MINUTE_S, "h": HOUR_S, "hr": HOUR_S, "d": DAY_S}
_UNIT_S |= {"second": 1.0, "minute": MINUTE_S, "hour": HOUR_S, "day": DAY_S}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)\s*(?!ms)([a-z]+?)s?")  # `ms` is no plural of `m`
_BETWEEN_UNITS = re.compile(r"(?<=[a-z]) ?(?=\d)")


class Span(NamedTuple):
    """In milliseconds since 1970, from the start up to but not including the end."""

    start_ms: int
    end_ms: int


ALL_TIME = Span(-9 * 10**12, 9 * 10**12)  # 1684 to 2255: beyond any reading, and within InfluxDB's timestamp range


def parse_duration_s(text: str) -> float:
    """Parse a duration such as `90s`, `5min`, `6h`, `24d` or `1h 30min`."""
    parts = [_AMOUNT.fullmatch(part) for part in _BETWEEN_UNITS.split(text.strip().lower())]
    known = [part for part in parts if part and part[2] in _UNIT_S]
    if len(known) < len(parts):
        raise HeadlandError(f"cannot read {text!r} as a duration; write it like 90s, 5min, 6h or 24d")
    return sum(float(part[1]) * _UNIT_S[part[2]] for part in known)


def format_duration(seconds: float) -> str:
    """Format a duration in its largest convenient unit, such as `40 min` or `2.5 days`."""
    if abs(seconds) >= 2 * DAY_S:
        return f"{round(seconds / DAY_S, 1):g} days"
    if abs(seconds) >= HOUR_S:
        return f"{round(seconds / HOUR_S, 1):g} h"
    return f"{seconds / MINUTE_S:.0f} min" if abs(seconds) >= MINUTE_S else f"{seconds:.0f} s"


def to_datetime(epoch_s: float) -> datetime:
    """Return the UTC datetime, rounded to the millisecond."""
    return EPOCH + round(epoch_s * 1000) * _MILLISECOND


def to_epoch_ms(moment: datetime) -> int:
    return (moment - EPOCH) // _MILLISECOND


def format_iso(moment: datetime) -> str:
    """Format as `2026-04-07T05:00:00Z`, with milliseconds only where there are some."""
    text = moment.astimezone(UTC).isoformat()
    return text[: 23 if moment.microsecond else 19] + "Z"


def load_timezone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise HeadlandError(f"unknown time zone {name!r}; use a name such as UTC or America/Chicago") from None


def format_local_time(moment: datetime, timezone: str | None) -> str:
    """Format `moment` in `timezone`, such as `2 Apr 14:00 CDT` or `2 Apr 14:00 UTC-06`."""
    moment = moment.astimezone(load_timezone(timezone or "UTC"))
    name = moment.tzname() or ""
    return f"{moment.day} {moment:%b %H:%M} {name if name.isalpha() else 'UTC' + name}"
