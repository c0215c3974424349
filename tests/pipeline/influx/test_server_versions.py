"""Where InfluxDB's versions differ. Version 1 is a real server, and versions 2 and 3 are a mock."""

import asyncio
from functools import partial

import pytest
from influx2 import DEFAULT_RULE, OPERATOR_TOKEN
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.pipeline.config import Services
from headland.pipeline.errors import HeadlandError
from headland.pipeline.influx.client import Influx, InfluxUnavailableError, LinesRejectedError
from headland.pipeline.influx.sink import InfluxSink
from headland.pipeline.worker import writer

VALID_LINES = [f"readings value={number} {number}" for number in range(1, 100)]
MIXED_BODY = "\n".join(["malformed", *VALID_LINES[:40], "malformed", *VALID_LINES[40:], "malformed", ""]).encode()
HALF_YEAR_S = 26 * 7 * 86400


@pytest.fixture
def client(influx2):
    return Influx(Services(influx_url=influx2.url, influx_token=OPERATOR_TOKEN))


def test_delete_returns_no_result_and_a_missing_bucket_is_reported(influx2, client):
    InfluxSink(client).delete_farm("drill-canary", "canary", ["frost"])
    influx2.buckets = []
    with pytest.raises(HeadlandError, match="create the database or bucket 'headland' yourself"):
        client.write(b"readings value=1\n")


def test_a_malformed_line_loses_no_other_on_version_2(influx2, client):
    with pytest.raises(LinesRejectedError, match="unable to parse 'malformed'"):
        client.write(MIXED_BODY)
    assert influx2.lines == VALID_LINES


def test_a_malformed_line_loses_no_other_on_version_1(harness):
    harness.influx.ensure_database()
    with pytest.raises(LinesRejectedError, match="partial write: unable to parse 'malformed'"):
        harness.influx.write(MIXED_BODY)
    counts, policies = harness.influx.query(["SELECT count(value) FROM readings", "SHOW RETENTION POLICIES"])
    assert counts["count"].item() == len(VALID_LINES)
    assert policies["shardGroupDuration"].item() == f"{HALF_YEAR_S // 3600}h0m0s"


@pytest.mark.parametrize(
    ("change", "expected_s"),
    [({}, HALF_YEAR_S), ({"everySeconds": 365 * 86400}, 7 * 86400), ({"shardGroupDurationSeconds": 86400}, 86400)],
)
def test_only_the_default_shard_duration_of_an_unlimited_bucket_is_replaced(influx2, client, change, expected_s):
    influx2.buckets[0]["retentionRules"] = [DEFAULT_RULE | change]
    client.ensure_database()
    assert influx2.buckets[0]["retentionRules"] == [DEFAULT_RULE | change | {"shardGroupDurationSeconds": expected_s}]


def test_a_token_that_cannot_change_the_bucket_is_only_a_warning(influx2, client, caplog):
    influx2.patch_status = 403
    client.ensure_database()
    assert "cannot set the shard duration of bucket 'headland'" in caplog.text


@pytest.mark.parametrize("build", ["Core", "Enterprise"])
def test_a_worker_rejects_version_3_by_name(influx2, tmp_path, build):
    influx2.version_headers = {"x-influxdb-build": build, "x-influxdb-version": "3.12.1"}
    environment = {"HEADLAND_INFLUX_TOKEN": OPERATOR_TOKEN, "HEADLAND_HOME": str(tmp_path), "POLARS_MAX_THREADS": "1"}
    with pytest.raises(HeadlandError, match=rf"is InfluxDB 3 {build} \(3.12.1\), which is not supported"):
        CliRunner().invoke(app, ["worker", "--influx-url", influx2.url], env=environment, catch_exceptions=False)


def test_a_failing_query_is_retried_a_limited_number_of_times_and_an_outage_without_limit(harness, monkeypatch):
    monkeypatch.setattr(writer, "INITIAL_BACKOFF_S", 0)
    retry = writer.OutputWriter(None, None, None).retry_with_backoff
    harness.influx.ensure_database()
    with pytest.raises(HeadlandError, match=r"failed a query: .*; it failed 20 consecutive attempts"):
        asyncio.run(retry(partial(harness.influx.query, ["SELECT value FROM missing_policy.readings"])))

    outages = [InfluxUnavailableError("down")] * 3 * writer.MAX_QUERY_ERRORS

    def write_after_outages():
        if outages:
            raise outages.pop()

    asyncio.run(retry(write_after_outages))
    assert outages == []
