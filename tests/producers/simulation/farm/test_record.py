from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from headland.pipeline.formulas import compute_saturation_pressure_kpa
from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.producers.files.weather import read_weather
from headland.producers.simulation.farm import evaporation, sky
from headland.producers.simulation.farm.record import WeatherRecord


def to_epoch_s(*date):
    return datetime(*date, tzinfo=UTC).timestamp()


def test_the_daily_formulas_give_the_worked_examples_of_fao_56():
    assert sky.compute_pressure_kpa(1800) == pytest.approx(81.8, abs=0.05)  # example 2
    assert sky.compute_extraterrestrial_mj(246, -20) == pytest.approx(32.2, abs=0.05)  # example 8
    clear_mj = sky.compute_clear_sky_mj(187, 50.8, 100)
    wind_m_s = evaporation.convert_wind_to_2_m(10 / 3.6, 10)  # example 18
    assert evaporation.compute_daily_et0_mm(12.3, 21.5, 1.409, wind_m_s, 22.07, clear_mj, 100) == pytest.approx(
        3.88, abs=0.005
    )


def test_daily_reference_et_is_within_2_percent_of_ref_et(shared):
    days = read_weather(shared / "data/reference/FALN_Agrimet_daily_raw_2015.out").table
    low, high, dew, wind, solar, expected = (
        days[name].to_numpy()
        for name in ("minimum_c", "maximum_c", "dew_point_c", "wind_m_s", "solar_w_m2", "reference_et_mm")
    )
    air = low, high, compute_saturation_pressure_kpa(dew), evaporation.convert_wind_to_2_m(wind, 3)
    clear_mj = sky.compute_full_clear_sky_mj(np.arange(1, 366), 39.4575, 1208.5, air[2])
    actual = evaporation.compute_daily_et0_mm(*air, solar * 0.0864, clear_mj, 1208.5)
    assert actual == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("name", ["KS_Manhattan_6_SSW.csv", "champion_climate.txt.gz", "etmgeg_260.txt.gz"])
def test_daily_record_preserves_each_days_minimum_maximum_and_rain(shared, name):
    path, first_s = shared / "data/weather" / name, to_epoch_s(2007, 1, 1)
    record = WeatherRecord(path, 45, -100)
    ticks = record.sample(first_s - record.zone_s + np.arange(0, 365 * DAY_S, 300), 300.0).reshape(365, 288)
    days = read_weather(path).table.filter(pl.col("date").dt.year() == 2007).drop_nulls(["minimum_c", "rain_mm"])
    ticks = ticks[days["date"].dt.ordinal_day().to_numpy() - 1]
    assert len(ticks) > 350
    assert ticks["air_c"].min(axis=1) == pytest.approx(days["minimum_c"].to_numpy(), abs=1e-6)
    assert ticks["air_c"].max(axis=1) == pytest.approx(days["maximum_c"].to_numpy(), abs=1e-6)
    assert ticks["rain_mm"].sum(axis=1) == pytest.approx(days["rain_mm"].to_numpy(), abs=1e-6)
    assert np.quantile(abs(np.diff(ticks["air_c"].ravel())), 0.999) < 1
    assert 0 < ticks["humidity_pct"].min() <= ticks["humidity_pct"].max() <= 100 + 1e-9
    for column, aggregate in (("solar_w_m2", np.mean), ("reference_et_mm", np.sum)):
        if column in days.columns:
            assert aggregate(ticks[column], axis=1) == pytest.approx(days[column].to_numpy(), abs=0.05)


def test_hourly_record_is_reproduced_for_any_batching(shared):
    path = shared / "data/formats/CRNH0203-2013-CO_Dinosaur_2_E.txt.gz"
    times_s = to_epoch_s(2013, 5, 1) + np.arange(300, 40 * DAY_S + 1, 300)
    ticks = WeatherRecord(path, 0, 0).sample(times_s, 300.0)
    hours = read_weather(path).table.filter(pl.col("time").dt.epoch("s").is_between(times_s[0], times_s[-1]))
    hours = hours.drop_nulls()
    rows = times_s.searchsorted(hours["time"].dt.epoch("s").to_numpy())
    assert ticks["air_c"][rows] == pytest.approx(hours["air_c"].to_numpy())
    assert ticks["humidity_pct"][rows] == pytest.approx(hours["humidity_pct"].to_numpy())
    assert 10 < ticks["rain_mm"].sum() == pytest.approx(hours["rain_mm"].sum())
    record = WeatherRecord(path, 0, 0)
    batched = np.concatenate([record.sample(batch_s, 300.0) for batch_s in np.array_split(times_s, 7)])
    assert batched.view("f8") == pytest.approx(ticks.view("f8"), abs=1e-8)


def test_short_gaps_are_interpolated_and_long_gaps_are_reported(tmp_path):
    rows = [f"2020-05-{day:02},{day},{day + 10},1" for day in (1, 2, 3, 6, 7, 20, 21)]
    (path := tmp_path / "days.csv").write_text("\n".join(["date,Tmin (C),Tmax (C),rain (mm)", *rows]))
    record = WeatherRecord(path, 50, 0)
    assert record.find_coverage_error(to_epoch_s(2020, 5, 1), to_epoch_s(2020, 5, 7)) is None
    assert "from 2020-05-08 to 2020-05-19" in record.find_coverage_error(to_epoch_s(2020, 5, 1), to_epoch_s(2020, 5, 9))
    assert "runs from 2020-05-01 to 2020-05-21" in record.find_coverage_error(
        to_epoch_s(2020, 4, 1), to_epoch_s(2020, 5, 2)
    )
    interpolated = record.sample(to_epoch_s(2020, 5, 4) + np.arange(0, DAY_S, HOUR_S), HOUR_S)
    assert (interpolated["air_c"].min(), interpolated["rain_mm"].sum()) == pytest.approx((4, 0), abs=0.4)


def test_cloud_is_recovered_from_long_wave_and_from_sunlight():
    cloud = np.linspace(0, 1, 5)
    assert sky.compute_sky_emissivity(20.0, 10.0, 0.0) == pytest.approx(1.24 * (12.28 / 293.15) ** (1 / 7), abs=1e-4)
    long_wave_w_m2 = sky.compute_sky_emissivity(20.0, 10.0, cloud) * 418.7  # a black body at 20 °C
    assert sky.infer_cloud_from_long_wave(long_wave_w_m2, 20.0, 10.0) == pytest.approx(cloud, abs=1e-3)
    assert sky.infer_cloud_from_solar(sky.compute_clear_sky_index(cloud)) == pytest.approx(cloud)
