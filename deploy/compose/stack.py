"""Controls the stack's containers through `docker compose`, and stages the build context of their image."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ...pipeline.errors import HeadlandError
from ..common import DEFAULT_PORTS, ProcessStatus, Progress, State, format_address, resolve_home
from ..credentials import ensure_credentials, get_credentials_path
from ..process import extract_error_line, lock_file

COMPOSE_FILE = Path(__file__).parents[1] / "compose.yaml"
PROBE_TIMEOUT_S = 10
# For each variable that may name a file on the host: the variable for its content, and its path in the containers.
_FILE_VARIABLES = {
    "HEADLAND_ALERTS": ("STACK_ROUTES", "/etc/headland-routes.yaml"),
    "HEADLAND_WEB_SENSORS": ("STACK_WEB_SENSORS", "/etc/headland-sensors.csv"),
}
_DEFAULT_SETTINGS = {f"{name}_port": port for name, port in DEFAULT_PORTS.items()}
_DEFAULT_SETTINGS |= {"workers": 1, "demo": False, "web": True}
_OPTIONAL = ("web", "demo")
PACKAGES = ("dashboards", "deploy", "detectors", "flows", "pipeline", "producers")
USER_DIRECTORIES = ("wheels", "scenarios")  # in the home: detector plugins and nightly scenarios
_DETECTOR_GROUP = "headland.detectors"
_ROOT = Path(__file__).parents[2]


def is_docker_available() -> bool:
    """Return whether the Docker client, its Compose plugin and the engine all respond."""
    try:
        for arguments in (["compose", "version"], ["version"]):
            subprocess.run(["docker", *arguments], capture_output=True, timeout=PROBE_TIMEOUT_S, check=True)
    except OSError, subprocess.SubprocessError:
        return False
    return True


class Compose:
    """The containers of the stack in `home`. A port defaults to the one in use, or else to the standard one."""

    def __init__(self, home: Path | None, progress: Progress = lambda step: None, **ports: int | None) -> None:
        self.home = resolve_home(home)
        self._progress = progress
        self._directory = self.home / "compose"
        self._settings_path = self._directory / "choices.json"  # exists from `up` until `down`
        saved = json.loads(self._settings_path.read_text()) if self.is_up else {}
        requested = {name: port for name, port in ports.items() if port}
        self._settings: dict[str, Any] = _DEFAULT_SETTINGS | saved | requested
        self.addresses = {name: format_address(name, self._settings[f"{name}_port"]) for name in DEFAULT_PORTS}
        self.kafka_address, self.influx_url = self.addresses["kafka"], self.addresses["influx"]
        # A hash of `home`, so that each home has separate containers and volumes that match its credentials.
        self.project = f"headland-{hashlib.blake2b(bytes(self.home), digest_size=3).hexdigest()}"

    @property
    def is_up(self) -> bool:
        """According to the files in `home`. Docker is not queried."""
        return self._settings_path.exists()

    @property
    def web_url(self) -> str | None:
        return self.addresses["web"] if self._settings["web"] else None

    @property
    def was_used(self) -> bool:
        return (self._directory / "started").exists()

    def up(self, workers: int | None = None, extras: Mapping[str, bool] | None = None) -> None:
        """Build the image, and wait until every container is healthy. On failure they are kept, for their logs."""
        with lock_file(self.home / "stack.lock"):
            self._settings |= {name: is_enabled for name, is_enabled in (extras or {}).items() if name in _OPTIONAL}
            self._settings |= {} if workers is None else {"workers": workers}
            ensure_credentials(self.home)
            _stage_source(self._directory / "source", self.home)
            self._progress("Building Headland's image (some minutes on first use, as its detectors are compiled)")
            self._run_compose("build", "provision")
            (self._directory / "started").touch()
            self._settings_path.write_text(json.dumps(self._settings))
            self._progress("Starting the containers, until all are healthy (on first use, downloading their images)")
            # List the services explicitly: some Compose versions fail to wait for a service with no replicas.
            optional = {"worker": self._settings["workers"]} | {name: self._settings[name] for name in _OPTIONAL}
            services = ["grafana", "schedule", *(name for name, count in optional.items() if count)]
            self._run_compose("up", "--detach", "--wait", *services, files=_read_file_variables())
            if disabled := [name for name in optional if name not in services]:
                self._run_compose("rm", "--stop", "--force", *disabled)

    def down(self) -> None:
        """Stop the containers in reverse dependency order. The volumes are kept."""
        if self.is_up:
            with lock_file(self.home / "stack.lock"):
                self._progress("Stopping the containers")
                self._run_compose("down", "--remove-orphans")
                self._settings_path.unlink()

    def get_status(self) -> list[ProcessStatus]:
        lines = self._run_compose("ps", "--all", "--format", "json").splitlines() if self.is_up else []
        containers = {entry["Name"].removeprefix(f"{self.project}-"): entry for entry in map(json.loads, lines)}
        services = [name for name in (*self.addresses, "schedule", "demo") if self._settings.get(name, True)]
        workers = sorted(name for name in containers if name.startswith("worker-"))
        if self.is_up and self._settings["workers"] and not workers:
            workers = ["worker-1"]  # so that it is reported as stopped
        statuses = []
        for name in (*services, *workers):
            container = name if name in workers else f"{name}-1"
            state, log = _to_state(containers.get(container)), f"`docker logs {self.project}-{container}`"
            statuses.append(ProcessStatus(name, state, None, self.addresses.get(name), log))
        return statuses

    def _run_compose(self, *arguments: str, files: Mapping[str, str] | None = None) -> str:
        if not shutil.which("docker"):
            raise HeadlandError("docker not found on PATH; install it, or use --launcher local")
        settings = {name: value for name, value in self._settings.items() if name not in _OPTIONAL}
        variables = {f"STACK_{name.upper()}": str(value) for name, value in settings.items()}
        variables |= {"STACK_SOURCE": str(self._directory / "source")}
        variables |= {"HEADLAND_WEB_URL": os.environ.get("HEADLAND_WEB_URL") or self.web_url or ""}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STACK_")}
        command = ["docker", "compose", "--project-name", self.project, "--file", COMPOSE_FILE]
        command += ["--env-file", get_credentials_path(self.home), "--profile", "demo", *arguments]
        environment = {**inherited, **variables, **(files or {})}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        if result.returncode:
            log, cause = self._directory / "failure.log", extract_error_line(result.stderr)
            log.write_text(result.stdout + result.stderr)
            raise HeadlandError(f"docker compose {arguments[0]} failed ({cause}); see {log}")
        return result.stdout


def _to_state(container: Mapping[str, str] | None) -> State:
    if container is None:
        return "stopped"
    return "running" if container["State"] == "running" and container.get("Health") != "unhealthy" else "died"


def _read_file_variables() -> dict[str, str]:
    """Return variables that pass the content of the files in `_FILE_VARIABLES` to the containers."""
    variables = {}
    for name, (content_name, container_path) in _FILE_VARIABLES.items():
        if (value := os.environ.get(name)) and "://" not in value:
            try:
                variables |= {name: container_path, content_name: Path(value).expanduser().read_text("utf-8-sig")}
            except UnicodeDecodeError:
                raise HeadlandError(f"{name}: {value} is not UTF-8 text") from None
    return variables


def _stage_source(directory: Path, home: Path) -> None:
    """Fill `directory` with this code, pins of its installed direct dependencies, and the `USER_DIRECTORIES`.

    The files come from the installed package, since a wheel install has no checkout.
    """
    _require_plugin_wheels(home / "wheels")
    shutil.rmtree(directory, ignore_errors=True)
    for name in USER_DIRECTORIES:
        if (home / name).is_dir():
            shutil.copytree(home / name, directory / name)
    for name in PACKAGES:
        shutil.copytree(_ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    requirements = [requirement for requirement in metadata.requires("headland") or () if "extra ==" not in requirement]
    names = (re.split(r"[^\w.-]", requirement)[0] for requirement in requirements)
    (directory / "constraints.txt").write_text("".join(f"{name}=={metadata.version(name)}\n" for name in names))
    project = [
        "[project]",
        'name = "headland"',
        f'version = "{metadata.version("headland")}"',
        f"dependencies = {json.dumps(requirements)}",
        'scripts.headland = "headland.flows.cli:main"',
        "[tool.setuptools.package-dir]",
        *(f'"headland.{name}" = "{name}"' for name in PACKAGES),
        "[tool.setuptools.package-data]",
        '"*" = ["*"]',
    ]
    (directory / "pyproject.toml").write_text("\n".join(project) + "\n")


def _require_plugin_wheels(wheels: Path) -> None:
    """Raise unless each installed detector plugin has a wheel, or the live workers would silently run without it."""
    wheel_names = {_normalize_name(wheel.name.split("-")[0]) for wheel in wheels.glob("*.whl")}
    for entry_point in metadata.entry_points(group=_DETECTOR_GROUP):
        if entry_point.dist and _normalize_name(entry_point.dist.name) not in {"headland", *wheel_names}:
            raise HeadlandError(
                f"{entry_point.dist.name} adds a detector, which the containers also need; "
                f"run `pip wheel --no-deps --wheel-dir {wheels} PATH`, with the path of that package"
            )


def _normalize_name(package: str) -> str:
    return re.sub(r"[-_.]+", "_", package).lower()
