import numpy as np
import pytest

from headland.producers.simulation.prng import (
    derive_keys,
    sample_normal,
    sample_smooth_noise,
    sample_uniform,
    split_keys,
)

KEY = derive_keys(1, ["farm"])
COUNTERS = np.arange(-100_000, 100_000)


@pytest.mark.parametrize("step", [1, 300_000])
def test_normal_samples_have_normal_moments_and_tails_and_no_autocorrelation(step):
    samples = sample_normal(KEY, COUNTERS * step)
    assert (samples.mean(), samples.std()) == pytest.approx((0, 1), abs=0.01)
    assert np.mean(abs(samples) > 3) == pytest.approx(0.0027, rel=0.2)
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.01


def test_seeds_names_and_split_keys_are_independent():
    keys = [KEY, derive_keys(2, ["farm"]), derive_keys(1, ["other"]), split_keys(KEY, "a"), split_keys(KEY, "b")]
    correlations = np.corrcoef([sample_uniform(key, COUNTERS) for key in keys])
    assert abs(correlations - np.eye(len(keys))).max() < 0.01


def test_smooth_noise_is_continuous_with_unit_standard_deviation():
    curve = sample_smooth_noise(KEY, COUNTERS / 20)
    assert curve.std() == pytest.approx(1, abs=0.03)
    assert abs(np.diff(curve)).max() < 0.31
