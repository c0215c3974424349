"""The options of cleaning, and the flags that it writes."""

from dataclasses import dataclass
from enum import IntEnum

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import DAY_S, format_duration

MAX_GAP_S = 31 * DAY_S


class Flag(IntEnum):
    """The first four have the values of `Quality`."""

    UNASSESSED = 0
    GOOD = 1
    SUSPECT = 2
    BAD = 3
    MISSING = 4
    ESTIMATED = 5

    @property
    def label(self) -> str:
        return self.name.lower()


# By `Flag`: the primary codes of the IOOS Manual for Real-Time Oceanographic Data Quality Control Flags. It has none
# for an estimate, which is therefore 3, "suspect or of high interest".
QARTOD_CODES = (2, 1, 3, 4, 9, 3)


@dataclass(frozen=True, kw_only=True)
class CleanOptions:
    max_gap_s: float = 0.0  # the longest gap to fill; 0 fills none
    correct: bool = False  # subtract the estimated error of each `bias` or `drift` finding
    keep_suspect: bool = False  # flag suspect readings, but do not blank them
    qartod: bool = False  # write QARTOD_CODES in place of labels

    def __post_init__(self) -> None:
        if self.max_gap_s > MAX_GAP_S:
            limit, requested = format_duration(MAX_GAP_S), format_duration(self.max_gap_s)
            raise HeadlandError(f"gaps of {requested} cannot be filled; the limit of --fill-gaps is {limit}")
