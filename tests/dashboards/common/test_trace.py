import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports import decode_trace

from headland.dashboards.common.trace import (
    downsample_trace,
    encode_trace,
    make_trace,
    measure_encoded_size,
    sample_points,
    sum_amounts,
)
from headland.pipeline.model.records import Quality


def make_soil_trace(count):
    return make_trace(1.7e9 + np.arange(count) * 300.0, np.random.default_rng(1).normal(0.3, 0.01, count).round(3))


@given(st.dictionaries(st.integers(-(10**12), 9 * 10**12), st.floats(-(2.0**90), 2.0**90, width=32), max_size=50))
def test_any_times_and_values_survive_encoding(values_by_time_ms):
    times_ms = sorted(values_by_time_ms)
    trace = make_trace(np.array(times_ms) / 1000, [values_by_time_ms[time_ms] for time_ms in times_ms])
    decoded = decode_trace(encode_trace(trace))
    assert (decoded["times_s"].tolist(), decoded["values"].tolist()) == (list(trace["time_s"]), list(trace["value"]))


def test_a_trace_that_fits_keeps_every_reading():
    trace = make_soil_trace(50_000)
    encoded = encode_trace(trace, 60_000)
    assert not encoded["isDownsampled"]
    assert np.array_equal(decode_trace(encoded)["values"], trace["value"].astype(np.float32))


def test_a_long_trace_fits_its_budget_and_keeps_peaks_flags_and_both_ends():
    trace = make_soil_trace(100_000)
    trace["value"][[777, 55_555]] = 0.9, 0.0
    trace["quality"][12_345] = Quality.BAD
    encoded = encode_trace(trace, 10_000)
    assert encoded["isDownsampled"]
    assert 5_000 < measure_encoded_size(encoded) <= 10_000
    assert set(trace["time_s"][[0, 777, 12_345, 55_555, -1]]) <= set(decode_trace(encoded)["times_s"])


@pytest.mark.parametrize("max_bytes", [2_000, 10**6])
def test_a_line_breaks_at_a_gap_but_not_where_the_interval_changes(max_bytes):
    trace = make_soil_trace(100_000)
    trace = np.concatenate([trace[:20_000:12], trace[20_000:40_000], trace[42_000:]])
    decoded = decode_trace(encode_trace(trace, max_bytes))
    (index,) = np.flatnonzero(np.diff(decoded["segments"]))
    assert decoded["times_s"][index] < 1.7e9 + 40_000 * 300 < 1.7e9 + 42_000 * 300 <= decoded["times_s"][index + 1]


def test_summing_preserves_the_total_of_each_storm():
    trace = make_trace(np.r_[:999, 10**6 : 10**6 + 501], 0.2)
    assert sum_amounts(trace, 100)[["time_s", "value"]].tolist() == [
        (0, pytest.approx(199.8)),
        (10**6, pytest.approx(100.2)),
    ]


def test_sampling_preserves_the_distribution_of_angles():
    trace = make_trace(np.arange(10_000), np.random.default_rng(1).vonmises(3, 2, 10_000) % (2 * np.pi))
    assert sample_points(trace, 500)["value"].std() == pytest.approx(trace["value"].std(), rel=0.1)
    assert downsample_trace(trace, 500)["value"].std() > 1.5 * trace["value"].std()
