"""Inspect and rewrite stored history, for `headland reprocess` and `headland delete`."""

from collections.abc import Iterable, Sequence
from itertools import batched

import polars as pl

from ..model.records import TIME, Finding
from ..model.times import Span, to_epoch_ms
from . import lines
from .client import Influx, build_farm_filter, quote_string
from .queries import build_span_filter
from .sink import STATEMENTS_PER_QUERY, join_lines

# `reported` is what the device sent, and exists only where `reprocess` has rewritten a reading. If `differenced`, it is
# the difference between two running totals.
STORED_READINGS = pl.Schema(
    {"sensor": pl.String, "time": TIME, "value": pl.Float64, "quality": pl.String, "reason": pl.String}
    | {"reported": pl.Float64, "differenced": pl.Boolean}
)


def count_points(influx: Influx, run: str, farm: str | None) -> tuple[int, int]:
    """Return the numbers of readings and findings of `farm`, or else of the whole run."""
    sources = f'count("value") FROM {lines.READINGS}', f'count("id") FROM {lines.FINDINGS}'
    readings, findings = influx.query([f"SELECT {source} {build_farm_filter(run, farm)}" for source in sources])
    return (0 if readings.is_empty() else readings["count"][0]), (0 if findings.is_empty() else findings["count"][0])


def query_finding_ids(influx: Influx, run: str, farm: str | None) -> set[str]:
    (table,) = influx.query([f'SELECT "id" FROM {lines.FINDINGS} {build_farm_filter(run, farm)}'])
    return set() if table.is_empty() else set(table["id"])


def query_stored_readings(influx: Influx, run: str, farm: str, span: Span) -> pl.DataFrame:
    """Return `STORED_READINGS`, sorted by time and sensor."""
    fields = '"value", quality, reason, reported, differenced'
    (table,) = influx.query(
        [f"SELECT {fields} FROM {lines.READINGS} {build_span_filter(run, farm, span)} GROUP BY sensor"]
    )
    if table.is_empty():
        return STORED_READINGS.to_frame()
    table = table.select(STORED_READINGS.names()).cast(STORED_READINGS).drop_nulls("value")
    return table.with_columns(reason=pl.when(pl.col("quality") != "good").then("reason")).sort("time", "sensor")


def write_stored_readings(influx: Influx, run: str, farm: str, readings: pl.DataFrame) -> None:
    """Overwrite the fields of `STORED_READINGS`. A point's fields change together, so a retry converts none twice."""
    points = (
        lines.encode_point(lines.READINGS, {"run": run, "farm": farm, "sensor": row.pop("sensor")}, row, time_ms)
        for row, time_ms in zip(
            readings.drop("time").iter_rows(named=True), readings["time"].to_physical(), strict=True
        )
    )
    for body in join_lines(points):
        influx.write(body)


def replace_findings(influx: Influx, obsolete: Iterable[Finding], findings: Iterable[Finding]) -> None:
    """Write `findings`, and then delete `obsolete`. The `standing` of each sensor and check is the worker's."""
    for body in join_lines(map(lines.encode_finding, findings)):
        influx.write(body)
    for finding in obsolete:
        where = build_span_filter(finding.run, finding.farm, Span(time_ms := to_epoch_ms(finding.opened), time_ms + 1))
        series = f'"sensor" = {quote_string(finding.sensor)} AND "check" = {quote_string(finding.check)}'
        influx.execute([f"DELETE FROM {lines.FINDINGS} {where} AND {series}"])


def replace_output_table(
    influx: Influx, run: str, farm: str, name: str, span: Span, sensors: Sequence[str], rows: pl.DataFrame
) -> None:
    """Replace the points of `sensors` in `span`. A write alone would keep the fields that a new row lacks."""
    for names in batched(sensors, STATEMENTS_PER_QUERY, strict=False):
        condition = " OR ".join(f'"sensor" = {quote_string(sensor)}' for sensor in names)
        influx.execute([f'DELETE FROM "{name}" {build_span_filter(run, farm, span)} AND ({condition})'])
    for body in lines.encode_output_table(name, rows.with_columns(run=pl.lit(run))):
        influx.write(body)
