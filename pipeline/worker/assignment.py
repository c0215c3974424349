"""One assignment of partitions: restore its farms, process its messages and run its periodic tasks."""

import asyncio
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import batched, chain, pairwise

import numpy as np
from aiokafka import ConsumerRecord, TopicPartition

from ..assessment import Assessment
from ..codecs.avro import AVRO_MARKER
from ..influx.sink import InfluxSink
from ..mapping.registry import get_registry
from ..model.records import DRILL_PREFIX, LIVE
from ..model.times import HOUR_S, MINUTE_S, format_duration
from .checkpoint import FARMS_PER_YIELD, Checkpointer
from .engine import DetectorEngine
from .processor import BatchOutput, BatchProcessor
from .recovery import describe_state_loss, require_continuous_log
from .repartition import PartitionMerger
from .restore import plan_restore
from .session import TOPIC_CHECK_INTERVAL_S, RejoinRequiredError, Session
from .writer import OutputWriter

METADATA_REFRESH_INTERVAL_S = 6 * HOUR_S
MAX_EXPIRY_S = 0.5  # between two polls, since deleting thousands of drills from InfluxDB takes minutes
MAX_BATCH_BYTES = 3_200_000  # of Avro; processing a batch takes thirty times its size in memory
JSON_BYTES_PER_AVRO_BYTE = 2

# Off the event loop, so that Kafka heartbeats continue while a fleet is restored. One thread: each has its own heap.
_ENGINE_EXECUTOR = ThreadPoolExecutor(1)

log = logging.getLogger(__name__)


