"""Compare Headland's speed with its peers' in one run, on real Kafka and InfluxDB. Run it on an idle machine.

make bench                                   # every measure
python benchmarks/speed.py worker latency    # selected measures
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from harness import (
    HEADLAND,
    NullSink,
    PublishedTopic,
    build_fleet,
    create_services,
    has_caught_up,
    measure_command,
    publish_simulation,
    spawn_process,
    spawn_worker,
    wait_until,
)

from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack
from headland.pipeline.codecs.avro import encode_avro
from headland.pipeline.config import Services
from headland.pipeline.influx.client import Influx
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.publisher import BatchProducer, publish_stream
from headland.pipeline.kafka.topics import Topics, ensure_topics
from headland.pipeline.model.records import LIVE

FARM_COUNT = 1_000
PEER_READING_COUNT = 1_500_000
PEER_PYTHON = Path(__file__).parents[1] / "build/peers/bin/python"  # created by `make bench`
EXAM_DIRECTORY = Path(__file__).parents[2] / "shared" / "exam"

type Row = tuple[str, str]  # label and result


@dataclass(frozen=True)
class WorkerUsage:
    readings_per_cpu_s: float  # over the second half, when baselines are warm, up to the last checkpoint
    cpu_s: float  # from the first write
    peak_mb: float


def consume_topic(topic: PublishedTopic) -> WorkerUsage:
    with NullSink() as sink, spawn_worker(topic.services, sink.url) as process:
        wait_until(lambda: process.cpu_s and sink.reading_count)
        first_cpu_s = process.cpu_s
        wait_until(lambda: process.cpu_s and sink.reading_count >= topic.reading_count // 2)
        half_count, half_cpu_s = sink.reading_count, process.cpu_s
        wait_until(lambda: process.cpu_s and sink.reading_count >= topic.reading_count)
        wait_until(lambda: has_caught_up(topic.services), interval_s=0.3)
        cpu_s = process.cpu_s
        rate = (topic.reading_count - half_count) / (cpu_s - half_cpu_s)
        return WorkerUsage(rate, cpu_s - first_cpu_s, process.peak_mb)


def measure_peer_rate(peer: str, encoding: str, topic: PublishedTopic) -> float:
    command = [str(PEER_PYTHON), str(Path(__file__).with_name("peers.py")), peer, encoding, topic.services.kafka]
    topic_name = Topics(topic.services.kafka_prefix).observations
    with NullSink() as sink, spawn_process([*command, topic_name, sink.url]) as process:
        wait_until(lambda: process.cpu_s and sink.reading_count >= 200_000)
        first_count, first_cpu_s = sink.reading_count, process.cpu_s
        final_count = min(first_count + PEER_READING_COUNT, topic.reading_count)
        wait_until(lambda: process.cpu_s and sink.reading_count >= final_count)
        return (sink.reading_count - first_count) / (process.cpu_s - first_cpu_s)


def compare_with_peers(label: str, topic: PublishedTopic, encoding: str) -> tuple[float, Row]:
    rate = consume_topic(topic).readings_per_cpu_s
    loop_rate, quix_rate = (measure_peer_rate(peer, encoding, topic) for peer in ("aiokafka", "quix"))
    peers = f"aiokafka loop {loop_rate / 1e6:.2f} M, Quix Streams {quix_rate / 1e6:.2f} M"
    ratio = rate / max(loop_rate, quix_rate)
    return rate, (label, f"{ratio:.2f}× ({rate / 1e6:.2f} M readings a CPU-second; {peers})")


def measure_worker(stack: Stack) -> Iterator[Row]:
    for encoding in ("avro", "json"):
        publish_simulation(stack, build_fleet(2, hours=1), encoding)  # loads the kernels
        topic = publish_simulation(stack, build_fleet(FARM_COUNT, hours=72), encoding)
        worker_rate, row = compare_with_peers(f"Worker, {encoding}", topic, encoding)
        yield row
        rate = topic.reading_count / topic.cpu_s
        ratio = rate / worker_rate
        yield f"Producer, {encoding}", f"{ratio:.2f}× the worker ({rate / 1e6:.2f} M readings a CPU-second)"


def measure_tiny(stack: Stack) -> Iterator[Row]:
    fleet = build_fleet(10_000, hours=12, station=[], beds=[{"name": "bed", "probe_depths_m": [0.1]}])
    yield compare_with_peers("Worker, 10,000 farms of 2 sensors", publish_simulation(stack, fleet), "avro")[1]


def measure_scale(stack: Stack) -> Iterator[Row]:
    base = consume_topic(publish_simulation(stack, build_fleet(FARM_COUNT, hours=8)))
    for label, farm_count, hours in (("farms", 10 * FARM_COUNT, 8), ("days", FARM_COUNT, 80)):
        large = consume_topic(publish_simulation(stack, build_fleet(farm_count, hours)))
        memory = f"{large.peak_mb:.0f} MB against {base.peak_mb:.0f} MB"
        yield f"Ten times the {label}", f"{large.cpu_s / base.cpu_s:.1f}× the CPU time; {memory}"


def measure_influx(stack: Stack) -> Iterator[Row]:
    topic = publish_simulation(stack, build_fleet(FARM_COUNT, hours=18))
    with (
        NullSink(keep_bodies=True) as sink,
        spawn_worker(publish_simulation(stack, build_fleet(FARM_COUNT, hours=18)).services, sink.url),
    ):
        wait_until(lambda: sink.reading_count >= topic.reading_count)
    direct_write_times_s = []
    for connection_count in (1, 2):
        influx = Influx(create_services(stack))
        influx.ensure_database()
        started_s = time.monotonic()
        with ThreadPoolExecutor(connection_count) as pool:
            list(pool.map(influx.write, sink.bodies))
        direct_write_times_s.append(time.monotonic() - started_s)
    influx = Influx(topic.services)
    with spawn_worker(topic.services):
        wait_until(lambda: topic.services.influx_database in influx.query(["SHOW DATABASES"])[0].get_column("name"))
        wait_until(lambda: influx.query(["SHOW MEASUREMENTS"])[0].height)
        started_s = time.monotonic()
        wait_until(lambda: has_caught_up(topic.services), interval_s=0.25)
        worker_s = time.monotonic() - started_s
    millions, baseline_s = topic.reading_count / 1e6, min(direct_write_times_s)
    rates = f"{millions / worker_s:.2f} M readings/s against {millions / baseline_s:.2f} M"
    yield "Into InfluxDB, wall time", f"{baseline_s / worker_s:.0%} of the server's own rate ({rates})"


async def _measure_delays_s(services: Services, ticks: list[pl.DataFrame]) -> list[float]:
    """Publish each tick for all farms at once. Return each farm's delay until its last reading is queryable."""
    influx, delays_s = Influx(services), []
    async with clients.open_producer(services) as producer:
        batch_producer = BatchProducer(producer, await ensure_topics(services))
        for tick in ticks:
            farms, time_ms = tick["farm"].unique(maintain_order=True), tick["time"].to_physical()[0]
            query = f"SELECT count(value) FROM readings WHERE sensor='{tick['sensor'][-1]}' AND time={time_ms}ms"
            batch_producer.add(farms.to_list(), encode_avro(tick))
            started_s, stored_count = time.monotonic(), 0
            await batch_producer.flush()
            while stored_count < len(farms):
                await asyncio.sleep(0.02)
                (result,) = influx.query([query])
                count = result["count"][0] if result.height else 0
                delays_s += [time.monotonic() - started_s] * (count - stored_count)
                stored_count = count
            await asyncio.sleep(2)  # replaces the 5-minute tick; long enough for the checkpoint that follows
    return delays_s


