"""Sample each sensor's values in time order, as evidence for its quantity and unit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import polars as pl

from ....pipeline.catalog import MAX_SENSORS_PER_FARM
from ..options import DateOrder, OptionRequiredError, ReadOptions
from ..parse.numbers import ACCOUNTING_NEGATIVE
from ..parse.timestamps import infer_date_order, parse_times
from ..table import Table

MAX_SAMPLE_ROWS = 20_000  # per sensor
_UNIT_SUFFIX = r"(\d)\s*[%°º\pL][^\s]*$"


@dataclass(frozen=True)
class Sample:
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # without gaps or fill values
    clocks_ms: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # increasing wall-clock times

    @property
    def positive_median(self) -> float | None:
        """Zeros and negative sentinels indicate no unit."""
        return float(np.median(positive)) if len(positive := self.values[self.values > 0]) else None

    @property
    def step_ms(self) -> float:
        return float(np.median(np.diff(self.clocks_ms))) if len(self.clocks_ms) > 1 else 0.0


def sample_columns(table: Table, positions: Sequence[int], options: ReadOptions) -> dict[int, Sample]:
    """Sample each column from the first chunk in which it has a nonzero value: a probe may be installed late."""
    samples, pending = dict.fromkeys(positions, Sample()), list(positions)
    for chunk in _iter_timed_chunks(table, options) if pending else ():
        samples |= {
            position: sample for position, sample in _build_samples(table, chunk, pending).items() if len(sample.values)
        }
        if not (pending := [position for position in pending if not samples[position].values.any()]):
            break
    return samples


def sample_sensors(table: Table, options: ReadOptions) -> dict[str, Sample]:
    """Sample each sensor of a long table from the first chunk in which it has a nonzero value."""
    assert table.sensor is not None and table.value is not None
    samples: dict[str, Sample] = {}
    for chunk in _iter_timed_chunks(table, options):
        sampled = [name for name, sample in samples.items() if sample.values.any()]
        rows = chunk.with_columns(sensor=table.grid.get_names(chunk, table.sensor))
        for (name,), group in (
            rows.filter(~pl.col("sensor").is_in(sampled)).partition_by("sensor", as_dict=True).items()
        ):
            samples[name] = _build_samples(table, group, [table.value])[table.value]
            if len(samples) > MAX_SENSORS_PER_FARM:  # the draft catalog will be refused
                return samples
    return samples


def _iter_timed_chunks(table: Table, options: ReadOptions) -> Iterator[pl.DataFrame]:
    try:
        order = options.date_order or table.date_order or infer_date_order(table) or "dmy"
    except OptionRequiredError as error:  # parse_rows raises it later
        order = cast(DateOrder, error.guess.value)
    for chunk in table.grid.iter_chunks():
        yield chunk.with_columns(parse_times(chunk.select(table.time).to_series(), order)["clock"])


def _build_samples(table: Table, chunk: pl.DataFrame, positions: Sequence[int]) -> dict[int, Sample]:
    """Use the rows of one farm, since the values of several are not one series."""
    farms = None if table.farm is None else chunk[str(table.farm)]
    clocks_ms, samples = chunk["clock"].to_numpy(), {}
    for position in positions:
        values = _parse_leniently(chunk[str(position)])
        indices = np.flatnonzero(np.isfinite(values) & np.isfinite(clocks_ms) & ~np.isin(values, table.fill_values))
        if farms is not None and len(indices):
            indices = indices[farms.gather(indices).eq_missing(farms[int(indices[0])]).to_numpy()]
        unique_ms, firsts = np.unique(clocks_ms[indices[:MAX_SAMPLE_ROWS]].astype(np.int64), return_index=True)
        samples[position] = Sample(values[indices[firsts]], unique_ms)
    return samples


def _parse_leniently(cells: pl.Series) -> np.ndarray:
    """Return NaN for invalid text. parse_numbers validates the cells later."""
    if cells.dtype.is_nested():
        return np.full(len(cells), np.nan)
    texts = cells.cast(pl.String)
    if (values := texts.cast(pl.Float64, strict=False)).null_count() > texts.null_count():
        texts = texts.str.replace_many([",", "−", "–"], [".", "-", "-"]).str.replace(_UNIT_SUFFIX, "$1")
        texts = texts.str.replace(ACCOUNTING_NEGATIVE, "-$1$2")
        values = texts.cast(pl.Float64, strict=False)
    return values.to_numpy()
