"""Decode a batch whose records may be in other systems' formats, each of which may hold many observations."""

import re
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from aiokafka import ConsumerRecord

from ..codecs.decode import DecodedBatch, decode_messages
from ..codecs.limits import MAX_MESSAGE_BYTES
from ..errors import HeadlandError
from ..mapping.payloads import decode_content, parse_payload
from ..mapping.registry import SchemaRegistry, get_schema_id
from ..mapping.upload import DecodedUpload, Message, format_errors
from ..model.names import find_name_error
from ..text import format_count

UNKNOWN_RECORD_ERROR = 'the record has no "readings"; map its fields to sensors with `headland bridge`'
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # Telegraf's `routing_key = "random"`


class ConvertedBatch(NamedTuple):
    records: Sequence[ConsumerRecord]  # a converted record is replaced by one for each observation, at its offset
    decoded: DecodedBatch  # of `records`
    dead_letters: list[tuple[ConsumerRecord, str]]  # original records, with the reason
    forwarded: list[tuple[ConsumerRecord, str]]  # with the farm


def decode_records(records: Sequence[ConsumerRecord], registry: SchemaRegistry, partition_count: int) -> ConvertedBatch:
    """Only a record that Headland's own codecs reject is converted, so their throughput is unaffected.

    Records without a key have no order across partitions. Their observations are therefore all forwarded, sorted by
    time: one that was processed at once would overtake the others and make them late.
    """
    decoded = decode_messages([record.value or b"" for record in records])
    indices = decoded.rejected.keys() - decoded.refusals.keys()
    uploads = {index: upload for index in indices if (upload := _convert_record(records[index], registry))}
    if not uploads:
        return ConvertedBatch(records, decoded, [], [])
    expanded, dead_letters, unordered = [], [], list[tuple[ConsumerRecord, Message]]()
    for index, record in enumerate(records):
        if not (upload := uploads.get(index)):
            expanded.append(record)
            continue
        if upload.errors:
            accepted = f"{format_count(upload.reading_count, 'reading')} accepted, but " if upload.messages else ""
            dead_letters.append((record, accepted + format_errors(upload.errors)))
        if partition_count > 1 and _find_key_farm(record) is None:
            unordered += [(record, message) for message in upload.messages]
        else:
            expanded += [_replace_message(record, message) for message in upload.messages]
    unordered.sort(key=lambda pair: pair[1].time_ms)
    forwarded = [(_replace_message(record, message), message.farm) for record, message in unordered]
    decoded = decode_messages([record.value or b"" for record in expanded])
    return ConvertedBatch(expanded, decoded, dead_letters, forwarded)


def _convert_record(record: ConsumerRecord, registry: SchemaRegistry) -> DecodedUpload | None:
    """Return None for an unknown format. The arrival time is the broker's, so that reprocessing is repeatable."""
    if not record.value or len(record.value) > MAX_MESSAGE_BYTES:
        return None
    received_s = record.timestamp / 1000
    try:
        upload = decode_content(parse_payload(record.value, registry), _find_key_farm(record), received_s)
    except HeadlandError as error:
        return DecodedUpload(received_s, errors=[str(error)])
    if upload is None and get_schema_id(record.value) is not None:
        return DecodedUpload(received_s, errors=[UNKNOWN_RECORD_ERROR])
    return upload


def _find_key_farm(record: ConsumerRecord) -> str | None:
    try:
        key = (record.key or b"").decode()
    except UnicodeError:
        return None
    return None if find_name_error(key) or _UUID_PATTERN.fullmatch(key) else key


def _replace_message(record: ConsumerRecord, message: Message) -> ConsumerRecord:
    converted = copy(record)
    converted.key, converted.value = message.farm.encode(), message.payload
    return converted
