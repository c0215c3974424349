import numpy as np
import pytest

from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.producers.simulation.farm import soil
from headland.producers.simulation.farm.beds import advance_soil, make_beds
from headland.producers.simulation.farm.settings import Bed, FarmSettings
from headland.producers.simulation.farm.soil_heat import LATENT_HEAT_C, THERMAL_DIFFUSIVITY_MM2_PER_H, solve_freezing
from headland.producers.simulation.farm.soil_water import solve_green_ampt_mm
from headland.producers.simulation.farm.weather import WEATHER
from headland.producers.simulation.farm.world import World
from headland.producers.simulation.prng import derive_keys

JUNE_S = 1_780_272_000.0


def make_world(tick_s=300.0, **bed):
    return World(FarmSettings(beds=[Bed(name="bed", **bed)]), derive_keys(1, "abcde"), JUNE_S, tick_s)


def sum_water_mm(columns):
    outflow_mm = columns["evaporated_mm"] + columns["drained_mm"] + columns["run_off_mm"]
    return columns["moisture"] @ soil.THICKNESS_MM + columns["canopy_mm"] + columns["pond_mm"] + outflow_mm


@pytest.mark.parametrize("texture", soil.TEXTURES)
@pytest.mark.parametrize("tick_s", [300.0, HOUR_S])
@pytest.mark.parametrize("overrides", [{}, {"subsoil": "clay_loam", "root_depth_m": 0.3, "root_compensation": 0.5}])
def test_water_mass_is_conserved(texture, tick_s, overrides):
    world = make_world(tick_s, soil=texture, irrigation_mm=25, **overrides)
    before_mm = sum_water_mm(world.columns)
    weather, history, _ = world.advance(JUNE_S + np.arange(0, 90 * DAY_S, tick_s))
    supplied_mm = weather["rain_mm"].sum(axis=0)[:, np.newaxis] + history.irrigation_mm.sum(axis=0)
    assert sum_water_mm(world.columns) - before_mm == pytest.approx(
        world.columns["catch_ratio"] * supplied_mm, abs=1e-6
    )
    assert history.irrigation_mm.sum() > 100
    assert (history.moisture <= world.columns["porosity"]).all()
    assert (history.moisture > 0.99 * world.columns["wilting_point"]).all()


def test_soil_wets_fast_from_the_top_and_drains_back_to_field_capacity():
    world = make_world()
    capacity = world.columns["field_capacity"][..., 0]
    world.columns["moisture"] = world.columns["field_capacity"]
    weather = np.zeros((10 * 288, 5), WEATHER)
    weather["rain_mm"][:12] = 3
    moisture = advance_soil(world.beds, world.columns, weather, 300.0).moisture
    peak_ticks = moisture[:, 0, 0].argmax(axis=0)
    assert peak_ticks[0] < 12 < peak_ticks[-1]
    assert (moisture[11, :, :, 0] > capacity + 0.08).all()
    assert moisture[-1, :, :, 0] == pytest.approx(capacity, abs=0.005)


def test_soil_dries_mainly_by_day():
    weather, history, _ = make_world().advance(JUNE_S + np.arange(0, 60 * DAY_S, 300))
    change = np.diff(history.moisture[:, :, 0, 1], axis=0)
    hour = weather["solar_hour"][1:]
    assert np.median(change[abs(hour - 13) < 2]) < -5 * abs(np.median(change[hour < 3]))


def test_diurnal_damping_and_phase_lag_match_the_heat_equation():
    world = make_world()
    weather = np.zeros((40 * 288, 5), WEATHER)
    weather["air_c"] = 18 + 10 * np.sin(2 * np.pi * np.arange(len(weather)) / 288)[:, np.newaxis]
    last_day = advance_soil(world.beds, world.columns, weather, 300.0).temperature_c[-288:, 0, 0]
    damping_depth_mm = np.sqrt(THERMAL_DIFFUSIVITY_MM2_PER_H * 24 / np.pi)
    depths_damped = (soil.THICKNESS_MM[0] / 2 + soil.THICKNESS_MM[1] + soil.THICKNESS_MM[2] / 2) / damping_depth_mm
    assert np.ptp(last_day[:, 2]) / np.ptp(last_day[:, 0]) == pytest.approx(np.exp(-depths_damped), rel=0.1)
    assert (last_day[:, 2].argmax() - last_day[:, 0].argmax()) * 2 * np.pi / 288 == pytest.approx(
        depths_damped, rel=0.1
    )


def test_hourly_and_five_minute_ticks_give_the_same_storm_response():
    def simulate_hourly_moisture(ticks_per_hour):
        world, weather = make_world(), np.zeros((24 * ticks_per_hour, 5), WEATHER)
        weather["rain_mm"][:ticks_per_hour] = 50 / ticks_per_hour
        history = advance_soil(world.beds, world.columns, weather, HOUR_S / ticks_per_hour)
        return history.moisture[ticks_per_hour - 1 :: ticks_per_hour]

    assert simulate_hourly_moisture(1) == pytest.approx(simulate_hourly_moisture(12), abs=1e-9)


