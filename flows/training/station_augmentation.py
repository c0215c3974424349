"""Random changes of a healthy station's climate, siting and logger, so that a network cannot memorize a site.

Each function changes `values`, which is by channel and hour, in place.
"""

import numpy as np

from ...detectors.checks.station.records import AIR, DIRECTION, HUMIDITY, PRESSURE, RAIN, SOLAR, WIND
from ...detectors.checks.station.signals import LOG_HUMIDITY_PER_C
from .faults import sample_log_uniform
from .station_faults import estimate_sunshine, move_indoors, smooth_series

RESOLUTIONS = (  # by channel, to choose from
    (0.01, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.56, 1.0),
    (0.1, 1.0),
    (0.1, 1.0),
    (0.01, 0.1, 0.1, 0.1, 0.45),
    (0.1, 0.2, 0.2, 0.254, 0.5),
    (1.0, 1.0, 1.0, 10.0, 22.5, 45.0),
    (0.1, 0.1, 0.1, 0.34, 1.0),
)


def _sample_season(rng: np.random.Generator, hour_count: int) -> np.ndarray:
    """Return a slow wave between -1 and 1."""
    phases = np.arange(hour_count, dtype=np.float32) * np.float32(2 * np.pi / 24 / rng.uniform(150, 365))
    return np.sin(phases + np.float32(rng.uniform(0, 7))) * np.float32(rng.random())


def add_warming(values: np.ndarray, warming_c: np.ndarray) -> None:
    """Change the temperature at a constant dew point."""
    values[AIR] += warming_c
    values[HUMIDITY] = np.minimum(values[HUMIDITY] * np.exp(-LOG_HUMIDITY_PER_C * warming_c), 100)


def vary_climate(rng: np.random.Generator, values: np.ndarray) -> None:
    count, daily_gain = values.shape[1], sample_log_uniform(rng, 0.6, 1.25)
    slow = smooth_series(values[AIR], 24)
    values[AIR] = (slow - 15) * rng.uniform(0.8, 1.3) + (values[AIR] - slow) * daily_gain + rng.uniform(6, 19)
    exponent = daily_gain * sample_log_uniform(rng, 0.75, 1.35) * (1 + 0.25 * _sample_season(rng, count))
    values[HUMIDITY] = np.minimum((values[HUMIDITY] / 100) ** exponent * rng.uniform(95, 104), 100)
    values[SOLAR] *= rng.uniform(0.85, 1.1) * (1 + 0.06 * _sample_season(rng, count))
    wind = values[WIND] * sample_log_uniform(rng, 0.5, 1.6) * (1 + 0.25 * _sample_season(rng, count))
    values[WIND] = wind * (wind > rng.choice((0, 0, 0.3, 0.5)))
    values[RAIN] *= sample_log_uniform(rng, 0.4, 1.5)
    if rng.random() < 0.5:  # an unheated gauge misses snow
        values[RAIN] *= ~(values[AIR] < 0)
    values[DIRECTION] = (values[DIRECTION] * rng.choice((-1, 1)) + rng.uniform(0, 360)) % 360
    values[PRESSURE] = (values[PRESSURE] - 950) * sample_log_uniform(rng, 0.6, 1.5) + 900


