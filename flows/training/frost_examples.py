"""Training examples for the frost model: augmented station records, replayed through the detector's own features."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from ...detectors.checks.frost.climatology import update_climatology
from ...detectors.checks.frost.features import FEATURE_COUNT, resolve_longitude_deg, write_features
from ...detectors.checks.frost.history import DAY_H, count_elapsed_hours, update_history
from ...detectors.checks.frost.model import HORIZONS_H
from ...detectors.checks.frost.outlook import MILD_MARGIN_C
from ...detectors.checks.frost.sun import NIGHT_END_H, NIGHT_START_H, ROLLOVER_H, update_sun
from ...detectors.checks.frost.thermometer import AUXILIARY_TTL_S, THERMOMETER, Thermometer
from ...pipeline.formulas import compute_solar_hour
from ...pipeline.kernels import kernel
from ...pipeline.model.times import HOUR_S
from ...pipeline.structs import Records
from .frost_stations import Station

# An hour is sampled less often if the previous 24 h stayed above COOL_C, if the air is already below FROZEN_C, or if
# it is too early or late to warn.
FROZEN_C, FROZEN_WEIGHT = -2.0, 0.4
COOL_C, COOL_WEIGHT, MILD_WEIGHT = 8.0, 0.3, 0.05
WARNING_HOURS, OFF_HOUR_WEIGHT = (13, 30), 0.4  # solar time, continued past midnight

# Data augmentation. Each segment of a record becomes another plausible site, or a less well equipped one.
SEGMENT_LENGTHS_H, SEGMENT_PROBABILITIES = (100, 500, 6000), (0.5, 0.15, 0.35)
INTERVALS_H, INTERVAL_PROBABILITIES = (1, 2, 3, 7, 23), (0.92, 0.015, 0.03, 0.015, 0.02)
NO_HUMIDITY_PROBABILITY, NO_WIND_PROBABILITY = 0.1, 0.12
TIME_ZONE_ONLY_PROBABILITY, NO_LOCATION_PROBABILITY = 0.05, 0.05
# Standard deviations. Those of a scale are in log units.
AIR_SCALE_STD, AIR_OFFSET_STD_C, DEPRESSION_SCALE_STD, WIND_SCALE_STD = 0.14, 1.0, 0.15, 0.4
LATITUDE_STD_DEG, LONGITUDE_STD_DEG = 2.0, 4.0


class Examples(NamedTuple):
    features: np.ndarray  # float16
    drops_c: np.ndarray  # by horizon


def _compute_night_hours(station: Station) -> np.ndarray:
    """Return each row's solar time, from ROLLOVER_H to ROLLOVER_H + 24."""
    times_s = (station.first_hour + np.arange(len(station.values))) * HOUR_S
    return (compute_solar_hour(times_s, station.longitude) - ROLLOVER_H) % DAY_H + ROLLOVER_H


def compute_true_drops_c(station: Station) -> np.ndarray:
    """Return the target drop per row and horizon. It is not finite if more than one of the night's hours is missing."""
    air_c, lead = station.values[:, 0], np.arange(1, DAY_H + 2)
    future_h = _compute_night_hours(station)[:, None] + lead
    is_night = (future_h >= NIGHT_START_H) & (future_h < NIGHT_END_H + DAY_H)
    padded_c = np.append(air_c[1:], np.full(len(lead), np.nan))
    future_c = np.where(is_night, np.lib.stride_tricks.sliding_window_view(padded_c, len(lead)), np.inf)
    end_indices = np.maximum(np.array(HORIZONS_H, int) - 1, is_night.argmax(axis=1)[:, None])
    drops_c = air_c[:, None] - np.take_along_axis(np.fmin.accumulate(future_c, axis=1), end_indices, axis=1)
    return np.where(np.isnan(future_c).sum(axis=1, keepdims=True) <= 1, drops_c, np.nan)


@kernel
def replay_features(
    states: Records[Thermometer], rows: np.ndarray, location: tuple[float, float], indices: np.ndarray, out: np.ndarray
) -> None:
    """Replay `rows` of time, air, dew point and wind, and write the features of those at the ascending `indices`."""
    state, count = states[0], 0
    history = state.history
    for index in range(len(rows)):
        time_s = rows[index, 0]
        hour_count = count_elapsed_hours(history, time_s, HOUR_S)
        update_history(history, time_s, hour_count, rows[index, 1], rows[index, 2], rows[index, 3])
        update_climatology(state.climatology, history)
        if count < len(indices) and indices[count] == index:
            update_sun(state.sun, time_s, location[0])
            hour = compute_solar_hour(time_s, resolve_longitude_deg(history, location[1]))
            write_features(history, state.climatology, state.sun, hour, out[count])
            count += 1


