"""The forecast drill: measure forecast error against the farm's station, and score frost watches based on forecasts."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl

from ...detectors.engine import Engine
from ...detectors.registry import list_detectors
from ...pipeline.model.records import LIVE, Finding, as_observations
from ...pipeline.model.times import DAY_S, HOUR_S
from ...pipeline.notices import Notice
from ...producers.simulation.farm.fleet import Fleet
from ...producers.simulation.farm.forecasts import Forecaster
from ...producers.simulation.farm.settings import ForecastSettings
from ..assess import Advance, build_catalog_notices
from .report import Column, DrillResult, ResultTable, build_rows
from .seasons import Seasons

WATCH_LEAD_H, ISSUE_INTERVAL_H, LEAD_DAYS, WARM_UP_DAYS = 12, 12, 5, 3
HORIZON_H = 36  # so that the forecast in effect WATCH_LEAD_H before a frost covers that frost with a margin
MARGINS_C, PROBABILITIES = (0, 1, 2, 3), (0.5, 0.3, 0.1)
STATION = ("air_temperature", "relative_humidity", "wind_speed")
CONTROL = "perfect forecast (control)"
VARIANTS = STATION_ONLY, WITH_FORECAST = "Headland, station alone", "Headland, with the forecast"
ERROR_COLUMNS = (
    Column("lead", "Lead"),
    Column("bias_c", "Bias, °C", "+.2f"),
    Column("rms_error_c", "Hourly RMS error, °C", ".2f", "°C"),
    Column("minimum_error_c", "Mean error of the minimum, °C", ".2f", "°C"),
    Column("spread_c", "Ensemble spread, °C", ".2f", "°C"),
)
WATCH_COLUMNS = (
    Column("watch", "Watch"),
    Column("standing", f"Standing {WATCH_LEAD_H} h ahead", ".1%", "%"),
    Column("missed", "Missed", ".0f"),
    Column("false_episodes", "False episodes", ".0f", "episodes"),
    Column("time_on_watch", "Time on watch", ".0%", "%"),
)


class WatchCounts(NamedTuple):
    frosts: int
    misses: int
    false_episodes: int
    active_hours: int
    total_hours: int


def score_watch(is_active: np.ndarray, true_c: np.ndarray, first_noon_h: int) -> WatchCounts:
    """Score an hourly watch mask against `true_c`, which must extend one day beyond it.

    Nights run from noon to noon. An episode is false if no frost occurs during it or in the following day.
    """
    frost_h = np.flatnonzero(true_c <= 0)
    onsets_h = frost_h[np.unique((frost_h - first_noon_h) // 24, return_index=True)[1]]
    onsets_h = onsets_h[(onsets_h >= WATCH_LEAD_H) & (onsets_h < len(is_active))]
    starts_h, ends_h = np.flatnonzero(np.diff(is_active, prepend=False, append=False)).reshape(-1, 2).T
    is_false = frost_h.searchsorted(starts_h) == frost_h.searchsorted(ends_h + HORIZON_H - ISSUE_INTERVAL_H, "right")
    miss_count = (~is_active[onsets_h - WATCH_LEAD_H]).sum()
    return WatchCounts(len(onsets_h), miss_count, is_false.sum(), is_active.sum(), len(is_active))


class SpringSimulation:
    """One spring at one station, sampled hourly. Hour 0 is the issue time of the first forecast."""

    def __init__(self, seasons: Seasons, start_s: float, settings: ForecastSettings) -> None:
        self.name, self.hour_count = f"{start_s:.0f}", 24 * seasons.season.day_count
        self.start_s, warm_up_h = start_s // DAY_S * DAY_S, 24 * WARM_UP_DAYS
        farm = seasons.settings.model_copy(update={"station": STATION})
        self._fleet = Fleet(farm, seasons.seed, self.start_s - WARM_UP_DAYS * DAY_S, HOUR_S, seasons.record)
        [self.sensors], self._settings = self._fleet.catalog.values(), settings
        [chunk] = self._fleet.iter_chunks(warm_up_h + self.hour_count + 24 * LEAD_DAYS)
        self._observations = chunk.to_observations(LIVE).head(len(STATION) * (warm_up_h + self.hour_count))
        air_rows = slice(warm_up_h * len(STATION), None, len(STATION))
        self.true_c, self.measured_c = chunk.true_values[air_rows], chunk.readings[air_rows]
        self.first_noon_h = round(12 - (self.sensors[0].longitude or 0) / 15)

    def _make_forecaster(self, **overrides: float) -> Forecaster:
        settings = self._settings.model_copy(update={"every_h": ISSUE_INTERVAL_H} | overrides)
        return Forecaster(settings, self._fleet.weather_generator)

    def predict_air_c(self, **overrides: float) -> np.ndarray:
        """Return forecasts with shape (issue, member, lead hour). `overrides` replace `ForecastSettings` fields."""
        forecaster = self._make_forecaster(reach_h=24 * LEAD_DAYS - 1, **overrides)
        issue_times_s = forecaster.list_issue_times_s(self.start_s, self.start_s + self.hour_count * HOUR_S)
        return forecaster.predict_air_c(issue_times_s)[:, 0]

    def iter_stream(self) -> Iterator[Notice | pl.DataFrame]:
        """Yield the station's readings as two farms: one that receives the ensemble mean, and one with no forecast."""
        forecaster = self._make_forecaster(members=1, reach_h=HORIZON_H + ISSUE_INTERVAL_H)
        farms = [self.name + variant for variant in VARIANTS]
        copies = pl.concat(self._observations.with_columns(farm=pl.lit(farm)) for farm in farms)
        yield from build_catalog_notices(dict.fromkeys(farms, self.sensors))
        yield from forecaster.merge_into([copies.sort("time", maintain_order=True)], self.start_s, farms[1:], LIVE)

    def mask_open_hours(self, findings: list[Finding]) -> np.ndarray:
        times_s, is_open = self.start_s + HOUR_S * np.arange(self.hour_count), np.zeros(self.hour_count, bool)
        for finding in findings:
            closed_s = finding.closed.timestamp() if finding.closed else np.inf
            is_open |= (finding.opened.timestamp() <= times_s) & (times_s < closed_s)
        return is_open


