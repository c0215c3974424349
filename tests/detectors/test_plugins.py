"""Detectors from other packages: the example of docs/how-to/adding-a-check.md as pip installs it, and broken ones."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from farms import assess_in_process, make_faulty_fleet, split_batches
from integration import COMMAND

from headland.detectors.plugins import add_plugins
from headland.detectors.registry import load_detectors
from headland.pipeline.errors import HeadlandError
from headland.pipeline.influx.queries import query_findings, query_readings
from headland.pipeline.notices import Rule

PAGE = (Path(__file__).parents[2] / "docs/how-to/adding-a-check.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
BATCH_EXAMPLE, BATCH_SETTINGS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1:]


def install_package(tmp_path_factory, module_source):
    """Return a directory, for PYTHONPATH, into which pip has installed the example's package with this module."""
    source, site = tmp_path_factory.mktemp("seized"), tmp_path_factory.mktemp("site")
    for name, text in (FILES | {"seized.py": module_source}).items():
        (source / name).write_text(text)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", site, source], check=True)
    return site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_package(tmp_path_factory, FILES["seized.py"])


@pytest.fixture(scope="module")
def batch_site(tmp_path_factory):
    """The batch example, which also writes a row for each reading while the cups are seized."""
    call = "emit_row(batch, message, slot, ((message.time_s - state.turned_s) / HOUR_S, state.turned_s, 0, 0))"
    source = BATCH_EXAMPLE.replace("close_finding, kernel", "close_finding, emit_row, kernel")
    source = source.replace("                open_finding(", f"                {call}\n                open_finding(")
    return install_package(tmp_path_factory, f'{source}    output_columns = ("calm_h", "turned_at")\n')


@pytest.fixture
def headland(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))

    def run_command(line):
        process = subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_command


def test_the_example_is_short():
    assert list(FILES) == ["seized.py", "pyproject.toml"]
    assert len([line for line in FILES["seized.py"].splitlines() if line]) <= 15


def test_the_example_is_listed_scored_and_held_to_its_score(headland):
    [listed] = (item for item in json.loads(headland("detectors --json"))["detectors"] if item["package"] != "headland")
    assert (listed["name"], listed["package"], listed["version"]) == ("seized", "headland-seized", "1.0")

    score = json.loads(headland("drill check seized --fault rail --size 0 --trials 2 --save seized.yaml --json"))
    assert (score["caught"], score["slowest_delay_s"], score["control_findings"]) == (2, 11.75 * 3600, [])
    assert score["other_checks"]["median_delay_s"] == 36 * 3600
    assert headland("drill contract seized seized.yaml").count("holds  ") == 10

    summary = json.loads(headland("run seized.yaml --out out --json"))
    assert (summary["counts"]["pass"], summary["faults"][0]["checks"][0]) == (2, "seized")
    assert summary["reproduce"]["versions"]["headland-seized"] == "1.0"


def test_the_example_is_found_by_a_replay_and_set_by_a_rule(headland, tmp_path):
    hours = [f"2026-05-{1 + hour // 24:02}T{hour % 24:02}:00Z,0,0\n" for hour in range(30)]
    (tmp_path / "mast.csv").write_text("".join(["time,high,low\n", *hours]))
    (tmp_path / "sensors.csv").write_text("sensor,quantity,unit\nhigh,wind_speed,m/s\nlow,wind_speed,m/s\n")
    (tmp_path / "checks.yaml").write_text("checks: [{check: seized, sensor: low, enabled: false}]")
    headland("replay mast.csv --sensors sensors.csv --settings checks.yaml --out out")
    findings = pl.read_ndjson(tmp_path / "out/findings.jsonl")
    assert findings.select("sensor", "check", "opened").rows() == [("high", "seized", "2026-05-01T12:00:00Z")]
    assert "has not turned since" in (tmp_path / "out/report.html").read_text()


