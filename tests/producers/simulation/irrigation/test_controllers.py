import numpy as np
import pytest

from headland.flows.drills.irrigation import BED
from headland.flows.drills.seasons import SUMMER, Seasons, WeatherSource
from headland.producers.simulation.irrigation import controllers
from headland.producers.simulation.irrigation.controllers import DailyWeather, schedule_timer_mm
from headland.producers.simulation.irrigation.plots import IrrigationSchedule, Plots
from headland.producers.simulation.irrigation.pyfao56_model import build_pyfao56_model


def make_daily_weather(rain_mm, et_mm=4.0):
    rain_mm = np.array(rain_mm, float)[:, np.newaxis]
    return DailyWeather(rain_mm, *(np.full_like(rain_mm, value) for value in (et_mm, 20, 50)))


def test_zimmerman_gives_90_at_80_f_60_percent_and_a_tenth_of_an_inch():
    assert controllers.compute_zimmerman_pct((80 - 32) / 1.8, 60, 2.54) == pytest.approx(90)


def test_opensprinkler_averages_previous_days_before_clamping():
    scores_pct = controllers.compute_eto_pct(
        np.array([[4.0], [12], [4], [2.5], [0]]), np.array([[0], [0], [24], [0], [99]]), 4
    )
    assert controllers.compute_watering_scale(scores_pct, 1).ravel().tolist() == [1, 1, 2, 0, 0.62]
    assert controllers.compute_watering_scale(scores_pct, 2).ravel().tolist() == [1, 1, 2, 0, 0]


def test_smart_irrigation_replaces_the_bucket_deficit_and_drains_surplus_rain():
    doses_mm = controllers.schedule_smart_irrigation_mm(make_daily_weather([0, 6, 0, 30, 0, 0]), 1.0).ravel()
    assert doses_mm == pytest.approx([0, 4, 0, 2 + 50.8 * 24 * (2 / 24) ** 4, 0, 4])


def test_a_rain_sensor_trips_after_rain_and_dries_out():
    is_dry = controllers.is_rain_sensor_dry(make_daily_weather([40, 0, 0, 0, 7, 0])).ravel()
    assert is_dry.tolist() == [True, False, False, True, True, True]


@pytest.mark.parametrize("dose_mm", [0, 8, 20])
def test_a_summers_water_balance_agrees_with_pyfao56(dose_mm):
    """Compare the layered model with pyfao56's daily bucket: each term agrees within 8 % of the throughput."""
    weather = Seasons.from_source(WeatherSource(), SUMMER, 1).sample_weather(300.0)
    days = DailyWeather.from_ticks(weather)
    schedule = IrrigationSchedule(schedule_timer_mm(days, dose_mm, 3))
    plots = Plots(BED, [schedule], weather, 1)
    model = build_pyfao56_model(
        plots.column[0, 0], (days.rain_mm + schedule.doses_mm)[:, 0], days.reference_et_mm[:, 0]
    )
    for day in range(SUMMER.day_count):
        plots.simulate_day(day, plots.compute_due_mm(day))
    model.run()
    column, reference = plots.column[0, 0], model.swbdata
    depletion_mm = (column["field_capacity"] - column["moisture"])[:6] @ [75, 75, 100, 100, 150, 200]
    actual = column["evaporated_mm"], column["drained_mm"] + column["run_off_mm"], depletion_mm
    throughput_mm = reference["ETa"] + reference["DP"]
    assert actual == pytest.approx((reference["ETa"], reference["DP"], reference["Dr_end"]), abs=0.08 * throughput_mm)
