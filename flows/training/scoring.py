"""Runs a fitted network over whole records with the engine's kernel, and fits its opening thresholds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...detectors.learned.blocks import BLOCK_H
from ...detectors.learned.network import Network, step_network
from ...pipeline.kernels import kernel

EPISODE_END_LOGIT = 0.0

type ScoredRecord = tuple[str, np.ndarray, np.ndarray | bool]  # a site network, outputs, and a mask of counted blocks


@kernel
def _score_blocks(
    network: Network, features: np.ndarray, hidden: np.ndarray, outputs: np.ndarray, workspace: np.ndarray
) -> None:
    for index in range(len(features)):
        step_network(network, features[index], hidden, outputs[index], workspace)


def score_features(network: Network, features: np.ndarray) -> np.ndarray:
    """Return the network's outputs for each block that has readings."""
    features = np.ascontiguousarray(features[~np.isnan(features[:, 0])], np.float32)
    outputs = np.empty((len(features), network.output.shape[1]), np.float32)
    _score_blocks(
        network, features, np.zeros(len(network.hidden_gates) - 1, np.float32), outputs, network.allocate_workspace()
    )
    return outputs


def fit_threshold(records: Sequence[ScoredRecord], findings_per_year: float) -> float:
    """Return the log-odds that healthy `records` exceed at that rate, with their site networks weighted equally."""
    block_counts, peaks = Counter[str](), []
    for name, outputs, _ in records:
        block_counts[name] += len(outputs)
    for name, outputs, is_counted in records:
        episode_starts = np.append(0, np.flatnonzero(outputs[:, 0] < EPISODE_END_LOGIT))
        episode_peaks = np.maximum.reduceat(np.where(is_counted, outputs[:, 0], -np.inf), episode_starts)
        weight = 8766 / BLOCK_H / block_counts[name] / len(block_counts)
        peaks += [(peak, weight) for peak in episode_peaks[episode_peaks > EPISODE_END_LOGIT]]
    levels, rates = np.array([*sorted(peaks, reverse=True), (EPISODE_END_LOGIT, np.inf)]).T
    return levels[rates.cumsum().searchsorted(findings_per_year)]
