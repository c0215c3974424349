"""Sources of an export: InfluxDB, or an output directory."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from ..errors import HeadlandError, format_unknown_name
from ..influx import queries
from ..influx.client import Influx
from ..model.records import LIVE, Finding
from ..model.times import Span
from ..notices import AppliedNotice
from ..results.writer import READINGS, select_readings
from .manifest import FINDINGS_FILE, NOTICES_FILE

MAX_WINDOW_READINGS = 200_000  # bounds memory
_MAX_FARMS_IN_ERROR = 8
_READINGS_FILE = "readings.parquet"


class Source(Protocol):
    """One farm's results."""

    run: str
    farm: str

    def get_extent(self, span: Span) -> tuple[int, Span]:
        """Return the number of readings in `span`, and the smallest span that contains them."""
        ...

    def read_readings(self, span: Span) -> pl.DataFrame:
        """Return `READINGS`, sorted by time and sensor."""
        ...

    def read_outlooks(self, span: Span) -> pl.DataFrame:
        """Return the frost outlooks as `queries.OUTLOOKS`, sorted by time and sensor."""
        ...

    def read_findings(self) -> list[Finding]: ...
    def read_notices(self) -> Iterator[AppliedNotice]: ...


def iter_windows(source: Source, span: Span) -> Iterator[pl.DataFrame]:
    """Yield the readings in `span` in order, in tables of bounded size that never split a timestamp."""
    count, (start_ms, end_ms) = source.get_extent(span)
    if count > MAX_WINDOW_READINGS and end_ms - start_ms > 1:
        # One more window than a uniform rate would need. A window that is still too large is split recursively.
        step_ms = math.ceil((end_ms - start_ms) / (math.ceil(count / MAX_WINDOW_READINGS) + 1))
        for from_ms in range(start_ms, end_ms, step_ms):
            yield from iter_windows(source, Span(from_ms, min(from_ms + step_ms, end_ms)))
    elif count:
        yield source.read_readings(Span(start_ms, end_ms))


def _choose_farms(requested: Sequence[str] | None, farms: list[str], source_name: str) -> list[str]:
    """An empty `requested` selects the only farm, and None selects every farm."""
    if not farms:
        raise HeadlandError(f"{source_name} has no readings")
    unknown = sorted(set(requested or ()) - set(farms))
    if not unknown and (requested or requested is None or len(farms) == 1):
        return sorted(set(requested or farms))
    names = ", ".join(sorted(farms)[:_MAX_FARMS_IN_ERROR]) + (", ..." if len(farms) > _MAX_FARMS_IN_ERROR else "")
    problem = f"has no farm {unknown[0]!r}" if unknown else f"has {len(farms):,} farms"
    raise HeadlandError(f"{source_name} {problem}; give --all, or choose with --farm: {names}")


@dataclass
class InfluxSource:
    influx: Influx
    run: str
    farm: str

    @classmethod
    def open(cls, influx: Influx, run: str, farm: str | None) -> Self:
        return cls.open_farms(influx, run, [farm] if farm else [])[0]

    @classmethod
    def open_farms(cls, influx: Influx, run: str, requested: Sequence[str] | None) -> list[Self]:
        farms = queries.query_farms(influx, run)
        if not farms and (runs := queries.query_runs(influx)):
            raise HeadlandError(f"--run: {format_unknown_name('run', run, runs)}")
        return [cls(influx, run, farm) for farm in _choose_farms(requested, farms, f"run {run!r} in InfluxDB")]

    def get_extent(self, span: Span) -> tuple[int, Span]:
        return queries.query_extent(self.influx, self.run, self.farm, span)

    def read_readings(self, span: Span) -> pl.DataFrame:
        return queries.query_readings(self.influx, self.run, self.farm, span)

    def read_outlooks(self, span: Span) -> pl.DataFrame:
        return queries.query_outlooks(self.influx, self.run, self.farm, span)

    def read_findings(self) -> list[Finding]:
        return queries.query_findings(self.influx, self.run, self.farm)

    def read_notices(self) -> Iterator[AppliedNotice]:
        return queries.query_notices(self.influx, self.run, self.farm)


class DirectorySource:
    def __init__(self, directory: Path, farm: str) -> None:
        self._directory, self._readings_path, self.farm = directory, directory / _READINGS_FILE, farm
        self._readings = _scan_readings(directory).filter(pl.col("farm") == farm)
        self.run = next((applied.notice.run for applied in self.read_notices()), LIVE)

    @classmethod
    def open_farms(cls, directory: Path, requested: Sequence[str] | None) -> list[Self]:
        for name in (_READINGS_FILE, FINDINGS_FILE, NOTICES_FILE):
            if not (directory / name).is_file():
                raise HeadlandError(f"{directory} is not the output of `headland run` or `replay`: it has no {name}")
        with _translate_read_errors(directory / _READINGS_FILE):
            farms = _scan_readings(directory).select(pl.col("farm").unique()).collect(engine="streaming")["farm"]
        return [cls(directory, farm) for farm in _choose_farms(requested, farms.to_list(), str(directory))]

    def get_extent(self, span: Span) -> tuple[int, Span]:
        time_ms = pl.col("time").to_physical()
        with _translate_read_errors(self._readings_path):
            query = _filter_span(self._readings, span).select(pl.len(), first=time_ms.min(), last=time_ms.max())
            count, first_ms, last_ms = query.collect(engine="streaming").row(0)
        return (count, Span(first_ms, last_ms + 1)) if count else (0, span)

    def read_readings(self, span: Span) -> pl.DataFrame:
        with _translate_read_errors(self._readings_path):
            return _filter_span(self._readings, span).collect(engine="streaming").sort("time", "sensor")

    def read_outlooks(self, span: Span) -> pl.DataFrame:
        if not (path := self._directory / "frost.parquet").is_file():
            return queries.OUTLOOKS.to_frame()
        with _translate_read_errors(path):
            table = _filter_span(pl.scan_parquet(path.absolute(), glob=False).filter(farm=self.farm), span)
            return pl.concat([queries.OUTLOOKS.to_frame(), table.collect()], how="diagonal").sort("time", "sensor")

    def read_findings(self) -> list[Finding]:
        with _translate_read_errors(self._directory / FINDINGS_FILE):
            findings = (Finding.from_dict(json.loads(line)) for line in self._read_farm_lines(FINDINGS_FILE))
            return [finding for finding in findings if finding.farm == self.farm]

    def read_notices(self) -> Iterator[AppliedNotice]:
        with _translate_read_errors(self._directory / NOTICES_FILE):
            notices = map(AppliedNotice.model_validate_json, self._read_farm_lines(NOTICES_FILE))
            yield from (applied for applied in notices if applied.notice.farm == self.farm)

    def _read_farm_lines(self, name: str) -> Iterator[bytes]:
        """Yield the lines that contain the farm's name, to avoid parsing those of other farms."""
        farm = json.dumps(self.farm, ensure_ascii=False).encode()
        with (self._directory / name).open("rb") as file:
            yield from (line for line in file if farm in line)


def _scan_readings(directory: Path) -> pl.LazyFrame:
    return select_readings(pl.scan_parquet((directory / _READINGS_FILE).absolute(), glob=False))


def _filter_span(table: pl.LazyFrame, span: Span) -> pl.LazyFrame:
    start, end = (pl.lit(time_ms).cast(READINGS["time"]) for time_ms in span)
    return table.filter(pl.col("time").is_between(start, end, closed="left"))


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, ValueError, KeyError, TypeError:
        raise HeadlandError(f"{path} is damaged, or was not written by Headland") from None
