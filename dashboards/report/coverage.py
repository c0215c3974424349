"""Counts a sensor's readings by quality, and finds those that are missing."""

from dataclasses import dataclass

import numpy as np

from ...pipeline.catalog import Sensor
from ...pipeline.model.records import Quality
from ..common.trace import GAP_FACTOR, estimate_typical_intervals


@dataclass(frozen=True)
class Coverage:
    counts: dict[str, int]  # by quality, and `missing` unless the sensor has no regular interval
    outages_s: np.ndarray  # rows of start and end

    @property
    def longest_outage_s(self) -> list[float]:
        return self.outages_s[np.diff(self.outages_s).argmax()].tolist()

    def format_percent(self, name: str) -> str:
        return format_percent(self.counts[name], sum(self.counts.values())) if name in self.counts else ""


def measure_coverage(trace: np.ndarray, sensor: Sensor | None, first_s: float, last_s: float) -> Coverage:
    """Compare `trace` with a reading at every typical interval from `first_s` to `last_s`, the farm's record."""
    if not len(trace):
        return Coverage({"missing": 1}, np.array([[first_s, last_s]])) if sensor else Coverage({}, np.empty((0, 2)))
    quality_counts = np.bincount(trace["quality"], minlength=len(Quality))
    counts = {quality.name.lower(): int(quality_counts[quality]) for quality in Quality}
    # A tipping bucket or a valve log may report only when water flows.
    is_event_driven = sensor and sensor.quantity.is_amount and not sensor.interval_s and trace["value"].all()
    if is_event_driven or len(trace) < 2:
        return Coverage(counts, np.empty((0, 2)))
    typical_s = np.pad(estimate_typical_intervals(np.diff(trace["time_s"])), 1, "edge").clip(1e-3)
    times_s = np.concatenate([[first_s], trace["time_s"], [last_s]])
    ratios = np.diff(times_s) / typical_s
    missing_counts = np.rint(ratios) - 1
    missing_counts[[0, -1]] = np.floor(ratios[[0, -1]])  # no reading ends these two intervals
    gaps = np.flatnonzero(ratios > GAP_FACTOR)
    return Coverage(counts | {"missing": int(missing_counts.clip(0).sum())}, times_s[np.column_stack([gaps, gaps + 1])])


def format_percent(count: int, total: int) -> str:
    """Round to a tenth, but never to 0 or 100 % unless that is exact."""
    if count in (0, total):
        return "100 %" if count else "–"
    percent = 100 * count / total
    return "<0.1 %" if percent < 0.1 else ">99.9 %" if percent > 99.9 else f"{percent:.1f} %"
