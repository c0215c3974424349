"""A ring buffer of hourly values, which aligns sensors with different sampling rates and lags.

Hours count from the epoch, and ranges are half-open. An absent sensor reads as an empty buffer.
"""

import math
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np

from ...pipeline.kernels import kernel
from ...pipeline.model.times import HOUR_S
from ...pipeline.structs import Int32, Records, to_dtype
from ..api import Watch

BUFFER_H = 48  # one day to evaluate, plus a margin for neighbours that lead or lag
BACKLOG_TIMEOUT_H = 12  # how long to wait for a neighbour's late readings


class HourlyBuffer(Protocol):
    values: Annotated[np.ndarray, ("f4", BUFFER_H)]
    latest_hour: Int32
    reading_count: Int32  # in `latest_hour`


HOURLY_BUFFER = to_dtype(HourlyBuffer)
HOURLY_BUFFER_RENAMES = {"latest": "latest_hour", "readings": "reading_count"}


class FarmView(NamedTuple):
    """The subset of a `Batch` that locates a farm's buffers. Passing the whole batch would double the compile time."""

    states: Records[Any]  # each has an `HourlyBuffer` named `hours`
    watches: Records[Watch]
    first_slot: int


@kernel
def to_epoch_hour(time_s: float) -> int:
    return math.floor(time_s / HOUR_S)


@kernel
def add_reading(buffer: HourlyBuffer, hour: int, value: float, is_amount: bool) -> None:
    """Add `value` to the hour's sum if `is_amount` (rain, for example), else to the hour's mean."""
    index = hour % BUFFER_H
    if buffer.reading_count and hour == buffer.latest_hour:
        buffer.reading_count += 1
        buffer.values[index] += value if is_amount else (value - buffer.values[index]) / buffer.reading_count
        return
    oldest_hour = hour - BUFFER_H
    for skipped_hour in range(max(buffer.latest_hour + 1, oldest_hour) if buffer.reading_count else oldest_hour, hour):
        buffer.values[skipped_hour % BUFFER_H] = math.nan
    buffer.values[index], buffer.latest_hour, buffer.reading_count = value, hour, 1


@kernel
def get_hourly_value(buffer: HourlyBuffer, hour: int) -> float:
    """Return NaN for an hour that has no reading."""
    is_buffered = buffer.reading_count and 0 <= buffer.latest_hour - hour < BUFFER_H
    return buffer.values[hour % BUFFER_H] if is_buffered else math.nan


@kernel
def sum_amounts(buffer: HourlyBuffer, first_hour: int, end_hour: int) -> float:
    total = 0.0
    for hour in range(first_hour, end_hour):
        value = get_hourly_value(buffer, hour)
        if value > 0:
            total += value
    return total


@kernel
def locate_state(farm: FarmView, position: int) -> int:
    """Return the index in `farm.states` of the sensor at `position`, or -1."""
    return farm.watches[farm.first_slot + position].place if position >= 0 else -1


@kernel
def find_extremes(farm: FarmView, position: int, first_hour: int, end_hour: int) -> tuple[float, float, float]:
    """Return a sensor's minimum, maximum and largest rise from an earlier hour; (inf, -inf, 0) with no readings."""
    state_index, minimum, maximum, rise = locate_state(farm, position), math.inf, -math.inf, 0.0
    if state_index >= 0:
        for hour in range(first_hour, end_hour):
            value = get_hourly_value(farm.states[state_index].hours, hour)
            if not math.isnan(value):
                minimum, maximum, rise = min(minimum, value), max(maximum, value), max(rise, value - minimum)
    return minimum, maximum, rise
