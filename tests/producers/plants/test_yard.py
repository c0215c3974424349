import numpy as np
import pytest
from scenarios import get_failed_check_ids, make_scenario, simulate_signals

from headland.producers.plants.yard.devices import build_transition_matrix, step_fuse


def compute_melting_time_s(amps, tick_s, max_duration_s, rises=None):
    rises, transition = np.zeros(3) if rises is None else rises, build_transition_matrix(tick_s)
    ticks = range(1, round(max_duration_s / tick_s) + 1)
    return next((tick * tick_s for tick in ticks if step_fuse(rises, transition, amps / 25) >= 1), None)


@pytest.mark.parametrize(
    ("amps", "seconds", "melts"),
    [(31.25, 3600, False), (40, 3600, True), (52, 10, False), (110, 5, True), (150, 0.1, False), (260, 0.1, True)],
)
def test_the_fuse_meets_the_iec_60269_gates_for_25_a(amps, seconds, melts):
    assert (compute_melting_time_s(amps, min(seconds, 1), seconds) is not None) == melts


def test_a_warm_fuse_melts_sooner_and_export_heats_like_import():
    # Computed separately from the same fit: 1057 s from cold, and 409 s from steady state at the rated current.
    assert compute_melting_time_s(40, 1, 3600) == compute_melting_time_s(-40, 1, 3600) == pytest.approx(1057, abs=3)
    assert compute_melting_time_s(40, 1, 3600, np.array([1, 0.9264, 0.528])) == pytest.approx(409, abs=3)


def test_blown_fuse_carries_no_current_and_stops_the_charger():
    run = simulate_signals(
        "yard", "5min", "{settings: {battery: {power_kw: 0}}, inputs: {load_l2: [{at: 1min, value: 14}]}}"
    )
    assert (run["fuse"][59], run["fuse"][-1]) == (0, 1)
    assert (run["true_current_l2"][-1], run["true_charger_current"][-1]) == (0, 0)


def test_commands_and_readbacks_are_delayed():
    run = simulate_signals("yard", "1min", "settings: {vehicle: {phases: 1, max_kw: 2.3}, battery: {power_kw: 0}}")
    first_ticks = [np.argmax(run[name] > 0) for name in ("command", "true_charger_current", "charger_current")]
    assert first_ticks == [0, 6, 16]
    assert run["true_current_l1"][-1] - run["true_current_l2"][-1] == pytest.approx(10)


@pytest.mark.parametrize(("mode", "power_kw"), [("idle", 0), ("self_consumption", 3)])
def test_an_offline_battery_falls_back_to_its_default_mode(mode, power_kw):
    overrides = f"""
    settings: {{battery: {{default_mode: {mode}}}}}
    inputs: {{vehicle: away, load_l1: [{{at: 70s, value: 2}}]}}
    outages: [{{at: 1min, part: battery}}]"""
    run = simulate_signals("yard", "3min", overrides)
    assert run["true_battery_power"][110] == pytest.approx(1.5, abs=0.03)
    assert (run["true_battery_power"][-1], run["battery_mode"][-1]) == (power_kw, 1)


def test_raise_beyond_the_headroom_counts_as_own_excess():
    overrides = """
    settings: {battery: {power_kw: 0}}
    inputs: {load_l1: 3.5, vehicle: {value: away, steps: [{at: 1min, value: plugged}]}}
    faults: [{at: 0s, sensor: current_l1, kind: rail, size: 0}]
    expect: [{id: own, kind: always, that: own_excess == 0, grace: 3s}]"""
    assert get_failed_check_ids(make_scenario("yard", "5min", overrides)) == {"own"}


@pytest.mark.parametrize("unsigned", ["[]", "[{at: 0s, kind: unsigned}]"])
@pytest.mark.parametrize("delay_s", [0, 5, 40, 120])
def test_invariants_hold_for_randomized_settings(delay_s, unsigned):
    steps = [{"at": f"{7 * number}min", "value": kw} for number, kw in enumerate([3.5, 1, 4.6, 0, 2.4, 4, 0.3], 1)]
    overrides = f"""
    settings: {{charger: {{delay: {delay_s}s}}}}
    faults: {unsigned}
    restarts: [{{at: 38min}}]
    inputs: {{load_l1: {steps}, pv: {{wander: {{std: 1, over: 1h}}}}}}
    family:
      count: 25
      vary:
        settings.charger.readback_lag: [0, 30]
        settings.charger.max_a: [10, 32]
        settings.vehicle.phases: [1, 3]
        settings.vehicle.max_kw: [5, 22]
        settings.battery.power_kw: [0, 6]
        settings.battery.initial_pct: [10, 60]
        inputs.pv: [0, 6]
        inputs.load_l2: [0, 3]
    expect:
      - {{id: fuse, kind: always, that: fuse == intact}}
      - {{id: brief, kind: always, that: excess == 0, grace: {delay_s + 4}s}}
      - {{id: own, kind: always, that: own_excess == 0, grace: 3s}}
      - {{id: used, kind: always, when: room >= 8, that: true_charger_current > 0, grace: {delay_s + 60}s}}"""
    assert get_failed_check_ids(make_scenario("yard", "1h", overrides)) == set()
