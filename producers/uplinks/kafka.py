"""Consume another system's topic, such as ChirpStack's or Telegraf's, on Headland's own cluster."""

import heapq
import time
from collections import defaultdict, deque
from contextlib import AsyncExitStack, suppress
from typing import Self, override

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from ...pipeline.codecs.limits import MAX_LIVE_AHEAD_S
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka import clients
from .messages import MIN_CLOCK_S, SourceMessage

_MAX_BATCH_SIZE = 1_000
_POLL_TIMEOUT_MS = 200


class KafkaSource(ConsumerRebalanceListener):
    """Merges the partitions by timestamp. Without keys, a backlog would otherwise reach a worker out of order."""

    def __init__(self, services: Services, topic: str) -> None:
        self._services, self._topic = services, topic
        self._exit_stack = AsyncExitStack()
        self._is_stopping = False
        self._buffers = defaultdict[TopicPartition, deque[ConsumerRecord]](deque)
        self._next_offsets: dict[TopicPartition, int] = {}  # of the last poll

    def __str__(self) -> str:
        return f"{self._topic} at {self._services.kafka}"

    async def __aenter__(self) -> Self:
        services = self._services
        if self._topic.startswith(f"{services.kafka_prefix}."):
            raise HeadlandError(f"{self._topic} has Headland's own prefix; give the other system's topic")
        async with clients.open_admin(services) as admin:
            if self._topic not in await admin.list_topics():
                hint = "check the name, or wait for its first message to create it"
                raise HeadlandError(f"Kafka at {services.kafka} has no topic {self._topic!r}; {hint}")
        group = clients.build_group_options(services, f"{services.kafka_prefix}.bridge.{self._topic}")
        self._consumer = await self._exit_stack.enter_async_context(clients.open_consumer(services, **group))
        self._consumer.subscribe([self._topic], listener=self)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    def stop(self) -> None:
        self._is_stopping = True

    @override
    def on_partitions_revoked(self, revoked: object) -> None:
        self._buffers.clear()

    @override
    def on_partitions_assigned(self, assigned: object) -> None:
        self._buffers.clear()

    async def poll(self) -> list[SourceMessage]:
        if self._is_stopping:
            return []
        consumer, is_idle = self._consumer, not self._next_offsets
        for partition, records in (await consumer.getmany(timeout_ms=_POLL_TIMEOUT_MS * is_idle)).items():
            self._buffers[partition] += records
        self._next_offsets = {}
        try:
            lagging = {partition for partition in consumer.assignment() if await self._has_lag(partition)}
        except IllegalStateError:  # rebalancing
            return []
        records = self._release_records(lagging)
        for partition in consumer.assignment():
            (consumer.pause if len(self._buffers[partition]) > _MAX_BATCH_SIZE else consumer.resume)(partition)
        return list(map(_build_message, records))

    async def _has_lag(self, partition: TopicPartition) -> bool:
        end_offset = self._consumer.highwater(partition)
        return end_offset is None or await self._consumer.position(partition) < end_offset

    def _release_records(self, lagging: set[TopicPartition]) -> list[ConsumerRecord]:
        """Remove the oldest records from the buffers, until one that has not been fetched could be next."""
        heap, released = [(buffer[0].timestamp, key) for key, buffer in self._buffers.items() if buffer], []
        heapq.heapify(heap)
        is_blocked = not all(self._buffers[partition] for partition in lagging)
        while heap and not is_blocked and len(released) < _MAX_BATCH_SIZE:
            _, partition = heapq.heappop(heap)
            released.append((buffer := self._buffers[partition]).popleft())
            self._next_offsets[partition] = released[-1].offset + 1
            if buffer:
                heapq.heappush(heap, (buffer[0].timestamp, partition))
            is_blocked = not buffer and partition in lagging
        return released

    async def acknowledge(self) -> None:
        with suppress(CommitFailedError, IllegalStateError):  # rebalanced: the new owner consumes these again
            await self._consumer.commit(self._next_offsets)


def _build_message(record: ConsumerRecord) -> SourceMessage:
    """The producer may have set the timestamp, by a wrong clock or in a wrong unit."""
    is_plausible = MIN_CLOCK_S <= (published_s := record.timestamp / 1000) <= time.time() + MAX_LIVE_AHEAD_S
    return SourceMessage(record.value or b"", record.topic, published_s if is_plausible else None)
