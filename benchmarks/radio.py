"""Measure the radio simulation's CPU cost and the findings that a lossy link adds, on a fault-free reference farm.

python benchmarks/radio.py [SEEDS]
"""

import sys
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from statistics import median

import polars as pl

from headland.detectors.engine import Engine
from headland.flows.assess import build_catalog_notices
from headland.pipeline.catalog import Catalog
from headland.pipeline.model.records import FROST_CHECKS, LIVE, Finding, Quality
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import FarmSettings
from headland.producers.simulation.radio.network import Network
from headland.producers.simulation.radio.settings import RadioSettings

START_S, TICK_S, TICK_COUNT = datetime(2026, 4, 1, tzinfo=UTC).timestamp(), 300.0, 180 * 288
LOSSY_RADIO = RadioSettings.model_validate({"loss": 0.2, "lost_acks": 0.1, "duplicates": 0.05, "delay": "30s"})


def assess_batches(catalog: Catalog, batches: Iterable[pl.DataFrame]) -> tuple[list[Finding], int]:
    """Return the sensor fault findings and the number of unassessed readings."""
    engine, findings, unassessed = Engine(), {}, 0
    for notice in build_catalog_notices(catalog):
        engine.apply(notice)
    for assessment in map(engine.assess, batches):
        findings |= {finding.id: finding for finding in assessment.findings if finding.check not in FROST_CHECKS}
        unassessed += int((assessment.readings["quality"] == Quality.UNASSESSED).sum())
    return list(findings.values()), unassessed


def main(seed_count: int) -> None:
    cpu_times_s = []
    for seed in range(1, seed_count + 1):
        fleet = Fleet(FarmSettings(layout="reference"), seed, START_S, TICK_S)
        chunks = list(fleet.iter_chunks(TICK_COUNT))
        started_s = time.process_time()
        network = Network(LOSSY_RADIO, fleet.catalog, seed, START_S, TICK_S)
        received = [*(network.send_readings(chunk.readings, LIVE) for chunk in chunks), network.finish(LIVE)]
        cpu_times_s.append(time.process_time() - started_s)
        wired, _ = assess_batches(fleet.catalog, (chunk.to_observations(LIVE) for chunk in chunks))
        lossy, unassessed = assess_batches(fleet.catalog, received)
        print(f"seed {seed}: {len(wired)} findings with no radio, {len(lossy)} with it, {unassessed} unassessed")
        for finding in lossy:
            print(f"  {finding.opened:%d %b} {finding.check} on {finding.sensor}: {finding.message[:80]}")
    print(f"The radio takes {median(cpu_times_s):.2f} CPU-seconds for {sum(map(len, received)):,} readings")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
