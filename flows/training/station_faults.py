"""A random family of faults for each channel of a station. Most are a distortion, scaled by a course over time."""

from typing import NamedTuple

import numpy as np

from ...detectors.checks.station.records import (
    AIR,
    AMPLIFIED,
    DAMPED,
    DIRECTION,
    ERRATIC,
    HIGH,
    HUMIDITY,
    LOW,
    PRESSURE,
    RAIN,
    SOLAR,
    WIND,
)
from .faults import apply_low_pass, sample_course, sample_log_uniform

# By channel: the relative frequency of each kind, and the smallest error that matters. That of rain is cumulative.
FAULT_WEIGHTS = (
    {"offset": 38, "drift": 5, "indoors": 16, "damping": 8, "lag": 7, "sun": 12,
     "gain": 4, "clip": 3, "noise": 5, "stuck": 2},
    {"offset": 26, "drift": 8, "gain": 24, "saturation": 22, "damping": 5, "lag": 4, "clip": 5, "noise": 4, "stuck": 2},
    {"gain": 66, "shade": 14, "clip": 7, "offset": 5, "lag": 2, "noise": 2, "stuck": 4},
    {"bearing": 42, "gain": 26, "threshold": 10, "offset": 6, "clip": 5, "dropout": 5, "stuck": 6},
    {"blocked": 42, "gain": 8, "drip": 10, "phantom": 40},
    {"offset": 45, "damping": 20, "sector": 12, "noise": 8, "stuck": 15},
    {"offset": 50, "drift": 20, "damping": 5, "gain": 5, "sun": 8, "noise": 8, "stuck": 4},
)  # fmt: skip
MIN_ERRORS = (3.0, 10.0, 70.0, 0.8, 15.0, 30.0, 4.0)
OFFSETS = ((3.5, 12), (12, 48), (40, 150), (1.2, 4), (0, 0), (45, 180), (4.5, 24))  # by channel, as is `NOISE`
NOISE = ((1.3, 5), (7, 20), (60, 200), (0, 0), (0, 0), (60, 200), (1, 5))
LIMITS = ((-55, 60), (1, 100), (-20, 1700), (0, 75), (0, 500), (0, 360), (500, 1090))
RULE_KINDS = ("noise", "stuck")  # a rule reports these first if it can


class StationFault(NamedTuple):
    values: np.ndarray  # from the onset on
    kind: str
    symptom: int
    duration_h: float  # until it has its full size


def smooth_series(values: np.ndarray, span_h: float) -> np.ndarray:
    apply_low_pass(smoothed := values.copy(), span_h)
    return smoothed


def estimate_sunshine(station: np.ndarray) -> np.ndarray:
    """Return a figure from 0 to about 1, from the radiation, or else from the temperature's daily wave."""
    if np.isfinite(station[SOLAR]).mean() > 0.3:
        return np.nan_to_num(station[SOLAR]).clip(0) / 800
    return np.nan_to_num(station[AIR] - smooth_series(station[AIR], 16)).clip(0, 7) / 6


def move_indoors(rng: np.random.Generator, values: np.ndarray, channel: int) -> np.ndarray:
    """Return what a thermometer or hygrometer would read in a building."""
    level, scale = (rng.uniform(14, 24), 1) if channel == AIR else (rng.uniform(30, 65), 3)
    leakage = smooth_series(values, sample_log_uniform(rng, 1, 12)) - np.nanmean(values[:48])
    cycle = rng.uniform(0, 1.2) * np.sin(np.arange(len(values)) * np.pi / 12 + rng.uniform(0, 7)) * rng.integers(2)
    return (
        level + rng.uniform(0.02, 0.25) * leakage + scale * (cycle + rng.normal(0, rng.uniform(0, 0.15), len(values)))
    )


def _distort_rain(rng: np.random.Generator, kind: str, station: np.ndarray) -> tuple[np.ndarray, int]:
    values, count = station[RAIN], station.shape[1]
    match kind:
        case "blocked":
            return values * (rng.random(count) < rng.choice((0, 0.05), p=(0.8, 0.2))) * 0.1, LOW
        case "gain":
            return values * rng.uniform(0.03, 0.25), LOW
        case "drip":  # a partly blocked funnel fills, and drains slowly
            return np.minimum(smooth_series(values, sample_log_uniform(rng, 15, 120)), rng.uniform(0.05, 0.4)), DAMPED
    probability = np.full(count, sample_log_uniform(rng, 0.06, 0.5))
    if rng.random() < 0.4:  # wind shakes the mast, or a sprinkler reaches the funnel
        driver = np.nan_to_num(station[WIND]) if rng.random() < 0.7 else estimate_sunshine(station)
        probability = (driver > np.quantile(driver, 1 - probability[0])) * rng.uniform(0.5, 1)
    return values + (rng.random(count) < probability) * rng.integers(1, rng.integers(3, 14), count) * 0.2, HIGH