class PartitionAssignment:
    """Never resumed after a failure, when its engine may be ahead of the sinks: a new instance restores instead."""

    def __init__(self, session: Session, engine: DetectorEngine, sink: InfluxSink) -> None:
        self._session, self._services, self._consumer = session, session.services, session.consumer
        self._partitions = {key.partition: key for key in self._consumer.assignment()}
        registry = get_registry(self._services)  # pyright: ignore[reportArgumentType] - frozen, so hashable
        self._processor = BatchProcessor(engine, session.topics.partitions, registry)
        self.writer = OutputWriter(session.producer, session.topics, sink)
        self.checkpointer = Checkpointer(session, self._processor, self.writer)
        self._merger: PartitionMerger | None = None
        self._last_idle_check_s = self._last_topic_check_s = time.monotonic()
        self._next_refresh_s, self._is_expiry_due = 0.0, False
        self._last_record_s: dict[int, float] = {}  # the broker timestamp of the last processed record, by partition

    async def restore(self) -> None:
        if not self._partitions:
            self._session.assignor.is_exclusive = False  # another worker is moving the farms, or none is
            return
        plan, processor = await plan_restore(self._session, list(self._partitions)), self._processor
        next_offsets = {number: checkpoint.next_offset for number, checkpoint in plan.checkpoints.items()}
        for number, offset in next_offsets.items():
            self._consumer.seek(self._partitions[number], offset)
        if plan.is_repartitioning:
            self._merger, processor.is_repartitioning = PartitionMerger(self._session, next_offsets), True
            grace = format_duration(self._services.kafka_repartition_grace)
            log.info("moving %d farms; this worker reads every partition for %s", len(plan.moved_farms), grace)
        restored = _ENGINE_EXECUTOR.submit(processor.restore, plan.farms, plan.valid_offsets)
        findings, corrupt_records = await asyncio.wrap_future(restored)
        for key in plan.moved_farms & processor.farms.keys():
            processor.farms[key].is_dirty = True
        for number in {record.partition for record in corrupt_records}:
            plan.losses[number].append(describe_state_loss(self._session.topics.state, number))
        await self.writer.send(BatchOutput([Assessment(findings=findings)]))
        now_s = time.time()
        for number, losses in plan.losses.items():
            log.error("data loss: %s", cause := ". Also, ".join(list(dict.fromkeys(losses))[:2]))
            plan.saved_checkpoints[number] = None  # saving it again keeps the loss from being reported twice
            await self.writer.send(processor.report_data_loss(number, cause, now_s))
        await self.checkpointer.start(plan.checkpoints, plan.saved_checkpoints, plan.commits)
        self.checkpointer.obsolete_records = plan.obsolete_records | corrupt_records
        await self.checkpointer.commit()

    async def process(self, fetched: dict[TopicPartition, list[ConsumerRecord]] | None) -> None:
        """`fetched` is None if a position is out of range. RejoinRequiredError leaves a state that can be saved."""
        if fetched is None:
            raise RejoinRequiredError("a partition's next offset is out of range")
        if fetched:
            await self._session.require_unchanged_partition_count()
            first_records = [records[0] for records in fetched.values()]
            await require_continuous_log(self._session, self.checkpointer.checkpoints, first_records)
        await self._process_records(fetched)
        if self._merger and self._merger.is_finished:
            self.checkpointer.set_partition_count(self._session.topics.partitions)
            self._session.assignor.is_exclusive = False
            raise RejoinRequiredError("the farms have moved")
        if time.monotonic() - self._last_topic_check_s >= TOPIC_CHECK_INTERVAL_S:
            self._last_topic_check_s = time.monotonic()
            with suppress(TimeoutError):  # an outage alone does not end the session
                await self._session.require_unchanged_partition_count(timeout_s=1)
                await self.checkpointer.verify_saved_state()
        if self.checkpointer.is_due(is_idle=not fetched):
            await self.checkpointer.commit()
        await self._run_periodic_tasks()

    async def _process_records(self, fetched: dict[TopicPartition, list[ConsumerRecord]]) -> None:
        records = list(chain.from_iterable(fetched.values()))
        last_records = [partition_records[-1] for partition_records in fetched.values()]
        # A position may be past the last record, as after a transaction's marker.
        next_offsets = {number: await self._consumer.position(key) for number, key in self._partitions.items()}
        if self._merger:
            records, next_offsets = await self._merger.merge(records, next_offsets), self._merger.next_offsets
            last_records = list({record.partition: record for record in records}.values())
        registry = self._processor.registry
        if schema_ids := registry.find_missing_ids(record.value or b"" for record in records):
            await self.writer.retry_with_backoff(partial(registry.fetch_schemas, schema_ids))
        for batch in split_records(records):
            output = await asyncio.wrap_future(_ENGINE_EXECUTOR.submit(self._processor.process, batch))
            self.checkpointer.mark_dropped(output.deleted_farms)
            await self.writer.send(output)
        self.checkpointer.advance(last_records, next_offsets)
        self._last_record_s |= {record.partition: record.timestamp / 1000 for record in last_records}

    async def _run_periodic_tasks(self) -> None:
        if self.writer.metrics.is_due:
            rejected_count, self.writer.sink.rejected_write_count = self.writer.sink.rejected_write_count, 0
            health = self.writer.metrics.collect(self._compute_lag(), len(self._processor.farms), rejected_count)
            await self.writer.send(BatchOutput(records=[health]))
        if time.monotonic() - self._last_idle_check_s >= self._services.quiet_after / 3:
            self._last_idle_check_s = time.monotonic()
            await self._check_live_farms()
            self._is_expiry_due = True
            if time.time() >= self._next_refresh_s:
                await self._refresh_metadata_points()
        if self._is_expiry_due:
            await self._expire_farms()

    def _compute_lag(self) -> int:
        return sum(
            max((self._consumer.highwater(self._partitions[number]) or 0) - checkpoint.next_offset, 0)
            for number, checkpoint in self.checkpointer.checkpoints.items()
        )

    async def _refresh_metadata_points(self) -> None:
        """Rewrite each catalog and open finding's status, so that InfluxDB's retention never deletes a current one."""
        now_s, is_caught_up = time.time(), self._compute_lag() == 0
        retention_s = self._services.influx_retention or math.inf
        self._next_refresh_s = now_s + min(METADATA_REFRESH_INTERVAL_S, retention_s / 3)
        for chunk in batched(list(self._processor.farms.items()), FARMS_PER_YIELD, strict=False):
            output = BatchOutput()
            for key, farm in chunk:
                # The timestamp must not exceed that of a newer catalog that is still unread in Kafka.
                min_time_s = now_s - MINUTE_S if is_caught_up and key[0] == LIVE else 0.0
                output.records += self._processor.get_metadata(key, max(farm.last_message_s, min_time_s), now_s)
            await self.writer.send(output)

    async def _find_caught_up_partitions(self) -> set[int]:
        """Return the partitions whose farms have no unread message."""
        ranges = await self._session.probe.fetch_ranges(self._session.topics.observations, self._partitions)
        checkpoints = self.checkpointer.checkpoints
        caught_up = {number for number in ranges if ranges[number].stop <= checkpoints[number].next_offset}
        return set() if self._merger and len(caught_up) < len(ranges) else caught_up

    async def _check_live_farms(self) -> None:
        if not self._processor.farms:
            return
        # A partition with lag may hold unread messages, so its time is that of the last one read.
        now_s, watermarks_s = time.time(), self._last_record_s
        if self._merger:
            watermarks_s = dict.fromkeys(self._partitions, max(watermarks_s.values(), default=0.0))
        watermarks_s = watermarks_s | dict.fromkeys(await self._find_caught_up_partitions(), now_s)
        await self.writer.send(self._processor.check_live_farms(watermarks_s, self._services.quiet_after))

    async def _expire_farms(self) -> None:
        """Drop the farms that are expirable and have been idle for `run_retention`, for up to MAX_EXPIRY_S."""
        farms, cutoff_s = self._processor.farms, time.time() - self._services.run_retention
        self._is_expiry_due = False
        if not (idle := [key for key, farm in farms.items() if farm.last_message_s < cutoff_s]):
            return
        caught_up, expired = await self._find_caught_up_partitions(), []
        await self.writer.drain()
        deadline_s = time.monotonic() + MAX_EXPIRY_S
        for key in (key for key in idle if farms[key].partition in caught_up and self._processor.is_expirable(key)):
            if key[0].startswith(DRILL_PREFIX):
                tables = self._processor.engine.output_schemas
                await self.writer.retry_with_backoff(partial(self.writer.sink.delete_farm, *key, tables))
            expired.append(key)
            if time.monotonic() > deadline_s:
                self._is_expiry_due = True
                break
        self.checkpointer.mark_dropped(expired)
        self._processor.drop_farms(expired)


def split_records(records: list[ConsumerRecord], max_bytes: int = MAX_BATCH_BYTES) -> list[list[ConsumerRecord]]:
    """Split `records` into batches of about equal size, since a small batch costs more per message."""
    values = [record.value or b"" for record in records]
    ends = np.cumsum(
        [len(value) // (1 if value.startswith(AVRO_MARKER) else JSON_BYTES_PER_AVRO_BYTE) for value in values]
    )
    if not records or ends[-1] <= max_bytes:
        return [records] if records else []
    bounds = np.searchsorted(ends, np.linspace(0, ends[-1], math.ceil(ends[-1] / max_bytes) + 1)[1:-1]).tolist()
    return [records[start:end] for start, end in pairwise([0, *bounds, len(records)]) if start < end]
