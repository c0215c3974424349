"""Deliver a batch's output to Kafka and InfluxDB while the next batch is processed."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer

from ..errors import HeadlandError
from ..influx.client import InfluxUnavailableError, QueryError
from ..influx.sink import InfluxSink, build_write_batch
from ..kafka.dead_letters import MAX_REASON_CHARACTERS, build_dead_letter, send_dead_letter
from ..kafka.fetch_guard import EXCERPT_BYTES
from ..kafka.topics import Topics, compute_partition
from ..mapping.registry import RegistryUnavailableError
from ..model.records import LIVE
from .metrics import WorkerMetrics
from .processor import BatchOutput
from .stages import merge_assessments

INITIAL_BACKOFF_S, MAX_BACKOFF_S = 0.2, 5.0
MAX_QUERY_ERRORS = 20  # consecutive; about 80 s of backoff

log = logging.getLogger(__name__)


class WriteAbortedError(Exception):
    """A server was unavailable at shutdown or rebalance, so the work since the last checkpoint is discarded."""


class OutputWriter:
    """At most one batch is in flight, which keeps writes ordered and memory bounded."""

    def __init__(self, producer: AIOKafkaProducer, topics: Topics, sink: InfluxSink) -> None:
        self.producer, self.topics, self.sink, self.metrics = producer, topics, sink, WorkerMetrics()
        self._in_flight: asyncio.Task[None] | None = None
        self.should_retry = True  # cleared on shutdown or rebalance

    async def send(self, output: BatchOutput) -> None:
        """Wait until the previous batch is acknowledged, then start delivering `output`."""
        writes = [
            partial(self.sink.store, build_write_batch(assessment))
            for assessment in merge_assessments(output.assessments)
        ]
        if output.records:
            writes.append(partial(self.sink.store_records, output.records))
        await self.drain()
        self._in_flight = asyncio.create_task(self._deliver(output, writes))
        await asyncio.sleep(0)

    async def drain(self) -> None:
        """Wait until everything sent is acknowledged. After a failed delivery, every call raises its error."""
        if self._in_flight:
            await self._in_flight

    async def close(self) -> None:
        """Stop retrying and wait for the in-flight write, which must not complete after the next owner's."""
        self.should_retry = False
        with suppress(Exception):
            await self.drain()

    async def retry_with_backoff(self, write: Callable[[], None]) -> None:
        """Call `write` in a thread, with exponential backoff while a server is unavailable and `should_retry` holds."""
        backoff_s, query_error_count, server = INITIAL_BACKOFF_S, 0, ""
        while True:
            start_s = time.monotonic()
            try:
                await asyncio.to_thread(write)
                break
            except (InfluxUnavailableError, RegistryUnavailableError) as error:
                server = "InfluxDB" if isinstance(error, InfluxUnavailableError) else "the schema registry"
                query_error_count = query_error_count + 1 if isinstance(error, QueryError) else 0
                if query_error_count == MAX_QUERY_ERRORS:
                    raise HeadlandError(f"{error}; it failed {MAX_QUERY_ERRORS} consecutive attempts") from None
                if backoff_s == INITIAL_BACKOFF_S:
                    log.warning("%s; retrying", error)
            await asyncio.sleep(backoff_s if self.should_retry else 0)
            if not self.should_retry:
                raise WriteAbortedError(f"{server} is still unavailable")
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
        self.metrics.write_s += time.monotonic() - start_s
        if backoff_s > INITIAL_BACKOFF_S:
            log.warning("%s is available again", server)

    async def _deliver(self, output: BatchOutput, writes: list[partial[None]]) -> None:
        await self._publish(output)  # Kafka first, so that a frost warning does not wait for InfluxDB
        for write in writes:
            await self.retry_with_backoff(write)
        self.metrics.reading_count += sum(assessment.readings.height for assessment in output.assessments)

    async def _publish(self, output: BatchOutput) -> None:
        producer, topics, futures = self.producer, self.topics, []
        unpaged = set(map(id, output.unpaged_findings))
        for finding in (finding for assessment in output.assessments for finding in assessment.findings):
            payload = finding.to_dict() | {"page": finding.run == LIVE and id(finding) not in unpaged}
            if finding.run == LIVE:
                payload["timezone"] = output.timezones.get((finding.farm, finding.sensor), "UTC")
            value = encode_finding_payload(
                payload, topics.max_payload_bytes[topics.findings] - len(key := finding.farm.encode())
            )
            futures.append(await producer.send(topics.findings, value, key))
        dead_letters = [build_dead_letter(record, reason) for record, reason in output.dead_letters]
        for record, farm in output.misrouted:
            key, partition = farm.encode(), compute_partition(farm, topics.partitions)
            if len(key) + len(record.value or b"") <= topics.max_payload_bytes[topics.observations]:
                futures.append(await producer.send(topics.observations, record.value, key, partition))
            else:
                reason = f"the message belongs in partition {partition}, and exceeds max.message.bytes uncompressed"
                dead_letters.append(build_dead_letter(record, reason))
        futures += [await send_dead_letter(producer, topics, letter) for letter in dead_letters]
        await asyncio.gather(*futures)
        self.metrics.dead_letter_count += len(dead_letters)
        if dead_letters:
            reason = dead_letters[0].reason[:MAX_REASON_CHARACTERS]
            log.warning("dead letters sent: %d; first reason: %s", len(dead_letters), reason)


def encode_finding_payload(payload: dict[str, Any], max_bytes: int) -> bytes:
    """Above `max_bytes`, truncate the message and drop the large items of evidence, and then all of them."""
    if len(value := json.dumps(payload).encode()) > max_bytes:
        evidence = {name: item for name, item in payload["evidence"].items() if len(json.dumps(item)) < EXCERPT_BYTES}
        payload = payload | {"message": payload["message"][:EXCERPT_BYTES], "evidence": evidence}
        if len(value := json.dumps(payload).encode()) > max_bytes:
            value = json.dumps(payload | {"evidence": {}}).encode()
    return value
