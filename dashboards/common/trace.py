"""Time series for charts: gap detection, downsampling, and the compressed encoding that `trace.js` decodes."""

import base64
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...pipeline.model.records import Quality

# A trace is an array of these, sorted by time. `reason` is an index into the chart's `reasons`.
POINT = np.dtype([("time_s", "f8"), ("value", "f8"), ("quality", "u1"), ("reason", "u2")])
GAP_FACTOR = 5  # an interval longer than this many typical intervals is a gap
DEFAULT_MAX_BYTES = 20_000
_BLOCK_SIZE = 15  # intervals per median
_MAX_MAGNITUDE = 1e30  # fits a float32
_MIN_POINTS = 100
_SAMPLE_SIZE = 5000
_MAX_POINTS_PER_BYTE = 2  # bounds the first attempt at encoding a long trace

type EncodedTrace = dict[str, Any]
type Reducer = Callable[[np.ndarray, int], np.ndarray]


def make_trace(times_s: ArrayLike, values: ArrayLike, qualities: ArrayLike = Quality.GOOD) -> np.ndarray:
    """Return the points with a finite value. `times_s` must be sorted."""
    trace = np.zeros(np.size(times_s), POINT)
    trace["time_s"], trace["value"], trace["quality"] = times_s, values, qualities
    return trace[np.isfinite(trace["value"])]


def slice_trace(trace: np.ndarray, first_s: float, last_s: float) -> np.ndarray:
    return trace[(trace["time_s"] >= first_s) & (trace["time_s"] <= last_s)]


