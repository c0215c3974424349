"""Tell running totals from amounts, and select one of the columns that report the same rain."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ....pipeline.model.times import DAY_S, HOUR_S
from ..meanings import has_tokens, split_tokens
from ..table import Column
from ..vocabulary import HEADINGS, join_patterns
from .samples import Sample

_QUALIFIERS = HEADINGS["qualifiers"]
_MIN_STEPS = 8  # from a positive value, to classify a column
_MIN_TOTAL_FRACTION = 0.85  # of those steps do not fall in a running total; an amount falls after every shower
_MAX_AMOUNT_FRACTION = 0.7
_MIN_PLATEAU_STEPS = 6  # rain is rarely steady to the last digit for this many readings
_MAX_STEADY_AMOUNT = 20  # in mm or in inches; a larger value that never changes is a total in a dry spell


def is_running_total(sample: Sample) -> bool | None:
    """Return whether the values are a running total, or None if they do not show it."""
    values = sample.values
    previous, steps = values[:-1], np.diff(values)
    if (is_wet := previous > 0).sum() < _MIN_STEPS:
        return None
    held_fraction = (steps[is_wet] >= -0.02 * previous[is_wet]).mean()  # a weighing gauge jitters
    if held_fraction <= _MAX_AMOUNT_FRACTION:
        return False
    levels = np.unique(values[values > 0])
    if len(levels) == 1:  # a stuck gauge, unless the value is impossible as an amount
        return True if levels[0] > _MAX_STEADY_AMOUNT and values.all() else None
    is_plateau = (steps == 0) & (previous > levels[0])
    has_plateau = (np.convolve(is_plateau, np.ones(_MIN_PLATEAU_STEPS)) == _MIN_PLATEAU_STEPS).any()
    is_rising = (steps[is_wet] > 0).sum() >= 3 * (steps[is_wet] < -0.02 * previous[is_wet]).sum()
    never_falls = held_fraction == 1 and (steps > 0).sum() >= 3
    if held_fraction >= _MIN_TOTAL_FRACTION and (
        never_falls or (has_plateau and (is_rising or _has_fixed_reset_time(sample)))
    ):
        return True
    return None


def _has_fixed_reset_time(sample: Sample) -> bool:
    """Return whether the total falls only at one time of day."""
    falls_s = sample.clocks_ms[1:][np.diff(sample.values) < 0] / 1000
    return len(np.unique(falls_s % DAY_S // HOUR_S)) <= 2


def classify_rain(columns: Sequence[Column], samples: Mapping[int, Sample]) -> list[Column]:
    """Set `cumulative`, and give a `reason` to each column that repeats another's rain. samples is by index."""
    columns, ranks_by_gauge = list(columns), {}
    for index, column in enumerate(columns):
        if column.measures in ("rain", "irrigation") and not column.reason:
            columns[index], rank = _classify_column(column, samples[index])
            periods = join_patterns([*_QUALIFIERS["period"], *_QUALIFIERS["rolling"], *_QUALIFIERS["cumulative"]])
            gauge = re.sub(rf"\b{periods}\b|\b(of|per|since|last|this|d[eu]l?|la?)\b", "", _split_rain_tokens(column))
            ranks_by_gauge.setdefault((column.measures, *gauge.split()), {})[index] = rank
    for ranks in ranks_by_gauge.values():
        best = min(ranks, key=lambda index: (not len(samples[index].values), ranks[index]))
        for index, rank in ranks.items():
            if rank != ranks[best] and not columns[best].reason:
                reason = f"the same rain as {columns[best].name!r}"
                columns[index] = replace(columns[index], reason=reason, is_ambiguous=False)
    return columns


def _split_rain_tokens(column: Column) -> str:
    return re.sub("(?<=[a-z])(?=rain|regen)", " ", split_tokens(column.name))  # as in `dailyrainin`


def _classify_column(column: Column, sample: Sample) -> tuple[Column, int]:
    """Return the column and its rank: an amount is best, then the totals by period, then a rolling sum."""
    periods, step_s, is_total = _QUALIFIERS["period"], sample.step_ms / 1000, is_running_total(sample)
    tokens = _split_rain_tokens(column)
    if match := re.search(rf"\b{join_patterns(_QUALIFIERS['rolling'])}\b", tokens):
        window_s = HOUR_S * int(hours[0]) if (hours := re.search(r"\d+", match[0])) else HOUR_S
        if 0 < step_s < 0.9 * window_s:
            reason = "a rolling sum over a period longer than the time step"
            return replace(column, reason=reason, is_ambiguous=True), len(periods) + 2
        return column, len(periods) + 1
    period = next((rank for rank, pattern in enumerate(periods, 1) if has_tokens(tokens, [pattern])), 0)
    is_total_by_name = column.cumulative or (period > 1 and step_s < 0.9 * DAY_S)  # `total` may be of the interval
    votes = 0 if is_total is None else 1 if is_total else -1
    cumulative = is_total_by_name if is_total is None else is_total
    return replace(column, cumulative=cumulative, total_votes=votes), period or int(cumulative)
