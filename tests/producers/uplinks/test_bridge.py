"""End-to-end tests of `headland bridge`, with real Mosquitto and Kafka."""

import asyncio
import json
import signal
import subprocess
import time

import psutil
import pytest
from aiokafka.admin import NewTopic
from integration import COMMAND, Worker, wait_until
from mosquitto import PASSWORD, USERNAME, run_mosquitto
from uplinks import CATALOG, TOPIC_CATALOG, make_chirpstack_uplink, make_things_stack_uplink

from headland.pipeline.errors import HeadlandError
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.topics import compute_partition
from headland.pipeline.model.times import to_datetime
from headland.producers.uplinks import mqtt
from headland.producers.uplinks.mqtt import MqttSettings, MqttSource

CHIRPSTACK_TOPIC = "application/7/device/100000000000000a/event/up"
CREDENTIALS = {"mqtt_username": USERNAME, "mqtt_password": PASSWORD}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with run_mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture
def start_bridge(harness):
    (harness.directory / "sensors.csv").write_text(CATALOG)
    log = harness.directory / "bridge.log"

    def start_process(*arguments, **settings):
        command = [*COMMAND, "bridge", "--sensors", harness.directory / "sensors.csv", *arguments]
        with log.open("wb") as output:
            bridge = subprocess.Popen(command, env=harness.build_environment(**settings), stdout=output, stderr=output)
        harness.workers.append(bridge)
        wait_until(lambda: "listening" in log.read_text() or bridge.poll() is not None, "the bridge")
        assert bridge.poll() is None, log.read_text()
        return bridge, log

    return start_process


def make_minute_uplink(minute, make_uplink=make_chirpstack_uplink, **extra_fields):
    return make_uplink({"moisture": minute}, f"2026-04-07T05:{minute:02}:00Z", **extra_fields)


def wait_for_value(harness, last):
    """Wait until `last` is among the values in Kafka, and return them all."""

    def read_values():
        values = [json.loads(record.value)["readings"][0]["value"] for record in harness.read_records("observations")]
        return last in values and values

    return wait_until(read_values, f"the uplink of minute {last}")


def test_mqtt_uplinks_survive_a_kafka_stall_a_crash_and_a_broker_restart(broker, harness, start_bridge):
    bridge, log = start_bridge("--mqtt", broker.tls_url, mqtt_ca_file=broker.certificate, **CREDENTIALS)
    unlisted_uplink = make_minute_uplink(9, eui="77", name="unlisted")
    broker.publish(CHIRPSTACK_TOPIC, make_minute_uplink(1), make_minute_uplink(1), unlisted_uplink)
    broker.publish("v3/orchard@ttn/devices/probe/up", make_minute_uplink(2, make_things_stack_uplink))
    assert wait_for_value(harness, 2) == [1, 2]
    assert {(record.key, record.partition) for record in harness.read_records("observations")} == {
        (b"alder", compute_partition("alder", 3))
    }

    # The warning proves that the bridge polled this uplink, and the suspended Kafka cannot have acknowledged it.
    (kafka,) = (psutil.Process(server.pid) for server in harness.stack.get_status() if server.name == "kafka")
    kafka.suspend()
    try:
        broker.publish(CHIRPSTACK_TOPIC, make_chirpstack_uplink({"moisture": 3, "probes": [{"temperature": "hot"}]}))
        wait_until(lambda: "is not a number" in log.read_text(), "the bridge to poll the uplink")
        bridge.kill()
        bridge.wait()
    finally:
        kafka.resume()
    logs = log.read_text()
    broker.publish(CHIRPSTACK_TOPIC, make_minute_uplink(4))

    bridge, log = start_bridge("--mqtt", broker.url, **CREDENTIALS)
    assert set(wait_for_value(harness, 4)) == {1, 2, 3, 4}
    assert "is not a number" in log.read_text(), "the unacknowledged uplink was redelivered"
    assert "unlisted" not in log.read_text(), "the acknowledged uplink was not redelivered"
    broker.stop()
    broker.start()
    broker.publish(CHIRPSTACK_TOPIC, make_minute_uplink(5))
    wait_for_value(harness, 5)
    bridge.send_signal(signal.SIGINT)
    assert bridge.wait(60) == 0, log.read_text()
    assert PASSWORD not in logs + log.read_text()
    assert "QoS 0" not in logs + log.read_text()

    dead_letter, _ = harness.run_json_command("dead-letters")
    assert "'unlisted' is not in the catalog" in dead_letter["reason"]
    (harness.directory / "sensors.csv").write_text(CATALOG + "alder,new,soil_moisture,%,unlisted,moisture,,\n")
    harness.run_json_command("bridge", "--sensors", harness.directory / "sensors.csv", "--retry-dead-letters")
    wait_for_value(harness, 9)


