"""Translate the bridge's messages into observations and dead letters. The only I/O is logging."""

import json
import logging
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ...pipeline.codecs.limits import MAX_MESSAGE_BYTES
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka.dead_letters import build_uplink_source
from ...pipeline.mapping.payloads import decode_content, parse_payload
from ...pipeline.mapping.registry import SchemaRegistry
from ...pipeline.mapping.upload import DecodedUpload, format_errors
from ...pipeline.model.records import LIVE
from ...pipeline.model.times import MINUTE_S, format_iso, to_datetime
from ...pipeline.refusals import summarize_refusals
from .devices import Devices, FieldMapping, extract_readings
from .envelopes import InvalidUplinkError, UnknownEventError, Uplink, parse_uplink
from .messages import UNTIMED_REASON, SourceMessage, UntimedError, resolve_time_s
from .topics import format_match, group_matching_mappings, list_documents

UPLINK_WINDOW_S = 5 * MINUTE_S  # covers retransmissions; finite, since a restart resets the frame counter
TOPIC_WINDOW_S = 0.5  # covers a radio's repeats and a gateway's message for each attribute, but not sampling at 1 Hz
MAX_CACHED_FRAMES = 100_000
MAX_WARNINGS = 10_000
_TOPIC_OUTCOMES = ("published", "repeats", "retained", "unmapped")  # the first that applies

log = logging.getLogger(__name__)


@dataclass
class TranslationResult:
    observations: list[tuple[str, bytes]] = field(default_factory=list)  # farm and JSON message
    dead_letters: list[tuple[bytes, str, str]] = field(default_factory=list)  # payload, reason and source

    def add_observations(self, readings_by_farm: dict[str, list[dict[str, Any]]], time: datetime) -> None:
        for farm, readings in readings_by_farm.items():
            observation = {"farm": farm, "time": format_iso(time), "readings": readings}
            self.observations.append((farm, json.dumps(observation).encode()))


class FrameCache:
    """Detects a retransmission, which has a new timestamp, so that a worker would count its rain twice."""

    def __init__(self, window_s: float = UPLINK_WINDOW_S) -> None:
        self._window_s = window_s
        self._times: OrderedDict[int, datetime] = OrderedDict()  # by the hash of `frame_id`

    def find_earlier_time(self, frame_id: str, time: datetime) -> datetime | None:
        """Return the time of the frame's first transmission, or record `time` as that and return None."""
        frame = hash(frame_id)
        if (first := self._times.get(frame)) and abs((time - first).total_seconds()) < self._window_s:
            return first
        self._times[frame] = time
        if len(self._times) > MAX_CACHED_FRAMES:
            self._times.popitem(last=False)
        return None


