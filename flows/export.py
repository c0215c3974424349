"""Parse the time span of an export, and write the export of one or several farms."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from ..pipeline.catalog import Sensor
from ..pipeline.errors import HeadlandError
from ..pipeline.export.collection import choose_directory_names, write_index
from ..pipeline.export.manifest import Format, Manifest
from ..pipeline.export.sources import Source
from ..pipeline.export.writer import write_export
from ..pipeline.model.times import ALL_TIME, Span, to_epoch_ms
from .assess import Advance
from .output import stage_output


class ExportPlan(NamedTuple):
    source: Source
    span: Span
    fallback_sensors: Sequence[Sensor]
    reading_count: int


def write_exports(
    plans: Sequence[ExportPlan], file_format: Format, out: Path, advance: Advance, has_index: bool
) -> dict[Path, Manifest]:
    """Write every farm or none, and return the manifests by directory. Without an index, one farm fills `out`."""
    names, manifests = choose_directory_names(plan.source.farm for plan in plans), {}
    with stage_output(out) as staging_directory:
        for source, span, fallback_sensors, _ in plans:
            name = names[source.farm] if has_index else ""
            (directory := staging_directory / name).mkdir(exist_ok=True)
            manifests[name] = write_export(source, span, file_format, directory, fallback_sensors, advance)
        if has_index:
            write_index(staging_directory, manifests)
    return {out / name: manifest for name, manifest in manifests.items()}


def parse_span(start: str | None, end: str | None, timezone: tzinfo) -> Span:
    """Parse `--from` and `--to`. A year, month or date is included whole, and a naive time is in `timezone`."""
    start_ms = _parse_bound_ms("--from", start, timezone, is_end=False) if start else ALL_TIME.start_ms
    end_ms = _parse_bound_ms("--to", end, timezone, is_end=True) if end else ALL_TIME.end_ms
    if start_ms >= end_ms:
        raise HeadlandError(f"the span from {start} to {end} is empty; --from must be before --to")
    return Span(start_ms, end_ms)


def _parse_bound_ms(option: str, text: str, timezone: tzinfo, is_end: bool) -> int:
    try:
        if len(text) <= len("2026-05-01"):
            first_day, day_after = _parse_date_range(text)
            timestamp = datetime.combine(day_after if is_end else first_day, time())
        else:
            timestamp = datetime.fromisoformat(text)
        time_ms = to_epoch_ms(timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=timezone))
    except ValueError, OverflowError:
        examples = "2026, 2026-05, 2026-05-01 or 2026-05-01T06:00Z"
        raise HeadlandError(f"{option}: cannot parse {text!r}; expected a form like {examples}") from None
    return min(max(time_ms, ALL_TIME.start_ms), ALL_TIME.end_ms)


def _parse_date_range(text: str) -> tuple[date, date]:
    """Return the half-open date range of a year, a month or a day."""
    if re.fullmatch(r"\d{4}", text):
        return date(int(text), 1, 1), date(int(text) + 1, 1, 1)
    if re.fullmatch(r"\d{4}-\d\d", text):
        first = date.fromisoformat(f"{text}-01")
        return first, (first + timedelta(days=31)).replace(day=1)
    day = date.fromisoformat(text)
    return day, day + timedelta(days=1)
