"""A scenario that is built in code, rather than loaded from a file, is validated before it is simulated."""

import pytest

from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.errors import HeadlandError

HEADER = {"name": "test", "description": "", "plant": "greenhouse", "start": "2026-06-01", "duration": "1h"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tick": "0s"}, "tick: a greenhouse's tick must be"),
        ({"restarts": [{"at": "2h"}]}, "restarts.0.at: 2h is after the last tick"),
        ({"lanes": {"cold": {"inputs": {"outsde": 1}}}}, "lanes.cold.inputs.outsde: unknown input"),
        ({"expect": [{"kind": "always", "that": "levle > 0"}]}, "expect.0.that: unknown signal 'levle'"),
    ],
)
def test_simulation_rejects_inconsistent_scenario(overrides, message):
    scenario = Scenario.model_validate(HEADER | overrides)
    with pytest.raises(HeadlandError, match=f"^test: {message}"):
        Simulation(scenario)


def test_simulation_rejects_scenario_invalidated_by_model_copy():
    scenario = Scenario.model_validate(HEADER | {"restarts": [{"at": "30min"}]})
    Simulation(scenario)
    with pytest.raises(HeadlandError, match="30min is after the last tick"):
        Simulation(scenario.model_copy(update={"duration_s": 600.0}))
