"""Other systems' formats on the observations topic."""

import json
import time
from types import SimpleNamespace

import polars as pl
import pytest
from confluent_kafka import Producer
from integration import wait_until
from live_worker import AIR, START_S, SimulatedWorker, encode_observation

from headland.detectors.engine import Engine
from headland.pipeline.codecs.avro import SCHEMA
from headland.pipeline.influx.queries import query_readings
from headland.pipeline.kafka.topics import compute_partition
from headland.pipeline.model.records import LIVE
from headland.pipeline.notices import FarmCatalog
from headland.pipeline.worker.processor import BatchProcessor


def build_metric(time_s, **tags):
    return {"fields": {"value": 18}, "name": "air", "tags": tags, "timestamp": int(time_s)}


def encode_line(time_s, farm=None):
    return f"air{f',farm={farm}' if farm else ''} value=18 {int(time_s)}000000000\n".encode()


def test_formats_may_alternate_on_one_sensor_without_reordering_it():
    worker, times_s = SimulatedWorker(), [START_S + 60 * minute for minute in range(9)]
    worker.push_catalog(AIR)
    worker.minute = 8
    worker.publish(
        [
            encode_line(times_s[0]),
            encode_observation(1, {"air": 18}),
            json.dumps(
                [{"farm": "farm", "time": times_s[index], "readings": {"air": 18}} for index in (3, 2)]
            ).encode(),
            json.dumps(build_metric(times_s[4])).encode(),
            json.dumps({"metrics": list(map(build_metric, times_s[5:7]))}).encode(),
            encode_observation(7, {"air": 18}),
            b"air value=18",
        ]
    )
    assert (worker.list_good_minutes(), worker.dead_letters) == (list(range(9)), [])


@pytest.mark.parametrize(
    ("payload", "key", "reason", "good_count"),
    [
        (encode_line(START_S) + b"air value=", b"farm", "1 reading accepted, but line 2: expected", 1),
        (encode_line(START_S), None, "line 1: the point has no `farm` tag", 0),
        (encode_line(START_S), b"0b0e5bd6-3c54-4bc5-a6a1-6e2f0f1c9a55", "no `farm` tag", 0),
        (b"air value=18 86400", b"farm", "not a Unix time", 0),
        (b"[%s]" % encode_observation(0, {"air": 18, "probe": "wet"}), None, "1 reading refused", 1),
        (b"\0\0\0\0\1\2a", b"farm", "set HEADLAND_SCHEMA_REGISTRY_URL", 0),
        (b"hello, world", b"farm", "neither", 0),
        (b'{"farm": "farm"}', b"farm", '"readings" is missing', 0),
    ],
)
def test_an_invalid_message_is_one_dead_letter(payload, key, reason, good_count):
    worker = SimulatedWorker()
    worker.push_catalog(AIR)
    worker.publish([payload], key)
    assert [reason in letter for letter in worker.dead_letters] == [True]
    assert len(worker.list_good_minutes() if worker.tables else []) == good_count


def test_observations_without_a_key_are_all_forwarded_in_order_of_time():
    records = [
        SimpleNamespace(value=encode_line(START_S - age_s, "a"), key=None, offset=0, timestamp=START_S * 1000)
        for age_s in (0, 120, 60)
    ]
    for partition, record in enumerate(records):
        record.partition = partition
    output = BatchProcessor(Engine(), partition_count=3).process(records)
    assert [(record.partition, farm) for record, farm in output.misrouted] == [(1, "a"), (2, "a"), (0, "a")]
    assert output.assessments == []


def test_a_worker_stores_every_format_and_waits_for_the_registry(harness, registry):
    farms, start_s = ("alder", "birch", "cedar"), int(time.time()) - 600
    assert len({compute_partition(farm, 3) for farm in farms}) > 1
    harness.publish([FarmCatalog(farm=farm, sensors=(AIR,)) for farm in farms])
    producer = Producer({"bootstrap.servers": harness.services.kafka})

    def produce_payloads(payloads, **options):
        for payload in payloads:
            producer.produce(f"{harness.services.kafka_prefix}.observations", payload, **options)
        assert producer.flush(30) == 0

    def count_good_readings():
        return [query_readings(harness.influx, LIVE, farm).filter(pl.col("quality") == "good").height for farm in farms]

    worker = harness.start_worker(**registry.settings).wait_for_log_line("worker ready")
    produce_payloads([b"".join(encode_line(start_s, farm) for farm in farms)], partition=0)
    wait_until(lambda: count_good_readings() == [1] * 3, "the lines")
    metrics = [build_metric(start_s + 60 * minute, farm=farm) for minute in (1, 2) for farm in farms]
    produce_payloads([json.dumps({"metrics": metrics}).encode()], key="alder")
    wait_until(lambda: count_good_readings() == [3] * 3, "the metrics")

    record = {"time": (start_s + 180) * 1000, "readings": [{"sensor": "air", "value": 18}], "run": None}
    payloads = registry.serialize_records(SCHEMA, *(record | {"farm": farm} for farm in farms))
    registry.status = 503
    for farm, payload in zip(farms, payloads, strict=True):
        produce_payloads([payload], key=farm)
    worker.wait_for_log_line("returned 503; retrying").terminate()
    assert worker.wait(60) == 1
    worker = harness.start_worker(**registry.settings).wait_for_log_line("returned 503; retrying")
    assert count_good_readings() == [3] * 3
    registry.status = None
    wait_until(lambda: count_good_readings() == [4] * 3, "the Avro records")
    worker.drain()
    assert harness.read_records("dead_letters") == []
