"""Fits the network of `detectors/learned/network.py` with JAX.

Output 0 is the log-odds of a fault. The others describe the fault, and are trained only where they have a label.
"""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...detectors.learned.network import Network

log = logging.getLogger(__name__)

type Parameters = dict[str, Any]  # by layer: its weights and its biases

ENCODER_SIZE, DECODER_SIZE, BATCH_SIZE = 64, 32, 48
LEARNING_RATE, WEIGHT_DECAY = 0.008, 0.1
DESCRIPTION_WEIGHT, EVENT_WEIGHT, EVENT_LOGIT = 0.1, 0.25, 2.0
INPUT_DROPOUT, INPUT_SHIFT = 0.02, 0.07  # for each example and feature; the shift is in standard deviations
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1), optax.contrib.muon(1.0, weight_decay=WEIGHT_DECAY))


class Dataset(NamedTuple):
    features: np.ndarray  # float16, by example, step and feature; NaN in a step without readings
    targets: np.ndarray  # by example, step and output; NaN where there is no label
    has_history: np.ndarray  # by example: whether the sensor was running before the first step
    deadline: np.ndarray  # by example: the step by which its fault should be detected


def _initialize_parameters(
    rng: np.random.Generator,
    feature_count: int,
    hidden_size: int,
    output_count: int,
    encoder_size: int,
    decoder_size: int,
) -> Parameters:
    shapes = {
        "encoder": (feature_count, encoder_size),
        "input_gates": (encoder_size, 3 * hidden_size),
        "hidden_gates": (hidden_size, 3 * hidden_size),
        "decoder": (hidden_size, decoder_size),
        "output": (decoder_size, output_count),
    }
    layers = {
        name: (rng.normal(0, 0.7 * shape[0] ** -0.5, shape), np.zeros(shape[1])) for name, shape in shapes.items()
    }
    layers["input_gates"][1][hidden_size : 2 * hidden_size] = np.linspace(
        1, -5, hidden_size
    )  # memories of 1 to 150 steps
    return jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), layers)


