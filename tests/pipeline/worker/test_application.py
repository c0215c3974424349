"""End-to-end tests of the worker process against real Kafka and InfluxDB."""

import json
import shutil
import subprocess
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from operator import attrgetter

import polars as pl
import pytest
from farms import assess_in_process, make_faulty_fleet, renumber_messages, split_batches
from integration import FaultInjectingProxy, IntegrationHarness, wait_until

from headland.pipeline.catalog import Sensor
from headland.pipeline.influx.queries import query_findings, query_readings
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.model.times import format_iso
from headland.pipeline.notices import FarmCatalog, Primed, Rule, SensorReplaced, encode_notice

NOON = datetime(2026, 4, 7, 12, tzinfo=UTC)
PROBE = Sensor("probe", "soil_moisture", "m3/m3")
NO_WARM_UP = (Rule(check="bias", enabled=False), Rule(check="drift", enabled=False))  # so a first reading is good


def encode_message(minute, value=0.3, farm="meadow", sensor="probe", start=NOON):
    timestamp = format_iso(start + timedelta(minutes=minute))
    return json.dumps({"farm": farm, "time": timestamp, "readings": [{"sensor": sensor, "value": value}]}).encode()


def query_values(harness, farm="meadow", run=LIVE):
    return query_readings(harness.influx, run, farm).select("value", "quality").rows()


@pytest.fixture(scope="module")
def shared_harness(stack, tmp_path_factory):
    """A harness whose worker is shared by the tests that only send it messages."""
    harness = IntegrationHarness(stack, tmp_path_factory.mktemp("shared_harness"))
    harness.start_worker()
    yield harness
    harness.close()


def test_avro_and_json_results_equal_an_in_process_run(shared_harness):
    for encoding in ("avro", "json"):
        catalogs, observations = make_faulty_fleet("trial", name=f"by-{encoding}", tick="5min")
        observations = observations.with_columns(observations["sensor"].replace("bed2.temp.a", "uncataloged"))
        expected = assess_in_process([*catalogs, observations])
        assert {"range", "silent", "frost"} <= {finding.check for finding in expected.findings}
        assert set(expected.readings["quality"]) == {"unassessed", "good", "suspect", "bad"}
        shared_harness.publish([*catalogs, observations], encoding)
        shared_harness.wait_for_zero_lag()
        shared_harness.assert_stored("trial", expected)
        payloads = [json.loads(record.value) for record in shared_harness.read_records("findings")]
        published = {payload["id"]: payload for payload in payloads}
        for finding in expected.findings:
            assert published[finding.id] == finding.to_dict() | {"page": False}


def test_duplicate_and_late_readings_are_stored_once(shared_harness):
    catalogs, observations = make_faulty_fleet("shuffled")
    first, second, third = split_batches(observations, [100, 120])
    changed = first.with_columns(pl.col("value") + 1)
    stream = [*catalogs, first, third, renumber_messages(pl.concat([second, changed, second]))]
    shared_harness.publish(stream)
    shared_harness.wait_for_zero_lag()
    expected = assess_in_process(stream)
    assert expected.readings.height == observations.height
    shared_harness.assert_stored("shuffled", expected)


def test_names_round_trip_and_numbers_are_stored_as_floats(shared_harness):
    farm, names = 'Côte d\'Or, "North"/2=a', ["a b", "c,d=e", "f\\g", "'; DROP DATABASE x --", '"é"/ü']
    times = [NOON + timedelta(minutes=minute) for minute in range(4)]
    values = [20, 20.5, float("nan"), 99]
    rows = [(farm, timestamp, name, value) for timestamp, value in zip(times, values, strict=True) for name in names]
    readings = pl.DataFrame(rows, schema=["farm", "time", "sensor", "value"], orient="row")
    sensors = tuple(Sensor(name, "air_temperature", "degC", feature="North/2, a=b") for name in names)
    stream = [FarmCatalog(run="a run", farm=farm, sensors=sensors), as_observations(readings, "a run")]
    shared_harness.publish(stream, "json")
    shared_harness.wait_for_zero_lag()
    expected = assess_in_process(stream)
    assert (expected.readings.height, len({finding.sensor for finding in expected.findings})) == (15, 5)
    shared_harness.assert_stored("a run", expected)


