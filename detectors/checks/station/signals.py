"""For each channel, the statistics of the last 24 hours that a fault would change.

Each is divided by a typical magnitude. It is NaN if it needs an absent channel, and has a weight if it needs certain
weather, such as rain. Changing any of them requires retraining.
"""

import math
from typing import NamedTuple

import numpy as np

from ... import kernel
from ...learned.blocks import BLOCK_H
from ...learned.network import write_features
from .records import AIR, DAY_H, DIRECTION, HUMIDITY, PRESSURE, RAIN, SOLAR, WIND, History
from .window import (
    VALUES,
    WEIGHTS,
    WINDOW_H,
    ClearSky,
    Summary,
    clip_value,
    compute_clear_sky,
    compute_correlation,
    compute_mean_where,
    find_interval_h,
    summarize_day,
)

UNITS = (10.0, 30.0, 300.0, 3.0, 1.0, 60.0, 10.0)  # by channel: a typical magnitude, in the standard unit
ORIGINS = (15.0, 70.0, 0.0, 0.0, 0.0, 0.0, 0.0)
CLEAR_SKY_LEVEL = 3.0  # a pyranometer's MEAN and MAXIMUM on a cloudless day
LOG_HUMIDITY_PER_C = 0.06  # the fall of ln(relative humidity) with warming, at a constant dew point
SUNSHINE_W_M2, DRY_AIR_PCT, CALM_M_S = 350.0, 75.0, 0.25
ROSE_DAYS, ROSE_FLOOR = 150.0, 0.004
SECTOR_COUNT = DAY_H  # of the wind rose


class Weather(NamedTuple):
    air: Summary
    humidity: Summary
    solar: Summary
    wind: Summary
    rain: Summary
    sky: ClearSky
    clearness: float  # the day's radiation, as a fraction of a clear day's
    overcast: float  # this and `outflow` are evidence of rain, from 0 to 1
    outflow: float


@kernel
def summarize_weather(window: np.ndarray, end_hour: int, latitude_deg: float) -> Weather:
    air, humidity, solar = summarize_day(window[AIR]), summarize_day(window[HUMIDITY]), summarize_day(window[SOLAR])
    sky = compute_clear_sky(end_hour, latitude_deg)
    # Some stations log no radiation at night, so a missing hour counts as dark.
    clearness = solar.mean * min(solar.sample_count * find_interval_h(window[SOLAR]) / DAY_H, 1.0) / sky.mean_w_m2
    cloud = 1 - clearness / 0.7 if solar.sample_count else 1 - (air.maximum - air.minimum) / 12
    overcast = clip_value(cloud, 0.0, 1.0) * clip_value((humidity.mean - 70) / 22, 0.0, 1.0)
    outflow = 0.0
    for column in range(BLOCK_H, WINDOW_H):
        cooling = clip_value((window[AIR, column - 1] - window[AIR, column] - 2) / 3, 0.0, 1.0)
        evidence = cooling * clip_value((window[HUMIDITY, column] - 70) / 20, 0.0, 1.0)
        outflow = evidence if evidence > outflow else outflow
    wind, rain = summarize_day(window[WIND]), summarize_day(window[RAIN])
    return Weather(air, humidity, solar, wind, rain, sky, clearness, overcast if overcast > 0 else 0.0, outflow)


