"""Time the frost detector alone on a simulated year of eight farms, in CPU-seconds.

python benchmarks/frost.py
"""

import time

import polars as pl

from headland.detectors.api import Batch
from headland.detectors.checks.frost import Frost
from headland.detectors.engine import Engine
from headland.flows.drills.frost import simulate_year

FARM_HOURS, REPEAT_COUNT = 8 * 365 * 24, 3


def measure_scan_s(stream: list, interval_min: int) -> float:
    """Return the CPU time that the detector's kernel takes on `stream`, thinned to `interval_min`."""
    durations_s = []

    class TimedFrost(Frost):
        @classmethod
        def scan(cls, batch: Batch) -> None:
            start_s = time.thread_time()
            super().scan(batch)
            durations_s.append(time.thread_time() - start_s)

    engine = Engine([TimedFrost()])
    for item in stream:
        if isinstance(item, pl.DataFrame):
            engine.assess(item.filter(pl.col("time").dt.minute() % interval_min < 10))
        else:
            engine.apply(item)
    return sum(durations_s)


def main() -> None:
    stream = list(simulate_year(seed=1))
    for interval_min in (10, 60):
        best_s = min(measure_scan_s(stream, interval_min) for _ in range(REPEAT_COUNT))
        print(f"every {interval_min} min: {1e6 * best_s / FARM_HOURS:.2f} µs per farm and hour")


if __name__ == "__main__":
    main()
