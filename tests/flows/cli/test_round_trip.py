"""Publish through real Kafka and InfluxDB, and read the results back."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from exports import FARM, assert_same_results, make_eventful_record
from weather_server import StubResponse, make_forecast_response

from headland.flows.output import write_results
from headland.pipeline.errors import HeadlandError
from headland.pipeline.export import sources
from headland.pipeline.export.sources import InfluxSource
from headland.pipeline.export.writer import write_export
from headland.pipeline.influx import queries
from headland.pipeline.model.records import LIVE
from headland.pipeline.model.times import ALL_TIME

SEASON = """\
name: season
description: A spring with faults, forecasts and a setting of its own.
plant: farm
settings: {timezone: America/Chicago, forecast: {every_h: 12}}
start: 2026-03-01
duration: 92d
tick: 30min
checks: [{check: frost, threshold_c: -2.2}]
faults:
  - {at: 40d, sensor: bed1.vwc.a, kind: drift, size: 0.005}
  - {at: 50d, sensor: bed3.vwc.a, kind: stuck}
  - {at: 60d, sensor: bed1.temp.c, kind: rail, size: -99, lasts: 2d}
  - {at: 80d, sensor: station.wind, kind: dead}
"""


def test_export_and_replay_reproduce_the_readings_and_findings(live, tmp_path):
    (scenario := tmp_path / "season.yaml").write_text(SEASON)
    live.run_json_command("run", scenario, "--out", tmp_path / "direct")
    live.run_json_command("run", scenario, "--kafka", "--run", "season")
    live.wait_for_zero_lag()
    (manifest,) = live.run_json_command("export", "--run", "season", "--out", tmp_path / "export")
    assert manifest["notices"] == 1 + 2 * 92
    assert live.run_json_command("verify", tmp_path / "export")[0]["intact"]
    live.run_json_command("replay", tmp_path / "export", "--out", tmp_path / "replayed")
    assert_same_results(tmp_path / "direct", tmp_path / "replayed")
    assert (tmp_path / "export/findings.jsonl").read_bytes() == (tmp_path / "direct/findings.jsonl").read_bytes()


def test_influxdb_and_directory_exports_are_equal_for_unusual_names_and_all_notices(live, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_WINDOW_READINGS", 3_000)
    monkeypatch.setattr(queries, "FORECASTS_PER_QUERY", 1)
    record = make_eventful_record("odd", days=7)
    live.publish(record)
    write_results(tmp_path, record)
    live.wait_for_zero_lag()
    (expected_directory := tmp_path / "expected").mkdir()
    (actual_directory := tmp_path / "actual").mkdir()
    expected = write_export(sources.DirectorySource(tmp_path, FARM), ALL_TIME, "csv", expected_directory)
    assert write_export(InfluxSource.open(live.influx, "odd", FARM), ALL_TIME, "csv", actual_directory) == expected
    assert expected.notices == 4 and expected.files["frost.csv"].bytes > 1_000
    with pytest.raises(HeadlandError, match="did you mean 'odd'"):
        InfluxSource.open(live.influx, "od", None)


def test_forecasts_reach_the_live_farms_that_have_a_location(live, weather_server, tmp_path):
    locations = {"a": "41,270", "b": "41,-90", "c": "52.5,13.4", "nowhere": ","}
    rows = "".join(f"{farm},air,air_temperature,degC,{location}\n" for farm, location in locations.items())
    (tmp_path / "sensors.csv").write_text("farm,sensor,quantity,unit,latitude,longitude\n" + rows)
    live.run_json_command("catalog", "push", tmp_path / "sensors.csv")
    live.wait_for_zero_lag()
    weather_server.responses = [make_forecast_response([-12.0] * 72), StubResponse(b'{"reason": "No data here"}', 400)]
    process = live.run_command("forecast", "--json")
    result = json.loads(process.stdout)
    assert (process.returncode, list(result["published"]), result["unplaced"]) == (1, ["a", "b"], ["nowhere"])
    assert "no forecast for c: " in process.stderr
    assert [(path, query["longitude"]) for path, query in weather_server.requests] == [
        ("/v1/forecast", "-90.000"),
        ("/v1/forecast", "13.400"),
    ]

    for minutes_ago in (10, 0):
        time = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
        for farm in ("a", "c"):
            message = {"farm": farm, "time": time, "readings": [{"sensor": "air", "value": 20}]}
            live.send_raw([json.dumps(message).encode()], farm.encode())
    live.wait_for_zero_lag()
    assert {finding.check for finding in queries.query_findings(live.influx, LIVE, "a")} & {"frost", "frost_watch"}
    assert queries.query_findings(live.influx, LIVE, "c") == []
