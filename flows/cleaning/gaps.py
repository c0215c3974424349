"""Find the short gaps in a series, and estimate the readings in them.

An estimate is the linear interpolation across the gap, plus a ridge regression for the departure from that line. Its
terms are the same departure in other sensors and on the adjacent days, and the slopes at the gap's ends. The weights
are fitted to artificial gaps in the sensor's own readings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ...pipeline.model.times import DAY_S

DAY_MS = int(DAY_S * 1000)
_STEP_WINDOW = 25  # intervals, whose median is the local sampling interval
_TRAINING_POINT_COUNT, _MIN_TRAINING_POINT_COUNT = 3_000, 200
_DAY_LAGS = (1, 2, 3)
_RIDGE, _REWEIGHTING_COUNT = 0.01, 4


class Series(NamedTuple):
    """A sensor's usable readings, in time order."""

    times_ms: np.ndarray
    values: np.ndarray
    steps_ms: np.ndarray  # the local sampling interval after each reading

    def interpolate(self, times_ms: np.ndarray) -> np.ndarray:
        """Return the values at `times_ms`, with NaN outside the record and within its gaps."""
        after = np.searchsorted(self.times_ms, times_ms).clip(1, len(self.times_ms) - 1)
        before = after - 1
        duration_ms = self.times_ms[after] - self.times_ms[before]
        fraction = (times_ms - self.times_ms[before]) / duration_ms
        is_known = (fraction == 0) | (fraction == 1)
        is_known |= (fraction > 0) & (fraction < 1) & (duration_ms <= 1.5 * self.steps_ms[before])
        values = self.values[before] + fraction * (self.values[after] - self.values[before])
        return np.where(is_known, values, np.nan)


class Gaps(NamedTuple):
    indices: np.ndarray  # of the reading before each gap
    starts_ms: np.ndarray  # the times of the readings on either side
    ends_ms: np.ndarray
    interval_counts: np.ndarray  # one more than the readings that are missing


def estimate_steps_ms(times_ms: np.ndarray) -> np.ndarray:
    intervals = pl.Series(np.diff(times_ms, append=2 * times_ms[-1:] - times_ms[-2:][:1]))
    return intervals.rolling_quantile(0.5, "lower", _STEP_WINDOW, min_samples=1, center=True).to_numpy().clip(1)


def find_gaps(times_ms: np.ndarray, max_gap_s: float, steps_ms: np.ndarray | None = None) -> Gaps:
    """Return the gaps whose missing readings span at most `max_gap_s`. Four missing hourly readings span 4 h."""
    steps_ms = (estimate_steps_ms(times_ms) if steps_ms is None else steps_ms)[:-1]
    counts = np.rint(np.diff(times_ms) / steps_ms).astype(np.int64)
    indices = np.flatnonzero((counts > 1) & (np.diff(times_ms) - steps_ms * 1.25 <= max_gap_s * 1000))
    return Gaps(indices, times_ms[indices], times_ms[indices + 1], counts[indices])


