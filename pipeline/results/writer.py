"""Collects assessments in bounded memory, and produces the final readings, findings and output tables."""

import io
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from ..assessment import Assessment
from ..factorize import encode_dictionary, factorize_rows
from ..kernels import kernel
from ..model.records import QUALITY_LABELS, SERIES, TIME, Finding, Quality, Revision, label_quality_counts
from ..model.times import to_epoch_ms
from ..notices import encode_notice
from ..structs import Record, Records
from .revisions import Override, apply_overrides, apply_revisions, convert_restoration

READINGS = pl.Schema(
    {"farm": pl.String, "sensor": pl.String, "time": TIME, "value": pl.Float64}
    | {"quality": pl.String, "reason": pl.String}
)

ROW = np.dtype([("time_ms", "i8"), ("value", "f8"), ("series", "u4"), ("quality", "u1"), ("reason", "u2")])  # packed
_ROW_KEY = ["series", "time_ms"]
_REVISION = np.dtype([(name, "i8") for name in ("series", "first_ms", "last_ms", "quality", "reason", "sequence")])
_SPOOL_ROWS, _SPOOL_BATCHES = 50_000, 500
_MIN_TIME_MS = np.iinfo(np.int64).min


def select_readings[Frame: (pl.DataFrame, pl.LazyFrame)](table: Frame) -> Frame:
    """Return the columns of `READINGS`. What 0.2.0 stored has no `reason`, which is then null."""
    if "reason" not in table.collect_schema():
        table = table.with_columns(reason=None)
    return table.select(READINGS.names()).cast(READINGS)


