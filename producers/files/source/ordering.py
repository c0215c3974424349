"""Detect whether readings are in time order within each farm, and sort them externally if they are not."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

BATCH_ROWS = 250_000
SORT_ROWS = 2_000_000  # rows sorted in memory at once
_SAMPLE_STRIDE = 1_000


def find_run_starts(column: pl.Series) -> np.ndarray:
    """Return the first index of each run of equal values. 64-bit hashes compare several times faster than strings."""
    hashes = column.hash().to_numpy()
    is_start = np.ones(len(hashes), bool)
    is_start[1:] = hashes[1:] != hashes[:-1]
    return np.flatnonzero(is_start)


def align_to_observations(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Rechunk the rows so that no observation (a run with the same farm and time) spans two chunks."""
    carry = None
    for chunk in (part for source in _coalesce_chunks(chunks) for part in source.iter_slices(2 * BATCH_ROWS)):
        rows = chunk if carry is None else pl.concat([carry, chunk], how="diagonal")
        if start := _find_last_observation_start(rows):
            yield rows[:start]
        carry = rows[start:]
    if carry is not None:
        yield carry


def _coalesce_chunks(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Concatenate small chunks, such as daily files, because each batch has a fixed cost in every later stage."""
    pending, row_count = [], 0
    for chunk in chunks:
        pending.append(chunk)
        if (row_count := row_count + chunk.height) >= BATCH_ROWS // 10:
            yield pl.concat(pending, how="diagonal", rechunk=True) if pending[1:] else chunk
            pending, row_count = [], 0
    if pending:
        yield pl.concat(pending, how="diagonal", rechunk=True)


def _find_last_observation_start(rows: pl.DataFrame) -> int:
    for tail in (rows.tail(1_000), rows):
        farms, times = tail["farm"], tail["time"].to_physical()
        if len(other_indices := ((farms != farms[-1]) | (times != times[-1])).arg_true()):
            return rows.height - tail.height + other_indices[-1] + 1
    return 0


class OrderTracker:
    """Tracks whether each farm's times never decrease, with the rows of each time contiguous."""

    def __init__(self) -> None:
        self.is_in_order = True
        self._earliest_ms: dict[str, int] = {}
        self._latest_ms: dict[str, int] = {}
        self._last_row: tuple[str, int] | None = None  # farm and time
        self._samples_ms: list[np.ndarray] = []

    @classmethod
    def concatenate(cls, trackers: Sequence[Self]) -> Self:
        """Return a tracker of the rows of trackers, in that order. No more rows can be added to it."""
        total = cls()
        for tracker in trackers:
            total.is_in_order &= tracker.is_in_order
            total.is_in_order &= all(
                ms > total._latest_ms.get(farm, ms - 1) for farm, ms in tracker._earliest_ms.items()
            )
            total._latest_ms |= tracker._latest_ms
            total._samples_ms += tracker._samples_ms
        return total

    def add_rows(self, rows: pl.DataFrame, readings_per_row: int = 1) -> None:
        farms, times_ms = rows["farm"], rows["time"].to_physical().to_numpy()
        sample_indices = np.arange(0, rows.height * readings_per_row, _SAMPLE_STRIDE) // readings_per_row
        self._samples_ms.append(times_ms[sample_indices])
        if not self.is_in_order:
            return
        if self._last_row == (farms[0], times_ms[0]):  # an observation continues from the previous chunk
            del self._latest_ms[farms[0]]
        self._last_row = farms[-1], int(times_ms[-1])
        starts = find_run_starts(farms)
        is_decreasing = times_ms[1:] < times_ms[:-1]
        is_decreasing[starts[1:] - 1] = False  # where the farm changes
        self.is_in_order = not is_decreasing.any()
        last_indices = np.append(starts[1:], rows.height) - 1
        if len(starts) == 1:
            spans = [(farms[0], int(times_ms[0]), int(times_ms[-1]), True)]
        else:
            runs = pl.DataFrame({"farm": farms[starts], "first": times_ms[starts], "last": times_ms[last_indices]})
            first, last = pl.col("first"), pl.col("last")
            spans = (
                runs.group_by("farm").agg(first.first(), last.last(), is_increasing=(first > last.shift()).all()).rows()
            )
        for farm, first_ms, last_ms, is_increasing in spans:
            self.is_in_order &= is_increasing and first_ms > self._latest_ms.get(farm, first_ms - 1)
            self._earliest_ms.setdefault(farm, first_ms)
            self._latest_ms[farm] = last_ms

    def compute_boundaries_ms(self) -> np.ndarray:
        """Return sampled quantiles of time that partition the readings into buckets of about SORT_ROWS."""
        step = SORT_ROWS // _SAMPLE_STRIDE
        return np.unique(np.sort(np.concatenate(self._samples_ms))[step::step])


class ReversalTracker:
    """Tracks whether no sensor's times ever increase within a file, and counts the steps in which they decrease."""

    def __init__(self) -> None:
        self.is_reversed = True
        self._last_rows: list[pl.DataFrame] = []  # of each sensor
        self._step_times: set[int] = set()

    @property
    def step_count(self) -> int:
        """The number of distinct times that follow a later one, counted up to `_SAMPLE_STRIDE`."""
        return len(self._step_times)

    def start_file(self) -> None:
        self._last_rows = []

    def add_rows(self, rows: pl.DataFrame) -> None:
        rows = rows.select("farm", "sensor", pl.col("time").to_physical())
        for part in (rows[:_SAMPLE_STRIDE], rows[_SAMPLE_STRIDE:]):  # an ordinary log is recognized by its first rows
            steps = pl.concat([*self._last_rows, part]).with_columns(step=pl.col("time").diff().over("farm", "sensor"))
            if (steps["step"] > 0).any():
                self.is_reversed = False
                return
            self._last_rows = [steps.drop("step").unique(["farm", "sensor"], keep="last")]
            if self.step_count < _SAMPLE_STRIDE:
                self._step_times.update(steps.filter(pl.col("step") < 0)["time"].unique().head(_SAMPLE_STRIDE))


def sort_by_time(chunks: Iterable[pl.DataFrame], boundaries_ms: np.ndarray) -> Iterator[pl.DataFrame]:
    """Run a stable external bucket sort: partition the rows on disk at boundaries_ms, then sort each bucket."""
    paths_by_bucket: dict[int, list[Path]] = {}
    with tempfile.TemporaryDirectory(prefix="headland-") as directory:
        for index, chunk in enumerate(chunks):
            buckets = np.searchsorted(boundaries_ms, chunk["time"].to_physical().to_numpy())
            partitions = chunk.with_columns(bucket=buckets).partition_by("bucket", as_dict=True, include_key=False)
            for (bucket,), rows in partitions.items():
                rows.write_ipc(path := Path(directory, f"{bucket}-{index}.arrow"), compression="lz4")
                paths_by_bucket.setdefault(bucket, []).append(path)
        for _, paths in sorted(paths_by_bucket.items()):
            yield pl.concat(map(pl.read_ipc, paths), how="diagonal").sort("time", "farm", maintain_order=True)
            for path in paths:
                path.unlink()
