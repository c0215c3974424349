"""Runs the containers' commands on loopback. InfluxDB 2 is a mock."""

import asyncio
import os
import subprocess
import time

import pytest
import yaml
from compose_file import get_health_check, load_service
from influx2 import OPERATOR_TOKEN
from integration import COMMAND, wait_until
from typer.testing import CliRunner

from headland.deploy.local import install
from headland.deploy.local.servers import find_free_port
from headland.deploy.process import Process, ProcessSpec
from headland.flows.cli import app
from headland.pipeline.config import Services
from headland.pipeline.errors import HeadlandError
from headland.pipeline.kafka.topics import ensure_topics


def run_provision(influx2, directory, token=OPERATOR_TOKEN):
    """Run the `provision` container's command, and return Grafana's token and the workers' token."""
    replacements = {
        "influx:8086": f"127.0.0.1:{influx2.server_port}",
        "/provisioning": directory / "grafana",
        "/access": directory,
    }
    container = load_service("provision", replacements)
    environment = container["environment"] | {"HEADLAND_INFLUX_TOKEN": token, "HEADLAND_HOME": str(directory)}
    CliRunner().invoke(app, container["command"], env=environment, catch_exceptions=False)
    (source,) = yaml.safe_load((directory / "grafana/datasources/headland.yaml").read_text())["datasources"]
    return source["secureJsonData"]["httpHeaderValue1"].removeprefix("Token "), (directory / "token").read_text()


def test_provisioning_creates_least_privilege_tokens_once(influx2, tmp_path):
    # An earlier version left the operator token in the volume.
    CliRunner().invoke(
        app, ["dashboards", "--out", str(tmp_path / "grafana")], env={"HEADLAND_INFLUX_TOKEN": OPERATOR_TOKEN}
    )
    grafana_token, worker_token = run_provision(influx2, tmp_path)
    permissions = {token["token"]: token["permissions"] for token in influx2.tokens}
    read, write = (
        {"action": action, "resource": {"type": "buckets", "id": "b1", "orgID": "o1"}} for action in ("read", "write")
    )
    assert (permissions[grafana_token], permissions[worker_token]) == ([read], [read, write])
    assert not any(OPERATOR_TOKEN in path.read_text() for path in tmp_path.rglob("*") if path.is_file())

    assert run_provision(influx2, tmp_path) == (grafana_token, worker_token) and len(influx2.tokens) == 3
    influx2.tokens[1]["status"] = "inactive"
    new_grafana_token, new_worker_token = run_provision(influx2, tmp_path)
    assert new_grafana_token not in permissions and new_worker_token == worker_token


def test_provisioning_replaces_tokens_that_it_cannot_read_back(influx2, tmp_path):
    old_tokens = run_provision(influx2, tmp_path)
    (tmp_path / "tokens.json").unlink()  # 0.2.0 did not write it
    new_tokens = run_provision(influx2, tmp_path)
    assert [token["token"] for token in influx2.tokens] == [OPERATOR_TOKEN, *new_tokens]
    assert not set(old_tokens) & set(new_tokens)


def test_provisioning_sets_the_shard_duration(influx2, tmp_path):
    run_provision(influx2, tmp_path)
    assert influx2.buckets[0]["retentionRules"][0]["shardGroupDurationSeconds"] == 26 * 7 * 86400


def test_a_wrong_operator_token_is_reported_without_its_value(influx2, tmp_path):
    with pytest.raises(
        HeadlandError, match=r"401 .*STACK_INFLUX_TOKEN must be the token from its first start"
    ) as error:
        run_provision(influx2, tmp_path, "another-s3cret")
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("name", ["worker", "web", "schedule"])
def test_a_writer_service_starts_with_the_provisioned_token(name, tmp_path):
    (tmp_path / "token").write_text("a-b_c==")
    (tmp_path / "headland").write_text('#!/bin/sh\necho "$HEADLAND_INFLUX_TOKEN" "$@"')
    (tmp_path / "headland").chmod(0o755)
    container = load_service(name, {"/access": tmp_path})
    command = [*container["entrypoint"], *container["command"]]
    output = subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.defpath}"}, text=True)
    assert output.split() == ["a-b_c==", *container["command"]]


def is_healthy(container):
    return subprocess.run(get_health_check(container), capture_output=True).returncode == 0


@pytest.mark.usefixtures("stack")  # which installs the broker, or skips
def test_the_pinned_broker_accepts_the_container_settings(tmp_path):
    """Uses KafkaDockerWrapper, with which Apache's image converts variables to properties and formats storage."""
    host, inside, controller = find_free_port(), find_free_port(), find_free_port()
    replacements = {
        "//:9092": f"//127.0.0.1:{host}",
        "//:19092": f"//127.0.0.1:{inside}",
        "kafka:19092": f"127.0.0.1:{inside}",
    }
    replacements |= {"19092": inside, "9092": host, "9093": controller, "/var/lib/kafka/data": tmp_path / "data"}
    container = load_service("kafka", replacements)
    for name in "defaults", "mounted", "final":
        (tmp_path / name).mkdir()
    for name in "server.properties", "log4j2.yaml", "tools-log4j2.yaml":
        (tmp_path / "defaults" / name).touch()
    java = [install.find_java(), "-XX:TieredStopAtLevel=1", "-cp", install.install_kafka(lambda step: None) / "*"]
    directory_options = ["--default-configs-dir=defaults", "--mounted-configs-dir=mounted", "--final-configs-dir=final"]
    setup = [*java, "kafka.docker.KafkaDockerWrapper", "setup", *directory_options]
    subprocess.run(setup, env=container["environment"], cwd=tmp_path, check=True, capture_output=True)

    broker = Process(tmp_path, "kafka")
    assert not is_healthy(container)
    broker.start(ProcessSpec([*java, "kafka.Kafka", "final/server.properties"], {}, ""))
    try:
        broker.wait_for_log_line("Kafka Server started")
        assert is_healthy(container)
        for port in host, inside:
            assert asyncio.run(ensure_topics(Services(kafka=f"127.0.0.1:{port}"))).partitions == 12
        # The broker logs the settings that it recognizes, and silently ignores any other.
        properties = (tmp_path / "final/server.properties").read_text().split()
        log = broker.log_path.read_text()
        assert len(properties) >= 15 and [line for line in properties if f"\t{line.split('=')[0]} = " not in log] == []
    finally:
        broker.stop()


def test_the_demo_is_healthy_while_it_publishes(harness, tmp_path):
    container = load_service("demo", {"/data": tmp_path})
    assert not is_healthy(container)
    with subprocess.Popen([*COMMAND, *container["command"]], env=harness.build_environment()) as demo:
        try:
            wait_until(lambda: demo.poll() is not None or is_healthy(container), "the demo", timeout_s=600)
            assert demo.poll() is None
        finally:
            demo.kill()
    os.utime(tmp_path / "published", (time.time() - 200,) * 2)
    assert not is_healthy(container)
