"""Estimate a sensor's error during its `bias` and `drift` findings.

A finding gives the error's sign and rough size. The record must confirm them, or the readings are not corrected: by a
jump at the onset, by a jump back at the repair, or by a steady departure from other sensors of the same quantity.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...pipeline.model.records import Finding
from ...pipeline.model.times import to_epoch_ms
from .gaps import DAY_MS, Series, build_robust_equations

CORRECTED_CHECKS = ("bias", "drift")

# These were chosen on the networks TxSON, COSORE, Hamburg and "other" of benchmarks/clean_errors.py.
_HOUR_MS = DAY_MS // 24
_JUMP_DURATIONS_MS = tuple(hours * _HOUR_MS for hours in (0, 3, 6, 12, 24))  # 0 is one sampling interval
_MIN_SIZE_RATIO, _MAX_SIZE_RATIO = 0.6, 2.5  # of a measured error to the finding's
_MAX_JUMP_GROWTH = 1.15  # a jump is complete once a longer duration adds less than this
_JUMP_QUANTILE = 0.999  # a jump exceeds this fraction of the changes outside the episode
_CONTEXT_MS, _MIN_CONTEXT_MS = 120 * DAY_MS, 7 * DAY_MS  # of good readings around an episode
_MIN_PEER_COVERAGE = 0.8
_MIN_EXPLAINED, _MIN_SIGNAL_TO_NOISE = 0.93, 5.0  # of a ramp or a step that is fitted to the departure from the peers
_RIDGE = 0.02
_MAX_ONSET_DELAY_MS, _MAX_REPAIR_LEAD_MS = 4 * DAY_MS, DAY_MS // 2  # from the first and last flags


class _Jump(NamedTuple):
    start_ms: int
    end_ms: int
    size: float


def correct_readings(
    series: Series, is_flagged: np.ndarray, peers: Sequence[Series], findings: Sequence[Finding]
) -> np.ndarray:
    """Return the corrected value of each reading in `series` that `is_flagged`, and NaN for any other."""
    corrected = np.full(len(is_flagged), np.nan)
    for first, end in np.flatnonzero(np.diff(is_flagged, prepend=False, append=False)).reshape(-1, 2):
        first_ms, last_ms = series.times_ms[[first, end - 1]]
        matches = [finding for finding in findings if first_ms <= to_epoch_ms(finding.opened) <= last_ms + _HOUR_MS]
        if not matches or not (expected := matches[0].evidence.get("offset")):  # a wrong gain has `share` instead
            continue
        window = slice(*np.searchsorted(series.times_ms, [first_ms - _CONTEXT_MS, last_ms + _CONTEXT_MS]))
        context = Series(*(column[window] for column in series))
        episode = slice(first - window.start, end - window.start)
        errors = _estimate_errors(
            context, ~is_flagged[window], episode, peers, to_epoch_ms(matches[0].opened), expected
        )
        corrected[first:end] = series.values[first:end] - errors
    return corrected


def _estimate_errors(
    series: Series, is_good: np.ndarray, episode: slice, peers: Sequence[Series], opened_ms: int, expected: float
) -> np.ndarray | float:
    times_ms = series.times_ms[episode]
    if series.steps_ms[is_good].sum() < DAY_MS:
        return np.nan
    departures = _compute_departures(series, is_good, episode, peers)
    signal = series._replace(values=_remove_daily_cycle(series, is_good) if departures is None else departures)
    last_onset_ms = min(times_ms[0] + _MAX_ONSET_DELAY_MS, opened_ms)
    onset = _find_jump(signal, is_good, times_ms[0] - DAY_MS, last_onset_ms, expected)
    repair = _find_jump(signal, is_good, times_ms[-1] - _MAX_REPAIR_LEAD_MS, times_ms[-1], -expected)
    if onset and departures is not None:  # rain is a jump too, but its departure from the peers does not last
        later = departures[episode][(times_ms >= onset.end_ms) & ~np.isnan(departures[episode])]
        is_lasting = len(later) and 1 / _MAX_SIZE_RATIO < np.median(later) / onset.size < _MAX_SIZE_RATIO
        onset = onset if is_lasting else None
    if onset:
        repair = repair if repair and repair.start_ms > onset.end_ms else None
        knots = [(onset.start_ms, 0.0), (onset.end_ms, onset.size)]
        knots += [(repair.start_ms, -repair.size), (repair.end_ms, 0.0)] if repair else []
        return np.interp(times_ms, [time_ms for time_ms, _ in knots], [error for _, error in knots])
    fit = None if departures is None else _fit_departures(signal, is_good, episode, opened_ms, expected)
    if repair and repair.start_ms > times_ms[0] and fit is None:
        return np.interp(times_ms, [times_ms[0], repair.start_ms, repair.end_ms], [0, -repair.size, 0])
    return np.nan if fit is None else fit


def _remove_daily_cycle(series: Series, is_good: np.ndarray) -> np.ndarray:
    """Subtract the first two daily harmonics, so that a jump's size excludes the usual change at that hour."""
    angles = np.outer(2 * np.pi * (series.times_ms % DAY_MS) / DAY_MS, [1, 2])
    terms = np.column_stack([np.sin(angles), np.cos(angles), np.ones(len(angles))])
    return series.values - terms @ np.linalg.lstsq(terms[is_good], series.values[is_good])[0]


