"""Compute each sensor's corrected and filled values, in standard units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ...pipeline.catalog import Catalog, Sensor
from ...pipeline.model.quantities import QUANTITY_SPECS, Quantity
from ...pipeline.model.records import Finding, Quality
from ...pipeline.results.series_store import SeriesStore
from .corrections import CORRECTED_CHECKS, correct_readings
from .gaps import Series, estimate_gap_points, estimate_steps_ms, find_gaps
from .options import CleanOptions

MAX_REFERENCE_COUNT = 12
# Amounts and angles cannot be interpolated, and `other` may be a code.
_NEVER_ESTIMATED = (Quantity.RAIN, Quantity.IRRIGATION, Quantity.WIND_DIRECTION, Quantity.OTHER)


def _make_empty() -> np.ndarray:
    return np.empty(0)


@dataclass
class SensorEstimates:
    corrected_ms: np.ndarray = field(default_factory=_make_empty)
    corrected: np.ndarray = field(default_factory=_make_empty)
    gap_starts_ms: np.ndarray = field(default_factory=_make_empty)
    gap_ends_ms: np.ndarray = field(default_factory=_make_empty)
    filled_ms: np.ndarray = field(default_factory=_make_empty)  # with the readings on either side of each gap
    filled: np.ndarray = field(default_factory=_make_empty)

    def get_corrected(self, times_ms: np.ndarray) -> np.ndarray:
        """Return the corrected value of the reading at each time, or NaN."""
        if not len(self.corrected):
            return np.full(len(times_ms), np.nan)
        indices = np.searchsorted(self.corrected_ms, times_ms).clip(max=len(self.corrected) - 1)
        return np.where(self.corrected_ms[indices] == times_ms, self.corrected[indices], np.nan)

    def get_filled(self, times_ms: np.ndarray) -> np.ndarray:
        """Return the estimate at each time that is inside a short gap, or NaN."""
        if not len(self.filled):
            return np.full(len(times_ms), np.nan)
        indices = np.searchsorted(self.gap_starts_ms, times_ms) - 1
        is_in_gap = (indices >= 0) & (times_ms < self.gap_ends_ms[indices])
        return np.where(is_in_gap, np.interp(times_ms, self.filled_ms, self.filled), np.nan)


def compute_estimates(
    store: SeriesStore, catalog: Catalog, findings: Sequence[Finding], options: CleanOptions
) -> dict[tuple[str, str], SensorEstimates]:
    """Return the estimates by farm and sensor."""
    if not (options.correct or options.max_gap_s):
        return {}

    @lru_cache(maxsize=2 * MAX_REFERENCE_COUNT)
    def read_reference(farm: str, name: str) -> Series:
        rows = store.read_series(farm, name)
        return _select_series(rows, rows["quality"] < Quality.SUSPECT)

    episodes: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        if options.correct and finding.check in CORRECTED_CHECKS:
            episodes.setdefault((finding.farm, finding.sensor), []).append(finding)
    estimates = {}
    for farm, farm_sensors in catalog.items():
        sensors = [sensor for sensor in farm_sensors if sensor.quantity not in _NEVER_ESTIMATED and not sensor.states]
        for sensor in sensors:
            if (key := (farm, sensor.name)) in episodes or options.max_gap_s:
                references = ((other, read_reference(farm, other.name)) for other in _rank_references(sensor, sensors))
                references = [(other, series) for other, series in references if len(series.values) > 1]
                estimates[key] = _estimate_sensor(store, farm, sensor, references, episodes.get(key, []), options)
    return estimates


def _rank_references(sensor: Sensor, sensors: Sequence[Sensor]) -> list[Sensor]:
    def compute_distance(other: Sensor) -> tuple[bool, float, bool]:
        depth_difference_m = abs((other.depth_m or 0) - (sensor.depth_m or 0))
        return other.quantity != sensor.quantity, depth_difference_m, other.feature != sensor.feature

    return sorted((other for other in sensors if other is not sensor), key=compute_distance)[:MAX_REFERENCE_COUNT]


def _select_series(rows: np.ndarray, is_selected: np.ndarray) -> Series:
    """The sampling interval is estimated from all `rows`, so that a run of flagged readings is a gap."""
    times_ms = rows["time_ms"].copy()
    steps_ms = estimate_steps_ms(times_ms) if len(rows) else times_ms
    return Series(times_ms[is_selected], rows["value"][is_selected], steps_ms[is_selected])


def _estimate_sensor(
    store: SeriesStore,
    farm: str,
    sensor: Sensor,
    references: Sequence[tuple[Sensor, Series]],
    episodes: Sequence[Finding],
    options: CleanOptions,
) -> SensorEstimates:
    rows, estimates = store.read_series(farm, sensor.name), SensorEstimates()
    is_usable = rows["quality"] < Quality.SUSPECT
    if episodes:
        codes = [code for code, reason in enumerate(store.reasons) if reason in CORRECTED_CHECKS]
        is_flagged = np.isin(rows["reason"], codes) & (rows["quality"] == Quality.SUSPECT)
        series, is_flagged_reading = _select_series(rows, is_usable | is_flagged), is_flagged[is_usable | is_flagged]
        peers = [reference for other, reference in references if other.quantity is sensor.quantity]
        corrected = correct_readings(series, is_flagged_reading, peers, episodes)
        spec = QUANTITY_SPECS[sensor.quantity]
        corrected[(corrected < spec.minimum) | (corrected > spec.maximum)] = np.nan
        is_corrected = ~np.isnan(corrected)
        estimates.corrected_ms, estimates.corrected = series.times_ms[is_corrected], corrected[is_corrected]
        indices = np.flatnonzero(is_usable | is_flagged)[is_corrected]
        rows["value"][indices], is_usable[indices] = estimates.corrected, True
    if options.max_gap_s and is_usable.sum() > 1:
        series = _select_series(rows, is_usable)
        gaps = find_gaps(series.times_ms, options.max_gap_s, series.steps_ms)
        times_ms, values = estimate_gap_points(series, gaps, [reference for _, reference in references])
        bounds = np.union1d(gaps.indices, gaps.indices + 1)
        order = np.argsort(times_ms := np.concatenate([times_ms, series.times_ms[bounds]]))
        estimates.gap_starts_ms, estimates.gap_ends_ms = gaps.starts_ms, gaps.ends_ms
        estimates.filled_ms, estimates.filled = times_ms[order], np.concatenate([values, series.values[bounds]])[order]
    return estimates
