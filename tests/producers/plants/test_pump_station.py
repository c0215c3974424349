import numpy as np
import pytest
from scenarios import simulate_signals


def test_level_follows_the_first_order_step_response():
    # The steady state is start + (q / Q)(max - start), and the time constant is area (max - start) / Q = 300 s.
    level = simulate_signals("pump_station", "1h", "{settings: {pump_lag: 0s}, inputs: {inflow: 0.04}}")["true_level"]
    assert level[300] == pytest.approx(1.6 - 0.6 / np.e, abs=0.003)
    assert level[-1] == pytest.approx(1.6, abs=0.002)


def test_the_direction_does_not_chatter():
    direction = simulate_signals("pump_station", "1h")["direction"]
    assert (direction[0], direction[-1], np.count_nonzero(np.diff(direction))) == (1, 0, 1)


def test_water_is_conserved_through_a_spill():
    run = simulate_signals("pump_station", "30min", "inputs: {inflow: [{at: 0s, value: 0.2}, {at: 15min, value: 0}]}")
    stored_m3 = 20 * (run["true_level"][-1] - run["true_level"][0])
    assert run["spilled"][-1] > 10
    assert run["true_inflow"][:-1].sum() == pytest.approx(
        run["true_outflow"].sum() + run["spilled"][-1] + stored_m3, abs=0.01
    )


def test_demand_is_held_in_the_dead_zone_and_zero_below_the_minimum_level():
    inputs = "{inflow: 0, manual_demand: 20, mode: [{at: 0s, value: manual}, {at: 1min, value: auto}]}"
    run = simulate_signals("pump_station", "10min", f"inputs: {inputs}")
    assert set(run["demand"][(run["level"] > 0.61) & (run["level"] < 0.95)]) == {20}
    assert run["demand"][-1] == 0


def test_controller_integrates_the_volume_without_a_level_reading():
    overrides = "{inputs: {inflow: [{at: 10min, value: 0.08}]}, faults: [{at: 5min, sensor: level, kind: dead}]}"
    run = simulate_signals("pump_station", "1h", overrides)
    assert np.isnan(run["level"][300:]).all()
    assert run["true_level"][-1] == pytest.approx(2.2, abs=0.02)
    assert run["volume"][-1] == pytest.approx(20 * run["true_level"][-1], abs=0.2)


@pytest.mark.parametrize(
    ("fault", "reading"),
    [("kind: rail, size: 0", 0.0), ("kind: stuck", 1.0), ("kind: bias, size: 0.3", 1.45)],
)
def test_level_sensor_fault_shifts_the_true_level(fault, reading):
    run = simulate_signals("pump_station", "1h", f"faults: [{{at: 0s, sensor: level, {fault}}}]")
    assert run["level"][-1] == pytest.approx(reading, abs=0.005)
    assert abs(run["true_level"][-1] - 1.45) > 0.25
