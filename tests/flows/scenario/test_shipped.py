import time
from datetime import UTC, datetime

import numpy as np
import time_machine
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.scenario import find_scenario, list_shipped_scenarios, load_scenario
from headland.flows.simulation import Simulation


def test_every_shipped_scenario_has_expectations_and_passes(tmp_path):
    assert [name for name, path in list_shipped_scenarios().items() if not load_scenario(path).expect] == []
    result = CliRunner().invoke(app, ["run", "--all", "--out", str(tmp_path)], catch_exceptions=False)
    assert [line for line in result.stdout.splitlines() if line.startswith(("FAIL", "ERROR"))] == []
    assert result.exit_code == 0


def test_yard_day_is_independent_of_system_date():
    runs = []
    for today in (datetime(1999, 12, 31, 23, 59, 59), datetime(2026, 6, 10, 12), datetime(2044, 2, 29, 3)):
        with time_machine.travel(today.replace(tzinfo=UTC)):
            assert time.gmtime(time.time()).tm_year in (today.year, 2000)
            runs.append(Simulation(load_scenario(find_scenario("yard-day"))).signals["yard"])
    assert len(set(runs[0]["command"])) > 5
    for name in runs[0]:
        assert all(np.array_equal(run[name], runs[0][name], equal_nan=True) for run in runs), name
