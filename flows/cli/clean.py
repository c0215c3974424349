"""`headland clean`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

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
from .reading import open_or_ask, print_reading_summary, wrap_text
lazy from ...pipeline.model.times import parse_duration_s
lazy from .. import clean as flow
lazy from ..annotations.reader import read_annotations
lazy from ..cleaning.options import CleanOptions
lazy from ..config.rules import load_rules

MAX_PRINTED_SENSORS = 40


def clean_files(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, or a directory of downloads.")],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The cleaned table: .csv, .tsv, .xlsx or .parquet.")],
    annotations: AnnotationsFile = None,
    fill_gaps: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Estimate the readings in gaps up to this long, such as 3h.")
    ] = None,
    correct: Annotated[
        bool, typer.Option("--correct", help="Correct a detected offset or drift, instead of blanking the readings.")
    ] = False,
    keep_suspect: Annotated[bool, typer.Option("--keep-suspect", help="Flag suspect readings, but keep them.")] = False,
    qartod: Annotated[bool, typer.Option("--qartod", help="Write the flags as QARTOD codes.")] = False,
    sensors: CatalogFile = None,
    timezone: Timezone = None,
    farm: DefaultFarm = None,
    skip_unlisted: Annotated[
        bool, typer.Option("--skip-unlisted", help="Copy columns that are not in the catalog, unchecked.")
    ] = False,
    parsing: ParseOptions,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Write your table back, with faulty readings blank, and a flag and a reason for every reading.

    The table keeps its headings, units and local times, and the input is never changed. A paragraph on what was done
    is written beside it, as FILE.methods.txt.

    \b
    Examples:
      headland clean logger.dat --out cleaned.csv
      headland clean downloads --out cleaned.xlsx --annotations annotations.csv --fill-gaps 3h
    """
    max_gap_s = parse_duration_s(fill_gaps) if fill_gaps else 0
    options = CleanOptions(max_gap_s=max_gap_s, correct=correct, keep_suspect=keep_suspect, qartod=qartod)
    other_inputs = tuple(filter(None, (sensors, annotations, settings)))
    flow.check_output_path(out, [*files, *other_inputs])
    read_options = parsing.to_read_options(
        timezone, farm=farm, skip_unlisted=skip_unlisted, excluded_paths=other_inputs
    )
    with open_or_ask(context, files, sensors, read_options) as recording:
        rules = load_rules(settings, recording.final_catalog)
        entries = read_annotations(annotations, recording)
        with show_progress("Cleaning", recording.reading_count) as advance:
            summary = flow.write_cleaned(recording, out, options, rules, entries, advance)
    if as_json:
        findings = dict(Counter(finding.check for finding in summary.findings).most_common())
        result = {"rows": summary.row_count, "sensors": summary.sensors.to_dicts(), "findings": findings}
        notes = [*recording.accounting.describe(), *recording.notes, *summary.notes]
        return print_json(result | {"methods": summary.methods, "notes": notes, "out": str(out)})
    print(*flow.format_sensor_table(summary.sensors)[: MAX_PRINTED_SENSORS + 1], sep="\n")
    if summary.sensors.height > MAX_PRINTED_SENSORS:
        print(f"and {summary.sensors.height - MAX_PRINTED_SENSORS:,} more")
    print(f"\n{wrap_text(summary.methods)}")
    print_reading_summary(recording, [*recording.notes, *summary.notes], summary.findings)
    print(f"\nCleaned table: {out}\nMethods: {out}{flow.METHODS_SUFFIX}")