def list_gap_points(gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
    """Return the gap index and the time of each missing reading."""
    point_counts = gaps.interval_counts - 1
    indices = np.repeat(np.arange(len(point_counts)), point_counts)
    ordinals = np.arange(len(indices)) - (point_counts.cumsum() - point_counts)[indices] + 1
    durations_ms = (gaps.ends_ms - gaps.starts_ms)[indices]
    return indices, gaps.starts_ms[indices] + durations_ms * ordinals // gaps.interval_counts[indices]


def estimate_gap_points(series: Series, gaps: Gaps, references: Sequence[Series]) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and the estimated value of each missing reading in `gaps`."""
    gap_indices, times_ms = list_gap_points(gaps)
    estimates = np.interp(times_ms, series.times_ms, series.values)
    length_classes = np.log2(gaps.interval_counts - 1).astype(int)[gap_indices]
    for length_class in np.unique(length_classes):
        points = np.flatnonzero(length_classes == length_class)
        before = gaps.indices[gap_indices[points]]
        terms = _compute_terms(series, references, before, before + 1, times_ms[points])
        training = _sample_artificial_gaps(series, references, gaps.interval_counts[gap_indices[points]])
        estimates[points] += _predict_departures(terms, *training)
    return times_ms, estimates.clip(series.values.min(), series.values.max())


def _compute_terms(
    series: Series, references: Sequence[Series], before: np.ndarray, after: np.ndarray, times_ms: np.ndarray
) -> np.ndarray:
    """Return a row of regression terms for each time between the readings at `before` and `after`. NaN is unknown."""
    start_ms, end_ms = series.times_ms[before], series.times_ms[after]
    fraction, change = (times_ms - start_ms) / (end_ms - start_ms), series.values[after] - series.values[before]

    def compute_departure(source: Series, lag_ms: int = 0) -> np.ndarray:
        start, value, end = (source.interpolate(times + lag_ms) for times in (start_ms, times_ms, end_ms))
        return value - start - fraction * (end - start)

    terms = [compute_departure(reference) for reference in references]
    terms += [compute_departure(series, sign * lag * DAY_MS) for lag in _DAY_LAGS for sign in (-1, 1)]
    for index, sign, weight in ((before, -1, 1 - fraction), (after, 1, fraction)):  # the cubic Hermite basis
        step_ms = series.steps_ms[before]
        slope = sign * (series.interpolate(series.times_ms[index] + sign * step_ms) - series.values[index]) / step_ms
        terms.append((slope * (end_ms - start_ms) - change) * fraction * (1 - fraction) * weight)
    return np.column_stack(terms)


def _sample_artificial_gaps(
    series: Series, references: Sequence[Series], interval_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms and the true departures of points in unbroken runs, with lengths from `interval_counts`."""
    rng, reading_count = np.random.default_rng(0), len(series.times_ms)
    before = rng.permutation(np.arange(0, reading_count, reading_count // _TRAINING_POINT_COUNT + 1))
    counts = rng.choice(interval_counts, len(before))
    before, counts = before[before + counts < reading_count], counts[before + counts < reading_count]
    is_unbroken = series.times_ms[before + counts] - series.times_ms[before] < (counts + 0.5) * series.steps_ms[before]
    before, counts = before[is_unbroken], counts[is_unbroken]
    after, inside = before + counts, before + rng.integers(1, counts)
    times_ms, values = series.times_ms, series.values
    fraction = (times_ms[inside] - times_ms[before]) / (times_ms[after] - times_ms[before])
    departures = values[inside] - values[before] - fraction * (values[after] - values[before])
    return _compute_terms(series, references, before, after, times_ms[inside]), departures


def _predict_departures(terms: np.ndarray, training_terms: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """Solve one regression for each pattern of known terms: in an outage of the whole station, no reference is."""
    predictions = np.zeros(len(terms))
    is_usable = (np.abs(training_terms) > 1e-9).sum(axis=0) >= _MIN_TRAINING_POINT_COUNT
    if not (is_usable.any() and departures.any()):
        return predictions
    terms = terms[:, is_usable]
    gram, moments = build_robust_equations(np.nan_to_num(training_terms[:, is_usable]), departures, _RIDGE)
    is_known = ~np.isnan(terms)
    patterns = pl.DataFrame({"pattern": is_known @ (1 << np.arange(terms.shape[1]))}).with_row_index()
    for indices in patterns.group_by("pattern").agg("index")["index"]:
        rows, columns = indices.to_numpy(), np.flatnonzero(is_known[indices[0]])
        weights = np.linalg.solve(gram[np.ix_(columns, columns)], moments[columns])
        predictions[rows] = terms[np.ix_(rows, columns)] @ weights
    return predictions


def build_robust_equations(terms: np.ndarray, targets: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal equations of a ridge regression, reweighted towards least absolute deviations (IRLS).

    Plain least squares would be dominated by a few wetting fronts, and add noise to the many quiet readings.
    """
    floor = 0.1 * np.abs(targets).mean() + 1e-12

    def build_equations(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = terms.T / np.maximum(np.abs(residuals), floor)
        gram = weighted @ terms
        return gram + ridge * np.diag(gram.diagonal()), weighted @ targets

    equations = build_equations(targets)
    for _ in range(_REWEIGHTING_COUNT):
        equations = build_equations(targets - terms @ np.linalg.solve(*equations))
    return equations
