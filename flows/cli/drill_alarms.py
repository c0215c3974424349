"""`headland drill faults`, `frost`, `siting` and `station`, which score the built-in checks."""

from pathlib import Path
from typing import Annotated

import typer

from .options import AsJson, RecordingOptions, SettingsFile, load_drill_rules, print_result, reject_nan, show_progress
lazy from ...pipeline.notices import Rule
lazy from ..drills.faults import FAULT_KINDS, PROBE_COUNTS, FaultDrill, format_fault_table
lazy from ..drills.frost import FrostDrill, format_frost_table, simulate_year
lazy from ..drills.siting import SitingDrill
lazy from ..drills.station import CASES, StationDrill, format_station_table
lazy from ..replay import replay_stream

FirstSeed = Annotated[int, typer.Option(min=0, help="The first trial's seed, incremented for each further trial.")]


def run_faults_command(
    *,
    trials: Annotated[int, typer.Option(min=1, help="The number of trials per fault.")] = 20,
    seed: FirstSeed = 1,
    probes: Annotated[
        list[int] | None, typer.Option(min=1, max=26, help="Probes in the simulated bed. [default: 1, 2 and 3]")
    ] = None,
    scale: Annotated[
        float, typer.Option(min=0.001, max=100, callback=reject_nan, help="Scales drift, noise, bias and spikes.")
    ] = 1.0,
    settings: SettingsFile = None,
    source: RecordingOptions,
    as_json: AsJson = False,
) -> None:
    """Inject known faults into soil moisture probes, and score the detectors.

    Exits with 3 unless 90 % of each fault's readings are flagged, a dead probe triggers only `silent`, and the
    simulated control has no finding. docs/reference/drills.md explains the table.

    \b
    Examples:
      headland drill faults --probes 1 --scale 0.5
      headland drill faults --readings 2025.csv --sensors sensors.csv --timezone Europe/London
    """
    if source.readings and probes:
        raise typer.BadParameter("--probes applies to simulated farms, and cannot be used with --readings")

    probe_counts = probes or PROBE_COUNTS
    fault_count = trials * len(FAULT_KINDS) * (1 if source.readings else len(probe_counts))
    with source.open() as recording, show_progress("Drilling", fault_count) as advance:
        drill = FaultDrill(range(seed, seed + trials), scale, load_drill_rules(settings, recording), advance)
        results = drill.run_recorded(recording) if recording else drill.run_simulated(probe_counts)
    passed, rows = all(result.passed is not False for result in results), [result.to_dict() for result in results]
    report = {"holds": passed, "seed": seed, "trials": trials, "scale": scale, "rows": rows}
    print_result(report, format_fault_table(results), as_json, passed)


def run_frost_command(
    *,
    threshold: Annotated[
        float | None, typer.Option(metavar="DEGC", help="The frost threshold for warnings and scoring. [default: 0]")
    ] = None,
    settings: SettingsFile = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the simulated farms.")] = 1,
    source: RecordingOptions,
    as_json: AsJson = False,
) -> None:
    """Score the frost warnings per night, against fixed-threshold thermometer alarms.

    Exits with 3 if a fixed-threshold alarm warns of more frosts 3 h ahead with no more false nights.
    docs/reference/frost.md explains the table.

    \b
    Examples:
      headland drill frost
      headland drill frost --readings 2025.csv --sensors sensors.csv --timezone Europe/London --threshold -2.2
    """
    overrides = [] if threshold is None else [Rule.model_validate({"check": "frost", "threshold_c": threshold})]
    drill = FrostDrill()
    with source.open() as recording, show_progress("Drilling", recording and recording.reading_count) as advance:
        rules = [*load_drill_rules(settings, recording), *overrides]
        drill.run(replay_stream(recording, rules, advance=advance) if recording else simulate_year(seed, rules))
    report = drill.to_dict()
    print_result(report, format_frost_table(report), as_json, report["holds"])


def run_siting_command(
    trials: Annotated[int, typer.Option(min=1, help="The number of simulated summers.")] = 10,
    seed: FirstSeed = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write report.html, with charts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Move, pull or swap five probes without logging it, and score the siting check.

    Exits with 3 unless each is detected in 90 % of the trials, with no false finding on an undisturbed probe.
    docs/reference/drills.md explains the table.

    Example: headland drill siting --out out/siting
    """
    with show_progress("Drilling", trials) as advance:
        drill = SitingDrill(range(seed, seed + trials), advance=advance)
    text = drill.format_table() + (f"\n\nReport: {drill.write_report(out)}" if out else "")
    report = {"holds": drill.holds, "seed": seed, "trials": trials, "rows": [row.to_dict() for row in drill.rows]}
    print_result(report, text, as_json, drill.holds)


def run_station_command(
    trials: Annotated[int, typer.Option(min=1, max=1000, help="The number of simulated stations.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the simulated farms.")] = 1,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Inject each fault of a lone weather station, its battery and its irrigation, and score the detectors.

    Exits with 3 unless each is detected by its deadline in 80 % of the trials, with no false finding.
    docs/reference/drills.md explains the table.

    Example: headland drill station --trials 20
    """
    with show_progress("Drilling", len(CASES)) as advance:
        results = list(StationDrill(trials, seed, load_drill_rules(settings, None), advance).run_cases())
    holds, rows = all(result.holds for result in results), [result.to_dict() for result in results]
    print_result(
        {"holds": holds, "seed": seed, "trials": trials, "rows": rows}, format_station_table(results), as_json, holds
    )
