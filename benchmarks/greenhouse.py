"""Compare the greenhouse loop's speed with an equivalent loop in homeostat, both compiled and warm.

Each is a PID, a valve with stiction, dead time, a lagged noisy transmitter and a random disturbance, with a change of
setpoint and a drift, stepped each second and recorded at every step.

    python benchmarks/greenhouse.py
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from statistics import median

from homeostat.scenario.loader import prepare

from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation

REPEAT_COUNT = 7
MIN_SPEED_RATIO = 2.0
DAYS = (1, 10)  # the longer run amortizes the setup cost


def build_headland_loop(days: int) -> Callable[[], int]:
    scenario = Scenario.model_validate(
        {"name": "bench", "description": "", "plant": "greenhouse", "start": "2026-02-01"}
        | {"duration": f"{days}d", "tick": "1s"}
        | {"inputs": {"outside": {"wander": {"std": 3, "over": "2h"}}, "setpoint": [{"at": "6h", "value": 20}]}}
        | {
            "faults": [
                {"at": "0s", "kind": "stiction", "size": 3},
                {"at": "12h", "kind": "drift", "sensor": "temperature", "size": 0.2},
            ]
        }
    )
    return lambda: len(Simulation(scenario).signals["greenhouse"]["temperature"])


def build_homeostat_loop(days: int, record_every_s: int) -> Callable[[], int]:
    unit = {"id": "TIC-101", "template": "temperature_loop", "sp": 80, "Td": 60, "fs": 3, "fd": 1.5}
    disturbance = {"kind": "ou", "mean": 25, "std": 3, "tau": "2h"}
    prepared = prepare(
        {"seed": 1, "duration": f"{days}d", "dt": "1s", "library": "process@1", "units": [unit], "init": "none"}
        | {"exogenous": [{"target": "TIC-101.feed_temp", "unit": "degC", "source": disturbance}]}
        | {"output": {"every": f"{record_every_s}s"}}
        | {
            "interventions": [
                {"at": "6h", "target": "TIC-101.sp", "value": 82},
                {"at": "12h", "target": "TIC-101", "fault": "sensor_drift", "magnitude": 2},
            ]
        }
    )
    return lambda: len(prepared.run().observed) * record_every_s


def measure_step_rates(loops: list[Callable[[], int]]) -> list[float]:
    """Return each loop's median steps per CPU-second, over interleaved runs after one warm-up run that compiles."""
    rates: list[list[float]] = [[] for _ in loops]
    for _ in range(1 + REPEAT_COUNT):
        for loop, loop_rates in zip(loops, rates, strict=True):
            started_s = time.process_time()
            loop_rates.append(loop() / (time.process_time() - started_s))
    return [median(loop_rates[1:]) for loop_rates in rates]


def main() -> int:
    print(f"Million steps a CPU-second, the median of {REPEAT_COUNT}; homeostat {version('homeostat')}")
    print("days  Headland  homeostat  ratio  homeostat recording once a minute")
    ratios = []
    for days in DAYS:
        loops = [build_headland_loop(days), build_homeostat_loop(days, 1), build_homeostat_loop(days, 60)]
        rate, peer_rate, sparse_rate = measure_step_rates(loops)
        ratios.append(rate / peer_rate)
        print(f"{days:4}  {rate / 1e6:8.2f}  {peer_rate / 1e6:9.2f}  {ratios[-1]:5.1f}  {sparse_rate / 1e6:.2f}")
    return 0 if min(ratios) >= MIN_SPEED_RATIO else 3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="homeostat-") as cache:
        os.environ |= {"HOMEOSTAT_COMPILED_STEP": "1", "HOMEOSTAT_CACHE": cache}  # fail rather than run uncompiled
        sys.exit(main())
