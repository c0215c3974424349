"""Headland's topics, their automatic creation, and the partitioner."""

import asyncio
import logging
from collections import Counter
from functools import lru_cache
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from ..codecs.limits import MAX_MESSAGE_BYTES
from ..config import FOREVER, Services
from ..errors import HeadlandError
from ..model.times import DAY_S, HOUR_S
from . import clients

DEFAULT_RETENTION_S = 30 * DAY_S
MAX_REPLICAS = 3
MAX_OBSERVATION_RECORD_BYTES = 4 * MAX_MESSAGE_BYTES
_DEFAULT_MAX_BATCH_BYTES = 1_048_588  # Kafka's default `max.message.bytes`
_RECORD_OVERHEAD_BYTES = 200  # an upper bound for a batch's header and one record's framing
_DYNAMIC_TOPIC_CONFIG = 1  # the `config_source` of a setting made on the topic itself

log = logging.getLogger(__name__)


class Topics:
    def __init__(self, prefix: str) -> None:
        self.observations = f"{prefix}.observations"
        self.findings = f"{prefix}.findings"
        self.dead_letters = f"{prefix}.dead-letters"
        self.state = f"{prefix}.state"
        self.alerts = f"{prefix}.alerts"
        self.tokens = f"{prefix}.tokens"
        self.worker_group = f"{prefix}.workers"
        self.partition_counts: dict[str, int] = {}
        self.max_payload_bytes: dict[str, int] = {}  # of one record's key, value and headers, by topic

    @property
    def partitions(self) -> int:
        """The partition count of `observations`. A worker extends `state` to match."""
        return self.partition_counts[self.observations]


@lru_cache(maxsize=500_000)
def compute_partition(farm: str, partition_count: int) -> int:
    """Return the partition that Kafka's default murmur2 partitioner gives the key `farm`."""
    return (murmur2(farm.encode()) & 0x7FFFFFFF) % partition_count


async def ensure_topics(services: Services, with_tokens: bool = False) -> Topics:
    """Create any missing topic, make unreplicated topics flush, and apply `kafka_retention` if it is set.

    Only the web application and the token commands pass `with_tokens`, so that a worker needs no access to that topic.
    """
    topics = Topics(services.kafka_prefix)
    retention_s = DEFAULT_RETENTION_S if services.kafka_retention is None else services.kafka_retention
    retention = {"retention.ms": "-1" if retention_s == FOREVER else f"{retention_s * 1000:.0f}"}
    # Broker timestamps, so that a wrong producer clock can neither expire a message nor pass the future-time check.
    append_only = retention | {"message.timestamp.type": "LogAppendTime"}
    large = {"max.message.bytes": str(clients.MAX_RECORD_BYTES)}
    # Small segments, because only closed segments are compacted and a starting worker reads them all.
    compacted = {"cleanup.policy": "compact", "segment.bytes": "33554432", "segment.ms": f"{HOUR_S * 1000:.0f}"}
    async with clients.open_admin(services) as admin:
        partitions = await _describe_partitions(admin)
        partition_count = len(partitions.get(topics.observations) or partitions.get(topics.state, ()))
        partition_count = partition_count or services.kafka_partitions
        specs = {
            topics.observations: (
                partition_count,
                append_only | {"max.message.bytes": str(MAX_OBSERVATION_RECORD_BYTES)},
            ),
            topics.state: (partition_count, compacted | large),
            topics.findings: (1, append_only),
            topics.dead_letters: (1, append_only | large),
            topics.alerts: (1, compacted),
            **({topics.tokens: (1, compacted)} if with_tokens else {}),
        }
        if missing := {name: spec for name, spec in specs.items() if name not in partitions}:
            await _create_topics(admin, missing)
        async with asyncio.timeout(clients.REQUEST_TIMEOUT_S):
            while specs.keys() - partitions.keys():
                await asyncio.sleep(0.05)
                partitions = await _describe_partitions(admin)
        for name, (settings, overrides) in (await _describe_configs(admin, list(specs))).items():
            topics.partition_counts[name] = len(partitions[name])
            max_batch_bytes = min(
                int(settings.get("max.message.bytes", _DEFAULT_MAX_BATCH_BYTES)), clients.MAX_RECORD_BYTES
            )
            topics.max_payload_bytes[name] = max_batch_bytes - _RECORD_OVERHEAD_BYTES
            if services.kafka_retention is not None and "retention.ms" in specs[name][1]:
                if error := await _update_topic_config(admin, name, overrides, retention):
                    raise HeadlandError(f"cannot set the retention of {name}: {error}")
                overrides |= retention
            flush = _build_flush_config(min(len(partition["replicas"]) for partition in partitions[name]))
            # A value that the operator has set on the topic is kept.
            if settings and (error := await _update_topic_config(admin, name, overrides, flush | overrides)):
                log.warning("cannot set flush.messages=1 on %s, so a power failure may lose messages: %s", name, error)
    return topics


async def fetch_partition_counts(admin: AIOKafkaAdminClient, names: list[str]) -> Counter[str]:
    """Return the partition count of each topic, which is 0 for one that does not exist."""
    return Counter({topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics(names)})


async def _describe_partitions(admin: AIOKafkaAdminClient) -> dict[str, list[dict[str, Any]]]:
    """Describe all topics, since a request by name may auto-create the topic with the broker's defaults."""
    return {topic["topic"]: topic["partitions"] for topic in await admin.describe_topics() if topic["partitions"]}


def _build_flush_config(replica_count: int) -> dict[str, str]:
    """Without a replica, only an fsync before the acknowledgement makes a message survive a power failure."""
    return {"flush.messages": "1"} if replica_count == 1 else {}


async def _create_topics(admin: AIOKafkaAdminClient, specs: dict[str, tuple[int, dict[str, str]]]) -> None:
    replicas = min(len((await admin.describe_cluster())["brokers"]), MAX_REPLICAS)
    flush = _build_flush_config(replicas)
    topics = [NewTopic(name, count, replicas, topic_configs=config | flush) for name, (count, config) in specs.items()]
    for result in (await admin.create_topics(topics)).to_object()["topic_errors"]:
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno):
            reason = result.get("error_message") or for_code(result["error_code"]).message
            raise HeadlandError(f"cannot create the topic {result['topic']}: {reason}")


async def _describe_configs(
    admin: AIOKafkaAdminClient, names: list[str]
) -> dict[str, tuple[dict[str, str], dict[str, str]]]:
    """Return each topic's effective settings, and those set on the topic itself. Both are empty if access is denied."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names])
    configs = {}
    for resource in response.to_object()["resources"]:
        rows = resource["config_entries"]
        overrides = [row for row in rows if row["config_source"] == _DYNAMIC_TOPIC_CONFIG]
        configs[resource["resource_name"]] = _index_by_name(rows), _index_by_name(overrides)
    return configs


def _index_by_name(rows: list[dict[str, Any]]) -> dict[str, str]:
    return {row["config_names"]: row["config_value"] for row in rows}


async def _update_topic_config(
    admin: AIOKafkaAdminClient, topic: str, overrides: dict[str, str], changes: dict[str, str]
) -> str | None:
    """Merge `changes` into `overrides`, since AlterConfigs replaces them all. Return the error message, if any."""
    if overrides | changes == overrides:
        return None
    (response,) = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, overrides | changes)])
    result = response.to_object()["resources"][0]
    return (result["error_message"] or for_code(result["error_code"]).message) if result["error_code"] else None
