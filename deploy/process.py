"""Daemon processes, tracked by locked pid files."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..pipeline.errors import HeadlandError
from .common import State

START_TIMEOUT_S = 180.0
COMPILE_TIMEOUT_S = 1800.0  # allows for a slow machine under load
STOP_TIMEOUT_S = 60.0
MAX_LOG_BYTES = 10 * 10**6
_PREVIOUS_LOG_SUFFIX = ".previous.log"
_POLL_INTERVAL_S = 0.05
_ERROR_LINE = re.compile(r"^(headland|run|Caused by|[\w.]*(Error|Exception)): |^Error ")


@dataclass(frozen=True)
class ProcessSpec:
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    ready_log_marker: str  # appears in its log once it is ready
    compiles_kernels: bool = False  # if so, the first start takes minutes


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Block until this process holds an exclusive `flock` on `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def extract_error_line(output: str) -> str:
    """Return the last line of `output` that looks like an error, or else its last line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return ([line for line in lines if _ERROR_LINE.search(line)] or lines or ["no output"])[-1][:300]


def rotate_large_logs(home: Path) -> None:
    """Copy and truncate each log above MAX_LOG_BYTES, since its writer keeps it open. Prefect has its own home."""
    for path in (*home.glob("logs/*.log"), *home.glob("prefect/logs/*.log")):
        with suppress(OSError):  # a starting process renamed it, or the disk is full
            if not path.name.endswith(_PREVIOUS_LOG_SUFFIX) and path.stat().st_size > MAX_LOG_BYTES:
                try:
                    shutil.copyfile(path, path.with_suffix(_PREVIOUS_LOG_SUFFIX))
                finally:
                    os.truncate(path, 0)


class Process:
    """The child inherits a lock on its pid file, which the kernel releases when it exits.

    A stale pid from a crash or a reboot is therefore ignored, and a process that reuses it is never signalled.
    """

    def __init__(self, home: Path, name: str) -> None:
        self.name = name
        self.log_path = home / "logs" / f"{name}.log"
        self.pid_path = home / "pids" / f"{name}.pid"
        self._home = home
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """None if the process is not running."""
        with suppress(FileNotFoundError), self.pid_path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def get_state(self) -> State:
        return "running" if self.pid else "died" if self.pid_path.exists() else "stopped"

    def start(self, spec: ProcessSpec) -> None:
        self.log_path.parent.mkdir(exist_ok=True)
        self.pid_path.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            self.log_path.replace(self.log_path.with_suffix(_PREVIOUS_LOG_SUFFIX))
        with self.pid_path.open("w") as pid_file, self.log_path.open("a") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                spec.command,
                env=spec.environment,
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(self._child.pid))

    def wait_until_ready(self, spec: ProcessSpec) -> None:
        self.wait_for_log_line(spec.ready_log_marker, COMPILE_TIMEOUT_S if spec.compiles_kernels else START_TIMEOUT_S)

    def wait_for_log_line(self, ready_log_marker: str, timeout_s: float = START_TIMEOUT_S) -> None:
        deadline = time.monotonic() + timeout_s
        while True:
            is_running = self.pid is not None
            output = self.log_path.read_text(errors="replace")
            if not is_running:
                cause = extract_error_line(output)
                raise HeadlandError(f"{self.name} exited during startup ({cause}); see {self.log_path}")
            if ready_log_marker in output:
                return
            if time.monotonic() > deadline:
                raise HeadlandError(f"{self.name} startup timed out after {timeout_s:.0f} s; see {self.log_path}")
            time.sleep(_POLL_INTERVAL_S)

    def send_signal(self, signal_number: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal_number)

    def request_stop(self) -> None:
        self.send_signal(signal.SIGTERM)

    def stop(self) -> None:
        self.send_signal(signal.SIGTERM)
        self.wait_for_exit()

    def wait_for_exit(self) -> None:
        """Wait for the process to exit, sending SIGKILL after `STOP_TIMEOUT_S`."""
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while self.pid:
            if time.monotonic() > deadline:
                self.send_signal(signal.SIGKILL)
            time.sleep(_POLL_INTERVAL_S)
        if self._child:
            self._child.wait()
