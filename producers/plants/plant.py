"""The interface that a plant offers to scenarios, and the driver for closed loops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ...pipeline.kernels import kernel
from ...pipeline.plants import SIGNALS, Signal
from ..simulation.faults import Fault
from ..simulation.prng import derive_keys
from .parts import Instruments, make_instrument
from .scripts import Input, Script

CONTROLLER, UPLINK = "controller", "uplink"
_TRUTH_RESOLUTION = 1e-5

type Columns = dict[str, np.ndarray]  # name -> one value per tick


class Defect(NamedTuple):
    """An equipment fault, as opposed to a sensor fault."""

    description: str
    max_size: float | None = None  # None if the defect takes no `size`


class DefectPeriod(NamedTuple):
    """A defect or an outage of a part, in seconds from the start. A controller outage ends with a restart."""

    name: str
    start_s: float
    end_s: float
    size: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Plant:
    name: str
    summary: str
    settings: type[BaseModel]
    tick: str
    longest_tick_s: float
    inputs: Mapping[str, Input] = field(default_factory=dict)
    defects: Mapping[str, Defect] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)  # part -> effect of its outage
    events: Mapping[str, str] = field(default_factory=dict)  # event -> condition; fires on the rising edge
    warnings: Callable[[Any], list[str]] = lambda settings: []  # about settings that are valid but inadvisable

    def list_signals(self, settings: Any) -> Sequence[Signal]:
        return SIGNALS[self.name]


@dataclass(frozen=True, kw_only=True)
class Loop(Plant):
    noise: Mapping[str, float]  # instrument -> standard deviation
    # run(settings, tick_s, drive, instruments, rows) writes each tick's signals to `rows`.
    run: Callable[[Any, float, Columns, Instruments, np.ndarray], None]

    def simulate(
        self,
        settings: Any,
        seed: int,
        start_s: float,
        tick_s: float,
        tick_count: int,
        scripts: Mapping[str, Script],
        defect_periods: Sequence[DefectPeriod] = (),
        faults: Sequence[Fault] = (),
    ) -> Columns:
        """Return every signal by tick. Noise depends only on `seed` and `settings.name`, so lanes share it."""
        times_s = np.arange(0, tick_count * tick_s, tick_s)
        input_keys = derive_keys(seed, (f"{settings.name}/input/{name}" for name in self.inputs))
        sensor_keys = derive_keys(seed, (f"{settings.name}/sensor/{name}" for name in self.noise))
        drive: Columns = {name: np.zeros(tick_count) for name in self.defects}
        drive |= {name: np.zeros(tick_count, bool) for name in ("restarts", *(f"{part}_is_out" for part in self.parts))}
        for (name, spec), key in zip(self.inputs.items(), input_keys, strict=True):
            drive[name] = scripts.get(name, Script()).evaluate(spec, times_s, key)
        for period in defect_periods:
            start, end = times_s.searchsorted([period.start_s, period.end_s])
            drive[period.name if period.name in self.defects else f"{period.name}_is_out"][start:end] = period.size
            drive["restarts"][end : end + 1] |= period.name == CONTROLLER
        epoch_s = start_s + times_s
        instruments = tuple(
            make_instrument(key, noise, epoch_s, [fault for fault in faults if fault.sensor.name == name], seed)
            for (name, noise), key in zip(self.noise.items(), sensor_keys, strict=True)
        )
        signals = self.list_signals(settings)
        rows = np.zeros(tick_count, [(signal.name, "f8") for signal in signals])
        self.run(settings, tick_s, drive, instruments, rows)
        steps_per_unit = np.array([round(1 / (signal.resolution or _TRUTH_RESOLUTION)) for signal in signals], float)
        _round_signals(rows.view(float).reshape(tick_count, -1), steps_per_unit)
        return {signal.name: rows[signal.name] for signal in signals}


@kernel
def _round_signals(table: np.ndarray, steps_per_unit: np.ndarray) -> None:
    for tick in range(table.shape[0]):
        for signal in range(table.shape[1]):
            table[tick, signal] = np.rint(table[tick, signal] * steps_per_unit[signal]) / steps_per_unit[signal] + 0.0


def get_states(plant: str, signal_name: str) -> tuple[str, ...]:
    return next(signal.states for signal in SIGNALS[plant] if signal.name == signal_name)


def get_state_codes(plant: str, signal_name: str) -> range:
    return range(len(get_states(plant, signal_name)))
