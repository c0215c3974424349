"""Builds and evaluates small scenarios from inline YAML."""

import yaml

from headland.flows.evaluation.lane_run import LaneRun
from headland.flows.scenario import Scenario
from headland.flows.scenario.consistency import require_runnable
from headland.flows.simulation import Simulation


def make_scenario(plant, duration, extra_yaml=""):
    header = {"name": "test", "description": "", "plant": plant, "start": "2026-06-01", "duration": duration}
    scenario = Scenario.model_validate(header | (yaml.safe_load(extra_yaml) or {}))
    require_runnable(scenario)
    return scenario


def simulate_signals(plant, duration, extra_yaml=""):
    (signals,) = Simulation(make_scenario(plant, duration, extra_yaml)).signals.values()
    return signals


def evaluate_expectations(scenario):
    """Return each expectation's result by id. The detectors run only if an expectation requires them."""
    results = {}
    for expectation, name in zip(scenario.expect, scenario.expectation_ids, strict=True):
        lane = scenario.build_lane(expectation.lane)
        required_series = [
            (farm, signal) for farm in lane.farms for signal in expectation.list_required_signals(lane.namespace)
        ]
        results[name] = expectation.evaluate_run(LaneRun(lane, required_series), name)
    return results


def get_failed_check_ids(scenario):
    return {name for name, result in evaluate_expectations(scenario).items() if not result.ok}
