"""Compress each series' times to segments: runs of rows with no backward step, repeated time or long gap."""

import numpy as np
import polars as pl

from ....pipeline.results.accounting import MAX_LINE_RANGES
from ..grid import LINE
from ..source.counts import factorize_series

SERIES_KEY = ["farm", "sensor"]
# `first` and `last` are in file order. A wide table has one series per farm, whose `sensor` is "".
SEGMENTS = pl.Schema(
    dict.fromkeys(SERIES_KEY, pl.String)
    | dict.fromkeys(("first_line", "last_line", "first_ms", "last_ms", "row_count", "max_gap_ms"), pl.Int64)
)
START_MS, END_MS = pl.min_horizontal("first_ms", "last_ms"), pl.max_horizontal("first_ms", "last_ms")
# A longer gap is an outage. As in the `silent` check, that is three missed reports and three hours.
_MAX_MISSED_STEPS, _GRACE_MS = 3, 3 * 3_600_000
MAX_STEP_MS = 60 * 86_400_000  # within a segment. Rows beyond such a jump may be misdated
MAX_BACKWARD_FRACTION = 0.2  # of the steps. With more, the rows are unordered, and their order is no evidence
_STEP_QUANTILE = 0.95  # so that a recurring gap, such as a logger's nightly rest, is not an outage


def build_segments(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the SEGMENTS of a chunk of rows from parse_rows."""
    _, codes = factorize_series(rows)
    order = np.argsort(codes.astype(np.uint16) if codes.max() < 2**16 else codes, kind="stable")  # a radix sort
    times_ms, lines = rows["time"].to_physical().to_numpy()[order], rows[LINE].to_numpy()[order]
    steps_ms, is_same_series = np.diff(times_ms), np.diff(codes[order]) == 0
    sample = steps_ms[is_same_series & (steps_ms != 0)]
    sample = sample[:: 1 + len(sample) // 10_000]
    steps_ms *= -1 if (net_sign := np.sign(sample).sum()) < 0 else 1
    if abs(net_sign) < (1 - 2 * MAX_BACKWARD_FRACTION) * len(sample):  # unordered rows' steps are not intervals
        sample = np.diff(times_ms[np.lexsort((times_ms, codes[order]))])[is_same_series]
        sample = sample[sample != 0]
    step_ms = np.quantile(np.abs(sample), _STEP_QUANTILE, method="lower") if len(sample) else 0
    max_gap_ms = _MAX_MISSED_STEPS * int(step_ms) + _GRACE_MS
    starts = np.flatnonzero(
        np.append(True, ~is_same_series | (steps_ms <= 0) | (steps_ms > min(max_gap_ms, MAX_STEP_MS)))
    )
    ends = np.append(starts[1:], rows.height) - 1
    names = rows.select("farm", sensor="sensor" if "sensor" in rows else pl.lit(""))[order[starts]]
    bounds = (
        lines[starts],
        lines[ends],
        times_ms[starts],
        times_ms[ends],
        ends - starts + 1,
        np.full(len(starts), max_gap_ms),
    )
    return names.hstack(pl.DataFrame(dict(zip(SEGMENTS.names()[2:], bounds, strict=True)))).cast(SEGMENTS)


def merge_lines(lines: pl.Series) -> list[tuple[int, int]]:
    """Return the first MAX_LINE_RANGES runs of consecutive line numbers."""
    numbers = np.unique(lines.to_numpy()).astype(np.int64)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1) > 1)
    ends = np.append(starts[1:], len(numbers))[: len(starts)] - 1
    return list(zip(numbers[starts[:MAX_LINE_RANGES]].tolist(), numbers[ends[:MAX_LINE_RANGES]].tolist(), strict=True))
