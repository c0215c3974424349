"""Measure the simulator's speed and the reference farm's false findings: `python benchmarks/farm.py [--weather FILE]`.

Times are CPU seconds, each after a short run that loads the kernels. Exits with 3 if a target is missed.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from headland.flows.assess import assess_stream
from headland.flows.drills.forecast import run_forecast_drill
from headland.flows.drills.seasons import SPRING, Seasons, WeatherSource
from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.model.records import FROST_CHECKS, Finding
from headland.pipeline.model.times import DAY_S
from headland.pipeline.results.writer import ResultsWriter
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import Bed, FarmSettings, ForecastSettings
from headland.producers.simulation.farm.world import World
from headland.producers.simulation.prng import derive_keys
lazy from headland.producers.simulation.irrigation.pyfao56_model import build_pyfao56_model

MAY_S, SEASON_DAYS = 1_777_593_600.0, 150


def measure_cpu_s(function: Callable[[], object], repeat_count: int = 1) -> float:
    def measure_once_s() -> float:
        started_s = time.process_time()
        function()
        return time.process_time() - started_s

    return min(measure_once_s() for _ in range(repeat_count))


def report_target(description: str, is_met: bool) -> bool:
    print(f"{'met   ' if is_met else 'MISSED'}  {description}", flush=True)
    return is_met


def benchmark_thirty_springs(weather: Path | None) -> bool:
    springs = Seasons.from_source(WeatherSource(weather, 40.4, -101.7), SPRING, 30)
    settings = ForecastSettings(members=20)
    run_forecast_drill(springs[:1], settings)
    cpu_s = measure_cpu_s(lambda: run_forecast_drill(springs, settings))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    description = f"30 springs of 20 members: {cpu_s:.1f} s and {peak_mb:.0f} MB (under 60 s and 500 MB)"
    return report_target(description, cpu_s < 60 and peak_mb < 500)


def benchmark_one_bed() -> bool:
    """Compare with pyfao56. Headland's time includes weather generation and spin-up; pyfao56's is only `run`."""

    def simulate_season() -> tuple[World, np.ndarray]:
        world = World(FarmSettings(beds=(Bed(name="bed", probe_depths_m=(0.1,)),)), derive_keys(1, "a"), MAY_S, 300.0)
        return world, world.advance(MAY_S + np.arange(0, SEASON_DAYS * DAY_S, 300)).weather

    world, weather = simulate_season()
    days = (weather[name].reshape(SEASON_DAYS, -1).sum(axis=1) for name in ("rain_mm", "reference_et_mm"))
    model = build_pyfao56_model(world.columns[0, 0], *days)
    model.upd = None  # disable the daily canopy cover updates
    headland_s, pyfao56_s = measure_cpu_s(simulate_season, 5), measure_cpu_s(model.run, 3)
    description = (
        f"a bed's {SEASON_DAYS} days: {1000 * headland_s:.0f} ms, against {1000 * pyfao56_s:.0f} ms for pyfao56"
    )
    return report_target(f"{description}: {headland_s / pyfao56_s:.3f} of it (under 0.1)", headland_s < pyfao56_s / 10)


def run_reference_season(seed: int, days: int = 180) -> list[Finding]:
    fields = {"name": "bench", "description": "", "plant": "farm", "start": "2026-04-01", "duration": f"{days}d"}
    simulation = Simulation(Scenario.model_validate(fields | {"seed": seed, "settings": {"layout": "reference"}}))
    with ResultsWriter() as results:
        assess_stream(simulation.stream("bench"), results)
        return [finding for finding in results.list_findings() if finding.check not in FROST_CHECKS]


def benchmark_reference_farm(seed_count: int) -> bool:
    run_reference_season(1, days=3)
    findings: dict[int, list[Finding]] = {}

    def run_seed(seed: int) -> None:
        findings[seed] = run_reference_season(seed)

    times_s = [measure_cpu_s(partial(run_seed, seed)) for seed in range(1, seed_count + 1)]
    description = f"180 days of the reference farm, with radio and detectors: {np.median(times_s):.1f} s (about 3 s)"
    is_fast = report_target(description, bool(np.median(times_s) < 3.3))
    count = sum(map(len, findings.values()))
    has_no_findings = report_target(
        f"findings on its healthy sensors, over {seed_count} seeds: {count} (none)", count == 0
    )
    for seed, seed_findings in findings.items():
        for finding in seed_findings:
            print(f"        seed {seed}, {finding.opened:%d %b}, {finding.sensor}: {finding.message[:80]}")
    return is_fast and has_no_findings


def benchmark_fleet_week() -> None:
    def simulate_week() -> int:
        chunks = Fleet(FarmSettings(count=1000), 1, MAY_S, 300.0).iter_chunks(7 * 288)
        return sum(chunk.to_observations("bench").height for chunk in chunks)

    rate = 1000 * 24 * 7 * 288 / measure_cpu_s(simulate_week)
    print(f"        a week of 1,000 farms: {rate / 1e6:.1f} M readings a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weather", type=Path, help="a record of thirty springs, instead of the seeded climate")
    parser.add_argument("--seeds", type=int, default=10, help="the number of seeds to run the reference farm with")
    arguments = parser.parse_args()
    targets_met = [
        benchmark_thirty_springs(arguments.weather),
        benchmark_one_bed(),
        benchmark_reference_farm(arguments.seeds),
    ]
    benchmark_fleet_week()
    sys.exit(0 if all(targets_met) else 3)
