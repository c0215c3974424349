"""`headland inspect`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from ...pipeline.errors import HeadlandError
from ...pipeline.text import align_columns
from .options import AsJson, ParseOptions, Timezone, print_json, show_progress
lazy from ...pipeline.model.times import format_duration, format_iso
lazy from ...producers.files.infer.inspection import Inspection, inspect_file

MAX_LISTED_GAPS = 20


def describe_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file that `headland replay` reads.")],
    *,
    draft: Annotated[Path | None, typer.Option(metavar="CSV", help="Write a draft of the catalog here.")] = None,
    timezone: Timezone = None,
    parsing: ParseOptions,
    as_json: AsJson = False,
) -> None:
    """Describe a file of readings, and draft its sensor catalog.

    Example: headland inspect logger.dat --draft sensors.csv
    """
    if draft and draft.exists():
        raise HeadlandError(f"{draft} exists already; choose another --draft")
    with show_progress("Reading", None):
        inspection = inspect_file(file, parsing.to_read_options(timezone))
    if draft:
        draft.write_text(
            inspection.draft.write_csv(), (parsing.encoding or "utf-8").removesuffix("-sig"), errors="replace"
        )
    summary = _build_summary(inspection)
    if as_json:
        return print_json(summary)
    _print_summary(summary)
    blanks = sum(row["quantity"] != "ignore" and not (row["quantity"] and row["unit"]) for row in summary["columns"])
    if draft:
        print(f"\nWrote {draft}. " + (f"Fill in the quantity or unit of {blanks} rows." if blanks else "Check it."))
    else:
        print("\nAdd --draft sensors.csv to write this as a catalog" + (", and fill in each ?." if blanks else "."))


def _build_summary(inspection: Inspection) -> dict[str, Any]:
    suffix, gaps = "" if inspection.zone is None else "Z", inspection.gaps[:MAX_LISTED_GAPS]

    def format_time(time: datetime) -> str:
        return format_iso(time).removesuffix("Z") + suffix

    columns = []
    for series, row in zip(inspection.column_summaries, inspection.draft.to_dicts(), strict=True):
        statistics = {"readings": series.reading_count, "lowest": series.minimum, "highest": series.maximum}
        columns.append({"heading": series.column.heading, **row, **statistics})
    return {
        "format": inspection.format,
        "timezone": inspection.zone,
        **asdict(inspection.location),
        "first": format_time(inspection.first),
        "last": format_time(inspection.last),
        "step_s": inspection.step_s,
        "gaps": len(inspection.gaps),
        "longest_gaps": [{"after": format_time(start), "length_s": length_s} for start, length_s in gaps],
        "columns": columns,
        "notes": inspection.notes,
    }


def _print_summary(summary: dict[str, Any]) -> None:
    fields = {"Format": summary["format"], "Zone": summary["timezone"] or "not stated; replay needs --timezone"}
    if summary["latitude"] is not None:
        elevation = f", {summary['elevation_m']:g} m" if summary["elevation_m"] is not None else ""
        fields["Place"] = f"{summary['latitude']}, {summary['longitude']}{elevation}"
    fields["Span"] = f"{summary['first']} to {summary['last']}"
    fields["Step"] = format_duration(summary["step_s"]) if summary["step_s"] else "none; there is only one timestamp"
    longest = [f"{format_duration(gap['length_s'])} after {gap['after']}" for gap in summary["longest_gaps"][:2]]
    fields["Gaps"] = f"{summary['gaps']:,}; longest: {', '.join(longest)}" if longest else "none"
    for label, value in [*fields.items(), *(("Note", note) for note in summary["notes"])]:
        print(f"{label:8}{value}")
    rows = [("sensor", "quantity", "unit", "depth", "readings", "range"), *map(_format_column, summary["columns"])]
    print("", *align_columns(rows), sep="\n")


def _format_column(column: dict[str, Any]) -> tuple[str, ...]:
    unit = column["unit"] or ("" if column["quantity"] == "ignore" else "?")
    depth = f"{column['depth_m']:g} m" if column.get("depth_m") is not None else ""
    value_range = f"{column['lowest']:g} to {column['highest']:g}" if column["readings"] else ""
    return column["sensor"], column["quantity"] or "?", unit, depth, f"{column['readings']:,}", value_range
