"""The commands that publish, run as subprocesses against real Kafka and InfluxDB."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headland.deploy.local.servers import find_free_port
from headland.flows.assess import Outcome
from headland.pipeline.influx.client import Influx
from headland.pipeline.influx.queries import query_findings, query_readings
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.topics import ensure_topics
from headland.pipeline.model.records import LIVE, Finding

DATA = Path(__file__).parents[2] / "data"


def read_outcome(directory, run):
    lines = map(json.loads, (directory / "findings.jsonl").read_text().splitlines())
    findings = [Finding.from_dict(line | {"run": run}) for line in lines]
    return Outcome(pl.read_parquet(directory / "readings.parquet"), findings, {})


def write_record(directory, farms, values, step=timedelta(hours=1)):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
    rows = [(farm, "probe", start + index * step, value) for farm in farms for index, value in enumerate(values)]
    pl.DataFrame(rows, schema=["farm", "sensor", "time", "value"], orient="row").write_csv(directory / "record.csv")
    (directory / "sensors.csv").write_text("sensor,quantity,unit\nprobe,soil_moisture,m3/m3\n")
    return directory / "record.csv", "--sensors", directory / "sensors.csv"


def test_real_weather_and_forecasts_give_equal_results_through_kafka_and_in_process(live, shared, tmp_path):
    farm = "{trough: {}, tunnel: {}, forecast: {}, beds: [{name: bed, probe_depths_m: [0.1]}]}"
    scenario = tmp_path / "april.yaml"
    scenario.write_text(
        f"{{name: a, description: '', plant: farm, start: 2007-04-01, duration: 16d, settings: {farm}}}"
    )
    run = "run", scenario, "--weather", shared / "data/weather/KS_Manhattan_6_SSW.csv"
    (summary,) = live.run_json_command(*run, "--out", tmp_path / "out")
    (published,) = live.run_json_command(*run, "--kafka")
    live.wait_for_zero_lag()
    live.assert_stored(published["run"], read_outcome(tmp_path / "out", published["run"]))
    assert [frost["lead_s"] is not None for frost in summary["frosts"]] == [True] * 7


def test_a_plant_gives_equal_results_through_kafka_and_in_process(live, tmp_path):
    live.run_json_command("run", "steady-inflow", "--out", tmp_path)
    (published,) = live.run_json_command("run", "steady-inflow", "--kafka")
    live.wait_for_zero_lag()
    live.assert_stored(published["run"], read_outcome(tmp_path, published["run"]))


def test_a_real_record_gives_equal_results_through_kafka_and_in_process(live, shared, tmp_path):
    record = shared / "data/real-faults/compiled_Control_Dec2021.csv.gz"
    replay = "replay", record, "--sensors", DATA / "chester-meadow.sensors.csv", "--timezone", "UTC-08:00"
    live.run_json_command(*replay, "--out", tmp_path)
    (published,) = live.run_json_command(*replay, "--kafka")
    live.wait_for_zero_lag()
    expected = read_outcome(tmp_path, published["run"])
    assert published["readings"] == expected.readings.height
    live.assert_stored(published["run"], expected)
    failure_dates = {"VWC_30cm_CM1SM": "2020-09-05", "VWC_10cm_CMSM4": "2021-08-31", "VWC_30cm_CMSM4": "2021-09-30"}
    for sensor, day in failure_dates.items():
        noon = datetime.fromisoformat(f"{day}T12:00-08:00")
        open_times = [finding.opened for finding in expected.findings if finding.sensor == sensor]
        assert any(abs(opened - noon) <= timedelta(days=1) for opened in open_times)


def test_a_scenario_gives_equal_results_through_kafka_and_in_process(live, tmp_path):
    header = "name: short\ndescription: Two days.\nplant: farm\nstart: 2026-04-01\nduration: 2d\n"
    (scenario := tmp_path / "short.yaml").write_text(header + "faults: [{at: 1d, sensor: bed1.vwc.a, kind: rail}]")
    live.run_json_command("run", scenario, "--out", tmp_path / "out")
    live.run_json_command("run", scenario, "--kafka", "--format", "json", "--run", "mine")
    live.wait_for_zero_lag()
    live.assert_stored("mine", read_outcome(tmp_path / "out", "mine"))


def test_speed_paces_all_farms_together(live, tmp_path):
    live.run_json_command("replay", *write_record(tmp_path, ["one", "two"], [0.3] * 3), "--kafka", "--speed", "3600")
    for farm in (b"one", b"two"):
        timestamps_ms = [record.timestamp for record in live.read_records("observations") if record.key == farm][1:]
        assert len(timestamps_ms) == 3
        assert timestamps_ms[2] - timestamps_ms[0] > 1000


def test_catalog_push_prime_and_sensor_replaced_on_a_live_farm(live, tmp_path):
    record = write_record(tmp_path, ["orchard"], [0.3, 0.3, 0.45])
    (tmp_path / "checks.yaml").write_text("checks:\n  - {check: range, highest: 0.4}\n")
    live.run_json_command("catalog", "push", record[2], "--farm", "orchard", "--settings", tmp_path / "checks.yaml")
    live.run_json_command("replay", *record, "--kafka", "--run", "live")
    live.run_json_command("replay", *record, "--kafka", "--prime", "--settings", tmp_path / "checks.yaml")
    live.wait_for_zero_lag()
    assert query_readings(live.influx, LIVE, "orchard")["quality"][-1] == "bad"
    findings = query_findings(live.influx, LIVE, "orchard")
    assert [(finding.check, finding.closed) for finding in findings] == [("range", None)]

    assert "did you mean 'probe'" in live.run_command("sensor", "replaced", "orchard", "prob").stderr
    live.run_json_command("sensor", "replaced", "orchard", "probe")
    live.wait_for_zero_lag()
    (finding,) = query_findings(live.influx, LIVE, "orchard")
    assert abs(finding.closed.timestamp() - time.time()) < 300


def test_retention_is_applied_when_set_and_kept_when_not(harness):
    async def read_topic_config(services):
        topic = ConfigResource(ConfigResourceType.TOPIC, (await ensure_topics(services)).observations)
        async with clients.open_admin(services) as admin:
            (response,) = await admin.describe_configs([topic])
        entries = response.to_object()["resources"][0]["config_entries"]
        config = {entry["config_names"]: entry["config_value"] for entry in entries}
        return config["retention.ms"], config["message.timestamp.type"]

    def apply_retention(**settings):
        services = harness.services.model_copy(update=settings)
        Influx(services).ensure_database()
        asyncio.run(ensure_topics(services))
        time.sleep(0.5)  # for the configuration change to propagate to the broker
        (policies,) = harness.influx.query(["SHOW RETENTION POLICIES"])
        return *asyncio.run(read_topic_config(harness.services)), policies["duration"][0]

    assert apply_retention() == ("2592000000", "LogAppendTime", "0s")
    changed = apply_retention(kafka_retention=3600.0, influx_retention=86400.0)
    assert changed == apply_retention() == ("3600000", "LogAppendTime", "24h0m0s")


@pytest.mark.parametrize(
    ("command", "setting"), [("dead-letters", "kafka"), ("worker", "kafka"), ("worker", "influx_url")]
)
def test_unreachable_server_gives_a_one_line_error(harness, command, setting):
    address = f"127.0.0.1:{find_free_port()}"
    process = harness.run_command(command, **{setting: address if setting == "kafka" else f"http://{address}"})
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "cannot reach" in line
    assert address in line
