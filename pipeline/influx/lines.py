"""Encode Headland's measurements as line protocol. docs/reference/kafka.md describes them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields

import polars as pl

from ..catalog import Sensor
from ..factorize import DictionaryColumn, factorize_hashes, join_rows
from ..model.records import ASSESSED, QUALITY_LABELS, SERIES, TIME, Finding, Quality
from ..model.times import format_iso, to_epoch_ms
from ..notices import AppliedNotice, FalseAlarm, FarmCatalog, SensorReplaced, encode_notice
from .records import CatalogRecord, FindingStatusRecord, HealthRecord, NoticeRecord, SinkRecord

READINGS, FINDINGS, FROST, SENSORS, HEALTH = "readings", "findings", "frost", "sensors", "worker_health"
# One point per night, `drill` tag and `case` tag, with the float fields that apply. The canary counts as a drill.
DRILL_SCORES, DRILL_FIELDS = "drill_scores", ("recall", "false_alarms", "delay_s", "passed")
FARMS, FINDING_STATUS = "farms", "standing"  # the newest point of a series is the current catalog hash or status
NOTICES = "notices"
FARM_MEASUREMENTS = (READINGS, FINDINGS, SENSORS, FARMS, FINDING_STATUS, NOTICES)
LINES_PER_WRITE = 20_000

_TAG_ESCAPES = {" ": "\\ ", ",": "\\,", "=": "\\="}
_STRING_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": " ", "\r": " "}
_SENSOR_FIELDS = [field.name for field in fields(Sensor) if field.name not in ("name", "quantity", "feature")]
_DISTINCT_VALUES = pl.first()  # in a formatter of `_encode_table`: the dictionary of the column being formatted

type Field = str | float | bool | None


def encode_point(measurement: str, tags: Mapping[str, str | None], values: Mapping[str, Field], time_ms: int) -> bytes:
    """Encode one line, for low-volume data. Every number is a float, so 20 and 20.5 cause no field type conflict."""
    tag_set = "".join(f",{name}={_escape_text(tag, _TAG_ESCAPES)}" for name, tag in sorted(tags.items()) if tag)
    field_set = ",".join(f"{name}={_format_field(value)}" for name, value in values.items() if value is not None)
    return f"{measurement}{tag_set} {field_set} {time_ms}\n".encode()


def _escape_text(text: str, escapes: Mapping[str, str]) -> str:
    for character, escape in escapes.items():  # thirty times as fast as `str.translate` on long text
        text = text.replace(character, escape)
    return text


def _format_field(value: Field) -> str:
    if isinstance(value, str):
        return f'"{_escape_text(value, _STRING_ESCAPES)}"'
    return str(value).lower() if isinstance(value, bool) else repr(float(value or 0))


def encode_records(records: Iterable[SinkRecord]) -> Iterator[bytes]:
    for record in records:
        match record:
            case CatalogRecord():
                yield from encode_catalog(*record)
            case FindingStatusRecord():
                yield from encode_finding_statuses(*record)
            case NoticeRecord():
                yield _encode_applied_notice(*record)
            case HealthRecord():
                yield encode_point(HEALTH, {"worker": record.worker}, record.metrics, record.time_ms)


def encode_finding(finding: Finding) -> bytes:
    """Timestamp the point with `opened`, so that each update of the finding overwrites it."""
    tags = {"run": finding.run, "farm": finding.farm, "sensor": finding.sensor, "check": finding.check}
    values: dict[str, Field] = {"id": finding.id, "severity": finding.severity, "message": finding.message}
    values |= {"evidence": json.dumps(finding.evidence), "open": finding.closed is None}
    values["closed"] = format_iso(finding.closed) if finding.closed else ""
    return encode_point(FINDINGS, tags, values, to_epoch_ms(finding.opened))


def encode_finding_statuses(findings: Iterable[Finding], time_ms: int) -> Iterator[bytes]:
    """Encode the last status per sensor and check. Unlike a finding's point, it can be refreshed before it expires."""
    latest = {(finding.run, finding.farm, finding.sensor, finding.check): finding for finding in findings}
    for finding in latest.values():
        tags = {"run": finding.run, "farm": finding.farm, "sensor": finding.sensor, "check": finding.check}
        values: dict[str, Field] = {"open": float(finding.closed is None), "opened_ms": to_epoch_ms(finding.opened)}
        values |= {"severity": finding.severity, "message": finding.message}
        yield encode_point(FINDING_STATUS, tags, values, time_ms)


