import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import httpx
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from servers import running_servers
from typer.testing import CliRunner

from headland.deploy import process as process_module
from headland.deploy.local import stack as stack_module
from headland.deploy.local.servers import find_free_port, prepare_kafka
from headland.deploy.local.stack import Stack
from headland.deploy.process import Process, ProcessSpec
from headland.flows.cli import app
from headland.flows.cli.services import find_services, find_stack
from headland.pipeline.errors import HeadlandError

# A stub worker. On SIGTERM it waits 0.3 s, then prints "drained" if both servers still accept connections.
DRAINING_WORKER = """
import os, signal, socket, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("worker ready")
signal.sigwait([signal.SIGTERM])
time.sleep(0.3)
for name in "HEADLAND_KAFKA", "HEADLAND_INFLUX_URL":
    socket.create_connection(("127.0.0.1", int(os.environ[name].split(":")[-1]))).close()
print("drained")
"""


@pytest.fixture(scope="module")
def dedicated_servers():
    with running_servers() as servers:
        yield servers


@pytest.fixture
def servers(dedicated_servers, monkeypatch):
    monkeypatch.setattr(stack_module, "WORKER_COMMAND", [sys.executable, "-c", DRAINING_WORKER])
    dedicated_servers.up(workers=0)
    return dedicated_servers


def get_pids(stack):
    return {process.name: process.pid for process in stack.get_status()}


def post_to_influx(stack, path, body="", **parameters):
    url = f"{stack.influx_url}/{path}?{urlencode(parameters)}"
    with build_opener(ProxyHandler({})).open(url, body.encode()) as response:
        return response.read().decode()


