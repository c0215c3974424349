"""Building blocks of the plants: mutable records for kernels, first-order lags, delay lines and instruments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
from pydantic import BaseModel

from ...pipeline.kernels import kernel
from ...pipeline.structs import Record
from ..simulation.faults import FAULT_KINDS, Fault, Injection
from ..simulation.prng import sample_normal

INSTRUMENT_FAULTS = FAULT_KINDS


def record(*settings: BaseModel, **values: float) -> Record:
    """Return a float64 record of the numeric fields of `settings` and of `values`. None becomes NaN."""
    numbers = {name: value for model in settings for name, value in model if isinstance(value, int | float | None)}
    numbers |= values
    row = tuple(math.nan if value is None else value for value in numbers.values())
    return np.rec.array([row], [(name, "f8") for name in numbers])[0]


def make_record[Layout](layout: type[Layout], *settings: BaseModel, **values: float) -> Layout:
    """Return a float64 record of `layout`. Each field comes from `values`, else `settings`, else its class default."""
    fields: dict[str, Any] = {**vars(layout), **dict(chain(*settings)), **values}
    return cast(Layout, record(**{name: fields[name] for name in layout.__annotations__}))


def share_per_tick(lag_s: float, tick_s: float) -> float:
    """Return the smoothing factor alpha of a first-order lag with time constant `lag_s`, sampled every `tick_s`."""
    return -math.expm1(-tick_s / lag_s) if lag_s else 1.0


def make_delay_line(delay_s: float, tick_s: float, value: float = 0.0) -> np.ndarray:
    return np.full(round(delay_s / tick_s) + 1, value, float)


@kernel
def apply_delay(line: np.ndarray, tick: int, value: float) -> float:
    """Write `value` to the ring buffer `line`, and return the value from `len(line) - 1` ticks earlier."""
    index = tick % len(line)
    line[index] = value
    return line[index + 1 if index + 1 < len(line) else 0]


class Instrument(NamedTuple):
    """A sensor in a control loop, with its faults precomputed for each tick."""

    key: np.uint64
    noise: float  # standard deviation
    is_railed: np.ndarray  # if set, the reading is `offset` alone
    offset: np.ndarray  # NaN while the sensor is dead
    is_stuck: np.ndarray


type Instruments = tuple[Instrument, ...]


def make_instrument(
    key: np.uint64, noise: float, times_s: np.ndarray, faults: Sequence[Fault], seed: int
) -> Instrument:
    offset, (is_railed, is_stuck) = np.zeros(len(times_s)), np.zeros((2, len(times_s)), bool)
    for fault in faults:
        unrounded = replace(fault, sensor=replace(fault.sensor, resolution=None))
        if fault.kind == "stuck":
            is_stuck[find_fault_ticks(fault, times_s)][1:] = True
        else:
            Injection(unrounded, seed).apply(times_s, offset)
            is_railed[find_fault_ticks(fault, times_s)] |= fault.kind == "rail"
    return Instrument(key, noise, is_railed, offset, is_stuck)


def find_fault_ticks(fault: Fault, times_s: np.ndarray) -> slice:
    start, end = times_s.searchsorted([fault.start_s, fault.end_s])
    return slice(start, start + 1 if fault.kind == "spike" else end)


@kernel
def read(sensor: Instrument, tick: int, true: float, last_reading: float) -> float:
    """Return the reading of `true` at `tick`, with Gaussian noise and faults applied. NaN if the sensor is dead."""
    if sensor.is_stuck[tick] and not math.isnan(sensor.offset[tick] + last_reading):
        return last_reading
    measured = 0.0 if sensor.is_railed[tick] else true + sensor.noise * sample_normal(sensor.key, tick)
    return sensor.offset[tick] + measured
