"""Read one or more files as one validated stream of observation batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import polars as pl

from ...pipeline.catalog import Catalog, Sensor
from ...pipeline.model.records import LIVE, Finding, Revision
from ...pipeline.notices import FarmCatalog, Notice
from ...pipeline.refusals import describe_refusals
from ...pipeline.results.accounting import Accounting, SkippedFile
from ...pipeline.text import format_list
from .audit.accounts import build_file_account, list_skipped_rows, reject_mixed_series
from .audit.duplicates import find_duplicates
from .audit.findings import FindingBuilder, build_conflict_revisions
from .audit.notes import describe_catalog, describe_similar_farms, iter_notes
from .formats import FRAME_PATH
from .options import DEFAULTS, DecimalMark, ReadOptions
from .parse.catalog import SensorList, read_sensors
from .source.directory import Inputs, Source
from .source.log_reader import LogReader, is_export, is_log
from .source.table_reader import TableReader
from .table import Table
from .text import get_stem, make_parse_error
from .zones import get_zone_name, parse_zone


class Recording:
    """The constructor reads every file, directory or frame, so invalid input raises HeadlandError before any batch.

    with Recording([Path("may.csv"), Path("june.csv")], Path("sensors.csv")) as recording:
        for batch in recording.iter_batches(run="spring"):
            ...
    """

    def __init__(
        self, paths: Sequence[Source], sensors: Path | Sequence[Sensor] | None = None, options: ReadOptions = DEFAULTS
    ) -> None:
        self.paths = [path if isinstance(path, Path) else FRAME_PATH for path in paths]
        self.options = options
        self._sensors_path = sensors if isinstance(sensors, Path) else None
        self.interleave_farms = False  # sort a table's rows by time across farms too, for paced publishing
        self._inputs = Inputs(paths, [*options.excluded_paths, *filter(None, [self._sensors_path])])
        self._reader = reader = _open_reader(self._inputs, self.paths[0], _load_sensors(sensors, options), options)
        self.first, self.last = reader.counts.first, reader.counts.last
        self._scans, self.draft = (reader.scans, reader.draft) if isinstance(reader, TableReader) else ([], None)
        if self.draft and self.draft.is_blank:
            raise self.draft.make_catalog_error()
        self._duplicates = find_duplicates(self._scans)
        if not options.skip_invalid:
            reject_mixed_series(self._scans, self._duplicates)
        file_zone = next((table.zone for table in self.tables if table.zone is not None), 0)
        self._default_timezone = get_zone_name(parse_zone(options.timezone) if options.timezone else file_zone)
        self.catalog: Catalog = {farm: listed for farm in reader.counts.farms if (listed := self._get_sensors(farm))}
        embedded = reader.embedded_catalog if isinstance(reader, LogReader) else {}
        self._embedded_catalog = {farm: self._fill_timezone(listed) for farm, listed in embedded.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for scan in self._scans:
            scan.clear_cache()

    @property
    def tables(self) -> list[Table]:
        """Each table that is read, with only its sensors' columns, under their names. A log has none."""
        return [scan.table for scan in self._scans]

    def iter_rows(self, table_index: int) -> Iterator[pl.DataFrame]:
        """Yield a table's parsed rows in line order, as parse_rows does, including duplicates."""
        return self._scans[table_index].iter_rows()

    def get_decimal_mark(self, table_index: int) -> DecimalMark | None:
        return self._scans[table_index].state.decimal

    def get_skipped_rows(self, table_index: int) -> pl.DataFrame:
        """Return the `line` and the `reason` of each of a table's rows that adds no reading."""
        return list_skipped_rows(self._scans[table_index], self._duplicates.rows.filter(table=table_index))

    @cached_property
    def accounting(self) -> Accounting:
        files = [
            build_file_account(scan, self._duplicates.rows.filter(table=index), self.catalog, self.draft)
            for index, scan in enumerate(self._scans)
        ]
        skipped = [SkippedFile(self._inputs.get_relative_name(name), why) for name, why in self._inputs.skipped.items()]
        return Accounting(files, skipped)

    @cached_property
    def findings(self) -> list[Finding]:
        """The tables' `clock` faults, and their outages as `silent`, in order of opening."""
        if not self._scans:
            return []
        zones = {
            farm: next((s.timezone for s in sensors if s.timezone), None) for farm, sensors in self.catalog.items()
        }
        builder = FindingBuilder(self._scans, zones)
        # A tipping bucket or a valve log may have rows only when water flows.
        farms = [farm for farm, sensors in self.catalog.items() if not all(s.quantity.is_amount for s in sensors)]
        findings = chain(builder.iter_clock_findings(self._duplicates), builder.iter_outage_findings(farms))
        return sorted({finding.id: finding for finding in findings}.values(), key=lambda finding: finding.opened)

    @property
    def revisions(self) -> list[Revision]:
        """These mark as suspect each reading that another value for its time conflicts with."""
        return build_conflict_revisions(self._duplicates.conflicts)

    def build_draft_csv(self) -> bytes | None:
        """Return the inferred catalog as a `sensors.csv`, or None if a catalog was given."""
        reader = self._reader
        return reader.draft.to_csv(reader.used_names) if isinstance(reader, TableReader) and reader.draft else None

    @property
    def reading_count(self) -> int:
        """The count includes duplicates and excludes a table's missing values."""
        return self._reader.counts.by_sensor.total()

    @property
    def final_catalog(self) -> Catalog:
        """The catalog after all catalog notices of a log."""
        return {**self.catalog, **self._embedded_catalog}

    @property
    def unknown_sensors(self) -> dict[tuple[str, str], int]:
        """The reading count of each (farm, sensor) that no catalog lists."""
        entries = *self.catalog.items(), *self._embedded_catalog.items()
        known = {(farm, sensor.name) for farm, sensors in entries for sensor in sensors}
        return {key: count for key, count in sorted(self._reader.counts.by_sensor.items()) if key not in known}

    @property
    def refusals(self) -> Counter[str]:
        """The number of a log's invalid readings, by reason."""
        return self._reader.counts.refusals

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, including the catalog."""
        paths = (source for source in self._inputs.sources if isinstance(source, Path))
        files = [file for path in paths for file in (path.iterdir() if is_export(path) else [path])]
        return [*files, *filter(None, [self._sensors_path])]

    @property
    def is_daily(self) -> bool:
        return any(table.is_daily for table in self.tables)

    @property
    def notes(self) -> list[str]:
        """Sentences for the user on what was assumed or skipped."""
        notes = (
            self._reader.notes if isinstance(self._reader, LogReader) else [*iter_notes(self._scans, self._duplicates)]
        )
        notes += describe_similar_farms(self._reader.counts.farms) if self._scans else []
        if self.draft:
            description = describe_catalog(self.catalog)
            formats = format_list(list(dict.fromkeys(table.format for table in self.tables)))
            notes.insert(0, f"Read as {formats} with no catalog, taking {description}.")
        if self._sensors_path and self._embedded_catalog:
            notes.append(f"The record holds a catalog of its own, which takes the place of {self._sensors_path}.")
        if self.is_daily:
            notes.append("Each row is a day, stamped at its start. Frost warnings need hourly readings, and are off.")
        if unknown := self.unknown_sensors:
            names = format_list([f"{farm}/{sensor}" for farm, sensor in unknown])
            notes.append(f"Not in the catalog, so stored unassessed: {names} (readings: {sum(unknown.values()):,}).")
        return list(dict.fromkeys([*notes, *describe_refusals(self.refusals)]))

    def iter_batches(self, run: str = LIVE) -> Iterator[Notice | pl.DataFrame]:
        """Yield batches of complete OBSERVATIONS, interleaved with a log's notices, all labelled with run."""
        reader = self._reader
        is_table = isinstance(reader, TableReader)
        for item in reader.iter_batches(run, self.interleave_farms) if is_table else reader.iter_batches(run):
            if isinstance(item, FarmCatalog):
                yield item.model_copy(update={"sensors": tuple(self._fill_timezone(item.sensors))})
            else:
                yield item

    def _get_sensors(self, farm: str) -> Sequence[Sensor]:
        reader = self._reader
        sensors = reader.get_sensors(farm) if isinstance(reader, TableReader) else reader.sensors.get_sensors(farm)
        if self.draft:  # omit a format's columns that have no readings
            sensors = [sensor for sensor in sensors if (farm, sensor.name) in self._reader.counts.by_sensor]
        return self._fill_timezone(sensors)

    def _fill_timezone(self, sensors: Sequence[Sensor]) -> Sequence[Sensor]:
        """Set the time zone for findings and the report, unless a sensor already has one."""
        if self._default_timezone is None or any(sensor.timezone for sensor in sensors):
            return sensors
        return [replace(sensor, timezone=self._default_timezone) for sensor in sensors]


