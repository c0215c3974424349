"""Runs Kafka, InfluxDB, the workers and the `OPTIONAL_PROCESSES` without Docker, directly or through systemd."""

import json
import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...pipeline.errors import HeadlandError, format_unknown_name
from ..common import (
    DEFAULT_PORTS,
    HEADLAND_COMMAND,
    SCHEDULE_READY,
    WEB_READY,
    ProcessStatus,
    Progress,
    format_address,
    replace_file,
    resolve_home,
)
from ..process import Process, ProcessSpec, lock_file
from .servers import (
    InfluxSettings,
    KafkaProperties,
    choose_port,
    prepare_grafana,
    prepare_influx,
    prepare_kafka,
    require_free_port,
)
from .systemd import SETTINGS_FILE, Unit, save_settings

SERVERS = ("kafka", "influx")
OPTIONAL_PROCESSES = ("grafana", "web", "demo", "schedule", "watchdog")
WORKER_COMMAND = (*HEADLAND_COMMAND, "worker")
DEMO_READY, WATCHDOG_READY = "demo ready", "watchdog ready"
# Not passed to child processes: these are for external servers, and the stack's need no authentication.
_CREDENTIAL_VARIABLE = re.compile(r"HEADLAND_(KAFKA|INFLUX)_(SECURITY|\w+_FILE|USERNAME|PASSWORD|TOKEN)")