def measure_latency(stack: Stack) -> Iterator[Row]:
    for farm_count in (FARM_COUNT, 1):
        services, stream = create_services(stack), list(build_fleet(farm_count, hours=2).stream(LIVE))
        ticks = pl.concat(item for item in stream if isinstance(item, pl.DataFrame)).partition_by("time")
        publish_stream([*(item for item in stream if not isinstance(item, pl.DataFrame)), *ticks[:6]], services)
        with spawn_worker(services) as process:
            wait_until(lambda: has_caught_up(services), interval_s=0.3)  # noqa: B023
            median, p99 = np.percentile(asyncio.run(_measure_delays_s(services, ticks[6:])), [50, 99])
            yield f"Published to queryable, {farm_count:,} live", f"p99 {p99:.2f} s, median {median:.2f} s"
            time.sleep(3)
            before_s = process.cpu_s
            time.sleep(10)
            yield f"Idle worker, {farm_count:,} live", f"{(process.cpu_s - before_s) / 10:.1%} of a core"


def measure_replay(_: Stack) -> Iterator[Row]:
    if not EXAM_DIRECTORY.is_dir():
        yield "Replay of the soil exam", "not run: ../shared/exam is not here"
        return
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([sys.executable, "-B", "soil.py", "build", directory], cwd=EXAM_DIRECTORY, check=True)
        reading_count = pl.scan_parquet(f"{directory}/readings.parquet").select(pl.len()).collect().item()
        command = [*HEADLAND, "replay", "readings.parquet", "--sensors", "sensors.csv", "--out", "out"]
        measurement = measure_command(command, cwd=directory)
    wall_s = measurement.wall_s
    result = f"{reading_count / wall_s / 1e6:.2f} M readings/s ({wall_s:.1f} s), {measurement.peak_mb:.0f} MB"
    yield f"Replay of the soil exam, {reading_count / 1e6:.0f} M readings", result


MEASURES = {
    "worker": measure_worker,
    "tiny": measure_tiny,
    "scale": measure_scale,
    "influx": measure_influx,
    "latency": measure_latency,
    "replay": measure_replay,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    names = parser.parse_args().names or list(MEASURES)
    if unknown_names := set(names) - set(MEASURES):
        parser.error(f"unknown measure: {', '.join(unknown_names)}")
    with tempfile.TemporaryDirectory(prefix="headland-bench-") as home:
        stack = Stack(Path(home), find_free_port(), find_free_port())
        try:
            stack.up(workers=0)
            for name in names:
                for label, result in MEASURES[name](stack):
                    print(f"{label:44}{result}", flush=True)
        finally:
            stack.down()


if __name__ == "__main__":
    main()
