"""Streaming readers and writers for an export's readings, one pair per format."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import fastavro
import polars as pl

from ..model.records import TIME
from ..model.times import ISO_TIME
from ..results.writer import READINGS, select_readings
from ..text import escape_formulas, unescape_formulas
from .avro_reader import read_container
from .manifest import Format

_CHUNK_READINGS = 200_000
_CHUNK_BYTES = 8_000_000
_AVRO_SCHEMA = json.loads(Path(__file__).with_name("assessed_observation.avsc").read_bytes())
_AVRO_BLOCK_BYTES = 1_000_000  # before compression
_READING_DTYPE = pl.Struct({name: READINGS[name] for name in ("sensor", "value", "quality", "reason")})


class ReadingsFile(NamedTuple):
    name: str
    write: Callable[[Iterable[pl.DataFrame], Path], None]
    read: Callable[[Path], Iterator[pl.DataFrame]]


def _write_parquet(windows: Iterable[pl.DataFrame], path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as temp_directory:
        parts = []
        for window in windows:
            parts.append(Path(temp_directory, f"{len(parts)}.arrow").absolute())
            window.write_ipc(parts[-1], compression="lz4")
        pl.scan_ipc(parts, glob=False).sink_parquet(path.absolute())


def _read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    yield from select_readings(pl.scan_parquet(path.absolute(), glob=False)).collect_batches(chunk_size=_CHUNK_READINGS)


def _write_csv(windows: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for index, window in enumerate(windows):
            escape_formulas(window).write_csv(file, include_header=index == 0, datetime_format=ISO_TIME)


def _read_csv(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        header = file.readline()
        while lines := file.readlines(_CHUNK_BYTES):  # safe: a name cannot contain a line break
            rows = pl.read_csv(b"".join([header, *lines]), infer_schema=False, schema_overrides={"value": pl.Float64})
            yield select_readings(_parse_times(rows)).with_columns(
                unescape_formulas(rows[name]) for name in ("farm", "sensor")
            )


def _write_jsonl(windows: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for window in windows:
            groups = window.group_by("farm", "time", maintain_order=True)
            observations = groups.agg(readings=pl.struct(field.name for field in _READING_DTYPE.fields))
            observations.with_columns(pl.col("time").dt.strftime(ISO_TIME)).write_ndjson(file)


def _read_jsonl(path: Path) -> Iterator[pl.DataFrame]:
    schema = {"farm": pl.String, "time": pl.String, "readings": pl.List(_READING_DTYPE)}
    with path.open("rb") as file:
        while lines := file.readlines(_CHUNK_BYTES):
            observations = _parse_times(pl.read_ndjson(b"".join(lines), schema=schema))
            yield observations.explode("readings").unnest("readings").select(READINGS.names())


def _write_avro(windows: Iterable[pl.DataFrame], path: Path) -> None:
    """Write one record per farm and timestamp."""
    rows = (row for window in windows for row in window.cast({"time": pl.Int64}).iter_rows(named=True))
    groups = groupby(rows, itemgetter("farm", "time"))
    records = ({"farm": farm, "time": time_ms, "readings": list(group)} for (farm, time_ms), group in groups)
    with path.open("wb") as file:
        fastavro.writer(file, _AVRO_SCHEMA, records, "deflate", _AVRO_BLOCK_BYTES, codec_compression_level=6)


def _read_avro(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        yield from (table.select(READINGS.names()) for table in read_container(file))


def _parse_times(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("time").str.strptime(TIME, ISO_TIME))


def write_outlooks(windows: Iterable[pl.DataFrame], file_format: Format, directory: Path) -> None:
    """Write `frost.csv` for the `csv` format, and `frost.parquet` for any other."""
    name, write = ("frost.csv", _write_csv) if file_format == "csv" else ("frost.parquet", _write_parquet)
    write(windows, directory / name)


_PARQUET = ReadingsFile("readings.parquet", _write_parquet, _read_parquet)
READINGS_FILES: dict[Format, ReadingsFile] = {
    "parquet": _PARQUET,
    "csv": ReadingsFile("readings.csv", _write_csv, _read_csv),
    "jsonl": ReadingsFile("readings.jsonl", _write_jsonl, _read_jsonl),
    "avro": ReadingsFile("readings.avro", _write_avro, _read_avro),
    "sensorthings": _PARQUET,  # its JSON is grouped by sensor, and replay needs time order
}
