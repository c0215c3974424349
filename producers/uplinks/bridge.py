"""Forward messages to Kafka at least once: each is acknowledged after its observations or dead letter are stored."""

import asyncio
import logging
import signal
import time
from typing import Protocol, Self

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from ...pipeline.codecs.limits import MAX_MESSAGE_BYTES
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka import clients
from ...pipeline.kafka.dead_letters import (
    UPLINK_KEY,
    build_dead_letter_headers,
    open_dead_letter_queue,
)
from ...pipeline.kafka.topics import Topics, ensure_topics
from ...pipeline.mapping.registry import RegistryUnavailableError
from ...pipeline.model.times import MINUTE_S
from .messages import SourceMessage
from .translator import TranslationResult, Translator

REPORT_INTERVAL_S = 10 * MINUTE_S
RETRY_DELAY_S = 1.0
DRAIN_TIMEOUT_S = 20.0

log = logging.getLogger(__name__)


class UplinkSource(Protocol):
    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, *_: object) -> None: ...

    async def poll(self) -> list[SourceMessage]:
        """Return the next messages, or an empty list after a short timeout."""
        ...

    async def acknowledge(self) -> None:
        """Acknowledge the messages from the last `poll`."""

    def stop(self) -> None:
        """Stop receiving. `poll` still returns the buffered messages."""


def run_bridge(source: UplinkSource, translator: Translator, services: Services) -> None:
    """Run until SIGTERM or SIGINT. An unreachable server is an error at startup, and is retried afterwards."""
    with clients.translate_kafka_errors(services):
        asyncio.run(_Bridge(source, translator, services).run())


def retry_dead_letters(translator: Translator, services: Services) -> None:
    """Translate dead-lettered uplinks with the current catalog and publish them. They remain in the queue."""

    async def retry_uplinks() -> None:
        topics = await ensure_topics(services)
        async with open_dead_letter_queue(services) as queue, clients.open_producer(services) as producer:
            async for dead_letter in queue.read_messages():
                if dead_letter.key == UPLINK_KEY:
                    message = SourceMessage.from_dead_letter(dead_letter.value or b"", dead_letter.source)
                    observations = (await _translate_messages(translator, [message])).observations
                    await _publish_result(producer, topics, TranslationResult(observations))

    with clients.translate_kafka_errors(services):
        asyncio.run(retry_uplinks())


def format_counts(translator: Translator) -> str:
    return ", ".join(f"{outcome}: {count:,}" for outcome, count in sorted(translator.counts.items())) or "no messages"


class _Bridge:
    def __init__(self, source: UplinkSource, translator: Translator, services: Services) -> None:
        self._source, self._translator, self._services = source, translator, services
        self._pending: TranslationResult | None = None  # polled, but not yet acknowledged
        self._is_stopping = self._is_kafka_down = False

    async def run(self) -> None:
        topics = await ensure_topics(self._services)
        async with self._source:
            try:
                async with asyncio.timeout(None) as deadline:
                    for signal_number in (signal.SIGTERM, signal.SIGINT):
                        asyncio.get_running_loop().add_signal_handler(signal_number, self._stop, deadline)
                    log.info("listening to %s", self._source)
                    while not await self._run_connection(topics):
                        await asyncio.sleep(RETRY_DELAY_S)
            except TimeoutError:
                raise HeadlandError("stopped during an outage; the last messages were not acknowledged") from None
        log.info("stopped; %s", format_counts(self._translator))

    def _stop(self, deadline: asyncio.Timeout) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._source.stop()
            deadline.reschedule(asyncio.get_running_loop().time() + DRAIN_TIMEOUT_S)

    async def _run_connection(self, topics: Topics) -> bool:
        """Forward uplinks over one Kafka connection. Return True on shutdown, and False on a retriable error."""
        try:
            async with clients.open_producer(self._services) as producer:
                await self._forward_uplinks(producer, topics)
        except (KafkaError, TimeoutError) as error:
            if isinstance(error, KafkaError) and not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise
            if not self._is_kafka_down:
                log.warning("Kafka at %s is unavailable; retrying", self._services.kafka)
            self._is_kafka_down = True
            return False
        return True

    async def _forward_uplinks(self, producer: AIOKafkaProducer, topics: Topics) -> None:
        last_report_s = time.monotonic()
        while True:
            if self._pending is None and (messages := await self._source.poll()):
                self._pending = await self._translate_with_retry(messages)
            if self._pending is not None:
                await _publish_result(producer, topics, self._pending)
                await self._source.acknowledge()
                if self._is_kafka_down:
                    log.warning("reconnected to Kafka")
                self._pending, self._is_kafka_down = None, False
            elif self._is_stopping:
                return
            if time.monotonic() > last_report_s + REPORT_INTERVAL_S:
                last_report_s = time.monotonic()
                log.info("totals: %s", format_counts(self._translator))

    async def _translate_with_retry(self, messages: list[SourceMessage]) -> TranslationResult:
        """Wait through an outage of the schema registry."""
        has_warned = False
        while True:
            try:
                return await _translate_messages(self._translator, messages)
            except RegistryUnavailableError as error:
                if not has_warned:
                    log.warning("%s; retrying", error)
                has_warned = True
                await asyncio.sleep(RETRY_DELAY_S)


async def _translate_messages(translator: Translator, messages: list[SourceMessage]) -> TranslationResult:
    if schema_ids := translator.registry.find_missing_ids(message.payload for message in messages):
        await asyncio.to_thread(translator.registry.fetch_schemas, schema_ids)
    return translator.translate(messages, time.time())


async def _publish_result(producer: AIOKafkaProducer, topics: Topics, result: TranslationResult) -> None:
    futures = []
    async with asyncio.timeout(clients.REQUEST_TIMEOUT_S):
        for farm, observation in result.observations:
            futures.append(await producer.send(topics.observations, observation, farm.encode()))
        for message, reason, source in result.dead_letters:
            headers = build_dead_letter_headers(reason, source)
            truncated = message[: MAX_MESSAGE_BYTES + 1]  # still over the limit, so a retry rejects it too
            futures.append(await producer.send(topics.dead_letters, truncated, UPLINK_KEY, headers=headers))
        await asyncio.gather(*futures)
