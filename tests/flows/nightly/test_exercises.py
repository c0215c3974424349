from typer.main import get_command

from headland.flows.cli import app
from headland.flows.nightly.exercises import DRILLS, resolve_exercises


def test_default_is_every_drill_and_scenario_once():
    assert resolve_exercises([]) == resolve_exercises(["all", "frost"]) == [*DRILLS, *resolve_exercises(["scenarios"])]
    assert resolve_exercises(["canary"]) == []
    excluded = {"check", "contract"}  # they need a detector name; `check --save` writes a scenario for nightly runs
    assert set(DRILLS) == set(get_command(app).commands["drill"].commands) - excluded


def test_directory_expands_to_its_scenario_files(tmp_path):
    assert resolve_exercises(["canary", str(tmp_path)]) == []
    (tmp_path / "mine.yaml").write_text("{name: mine, description: Mine, plant: farm, start: 2026-05-01, duration: 1d}")
    (tmp_path / "weather.csv").touch()
    assert resolve_exercises(["frost", str(tmp_path)]) == ["frost", str(tmp_path / "mine.yaml")]
