"""Mutual exclusion between nightly runs, and coalescing of missed runs."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Crashed

from ...deploy.common import resolve_home
from ...pipeline.model.times import HOUR_S

FLOW_NAME = "headland-nightly"
RUN_TIMEOUT_S = 2 * HOUR_S
CONFLICT_MESSAGE = "another nightly run is in progress"


@contextmanager
def acquire_run_lock() -> Iterator[str | None]:
    """Yield None, or a conflict message. A file lock covers this HEADLAND_HOME, and a Prefect query covers others."""
    lock_path = resolve_home() / "nightly.lock"
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with lock_path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield CONFLICT_MESSAGE
            return
        # The file holds the ID of the run that owns the lock, so a stale ID identifies a killed run.
        if killed_id := lock_path.read_text():
            _mark_as_crashed(killed_id)
        lock_path.write_text(flow_run.id or "")
        try:
            yield find_run_conflict(flow_run.id)
        finally:
            lock_path.write_text("")


def _mark_as_crashed(run_id: str) -> None:
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):  # it may be on another Prefect server
        if client.read_flow_run(UUID(run_id)).state_type == StateType.RUNNING:
            client.set_flow_run_state(run_id, Crashed(message="Its process was killed"), force=True)


def find_run_conflict(run_id: str | None) -> str | None:
    """Return a conflict message if the earliest RUNNING run in Prefect is not `run_id`."""
    # A run killed in another HEADLAND_HOME stays RUNNING in Prefect, so ignore runs older than the timeout.
    since = datetime.now(UTC) - timedelta(seconds=RUN_TIMEOUT_S)
    running = {"state": {"type": {"any_": [StateType.RUNNING]}}, "start_time": {"after_": since}}
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [FLOW_NAME]}}),
            flow_run_filter=FlowRunFilter.model_validate(running),
            sort=FlowRunSort.START_TIME_ASC,
        )
    if runs and str(runs[0].id) != run_id:
        return f"{CONFLICT_MESSAGE}; if {runs[0].name} was killed, delete it in Prefect"
    return None


def build_scheduled_filter(deployment_id: UUID | str, **criteria: object) -> FlowRunFilter:
    """Return a filter for the deployment's SCHEDULED runs, including late ones, that also match `criteria`."""
    scheduled = {"deployment_id": {"any_": [deployment_id]}, "state": {"type": {"any_": [StateType.SCHEDULED]}}}
    return FlowRunFilter.model_validate(scheduled | criteria)


def cancel_overdue_runs() -> None:
    """Cancel the runs that fell due during downtime or during the current run, which replaces them."""
    if not deployment.id:
        return
    overdue = build_scheduled_filter(deployment.id, expected_start_time={"before_": datetime.now(UTC)})
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(flow_run_filter=overdue):
            for run in runs:
                with suppress(ObjectNotFound):  # pausing the schedule deletes its runs
                    client.set_flow_run_state(run.id, Cancelled(message=f"{flow_run.name} ran instead"), force=True)
