"""The `always` expectation."""

from collections.abc import Sequence
from typing import Literal, override

import numpy as np
from pydantic import Field

from ....pipeline.strict import Seconds
from ..formatting import format_elapsed
from .base import Expectation, Measurement, NoDataError
from .conditions import Condition
from .run_data import RunData, ScenarioNamespace


class Always(Expectation):
    """An invariant: a condition that must be true at every tick. Reports the first violation."""

    example = "{kind: always, when: mode == now and room >= 7, that: true_charger_current >= 6, grace: 65s}"

    kind: Literal["always"] = "always"
    that: str
    """Comparisons (<, <=, >, >=, ==, !=) of a signal with a number, a state or a signal, joined by `and` and `or`."""
    when: str | None = None
    """A condition that selects the ticks to check. If it is never true, the status is ERROR."""
    grace_s: Seconds = Field(0.0, alias="grace")
    """The maximum time for which `that` may be continuously false."""

    def _parse_conditions(self, namespace: ScenarioNamespace) -> list[Condition]:
        texts = {"that": self.that, "when": self.when}
        return [Condition.parse(text, namespace, key) for key, text in texts.items() if text is not None]

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        conditions = self._parse_conditions(namespace)
        return list(dict.fromkeys(signal for condition in conditions for signal in condition.signals))

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        grace = f", but for {format_elapsed(self.grace_s)}" if self.grace_s else ""
        return f"{self.that} {f'when {self.when}' if self.when else 'always'}{self.window.label}{grace}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        ticks = self.window.slice_ticks(run)
        invariant, *guards = self._parse_conditions(run.namespace)
        is_true, is_false = invariant.evaluate(run, farm, ticks)
        applies, is_exempt = guards[0].evaluate(run, farm, ticks) if guards else (True, False)
        if not (checked_count := int((applies & (is_true | is_false)).sum())):
            raise NoDataError("`when` is never true where there are samples" if guards else "there are no samples")
        # Run length of each violation. A tick with a missing sample neither extends nor resets it.
        violation_counts = np.cumsum(applies & is_false)
        lengths = violation_counts - np.maximum.accumulate(violation_counts * (is_true | is_exempt))
        longest_s = float(run.tick_s * lengths.max())
        evidence, margin_s = {"grace_s": self.grace_s, "ticks_checked": checked_count}, self.grace_s - longest_s
        summary = f"the longest lapse is {format_elapsed(longest_s)}"
        if longest_s <= self.grace_s:
            summary = summary if longest_s else f"held at {checked_count:,} ticks"
            return Measurement(True, longest_s, summary, evidence, margin_s)
        failure_tick = int(np.argmax(run.tick_s * lengths > self.grace_s))
        onset_tick = int(violation_counts.searchsorted(violation_counts[failure_tick] - lengths[failure_tick] + 1))
        onset_s, failure_s = run.times_s[ticks][[onset_tick, failure_tick]].tolist()
        names, signals = self.list_required_signals(run.namespace), run.namespace.signals
        values = {name: float(run.get_values(farm, name)[ticks][failure_tick]) for name in names}
        listing = ", ".join(f"{name} {signals[name].format_value(value)}" for name, value in values.items())
        json_values = {name: None if np.isnan(value) else value for name, value in values.items()}
        evidence |= {"first_breach_s": failure_s, "lapse_began_s": onset_s, "values": json_values}
        summary = f"first breached at {format_elapsed(failure_s)}, with {listing}; {summary}"
        return Measurement(False, longest_s, summary, evidence, margin_s)
