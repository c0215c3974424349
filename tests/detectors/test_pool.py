import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from headland.detectors.engine.pool import Pool

DTYPE = np.dtype([("number", "i4"), ("bulk", "f8", 40)])


@given(st.lists(st.tuples(st.integers(0, 60), st.booleans())))
def test_a_pool_keeps_its_records_whether_or_not_a_view_is_referenced(steps):
    pool, expected, held = Pool(DTYPE), [], []
    for count, holds in steps:
        pool.extend([(number, np.zeros(40)) for number in range(count)])
        pool.array["number"] += 1
        expected = [number + 1 for number in (*expected, *range(count))]
        held = [pool.array] if holds else []
    assert pool.array["number"].tolist() == expected
    assert all(len(array) == len(expected) for array in held)
