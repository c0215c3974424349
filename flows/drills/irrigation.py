"""The irrigation drill: tune watering rules for one bed on alternate summers, and score them on the held-out ones.

It also measures the cost of drift in the probe that controls irrigation, with and without the detectors in the loop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ...detectors.engine import Engine
from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import TIME, as_observations
from ...pipeline.model.times import DAY_S, HOUR_S
from ...producers.simulation.farm.forecasts import Forecaster
from ...producers.simulation.farm.settings import Bed, ForecastSettings
from ...producers.simulation.farm.soil import find_layer
from ...producers.simulation.faults import Fault, Injection
from ...producers.simulation.irrigation import controllers
from ...producers.simulation.irrigation.controllers import DailyWeather, compute_watering_scale, schedule_timer_mm
from ...producers.simulation.irrigation.plots import IrrigationSchedule, Plots
from ..assess import Advance, build_catalog_notices
from .report import Column, DrillResult, ResultTable, build_rows
from .seasons import Seasons
lazy from ...producers.simulation.irrigation.pyfao56_model import schedule_pyfao56_mm

PROBE_DEPTH_M = 0.2
BED = Bed(
    name="bed",
    soil="silt_loam",
    probe_depths_m=(PROBE_DEPTH_M,),
    crop_coefficient=1.0,
    root_depth_m=0.7,
    root_compensation=0.3,
)
INTERVAL_DAYS, PROBE_DOSE_MM = 3, 20.0
SKIP_RAIN_MM = 10.0  # summed over today and tomorrow
TARGET_STRESS = 0.02
BISECTION_STEPS = 7
PROGRESS_STEPS = BISECTION_STEPS + 2


class ProgrammeBuilder:
    """Builds each rule's irrigation programme from the data available to a controller."""

    def __init__(self, seasons: Seasons, weather: np.ndarray, baseline_et_mm: float | None = None) -> None:
        """`baseline_et_mm` is the mean daily reference ET of the tuning summers, by default that of `weather`."""
        self.daily = daily = DailyWeather.from_ticks(weather)
        self.baseline_et_mm = baseline_et_mm or max(float(daily.reference_et_mm.mean()), 0.1)
        forecaster = Forecaster(ForecastSettings(), seasons.make_generator())
        days = (seasons.starts_s // DAY_S).astype(int) + np.arange(len(weather))[:, np.newaxis]
        forecasts_mm = (forecaster.predict_rain_mm(daily.rain_mm, days, lead_days) for lead_days in (0, 1))
        self.is_forecast_dry = _is_dry(*forecasts_mm)
        self.is_dry = _is_dry(daily.rain_mm, daily.rain_mm)
        self._calibration_plot = Plots(BED, [IrrigationSchedule(daily.rain_mm)], weather, seasons.seed)

    def build_timer(self, dose_mm: float, scale: np.ndarray | float = 1.0) -> IrrigationSchedule:
        return IrrigationSchedule(schedule_timer_mm(self.daily, dose_mm, INTERVAL_DAYS) * scale)

    def build_probe(self, available_fraction: float, scale: np.ndarray | float = 1.0) -> IrrigationSchedule:
        threshold = self._calibration_plot.get_probe_reading(available_fraction, find_layer(PROBE_DEPTH_M))
        return IrrigationSchedule(schedule_timer_mm(self.daily, PROBE_DOSE_MM, 1) * scale, threshold)

    def build_zimmerman(self, dose_mm: float) -> IrrigationSchedule:
        scores_pct = controllers.compute_zimmerman_pct(self.daily.air_c, self.daily.humidity_pct, self.daily.rain_mm)
        return self.build_timer(dose_mm, compute_watering_scale(scores_pct, INTERVAL_DAYS))

    def build_eto(self, dose_mm: float) -> IrrigationSchedule:
        scores_pct = controllers.compute_eto_pct(self.daily.reference_et_mm, self.daily.rain_mm, self.baseline_et_mm)
        return self.build_timer(dose_mm, compute_watering_scale(scores_pct, INTERVAL_DAYS))

    def build_smart_irrigation(self, multiplier: float) -> IrrigationSchedule:
        return IrrigationSchedule(controllers.schedule_smart_irrigation_mm(self.daily, multiplier))


class Rule(NamedTuple):
    """A watering rule with one setting. The water applied increases with the setting, from 0 to `max_setting`."""

    name: str
    setting_format: str
    max_setting: float
    build: Callable[[ProgrammeBuilder, float], IrrigationSchedule]


DOSE, TRIGGER = "{:.1f} mm a run", "below {:.0%} full"
RULES = (
    Rule("timer", DOSE, 40, ProgrammeBuilder.build_timer),
    Rule("skip on forecast rain", DOSE, 40, lambda builder, dose: builder.build_timer(dose, builder.is_forecast_dry)),
    Rule("skip knowing the rain", DOSE, 40, lambda builder, dose: builder.build_timer(dose, builder.is_dry)),
    Rule("soil probe", TRIGGER, 1, ProgrammeBuilder.build_probe),
    Rule("probe with skip", TRIGGER, 1, lambda builder, level: builder.build_probe(level, builder.is_forecast_dry)),
    Rule("OpenSprinkler Zimmerman", DOSE, 60, ProgrammeBuilder.build_zimmerman),
    Rule("OpenSprinkler ETo", DOSE, 40, ProgrammeBuilder.build_eto),
    Rule("Smart Irrigation", "times {:.2f}", 2, ProgrammeBuilder.build_smart_irrigation),
)
COLUMNS = (
    Column("rule", "Rule"),
    Column("setting", "Tuned to"),
    Column("applied_mm", "Applied, mm", ".0f", "mm"),
    Column("drained_mm", "Drained, mm", ".0f", "mm"),
    Column("transpired_mm", "Transpired, mm", ".0f"),
    Column("off_leaves_mm", "Off leaves, mm", ".0f"),
    Column("stress", "Stress", ".1%", "%"),
    Column("worst_stress", "Worst summer", ".1%", "%"),
)

DRIFT_PER_DAY, ONSET_DAY = 0.002, 30
# The sign of the drift, and whether a finding triggers a failover to the timer for the rest of the summer.
DRIFT_CASES = {
    "sound, with detectors (control)": (0, True),
    "reads ever wetter": (1, False),
    "reads ever wetter, with detectors": (1, True),
    "reads ever drier": (-1, False),
    "reads ever drier, with detectors": (-1, True),
}
DRIFT_COLUMNS = (
    Column("probe", "Probe"),
    Column("applied_mm", "Applied, mm", ".0f", "mm"),
    Column("drained_mm", "Drained, mm", ".0f", "mm"),
    Column("stress", "Stress", ".1%", "%"),
    Column("taken_out", "Summers taken out", ".0%"),
    Column("after_days", "After, days", ".0f"),
)


def _is_dry(same_day_mm: np.ndarray, day_ahead_mm: np.ndarray) -> np.ndarray:
    return same_day_mm + np.pad(day_ahead_mm[1:], ((0, 1), (0, 0))) < SKIP_RAIN_MM


def _simulate_totals(programmes: Sequence[IrrigationSchedule], weather: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    plots = Plots(BED, programmes, weather, seed)
    for day in range(len(weather)):
        plots.simulate_day(day, plots.compute_due_mm(day))
    return plots.compute_totals()


def _tune_rules(seasons: Seasons, advance: Advance) -> tuple[dict[Rule, float], float]:
    """Bisect for each rule's lowest setting that meets `TARGET_STRESS`. Return the settings and `baseline_et_mm`."""
    weather = seasons.sample_weather(HOUR_S)
    builder = ProgrammeBuilder(seasons, weather)
    low, high = np.zeros(len(RULES)), np.array([float(rule.max_setting) for rule in RULES])
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        programmes = [rule.build(builder, setting) for rule, setting in zip(RULES, middle, strict=True)]
        is_sufficient = _simulate_totals(programmes, weather, seasons.seed)["stress"] <= TARGET_STRESS
        low, high = np.where(is_sufficient, low, middle), np.where(is_sufficient, middle, high)
        advance(1)
    return dict(zip(RULES, high.tolist(), strict=True)), builder.baseline_et_mm


def _build_drift_sheet(
    primary: IrrigationSchedule, backup: IrrigationSchedule, seasons: Seasons, weather: np.ndarray
) -> ResultTable:
    """Simulate `DRIFT_CASES` under the programme `primary`. `BED` gets a second probe as a reference for detection."""
    bed = BED.model_copy(update={"probe_depths_m": BED.probe_depths_m * 2})
    plots, site = Plots(bed, [primary] * len(DRIFT_CASES), weather, seasons.seed), seasons.make_generator().sites[0]
    location = float(site["latitude"]), float(site["longitude"])
    sensors = [mount.to_sensor(HOUR_S, *location, None) for mount in plots.mounts]
    probe, summer_count = sensors[plots.probe_index], plots.shape[1]
    farms = [str(plot) for plot in range(len(DRIFT_CASES) * summer_count)]
    starts_s = np.tile(seasons.starts_s, len(DRIFT_CASES))
    signs, has_failover = (np.repeat(values, summer_count) for values in zip(*DRIFT_CASES.values(), strict=True))
    drifts = {
        plot: Injection(Fault(farms[plot], probe, "drift", onset_s, size=sign * DRIFT_PER_DAY), seasons.seed)
        for plot, (sign, onset_s) in enumerate(zip(signs, starts_s + ONSET_DAY * DAY_S, strict=True))
        if sign
    }
    engine = Engine()
    for notice in build_catalog_notices(dict.fromkeys(farms, sensors)):
        engine.apply(notice)
    _, plot_indices, sensor_indices = np.indices((24, len(farms), len(sensors))).reshape(3, -1)
    sensor_names = pl.Series([sensor.name for sensor in sensors])
    key_columns = {"farm": pl.Series(farms).gather(plot_indices), "sensor": sensor_names.gather(sensor_indices)}
    failover_day = np.full(len(farms), np.nan)
    for day in range(len(weather)):
        is_primary = np.isnan(failover_day).reshape(plots.shape)
        _, readings = plots.simulate_day(day, np.where(is_primary, plots.compute_due_mm(day), backup.doses_mm[day]))
        times_s = starts_s + day * DAY_S + HOUR_S * np.arange(1, 25)[:, np.newaxis]
        for plot, drift in drifts.items():
            drift.apply(times_s[:, plot], readings[:, plot, plots.probe_index])
        plots.last_probe_reading = readings[-1, :, plots.probe_index].reshape(plots.shape)
        times = pl.Series((times_s * 1000).astype(np.int64).repeat(len(sensors))).cast(TIME)
        table = pl.DataFrame(key_columns | {"time": times, "value": readings.ravel()})
        for finding in engine.assess(as_observations(table)).findings:
            plot = int(finding.farm)
            if finding.sensor == probe.name and has_failover[plot]:
                failover_day[plot] = np.fmin(failover_day[plot], day + 1)

    delays = np.ma.masked_invalid(failover_day.reshape(plots.shape) - ONSET_DAY)
    metrics = {"taken_out": delays.count(axis=1) / summer_count, "after_days": np.ma.median(delays, 1).filled(np.nan)}
    caption = f"From day {ONSET_DAY} it drifts by {DRIFT_PER_DAY} m3/m3 a day. A finding hands the bed to the timer."
    rows = build_rows("probe", list(DRIFT_CASES), plots.compute_totals() | metrics)
    return ResultTable("drift", "A drifting probe", caption, DRIFT_COLUMNS, rows)


def run_irrigation_drill(
    seasons: Seasons, with_pyfao56: bool = False, advance: Advance = lambda _: None
) -> DrillResult:
    if (year_count := len(seasons.years)) < 2:
        raise HeadlandError(f"the irrigation drill needs 2 summers, one to tune on and one to score; got {year_count}")
    settings, baseline_et_mm = _tune_rules(seasons[::2], advance)

    held_out = seasons[1::2]
    weather = held_out.sample_weather(HOUR_S)
    builder = ProgrammeBuilder(held_out, weather, baseline_et_mm)
    programmes = {"no watering (control)": builder.build_timer(0)}
    programmes |= {rule.name: rule.build(builder, setting) for rule, setting in settings.items()}
    if with_pyfao56:
        column = Plots(BED, [builder.build_timer(0)], weather, seasons.seed).column[0, 0]
        programmes["pyfao56"] = IrrigationSchedule(schedule_pyfao56_mm(column, *builder.daily[:2]))
    rows = build_rows("rule", list(programmes), _simulate_totals(list(programmes.values()), weather, seasons.seed))
    labels = {rule.name: rule.setting_format.format(setting).replace("%", " %") for rule, setting in settings.items()}
    for row in rows:
        row["setting"] = labels.get(row["rule"])
    advance(1)
    caption = (
        f"Tuned to {100 * TARGET_STRESS:g} % stress on every other summer. Means of the other {len(held_out.years)},"
        f" which had {builder.daily.rain_mm.sum(axis=0).mean():.0f} mm of rain."
    )
    drift_sheet = _build_drift_sheet(programmes["soil probe"], programmes["timer"], held_out, weather)
    advance(1)
    passed = drift_sheet.rows[0]["taken_out"] == 0 and rows[0]["stress"] >= max(row["stress"] for row in rows)
    criterion = "no rule may leave more stress than no watering, and no sound probe may be taken out of control"
    sheets = [ResultTable("rules", "Rules", caption, COLUMNS, rows), drift_sheet]
    return DrillResult("irrigation", seasons, sheets, criterion, passed, {"scored_on": held_out.years})
