"""The base classes of expectations, and their evaluation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ....pipeline.strict import Seconds, Strict, require_known
from ..formatting import format_time_clause
from ..variants import MAIN_LANE
from .run_data import RunData, ScenarioNamespace


class NoDataError(Exception):
    """The run has no data on which to evaluate the expectation."""


@dataclass(frozen=True)
class Measurement:
    """The outcome of one expectation on one farm."""

    passed: bool
    value: float | None
    summary: str
    evidence: dict[str, Any]
    margin: float  # distance from failing; the farm with the smallest is reported


@dataclass(frozen=True)
class ExpectationResult:
    """The outcome of one expectation on all farms. The field names are the keys of `checks` in summary.json."""

    id: str
    kind: str
    status: Literal["PASS", "FAIL", "ERROR", "KNOWN"]  # KNOWN is an expected failure
    claim: str
    found: str
    note: str | None
    evidence: dict[str, Any]

    @property
    def ok(self) -> bool:
        return self.status in ("PASS", "KNOWN")


class Window(Strict):
    from_s: Seconds = Field(default=0.0, alias="from")
    """The inclusive start, as time since the start of the run."""
    to_s: Seconds | None = Field(default=None, alias="to")
    """The exclusive end. Default: the end of the run."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.end_s <= self.from_s:
            raise ValueError("`to` must be later than `from`")
        return self

    def __contains__(self, time_s: float) -> bool:
        return self.from_s <= time_s < self.end_s

    @property
    def end_s(self) -> float:
        return math.inf if self.to_s is None else self.to_s

    @property
    def label(self) -> str:
        start = format_time_clause("from", self.from_s or None)
        return start + format_time_clause("to" if start else "up to", self.to_s)

    def slice_ticks(self, run: RunData) -> slice:
        """Return the tick indices in the window. Raise `NoDataError` if there are none."""
        start, stop = run.times_s.searchsorted([self.from_s, self.end_s])
        if start == stop:
            raise NoDataError("the window holds no tick of the run")
        return slice(int(start), int(stop))

    def select_samples(self, run: RunData, farm: str, signal: str) -> np.ndarray:
        """Return the non-NaN values of `signal` in the window. Raise `NoDataError` if there are none."""
        values = run.get_values(farm, signal)[self.slice_ticks(run)]
        if np.isnan(values).all():
            raise NoDataError(f"{signal} has no samples{self.label}")
        return values[~np.isnan(values)]


def _wrap_string(names: object) -> object:
    return [names] if isinstance(names, str) else names


def _parse_window(window: object) -> object:
    if isinstance(window, list) and len(window) == 2:
        return {"from": window[0], "to": window[1]}
    if not isinstance(window, dict | Window):
        raise ValueError("expected a time range, such as [1h, 2h], {from: 1h} or {to: 2h}")
    return window


Names = Annotated[tuple[str, ...], BeforeValidator(_wrap_string, json_schema_input_type=str | list[str])]
_AnyWindow = Annotated[Window, BeforeValidator(_parse_window, json_schema_input_type=Window | tuple[Seconds, Seconds])]


class Expectation(Strict):
    example: ClassVar[str]

    id: str | None = None
    """The name in the results. Default: the kind and the position in the list, such as `stat-1`."""
    note: str | None = None
    """A message to show on failure."""
    known: str | None = Field(default=None, min_length=1)
    """Marks an expected failure, and gives its reason. If the expectation passes, the run fails."""
    lane: str = MAIN_LANE
    """The lane to evaluate."""
    farm: str | None = None
    """The member of a fleet or family to evaluate. Default: all must pass."""
    window: _AnyWindow = Window()
    """The time range to evaluate: `[1h, 2h]`, `{from: 1h}` or `{to: 2h}`."""

    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        """Return the signals that `measure` reads. Raise `KeyPathError` for a name that is not in `namespace`."""
        raise NotImplementedError

    def format_claim(self, namespace: ScenarioNamespace) -> str:
        raise NotImplementedError

    def measure(self, run: RunData, farm: str) -> Measurement:
        raise NotImplementedError

    def select_farms(self, namespace: ScenarioNamespace) -> Sequence[str]:
        require_known(("farm",), "farm", self.farm, namespace.farms)
        return [self.farm] if self.farm else namespace.farms

    def describe(self, namespace: ScenarioNamespace) -> str:
        farm = f", on {self.farm}" if self.farm else ""
        return self.format_claim(namespace) + farm + ("" if self.lane == MAIN_LANE else f", in lane {self.lane}")

    def evaluate_run(self, run: RunData, name: str) -> ExpectationResult:
        """Measure each selected farm, and report the worst under the id `name`."""
        farms, measurements = self.select_farms(run.namespace), dict[str, Measurement]()
        scope = {"lane": self.lane, "from_s": self.window.from_s, "to_s": self.window.to_s}
        kind, claim = type(self).model_fields["kind"].default, self.describe(run.namespace)
        for farm in farms:
            try:
                measurements[farm] = self.measure(run, farm)
            except NoDataError as error:
                summary = f"{error}, on {farm}" if len(farms) > 1 else str(error)
                evidence = {"measured": None, "farm": farm, **scope}
                return ExpectationResult(name, kind, "ERROR", claim, summary, self.note, evidence)
        farm, worst = min(measurements.items(), key=lambda pair: (pair[1].passed, pair[1].margin))
        failed = [farm for farm, measurement in measurements.items() if not measurement.passed]
        evidence, summary = {"measured": worst.value, **worst.evidence, "farm": farm, **scope}, worst.summary
        if len(farms) > 1:
            evidence |= {"farms": len(farms), "failing_farms": failed}
            summary += f" on {farm}; {len(failed)} of {len(farms)} fail" if failed else f", the worst of {len(farms)}"
        status, note = "FAIL" if failed else "PASS", self.note
        if self.known:
            status, note = ("KNOWN", self.known) if failed else ("FAIL", "this passes now, so delete its `known` mark")
        return ExpectationResult(name, kind, status, claim, summary, note, evidence)
