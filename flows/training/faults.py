"""A random family of calibration faults, for any hourly series: a distortion, scaled by a course over time."""

import math
from typing import NamedTuple

import numpy as np

from ...pipeline.kernels import kernel

STEP_MAX_H = 24  # an offset that develops faster than this is a step


class InjectedFault(NamedTuple):
    values: np.ndarray  # from the onset on
    kind: str
    is_step: bool
    is_damped: bool


def sample_log_uniform(rng: np.random.Generator, minimum: float, maximum: float) -> float:
    return minimum * (maximum / minimum) ** rng.random()


@kernel
def apply_low_pass(values: np.ndarray, span_h: float) -> None:
    mean = math.nan
    for hour in range(len(values)):
        if not math.isnan(values[hour]):
            values[hour] = mean = values[hour] if math.isnan(mean) else mean + (values[hour] - mean) / span_h


def sample_course(rng: np.random.Generator, hour_count: int, duration_h: float) -> np.ndarray:
    """Return a curve that rises from 0 to about 1 in `duration_h`: linear, saturating, accelerating or irregular."""
    progress = np.arange(1, hour_count + 1) / duration_h
    match rng.integers(6):
        case 0:
            return 1 - np.exp(-2 * progress)
        case 1:
            return np.minimum(progress, 1) ** rng.uniform(1, 2)
        case 2:
            rates = rng.gamma(2, 0.5, 8)
            return np.interp(progress, np.linspace(0, 1, 9), np.append(0, rates.cumsum() / rates.sum()))
        case _:
            return np.minimum(progress, 1)


def inject_fault(
    rng: np.random.Generator, values: np.ndarray, temperatures_c: np.ndarray | None, unit: float
) -> InjectedFault:
    """Distort `values`, whose first must be finite. `unit` is the smallest error that matters, in their unit."""
    count, sign, first = len(values), rng.choice((-1, 1)), values[0]
    weights = {"offset": 33, "drift": 27, "gain": 16, "damping": 15, "amplification": 2, "lag": 2, "clip": 2}
    weights |= {"thermal": 2, "wander": 3}
    weights |= {"noise": 2, "spikes": 2, "stuck": 2}  # rules report these, but a peer must not be flagged for them
    kind = str(rng.choice(list(weights), p=np.array(list(weights.values())) / sum(weights.values())))
    duration_h = 1.0 if rng.random() < 0.2 else sample_log_uniform(rng, 24, 40 * 24)
    match kind:
        case "offset":
            duration_h = 1.0 if rng.random() < 0.5 else sample_log_uniform(rng, 2, STEP_MAX_H)
            error = sign * unit * sample_log_uniform(rng, 1.25, 5)
        case "drift":
            rate_per_day = unit * sample_log_uniform(rng, *((0.07, 0.6) if rng.random() < 0.8 else (0.6, 3.5)))
            size = max(unit * rng.uniform(2.5, 12), rate_per_day * rng.uniform(2, 6))
            duration_h, error = 24 * size / rate_per_day, sign * size
        case "gain":
            error = (values - rng.uniform(0, 0.3) * first * rng.integers(2)) * sign * rng.uniform(0.15, 0.55)
        case "damping" | "amplification":  # poor contact, or a void that fills and drains
            duration_h = 1.0 if rng.random() < 0.7 else sample_log_uniform(rng, 6, 10 * 24)
            factor = rng.uniform(0.03, 0.45) if kind == "damping" else rng.uniform(1.7, 2.5)
            error = (factor - 1) * (values - first)
        case "lag":
            apply_low_pass(smoothed := values.copy(), sample_log_uniform(rng, 3 * 24, 30 * 24))
            error = smoothed - values
        case "clip":
            error = -sign * np.maximum(sign * (values - first) - unit * rng.random(), 0)
        case "thermal" if temperatures_c is not None and np.isfinite(temperatures_c[0]):
            error = sign * unit * rng.uniform(0.15, 0.5) * np.nan_to_num(temperatures_c - temperatures_c[0])
        case "noise":
            duration_h, error = 1.0, rng.normal(0, unit * sample_log_uniform(rng, 0.1, 1.5), count)
        case "spikes":
            is_spike = rng.random(count) < sample_log_uniform(rng, 0.001, 0.02)
            duration_h, error = 1.0, is_spike * rng.normal(0, 4 * unit, count)
        case "stuck":
            duration_h, error = 1.0, first - values
        case _:
            kind, knots = "wander", np.arange(0, count + 48, 48)
            error = np.interp(np.arange(count), knots, np.append(0, rng.normal(0, 0.7 * unit, len(knots) - 1).cumsum()))
    course = sample_course(rng, count, duration_h) if duration_h > 1 else 1.0
    is_step = kind in ("offset", "gain") and duration_h <= STEP_MAX_H
    return InjectedFault(values + course * error, kind, is_step, kind in ("damping", "lag", "clip", "stuck"))
