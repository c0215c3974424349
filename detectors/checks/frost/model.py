"""A multilayer perceptron for quantile regression of the air temperature's drop, at several horizons.

It is independent of the frost threshold, so one model serves all. `flows/training/frost.py` writes its weights.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ....pipeline.kernels import kernel

MODEL_FILE = Path(__file__).with_name("model.npz")

# A horizon's drop is the current air temperature minus its minimum within the horizon, cut off at the night's end.
HORIZONS_H = (1.0, 2.0, 4.0, 7.0, 10.0, 14.0, 25.0)
QUANTILES = (0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97)
WHOLE_NIGHT, MEDIAN = len(HORIZONS_H) - 1, QUANTILES.index(0.5)
_LOG_ODDS = tuple(math.log(quantile / (1 - quantile)) for quantile in QUANTILES)
_MIN_QUANTILE_STEP_C = np.float32(0.05)
_CACHE_LINE_BYTES = 64


def _copy_aligned(array: np.ndarray) -> np.ndarray:
    """Return a float32 copy that starts on a cache line, so that no SIMD load spans two lines."""
    buffer = np.empty(array.size + _CACHE_LINE_BYTES, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    aligned = buffer[start : start + array.size].reshape(array.shape)
    aligned[:] = array
    return aligned


class Model(NamedTuple):
    """Float32 arrays. Each layer has one row of weights per input, and a last row of biases."""

    scaling: np.ndarray  # a column per feature: the training data's minimum, maximum, mean and 1 / standard deviation
    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(*(_copy_aligned(arrays[name]) for name in cls._fields))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, allow_pickle=False, **self._asdict())


class Workspace(NamedTuple):
    """Preallocated buffers for one forward pass, since a kernel cannot allocate."""

    features: np.ndarray
    first: np.ndarray
    second: np.ndarray
    drops_c: np.ndarray  # indexed by horizon, then by quantile

    @classmethod
    def allocate(cls, model: Model) -> Workspace:
        return cls(*(_copy_aligned(np.zeros(table.shape[1])) for table in model))


@cache
def load_model() -> Model:
    return Model.load(MODEL_FILE)


@kernel
def standardise_features(scaling: np.ndarray, features: np.ndarray) -> None:
    """Convert `features` to z-scores in place, clipped to the training range. NaN becomes 0."""
    for index in range(len(features)):
        clipped = min(max(features[index], scaling[0, index]), scaling[1, index])
        z_score = (clipped - scaling[2, index]) * scaling[3, index]
        features[index] = np.float32(0) if math.isnan(features[index]) else z_score


@kernel
def _apply_layer(layer: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """`len(inputs)` must be a multiple of 8. Unrolling saves stores, and pairwise sums shorten the critical path."""
    for column in range(len(outputs)):
        outputs[column] = layer[len(inputs), column]
    for block in range(len(inputs) // 8):
        values, rows = inputs[8 * block :], layer[8 * block :]
        x0, x1, x2, x3 = values[0], values[1], values[2], values[3]
        x4, x5, x6, x7 = values[4], values[5], values[6], values[7]
        for column in range(len(outputs)):
            low = (x0 * rows[0, column] + x1 * rows[1, column]) + (x2 * rows[2, column] + x3 * rows[3, column])
            high = (x4 * rows[4, column] + x5 * rows[5, column]) + (x6 * rows[6, column] + x7 * rows[7, column])
            outputs[column] += low + high


@kernel
def _activate_layer(totals: np.ndarray) -> None:
    """Apply a smooth ReLU (squareplus), shifted to pass through the origin."""
    half = np.float32(0.5)
    for index in range(len(totals)):
        totals[index] = (totals[index] + np.sqrt(totals[index] * totals[index] + half * half) - half) * half


@kernel
def predict_drops(model: Model, workspace: Workspace) -> None:
    """Run the forward pass from `workspace.features` to `workspace.drops_c`."""
    standardise_features(model.scaling, workspace.features)
    _apply_layer(model.first, workspace.features, workspace.first)
    _activate_layer(workspace.first)
    _apply_layer(model.second, workspace.first, workspace.second)
    _activate_layer(workspace.second)
    _apply_layer(model.last, workspace.second, workspace.drops_c)
    make_monotonic(workspace.drops_c)


@kernel
def make_monotonic(drops_c: np.ndarray) -> None:
    """Make `drops_c` strictly increasing in the quantile and non-decreasing in the horizon."""
    for horizon in range(len(HORIZONS_H)):
        min_drop_c = np.float32(-np.inf)
        for quantile in range(len(QUANTILES)):
            index = horizon * len(QUANTILES) + quantile
            drop_c = max(drops_c[index], drops_c[index - len(QUANTILES)]) if horizon else drops_c[index]
            drops_c[index] = drop_c = max(drop_c, min_drop_c)
            min_drop_c = drop_c + _MIN_QUANTILE_STEP_C


@kernel
def get_drop_chance(drops_c: np.ndarray, horizon: int, drop_c: float) -> float:
    """Return P(drop >= `drop_c`), by linear interpolation and extrapolation of the quantiles in log-odds."""
    first, quantile = horizon * len(QUANTILES), 0
    while quantile < len(QUANTILES) - 2 and drop_c > drops_c[first + quantile + 1]:
        quantile += 1
    fraction = (drop_c - drops_c[first + quantile]) / (drops_c[first + quantile + 1] - drops_c[first + quantile])
    return 1 / (1 + math.exp(_LOG_ODDS[quantile] + fraction * (_LOG_ODDS[quantile + 1] - _LOG_ODDS[quantile])))


@kernel
def get_drop_chance_within(drops_c: np.ndarray, hours: float, drop_c: float) -> float:
    """Return P(drop >= `drop_c` within `hours`), by linear interpolation between horizons."""
    horizon = 1
    while horizon < WHOLE_NIGHT and hours > HORIZONS_H[horizon]:
        horizon += 1
    fraction = min((hours - HORIZONS_H[horizon - 1]) / (HORIZONS_H[horizon] - HORIZONS_H[horizon - 1]), 1.0)
    earlier_chance = get_drop_chance(drops_c, horizon - 1, drop_c)
    return (1 - fraction) * earlier_chance + fraction * get_drop_chance(drops_c, horizon, drop_c)


@kernel
def estimate_onset_h(drops_c: np.ndarray, drop_c: float, night_chance: float, dawn_h: float) -> float:
    """Return the median hours until the air has dropped by `drop_c`, conditional on that happening tonight."""
    half_chance = night_chance / 2
    earlier_h = earlier_chance = 0.0
    for horizon in range(len(HORIZONS_H)):
        later_h, chance = min(HORIZONS_H[horizon], dawn_h), get_drop_chance(drops_c, horizon, drop_c)
        if chance > half_chance:
            return earlier_h + (later_h - earlier_h) * (half_chance - earlier_chance) / (chance - earlier_chance)
        earlier_h, earlier_chance = later_h, chance
    return dawn_h
