"""Ground truth, where it is known. It goes to scores and reports, and never to a detector."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from .records import TIME

# `truth.parquet`: what a perfect sensor would have read, and the kind of fault that acted on the reading, if any.
TRUTH = pl.Schema({"farm": pl.String, "sensor": pl.String, "time": TIME, "value": pl.Float64, "fault": pl.String})
GRACE = timedelta(hours=6)  # a spike, or the step back at a fault's end, shows only afterwards


@dataclass(frozen=True, slots=True)
class TrueFault:
    farm: str
    sensor: str
    kind: str
    start: datetime
    end: datetime | None  # None if it lasts to the end of the record
    description: str  # such as "drifts up by 0.01 m3/m3 a day"

    def explains(self, opened: datetime) -> bool:
        """Return whether the fault accounts for a finding on its sensor that opened at `opened`."""
        return self.start <= opened and (self.end is None or opened <= self.end + GRACE)


def match_faults(faults: Sequence[TrueFault], openings: Iterable[tuple[str, str, datetime]]) -> Iterator[int | None]:
    """Yield, for each finding's farm, sensor and opening time, the index of the fault that explains it, or None.

    Where faults overlap, the newest is matched, so that one finding never counts as two detections.
    """
    newest_first: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, fault in sorted(enumerate(faults), key=lambda pair: pair[1].start, reverse=True):
        newest_first[fault.farm, fault.sensor].append(index)
    for farm, sensor, opened in openings:
        yield next((index for index in newest_first[farm, sensor] if faults[index].explains(opened)), None)
