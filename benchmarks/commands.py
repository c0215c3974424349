"""Time each command and the Python API end to end, and print the table of docs/reference/performance.md.

python benchmarks/commands.py                  # every row, on an idle machine
python benchmarks/commands.py replay export    # the rows whose labels have these prefixes
"""

import argparse
import asyncio
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

from command_inputs import START, UPLINK_COUNT, UPLINKS_TOPIC, WeatherStub, make_files, send_uplinks
from harness import HEADLAND, Measurement, NullSink, create_services, has_caught_up, measure_command, spawn_worker

from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack
from headland.pipeline.config import Services
from headland.pipeline.kafka.backlog import measure_lag

SIZES = (1, 100)
REPEAT_BELOW_S, REPEAT_COUNT = 3.0, 3  # a warm run shorter than REPEAT_BELOW_S is repeated, and the median is reported
LOGGER_ARGUMENTS = "logger.csv --sensors years/sensors.csv --timezone UTC"
PUBLISH = "run farms.yaml --kafka --run timed"
STACK_OPTIONS = "--launcher local --home {out}"
PUSH = "catalog push farms/sensors.csv"
PYTHON_SOURCES = {
    "assess": "import polars as pl; from pathlib import Path; from headland.flows.assess import assess;"
    "from headland.producers.files.parse.catalog import read_sensors;"
    "catalog = read_sensors(Path('farms/sensors.csv')).by_farm;"
    "assess(pl.read_parquet('farms/readings.parquet'), catalog)",
    "replay": "from pathlib import Path; from headland.flows.replay import replay;"
    "from headland.producers.files.recording import Recording;"
    "replay(Recording([Path('farms/readings.parquet')], Path('farms/sensors.csv')), Path('{out}'))",
    "diagnose": "from headland.flows import diagnose; diagnose('farms.yaml')",
}


@dataclass(frozen=True)
class Case:
    label: str
    command: str  # the arguments of `headland`, or Python source; {out} is a new directory
    scaled_by: str = ""  # what `size` scales; empty if the input is fixed
    setup: tuple[str, ...] = ()  # untimed commands to run first
    until: Callable[[Services, int], bool] | None = None  # the stop condition of a long-running command
    needs_worker: bool = False


def _has_consumed_all(services: Services, _: int) -> bool:
    return has_caught_up(services)


def _has_bridged_all(services: Services, size: int) -> bool:
    return asyncio.run(measure_lag(services)) >= UPLINK_COUNT * size


CASES = [
    Case("--help", "--help"),
    Case("demo", "demo --out {out}"),
    Case("run, a farm", "run farms.yaml --out {out}", "farms"),
    Case("run, a greenhouse", "run house.yaml --out {out}", "hours"),
    Case("validate", "validate farms.yaml", "farms"),
    Case("explain", "explain farms.yaml", "farms"),
    Case("diff", "diff farms.yaml edited.yaml", "farms"),
    Case("describe", "describe farm"),
    Case("examples", "examples"),
    Case("schema", "schema"),
    Case("inspect", "inspect logger.csv --timezone UTC", "days"),
    Case("replay, wide CSV", f"replay {LOGGER_ARGUMENTS} --out {{out}}", "days"),
    Case("replay, Parquet", "replay farms/readings.parquet --sensors farms/sensors.csv --out {out}", "farms"),
    Case("replay, JSONL", "replay farms/observations.jsonl --sensors farms/sensors.csv --out {out}", "farms"),
    Case("export, a directory", "export years --out {out}", "days"),
    Case("verify", "verify exported", "days"),
    Case("weather", "weather --source open-meteo --lat 1 --lon 2 {span} --refresh --out {out}.csv", "days"),
    Case("drill faults", "drill faults"),
    Case("drill frost", f"drill frost --readings {LOGGER_ARGUMENTS}", "days"),
    Case("drill siting", "drill siting"),
    Case("drill forecast", "drill forecast --out {out}"),
    Case("drill irrigation", "drill irrigation --out {out}"),
    Case("drill lawn", "drill lawn --out {out}"),
    Case("drill check", "drill check bias --fault bias --size 0.05"),
    Case("drill contract", "drill contract stuck"),
    Case("detectors", "detectors"),
    Case("dashboards", "dashboards --out {out}"),
    Case("stack up", f"stack up {STACK_OPTIONS} --kafka-port {find_free_port()} --influx-port {find_free_port()}"),
    Case("stack status", "stack status --home {stack}"),
    Case("schedule --once frost", f"schedule --once frost --prefect-port {find_free_port()}", needs_worker=True),
    Case("run --kafka", PUBLISH, "farms"),
    Case("replay --kafka", f"replay {LOGGER_ARGUMENTS} --kafka", "days"),
    Case("worker", "worker", "farms", setup=(PUBLISH,), until=_has_consumed_all),
    Case(
        "bridge",
        f"bridge --sensors devices.csv --kafka-topic {{prefix}}-{UPLINKS_TOPIC}",
        "uplinks",
        until=_has_bridged_all,
    ),
    Case("catalog push", PUSH, "farms"),
    Case("sensor replaced", "sensor replaced {farm} bed1.vwc.a", setup=(PUSH, "worker")),
    Case("sensor mute", "sensor mute {farm} bed1.vwc.a", setup=(PUSH, "worker")),
    Case("forecast", "forecast", "farms", setup=(PUSH, "worker")),
    Case(
        "export, InfluxDB",
        "export --run timed --out {out}",
        "days",
        setup=(f"replay {LOGGER_ARGUMENTS} --kafka --run timed", "worker"),
    ),
    Case("latest", "latest --run timed", "farms", setup=(PUBLISH, "worker")),
    Case("dead-letters", "dead-letters"),
    Case("alerts test", "alerts test"),
    *(Case(f"Python: {name}", source, "farms") for name, source in PYTHON_SOURCES.items()),
]


