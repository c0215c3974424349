"""The table of commands, from which both the typer application and the list in `headland --help` are built."""

import re
from collections.abc import Callable
from typing import Annotated, Any, override
lazy import textwrap
lazy from importlib.metadata import version

import typer
from typer.core import TyperGroup

from . import (
    alerts,
    backup,
    catalog,
    clean,
    dashboards,
    detectors,
    drill_alarms,
    drill_growers,
    export,
    farm,
    history,
    inspect,
    replay,
    run,
    scenarios,
    schedule,
    stack,
    weather,
    web,
    worker,
)
from .options import expand_option_groups

FIRST_COMMANDS = ("demo", "replay", "clean", "stack", "latest")
_HELP_ALL = "headland.help_all"  # a key of the context's `meta`


class Menu(TyperGroup):
    """Describes FIRST_COMMANDS and names the others by job. With `--help-all`, it describes every command."""

    @override
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        summaries = {name: summary for commands in SECTIONS.values() for name, (_, summary) in commands.items()}
        is_complete, width = ctx.meta.get(_HELP_ALL), max(map(len, summaries))
        for heading, names in (SECTIONS if is_complete else {"Start here": FIRST_COMMANDS}).items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summaries[name]) for name in names])
        if not is_complete:
            others = {job: [name for name in names if name not in FIRST_COMMANDS] for job, names in SECTIONS.items()}
            with formatter.section("More, by job (--help-all describes them)"):
                for job, names in others.items():  # not `write_dl`, which breaks a name at its hyphen
                    lines = textwrap.wrap(f"{job}: {', '.join(names)}", formatter.width - 4, break_on_hyphens=False)
                    formatter.write("  " + "\n    ".join(lines) + "\n")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"headland {version('headland')}")
        raise typer.Exit


def _print_complete_help(context: typer.Context, is_requested: bool) -> None:
    if is_requested:
        context.meta[_HELP_ALL] = True
        print(context.get_help())
        raise typer.Exit


def _parse_global_options(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
    _help_all: Annotated[
        bool, typer.Option("--help-all", callback=_print_complete_help, help="Describe every command.")
    ] = False,
) -> None:
    """The options before a command. Their callbacks do the work."""


