"""Time `headland clean` on a 20-sensor station at 15 minutes, and SaQC's three basic checks on the same file.

    python benchmarks/clean.py [--years 10] [--scale 10] [--peer-python build/peers/bin/python]

Each figure is for a whole process with warm caches: it reads the CSV file and writes the cleaned table. `--scale`
repeats the run with that many times the years; 0 skips it. The limits are 10 s and 1 GB, at most 1.1 times as long per
reading at scale, and five times SaQC's speed.
"""

import argparse
import resource
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from harness import HEADLAND, measure_command

from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.catalog import to_standard_unit, write_catalog
from headland.pipeline.model.units import get_conversion
from headland.pipeline.notices import FarmCatalog

SEED, SENSOR_COUNT, SIMULATED_YEARS = 20_271, 20, 4
START = datetime(1940, 1, 1, tzinfo=UTC)
RUNS = {
    "csv": "--out cleaned.csv",
    "parquet": "--out cleaned.parquet",
    "xlsx": "--out cleaned.xlsx",
    "csv, filled and corrected": "--out cleaned.csv --fill-gaps 6h --correct",
}


def simulate_station(directory: Path) -> pl.DataFrame:
    """Write `sensors.csv`, and return one leap-year cycle of readings with 0.1 % missing and 0.01 % out of range."""
    fields = {"name": "bench", "description": "", "plant": "farm", "seed": SEED, "start": START.isoformat()}
    fields |= {"duration": f"{SIMULATED_YEARS * 365 + 1}d", "tick": "15min"}
    items = list(Simulation(Scenario.model_validate(fields)).stream("bench"))
    sensors = next(item for item in items if isinstance(item, FarmCatalog)).sensors[-SENSOR_COUNT:]
    readings = pl.concat(item for item in items if isinstance(item, pl.DataFrame))
    table, rng = readings.pivot("sensor", index="time", values="value"), np.random.default_rng(SEED)
    columns = []
    for sensor in sensors:
        scale, zero = get_conversion(sensor.quantity, sensor.unit)
        draws, values = rng.random(table.height), ((table[sensor.name].to_numpy() - zero) * scale).round(4)
        values = np.select([draws < 1e-4, draws < 1e-3], [6553.5, np.nan], values)
        columns.append(pl.Series(sensor.name, values, nan_to_null=True))
    write_catalog({"station": list(map(to_standard_unit, sensors))}, directory / "sensors.csv")
    return table.select(pl.col("time").dt.replace_time_zone(None), *columns)


def write_logger_file(table: pl.DataFrame, years: int, path: Path) -> int:
    """Repeat `table` to cover `years`, and return the number of readings."""
    reading_count, end = 0, datetime(START.year + years, 1, 1)
    with path.open("wb") as file:
        for offset in range(0, years, SIMULATED_YEARS):
            part = table.with_columns(pl.col("time").dt.offset_by(f"{offset}y")).filter(pl.col("time") < end)
            part.write_csv(file, include_header=offset == 0, datetime_format="%Y-%m-%d %H:%M")
            reading_count += sum(part.drop("time").count().row(0))
    return reading_count


def time_command(label: str, command: list[str], directory: Path) -> tuple[float, float]:
    """Print the command's times and peak memory, and return its wall and CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = measure_command(command, cwd=directory)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label:36}{result.wall_s:7.1f} s {cpu_s:7.1f} CPU-s {result.peak_mb:7.0f} MB", flush=True)
    return result.wall_s, cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--peer-python", type=Path, default=Path("build/peers/bin/python"))
    args = parser.parse_args()
    command = [*HEADLAND, "clean", "logger.csv", "--sensors", "sensors.csv", "--timezone", "UTC"]
    with tempfile.TemporaryDirectory() as name:
        table = simulate_station(directory := Path(name))
        write_logger_file(table, 1, directory / "logger.csv")
        measure_command([*command, *RUNS["csv"].split()], cwd=directory)  # compiles the kernels
        print(f"{write_logger_file(table, args.years, directory / 'logger.csv'):,} readings")
        times = {label: time_command(label, [*command, *RUNS[label].split()], directory) for label in RUNS}
        peer = [str(args.peer_python.absolute()), str(Path(__file__).with_name("qc_peers.py").absolute()), "clean"]
        if args.peer_python.exists():
            ratios = np.divide(time_command("SaQC", [*peer, "logger.csv", "sensors.csv"], directory), times["csv"])
            print("SaQC takes {:.1f} times as long, and {:.1f} times the CPU".format(*ratios))
        else:
            print(f"SaQC was not timed: {args.peer_python} does not exist", file=sys.stderr)
        if args.scale:
            print(f"{write_logger_file(table, args.scale * args.years, directory / 'logger.csv'):,} readings")
            ratios = np.divide(time_command("csv", [*command, *RUNS["csv"].split()], directory), times["csv"])
            print(
                f"{args.scale} times the input takes {ratios[0]:.1f} times as long, and {ratios[1]:.1f} times the CPU"
            )


if __name__ == "__main__":
    main()
