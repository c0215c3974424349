import numpy as np
import pytest

from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.errors import HeadlandError
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import DEFAULT_STATION

ONSET_TICK = 2 * 48
BED = {"name": "bed", "probe_depths_m": [0.1], "irrigation_mm": 20, "soil": "sand"}
EXTENDED = {
    "station": (*DEFAULT_STATION, "wind_direction", "air_pressure", "battery_voltage"),
    "beds": [BED | {"tension": True}],
}


def build_simulation(*faults, settings=EXTENDED, start="2026-07-01"):
    spec = {"name": "test", "description": "", "plant": "farm", "start": start, "duration": "12d", "tick": "30min"}
    faults = [{"at": "2d", **fault} for fault in faults]
    return Simulation(Scenario.model_validate(spec | {"settings": settings, "faults": faults}))


def simulate_readings(*faults, readings_per_batch=10**6, **options):
    """Return each sensor's readings by name."""
    simulation = build_simulation(*faults, **options)
    scenario, [sensors] = simulation.scenario, simulation.catalog.values()
    fleet = Fleet(scenario.settings, scenario.seed, simulation.start_s, scenario.tick_s)
    chunks = fleet.iter_chunks(scenario.tick_count, simulation.faults, readings_per_batch)
    columns = np.concatenate([chunk.readings for chunk in chunks]).reshape(-1, len(sensors)).T
    return {sensor.name: column for sensor, column in zip(sensors, columns, strict=True)}


def test_added_sensors_change_no_other_reading():
    extended, plain = simulate_readings(), simulate_readings(settings={"beds": [BED]})
    assert all(np.array_equal(extended[name], plain[name]) for name in plain)
    assert np.corrcoef(np.log1p(extended["bed.tension"]), extended["bed.vwc.a"])[0, 1] < -0.8


@pytest.mark.parametrize(
    ("sensor", "kind", "size", "compute_expected"),
    [
        ("station.solar", "gain", 0.6, lambda healthy: 0.6 * healthy),
        ("station.air", "floor", 0, lambda healthy: np.maximum(healthy, 0)),
        ("station.air", "unsigned", 256, lambda healthy: healthy % 256),
        ("station.rh", "saturates", 30, lambda healthy: np.minimum(healthy + 30, 100)),
        ("station.air", "indoors", None, lambda healthy: 20 + (healthy - healthy[0]) / 10),
        ("station.vane", "bias", 200, lambda healthy: (healthy + 200) % 360),
    ],
)
def test_fault_has_its_shape(sensor, kind, size, compute_expected):
    healthy = simulate_readings(start="2026-02-01")[sensor]
    faulty = simulate_readings({"sensor": sensor, "kind": kind, "size": size}, start="2026-02-01")[sensor]
    assert np.array_equal(faulty[:ONSET_TICK], healthy[:ONSET_TICK]) and not np.array_equal(faulty, healthy)
    assert faulty[ONSET_TICK:] == pytest.approx(compute_expected(healthy[ONSET_TICK:]), abs=0.51)


def test_sun_heats_the_thermometer_only_by_day():
    healthy, faulty = simulate_readings(), simulate_readings({"sensor": "station.air", "kind": "sun_heated", "size": 5})
    error_c = (faulty["station.air"] - healthy["station.air"])[ONSET_TICK:]
    assert error_c == pytest.approx(healthy["station.solar"][ONSET_TICK:] / 200, abs=0.5)


def test_stale_freezes_the_whole_feature_and_no_other():
    readings = simulate_readings({"sensor": "station.air", "kind": "stale"})
    constant = {name for name, values in readings.items() if np.ptp(values[ONSET_TICK:]) == 0}
    assert constant == {name for name in readings if name.startswith("station.")} - {"station.battery"}


def test_no_flow_logs_water_that_the_soil_does_not_get():
    healthy, faulty = simulate_readings(), simulate_readings({"sensor": "bed.irrigation", "kind": "no_flow"})
    assert faulty["bed.irrigation"].sum() > healthy["bed.irrigation"].sum() > 0
    assert faulty["bed.vwc.a"].mean() < healthy["bed.vwc.a"].mean()


def test_running_total_and_phantom_rain_do_not_depend_on_batching():
    phantom = {"sensor": "station.rain", "kind": "phantom", "size": 6}
    amounts, healthy = simulate_readings(phantom)["station.rain"], simulate_readings()["station.rain"]
    totals = simulate_readings(phantom, settings=EXTENDED | {"rain_cumulative": True}, readings_per_batch=500)
    assert totals["station.rain"] == pytest.approx(250 + amounts.cumsum())
    assert (amounts - healthy).sum() == pytest.approx(60, rel=0.3)


def test_fault_on_another_quantity_is_refused():
    with pytest.raises(HeadlandError, match="needs a sensor of rain"):
        build_simulation({"sensor": "station.air", "kind": "phantom", "size": 6})
