"""Query a farm's catalog, its latest readings, and one sensor's history."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from ..influx.client import Influx, build_farm_filter, quote_string
from ..influx.lines import FARMS, FINDINGS, READINGS, SENSORS
from ..model.quantities import BY_LABEL, Quantity
from ..model.records import UNCATALOGED
from ..model.times import ALL_TIME, DAY_S, HOUR_S, MINUTE_S, Span, to_datetime, to_epoch_ms
from .common import NotFoundError, Row, is_overdue, iter_rows, parse_float, parse_point, parse_time
from .findings import parse_finding
from .models import Point, RainHistory, SensorHistory, SensorStatus

MAX_POINTS = 1_500
MAX_HISTORY_FINDINGS = 200
RECENT_READING_COUNT = 4  # whose longest gap stands in for an interval that the catalog lacks
_BUCKETS_S = (10, MINUTE_S, 5 * MINUTE_S, 15 * MINUTE_S, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S)
_RAIN_BUCKETS_S = (HOUR_S, 6 * HOUR_S, DAY_S)  # each divides the periods of a chart's rain bars
_CATALOGED_CONDITION = f"(quality != 'unassessed' OR reason != '{UNCATALOGED}')"
_UNAVERAGED = (Quantity.WIND_DIRECTION.label,)


class FarmSensors(NamedTuple):
    statuses: list[SensorStatus]  # by name
    is_stale: bool  # its newest reading is overdue, by its shortest interval
    catalog: dict[str, Row]  # the fields of the `sensors` measurement, by sensor

    @property
    def timezone(self) -> str:
        return next((row["timezone"] for row in self.catalog.values() if row["timezone"]), "UTC")


def query_sensors(influx: Influx, run: str, farm: str, now_s: float) -> FarmSensors:
    """Return each sensor that is in the current catalog or has a reading."""
    where = build_farm_filter(run, farm)
    catalog_fields = 'last("unit") AS "unit", depth_m, interval_s, regulated, timezone, states'
    editions, rows, readings = influx.query(
        [
            f"SELECT last(edition) AS edition FROM {FARMS} {where}",
            f"SELECT {catalog_fields} FROM {SENSORS} {where} GROUP BY sensor, edition, quantity, feature",
            f'SELECT "value", quality, reason FROM {READINGS} {where} GROUP BY sensor '
            f"ORDER BY time DESC LIMIT {RECENT_READING_COUNT}",
        ]
    )
    edition = None if editions.is_empty() else editions["edition"][0]
    catalog: dict[str, Row] = {row["sensor"]: row for row in iter_rows(rows) if row["edition"] == edition}
    recent = defaultdict[str, list[Row]](list)  # newest first
    for row in iter_rows(readings):
        recent[row["sensor"]].append(row)
    newest_ms = max((sensor_readings[0]["time"] for sensor_readings in recent.values()), default=None)
    statuses, intervals_s = [], []
    for name in sorted(catalog.keys() | recent.keys()):
        row, latest = catalog.get(name, {}), next(iter(recent[name]), None)
        intervals_s.append(row.get("interval_s") or _estimate_interval_s(recent[name]))
        statuses.append(_build_status(name, row, latest, intervals_s[-1], now_s))
    return FarmSensors(statuses, is_overdue(newest_ms, min(filter(None, intervals_s), default=None), now_s), catalog)


def _is_converted(quantity: str | None) -> bool:
    """If so, the readings from before the sensor was cataloged are hidden, since they are in another unit."""
    return quantity not in (None, Quantity.OTHER.label)


def _estimate_interval_s(readings: list[Row]) -> float | None:
    gaps_ms = [newer["time"] - older["time"] for newer, older in pairwise(readings)]
    return max(gaps_ms) / 1000 if len(readings) == RECENT_READING_COUNT else None


def _build_status(name: str, row: Row, reading: Row | None, interval_s: float | None, now_s: float) -> SensorStatus:
    quantity = BY_LABEL.get(row.get("quantity", ""))
    if reading and _is_converted(row.get("quantity")) and parse_point(reading).reason == UNCATALOGED:
        reading = None
    return SensorStatus(
        sensor=name,
        quantity=row.get("quantity"),
        unit=None if quantity is None else quantity.unit or row["unit"],
        reported_unit=row.get("unit"),
        feature=row.get("feature") or None,
        depth_m=parse_float(row.get("depth_m")),
        states=row["states"].split("|") if row.get("states") else None,
        latest=parse_point(reading) if reading else None,
        is_stale=is_overdue(reading["time"] if reading else None, interval_s, now_s),
    )


def query_history(
    influx: Influx, run: str, farm: str, sensor: str, start_s: float | None, end_s: float | None, now_s: float
) -> SensorHistory:
    """`end_s` defaults to `now_s` or a later reading, and `start_s` to a day before that or before the last reading."""
    sensors = query_sensors(influx, run, farm, now_s)
    if not (status := next((status for status in sensors.statuses if status.sensor == sensor), None)):
        raise NotFoundError(f"farm {farm!r} has no sensor {sensor!r}")
    latest_s = status.latest.time.timestamp() if status.latest else now_s
    end_s = max(now_s, latest_s + 1) if end_s is None else end_s
    start_s = min(end_s, latest_s) - DAY_S if start_s is None else start_s
    span = Span(*(min(max(round(time_s * 1000), ALL_TIME.start_ms), ALL_TIME.end_ms) for time_s in (start_s, end_s)))
    where = f'{build_farm_filter(run, farm)} AND "sensor" = {quote_string(sensor)}'
    first, recent = influx.query(
        [
            f'SELECT first("value") FROM {READINGS} {where}',
            f"SELECT * FROM {FINDINGS} {where} AND time < {span.end_ms}ms "
            f"ORDER BY time DESC LIMIT {MAX_HISTORY_FINDINGS}",
        ]
    )
    findings = map(parse_finding, iter_rows(recent))
    bucket_s, points = query_points(influx, run, farm, status, span)
    rain = None
    if not first.is_empty() and status.quantity != Quantity.RAIN.label:
        # Its bucket must suit the record's duration, since `span` may start decades earlier.
        rain = _query_rain(influx, run, farm, sensors, Span(max(span.start_ms, first["time"][0]), span.end_ms))
    return SensorHistory(
        *(run, farm, sensors.timezone, status, to_datetime(span.start_ms / 1000), to_datetime(span.end_ms / 1000)),
        first_reading_at=None if first.is_empty() else parse_time(first["time"][0]),
        bucket_s=bucket_s,
        points=points,
        findings=[
            finding for finding in findings if not finding.closed or to_epoch_ms(finding.closed) >= span.start_ms
        ],
        rain=rain,
    )


def _query_rain(influx: Influx, run: str, farm: str, sensors: FarmSensors, span: Span) -> RainHistory | None:
    """Use the farm's first gauge, preferring one that reports."""
    gauges = [status for status in sensors.statuses if status.quantity == Quantity.RAIN.label and status.latest]
    if not (gauge := min(gauges, key=lambda status: status.is_stale, default=None)):
        return None
    min_bucket_s = (span.end_ms - span.start_ms) / 1000 / MAX_POINTS
    bucket_s = next((size for size in _RAIN_BUCKETS_S if size >= min_bucket_s), DAY_S)
    # The offset of 1 ms includes a bucket's end, since an amount is that of the time before its reading.
    (table,) = influx.query(
        [
            f"""SELECT sum("value") {_build_source(run, farm, gauge, span)} AND "value" > 0 AND quality != 'bad' """
            f"AND {_CATALOGED_CONDITION} GROUP BY time({bucket_s:.0f}s, 1ms) fill(none)"
        ]
    )
    totals_mm = [(to_datetime((row["time"] - 1) / 1000 + bucket_s), float(row["sum"])) for row in iter_rows(table)]
    return RainHistory(gauge, totals_mm)


