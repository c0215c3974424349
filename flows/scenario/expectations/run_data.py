"""The inputs of an expectation: a lane's names, for validation, and its run data, for evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.model.records import Finding
from ....pipeline.plants import Signal
from ....pipeline.strict import require_known
from ..timeline import PlannedFault


class Event(NamedTuple):
    at_s: float  # since the start of the run
    farm: str
    name: str
    message: str = ""


class Transition(NamedTuple):
    """A step in a scripted input, or the onset of a fault."""

    at_s: float
    id: str | None
    is_fault: bool


@dataclass(frozen=True)
class ScenarioNamespace:
    """The names that an expectation can refer to in one lane."""

    signals: Mapping[str, Signal]
    farms: Sequence[str]
    events: Sequence[str]
    faults: Sequence[PlannedFault]
    transitions: Sequence[Transition]  # sorted by time

    @property
    def sensors(self) -> list[str]:
        return [name for name, signal in self.signals.items() if signal.is_published]

    def get_signal(self, name: str, key: str = "signal") -> Signal:
        """Return the signal `name`, raising `KeyPathError` at `key` if it is unknown."""
        require_known((key,), "signal", name, self.signals)
        return self.signals[name]


class RunData(Protocol):
    namespace: ScenarioNamespace
    start_s: float  # Unix time
    tick_s: float
    times_s: np.ndarray  # of each tick, since the start of the run

    def get_values(self, farm: str, signal: str) -> np.ndarray:
        """Return one value per tick, with NaN for a missing sample."""
        ...

    def get_events(self, farm: str, name: str) -> Sequence[Event]: ...

    def get_findings(self, farm: str) -> Sequence[Finding]: ...

    def get_control_run(self, fault: PlannedFault) -> RunData:
        """Return a run with the same noise and without `fault`."""
        ...
