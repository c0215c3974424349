"""Consumer lag of the worker group, measured without joining it."""

import asyncio
import time
from dataclasses import dataclass

from aiokafka import TopicPartition

from ..config import Services
from ..errors import HeadlandError
from . import clients
from .dead_letters import open_dead_letter_queue
from .topics import Topics, ensure_topics

CHECKPOINT_TIMEOUT_S = 180.0  # without progress; a busy worker checkpoints every two minutes
_POLL_INTERVAL_S = 0.25


@dataclass(frozen=True)
class Backlog:
    lag: int  # messages after the workers' last checkpoint
    dead_letters: int


async def fetch_offsets(services: Services) -> tuple[list[int], list[int]]:
    """Return the committed offsets and the end offsets of the observations topic, by partition."""
    topics = await ensure_topics(services)
    partitions = [TopicPartition(topics.observations, number) for number in range(topics.partitions)]
    async with clients.open_consumer(services, group_id=topics.worker_group) as consumer:
        starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        committed = [max(await consumer.committed(partition) or 0, starts[partition]) for partition in partitions]
    return committed, [ends[partition] for partition in partitions]


async def measure_lag(services: Services) -> int:
    return sum(max(end - committed, 0) for committed, end in zip(*await fetch_offsets(services), strict=True))


async def has_workers(services: Services) -> bool:
    async with clients.open_admin(services) as admin:
        (response,) = await admin.describe_consumer_groups([Topics(services.kafka_prefix).worker_group])
    return any(group["members"] for group in response.to_object()["groups"])


async def wait_for_checkpoint(services: Services) -> None:
    """Wait until the workers have processed and saved every message that has been published so far."""
    committed, ends = await fetch_offsets(services)
    deadline_s = time.monotonic() + CHECKPOINT_TIMEOUT_S
    while any(offset < end for offset, end in zip(committed, ends, strict=False)):
        if time.monotonic() > deadline_s:
            raise HeadlandError(f"the workers saved no checkpoint for {CHECKPOINT_TIMEOUT_S:.0f} s; see their logs")
        await asyncio.sleep(_POLL_INTERVAL_S)
        previous, (committed, _) = committed, await fetch_offsets(services)
        if any(old < min(new, end) for old, new, end in zip(previous, committed, ends, strict=False)):
            deadline_s = time.monotonic() + CHECKPOINT_TIMEOUT_S


async def measure_backlog(services: Services) -> Backlog:
    async with open_dead_letter_queue(services) as queue:
        dead_letter_count = sum([1 async for _ in queue.read_messages()])
    return Backlog(await measure_lag(services), dead_letter_count)
