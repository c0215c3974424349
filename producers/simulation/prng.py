"""A stateless, counter-based PRNG: each sample depends only on a key and a counter.

Results are therefore independent of batch boundaries, and adding a sensor or a fault changes no other samples.
Keys are `uint64` arrays in Python, and scalars inside a kernel.
"""

import hashlib
from collections.abc import Iterable
from statistics import NormalDist

import numpy as np

from ...pipeline.formulas import Number
from ...pipeline.kernels import formula

_QUANTILES = np.array([NormalDist(sigma=0.5**0.5).inv_cdf((rank + 0.5) / 4096) for rank in range(4096)])


def derive_keys(seed: int, names: Iterable[str]) -> np.ndarray:
    """Return one key per name, hashed from `seed` and the name."""
    digests = (hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8").copy()


def split_keys(keys: np.ndarray, purpose: str) -> np.ndarray:
    """Return child keys whose streams are independent of `keys` and of every other `purpose`."""
    return _hash_counter(keys, derive_keys(0, [purpose]))


@formula
def _hash_counter(key: Number, counter: Number) -> Number:
    """Return output number `counter` of SplitMix64 (Steele, Lea and Flood 2014) seeded with `key`."""
    bits = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@formula
def sample_uniform(key: Number, counter: Number) -> Number:
    """Return a uniform sample in the open interval (0, 1)."""
    return ((_hash_counter(key, counter) >> np.uint64(12)) + 0.5) / 2.0**52


def sample_symmetric(keys: np.ndarray, purpose: str) -> np.ndarray:
    """Return one uniform sample in (-1, 1) per key, from the stream `purpose`."""
    return 2 * sample_uniform(split_keys(keys, purpose), np.zeros(1, np.int64)) - 1


@formula
def sample_normal(key: Number, counter: Number) -> Number:
    """Return a standard normal sample, bounded at ±5.2: the sum of two quantile table lookups, with no logarithm."""
    bits = _hash_counter(key, counter)
    return _QUANTILES[bits >> np.uint64(52)] + _QUANTILES[bits & np.uint64(4095)]


@formula
def sample_smooth_noise(key: Number, position: Number) -> Number:
    """Return value noise with smoothstep interpolation: mean 0, standard deviation 1, knots at integer `position`."""
    knot = np.int64(np.floor(position))
    fraction = position - knot
    weight = fraction * fraction * (3 - 2 * fraction)
    return 4.02 * ((1 - weight) * sample_uniform(key, knot) + weight * sample_uniform(key, knot + 1) - 0.5)
