"""Write an export."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import polars as pl

from ..catalog import Sensor, to_standard_unit, write_catalog
from ..errors import HeadlandError
from ..model.records import LIVE, Finding
from ..model.times import ALL_TIME, Span, format_iso, load_timezone, to_datetime, to_epoch_ms
from ..notices import AppliedNotice, FalseAlarm, FarmCatalog, SensorReplaced, encode_notice
from ..results.writer import write_findings
from ..text import escape_formulas
from .manifest import CATALOG_FILE, FINDINGS_FILE, NOTICES_FILE, SUMMARY_FILE, FileEntry, Format, Manifest, ReadingStats
from .raw_readings import RawReadingConverter
from .sensorthings import THING_FILE, write_thing
from .sources import Source, iter_windows
from .summary import render_summary
from .tables import READINGS_FILES, write_outlooks

_FINDING_COLUMNS = ("id", "farm", "sensor", "check", "severity", "opened", "closed", "message", "evidence")


def get_farm_timezone(source: Source, fallback_sensors: Sequence[Sensor] = ()) -> tzinfo:
    """Return the first time zone in any of the farm's catalogs, or UTC."""
    notices = (applied.notice for applied in _iter_notices(source, fallback_sensors))
    zones = (sensor.timezone for notice in notices if isinstance(notice, FarmCatalog) for sensor in notice.sensors)
    return next(map(load_timezone, filter(None, zones)), UTC)


def write_export(
    source: Source,
    span: Span,
    file_format: Format,
    directory: Path,
    fallback_sensors: Sequence[Sensor] = (),
    on_progress: Callable[[int], None] = lambda row_count: None,
) -> Manifest:
    """Write the export into the empty `directory`. `fallback_sensors` replaces a catalog that has expired."""
    if not source.get_extent(span)[0]:
        raise HeadlandError(f"farm {source.farm!r} has no readings in that span{_describe_extent(source)}")
    notices = _select_notices(_iter_notices(source, fallback_sensors), span)
    sensors, notice_count = _write_notices(notices, directory / NOTICES_FILE)
    if not sensors:
        raise HeadlandError(f"no catalog is stored for farm {source.farm!r} in that span; give one with --sensors")
    write_catalog({source.farm: sensors}, directory / CATALOG_FILE)
    stats, readings_file = ReadingStats(), READINGS_FILES[file_format]
    converter = RawReadingConverter(_iter_notices(source, fallback_sensors), {sensor.name for sensor in sensors})
    window_starts_ms = []

    def track_windows() -> Iterator[pl.DataFrame]:
        for window in map(converter.convert_window, iter_windows(source, span)):
            stats.add(window)
            window_starts_ms.append(to_epoch_ms(window["time"][0]))
            on_progress(window.height)
            yield window

    readings_file.write(track_windows(), directory / readings_file.name)
    bounds_ms = pairwise([span.start_ms, *window_starts_ms[1:], span.end_ms])  # the same windows bound memory
    write_outlooks((source.read_outlooks(Span(*bounds)) for bounds in bounds_ms), file_format, directory)
    findings = [finding for finding in source.read_findings() if is_open_during(finding, span)]
    write_findings(findings, directory / FINDINGS_FILE)
    if file_format == "csv":
        _write_findings_csv(findings, directory / "findings.csv")
    if file_format == "sensorthings":
        write_thing(source.farm, sensors, readings_file.read(directory / readings_file.name), directory / THING_FILE)
    timezone = get_farm_timezone(source, fallback_sensors)
    summary_text = render_summary(source.farm, timezone, sensors, stats, findings, readings_file.name)
    (directory / SUMMARY_FILE).write_text(summary_text, encoding="utf-8")
    Manifest(
        written_by=f"headland {version('headland')}",
        format=file_format,
        run=source.run,
        farm=source.farm,
        first=stats.first,
        last=stats.last,
        readings=sum(stats.qualities.values()),
        qualities=stats.qualities,
        findings=len(findings),
        notices=notice_count,
        sensors=stats.sensors,
        files={path.name: FileEntry.from_path(path) for path in sorted(directory.iterdir())},
    ).write(directory)
    return Manifest.read(directory)


def _describe_extent(source: Source) -> str:
    count, (start_ms, end_ms) = source.get_extent(ALL_TIME)
    first, last = (format_iso(to_datetime(time_ms / 1000)) for time_ms in (start_ms, end_ms - 1))
    return f"; its record is from {first} to {last}" if count else ""


def _iter_notices(source: Source, fallback_sensors: Sequence[Sensor]) -> Iterator[AppliedNotice]:
    if fallback_sensors:
        yield AppliedNotice(notice=FarmCatalog(farm=source.farm, sensors=tuple(fallback_sensors)))
    yield from source.read_notices()


def _select_notices(notices: Iterable[AppliedNotice], span: Span) -> Iterator[AppliedNotice]:
    """Yield the catalog and forecast in effect at the start of `span`, then every notice within it."""
    initial_by_kind: dict[str, AppliedNotice] = {}
    for applied in notices:
        if applied.after is None or to_epoch_ms(applied.after) < span.start_ms:
            if not isinstance(applied.notice, SensorReplaced | FalseAlarm):  # a replay starts with no state to reset
                initial_by_kind[applied.notice.kind] = applied
        elif to_epoch_ms(applied.after) < span.end_ms:
            yield from initial_by_kind.values()
            initial_by_kind.clear()
            yield applied
        else:
            break
    yield from initial_by_kind.values()


def _write_notices(notices: Iterable[AppliedNotice], path: Path) -> tuple[list[Sensor], int]:
    """Write `notices`. Return the latest definition of every sensor in them, and the number written."""
    sensors: dict[str, Sensor] = {}
    count = 0
    with path.open("wb") as file:
        for applied in notices:
            notice = applied.notice.model_copy(update={"run": LIVE})
            if isinstance(notice, FarmCatalog):
                notice = notice.model_copy(update={"sensors": tuple(map(to_standard_unit, notice.sensors))})
                sensors |= {sensor.name: sensor for sensor in notice.sensors}
            if sensors:  # a notice that precedes the oldest retained catalog cannot be replayed
                file.write(encode_notice(AppliedNotice(after=applied.after, notice=notice)) + b"\n")
                count += 1
    return list(sensors.values()), count


def is_open_during(finding: Finding, span: Span) -> bool:
    was_closed_before = finding.closed and to_epoch_ms(finding.closed) < span.start_ms
    return to_epoch_ms(finding.opened) < span.end_ms and not was_closed_before


def _write_findings_csv(findings: Sequence[Finding], path: Path) -> None:
    rows = [finding.to_dict() | {"evidence": json.dumps(finding.evidence, ensure_ascii=False)} for finding in findings]
    escape_formulas(pl.DataFrame(rows, dict.fromkeys(_FINDING_COLUMNS, pl.String))).write_csv(path)
