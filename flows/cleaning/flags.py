"""Decide each cell's flag and reason, and whether its value is kept, blanked or replaced by an estimate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ...pipeline.catalog import Catalog
from ...pipeline.model.records import UNCHECKED
from ...pipeline.model.times import Span
from ...pipeline.results.series_store import SeriesStore
from ...producers.files.audit.findings import CLOCK
from ..annotations.model import Annotation
from .estimates import SensorEstimates
from .options import CleanOptions, Flag

MISSING = "missing"
MAX_DECIMALS = 6
# How a value was estimated. A reason code is the cause's index times `len(METHODS)`, plus the method's index.
METHODS = (None, "calibration", "correction", "filling")
MEASURED, CALIBRATED, CORRECTED, FILLED = range(len(METHODS))


class CellFlags(NamedTuple):
    flags: np.ndarray  # `Flag`
    reasons: np.ndarray  # indices into `Flagger.reasons`
    values: np.ndarray  # to write, in the unit of the input values; NaN for a blank


class Flagger:
    def __init__(
        self,
        store: SeriesStore,
        catalog: Catalog,
        annotations: Sequence[Annotation],
        estimates: Mapping[tuple[str, str], SensorEstimates],
        options: CleanOptions,
    ) -> None:
        self._store, self._estimates, self._options = store, estimates, options
        self.sensors = {(farm, sensor.name): sensor for farm, sensors in catalog.items() for sensor in sensors}
        self._causes = list(dict.fromkeys([*store.reasons, CLOCK, MISSING, UNCHECKED]))
        labels = [_format_reason(cause, method) for cause in self._causes for method in METHODS]
        self.reasons = pl.Series(labels, dtype=pl.Enum(sorted(set(filter(None, labels)))))
        self._decimal_counts = Counter[tuple[str, str]]()  # an estimate has as many as its sensor's readings
        self._calibrated_spans: dict[tuple[str, str], list[Span]] = {}
        for annotation in annotations:
            for sensor in annotation.sensors if annotation.calibration else ():
                self._calibrated_spans.setdefault((annotation.farm, sensor.name), []).append(annotation.span)

    def flag_cells(
        self,
        key: tuple[str, str],
        times_ms: np.ndarray,
        values: np.ndarray,
        scale: np.ndarray | float,
        zero: np.ndarray | float,
    ) -> CellFlags:
        """Flag one sensor's cells. `values` is NaN where missing, and `scale` and `zero` are its `Conversion`."""
        is_missing = np.isnan(values)
        flags = np.full(len(values), Flag.UNASSESSED, np.uint8)
        causes = np.full(len(values), self._causes.index(UNCHECKED), np.uint32)
        methods = np.full(len(values), MEASURED, np.uint8)
        estimates = np.full(len(values), np.nan)
        stored = self._store.read_series(*key, Span(int(times_ms.min()), int(times_ms.max()) + 1))
        if len(stored):
            stored = stored.take(np.searchsorted(stored["time_ms"].copy(), times_ms), mode="clip")
            is_stored = (stored["time_ms"] == times_ms) & ~is_missing
            flags, causes = np.where(is_stored, stored["quality"], flags), np.where(is_stored, stored["reason"], causes)
            for start_ms, end_ms in self._calibrated_spans.get(key, ()):
                methods[is_stored & (start_ms <= times_ms) & (times_ms < end_ms)] = CALIBRATED
            estimates = np.where(methods == CALIBRATED, stored["value"], estimates)
        flags[is_missing], causes[is_missing] = Flag.MISSING, self._causes.index(MISSING)
        is_blank = flags >= (Flag.BAD if self._options.keep_suspect else Flag.SUSPECT)
        methods[is_blank] = MEASURED
        if sensor_estimates := self._estimates.get(key):
            for method, candidates, estimate in (
                (CORRECTED, flags == Flag.SUSPECT, sensor_estimates.get_corrected),
                (FILLED, is_blank, sensor_estimates.get_filled),
            ):
                indices = np.flatnonzero(candidates & (methods <= CALIBRATED))
                indices = indices[is_estimated := ~np.isnan(estimated := estimate(times_ms[indices]))]
                methods[indices], estimates[indices] = method, estimated[is_estimated]
        output = np.where(is_blank, np.nan, values)
        if sensor_estimates:
            self._decimal_counts[key] = max(self._decimal_counts[key], _count_decimals(values[~is_missing]))
        if (is_estimated := methods != MEASURED).any():
            flags[is_estimated], estimates = Flag.ESTIMATED, estimates / scale + zero
            rounded = estimates.round(self._decimal_counts[key])
            estimates = np.where(methods == CALIBRATED, estimates.round(MAX_DECIMALS), rounded)
            output = np.where(is_estimated, estimates + 0.0, output)  # adding 0.0 turns -0.0 into 0.0
        return CellFlags(flags, causes * len(METHODS) + methods, output)

    def get_reason_code(self, cause: str) -> int:
        return self._causes.index(cause) * len(METHODS)


def _format_reason(cause: str | None, method: str | None) -> str | None:
    if method is None:
        return None if cause == MISSING else cause
    return "; ".join(filter(None, (cause, f"estimated by {method}")))


def _count_decimals(values: np.ndarray) -> int:
    sample = values[:: len(values) // 1000 + 1]
    counts = (count for count in range(MAX_DECIMALS) if (np.abs(sample.round(count) - sample) < 1e-9).all())
    return next(counts, MAX_DECIMALS)
