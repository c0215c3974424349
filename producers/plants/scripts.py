"""Scripted inputs: an initial value, steps and ramps, and an optional sinusoid and smooth noise."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from ...pipeline.kernels import kernel
from ...pipeline.model.times import DAY_S
from ...pipeline.strict import KeyPathError, Seconds, Strict, require_known
from ..simulation.prng import sample_smooth_noise

NUMBER_PATTERN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def _parse_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("YAML reads yes, no, on and off as true or false; give a number or the name of a state")
    is_number = isinstance(value, str) and NUMBER_PATTERN.fullmatch(value)  # YAML parses 1e-3 as a string
    return float(value) if is_number else value


Value = Annotated[float | str, BeforeValidator(_parse_value)]


@dataclass(frozen=True)
class Input:
    """The specification of a plant input that a scenario can script."""

    description: str
    default: float | str | None
    unit: str = ""
    minimum: float = 0.0
    maximum: float = 0.0
    states: tuple[str, ...] = ()

    def to_number(self, value: float | str | None) -> float:
        """Return `value` as a number: a state's index, or NaN for None."""
        return math.nan if value is None else self.states.index(str(value)) if self.states else float(value)

    def check(self, key_path: tuple[int | str, ...], value: float | str | None) -> None:
        if self.states and value is not None:
            require_known(key_path, "state", str(value), self.states)
        elif value is not None and (isinstance(value, str) or not self.minimum <= value <= self.maximum):
            raise KeyPathError(key_path, f"give a number from {self.minimum:g} to {self.maximum:g}, in {self.unit}")


class Step(Strict):
    at_s: Seconds = Field(alias="at")
    """When the change starts."""
    value: Value
    """The new number or state."""
    over_s: Seconds = Field(default=0.0, alias="over")
    """The duration of a linear ramp to the new value."""
    id: str | None = None
    """An identifier that `settles` can refer to."""


class Wave(Strict):
    amplitude: float = Field(ge=0, le=1e6)
    """Half of the peak-to-peak range."""
    period_s: Seconds = Field(default=DAY_S, alias="period", gt=0)
    """The time between peaks."""
    peak_at_s: Seconds = Field(default=0.0, alias="peak_at")
    """The time of one peak."""


class Wander(Strict):
    std: float = Field(ge=0, le=1e6)
    """The standard deviation of the smooth noise."""
    over_s: Seconds = Field(alias="over", ge=1)
    """The correlation time of the noise."""


class Script(Strict):
    """How an input changes over time. A single value or a list of steps is accepted as shorthand."""

    value: Value | None = None
    """The initial value. If omitted, the input's default."""
    steps: tuple[Step, ...] = ()
    """Step changes and ramps, in time order."""
    wave: Wave | None = None
    """A cosine that is added to the value."""
    wander: Wander | None = None
    """Seeded smooth noise that is added to the value."""

    def check(self, spec: Input, last_s: float) -> None:
        spec.check(("value",), self.value)
        if spec.states and (self.wave or self.wander or any(step.over_s for step in self.steps)):
            raise KeyPathError((), "an input with discrete states does not accept `over`, `wave` or `wander`")
        for index, step in enumerate(self.steps):
            spec.check(("steps", index, "value"), step.value)
            if step.at_s > last_s:
                raise KeyPathError(("steps", index, "at"), "the run is over by then")
            previous = self.steps[index - 1]
            if index and (step.at_s <= previous.at_s or step.at_s < previous.at_s + previous.over_s):
                raise KeyPathError(("steps", index, "at"), "a step must start after the previous step and its ramp")

    def evaluate(self, spec: Input, times_s: np.ndarray, key: np.uint64) -> np.ndarray:
        """Return the value at each of `times_s`, in seconds from the start, clipped to the range of `spec`."""
        level = spec.to_number(spec.default if self.value is None else self.value)
        values = np.full(len(times_s), level, float)
        for step in self.steps:
            start, end = times_s.searchsorted([step.at_s, step.at_s + step.over_s])
            target = spec.to_number(step.value)
            values[start:] = target
            if step.over_s and not math.isnan(level):
                values[start:end] = level + (target - level) * (times_s[start:end] - step.at_s) / step.over_s
            level = target
        if self.wave:
            values += self.wave.amplitude * np.cos(2 * np.pi * (times_s - self.wave.peak_at_s) / self.wave.period_s)
        if self.wander:
            _add_smooth_noise(values, times_s, key, self.wander.std, self.wander.over_s)
        return values if spec.states else values.clip(spec.minimum, spec.maximum, out=values)


@kernel
def _add_smooth_noise(values: np.ndarray, times_s: np.ndarray, key: np.uint64, std: float, over_s: float) -> None:
    for tick in range(len(values)):
        values[tick] += std * sample_smooth_noise(key, times_s[tick] / over_s)


def _to_script(script: Any) -> Any:
    if isinstance(script, dict | Script):
        return script
    return {"steps": script} if isinstance(script, list) else {"value": script}


ShortScript = Annotated[Script, BeforeValidator(_to_script, json_schema_input_type=Script | list[Step] | float | str)]
