"""Physical limits on a healthy sensor's readings, and measures of the change between consecutive readings."""

import math
from typing import NamedTuple

from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import HOUR_S
from ...pipeline.structs import Float32

MAX_ELAPSED_S = 12 * HOUR_S  # limits saturate here: weather changes no more in a day than from afternoon to dawn
RESOLUTION_GROWTH = 1.02  # per change
MAX_RESOLUTION_OVERSHOOT = 3.5  # of `estimate_resolution`, when few changes are of a single step
EPSILON = 1e-12  # keeps a decaying EWMA out of the subnormal range, where arithmetic is slow
MAX_RAIN_MM = 160.0  # times the square root of the hours: 113 mm in 30 minutes, about 0.4 of the world's records
SOIL_FREEZING_C = 0.7  # above zero, because a probe's sensing volume includes colder soil above it


class ChangeLimit(NamedTuple):
    """A threshold, in the standard unit, that grows with the square root of elapsed time, like a random walk."""

    base: Float32
    per_sqrt_hour: Float32


NO_LIMIT = ChangeLimit(math.inf, 0.0)
# These span orders of magnitude, and a healthy sensor's scatter is proportional to its reading.
LOGARITHMIC_QUANTITIES = (Quantity.SOIL_TENSION, Quantity.SOIL_CONDUCTIVITY)

# Above the sharpest fronts and outflows in 24 station-years of hourly airport records, and in 48 of prairie soil.
MAX_CHANGE = {
    Quantity.AIR_TEMPERATURE: ChangeLimit(9.0, 10.0),
    Quantity.DEW_POINT: ChangeLimit(12.0, 14.0),
    Quantity.SOIL_TEMPERATURE: ChangeLimit(10.0, 6.0),
    Quantity.AIR_PRESSURE: ChangeLimit(4.0, 3.5),  # exceeded once in 27 station-years of hourly records
}


@kernel
def evaluate_limit(limit: ChangeLimit, elapsed_s: float) -> float:
    """Return the threshold that `limit` gives for two readings `elapsed_s` apart."""
    return limit.base + limit.per_sqrt_hour * math.sqrt(min(elapsed_s, MAX_ELAPSED_S) * (1 / HOUR_S))


@kernel
def measure_reversal(previous_change: float, change: float) -> float:
    """Return the smaller magnitude of two consecutive changes if their signs differ, else 0."""
    return min(abs(change), abs(previous_change)) * (change * previous_change < 0)


@kernel
def estimate_resolution(resolution: float, abs_change: float) -> float:
    """Return the running minimum of nonzero changes, updated with `abs_change`. A `resolution` of 0 means unknown.

    The minimum grows by RESOLUTION_GROWTH, because a series in whole degrees may contain an occasional tenth.
    """
    minimum = min(resolution * RESOLUTION_GROWTH, abs_change) if resolution > 0 else abs_change
    return minimum if abs_change > 0 else resolution


@kernel
def get_resolution_ratio(resolution: float, nominal_resolution: float) -> float:
    """Return an estimated `resolution` as a multiple of the nominal one, or 1 unless it is clearly coarser."""
    ratio = resolution / nominal_resolution
    return ratio if ratio > MAX_RESOLUTION_OVERSHOOT else 1.0
