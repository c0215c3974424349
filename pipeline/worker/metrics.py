"""The counters behind the `worker_health` measurement."""

import os
import socket
import time
from collections import defaultdict

from ..influx.records import HealthRecord

REPORT_INTERVAL_S = 10.0


def get_worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


class WorkerMetrics:
    def __init__(self) -> None:
        self._totals = defaultdict[str, float](float)
        self._reset()

    def _reset(self) -> None:
        self._start_s, self.write_s = time.monotonic(), 0.0
        self.reading_count = self.dead_letter_count = 0

    @property
    def is_due(self) -> bool:
        """The first report is due at once, so that the web application shows a new worker as running."""
        return not self._totals or time.monotonic() - self._start_s >= REPORT_INTERVAL_S

    def collect(self, lag: int, farm_count: int, rejected_write_count: int) -> HealthRecord:
        """Return the metrics since the previous call, and their totals. Reset the counters."""
        readings_per_s = self.reading_count / (time.monotonic() - self._start_s)
        values = {"lag": lag, "farms": farm_count, "readings_per_s": readings_per_s, "write_s": self.write_s}
        values |= {"dead_letters": self.dead_letter_count, "refused_writes": rejected_write_count}
        increments = {name: values[name] for name in ("write_s", "dead_letters", "refused_writes")}
        for name, increment in (increments | {"readings": self.reading_count}).items():
            self._totals[f"{name}_total"] += increment
        self._reset()
        return HealthRecord(get_worker_name(), values | self._totals, round(time.time() * 1000))
