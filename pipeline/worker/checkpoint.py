"""The commit order behind the delivery guarantee: sinks, then state, then offsets."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from aiokafka import ConsumerRecord, OffsetAndMetadata, TopicPartition
from msgspec.structs import replace

from ..kafka import clients
from ..kafka.topics import compute_partition
from ..model.records import FarmKey
from .processor import BatchProcessor
from .session import Session
from .state_store import PartitionCheckpoint, StateRecordKey, encode_checkpoint_key, encode_farm_key
from .writer import OutputWriter

MIN_INTERVAL_S, MAX_INTERVAL_S = 1.0, 120.0
INTERVAL_TO_SAVE_TIME_RATIO = 25  # so that saving takes about 4 % of a busy worker's time
FARMS_PER_YIELD = 200  # yielding to the event loop lets Kafka heartbeats run

log = logging.getLogger(__name__)


class Checkpointer:
    def __init__(self, session: Session, processor: BatchProcessor, writer: OutputWriter) -> None:
        self._session, self._processor, self._writer = session, processor, writer
        self.checkpoints: dict[int, PartitionCheckpoint] = {}  # the progress so far, by partition
        self.obsolete_records: set[StateRecordKey] = set()  # of farms that were dropped or moved; for tombstones
        self._saved_checkpoints: dict[int, PartitionCheckpoint | None] = {}
        self._commits: dict[int, OffsetAndMetadata] = {}
        self._state_ranges: dict[int, range] = {}  # the offsets that the state topic must retain
        self._oversized_farms: set[FarmKey] = set()
        self._last_commit_s, self._interval_s = time.monotonic(), 10 * MIN_INTERVAL_S

    async def start(
        self,
        checkpoints: dict[int, PartitionCheckpoint],
        saved_checkpoints: dict[int, PartitionCheckpoint | None],
        commits: Mapping[int, OffsetAndMetadata],
    ) -> None:
        """Begin at `checkpoints`. The other arguments are what Kafka holds now."""
        self.checkpoints, self._saved_checkpoints = checkpoints, saved_checkpoints
        self._commits = {
            number: commits.get(number) or OffsetAndMetadata(checkpoint.next_offset, "")
            for number, checkpoint in checkpoints.items()
        }
        self._state_ranges = await self._session.probe.fetch_ranges(self._session.topics.state, checkpoints)

    def advance(self, last_records: Iterable[ConsumerRecord], next_offsets: Mapping[int, int]) -> None:
        """Record that every message before `next_offsets` has been sent to the writer."""
        for record in last_records:
            fields = {"last_offset": record.offset, "last_timestamp_ms": record.timestamp}
            self.checkpoints[record.partition] = replace(self.checkpoints[record.partition], **fields)
        for number, offset in next_offsets.items():
            self.checkpoints[number] = replace(self.checkpoints[number], next_offset=offset)

    def mark_dropped(self, keys: Iterable[FarmKey]) -> None:
        """Make the next checkpoint delete the saved state of each farm, unless it has returned by then."""
        count = self._session.topics.partitions
        self.obsolete_records |= {
            StateRecordKey(compute_partition(key[1], count), encode_farm_key(key)) for key in keys
        }

    def set_partition_count(self, count: int) -> None:
        self.checkpoints = {number: replace(old, partition_count=count) for number, old in self.checkpoints.items()}

    def is_due(self, is_idle: bool) -> bool:
        return time.monotonic() - self._last_commit_s >= (MIN_INTERVAL_S if is_idle else self._interval_s)

    async def verify_saved_state(self) -> None:
        """If the state topic has lost records, make the next checkpoint save them again from memory."""
        ranges = await self._session.probe.fetch_ranges(self._session.topics.state, self._state_ranges)
        for number, expected in self._state_ranges.items():
            if ranges[number].start != expected.start or ranges[number].stop < expected.stop:
                self._invalidate_saved_state(number)
        self._state_ranges = ranges

    async def commit(self) -> None:
        """Take a checkpoint. A crash between steps is safe: reprocessing is deterministic, and writes idempotent."""
        if (refreshes := self._processor.flush_refreshes()).assessments:
            await self._writer.send(refreshes)
        await self._writer.drain()
        dirty_keys = [key for key, farm in self._processor.farms.items() if farm.is_dirty]
        # The metadata tells the other workers the partition count, and the next owner that there is saved state.
        commits = {
            number: OffsetAndMetadata(checkpoint.next_offset, str(checkpoint.partition_count))
            for number, checkpoint in self.checkpoints.items()
        }
        has_progress = commits != self._commits or self.checkpoints != self._saved_checkpoints
        if dirty_keys or self.obsolete_records or has_progress:
            # Fencing: this fails if the consumer has left the group, so stale state cannot overwrite the new owner's.
            await self._commit_offsets(self._commits)
            await self._save_state(dirty_keys)
            await self._commit_offsets(commits)
        self._last_commit_s = time.monotonic()

    async def _save_state(self, keys: list[FarmKey]) -> None:
        """Save farms, then checkpoints, then tombstones, so that a crash never leaves fewer farms than are counted."""
        producer, topic, start_s = self._session.producer, self._session.topics.state, time.process_time()
        futures = await self._send_farms(keys)
        farms = self._processor.farms
        farm_counts = Counter(farm.partition for farm in farms.values())
        self._oversized_farms &= farms.keys()
        incomplete = {farms[key].partition for key in self._oversized_farms}
        for number, checkpoint in self.checkpoints.items():
            checkpoint = replace(checkpoint, farm_count=farm_counts[number], is_complete=number not in incomplete)
            self.checkpoints[number] = checkpoint
            if checkpoint != self._saved_checkpoints.get(number):
                key, value = encode_checkpoint_key(number), msgspec.json.encode(checkpoint)
                futures.append(await producer.send(topic, value, key, number))
        results = await asyncio.gather(*futures)
        self._saved_checkpoints = dict(self.checkpoints)
        for result in results:
            expected = self._state_ranges[result.partition]
            if 0 <= result.offset < expected.stop:  # a duplicate's offset is -1
                self._invalidate_saved_state(result.partition)
            self._state_ranges[result.partition] = range(expected.start, result.offset + 1)
        # A farm that was dropped may have returned since.
        obsolete = self.obsolete_records - {(farms[key].partition, encode_farm_key(key)) for key in keys}
        await asyncio.gather(*[await producer.send(topic, None, key, number) for number, key in obsolete])
        self.obsolete_records.clear()
        interval_s = INTERVAL_TO_SAVE_TIME_RATIO * (time.process_time() - start_s)
        self._interval_s = min(max(interval_s, MIN_INTERVAL_S), MAX_INTERVAL_S)

    async def _send_farms(self, keys: list[FarmKey]) -> list[asyncio.Future]:
        producer, topics, futures = self._session.producer, self._session.topics, []
        next_offsets = {number: checkpoint.next_offset for number, checkpoint in self.checkpoints.items()}
        for count, key in enumerate(keys, 1):
            farm, record_key = self._processor.farms[key], encode_farm_key(key)
            value, farm.is_dirty = self._processor.save(key, next_offsets).to_bytes(), False
            if len(record_key) + len(value) <= topics.max_payload_bytes[topics.state]:
                futures.append(await producer.send(topics.state, value, record_key, farm.partition))
                self._oversized_farms.discard(key)
            elif key not in self._oversized_farms:
                self._oversized_farms.add(key)
                message = "the state of farm %r is not saved: %d bytes exceed max.message.bytes of %s"
                log.error(message, key[1], len(value), topics.state)
            if count % FARMS_PER_YIELD == 0:
                await asyncio.sleep(0)
        return futures

    def _invalidate_saved_state(self, number: int) -> None:
        log.warning("partition %d of %s has lost records; saving them again", number, self._session.topics.state)
        self._saved_checkpoints[number] = None
        for farm in self._processor.farms.values():
            farm.is_dirty |= farm.partition == number

    async def _commit_offsets(self, commits: dict[int, OffsetAndMetadata]) -> None:
        topic = self._session.topics.observations
        # aiokafka retries without limit, also for a partition that no longer exists.
        async with asyncio.timeout(clients.REQUEST_TIMEOUT_S):
            await self._session.consumer.commit({TopicPartition(topic, number): commits[number] for number in commits})
        self._commits = commits
