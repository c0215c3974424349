import json
from datetime import date

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.scenario import load_scenario
from headland.flows.simulation import Simulation
from headland.pipeline.errors import HeadlandError
from headland.pipeline.notices import FarmCatalog

SCENARIO = """\
name: {name}
description: A wire breaks on both farms, and a vane dies on one.
plant: farm
settings: {{name: farm, count: 2}}
start: 2026-07-01
duration: 2d
faults:
  - {{at: 1d, sensor: bed1.vwc.a, kind: rail, size: 0}}
  - {{at: 1d, farm: farm-0002, sensor: station.wind, kind: dead}}
"""
DATA_FILES = (
    "observations.jsonl",
    "sensors.csv",
    "truth.parquet",
    "readings.parquet",
    "findings.jsonl",
    "notices.jsonl",
    "summary.json",
)


def write_scenario(directory, name="wires", extra_yaml=""):
    (directory / f"{name}.yaml").write_text(SCENARIO.format(name=name) + extra_yaml)
    return directory / f"{name}.yaml"


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_run_output_is_consistent_and_byte_identical_on_rerun(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    printed = json.loads(run_cli("run", write_scenario(tmp_path), "--out", first, "--json").stdout)
    stdout = run_cli("run", write_scenario(tmp_path), "--out", second).stdout
    assert {file.name for file in first.iterdir()} == {*DATA_FILES, "frost.parquet", "report.html"}
    assert [name for name in DATA_FILES if (first / name).read_bytes() != (second / name).read_bytes()] == []
    assert printed == json.loads((first / "summary.json").read_text()) | {
        "file": str(tmp_path / "wires.yaml"),
        "out": str(first),
    }
    assert [fault["checks"][0] for fault in printed["faults"]] == ["range", "range", "silent"]
    assert "Faults: 3 of 3 caught, and 100 % of their readings flagged" in stdout

    logged = pl.read_ndjson(first / "observations.jsonl").explode("readings").unnest("readings")
    assert logged["value"].sort().equals(pl.read_parquet(first / "readings.parquet")["value"].sort())
    assert logged.height == printed["readings"] == pl.read_parquet(first / "truth.parquet").height - 288
    assert pl.read_csv(first / "sensors.csv").height == printed["sensors"] == 48


def test_each_scenario_gets_separate_directory_and_rules(tmp_path):
    muted = write_scenario(tmp_path, "muted", "checks: [{check: silent, enabled: false}]")
    lines = run_cli("run", write_scenario(tmp_path), muted, "--out", tmp_path / "out", "--json").stdout.splitlines()
    assert [json.loads(line)["caught"] for line in lines] == [3, 2]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["muted", "wires"]


def test_nothing_runs_if_any_scenario_is_invalid(tmp_path):
    with pytest.raises(HeadlandError, match="unknown key 'sed'"):
        run_cli("run", write_scenario(tmp_path), write_scenario(tmp_path, "bad", "sed: 1"), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert run_cli("run").exit_code == run_cli("run", "demo", "--all").exit_code == 2


def test_stream_yields_catalogs_first_and_sets_run_name(tmp_path):
    *notices, batch = Simulation(load_scenario(write_scenario(tmp_path))).stream("trial-7")
    expected = [(FarmCatalog, "trial-7", farm) for farm in ("farm-0001", "farm-0002")]
    assert [(type(notice), notice.run, notice.farm) for notice in notices] == expected
    assert batch["run"].unique().to_list() == ["trial-7"]


def test_demo_has_every_fault_kind_and_frost_and_fits_terminal(tmp_path):
    lines = run_cli("demo", "--out", tmp_path).stdout.splitlines()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert len({fault["kind"] for fault in summary["faults"]}) == 7
    assert min(frost["minimum_c"] for frost in summary["frosts"]) < -2
    assert len(lines) <= 24
    assert max(map(len, lines[:-1])) <= 90


@pytest.fixture
def weather_path(tmp_path):
    """A two-year daily weather record, with a minimum of 6 °C in 2001 and 7 °C in 2002."""
    dates = pl.date_range(date(2001, 1, 1), date(2002, 12, 31), eager=True)
    table = {"date": dates, "Tmin (C)": dates.dt.year() - 1995, "Tmax (C)": 20, "rain (mm)": dates.dt.day() // 28 * 9}
    pl.DataFrame(table).write_csv(tmp_path / "days.csv")
    return tmp_path / "days.csv"


def test_options_override_start_end_and_tick_with_weather_record(tmp_path, weather_path):
    span = "--start", "2001-06-01", "--end", "2002-06-30", "--tick", "1h"
    printed = run_cli(
        "run", write_scenario(tmp_path), "--weather", weather_path, *span, "--out", tmp_path / "out"
    ).stdout
    air = pl.read_parquet(tmp_path / "out/truth.parquet").filter(farm="farm-0001", sensor="station.air")
    assert (air.height, f"{air['time'][-1]:%F %R}") == (395 * 24, "2002-06-30 23:00")
    minima = air.group_by(pl.col("time").dt.year()).agg(pl.col("value").quantile(0.01)).sort("time")
    assert minima["value"].to_list() == pytest.approx([6, 7], abs=0.3)
    assert "\n  2002-06-30 23:00Z " in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--end", "2026-07-01"], "faults.0.at: 1d is after the last tick"),
        (["--end", "2002-01-01"], "before wires starts, on 2026-07-01"),
        (["--end", "2190-01-01"], "to 100 years"),
        (["--tick", "2h"], "tick: a farm's tick must be whole seconds"),
        (["--start", "2002-12-01", "--end", "2003-01-31"], "to 2003-01-31, but the record runs from 2001-01-01"),
    ],
)
def test_options_are_validated_like_file_keys(tmp_path, weather_path, options, message):
    with pytest.raises(HeadlandError, match=message):
        run_cli("run", write_scenario(tmp_path), "--weather", weather_path, *options, "--out", tmp_path / "out")