def test_the_kafka_source_resumes_from_the_committed_offset(harness, start_bridge):
    topic = f"chirpstack-{harness.services.kafka_prefix}"

    async def send_messages(*messages, create_topic=False):
        if create_topic:
            async with clients.open_admin(harness.services) as admin:
                await admin.create_topics([NewTopic(topic, 1, 1)])
        async with clients.open_producer(harness.services) as producer:
            for message in messages:
                await producer.send_and_wait(topic, message, b"application.7.device.a.event.up")

    asyncio.run(send_messages(make_minute_uplink(1), b"\x0a\x24", make_minute_uplink(2), create_topic=True))
    for last, expected in ((2, {"published": 2, "dead_letters": 1}), (3, {"published": 1})):
        bridge, log = start_bridge("--kafka-topic", topic, "--json")
        assert wait_for_value(harness, last) == list(range(1, last + 1))
        bridge.terminate()
        assert bridge.wait(60) == 0, log.read_text()
        assert json.loads(log.read_text().splitlines()[-1]) == expected
        asyncio.run(send_messages(make_minute_uplink(3)))
    assert [record.value for record in harness.read_records("dead_letters")] == [b"\x0a\x24"]


def read_readings(harness):
    observations = [json.loads(record.value) for record in harness.read_records("observations")]
    return [(reading["sensor"], reading["value"]) for entry in observations for reading in entry["readings"]]


def test_any_mqtt_topic_with_retained_repeated_and_queued_messages(broker, harness, start_bridge):
    (harness.directory / "sensors.csv").write_text(TOPIC_CATALOG)
    settings = CREDENTIALS | {"mqtt_client_id": "topics"}
    broker.publish("shed/sensor/air/state", "-9", retain=True)
    bridge, log = start_bridge("--mqtt", broker.url, "--json", **settings)
    clock = f"{to_datetime(time.time()):%Y-%m-%d %H:%M:%S}"
    tower = {"time": clock, "model": "Acurite-Tower", "id": 1234, "temperature_C": 2}
    broker.publish("shed/sensor/air/state", "1", retain=True)
    broker.publish("rtl_433/pi/events", *map(json.dumps, [tower, tower, tower | {"id": 7}]))
    broker.publish("zigbee2mqtt/bed 1", '{"soil_moisture": 3}')
    broker.publish("tele/tunnel/SENSOR", json.dumps({"Time": clock, "AM2301": {"Temperature": 4}}), qos=0)
    wait_for_value(harness, 4)
    bridge.terminate()
    assert bridge.wait(60) == 0, log.read_text()
    assert json.loads(log.read_text().splitlines()[-1]) == {"retained": 1, "published": 4, "repeats": 1, "unmapped": 1}
    assert log.read_text().count("'tele/tunnel/SENSOR' arrives with QoS 0") == 1

    queued_count = 50  # more than the 20 that Mosquitto keeps in flight
    broker.publish("shed/sensor/air/state", *map(str, range(100, 100 + queued_count)))
    broker.publish("zigbee2mqtt/bed 1", json.dumps({"soil_moisture": 5, "last_seen": round(time.time() * 1000)}))
    start_bridge("--mqtt", broker.url, **settings)
    wait_for_value(harness, 5)
    time.sleep(3 * mqtt.BACKLOG_IDLE_S)
    broker.publish("shed/sensor/air/state", "6")
    assert wait_for_value(harness, 6) == [1, 2, 3, 4, 5, 6]
    assert len(harness.read_records("dead_letters")) == queued_count


