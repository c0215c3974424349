"""Assess a farm's history with its current catalog, and work out what differs from the stored results."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...detectors.engine import Engine
from ...pipeline.errors import HeadlandError
from ...pipeline.export.reader import interleave_notices
from ...pipeline.export.sources import InfluxSource, iter_windows
from ...pipeline.influx import history
from ...pipeline.influx.client import Influx
from ...pipeline.model.records import COUNTER, LIVE, as_observations
from ...pipeline.model.times import ALL_TIME, DAY_S, Span, to_datetime
from ...pipeline.notices import AppliedNotice, FalseAlarm, FarmCatalog, Forecast, Notice, SensorReplaced
from ...pipeline.results.writer import ResultsWriter
from ..assess import Advance, process_item
from .conversion import ReadingConverter
from .findings import FindingChanges, compare_findings

WARM_UP_MS = round(366 * DAY_S * 1000)
_SPOOLED_COLUMNS = (*history.STORED_READINGS, "is_converted", "old_encoding")


@dataclass
class StoredHistory(InfluxSource):
    def read_readings(self, span: Span) -> pl.DataFrame:
        return history.query_stored_readings(self.influx, self.run, self.farm, span)


@dataclass(frozen=True)
class ReprocessPlan:
    catalog: FarmCatalog
    span: Span
    reading_files: list[Path]  # `STORED_READINGS` as they will be, with `is_changed` and the `old_` fields
    findings: FindingChanges
    tables: dict[str, pl.DataFrame]  # the detectors' output in `span`
    continuous_sensors: list[str]  # whose stored values have no step at the catalog's change

    def scan_readings(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.reading_files, glob=False)

    def apply(self, influx: Influx) -> None:
        """Write to InfluxDB alone, so that no worker, topic or alert is affected. Repeating it changes nothing."""
        farm, sensors = self.catalog.farm, [sensor.name for sensor in self.catalog.sensors]
        for path in self.reading_files:
            changed = pl.read_parquet(path, glob=False).filter("is_changed").select(history.STORED_READINGS.names())
            history.write_stored_readings(influx, LIVE, farm, changed)
        history.replace_findings(influx, self.findings.removed, [*self.findings.added, *self.findings.updated])
        for name, rows in self.tables.items():
            history.replace_output_table(influx, LIVE, farm, name, self.span, sensors, rows)


def get_assessed_span(span: Span) -> Span:
    """Earlier readings train the detectors. Later ones close findings, and may revise the qualities in `span`."""
    return Span(max(span.start_ms - WARM_UP_MS, ALL_TIME.start_ms), ALL_TIME.end_ms)


def plan_reprocessing(
    source: StoredHistory,
    catalog: FarmCatalog,
    span: Span,
    kept_sensors: Collection[str],
    spool_directory: Path,
    advance: Advance,
) -> ReprocessPlan:
    """`span` must end with a stored reading, so that the plan touches nothing that a worker writes meanwhile."""
    notices = [applied for applied in source.read_notices() if not isinstance(applied.notice, Forecast)]
    converter, files = ReadingConverter(catalog, notices, span, kept_sensors), list[Path]()
    is_in_span = pl.col("time").to_physical().is_between(*span, closed="left")

    def iter_observations() -> Iterator[pl.DataFrame]:
        for window in iter_windows(source, get_assessed_span(span)):
            rows = converter.convert_window(window)
            if (spooled := rows.filter(is_in_span)).height:
                files.append(spool_directory / f"{len(files)}.parquet")
                spooled.select(_SPOOLED_COLUMNS).write_parquet(files[-1])
            yield as_observations(rows.select("time", "sensor", "cumulative", value="input", farm=pl.lit(source.farm)))
            advance(window.height)

    engine, sensors = Engine(is_final_only=True), {sensor.name for sensor in catalog.sensors}
    engine.apply(catalog)
    with ResultsWriter(spool_directory) as results:
        for item in interleave_notices(iter_observations(), _select_notices(source, sensors)):
            matched = _match_false_alarm(engine, item) if isinstance(item, FalseAlarm) else item
            results.add(process_item(engine, matched))
        if not files:
            raise HeadlandError(f"farm {source.farm!r} has no stored readings of its cataloged sensors in that span")
        results.scan_readings().filter(is_in_span).sink_parquet(assessed_path := spool_directory / "assessed.parquet")
        for path in files:
            _join_assessment(pl.read_parquet(path, glob=False), assessed_path).write_parquet(path)
        tables = {name: schema.to_frame() for name, schema in engine.output_schemas.items()}
        tables |= {name: table.filter(is_in_span).collect() for name, table in results.scan_tables().items()}
        assessed = results.list_findings()
    stored = source.read_findings()  # after the readings, so that it includes what a worker has found in them
    findings = compare_findings(stored, assessed, sensors, span, to_datetime(engine.get_clock_s((LIVE, source.farm))))
    return ReprocessPlan(catalog, span, files, findings, tables, converter.list_continuous_sensors())


def _select_notices(source: StoredHistory, sensors: Collection[str]) -> Iterator[AppliedNotice]:
    for applied in source.read_notices():
        notice = applied.notice
        is_applicable = isinstance(notice, SensorReplaced | FalseAlarm) and notice.sensor in sensors
        if is_applicable or isinstance(notice, Forecast):
            yield applied


def _match_false_alarm(engine: Engine, notice: FalseAlarm) -> Notice:
    """Apply the user's verdict to the finding that is open now, which may have opened at another time."""
    findings = engine.list_open_findings((LIVE, notice.farm))
    times = (finding.opened for finding in findings if (finding.sensor, finding.check) == (notice.sensor, notice.check))
    return notice.model_copy(update={"opened": next(times, notice.opened)})


def _join_assessment(stored: pl.DataFrame, assessed_path: Path) -> pl.DataFrame:
    fields = "value", "quality", "reason"
    is_in_window = pl.col("time").is_between(stored["time"].first(), stored["time"].last())
    assessed = pl.scan_parquet(assessed_path, glob=False).filter(is_in_window).drop("farm").collect()
    rows = stored.rename({name: f"old_{name}" for name in fields}).join(assessed, ["sensor", "time"], "left")
    # The engine gives a running total's first value no amount, and sees no totals behind stored amounts.
    is_first_total = pl.col("quality").is_null()
    has_counter_flag = pl.col("old_reason").eq_missing(COUNTER) & pl.col("differenced").fill_null(True)
    quality = pl.when(has_counter_flag).then("old_quality").otherwise("quality")
    rows = rows.with_columns(
        value=pl.coalesce(pl.when("is_converted").then("value"), "old_value"),
        quality=pl.when(is_first_total).then(pl.lit("bad")).otherwise(quality),
        reason=pl.when(is_first_total | has_counter_flag).then(pl.lit(COUNTER)).otherwise("reason"),
    )
    differences = (pl.col(name).ne_missing(pl.col(f"old_{name}")) for name in fields)
    return rows.with_columns(is_changed=pl.any_horizontal(differences))