def _build_source(run: str, farm: str, status: SensorStatus, span: Span) -> str:
    return (
        f'FROM {READINGS} {build_farm_filter(run, farm)} AND "sensor" = {quote_string(status.sensor)} '
        f"AND time >= {span.start_ms}ms AND time < {span.end_ms}ms"
    )


def query_points(
    influx: Influx, run: str, farm: str, status: SensorStatus, span: Span
) -> tuple[float | None, list[Point]]:
    """Return the bucket duration, which is None for single readings, and at most about MAX_POINTS points."""
    source = _build_source(run, farm, status, span)
    # Only where needed, since InfluxQL's `!=` is also false for the readings of 0.2.0, which have no reason.
    count_statement = f"SELECT count(reason) {source} AND reason = '{UNCATALOGED}'"
    if _is_converted(status.quantity) and not influx.query([count_statement])[0].is_empty():
        source += f" AND {_CATALOGED_CONDITION}"
    (table,) = influx.query([f'SELECT "value", quality, reason {source} LIMIT {MAX_POINTS + 1}'])
    if table.height <= MAX_POINTS:
        return None, list(map(parse_point, iter_rows(table)))
    min_bucket_s = (span.end_ms - table["time"][0]) / 1000 / MAX_POINTS
    bucket_s = next((size for size in _BUCKETS_S if size >= min_bucket_s), math.ceil(min_bucket_s / DAY_S) * DAY_S)
    grouping = f"GROUP BY time({bucket_s:.0f}s) fill(none)"
    aggregates = 'mean("value") AS "value", min("value"), max("value")'
    if status.states or status.quantity in _UNAVERAGED:
        aggregates = 'last("value") AS "value"'
    elif status.quantity in BY_LABEL and BY_LABEL[status.quantity].is_amount:
        aggregates = 'sum("value") AS "value"'
    statements = [f"SELECT {aggregates} {source} {grouping}"]
    statements.append(f"SELECT count(quality) {source} AND quality = 'good' {grouping}")
    statements += [f"SELECT last(reason) {source} AND quality = '{label}' {grouping}" for label in ("suspect", "bad")]
    # Readings that 0.2.0 stored have no reason.
    statements += [f"SELECT count(quality) {source} AND quality = '{label}' {grouping}" for label in ("suspect", "bad")]
    return bucket_s, _build_buckets(*influx.query(statements))


def _build_buckets(
    values: pl.DataFrame,
    good: pl.DataFrame,
    suspect_reasons: pl.DataFrame,
    bad_reasons: pl.DataFrame,
    suspect: pl.DataFrame,
    bad: pl.DataFrame,
) -> list[Point]:
    reasons = {row["time"]: row["last"] for table in (suspect_reasons, bad_reasons) for row in iter_rows(table)}
    tables = {"good": good, "suspect": suspect, "bad": bad}  # the worst is last
    qualities: Row = {row["time"]: label for label, table in tables.items() for row in iter_rows(table) if row["count"]}
    return [
        Point(
            to_datetime(row["time"] / 1000),
            float(row["value"]),
            qualities.get(row["time"], "unassessed"),
            reasons.get(row["time"]),
            parse_float(row.get("min")),
            parse_float(row.get("max")),
        )
        for row in iter_rows(values)
    ]
