"""Collect every option that a recording requires, so that the user is prompted once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from ....pipeline.errors import HeadlandError
from ..options import DateOrder, DecimalMark, Guess, OptionRequiredError, ReadOptions, StationCount, UnitSystem
from ..recording import Recording
from .catalog import CatalogRequiredError

_OPTION_TYPES = {"date_order": DateOrder, "decimal": DecimalMark, "units": UnitSystem, "stations": StationCount}
OPTION_CHOICES = {option: get_args(alias.__value__) for option, alias in _OPTION_TYPES.items()}


@dataclass
class MissingOptions:
    messages: dict[str, str] = field(default_factory=dict)  # the error message, by the option that resolves it
    guesses: dict[str, Guess] = field(default_factory=dict)
    catalog: CatalogRequiredError | None = None


def open_recording(paths: Sequence[Path], sensors: Path | None, options: ReadOptions) -> Recording | MissingOptions:
    """Return the recording, or all of its missing options. A guess is applied only to find the next missing option."""
    missing, tried = MissingOptions(), set()
    while True:
        overrides = {option: guess.value for option, guess in missing.guesses.items()}
        try:
            recording = Recording(paths, sensors, replace(options, **overrides))
            return missing if overrides else recording
        except OptionRequiredError as error:
            guess = error.guess
            if guess in tried:
                return missing
            if guess.value == getattr(options, guess.option):
                raise
            tried.add(guess)
            missing.messages.setdefault(guess.option, str(error))
            missing.guesses[guess.option] = guess
        except CatalogRequiredError as error:
            return replace(missing, catalog=error)
        except HeadlandError:
            if not overrides:
                raise
            return missing  # a wrong guess may have caused the error
