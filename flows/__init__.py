"""Entry points: replays, simulations, drills and the command line."""

from os import PathLike, fspath
from pathlib import Path

lazy from .evaluation.diagnosis import Diagnosis
lazy from .evaluation.run import run_scenario
lazy from .scenario import find_scenario, load_scenario


def diagnose(path: str | PathLike[str], out: str | PathLike[str] | None = None) -> Diagnosis:
    """Run the scenario file at `path`, or the shipped scenario of that name, and evaluate its expectations.

    The result has `.ok`, `.checks[i].evidence`, `.render()` and `.to_dict()`. If `out` is given, also write the output
    directory there. Raise `HeadlandError` if the file is invalid.
    """
    return run_scenario(load_scenario(find_scenario(fspath(path))), None if out is None else Path(out))
