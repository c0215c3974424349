"""A station's latest hourly values, with a row for each channel, and statistics of their last 24 hours."""

import math
from typing import NamedTuple

import numpy as np

from ....pipeline.formulas import compute_day_of_year, compute_declination_rad, compute_saturation_pressure_kpa
from ... import HOUR_S, kernel
from ...learned.blocks import BLOCK_H, MAX_MAGNITUDE
from ...stats.hourly import FarmView, get_hourly_value, locate_state
from .records import AIR, CHANNEL_COUNT, DAY_H, HUMIDITY, REFERENCE_COUNT, StationState, StationTuning

WINDOW_H = DAY_H + BLOCK_H  # the last block, and the same hours of the day before
VALUES, WEIGHTS = CHANNEL_COUNT, CHANNEL_COUNT + 1  # further rows of the window, indexed by signal
MAX_DERIVED_HUMIDITY_PCT = 130.0  # above 100, so that a dew point over the air temperature stays visible
MIN_SUN_SINE = 0.1


class Summary(NamedTuple):
    """Statistics of one channel. All but `sample_count` are NaN if it has no samples."""

    sample_count: float
    mean: float
    minimum: float
    maximum: float
    deviation: float
    roughness: float  # the mean absolute change between samples
    repeat_fraction: float


class ClearSky(NamedTuple):
    noon_w_m2: float
    mean_w_m2: float
    day_length_h: float


def allocate_window() -> np.ndarray:
    return np.zeros((WEIGHTS + 1, WINDOW_H))


@kernel
def clip_value(value: float, minimum: float, maximum: float) -> float:
    """Unlike `min` and `max`, this preserves NaN."""
    return minimum if value < minimum else maximum if value > maximum else value


@kernel
def fill_window(farm: FarmView, state: StationState, tuning: StationTuning, end_hour: int, window: np.ndarray) -> None:
    """Copy the hours before `end_hour`. The row of a reference that is absent or has an open finding is NaN."""
    for channel in range(CHANNEL_COUNT):
        position = tuning.references[channel] if channel < REFERENCE_COUNT else -1
        index = locate_state(farm, position)
        is_usable = channel == tuning.channel or (index >= 0 and not farm.watches[farm.first_slot + position].open_mask)
        hours = farm.states[index].hours if index >= 0 else state.hours
        for column in range(WINDOW_H):
            value = get_hourly_value(hours, end_hour - WINDOW_H + column) if is_usable else math.nan
            window[channel, column] = clip_value(value, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    for column in range(WINDOW_H if tuning.has_dew_point else 0):
        vapour_kpa = compute_saturation_pressure_kpa(window[HUMIDITY, column])
        humidity_pct = 100 * vapour_kpa / compute_saturation_pressure_kpa(window[AIR, column])
        window[HUMIDITY, column] = clip_value(humidity_pct, 0.0, MAX_DERIVED_HUMIDITY_PCT)


@kernel
def summarize_day(row: np.ndarray) -> Summary:
    count = total = squares = variation = repeat_count = 0.0
    minimum, maximum, previous = math.inf, -math.inf, math.nan
    for column in range(BLOCK_H, WINDOW_H):
        value = row[column]
        if not math.isnan(value):
            variation += abs(value - previous) if count else 0.0
            repeat_count += value == previous
            count, total, squares, previous = count + 1, total + value, squares + value * value, value
            minimum, maximum = min(minimum, value), max(maximum, value)
    if count == 0:
        return Summary(0.0, math.nan, math.nan, math.nan, math.nan, math.nan, math.nan)
    mean, change_count = total / count, max(count - 1, 1.0)
    deviation = math.sqrt(max(squares / count - mean * mean, 0.0))
    return Summary(count, mean, minimum, maximum, deviation, variation / change_count, repeat_count / change_count)


@kernel
def compute_correlation(row: np.ndarray, summary: Summary, other_row: np.ndarray, other: Summary) -> float:
    total = count = 0.0
    for column in range(BLOCK_H, WINDOW_H):
        product = (row[column] - summary.mean) * (other_row[column] - other.mean)
        if not math.isnan(product):
            total, count = total + product, count + 1
    return clip_value(total / count / (summary.deviation * other.deviation + 1e-3), -1.0, 1.0)


@kernel
def compute_mean_where(
    row: np.ndarray, condition_row: np.ndarray, minimum: float, maximum: float
) -> tuple[float, float]:
    """Return the mean of `row` in the hours when `condition_row` is in (`minimum`, `maximum`], and their count.

    The mean is NaN if the rows share no hour, and 0 if no shared hour meets the condition.
    """
    total = count = shared_count = 0.0
    for column in range(BLOCK_H, WINDOW_H):
        if not math.isnan(row[column] + condition_row[column]):
            shared_count += 1
            if minimum < condition_row[column] <= maximum:
                total, count = total + row[column], count + 1
    return total / max(count, 1.0) if shared_count else math.nan, count


@kernel
def find_interval_h(row: np.ndarray) -> float:
    """Return the smallest spacing of the samples, up to a day."""
    interval_h, previous = DAY_H, -DAY_H
    for column in range(WINDOW_H):
        if not math.isnan(row[column]):
            interval_h, previous = min(interval_h, column - previous), column
    return float(interval_h)


@kernel
def compute_clear_sky(hour: int, latitude_deg: float) -> ClearSky:
    """Return the day's clear-sky radiation, from Haurwitz's model at noon. An unknown latitude counts as the equator.

    Daily figures need neither the longitude nor a correct clock.
    """
    latitude = 0.0 if math.isnan(latitude_deg) else math.radians(latitude_deg)
    declination = compute_declination_rad(compute_day_of_year(hour * HOUR_S))
    offset, amplitude = math.sin(latitude) * math.sin(declination), math.cos(latitude) * math.cos(declination)
    sunset_angle = math.acos(clip_value(-offset / amplitude, -1.0, 1.0))
    noon_sine = max(offset + amplitude, MIN_SUN_SINE)
    mean_sine = max((sunset_angle * offset + amplitude * math.sin(sunset_angle)) / math.pi, MIN_SUN_SINE / 10)
    beam_w_m2 = 1098 * math.exp(-0.057 / noon_sine)
    return ClearSky(beam_w_m2 * noon_sine, beam_w_m2 * mean_sine, DAY_H * sunset_angle / math.pi)
