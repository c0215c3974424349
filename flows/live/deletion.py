"""Delete a farm or a run. The workers drop its state first, so that they cannot write its series again."""

import asyncio
from dataclasses import dataclass

from ...detectors.engine import Engine
from ...pipeline.alerts.store import delete_alert_records, read_snapshot
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.influx import history
from ...pipeline.influx.client import Influx
from ...pipeline.influx.lines import FARM_MEASUREMENTS
from ...pipeline.influx.queries import query_farms, query_runs
from ...pipeline.influx.sink import InfluxSink
from ...pipeline.kafka.backlog import has_workers, wait_for_checkpoint
from ...pipeline.kafka.clients import translate_kafka_errors
from ...pipeline.kafka.publisher import publish_stream
from ...pipeline.kafka.topics import ensure_topics
from ...pipeline.model.records import LIVE, FarmKey
from ...pipeline.notices import FarmDeletion
from ...pipeline.worker.state_store import read_saved_farms


@dataclass(frozen=True)
class DeletionPlan:
    run: str
    farm: str | None  # None selects the whole run
    farms: list[str]
    reading_count: int
    finding_count: int
    last_message_s: float  # 0 if the workers hold no state


def plan_deletion(services: Services, run: str, farm: str | None) -> DeletionPlan:
    """Find what is stored, once the workers have read what was published. Names match exactly."""
    with translate_kafka_errors(services):
        last_messages_s = asyncio.run(_read_last_message_times(services))
    influx = Influx(services)
    names = {name for farm_run, name in last_messages_s if farm_run == run}
    names.update(name for measurement in FARM_MEASUREMENTS for name in query_farms(influx, run, measurement))
    if not names and run != LIVE:
        runs = {*query_runs(influx), *(key[0] for key in last_messages_s)} - {LIVE}
        raise HeadlandError(format_unknown_name("run", run, runs))
    if farm is not None and farm not in names:
        raise HeadlandError(format_unknown_name("farm", farm, names))
    farms = sorted(names) if farm is None else [farm]
    last_message_s = max(last_messages_s.get((run, name), 0.0) for name in farms)
    return DeletionPlan(run, farm, farms, *history.count_points(influx, run, farm), last_message_s)


def apply_deletion(services: Services, plan: DeletionPlan) -> None:
    """The series go last, so that `plan_deletion` still finds a farm whose deletion was interrupted."""
    influx = Influx(services)
    publish_stream([FarmDeletion(run=plan.run, farm=farm) for farm in plan.farms], services)
    with translate_kafka_errors(services):
        asyncio.run(wait_for_checkpoint(services))
        asyncio.run(_delete_alerts(services, plan, history.query_finding_ids(influx, plan.run, plan.farm)))
    InfluxSink(influx).delete_farm(plan.run, plan.farm, Engine().output_schemas)


async def _read_last_message_times(services: Services) -> dict[FarmKey, float]:
    topics = await ensure_topics(services)
    if not await has_workers(services):
        raise HeadlandError("no worker is running, and only a worker can drop a farm's state; start one")
    await wait_for_checkpoint(services)
    saved_farms = await read_saved_farms(services, topics, list(range(topics.partitions)))
    return {key: saved.last_message_s for key, saved in saved_farms.items()}


async def _delete_alerts(services: Services, plan: DeletionPlan, finding_ids: set[str]) -> None:
    """A notifier drops the alert states by itself, but none runs without HEADLAND_ALERTS."""
    snapshot, farm = await read_snapshot(services), plan.farm if plan.run == LIVE else None
    state_ids = {finding_id for finding_id, state in snapshot.states.items() if state.finding.farm == farm}
    mute_keys = [key for key in snapshot.mutes if key[0] == farm]
    await delete_alert_records(services, state_ids | (finding_ids & snapshot.acknowledgements.keys()), mute_keys)
