"""The greenhouse's setpoint is scripted, so it is a signal with known values."""

import pytest
from scenarios import evaluate_expectations, make_scenario

from headland.flows.evaluation.lane_run import LaneRun

STEPS = "inputs: {setpoint: {value: 10, steps: [{at: 1h, value: 20, id: up}, {at: 3h, value: 14}]}}"
GAP = "faults: [{at: 30min, lasts: 1h, sensor: outside, kind: dead}]"


def evaluate_one(expectation, extra_yaml=f"{STEPS}\n{GAP}", plant="greenhouse", duration="4h"):
    scenario = make_scenario(plant, duration, f"{extra_yaml}\nexpect: [{{{expectation}}}]")
    (result,) = evaluate_expectations(scenario).values()
    return result


@pytest.mark.parametrize(
    ("expectation", "measured"),
    [
        ("kind: stat, signal: setpoint, stat: min", 10),
        ("kind: stat, signal: setpoint, stat: max, window: {to: 1h}", 10),
        ("kind: stat, signal: setpoint, stat: mean", 16),
        ("kind: stat, signal: setpoint, stat: std, window: [3590s, 3610s]", 5),
        ("kind: stat, signal: setpoint, stat: final", 14),
        ("kind: shift, signal: setpoint, at: 1h", 8),
        ("kind: shift, signal: setpoint, at: 1h, skip: 2h", 4),
        ("kind: shift, signal: setpoint, at: 3h, window: {from: 1h}", -6),
        ("kind: shift, signal: setpoint, at: 3h, window: {from: 1h}, absolute: true", 6),
        ("kind: count, ticks: setpoint > 15 or setpoint == 10", 1080),
        ("kind: count, ticks: outside != 99", 1080),
        ("kind: count, ticks: setpoint == 20 and mode == auto and outside < setpoint", 540),
        ("kind: count, event: fault", 1),
        ("kind: count, event: fault, window: {from: 31min}", 0),
        ("kind: saturation, signal: setpoint, high: 20", 0.5),
        ("kind: saturation, signal: setpoint, low: 10, high: 20", 0.75),
    ],
)
def test_bounded_expectation_passes_at_bound_and_fails_beyond(expectation, measured):
    exact = evaluate_one(f"{expectation}, equals: {measured}")
    assert (exact.status, exact.evidence["measured"]) == ("PASS", measured)
    assert evaluate_one(f"{expectation}, at_least: {measured}, at_most: {measured}").status == "PASS"
    assert evaluate_one(f"{expectation}, at_least: {measured + 0.01}").status == "FAIL"
    assert evaluate_one(f"{expectation}, at_most: {measured - 0.01}").status == "FAIL"


def test_missing_samples_are_ignored():
    result = evaluate_one("kind: stat, signal: outside, stat: mean, equals: 6, tolerance: 0.02")
    assert (result.status, result.evidence["samples"]) == ("PASS", 1080)


@pytest.mark.parametrize(
    "expectation",
    [
        "kind: stat, signal: outside, stat: max, window: [40min, 50min], at_most: 99",
        "kind: stat, signal: setpoint, stat: max, window: {from: 5h}, at_most: 99, known: not even then",
        "kind: shift, signal: outside, at: 1h, window: [40min, 2h], at_most: 99",
        "kind: count, ticks: outside > 99, window: [40min, 50min], equals: 0",
        "kind: count, event: restart, window: {from: 5h}, equals: 0",
        "kind: always, that: outside < 99, window: [40min, 50min]",
        "kind: always, when: mode == manual, that: demand == 0",
        "kind: settles, signal: setpoint, band: 1, within: 1h, hold: 90min",
        "kind: visible, visible: false, window: {to: 10min}",
        "kind: finding, opens: false, window: {from: 5h}",
    ],
)
def test_no_data_gives_error_status(expectation):
    result = evaluate_one(expectation)
    assert (result.status, result.ok) == ("ERROR", False)


def test_always_allows_grace_and_reports_first_violation():
    assert evaluate_one("kind: always, that: setpoint < 15, grace: 2h").status == "PASS"
    result = evaluate_one("kind: always, that: setpoint < 15, grace: 10min")
    evidence = [result.evidence[key] for key in ("lapse_began_s", "first_breach_s", "measured", "values")]
    assert (result.status, evidence) == ("FAIL", [3600, 4200, 7200, {"setpoint": 20}])
    assert evaluate_one("kind: always, when: setpoint > 12, that: setpoint < 12").evidence["measured"] == 3 * 3600


def test_missing_samples_neither_reset_nor_extend_violation():
    assert evaluate_one("kind: always, that: outside > 99, window: {to: 2h}").evidence["measured"] == 3600


def test_settles_measures_all_steps_or_named_step():
    steps = "[{at: 1h, value: 20, over: 10min, id: up}, {at: 2h, value: 10, over: 50min}]"
    ramps = f"inputs: {{setpoint: {{value: 10, steps: {steps}}}}}"
    all_steps = evaluate_one("kind: settles, signal: setpoint, band: 1, within: 30min, hold: 30min", ramps)
    settling_times_s = [step["settled_after_s"] for step in all_steps.evidence["transitions"]]
    assert (all_steps.status, settling_times_s) == ("FAIL", [540, 2700])
    assert evaluate_one("kind: settles, signal: setpoint, band: 1, within: 9min, hold: 30min, after: up", ramps).ok
    assert not evaluate_one("kind: settles, signal: setpoint, band: 1, within: 1h, hold: 55min, after: up", ramps).ok


