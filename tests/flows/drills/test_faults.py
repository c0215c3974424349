import json

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.detectors.registry import list_check_names, list_detectors
from headland.flows.cli import app
from headland.flows.drills.faults import FaultDrill, simulate_case
from headland.pipeline.catalog import build_catalog_table
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.times import DAY_S
from headland.pipeline.notices import Rule
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import Bed, FarmSettings
from headland.producers.simulation.faults import Fault

JUNE_S = 1_780_272_000.0


def run_drill(*arguments):
    return CliRunner().invoke(app, ["drill", "faults", *map(str, arguments)], catch_exceptions=False)


def write_recording(directory, day_count):
    """Write hourly readings in local time and percent, with a real fault in the second probe. Return the options."""
    fleet = Fleet(FarmSettings(beds=[Bed(name="bed", probe_depths_m=[0.1, 0.1])]), 1, JUNE_S, 3600.0)
    fault = Fault("alder-brook", fleet.catalog["alder-brook"][7], "rail", JUNE_S + DAY_S, size=0.9)
    readings = pl.concat(chunk.to_observations("") for chunk in fleet.iter_chunks(24 * day_count, [fault]))
    is_probe = pl.col("sensor").str.contains("vwc")
    value = pl.when(is_probe).then((pl.col("value") * 100).round(1)).otherwise("value")
    readings_path, sensors_path = directory / "readings.csv", directory / "sensors.csv"
    readings.select("sensor", pl.col("time").dt.strftime("%F %T"), value=value).write_csv(readings_path)
    unit = pl.when(is_probe).then(pl.lit("%")).otherwise("unit")
    build_catalog_table(fleet.catalog).select("sensor", "quantity", "feature", unit=unit).write_csv(sensors_path)
    return "--readings", readings_path, "--sensors", sensors_path, "--timezone", "Europe/Paris"


def test_simulated_case_spans_six_days_with_onset_on_third():
    for seed in range(1, 9):
        case = simulate_case(seed, probe_count=2)
        times = case.readings["time"]
        assert times.n_unique() == 6 * 288
        assert 2 <= (case.onset_s - times.min().timestamp()) / DAY_S < 3
        assert case.readings["sensor"].unique().str.contains("vwc").sum() == 2


def test_every_fault_fails_with_checks_disabled():
    checks = [name for detector in list_detectors() for name in list_check_names(detector)]
    rules = [Rule(check=check, enabled=False) for check in checks]
    *faults, control = FaultDrill(seeds=range(1, 3), rules=rules).run_simulated([1])
    assert [(row.score.detected_count, row.passed) for row in faults] == [(0, False)] * 7
    assert control.passed


def test_oversensitive_check_fails_control_and_gets_no_detection_credit():
    oversensitive = [Rule(check="range", quantity="soil_moisture", highest=0.01)]
    rows = {row.case: row for row in FaultDrill(seeds=range(1, 2), rules=oversensitive).run_simulated([1])}
    assert (rows["control"].passed, rows["rail"].passed) == (False, False)


def test_undetectably_small_faults_exit_with_3():
    result = run_drill("--trials", 1, "--probes", 2, "--scale", 0.001, "--json")
    rows = {row["case"]: row for row in json.loads(result.stdout)["rows"]}
    assert result.exit_code == 3
    assert [rows[case]["holds"] for case in ("rail", "dead", "bias")] == [True, True, False]
    assert (rows["rail"]["reading_recall"], rows["rail"]["median_delay_s"]) == (1, 0)


def test_faults_are_injected_into_healthy_recorded_probe(tmp_path):
    result = run_drill(*write_recording(tmp_path, 20), "--trials", 3, "--json")
    rows = {row["case"]: row for row in json.loads(result.stdout)["rows"]}
    assert {(fault["sensor"], fault["checks"][0]) for fault in rows["rail"]["faults"]} == {("bed.vwc.a", "range")}
    assert (rows["rail"]["reading_recall"], rows["rail"]["reading_precision"]) == (1, 1)
    assert "bed.vwc.b" in [finding["sensor"] for finding in rows["control"]["false_findings"]]
    assert rows["control"]["holds"] is None


def test_short_recording_is_rejected(tmp_path):
    with pytest.raises(HeadlandError, match="6 days of readings"):
        run_drill(*write_recording(tmp_path, 5))
