import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.drills.frost_nights import AlarmCounts, AlarmIntervals, Night, compute_reliability
from headland.pipeline.errors import HeadlandError

HOUR_S = 3600


def run_drill(*arguments, exit_code=0):
    result = CliRunner().invoke(app, ["drill", "frost", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def write_recording(directory, minima_c, interval_h=1, year=2026):
    """Write readings and a catalog with no location. Each night cools linearly by 12 °C from 15:00 to 06:00."""
    knots_h = [hour + 24 * day for day in range(len(minima_c)) for hour in (15, 30)] + [24 * len(minima_c) + 15]
    times_h = np.arange(15, knots_h[-1], interval_h)
    knots_c = [value for minimum in minima_c for value in (minimum + 12, minimum)] + [15]
    air = np.interp(times_h, knots_h, knots_c).round(1)
    times = [datetime(year, 4, 1, tzinfo=UTC) + timedelta(hours=int(hour)) for hour in times_h]
    pl.DataFrame({"time": times, "air": air}).write_parquet(directory / "air.parquet")
    (directory / "sensors.csv").write_text("sensor,quantity,unit\nair,air_temperature,degC\n")
    return "--readings", directory / "air.parquet", "--sensors", directory / "sensors.csv"


def test_warning_counts_only_if_open_at_lead_time():
    frost, safe = Night(0, 19 * HOUR_S, 12 * HOUR_S, False, False, 0), Night(0, 19 * HOUR_S, np.nan, True, False, 0)
    flapping = AlarmIntervals(np.array([5, 8]) * HOUR_S, np.array([6, 15]) * HOUR_S)
    counts = AlarmCounts()
    counts.add(frost, flapping)
    assert counts == AlarmCounts(warned_3h=1, warned_nights=1, openings=2)
    counts.add(safe, flapping)
    counts.add(safe, AlarmIntervals(np.array([-9]), np.array([0])))
    assert (counts.false_nights, counts.warned_nights) == (1, 2)


def test_reliability_excludes_cold_starts_and_frosts_that_have_arrived():
    outcomes = [(0.2, 1, False), (0.3, np.nan, False), (0.25, np.nan, False), (0.3, 1, True), (1.0, 1, False)]
    nights = [Night(0, 2, frost_s, False, is_cold_start, 0, chance) for chance, frost_s, is_cold_start in outcomes]
    assert compute_reliability(nights) == [
        {"from_chance": 0.2, "to_chance": 0.4, "nights": 3, "mean_chance": 0.25, "frost_fraction": 0.3333}
    ]


@pytest.mark.parametrize("year", [2026, 1962])
def test_drill_classifies_nights_and_scores_baseline_alarms(tmp_path, year):
    arguments = write_recording(tmp_path, [8, 5, 3, 0.5, -1, -4, -9, -11, -6, 0.5, 7], year=year)
    report = json.loads(run_drill(*arguments, "--json"))
    assert [report[key] for key in ("nights", "frosts", "safe_nights", "cold_start_frosts")] == [11, 4, 4, 1]
    assert [alarm["counts"]["false_nights"] for alarm in report["alarms"][1:]] == [0, 1, 2]
    assert report["alarms"][1]["warned_3h_ahead"] < report["alarms"][0]["warned_3h_ahead"]
    assert json.loads(run_drill(*arguments, "--threshold", -5, "--json"))["frosts"] == 3
    assert "1 of 1 warned" in run_drill(*arguments)


def test_drill_fails_if_baseline_alarm_scores_better(tmp_path):
    (tmp_path / "checks.yaml").write_text("checks:\n  - {check: frost, enabled: false}\n")
    run_drill(*write_recording(tmp_path, [8, 7, -1, -2, 8]), "--settings", tmp_path / "checks.yaml", exit_code=3)


def test_rates_are_null_without_frosts(tmp_path):
    arguments = write_recording(tmp_path, [12, 13, 12])
    assert json.loads(run_drill(*arguments, "--json"))["alarms"][0]["warned_3h_ahead"] is None
    assert "Frosts: 0" in run_drill(*arguments)


def test_sparse_recording_is_rejected(tmp_path):
    with pytest.raises(HeadlandError, match="no night to score"):
        run_drill(*write_recording(tmp_path, [3, -2, 3], interval_h=6))


def test_simulated_year_meets_recall_and_false_night_targets():
    alarm = json.loads(run_drill("--json"))["alarms"][0]
    assert alarm["warned_3h_ahead"] >= 0.94
    assert alarm["false_nights_per_100_frosts"] <= 50


def test_exam_passes_and_drill_scores_match(shared, tmp_path):
    def run_exam(*arguments):
        command = [sys.executable, "-B", shared / "exam" / "frost.py", *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout

    run_exam("build", tmp_path)
    readings, sensors = tmp_path / "readings.parquet", tmp_path / "sensors.csv"
    CliRunner().invoke(app, ["replay", str(readings), "--sensors", str(sensors), "--out", str(tmp_path / "out")])
    exam_scores = json.loads(run_exam("score", tmp_path, "--json"))
    assert exam_scores["warned_3h_ahead"] >= 0.94
    assert exam_scores["warned_6h_ahead"] >= 0.6
    assert exam_scores["false_nights_per_100_frosts"] <= 50
    assert exam_scores["openings_per_warned_night"] <= 1.2
    alarm = json.loads(run_drill("--readings", readings, "--sensors", sensors, "--json"))["alarms"][0]
    for name in exam_scores.keys() - {"frosts"}:
        assert alarm[name] == pytest.approx(exam_scores[name], rel=0.02)
