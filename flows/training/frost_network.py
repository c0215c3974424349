"""Fits the multilayer perceptron of `detectors/checks/frost/model.py` with JAX, by minimizing pinball loss."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...detectors.checks.frost.features import FEATURE_COUNT
from ...detectors.checks.frost.model import HORIZONS_H, QUANTILES, Model
from .frost_examples import Examples

type Layers = list[tuple[Any, Any]]  # weights and biases

LAYER_SIZES = (FEATURE_COUNT, 64, 32, len(HORIZONS_H) * len(QUANTILES))
BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 1024, 0.02, 0.25
DROP_SCALE_C = 3.0
HORIZON_WEIGHTS = (0.7, 1.0, 1.5, 1.5, 0.8, 0.5, 0.7)  # highest at the horizons that decide a warning

# Gaussian input noise, in standard deviations. It is larger for the features that vary slowly, because a few dozen
# sites are few enough for the network to identify each by them and then fail at a new one.
NOISE_STD, SLOW_NOISE_STD = 0.05, 0.6
SLOW_FEATURES = (5, 6, 16, 17, 27, 46, 47, 60, 64, 65, 66, 67, 68, 75)
NOISE_POOL_SIZE = 16 * BATCH_SIZE  # drawing new noise would double the time of a step


def _compute_loss(layers: Layers, inputs: jax.Array, drops_c: jax.Array) -> jax.Array:
    for weights, biases in layers[:-1]:
        inputs = jax.nn.squareplus(inputs @ weights + biases, 0.25) - 0.25
    outputs = (inputs @ layers[-1][0] + layers[-1][1]).reshape(len(inputs), len(HORIZONS_H), len(QUANTILES))
    residuals, quantiles = drops_c[:, :, None] / DROP_SCALE_C - outputs, jnp.array(QUANTILES)
    return (
        jnp.maximum(quantiles * residuals, (quantiles - 1) * residuals) * jnp.array(HORIZON_WEIGHTS)[:, None]
    ).mean()


@cache  # so that the folds of a cross-validation share one compilation
def _build_optimizer(step_count: int) -> tuple[Any, Any]:
    """Return the functions that initialize the optimizer's state, and that take one step."""
    schedule = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, step_count // 30, step_count, LEARNING_RATE / 100)
    optimizer = optax.contrib.muon(schedule, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def update_layers(layers: Layers, state: Any, batch: Examples, scaling: Any, noise: Any) -> tuple[Any, Any]:
        minimum, maximum, mean, scale = scaling
        z_scores = (jnp.clip(batch.features.astype(jnp.float32), minimum, maximum) - mean) * scale
        inputs = jnp.where(jnp.isnan(z_scores), 0, z_scores + noise)
        gradients = jax.grad(_compute_loss)(layers, inputs, batch.drops_c.astype(jnp.float32))
        updates, state = optimizer.update(gradients, state, layers)
        return optax.apply_updates(layers, updates), state

    return optimizer.init, update_layers


def _compute_scaling(sample: np.ndarray) -> np.ndarray:
    minimum, maximum = np.nanquantile(sample, [0.0005, 0.9995], axis=0)
    scale = 1 / np.maximum(np.nanstd(sample, axis=0), 1e-3)
    return np.array([minimum, maximum, np.nanmean(sample, axis=0), scale], np.float32)


def fit_model(examples: Examples, indices: np.ndarray, step_count: int, seed: int) -> Model:
    """Fit a model to the `examples` at `indices`."""
    rng = np.random.default_rng(seed)
    scaling = _compute_scaling(examples.features[rng.choice(indices, 50_000)].astype(np.float32))
    noise_std = np.where(np.isin(np.arange(FEATURE_COUNT), SLOW_FEATURES), SLOW_NOISE_STD, NOISE_STD)
    noise = rng.normal(0, noise_std, (NOISE_POOL_SIZE + BATCH_SIZE, FEATURE_COUNT)).astype(np.float32)
    layers: Sequence[Any] = [
        (rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32), np.zeros(shape[1], np.float32))
        for shape in itertools.pairwise(LAYER_SIZES)
    ]
    initialize_state, update_layers = _build_optimizer(step_count)
    state = initialize_state(layers)
    for offset in rng.integers(NOISE_POOL_SIZE, size=step_count):
        rows = rng.choice(indices, BATCH_SIZE)
        batch = Examples(*(array.take(rows, axis=0) for array in examples))
        layers, state = update_layers(layers, state, batch, scaling, noise[offset : offset + BATCH_SIZE])
    first, second, last = (np.vstack(layer) for layer in layers)
    return Model(scaling, first, second, last * np.float32(DROP_SCALE_C))
