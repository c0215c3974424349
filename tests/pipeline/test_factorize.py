import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from headland.pipeline.factorize import ABSENT, SPAN, WORD_BYTES, factorize_hashes, factorize_spans


@given(st.lists(st.none() | st.binary(max_size=20) | st.sampled_from([b"air", b"bed1.vwc.a", b"bed1.vwc.b"])))
@example([None, b"", b"\0", b"\0\0", b"a", b"\0a"])  # hash collisions
def test_spans_are_compared_by_bytes(strings):
    data, spans = b"", []
    for string in strings:
        spans.append((ABSENT, ABSENT) if string is None else (len(data), len(data) + len(string)))
        data += string or b""
    distinct, codes = factorize_spans(np.frombuffer(data + bytes(WORD_BYTES), np.uint8), np.array(spans, SPAN))
    assert distinct == list(dict.fromkeys(strings))
    assert [distinct[code] for code in codes] == strings


def test_hashes_that_share_a_slot_get_distinct_codes():
    first_indices, codes = factorize_hashes(np.array([1 << 40, 1 << 63, 1 << 40, 0], np.uint64))
    assert (first_indices.tolist(), codes.tolist()) == ([0, 1, 3], [0, 1, 0, 2])