class Translator:
    """A message is mapped by its topic if the catalog lists that, and otherwise by its format."""

    def __init__(self, devices: Devices, registry: SchemaRegistry | None = None) -> None:
        self._devices, self.registry = devices, registry or SchemaRegistry()
        self._uplink_frames, self._topic_frames = FrameCache(), FrameCache(TOPIC_WINDOW_S)
        self._warned: set[str] = set()
        self.counts: Counter[str] = Counter()  # messages by outcome

    def translate(self, messages: Iterable[SourceMessage], now_s: float) -> TranslationResult:
        """The schemas that `messages` need must already be in `registry`."""
        result = TranslationResult()
        for message in messages:
            try:
                outcome = self._translate_message(message, now_s, result)
            except (InvalidUplinkError, HeadlandError) as error:
                # An uplink has its own time, so a redelivery is the same dead letter.
                is_uplink = type(error) is InvalidUplinkError or not message.topic
                source = build_uplink_source(message.payload) if is_uplink else message.format_source()
                outcome, prefix = "dead letters", "" if is_uplink else f"topic {message.topic!r:.200}: "
                result.dead_letters.append((message.payload, f"{prefix}{error}", source))
                self._warn_once(f"{prefix}{error}; such messages go to `headland dead-letters`")
            self.counts[outcome] += 1
        return result

    def _translate_message(self, message: SourceMessage, now_s: float, result: TranslationResult) -> str:
        """Add the message's observations to `result`, and return its outcome."""
        if len(message.payload) > MAX_MESSAGE_BYTES:
            raise InvalidUplinkError(f"the message is larger than {MAX_MESSAGE_BYTES:,} bytes")
        if mappings := self._devices.find_topic_mappings(message.topic):
            return self._translate_topic(message, mappings, now_s, result)
        try:
            return self._translate_uplink(parse_uplink(message.payload, now_s), result)
        except UnknownEventError:
            if not message.topic:  # a webhook's dead letter
                raise
            content = parse_payload(message.payload, self.registry)
            if upload := decode_content(content, self._devices.default_farm, message.published_s or now_s):
                return self._translate_upload(message, upload, result)
            # An MQTT wildcard also delivers availability and status topics. A Kafka topic's name has no slash.
            is_skipped = self._devices.topics and "/" in message.topic and not message.topic.endswith("/up")
            if not is_skipped and self._devices.has_uplinks:
                raise
        if not is_skipped:
            raise HeadlandError("the message is in no known format; map it with the catalog's `topic` and `field`")
        self._warn_once(f"topic {message.topic!r:.200} is not in the catalog, so its messages are skipped")
        return "unmapped"

    def _translate_uplink(self, uplink: Uplink | None, result: TranslationResult) -> str:
        if uplink is None:
            return "other events"
        device = " ".join(f"{name!r:.80}" for name in (uplink.eui, uplink.name) if name)
        if (mappings := self._devices.find_mappings(uplink)) is None:
            raise InvalidUplinkError(f"device {device} is not in the catalog")
        if not mappings:
            return "ignored"
        if self._uplink_frames.find_earlier_time(uplink.frame_id, uplink.time):
            return "repeats"
        if not uplink.decoded:
            if uplink.has_payload:
                self._warn_once(f"the network server did not decode a payload of device {device}; check its codec")
            return "without readings"
        readings, refusals = self._extract_readings(uplink.decoded, mappings, f"device {device}")
        result.add_observations(readings, uplink.time)
        if refusals:
            raise InvalidUplinkError(f"device {device}: {summarize_refusals(refusals)}")
        return "published" if readings else "without readings"

    def _translate_topic(
        self, message: SourceMessage, mappings: list[FieldMapping], now_s: float, result: TranslationResult
    ) -> str:
        outcomes, errors, topic = set[str](), list[str](), f"topic {message.topic!r:.200}"
        for document in list_documents(parse_payload(message.payload, self.registry), mappings):
            if not (groups := group_matching_mappings(document, mappings)):
                outcomes.add("unmapped")
                sender = format_match(document, mappings)
                self._warn_once(f"{topic}: no row matches {sender!r:.200}, so its messages are skipped")
            for (time_field, timezone), matching in groups.items():
                readings, refusals = self._extract_readings(document, matching, topic)
                errors += [summarize_refusals(refusals)] if refusals else []
                if not readings:
                    continue
                try:
                    time = to_datetime(resolve_time_s(document, message, time_field, timezone, now_s))
                except ValueError as error:
                    if message.is_retained and isinstance(error, UntimedError):
                        outcomes.add("retained")
                    else:
                        errors.append(str(error))
                    continue
                if self._topic_frames.find_earlier_time(json.dumps(readings), time):
                    outcomes.add("repeats")
                else:
                    outcomes.add("published")
                    result.add_observations(readings, time)
        if errors:
            raise HeadlandError(format_errors(list(dict.fromkeys(errors))))
        return min(outcomes, key=_TOPIC_OUTCOMES.index, default="without readings")

    def _translate_upload(self, message: SourceMessage, upload: DecodedUpload, result: TranslationResult) -> str:
        if upload.has_untimed_point and message.published_s is None:
            if message.is_retained:
                return "retained"
            raise HeadlandError(UNTIMED_REASON)
        if farms := self._devices.farms:  # whoever may publish to the broker must not reach other farms
            if upload.runs - {LIVE}:
                raise HeadlandError('a bridge with a catalog takes no observation with a "run"')
            if others := sorted({observation.farm for observation in upload.messages} - farms):
                upload.errors.append(f"the farm {others[0]!r} is not in the bridge's catalog")
        accepted = [observation for observation in upload.messages if not farms or observation.farm in farms]
        result.observations += [(observation.farm, observation.payload) for observation in accepted]
        if upload.errors:
            raise HeadlandError(format_errors(upload.errors))
        return "published" if accepted else "without readings"

    def _extract_readings(
        self, decoded: dict[str, Any], mappings: list[FieldMapping], sender: str
    ) -> tuple[dict[str, list[dict[str, Any]]], list[str]]:
        readings, refusals, absent_fields = extract_readings(decoded, mappings)
        for name in absent_fields:
            self._warn_once(f"{sender} sent no field {name!r}", f"; it has {[*filter(None, decoded)]!r:.300}")
        return readings, refusals

    def _warn_once(self, message: str, detail: str = "") -> None:
        if message not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(message)
            log.warning("%s%s", message, detail)
