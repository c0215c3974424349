"""Checks the Compose file with `docker-compose config`, and the launchers with stubs. No Docker engine is used."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

from headland.deploy.compose.stack import COMPOSE_FILE, Compose, is_docker_available
from headland.deploy.credentials import INFLUX_TOKEN, ensure_credentials, get_credentials_path
from headland.deploy.local.servers import PRIVACY_SETTINGS, find_free_port
from headland.deploy.local.stack import Stack
from headland.detectors.plugins import ENTRY_POINT_GROUP
from headland.flows.cli import app
from headland.flows.cli import stack as stack_commands
from headland.flows.cli.services import find_services
from headland.pipeline.errors import HeadlandError

ROOT = Path(__file__).parents[3]
REAL_COMPOSE = shutil.which("docker-compose")

DOCKER_STUB = """
import json, os, pathlib, sys
directory, arguments = pathlib.Path(__file__).parent, sys.argv[1:]
with (directory / "calls").open("a") as calls:
    print(json.dumps({"arguments": arguments, "environment": dict(os.environ)}), file=calls)
if os.environ.get("FAILING_COMMAND") in arguments:
    sys.exit("Error response from daemon: port is already allocated")
if "ps" in arguments:
    project = arguments[arguments.index("--project-name") + 1]
    names = ["provision-1", "kafka-1", "influx-1", "grafana-1", "prefect-1", "schedule-1", "web-1", "demo-1"]
    names += [f"worker-{n + 1}" for n in range(int(os.environ["STACK_WORKERS"]))]
    for name in names:
        state = "exited" if name in ("provision-1", os.environ.get("DEAD_CONTAINER")) else "running"
        print(json.dumps({"Name": f"{project}-{name}", "State": state, "Health": ""}))
