"""Shared benchmark helpers: publish a simulated fleet, monitor a process, and replace InfluxDB with a null sink."""

import asyncio
import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override

import psutil

from headland.deploy.local.stack import Stack
from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.config import Services
from headland.pipeline.kafka.backlog import measure_lag
from headland.pipeline.kafka.publisher import Encoding, publish_stream

HEADLAND = (sys.executable, "-P", "-m", "headland.flows.cli")
TIMEOUT_S = 600


def build_fleet(farm_count: int, hours: float, **settings: Any) -> Simulation:
    """Build farms of 24 sensors at 5-minute ticks, starting in April so that the frost model is active."""
    fields = {"name": "bench", "description": "", "plant": "farm", "start": "2026-04-01T00:00:00Z"}
    fields |= {"duration": f"{hours}h", "settings": {"count": farm_count} | settings}
    return Simulation(Scenario.model_validate(fields))


def create_services(stack: Stack) -> Services:
    """Return the stack's addresses with a unique topic prefix and database name."""
    name = f"bench-{secrets.token_hex(4)}"
    return Services(kafka=stack.kafka_address, influx_url=stack.influx_url, kafka_prefix=name, influx_database=name)


@dataclass(frozen=True)
class PublishedTopic:
    services: Services
    reading_count: int
    cpu_s: float


def publish_simulation(stack: Stack, simulation: Simulation, encoding: Encoding = "avro") -> PublishedTopic:
    services, started_s = create_services(stack), time.process_time()
    reading_count = publish_stream(simulation.stream("bench"), services, encoding)
    return PublishedTopic(services, reading_count, time.process_time() - started_s)


def wait_until(condition: Callable[[], object], interval_s: float = 0.02) -> None:
    deadline_s = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"the condition was still false after {TIMEOUT_S} s")
        time.sleep(interval_s)


def has_caught_up(services: Services) -> bool:
    return asyncio.run(measure_lag(services)) == 0


class MonitoredProcess(psutil.Popen):
    @property
    def cpu_s(self) -> float:
        if self.poll() is not None:
            raise RuntimeError(f"{self.args} exited early")
        times = self.cpu_times()
        return times.user + times.system

    @property
    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Measurement:
    wall_s: float
    peak_mb: float


def measure_command(command: Sequence[str], is_done: Callable[[], bool] | None = None, **options: Any) -> Measurement:
    """Run and measure `command`, sending SIGTERM once `is_done`. Exit code 3, a missed target, is not an error."""
    with tempfile.TemporaryFile() as stderr:
        started_s, peak_mb = time.monotonic(), 0.0
        process = MonitoredProcess(command, stdout=subprocess.DEVNULL, stderr=stderr, **options)
        while process.poll() is None:
            with suppress(IndexError, OSError):  # the process has just exited
                peak_mb = process.peak_mb  # not `ru_maxrss`, which a child inherits from this process
            if is_done and is_done():
                process.terminate()
                is_done = None
            time.sleep(0.2 if is_done else 0.01)
        if process.returncode not in (0, 3):
            stderr.seek(0)
            raise RuntimeError(f"{shlex.join(command)} failed: {stderr.read().decode()}")
    return Measurement(time.monotonic() - started_s, peak_mb)


@contextmanager
def spawn_process(command: Sequence[str], **variables: str) -> Iterator[MonitoredProcess]:
    process = MonitoredProcess(
        command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def spawn_worker(services: Services, influx_url: str | None = None) -> Iterator[MonitoredProcess]:
    options = ["--kafka-address", services.kafka, "--influx-url", influx_url or services.influx_url]
    env = {"HEADLAND_KAFKA_PREFIX": services.kafka_prefix, "HEADLAND_INFLUX_DATABASE": services.influx_database}
    with spawn_process([*HEADLAND, "worker", *options], **env) as process:
        yield process


class NullSink(ThreadingHTTPServer):
    """A stub InfluxDB server that counts the readings, so that a measured rate excludes the server's cost."""

    def __init__(self, keep_bodies: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), _NullSinkHandler)
        self.url, self.reading_count, self.keep_bodies = f"http://127.0.0.1:{self.server_port}", 0, keep_bodies
        self.bodies: list[bytes] = []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @override
    def handle_error(self, *_: object) -> None:
        """Ignore connection stderr: clients are killed once they are measured."""


class _NullSinkHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: NullSink

    def do_GET(self) -> None:  # the worker's ping
        self.send_response(204)
        self.end_headers()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if body.startswith(b"readings,"):
            with self.server.lock:
                self.server.reading_count += body.count(b"\n")
                self.server.bodies += [body] if self.server.keep_bodies else []
        statement_count = body.count(b"%3B") + 1 if "/query" in self.path else 0
        results = [{"statement_id": index} for index in range(statement_count)]
        response = json.dumps({"results": results}).encode() if results else b""
        self.send_response(200 if response else 204)
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    @override
    def log_message(self, *_: object) -> None:
        pass
