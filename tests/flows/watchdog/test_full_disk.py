"""The real stack on a small tmpfs, which another file fills while observations arrive."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from itertools import count

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from integration import IntegrationHarness, wait_until

from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack
from headland.pipeline.catalog import Sensor
from headland.pipeline.influx.client import Influx, InfluxUnavailableError
from headland.pipeline.influx.queries import query_readings
from headland.pipeline.kafka.topics import Topics
from headland.pipeline.model.times import format_iso, to_datetime
from headland.pipeline.notices import FarmCatalog

SENSORS = tuple(Sensor(f"air-{number}", "air_temperature", "degC") for number in range(20))


@pytest.fixture
def small_stack(stack, tmp_path):  # `stack` installs the servers, or skips
    (home := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "headland-test", home]).returncode:
        pytest.skip("mounting a tmpfs needs root")
    servers = Stack(home, find_free_port(), find_free_port())
    try:
        yield servers
    finally:
        servers.down()
        subprocess.run(["umount", home], check=True)


def fill_disk(home, free_bytes=0):
    with (home / "filler").open("ab") as file:
        os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(home).free - free_bytes)


def publish_until_failure(harness, minutes, limit):
    """Send up to `limit` observations one at a time, and return the minutes of those that Kafka acknowledged."""
    acknowledged = []

    async def publish_observations():
        async with AIOKafkaProducer(bootstrap_servers=harness.services.kafka, request_timeout_ms=3_000) as producer:
            for _, minute in zip(range(limit), minutes, strict=False):
                readings = [{"sensor": sensor.name, "value": minute % 20} for sensor in SENSORS]
                message = {"run": "disk", "farm": "a", "time": format_iso(to_datetime(minute * 60))}
                topic = Topics(harness.services.kafka_prefix).observations
                await producer.send_and_wait(topic, json.dumps(message | {"readings": readings}).encode(), b"a")
                acknowledged.append(minute)

    with suppress(KafkaError, TimeoutError):
        asyncio.run(asyncio.wait_for(publish_observations(), 30))
    return acknowledged


def test_a_full_disk_is_reported_and_loses_no_acknowledged_reading(small_stack, webhook, tmp_path, monkeypatch):
    harness = IntegrationHarness(small_stack, tmp_path, alerts=webhook.get_url("operator"))
    monkeypatch.setenv("HEADLAND_WATCHDOG_EVERY", "1s")
    for name, value in harness.build_environment().items():
        monkeypatch.setenv(name, value)
    small_stack.up(workers=1, extras={"watchdog": True})
    harness.publish([FarmCatalog(run="disk", farm="a", sensors=SENSORS)])
    minutes = count(int(time.time() / 60) - 100_000)
    acknowledged = publish_until_failure(harness, minutes, 100)

    fill_disk(small_stack.home, free_bytes=15_000_000)
    wait_until(lambda: webhook.get_titles("operator") == ["Disk almost full"], "the warning")
    fill_disk(small_stack.home, free_bytes=100_000)
    acknowledged += (while_filling := publish_until_failure(harness, minutes, 1_000))
    assert 0 < len(while_filling) < 1_000
    wait_until(lambda: "Disk full" in webhook.get_titles("operator"), "the alert")

    (small_stack.home / "filler").unlink()
    wait_until(lambda: "Resolved: Disk full" in webhook.get_titles("operator"), "the recovery")
    acknowledged += (after_recovery := publish_until_failure(harness, minutes, 100))
    assert len(after_recovery) == 100
    wait_until(lambda: harness.get_lag() == 0, "the worker to catch up")
    assert {process.state for process in small_stack.get_status()} == {"running"}

    small_stack.down()  # what InfluxDB held only in memory would now be lost
    small_stack.start("influx")
    stored = {
        (row["time"].timestamp() / 60, row["sensor"])
        for row in query_readings(harness.influx, "disk", "a").rows(named=True)
    }
    assert {(minute, sensor.name) for minute in acknowledged for sensor in SENSORS} <= stored


def test_influxdb_keeps_the_writes_that_follow_a_torn_one(small_stack, tmp_path):
    influx = Influx(IntegrationHarness(small_stack, tmp_path).services)
    small_stack.start("influx")
    influx.ensure_database()
    influx.write(b"kept value=1 1\n")
    fill_disk(small_stack.home)
    with pytest.raises(InfluxUnavailableError, match="no space left"):
        influx.write(b"".join(b"torn value=%d %d\n" % (hash(str(number)), number) for number in range(5_000)))
    (small_stack.home / "filler").unlink()
    small_stack.restart("influx")
    influx.write(b"kept value=2 2\n")
    small_stack.restart("influx")
    assert influx.query(["SELECT value FROM kept"])[0]["value"].to_list() == [1, 2]
