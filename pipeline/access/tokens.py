"""Access tokens. A compacted topic holds each one's grant under the SHA-256 of its secret, and never the secret."""

import asyncio
import hashlib
import secrets
import string
from typing import Annotated, Literal, Self

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from ..alerts.routes import matches_farm
from ..config import Services
from ..errors import HeadlandError, format_unknown_name
from ..kafka import clients
from ..kafka.topics import ensure_topics
from ..model.names import Name
from ..model.times import load_timezone

type Scope = Literal["read", "act", "ingest"]

SECRET_LENGTH = 24  # 124 bits, in lowercase letters and digits, which fit a weather console's password field
MAX_NAME_LENGTH = 60


def _validate_timezone(name: str) -> str:
    try:
        return load_timezone(name).key
    except HeadlandError as error:
        raise ValueError(str(error)) from None


class Grant(BaseModel):
    """What one token may do. An unknown field is an error, since it may be a restriction from a newer version."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[Name, Field(max_length=MAX_NAME_LENGTH)]  # recorded as the person who acts
    scopes: Annotated[tuple[Scope, ...], Field(min_length=1)]
    farms: Annotated[tuple[Name, ...], Field(min_length=1)] | None  # None is every farm; a final `*` marks a prefix
    expires: AwareDatetime | None = None
    # For the catalog rows of a station that uploads with this token, since its protocol has no location.
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    timezone: Annotated[str, AfterValidator(_validate_timezone)] | None = None

    @model_validator(mode="after")
    def _validate_grant(self) -> Self:
        if not (self.name.strip() and self.name.isprintable()):
            raise ValueError("the name must have only printable characters, and not only spaces")
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together")
        return self

    def covers_farm(self, farm: str) -> bool:
        return self.farms is None or any(matches_farm(pattern, farm) for pattern in self.farms)

    @property
    def only_farm(self) -> str | None:
        """The farm, if the token covers exactly one."""
        return self.farms[0] if self.farms and len(self.farms) == 1 and not self.farms[0].endswith("*") else None

    def is_expired(self, now_s: float) -> bool:
        return self.expires is not None and self.expires.timestamp() <= now_s


def hash_secret(secret: str) -> bytes:
    """Unsalted and fast, since a secret is random."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest().encode()


class TokenTable:
    """The topic's content."""

    def __init__(self) -> None:
        self.grants: dict[bytes, Grant] = {}  # by the secret's hash

    @classmethod
    async def load(cls, topic: str, consumer: AIOKafkaConsumer) -> Self:
        """Read the topic, and leave `consumer` positioned after the last record that was applied."""
        table, partition, next_offset = cls(), TopicPartition(topic, 0), 0
        async for record in clients.read_to_end(consumer, [partition]):
            table.apply_record(record)
            next_offset = record.offset + 1
        consumer.seek(partition, next_offset)
        return table

    def apply_record(self, record: ConsumerRecord) -> None:
        """A tombstone or an invalid grant revokes the token."""
        try:
            self.grants[record.key or b""] = Grant.model_validate_json(record.value or b"")
        except ValueError:
            self.grants.pop(record.key or b"", None)

    def find_grant(self, secret: str, now_s: float) -> Grant | None:
        grant = self.grants.get(hash_secret(secret))
        return grant if grant and not grant.is_expired(now_s) else None


async def read_tokens(services: Services) -> TokenTable:
    topics = await ensure_topics(services, with_tokens=True)
    async with clients.open_consumer(services, fetch_max_wait_ms=10) as consumer:
        return await TokenTable.load(topics.tokens, consumer)


async def create_token(services: Services, grant: Grant, replaces: bool = False) -> str:
    """Store `grant` and return its secret. With `replaces`, revoke any token of the same name."""
    hashes = _find_hashes(await read_tokens(services), grant.name)
    if hashes and not replaces:
        raise HeadlandError(f"a token is already named {grant.name!r}; revoke it, or choose another name")
    secret = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(SECRET_LENGTH))
    record = {hash_secret(secret): grant.model_dump_json(exclude_defaults=True).encode()}
    await _write_records(services, {**dict.fromkeys(hashes), **record})
    return secret


async def revoke_token(services: Services, name: str) -> None:
    table = await read_tokens(services)
    if not (hashes := _find_hashes(table, name)):
        raise HeadlandError(format_unknown_name("token", name, [grant.name for grant in table.grants.values()][:20]))
    await _write_records(services, dict.fromkeys(hashes))


def _find_hashes(table: TokenTable, name: str) -> list[bytes]:
    return [key for key, grant in table.grants.items() if grant.name == name]


async def _write_records(services: Services, records: dict[bytes, bytes | None]) -> None:
    topics = await ensure_topics(services, with_tokens=True)
    async with clients.open_producer(services) as producer, asyncio.timeout(clients.REQUEST_TIMEOUT_S):
        await asyncio.gather(*[await producer.send(topics.tokens, value, key) for key, value in records.items()])
