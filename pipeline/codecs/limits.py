"""Limits on a message's size and timestamp."""

from datetime import UTC, datetime

from ..model.records import LIVE
from ..model.times import DAY_S, MINUTE_S, format_duration, format_iso, to_datetime, to_epoch_ms

MAX_MESSAGE_BYTES = 1_000_000
MIN_TIME_MS, MAX_TIME_MS = (to_epoch_ms(datetime(year, 1, 1, tzinfo=UTC)) for year in (1700, 2200))
# One future timestamp would make all of a farm's valid readings late. A simulation may cover the coming year.
MAX_LIVE_AHEAD_S, MAX_RUN_AHEAD_S = 10 * MINUTE_S, 366 * DAY_S


def find_future_time_error(run: str, time_s: float, now_s: float) -> str | None:
    """Return an error message if `time_s` is too far ahead of `now_s`."""
    limit_s = MAX_LIVE_AHEAD_S if run == LIVE else MAX_RUN_AHEAD_S
    if time_s <= now_s + limit_s:
        return None
    return f"the time {format_iso(to_datetime(time_s))} is more than {format_duration(limit_s)} in the future"