def test_messages_that_the_broker_withheld_during_a_stall_have_no_arrival_time(broker, monkeypatch):
    async def receive_messages():
        settings, messages = MqttSettings(mqtt=broker.url, mqtt_client_id="stall", **CREDENTIALS), []
        async with MqttSource(settings, ["stall"]) as source:
            broker.publish("stall", *map(str, range(30)))
            while len(messages) < 30:
                messages += await source.poll()
                await asyncio.sleep(0.2)
                await source.acknowledge()
        return messages

    monkeypatch.setattr(mqtt, "MAX_ACKNOWLEDGEMENT_DELAY_S", 0.1)
    times_s = [message.published_s for message in asyncio.run(receive_messages())]
    assert times_s[:20] == sorted(set(times_s[:20]))
    assert times_s[20:] == [None] * 10


def produce_records(harness, topic, records):
    """Create `topic` with three partitions, and send each partition, payload and time."""

    async def send_records():
        async with clients.open_admin(harness.services) as admin:
            await admin.create_topics([NewTopic(topic, 3, 1)])
        async with clients.open_producer(harness.services) as producer:
            futures = [await producer.send(topic, value, None, number, ms) for number, value, ms in records]
            await asyncio.gather(*futures)

    asyncio.run(send_records())


def test_a_telegraf_backlog_without_keys_is_merged_by_time(harness):
    topic, start_ms, count = f"telegraf-{harness.services.kafka_prefix}", round(time.time() - 7200) * 1000, 4000
    note = "x" * 1000  # so that each partition takes several fetches
    lines = [f'air value={index},note="{note}" {start_ms + 1000 * index}000000'.encode() for index in range(count)]
    produce_records(harness, topic, [(index**2 % 7 % 3, lines[index], start_ms + index) for index in range(count)])
    arguments = "bridge", "--kafka-topic", topic, "--farm", "alder"
    harness.workers.append(Worker(harness.build_environment(), harness.directory / "bridge.log", arguments))
    wait_until(lambda: len(read_readings(harness)) >= count, "the backlog")
    assert read_readings(harness) == [("air", index) for index in range(count)]


def test_a_foreign_avro_record_is_mapped_once_the_registry_is_back(harness, start_bridge, registry):
    topic = f"weather-{harness.services.kafka_prefix}"
    catalog = f"farm,sensor,quantity,unit,topic,field,time_field\nalder,air,air_temperature,degC,{topic},temp,at\n"
    (harness.directory / "sensors.csv").write_text(catalog)
    fields = [{"name": "temp", "type": "double"}, {"name": "at", "type": "long"}]
    schema = {"type": "record", "name": "Weather", "fields": fields}
    (payload,) = registry.serialize_records(schema, {"temp": 7, "at": 1775563200})
    produce_records(harness, topic, [(0, payload, None)])
    registry.status = 503
    _, log = start_bridge("--kafka-topic", topic, **registry.settings)
    wait_until(lambda: "returned 503; retrying" in log.read_text(), "the bridge to poll the record")
    registry.status = None
    assert wait_for_value(harness, 7) == [7]
    assert b"2026-04-07T12:00:00Z" in harness.read_records("observations")[0].value


def test_connection_errors_do_not_contain_the_password(broker):
    async def connect_source(**settings):
        async with MqttSource(MqttSettings.from_environment(**settings)):
            pass

    for settings, expected_error in [
        ({"mqtt": broker.url, "mqtt_password": "wrong-s3cret"}, "refused the connection"),
        ({"mqtt": broker.tls_url}, "certificate verify failed"),
        ({"mqtt": broker.url.replace("//", f"//user:{PASSWORD}@")}, "keep secrets out of the URL"),
    ]:
        with pytest.raises(HeadlandError, match=expected_error) as raised:
            asyncio.run(connect_source(**CREDENTIALS | settings))
        assert "s3cret" not in str(raised.value)
