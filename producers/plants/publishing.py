"""Converts closed-loop runs to the `TickChunk` stream that a simulated farm produces."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from ...pipeline.catalog import Catalog
from ...pipeline.model.records import TIME
from ...pipeline.plants import TRUTH_PREFIX
from ..simulation.farm.fleet import READINGS_PER_BATCH, TickChunk, build_labels
from ..simulation.faults import FAULT_KINDS, Fault
from .parts import find_fault_ticks
from .plant import Columns


def iter_chunks(
    runs: Mapping[str, Columns], catalog: Catalog, start_s: float, tick_s: float, faults: Sequence[Fault]
) -> Iterator[TickChunk]:
    """Yield readings with their ground truth, ordered by tick and then by plant."""
    series = [(farm, sensor.name) for farm, sensors in catalog.items() for sensor in sensors]
    reading_columns = [runs[farm][name] for farm, name in series]
    true_columns = [runs[farm].get(TRUTH_PREFIX + name, runs[farm][name]) for farm, name in series]
    times_s = start_s + tick_s * np.arange(len(reading_columns[0]))
    fault_codes = np.zeros((len(times_s), len(series)), np.uint8)
    for fault in faults:
        index = series.index((fault.farm, fault.sensor.name))
        fault_codes[find_fault_ticks(fault, times_s), index] = 1 + FAULT_KINDS.index(fault.kind)
    ticks_per_batch = max(READINGS_PER_BATCH // len(series), 1)
    labels = build_labels(catalog, min(ticks_per_batch, len(times_s)))
    for start in range(0, len(times_s), ticks_per_batch):
        batch = slice(start, start + ticks_per_batch)
        times_ms = np.rint(times_s[batch] * 1000).astype(np.int64)
        times = pl.Series("time", times_ms.repeat(len(series))).cast(TIME)
        true_values = np.column_stack([column[batch] for column in true_columns]).ravel()
        values = np.column_stack([column[batch] for column in reading_columns]).ravel()
        yield TickChunk(labels.head(len(times)).with_columns(times), true_values, values, fault_codes[batch].ravel())