def _load_sensors(sensors: Path | Sequence[Sensor] | None, options: ReadOptions) -> SensorList | None:
    if isinstance(sensors, Path):
        return read_sensors(sensors, options)
    return None if sensors is None else SensorList(Path("sensors"), {None: list(sensors)})


def _open_reader(
    inputs: Inputs, first_path: Path, sensors: SensorList | None, options: ReadOptions
) -> LogReader | TableReader:
    paths = [source if isinstance(source, Path) else FRAME_PATH for source in inputs.sources]
    for path in paths:
        if is_log(path) != is_log(paths[0]):
            raise make_parse_error(path, None, "observation logs and tables cannot be replayed together")
    if is_log(paths[0]):
        reader = LogReader(paths, sensors or SensorList(None, {}), options.encoding)
    else:
        default_farm = first_path.resolve().name if first_path.is_dir() else get_stem(first_path)
        reader = TableReader(inputs, default_farm, sensors, options)
    if isinstance(reader, TableReader) and not reader.scans:
        name, reason = list(inputs.skipped.items())[-1]
        raise make_parse_error(Path(name), None, reason)
    if not reader.counts.by_sensor:
        raise make_parse_error(
            paths[0], None, " ".join(describe_refusals(reader.counts.refusals)) or "there are no readings"
        )
    if isinstance(reader, LogReader) and not (sensors or reader.embedded_catalog):
        raise make_parse_error(paths[0], None, "the log contains no catalog; give one with --sensors")
    return reader
