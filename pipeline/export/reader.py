"""Read an export as a stream of observations and notices, for replay."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from ..errors import HeadlandError, format_validation_error
from ..model.records import as_observations
from ..model.times import ALL_TIME, to_epoch_ms
from ..notices import AppliedNotice, Notice
from .manifest import NOTICES_FILE, Manifest
from .raw_readings import RawReadingConverter
from .tables import READINGS_FILES


def read_export(directory: Path) -> Iterator[Notice | pl.DataFrame]:
    """Yield tables of `OBSERVATIONS`, with each notice at its original position. The caller verifies the export."""
    manifest = Manifest.read(directory)
    readings_file = READINGS_FILES[manifest.format]
    chunks = _align_to_timestamps(readings_file.read(directory / readings_file.name))
    if manifest.format_version == 1:  # it may have raw values, which must not be assessed as standard ones
        chunks = map(RawReadingConverter(_read_notices(directory / NOTICES_FILE), None).convert_window, chunks)
    yield from interleave_notices(map(as_observations, chunks), _read_notices(directory / NOTICES_FILE))


def interleave_notices(
    batches: Iterable[pl.DataFrame], applied_notices: Iterable[AppliedNotice]
) -> Iterator[Notice | pl.DataFrame]:
    """Yield `batches`, which are in time order, with each notice after the readings that preceded it."""
    notices = map(_locate_notice, applied_notices)
    pending = next(notices, None)
    for rows in batches:
        while pending and (count := _count_up_to(rows, pending[0])) < rows.height:
            if count:
                yield rows[:count]
            yield pending[1]
            rows, pending = rows[count:], next(notices, None)
        yield rows
    if pending:
        yield pending[1]
        yield from (notice for _, notice in notices)


def _locate_notice(applied: AppliedNotice) -> tuple[int, Notice]:
    """Return the epoch milliseconds of the last reading before the notice, and the notice."""
    return to_epoch_ms(applied.after) if applied.after else ALL_TIME.start_ms, applied.notice


def _read_notices(path: Path) -> Iterator[AppliedNotice]:
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            try:
                applied = AppliedNotice.model_validate_json(line)
            except ValidationError as error:
                raise HeadlandError(f"{path}, line {line_number}: {format_validation_error(error)}") from None
            yield applied


def _count_up_to(rows: pl.DataFrame, time_ms: int) -> int:
    return rows["time"].to_physical().search_sorted(time_ms, side="right")


def _align_to_timestamps(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Re-chunk so that no timestamp is split between two tables."""
    remainder = None
    for chunk in chunks:
        rows = chunk if remainder is None else pl.concat([remainder, chunk])
        if count := _count_up_to(rows, rows["time"].to_physical()[-1] - 1):
            yield rows[:count]
        remainder = rows[count:]
    if remainder is not None:
        yield remainder
