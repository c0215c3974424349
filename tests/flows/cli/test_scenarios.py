import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

from headland.flows import diagnose
from headland.flows.cli import app
from headland.flows.scenario import list_shipped_scenarios, load_scenario
from headland.flows.scenario.expectations import EXPECTATION_KINDS
from headland.flows.scenario.guide import list_topics
from headland.pipeline.errors import HeadlandError
from headland.producers.files.parse.catalog import read_sensors

PUMP = """\
name: pump
description: The inflow doubles.
plant: pump_station
settings:
  area_m2: 10
start: 2026-03-02
duration: 20min
inputs:
  inflow:
    - {at: 5min, value: 0.06, id: rise}
  mode: auto
faults:
  - {at: 15min, sensor: level, kind: dead, lasts: 10s}
outages:
  - {at: 16min, lasts: 1min, part: uplink}
lanes:
  wide:
    settings: {area_m2: 40}
expect:
  - id: low
    kind: stat
    signal: level
    stat: max
    at_most: 2
    note: <b>Too</b> high.
  - {kind: always, that: safety == clear, lane: wide}
  - {kind: count, event: safety_trip, equals: 0}
"""


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def write_scenario(directory, text=PUMP, name="pump.yaml"):
    (directory / name).write_text(text)
    return directory / name