def build_rows(station: Station) -> np.ndarray:
    """Return the rows for `replay_features`, with humidity and wind held as the detector holds them."""
    held = pl.DataFrame(station.values[:, 1:], orient="row").fill_nan(None)
    held = held.fill_null(strategy="forward", limit=int(AUXILIARY_TTL_S // HOUR_S)).to_numpy()
    times_s, air_c = (station.first_hour + np.arange(len(held))) * float(HOUR_S), station.values[:, 0]
    return np.column_stack([times_s, air_c, np.minimum(held[:, 0], air_c), np.maximum(held[:, 1], 0)])


def _compute_weights(station: Station) -> np.ndarray:
    min_c = pl.Series(station.values[:, 0], nan_to_null=True).rolling_min(DAY_H, min_samples=1).to_numpy()
    night_h = _compute_night_hours(station)
    weights = np.select([min_c < COOL_C, min_c < MILD_MARGIN_C], [1.0, COOL_WEIGHT], MILD_WEIGHT)
    weights[station.values[:, 0] < FROZEN_C] *= FROZEN_WEIGHT
    return weights * np.where((night_h >= WARNING_HOURS[0]) & (night_h < WARNING_HOURS[1]), 1.0, OFF_HOUR_WEIGHT)


def _sample_location(rng: np.random.Generator, station: Station) -> tuple[float, float]:
    draw, longitude = rng.random(), station.longitude + rng.normal(0, LONGITUDE_STD_DEG)
    if draw < NO_LOCATION_PROBABILITY:
        return math.nan, math.nan
    if draw < NO_LOCATION_PROBABILITY + TIME_ZONE_ONLY_PROBABILITY:
        return math.nan, math.ceil(longitude / 15) * 15.0
    return station.latitude + rng.normal(0, LATITUDE_STD_DEG), longitude


def _sample_augmentation(rng: np.random.Generator, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return randomly rescaled `rows`, which may lack humidity or wind, and the scale of the air temperature."""
    air_scale, depression_scale, wind_scale = rng.lognormal(0, (AIR_SCALE_STD, DEPRESSION_SCALE_STD, WIND_SCALE_STD))
    has_humidity = rng.random() > NO_HUMIDITY_PROBABILITY
    has_wind = rng.random() > (NO_WIND_PROBABILITY if has_humidity else 1 - NO_WIND_PROBABILITY)
    times_s, air_c, dew_c, wind_ms = rows.T
    depression_c = (air_c - dew_c) * air_scale * (depression_scale if has_humidity else math.nan)
    air_c = air_c * air_scale + rng.normal(0, AIR_OFFSET_STD_C)
    wind_ms = wind_ms * (wind_scale if has_wind else math.nan)
    return np.column_stack([times_s, air_c, air_c - depression_c, wind_ms]), air_scale


def generate_examples(station: Station, copy_count: int, rng: np.random.Generator) -> Examples:
    """Return examples from `copy_count` augmented copies of the record. Each segment starts from empty state."""
    rows, drops_c, segments = build_rows(station), compute_true_drops_c(station), []
    weights = _compute_weights(station) * np.isfinite(drops_c).all(axis=1)
    for _ in range(copy_count):
        start = 0
        while start < len(rows):
            end = start + int(rng.choice(SEGMENT_LENGTHS_H, p=SEGMENT_PROBABILITIES) * rng.uniform(0.5, 1.5))
            interval_h = rng.choice(INTERVALS_H, p=INTERVAL_PROBABILITIES)
            hours = np.arange(start, min(end, len(rows)), interval_h)
            hours, start = hours[~np.isnan(rows[hours, 1])], end
            indices = np.flatnonzero(rng.random(len(hours)) < weights[hours] * interval_h)
            augmented, air_scale = _sample_augmentation(rng, rows[hours])
            features = np.empty((len(indices), FEATURE_COUNT), np.float32)
            replay_features(np.zeros(1, THERMOMETER), augmented, _sample_location(rng, station), indices, features)
            segments.append((features.astype(np.float16), (drops_c[hours[indices]] * air_scale).astype(np.float16)))
    return Examples(*map(np.concatenate, zip(*segments, strict=True)))
