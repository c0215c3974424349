"""`headland reprocess`, on real Kafka and InfluxDB. The reference is a run that had the right catalog throughout."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from farms import assess_in_process, make_faulty_fleet
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.live.farms import read_live_farms
from headland.pipeline.catalog import Sensor
from headland.pipeline.influx.client import Influx, InfluxUnavailableError, build_farm_filter
from headland.pipeline.influx.queries import query_findings, query_readings
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.notices import FalseAlarm, FarmCatalog, Rule, SensorReplaced

START = datetime(2026, 6, 1, tzinfo=UTC)
AIR_C, AIR_F = Sensor("air", "air_temperature", "degC"), Sensor("air", "air_temperature", "degF")


@pytest.fixture
def reprocess(live):
    """Run the command in this process, once the worker has caught up."""

    def invoke_reprocess(*arguments):
        live.wait_for_zero_lag()
        return CliRunner().invoke(app, ["reprocess", *arguments], env=live.build_environment())

    return invoke_reprocess


def build_rows(farm, values, first_hour=0, sensor="air", **options):
    times = [START + timedelta(hours=first_hour + index) for index in range(len(values))]
    columns = {"farm": farm, "time": times, "sensor": sensor, "value": list(map(float, values))}
    return as_observations(pl.DataFrame(columns | options))


def build_catalog(farm, *sensors, **fields):
    return FarmCatalog(farm=farm, sensors=sensors, **fields)


def get_values(live, farm):
    return query_readings(live.influx, LIVE, farm)["value"].to_list()


def test_a_wrong_unit_calibration_and_omission_are_corrected_without_touching_the_live_farm(live, reprocess):
    (catalog,), observations = make_faulty_fleet(LIVE, name="North/2")
    farm, rows = catalog.farm, {sensor.name: sensor for sensor in catalog.sensors}
    fixed = rows | {"station.air": replace(rows["station.air"], unit="degF")}
    fixed["bed1.vwc.b"] = replace(rows["bed1.vwc.b"], gain=0.001, offset=-0.1)
    sensor, value = pl.col("sensor"), pl.col("value")
    reported = pl.when(sensor == "station.air").then(value * 1.8 + 32).when(sensor == "bed1.vwc.b")
    observations = observations.with_columns(
        reported.then((value + 0.1) * 1000).otherwise(value).round(3).alias("value")
    )
    wrong = {name: row for name, row in rows.items() if name != "bed2.vwc.b"}
    wrong["bed1.vwc.b"] = replace(rows["bed1.vwc.b"], gain=0.002)
    right_catalog = build_catalog(farm, *fixed.values())
    neighbour = [build_catalog("North", *wrong.values()), observations.with_columns(farm=pl.lit("North"))]
    live.publish([build_catalog(farm, *wrong.values()), observations, right_catalog, *neighbour])
    live.wait_for_zero_lag()

    def read_live_state():
        (statuses,) = live.influx.query([f"SELECT * FROM standing {build_farm_filter(LIVE, farm)}"])
        topics = [len(live.read_records(name)) for name in ("findings", "observations", "alerts")]
        open_findings = [finding for finding in query_findings(live.influx, LIVE, farm) if not finding.closed]
        state = next(read_live_farms(live.services, farm)).to_bytes()
        return statuses.rows(), topics, open_findings, state, query_readings(live.influx, LIVE, "North").rows()

    state_before, stored_before = read_live_state(), query_readings(live.influx, LIVE, farm)
    assert "pass --yes" in str(reprocess(farm).exception)
    assert (
        "read again as air_temperature in degF, and not as air_temperature in degC"
        in reprocess(farm, "--dry-run").stdout
    )
    assert_frame_equal(query_readings(live.influx, LIVE, farm), stored_before)

    (result,) = live.run_json_command("reprocess", farm, "--from", "2026-03", "--to", "2026-03", "--yes")
    assert [conversion["sensor"] for conversion in result["conversions"]] == ["bed1.vwc.b", "station.air"]
    expected = assess_in_process([right_catalog, observations])
    assert_frame_equal(query_readings(live.influx, LIVE, farm), expected.readings.sort("time", "sensor"), abs_tol=1e-8)
    stored_findings = [finding for finding in query_findings(live.influx, LIVE, farm) if finding.sensor != "(farm)"]
    corrected = {"station.air", "bed1.vwc.b", "bed2.vwc.b"}
    actual_ids, expected_ids = (
        {finding.id for finding in findings if finding.closed is not None or finding.sensor in corrected}
        for findings in (stored_findings, expected.findings)
    )
    assert actual_ids == expected_ids
    assert {"frost", "frost_watch"} <= {finding["check"] for finding in result["findings"]["added"]}
    (outlook,) = live.influx.query([f"SELECT chance FROM frost {build_farm_filter(LIVE, farm)}"])
    assert outlook["chance"].to_list() == pytest.approx(expected.frost.sort("time")["chance"].to_list())
    assert read_live_state() == state_before

    second_run = reprocess(farm, "--yes").stdout
    assert ("of which 0 change" in second_run, "0 added, 0 updated, 0 removed" in second_run) == (True, True)


def test_only_the_span_changes_and_a_second_fix_starts_from_the_reported_values(live, reprocess):
    live.publish([build_catalog("a", AIR_C), build_rows("a", [50, 51.8, 53.6, 55.4]), build_catalog("a", AIR_F)])
    live.publish([build_rows("a", [57.2], first_hour=4)])
    assert reprocess("a", "--from", "2026-06-01T01:00Z", "--to", "2026-06-01T03:00Z", "--yes").exit_code == 0
    assert get_values(live, "a") == [50, 11, 12, 55.4, 14]
    assert reprocess("a", "--yes").exit_code == 0
    assert get_values(live, "a") == [10, 11, 12, 13, 14]
    live.publish([build_catalog("a", replace(AIR_F, offset=-1.8))])
    assert reprocess("a", "--yes").exit_code == 0
    assert get_values(live, "a") == [9, 10, 11, 12, 13]


def test_an_interrupted_rewrite_converts_no_reading_twice(live, reprocess, monkeypatch):
    live.publish([build_catalog("b", AIR_C), build_rows("b", [50, 51.8, 53.6]), build_catalog("b", AIR_F)])
    write = Influx.write

    def write_first_line(influx, lines):
        write(influx, lines.splitlines()[0])
        raise InfluxUnavailableError("down")

    with monkeypatch.context() as patch:
        patch.setattr(Influx, "write", write_first_line)
        assert reprocess("b", "--yes").exit_code == 1
    assert get_values(live, "b") == [10, 51.8, 53.6]
    assert reprocess("b", "--yes").exit_code == 0
    assert get_values(live, "b") == [10, 11, 12]


def test_a_device_that_really_changed_unit_keeps_its_values(live, reprocess):
    for farm in ("changed", "replaced"):
        live.publish([build_catalog(farm, AIR_F), build_rows(farm, [77, 78.8, 80.6]), build_catalog(farm, AIR_C)])
    live.publish([SensorReplaced(farm="replaced", sensor="air", time=START + timedelta(hours=3))])
    assert "would put most of them out of range" in str(reprocess("changed", "--yes").exception)
    assert "did you mean 'air'" in str(reprocess("changed", "--keep-values", "ari").exception)
    assert reprocess("changed", "--keep-values", "air", "--yes").exit_code == 0
    assert reprocess("replaced", "--yes").exit_code == 0
    assert get_values(live, "changed") == get_values(live, "replaced") == [25, 26, 27]


def test_values_that_stated_their_own_unit_are_converted_only_on_request(live, reprocess):
    live.publish([build_catalog("stated", AIR_F), build_rows("stated", [4, 5], unit="degC")], "json")
    live.publish([build_catalog("stated", AIR_C), build_rows("stated", [6], first_hour=2, unit="degC")], "json")
    assert "would create a step in the series" in str(reprocess("stated", "--yes").exception)
    assert get_values(live, "stated") == [4, 5, 6]
    assert reprocess("stated", "--convert", "air", "--yes").exit_code == 0
    assert get_values(live, "stated") == [39.2, 41, 6]


def test_running_totals_become_amounts_and_stored_amounts_are_rescaled(live, reprocess):
    rain_mm, counter_mm = Sensor("rain", "rain", "mm"), Sensor("rain", "rain", "mm", cumulative=True)
    for farm, sensor in (("totals", rain_mm), ("amounts", counter_mm)):
        fix = replace(counter_mm, unit="in")
        live.publish(
            [build_catalog(farm, sensor), build_rows(farm, [1, 1, 1.1, 1.3], sensor="rain"), build_catalog(farm, fix)]
        )
        for _ in range(2):
            assert reprocess(farm, "--yes").exit_code == 0
            assert get_values(live, farm)[-3:] == pytest.approx([0, 2.54, 5.08])
    assert query_readings(live.influx, LIVE, "totals").select("quality", "reason").row(0) == ("bad", "counter")


def test_new_settings_apply_and_a_false_alarm_stays_dismissed(live, reprocess):
    def build_limit(highest):
        return build_catalog("c", AIR_C, rules=(Rule(check="range", highest=highest),))

    live.publish([build_limit(21.5), build_rows("c", [19, 20, 21, 22, 23, 24, 25])])
    live.wait_for_zero_lag()
    finding = query_findings(live.influx, LIVE, "c")[0]
    live.publish([FalseAlarm(farm="c", sensor="air", check="range", opened=finding.opened, person="Sam")])
    live.publish([build_rows("c", [21], first_hour=7), build_limit(20.5)])
    assert reprocess("c", "--yes").exit_code == 0
    assert query_readings(live.influx, LIVE, "c")["reason"].to_list() == [None] * 7 + ["range"]
    first = query_findings(live.influx, LIVE, "c")[0]
    assert (first.opened, first.evidence["false_alarm_by"]) == (finding.opened - timedelta(hours=1), "Sam")


def test_an_open_finding_that_is_not_found_again_is_listed_and_stays_open(live, reprocess):
    live.publish([build_catalog("e", AIR_C, rules=(Rule(check="range", highest=20.5),)), build_rows("e", [20, 21])])
    live.publish([build_catalog("e", AIR_C)])
    assert "false-alarm`:\n  2026-06-01T01:00:00Z  air  range\n" in reprocess("e", "--yes").stdout
    assert query_readings(live.influx, LIVE, "e")["quality"].to_list() == ["good", "good"]
    assert [(finding.check, finding.closed) for finding in query_findings(live.influx, LIVE, "e")] == [("range", None)]


def test_an_unknown_farm_or_an_empty_span_is_an_error(live, reprocess):
    live.publish([build_catalog("d", AIR_C), build_rows("d", [10])])
    assert "unknown live farm 'dd'" in str(reprocess("dd").exception)
    assert "no stored readings" in str(reprocess("d", "--to", "2025").exception)
    assert "must be before" in str(reprocess("d", "--from", "2026", "--to", "2025").exception)
