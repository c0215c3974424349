"""Store assessments. Every operation is idempotent, so a failed one is retried from its start."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import batched
from typing import NamedTuple

import polars as pl

from ..assessment import Assessment
from ..model.records import QUALITY_LABELS, SERIES, TIME, Quality, Revision
from ..model.times import to_epoch_ms
from . import lines
from .client import Influx, LinesRejectedError, build_farm_filter, quote_string
from .records import SinkRecord

CONNECTION_COUNT = 2  # the server parses each request on one core
STATEMENTS_PER_QUERY = 100
ROWS_PER_STATEMENT = 10_000

log = logging.getLogger(__name__)


class WriteBatch(NamedTuple):
    bodies: list[bytes]  # line protocol
    late_readings: pl.DataFrame  # written only where no point exists yet
    revisions: Sequence[Revision]


def build_write_batch(assessment: Assessment) -> WriteBatch:
    readings, late_readings = assessment.readings, assessment.readings.clear()
    if readings["late"].any():
        readings, late_readings = readings.filter(~pl.col("late")), readings.filter("late")
    # InfluxDB may apply two updates of one point in a write in either order, so send only the last.
    finding_lines = list(map(lines.encode_finding, {finding.id: finding for finding in assessment.findings}.values()))
    finding_lines += lines.encode_finding_statuses(assessment.findings, round(time.time() * 1000))
    bodies = lines.encode_readings(readings)
    for name, table in assessment.tables.items():
        bodies += lines.encode_output_table(name, table)
    return WriteBatch([*bodies, *join_lines(finding_lines)], late_readings, assessment.revisions)


def join_lines(encoded_lines: Iterable[bytes]) -> Iterator[bytes]:
    return map(b"".join, batched(encoded_lines, lines.LINES_PER_WRITE, strict=False))


class InfluxSink:
    def __init__(self, influx: Influx) -> None:
        self._influx = influx
        self._executor = ThreadPoolExecutor(CONNECTION_COUNT)
        self._logged_causes: set[str] = set()
        self.rejected_write_count = 0

    def store(self, batch: WriteBatch) -> None:
        self._write_bodies(batch.bodies)
        if not batch.late_readings.is_empty():
            new_readings = self._exclude_stored(batch.late_readings)
            self._write_bodies(lines.encode_readings(new_readings, extra_fields="late=true,"))
        # One quality at a time, worst last, so that no write holds two qualities for one reading.
        for quality in sorted({revision.quality for revision in batch.revisions}):
            self._apply_revisions([revision for revision in batch.revisions if revision.quality == quality], quality)

    def store_records(self, records: Sequence[SinkRecord]) -> None:
        """Write one request at a time, since a later record may overwrite an earlier one."""
        for body in join_lines(lines.encode_records(records)):
            self._write_bodies([body])

    def _write_bodies(self, bodies: Iterable[bytes]) -> None:
        """Write `bodies` concurrently. Return or raise only when no request is in flight."""
        futures = [self._executor.submit(self._influx.write, body) for body in bodies]
        wait(futures)
        for future in futures:
            try:
                future.result()
            except LinesRejectedError as error:
                self.rejected_write_count += 1
                if (cause := "".join(filter(str.isalpha, str(error)))[:120]) not in self._logged_causes:
                    self._logged_causes.add(cause)
                    log.error("%s. Rejected lines are not retried; worker_health counts them.", error)

    def delete_farm(self, run: str, farm: str | None, output_tables: Iterable[str]) -> None:
        """Delete every point of `farm`, or else of the whole run."""
        names = (*lines.FARM_MEASUREMENTS, *output_tables)
        self._influx.execute([f'DELETE FROM "{name}" {build_farm_filter(run, farm)}' for name in names])

    def _exclude_stored(self, readings: pl.DataFrame) -> pl.DataFrame:
        readings = readings.unique([*SERIES, "time"], keep="first", maintain_order=True)
        time_ms = pl.col("time").to_physical()
        # One range per day, so that two readings years apart do not fetch everything between them.
        spans = readings.group_by("run", "farm", pl.col("time").dt.date()).agg(first=time_ms.min(), last=time_ms.max())
        for chunk in spans.drop("time").iter_slices(STATEMENTS_PER_QUERY):
            statements = [
                f'SELECT "value" FROM {lines.READINGS} {build_farm_filter(run, farm)} '
                f"AND time >= {first}ms AND time <= {last}ms GROUP BY *"
                for run, farm, first, last in chunk.iter_rows()
            ]
            if stored_keys := [_select_keys(table) for table in self._influx.query(statements) if not table.is_empty()]:
                readings = readings.join(pl.concat(stored_keys), [*SERIES, "time"], how="anti", maintain_order="left")
        return readings

    def _apply_revisions(self, revisions: Sequence[Revision], quality: Quality) -> None:
        """Set stored readings to `quality`. The engine keeps no past readings, so query for their times."""
        pending = [(revision, to_epoch_ms(revision.first)) for revision in revisions]
        while pending:
            chunk, pending = pending[:STATEMENTS_PER_QUERY], pending[STATEMENTS_PER_QUERY:]
            statements = [
                f"SELECT quality, late FROM {lines.READINGS} {build_farm_filter(revision.run, revision.farm)} "
                f'AND {_build_revision_filter(revision)} AND "sensor" = {quote_string(revision.sensor)} '
                f"AND time >= {start_ms}ms AND time <= {to_epoch_ms(revision.last)}ms "
                f"GROUP BY * LIMIT {ROWS_PER_STATEMENT}"
                for revision, start_ms in chunk
            ]
            keys = []
            for index, table in enumerate(self._influx.query(statements)):
                if not table.is_empty():
                    reason = pl.lit(chunk[index][0].reason)
                    keys.append(_select_keys(table.filter(pl.col("late").is_null())).with_columns(reason=reason))
                if table.height == ROWS_PER_STATEMENT:  # finish it before any later revision, which may overlap
                    pending = [(chunk[index][0], table["time"][-1] + 1), *chunk[index + 1 :], *pending]
                    break
            if keys:  # the first revision of a reading names its reason
                revised = pl.concat(keys).unique([*SERIES, "time"], keep="first", maintain_order=True)
                self._write_bodies(lines.encode_readings(revised.with_columns(quality=int(quality))))


def _build_revision_filter(revision: Revision) -> str:
    """A revision to `good` reverts the flags that have its reason. Any other only downgrades."""
    if revision.quality is Quality.GOOD:
        return f"quality != 'good' AND reason = {quote_string(revision.reason)}"
    return " AND ".join(f"quality != '{label}'" for label in QUALITY_LABELS[int(revision.quality) :])


def _select_keys(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(*SERIES, pl.col("time").cast(TIME))
