"""The report's summary types, and formatting in each farm's time zone and each logger's units."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

from ...pipeline.model.records import WHOLE_FARM
from ...pipeline.model.times import DAY_S, format_duration, format_local_time, load_timezone, to_datetime
from ...pipeline.results.reader import ResultsReader
from ..common.labels import format_quantity
from ..common.logger_unit import LoggerUnit

_DATE_WITHOUT_YEAR = re.compile(r"\b\d\d? [A-Z][a-z]{2}(?= \d\d:\d\d)")


@dataclass(frozen=True)
class SummaryItem:
    """The status of one sensor or one night."""

    name: str
    tone: str  # a class in `page.css`
    label: str
    message: str = ""
    anchor: str | None = None  # the id of its card


@dataclass(frozen=True)
class SectionSummary:
    tone: str
    headline: str
    details: str
    items: Sequence[SummaryItem] = ()
    omitted_note: str = ""  # a sentence that counts the omitted items


class ReportFormatter:
    def __init__(self, results: ResultsReader) -> None:
        self._results = results

    def get_unit(self, farm: str, sensor: str) -> LoggerUnit:
        return LoggerUnit.from_sensor(self._results.find_sensor(farm, sensor))

    def get_timezone(self, farm: str) -> ZoneInfo:
        sensors = self._results.catalog.get(farm, ())
        return load_timezone(next((sensor.timezone for sensor in sensors if sensor.timezone), "UTC"))

    def format_message(self, finding: Mapping[str, Any]) -> str:
        """Return the finding's message, with each amount repeated in the logger's unit, and dates as `format_date`."""
        farm, end_s = finding["farm"], min(finding["closed_s"], self._results.last_s)

        def add_year(match: re.Match[str]) -> str:
            """Look for the date among the finding's own times, then in the year before its end."""
            times_s = chain((finding["since_s"], finding["opened_s"]), (end_s - DAY_S * days for days in range(366)))
            dates = (self.format_date(farm, time_s) for time_s in times_s)
            return next((date for date in dates if date.startswith(match[0])), match[0])

        message = _DATE_WITHOUT_YEAR.sub(add_year, finding["message"])
        return self.get_unit(farm, finding["sensor"]).annotate_amounts(message, finding["check"])

    def format_name(self, farm: str, name: str) -> str:
        """Prefix `name` with `farm` if the catalog has several farms."""
        return f"{farm} · {name}" if len(self._results.catalog) > 1 else name

    def format_date(self, farm: str, time_s: float) -> str:
        """Return a local date such as `2 Apr`, with the year unless all readings are from that year."""
        times_s = (time_s, self._results.first_s, self._results.last_s)
        time, first, last = (to_datetime(seconds).astimezone(self.get_timezone(farm)) for seconds in times_s)
        return f"{time.day} {time:%b}" + ("" if first.year == time.year == last.year else f" {time.year}")

    def format_time(self, farm: str, time_s: float) -> str:
        """Return a local time such as `2 Apr 14:00 CDT`."""
        _day, _month, time_of_day = format_local_time(to_datetime(time_s), self.get_timezone(farm).key).split(" ", 2)
        return f"{self.format_date(farm, time_s)} {time_of_day}"

    def format_period(self, farm: str, start_s: float, end_s: float, open_label: str) -> str:
        """Return the start time, followed by the duration, or by `open_label` if `end_s` is infinite."""
        start = self.format_time(farm, start_s)
        if math.isinf(end_s):
            return f"{start}, {open_label}"
        return f"{start}, for {format_duration(end_s - start_s)}" if end_s > start_s else start

    def format_quantity(self, farm: str, name: str) -> str:
        if sensor := self._results.find_sensor(farm, name):
            return format_quantity(sensor.quantity.label, sensor.depth_m)
        return "all sensors" if name == WHOLE_FARM else format_quantity(None)
