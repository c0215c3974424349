"""Parses a message's time: ISO 8601 with a UTC offset, or a Unix time whose magnitude gives its unit."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from ..model.times import to_epoch_ms
from .limits import MAX_TIME_MS, MIN_TIME_MS

# The span up to MAX_TIME_MS is less than a factor of 1,000, so at most one unit fits. An uptime fits none.
MIN_UNIX_TIME_MS = to_epoch_ms(datetime(2000, 1, 1, tzinfo=UTC))
_NS_PER_TICK = (10**9, 10**6, 10**3, 1)
_UNIX_TIME_PATTERN = re.compile(r"\d{9,19}(\.\d{1,12})?", re.ASCII)


@lru_cache(maxsize=4096)
def parse_time_ms(time: str | float) -> int:
    """Convert `time` to epoch milliseconds. Raise ValueError with the reason if it is invalid."""
    if not isinstance(time, str):
        return _parse_unix_time_ms(time)
    if match := _UNIX_TIME_PATTERN.fullmatch(time):
        return _parse_unix_time_ms(float(time) if match[1] else int(time))
    try:
        timestamp = datetime.fromisoformat(time.upper())
    except ValueError:
        raise ValueError(f"cannot parse the time {time[:40]!r}; expected a form like 2026-04-07T05:00:00Z") from None
    if timestamp.tzinfo is None:
        raise ValueError(f"the time {time[:40]!r} has no zone; end it with Z or an offset such as +02:00")
    if not MIN_TIME_MS <= (time_ms := to_epoch_ms(timestamp)) <= MAX_TIME_MS:
        raise ValueError(f"the time {time[:40]!r} is not between the years 1700 and 2200")
    return time_ms


def _parse_unix_time_ms(ticks: float) -> int:
    for tick_ns in _NS_PER_TICK:
        if MIN_UNIX_TIME_MS * 10**6 <= (time_ns := ticks * tick_ns) <= MAX_TIME_MS * 10**6:
            return time_ns // 10**6 if isinstance(time_ns, int) else round(time_ns / 10**6)
    raise ValueError(f"the time {ticks!r:.40} is not a Unix time in s, ms, us or ns between the years 2000 and 2200")
