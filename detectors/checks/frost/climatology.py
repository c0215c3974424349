"""What a thermometer learns about its own site: statistics by hour of the day, and how its nights cool.

The model reads them as features, which calibrates it to a hollow, a slope or a plain without a refit.
"""

import math
from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, UInt16
from ... import kernel
from .history import AIR_1D, DAY_H, History, get_utc_hour

HOURLY_WINDOW_DAYS, NIGHT_WINDOW_H = 30, 400
RESOLUTION_STEP_C, MAX_RESOLUTION_C = 0.002, 1.0

# Indices of the statistics by hour. DROP_3H is the air temperature minus its minimum over the next 3 h.
DROP_3H, DROP_7H, DROP_14H, DROP_7H_DEVIATION, ROUGHNESS, BELOW_MAX, DEW_DEPRESSION, WIND = range(8)
# Indices of the second moments of a night hour's residual (see history.py) and its changes in wind and dew point.
RESIDUAL_SQUARED, RESIDUAL_BY_PREVIOUS, WIND_SQUARED, RESIDUAL_BY_WIND, DEW_SQUARED, RESIDUAL_BY_DEW = range(6)


class Climatology(Protocol):
    """The means and moments are EWMAs. A mean whose count is 0 is unknown."""

    hourly_means: Annotated[np.ndarray, ("f4", (DAY_H, WIND + 1))]  # by UTC hour
    hourly_counts: Annotated[np.ndarray, ("u1", (DAY_H, WIND + 1))]
    night_moments: Annotated[np.ndarray, ("f4", RESIDUAL_BY_DEW + 1)]
    resolution_c: Float32  # the thermometer's, estimated as the 10 % quantile of its nonzero hourly changes
    night_count: UInt16


@kernel
def get_hourly_mean(climatology: Climatology, utc_hour: int, statistic: int) -> np.float32:
    """Return NaN if `statistic` has no sample at `utc_hour`."""
    is_known = climatology.hourly_counts[utc_hour, statistic] > 0
    return climatology.hourly_means[utc_hour, statistic] if is_known else np.float32(math.nan)


@kernel
def compute_past_drop_c(history: History, horizon_h: int) -> float:
    """Return the drop within `horizon_h` that followed this hour yesterday."""
    min_c = history.air_c[DAY_H - 1]
    for lag in range(DAY_H - horizon_h, DAY_H - 1):
        min_c = min(min_c, history.air_c[lag])
    return history.air_c[DAY_H] - min_c


@kernel
def _update_hourly_means(climatology: Climatology, history: History, hour: int) -> None:
    air, means, counts = history.air_c, climatology.hourly_means[hour], climatology.hourly_counts[hour]
    drop_7h_c = compute_past_drop_c(history, 7)
    samples = (
        *(compute_past_drop_c(history, 3), drop_7h_c, compute_past_drop_c(history, 14)),
        abs(drop_7h_c - get_hourly_mean(climatology, hour, DROP_7H)),
        *(abs(air[0] - air[1] - (air[1] - air[2])), history.max_c - air[0]),
        *(air[0] - history.dew_c[0], history.wind_ms[0]),
    )
    for index in range(len(samples)):
        if not math.isnan(samples[index]):
            counts[index] = min(counts[index] + 1, HOURLY_WINDOW_DAYS)
            means[index] += (samples[index] - means[index]) / np.float32(counts[index])


@kernel
def _update_night_moments(climatology: Climatology, history: History, hour: int) -> None:
    air, cycle, moments = history.air_c, history.diurnal_change_c, climatology.night_moments
    residual, previous = air[0] - air[1] - cycle[hour], air[1] - air[2] - cycle[hour - 1]
    wind_change = np.sqrt(history.wind_ms[0]) - np.sqrt(history.wind_ms[1])
    dew_change = history.dew_c[0] - history.dew_c[1]
    samples = (
        *(residual * residual, residual * previous),
        *(wind_change * wind_change, residual * wind_change, dew_change * dew_change, residual * dew_change),
    )
    climatology.night_count = min(climatology.night_count + 1, NIGHT_WINDOW_H)
    rate = np.float32(1 / climatology.night_count)
    for index in range(len(samples)):
        if not math.isnan(samples[index]):
            moments[index] += rate * (samples[index] - moments[index])


@kernel
def _update_resolution(climatology: Climatology, change_c: float) -> None:
    """Take one step of stochastic gradient descent on the pinball loss."""
    if change_c > RESOLUTION_STEP_C:
        step_c = RESOLUTION_STEP_C * (1 if change_c > climatology.resolution_c else -9)
        climatology.resolution_c = min(climatology.resolution_c + step_c, MAX_RESOLUTION_C)


@kernel
def update_climatology(climatology: Climatology, history: History) -> None:
    """Add the latest sample of `history`, once that spans a day."""
    if history.ewma_counts[AIR_1D] >= DAY_H:
        hour, cycle = get_utc_hour(history), history.diurnal_change_c
        _update_hourly_means(climatology, history, hour)
        _update_resolution(climatology, abs(history.air_c[0] - history.air_c[1]))
        if cycle[hour] < 0 and cycle[hour - 3] < 0:  # night, by a definition that needs no location
            _update_night_moments(climatology, history, hour)
