"""Baseline consumers: each reads the same messages from Kafka, computes only an EWMA, and posts line protocol.

    python benchmarks/peers.py aiokafka|quix avro|json KAFKA_ADDRESS TOPIC INFLUX_URL

They run on Python 3.14, in the environment that `make bench` creates: Quix Streams and orjson have no wheel for 3.15.
They are optimized for throughput: batched fetches, orjson, and state in a plain dict that is never saved.
"""

import asyncio
import io
import secrets
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import fastavro
import orjson
import urllib3

AVRO_MARKER = b"\xc3\x01"  # Avro single-object encoding
SCHEMA = orjson.loads((Path(__file__).parents[1] / "pipeline/codecs/observation.avsc").read_bytes())
HEADER_BYTES = 10
LINES_PER_WRITE = 20_000
# Without the logical type, so that fastavro builds no datetime.
PLAIN_SCHEMA = fastavro.parse_schema(
    SCHEMA | {"fields": [field | {"type": "long"} if field["name"] == "time" else field for field in SCHEMA["fields"]]}
)
type Message = dict[str, Any]
ewmas: dict[str, dict[str, float]] = {}


def decode_avro(payload: bytes) -> Message | None:
    if payload.startswith(AVRO_MARKER):
        return fastavro.schemaless_reader(io.BytesIO(payload[HEADER_BYTES:]), PLAIN_SCHEMA)
    return None


def decode_json(payload: bytes) -> Message | None:
    message = orjson.loads(payload)
    if "readings" not in message:
        return None
    message["time"] = int(datetime.fromisoformat(message["time"]).timestamp() * 1000)
    return message


def build_lines(message: Message | None) -> list[str]:
    if message is None:  # a catalog
        return []
    farm_ewmas = ewmas.setdefault(message["farm"], {})
    prefix, time_ms, lines = f"readings,farm={message['farm']},run={message['run']}", message["time"], []
    for reading in message["readings"]:
        sensor, value = reading["sensor"], reading["value"]
        ewma = farm_ewmas.get(sensor, value)
        farm_ewmas[sensor] = ewma + 0.05 * (value - ewma)
        quality = "good" if abs(value - ewma) < 50 else "suspect"
        lines.append(f'{prefix},sensor={sensor} value={value},quality="{quality}" {time_ms}\n')
    return lines


def make_writer(influx_url: str) -> Callable[[list[str]], None]:
    http = urllib3.PoolManager()

    def post_lines(lines: list[str]) -> None:
        for start in range(0, len(lines), LINES_PER_WRITE):
            http.request("POST", f"{influx_url}/write", body="".join(lines[start : start + LINES_PER_WRITE]).encode())

    return post_lines


async def run_aiokafka(decode: Callable[[bytes], Message | None], address: str, topic: str, url: str) -> None:
    from aiokafka import AIOKafkaConsumer

    post_lines, options = make_writer(url), {"auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer(topic, bootstrap_servers=address, group_id=secrets.token_hex(), **options) as consumer:
        while True:
            lines = []
            for records in (await consumer.getmany(timeout_ms=500, max_records=1000)).values():
                for record in records:
                    lines += build_lines(decode(record.value))
            post_lines(lines)
            await consumer.commit()


def run_quix_streams(decode: Callable[[bytes], Message | None], address: str, topic: str, url: str) -> None:
    from quixstreams import Application
    from quixstreams.sinks import BatchingSink, SinkBatch

    post_lines = make_writer(url)

    class Sink(BatchingSink):
        def write(self, batch: SinkBatch) -> None:
            post_lines([line for item in batch for line in item.value])

    with tempfile.TemporaryDirectory() as state_dir:
        options = {"auto_offset_reset": "earliest", "commit_every": 5000, "state_dir": state_dir, "loglevel": "ERROR"}
        app = Application(address, consumer_group=secrets.token_hex(), **options)
        messages = app.dataframe(app.topic(topic, value_deserializer="bytes"))
        messages.apply(lambda payload: build_lines(decode(payload))).sink(Sink())
        app.run()


if __name__ == "__main__":
    peer, encoding, *arguments = sys.argv[1:]
    decoder = {"avro": decode_avro, "json": decode_json}[encoding]
    run_quix_streams(decoder, *arguments) if peer == "quix" else asyncio.run(run_aiokafka(decoder, *arguments))
