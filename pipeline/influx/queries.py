"""Query a farm's results from InfluxDB, in the schemas of an output directory."""

import heapq
import json
from collections.abc import Iterator
from operator import itemgetter

import polars as pl

from ..model.records import FROST_OUTLOOK, Finding
from ..model.times import ALL_TIME, Span, format_iso, to_datetime, to_epoch_ms
from ..notices import AppliedNotice
from ..results.writer import READINGS as READINGS_SCHEMA
from ..results.writer import select_readings
from .client import Influx, build_farm_filter, quote_string
from .lines import FINDINGS, FROST, NOTICES, READINGS

FORECASTS_PER_QUERY = 500
OUTLOOKS = FROST_OUTLOOK.to_frame().drop("run").schema  # as in frost.parquet


def format_epoch_ms(time_ms: float) -> str:
    return format_iso(to_datetime(time_ms / 1000))


def build_span_filter(run: str, farm: str, span: Span) -> str:
    start, end = map(format_epoch_ms, span)
    return f"{build_farm_filter(run, farm)} AND time >= '{start}' AND time < '{end}'"


def query_farms(influx: Influx, run: str, measurement: str = READINGS) -> list[str]:
    (table,) = influx.query([f'SHOW TAG VALUES FROM {measurement} WITH KEY = "farm" WHERE "run" = {quote_string(run)}'])
    return [] if table.is_empty() else table["value"].to_list()


def query_runs(influx: Influx) -> list[str]:
    # Without a condition, the tsi1 index, which InfluxDB 2 always uses, also lists the values of deleted series.
    (table,) = influx.query([f"SHOW TAG VALUES FROM {READINGS} WITH KEY = run WHERE run != ''"])
    return [] if table.is_empty() else table["value"].to_list()


def query_extent(influx: Influx, run: str, farm: str, span: Span) -> tuple[int, Span]:
    """Return the number of readings in `span`, and the smallest span that contains them."""
    where = build_span_filter(run, farm, span)
    statements = [f'SELECT {function}("value") FROM {READINGS} {where}' for function in ("count", "first", "last")]
    count, first, last = influx.query(statements)
    return (0, span) if count.is_empty() else (count["count"][0], Span(first["time"][0], last["time"][0] + 1))


def query_readings(influx: Influx, run: str, farm: str, span: Span = ALL_TIME) -> pl.DataFrame:
    where = build_span_filter(run, farm, span)
    (table,) = influx.query([f'SELECT "value", quality, reason FROM {READINGS} {where} GROUP BY *'])
    if table.is_empty():
        return READINGS_SCHEMA.to_frame()
    # InfluxDB cannot remove a field, so a good reading that replaced an uncataloged one may still have a reason.
    reason = pl.when(pl.col("quality") != "good").then("reason")
    return select_readings(table).with_columns(reason=reason).sort("time", "sensor")


def query_outlooks(influx: Influx, run: str, farm: str, span: Span) -> pl.DataFrame:
    fields = "predicted_minimum_c, chance, threshold_c, expected_at_ms AS expected_at"
    (table,) = influx.query([f"SELECT {fields} FROM {FROST} {build_span_filter(run, farm, span)} GROUP BY *"])
    if table.is_empty():
        return OUTLOOKS.to_frame()
    return table.cast({"expected_at": pl.Int64}).select(OUTLOOKS.names()).cast(OUTLOOKS).sort("time", "sensor")


def query_findings(influx: Influx, run: str, farm: str) -> list[Finding]:
    (table,) = influx.query([f"SELECT * FROM {FINDINGS} {build_farm_filter(run, farm)} GROUP BY *"])
    findings = [
        Finding.from_dict(row | {"opened": format_epoch_ms(row["time"]), "evidence": json.loads(row["evidence"])})
        for row in table.iter_rows(named=True)
    ]
    return sorted(findings, key=lambda finding: (finding.opened, finding.sensor, finding.check))


def query_notices(influx: Influx, run: str, farm: str) -> Iterator[AppliedNotice]:
    """Return the notices in the order in which they were applied."""
    select = f'SELECT "json", "position" FROM {NOTICES}'

    def query_forecasts() -> Iterator[tuple[tuple[int, float], AppliedNotice]]:
        """Paginate, since years of hourly forecasts do not fit in memory."""
        span = ALL_TIME
        while True:
            where = f"{build_span_filter(run, farm, span)} AND kind = 'forecast' AND is_first = false"
            (table,) = influx.query([f"{select} {where} LIMIT {FORECASTS_PER_QUERY}"])
            yield from _parse_notices(table)
            if table.height < FORECASTS_PER_QUERY:
                return
            span = span._replace(start_ms=table["time"][-1] + 1)

    conditions = "kind != 'forecast'", "kind = 'forecast' AND is_first = true"
    tables = influx.query([f"{select} {build_farm_filter(run, farm)} AND {condition}" for condition in conditions])
    unpaginated = sorted((entry for table in tables for entry in _parse_notices(table)), key=itemgetter(0))
    return (applied for _, applied in heapq.merge(unpaginated, query_forecasts(), key=itemgetter(0)))


def _parse_notices(table: pl.DataFrame) -> Iterator[tuple[tuple[int, float], AppliedNotice]]:
    """Yield each notice after its sort key: the time of the preceding reading, then the Kafka offset."""
    for row in table.iter_rows(named=True):
        applied = AppliedNotice.model_validate_json(row["json"])
        yield (to_epoch_ms(applied.after) if applied.after else ALL_TIME.start_ms, row["position"]), applied