def test_settles_evaluates_true_value_not_reading():
    settles = "kind: settles, signal: temperature, band: 0.3, within: 2h, hold: 1h"
    assert evaluate_one(settles, "").ok
    assert evaluate_one(settles, "faults: [{at: 0s, sensor: temperature, kind: bias, size: 1}]").status == "FAIL"


def test_known_failure_fails_once_expectation_passes():
    known = "kind: stat, signal: setpoint, stat: max, known: it is too warm"
    failing, passing = evaluate_one(f"{known}, at_most: 15"), evaluate_one(f"{known}, at_most: 25")
    assert (failing.status, failing.ok, failing.note) == ("KNOWN", True, "it is too warm")
    assert (passing.status, passing.ok) == ("FAIL", False)
    assert "delete its `known` mark" in passing.note


def test_family_requires_all_members_to_pass_and_reports_worst():
    family = "family: {count: 20, vary: {inputs.setpoint: [10, 20]}}"
    result = evaluate_one("kind: stat, signal: setpoint, stat: max, at_most: 15", family)
    assert result.status == "FAIL"
    assert 4 < len(result.evidence["failing_farms"]) < 16
    assert 18 < result.evidence["measured"] <= 20


def test_lane_override_is_not_sampled_and_vary_is_optional():
    extra_yaml = "family: {count: 5, vary: {inputs.setpoint: [10, 20]}}\nlanes: {hot: {inputs: {setpoint: 3e1}}}"
    assert evaluate_one("kind: stat, signal: setpoint, stat: max, equals: 30, lane: hot", extra_yaml).ok
    assert evaluate_one("kind: stat, signal: setpoint, stat: max, equals: 18", "family: {count: 2}").ok


@pytest.mark.parametrize(
    ("fault", "is_visible", "is_hidden"),
    [
        ("kind: bias, size: 0.5", True, False),
        ("kind: noise, size: 0.5", True, False),
        ("kind: dead, lasts: 10s", True, False),
        ("kind: spike, size: 0.1", False, False),
        ("kind: bias, size: 0.000001", False, True),
    ],
)
def test_visible_classifies_fault_as_visible_hidden_or_neither(fault, is_visible, is_hidden):
    extra_yaml = f"faults: [{{at: 1h, sensor: outside, {fault}}}]"
    assert evaluate_one("kind: visible, within: 1min", extra_yaml).ok == is_visible
    assert evaluate_one("kind: visible, visible: false", extra_yaml).ok == is_hidden


def test_small_bias_accumulates_until_visible():
    extra_yaml = "faults: [{at: 1h, sensor: outside, kind: bias, size: 0.004}]"
    assert 60 < evaluate_one("kind: visible", extra_yaml).evidence["measured"] < 3 * 3600


def test_each_fault_has_separate_control_run():
    extra_yaml = "faults: [{at: 1h, sensor: outside, kind: bias, size: 1}, {at: 2h, kind: short_travel, size: 5}]"
    assert [trial["delay_s"] for trial in evaluate_one("kind: visible", extra_yaml).evidence["faults"]] == [0, None]
    assert evaluate_one("kind: visible, fault: short_travel, visible: false", extra_yaml).ok


FARM = """
settings: {beds: [{name: bed1}]}
faults:
  - {at: 1d, sensor: bed1.vwc.a, kind: rail, size: 0, lasts: 2h}
  - {at: 1d, sensor: station.wind, kind: dead}
  - {at: 30h, sensor: bed1.temp.b, kind: bias, size: 0.0000001}
lanes: {no-silent: {checks: [{check: silent, enabled: false}]}}
"""


@pytest.mark.parametrize(
    ("expectation", "status"),
    [
        ("kind: finding, sensor: station.wind, check: silent, within: 4h", "PASS"),
        ("kind: finding, sensor: station.wind, check: silent, within: 1h", "FAIL"),
        ("kind: finding, sensor: station.wind, check: [stuck, noise]", "FAIL"),
        ("kind: finding, sensor: station.wind, lane: no-silent", "FAIL"),
        ("kind: finding, opens: false, window: {to: 1d}", "PASS"),
        ("kind: finding, opens: false", "FAIL"),
        ("kind: count, event: missed_fault, equals: 1", "PASS"),
        ("kind: stat, signal: bed1.vwc.a, stat: min, equals: 0", "PASS"),
        ("kind: stat, signal: true_bed1.vwc.a, stat: min, at_least: 0.1", "PASS"),
        ("kind: visible, fault: rail, within: 0s", "PASS"),
        ("kind: visible, fault: bed1.temp.b, visible: false", "PASS"),
    ],
)
def test_expectations_apply_to_farm(expectation, status):
    assert evaluate_one(expectation, FARM, "farm", "2d").status == status


def test_hidden_fault_changes_no_finding():
    scenario = make_scenario("farm", "2d", FARM).build_lane("main")
    run = LaneRun(scenario)
    assert run.scores.findings == run.get_control_run(scenario.faults[2]).scores.findings != []
