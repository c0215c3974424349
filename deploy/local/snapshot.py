"""A point-in-time view of the files of Kafka and InfluxDB, taken while they run.

Both servers are paused while their files are opened. The result is what `kill -9` would leave at that instant, from
which the servers and the workers recover without loss.
"""

import io
import os
import re
import resource
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...pipeline.errors import HeadlandError
from ..process import Process, lock_file

# Kafka first, so that InfluxDB has everything that the committed offsets cover. Each keeps its data under its name.
SERVER_NAMES = ("kafka", "influx")
PAUSE_TIMEOUT_S = 3.0  # below the broker's session timeout
# Kafka rebuilds a missing index, and InfluxDB deletes the files of an unfinished compaction.
_REBUILT_FILE = re.compile(r"\.(index|timeindex|tmp)\b")
_APPEND_ONLY_FILE = re.compile(r"\.(log|wal|tsm)\b")
# Resumes the servers when its input closes, which also happens if this process is killed.
_RESUME_SCRIPT = 'read -r _; kill -CONT "$@"'


class FileSnapshot(NamedTuple):
    path: Path
    status: os.stat_result
    content: BinaryIO  # its first `status.st_size` bytes


@contextmanager
def open_server_snapshot(home: Path) -> Iterator[list[FileSnapshot]]:
    """An open descriptor keeps an append-only file readable after its server deletes it. Other files are small."""
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_open_files, 2**16), max_open_files))
    with ExitStack() as open_files:
        snapshots = []
        pids = (pid for name in SERVER_NAMES if (pid := Process(home, name).pid))
        with lock_file(home / "stack.lock"), pause_processes(list(pids)):
            paths = (path for name in SERVER_NAMES for path in list_files(home / name))
            for path in (path for path in paths if not _REBUILT_FILE.search(path.name)):
                if _APPEND_ONLY_FILE.search(path.name):
                    snapshots.append(FileSnapshot(path, path.stat(), open_files.enter_context(path.open("rb"))))
                else:
                    snapshots.append(FileSnapshot(path, path.stat(), io.BytesIO(path.read_bytes())))
        yield snapshots


def list_files(directory: Path) -> list[Path]:
    """Follow symbolic links, by which data may be on another disk. An unreadable directory is an error."""

    def raise_error(error: OSError) -> None:
        raise error

    walk = directory.walk(on_error=raise_error, follow_symlinks=True) if directory.is_dir() else ()
    return [parent / name for parent, _, names in walk for name in sorted(names) if (parent / name).is_file()]


@contextmanager
def pause_processes(pids: Sequence[int]) -> Iterator[None]:
    command = ["sh", "-c", _RESUME_SCRIPT, "sh", *map(str, pids)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True):
        deadline_s = time.monotonic() + PAUSE_TIMEOUT_S
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
            while not _is_paused(pid):
                if time.monotonic() > deadline_s:
                    raise HeadlandError(f"process {pid} did not pause within {PAUSE_TIMEOUT_S:.0f} s; try again")
                time.sleep(0.001)
        yield


def _is_paused(pid: int) -> bool:
    """On Linux, each thread stops by itself, after any system call that is in progress."""
    try:
        states = [path.read_text().rpartition(") ")[2][0] for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    except FileNotFoundError, ProcessLookupError:  # a thread has just exited
        return False
    return all(state in "TZX" for state in states)
