"""Restrict a recording to a time span, for `replay --from` and `--to`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import polars as pl

from ..pipeline.errors import HeadlandError
from ..pipeline.model.times import ALL_TIME, Span, format_iso, to_datetime
from ..pipeline.notices import FalseAlarm, Notice, SensorReplaced
from ..pipeline.text import format_count
from ..producers.files.recording import Recording

_TIME_MS = pl.col("time").to_physical()


@dataclass(frozen=True)
class Excerpt:
    """The readings of a recording that are within `span`."""

    span: Span
    first: datetime
    last: datetime
    reading_count: int
    excluded_count: int = 0

    @classmethod
    def from_recording(cls, recording: Recording, span: Span = ALL_TIME) -> Self:
        if span == ALL_TIME:
            return cls(span, recording.first, recording.last, recording.reading_count)
        extents, total_count = [], 0
        for batch in (item for item in recording.iter_batches() if isinstance(item, pl.DataFrame)):
            total_count += batch.height
            if (rows := _filter_rows(batch, span)).height:
                extents.append(rows.select(pl.len(), first=_TIME_MS.min(), last=_TIME_MS.max()).row(0))
        if not extents:
            extent = f"{format_iso(recording.first)} to {format_iso(recording.last)}"
            raise HeadlandError(f"no reading is within --from and --to; the record is from {extent}")
        counts, firsts_ms, lasts_ms = zip(*extents, strict=True)
        first, last = to_datetime(min(firsts_ms) / 1000), to_datetime(max(lasts_ms) / 1000)
        return cls(span, first, last, sum(counts), total_count - sum(counts))

    @property
    def notes(self) -> list[str]:
        count = format_count(self.excluded_count, "reading")
        return [f"Not assessed: {count} outside --from and --to."] if self.excluded_count else []


def filter_stream(stream: Iterable[Notice | pl.DataFrame], span: Span) -> Iterator[Notice | pl.DataFrame]:
    """Yield the readings and notices within `span`, and the earlier catalogs and forecasts."""
    if span == ALL_TIME:
        yield from stream
        return
    latest_ms: dict[str, int] = {}  # by farm; a notice takes effect after the reading that precedes it
    for item in stream:
        if isinstance(item, pl.DataFrame):
            latest_ms |= dict(item.group_by("farm").agg(_TIME_MS.last()).iter_rows())
            if (rows := _filter_rows(item, span)).height:
                yield rows
            continue
        time_ms = latest_ms.get(item.farm, ALL_TIME.start_ms)
        # Before the span there is no state to reset.
        if time_ms < span.end_ms and (time_ms >= span.start_ms or not isinstance(item, SensorReplaced | FalseAlarm)):
            yield item


def _filter_rows(batch: pl.DataFrame, span: Span) -> pl.DataFrame:
    # Renumbered, so that two messages with one number do not merge when the rows between them are removed.
    return batch.with_columns(pl.col("message").rle_id()).filter(_TIME_MS.is_between(*span, closed="left"))
