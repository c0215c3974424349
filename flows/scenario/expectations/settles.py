"""The `settles` expectation."""

import math
from collections.abc import Sequence
from typing import Literal, override

import numpy as np
from pydantic import Field

from ....pipeline.plants import TRUTH_PREFIX
from ....pipeline.strict import Seconds, require_known
from ....producers.plants.scripts import Value
from ..formatting import format_elapsed
from .base import Expectation, Measurement, NoDataError
from .run_data import RunData, ScenarioNamespace


class Settles(Expectation):
    """Settling time: after each input step, a signal enters an error band and stays there until the next.

    If the window contains no step, the time is measured from the window's start.
    """

    example = "{kind: settles, signal: temperature, band: 0.3, within: 1h, hold: 30min}"

    kind: Literal["settles"] = "settles"
    signal: str
    """The signal name. If it has a `true_` counterpart, that is evaluated instead."""
    band: float = Field(gt=0)
    """The maximum absolute error from the target."""
    within_s: Seconds = Field(alias="within")
    """The maximum settling time, from the start of the step."""
    hold_s: Seconds = Field(alias="hold", gt=0)
    """The minimum time observed inside the band, before the next step or the end."""
    target: Value | None = None
    """A number or a signal. Default: the signal's setpoint, or else its mean over the last `hold`."""
    after: str | None = None
    """The `id` of a single step or fault to evaluate."""

    def _resolve_signal_and_target(self, namespace: ScenarioNamespace) -> tuple[str, float | str | None]:
        name = namespace.get_signal(self.signal).name
        measured = namespace.signals.get(name.removeprefix(TRUTH_PREFIX), namespace.signals[name])
        target = measured.setpoint if self.target is None else self.target
        return TRUTH_PREFIX + name if TRUTH_PREFIX + name in namespace.signals else name, target

    def _list_step_times_s(self, namespace: ScenarioNamespace) -> list[float]:
        return sorted({at_s for at_s, _, is_fault in namespace.transitions if at_s in self.window and not is_fault})

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        require_known(("after",), "id", self.after, [name for _, name, _ in namespace.transitions if name])
        signal, target = self._resolve_signal_and_target(namespace)
        return [signal, namespace.get_signal(target, "target").name] if isinstance(target, str) else [signal]

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        signal, target = self._resolve_signal_and_target(namespace)
        level = "" if target is None else f" at {target if isinstance(target, str) else format(target, 'g')}"
        origin = self.after or ("each step" if self._list_step_times_s(namespace) else "the start")
        deadline = format_elapsed(self.within_s)
        return f"{signal} settles{level} ± {self.band:g} within {deadline} of {origin}{self.window.label}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        starts_s = steps_s = self._list_step_times_s(run.namespace)
        if self.after:
            named_s = (at_s for at_s, name, _ in run.namespace.transitions if name == self.after)
            starts_s = [at_s for at_s in named_s if at_s in self.window]
            if not starts_s:
                raise NoDataError(f"{self.after} is outside the window")
        settling_times_s, results = {}, []
        for start_s in dict.fromkeys(starts_s or [self.window.from_s]):
            end_s = next((at_s for at_s in steps_s if at_s > start_s), self.window.end_s)
            settling_times_s[start_s] = settling_s = self._measure_settling_s(run, farm, start_s, end_s)
            results.append({"at_s": start_s, "settled_after_s": settling_s if settling_s < math.inf else None})
        start_s, slowest_s = max(settling_times_s.items(), key=lambda pair: pair[1])
        evidence = {"within_s": self.within_s, "transitions": results}
        if slowest_s == math.inf:
            return Measurement(False, None, f"does not settle after {format_elapsed(start_s)}", evidence, -math.inf)
        summary = f"takes {format_elapsed(slowest_s)}" + (f", the slowest of {len(results)}" if results[1:] else "")
        return Measurement(slowest_s <= self.within_s, slowest_s, summary, evidence, self.within_s - slowest_s)

    def _measure_settling_s(self, run: RunData, farm: str, start_s: float, end_s: float) -> float:
        """Return the settling time after `start_s`, or infinity if the signal is not in the band for `hold`."""
        signal, target = self._resolve_signal_and_target(run.namespace)
        ticks = self.window.model_copy(update={"from_s": start_s, "to_s": end_s}).slice_ticks(run)
        times_s, values = run.times_s[ticks], run.get_values(farm, signal)[ticks]
        errors = values - (run.get_values(farm, target)[ticks] if isinstance(target, str) else target or 0.0)
        times_s, errors = times_s[~np.isnan(errors)], errors[~np.isnan(errors)]
        if not len(errors) or (end_s := times_s[-1] + run.tick_s) - start_s < self.hold_s:
            raise NoDataError(f"the samples after {format_elapsed(start_s)} span less than `hold`")
        if target is None:
            errors = errors - errors[times_s >= min(end_s - self.hold_s, times_s[-1])].mean()
        outside_s = times_s[np.abs(errors) > self.band]
        settled_s = float(outside_s[-1] + run.tick_s) if len(outside_s) else start_s
        return settled_s - start_s if end_s - settled_s >= self.hold_s else math.inf
