"""Parse an annotations file: CSV or XLSX, with one annotation per row."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...detectors.registry import list_detectors
from ...pipeline.catalog import Sensor
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.model.records import ENGINE_REASONS
from ...pipeline.model.times import ALL_TIME, Span
from ...pipeline.text import unescape_formula
from ...producers.files.grid import normalize_header, split_head, text_grid
from ...producers.files.recording import Recording
from ...producers.files.source.workbook import read_sheets
from ...producers.files.text import Text, get_file_type, make_parse_error
from .model import Annotation, Calibration, Kind
from .selection import SensorSelector
from .times import TimeParser

MAX_ROW_COUNT = 10_000
MAX_NOTE_LENGTH = 200  # in `reason`; a longer note is truncated there
MAINTENANCE_MS = 3_600_000  # of a visit that has a start time and no end

# Each column's and each kind's accepted names.
_COLUMN_NAMES = {
    "kind": "kind type event action annotation",
    "sensor": "sensor sensors column probe",
    "farm": "farm station site",
    "start": "start from since time date start_time start_date",
    "end": "end to until end_time end_date",
    "check": "check",
    "offset": "offset",
    "end_offset": "end_offset",
    "gain": "gain multiplier",
    "note": "note notes comment comments remark remarks description reason",
    "person": "person who by author technician initials",  # never read
}
_KIND_NAMES = {
    Kind.MAINTENANCE: "maintenance visit maintenance_visit site_visit service",
    Kind.BAD: "bad bad_span bad_data exclude",
    Kind.REPLACED: "replaced replacement probe_replaced sensor_replaced",
    Kind.CALIBRATION: "calibration calibrated recalibration recalibrated",
    Kind.FALSE_ALARM: "false_alarm wrong_finding wrong dismiss",
}
_COLUMNS = {name: column for column, names in _COLUMN_NAMES.items() for name in names.split()}
_KINDS = {name: kind for kind, names in _KIND_NAMES.items() for name in names.split()}
_NUMERIC_COLUMNS = ("gain", "offset", "end_offset")
_MISSING = ("NA", "N/A", "NULL", "NONE", "-", "–", "—")  # not #N/A or NaN: a failed formula is no coefficient

type Row = dict[str, str]  # the non-empty cells by column


def read_annotations(path: Path | None, recording: Recording) -> list[Annotation]:
    """Return one annotation for each row of `path` and each farm that it applies to."""
    if path is None:
        return []
    rows, annotations, selector = dict(_iter_rows(path)), [], SensorSelector(recording)
    cells = [(line, row[key]) for line, row in rows.items() for key in ("start", "end") if key in row]
    parser = TimeParser(path, cells, recording)
    for line, row in rows.items():
        try:
            for farm, sensors in selector.select_sensors(row.get("farm"), row.get("sensor", "*")).items():
                annotations.append(_build_annotation(path, line, row, farm, sensors, parser))
        except HeadlandError as error:
            raise make_parse_error(path, line, str(error)) from None
    return annotations


def _iter_rows(path: Path) -> Iterator[tuple[int, Row]]:
    def count_known(cells: Sequence[str]) -> int:
        return sum(normalize_header(cell) in _COLUMNS for cell in cells)

    texts = read_sheets(path).values() if get_file_type(path) == "xlsx" else [Text(path)]
    text = max(texts, key=lambda text: max(map(count_known, split_head(text)[0])))
    head, separator = split_head(text)
    index = max(range(len(head)), key=lambda index: count_known(head[index]))
    grid = text_grid(text, separator, head[index], index + 1, index + 2)
    columns = [_COLUMNS.get(normalize_header(heading)) for heading in grid.headings]
    if "kind" not in columns:
        raise grid.refusal("there is no column 'kind'; the header is like: kind,sensor,start,end,note")
    for heading, column in zip(grid.headings, columns, strict=True):
        if heading and column is None:
            raise grid.refusal(format_unknown_name("column", heading, _COLUMN_NAMES))
        if column not in (None, "note", "person") and columns.count(column) > 1:
            raise grid.refusal(f"more than one column gives the {column}; keep one, and write a time beside its date")
    row_count = 0
    for chunk in grid.iter_chunks():
        if (row_count := row_count + chunk.height) > MAX_ROW_COUNT:
            raise make_parse_error(path, None, f"there are more than the limit of {MAX_ROW_COUNT:,} annotations")
        for line, *cells in chunk.iter_rows():
            row: Row = {}
            for column, cell in zip(columns, cells, strict=True):
                value = " ".join(unescape_formula(cell or "").split())
                if column and value and value.upper() not in _MISSING:
                    row[column] = f"{row[column]}; {value}" if column in row else value
            yield line, row


def _build_annotation(
    path: Path, line: int, row: Row, farm: str, sensors: Sequence[Sensor], parser: TimeParser
) -> Annotation:
    if (kind := _KINDS.get(normalize_header(row.get("kind", "")))) is None:
        raise HeadlandError(format_unknown_name("kind", row.get("kind", ""), map(str, Kind)))
    for column in row.keys() & {*_NUMERIC_COLUMNS, "check"}:
        if kind is not (expected_kind := Kind.FALSE_ALARM if column == "check" else Kind.CALIBRATION):
            raise HeadlandError(f"{column} is {row[column]!r}, but applies only to the kind {expected_kind}")
    if "sensor" not in row and kind is not Kind.MAINTENANCE:
        raise HeadlandError(f"the kind {kind} requires a sensor; write all for every sensor")
    calibration = _parse_calibration(row, sensors)
    start, end = (parser.parse_span(row[key], farm) if key in row else None for key in ("start", "end"))
    if start is None and not (calibration or kind in (Kind.BAD, Kind.FALSE_ALARM)):
        raise HeadlandError(f"the kind {kind} requires a start, such as 2026-04-07 09:30")
    span = Span((start or ALL_TIME).start_ms, (end or ALL_TIME).end_ms)
    if span.end_ms <= span.start_ms:
        raise HeadlandError(f"the end {row['end']!r} is before the start {row['start']!r}")
    if start and not (end or calibration or kind is Kind.BAD):
        is_date = start.end_ms - start.start_ms > MAINTENANCE_MS
        duration_ms = MAINTENANCE_MS if kind is Kind.MAINTENANCE else 0
        span = start if is_date or kind is Kind.FALSE_ALARM else Span(start.start_ms, start.start_ms + duration_ms)
    note, check = row.get("note", "")[:MAX_NOTE_LENGTH], _parse_check(row)
    return Annotation(path, line, kind, farm, tuple(sensors), span, note, check, end is None, calibration)


def _parse_check(row: Row) -> str | None:
    if "check" not in row:
        return None
    known = {*ENGINE_REASONS, "clock", *(name for detector in list_detectors() for name in detector.list_reasons())}
    if (check := normalize_header(row["check"])) not in known:
        raise HeadlandError(format_unknown_name("check", row["check"], known))
    return check


def _parse_calibration(row: Row, sensors: Sequence[Sensor]) -> Calibration | None:
    numbers = {column: _parse_number(column, row[column]) for column in _NUMERIC_COLUMNS if column in row}
    if not numbers:
        return None
    if "end_offset" in numbers and not row.keys() >= {"start", "end"}:
        raise HeadlandError("end_offset requires both a start and an end")
    if numbers.get("gain", 1) <= 0:
        raise HeadlandError(f"gain is {row['gain']!r}; expected a positive number")
    if len({(sensor.quantity, sensor.unit) for sensor in sensors}) > 1:
        raise HeadlandError(
            f"sensor {row['sensor']!r} selects several quantities or units; calibrate each in its own row"
        )
    if any(sensor.cumulative or sensor.states for sensor in sensors):
        raise HeadlandError(f"sensor {row['sensor']!r} reports a running total or a state, which cannot be calibrated")
    offset = numbers.get("offset", 0.0)
    return Calibration(numbers.get("gain", 1.0), offset, numbers.get("end_offset", offset))


def _parse_number(column: str, text: str) -> float:
    """Parse a coefficient. These are below 1,000 or have no digit grouping, so a comma is a decimal mark."""
    try:
        if math.isfinite(number := float(text.replace(",", ".").replace("−", "-"))):
            return number
    except ValueError:
        pass
    raise HeadlandError(f"{column} is {text!r}; expected a number with no unit")
