"""Executes the code blocks of docs/how-to/adding-a-plant.md verbatim."""

import json
import re
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.dashboards.grafana.plants import build_plants_dashboard
from headland.flows.cli import app
from headland.flows.scenario.plants import PLANTS
from headland.pipeline import plants as signals

PAGE = (Path(__file__).parents[3] / "docs/how-to/adding-a-plant.md").read_text(encoding="utf-8")
SIGNALS, LOOP, SCENARIO = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def cold_store(tmp_path, monkeypatch):
    monkeypatch.setitem(signals.SIGNALS, "cold_store", ())  # so that teardown removes the entry
    exec(SIGNALS, dict(vars(signals)))
    (path := tmp_path / "producers/plants/cold_store.py").parent.mkdir(parents=True)
    path.write_text(LOOP, encoding="utf-8")
    spec = spec_from_file_location("headland.producers.plants.cold_store", path)
    monkeypatch.setitem(sys.modules, spec.name, module := module_from_spec(spec))
    spec.loader.exec_module(module)
    monkeypatch.setitem(PLANTS, "cold_store", module.COLD_STORE)


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_documented_steps_add_working_plant(cold_store, tmp_path):
    (path := tmp_path / "warm-store.yaml").write_text(SCENARIO)
    assert "Expectations: 4 pass" in run_cli("run", path, "--out", tmp_path / "out")
    assert set(pl.read_parquet(tmp_path / "out/readings.parquet")["sensor"]) == {"air", "cooling"}
    assert "Signals of cold-store" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "The compressor loses 60 % of its power" in run_cli("explain", path)
    assert "half a degree either side" in run_cli("describe", "cold_store")
    assert "ColdStoreSettings" in json.loads(run_cli("schema"))["$defs"]
    assert "Cold store" in json.dumps(build_plants_dashboard(), default=lambda model: model.to_json_data())
