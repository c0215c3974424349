"""The dead-letter queue: messages that cannot be processed, with the reason and their original bytes."""

import asyncio
import hashlib
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition

from ..config import Services
from ..model.times import to_datetime
from . import clients
from .fetch_guard import EXCERPT_BYTES, Unreadable, get_unreadable
from .topics import Topics, ensure_topics

MAX_REASON_CHARACTERS = 1_000
UPLINK_KEY = b"uplink"  # of the dead letters that `headland bridge --retry-dead-letters` translates
_UPLINK_SOURCE_PREFIX = "uplink:"
_TRUNCATED_HEADER = "truncated"


class DeadLetter(NamedTuple):
    source: str  # `partition:offset` in the observations topic, or `uplink:` and a hash
    refused_at: datetime
    reason: str
    key: bytes | None
    value: bytes | None
    is_truncated: bool = False  # `value` is not the message's whole value, so it cannot be resent


def build_dead_letter_headers(reason: str, source: str) -> list[tuple[str, bytes]]:
    return [("reason", reason[:MAX_REASON_CHARACTERS].encode(errors="replace")), ("source", source.encode())]


def build_uplink_source(uplink: bytes) -> str:
    return _UPLINK_SOURCE_PREFIX + hashlib.blake2b(uplink, digest_size=6).hexdigest()


def build_dead_letter(record: ConsumerRecord, reason: str) -> DeadLetter:
    _, value, is_truncated = get_unreadable(record) or Unreadable(reason, record.value or b"", False)
    source = f"{record.partition}:{record.offset}"
    return DeadLetter(source, to_datetime(time.time()), reason, record.key, value, is_truncated)


async def send_dead_letter(producer: AIOKafkaProducer, topics: Topics, letter: DeadLetter) -> asyncio.Future[object]:
    """Truncate the key, and then the value, if the topic would reject the record."""
    key, value, headers = letter.key, letter.value or b"", build_dead_letter_headers(letter.reason, letter.source)
    max_bytes = topics.max_payload_bytes[topics.dead_letters] - sum(len(header) for _, header in headers)
    if key and len(key) + len(value) > max_bytes:
        key = key[:EXCERPT_BYTES]
    if is_oversized := len(key or b"") + len(value) > max_bytes:
        value = value[:EXCERPT_BYTES]
    if is_oversized or letter.is_truncated:
        headers.append((_TRUNCATED_HEADER, b"true"))
    return await producer.send(topics.dead_letters, value, key, headers=headers)


class DeadLetterQueue:
    """The dead letters not yet resent or discarded, which start at a consumer group's committed offset."""

    def __init__(self, services: Services, topics: Topics, consumer: AIOKafkaConsumer) -> None:
        self._services, self._topics, self._consumer = services, topics, consumer
        self._partition = TopicPartition(topics.dead_letters, 0)
        self._next_offset: int | None = None

    async def read_messages(self) -> AsyncIterator[DeadLetter]:
        """Yield the dead letters, deduplicated by `source`, since a worker crash can send one twice."""
        start_offset, seen_identities = await self._consumer.committed(self._partition) or 0, set()
        async for record in clients.read_to_end(self._consumer, [self._partition], {0: start_offset}):
            self._next_offset = record.offset + 1
            headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
            if not {"source", "reason"} <= headers.keys():
                continue  # corrupt, or not written by Headland
            # The checksum distinguishes two messages that had the same offset, before and after a log truncation.
            if (identity := (headers["source"], zlib.crc32(record.value or b""))) not in seen_identities:
                seen_identities.add(identity)
                fields = to_datetime(record.timestamp / 1000), headers["reason"], record.key, record.value
                yield DeadLetter(headers["source"], *fields, _TRUNCATED_HEADER in headers)

    async def clear(self, resend: bool) -> int:
        """Empty the queue, into the observations topic if `resend`, and return the number of messages removed.

        With `resend`, a message that is truncated, or too large for that topic, stays in the queue. So does an uplink:
        its sender may have no right to the farm that a worker would read in it.
        """
        count, topics = 0, self._topics
        async with clients.open_producer(self._services) as producer:
            async for message in self.read_messages():
                size = len(message.key or b"") + len(message.value or b"")
                is_oversized = message.is_truncated or size > topics.max_payload_bytes[topics.observations]
                is_kept = resend and (is_oversized or message.source.startswith(_UPLINK_SOURCE_PREFIX))
                async with asyncio.timeout(clients.REQUEST_TIMEOUT_S):
                    if is_kept:
                        await (await send_dead_letter(producer, topics, message))
                    elif resend:
                        await producer.send_and_wait(topics.observations, message.value, message.key)
                count += not is_kept
        if self._next_offset is not None:
            await self._consumer.commit({self._partition: self._next_offset})
        return count


@asynccontextmanager
async def open_dead_letter_queue(services: Services) -> AsyncIterator[DeadLetterQueue]:
    topics = await ensure_topics(services)
    async with clients.open_consumer(services, group_id=topics.dead_letters) as consumer:
        yield DeadLetterQueue(services, topics, consumer)
