"""Inference for a small causal network: a ReLU encoder, a GRU, and a ReLU decoder. `flows/training/` fits it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ...pipeline.kernels import kernel

_ONE, _TWO, _ZERO = np.float32(1), np.float32(2), np.float32(0)  # a Python literal would promote to float64


class Network(NamedTuple):
    """Each layer is a float32 matrix with a row for each input, and a last row of biases."""

    encoder: np.ndarray
    input_gates: np.ndarray  # the columns are the GRU's reset gates, update gates and candidates
    hidden_gates: np.ndarray
    decoder: np.ndarray
    output: np.ndarray
    thresholds: np.ndarray  # log-odds at which findings open; the detector defines the indices

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(*(np.ascontiguousarray(arrays[name], np.float32) for name in cls._fields))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, allow_pickle=False, **self._asdict())

    def allocate_workspace(self) -> np.ndarray:
        """Return scratch rows for `step_network`, since a kernel cannot allocate."""
        return np.zeros((3, max(max(layer.shape) for layer in self)), np.float32)


def stack_networks(networks: Sequence[Network]) -> Network:
    """Stack networks of one shape along a new first axis, for `select_network`."""
    return Network(*map(np.stack, zip(*networks, strict=True)))


@kernel
def select_network(networks: Network, index: int) -> Network:
    encoder, input_gates, hidden_gates, decoder, output, thresholds = networks
    return Network(
        encoder[index], input_gates[index], hidden_gates[index], decoder[index], output[index], thresholds[index]
    )


@kernel
def write_features(features: np.ndarray, offset: int, values: tuple[float, ...]) -> int:
    """Write `values` from `offset`, and return the next offset."""
    for index in range(len(values)):
        features[offset + index] = values[index]
    return offset + len(values)


@kernel
def compress_features(features: np.ndarray) -> None:
    """Apply a signed fourth root that is linear near zero. NaN, which marks a missing input, becomes zero."""
    for index in range(len(features)):
        value = features[index]
        magnitude = np.sqrt(np.sqrt(_ONE + _TWO * _TWO * min(abs(value), np.float32(1e3)))) - _ONE
        features[index] = magnitude if value > 0 else -magnitude if value < 0 else _ZERO


@kernel
def _apply_layer(layer: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, floor: float) -> None:
    """Apply `layer` to the `inputs` above `floor`; 0 gives a ReLU. Accumulating by row lets the loop vectorize."""
    input_count, output_count = layer.shape[0] - 1, layer.shape[1]
    for column in range(output_count):
        outputs[column] = layer[input_count, column]
    for row in range(input_count):
        value = inputs[row]
        if value > floor and value != 0:
            for column in range(output_count):
                outputs[column] += value * layer[row, column]


@kernel
def _compute_sigmoid(value: np.float32) -> np.float32:
    return _ONE / (_ONE + math.exp(-value))


@kernel
def step_network(
    network: Network, features: np.ndarray, hidden: np.ndarray, outputs: np.ndarray, workspace: np.ndarray
) -> None:
    """Advance `hidden` by one step, and fill `outputs`."""
    activations, from_input, from_hidden, size = workspace[0], workspace[1], workspace[2], len(hidden)
    _apply_layer(network.encoder, features, activations, -math.inf)
    _apply_layer(network.input_gates, activations, from_input, 0.0)
    _apply_layer(network.hidden_gates, hidden, from_hidden, -math.inf)
    for unit in range(size):
        reset = _compute_sigmoid(from_input[unit] + from_hidden[unit])
        update = _compute_sigmoid(from_input[size + unit] + from_hidden[size + unit])
        candidate = from_input[2 * size + unit] + reset * from_hidden[2 * size + unit]
        hidden[unit] += update * (_TWO * _compute_sigmoid(_TWO * candidate) - _ONE - hidden[unit])
    _apply_layer(network.decoder, hidden, activations, -math.inf)
    _apply_layer(network.output, activations, outputs, 0.0)
