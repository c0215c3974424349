import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows import diagnose
from headland.flows.cli import app
from headland.pipeline.errors import HeadlandError

SHORT_TRIALS = "--trials 2 --warm-up 2d --lasts 2d"


@pytest.fixture(autouse=True)
def chdir_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_drill(command_line):
    return CliRunner().invoke(app, ["drill", *command_line.split()], catch_exceptions=False)


def write_battery_record(directory):
    """Write a week of battery voltages, which the simulator lacks, with one reading of 0 V on the first day."""
    volts = 3.6 + 0.1 * np.sin(np.arange(168) / 4)
    volts[5] = 0
    times = pl.datetime_range(pl.datetime(2026, 5, 1), pl.datetime(2026, 5, 7, 23), "1h", time_zone="UTC", eager=True)
    pl.DataFrame({"time": times, "battery": volts.round(2)}).write_csv(directory / "mast.csv")
    (directory / "sensors.csv").write_text("sensor,quantity,unit\nbattery,battery_voltage,V\n")
    return "--readings mast.csv --sensors sensors.csv"


def test_check_gets_no_credit_for_another_checks_detection():
    result = run_drill(f"check noise --fault dead --sensor station.air {SHORT_TRIALS} --json")
    score = json.loads(result.stdout)
    assert (result.exit_code, score["caught"], score["shortfalls"]) == (3, 0, ["it missed 2 of 2"])
    assert [fault["checks"] for fault in score["other_checks"]["faults"]] == [["silent"]] * 2


def test_slow_check_fails_drill_and_saved_scenario():
    result = run_drill(f"check silent --fault dead {SHORT_TRIALS} --within 1h --save slow.yaml")
    assert (result.exit_code, "it took over 1 h in 2 of 2" in result.stdout) == (3, True)
    assert [check.status for check in diagnose("slow.yaml").checks] == ["FAIL", "PASS"]


def test_oversensitive_check_fails_control_and_saved_scenario(tmp_path):
    (tmp_path / "oversensitive.yaml").write_text("checks: [{check: range, quantity: wind_speed, highest: 1}]")
    options = f"{SHORT_TRIALS} --settings oversensitive.yaml --save saved.yaml"
    result = run_drill(f"check range --fault rail --sensor station.air {options}")
    assert result.exit_code == 3
    assert "the control has" in result.stdout and "station.wind read" in result.stdout
    assert [check.status for check in diagnose("saved.yaml").checks] == ["PASS", "FAIL"]


def test_findings_in_recorded_control_are_reported_without_failing(tmp_path):
    result = run_drill(f"check range --fault rail --size 0 {SHORT_TRIALS} {write_battery_record(tmp_path)} --json")
    score = json.loads(result.stdout)
    assert (result.exit_code, score["caught"], score["slowest_delay_s"]) == (0, 2, 0)
    assert [finding["opened"] for finding in score["control_findings"]] == ["2026-05-01T05:00:00Z"]
    assert score["control_sensor_days"] == 7


def test_contract_runs_on_recorded_readings(tmp_path):
    options = write_battery_record(tmp_path)
    assert run_drill(f"contract range {options}").exit_code == 0
    result = run_drill(f"contract spike {options}")
    assert (result.exit_code, result.stdout.count("FAILS")) == (3, 1)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("check stuk --fault stuck", "did you mean 'stuck'"),
        ("check frost --fault bias --size 1", "`headland drill frost` scores it"),
        ("check drift --fault drift", "a drift fault needs a size"),
        ("check stuck --fault stuck --size 1", "has no size"),
        ("check clogged --fault stuck --sensor station.air", "unknown sensor for clogged 'station.air'"),
        ("check stuck --fault stuck --save .", "would be overwritten"),
        ("contract bias", "unknown detector 'bias'"),
    ],
)
def test_invalid_arguments_raise_specific_errors(command_line, message):
    with pytest.raises(HeadlandError, match=message):
        run_drill(command_line)
