"""`headland replay`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from .export import SpanEnd, SpanStart
from .options import (
    AnnotationsFile,
    AsJson,
    CatalogFile,
    DefaultFarm,
    ParseOptions,
    SettingsFile,
    Timezone,
    print_json,
    show_progress,
)
from .publishing import PublishOptions
from .reading import format_command, open_or_ask, print_reading_summary, wrap_text
lazy from ...pipeline.export.collection import list_exports
lazy from ...pipeline.model.times import format_iso, load_timezone
lazy from ...pipeline.notices import Rule
lazy from ...producers.files.recording import Recording
lazy from .. import replay as flow
lazy from ..annotations.reader import read_annotations
lazy from ..config.rules import load_rules, validate_catalog_rules
lazy from ..excerpt import Excerpt
lazy from ..export import parse_span


def replay_files(
    context: typer.Context,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files, or a directory: one station, or a network.")
    ],
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output directory.  [default: a new one, named for the file]")
    ] = None,
    sensors: CatalogFile = None,
    timezone: Timezone = None,
    farm: DefaultFarm = None,
    skip_unlisted: Annotated[bool, typer.Option("--skip-unlisted", help="Skip columns not in the catalog.")] = False,
    start: SpanStart = None,
    end: SpanEnd = None,
    parsing: ParseOptions,
    settings: SettingsFile = None,
    annotations: AnnotationsFile = None,
    publishing: PublishOptions,
    prime: Annotated[
        bool, typer.Option("--prime", help="With --kafka: initialize the live farm's baselines from this history.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find the faulty sensors in a file, and the frost warnings that would have been sent.

    Reads CSV, TSV, XLSX, Parquet, JSONL, Avro, loggers' native formats (docs/reference/files.md), a directory of them,
    and one from `headland export`. If the input is ambiguous, it asks once for all the options that are needed.

    \b
    Examples:
      headland replay logger.dat
      headland replay may.csv june.csv --sensors sensors.csv --timezone Europe/London --out results
    """
    publishing.check_usage(out)
    if annotations and publishing.to_kafka:
        raise typer.BadParameter("--annotations cannot be used with --kafka")
    if prime and (publishing.run_name or publishing.shift_to_now or not publishing.to_kafka):
        raise typer.BadParameter("--prime requires --kafka, and cannot be used with --run or --shift-to-now")

    excluded_paths = tuple(filter(None, [annotations]))
    read_options = parsing.to_read_options(
        timezone, farm=farm, skip_unlisted=skip_unlisted, excluded_paths=excluded_paths
    )
    paths = [export for path in files for export in list_exports(path)]
    with open_or_ask(context, paths, sensors, read_options) as recording:
        rules, excerpt = load_rules(settings, recording.final_catalog), _select_excerpt(recording, start, end)
        if publishing.to_kafka:
            if not settings:  # load_rules has validated the rules of a settings file
                validate_catalog_rules(recording.final_catalog, rules)
            return _publish_recording(recording, excerpt, rules, publishing, prime, as_json)
        out = out or flow.choose_output_directory(files[0])
        with show_progress("Assessing", excerpt.reading_count) as advance:
            result = flow.replay(recording, out, rules, advance, read_annotations(annotations, recording), excerpt)
    if as_json:
        return print_json(_build_summary(recording, excerpt, result, out))
    _print_summary(context, recording, result, out)


def _select_excerpt(recording: Recording, start: str | None, end: str | None) -> Excerpt:
    """Dates are in the catalog's first time zone, or else in UTC."""
    zones = (sensor.timezone for sensors in recording.final_catalog.values() for sensor in sensors)
    return Excerpt.from_recording(recording, parse_span(start, end, load_timezone(next(filter(None, zones), "UTC"))))


def _publish_recording(
    recording: Recording, excerpt: Excerpt, rules: list[Rule], options: PublishOptions, prime: bool, as_json: bool
) -> None:
    run_name = options.resolve_run_name("prime" if prime else "replay")
    stream = flow.build_publish_stream(recording, rules, run_name, bool(options.speed), prime, excerpt.span)
    notes = *recording.accounting.describe(), *recording.notes, *excerpt.notes
    for note in (*notes, *(item.message for item in recording.findings)):
        typer.echo(f"Note: {note}", err=True)
    options.publish(stream, run_name, excerpt.reading_count, excerpt.last.timestamp(), as_json)


def _build_summary(
    recording: Recording, excerpt: Excerpt, result: flow.ReplayResult, output_directory: Path
) -> dict[str, Any]:
    return {
        "readings": sum(result.qualities.values()),
        "farms": len({*recording.final_catalog, *(farm for farm, _ in recording.unknown_sensors)}),
        "sensors": sum(map(len, recording.final_catalog.values())),
        "unknown_sensors": len(recording.unknown_sensors),
        "first": format_iso(excerpt.first),
        "last": format_iso(excerpt.last),
        "qualities": result.qualities,
        "findings": dict(Counter(finding.check for finding in result.findings).most_common()),
        "answer": {"sensors": result.summary.sensors.headline, "frost": result.summary.frost.headline},
        "refused": dict(result.refusals.most_common()),
        "notes": result.notes,
        "inputs": asdict(recording.accounting),
        "out": str(output_directory),
        "draft": result.draft_path and str(result.draft_path),
    }


def _print_summary(context: typer.Context, recording: Recording, result: flow.ReplayResult, directory: Path) -> None:
    """Print the report's summary, then the assumptions that were made in reading the file."""
    print(result.summary.subtitle)
    for section in result.summary.sections:
        print(f"\n{wrap_text(f'{section.headline}. {section.details}')}")
        for item in section.items:
            print(wrap_text(f"{item.name}: {item.label[:1].lower()}{item.label[1:]}. {item.message}", "  - "))
        if section.omitted_note:
            print(f"  {section.omitted_note}")
    notes = [*result.notes]
    has_timezone = any(sensor.timezone for sensors in recording.final_catalog.values() for sensor in sensors)
    if not (has_timezone or recording.is_daily or recording.options.timezone):
        notes.append("Times are in UTC. For the farm's own clock, add --timezone.")
    print_reading_summary(recording, notes, result.findings)
    if result.draft_path:
        print(f"  If any of that is wrong, correct {result.draft_path} and run:")
        print(f"    {format_command(context, {'sensors': result.draft_path})}")
    print(f"\nReport: {directory / 'report.html'}")
