"""Options that supply what a file does not state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ...pipeline.errors import HeadlandError

type DateOrder = Literal["dmy", "mdy", "ymd"]
type DecimalMark = Literal["point", "comma"]
type StationCount = Literal["one", "many"]
type UnitSystem = Literal["metric", "us"]


@dataclass(frozen=True)
class ReadOptions:
    timezone: str | None = None  # for naive times: an IANA name, or an offset such as UTC-08:00
    farm: str | None = None  # for readings without a farm
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    units: UnitSystem | None = None  # for columns without a unit
    encoding: str | None = None  # None detects UTF-8, cp1252 or UTF-16
    skip_unlisted: bool = False  # skip a wide table's columns that are not in the catalog
    skip_invalid: bool = False  # skip and report unreadable cells and rows, and conflicting rows however many
    stations: StationCount | None = None  # whether several files are one station's downloads
    excluded_paths: tuple[Path, ...] = ()  # files of an input directory that are not readings


DEFAULTS = ReadOptions()
SKIP_INVALID_HINT = "; correct it, or give --skip-invalid"


class Guess(NamedTuple):
    """A suggested value for a ReadOptions field. It is never applied without the user's confirmation."""

    option: str
    value: str | bool
    reason: str


class OptionRequiredError(HeadlandError):
    """An error that one option resolves."""

    guess: Guess


def asking(refusal: HeadlandError, guess: Guess) -> OptionRequiredError:
    """Return the error `refusal` with the suggested option `guess` attached."""
    error = OptionRequiredError(str(refusal))
    error.guess = guess
    return error