def test_a_worker_saves_its_state_and_loses_nothing_else_when_it_comes_and_goes(harness, batch_site, monkeypatch):
    seizure = {"at": "6d", "sensor": "station.wind", "kind": "rail", "size": 0}
    [catalog], observations = make_faulty_fleet("run", tick="1h", more_faults=[seizure])
    ruled = catalog.model_copy(update={"rules": (Rule(check="seized", enabled=True),)})
    # Added on day 4, restarted six hours into the seizure, and removed while its finding is open.
    first, second, third, last = split_batches(observations, [4 * 24, 6 * 24 + 6, 7 * 24])
    again = catalog.model_copy(update={"keeps_rules": True})
    for path, stream in (
        ("", [catalog, first]),
        (batch_site, [ruled, second]),
        (batch_site, [third]),
        ("", [again, last]),
    ):
        monkeypatch.setenv("PYTHONPATH", str(path))
        harness.publish(stream)
        worker = harness.start_worker()
        harness.wait_for_zero_lag()
        worker.drain()
        assert ("loaded the detector seized from headland-seized 1.0" in worker.log) == bool(path)

    expected, findings = assess_in_process([catalog, observations]), query_findings(harness.influx, "run", catalog.farm)
    [seized] = (item for item in findings if item.check == "seized")
    last_turn = observations.filter(pl.col("value") > 0, sensor="station.wind")["time"].max()
    assert (seized.opened, seized.closed) == (last_turn + timedelta(hours=12), third["time"].max())
    assert [item for item in findings if item is not seized] == expected.findings
    assert query_readings(harness.influx, "run", catalog.farm).equals(expected.readings.sort("time", "sensor"))
    assert harness.read_records("dead_letters") == []
    [rows] = harness.influx.query(["SELECT calm_h, turned_at_ms FROM seized"])
    assert rows["calm_h"].to_list() == list(range(12, 25))
    assert set(rows["turned_at_ms"]) == {last_turn.timestamp() * 1000}


