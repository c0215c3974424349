"""Synthetic forecasts: the simulated future weather plus a configured error that grows with lead time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
import polars as pl

from ....pipeline.model.times import HOUR_S, to_datetime
from ....pipeline.notices import Forecast, ForecastPoint, Notice
from ..prng import sample_normal, sample_smooth_noise, sample_uniform, split_keys
from .settings import ForecastSettings
from .world import WeatherGenerator

ERROR_CORRELATION_H = 18.0  # a run's error at dusk is correlated with its error at dawn
SHARED_VARIANCE_FRACTION = 0.4  # of the error variance, shared between successive runs
RAIN_AMOUNT_SIGMA = 0.5  # of the log-normal multiplier
VALUES_PER_BLOCK = 2_500


class Forecaster:
    """Issues a forecast run for each farm at every multiple of `every_h` from midnight UTC."""

    def __init__(self, settings: ForecastSettings, generator: WeatherGenerator) -> None:
        self.settings, self._generator = settings, generator
        self.leads_h = np.arange(settings.reach_h + 1)
        self._keys = split_keys(generator.sites["key"], "forecast")

    def list_issue_times_s(self, start_s: float, end_s: float) -> np.ndarray:
        every_s = self.settings.every_h * HOUR_S
        return np.arange(np.ceil(start_s / every_s), np.ceil(end_s / every_s)) * every_s

    def predict_air_c(self, issues_s: np.ndarray) -> np.ndarray:
        """Return forecasts by [run, farm, member, lead hour]: a shared run error plus a member spread of equal size."""
        settings, first_h = self.settings, int(issues_s[0] // HOUR_S)
        issues_h = (issues_s // HOUR_S).astype(np.int64)[:, np.newaxis, np.newaxis, np.newaxis]
        valid_h, keys = issues_h + self.leads_h, self._keys[:, np.newaxis, np.newaxis]
        true_c = self._generator.sample(HOUR_S * np.arange(first_h, valid_h.max() + 1), HOUR_S)["air_c"]
        true_c = true_c[valid_h - first_h, np.arange(len(keys))[:, np.newaxis, np.newaxis]]
        run_keys, position = split_keys(keys + issues_h.astype(np.uint64), "run"), valid_h / ERROR_CORRELATION_H
        error = SHARED_VARIANCE_FRACTION**0.5 * sample_smooth_noise(keys, position)
        error = error + (1 - SHARED_VARIANCE_FRACTION) ** 0.5 * sample_smooth_noise(run_keys, position + 0.5)
        members = np.arange(settings.members, dtype=np.uint64)[:, np.newaxis]
        spread = sample_smooth_noise(split_keys(run_keys + members, "member"), position)
        spread -= spread.mean(axis=2, keepdims=True)
        return true_c + settings.bias_c + settings.compute_error_std_c(self.leads_h) * (error + spread)

    def predict_rain_mm(self, true_mm: np.ndarray, days: np.ndarray, lead_days: int) -> np.ndarray:
        """Return each day's rain as forecast `lead_days` earlier. `true_mm` is by [day, farm], with day numbers `days`.

        A wrong forecast takes the rain of a random day, which produces both misses and false alarms.
        """
        keys = split_keys(self._keys, f"rain {lead_days}")
        is_wrong = sample_uniform(keys, days) < 1 - (1 - self.settings.rain_wrong) ** (1 + lead_days / 2)
        other_day = (sample_uniform(split_keys(keys, "other"), days) * len(true_mm)).astype(int)
        deviate = sample_normal(split_keys(keys, "amount"), days)
        multiplier = np.exp(RAIN_AMOUNT_SIGMA * deviate - RAIN_AMOUNT_SIGMA**2 / 2)
        return np.where(is_wrong, np.take_along_axis(true_mm, other_day, axis=0), true_mm) * multiplier

    def _iter_notices(self, start_s: float, farms: Sequence[str], run: str) -> Iterator[Forecast]:
        """Yield each farm's ensemble mean at each issue time, indefinitely. Computed in blocks."""
        block_s = max(VALUES_PER_BLOCK // (len(self._keys) * len(self.leads_h)), 1) * self.settings.every_h * HOUR_S
        for first_s in count(start_s, block_s):
            issues_s = self.list_issue_times_s(first_s, first_s + block_s)
            block_c = self.predict_air_c(issues_s).mean(axis=2).clip(-90, 60).round(1)
            for issue_s, means_c in zip(issues_s.tolist(), block_c, strict=True):
                times = [to_datetime(issue_s + lead_h * HOUR_S) for lead_h in self.leads_h.tolist()]
                for farm, air_c in zip(farms, means_c.tolist(), strict=True):
                    pairs = zip(times, air_c, strict=True)
                    points = tuple(ForecastPoint(time=time, air_temperature_c=value) for time, value in pairs)
                    yield Forecast(run=run, farm=farm, issued=times[0], points=points)

    def merge_into(
        self, stream: Iterable[Notice | pl.DataFrame], start_s: float, farms: Sequence[str], run: str
    ) -> Iterator[Notice | pl.DataFrame]:
        """Yield `stream`, inserting each run's mean before the first observation at or after its issue time."""
        notices = self._iter_notices(start_s, farms, run)
        notice = next(notices)
        for item in stream:
            if not isinstance(item, pl.DataFrame) or item.is_empty():
                yield item
                continue
            watermark_s, start = np.maximum.accumulate(item["time"].to_physical().to_numpy()) / 1000, 0
            while (issue_s := notice.issued.timestamp()) <= watermark_s[-1]:
                if (end := int(watermark_s.searchsorted(issue_s))) > start:
                    yield item[start:end]
                yield notice
                notice, start = next(notices), end
            yield item[start:]
