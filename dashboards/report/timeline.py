"""The timeline in the sensor table: ticks at round local times, and intervals as SVG paths."""

from datetime import datetime, timedelta, tzinfo
from itertools import count, takewhile

import numpy as np
from numpy.typing import ArrayLike

from ...pipeline.model.times import DAY_S, HOUR_S, MINUTE_S, to_datetime

WIDTH = 250  # of the viewBox; an interval covers whole units
_MAX_TICKS = 5
_LAST_TICK_OFFSET = 0.88  # a later tick's label would not fit
_MONTH_S = 30.44 * DAY_S
_TIME_STEPS_S = (
    *(MINUTE_S * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR_S * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY_S * days for days in (1, 2, 4, 7, 10, 14)),
)
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 24000)


class Timeline:
    def __init__(self, first_s: float, last_s: float) -> None:
        margin_s = MINUTE_S if last_s - first_s < 2 * MINUTE_S else 0
        self.limits_s = self._first_s, self._last_s = first_s - margin_s, last_s + margin_s
        self._span_s = self._last_s - self._first_s

    def list_ticks(self, timezone: tzinfo) -> list[tuple[float, str]]:
        """Return each tick's offset, from 0 to 1, and its label."""
        min_step_s = self._span_s / _MAX_TICKS
        first, last = (to_datetime(time_s).astimezone(timezone) for time_s in self.limits_s)
        if step_s := next((step_s for step_s in _TIME_STEPS_S if step_s >= min_step_s), None):
            midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
            times = (midnight + timedelta(seconds=step_s * index) for index in count())
            date_format = "%d %b" if first.year == last.year else "%d %b %Y"
        else:
            step = next(months for months in _MONTH_STEPS if months * _MONTH_S >= min_step_s)
            dates = (divmod(months, 12) for months in count(0, step))
            times = (datetime(first.year + years, month + 1, 1, tzinfo=timezone) for years, month in dates)
            date_format = "%b %Y" if step < 12 else "%Y"
        offsets = (((time.timestamp() - self._first_s) / self._span_s, time) for time in times)
        return [
            (offset, f"{time:%H:%M}" if time.hour or time.minute else time.strftime(date_format).lstrip("0"))
            for offset, time in takewhile(lambda tick: tick[0] <= _LAST_TICK_OFFSET, offsets)
            if offset >= 0
        ]

    def format_path(self, starts_s: ArrayLike, ends_s: ArrayLike) -> str:
        """Return a horizontal stroke for each run of overlapping intervals, so that `WIDTH` bounds their number."""
        lefts, rights = ((np.asarray(times_s) - self._first_s) / self._span_s * WIDTH for times_s in (starts_s, ends_s))
        lefts = lefts.clip(0, WIDTH - 1).astype(int)
        rights = np.ceil(rights.clip(lefts + 1, WIDTH)).astype(int)
        depth = np.cumsum(np.bincount(lefts, minlength=WIDTH + 1) - np.bincount(rights, minlength=WIDTH + 1))
        edges = np.flatnonzero(np.diff(depth > 0, prepend=False)).reshape(-1, 2)
        return "".join(f"M{left} 0H{right}" for left, right in edges)