def vary_siting(rng: np.random.Generator, values: np.ndarray) -> None:
    """Sometimes put the thermometer or hygrometer in a tunnel or a building from the start, or add a wind machine."""
    count, choice = values.shape[1], rng.random()
    if choice < 0.06:
        vents = (
            1 + 0.5 * _sample_season(rng, count) + rng.uniform(0, 0.4) * np.repeat(rng.normal(size=count), 24)[:count]
        )
        add_warming(values, rng.uniform(4, 16) * estimate_sunshine(values) * vents.clip(0))
        values[AIR] = np.maximum(values[AIR] + rng.uniform(0, 3), rng.choice((-50, rng.uniform(4, 16))))  # a heater
    elif choice < 0.12:
        for channel in rng.permutation((AIR, HUMIDITY))[: rng.integers(1, 3)]:
            if np.isfinite(values[channel, :48]).any():
                setpoints = np.repeat(rng.normal(0, rng.uniform(0, 2), count), rng.integers(6, 400))[:count]
                values[channel] = move_indoors(rng, values[channel], channel) + smooth_series(setpoints, 2)
        values[HUMIDITY] = values[HUMIDITY].clip(5, 100)
    elif choice < 0.18 and np.isfinite(values[AIR]).any():
        is_running = values[AIR] < np.nanquantile(values[AIR], rng.uniform(0.01, 0.08))
        add_warming(values, is_running * rng.uniform(1.5, 5))
        values[WIND] += is_running * rng.uniform(0, 4)


def _drop_readings(rng: np.random.Generator, values: np.ndarray) -> None:
    count = values.shape[1]
    if rng.random() < 0.15:
        values[SOLAR, values[SOLAR] < 1] = np.nan
    if rng.random() < 0.04:  # an event-driven gauge
        values[RAIN, values[RAIN] == 0] = np.nan
    for _ in range(rng.poisson(0.7)):
        start, channel = rng.integers(count), slice(None) if rng.random() < 0.5 else rng.integers(len(values))
        values[channel, start : start + int(sample_log_uniform(rng, 2, 400))] = np.nan
    if rng.random() < 0.08:  # a lossy radio link
        values[:, rng.random(count) < rng.uniform(0.02, 0.35)] = np.nan
    if rng.random() < 0.07:  # a weak battery, every night
        hours = np.arange(count)
        values[:, (hours > rng.integers(count)) & ((hours + rng.integers(24)) % 24 < rng.integers(3, 20))] = np.nan


def vary_logger(rng: np.random.Generator, values: np.ndarray) -> None:
    """Average, decimate, quantize and drop readings. This follows the faults, so it cannot reveal them."""
    count, is_missing = values.shape[1], np.isnan(values)
    if rng.random() < 0.25:  # the hourly mean of faster readings spreads a step over two hours
        scalars = [AIR, HUMIDITY, WIND, PRESSURE]
        values[scalars, 1:] -= np.nan_to_num(np.diff(values[scalars])) * rng.uniform(0, 0.5)
    if rng.random() < 0.2:
        for channel, scale in ((AIR, 0.3), (HUMIDITY, 2.0), (DIRECTION, 20.0)):
            values[channel] += rng.normal(0, scale * rng.random(), count)
        values[DIRECTION] %= 360
    if rng.random() < 0.1:  # a clock that follows daylight saving time
        start = rng.integers(count)
        values[:, start:] = np.roll(values[:, start:], rng.choice((-1, 1)), axis=1)
        is_missing = np.isnan(values)
    interval_h = int(rng.choice((1, 2, 3, 4, 6, 12, 24), p=(0.85, 0.03, 0.04, 0.01, 0.03, 0.01, 0.03)))
    kept, is_mean = np.arange(rng.integers(interval_h) + interval_h, count, interval_h), rng.random() < 0.5
    for channel, row in enumerate(values):
        resolution = RESOLUTIONS[channel][rng.integers(len(RESOLUTIONS[channel]))]
        samples = row[kept]
        if channel == RAIN:  # a bucket keeps what it has not tipped
            samples = (
                np.diff(np.floor(np.nancumsum(row, dtype=float)[kept] / resolution + 1e-3), prepend=0) * resolution
            )
        elif is_mean and interval_h > 1 and channel != DIRECTION:
            samples = np.mean([row[kept - lag] for lag in range(interval_h)], axis=0)
        row[:] = np.nan
        row[kept] = samples if channel == RAIN else np.rint(samples / resolution) * resolution
    values[is_missing] = np.nan
    _drop_readings(rng, values)
