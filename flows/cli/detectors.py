"""`headland detectors`, `drill check` and `drill contract`, for detector authors."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
lazy from inspect import getfile

import typer

from ...pipeline.errors import HeadlandError, format_unknown_name
from .options import DATE_FORMATS, AsJson, RecordingOptions, SettingsFile, load_drill_rules, print_result, show_progress
lazy from ...detectors.plugins import LoadedDetector
lazy from ...detectors.registry import list_detectors, load_detectors
lazy from ...pipeline.model.times import parse_duration_s
lazy from ...pipeline.text import align_columns
lazy from ..drills.check import DEFAULT_START, CheckDrill
lazy from ..drills.contract import CLAUSES, ContractSuite
lazy from ..drills.contract_dataset import ContractDataset
lazy from ..replay import replay_stream
lazy from ..scenario import find_scenario, load_scenario

FaultKind = Literal["drift", "bias", "noise", "stuck", "spike", "rail", "dead"]


def show_detectors(as_json: AsJson = False) -> None:
    """List the detectors in execution order, with their checks, settings and packages.

    Any installed package can add one (docs/how-to/adding-a-check.md). Exits with 1 if a detector is invalid.

    Example: headland detectors --json
    """
    with show_progress("Loading", None):
        entries = [_describe_detector(loaded) for loaded in load_detectors()]
    rows = [("order", "detector", "package", "checks", "settings")]
    for entry in entries:
        package, checks, settings = f"{entry['package']} {entry['version']}", entry["checks"], entry["settings"]
        rows.append((str(entry["order"]), entry["name"], package, ", ".join(checks), ", ".join(settings) or "-"))
    print_result({"detectors": entries}, "\n".join(align_columns(rows)), as_json)


def _describe_detector(loaded: LoadedDetector) -> dict[str, Any]:
    detector = loaded.detector
    return {
        "name": detector.name,
        "order": detector.order,
        "checks": [check.name for check in detector.checks],
        "quantities": [quantity.label for quantity in sorted(detector.quantities - detector.witnesses)],
        "settings": detector.settings().model_dump(mode="json"),
        "package": loaded.package,
        "version": loaded.version,
        "file": getfile(type(detector)),
    }


def run_check_command(
    name: Annotated[str, typer.Argument(metavar="CHECK", help="Any check that `headland detectors` lists.")],
    *,
    fault: Annotated[FaultKind, typer.Option(help="The kind of fault to inject.")],
    size: Annotated[
        float | None,
        typer.Option(help="In the standard unit: drift per day, bias, spike, noise standard deviation or rail value."),
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The faulty sensor.  [default: one that the check monitors]")
    ] = None,
    within: Annotated[str | None, typer.Option(metavar="SPAN", help="The maximum allowed detection delay.")] = None,
    warm_up: Annotated[str, typer.Option(metavar="SPAN", help="The fault-free time before the fault.")] = "14d",
    lasts: Annotated[str, typer.Option(metavar="SPAN", help="The time from fault onset to trial end.")] = "14d",
    trials: Annotated[int, typer.Option(min=1, max=1000, help="The number of trials.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the farms, or the fault onsets with --readings.")] = 1,
    start: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The simulation's start date.  [default: 2026-05-01]"),
    ] = None,
    settings: SettingsFile = None,
    save: Annotated[Path | None, typer.Option(metavar="YAML", help="Save the drill as a new scenario file.")] = None,
    source: RecordingOptions,
    as_json: AsJson = False,
) -> None:
    """Score one check on one kind of fault, against a fault-free control.

    Exits with 3 unless it detects the fault in every trial with no false finding (docs/reference/drills.md).

    \b
    Examples:
      headland drill check stuck --fault stuck --sensor station.air --within 12h --save stuck.yaml
      headland drill check range --fault rail --sensor mast.battery --readings 2025.csv --sensors sensors.csv
    """
    if source.readings and (save or start):
        raise typer.BadParameter("--save and --start apply to simulated farms, and cannot be used with --readings")
    if save and save.exists():
        raise HeadlandError(f"{save} exists, and would be overwritten; choose another --save")

    delay_limit_s = None if within is None else parse_duration_s(within)
    durations_s = parse_duration_s(warm_up), parse_duration_s(lasts)
    first_day = start.date() if start else DEFAULT_START
    with show_progress("Drilling", None), source.open() as recording:
        rules = load_drill_rules(settings, recording)
        drill = CheckDrill(name, fault, size, sensor, delay_limit_s, *durations_s, trials, seed, first_day, rules)
        result = drill.run_recorded(recording) if recording else drill.run_simulated()
    try:
        print_result(result.to_dict(), result.format_text(), as_json, not result.failures)
    finally:  # a failed drill is saved too
        if save:
            save.write_text(drill.dump_scenario(result), encoding="utf-8")
            if not as_json:
                print(f"Saved {save}. Pass it to `headland schedule` to run it every night.")


def run_contract_command(
    name: Annotated[str, typer.Argument(metavar="DETECTOR", help="Any detector that `headland detectors` lists.")],
    scenario: Annotated[
        str | None, typer.Argument(help="A scenario that triggers the detector.  [default: two months of many faults]")
    ] = None,
    *,
    source: RecordingOptions,
    as_json: AsJson = False,
) -> None:
    """Test that a detector's output is independent of batch size, restarts, duplicates and other farms.

    Exits with 3 if it violates a clause of the contract. docs/how-to/adding-a-check.md lists the clauses.

    Example: headland drill contract stuck
    """
    if source.readings and scenario:
        raise typer.BadParameter("a scenario and --readings are mutually exclusive")

    with show_progress("Drilling", len(CLAUSES)) as advance:
        detectors = {detector.name: detector for detector in list_detectors()}
        if name not in detectors:
            raise HeadlandError(format_unknown_name("detector", name, detectors))
        with source.open() as recording:
            if recording:
                dataset = ContractDataset.from_stream(replay_stream(recording))
            else:
                dataset = ContractDataset.from_scenario(load_scenario(find_scenario(scenario)) if scenario else None)
        suite, clauses, lines = ContractSuite([detectors[name]], dataset), [], []
        for title, clause in CLAUSES.items():
            violation = suite.run_clause(clause)
            clauses.append({"clause": title, "holds": not violation, "problem": violation})
            lines.append(f"FAILS  {title}: {violation}" if violation else f"holds  {title}")
            advance(1)
    passed = all(clause["holds"] for clause in clauses)
    print_result({"detector": name, "holds": passed, "clauses": clauses}, "\n".join(lines), as_json, passed)
