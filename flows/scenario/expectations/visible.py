"""The `visible` expectation: a matched-filter upper bound on a fault's detectability in the published signals.

A control run without the fault has the same noise, so the difference between the runs is the fault's exact effect. The
optimal test between them is a matched filter, whose separation (d') is the root sum of squares of that effect in units
of the noise's standard deviation. A small separation rules out every detector; a large one guarantees none.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self, override

import numpy as np
from pydantic import Field, model_validator

from ....pipeline.plants import TRUTH_PREFIX
from ....pipeline.strict import KeyPathError, Seconds, require_known
from ..formatting import format_elapsed, format_time_clause
from ..timeline import PlannedFault
from .base import Expectation, Measurement, Names, NoDataError
from .run_data import RunData, ScenarioNamespace

MIN_VISIBLE_SIGMA = 5.0  # at a 1 % false alarm rate, the optimal test detects 99.6 %
MAX_HIDDEN_SIGMA = 1.0  # at a 1 % false alarm rate, the optimal test detects 9 %
_MAX_EFFECT_SIGMA = 1e6  # assigned to a changed state or a missing reading
_UNIT_NOISE_MAD = 0.6745 * math.sqrt(6)  # the median absolute second difference of unit white noise


class Visible(Expectation):
    """Whether and how soon a fault is detectable in the published signals, against a run without it.

    This is an upper bound for any detector, so no detector can find a hidden fault. A fault with a separation between
    1 and 5 standard deviations is neither hidden nor visible, and fails either way.
    """

    example = "{kind: visible, fault: stiction, signals: [valve], within: 10min}"

    kind: Literal["visible"] = "visible"
    fault: str | None = None
    """The `id`, `kind` or `sensor` of the faults to test, each against a separate control run. Default: all."""
    signals: Names = ()
    """The published signals to compare. Default: all."""
    visible: bool = True
    """`false` expects the fault to stay hidden."""
    within_s: Seconds | None = Field(None, alias="within")
    """The maximum delay from the fault's onset until it is visible."""

    @model_validator(mode="after")
    def _validate_deadline(self) -> Self:
        if not self.visible and self.within_s is not None:
            raise KeyPathError(("within",), "not allowed with `visible: false`; use `window` instead")
        return self

    def _select_faults(self, namespace: ScenarioNamespace, farm: str | None) -> list[PlannedFault]:
        faults = [fault for fault in namespace.faults if self.fault in (None, fault.id, fault.kind, fault.sensor)]
        return [fault for fault in faults if farm is None or fault.farm in (None, farm)]

    @override
    def select_farms(self, namespace: ScenarioNamespace) -> Sequence[str]:
        return [farm for farm in super().select_farms(namespace) if self._select_faults(namespace, farm)]

    @override
    def list_required_signals(self, namespace: ScenarioNamespace) -> Sequence[str]:
        fault_names = {name for fault in namespace.faults for name in (fault.id, fault.kind, fault.sensor) if name}
        require_known(("fault",), "fault", self.fault, fault_names)
        if not self.select_farms(namespace):
            raise KeyPathError((), "`visible` requires a fault, and the selected lane and farm have none")
        for index, name in enumerate(self.signals):
            if name in namespace.signals and name not in namespace.sensors:
                raise KeyPathError(("signals", index), f"{name} is ground truth, which is not published")
            require_known(("signals", index), "signal", name, namespace.sensors)
        names = self.signals or namespace.sensors
        return [*names, *(TRUTH_PREFIX + name for name in names if TRUTH_PREFIX + name in namespace.signals)]

    @override
    def format_claim(self, namespace: ScenarioNamespace) -> str:
        faults = self._select_faults(namespace, self.farm)
        subject = faults[0].label if len(faults) == 1 else f"each of {len(faults)} faults"
        location = f" on {', '.join(self.signals)}" if self.signals else ""
        deadline = format_time_clause("within", self.within_s)
        return f"{subject} {'stands out' if self.visible else 'stays hidden'}{location}{deadline}{self.window.label}"

    @override
    def measure(self, run: RunData, farm: str) -> Measurement:
        trials = [self._run_trial(run, farm, fault) for fault in self._select_faults(run.namespace, farm)]
        evidence, metric = {"within_s": self.within_s, "faults": trials}, "delay_s" if self.visible else "separation"
        worst = max(trials, key=lambda trial: math.inf if trial[metric] is None else trial[metric])
        delay_s, separation = worst["delay_s"], worst["separation"]
        if delay_s is None:
            summary = f"{'hidden' if separation < MAX_HIDDEN_SIGMA else 'faint'}, at {separation:.2g} σ"
        else:
            summary = f"stands out on {worst['signal']} {f'after {format_elapsed(delay_s)}' if delay_s else 'at once'}"
        summary = f"{worst['fault']}: {summary}" if len(trials) > 1 else summary
        if not self.visible:
            return Measurement(separation < MAX_HIDDEN_SIGMA, separation, summary, evidence, -separation)
        passed = delay_s is not None and (self.within_s is None or delay_s <= self.within_s)
        return Measurement(passed, delay_s, summary, evidence, -math.inf if delay_s is None else -delay_s)

    def _run_trial(self, run: RunData, farm: str, fault: PlannedFault) -> dict[str, Any]:
        control, ticks = run.get_control_run(fault), self.window.slice_ticks(run)
        if (onset_s := fault.get_span_s(run.tick_s)[0]) >= self.window.end_s:
            raise NoDataError(f"{fault.label} begins after the window")
        names = self.signals or run.namespace.sensors
        if all(np.isnan(data.get_values(farm, name)[ticks]).all() for data in (control, run) for name in names):
            raise NoDataError("there are no samples")
        squares = np.array([_compute_effect(run, control, farm, name)[ticks] ** 2 for name in names]).cumsum(axis=1)
        separations = np.sqrt(squares.sum(axis=0))
        trial = {"fault": fault.label, "separation": round(float(separations[-1]), 2), "delay_s": None, "signal": None}
        if separations[-1] >= MIN_VISIBLE_SIGMA:
            tick = int(separations.searchsorted(MIN_VISIBLE_SIGMA))
            trial |= {"delay_s": float(run.times_s[ticks][tick] - onset_s), "signal": names[squares[:, tick].argmax()]}
        return trial


def _compute_effect(run: RunData, control: RunData, farm: str, name: str) -> np.ndarray:
    """Return |`run` - `control`| per tick, in noise sigmas. Sigma is underestimated, which biases toward visible."""
    signal, faulty, baseline = run.namespace.signals[name], run.get_values(farm, name), control.get_values(farm, name)
    series = [baseline]
    if TRUTH_PREFIX + name in run.namespace.signals:
        series.append(baseline - control.get_values(farm, TRUTH_PREFIX + name))
    sigma = 0.0 if signal.states else max(min(map(_estimate_sigma, series)), (signal.resolution or 0) / math.sqrt(12))
    effect = np.nan_to_num(faulty - baseline) / max(sigma, 1 / _MAX_EFFECT_SIGMA)
    return np.minimum(np.where(np.isnan(faulty) != np.isnan(baseline), np.inf, np.abs(effect)), _MAX_EFFECT_SIGMA)


def _estimate_sigma(values: np.ndarray) -> float:
    """Estimate the standard deviation of white noise from the median absolute second difference."""
    differences = np.abs(np.diff(values, 2))
    return 0.0 if np.isnan(differences).all() else float(np.nanmedian(differences)) / _UNIT_NOISE_MAD