def test_an_output_table_is_written_and_passes_the_contract(headland, batch_site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(batch_site))
    hours = [f"2026-05-01T{hour:02}:00Z,0\n" for hour in range(14)]
    (tmp_path / "mast.csv").write_text("".join(["time,wind\n", *hours]))
    (tmp_path / "sensors.csv").write_text("sensor,quantity,unit\nwind,wind_speed,m/s\n")
    headland("replay mast.csv --sensors sensors.csv --out out")
    start = datetime(2026, 5, 1, tzinfo=UTC)
    assert pl.read_parquet(tmp_path / "out/seized.parquet").to_dicts() == [
        {"farm": "mast", "sensor": "wind", "time": start + timedelta(hours=hour), "calm_h": hour, "turned_at": start}
        for hour in (12, 13)
    ]
    assert pl.read_parquet(tmp_path / "out/frost.parquet").shape == (0, 7)
    headland("drill check seized --fault rail --size 0 --trials 2 --save seized.yaml")
    assert headland("drill contract seized seized.yaml").count("holds  ") == 10


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Install, without pip, a package whose module is the example and then some more lines, and load it."""
    built_in = load_detectors()

    def load_plugin(extra_source, target="Seized"):
        (metadata := tmp_path / "mine-2.0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 2.0\n")
        (metadata / "entry_points.txt").write_text(f"[headland.detectors]\nmine = mine:{target}\n")
        (tmp_path / "mine.py").write_text(f"{BATCH_EXAMPLE}from headland.detectors import *\n{extra_source}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return add_plugins(built_in)[-1].detector

    yield load_plugin
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("extra_source", "message"),
    [
        ("import nowhere", r"ModuleNotFoundError: No module named 'nowhere' \(.*mine.py, line 30\)"),
        ("def (", r"SyntaxError: .*mine.py, line 30"),
        ("del Seized", "has no attribute 'Seized'"),
        ("Seized = scan", "not a subclass of headland.detectors.Detector"),
        ("del Seized.order", "has no `order`"),
        ("del Seized.describe", "has no `describe`"),
        ("Seized.name = 'spike'", "headland already has a detector named 'spike'"),
        ("Seized.checks = (Check('frost'),)", "headland already has a check named 'frost'"),
        ("Seized.checks = Check('seized')", "must be a tuple of one or more"),
        ("Seized.checks *= 2", "lists the check 'seized' twice"),
        ("Seized.checks = (Check('Seized cups'),)", "lower-case letters"),
        ("Seized.checks = [Check(item) for item in 'abcdefghi']", "9 checks, and a detector may have 8"),
        ("Seized.checks = (Check('seized', 'urgent'),)", "one of info, warning, critical"),
        ("Seized.quantities = {'wind_speed'}", "`quantities` must be a set"),
        ("Seized.state = record(seen='O')", "`state` must be a record of numbers"),
        ("Seized.scan = scan.py_func", "must be marked with `@kernel`"),
        ("Seized.tuning = record(still_s='f8')", "no `tune` to fill it"),
        ("Seized.tune = lambda *_: (1, 2)", "`tune` does not fill `tuning` for a wind_speed sensor"),
        ("class S(Settings): still_h: float\nSeized.settings = S", "'still_h' needs a default"),
        ("class S(Settings): farm: int = 1\nSeized.settings = S", "cannot be named 'farm'"),
        ("Seized.state = record(misspelt_s='f8')", "does not compile: it uses a field 'turned_s' that"),
        (
            "Seized.scan = kernel(lambda item: open_finding(item, item.messages[0], 0, 0, 0.0, (1.0,)))",
            "expected 4, got 1",
        ),
        ("Seized.output_columns = ('a', 'a')", "up to four different names"),
        ("Seized.output_columns = ('time',)", "not run, farm, sensor or time"),
        ("Seized.name, Seized.output_columns = 'readings', ('a',)", "would overwrite Headland's 'readings'"),
        ("del HOUR_S", r"(?s)does not compile:\n.*'HOUR_S' is not defined"),
        (
            "Seized.scan = kernel(lambda batch: batch.value)",
            r"compile:\nUnknown attribute 'value' of type Batch\n  in \S*mine.py, line 30$",
        ),
    ],
)
def test_a_broken_one_is_refused_with_its_package_and_the_cause(load, extra_source, message):
    with pytest.raises(HeadlandError, match=message) as error:
        load(extra_source)
    assert str(error.value).startswith("the detector mine:Seized of mine 2.0 must be fixed")


def test_a_mistake_in_a_per_sensor_update_is_reported_with_its_line(load):
    source = FILES["seized.py"].replace("self.settings.still_h", "self.still_h")
    with pytest.raises(HeadlandError, match=r"compile:\nUnknown attribute 'still_h' .*\n  in \S*mine.py, line 47\n"):
        load(source)


def test_a_broken_one_is_not_blamed_on_the_scenario(tmp_path, site, monkeypatch):
    (tmp_path / "seized.py").write_text("import nowhere")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{site}")
    process = subprocess.run([*COMMAND, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.startswith("headland: the detector seized:Seized of headland-seized 1.0 must be fixed")


def test_the_settings_of_the_page_reach_the_kernel_which_is_compiled_once(load):
    scan = BATCH_EXAMPLE.partition("class ")[0].replace("12 * HOUR_S", "batch.tunings[0].still_s")
    extra_source = (
        f"{scan}{BATCH_SETTINGS.replace('Seized(Detector)', 'Tuned(Seized)')}Tuned.scan = scan\nDETECTOR = Tuned()"
    )
    detector = load(extra_source, "DETECTOR")
    [catalog], observations = make_faulty_fleet(
        "run", more_faults=[{"at": "6d", "sensor": "station.wind", "kind": "rail", "size": 0}]
    )
    rule = Rule.model_validate({"check": "seized", "still_h": 30})
    [finding] = assess_in_process([catalog.model_copy(update={"rules": (rule,)}), observations], [detector]).findings
    last_turn = observations.filter(pl.col("value") > 0, sensor="station.wind")["time"].max()
    assert finding.opened == last_turn + timedelta(hours=30)
    assert len(type(detector).scan.compiled.signatures) == 1