def test_a_second_up_restarts_only_dead_processes(servers):
    servers.up(workers=2)
    before = get_pids(servers)
    servers.kill("influx")
    servers.kill("worker-2")
    assert [process.state for process in servers.get_status()] == ["running", "died", "running", "died"]

    Stack(servers.home).up()  # like a later command, with no ports or worker count given
    after = get_pids(servers)
    assert all(after.values())
    assert [name for name in before if before[name] != after[name]] == ["influx", "worker-2"]
    post_to_influx(servers, "query", q="SHOW DATABASES")

    servers.up(workers=1)
    assert list(get_pids(servers)) == ["kafka", "influx", "worker-1"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_every_port_is_on_loopback(servers):
    for pid in get_pids(servers).values():
        files = {os.path.realpath(link).split("/")[-1] for link in Path(f"/proc/{pid}/fd").iterdir()}
        rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
        listening = [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in files]
        assert listening == ["0100007F"] * 2  # one for clients, one for the controller or for backups


def test_other_commands_find_the_running_stack(servers, monkeypatch, tmp_path):
    monkeypatch.setenv("HEADLAND_HOME", str(servers.home))
    services = find_services()
    assert (services.kafka, services.influx_url) == (servers.kafka_address, servers.influx_url)
    result = CliRunner().invoke(app, ["stack", "status", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["kafka"]) == (0, servers.kafka_address)

    monkeypatch.setenv("HEADLAND_HOME", str(tmp_path))
    assert not find_stack().is_up
    assert CliRunner().invoke(app, ["stack", "status"]).exit_code == 1


def test_up_reports_progress_and_warns_that_alerts_are_disabled(servers):
    arguments = ["stack", "up", "--home", str(servers.home), "--workers", "1", "--no-grafana", "--no-web"]
    result = CliRunner().invoke(app, arguments, env={"HEADLAND_ALERTS": None}, catch_exceptions=False)
    assert "Starting worker-1 (after an install it compiles first" in result.stderr
    assert "sends no alerts" in result.stdout
    servers.stop("watchdog")


def test_up_adds_the_web_service_to_an_earlier_stack_and_prints_a_sign_in_link(servers, monkeypatch):
    ports = json.loads((servers.home / "ports.json").read_text())
    (servers.home / "ports.json").write_text(json.dumps({name: ports[name] for name in ("kafka", "influx", "grafana")}))
    monkeypatch.setenv("HEADLAND_HOME", str(servers.home))

    def run_command(*arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)

    with socket.create_server(("127.0.0.1", 0)) as occupant:
        monkeypatch.setitem(stack_module.DEFAULT_PORTS, "web", occupant.getsockname()[1])
        try:
            first_url = run_command("stack", "up", "--workers", "0")["sign_in_url"]
            assert run_command("stack", "up", "--workers", "0")["sign_in_url"] == first_url
            assert httpx.get(first_url, trust_env=False).status_code == 303
            status = run_command("stack", "status")
            assert first_url.startswith(status["web"]) and "sign_in_url" not in status
            assert (servers.home / "web-token").stat().st_mode & 0o077 == 0
            run_command("token", "revoke", "operator")
            assert run_command("stack", "up", "--workers", "0")["sign_in_url"] != first_url
        finally:
            servers.stop("web")
            servers.stop("watchdog")


def test_a_running_stack_rejects_a_port_change(servers):
    with pytest.raises(HeadlandError, match="run `headland stack down` first"):
        Stack(servers.home, kafka_port=find_free_port()).up()


def test_a_failed_up_stops_only_the_processes_it_started(servers, monkeypatch):
    servers.stop("influx")
    before = get_pids(servers)
    monkeypatch.setattr(stack_module, "WORKER_COMMAND", [sys.executable, "-c", "raise ValueError('no such topic')"])
    with pytest.raises(HeadlandError, match=r"worker-1 exited during startup \(ValueError: no such topic\); see "):
        servers.up(workers=1)
    assert get_pids(servers) == before


def test_workers_drain_first_and_data_survives_down_and_up(servers):
    async def publish_message():
        admin = AIOKafkaAdminClient(bootstrap_servers=servers.kafka_address)
        await admin.start()
        await admin.create_topics([NewTopic("persisted", 1, 1)])
        await admin.close()
        async with AIOKafkaProducer(bootstrap_servers=servers.kafka_address) as producer:
            await producer.send_and_wait("persisted", b"hello")

    async def read_first_message():
        async with AIOKafkaConsumer(bootstrap_servers=servers.kafka_address, auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition("persisted", 0)])
            return (await asyncio.wait_for(consumer.getone(), 30)).value

    asyncio.run(publish_message())
    post_to_influx(servers, "query", q="CREATE DATABASE persisted")
    post_to_influx(servers, "write", "soil value=0.281", db="persisted")
    servers.up(workers=1)

    servers.down()
    assert get_pids(servers) == {"kafka": None, "influx": None}
    assert "drained" in (servers.home / "logs/worker-1.log").read_text()

    servers.up(workers=0)
    assert asyncio.run(read_first_message()) == b"hello"
    assert "0.281" in post_to_influx(servers, "query", q="SELECT value FROM soil", db="persisted")


def test_setting_overrides_reach_influx():
    with running_servers("influx", influx_settings={"http": {"auth-enabled": True}}) as stack:
        with pytest.raises(HTTPError) as error:
            post_to_influx(stack, "query", q="SHOW DATABASES")
        assert error.value.code in (401, 403)


def test_an_extra_listener_is_appended(servers, tmp_path):
    overrides = {
        "listeners": "SECOND://127.0.0.1:19093",
        "listener.security.protocol.map": "SECOND:PLAINTEXT",
        "auto.create.topics.enable": "true",
    }
    prepare_kafka(tmp_path, 19092, overrides, lambda step: None)
    properties = dict(line.split("=") for line in (tmp_path / "kafka.properties").read_text().splitlines())
    assert [entry.split(":")[0] for entry in properties["listeners"].split(",")] == [
        "PLAINTEXT",
        "CONTROLLER",
        "SECOND",
    ]
    assert properties["auto.create.topics.enable"] == "true"


def test_a_startup_failure_is_reported_and_rolled_back(servers, tmp_path):
    stack = Stack(tmp_path, find_free_port(), find_free_port(), influx_settings={"data": {"index-version": "invalid"}})
    with pytest.raises(HeadlandError, match=r"influx exited during startup \(.*invalid.*\); see .*influx\.log"):
        stack.up()
    assert "Kafka Server started" in (tmp_path / "logs/kafka.log").read_text()
    assert get_pids(stack) == {"kafka": None, "influx": None}


def test_a_port_in_use_is_reported_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(HeadlandError, match=f"influx cannot bind port {port} .*--influx-port"):
            Stack(tmp_path, find_free_port(), port).up()
    assert not (tmp_path / "logs").exists()


def test_a_reused_pid_is_never_signalled(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as unrelated_process:
        (tmp_path / "stack.lock").touch()
        (tmp_path / "pids").mkdir()
        (tmp_path / "pids/kafka.pid").write_text(str(unrelated_process.pid))
        stack = Stack(tmp_path)
        assert stack.get_status()[0].state == "died"
        stack.down()
        assert stack.get_status()[0].state == "stopped"
    assert unrelated_process.returncode == 0


def test_a_process_is_killed_after_the_stop_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(process_module, "STOP_TIMEOUT_S", 0.1)
    process = Process(tmp_path, "unresponsive")
    process.start(ProcessSpec(["sh", "-c", "echo ready; sleep 600"], os.environ, "ready"))
    process.wait_for_log_line("ready")
    process.wait_for_exit()
    assert process.pid is None