def _distort_series(rng: np.random.Generator, kind: str, channel: int, station: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the channel's values with the fault at its full size, and its symptom."""
    values, count = station[channel], station.shape[1]
    sign = 1 if channel in (SOLAR, WIND) or rng.random() < (0.25 if channel == HUMIDITY else 0.5) else -1
    center = np.nanmean(values[:48]) if rng.random() < 0.5 else smooth_series(values, 100)
    match kind:
        case "offset" | "drift":
            size = rng.uniform(*OFFSETS[channel]) * (1.7 if kind == "drift" and channel != HUMIDITY else 1)
            return values + sign * size, HIGH if sign > 0 or channel == DIRECTION else LOW
        case "gain" if channel in (AIR, PRESSURE):
            return center + (values - center) * rng.uniform(1.7, 3), AMPLIFIED
        case "gain" if rng.random() < 0.18:
            return values * (rng.uniform(1.6, 3.6) if channel == WIND else rng.uniform(1.2, 1.6)), HIGH
        case "gain":
            return values * {
                HUMIDITY: 1 - sample_log_uniform(rng, 0.15, 0.65),
                SOLAR: 1 - sample_log_uniform(rng, 0.18, 0.85),
            }.get(channel, rng.uniform(0.15, 0.6)), LOW
        case "saturation":
            return values + rng.uniform(17, 45), HIGH
        case "bearing":
            return values * rng.uniform(0.35, 0.85) - rng.uniform(0.4, 1.3), LOW
        case "threshold":
            return values * (values > np.nanquantile(values, rng.uniform(0.45, 0.85))), LOW
        case "dropout":
            return values * np.repeat(rng.random(count) > rng.uniform(0.3, 0.7), rng.integers(1, 8))[:count], LOW
        case "indoors":
            return move_indoors(rng, values, channel), DAMPED
        case "damping" | "sector" if channel == DIRECTION:
            factor = rng.uniform(0.01, 0.15) if kind == "damping" else rng.uniform(0.2, 0.5)
            return rng.uniform(0, 360) + factor * values, DAMPED
        case "damping":
            return center + (values - center) * rng.uniform(0.05, 0.45), DAMPED
        case "lag":
            return smooth_series(values, sample_log_uniform(rng, 4, 24)), DAMPED
        case "clip" if channel == AIR and sign < 0:
            return np.maximum(values, np.nanquantile(values, rng.uniform(0.3, 0.6))), DAMPED
        case "clip":
            return np.minimum(values, np.nanquantile(values, 0.97) * rng.uniform(0.4, 0.8)), LOW
        case "sun":  # a broken radiation shield, which wind ventilates
            ventilation = 1 + rng.uniform(0, 0.2) * np.nan_to_num(station[WIND])
            return values + rng.uniform(4, 12) * estimate_sunshine(station) / ventilation, AMPLIFIED
        case "shade":
            noon = np.nan_to_num(values[: count // 24 * 24]).reshape(-1, 24).sum(0).argmax()
            is_shaded = np.abs((np.arange(count) - noon - rng.uniform(-4, 4) + 12) % 24 - 12) < rng.uniform(1.2, 3.5)
            return values * np.where(is_shaded, rng.uniform(0.1, 0.5), 1), ERRATIC
        case "noise":
            return values + rng.normal(0, rng.uniform(*NOISE[channel]), count), ERRATIC
    return values * 0 + (0 if channel in (SOLAR, WIND) and rng.random() < 0.7 else values[0]), DAMPED


def sample_fault(rng: np.random.Generator, channel: int, station: np.ndarray) -> StationFault:
    """Distort one channel of `station`, which is by channel and hour from the onset. Its first value must be finite."""
    weights, values = FAULT_WEIGHTS[channel], station[channel]
    kind = list(weights)[rng.choice(len(weights), p=np.array(list(weights.values())) / sum(weights.values()))]
    distorted, symptom = (
        _distort_rain(rng, kind, station) if channel == RAIN else _distort_series(rng, kind, channel, station)
    )
    is_gradual = kind in ("gain", "saturation", "bearing", "sun") and rng.random() < (0.4 if channel == WIND else 0.7)
    duration_h = 1.0
    if kind == "drift" or (is_gradual and channel != RAIN):
        duration_h = sample_log_uniform(rng, 2 * 24, (14 if channel in (AIR, PRESSURE) else 40) * 24)
        distorted = values + sample_course(rng, len(values), duration_h) * (distorted - values)
    distorted = distorted % 360 if channel == DIRECTION else distorted.clip(*LIMITS[channel])
    return StationFault(distorted, kind, symptom, duration_h)
