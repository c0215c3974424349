"""Expectations that compute one number and compare it with bounds: `stat`, `shift`, `count` and `saturation`."""

import math
from collections.abc import Sequence
from typing import Literal, Self, override

import numpy as np
from pydantic import Field, model_validator

from ....pipeline.plants import Signal
from ....pipeline.strict import KeyPathError, Seconds, require_known
from ....producers.plants.scripts import Value
from ..formatting import format_elapsed
from .base import Expectation, Measurement, NoDataError
from .conditions import Condition
from .run_data import RunData, ScenarioNamespace

MAX_EVIDENCE_EVENTS = 20
_STATISTICS = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std, "final": lambda values: values[-1]}


def _make_interval(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


class Bounded(Expectation):
    at_least: float | None = None
    """The inclusive lower bound. Give this, `at_most`, both, or `equals`."""
    at_most: float | None = None
    """The inclusive upper bound."""
    equals: Value | None = None
    """The expected number or state name."""
    tolerance: float = Field(default=0.0, ge=0)
    """The maximum absolute difference from `equals`."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if (self.at_least is None and self.at_most is None) == (self.equals is None):
            raise ValueError("give `at_least`, `at_most`, both of them, or `equals`")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError(f"`at_least` ({self.at_least:g}) exceeds `at_most` ({self.at_most:g})")
        if self.tolerance and self.equals is None:
            raise KeyPathError(("tolerance",), "requires `equals`")
        return self

    def _resolve_bounds(self, states: Sequence[str] = ()) -> tuple[float, float]:
        """Return the inclusive bounds. A state name in `equals` resolves to its index in `states`."""
        if self.equals is None:
            return _make_interval(self.at_least, self.at_most)
        if not isinstance(self.equals, str):
            return self.equals - self.tolerance, self.equals + self.tolerance
        if not states:
            raise KeyPathError(("equals",), f"{self.equals!r} is not a number")
        require_known(("equals",), "state", self.equals, states)
        return states.index(self.equals), states.index(self.equals)

    def _format_bounds(self) -> str:
        if self.equals is not None:
            expected = self.equals if isinstance(self.equals, str) else f"{self.equals:g}"
            return expected + (f" ± {self.tolerance:g}" if self.tolerance else "")
        if self.at_least is not None and self.at_most is not None:
            return f"{self.at_least:g} to {self.at_most:g}"
        return f"at least {self.at_least:g}" if self.at_most is None else f"at most {self.at_most:g}"

    def _check_bounds(self, value: float, signal: Signal | None = None, **evidence: object) -> Measurement:
        """Compare `value` with the bounds. `signal` supplies its unit or state names."""
        value, (low, high) = round(float(value), 9) + 0.0, self._resolve_bounds(signal.states if signal else ())
        margin = round(min(value - low, high - value), 9)
        summary = f"{signal.format_value(value)} {signal.unit}".strip() if signal else f"{value:.6g}"
        bounds = self.model_dump(include={"at_least", "at_most", "equals", "tolerance"}, exclude_defaults=True)
        return Measurement(margin >= 0, value, summary, bounds | evidence, margin)


class Stat(Bounded):
    """A statistic of one signal."""

    example = "{kind: stat, signal: level, stat: max, window: [1h, 2h], at_most: 2.5}"

    kind: Literal["stat"] = "stat"
    signal: str
    """Any signal of the plant."""
    stat: Literal["min", "max", "mean", "std", "final"]
    """`std` is the population standard deviation, and `final` is the last sample."""

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        self._resolve_bounds(namespace.get_signal(self.signal).states)
        return [self.signal]

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        return f"{self.stat} {self.signal}{self.window.label} is {self._format_bounds()}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        values, signal = self.window.select_samples(run, farm, self.signal), run.namespace.signals[self.signal]
        return self._check_bounds(_STATISTICS[self.stat](values), signal, samples=len(values))


class Shift(Bounded):
    """The level shift of a signal at a given time: the mean after it minus the mean before it."""

    example = "{kind: shift, signal: valve, at: 2h, skip: 1h, at_least: 15}"

    kind: Literal["shift"] = "shift"
    signal: str
    """Any signal of the plant."""
    at_s: Seconds = Field(alias="at", gt=0)
    """The time that splits the window into before and after."""
    skip_s: Seconds = Field(0.0, alias="skip")
    """The duration after `at` to exclude as a transient."""
    absolute: bool = False
    """Whether to use the absolute value of the shift."""

    @model_validator(mode="after")
    def _validate_split(self) -> Self:
        if not self.window.from_s < self.at_s <= self.at_s + self.skip_s < self.window.end_s:
            raise KeyPathError(("at",), "`at` and `at` + `skip` must be inside `window`")
        return self

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        self._resolve_bounds()
        return [namespace.get_signal(self.signal).name]

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        amount = self._format_bounds() + (" either way" if self.absolute else "")
        return f"{self.signal}{self.window.label} shifts at {format_elapsed(self.at_s)} by {amount}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        edges = {"to_s": self.at_s}, {"from_s": self.at_s + self.skip_s}
        windows = (self.window.model_copy(update=edge) for edge in edges)
        before, after = (round(float(window.select_samples(run, farm, self.signal).mean()), 9) for window in windows)
        shift = abs(after - before) if self.absolute else after - before
        return self._check_bounds(shift, run.namespace.signals[self.signal], mean_before=before, mean_after=after)


class Count(Bounded):
    """The number of occurrences of an event, or of ticks at which a condition is true."""

    example = "{kind: count, event: safety_trip, equals: 1}"

    kind: Literal["count"] = "count"
    event: str | None = None
    """An event of the plant. Give this or `ticks`."""
    ticks: str | None = None
    """A condition, such as `level < 0.4 and mode == auto`."""

    @model_validator(mode="after")
    def _validate_subject(self) -> Self:
        if (self.event is None) == (self.ticks is None):
            raise ValueError("give either `event` or `ticks`")
        return self

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        self._resolve_bounds()
        require_known(("event",), "event", self.event, namespace.events)
        return [] if self.ticks is None else Condition.parse(self.ticks, namespace, "ticks").signals

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        return f"the count of {self.event or f'ticks with {self.ticks}'}{self.window.label} is {self._format_bounds()}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        ticks = self.window.slice_ticks(run)
        if self.event:
            events = [event for event in run.get_events(farm, self.event) if event.at_s in self.window]
            listed = [{"at_s": event.at_s, "words": event.message} for event in events[:MAX_EVIDENCE_EVENTS]]
            return self._check_bounds(len(events), events=listed)
        is_true, is_false = Condition.parse(str(self.ticks), run.namespace, "ticks").evaluate(run, farm, ticks)
        if not (sample_count := int((is_true | is_false).sum())):
            raise NoDataError(f"the condition has no samples{self.window.label}")
        return self._check_bounds(is_true.sum(), samples=sample_count)


class Saturation(Bounded):
    """The fraction of time, from 0 to 1, that a signal spends at a limit."""

    example = "{kind: saturation, signal: demand, at_most: 0.05}"

    kind: Literal["saturation"] = "saturation"
    signal: str
    """A signal in percent has the default limits 0 and 100. Any other needs `low` or `high`."""
    low: float | None = None
    """Values at or below this are saturated. Giving `low` or `high` replaces both default limits."""
    high: float | None = None
    """Values at or above this are saturated."""

    def _resolve_limits(self, namespace: ScenarioNamespace) -> tuple[float, float]:
        default_limits = namespace.get_signal(self.signal).limits
        if self.low is not None or self.high is not None:
            return _make_interval(self.low, self.high)
        if default_limits is None:
            raise KeyPathError(("signal",), f"{self.signal} has no default limits, so give `low` or `high`")
        return default_limits

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        self._resolve_limits(namespace)
        if any(1 < bound < math.inf for bound in self._resolve_bounds()) and self.equals is None:
            raise KeyPathError((), "saturation bounds are fractions from 0 to 1, so write 5 % as 0.05")
        return [self.signal]

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        limits = " or ".join(f"{limit:g}" for limit in self._resolve_limits(namespace) if math.isfinite(limit))
        return f"the share of time with {self.signal} at {limits}{self.window.label} is {self._format_bounds()}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        values, (low, high) = self.window.select_samples(run, farm, self.signal), self._resolve_limits(run.namespace)
        return self._check_bounds(float(np.mean((values <= low) | (values >= high))), samples=len(values))
