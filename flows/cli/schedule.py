"""`headland schedule`."""

import os
import signal
import sys
from typing import Annotated

import typer

from .options import AsJson, SettingsFile, print_result
from .services import InfluxUrl, KafkaAddress, find_services
lazy from ...deploy.common import SCHEDULE_READY, resolve_home
lazy from ...deploy.compose.stack import Compose
lazy from ...pipeline.model.times import parse_duration_s
lazy from ..config.rules import load_general_rules
lazy from ..live.alerts import load_routing
lazy from ..nightly import serving
lazy from ..nightly.exercises import resolve_exercises
lazy from ..nightly.scores import format_text_table, list_failures
lazy from ..nightly.server import PrefectServer

TARGETS_HELP = "Drills, scenarios, scenario files or directories, `scenarios`, or `canary` alone.  [default: all]"


def schedule_drills(
    targets: Annotated[list[str] | None, typer.Argument(metavar="WHAT...", help=TARGETS_HELP)] = None,
    once: Annotated[bool, typer.Option("--once", help="Run now, print the scores, and exit.")] = False,
    cron: Annotated[str, typer.Option(envvar="HEADLAND_CRON", help="When to run.")] = "0 3 * * *",
    timezone: Annotated[str, typer.Option(metavar="TZ", envvar="HEADLAND_TIMEZONE", help="For --cron.")] = "UTC",
    settings: SettingsFile = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="With --once: make these scores the baseline, even if they are worse.")
    ] = False,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", envvar="HEADLAND_DASK", help="Run on this Dask scheduler, or on `local`."),
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="[default: one per core, up to 4]")] = None,
    canary_timeout: Annotated[str, typer.Option(metavar="SPAN", help="How long the canary may take.")] = "2min",
    prefect_port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port of the server started if PREFECT_API_URL is unset.")
    ] = 4200,
    kafka_address: KafkaAddress = None,
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Verify every night that the alarms still work, with Prefect.

    Sends a canary farm through Kafka, a worker, InfluxDB and the alert routes, and runs the drills and scenarios.
    A run fails and sends an alert if the canary fails or a score regresses; --once then exits with 3.

    \b
    Examples:
      headland schedule --cron '30 2 * * *' --timezone Europe/London
      headland schedule --once canary frost my-farm.yaml
    """
    if (accept or as_json) and not once:
        raise typer.BadParameter("--accept and --json require --once")

    services = find_services(kafka_address, influx_url)
    load_routing(services)  # validate both files at startup rather than during a run
    load_general_rules(settings)
    parameters = {"exercises": resolve_exercises(targets or []), "settings": settings and str(settings.absolute())}
    parameters |= {"canary_timeout_s": parse_duration_s(canary_timeout), "accept": accept}
    os.environ.update(HEADLAND_KAFKA=services.kafka, HEADLAND_INFLUX_URL=services.influx_url)
    if services.influx_token:
        os.environ["HEADLAND_INFLUX_TOKEN"] = services.influx_token.get_secret_value()
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # the pool already has one process per core
    if once and (compose := Compose(resolve_home())).is_up:
        os.environ.setdefault("PREFECT_API_URL", f"{compose.addresses['prefect']}/api")
    server = PrefectServer(resolve_home() / "prefect", prefect_port)

    flow, cron_schedule = serving.configure_flow(dask, processes), serving.parse_schedule(cron, timezone)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind the stack, so that a local server is stopped too
    with server.ensure_running(take_ownership=not once):
        if not once:
            print(f"{SCHEDULE_READY} at '{cron}', {timezone}. Prefect: {server.url}", flush=True)
            return serving.serve_flow(flow, parameters, cron_schedule)
        scores = serving.run_once(flow, parameters)
    failures, rows = list_failures(scores), [score.to_dict() for score in scores]
    text = "\n".join([format_text_table(scores), "", *(failures or [f"All {len(scores)} cases passed."])])
    print_result({"passed": not failures, "scores": rows}, text, as_json, not failures)
