"""`headland run` and `headland demo`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from ...pipeline.errors import HeadlandError
from .options import DATE_FORMATS, EXIT_FAILED, AsJson, print_json, print_result, show_progress
from .publishing import PublishOptions
from .scenarios import SCENARIO_HELP
lazy from ..evaluation.diagnosis import Diagnosis, compare_summaries, format_comparison, read_earlier_summaries
lazy from ..evaluation.run import run_scenario
lazy from ..scenario import Scenario, find_scenario, list_shipped_scenarios, load_scenario
lazy from ..scenario.consistency import VALID_YEARS
lazy from ..scenario.loading import apply_overrides
lazy from ..simulation import Simulation


def run_demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path("out/demo"),
    as_json: AsJson = False,
) -> None:
    """Simulate a spring with sensor faults and frost, and print what was detected. Needs no servers.

    Example: headland demo --out spring
    """
    scenario = load_scenario(list_shipped_scenarios()["demo"])
    diagnosis = _run_with_progress(scenario.model_copy(update={"expect": ()}), out)  # `run demo` checks expectations
    text = f"{diagnosis.format_scorecard()}\n\nReport: {out / 'report.html'}"
    print_result(diagnosis.to_dict() | {"out": str(out)}, text, as_json)


def run_scenarios(
    sources: Annotated[list[str] | None, typer.Argument(metavar="SCENARIO...", help=SCENARIO_HELP)] = None,
    *,
    run_all: Annotated[bool, typer.Option("--all", help="Run every shipped scenario.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output directory, or their parent for several.  [default: out/NAME]"),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An earlier run's --out: show which metrics have changed.")
    ] = None,
    weather: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A daily or hourly weather record to drive the simulated farm.")
    ] = None,
    start: Annotated[
        datetime | None, typer.Option(formats=DATE_FORMATS, metavar="DATE", help="Override the scenario's start.")
    ] = None,
    end: Annotated[
        datetime | None, typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The last day; overrides `duration`.")
    ] = None,
    tick: Annotated[str | None, typer.Option(metavar="DURATION", help="Override the time between readings.")] = None,
    publishing: PublishOptions,
    as_json: AsJson = False,
) -> None:
    """Simulate scenarios, run the detectors, and check each scenario's expectations.

    Exits with 3 if an expectation fails. With --json, each scenario prints one line. With --kafka, the main lane is
    published and nothing is checked. docs/how-to/write-a-scenario.md explains how to write a scenario.

    \b
    Examples:
      headland run storm-surge my-farm.yaml --out results
      headland run my-farm.yaml --weather station.csv --start 1985-01-01 --end 2014-12-31 --tick 1h
    """
    publishing.check_usage(out)
    if publishing.to_kafka and against:
        raise typer.BadParameter("--against cannot be used with --kafka, which computes no metrics")
    if run_all == bool(sources):
        raise typer.BadParameter("give scenarios or --all; `headland examples` lists the shipped ones")
    if start and end and end < start:
        raise typer.BadParameter("--end is before --start")
    if start and start.year not in VALID_YEARS:
        raise typer.BadParameter(f"the year of --start must be from {VALID_YEARS[0]} to {VALID_YEARS[-1]}")
    paths = [find_scenario(source) for source in sources] if sources else list(list_shipped_scenarios().values())
    scenarios = [apply_overrides(load_scenario(path), weather, start, end, tick) for path in paths]
    names = [scenario.name for scenario in scenarios]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise HeadlandError(f"two scenarios are named {duplicates[0]!r}, and would write to the same directory")
    if publishing.run_name and len(scenarios) > 1:
        raise typer.BadParameter(f"--run requires one scenario, not {len(scenarios)}")
    if publishing.to_kafka:
        for scenario in scenarios:
            simulation, run = Simulation(scenario), publishing.resolve_run_name(f"run-{scenario.name}")
            end_s = scenario.start.timestamp() + scenario.duration_s
            publishing.publish(simulation.stream(run), run, simulation.reading_count, end_s, as_json)
    elif not _run_in_process(dict(zip(paths, scenarios, strict=True)), out, against, as_json):
        raise typer.Exit(EXIT_FAILED)


def _run_in_process(scenarios: dict[Path, Scenario], out: Path | None, against: Path | None, as_json: bool) -> bool:
    """Run and print each scenario. Return whether all of them met their expectations."""
    baselines = read_earlier_summaries(against, [scenario.name for scenario in scenarios.values()]) if against else {}
    failed = []
    for path, scenario in scenarios.items():
        directory = out if out and len(scenarios) == 1 else (out or Path("out")) / scenario.name
        diagnosis = _run_with_progress(scenario, directory)
        summary = diagnosis.to_dict()
        changes = compare_summaries(baselines[scenario.name], summary) if scenario.name in baselines else None
        if not diagnosis.ok:
            failed.append(scenario.name)
        if as_json:
            print_json(summary | {"file": str(path), "out": str(directory)} | ({"against": changes} if against else {}))
            continue
        print(diagnosis.render())
        if against:
            print("", *format_comparison(changes, against), sep="\n")
        print(f"\nReport: {directory / 'report.html'}", end="\n\n" if len(scenarios) > 1 else "\n")
    if len(scenarios) > 1 and not as_json:
        failures = f" These are not: {', '.join(failed)}" if failed else ""
        print(f"{len(scenarios) - len(failed)} of {len(scenarios)} scenarios are as expected.{failures}")
    return not failed


def _run_with_progress(scenario: Scenario, output_directory: Path) -> Diagnosis:
    with show_progress(f"Simulating {scenario.name}", scenario.tick_count) as advance:
        return run_scenario(scenario, output_directory, advance)