def _build_group(description: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(help=description, no_args_is_help=True)
    for name, function in commands.items():
        # The docstring's first sentence. Typer wraps an explicit `short_help`, but truncates one that it derives.
        summary = re.split(r"(?<=\.)\s", function.__doc__ or "")[0]
        group.command(name.replace("_", "-"), short_help=summary)(expand_option_groups(function))
    return group


_STACK = _build_group(
    "Run Kafka, InfluxDB, Grafana, workers and the web application on this machine.",
    up=stack.start_stack,
    down=stack.stop_stack,
    status=stack.show_status,
    demo=stack.publish_demo,
)
_STACK.command("provision", hidden=True)(stack.provision_containers)
_STACK.command("spawn", hidden=True)(stack.spawn_process)
_STACK.command("watchdog", hidden=True)(stack.start_watchdog)
_CATALOG = _build_group(
    "Show, compare and publish the sensor catalogs of live farms.",
    show=catalog.show_catalog,
    diff=catalog.show_catalog_diff,
    push=catalog.push_catalog,
    add=catalog.add_sensor,
)
_TOKEN = _build_group(
    "Manage the tokens that people and stations use with `headland web`.",
    create=web.create_access_token,
    list=web.list_tokens,
    revoke=web.revoke_access_token,
)
_SENSOR = _build_group(
    "Record a sensor replacement or a false alarm, or mute a sensor's alerts.",
    replaced=farm.record_replacement,
    false_alarm=farm.mark_false_alarm,
    mute=alerts.mute_sensor,
    unmute=alerts.unmute_sensor,
)
_ALERTS = _build_group(
    "Acknowledge alerts, and check the routes that HEADLAND_ALERTS sets.",
    acknowledge=alerts.acknowledge_farms,
    test=alerts.send_test_alerts,
    status=alerts.show_status,
)
_DRILL = _build_group(
    "Score the alarms against ground truth.",
    faults=drill_alarms.run_faults_command,
    frost=drill_alarms.run_frost_command,
    siting=drill_alarms.run_siting_command,
    station=drill_alarms.run_station_command,
    check=detectors.run_check_command,
    contract=detectors.run_contract_command,
    forecast=drill_growers.run_forecast_command,
    irrigation=drill_growers.run_irrigation_command,
    lawn=drill_growers.run_lawn_command,
)

# Heading -> command name -> its function or group, and its summary.
SECTIONS: dict[str, dict[str, tuple[Callable[..., None] | typer.Typer, str]]] = {
    "Check a logger's file": {
        "demo": (run.run_demo, "Run the detectors on a simulated spring"),
        "replay": (replay.replay_files, "Find the faulty sensors and the frosts in a file"),
        "clean": (clean.clean_files, "Write your table back, with faulty readings blank and flagged"),
        "inspect": (inspect.describe_file, "Describe a file, and draft its sensor catalog"),
    },
    "Monitor live farms": {
        "stack": (_STACK, "Start or stop Kafka, InfluxDB, Grafana and workers"),
        "web": (web.run_web, "Serve the web pages, the JSON API and station uploads"),
        "token": (_TOKEN, "Create or revoke a token for a person or a station"),
        "catalog": (_CATALOG, "Show, compare or publish a farm's sensor catalog"),
        "bridge": (worker.start_bridge, "Ingest MQTT, LoRaWAN and Kafka topics"),
        "forecast": (weather.poll_forecasts, "Ingest weather forecasts, to improve frost warnings"),
        "latest": (farm.show_latest, "Show the newest readings and the open findings"),
        "dead-letters": (worker.handle_dead_letters, "List the rejected messages and the reasons"),
        "sensor": (_SENSOR, "Record a replacement or a false alarm, or mute a sensor"),
        "alerts": (_ALERTS, "Acknowledge an alert, or check the alert routes"),
        "dashboards": (dashboards.generate_dashboards, "Generate the Grafana dashboards and alert rules"),
        "worker": (worker.run_worker, "Run one more worker"),
    },
    "Maintain stored data": {
        "reprocess": (history.reprocess_farm, "Assess a farm's history again, after a catalog fix or an upgrade"),
        "delete": (history.delete_data, "Delete a retired farm or a run"),
        "backup": (backup.back_up_stack, "Write the whole stack to one file, while it runs"),
        "restore": (backup.restore_stack, "Restore a stack from a backup"),
    },
    "Test the alarms": {
        "drill": (_DRILL, "Score the checks against known faults and frosts"),
        "schedule": (schedule.schedule_drills, "Run the drills every night"),
        "detectors": (detectors.show_detectors, "List the detectors and their packages"),
    },
    "Study seasons and scenarios": {
        "weather": (weather.download_weather, "Download historical weather for a location"),
        "run": (run.run_scenarios, "Simulate a scenario, and check its expectations"),
        "export": (export.export_farm, "Write a farm's season as files, with checksums"),
        "verify": (export.check_export, "Check an export against its checksums"),
    },
    "Write a scenario": {
        "examples": (scenarios.show_examples, "List the shipped scenarios, or copy one"),
        "describe": (scenarios.show_reference, "Show the keys of a plant or an expectation"),
        "validate": (scenarios.validate_scenarios, "Check a scenario for errors without running it"),
        "explain": (scenarios.show_explanation, "Describe a scenario in plain English"),
        "diff": (scenarios.show_diff, "Compare two scenarios"),
        "schema": (scenarios.print_schema, "Print the JSON Schema, for an editor"),
    },
}


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=Menu,
        callback=_parse_global_options,
        help="Detect faulty farm sensors and warn of frost. Start with `headland demo`. "
        "Each command's --help has an example.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for commands in SECTIONS.values():
        for name, (command, _) in commands.items():
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                app.command(name)(expand_option_groups(command))
    return app
