import json

from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.drills.station import CASES, StationDrill
from headland.pipeline.notices import Rule

STALLED = [case for case in CASES if case.name == "wind-stalled"]


def test_every_case_and_the_control_hold():
    result = CliRunner().invoke(app, ["drill", "station", "--json"], catch_exceptions=False)
    rows = json.loads(result.stdout)["rows"]
    assert [row["case"] for row in rows] == [*(case.name for case in CASES), "control"]
    assert ([row["case"] for row in rows if not row["holds"]], result.exit_code) == ([], 0)


def test_case_fails_with_its_check_disabled():
    stalled, control = StationDrill(2, rules=[Rule(check="stuck", enabled=False)]).run_cases(STALLED)
    assert (stalled.score.fault_recall, stalled.holds, control.holds) == (0, False, True)


def test_oversensitive_check_fails_the_control():
    *_, control = StationDrill(2, rules=[Rule(check="range", quantity="wind_speed", highest=3)]).run_cases(STALLED)
    assert not control.holds
