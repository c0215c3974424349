"""`headland reprocess` and `delete`, which change what is stored."""

from pathlib import Path
from typing import Annotated
lazy import tempfile
lazy import time

import typer

from ...pipeline.errors import HeadlandError, format_unknown_name
from .farm import FarmName
from .options import AsJson, AssumeYes, DryRun, print_json, require_confirmation, show_progress
from .services import InfluxUrl, KafkaAddress, find_services
lazy from ...pipeline.export.writer import get_farm_timezone
lazy from ...pipeline.influx.client import Influx
lazy from ...pipeline.model.records import LIVE
lazy from ...pipeline.model.times import DAY_S, format_duration
lazy from ...pipeline.text import format_count, format_list
lazy from ..export import parse_span
lazy from ..live.catalogs import require_catalog
lazy from ..live.deletion import apply_deletion, plan_deletion
lazy from ..reprocessing.plan import StoredHistory, get_assessed_span, plan_reprocessing
lazy from ..reprocessing.summary import format_summary, summarize_plan, validate_conversions


def reprocess_farm(
    farm: FarmName,
    start: Annotated[
        str | None, typer.Option("--from", metavar="WHEN", help="The first day, month or year, or a timestamp.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="WHEN", help="The last day, month or year, or an exclusive timestamp.")
    ] = None,
    kept_sensors: Annotated[
        list[str] | None,
        typer.Option("--keep-values", metavar="SENSOR", help="Do not convert its stored values. Repeatable."),
    ] = None,
    converted_sensors: Annotated[
        list[str] | None,
        typer.Option("--convert", metavar="SENSOR", help="Convert its values even if they look right. Repeatable."),
    ] = None,
    dry_run: DryRun = False,
    assume_yes: AssumeYes = False,
    kafka_address: KafkaAddress = None,
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Assess a live farm's stored readings again, with its current catalog and settings, and rewrite the results.

    Values that were stored with another unit or calibration are converted. This shows the changes and asks first. It
    sends no alert, and the farm's live state and open findings stay. Dates are in the farm's time zone.

    Example: headland reprocess alder-brook --from 2026-04-01 --to 2026-05-31
    """
    services = find_services(kafka_address, influx_url)
    catalog, source = require_catalog(services, farm), StoredHistory(Influx(services), LIVE, farm)
    names = [sensor.name for sensor in catalog.sensors]
    if unknown := [name for name in (*(kept_sensors or ()), *(converted_sensors or ())) if name not in names]:
        raise HeadlandError(format_unknown_name("sensor", unknown[0], names))
    _, span = source.get_extent(parse_span(start, end, get_farm_timezone(source, catalog.sensors)))
    with tempfile.TemporaryDirectory(prefix="headland-reprocess-") as directory:
        with show_progress("Assessing", source.get_extent(get_assessed_span(span))[0]) as advance:
            plan = plan_reprocessing(source, catalog, span, kept_sensors or (), Path(directory), advance)
        validate_conversions(plan, converted_sensors or ())
        summary = summarize_plan(plan)
        if not as_json:
            print(format_summary(summary), flush=True)
        if not dry_run:
            require_confirmation(f"rewrite the stored results of {farm!r} in that span", assume_yes)
            plan.apply(source.influx)
    if as_json:
        print_json(summary | {"rewritten": not dry_run})
    elif not dry_run:
        print("Rewritten.")


def delete_data(
    farm: Annotated[str | None, typer.Argument(metavar="[FARM]", help="The exact name of one farm.")] = None,
    run: Annotated[
        str, typer.Option(metavar="NAME", help="A simulation or replay. Without FARM, all of it is deleted.")
    ] = "live",
    dry_run: DryRun = False,
    assume_yes: AssumeYes = False,
    kafka_address: KafkaAddress = None,
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Delete a retired farm or a run: its catalog, state, series, findings, alerts and mutes.

    This needs a running worker, and asks first. Only a backup can undo it.

    \b
    Examples:
      headland delete alder-brook
      headland delete --run demo-20260407-050000
    """
    if farm is None and run == LIVE:
        raise typer.BadParameter("name a live farm, or a run with --run")
    services = find_services(kafka_address, influx_url)
    plan = plan_deletion(services, run, farm)
    subject = f"the live farm {farm!r}" if run == LIVE else f"{format_list(plan.farms)} in the run {run!r}"
    subject += f", with {format_count(plan.reading_count, 'reading')} and {format_count(plan.finding_count, 'finding')}"
    if (idle_s := time.time() - plan.last_message_s) < DAY_S:
        age = format_duration(max(round(idle_s), 1))
        typer.echo(f"Note: a message arrived {age} ago. Stop its sender, or the farm will be created again.", err=True)
    if not dry_run:
        require_confirmation(f"permanently delete {subject}", assume_yes)
        apply_deletion(services, plan)
    if as_json:
        counts = {"readings": plan.reading_count, "findings": plan.finding_count}
        print_json({"run": run, "farms": plan.farms, **counts, "deleted": not dry_run})
    else:
        print(f"{'Would delete' if dry_run else 'Deleted'} {subject}.")
