import numpy as np
import pytest

from headland.pipeline.model.times import DAY_S
from headland.producers.simulation.farm import stock_water
from headland.producers.simulation.farm.settings import Bed, FarmSettings
from headland.producers.simulation.farm.world import StuckFloat, World
from headland.producers.simulation.prng import derive_keys

SPRING_S = 1_773_900_000.0


def simulate_world(days, stuck_floats=(), **settings):
    farm = FarmSettings(**{"beds": []} | settings)
    world = World(farm, derive_keys(1, "abcdef"), SPRING_S, 300.0, stuck_floats=stuck_floats)
    return world, world.advance(SPRING_S + np.arange(0, days * DAY_S, 300))


def compute_tunnel_gains_c(film):
    _, (weather, _, facilities) = simulate_world(60, tunnel={"film": film})
    gain_c = np.where(weather["solar_w_m2"] == 0, facilities["tunnel.air"] - weather["air_c"], np.nan)
    return gain_c, weather["cloud"], (facilities["tunnel.air"] - weather["air_c"])[weather["solar_w_m2"] > 600]


def test_plain_film_is_colder_inside_on_a_clear_night_and_infrared_film_is_not():
    """GreenLight, as fieldmesh reports it, gives mean night gains of 0.3 and 1.4 °C."""
    (plain_c, cloud, daytime_c), (infrared_c, *_) = compute_tunnel_gains_c("plain"), compute_tunnel_gains_c("infrared")
    assert np.nanmean(plain_c[cloud < 0.15]) < 0 < np.nanmean(plain_c[cloud > 0.85])
    assert np.nanmean(infrared_c[cloud < 0.15]) > 0
    assert (np.nanmean(plain_c), np.nanmean(infrared_c)) == pytest.approx((0.3, 1.4), abs=0.6)
    assert daytime_c.mean() > 5


def test_trough_conserves_water_and_a_stuck_float_empties_or_overflows_it():
    stuck_floats = [
        StuckFloat(farm, SPRING_S + 5 * DAY_S, SPRING_S + 9 * DAY_S, opening) for farm, opening in ((0, 0.0), (1, 1.0))
    ]
    world, conditions = simulate_world(14, stuck_floats, trough={})
    troughs, level_m = world.troughs, conditions.facilities["trough.level"]
    net_inflow_m3 = troughs["supplied_m3"] + troughs["rain_m3"] - troughs["consumed_m3"] - troughs["evaporated_m3"]
    gained_m3 = (troughs["level_m"] - stock_water.VALVE_CLOSED_LEVEL_M) * stock_water.TROUGH_AREA_M2
    assert net_inflow_m3 - troughs["overflow_m3"] == pytest.approx(gained_m3, abs=1e-9)
    assert troughs["consumed_m3"][2:].mean() / 28 / 20 == pytest.approx(0.037, rel=0.15)
    assert level_m[9 * 288 - 1, :2] == pytest.approx([0, stock_water.OVERFLOW_LEVEL_M], abs=0.005)
    assert level_m[:, 2:].min() > 0.35
    assert level_m[-288:].mean(axis=0) == pytest.approx(0.45, abs=0.015)


def test_the_well_is_drawn_down_by_irrigation_and_recovers():
    _, (_, soil, facilities) = simulate_world(120, well=True, beds=[Bed(name="bed", soil="sand", irrigation_mm=20)])
    level_m, start_tick = facilities["well.level"][:, 0], np.flatnonzero(soil.irrigation_mm[:, 0, 0])[0]
    steady_m = stock_water.DRAWDOWN_M_PER_M3_PER_H * 8 * stock_water.BED_AREA_M2 / 1000
    assert level_m[start_tick - 1] - level_m[start_tick + 29] == pytest.approx(steady_m * (1 - np.exp(-2.5)), abs=0.01)
    assert level_m[start_tick + 144] == pytest.approx(level_m[start_tick - 1], abs=0.02)
