"""Measure the web service on real Kafka and InfluxDB, over loopback. Run it on an idle machine.

pages:   the latency of a farm's page and of the farm list, with 10,000 farms stored.
uploads: the rate of station uploads on one core, and whether any acknowledged one is lost to SIGKILL.

python benchmarks/web.py
python benchmarks/web.py uploads --uploads 5000
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path

import numpy as np
import polars as pl
import urllib3
from aiokafka import TopicPartition
from harness import HEADLAND, MonitoredProcess, create_services, spawn_process, wait_until

from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack
from headland.pipeline.access.tokens import Grant, create_token
from headland.pipeline.catalog import Sensor
from headland.pipeline.config import Services
from headland.pipeline.influx import lines
from headland.pipeline.influx.client import Influx
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.topics import ensure_topics
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.model.records import ASSESSED, LIVE, TIME, Finding, Quality
from headland.pipeline.model.times import format_iso, to_datetime
from headland.pipeline.notices import FarmCatalog

TARGET_P95_S, TARGET_UPLOADS_PER_S = 0.3, 1_000
INTERVAL_MS = 300_000
SAMPLED_FARM_COUNT = 200  # each is requested once, and has a day of readings; the others have the last half hour
STATION_COUNT, CONNECTION_COUNT = 1_000, 100
QUANTITIES = [Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY, Quantity.WIND_SPEED, Quantity.RAIN]
QUANTITIES += [Quantity.SOIL_MOISTURE, Quantity.SOIL_TEMPERATURE] * 3
UPLOAD_FIELDS = (
    "tempf=41.3&humidity=82&dewptf=36.2&baromin=29.92&windspeedmph=3.1&winddir=270&windgustmph=5.4"
    "&solarradiation=12.5&dailyrainin=0.12&rainin=0.01&UV=0&softwaretype=bench&action=updateraw"
)


@contextmanager
def spawn_web(services: Services) -> Iterator[tuple[MonitoredProcess, int, str]]:
    """Yield the service, pinned to one core, with its port and a token."""
    token = asyncio.run(create_token(services, Grant(name="bench", scopes=("read", "ingest"), farms=None)))
    port = find_free_port()
    command = [*HEADLAND, "web", f"--port={port}", "--host=127.0.0.1", f"--kafka-address={services.kafka}"]
    names = {"HEADLAND_KAFKA_PREFIX": services.kafka_prefix, "HEADLAND_INFLUX_DATABASE": services.influx_database}
    with spawn_process(command, HEADLAND_INFLUX_URL=services.influx_url, HEADLAND_ALERTS="", **names) as process:
        process.cpu_affinity([max(os.sched_getaffinity(0))])

        def is_healthy() -> bool:
            with suppress(urllib3.exceptions.HTTPError):
                return process.cpu_s > 0 and urllib3.request("GET", f"http://127.0.0.1:{port}/healthz").status == 200
            return False

        wait_until(is_healthy, 0.5)
        yield process, port, token


def store_fleet(influx: Influx, farms: list[str], sampled_farms: list[str]) -> None:
    """Write what workers would: catalogs, readings, outlooks, and an open finding on every tenth farm."""
    influx.ensure_database()
    now_ms, rng = int(time.time() * 1000), np.random.default_rng(1)
    sensors = tuple(
        Sensor(f"s{index}", quantity, quantity.unit, "station", interval_s=INTERVAL_MS / 1000)
        for index, quantity in enumerate(QUANTITIES)
    )
    for chunk in batched(farms, 500, strict=False):
        points = [
            line for farm in chunk for line in lines.encode_catalog(FarmCatalog(farm=farm, sensors=sensors), now_ms)
        ]
        for farm in chunk:
            outlook = {"chance": rng.random(), "predicted_minimum_c": rng.normal(2, 3), "threshold_c": 0}
            points.append(lines.encode_point(lines.FROST, {"run": LIVE, "farm": farm, "sensor": "s0"}, outlook, now_ms))
        opened = to_datetime(now_ms / 1000)
        findings = [Finding(LIVE, farm, "s4", "drift", "warning", opened, None, "drifts", {}) for farm in chunk[::10]]
        influx.write(
            b"".join([*points, *map(lines.encode_finding, findings), *lines.encode_finding_statuses(findings, now_ms)])
        )
    for names, reading_count in ((farms, 6), (sampled_farms, 288)):
        axes = {"farm": names, "sensor": [sensor.name for sensor in sensors]}
        table = pl.DataFrame({"time": now_ms - INTERVAL_MS * np.arange(reading_count)}).cast({"time": TIME})
        for name, values in axes.items():
            table = pl.DataFrame({name: values}).join(table, how="cross")
        grade = {"quality": pl.lit(int(Quality.GOOD), pl.UInt8), "reason": pl.lit(None, ASSESSED["reason"])}
        table = table.with_columns(run=pl.lit(LIVE), value=rng.uniform(5, 9, table.height).round(1), **grade)
        for body in lines.encode_readings(table):
            influx.write(body)


def measure_pages(services: Services, farm_count: int) -> bool:
    farms, influx = [f"farm-{index:05}" for index in range(farm_count)], Influx(services)
    sampled_farms = farms[:: max(farm_count // SAMPLED_FARM_COUNT, 1)]
    store_fleet(influx, farms, sampled_farms)
    requests = {
        "farm page": [f"/farm?farm={farm}" for farm in sampled_farms],
        "farm JSON": [f"/api/v1/farm?farm={farm}" for farm in sampled_farms],
        "list page": [f"/?search={farm[-3:]}" if index % 2 else "/" for index, farm in enumerate(sampled_farms)],
    }
    is_met = True
    with spawn_web(services) as (process, port, token):
        pool = urllib3.HTTPConnectionPool("127.0.0.1", port, headers={"Authorization": f"Bearer {token}"}, timeout=300)
        start_s = time.monotonic()
        assert pool.request("GET", "/api/v1/farms").json()["total_count"] == farm_count
        print(f"{farm_count:,} farms of {len(QUANTITIES)} sensors; first list after {time.monotonic() - start_s:.1f} s")
        for label, paths in requests.items():
            durations_s, start_cpu_s = [], process.cpu_s
            for path in paths:
                time.sleep(0.02)  # stays below the rate limit
                start_s = time.monotonic()
                response = pool.request("GET", path, redirect=False)
                durations_s.append(time.monotonic() - start_s)
                assert response.status == 200, (path, response.status)
            p50_s, p95_s = np.quantile(durations_s, [0.5, 0.95])
            cpu_ms = (process.cpu_s - start_cpu_s) / len(paths) * 1000
            print(
                f"{label}: p50 {p50_s * 1000:.0f} ms, p95 {p95_s * 1000:.0f} ms, {cpu_ms:.0f} ms of the service's CPU"
            )
            is_met &= p95_s < TARGET_P95_S
    return is_met


async def send_uploads(port: int, token: str, numbers: Iterator[int], acknowledged: set[tuple[str, str]]) -> None:
    """Upload as a station does, on a new connection each time, until `numbers` ends or the service is gone."""
    for number in numbers:
        farm, moment = f"farm-{number % STATION_COUNT}", to_datetime(1_780_272_000 + number // STATION_COUNT)
        query = f"ID={farm}&PASSWORD={token}&dateutc={moment:%Y-%m-%d+%H:%M:%S}&{UPLOAD_FIELDS}"
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(f"GET /weatherstation/updateweatherstation.php?{query} HTTP/1.0\r\n\r\n".encode())
            response = await reader.read()
            writer.close()
        except OSError:
            return
        if response.startswith(b"HTTP/1.1 200"):
            acknowledged.add((farm, format_iso(moment)))


async def read_uploads(services: Services) -> set[tuple[str, str]]:
    topics = await ensure_topics(services)
    partitions = [TopicPartition(topics.observations, number) for number in range(topics.partitions)]
    async with clients.open_consumer(services) as consumer:
        messages = [json.loads(record.value or b"") async for record in clients.read_to_end(consumer, partitions)]
    return {(message["farm"], message["time"]) for message in messages if "readings" in message}


def measure_uploads(services: Services, upload_count: int) -> bool:
    acknowledged = set[tuple[str, str]]()
    with spawn_web(services) as (process, port, token):

        async def run_stations(first: int, end: int, kill_at_count: int | None = None) -> None:
            numbers = iter(range(first, end))
            stations = asyncio.gather(
                *(send_uploads(port, token, numbers, acknowledged) for _ in range(CONNECTION_COUNT))
            )
            if kill_at_count:
                while len(acknowledged) < kill_at_count and not stations.done():
                    await asyncio.sleep(0.01)
                process.kill()
            await stations

        asyncio.run(run_stations(0, STATION_COUNT))  # each station's first upload also sends its catalog
        start_s, start_cpu_s, end = time.monotonic(), process.cpu_s, STATION_COUNT + upload_count
        asyncio.run(run_stations(STATION_COUNT, end))
        rate, cpu_rate = upload_count / (time.monotonic() - start_s), upload_count / (process.cpu_s - start_cpu_s)
        failed_count = end - len(acknowledged)
        asyncio.run(run_stations(end, end + 4 * STATION_COUNT, kill_at_count=end + STATION_COUNT))
    lost_count = len(acknowledged - asyncio.run(read_uploads(services)))
    print(f"uploads: {rate:,.0f} a second, {cpu_rate:,.0f} per CPU-second of the service, {failed_count} failed")
    print(f"after SIGKILL under load: {lost_count} lost of {len(acknowledged):,} acknowledged")
    return rate >= TARGET_UPLOADS_PER_S and not failed_count and not lost_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=["pages", "uploads"])
    parser.add_argument("--farms", type=int, default=10_000)
    parser.add_argument("--uploads", type=int, default=20_000)
    arguments, is_met = parser.parse_args(), True
    with tempfile.TemporaryDirectory(prefix="headland-bench-") as home:
        stack = Stack(Path(home), find_free_port(), find_free_port())
        try:
            stack.up(workers=0)
            if "uploads" in (parts := arguments.parts or ["pages", "uploads"]):
                is_met &= measure_uploads(create_services(stack), arguments.uploads)
            if "pages" in parts:
                is_met &= measure_pages(create_services(stack), arguments.farms)
        finally:
            stack.down()
    raise SystemExit(0 if is_met else 3)


if __name__ == "__main__":
    main()