def make_weather(hours, **fields):
    weather = np.zeros((int(hours * 12), 1), WEATHER)
    for name, value in ({"air_c": 15} | fields).items():
        weather[name] = np.reshape(value, (-1, 1))
    return weather


def make_bed(**bed):
    beds, columns = make_beds([Bed(name="bed", probe_depths_m=[0.1], **bed)], derive_keys(1, "a"))
    columns["catch_ratio"], columns["temperature_c"] = 1, 15
    return beds, columns


@pytest.mark.parametrize("steps", [1, 12, 3600])
def test_one_ponded_hour_on_silt_loam_infiltrates_30_mm_for_any_step_size(steps):
    """F - ψΔθ ln(1 + F/ψΔθ) = Kt, with Rawls's ψ and K, and Δθ = 0.3."""
    infiltrated_mm = 0.0
    for _ in range(steps):
        infiltrated_mm += solve_green_ampt_mm(infiltrated_mm, 166.8 * 0.3, 6.5, 1 / steps)
    assert infiltrated_mm == pytest.approx(30.0, abs=0.05)


def test_time_to_ponding_at_40_mm_per_hour_matches_green_ampt():
    beds, columns = make_bed(soil="silt_loam", compacted=True)
    columns["moisture"], columns["canopy_mm"] = 0.501 - 0.3, 1.5
    spray, seconds = make_weather(1 / 12, rain_mm=40 / 360), 0
    while not columns["pond_mm"].item() and seconds < HOUR_S:
        advance_soil(beds, columns, spray, 10.0)
        seconds += 10
    assert seconds / 60 == pytest.approx(14.6, rel=0.06)  # KψΔθ / (i - K) / i


def test_water_perches_on_a_slow_layer_and_then_runs_off():
    def simulate_rain(**bed):
        beds, columns = make_bed(soil="silt_loam", compacted=True, **bed)
        return advance_soil(beds, columns, make_weather(20, rain_mm=5 / 12), 300.0).moisture[-1, 0, 0], columns[0, 0]

    (free, deep), (perched, layered) = simulate_rain(), simulate_rain(subsoil="clay_loam", subsoil_from_m=0.25)
    assert perched[:3] == pytest.approx(0.501, abs=0.005)
    assert free[2] < 0.44
    assert (deep["run_off_mm"], layered["run_off_mm"] > 20) == (0, True)


def test_mulch_damps_and_delays_the_diurnal_cycle():
    weather = make_weather(20 * 24, air_c=15 + 10 * np.sin(2 * np.pi * np.arange(20 * 288) / 288))
    bare, mulched = (
        advance_soil(*make_bed(mulch_mm=mm), weather, 300.0).temperature_c[-288:, 0, 0, 1] for mm in (0, 50)
    )
    assert np.ptp(mulched) < 0.5 * np.ptp(bare)
    assert mulched.argmax() > bare.argmax()


@pytest.mark.parametrize("enthalpy_c", [3.0, -0.01, -10.0, -60.0])
def test_freezing_conserves_enthalpy(enthalpy_c):
    temperature_c, ice = solve_freezing(enthalpy_c, 0.2)
    assert temperature_c - LATENT_HEAT_C * ice == pytest.approx(enthalpy_c)
    assert (0 < ice < 0.2) == (enthalpy_c < 0)


def test_freezing_soil_stays_near_zero_and_reads_dry_until_it_thaws():
    beds, columns = make_bed()
    columns["temperature_c"], initial_moisture = 2, columns["moisture"].copy()
    freeze = advance_soil(beds, columns, make_weather(12 * 24, air_c=-10), 300.0)
    dry_beds, dry_columns = make_bed()
    dry_columns["temperature_c"], dry_columns["moisture"] = 2, 0.05  # too little water to freeze
    dry = advance_soil(dry_beds, dry_columns, make_weather(12 * 24, air_c=-10), 300.0)
    moist_ticks, dry_ticks = ((np.floor(history.temperature_c[:, 0, 0, 1]) == -1).sum() for history in (freeze, dry))
    assert moist_ticks > 3 * dry_ticks > 0
    assert freeze.moisture[-1, 0, 0, 1] < 0.55 * initial_moisture[0, 0, 1]
    assert advance_soil(beds, columns, make_weather(20 * 24), 300.0).moisture[-1] == pytest.approx(initial_moisture)


def test_root_compensation_and_depth_reduce_water_stress():
    def simulate_unmet_mm(hours, **bed):
        beds, columns = make_bed(crop_coefficient=1, **bed)
        advance_soil(beds, columns, make_weather(hours, reference_et_mm=5 / 288), 300.0)
        assert (columns["transpired_mm"] + columns["unmet_mm"]).item() == pytest.approx(5 * hours / 24)
        return columns["unmet_mm"].item()

    assert simulate_unmet_mm(48) == pytest.approx(0, abs=1e-9)
    adaptive_mm, shallow_mm = simulate_unmet_mm(480, root_compensation=0.3), simulate_unmet_mm(480, root_depth_m=0.25)
    assert 0 < adaptive_mm < simulate_unmet_mm(480) < shallow_mm
