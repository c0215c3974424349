"""`headland stack`: the servers and workers on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal
lazy import asyncio
lazy import os
lazy import shutil
lazy import time

import typer
lazy from rich.console import Console

from ...pipeline.errors import HeadlandError
from .options import AsJson, print_json
from .services import KafkaAddress, find_services, find_stack
from .worker import start_logging
lazy from ...deploy.common import Progress, resolve_home
lazy from ...deploy.compose.provision import provision_services
lazy from ...deploy.compose.stack import Compose, is_docker_available
lazy from ...deploy.credentials import GRAFANA_PASSWORD, get_credentials_path
lazy from ...deploy.local.stack import Stack
lazy from ...deploy.local.systemd import read_settings
lazy from ...pipeline.alerts.store import read_snapshot
lazy from ...pipeline.config import Services
lazy from ...pipeline.kafka.backlog import measure_backlog
lazy from ...pipeline.kafka.clients import translate_kafka_errors
lazy from ...pipeline.model.times import format_iso, to_datetime
lazy from ..live.alerts import load_routing
lazy from ..live.demo_farms import publish_forever
lazy from ..live.sign_in import ensure_operator_token, format_sign_in_url
lazy from ..watchdog.loop import WatchdogSettings, run_watchdog

Home = Annotated[
    Path | None,
    typer.Option(envvar="HEADLAND_HOME", help="The data and log directory.  [default: ~/.local/share/headland]"),
]
Launcher = Literal["compose", "local", "systemd"]


def start_stack(
    home: Home = None,
    launcher: Annotated[
        Launcher | None,
        typer.Option(envvar="HEADLAND_LAUNCHER", help="[default: the last used, else compose if Docker is running]"),
    ] = None,
    demo: Annotated[bool | None, typer.Option(help="Run a few simulated farms, with two weeks of history.")] = None,
    web: Annotated[bool, typer.Option(help="Run the web application.")] = True,
    grafana: Annotated[bool | None, typer.Option(help="Run Grafana.  [default: with Compose, or if on PATH]")] = None,
    schedule: Annotated[
        bool | None, typer.Option(help="Run the nightly drills.  [default: with Compose or systemd]")
    ] = None,
    kafka_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Kafka port.  [default: 9092]")] = None,
    influx_port: Annotated[int | None, typer.Option(min=1, max=65535, help="InfluxDB port.  [default: 8086]")] = None,
    grafana_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Grafana port.  [default: 3000]")] = None,
    web_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, envvar="HEADLAND_WEB_PORT", help="Web port.  [default: 8470, or a free one]"),
    ] = None,
    prefect_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Prefect port.  [default: 4200]")] = None,
    workers: Annotated[int | None, typer.Option(min=0, max=64, help="Worker count.  [default: 1]")] = None,
    as_json: AsJson = False,
) -> None:
    """Start the servers and workers, installing them on first use.

    If the stack is running, this keeps its ports, demo and worker count, and restarts only dead processes. With
    --launcher systemd, a crash or a reboot restarts them too (docs/how-to/operate-a-server.md).

    Example: headland stack up --demo --workers 2
    """
    launcher = _choose_launcher(Stack(home), Compose(home), launcher)
    if launcher == "systemd":
        os.environ.update(read_settings(resolve_home(home)) | os.environ)
    routing = load_routing(find_services())  # report a configuration error now, not in a worker's log
    with _show_spinner() as progress:
        if launcher == "compose":
            if False in (grafana, schedule):
                raise typer.BadParameter("--no-grafana and --no-schedule require --launcher local or systemd")
            ports = {"kafka_port": kafka_port, "influx_port": influx_port, "grafana_port": grafana_port}
            stack = Compose(home, progress, prefect_port=prefect_port, web_port=web_port, **ports)
        else:
            stack = Stack(home, kafka_port, influx_port, grafana_port, web_port, prefect_port, progress=progress)
            if not stack.is_up:
                grafana = bool(shutil.which("grafana")) if grafana is None else grafana
                schedule = True if schedule is None and launcher == "systemd" else schedule
            stack.select_launcher(uses_systemd=launcher == "systemd")
        extras = {"demo": demo, "grafana": grafana, "web": web, "schedule": schedule, "watchdog": True}
        stack.up(workers, {name: is_enabled for name, is_enabled in extras.items() if is_enabled is not None})
    _print_status(stack, as_json, _create_sign_in_url(stack))
    if not routing and not as_json:  # the variable may have been set in a different shell
        print("HEADLAND_ALERTS is not set, so a worker that started now sends no alerts.")


def stop_stack(home: Home = None, as_json: AsJson = False) -> None:
    """Stop the workers, then the servers. The data is kept.

    Example: headland stack down
    """
    with _show_spinner() as progress:
        stack = find_stack(home, progress)
        stack.down()
    _print_status(stack, as_json)


def show_status(home: Home = None, as_json: AsJson = False) -> None:
    """Show each process's state and address. Exits with 1 unless all are running and no alert route is failing.

    Example: headland stack status --json
    """
    if not _print_status(find_stack(home), as_json):
        raise typer.Exit(1)


def publish_demo(
    kafka_address: KafkaAddress = None,
    touch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A health check file, touched as each minute is published.")
    ] = None,
) -> None:
    """Publish the demo farms' last two weeks, then continue in real time until stopped. `up --demo` runs this.

    Example: headland stack demo --kafka-address 127.0.0.1:9092
    """
    publish_forever(find_services(kafka_address), touch)


def provision_containers(grafana_directory: Path, worker_token_file: Path) -> None:
    """Create the InfluxDB tokens for Grafana and the workers, and Grafana's files. The Compose file runs this."""
    provision_services(find_services(), grafana_directory, worker_token_file)


