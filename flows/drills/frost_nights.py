"""Splits a thermometer's record into nights, and counts the hits and false positives of an alarm on them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...pipeline.model.times import DAY_S, HOUR_S

NIGHT_START_H, NIGHT_DURATION_H, EVENING_H, DAILY_PEAK_H = 15, 19, 18, 15.5  # solar time
MAX_GAP_S = 3 * HOUR_S
SAFE_MARGIN_C, COLD_START_MARGIN_C = 1.0, 2.0  # above the frost threshold
CHANCE_BIN_EDGES = (0.0, 0.02, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


class Night(NamedTuple):
    start_s: float
    end_s: float
    frost_s: float  # when the air first reached the threshold, or NaN
    is_safe: bool
    is_cold_start: bool  # starts too near the threshold to allow any lead time
    minimum_error_c: float  # error of the minimum predicted at EVENING_H, or NaN
    evening_chance: float = math.nan  # of frost, as stated at EVENING_H

    @property
    def is_frost(self) -> bool:
        return not math.isnan(self.frost_s)


class AlarmIntervals(NamedTuple):
    """The opening and closing times of one alarm, each sorted."""

    opened_s: np.ndarray
    closed_s: np.ndarray

    def is_open(self, time_s: float, duration_s: float = 0) -> bool:
        """Return whether the alarm is open at `time_s`, or at any time in the following `duration_s`."""
        opened_count = self.opened_s.searchsorted(time_s + duration_s, "right")
        return bool(opened_count > self.closed_s.searchsorted(time_s, "right"))


@dataclass
class AlarmCounts:
    """The field names are JSON keys in the drill's output."""

    warned_3h: int = 0
    warned_6h: int = 0
    false_nights: int = 0
    warned_nights: int = 0
    openings: int = 0
    cold_starts_warned: int = 0

    def add(self, night: Night, alarm: AlarmIntervals) -> None:
        if night.is_cold_start:
            self.cold_starts_warned += night.is_frost and alarm.is_open(night.frost_s)
            return
        if night.is_frost:
            self.warned_3h += alarm.is_open(night.frost_s - 3 * HOUR_S)
            self.warned_6h += alarm.is_open(night.frost_s - 6 * HOUR_S)
        if alarm.is_open(night.start_s, night.end_s - night.start_s):
            self.warned_nights += 1
            self.false_nights += night.is_safe
            self.openings += int(np.sum((alarm.opened_s >= night.start_s) & (alarm.opened_s <= night.end_s)))


def iter_nights(
    times_s: np.ndarray, air_c: np.ndarray, predicted_c: np.ndarray, chances: np.ndarray, longitude: float
) -> Iterator[Night]:
    """Yield the nights with no gap over `MAX_GAP_S`. `air_c` and `predicted_c` are relative to the frost threshold."""
    if math.isnan(longitude):  # estimate it from the phase of the diurnal cycle (single-bin DFT)
        diurnal = np.sum((air_c - air_c.mean()) * np.exp(2j * np.pi * times_s / DAY_S))
        longitude = 15 * DAILY_PEAK_H - float(np.angle(diurnal, deg=True))
    offset_s = (NIGHT_START_H - round(longitude / 15)) * HOUR_S
    for start_s in np.unique((times_s - offset_s) // DAY_S) * DAY_S + offset_s:
        end_s = start_s + NIGHT_DURATION_H * HOUR_S
        rows = slice(times_s.searchsorted(start_s), times_s.searchsorted(end_s, "right"))
        night_s, night_c = times_s[rows], air_c[rows]
        if np.diff([start_s, *night_s, end_s]).max() <= MAX_GAP_S:
            frost_s = night_s[np.argmax(night_c <= 0)] if night_c.min() <= 0 else math.nan
            evening_row = times_s.searchsorted(start_s + (EVENING_H - NIGHT_START_H) * HOUR_S, "right") - 1
            is_safe, is_cold_start = bool(night_c.min() > SAFE_MARGIN_C), bool(night_c[0] <= COLD_START_MARGIN_C)
            error_c = float(predicted_c[evening_row] - night_c.min())
            yield Night(start_s, end_s, float(frost_s), is_safe, is_cold_start, error_c, float(chances[evening_row]))


def compute_reliability(nights: Sequence[Night]) -> list[dict[str, float]]:
    """Return the mean evening chance and the fraction of frosts in each non-empty bin of CHANCE_BIN_EDGES."""
    outcomes = [(night.evening_chance, night.is_frost) for night in nights if not night.is_cold_start]
    chances, is_frost = np.reshape(outcomes, (-1, 2)).T
    return [
        {
            "from_chance": lower,
            "to_chance": upper,
            "nights": int(is_in_bin.sum()),
            "mean_chance": round(float(chances[is_in_bin].mean()), 4),
            "frost_fraction": round(float(is_frost[is_in_bin].mean()), 4),
        }
        for lower, upper in itertools.pairwise(CHANCE_BIN_EDGES)
        # A chance of exactly 1 reports a frost that has already arrived.
        if (is_in_bin := (chances >= lower) & (chances < upper)).any()
    ]