@kernel
def _compute_direction_signals(window: np.ndarray, history: History, learning_days: float) -> tuple[float, ...]:
    """Compare the day's directions with the wind rose, as it is and turned by each multiple of 45°. Update the rose."""
    rose, log_rose, counts = history.profiles[0], window[VALUES], window[WEIGHTS]
    east = north = count = turning = 0.0
    previous, rate = math.nan, learning_days / min(history.age_days, ROSE_DAYS)
    for sector in range(SECTOR_COUNT):
        log_rose[sector], counts[sector] = math.log(SECTOR_COUNT * (rose[sector] + ROSE_FLOOR)), 0.0
    for column in range(BLOCK_H, WINDOW_H):
        direction = window[DIRECTION, column]
        if not (math.isnan(direction) or window[WIND, column] <= CALM_M_S):
            turning += abs((direction - previous + 180) % 360 - 180) if count else 0.0
            east, north = east + math.sin(math.radians(direction)), north + math.cos(math.radians(direction))
            counts[int(direction * SECTOR_COUNT / 360) % SECTOR_COUNT] += 1
            count, previous = count + 1, direction
    fits = window[PRESSURE]  # unused by a vane
    for turn in range(8):
        fits[turn] = 0.0
        for sector in range(SECTOR_COUNT):
            fits[turn] += counts[sector] * log_rose[(sector + turn * SECTOR_COUNT // 8) % SECTOR_COUNT] / count
    for sector in range(SECTOR_COUNT if count else 0):
        smoothed = 2 * counts[sector] + counts[(sector + 1) % SECTOR_COUNT] + counts[(sector - 1) % SECTOR_COUNT]
        rose[sector] += (smoothed / (4 * count) - rose[sector]) * rate
    roughness, spread = turning / (count - 1) / UNITS[DIRECTION], 1 - math.hypot(east, north) / count
    return (
        fits[0], math.log(spread + 0.005) / 2, spread, roughness, math.log(roughness + 0.02) / 2,
        fits[1] - fits[0], fits[2] - fits[0], fits[3] - fits[0], fits[4] - fits[0],
        fits[5] - fits[0], fits[6] - fits[0], fits[7] - fits[0],
    )  # fmt: skip


@kernel
def write_signals(
    window: np.ndarray, channel: int, day: Summary, weather: Weather, history: History, learning_days: float
) -> None:
    """Fill the first 12 of `window[VALUES]`, and all of `window[WEIGHTS]`."""
    air, humidity, solar, _, _, sky, clearness, overcast, outflow = weather
    unit, origin, span = UNITS[channel], ORIGINS[channel] + history.origin, day.maximum - day.minimum
    mean, maximum, roughness = (day.mean - origin) / unit, (day.maximum - origin) / unit, 5 * day.roughness / unit
    reversal = day.roughness * day.sample_count / (2 * span + 0.02 * unit) - 1  # 0 for a single daily wave
    air_span, log_span = (air.maximum - air.minimum) / UNITS[AIR], math.log(span / unit + 0.03)
    implied_c = humidity.deviation / (humidity.mean + 3) / LOG_HUMIDITY_PER_C
    coupling = math.log((air.deviation + 0.3) / (implied_c + 0.3))
    mirroring = compute_correlation(window[AIR], air, window[HUMIDITY], humidity)
    weights = (1.0, 1.0, 1.0, 1.0, 1.0)  # of signals 4 to 8
    if channel == AIR:
        heating = math.log((span + 1) / (clearness * sky.mean_w_m2 / 25 + 2.5))
        timing = compute_correlation(window[AIR], air, window[SOLAR], solar)
        extra = log_span, reversal, coupling, mirroring, heating, timing, humidity.mean / 30 - 2, clearness
    elif channel == HUMIDITY:
        in_rain, wet_count = compute_mean_where(window[HUMIDITY], window[RAIN], 0.3, math.inf)
        in_sun, sunny_count = compute_mean_where(window[HUMIDITY], window[SOLAR], SUNSHINE_W_M2, math.inf)
        plateau = (
            compute_mean_where(window[HUMIDITY], window[HUMIDITY], day.maximum - 1, math.inf)[1] / day.sample_count
        )
        at_dawn = math.log(day.minimum / 100 + 0.03) + LOG_HUMIDITY_PER_C * UNITS[AIR] * air_span
        cloud = clip_value(1 - clearness / 0.6, 0.0, 1.0) if solar.sample_count else clip_value(1 - air_span, 0.0, 1.0)
        extra = in_rain / 15 - 6, in_sun / 30 - 2, maximum, plateau, coupling, mirroring, at_dawn, air_span
        weights = min(wet_count, 4.0) / 4, sunny_count / 6, cloud, 1.0, 1.0
    elif channel == SOLAR:
        mean, maximum = CLEAR_SKY_LEVEL * clearness, CLEAR_SKY_LEVEL * day.maximum / sky.noon_w_m2
        lit_h = compute_mean_where(window[SOLAR], window[SOLAR], 10.0, math.inf)[1] * find_interval_h(window[SOLAR])
        shape = clearness / (maximum / CLEAR_SKY_LEVEL + 0.02)  # 1 on a cloudless day, at any gain
        is_smooth = math.exp(-8 * abs(reversal)) * clip_value((shape - 0.7) / 0.2, 0.0, 1.0) + 0.003
        dryness = clip_value(air_span - 0.4, 0.02, 1.0) ** 2
        extra = (
            maximum, maximum, mean, shape, reversal, (lit_h - sky.day_length_h) / 2,
            clip_value(day.minimum, -30.0, 60.0) / 20, humidity.minimum / 30 - 2,
        )  # fmt: skip
        weights = is_smooth, dryness, dryness, 1.0, 1.0
    elif channel == WIND:
        calm = compute_mean_where(window[WIND], window[WIND], -math.inf, CALM_M_S)[1] / day.sample_count
        gustiness, in_sun = day.deviation / (day.mean + 0.2), clip_value(clearness, 0.0, 1.0)
        log_mean, log_maximum = math.log(abs(mean) + 0.05), math.log(abs(maximum) + 0.1)
        extra = log_maximum, log_mean, day.minimum, 3 * calm, day.repeat_fraction, gustiness, log_maximum, air_span
        weights = in_sun, 1.0, 1.0, 1.0, 1.0
    elif channel == RAIN:
        in_rain = compute_mean_where(window[HUMIDITY], window[RAIN], 0.0, math.inf)[0]
        sun_in_rain = compute_mean_where(window[SOLAR], window[RAIN], 0.0, math.inf)[0] / 150
        intensity, wet_count = compute_mean_where(window[RAIN], window[RAIN], 0.0, math.inf)
        in_dry_air = compute_mean_where(window[RAIN], window[HUMIDITY], 0.0, DRY_AIR_PCT)[0]
        amount, wetness = math.sqrt(abs(day.mean) * DAY_H) / 2, min(wet_count, 3.0) / 3
        mean, maximum, span = day.mean * DAY_H / find_interval_h(window[RAIN]) / 10, amount, wet_count / 4
        roughness, flicker = math.sqrt(day.roughness), day.roughness / (abs(day.mean) + 1e-3)
        extra = (
            in_rain / 15 - 6, sun_in_rain, math.log(intensity + 0.1), amount, amount,
            3 * math.sqrt(abs(in_dry_air)), flicker, 3 * (overcast + outflow),
        )  # fmt: skip
        weights = wetness, wetness, wetness, overcast, outflow
    else:
        extra = log_span, reversal, math.log(roughness + 0.01), day.repeat_fraction, 0.0, 0.0, 0.0, 0.0
    write_features(window[VALUES], write_features(window[VALUES], 0, (mean, maximum, span / unit, roughness)), extra)
    if channel == DIRECTION:
        write_features(window[VALUES], 0, _compute_direction_signals(window, history, learning_days))
    for index in range(WINDOW_H):
        window[WEIGHTS, index] = weights[index - 4] if 4 <= index < 4 + len(weights) else 1.0
