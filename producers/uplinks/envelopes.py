"""Parse the JSON uplink envelopes of ChirpStack v4 and The Things Stack v3.

Both are generated from Protobuf, which omits keys whose value is zero or empty.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ...pipeline.codecs.limits import MAX_MESSAGE_BYTES, find_future_time_error
from ...pipeline.model.records import LIVE

MIN_UPLINK_TIME = datetime(2015, 1, 1, tzinfo=UTC)  # predates LoRaWAN: an earlier time means an unset gateway clock

_CHIRPSTACK_UPLINK_KEYS = {"rxInfo", "fCnt", "fPort", "data", "object"}


class InvalidUplinkError(Exception):
    """The message is the dead-letter reason. It never quotes the envelope, which may contain session keys."""


class UnknownEventError(InvalidUplinkError):
    """The message is not from a LoRaWAN network server, or not in JSON."""


class Uplink(NamedTuple):
    eui: str  # either `eui` or `name` may be empty
    name: str
    time: datetime
    frame_id: str  # equal for every reception of one transmission
    has_payload: bool  # false if it carries only MAC commands
    decoded: dict[str, Any]


def parse_uplink(message: bytes, now_s: float) -> Uplink | None:
    """Parse an uplink event. Return None for any other event, such as a join."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise InvalidUplinkError(f"the uplink is larger than {MAX_MESSAGE_BYTES:,} bytes")
    try:
        event = json.loads(message)
    except ValueError, RecursionError:
        raise UnknownEventError("the uplink is not JSON; in ChirpStack's integration, set json=true") from None
    try:
        if isinstance(event, dict) and "deviceInfo" in event:
            return _parse_chirpstack(event, now_s)
        if isinstance(event, dict) and "end_device_ids" in event:
            return _parse_things_stack(event, now_s)
    except AttributeError, TypeError, RecursionError:
        raise InvalidUplinkError("a field of the uplink has the wrong type") from None
    raise UnknownEventError("the message is not an event of ChirpStack v4 or The Things Stack v3")


def _parse_chirpstack(event: dict[str, Any], now_s: float) -> Uplink | None:
    if _CHIRPSTACK_UPLINK_KEYS.isdisjoint(event) or "integrationName" in event:
        return None
    device, receptions = event["deviceInfo"], event.get("rxInfo") or []
    times = [event.get("time"), *(info.get(key) for key in ("nsTime", "gwTime", "time") for info in receptions)]
    names = device.get("devEui"), device.get("deviceName")
    frame = event.get("devAddr"), event.get("fCnt") or 0
    return _build_uplink(names, _find_valid_time(times, now_s), frame, event.get("data"), event.get("object"))


def _parse_things_stack(event: dict[str, Any], now_s: float) -> Uplink | None:
    if "uplink_message" not in event or event.get("simulated"):  # the console's test uplinks are not measurements
        return None
    device, message = event["end_device_ids"], event["uplink_message"]
    time = _find_valid_time([message.get("received_at"), event.get("received_at")], now_s)
    names = device.get("dev_eui"), device.get("device_id")
    frame = device.get("dev_addr"), message.get("f_cnt") or 0
    return _build_uplink(names, time, frame, message.get("frm_payload"), message.get("decoded_payload"))


def _build_uplink(names: tuple[Any, Any], time: datetime, frame: tuple[Any, Any], raw: Any, decoded: Any) -> Uplink:
    eui, name = ((value or "").strip() for value in names)
    if not (eui or name):
        raise InvalidUplinkError("the uplink has neither a DevEUI nor a device name")
    if not isinstance(decoded or {}, dict):
        raise InvalidUplinkError("the uplink's decoded payload is not an object")
    identity = json.dumps([eui.lower() or name, str(frame[0]).lower(), str(frame[1]), raw or decoded], sort_keys=True)
    return Uplink(eui, name, time, identity, bool(raw), decoded or {})


def _find_valid_time(texts: Iterable[Any], now_s: float) -> datetime:
    """Return the first valid timestamp. Arrival time is no fallback, since it would differ on redelivery."""
    for text in texts:
        with suppress(ValueError, TypeError, OverflowError):  # missing, malformed or naive
            timestamp = datetime.fromisoformat(text)
            if timestamp >= MIN_UPLINK_TIME and not find_future_time_error(LIVE, timestamp.timestamp(), now_s):
                return timestamp
    raise InvalidUplinkError("the uplink has no time, or only one that is in the future or before 2015")