def _compute_departures(
    series: Series, is_good: np.ndarray, episode: slice, peers: Sequence[Series]
) -> np.ndarray | None:
    """Return the residuals of a regression on the peers, fitted to the good readings, or None without enough data."""
    columns = [peer.interpolate(series.times_ms) for peer in peers]
    columns = [
        column
        for column in columns
        if min((~np.isnan(column[rows])).mean() for rows in (episode, is_good)) >= _MIN_PEER_COVERAGE
        and np.nanstd(column[is_good]) > 1e-6
    ]
    if not columns:
        return None
    terms = np.column_stack(columns)
    is_fitted = is_good & ~np.isnan(terms).any(axis=1)
    if series.steps_ms[is_fitted].sum() < _MIN_CONTEXT_MS or not np.ptp(terms[is_fitted], axis=0).all():
        return None
    terms, targets = terms - terms[is_fitted].mean(axis=0), series.values - series.values[is_fitted].mean()
    weights = np.linalg.solve(*build_robust_equations(terms[is_fitted], targets[is_fitted], _RIDGE))
    return targets - terms @ weights


def _find_jump(series: Series, is_good: np.ndarray, first_ms: int, last_ms: int, expected: float) -> _Jump | None:
    """Return the shortest unusual change of about `expected` that starts from `first_ms` to `last_ms`."""
    starts = slice(*np.searchsorted(series.times_ms, [first_ms, last_ms + 1]))
    jumps = []
    for duration_ms in _JUMP_DURATIONS_MS:
        ends = np.searchsorted(series.times_ms, series.times_ms + max(duration_ms, 1)).clip(max=len(is_good) - 1)
        ratios = (series.values[ends] - series.values) / expected
        is_unbroken = series.times_ms[ends] - series.times_ms <= duration_ms + 3 * series.steps_ms
        ratios = np.where(is_unbroken, np.nan_to_num(ratios), 0)
        usual = np.quantile(np.append(ratios[is_good & is_good[ends]], 0), _JUMP_QUANTILE)
        index = int(starts.start + ratios[starts].argmax())
        jump = _Jump(series.times_ms[index], series.times_ms[int(ends[index])], ratios[index] * expected)
        jumps.append((jump, ratios[index], max(usual, _MIN_SIZE_RATIO) < ratios[index] < _MAX_SIZE_RATIO))
    pairs = pairwise(jumps)
    complete = (jump for (jump, ratio, is_valid), longer in pairs if is_valid and longer[1] < _MAX_JUMP_GROWTH * ratio)
    return next(complete, None)


def _fit_departures(
    departures: Series, is_good: np.ndarray, episode: slice, opened_ms: int, expected: float
) -> np.ndarray | None:
    """Return the step or the ramp that best fits the episode's departures, if it explains most of them."""
    times_ms, values = departures.times_ms[episode], departures.values[episode]
    is_known = ~np.isnan(values)
    onsets_ms = np.linspace(times_ms[0] - 30 * DAY_MS, min(opened_ms, times_ms[-1] - 1), 40)
    shapes = [np.ones(len(times_ms)), *((times_ms - onset_ms).clip(0) for onset_ms in onsets_ms)]
    fits = (shape * (shape @ np.nan_to_num(values)) / max(shape @ (shape * is_known), 1) for shape in shapes)
    fit = min(fits, key=lambda fit: np.nansum((values - fit) ** 2))
    is_explained = np.nansum((values - fit) ** 2) < (1 - _MIN_EXPLAINED) * np.nansum(values**2)
    noise = np.sqrt(np.nanmean(departures.values[is_good] ** 2))
    is_confirmed = fit[-1] / expected > _MIN_SIZE_RATIO and abs(fit[-1]) > _MIN_SIGNAL_TO_NOISE * noise
    return fit if is_explained and is_confirmed else None
