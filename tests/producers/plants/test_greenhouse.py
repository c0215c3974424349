import numpy as np
import pytest
from scenarios import simulate_signals

from headland.producers.plants.greenhouse.loop import apply_stiction


def test_stiction_follows_he_et_al():
    # Computed from their rule, with a static band of 3 and a dynamic band of 1.5.
    positions = [50.0]
    for demand in (52, 54, 55, 56, 52, 50):
        positions.append(apply_stiction(positions[-1], float(demand), 3.0))
    assert positions == [50, 50, 52.5, 52.5, 54.5, 54.5, 51.5]


def test_heating_plus_solar_gain_equals_heat_loss_in_steady_state():
    run = simulate_signals("greenhouse", "10h", "inputs: {sunlight: [{at: 1h, value: 100}]}")
    assert run["heat"][0] == pytest.approx(3.5 * (18 - 6))
    assert run["heat"][-1] == pytest.approx(3.5 * (18 - 6) - 15, abs=0.2)


def test_mode_transfer_is_bumpless():
    inputs = "{mode: [{at: 1h, value: manual}, {at: 3h, value: auto}], manual_demand: [{at: 2h, value: 60}]}"
    demand = simulate_signals("greenhouse", "4h", f"inputs: {inputs}")["demand"]
    assert set(demand[360:720]) == {demand[359]}
    assert demand[1079] == 60
    assert demand[1080] == pytest.approx(60, abs=1.5)


@pytest.mark.parametrize(("fault", "valve"), [("kind: seized", 42), ("kind: short_travel, size: 45", 55)])
def test_valve_defect_limits_the_steady_state_temperature(fault, valve):
    run = simulate_signals(
        "greenhouse", "8h", f"{{inputs: {{outside: [{{at: 1h, value: -4}}]}}, faults: [{{at: 0s, {fault}}}]}}"
    )
    assert (run["valve"][-1], run["demand"][-1]) == (valve, pytest.approx(100, abs=1))
    assert run["true_temperature"][-1] == pytest.approx(-4 + valve / 3.5, abs=0.01)


def test_demand_is_held_while_the_transmitter_is_dead():
    run = simulate_signals("greenhouse", "3h", "faults: [{at: 1h, lasts: 1h, sensor: temperature, kind: dead}]")
    assert set(run["demand"][360:720]) == {run["demand"][359]}
    assert np.ptp(run["true_temperature"]) < 0.3
