"""Measure the station check's share of the engine's CPU time: `python benchmarks/station.py`."""

import time

import polars as pl

from headland.detectors.engine import Engine
from headland.detectors.registry import list_detectors
from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.model.records import LIVE


def measure_ns_per_reading(stream: list, has_station_check: bool) -> float:
    """Return the engine's CPU time for `stream`, which holds notices and batches."""
    engine = Engine([detector for detector in list_detectors() if has_station_check or detector.name != "station"])
    batches = [item for item in stream if isinstance(item, pl.DataFrame)]
    for item in stream:
        if not isinstance(item, pl.DataFrame):
            engine.apply(item)
    started_s = time.process_time()
    for batch in batches:
        engine.assess(batch)
    return 1e9 * (time.process_time() - started_s) / sum(batch.height for batch in batches)


def main() -> None:
    for label, tick, settings in (("default", "5m", {}), ("default", "1h", {}), ("no station", "5m", {"station": []})):
        fields = {"name": "cost", "description": "", "plant": "farm", "start": "2026-05-01", "duration": "20d"}
        scenario = Scenario.model_validate(fields | {"tick": tick, "settings": {"count": 10} | settings})
        stream = list(Simulation(scenario).stream(LIVE))
        # The minimum excludes the first run, which loads the kernels.
        costs = [min(measure_ns_per_reading(stream, flag) for _ in range(4)) for flag in (True, False)]
        print(f"{label} farms, every {tick}: {costs[0]:.0f} ns a reading with the check, and {costs[1]:.0f} without")


if __name__ == "__main__":
    main()