"""
GRAFANA_STUB = """
import json, os, signal, sys
print(json.dumps({"arguments": sys.argv[1:], "environment": dict(os.environ)}))
print('msg="HTTP Server Listen"', flush=True)
signal.pause()
"""


@pytest.fixture
def stubs(tmp_path, monkeypatch):
    """A directory of stubs that is the only entry of PATH, so that no real docker or grafana is found."""
    directory = tmp_path / "stubs/bin"
    directory.mkdir(parents=True)
    for name, script in ("docker", DOCKER_STUB), ("grafana", GRAFANA_STUB):
        (directory / name).write_text(f"#!{sys.executable} -S{script}")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.setenv("HEADLAND_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(stack_commands, "_get_backlog", lambda stack: {})
    monkeypatch.setattr(stack_commands, "_create_sign_in_url", lambda stack: None)
    return directory


def run_stack_command(*arguments):
    return CliRunner().invoke(app, ["stack", *arguments], catch_exceptions=False)


def get_last_up_call(stubs):
    calls = map(json.loads, (stubs / "calls").read_text().splitlines())
    return [call for call in calls if "up" in call["arguments"]][-1]


def run_compose_config(call, directory):
    """Run the real `docker-compose config` with the options and variables of `call`."""
    if not REAL_COMPOSE:
        pytest.skip("docker-compose is not on PATH, so the Compose file is not checked; conda-forge has it")
    options = call["arguments"][1 : call["arguments"].index("up")]
    environment = call["environment"] | {
        "DOCKER_HOST": f"unix://{directory}/no-engine",
        "DOCKER_CONFIG": str(directory),
    }
    command = [REAL_COMPOSE, *options, "config", "--format", "json"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_compose_file_is_valid_and_secure(stubs, tmp_path, monkeypatch):
    routes = tmp_path / "routes.yaml"
    routes.write_text("routes:\n  - {name: office, url: 'json://127.0.0.1/hook'}\n")
    monkeypatch.setenv("HEADLAND_ALERTS", str(routes))
    (sensors := tmp_path / "sensors.csv").write_text("sensor,quantity,unit,device,field\nair,air_temperature,°C,a1,t\n")
    monkeypatch.setenv("HEADLAND_WEB_SENSORS", str(sensors))
    run_stack_command("up", "--demo", "--workers", "3", "--kafka-port", "19999")
    result = run_compose_config(get_last_up_call(stubs), tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    project = json.loads(result.stdout)
    services = project["services"]

    ports = {name: port for name, service in services.items() for port in service.get("ports", [])}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert set(ports) == {"kafka", "influx", "grafana", "prefect", "web"}
    assert services["worker"]["environment"]["HEADLAND_WEB_URL"] == "http://127.0.0.1:8470"
    assert all(services[name]["volumes"] for name in ports)
    assert [name for name, service in services.items() if not service.get("healthcheck")] == ["provision"]
    operator_token = ensure_credentials(tmp_path / "home")[INFLUX_TOKEN]
    assert {name for name, service in services.items() if operator_token in json.dumps(service)} == {
        "influx",
        "provision",
    }
    mounts = {name: {volume["source"] for volume in service.get("volumes", [])} for name, service in services.items()}
    assert {name for name in services if "access" in mounts[name]} == {"provision", "worker", "web", "schedule"}
    assert f"127.0.0.1:{ports['kafka']['published']}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert ports["kafka"]["published"] == "19999"
    pulled = {service["image"] for service in services.values()} - {services["provision"]["image"]}
    assert len(pulled) == 3 and all(re.search(r":\d+\.\d+\.\d+$", image) for image in pulled)
    assert f"<version>{services['kafka']['image'].split(':')[1]}<" in (ROOT / "deploy/local/pom.xml").read_text()
    assert services["worker"]["deploy"]["replicas"] == 3
    assert (
        set(get_last_up_call(stubs)["arguments"][-5:])
        == {"grafana", "schedule", "worker", "web", "demo"}
        <= set(services)
    )
    assert PRIVACY_SETTINGS.items() <= services["grafana"]["environment"].items()
    assert services["worker"]["environment"]["HEADLAND_ALERTS"] == services["worker"]["configs"][0]["target"]
    assert project["configs"]["routes"]["content"] == routes.read_text()
    assert services["web"]["environment"]["HEADLAND_WEB_SENSORS"] == services["web"]["configs"][1]["target"]
    assert project["configs"]["sensors"]["content"] == sensors.read_text()
    build = services["provision"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    assert "python:{}.{}-slim".format(*sys.version_info) in (Path(build["context"]) / build["dockerfile"]).read_text()
    for arguments in (services[name]["command"] for name in ("provision", "worker", "schedule", "web", "demo")):
        assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0


def test_a_home_from_0_2_0_keeps_its_ports_project_and_volumes(stubs, tmp_path):
    assert Compose(Path("/srv/headland")).project == "headland-29dfa6"
    settings = {"kafka_port": 19092, "influx_port": 18086, "grafana_port": 13000, "prefect_port": 14200, "workers": 2}
    old_context = tmp_path / "home/compose/source"
    (old_context / "deploy").mkdir(parents=True)
    (old_context / "deploy/stack.py").touch()
    (tmp_path / "home/compose/choices.json").write_text(json.dumps(settings | {"demo": True}))
    run_stack_command("up")
    call = get_last_up_call(stubs)
    assert {name: int(call["environment"][f"STACK_{name.upper()}"]) for name in settings} == settings
    project = json.loads(run_compose_config(call, tmp_path).stdout)
    volumes = ["access", "grafana", "influx", "influx-config", "kafka", "prefect", "provisioning"]
    prefix = Compose(tmp_path / "home").project
    assert {volume["name"] for volume in project["volumes"].values()} == {f"{prefix}_{name}" for name in volumes}
    assert project["services"]["provision"]["build"]["context"] == str(old_context)
    assert not (old_context / "deploy/stack.py").exists()


def test_the_build_context_has_the_templates_and_the_function_that_the_dockerfile_calls(stubs, tmp_path):
    run_stack_command("up")
    context = tmp_path / "home/compose/source"
    assert (context / "dashboards/common/macros.html").is_file()
    ((module, function),) = re.findall(r"from (\S+) import (\w+)", (context / "deploy/Dockerfile").read_text())
    assert callable(getattr(import_module(module), function))


def test_there_is_no_default_password(tmp_path):
    result = run_compose_config(
        {"arguments": ["compose", "--file", str(COMPOSE_FILE), "up"], "environment": {}}, tmp_path
    )
    assert result.returncode and "see docs/how-to/deploy-with-compose.md" in result.stderr


def test_credentials_are_generated_once_with_mode_0600(tmp_path):
    first = ensure_credentials(tmp_path / "one")
    assert stat.S_IMODE(get_credentials_path(tmp_path / "one").stat().st_mode) == 0o600
    assert ensure_credentials(tmp_path / "one") == first
    assert len({*first.values(), *ensure_credentials(tmp_path / "other").values()}) == 2 * len(first)


def test_the_compose_stack_lifecycle(stubs, tmp_path, monkeypatch):
    output = run_stack_command("up", "--demo", "--workers", "2", "--influx-port", "18086").stdout
    secrets = ensure_credentials(tmp_path / "home")
    assert "worker-2   running" in output and not any(secret in output for secret in secrets.values())
    assert find_services().influx_token.get_secret_value() == secrets[INFLUX_TOKEN]
    assert find_services(influx_url="http://127.0.0.1:18087").influx_token is None
    staged = tomllib.loads((tmp_path / "home/compose/source/pyproject.toml").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert staged["tool"]["setuptools"]["package-dir"] == project["tool"]["setuptools"]["package-dir"]
    assert staged["project"]["scripts"] == project["project"]["scripts"]

    run_stack_command("up")
    second_call = get_last_up_call(stubs)
    assert [second_call["environment"][f"STACK_{name}"] for name in ("WORKERS", "INFLUX_PORT")] == ["2", "18086"]
    assert "demo" in second_call["arguments"][-2:]
    run_stack_command("up", "--no-demo")
    assert get_last_up_call(stubs)["arguments"][-1] == "web" and '"--force", "demo"]' in (stubs / "calls").read_text()
    with pytest.raises(HeadlandError, match="is up with --launcher compose"):
        run_stack_command("up", "--launcher", "local")
    assert run_stack_command("status").exit_code == 0
    monkeypatch.setenv("DEAD_CONTAINER", "worker-2")
    assert (result := run_stack_command("status")).exit_code == 1 and "worker-2   died" in result.stdout
    run_stack_command("down")
    assert not Compose(tmp_path / "home").is_up and "--volumes" not in (stubs / "calls").read_text()


def test_a_detector_plugin_needs_a_wheel_for_the_image(stubs, tmp_path, monkeypatch):
    installed = tmp_path / "site/salt_crust-1.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: Salt-Crust\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\nsalt = salt_crust:Salt\n")
    monkeypatch.syspath_prepend(installed.parent)
    with pytest.raises(HeadlandError, match=r"Salt-Crust adds a detector.*pip wheel --no-deps --wheel-dir .*/wheels"):
        run_stack_command("up")
    (tmp_path / "home/wheels").mkdir()
    (tmp_path / "home/wheels/salt_crust-1.0-py3-none-any.whl").touch()
    (tmp_path / "home/scenarios").mkdir()
    (tmp_path / "home/scenarios/salt.yaml").touch()
    run_stack_command("up")
    staged = tmp_path / "home/compose/source"
    assert (staged / "wheels/salt_crust-1.0-py3-none-any.whl").exists() and (staged / "scenarios/salt.yaml").exists()


def test_a_compose_failure_is_reported_in_one_line(stubs, monkeypatch):
    monkeypatch.setenv("FAILING_COMMAND", "up")
    with pytest.raises(HeadlandError, match=r"docker compose up failed \(.*port is already allocated\); see "):
        run_stack_command("up")


def test_launcher_selection(stubs, tmp_path, monkeypatch):
    calls = []
    for launcher in Stack, Compose:
        monkeypatch.setattr(launcher, "up", lambda self, workers, extras: calls.append((type(self), extras)))
    run_stack_command("up")
    run_stack_command("up", "--launcher", "local", "--no-grafana")
    (tmp_path / "home/kafka").mkdir(parents=True)  # data from before Docker was installed
    run_stack_command("up", "--demo")
    expected = [(Compose, {}), (Stack, {"grafana": False}), (Stack, {"demo": True, "grafana": True})]
    assert calls == [(launcher, extras | {"web": True, "watchdog": True}) for launcher, extras in expected]
    monkeypatch.setenv("FAILING_COMMAND", "version")
    assert not is_docker_available()
    (stubs / "docker").unlink()
    assert not is_docker_available()


@pytest.mark.parametrize("is_debian_package", [False, True])
def test_the_local_launcher_configures_the_grafana_on_path(stubs, tmp_path, monkeypatch, is_debian_package):
    plugins = Path("/var/lib/grafana/plugins-bundled") if is_debian_package else stubs.parent / "data/plugins-bundled"
    if not is_debian_package:
        (plugins / "influxdb").mkdir(parents=True)
    (stubs.parent / "conf").mkdir()
    (stubs.parent / "conf/defaults.ini").touch()
    monkeypatch.setenv("GF_AUTH_ANONYMOUS_ORG_ROLE", "Admin")
    stack = Stack(tmp_path / "home", find_free_port(), find_free_port(), find_free_port())
    try:
        stack.start("grafana")
        (status,) = (status for status in stack.get_status() if status.name == "grafana")
    finally:
        stack.down()
    invocation = json.loads(Path(status.log).read_text().splitlines()[0])
    settings = invocation["environment"]
    config_path = stack.home / "grafana/grafana.ini"
    assert invocation["arguments"] == ["server", f"--homepath={stubs.parent}", f"--config={config_path}"]
    assert config_path.read_text() == f"[paths]\nbundled_plugins = `{plugins}`\n"
    assert status.address == "http://{GF_SERVER_HTTP_ADDR}:{GF_SERVER_HTTP_PORT}".format(**settings)
    assert PRIVACY_SETTINGS.items() <= settings.items() and "GF_AUTH_ANONYMOUS_ORG_ROLE" not in settings
    assert settings["GF_SECURITY_ADMIN_PASSWORD"] in ensure_credentials(stack.home).values()
    assert Path(settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()
    assert stack.influx_url in Path(settings["GF_PATHS_PROVISIONING"], "datasources/headland.yaml").read_text()
    with pytest.raises(ProcessLookupError):
        os.kill(status.pid, 0)