def test_invalid_messages_become_dead_letters_without_affecting_others(shared_harness):
    shared_harness.publish([FarmCatalog(farm="meadow", sensors=(PROBE,), rules=NO_WARM_UP)])
    invalid = [
        b"\xff\x00",
        encode_message(1, "wet"),
        encode_message(0, start=datetime(2199, 1, 1, tzinfo=UTC)),
        b" " * 1_000_001,
    ]
    premature = SensorReplaced(farm="not-yet", sensor="probe", time=NOON).model_dump_json().encode()
    shared_harness.send_raw([encode_message(0), *invalid, encode_message(5)], key=b"meadow")
    shared_harness.send_raw([premature], key=b"not-yet")
    shared_harness.wait_for_zero_lag()
    assert query_values(shared_harness) == [(0.3, "good")] * 2
    reasons = {b64decode(row["base64"]): row["reason"] for row in shared_harness.run_json_command("dead-letters")}
    expected_reasons = ["neither", "not a number", "in the future", "larger than", "has no catalog"]
    assert len(reasons) == 5
    assert all(text in reasons[payload] for payload, text in zip([*invalid, premature], expected_reasons, strict=True))

    shared_harness.publish([FarmCatalog(farm="not-yet", sensors=(PROBE,))])
    assert shared_harness.run_json_command("dead-letters", "--resend") == [{"resent": 5}]
    shared_harness.wait_for_zero_lag()
    assert {b64decode(row["base64"]) for row in shared_harness.run_json_command("dead-letters")} == set(invalid)
    assert shared_harness.run_json_command("dead-letters", "--discard") == [{"discarded": 4}]
    assert shared_harness.run_json_command("dead-letters") == []


def test_a_misrouted_message_is_assessed_with_its_farms_catalog(shared_harness):
    shared_harness.send_raw([encode_message(0, 0.9, "new-farm")], key=b"new-farm")
    shared_harness.publish([FarmCatalog(farm="new-farm", sensors=(PROBE,))])
    for partition in range(3):
        shared_harness.send_raw([encode_message(1 + partition, 0.9, "new-farm")], key=None, partition=partition)
    wait_until(
        lambda: shared_harness.get_lag() == 0 and len(query_values(shared_harness, "new-farm")) == 4, "four readings"
    )
    assert query_values(shared_harness, "new-farm") == [(0.9, "unassessed")] + [(0.9, "bad")] * 3


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_kcat_reads_and_publishes(shared_harness):
    readings = pl.DataFrame({"farm": "kcat", "time": NOON, "sensor": "probe", "value": 0.25})
    shared_harness.publish(
        [FarmCatalog(farm="kcat", sensors=(PROBE,), rules=NO_WARM_UP), as_observations(readings)], "json"
    )
    kcat = ["kcat", "-b", shared_harness.services.kafka, "-t", f"{shared_harness.services.kafka_prefix}.observations"]
    subprocess.run(
        [*kcat, "-P", "-k", "kcat", "-z", "zstd"], input=encode_message(5, 0.26, "kcat"), check=True, timeout=60
    )
    lines = subprocess.run([*kcat, "-C", "-e", "-q"], capture_output=True, check=True, timeout=60).stdout.split(b"\n")
    payloads = [json.loads(line) for line in lines if line.startswith(b'{"farm":"kcat"')]
    assert json.loads(encode_message(0, 0.25, "kcat")) in payloads
    wait_until(lambda: query_values(shared_harness, "kcat") == [(0.25, "good"), (0.26, "good")], "both readings")


def test_priming_transfers_history_to_a_live_farm_without_alerts(shared_harness):
    catalogs, observations = make_faulty_fleet("history", name="primed")
    history, remainder = split_batches(observations, [4 * 48])
    shared_harness.publish([*catalogs, history, Primed(farm="primed", from_run="history")])
    shared_harness.wait_for_zero_lag()
    lines = [json.loads(record.value) for record in shared_harness.read_records("findings") if record.key == b"primed"]
    assert any("run" not in line for line in lines)
    assert not any(line["page"] for line in lines)

    shared_harness.publish([remainder.with_columns(run=pl.lit(LIVE))])
    shared_harness.wait_for_zero_lag()
    start = remainder["time"].min()
    findings = assess_in_process([*catalogs, observations]).findings
    expected = [finding for finding in findings if not finding.closed or finding.closed >= start]
    get_span = attrgetter("check", "opened", "closed")
    assert list(map(get_span, query_findings(shared_harness.influx, LIVE, "primed"))) == list(map(get_span, expected))
    assert json.loads(shared_harness.read_records("findings")[-1].value)["page"]