def test_plant_run_writes_ticks_and_a_catalog_with_state_names(tmp_path):
    result = run_cli("run", write_scenario(tmp_path), "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert re.search(r"^PASS +low: max level is at most 2 +-> +1\.9\d* m$", result.stdout, re.M)
    assert len(re.findall(r"^  \w.* auto +clear$", result.stdout, re.M)) == 11
    ticks = pl.read_ndjson(tmp_path / "out" / "ticks.jsonl")
    assert (ticks.height, ticks["level"].null_count(), set(ticks["mode"])) == (1200, 10, {"auto"})
    assert pl.read_ndjson(tmp_path / "out" / "ticks.wide.jsonl")["true_level"].max() < ticks["true_level"].max()
    readings = pl.read_parquet(tmp_path / "out" / "readings.parquet")
    assert readings.filter(sensor="level").height == 1200 - 10 - 60
    assert not any(name.startswith("true_") for name in readings["sensor"].unique())
    sensors = {
        sensor.name: sensor for sensor in read_sensors(tmp_path / "out" / "sensors.csv").get_sensors("pump-station")
    }
    assert (sensors["safety"].states, sensors["level"].regulated) == (("clear", "dry_run", "overflow"), True)


def test_a_failure_exits_3_with_its_note_and_against_shows_changed_metrics(tmp_path):
    out = tmp_path / "out"
    run_cli("run", write_scenario(tmp_path), "--out", out)
    assert (
        "the same config: no metrics moved"
        in run_cli("run", write_scenario(tmp_path), "--out", out, "--against", out).stdout
    )
    higher_inflow = write_scenario(tmp_path, PUMP.replace("0.06", "0.08"))
    result = run_cli("run", higher_inflow, "--out", out, "--against", out, "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["ok"]) == (3, False)
    assert summary["counts"] == {"pass": 2, "fail": 1, "error": 0, "known": 0}
    assert summary["reproduce"]["config_hash"] == load_scenario(higher_inflow).config_hash
    assert summary["against"]["checks"] == [{"what": "low", "before": "PASS", "after": "FAIL"}]
    changed_metrics = {metric["what"] for metric in summary["against"]["metrics"]}
    assert "level.max" in changed_metrics
    assert "spilled.max" not in changed_metrics
    page = (out / "report.html").read_text()
    assert all(phrase in page for phrase in ("Not as expected: 1 of 3", "&lt;b&gt;Too", "Signals of pump-station"))
    with pytest.raises(HeadlandError, match=r"no summary\.json of pump"):
        run_cli("run", higher_inflow, "--out", out, "--against", tmp_path / "nowhere")


def test_diagnose_returns_evidence_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagnosis = diagnose(write_scenario(tmp_path, PUMP.replace("at_most: 2", "at_most: 1")))
    assert not diagnosis.ok
    assert diagnosis.checks[0].evidence["measured"] == pytest.approx(1.9, abs=0.01)
    assert "<b>Too</b> high." in diagnosis.render()
    assert [path.name for path in tmp_path.iterdir()] == ["pump.yaml"]


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, headland.flows; print({'numpy', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("pump_station", "pumpstation", ":3: plant: unknown plant 'pumpstation'; did you mean 'pump_station'?"),
        ("area_m2: 10", "area: 10", ":5: unknown key 'area'; did you mean 'area_m2'?"),
        ("inflow:", "inflw:", ":9: inflw: unknown input 'inflw'; did you mean 'inflow'?"),
        ("value: 0.06", "valu: 0.06", ":10: unknown key 'valu'; did you mean 'value'?"),
        ("0.06", "-1", ":10: value: give a number from 0 to 100, in m3/s"),
        ("auto", "atuo", ":11: value: unknown state 'atuo'; did you mean 'auto'?"),
        ("auto", "off", ":11: value: YAML reads yes, no, on and off"),
        ("sensor: level", "sensor: demand", ":13: sensor: only an instrument can be faulty: level, inflow, outflow"),
        ("kind: dead", "kind: clogg", ":13: kind: unknown fault 'clogg'; did you mean 'clog'?"),
        ("uplink", "controler", ":15: part: unknown part 'controler'; did you mean 'controller'?"),
        ("area_m2: 40", "aera_m2: 40", ":18: unknown key 'aera_m2'; did you mean 'area_m2'?"),
        ("area_m2: 40", "area_m2: -4", ":18: area_m2: Input should be greater than"),
        ("settings: {", "setings: {", ":18: unknown key 'setings'; did you mean 'settings'?"),
        ("kind: stat", "kind: stats", ":21: unknown kind 'stats'; did you mean 'stat'?"),
        ("signal: level", "signal: levle", ":22: signal: unknown signal 'levle'; did you mean 'level'?"),
        ("stat: max", "stat: maxx", ":23: unknown stat 'maxx'; did you mean 'max'?"),
        ("at_most: 2", "atmost: 2", ":24: unknown key 'atmost'; did you mean 'at_most'?"),
        ("    at_most: 2\n", "", ":20: expect: give `at_least`"),
        ("== clear", "== claer", ":26: that: unknown state 'claer'; did you mean 'clear'?"),
        ("== clear", "= clear", ":26: that: cannot read 'safety = clear'"),
        ("safety == clear", "\"__import__('os') == 1\"", ":26: that: unknown signal"),
        ("lane: wide", "lane: wid", ":26: lane: unknown lane 'wid'; did you mean 'wide'?"),
        ("safety_trip", "safety_trips", ":27: event: unknown event 'safety_trips'; did you mean 'safety_trip'?"),
        ("{kind: count,", "{id: low, kind: count,", ":27: id: two expectations are named 'low'"),
        ("lanes:", "family: {count: 2, vary: {inputs.inflow: [1]}}\nlanes:", ":16: inputs.inflow: give two values"),
        ("name: pump", "name: 2026", ":1: name: YAML does not read this as text, so put it in quotes"),
        ("20min", "400d", ":7: duration: all lanes and members together may take"),
        ("lanes:", "family: {count: 2, vary: {settings.area: [1, 2]}}\nlanes:", ":16: settings.area: unknown number"),
        ("lanes:", "family: {count: 2, vary: {settings.area_m2: [0, 2]}}\nlanes:", ":16: area_m2: Input should be"),
    ],
)
def test_validate_reports_the_line_and_a_suggestion(tmp_path, original, replacement, message):
    result = run_cli("validate", write_scenario(tmp_path, PUMP.replace(original, replacement)))
    assert result.exit_code == 1
    assert result.stderr.startswith(f"headland: {tmp_path / 'pump.yaml'}{message}")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("original", "replacement", "is_same_config", "changed"),
    [
        ("20min", "1200s  # the same", True, []),
        ("20min", "19min 60s", True, []),
        ("  mode: auto\n", "", True, []),
        ("start: 2026-03-02", "seed: 1\nstart: 2026-03-02T01:00:00+01:00", True, []),
        ("at_most: 2", "at_most: 3", True, ["expect[low].at_most"]),
        ("area_m2: 10", "area_m2: 11", False, ["settings.area_m2"]),
        ("area_m2: 40", "area_m2: 41", False, ["lanes.wide.settings.area_m2"]),
        ("faults:", "faults:\n  - {at: 1min, kind: clog, size: 5}", False, ["faults"]),
        ("start:", "seed: 2\nstart:", False, ["seed"]),
    ],
)
def test_diff_lists_changes_and_config_hash_covers_only_simulation_inputs(
    tmp_path, original, replacement, is_same_config, changed
):
    edited = write_scenario(tmp_path, PUMP.replace(original, replacement), "new.yaml")
    summary = json.loads(run_cli("diff", write_scenario(tmp_path), edited, "--json").stdout)
    assert (summary["same_config"], [change["what"] for change in summary["changes"]]) == (is_same_config, changed)


def test_explain_describes_inputs_faults_and_lanes(tmp_path):
    output = run_cli("explain", write_scenario(tmp_path)).stdout
    for phrase in ("from 5min 0.06 m3/s", "At 15min, level stops reporting for 10s.", "with area_m2 40"):
        assert phrase in output
    assert all(run_cli("explain", name).exit_code == 0 for name in list_shipped_scenarios())


def test_describe_documents_every_key_and_its_examples_are_valid():
    assert all(
        run_cli("describe", topic).stdout.startswith(topic) for group in list_topics().values() for topic in group
    )
    for kind, model in EXPECTATION_KINDS.items():
        model.model_validate(yaml.safe_load(model.example))
        tables = json.loads(run_cli("describe", kind, "--json").stdout)["tables"]
        assert sum(bool(row["meaning"]) for rows in tables.values() for row in rows) == len(model.model_fields) - 1


def test_examples_copies_and_never_overwrites(tmp_path):
    assert {example["name"] for example in json.loads(run_cli("examples", "--json").stdout)} == set(
        list_shipped_scenarios()
    )
    run_cli("examples", "storm-surge", tmp_path)
    assert load_scenario(tmp_path / "storm-surge.yaml").name == "storm-surge"
    with pytest.raises(FileExistsError):
        run_cli("examples", "demo", tmp_path / "storm-surge.yaml")


def test_schema_accepts_every_shipped_scenario_and_rejects_typos():
    validator = jsonschema.Draft202012Validator(json.loads(run_cli("schema").stdout))
    validator.check_schema(validator.schema)

    def is_valid(text):
        return validator.is_valid(json.loads(json.dumps(yaml.safe_load(text), default=str)))

    assert [name for name, path in list_shipped_scenarios().items() if not is_valid(path.read_text())] == []
    typos = [("area_m2: 10", "area: 10"), ("inflow:", "inflw:"), ("dead", "ded"), ("at_most", "most"), ("20min", "20")]
    assert is_valid(PUMP)
    assert [replacement for original, replacement in typos if is_valid(PUMP.replace(original, replacement))] == []


@pytest.mark.parametrize("page", ["how-to/write-a-scenario.md", "reference/plants.md"])
def test_the_scenarios_in_the_docs_pass(tmp_path, page):
    text = (Path(__file__).parents[3] / "docs" / page).read_text()
    files = re.findall(r"```yaml\n(name: .*?)```", text, re.S)
    assert files
    assert all(diagnose(write_scenario(tmp_path, file)).ok for file in files)