def write_findings(findings: Iterable[Finding], path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8") as file:
        file.writelines(encode(finding.to_dict()) + "\n" for finding in findings)


class ResultsWriter:
    """Spools readings to disk until the last batch, since a finding may revise the quality of much older readings."""

    def __init__(self, spool_parent: Path | None = None) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix=".headland-", dir=spool_parent)
        self._series_ids: dict[tuple[str, ...], int] = {}  # by run, farm and sensor
        self._reason_ids: dict[str | None, int] = {None: 0}
        self._latest_ms = np.empty(0, np.int64)  # by series id
        self._reading_parts: list[Path] = []
        self._table_parts: dict[str, list[Path]] = {}  # by detector
        self._buffer: list[Assessment] = []  # so that small assessments are spooled together
        self._buffered_row_count = 0
        self._late_rows: list[np.ndarray] = []  # out of order, so possibly duplicates
        self._findings: dict[tuple[datetime | str, ...], Finding] = {}
        self._revisions: list[Revision] = []
        self._overrides: list[Override] = []
        self.refusals = Counter[str]()  # the number of refused readings, by reason
        self.notices_file = Path(self._directory.name, "notices.jsonl")
        self.notices_file.touch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._directory.cleanup()

    def add(self, assessment: Assessment) -> None:
        self._buffer.append(assessment)
        self._buffered_row_count += assessment.readings.height + sum(map(len, assessment.tables.values()))
        if self._buffered_row_count >= _SPOOL_ROWS or len(self._buffer) >= _SPOOL_BATCHES:
            self._flush_buffer()
        for finding in assessment.findings:
            self._findings[_get_finding_key(finding)] = finding
        if any(revision.quality is Quality.GOOD for revision in assessment.revisions):
            self.add_overrides(list(map(convert_restoration, assessment.revisions)))
        else:
            self._revisions += assessment.revisions
        self._number_reasons(revision.reason for revision in assessment.revisions)
        self.refusals.update(reason for reasons in assessment.refusals.values() for reason in reasons)
        if assessment.notices:
            with self.notices_file.open("ab") as file:
                file.writelines(encode_notice(notice) + b"\n" for notice in assessment.notices)

    def add_overrides(self, overrides: Sequence[Override]) -> None:
        self._overrides += overrides
        self._number_reasons(reason for override in overrides for reason in (override.reason, *override.only_reasons))

    def remove_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._findings.pop(_get_finding_key(finding), None)

    def list_findings(self) -> list[Finding]:
        """Return the last state of each finding, sorted by opening time."""
        return [self._findings[key] for key in sorted(self._findings)]

    def list_series(self) -> list[tuple[str, str]]:
        """Return the farm and sensor of each series id in `iter_final_parts`."""
        self._flush_buffer()
        return [(farm, sensor) for _, farm, sensor in self._series_ids]

    def list_reasons(self) -> list[str | None]:
        """Return the reason of each reason id in `iter_final_parts`."""
        self._flush_buffer()
        return list(self._reason_ids)

    def scan_tables(self) -> dict[str, pl.LazyFrame]:
        """Scan each detector's output table."""
        self._flush_buffer()
        return {name: pl.scan_ipc(parts, glob=False) for name, parts in self._table_parts.items()}

    def scan_readings(self) -> pl.LazyFrame:
        """Scan the deduplicated readings, with their final qualities."""
        return self._scan_as_enums(self.iter_final_parts).cast(READINGS)

    def write_readings(self, path: Path) -> dict[str, int]:
        """Write the readings as Parquet, and return the count of each quality."""
        counts = np.zeros(len(Quality), np.int64)

        def iter_and_count() -> Iterator[np.ndarray]:
            for rows in self.iter_final_parts():
                counts[:] += np.bincount(rows["quality"], minlength=len(Quality))
                yield rows

        # polars writes Enum columns twice as fast, in the same dictionary encoding. The metadata declares them String.
        READINGS.to_frame().write_parquet(empty_file := io.BytesIO())
        metadata = pl.read_parquet_metadata(empty_file.getvalue())
        self._scan_as_enums(iter_and_count).sink_parquet(path, compression="lz4", metadata=metadata)
        return label_quality_counts(counts)

    def _scan_as_enums(self, iter_parts: Callable[[], Iterator[np.ndarray]]) -> pl.LazyFrame:
        self._flush_buffer()
        names = pl.DataFrame(list(self._series_ids), schema=dict.fromkeys(SERIES, pl.String), orient="row")
        farms, sensors, labels = map(_to_enum, (names["farm"], names["sensor"], QUALITY_LABELS))
        reason_names = _to_enum(pl.Series("reason", list(self._reason_ids), pl.String))
        schema = pl.Schema(READINGS | {column.name: column.dtype for column in (farms, sensors, labels, reason_names)})

        def iter_frames(projection: list[str] | None, predicate: pl.Expr | None, *_: object) -> Iterator[pl.DataFrame]:
            for rows in iter_parts():
                times_ms, values, series, qualities, reasons = (pl.Series(rows[key].copy()) for key in ROW.names or ())
                grades = labels[qualities], reason_names[reasons]
                columns = farms[series], sensors[series], times_ms.cast(TIME), values, *grades
                frame = pl.DataFrame(dict(zip(READINGS, columns, strict=True)))
                yield (frame if predicate is None else frame.filter(predicate)).select(projection or READINGS.names())

        return register_io_source(iter_frames, schema=schema)

    def _flush_buffer(self) -> None:
        assessments, self._buffer, self._buffered_row_count = self._buffer, [], 0
        if readings := [assessment.readings for assessment in assessments if assessment.readings.height]:
            self._write_reading_part(pl.concat(readings))
        for name in {name for assessment in assessments for name in assessment.tables}:
            parts = self._table_parts.setdefault(name, [])
            parts.append(Path(self._directory.name, f"{name}-{len(parts)}.arrow"))
            tables = (assessment.tables[name] for assessment in assessments if name in assessment.tables)
            pl.concat(tables, rechunk=True).drop("run").write_ipc(parts[-1])

    def _number_reasons(self, reasons: Iterable[str | None]) -> list[int]:
        return [self._reason_ids.setdefault(reason, len(self._reason_ids)) for reason in reasons]

    def _write_reading_part(self, readings: pl.DataFrame) -> None:
        keys, codes = factorize_rows(readings.select(SERIES))
        series_ids = np.array([self._series_ids.setdefault(key, len(self._series_ids)) for key in keys])
        new_series_count = len(self._series_ids) - len(self._latest_ms)
        self._latest_ms = np.append(self._latest_ms, np.full(new_series_count, _MIN_TIME_MS))
        rows = np.empty(readings.height, ROW)
        rows["series"], rows["time_ms"] = series_ids[codes], readings["time"].to_physical().to_numpy()
        rows["value"], rows["quality"] = readings["value"].to_numpy(), readings["quality"].to_numpy()
        reasons, reason_codes = encode_dictionary(readings["reason"])
        rows["reason"] = np.array(self._number_reasons(reasons), np.uint16)[reason_codes]
        # The engine tracks no times for a sensor outside the catalog, so it cannot have marked that one's late rows.
        is_late = readings["late"].to_numpy(writable=True)
        _mark_late_rows(rows, self._latest_ms, is_late)
        if is_late.any():
            self._late_rows.append(rows[is_late])
            rows = rows[~is_late]
        self._reading_parts.append(Path(self._directory.name, f"{len(self._reading_parts)}.rows"))
        self._reading_parts[-1].write_bytes(rows.view(np.uint8).data)

    def iter_final_parts(self) -> Iterator[np.ndarray]:
        """Yield each spooled part with the revisions applied, then the late rows that are not duplicates."""
        self._flush_buffer()
        reason_ids = [self._reason_ids[revision.reason] for revision in self._revisions]
        revisions = [
            (series_id, to_epoch_ms(revision.first), to_epoch_ms(revision.last), revision.quality, reason_id, sequence)
            for sequence, (revision, reason_id) in enumerate(zip(self._revisions, reason_ids, strict=True))
            if (series_id := self._series_ids.get((revision.run, revision.farm, revision.sensor))) is not None
        ]
        revisions = np.array(sorted(revisions), _REVISION)
        bounds = np.searchsorted(revisions["series"], np.arange(len(self._series_ids) + 1))
        cursors = bounds[:-1].copy()
        series_ids = {key: series_id for series_id, key in enumerate(self.list_series())}
        late_rows = np.concatenate([np.empty(0, ROW), *self._late_rows])
        late_keys = _select_keys(late_rows).with_row_index().unique(_ROW_KEY, keep="first", maintain_order=True)
        for path in self._reading_parts:
            rows = np.fromfile(path, ROW)
            apply_revisions(rows, revisions, cursors, bounds[1:])
            if late_keys.height:
                late_keys = late_keys.join(_select_keys(rows), _ROW_KEY, "anti", maintain_order="left")
            yield apply_overrides(rows, self._overrides, series_ids, self._reason_ids)
        yield apply_overrides(late_rows[late_keys["index"].to_numpy()], self._overrides, series_ids, self._reason_ids)


def _get_finding_key(finding: Finding) -> tuple[datetime | str, ...]:
    return finding.opened, finding.farm, finding.sensor, finding.check, finding.run


def _to_enum(names: pl.Series) -> pl.Series:
    """Sort the categories, so that Parquet's min and max statistics are the same as for strings."""
    return names.cast(pl.Enum(names.drop_nulls().unique().sort()))


def _select_keys(rows: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({name: rows[name].copy() for name in _ROW_KEY})


@kernel
def _mark_late_rows(rows: Records[Record], latest_ms: np.ndarray, is_late: np.ndarray) -> None:
    for index in range(len(rows)):
        row = rows[index]
        is_late[index] |= row.time_ms <= latest_ms[row.series]
        latest_ms[row.series] = max(latest_ms[row.series], row.time_ms)
