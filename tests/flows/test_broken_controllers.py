"""Mutation tests: a shipped scenario must detect each broken controller, by failing the matching expectation."""

import math

import numba
import pytest
from scenarios import get_failed_check_ids

from headland.flows.scenario import find_scenario, load_scenario
from headland.producers.plants.greenhouse import controller as pid
from headland.producers.plants.greenhouse import loop as greenhouse
from headland.producers.plants.pump_station import controller as station
from headland.producers.plants.pump_station import loop as pump_station
from headland.producers.plants.yard import controller as manager
from headland.producers.plants.yard import loop as yard


def skip_dry_run_trip(controller):
    station.apply_interlocks(controller)
    if controller.safety == station.DRY_RUN:
        controller.safety = station.CLEAR


def update_without_anti_windup(controller, reading_c, setpoint_c, mode, manual_demand_pct):
    integral_pct = controller.integral_pct
    pid.update_controller(controller, reading_c, setpoint_c, mode, manual_demand_pct)
    error_c = setpoint_c - reading_c
    controller.integral_pct = integral_pct + controller.gain_pct_per_c * controller.integral_ratio * error_c


def update_without_reductions(load_manager, tick, readings):
    command_a = load_manager.state.command_a
    manager.update_manager(load_manager, tick, readings)
    load_manager.state.command_a = max(load_manager.state.command_a, command_a)


def raise_without_meter(load_manager, tick, readings):
    manager.update_manager(load_manager, tick, readings)
    if math.isnan(readings.grid_power):
        load_manager.state.command_a = 16.0


@pytest.mark.parametrize(
    ("loop", "kernel_name", "broken_kernel", "scenario_name", "failing_id", "passing_id"),
    [
        (pump_station, "apply_interlocks", skip_dry_run_trip, "dry-run-trip", "never-dry", "clears-by-itself"),
        (
            greenhouse,
            "update_controller",
            update_without_anti_windup,
            "setpoint-changes",
            "no-windup",
            "boost-saturates",
        ),
        (yard, "update_manager", update_without_reductions, "slow-charger", "overloads-are-brief", "no-hunting"),
        (yard, "update_manager", raise_without_meter, "yard-day", "blind-raises-nothing", "fuse-holds"),
    ],
)
def test_broken_controller_fails_the_matching_expectation(
    monkeypatch, loop, kernel_name, broken_kernel, scenario_name, failing_id, passing_id
):
    scenario = load_scenario(find_scenario(scenario_name))
    assert get_failed_check_ids(scenario) == set()
    monkeypatch.setattr(loop, kernel_name, numba.njit(_nrt=False)(broken_kernel))
    monkeypatch.setattr(
        loop, "simulate_ticks", numba.njit(_nrt=False)(loop.simulate_ticks.py_func)
    )  # bypasses the disk cache
    failed = get_failed_check_ids(scenario)
    assert failing_id in failed
    assert passing_id not in failed
