"""JSON documents and Avro records: Headland's observations and Telegraf's metrics, singly or in batches."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..codecs.json_message import decode_tolerant
from ..codecs.timestamps import parse_time_ms
from ..errors import HeadlandError
from ..model.names import find_name_error
from ..model.records import LIVE
from .points import PointMerger
from .upload import DecodedUpload, Message, require_observation_count

_NON_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()  # unlike msgspec, it accepts NaN, and reports where a value ends


def parse_documents(text: str) -> Iterator[Any]:
    """Yield each JSON value of `text`, which may have several."""
    if not (start := _NON_SPACE.search(text)):
        raise HeadlandError("the body is empty; send an observation as JSON")
    while start:
        try:
            document, end = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise HeadlandError(f"the body is not valid JSON: {error!s:.100}") from None
        yield document
        start = _NON_SPACE.search(text, end)


def iter_entries(documents: Iterable[Any]) -> Iterator[Any]:
    """Yield the elements of each array or Telegraf batch, and each other document itself."""
    for document in documents:
        is_batch = isinstance(document, dict) and document.keys() == {"metrics"}
        entries = document["metrics"] if is_batch else document
        yield from entries if isinstance(entries, list) else [document]


def is_known_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and ("readings" in entry or _is_metric(entry))


def decode_documents(documents: Iterable[Any], default_farm: str | None, received_s: float) -> DecodedUpload:
    """`default_farm` is for a metric with no `farm` tag."""
    upload = DecodedUpload(received_s)
    points = PointMerger(upload, default_farm)
    for number, entry in enumerate(iter_entries(documents), 1):
        label = f"{'metric' if _is_metric(entry) else 'observation'} {number}"
        try:
            if _is_metric(entry):
                _add_metric(points, entry)
            else:
                upload.refusals += [f"{label}: {reason}" for reason in _add_observation(upload, entry)]
        except ValueError as error:
            upload.errors.append(f"{label}: {error}")
        require_observation_count(len(upload.messages) + points.observation_count + len(upload.errors))
    points.flush_observations()
    upload.messages.sort(key=lambda message: message.time_ms)  # a worker takes an older reading as late
    return upload


def _is_metric(entry: Any) -> bool:
    return isinstance(entry, dict) and "fields" in entry and "name" in entry and "readings" not in entry


def _add_metric(points: PointMerger, metric: dict[str, Any]) -> None:
    match {"tags": {}, "timestamp": None} | metric:
        case {
            "name": str(name),
            "tags": dict(tags),
            "fields": dict(fields),
            "timestamp": str() | int() | float() | None as time,
        }:
            tags = {key: str(value) for key, value in tags.items() if value not in (None, "")}
            points.add_point(name, tags, fields, None if time is None else parse_time_ms(time))
        case _:
            raise ValueError('expected the string "name", the objects "tags" and "fields", and the time "timestamp"')


def _add_observation(upload: DecodedUpload, entry: Any) -> list[str]:
    """Return why any readings are invalid. They stay in the message, so that a worker records it as a dead letter."""
    try:
        payload = json.dumps(entry).encode()
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    observation = decode_tolerant(payload)
    run, time_ms = LIVE if observation.run is None else observation.run, parse_time_ms(observation.time)
    upload.validate_header(run, observation.farm, time_ms)
    name_errors = list(filter(None, (find_name_error(reading.sensor) for reading in observation.readings)))
    upload.add_message(run, Message(observation.farm, payload, time_ms), len(observation.readings) - len(name_errors))
    return [*observation.refusals, *name_errors]
