"""The lawn drill: compare timer-controlled spray heads with each commercial upgrade, on two soil profiles."""

from collections.abc import Callable

import numpy as np

from ...pipeline.model.times import HOUR_S
from ...producers.simulation.farm.settings import Bed
from ...producers.simulation.farm.soil import STRESS_THRESHOLD, THICKNESS_MM, find_layer
from ...producers.simulation.irrigation import controllers
from ...producers.simulation.irrigation.controllers import DailyWeather, compute_watering_scale, schedule_timer_mm
from ...producers.simulation.irrigation.plots import IrrigationSchedule, Plots
from ..assess import Advance
from .report import Column, DrillResult, ResultTable, build_rows
from .seasons import Seasons

TICK_S = 300.0
PROBE_DEPTH_M, TURF_COEFFICIENT = 0.1, 0.8
SILT_LOAM = Bed(
    name="lawn",
    soil="silt_loam",
    compacted=True,
    probe_depths_m=(PROBE_DEPTH_M,),
    crop_coefficient=TURF_COEFFICIENT,
    root_depth_m=0.25,
    root_compensation=0.3,
)
LAYERED = SILT_LOAM.model_copy(update={"soil": "loam", "subsoil": "clay_loam", "subsoil_from_m": 0.15})
YARDS = (("silt_loam", "Silt loam", SILT_LOAM), ("layered", "15 cm of loam over clay loam", LAYERED))

SPRAY_MM_PER_H, ROTARY_MM_PER_H = 40.0, 10.0
INTERVAL_DAYS = 3
SAFETY_FACTOR = 1.25  # applied by a householder to the demand of the month with the highest ET
CYCLE_S = 300.0  # run time per hour for cycle and soak
BYPASS_THRESHOLD, DEMAND_THRESHOLD = 0.85, 0.65  # fractions of the available water
MIN_AIR_POROSITY = 0.1  # m3/m3 at the probe's depth; below it, an hour counts as soggy
COLUMNS = (
    Column("system", "System"),
    Column("applied_mm", "Water, mm", ".0f", "mm"),
    Column("run_off_mm", "Runoff, mm", ".0f", "mm"),
    Column("drained_mm", "Drainage, mm", ".0f", "mm"),
    Column("dry_h", "Dry hours", ".0f", "hours"),
    Column("soggy_h", "Soggy hours", ".0f", "hours"),
)


def _build_programmes(daily: DailyWeather, to_reading: Callable[[float], float]) -> dict[str, IrrigationSchedule]:
    """Return a programme per system. `to_reading` converts a fraction of the available water to a probe reading."""
    monthly_et_mm = daily.reference_et_mm.reshape(-1, 30, daily.reference_et_mm.shape[1]).mean(axis=(1, 2))
    peak_et_mm = max(float(monthly_et_mm.max()), 0.1)
    dose_mm = SAFETY_FACTOR * TURF_COEFFICIENT * peak_et_mm * INTERVAL_DAYS
    timer = IrrigationSchedule(schedule_timer_mm(daily, dose_mm, INTERVAL_DAYS), mm_per_h=SPRAY_MM_PER_H)
    eto_pct = controllers.compute_eto_pct(daily.reference_et_mm, daily.rain_mm, peak_et_mm)
    daily_doses_mm = schedule_timer_mm(daily, dose_mm, 1)
    on_demand = timer._replace(doses_mm=daily_doses_mm, probe_threshold=to_reading(DEMAND_THRESHOLD))
    return {
        "no watering (control)": timer._replace(doses_mm=0 * timer.doses_mm),
        "spray on a timer": timer,
        "rain sensor": timer._replace(doses_mm=timer.doses_mm * controllers.is_rain_sensor_dry(daily)),
        "bypass soil sensor": timer._replace(probe_threshold=to_reading(BYPASS_THRESHOLD)),
        "on-demand soil sensor": on_demand,
        "weather adjustment": timer._replace(doses_mm=timer.doses_mm * compute_watering_scale(eto_pct, INTERVAL_DAYS)),
        "cycle and soak": timer._replace(duty=CYCLE_S / HOUR_S),
        "rotary nozzles": timer._replace(mm_per_h=ROTARY_MM_PER_H),
        "rotary, on demand": on_demand._replace(mm_per_h=ROTARY_MM_PER_H),
    }


def _run_yard(key: str, title: str, bed: Bed, weather: np.ndarray, seed: int, advance: Advance) -> ResultTable:
    daily, layer = DailyWeather.from_ticks(weather), find_layer(PROBE_DEPTH_M)
    calibration_plot = Plots(bed, [IrrigationSchedule(daily.rain_mm)], weather, seed)
    programmes = _build_programmes(daily, lambda fraction: calibration_plot.get_probe_reading(fraction, layer))
    plots, column = Plots(bed, list(programmes.values()), weather, seed), calibration_plot.column[0, 0]
    root_zone_mm = THICKNESS_MM * (column["root_fraction"] > 0)
    dry_threshold_mm = (column["wilting_point"] + STRESS_THRESHOLD / column["per_available"]) @ root_zone_mm
    dry_ticks, soggy_ticks = np.zeros((2, plots.applied_mm.size))
    for day in range(len(weather)):
        moisture = plots.simulate_day(day, plots.compute_due_mm(day))[0].moisture[:, :, 0]
        dry_ticks += (moisture @ root_zone_mm < dry_threshold_mm).sum(axis=0)
        soggy_ticks += (column["porosity"][layer] - moisture[..., layer] < MIN_AIR_POROSITY).sum(axis=0)
        advance(1)
    dry_h, soggy_h = (ticks.reshape(plots.shape).mean(axis=1) * TICK_S / HOUR_S for ticks in (dry_ticks, soggy_ticks))
    rows = build_rows("system", list(programmes), plots.compute_totals() | {"dry_h": dry_h, "soggy_h": soggy_h})
    caption = (
        f"A mean summer of {24 * len(weather):,} hours, with {daily.rain_mm.sum(axis=0).mean():.0f} mm of rain."
        f" The timer gives {programmes['spray on a timer'].doses_mm.max():.0f} mm every {INTERVAL_DAYS} days."
    )
    return ResultTable(key, title, caption, COLUMNS, rows)


def run_lawn_drill(seasons: Seasons, advance: Advance = lambda _: None) -> DrillResult:
    """Call `advance` once per day and yard."""
    weather = seasons.sample_weather(TICK_S)
    sheets = [_run_yard(*yard, weather, seasons.seed, advance) for yard in YARDS]
    passed = all(row["dry_h"] <= sheet.rows[0]["dry_h"] for sheet in sheets for row in sheet.rows)
    return DrillResult("lawn", seasons, sheets, "no system may leave the lawn dry for longer than no watering", passed)