def _detect_frost(springs: list[SpringSimulation]) -> dict[str, list[Finding]]:
    """Return the frost findings by farm. The springs are interleaved in one engine to make its batches larger."""
    engine, latest = Engine([detector for detector in list_detectors() if detector.name == "frost"]), {}
    for items in zip_longest(*(spring.iter_stream() for spring in springs)):
        for notice in (item for item in items if isinstance(item, Notice)):
            engine.apply(notice)
        if batches := [item for item in items if isinstance(item, pl.DataFrame)]:
            latest |= {finding.id: finding for finding in engine.assess(as_observations(pl.concat(batches))).findings}
    by_farm = defaultdict(list)
    for finding in latest.values():
        if finding.check != "frost_unknown":
            by_farm[finding.farm].append(finding)
    return by_farm


def _evaluate_watches(spring: SpringSimulation, members_c: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each watch rule, whether it is active after each forecast issue."""
    perfect_c = spring.predict_air_c(error_c=0, error_growth_c_per_day=0, bias_c=0, members=1)
    window_c = members_c[..., : HORIZON_H + 1]
    minimum_c, frost_probability = window_c.mean(axis=1).min(axis=1), (window_c.min(axis=2) <= 0).mean(axis=1)
    return {
        CONTROL: perfect_c[:, 0, : HORIZON_H + 1].min(axis=1) <= 0,
        **{f"forecast of {margin_c} °C or less": minimum_c <= margin_c for margin_c in MARGINS_C},
        **{f"ensemble chance of {100 * threshold:g} %": frost_probability >= threshold for threshold in PROBABILITIES},
    }


def _compute_errors(spring: SpringSimulation, members_c: np.ndarray) -> list[np.ndarray]:
    """Return the bias, MSE, MAE of the daily minimum, and ensemble variance, each by lead day."""
    windows_c = np.lib.stride_tricks.sliding_window_view(spring.measured_c, 24 * LEAD_DAYS)
    hourly = windows_c[: spring.hour_count : ISSUE_INTERVAL_H], members_c.mean(1), members_c.var(1)
    measured_c, mean_c, variance = (values.reshape(-1, LEAD_DAYS, 24) for values in hourly)
    minimum_error_c = abs(mean_c.min(axis=2, keepdims=True) - measured_c.min(axis=2, keepdims=True))
    error_c = mean_c - measured_c
    return [values.mean(axis=(0, 2)) for values in (error_c, error_c**2, minimum_error_c, variance)]


def _build_error_sheet(errors: list[list[np.ndarray]], member_count: int) -> ResultTable:
    bias_c, mse, mae_c, variance = np.mean(errors, axis=0)
    metrics = {"bias_c": bias_c, "rms_error_c": mse**0.5, "minimum_error_c": mae_c, "spread_c": variance**0.5}
    rows = build_rows("lead", [f"day {day + 1}" for day in range(LEAD_DAYS)], metrics)
    caption = f"The mean of {member_count} members, less the station's readings."
    return ResultTable("errors", "Forecast error", caption, ERROR_COLUMNS, rows)


def _build_watch_sheet(counts: dict[str, list[WatchCounts]]) -> ResultTable:
    frosts, misses, false_episodes, active_hours, total_hours = np.sum(list(counts.values()), axis=1).T
    recall = np.where(frosts > 0, 1 - misses / np.maximum(frosts, 1), np.nan)
    metrics = {"frosts": frosts, "standing": recall, "missed": misses, "false_episodes": false_episodes}
    rows = build_rows("watch", list(counts), metrics | {"time_on_watch": active_hours / total_hours})
    caption = f"Nights with frost: {frosts[0]}. A run every {ISSUE_INTERVAL_H} h looks {HORIZON_H} h ahead."
    return ResultTable("watches", "Frost watch", caption, WATCH_COLUMNS, rows)


def run_forecast_drill(seasons: Seasons, settings: ForecastSettings, advance: Advance = lambda _: None) -> DrillResult:
    """Call `advance` once per spring, and once more after running the frost detector."""
    springs, errors, counts = [], [], defaultdict(list)
    for start_s in seasons.starts_s:
        springs.append(spring := SpringSimulation(seasons, start_s, settings))
        members_c = spring.predict_air_c()
        errors.append(_compute_errors(spring, members_c))
        for name, is_active in _evaluate_watches(spring, members_c).items():
            counts[name].append(score_watch(is_active.repeat(ISSUE_INTERVAL_H), spring.true_c, spring.first_noon_h))
        advance(1)
    findings = _detect_frost(springs)
    for spring, variant in product(springs, VARIANTS):
        is_active = spring.mask_open_hours(findings[spring.name + variant])
        counts[variant].append(score_watch(is_active, spring.true_c, spring.first_noon_h))
    advance(1)

    watches = _build_watch_sheet(counts)
    criterion = "a perfect forecast must miss no frost and raise no false episode"
    passed = watches.rows[0]["missed"] == watches.rows[0]["false_episodes"] == 0
    return DrillResult("forecast", seasons, [_build_error_sheet(errors, settings.members), watches], criterion, passed)
