"""Context managers that connect Kafka clients and translate their errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.helpers import create_ssl_context

from ..config import Services
from ..errors import HeadlandError
from .fetch_guard import FetchGuard

MAX_RECORD_BYTES = 32_000_000  # of a farm's saved state or a dead letter
MAX_BATCH_BYTES = 900_000  # below the default `max.message.bytes`, for topics that Headland did not create
REQUEST_TIMEOUT_S = 60.0
REJOIN_DELAY_S = 1.0
_CLOSE_TIMEOUT_S = 5.0

# aiokafka logs every retry; callers log each failure once instead.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def _build_connection_options(services: Services) -> dict[str, Any]:
    options: dict[str, Any] = {"bootstrap_servers": services.kafka, "client_id": "headland"}
    options["security_protocol"] = services.kafka_security
    if services.kafka_security.endswith("SSL"):
        files = services.kafka_ca_file, services.kafka_cert_file, services.kafka_key_file
        ca_file, cert_file, key_file = (file and str(file) for file in files)
        options["ssl_context"] = create_ssl_context(cafile=ca_file, certfile=cert_file, keyfile=key_file)
    if services.kafka_password:
        options["sasl_mechanism"] = services.kafka_sasl_mechanism
        options["sasl_plain_username"] = services.kafka_username
        options["sasl_plain_password"] = services.kafka_password.get_secret_value()
    return options


@asynccontextmanager
async def _open_client[Client: AIOKafkaAdminClient | AIOKafkaProducer | AIOKafkaConsumer](
    client_type: type[Client], services: Services, **options: Any
) -> AsyncIterator[Client]:
    client = client_type(**_build_connection_options(services) | options)
    try:
        await client.start()
        yield client
    finally:
        # While the broker is down, closing may block indefinitely, or raise the CancelledError of one of aiokafka's own
        # tasks, which would silently end the caller's.
        with suppress(TimeoutError):
            closing = client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop()
            await asyncio.wait_for(asyncio.gather(closing, return_exceptions=True), _CLOSE_TIMEOUT_S)


def open_admin(services: Services) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
    return _open_client(AIOKafkaAdminClient, services)


def open_producer(
    services: Services, max_batch_bytes: int = MAX_BATCH_BYTES, linger_ms: int = 0
) -> AbstractAsyncContextManager[AIOKafkaProducer]:
    """Open an idempotent producer, whose retries neither duplicate nor reorder records."""
    limits = {"max_batch_size": min(max_batch_bytes, MAX_BATCH_BYTES), "max_request_size": MAX_RECORD_BYTES}
    return _open_client(AIOKafkaProducer, services, enable_idempotence=True, linger_ms=linger_ms, **limits)


@asynccontextmanager
async def open_consumer(
    services: Services, max_record_bytes: int = MAX_RECORD_BYTES, **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
    """Open a consumer that yields a placeholder for a record that is corrupt or expands beyond `max_record_bytes`."""
    defaults = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "check_crcs": False}
    async with _open_client(AIOKafkaConsumer, services, **defaults | options) as consumer:
        FetchGuard(max_record_bytes).install(consumer)
        yield consumer


def build_group_options(services: Services, group_id: str) -> dict[str, Any]:
    session_ms = round(services.kafka_session_timeout * 1000)
    return {"group_id": group_id, "session_timeout_ms": session_ms, "heartbeat_interval_ms": min(session_ms // 5, 1000)}


async def read_to_end(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition], start_offsets: Mapping[int, int] | None = None
) -> AsyncIterator[ConsumerRecord]:
    """Yield the records from each partition's offset in `start_offsets`, or its beginning, up to its current end."""
    consumer.assign(partitions)
    starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    for partition in partitions:
        consumer.seek(partition, max(starts[partition], (start_offsets or {}).get(partition.partition, 0)))
    while unread := [partition for partition in partitions if await consumer.position(partition) < ends[partition]]:
        for partition, records in (await consumer.getmany(*unread, timeout_ms=1000)).items():
            for record in records:
                if record.offset < ends[partition]:
                    yield record


@contextmanager
def translate_kafka_errors(services: Services) -> Iterator[None]:
    try:
        yield
    except KafkaConnectionError:
        hint = "start one with `headland stack up`, or set HEADLAND_KAFKA"
        if services.kafka_security != "PLAINTEXT":
            hint = "check the address, the certificate, and the user name and password"
        raise HeadlandError(f"cannot reach Kafka at {services.kafka}; {hint}") from None
    except TimeoutError:
        raise HeadlandError(f"Kafka request to {services.kafka} timed out after {REQUEST_TIMEOUT_S:.0f} s") from None
    except KafkaError as error:
        raise HeadlandError(f"Kafka request to {services.kafka} failed: {error}") from None
