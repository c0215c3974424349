"""Confluent's wire format: a zero byte, a big-endian schema ID, and a record whose schema is in a schema registry."""

import io
import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import fastavro
import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from ..config import Services
from ..errors import HeadlandError
from ..http_client import create_http_client

HEADER_BYTES = 5
REQUEST_TIMEOUT_S = 5.0
NO_REGISTRY_ERROR = "the message has Confluent's framing; set HEADLAND_SCHEMA_REGISTRY_URL"
_RETRIABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class RegistryUnavailableError(HeadlandError):
    """The request may succeed later, so the messages that need it must be neither acknowledged nor rejected."""


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _RegisteredSchema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # omitted for Avro
    references: list[_Reference] | None = None


def get_schema_id(payload: bytes) -> int | None:
    return int.from_bytes(payload[1:HEADER_BYTES]) if len(payload) >= HEADER_BYTES and payload[0] == 0 else None


class SchemaRegistry:
    """Only `fetch_schemas` does I/O. A schema never changes, so it is cached for the life of the process."""

    def __init__(self, services: Services | None = None) -> None:
        self.url = services and services.schema_registry_url
        self._decoders: dict[int, Callable[[bytes], Any]] = {}
        self._errors: dict[int, str] = {}  # of the last fetch only, since a schema may be registered later
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if services and (password := services.schema_registry_password):
            credentials = f"{services.schema_registry_username}:{password.get_secret_value()}"
            self._headers |= urllib3.make_headers(basic_auth=credentials)

    def find_missing_ids(self, payloads: Iterable[bytes]) -> set[int]:
        """Return the schema IDs to fetch before `payloads` are decoded."""
        schema_ids = set(map(get_schema_id, payloads)) if self.url else ()
        return {schema_id for schema_id in schema_ids if schema_id is not None and schema_id not in self._decoders}

    def fetch_schemas(self, schema_ids: Iterable[int]) -> None:
        """Raise RegistryUnavailableError in an outage, and HeadlandError if the credentials are refused."""
        self._errors = {}
        with create_http_client(self.url or "", REQUEST_TIMEOUT_S) as client:
            for schema_id in set(schema_ids) - self._decoders.keys():
                try:
                    self._decoders[schema_id] = self._fetch_decoder(client, schema_id)
                except ValueError as error:
                    self._errors[schema_id] = f"schema {schema_id} is unusable: {error!s:.200}"

    def decode_record(self, payload: bytes) -> Any:
        """Return the record as JSON types, with a timestamp as text. Raise HeadlandError if it cannot be decoded."""
        schema_id = get_schema_id(payload) or 0
        if not (decode := self._decoders.get(schema_id)):
            raise HeadlandError(self._errors.get(schema_id, NO_REGISTRY_ERROR))
        try:
            return decode(payload[HEADER_BYTES:])
        except Exception:  # fastavro raises arbitrary exception types on corrupt input
            raise HeadlandError(f"the message is damaged, or was not written with schema {schema_id}") from None

    def _fetch_decoder(self, client: urllib3.PoolManager, schema_id: int) -> Callable[[bytes], Any]:
        registered = self._fetch_schema(client, f"/schemas/ids/{schema_id}")
        if registered.schema_type == "JSON":
            return json.loads
        if registered.schema_type not in (None, "AVRO"):
            raise ValueError(f"its type is {registered.schema_type}, not AVRO or JSON")
        return partial(_decode_avro, self._parse_schema(client, registered, {}, set()))

    def _parse_schema(
        self, client: urllib3.PoolManager, registered: _RegisteredSchema, named_types: dict[str, Any], paths: set[str]
    ) -> Any:
        """Parse each referenced schema into `named_types` first. `paths` are those already fetched."""
        for reference in registered.references or ():
            if (path := f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}") not in paths:
                paths.add(path)
                self._parse_schema(client, self._fetch_schema(client, path), named_types, paths)
        try:
            return fastavro.parse_schema(json.loads(registered.schema), named_types)
        except Exception as error:
            raise ValueError(f"it is not valid Avro ({error!r})") from None

    def _fetch_schema(self, client: urllib3.PoolManager, path: str) -> _RegisteredSchema:
        registry = f"the schema registry at {self.url}"
        try:
            response = client.request("GET", f"{self.url}{path}", headers={**client.headers, **self._headers})
        except (HTTPError, OSError) as error:
            raise RegistryUnavailableError(f"cannot reach {registry}: {type(error).__name__}") from None
        if response.status == HTTPStatus.UNAUTHORIZED:
            raise HeadlandError(f"{registry} returned 401; check HEADLAND_SCHEMA_REGISTRY_USERNAME and _PASSWORD")
        if response.status in _RETRIABLE_STATUSES or response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise RegistryUnavailableError(f"{registry} returned {response.status}")
        if response.status != HTTPStatus.OK:
            raise ValueError(f"{registry} returned {response.status} for {path}")
        try:
            return msgspec.json.decode(response.data, type=_RegisteredSchema)
        except ValueError:
            raise ValueError(f"{registry} returned no schema for {path}") from None


@cache
def get_registry(services: Services) -> SchemaRegistry:
    """Return the process's one client, so that its cache outlasts a rebalance during an outage of the registry."""
    return SchemaRegistry(services)


def _decode_avro(schema: Any, body: bytes) -> Any:
    stream = io.BytesIO(body)
    record = fastavro.schemaless_reader(stream, schema)
    if stream.read(1):
        raise ValueError("trailing bytes")
    return msgspec.to_builtins(record)
