"""Run workers and commands against real servers, isolated by a unique topic prefix and database."""

import asyncio
import json
import os
import pty
import secrets
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from aiokafka import TopicPartition
from polars.testing import assert_frame_equal

from headland.pipeline.config import Services
from headland.pipeline.influx.client import Influx
from headland.pipeline.influx.queries import query_findings, query_readings
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.backlog import measure_lag
from headland.pipeline.kafka.publisher import publish_stream
from headland.pipeline.kafka.topics import ensure_topics

COMMAND = [sys.executable, "-P", "-m", "headland.flows.cli"]


def wait_until(condition, description, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s waiting for {description}"
        time.sleep(0.1)
    return result


class Worker(subprocess.Popen):
    def __init__(self, environment, log_file, arguments=("worker",)):
        self.log_file = log_file
        with log_file.open("wb") as log:
            super().__init__([*COMMAND, *arguments], env=environment, stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_for_log_line(self, text):
        wait_until(lambda: text in self.log or self.poll() is not None, repr(text))
        assert text in self.log, self.log
        return self

    def drain(self):
        self.terminate()
        assert self.wait(60) == 0, self.log


class IntegrationHarness:
    def __init__(self, stack, directory, **settings):
        name = f"test-{secrets.token_hex(4)}"
        self.stack, self.directory, self.workers = stack, directory, []
        self.settings = {"kafka": stack.kafka_address, "influx_url": stack.influx_url, "kafka_prefix": name}
        self.settings |= {"influx_database": name, "kafka_partitions": "3", "kafka_session_timeout": "4s"} | settings
        self.services = Services(**self.settings)
        self.influx = Influx(self.services)

    def build_environment(self, **settings):
        variables = {f"HEADLAND_{name.upper()}": str(value) for name, value in (self.settings | settings).items()}
        return os.environ | variables | {"HEADLAND_HOME": str(self.directory)}

    def run_command(self, *arguments, stdin=subprocess.DEVNULL, **settings):
        argv = [*COMMAND, *map(str, arguments)]
        options = {"stdin": stdin, "capture_output": True, "text": True, "timeout": 300}
        return subprocess.run(argv, env=self.build_environment(**settings), **options)

    def run_in_terminal(self, *arguments, answer):
        controller, terminal = pty.openpty()
        with os.fdopen(controller, "wb", buffering=0) as keyboard, os.fdopen(terminal, "rb") as stdin:
            keyboard.write(f"{answer}\n".encode())
            return self.run_command(*arguments, stdin=stdin)

    def run_json_command(self, *arguments):
        result = self.run_command(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def start_worker(self, **settings):
        self.workers.append(
            Worker(self.build_environment(**settings), self.directory / f"worker-{len(self.workers)}.log")
        )
        return self.workers[-1]

    def publish(self, stream, encoding="avro"):
        return publish_stream(stream, self.services, encoding)

    def send_raw(self, payloads, key=b"any", partition=None):
        async def send_payloads():
            topics = await ensure_topics(self.services)
            async with clients.open_producer(self.services) as producer:
                futures = [await producer.send(topics.observations, payload, key, partition) for payload in payloads]
                await asyncio.gather(*futures)

        asyncio.run(send_payloads())

    def read_records(self, topic_name):
        async def read_records():
            topics = await ensure_topics(self.services)
            count = topics.partitions if topic_name in ("state", "observations") else 1
            partitions = [TopicPartition(getattr(topics, topic_name), number) for number in range(count)]
            async with clients.open_consumer(self.services, fetch_max_wait_ms=10) as consumer:
                return [record async for record in clients.read_to_end(consumer, partitions)]

        return asyncio.run(read_records())

    def get_lag(self):
        return asyncio.run(measure_lag(self.services))

    def wait_for_zero_lag(self):
        def has_zero_lag():
            assert any(worker.poll() is None for worker in self.workers), self.workers[-1].log
            return self.get_lag() == 0

        wait_until(has_zero_lag, "the workers to catch up", timeout_s=300)

    def assert_stored(self, run, expected):
        """Assert that InfluxDB has exactly the readings, qualities and findings of the Outcome `expected`."""
        for (farm,), readings in expected.readings.group_by("farm"):
            findings = [finding for finding in expected.findings if finding.farm == farm]
            assert query_findings(self.influx, run, farm) == findings
            readings = readings.with_columns(pl.col("time").dt.cast_time_unit("ms")).sort("time", "sensor")
            assert_frame_equal(query_readings(self.influx, run, farm), readings, check_exact=True)

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def harness(stack, tmp_path):
    harness = IntegrationHarness(stack, tmp_path)
    yield harness
    harness.close()


class FaultInjectingProxy(ThreadingHTTPServer):
    """A reverse proxy for InfluxDB that can delay writes, fail them with `status`, or require `token`."""

    def __init__(self, influx_url):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.influx_url, self.url = influx_url, f"http://127.0.0.1:{self.server_port}"
        self.delay_s, self.status, self.token, self.max_body_bytes = 0, None, None, None
        self.write_count = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore broken connections: tests kill workers during a request."""


class _ProxyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy, length = self.server, int(self.headers["Content-Length"] or 0)
        body, is_write = self.rfile.read(length), self.path.startswith("/write")
        proxy.write_count += is_write
        if proxy.token and self.headers["Authorization"] != f"Token {proxy.token}":
            status, response_body = 401, f"not good: {self.headers['Authorization']}".encode()
        elif is_write and proxy.status:
            status, response_body = proxy.status, b'{"error": "not now"}'
        elif len(body) < length or length > (proxy.max_body_bytes or length):
            status, response_body = 413, b""
        else:
            time.sleep(proxy.delay_s if is_write else 0)
            request = urllib.request.Request(proxy.influx_url + self.path, body, method=self.command)
            try:
                with urllib.request.urlopen(request, timeout=60) as response:
                    status, response_body = response.status, response.read()
            except urllib.error.HTTPError as error:
                status, response_body = error.code, error.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
