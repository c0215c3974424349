"""`headland export` and `headland verify`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ...pipeline.errors import HeadlandError
from .options import AsJson, print_result, show_progress
from .services import InfluxUrl, find_services
lazy from ...pipeline.catalog import get_farm_coordinates
lazy from ...pipeline.export.collection import list_exports
lazy from ...pipeline.export.manifest import CATALOG_FILE, SUMMARY_FILE, Manifest
lazy from ...pipeline.export.sources import DirectorySource, InfluxSource, Source
lazy from ...pipeline.export.verify import verify_export
lazy from ...pipeline.export.writer import get_farm_timezone
lazy from ...pipeline.influx.client import Influx, InfluxUnavailableError
lazy from ...pipeline.model.records import LIVE
lazy from ...producers.files.parse.catalog import read_sensors
lazy from ..export import ExportPlan, parse_span, write_exports

SpanStart = Annotated[
    str | None, typer.Option("--from", metavar="WHEN", help="The first day, month or year, or a timestamp.")
]
SpanEnd = Annotated[
    str | None, typer.Option("--to", metavar="WHEN", help="The last day, month or year, or an exclusive timestamp.")
]


def export_farm(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty directory for the export.")],
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="The output of `run` or `replay`.  [default: InfluxDB]")
    ] = None,
    farms: Annotated[
        list[str] | None, typer.Option("--farm", metavar="NAME", help="May be repeated.  [default: the only farm]")
    ] = None,
    all_farms: Annotated[bool, typer.Option("--all", help="Export every farm, each to a subdirectory.")] = False,
    start: SpanStart = None,
    end: SpanEnd = None,
    file_format: Annotated[
        Literal["parquet", "csv", "jsonl", "avro", "sensorthings"], typer.Option("--format", help="For the readings.")
    ] = "parquet",
    run_name: Annotated[
        str | None, typer.Option("--run", metavar="NAME", help="A simulation or replay in InfluxDB.  [default: live]")
    ] = None,
    sensors: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The catalog, if InfluxDB's retention policy has removed it.")
    ] = None,
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Write a farm's readings, qualities, findings, frost outlooks and catalog as files, with checksums.

    Dates are in each farm's time zone. With --json, each farm prints one line.

    \b
    Examples:
      headland export --farm alder-brook --from 2026-04-01 --to 2026-05-31 --format csv --out spring
      headland export out/demo --from 2026-04 --to 2026-04 --out april
      headland export --all --from 2026 --to 2026 --out fleet
    """
    if directory and (run_name or influx_url):
        raise typer.BadParameter("--run and --influx-url apply to InfluxDB, and cannot be used with a directory")
    if all_farms and farms:
        raise typer.BadParameter("choose --farm or --all")
    requested = None if all_farms else farms or []
    if directory:
        sources = DirectorySource.open_farms(directory, requested)
    else:
        try:
            influx = Influx(find_services(influx_url=influx_url))
            sources = InfluxSource.open_farms(influx, run_name or LIVE, requested)
        except InfluxUnavailableError as error:
            raise HeadlandError(f"{error}; to export the output of `run` or `replay`, give its directory") from None
    plans = [_plan_export(source, sensors, start, end) for source in sources]
    if out.is_dir() and any(out.iterdir()):
        raise HeadlandError(f"{out} is not empty; an export needs a new or empty directory")
    if all_farms and any(plan.reading_count for plan in plans):
        for plan in (plan for plan in plans if not plan.reading_count):
            typer.echo(f"Note: farm {plan.source.farm!r} has no readings in that span, and is omitted.", err=True)
        plans = [plan for plan in plans if plan.reading_count]
    with show_progress("Exporting", sum(plan.reading_count for plan in plans)) as advance:
        manifests = write_exports(plans, file_format, out, advance, has_index=all_farms or len(plans) > 1)
    for path, manifest in manifests.items():
        is_sensorthings = file_format == "sensorthings"
        if is_sensorthings and not get_farm_coordinates(read_sensors(path / CATALOG_FILE).get_sensors(manifest.farm)):
            note = "the catalog has no location, which a SensorThings server requires for the Thing"
            typer.echo(f"Note: {manifest.farm}: {note}.", err=True)
        text = f"Exported {_format_manifest(manifest)}\nSummary: {path / SUMMARY_FILE}"
        print_result(manifest.model_dump(mode="json") | {"out": str(path)}, text, as_json)


def _plan_export(source: Source, sensors: Path | None, start: str | None, end: str | None) -> ExportPlan:
    initial_sensors = read_sensors(sensors).get_sensors(source.farm) if sensors else []
    if sensors and not initial_sensors:
        raise HeadlandError(f"{sensors} has no farm {source.farm!r}")
    span = parse_span(start, end, get_farm_timezone(source, initial_sensors))
    return ExportPlan(source, span, initial_sensors, source.get_extent(span)[0])


def check_export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="An export.")], as_json: AsJson = False
) -> None:
    """Check an export against its manifest, and list missing or modified files. Exits with 1 if there are any.

    Example: headland verify spring
    """
    if errors := [error for path in list_exports(directory) if (error := _print_verification(path, as_json))]:
        raise HeadlandError(errors[0])


def _print_verification(directory: Path, as_json: bool) -> str | None:
    """Return an error message unless the export is intact."""
    with show_progress("Verifying", Manifest.read(directory).readings) as advance:
        result = verify_export(directory, advance)
    summary = {"intact": not result.problems, "problems": result.problems, "unlisted": result.unlisted}
    summary |= result.manifest.model_dump(mode="json", include={"farm", "readings", "findings"})
    print_result(summary, "\n".join(result.problems) or f"Intact: {_format_manifest(result.manifest)}", as_json)
    if result.unlisted and not as_json:
        print(f"Note: not in the manifest, and not checked: {', '.join(result.unlisted)}")
    return f"{directory} does not match its manifest: {result.problems[0]}" if result.problems else None


def _format_manifest(manifest: Manifest) -> str:
    span = f"{manifest.first:%Y-%m-%d %H:%M}Z to {manifest.last:%Y-%m-%d %H:%M}Z"
    counts = f"Readings: {manifest.readings:,}. Sensors: {len(manifest.sensors):,}. Findings: {manifest.findings:,}."
    return f"{manifest.farm}, {span}. {counts}"
