"""Speeds up a first run: spare cores compile the detectors, in reverse order, into the kernel cache."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..pipeline.kernels import ON_COMPILE
lazy from ..detectors.api import compile_detector
lazy from ..detectors.registry import list_detectors

MAX_PROCESSES = 2  # each takes 300 MB, and the two slowest detectors are half of the work


def _start_process(index: int, count: int) -> subprocess.Popen[bytes]:
    """Discard the process's output: the main process meets and reports any compile error itself."""
    command = [sys.executable, "-P", "-m", __name__, str(index), str(count)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextmanager
def compile_in_parallel(on_cache_miss: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Call `on_cache_miss` whenever a kernel has to be compiled, and start the compiler processes the first time."""
    processes: list[subprocess.Popen[bytes]] = []
    count, started = min((os.cpu_count() or 1) - 1, MAX_PROCESSES), threading.Lock()

    def on_compile() -> None:
        on_cache_miss()
        if started.acquire(blocking=False):
            processes.extend(_start_process(index, count) for index in range(count))

    ON_COMPILE.append(on_compile)
    try:
        yield
    finally:
        ON_COMPILE.remove(on_compile)
        for process in processes:
            process.kill()  # numba writes its cache by renaming, so none is left half written
            process.wait()


if __name__ == "__main__":
    process_index, process_count = map(int, sys.argv[1:])
    for detector in list_detectors()[::-1][process_index::process_count]:
        compile_detector(detector)
