from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.producers.simulation.farm.climate import generate_days
from headland.producers.simulation.farm.evaporation import compute_hourly_et0_mm
from headland.producers.simulation.farm.settings import FarmSettings
from headland.producers.simulation.farm.sky import compute_clear_sky_w_m2
from headland.producers.simulation.farm.weather import compute_diurnal_c, generate_weather, get_day_range
from headland.producers.simulation.farm.world import make_sites
from headland.producers.simulation.prng import derive_keys

NEW_YEAR_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
NEW_YEAR = int(NEW_YEAR_S // DAY_S)


def make_test_sites(count=1, **settings):
    return make_sites(FarmSettings(**settings), derive_keys(1, map(str, range(count))))


def simulate_weather(sites, first_day, days, tick_s):
    times_s = DAY_S * first_day + tick_s * np.arange(1, days * DAY_S / tick_s + 1)
    return generate_weather(sites, generate_days(sites, get_day_range(times_s)), times_s, tick_s)


def test_diurnal_curve_peaks_after_noon_and_ends_at_the_next_minimum():
    hours = np.arange(0, 24.001, 0.01)
    curve = np.array([compute_diurnal_c(hour, 12.0, 5.0, 20.0, -2.0) for hour in hours])
    assert (curve[0], curve.max(), curve[-1]) == pytest.approx((5, 20, -2), abs=1e-3)
    assert 6 - 0.17 + hours[curve.argmax()] == pytest.approx(12 + 1.86, abs=0.01)  # Parton and Logan's c and a
    assert abs(np.diff(curve)).max() < 0.05


def test_a_clear_day_at_uccle_matches_fao_56_example_18():
    times_s = NEW_YEAR_S + 186 * DAY_S + np.arange(0, DAY_S, 60)
    total_mj = sum(compute_clear_sky_w_m2(time_s, 50.8, 4.35) for time_s in times_s) * 60 / 1e6
    assert total_mj == pytest.approx(30.90, rel=0.01)


def test_hourly_et_sums_to_the_daily_figure_of_fao_56_example_18():
    total_mm = 0.0
    for hour in np.arange(0.5, 24):
        air_c = compute_diurnal_c((hour - 3.8) % 24, 16.1, 12.3, 21.5, 12.3)
        humidity_pct = 100 * 1.409 / (0.6108 * np.exp(17.27 * air_c / (air_c + 237.3)))
        solar_w_m2 = compute_clear_sky_w_m2(NEW_YEAR_S + 186 * DAY_S + hour * HOUR_S, 50.8, 0.0) * 22.07 / 30.90
        total_mm += compute_hourly_et0_mm(air_c, humidity_pct, 2.078, solar_w_m2, 22.07 / 30.90)
    assert total_mm == pytest.approx(3.88, rel=0.05)


@pytest.mark.parametrize("tick_s", [60.0, 300.0, 3600.0])
def test_disaggregation_preserves_daily_rain(tick_s):
    sites = make_test_sites(longitude=0)
    by_day = simulate_weather(sites, NEW_YEAR, 60, tick_s)["rain_mm"].reshape(60, -1).sum(axis=1)
    assert by_day == pytest.approx(generate_days(sites, range(NEW_YEAR, NEW_YEAR + 60))["rain_mm"][0], abs=1e-9)
    assert by_day.sum() > 20


@pytest.mark.parametrize(("latitude", "july_less_january_c"), [(41, 24), (-41, -24)])
def test_generated_weather_matches_the_climate_settings(latitude, july_less_january_c):
    year = simulate_weather(make_test_sites(60, latitude=latitude), NEW_YEAR, 365, HOUR_S)
    assert year["air_c"].mean() == pytest.approx(11.5, abs=0.7)
    assert year["rain_mm"].sum(axis=0).mean() == pytest.approx(850, rel=0.08)
    assert year["wind_m_s"].mean() == pytest.approx(3, rel=0.1)
    july, january = year["air_c"][186 * 24 : 216 * 24].mean(), year["air_c"][3 * 24 : 33 * 24].mean()
    assert july - january == pytest.approx(july_less_january_c, rel=0.08)
    assert 5 < year["humidity_pct"].min() <= year["humidity_pct"].max() <= 100
    assert year["humidity_pct"][year["rain_mm"] > 1].mean() > 90


def test_spring_frosts_come_on_clear_calm_nights():
    days = generate_days(make_test_sites(300), range(NEW_YEAR + 105, NEW_YEAR + 135))
    frosty = days[days["minimum_c"] < 0]
    assert len(frosty) > 100
    assert frosty["cloud"].mean() < 0.8 * days["cloud"].mean()
    assert np.median(frosty["wind_m_s"]) < np.median(days["wind_m_s"])


def test_april_statistics_are_within_the_range_of_real_stations(shared):
    def compute_statistics(hourly):
        air = pl.col("air_temperature")
        daily = hourly.group_by("farm", "day").agg(
            low=air.min(), high=air.max(), mean=air.mean(), dew=pl.mean("dew_point")
        )
        swing, dryness = pl.col("high") - pl.col("low"), pl.col("low") - pl.col("dew")
        statistics = {"a": pl.std("mean"), "b": swing.mean(), "c": swing.std(), "d": dryness.mean(), "e": dryness.std()}
        return daily.group_by("farm").agg(**statistics).drop("farm").to_numpy()

    local = pl.col("time") + pl.duration(hours=(pl.col("longitude") / 15).cast(int))
    real = pl.read_parquet(shared / "exam/data/frost_panel.parquet").filter(local.dt.month() == 4)
    real = compute_statistics(real.with_columns(day=local.dt.date()))
    april = simulate_weather(make_test_sites(60, longitude=0), NEW_YEAR + 90, 30, HOUR_S).T.ravel()
    columns = {"day": np.arange(len(april)) // 24, "air_temperature": april["air_c"], "dew_point": april["dew_point_c"]}
    [simulated] = compute_statistics(pl.DataFrame(columns).with_columns(farm=0))
    assert (real.min(axis=0) <= simulated).all()
    assert (simulated <= real.max(axis=0)).all()