def encode_catalog(catalog: FarmCatalog, time_ms: int) -> Iterator[bytes]:
    """Encode each sensor, then the farm with its catalog hash (`edition`), which distinguishes earlier catalogs."""
    identities = sorted((sensor.name, sensor.quantity.label, sensor.feature or "") for sensor in catalog.sensors)
    catalog_hash = hashlib.blake2b(json.dumps(identities).encode(), digest_size=6).hexdigest()
    farm_tags = {"run": catalog.run, "farm": catalog.farm}
    for sensor in catalog.sensors:
        tags = farm_tags | {"sensor": sensor.name, "edition": catalog_hash}
        tags |= {"quantity": sensor.quantity.label, "feature": sensor.feature}
        values = {name: getattr(sensor, name) for name in _SENSOR_FIELDS}
        values["states"] = "|".join(sensor.states) if sensor.states else None
        yield encode_point(SENSORS, tags, values, time_ms)
    interval_s = min((sensor.interval_s for sensor in catalog.sensors if sensor.interval_s), default=None)
    values = {"edition": catalog_hash, "sensors": len(catalog.sensors), "interval_s": interval_s}
    yield encode_point(FARMS, farm_tags, values, time_ms)


def _encode_applied_notice(applied: AppliedNotice, offset: int, broker_time_ms: int) -> bytes:
    """Timestamp the point with `after`, so that a notice of the same kind before the next reading overwrites it."""
    notice = applied.notice
    tags = {"run": notice.run, "farm": notice.farm, "kind": notice.kind}
    tags |= {"sensor": notice.sensor} if isinstance(notice, SensorReplaced | FalseAlarm) else {}
    tags |= {"check": notice.check} if isinstance(notice, FalseAlarm) else {}
    values = {"json": encode_notice(applied).decode(), "position": offset, "is_first": applied.after is None}
    return encode_point(NOTICES, tags, values, to_epoch_ms(applied.after) if applied.after else broker_time_ms)


def encode_readings(readings: pl.DataFrame, extra_fields: str = "") -> list[bytes]:
    """Encode the columns `run, farm, sensor, time, quality, reason, value`. Without `value`, the stored one stays."""
    formatters = {"value": pl.format("value={},", _DISTINCT_VALUES)} if "value" in readings else {}
    # One integer key for quality and reason, since each column is hashed and copied row by row.
    reason_codes = readings["reason"].cast(ASSESSED["reason"]).to_physical() + 1
    readings = readings.with_columns(grade=reason_codes.fill_null(0) * len(Quality) + readings["quality"])
    quality = pl.format(extra_fields + 'quality="{}"', pl.lit(QUALITY_LABELS).gather(pl.col("quality")))
    formatters["grade"] = quality + pl.format(',reason="{}"', pl.col("reason").cast(pl.String)).fill_null("")
    return _encode_table(READINGS, readings, formatters)


def encode_output_table(name: str, table: pl.DataFrame) -> list[bytes]:
    """Encode each finite value as a float field, and a time as `NAME_ms`. A row with no such value is skipped."""
    pairs = []
    for column, dtype in table.drop(*SERIES, "time").schema.items():
        number = pl.col(column).to_physical().cast(pl.Float64)
        key = f"{column}_ms" if dtype == TIME else column
        pairs.append(pl.when(number.is_finite()).then(pl.format(key + "={}", number)))
    table = table.with_columns(fields=pl.concat_str(pairs, separator=",", ignore_nulls=True))
    return _encode_table(name, table.filter(pl.col("fields") != ""), {"fields": _DISTINCT_VALUES})


def _encode_table(measurement: str, table: pl.DataFrame, field_formatters: dict[str, pl.Expr]) -> list[bytes]:
    """Return request bodies of up to LINES_PER_WRITE lines, formatting each distinct value of a column once."""
    if table.is_empty():
        return []
    tag = _DISTINCT_VALUES.str.replace_many(_TAG_ESCAPES)
    formatters = {
        "farm": pl.format(measurement + ",farm={}", tag),
        "run": pl.format(",run={}", tag),
        "sensor": pl.format(",sensor={} ", tag),
        **field_formatters,
        "time": pl.format(" {}\n", _DISTINCT_VALUES.to_physical()),
    }
    columns = []
    for name, formatter in formatters.items():
        first_indices, codes = factorize_hashes(table[name].hash().to_numpy(writable=True))
        inputs = pl.DataFrame([table[column][first_indices] for column in (name, *formatter.meta.root_names())])
        columns.append(DictionaryColumn(inputs.select(formatter).to_series(), codes))
    return join_rows(columns, LINES_PER_WRITE)
