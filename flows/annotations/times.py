"""Parse the times of an annotations file, with the parser of the data files."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import EPOCH, Span, load_timezone, to_epoch_ms
from ...producers.files.options import DateOrder
from ...producers.files.parse.timestamps import parse_times
from ...producers.files.recording import Recording
from ...producers.files.text import make_parse_error
from ...producers.files.zones import parse_zone

# A worksheet gives a date cell as midnight with seconds, which people do not type.
_WORKSHEET_MIDNIGHT = re.compile(r" 00:00:00(\.0+)?$")


class TimeParser:
    """The constructor parses all `cells`, as line numbers and texts, because together they fix the date order."""

    def __init__(self, path: Path, cells: Sequence[tuple[int, str]], recording: Recording) -> None:
        self._recording, self._is_workbook = recording, path.suffix.lower() == ".xlsx"
        self._get_zone = cache(self._resolve_zone)
        results, errors = [], []
        orders: list[DateOrder] = [recording.options.date_order] if recording.options.date_order else ["dmy", "mdy"]
        for order in orders:
            try:
                results.append(_parse_cells(path, cells, order))
            except HeadlandError as error:
                errors.append(error)
        if not results:
            raise errors[0]
        for line, text in cells:
            if results[0][text] != results[-1][text]:
                fix = "write it like 2026-04-07, or give --date-order dmy or --date-order mdy"
                raise make_parse_error(
                    path, line, f"cannot tell whether the day or the month is first in {text!r}; {fix}"
                )
        self._parsed = results[0]

    def parse_span(self, text: str, farm: str) -> Span:
        """Return the whole day if `text` is a date, and otherwise the millisecond that it names."""
        clock_ms, offset_ms, abbreviation = map(self._parsed[text].get, ("clock", "offset_ms", "abbreviation"))
        zone = self._get_zone(farm) if offset_ms is None else timezone(timedelta(milliseconds=offset_ms))
        start = (EPOCH + timedelta(milliseconds=clock_ms)).replace(tzinfo=zone)
        if abbreviation and offset_ms is None and abbreviation.upper() != start.tzname():
            raise HeadlandError(
                f"the farm's time is {start.tzname()} at {text!r}; write an offset such as -05:00 instead"
            )
        has_time = re.search(r"(?i):|\d ?[ap]m|T\d", _WORKSHEET_MIDNIGHT.sub("", text) if self._is_workbook else text)
        if has_time or start.time() != datetime.min.time():
            return Span(to_epoch_ms(start), to_epoch_ms(start) + 1)
        return Span(to_epoch_ms(start), to_epoch_ms(start + timedelta(days=1)))

    def _resolve_zone(self, farm: str) -> tzinfo:
        """Return the zone of the farm's messages. If it has none, return the file's, which must be UTC or stated."""
        names = (sensor.timezone for sensor in self._recording.final_catalog[farm])
        if name := next(filter(None, names), None) or self._recording.options.timezone:
            zone = parse_zone(name)
        elif self._recording.tables:
            table, rows = self._recording.tables[0], next(self._recording.iter_rows(0))
            if table.zone is None and (rows["clock"] != rows["time"].to_physical()).any():
                raise HeadlandError("the time has no zone; give --timezone, or add an offset such as -05:00")
            zone = table.zone or 0
        else:
            return UTC  # an observation log
        return timezone(timedelta(seconds=zone)) if isinstance(zone, int) else load_timezone(zone)


def _parse_cells(path: Path, cells: Sequence[tuple[int, str]], order: DateOrder) -> dict[str, dict[str, Any]]:
    """Return each text's row of `parse_times`."""
    texts = [text for _, text in cells]
    rows = dict(zip(texts, parse_times(pl.Series(texts), order).to_dicts(), strict=True)) if texts else {}
    for line, text in cells:
        if rows[text]["clock"] is None:
            raise make_parse_error(path, line, f"cannot read {text[:40]!r} as a time; write it like 2026-04-07 09:30")
    return rows