def test_the_worker_reports_its_health(shared_harness):
    shared_harness.send_raw([encode_message(0, farm="healthy"), b"invalid"], key=b"healthy")
    statement = "SELECT lag FROM worker_health WHERE readings_per_s > 0 AND write_s > 0 AND dead_letters > 0"
    wait_until(lambda: shared_harness.influx.query([statement])[0].height, "a health report", timeout_s=60)
    shared_harness.run_json_command("dead-letters", "--discard")


def test_a_graceful_restart_loses_and_duplicates_nothing(harness):
    catalogs, observations = make_faulty_fleet("restarted", count=3)
    before, after = split_batches(observations, [3 * 170])
    harness.publish([*catalogs, before])
    first = harness.start_worker().wait_for_log_line("worker ready")
    wait_until(lambda: harness.read_records("findings"), "a finding")
    first.drain()
    harness.publish([after])
    harness.start_worker()
    harness.wait_for_zero_lag()
    harness.assert_stored("restarted", assess_in_process([*catalogs, observations]))
    published = [record.value for record in harness.read_records("findings")]
    assert len(published) == len(set(published))


def test_offsets_wait_for_influxdb_and_a_rejected_write_is_logged_once(harness):
    with FaultInjectingProxy(harness.stack.influx_url) as proxy:
        proxy.token = "s3cret-token"
        worker = harness.start_worker(influx_url=proxy.url, influx_token=proxy.token).wait_for_log_line("worker ready")
        for minute, status in enumerate((429, 503)):
            proxy.status, write_count = status, proxy.write_count
            harness.send_raw([encode_message(minute)], key=b"meadow")
            wait_until(lambda: proxy.write_count >= write_count + 4, "retries")  # noqa: B023
            assert (harness.get_lag(), len(query_values(harness))) == (1, minute)
            proxy.status = None
            harness.wait_for_zero_lag()
        proxy.status = 400
        for minute in (2, 3):
            harness.send_raw([encode_message(minute)], key=b"meadow")
            harness.wait_for_zero_lag()
        proxy.status, proxy.max_body_bytes = None, 5_000
        catalogs, observations = make_faulty_fleet("halved", days=6, tick="1h")
        harness.publish([*catalogs, observations[:240]])
        harness.wait_for_zero_lag()
        assert len(query_values(harness, "farm", "halved")) == 240
        assert (len(query_values(harness)), worker.log.count("HTTP 400")) == (2, 1)

        proxy.token = "changed"
        harness.send_raw([encode_message(4)], key=b"meadow")
        assert worker.wait(60) == 1
        assert "HEADLAND_INFLUX_TOKEN" in worker.log.splitlines()[-1]
        assert "s3cret" not in worker.log
        assert harness.get_lag() == 1


def test_idle_live_farms_go_silent_and_only_drill_data_is_deleted(harness):
    yesterday = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
    times = [yesterday + timedelta(minutes=5 * step) for step in range(5)]
    readings = pl.DataFrame({"farm": "meadow", "time": times, "sensor": "probe", "value": 0.3})
    for run in (LIVE, "replay-1", "drill-1"):
        harness.publish([FarmCatalog(run=run, farm="meadow", sensors=(PROBE,)), as_observations(readings, run)])
    harness.start_worker(quiet_after="1s", run_retention="4s")
    harness.wait_for_zero_lag()

    def read_states():
        return {json.loads(record.key)[0]: record.value for record in harness.read_records("state")}

    wait_until(lambda: read_states()["drill-1"] is None and read_states()["replay-1"] is None, "the runs to expire")
    assert read_states()[LIVE]
    assert [len(query_values(harness, run=run)) for run in (LIVE, "replay-1", "drill-1")] == [5, 5, 0]
    (finding,) = query_findings(harness.influx, LIVE, "meadow")
    assert finding.check == "silent"
    assert abs(finding.opened.timestamp() - time.time()) < 120
    assert not query_findings(harness.influx, "replay-1", "meadow")


def test_a_thousand_runs_with_interleaved_catalogs_are_checkpointed(shared_harness):
    runs, payloads = [f"many-{number}" for number in range(1000)], []
    for run in runs:
        payloads.append(encode_notice(FarmCatalog(run=run, farm="many", sensors=(PROBE,), rules=NO_WARM_UP)))
        payloads.append(encode_message(0, farm="many").replace(b"{", b'{"run": "%s", ' % run.encode(), 1))
    shared_harness.send_raw(payloads, key=b"many")
    shared_harness.wait_for_zero_lag()
    (table,) = shared_harness.influx.query(
        ["SELECT count(value) FROM readings WHERE farm = 'many' AND quality = 'good'"]
    )
    assert table["count"].to_list() == [len(runs)]