@dataclass
class Workspace:
    """The input files of one size, and the servers to run the cases against."""

    size: int
    directory: Path
    stack: Stack
    variables: dict[str, str]
    services: Services = field(init=False)

    def prepare(self, case: Case) -> None:
        self.services = create_services(self.stack)
        for line in case.setup:
            self.run(Case("", line, until=_has_consumed_all if line == "worker" else None))
        if case.until is _has_bridged_all:
            send_uplinks(self.services, self.size)

    def measure(self, case: Case, is_cold: bool) -> Measurement | None:
        """Measure one run, with an empty numba cache if `is_cold`. Return None if a cold run compiled nothing."""
        self.prepare(case)
        worker = spawn_worker(self.services) if case.needs_worker else nullcontext()
        with worker, tempfile.TemporaryDirectory() as cache:
            if not is_cold:
                return self.run(case)
            measurement = self.run(case, NUMBA_CACHE_DIR=cache)
            return measurement if any(Path(cache).rglob("*.nbc")) else None

    def run(self, case: Case, **variables: str) -> Measurement:
        services, last = self.services, START + timedelta(days=30 * self.size - 1)
        variables |= {"HEADLAND_KAFKA": services.kafka, "HEADLAND_KAFKA_PREFIX": services.kafka_prefix}
        variables |= {"HEADLAND_INFLUX_URL": services.influx_url, "HEADLAND_INFLUX_DATABASE": services.influx_database}
        farm = (self.directory / "farms/sensors.csv").read_text().splitlines()[1].split(",")[0]
        with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
            span = f"--from {START:%Y-%m-%d} --to {last:%Y-%m-%d}"
            line = case.command.format(
                out=f"{scratch}/out", prefix=services.kafka_prefix, farm=farm, span=span, stack=self.stack.home
            )
            is_python = case.label.startswith("Python")
            command = [sys.executable, "-P", "-c", line] if is_python else [*HEADLAND, *shlex.split(line)]
            is_done = case.until and partial(case.until, services, self.size)
            variables |= {"HEADLAND_CACHE": scratch} if line.startswith("weather") else {}
            try:
                return measure_command(
                    command, is_done, cwd=self.directory, env=os.environ | self.variables | variables
                )
            finally:
                Stack(Path(scratch, "out")).down()  # if the command started one


def measure_cells(case: Case, workspace: Workspace, with_cold: bool) -> tuple[str, str, str]:
    """Return the table cells for the cold time, the warm time and the warm run's peak memory."""
    warm = list(filter(None, [workspace.measure(case, is_cold=False)]))
    while len(warm) < REPEAT_COUNT and warm[0].wall_s < REPEAT_BELOW_S and not case.setup:
        warm += filter(None, [workspace.measure(case, is_cold=False)])
    median = sorted(warm, key=lambda measurement: measurement.wall_s)[len(warm) // 2]
    cold = workspace.measure(case, is_cold=True) if with_cold else None
    return f"{cold.wall_s:.0f}" if cold else "", f"{median.wall_s:.1f}", f"{median.peak_mb:.0f}"


def iter_rows(cases: list[Case], workspaces: list[Workspace], with_cold: bool) -> Iterator[list[str]]:
    yield ["Command", "Cold, s", "Warm, s", "MB", "100× the", "Cold, s", "Warm, s", "MB"]
    yield ["---"] * 8
    small, large = workspaces
    for case in cases:
        small.measure(case, is_cold=False)  # warms the numba cache
        small_cells = measure_cells(case, small, with_cold)
        large_cells = measure_cells(case, large, bool(small_cells[0])) if case.scaled_by else [""] * 3
        yield [case.label, *small_cells, case.scaled_by, *large_cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefixes", nargs="*", metavar="WORD")
    parser.add_argument("--warm", action="store_true", help="skip the cold runs")
    options = parser.parse_args()
    cases = [case for case in CASES if case.label.startswith(tuple(options.prefixes or [""]))]
    with tempfile.TemporaryDirectory(prefix="headland-bench-") as home, NullSink() as webhook, ExitStack() as cleanup:
        stack, workspaces = Stack(Path(home, "stack"), find_free_port(), find_free_port()), []
        cleanup.callback(stack.down)
        stack.up(workers=0)
        for size in SIZES:
            (directory := Path(home, str(size))).mkdir()
            make_files(directory, size)
            weather = cleanup.enter_context(WeatherStub(size))
            variables = {f"HEADLAND_OPEN_METEO{name}_URL": weather.url for name in ("", "_ARCHIVE")}
            variables |= {"HEADLAND_ALERTS": webhook.url.replace("http", "json"), "HEADLAND_HOME": f"{home}/none"}
            workspaces.append(Workspace(size, directory, stack, variables))
        for row in iter_rows(cases, workspaces, not options.warm):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