def estimate_typical_intervals(intervals_s: np.ndarray) -> np.ndarray:
    """Return the local sampling interval for each of `intervals_s`, since a logger's interval may change.

    It is the greatest median among the interval's own block of `_BLOCK_SIZE` and the two adjacent blocks.
    """
    block_count = len(intervals_s) // _BLOCK_SIZE
    if not block_count:
        return np.full_like(intervals_s, np.quantile(intervals_s, 0.5, method="lower") if len(intervals_s) else 0)
    medians = np.sort(intervals_s[: block_count * _BLOCK_SIZE].reshape(block_count, -1))[:, _BLOCK_SIZE // 2]
    padded = np.pad(medians, (1, 2), "edge")  # the last, partial block takes the previous median
    maxima = np.maximum.reduce([padded[:-2], padded[1:-1], padded[2:]])
    return np.repeat(maxima, _BLOCK_SIZE)[: len(intervals_s)]


def downsample_trace(trace: np.ndarray, max_points: int) -> np.ndarray:
    """Keep both end points, and each bucket's minimum, maximum and worst quality (min-max downsampling)."""
    if len(trace) <= max_points:
        return trace
    starts, qualities = _find_bucket_starts(trace, max_points // 2), trace["quality"]
    lowest, highest = (_find_extremes(trace["value"], starts, extreme) for extreme in (np.minimum, np.maximum))
    worst = _find_extremes(qualities, starts, np.maximum)
    is_kept = np.zeros(len(trace), bool)
    is_kept[np.concatenate([[0, -1], lowest, highest, worst[qualities[worst] > qualities[lowest]]])] = True
    return trace[is_kept]


def sample_points(trace: np.ndarray, max_points: int) -> np.ndarray:
    """Keep the first point of the worst quality in each bucket. For angles, whose extremes mean nothing."""
    if len(trace) <= max_points:
        return trace
    return trace[_find_extremes(trace["quality"], _find_bucket_starts(trace, max_points), np.maximum)]


def sum_amounts(trace: np.ndarray, max_points: int) -> np.ndarray:
    """Sum amounts such as rain in buckets of equal duration, which preserves their total and roughly their time."""
    if len(trace) <= max_points:
        return trace
    elapsed_s = trace["time_s"] - trace["time_s"][0]
    starts = np.flatnonzero(np.diff(elapsed_s // ((elapsed_s[-1] + 1) / max_points), prepend=-1))
    return make_trace(trace["time_s"][starts], np.add.reduceat(trace["value"], starts))


def encode_trace(
    trace: np.ndarray, max_bytes: int = DEFAULT_MAX_BYTES, reduce: Reducer = downsample_trace
) -> EncodedTrace:
    """Encode every point of `trace` if they fit in `max_bytes` of JSON, and otherwise as many as `reduce` can fit."""
    intervals_s = np.diff(trace["time_s"])
    gap_ends_s = trace["time_s"][1:][intervals_s > GAP_FACTOR * estimate_typical_intervals(intervals_s)]
    max_points = max(_MAX_POINTS_PER_BYTE * max_bytes, _MIN_POINTS)
    while True:
        points = reduce(trace, max_points)
        encoded = _encode_points(points, gap_ends_s) | {"isDownsampled": len(points) < len(trace)}
        if (size := measure_encoded_size(encoded)) <= max_bytes or max_points <= _MIN_POINTS:
            return encoded
        # A downsampled point costs more than a regular one, whose time and value are predictable.
        ratio = (0.9 if encoded["isDownsampled"] else 0.5) * max_bytes / size
        max_points = max(int(min(len(points), max_points) * ratio), _MIN_POINTS)


def measure_encoded_size(encoded: EncodedTrace) -> int:
    return len(encoded["levels"]) + sum(map(len, encoded["columns"].values()))


def _find_bucket_starts(trace: np.ndarray, bucket_count: int) -> np.ndarray:
    """Split `trace` into buckets of equal point count, so that a stray timestamp does not widen them."""
    return np.arange(0, len(trace), math.ceil(len(trace) / bucket_count))


def _find_extremes(column: np.ndarray, starts: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    """Return the index of the first `extreme`, np.minimum or np.maximum, in each bucket."""
    column = np.ascontiguousarray(column)
    matches = np.flatnonzero(column == np.repeat(extreme.reduceat(column, starts), np.diff(starts, append=len(column))))
    return matches[np.searchsorted(matches, starts)]


def _encode_points(points: np.ndarray, gap_ends_s: np.ndarray) -> EncodedTrace:
    """Store each value as an index into the sorted distinct `levels` (dictionary encoding)."""
    values = _round_values(points["value"].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))
    levels = np.unique(values)
    times_ms = np.rint(points["time_s"] * 1000).astype(np.int64)
    first_ms = int(times_ms[0]) if len(points) else 0
    step_ms = int(np.gcd.reduce(np.diff(times_ms))) or 1
    columns = {
        "ticks": (times_ms - first_ms) // step_ms,
        "codes": np.searchsorted(levels, values),
        "qualities": points["quality"],
        "reasons": points["reason"],
        "segments": np.searchsorted(gap_ends_s, points["time_s"], "right"),
    }
    return {
        "count": len(points),
        "firstMs": first_ms,
        "stepMs": step_ms,
        "levels": _compress_bytes(levels.astype("<f4").tobytes()),
        "columns": {name: _encode_integers(column) for name, column in columns.items()},
    }


def _round_values(values: np.ndarray) -> np.ndarray:
    """Round to the power of ten below a thousandth of the range, outliers excluded. Finer noise does not compress."""
    if len(values) <= _MIN_POINTS:
        return values
    low, median, high = np.quantile(values[:: 1 + len(values) // _SAMPLE_SIZE], [0.1, 0.5, 0.9])
    spread = min(high - low, max(abs(median), 1))  # a saturated sensor widens the range, but rarely moves the median
    return values.round(3 - math.floor(math.log10(spread))) if spread > 1e-20 else values


def _encode_integers(column: np.ndarray) -> str:
    """Apply delta and zigzag encoding, and store the bytes that are in use plane by plane, least significant first."""
    if not column.any():
        return _compress_bytes(b"")
    deltas = np.diff(column.astype(np.int64), prepend=0)
    zigzag = ((deltas << 1) ^ (deltas >> 63)).astype("<u8")
    plane_count = math.ceil(int(zigzag.max()).bit_length() / 8)
    return _compress_bytes(zigzag.view(np.uint8).reshape(-1, 8).T[:plane_count].tobytes())


def _compress_bytes(data: bytes) -> str:
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # deltas have no repeats that a longer search would find
    return base64.b64encode(compressor.compress(data) + compressor.flush()).decode()
