"""The watchdog's checks. Each returns its current problems, as an alert's body by its title."""

import logging
import shutil
import subprocess
import time
from collections import Counter, deque
from pathlib import Path

from ...deploy.common import HEADLAND_COMMAND
from ...deploy.local.stack import SERVERS, Stack
from ...deploy.process import extract_error_line
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.influx.client import Influx
from ...pipeline.model.times import DAY_S, HOUR_S

LOW_FRACTION, MAX_LOW_BYTES = 0.1, 5 * 10**9
FULL_BYTES = 10 * 10**6  # one segment of InfluxDB's write-ahead log
HYSTERESIS_RATIO = 1.5
PID_SAMPLE_COUNT = 60
BACKUP_INTERVAL_S, BACKUP_RETRY_S = DAY_S, HOUR_S
DISK_LOW, DISK_FULL, BACKUP_FAILED = "Disk almost full", "Disk full", "Backup failed"

log = logging.getLogger(__name__)

type Problems = dict[str, str]


class DiskCheck:
    """Also restarts the servers after a full disk: Kafka halts, and InfluxDB fails every write until it restarts."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._influx = stack, Influx(Services(influx_url=stack.influx_url))
        self._problems: Problems = {}
        self._pending_restarts: list[str] = []

    def find_problems(self) -> Problems:
        usage, home = shutil.disk_usage(self._stack.home), self._stack.home
        limits = {DISK_LOW: min(LOW_FRACTION * usage.total, MAX_LOW_BYTES), DISK_FULL: FULL_BYTES}
        limits |= {title: HYSTERESIS_RATIO * limits[title] for title in self._problems}
        effects = {
            DISK_LOW: "Once it is full, no farm is monitored.",
            DISK_FULL: "Readings cannot be stored, so expect no frost alerts until you free some space.",
        }
        summary = f"{usage.free / 1e6:,.0f} MB of {usage.total / 1e6:,.0f} MB are free for {home}."
        was_full = DISK_FULL in self._problems
        self._problems = {title: f"{summary} {effects[title]}" for title in limits if usage.free < limits[title]}
        if DISK_FULL not in self._problems:
            self._restart_processes(was_full)
        return self._problems

    def _restart_processes(self, was_full: bool) -> None:
        # The disk may also have been full only between two checks.
        if not self._pending_restarts and (was_full or self._has_failed_wal()):
            others = [status.name for status in self._stack.get_status() if status.state == "died"]
            self._pending_restarts = sorted({"influx", *others}, key=lambda name: (name not in SERVERS, name))
        while self._pending_restarts:
            log.warning("restarting %s after a full disk", self._pending_restarts[0])
            Stack(self._stack.home).restart(self._pending_restarts[0])  # reads the current ports
            del self._pending_restarts[0]

    def _has_failed_wal(self) -> bool:
        try:
            (shards,) = self._influx.query(["SHOW STATS FOR 'tsm1_wal'"])
        except HeadlandError:
            return False
        return not shards.is_empty() and bool(shards["writeErr"].sum())


class ProcessCheck:
    """A process is failing if no pid of it lasted for a third of the samples, so a single restart is not reported."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._pids: dict[str, deque[int | None]] = {}

    def find_problems(self) -> Problems:
        statuses = [status for status in self._stack.get_status() if status.state != "stopped"]
        self._pids = {status.name: self._pids.get(status.name, deque(maxlen=PID_SAMPLE_COUNT)) for status in statuses}
        problems = {}
        for status in statuses:
            (pids := self._pids[status.name]).append(status.pid)
            longest_count = max(Counter(filter(None, pids)).values(), default=0)
            if len(pids) == PID_SAMPLE_COUNT and longest_count < PID_SAMPLE_COUNT / 3:
                problems[f"Process {status.name} is failing"] = f"It has died, or keeps restarting. See {status.log}."
        return problems


class BackupCheck:
    """Runs `headland backup` in a child process, so that the other checks continue."""

    def __init__(self, home: Path, directory: Path, keep_count: int) -> None:
        self._directory = directory
        self._command = [*HEADLAND_COMMAND, "backup", f"--home={home}", f"--keep={keep_count}", "--", directory]
        self._child: subprocess.Popen[str] | None = None
        self._next_attempt_s, self._error = 0.0, ""

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def find_problems(self) -> Problems:
        if self._child and self._child.poll() is not None:
            self._error = extract_error_line(self._child.communicate()[1]) if self._child.returncode else ""
            self._child = None
        elif not self.is_running and time.time() >= self._next_attempt_s and self._is_due():
            self._next_attempt_s = time.time() + BACKUP_RETRY_S
            if self._directory.is_dir():
                self._child = subprocess.Popen(self._command, stderr=subprocess.PIPE, text=True)
            else:  # `backup` would create a file of that name, perhaps where a disk should be mounted
                self._error = f"HEADLAND_BACKUP_DIRECTORY={self._directory} is not a directory"
        return {BACKUP_FAILED: f"{self._error}. It is retried every hour."} if self._error else {}

    def _is_due(self) -> bool:
        times_s = (path.stat().st_mtime for path in self._directory.glob("headland-*.tar.zst"))
        return bool(self._error) or time.time() - max(times_s, default=0) >= BACKUP_INTERVAL_S
