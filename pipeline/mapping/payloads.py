"""Detect the format of a Kafka or MQTT payload, and decode it."""

from typing import Any

from ..errors import HeadlandError
from .documents import decode_documents, is_known_entry, iter_entries, parse_documents
from .line_protocol import decode_lines, has_point
from .registry import SchemaRegistry, get_schema_id
from .upload import DecodedUpload


def parse_payload(payload: bytes, registry: SchemaRegistry) -> list[Any] | str:
    """Return the documents of JSON or of Confluent's framing, and otherwise the text.

    Raise HeadlandError if a framed payload cannot be decoded.
    """
    if get_schema_id(payload) is not None:
        return [registry.decode_record(payload)]
    try:
        text = payload.decode("utf-8-sig")
    except UnicodeError:
        return "\N{REPLACEMENT CHARACTER}"
    try:
        return list(parse_documents(text)) if text.lstrip().startswith(("{", "[")) else text
    except HeadlandError:
        return text


def decode_content(content: list[Any] | str, default_farm: str | None, received_s: float) -> DecodedUpload | None:
    """Decode the result of `parse_payload`. Return None unless it has an observation, a metric or a point."""
    if isinstance(content, str):
        return decode_lines(content, None, default_farm, received_s) if has_point(content) else None
    is_known = any(map(is_known_entry, iter_entries(content)))
    return decode_documents(content, default_farm, received_s) if is_known else None