class Stack:
    """The processes whose data is in `home`. A port defaults to the one in use, or else to `DEFAULT_PORTS`.

    `kafka_properties` and `influx_settings` override the servers' settings, except that listeners are appended.
    """

    def __init__(
        self,
        home: Path | None,
        kafka_port: int | None = None,
        influx_port: int | None = None,
        grafana_port: int | None = None,
        web_port: int | None = None,
        prefect_port: int | None = None,
        *,
        kafka_properties: KafkaProperties | None = None,
        influx_settings: InfluxSettings | None = None,
        progress: Progress = lambda step: None,
    ) -> None:
        self.home = resolve_home(home)
        self._kafka_properties = kafka_properties or {}
        self._influx_settings = influx_settings or {}
        self._progress = progress
        self._processes: dict[str, Process] = {}
        self._lock_path = self.home / "stack.lock"
        self._ports_path = self.home / "ports.json"
        requested = {"kafka": kafka_port, "influx": influx_port, "grafana": grafana_port, "web": web_port}
        requested |= {"prefect": prefect_port}
        self._requested_web_port, self._has_web = web_port, self._get_process("web").pid_path.exists()
        self._ports = DEFAULT_PORTS | self._read_ports() | {name: port for name, port in requested.items() if port}
        self.kafka_address, self.influx_url = self.addresses["kafka"], self.addresses["influx"]

    @property
    def addresses(self) -> dict[str, str]:
        return {name: format_address(name, port) for name, port in self._ports.items()}

    @property
    def web_url(self) -> str | None:
        """None unless the web application was started."""
        return self.addresses["web"] if self._get_process("web").pid_path.exists() else None

    @property
    def is_up(self) -> bool:
        """With systemd, the stack is up until `down`, even while no process is running."""
        processes = map(self._get_process, (*SERVERS, *self._list_clients()))
        return any(process.pid_path.exists() if self.uses_systemd else process.pid for process in processes)

    @property
    def uses_systemd(self) -> bool:
        return (self.home / SETTINGS_FILE).exists()

    def select_launcher(self, uses_systemd: bool) -> None:
        """Choose how `up` starts processes, from now on. A change requires that the stack is down."""
        if uses_systemd:
            save_settings(self.home)
        else:
            (self.home / SETTINGS_FILE).unlink(missing_ok=True)
        self._processes.clear()

    def up(self, workers: int | None = None, extras: Mapping[str, bool] | None = None) -> None:
        """Start the processes that are not running, and wait until they are ready.

        `workers` defaults to the current count, or 1. `extras` enables or disables each optional process; an
        omitted key keeps the current setting.
        """
        with lock_file(self._lock_path):
            count = (len(self._list_workers()) or 1) if workers is None else workers
            worker_names = [f"worker-{number}" for number in range(1, count + 1)]
            optional = [name for name in OPTIONAL_PROCESSES if (extras or {}).get(name, name in self._list_clients())]
            if "web" in optional and not (self._requested_web_port or self.web_url):
                self._ports["web"] = choose_port(self._ports["web"])
            self._has_web = "web" in optional
            # The first worker fills the kernel cache, so the others do not compile the detectors again.
            self._start_stages(SERVERS, [*worker_names[:1], *optional], worker_names[1:])
            self._stop_processes([name for name in self._list_clients() if name not in (*worker_names, *optional)])

    def down(self) -> None:
        """Stop the workers before the servers, so that they can flush their writes. The data is kept."""
        if self._lock_path.exists():
            with lock_file(self._lock_path):
                self._stop_processes(self._list_clients())
                self._stop_processes(SERVERS)
                self._ports_path.unlink(missing_ok=True)

    def get_status(self) -> list[ProcessStatus]:
        statuses = []
        for name in (*SERVERS, *self._list_clients()):
            process = self._get_process(name)
            address = self.addresses.get("prefect" if name == "schedule" else name)
            statuses.append(ProcessStatus(name, process.get_state(), process.pid, address, str(process.log_path)))
        return statuses

    def start(self, name: str) -> None:
        """Start `kafka`, `influx` or `worker-N`, and wait until it is ready."""
        with lock_file(self._lock_path):
            self._start_stages([name])

    def stop(self, name: str) -> None:
        with lock_file(self._lock_path):
            self._stop_processes([name])

    def spawn(self, name: str) -> int | None:
        """Start `name` directly and without the lock, as its unit does, and return its pid once it is ready."""
        if not (process := Process(self.home, name)).pid:
            process.start(spec := self._prepare_process(name))
            process.wait_until_ready(spec)
        return process.pid

    def restart(self, name: str) -> None:
        """Restart a process that is running or has died."""
        with lock_file(self._lock_path):
            if (process := self._get_process(name)).pid_path.exists():
                process.stop()
                if not self.uses_systemd:  # which restarts it
                    self.spawn(name)

    def kill(self, name: str) -> None:
        """Simulate a crash with SIGKILL."""
        process = self._get_process(name)
        process.send_signal(signal.SIGKILL)
        process.wait_for_exit()

    def _start_stages(self, *stages: Sequence[str]) -> None:
        """Start each stage's processes in parallel, once the previous stage is ready.

        On failure, stop those that this call added. One that had died stays listed, so that `status` reports it.
        """
        self._reserve_ports([name for stage in stages for name in stage if name in self._ports])
        started: list[list[str]] = []
        try:
            for stage in stages:
                specs = {name: self._prepare_process(name) for name in stage if not self._get_process(name).pid}
                started.append([name for name in specs if not self._get_process(name).pid_path.exists()])
                for name, spec in specs.items():
                    self._get_process(name).start(spec)
                for name, spec in specs.items():
                    note = " (after an install it compiles first)" if spec.compiles_kernels else ""
                    self._progress(f"Starting {name}{note}")
                    self._get_process(name).wait_until_ready(spec)
        except BaseException:
            for names in reversed(started):
                self._stop_processes(names)
            raise

    def _stop_processes(self, names: Sequence[str]) -> None:
        processes = [self._get_process(name) for name in names]
        for process in processes:
            process.request_stop()
        for process in processes:
            self._progress(f"Stopping {process.name}")
            process.wait_for_exit()
            process.pid_path.unlink(missing_ok=True)

    def _prepare_process(self, name: str) -> ProcessSpec:
        if name == "kafka":
            return prepare_kafka(self.home, self._ports[name], self._kafka_properties, self._progress)
        if name == "influx":
            return prepare_influx(self.home, self._ports[name], self._influx_settings, self._progress)
        if name == "grafana":
            return prepare_grafana(self.home, self._ports[name], self.influx_url)
        addresses = {"HEADLAND_KAFKA": self.kafka_address, "HEADLAND_INFLUX_URL": self.influx_url}
        inherited = {name: value for name, value in os.environ.items() if not _CREDENTIAL_VARIABLE.fullmatch(name)}
        environment = inherited | addresses | {"HEADLAND_HOME": str(self.home), "PYTHONUNBUFFERED": "1"}
        if self._has_web and not environment.get("HEADLAND_WEB_URL"):  # for the links in alerts
            environment["HEADLAND_WEB_URL"] = self.addresses["web"]
        commands = {
            "web": (["web", f"--port={self._ports['web']}"], WEB_READY),
            "schedule": (["schedule", f"--prefect-port={self._ports['prefect']}"], SCHEDULE_READY),
            "watchdog": (["stack", "watchdog"], WATCHDOG_READY),
            "demo": (["stack", "demo"], DEMO_READY),
        }
        if name not in commands:
            return ProcessSpec(WORKER_COMMAND, environment, "worker ready", compiles_kernels=True)
        arguments, marker = commands[name]
        return ProcessSpec([*HEADLAND_COMMAND, *arguments], environment, marker, compiles_kernels=name == "demo")

    def _reserve_ports(self, servers: Sequence[str]) -> None:
        if self._ports["kafka"] == self._ports["influx"]:
            raise HeadlandError(f"--kafka-port and --influx-port must differ, but both are {self._ports['kafka']}")
        if self.is_up:
            for name, port in self._read_ports().items():
                process = self._get_process("schedule" if name == "prefect" else name)
                if port != self._ports[name] and (name in SERVERS or process.pid):
                    raise HeadlandError(f"the stack is up with {name} on port {port}; run `headland stack down` first")
        for name in servers:
            if not self._get_process(name).pid:
                require_free_port(name, self._ports[name])
        replace_file(self._ports_path, json.dumps(self._ports))

    def _read_ports(self) -> dict[str, int]:
        """Return the ports of the last successful `up`, or nothing after `down`."""
        has_ports = self._ports_path.exists() and any(self.home.glob("pids/*.pid"))
        return json.loads(self._ports_path.read_text()) if has_ports else {}

    def _list_clients(self) -> list[str]:
        """Return the optional processes and workers that were started and not stopped, including those that died."""
        optional = [name for name in OPTIONAL_PROCESSES if self._get_process(name).pid_path.exists()]
        return [*optional, *self._list_workers()]

    def _list_workers(self) -> list[str]:
        names = (path.stem for path in self.home.glob("pids/worker-*.pid"))
        return sorted(names, key=lambda name: (len(name), name))

    def _get_process(self, name: str) -> Process:
        if name not in (*SERVERS, *OPTIONAL_PROCESSES) and not name.startswith("worker-"):
            raise HeadlandError(format_unknown_name("process", name, [*SERVERS, *OPTIONAL_PROCESSES, "worker-1"]))
        dependencies = () if name in (*SERVERS, "watchdog") else SERVERS  # the watchdog reports a server's failure
        process = Unit(self.home, name, dependencies) if self.uses_systemd else Process(self.home, name)
        return self._processes.setdefault(name, process)