def run_network(parameters: Parameters, features: jax.Array, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the outputs by step and example, and the last hidden state. A step with NaN features is skipped."""

    def apply_layer(name: str, inputs: jax.Array) -> jax.Array:
        return inputs @ parameters[name][0] + parameters[name][1]

    @jax.checkpoint  # recomputing a step in the cache is faster than storing its activations
    def step_gru(hidden: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        is_present = ~jnp.isnan(inputs[:, :1])
        encoded = jax.nn.relu(apply_layer("encoder", jnp.where(is_present, inputs, 0)))
        from_input = jnp.split(apply_layer("input_gates", encoded), 3, axis=1)
        from_hidden = jnp.split(apply_layer("hidden_gates", hidden), 3, axis=1)
        reset, update = (0.5 + 0.5 * jnp.tanh(0.5 * (from_input[gate] + from_hidden[gate])) for gate in range(2))
        hidden += is_present * update * (jnp.tanh(from_input[2] + reset * from_hidden[2]) - hidden)
        return hidden, hidden

    hidden, states = jax.lax.scan(step_gru, hidden, features)
    return apply_layer("output", jax.nn.relu(apply_layer("decoder", states))), hidden


def _compute_loss(
    parameters: Parameters,
    features: jax.Array,
    targets: jax.Array,
    deadline: jax.Array,
    hidden: jax.Array,
    binary_outputs: Sequence[int],
) -> tuple[jax.Array, jax.Array]:
    outputs, hidden = run_network(parameters, features, hidden)
    has_label = ~jnp.isnan(targets) & ~jnp.isnan(features[..., :1])
    targets, indices = jnp.nan_to_num(targets), np.arange(targets.shape[-1])
    cross_entropy = optax.sigmoid_binary_cross_entropy(outputs, targets)
    losses = jnp.where(
        np.isin(indices, binary_outputs), cross_entropy, optax.huber_loss(outputs, targets, delta=0.3) / 0.3
    )
    step_loss = (losses * has_label * np.where(indices == 0, 1, DESCRIPTION_WEIGHT)).sum(-1).mean()
    # A finding opens at the first high score, so each window's highest healthy and faulty scores matter most.
    event_loss = 0.0
    for label, sign, is_counted in ((0, 1, True), (1, -1, jnp.arange(len(targets))[:, None] <= deadline)):
        mask = has_label[..., 0] & (targets[..., 0] == label) & is_counted
        peak = jnp.where(mask, outputs[..., 0], -30).max(0)
        event_loss += (jax.nn.softplus(sign * (peak - EVENT_LOGIT)) * mask.any(0)).mean()
    return step_loss + EVENT_WEIGHT * event_loss, hidden


@partial(jax.jit, static_argnames="binary_outputs")  # networks of one shape share the compilation
def _update_parameters(
    parameters: Parameters,
    state: Any,
    hidden: jax.Array,
    batch: Dataset,
    transform: Any,
    learning_rate: Any,
    binary_outputs: tuple[int, ...],
) -> tuple[Any, ...]:
    """`transform` holds the mean, the gain and the shift of each feature."""
    features = (batch.features.astype(jnp.float32).swapaxes(0, 1) - transform[0]) * transform[1] + transform[2]
    targets = batch.targets.astype(jnp.float32).swapaxes(0, 1)
    compute_loss = partial(_compute_loss, binary_outputs=binary_outputs)
    (loss, last_hidden), gradients = jax.value_and_grad(compute_loss, has_aux=True)(
        parameters, features, targets, batch.deadline, hidden * batch.has_history[:, None]
    )
    updates, state = OPTIMIZER.update(gradients, state, parameters)
    updates = jax.tree.map(lambda update: learning_rate * update, updates)
    # The next windows start from the states of healthy ones, so that the network is stable over years.
    hidden = jnp.where(targets[-1, :, :1] == 0, last_hidden, hidden)
    return optax.apply_updates(parameters, updates), state, hidden, loss


def fit_network(
    dataset: Dataset,
    indices: np.ndarray,
    hidden_size: int,
    binary_outputs: Sequence[int],
    step_count: int,
    seed: int,
    dense_sizes: tuple[int, int] = (ENCODER_SIZE, DECODER_SIZE),
    input_shift: float = INPUT_SHIFT,
) -> Network:
    """Fit a network to the examples at `indices`. Its `thresholds` are left empty."""
    rng = np.random.default_rng(seed)
    sample = dataset.features[indices[:1000]].astype(np.float32)
    mean, scale = np.nanmean(sample, (0, 1)), 1 / (np.nanstd(sample, (0, 1)) + 0.1)
    parameters = _initialize_parameters(rng, len(mean), hidden_size, dataset.targets.shape[-1], *dense_sizes)
    schedule = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, step_count // 30, step_count, LEARNING_RATE / 100)
    learning_rates = np.asarray(schedule(np.arange(step_count)))
    state, hidden, losses = OPTIMIZER.init(parameters), jnp.zeros((BATCH_SIZE, hidden_size)), []
    epoch_count = step_count * BATCH_SIZE // len(indices) + 1
    order = np.concatenate([rng.permutation(indices) for _ in range(epoch_count)])
    for step, rows in enumerate(order[: step_count * BATCH_SIZE].reshape(step_count, -1), 1):
        shape, batch = (BATCH_SIZE, len(mean)), Dataset(*(array[rows] for array in dataset))
        gain, shift = scale * (rng.random(shape) >= INPUT_DROPOUT), input_shift * rng.standard_normal(shape, np.float32)
        parameters, state, hidden, loss = _update_parameters(
            parameters, state, hidden, batch, (mean, gain, shift), learning_rates[step - 1], tuple(binary_outputs)
        )
        losses.append(float(loss))
        if step % 500 == 0:
            log.info("step %d of %d: loss %.4f", step, step_count, np.mean(losses[-500:]))
    weights, biases = parameters["encoder"]
    parameters["encoder"] = weights * scale[:, None], biases - (mean * scale) @ weights  # absorbs the normalization
    layers = {name: np.vstack(layer, dtype=np.float32) for name, layer in parameters.items()}
    return Network(**layers, thresholds=np.zeros(0, np.float32))
