"""Changes between hourly samples that neither the time of day nor the coupled channel explains.

Temperature and humidity are coupled: at a constant dew point, each determines the other.
"""

import math

import numpy as np

from ... import kernel
from ...learned.blocks import BLOCK_H
from ...learned.network import write_features
from .records import AIR, DAY_H, DIRECTION, HUMIDITY, RAIN, SIGNAL_COUNT, SOLAR, WIND, History
from .signals import LOG_HUMIDITY_PER_C, UNITS
from .window import VALUES, WINDOW_H, clip_value

CHANGE_FEATURE_COUNT = 14
PROFILE_DAYS, MOMENT_DAYS = 14.0, 30.0
JUMP_HALF_LIFE_H = 72.0


@kernel
def _compute_changes(window: np.ndarray, channel: int, first: int, second: int) -> tuple[float, float]:
    """Return the change between two columns, and the change that the coupled channel implies, in `UNITS`."""
    change, implied = window[channel, second] - window[channel, first], math.nan
    if channel == AIR:
        implied = math.log((window[HUMIDITY, first] + 3) / (window[HUMIDITY, second] + 3)) / LOG_HUMIDITY_PER_C
    elif channel == HUMIDITY:
        humidity_pct = (window[HUMIDITY, first] + window[HUMIDITY, second]) / 2
        implied = (window[AIR, first] - window[AIR, second]) * LOG_HUMIDITY_PER_C * humidity_pct
    elif channel == DIRECTION:
        change = (change + 180) % 360 - 180
    return change / UNITS[channel], clip_value(implied / UNITS[channel], -10.0, 10.0)


@kernel
def write_change_features(
    window: np.ndarray, channel: int, history: History, end_hour: int, is_learning: bool, features: np.ndarray
) -> None:
    """Describe the last block's largest unexplained change, and write the last two signals: the gain and the delay of
    the daily cycle against the usual one.
    """
    profiles, moments, has_profile = history.profiles, history.moments, channel != DIRECTION
    slope, scale = clip_value(moments[0] / (moments[1] + 1e-6), 0.0, 1.5), moments[2] + 0.004
    profile_rate = is_learning * has_profile / min(history.age_days + 1, PROFILE_DAYS)
    moment_rate = is_learning / min(history.age_days, MOMENT_DAYS) / DAY_H
    jump = before = after = total = last = jump_change = jump_implied = jump_anomaly = jump_excess = 0.0
    gain = delay = norm = daily_change = daily_implied = count = 0.0
    previous, jump_column, jump_previous = -DAY_H, WINDOW_H - 1, WINDOW_H - 1
    for column in range(WINDOW_H):
        if math.isnan(window[channel, column]):
            continue
        first, previous, hour = previous, column, (end_hour - WINDOW_H + column) % DAY_H
        if column >= DAY_H and not math.isnan(window[channel, column - DAY_H]):
            change, implied = _compute_changes(window, channel, column - DAY_H, column)
            daily_change, daily_implied, count = daily_change + change, daily_implied + implied, count + 1
        if column < BLOCK_H or column - first > BLOCK_H:
            continue
        usual, change = (
            profiles[0, hour] * has_profile,
            (window[channel, column] - window[channel, first]) / UNITS[channel],
        )
        gradient = (profiles[0, (hour - 2) % DAY_H] - profiles[0, (hour + 2) % DAY_H]) * has_profile
        gain, delay, norm = gain + change * usual, delay + change * gradient, norm + usual * usual
        if column < DAY_H - 1:
            continue
        change, implied = _compute_changes(window, channel, first, column)
        anomaly, implied_anomaly = change - usual, 0.0 if math.isnan(implied) else implied - profiles[1, hour]
        residual = anomaly - slope * implied_anomaly
        if column >= DAY_H:
            total, after = total + residual, after + residual
            if abs(residual) > abs(jump):
                jump, before, after, jump_column, jump_previous = residual, last, 0.0, column, first
                jump_change, jump_implied = change, implied
                jump_anomaly, jump_excess = anomaly, anomaly - implied_anomaly
            profiles[0, hour] += anomaly * profile_rate
            profiles[1, hour] += implied_anomaly * profile_rate
            rate = min(moment_rate * (column - first), 1.0)
            moments[0] += (anomaly * implied_anomaly - moments[0]) * rate
            moments[1] += (implied_anomaly * implied_anomaly - moments[1]) * rate
            moments[2] += (abs(residual) - moments[2]) * rate
        last = residual
    jump_hour = end_hour - WINDOW_H + jump_column
    if abs(jump) * UNITS[channel] > abs(history.jump_size) * 0.5 ** (
        (jump_hour - history.jump_hour) / JUMP_HALF_LIFE_H
    ):
        history.jump_hour, history.jump_size = jump_hour, jump * UNITS[channel]
    write_features(window[VALUES], SIGNAL_COUNT - 2, (gain / (norm + 1e-3), delay / (norm + 1e-3)))
    # A step is an actual change, changes the dew point too, and has quiet hours on both sides.
    size = min(abs(jump), abs(jump_anomaly), math.copysign(1.0, jump) * jump_excess)
    step = max(size - 0.3 * abs(before) - 0.3 * abs(after) - 2 * scale, 0.0)
    values = (
        jump / scale / 4,
        5 * jump,
        8 * step * (jump > 0),
        8 * step * (jump < 0),
        5 * jump_change,
        5 * jump_implied,
        5 * before,
        5 * after,
        5 * total,
        3 * daily_change / count,
        3 * (daily_change - daily_implied) / count,
        (window[SOLAR, jump_column] - window[SOLAR, jump_previous]) / 200,
        (window[WIND, jump_column] - window[WIND, jump_previous]) / 2,
        window[RAIN, jump_column],
    )
    write_features(features, 0, values)