def spawn_process(name: str, home: Home = None) -> None:
    """Start one process, and exit once it is ready. Its systemd unit runs this."""
    os.environ.update(read_settings(resolve_home(home)))
    pid = Stack(home).spawn(name)
    if path := os.environ.get("PIDFILE"):  # systemd deletes this one, so it cannot be the process's own pid file
        Path(path).write_text(f"{pid}\n")


def start_watchdog(home: Home = None) -> None:
    """Report a full disk and failing processes, rotate the logs, and make daily backups. `up` runs this."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    start_logging()
    run_watchdog(Stack(home), Services.from_environment(), WatchdogSettings.from_environment())


def _choose_launcher(local: Stack, compose: Compose, requested: Launcher | None) -> Launcher:
    """Default to the launcher that holds the home directory's data, even when Docker is unavailable."""
    host_launcher = "systemd" if local.uses_systemd else "local"
    running = "compose" if compose.is_up else host_launcher if local.is_up else None
    if running and requested not in (None, running):
        raise HeadlandError(f"the stack is up with --launcher {running}; run `headland stack down` first")
    previous = "compose" if compose.was_used else host_launcher if (local.home / "kafka").exists() else None
    return requested or running or previous or ("compose" if is_docker_available() else "local")


@contextmanager
def _show_spinner() -> Iterator[Progress]:
    """Yield a callback that shows the current step in a spinner, or on a new line if stderr is not a terminal."""
    console = Console(stderr=True)
    with console.status("Checking the stack") as spinner:
        yield spinner.update if console.is_terminal else console.out


def _create_sign_in_url(stack: Stack | Compose) -> str | None:
    if not stack.web_url:
        return None
    with translate_kafka_errors(services := _get_services(stack)):
        secret = asyncio.run(ensure_operator_token(services, stack.home))
    return format_sign_in_url(Services.from_environment().web_url or stack.web_url, secret)


def _print_status(stack: Stack | Compose, as_json: bool, sign_in_url: str | None = None) -> bool:
    """Return whether the stack is healthy."""
    processes = stack.get_status()
    running = {process.name for process in processes if process.state == "running"}
    backlog = _get_backlog(stack) if "kafka" in running else {}
    failing_routes = _list_failing_routes(stack) if backlog else []
    is_healthy = len(running) == len(processes) and not failing_routes
    if as_json:
        addresses = {"kafka": stack.kafka_address, "influx_url": stack.influx_url, "web": stack.web_url}
        addresses |= {"sign_in_url": sign_in_url} if sign_in_url else {}
        lists = {"failing_routes": failing_routes, "processes": list(map(asdict, processes))}
        print_json({"home": str(stack.home), **addresses, **backlog, **lists})
        return is_healthy
    restarter = "systemd" if isinstance(stack, Stack) and stack.uses_systemd else "`headland stack up`"
    for process in processes:
        details = {
            "running": f"{process.address or '':24}" + (f"pid {process.pid}" if process.pid else ""),
            "died": f"see {process.log}; {restarter} restarts it",
            "stopped": "",
        }
        print(f"{process.name:11}{process.state:9}{details[process.state]}".rstrip())
    if backlog:
        print("Lag: {lag:,} messages. Dead letters: {dead_letters:,}.".format(**backlog))
    for route in failing_routes:
        print("Alerts FAILING since {failing_since}: {problem}".format(**route))
    if sign_in_url:
        print(f"Sign in to the web application: {sign_in_url}")
    if "grafana" in running:
        print(f"Sign in to Grafana as admin, with {GRAFANA_PASSWORD} from {get_credentials_path(stack.home)}")
    elif "demo" in running:
        print("Grafana is not running. `headland dashboards --help` explains how to use an existing instance.")
    print(f"Data and logs: {stack.home}")
    return is_healthy


def _get_services(stack: Stack | Compose) -> Services:
    return Services(kafka=stack.kafka_address, kafka_prefix=Services.from_environment().kafka_prefix)


def _get_backlog(stack: Stack | Compose) -> dict[str, int]:
    with translate_kafka_errors(services := _get_services(stack)):
        return asdict(asyncio.run(measure_backlog(services)))


def _list_failing_routes(stack: Stack | Compose) -> list[dict[str, str | None]]:
    with translate_kafka_errors(services := _get_services(stack)):
        snapshot = asyncio.run(read_snapshot(services))
    return [
        {"route": name, "failing_since": format_iso(to_datetime(round(since_s))), "problem": health.error}
        for name, health in snapshot.routes.items()
        if health.is_down and (since_s := health.failing_since_s) and health.is_retried(time.time())
    ]
