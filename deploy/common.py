"""The addresses, status types and file helpers that both launchers use."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

HEADLAND_COMMAND = (sys.executable, "-P", "-m", "headland.flows.cli")
LOOPBACK = "127.0.0.1"
DEFAULT_PORTS = {"kafka": 9092, "influx": 8086, "grafana": 3000, "web": 8470, "prefect": 4200}
WEB_READY = "web ready"  # in the log of `headland web`
SCHEDULE_READY = "Running the drills"  # in the log of `headland schedule`
DEMO_RUN_PREFIX = "demo-"

type Progress = Callable[[str], object]  # called with a description as each slow step starts
type State = Literal["running", "stopped", "died"]


@dataclass(frozen=True)
class ProcessStatus:
    name: str  # kafka, influx, grafana, web, demo, schedule, watchdog, worker-1, worker-2, ...
    state: State
    pid: int | None
    address: str | None
    log: str


def resolve_home(home: Path | None = None) -> Path:
    """Return the absolute path of `home`, which defaults to HEADLAND_HOME or else the user's data directory."""
    user_data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(home or os.environ.get("HEADLAND_HOME") or user_data / "headland").expanduser().absolute()


def format_address(server: str, port: int) -> str:
    """Return `host:port` for Kafka, and a URL for any other server."""
    return f"{'' if server == 'kafka' else 'http://'}{LOOPBACK}:{port}"


def replace_file(path: Path, text: str, mode: int = 0o666) -> None:
    """Atomically replace `path` with a new file that holds `text` and has permissions `mode`, less the umask."""
    partial = path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        file.write(text)
    partial.replace(path)
