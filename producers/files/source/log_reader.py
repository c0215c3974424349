"""Read observation logs (JSON lines, an Avro container or an export), in arrival order unless they are newest first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from ....pipeline.catalog import Sensor
from ....pipeline.codecs.avro import encode_avro
from ....pipeline.codecs.decode import decode_messages
from ....pipeline.errors import HeadlandError
from ....pipeline.export.avro_reader import SchemaMismatchError, read_container
from ....pipeline.export.manifest import MANIFEST_FILE
from ....pipeline.export.reader import read_export
from ....pipeline.export.verify import verify_checksums
from ....pipeline.model.records import LIVE, READING_OPTIONS, as_observations
from ....pipeline.notices import FarmCatalog, FarmDeletion, Notice, Primed
from ..grid import LINE
from ..parse.catalog import SensorList
from ..text import Text, get_file_type, make_parse_error, open_bytes
from .counts import ReadingCounts
from .ordering import OrderTracker, ReversalTracker, align_to_observations, sort_by_time

# A line number and its notice; OBSERVATIONS with a LINE column; or the number of refused readings by reason.
type Entry = tuple[int, Notice] | pl.DataFrame | Counter[str]

MIN_REVERSED_STEPS = 10  # fewer backward steps may be late arrivals


class LogReader:
    """The constructor validates every entry of paths."""

    def __init__(self, paths: Sequence[Path], sensors: SensorList, encoding: str | None) -> None:
        self._paths, self._encoding = paths, encoding
        self.sensors = sensors
        self.counts = ReadingCounts()
        self.embedded_catalog: dict[str, Sequence[Sensor]] = {}  # each farm's sensors after its last catalog notice
        self._order, self._reversal, self._has_later_notice = OrderTracker(), ReversalTracker(), False
        for path in paths:
            self._scan_log(path)
        is_reversed = self._reversal.is_reversed and self._reversal.step_count >= MIN_REVERSED_STEPS
        self._needs_sorting = is_reversed and not self._has_later_notice

    @property
    def notes(self) -> list[str]:
        return ["The log is newest first, so it was sorted by time."] if self._needs_sorting else []

    def iter_batches(self, run: str) -> Iterator[Notice | pl.DataFrame]:
        entries = chain.from_iterable(read_log(path, self._encoding) for path in self._paths)
        for entry in entries:
            if isinstance(entry, tuple):
                yield entry[1].model_copy(update={"run": run})
            elif isinstance(entry, pl.DataFrame) and self._needs_sorting:  # no notice follows
                chunks = (rows.drop(LINE) for rows in chain([entry], entries) if isinstance(rows, pl.DataFrame))
                chunks = sort_by_time(chunks, self._order.compute_boundaries_ms())
                yield from (as_observations(rows, run) for rows in align_to_observations(chunks))
            elif isinstance(entry, pl.DataFrame):
                yield entry.drop(LINE).with_columns(run=pl.lit(run))

    def _scan_log(self, path: Path) -> None:
        if is_export(path):
            verify_checksums(path)
        first_run = None
        self._reversal.start_file()
        for entry in read_log(path, self._encoding):
            if isinstance(entry, Counter):
                self.counts.refusals.update(entry)
                continue
            if isinstance(entry, pl.DataFrame):
                self.counts.add_long(path, entry)
                if self._reversal.is_reversed:
                    self._reversal.add_rows(entry)
                    self._order.add_rows(entry)
                runs = entry.select("run", LINE).unique("run", keep="first", maintain_order=True).rows()
            else:
                line, notice = entry
                self._has_later_notice |= self.counts.first <= self.counts.last
                self._apply_notice(path, line, notice)
                runs = [(notice.run, line)]
            for run, line in runs:
                first_run = first_run or run
                if run != first_run:
                    message = f"the log contains several runs ({first_run!r} and {run!r}); replay one at a time"
                    raise make_parse_error(path, line, message)

    def _apply_notice(self, path: Path, line: int, notice: Notice) -> None:
        sensors = self.embedded_catalog.get(notice.farm) or self.sensors.get_sensors(notice.farm)
        if isinstance(notice, FarmCatalog):
            merged = (*sensors, *notice.sensors) if notice.keeps_other_sensors else notice.sensors
            self.embedded_catalog[notice.farm] = list({sensor.name: sensor for sensor in merged}.values())
            return
        if isinstance(notice, Primed):
            raise make_parse_error(path, line, f"the notice resumes run {notice.from_run!r}, which is not in this log")
        if isinstance(notice, FarmDeletion):
            raise make_parse_error(path, line, f"the notice deletes farm {notice.farm!r}; remove the line to replay it")
        if not sensors:
            raise make_parse_error(path, line, f"the notice is for farm {notice.farm!r}, which has no catalog")
        if (name := getattr(notice, "sensor", None)) and all(name != sensor.name for sensor in sensors):
            raise make_parse_error(path, line, f"the notice is for sensor {name!r}, which is not in the catalog")
        self.counts.by_sensor[notice.farm, sensors[0].name] += 0  # registers the farm even if it has no readings


def is_export(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


def is_log(path: Path) -> bool:
    return get_file_type(path) in ("jsonl", "ndjson", "avro") or is_export(path)


def read_log(path: Path, encoding: str | None) -> Iterator[Entry]:
    if is_export(path):
        for item in read_export(path):
            yield item.with_row_index(LINE, 1) if isinstance(item, pl.DataFrame) else (0, item)
    elif get_file_type(path) == "avro":
        yield from _read_avro_entries(path)
    else:
        for first_line, block in Text(path, encoding or "utf-8-sig").iter_blocks(size=16_000_000):
            lines = block.encode().split(b"\n")
            if line_numbers := [number for number, line in enumerate(lines, first_line) if line and not line.isspace()]:
                payloads = [lines[number - first_line] for number in line_numbers]
                yield from _decode_entries(payloads, line_numbers, partial(make_parse_error, path))


def _decode_entries(
    payloads: Sequence[bytes], line_numbers: Sequence[int], make_error: Callable[[int, str], HeadlandError]
) -> Iterator[Entry]:
    decoded = decode_messages(payloads)
    if invalid_indices := decoded.rejected.keys() - decoded.refusals.keys():
        index = min(invalid_indices)
        raise make_error(line_numbers[index], decoded.rejected[index])
    yield Counter(chain.from_iterable(decoded.refusals.values()))
    remaining = decoded.observations.with_columns(pl.Series(LINE, line_numbers).gather(decoded.observations["message"]))
    for index, notice in sorted(decoded.notices.items()):
        if row_count := remaining["message"].search_sorted(index):
            yield remaining[:row_count]
        yield line_numbers[index], notice
        remaining = remaining[row_count:]
    if not remaining.is_empty():
        yield remaining


def _read_avro_entries(path: Path) -> Iterator[Entry]:
    """Re-encode the records as messages, so that the codec validates them like any other."""

    def make_error(record_number: int, message: str) -> HeadlandError:
        return make_parse_error(path, None, f"record {record_number}: {message}")

    for rows in _read_avro_tables(path):
        for name in ("farm", "time"):
            if rows[name].has_nulls():
                raise make_error(rows.filter(pl.col(name).is_null())["record"][0], f'"{name}" is missing')
        rows = rows.with_columns(pl.col("run").fill_null(LIVE), pl.col("sensor").fill_null(""), message="record")
        payloads = encode_avro(rows)
        entries = _decode_entries(payloads, rows["record"].unique(maintain_order=True).to_list(), make_error)
        if names := [name for name in READING_OPTIONS if name in rows and rows[name].count()]:  # which Avro lacks
            key = [LINE, "sensor"]
            units = rows.select("sensor", *names, pl.col("record").alias(LINE)).unique(key, keep="first")
            join_units = partial(pl.DataFrame.join, other=units, on=key, how="left", maintain_order="left")
            entries = (join_units(entry) if isinstance(entry, pl.DataFrame) else entry for entry in entries)
        yield from entries


def _read_avro_tables(path: Path) -> Iterator[pl.DataFrame]:
    with open_bytes(path) as stream:
        try:
            yield from read_container(stream)
        except SchemaMismatchError as error:
            raise make_parse_error(path, None, f"the records do not match observation.avsc: {error}") from None
        except Exception:  # fastavro and the decompressors raise arbitrary exception types on corrupt input
            raise make_parse_error(path, None, "this is not an Avro container, or it is damaged") from None
