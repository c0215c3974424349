"""The service's connection to Kafka: a producer, and in-memory copies of the tokens and alerts topics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import override

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord
from aiokafka.errors import KafkaError

from ...pipeline.access.tokens import TokenTable
from ...pipeline.alerts.store import AlertSnapshot
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka import clients
from ...pipeline.kafka.dead_letters import DeadLetter, send_dead_letter
from ...pipeline.kafka.topics import Topics, compute_partition, ensure_topics
from .errors import UnavailableError

WRITE_TIMEOUT_S = 8.0  # below the 10 s after which WeeWX and influxdb-client give up
PROBE_INTERVAL_S = 2.0
LINGER_MS = 5  # concurrent uploads then share a request and an fsync
KAFKA_DOWN = "Kafka is unavailable"

log = logging.getLogger(__name__)


class _TolerantSnapshot(AlertSnapshot):
    """Skips a record that it cannot parse, as from a newer worker, which must not stop uploads."""

    @override
    def apply_record(self, record: ConsumerRecord) -> None:
        with suppress(HeadlandError, ValueError):
            super().apply_record(record)


class KafkaGateway:
    """During an outage the copies keep their last content, so that pages can still be read."""

    def __init__(self, services: Services) -> None:
        self._services, self._topics = services, Topics(services.kafka_prefix)
        self._producer: AIOKafkaProducer | None = None
        self.tokens, self.alerts = TokenTable(), AlertSnapshot()
        self.has_loaded = False
        self.has_tried = asyncio.Event()  # set after the first connection or failure

    @property
    def is_up(self) -> bool:
        return self._producer is not None

    async def run(self) -> None:
        """Stay connected until cancelled."""
        while True:
            try:
                await self._run_connection()
            except* Exception as errors:
                if self._producer or not self.has_tried.is_set():
                    log.warning("Kafka at %s failed (%r); retrying", self._services.kafka, errors.exceptions[0])
            self._producer = None
            self.has_tried.set()
            await asyncio.sleep(clients.REJOIN_DELAY_S)

    async def _run_connection(self) -> None:
        services = self._services
        topics = await asyncio.wait_for(ensure_topics(services, with_tokens=True), clients.REQUEST_TIMEOUT_S)
        async with (
            clients.open_producer(services, topics.max_payload_bytes[topics.observations], LINGER_MS) as producer,
            clients.open_consumer(services) as token_consumer,
            clients.open_consumer(services) as alert_consumer,
            clients.open_admin(services) as admin,
        ):
            async with asyncio.timeout(clients.REQUEST_TIMEOUT_S):
                self.tokens = await TokenTable.load(topics.tokens, token_consumer)
                self.alerts = await _TolerantSnapshot.load(topics.alerts, alert_consumer)
            if self.has_tried.is_set():
                log.warning("Kafka is available again")
            self._topics, self._producer, self.has_loaded = topics, producer, True
            self.has_tried.set()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_follow_topic(token_consumer, self.tokens))
                tasks.create_task(_follow_topic(alert_consumer, self.alerts))
                while self._producer:
                    await asyncio.sleep(PROBE_INTERVAL_S)
                    try:
                        await asyncio.wait_for(admin.describe_topics([topics.observations]), WRITE_TIMEOUT_S)
                    except (KafkaError, OSError) as error:
                        self._disconnect(error)
                raise UnavailableError(KAFKA_DOWN)

    def _disconnect(self, error: Exception) -> None:
        """Fail new writes at once, until `run` has a new producer."""
        if self._producer:
            log.warning("Kafka at %s failed (%r); retrying", self._services.kafka, error)
        self._producer = None

    @asynccontextmanager
    async def guard_write(self) -> AsyncIterator[AIOKafkaProducer]:
        """Raise UnavailableError if the block fails or is slow. Its records may then be stored or not."""
        if not (producer := self._producer):
            raise UnavailableError(KAFKA_DOWN)
        try:
            async with asyncio.timeout(WRITE_TIMEOUT_S):
                yield producer
        except (KafkaError, OSError) as error:
            if producer is self._producer:
                self._disconnect(error)
            raise UnavailableError(KAFKA_DOWN) from None

    async def publish(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Publish each farm and payload to the observations topic, and wait for Kafka's acknowledgement of all."""
        topic = self._topics.observations
        async with self.guard_write() as producer:
            partition_count = len(await producer.partitions_for(topic))
            futures = [
                await producer.send(topic, payload, farm.encode(), compute_partition(farm, partition_count))
                for farm, payload in messages
            ]
            await (futures[0] if len(futures) == 1 else asyncio.gather(*futures))

    async def publish_dead_letter(self, letter: DeadLetter) -> None:
        async with self.guard_write() as producer:
            await (await send_dead_letter(producer, self._topics, letter))


async def _follow_topic(consumer: AIOKafkaConsumer, table: TokenTable | AlertSnapshot) -> None:
    async for record in consumer:
        table.apply_record(record)
