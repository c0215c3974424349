"""The network's inputs for one block of one sensor. The engine and the training code call the same kernel.

Changing any of them requires retraining.
"""

import math

import numpy as np

from ... import kernel
from ...learned.blocks import BLOCK_H
from ...learned.network import compress_features, write_features
from ...stats.hourly import FarmView
from .changes import CHANGE_FEATURE_COUNT, write_change_features
from .records import (
    BASELINE,
    DAY_H,
    FAST,
    MAXIMUM,
    MEDIUM,
    PRESSURE,
    RAIN,
    SIGNAL_COUNT,
    SLOW,
    SOLAR,
    History,
    Signal,
    StationState,
    StationTuning,
)
from .signals import Weather, summarize_weather, write_signals
from .window import VALUES, WEIGHTS, WINDOW_H, fill_window, find_interval_h, summarize_day

FEATURE_COUNT = CHANGE_FEATURE_COUNT + 5 * SIGNAL_COUNT + 7 + 17  # then the envelope's, and the context
BLOCK_DAYS = BLOCK_H / DAY_H
EWMA_DAYS, ENVELOPE_DAYS = (0.3, 3.0, 12.0, 75.0), (6.0, 150.0)
MIN_DEVIATION, PEAK_TOLERANCE = 0.04, 0.15  # in a signal's units
MIN_RAIN_MM = 0.7  # in a day; dew and a blocked funnel's drips give less


@kernel
def _update_signal(signal: Signal, value: float, weight: float, days: float, learning_days: float) -> None:
    """The baseline follows the slow EWMA, so a fault takes weeks to affect it."""
    ewmas, weights = signal.ewmas, signal.weights
    for index in range(BASELINE + 1):
        step_days, target = (learning_days, ewmas[SLOW] * 1.0) if index == BASELINE else (days, value)
        weights[index] = weights[index] * EWMA_DAYS[index] / (EWMA_DAYS[index] + step_days) + weight * step_days
        rate = weight * step_days / (weights[index] + 1e-9)
        ewmas[index] += (target - ewmas[index]) * rate
        if index == BASELINE:
            signal.deviation += (abs(ewmas[FAST] - ewmas[SLOW]) - signal.deviation) * rate


@kernel
def _write_envelope_features(
    history: History, channel: int, peak: float, weather: Weather, days: float, is_learning: bool, features: np.ndarray
) -> None:
    """Track how long the sensor has failed to reach its usual maximum, and the weather in which it should have."""
    envelopes, low_run = history.envelopes, history.low_run
    if not math.isnan(peak):
        for index in range(2):
            decay = days / ENVELOPE_DAYS[index] * (is_learning or index == 0)
            decayed = envelopes[index] + (peak - envelopes[index]) * decay
            envelopes[index] = peak if history.age_days <= days else max(peak, decayed)
    rain_mm = weather.rain.mean * weather.rain.sample_count
    is_high = rain_mm >= MIN_RAIN_MM if channel == RAIN else peak >= envelopes[1] - PEAK_TOLERANCE
    evidence = 1.0, weather.overcast, weather.outflow, 1.0 if rain_mm >= MIN_RAIN_MM else 0.0
    for index in range(len(evidence)):
        low_run[index] = 0.0 if is_high else low_run[index] + evidence[index] * days
    levels = 3.0 * (envelopes[0] - envelopes[1]), 3.0 * (peak - envelopes[1]), envelopes[1] * 1.0
    write_features(features, 0, levels)
    write_features(features, len(levels), (low_run[0] / 7, low_run[1] * 1.0, low_run[2] * 1.0, low_run[3] * 1.0))


@kernel
def compute_features(
    farm: FarmView,
    state: StationState,
    tuning: StationTuning,
    block_number: int,
    is_learning: bool,
    window: np.ndarray,
    features: np.ndarray,
) -> bool:
    """Add a block to the sensor's history and fill `features`. Return False, and do neither, if it has no sample.

    Without `is_learning`, as while a finding is open, the baselines do not change.
    """
    history, channel, end_hour = state.history, int(tuning.channel), (block_number + 1) * BLOCK_H
    fill_window(farm, state, tuning, end_hour, window)
    block_count = 0
    for column in range(DAY_H, WINDOW_H):
        block_count += not math.isnan(window[channel, column])
    if not block_count:
        return False
    day, interval_h = summarize_day(window[channel]), find_interval_h(window[channel])
    days = min((block_number - history.block_number) * BLOCK_DAYS, 1.0) if history.age_days else BLOCK_DAYS
    if channel == PRESSURE and not history.age_days:
        history.origin = day.mean
    history.block_number, history.age_days = block_number, history.age_days + days
    weather, coverage = summarize_weather(window, end_hour, tuning.latitude), day.sample_count * interval_h / DAY_H
    counts = history.sample_counts
    counts[0] = day.sample_count
    counts[1] += (day.sample_count - counts[1]) * days / min(history.age_days, EWMA_DAYS[BASELINE])
    write_signals(window, channel, day, weather, history, days * is_learning)
    write_change_features(window, channel, history, end_hour, is_learning, features)
    # Part of a day says little about its extremes.
    day_weight = min(coverage * DAY_H / weather.sky.day_length_h if channel == SOLAR else coverage, 1.0) ** 4
    offset = CHANGE_FEATURE_COUNT
    for index in range(SIGNAL_COUNT):
        signal, value, weight = history.signals[index], window[VALUES, index], window[WEIGHTS, index] * day_weight
        if math.isfinite(value + weight):
            _update_signal(signal, value, weight, days, days * is_learning)
        is_known = math.isfinite(value + weight) and signal.weights[BASELINE] > 0
        ewmas, scale = signal.ewmas, 1 / (signal.deviation + MIN_DEVIATION)
        for level in range(BASELINE):
            features[offset + level] = (ewmas[level] - ewmas[BASELINE]) * scale if is_known else 0.0
        features[offset + 3], features[offset + 4] = ewmas[MEDIUM] * is_known, ewmas[BASELINE] * is_known
        offset += 5
    _write_envelope_features(history, channel, window[VALUES, MAXIMUM], weather, days, is_learning, features[offset:])
    year_angle, season = 2 * math.pi * end_hour / 8766, tuning.latitude / 45.0
    context = (
        min(weather.air.sample_count, 1.0),
        min(weather.humidity.sample_count, 1.0),
        min(weather.solar.sample_count, 1.0),
        min(weather.wind.sample_count, 1.0),
        min(weather.rain.sample_count, 1.0),
        (weather.air.mean - 10) / 10,
        (weather.air.maximum - weather.air.minimum - 10) / 5,
        (weather.humidity.mean - 70) / 20,
        3 * weather.clearness - 2,
        weather.rain.mean * 5,
        1 - coverage,
        math.log(interval_h),
        min(history.age_days, 120.0) / 30,
        tuning.has_dew_point * 1.0,
        math.isnan(season) * 1.0,
        season * math.sin(year_angle),
        season * math.cos(year_angle),
    )
    write_features(features, offset + 7, context)
    compress_features(features)
    return True
