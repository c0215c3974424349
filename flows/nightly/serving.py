"""Run the flow once or on a schedule, with its tasks on a process pool or on Dask."""

import os
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, cast
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.objects import State
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.task_runners import ProcessPoolTaskRunner
lazy from prefect_dask.task_runners import DaskTaskRunner

from ...deploy.common import LOOPBACK
from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import load_timezone
from .concurrency import build_scheduled_filter
from .flow import run_nightly
from .scores import Score

DEPLOYMENT_NAME = "drills"
LOCAL_DASK = "local"
MAX_DEFAULT_PROCESSES = 4  # each process uses about 500 MB
RENAMED_PARAMETERS = {"canary_patience_s": "canary_timeout_s"}  # from the names that 0.2.0 stored in Prefect

type NightlyFlow = Flow[..., State]


def configure_flow(dask: str | None, process_count: int | None) -> NightlyFlow:
    """Set the task runner. `dask` is a scheduler address, "local" for a cluster per run, or None for a process pool."""
    process_count = process_count or min(os.cpu_count() or 1, MAX_DEFAULT_PROCESSES)
    if not dask:
        return run_nightly.with_options(task_runner=ProcessPoolTaskRunner(process_count))
    if dask != LOCAL_DASK and not dask.startswith(("tcp://", "tls://")):
        raise HeadlandError(f"--dask must be `local` or a scheduler address such as tcp://127.0.0.1:8786, not {dask!r}")
    if not find_spec("prefect_dask"):
        raise HeadlandError("--dask requires the dask extra: pip install 'headland[dask]'")
    if dask != LOCAL_DASK:
        return run_nightly.with_options(task_runner=DaskTaskRunner(address=dask))
    # Without explicit addresses, Dask's scheduler serves HTTP on every interface, even with no dashboard.
    addresses = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "worker_dashboard_address": f"{LOOPBACK}:0"}
    cluster = addresses | {"n_workers": process_count, "threads_per_worker": 1}
    return run_nightly.with_options(task_runner=DaskTaskRunner(cluster_kwargs=cluster))


def parse_schedule(cron: str, timezone: str) -> Schedule:
    try:
        return Cron(cron, timezone=load_timezone(timezone).key)
    except ValueError:
        raise HeadlandError(f"cannot parse --cron {cron!r} as a cron expression such as '0 3 * * *'") from None


def run_once(flow: NightlyFlow, parameters: dict[str, Any]) -> list[Score]:
    state = flow(**parameters, return_state=True)
    scores = state.data if isinstance(state.data, list) else state.result(raise_on_failure=False)
    if not isinstance(scores, list):
        raise HeadlandError(" ".join(str(state.message).split()))
    return scores


def serve_flow(flow: NightlyFlow, parameters: dict[str, Any], schedule: Schedule) -> None:
    """Serve until SIGTERM or SIGINT. The schedule stays active after shutdown, so that a missed run is caught up."""
    # Update the deployment first, so that the server schedules no more runs with old parameter names.
    deployment = cast(RunnerDeployment, flow.to_deployment(DEPLOYMENT_NAME, schedule=schedule, parameters=parameters))
    _migrate_scheduled_runs(cast(UUID, deployment.apply()))
    options = {"limit": 1, "pause_on_shutdown": False, "print_starting_message": False}
    flow.serve(DEPLOYMENT_NAME, schedule=schedule, parameters=parameters, **options)


def _migrate_scheduled_runs(deployment_id: UUID) -> None:
    """Apply `RENAMED_PARAMETERS` to late and manually scheduled runs, which a deployment update does not replace."""
    scheduled, offset = build_scheduled_filter(deployment_id), 0
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(flow_run_filter=scheduled, offset=offset):
            offset += len(runs)
            for run in runs:
                parameters = {RENAMED_PARAMETERS.get(name, name): value for name, value in run.parameters.items()}
                if parameters != run.parameters:
                    with suppress(ObjectNotFound):  # pausing the schedule deletes its runs
                        client.update_flow_run(run.id, parameters=parameters)
