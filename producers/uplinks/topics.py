"""Select the catalog rows that apply to the payload of a mapped topic."""

import json
from typing import Any

from ...pipeline.errors import HeadlandError
from .devices import ABSENT, FieldMapping, get_field, index_fields

_GAP_PAYLOADS = ("", "unavailable", "unknown")  # a cleared retained message, and Home Assistant's states


def list_documents(content: list[Any] | str, mappings: list[FieldMapping]) -> list[dict[str, Any]]:
    """Return the objects in a topic's parsed payload. Each has itself, or a bare value, under the empty field name."""
    if isinstance(content, str):
        if (text := content.strip()) in _GAP_PAYLOADS:
            return []
        if all(mapping.source.field for mapping in mappings):
            raise HeadlandError("the payload is not valid JSON; for a bare value, leave `field` empty")
        try:
            return [{"": json.loads(text)}]
        except ValueError, RecursionError:
            return [{"": text}]
    documents = []
    for value in content:
        is_batch = isinstance(value, list) and all(isinstance(entry, dict) for entry in value)
        documents += [index_fields(entry) | {"": entry} for entry in (value if is_batch else [value])]
    return documents


def group_matching_mappings(
    document: dict[str, Any], mappings: list[FieldMapping]
) -> dict[tuple[str | None, str | None], list[FieldMapping]]:
    """Return the mappings whose `match` holds, by `time_field` and time zone, which determine a reading's time."""
    groups = {}
    for mapping in mappings:
        if all(str(get_field(document, key)).casefold() == value.casefold() for key, value in mapping.source.match):
            groups.setdefault((mapping.source.time_field, mapping.sensor.timezone), []).append(mapping)
    return groups


def format_match(document: dict[str, Any], mappings: list[FieldMapping]) -> str:
    """Return the `match` that would select `document`, by the fields that `mappings` use."""
    values = {key: get_field(document, key) for mapping in mappings for key, _ in mapping.source.match}
    return "&".join(f"{key}={value}" for key, value in values.items() if value is not ABSENT)
