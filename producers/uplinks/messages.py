"""A message as the bridge receives it, and the time at which its readings were measured."""

from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from ...pipeline.codecs.limits import MAX_LIVE_AHEAD_S
from ...pipeline.codecs.timestamps import parse_time_ms
from ...pipeline.kafka.dead_letters import build_uplink_source
from ...pipeline.model.times import HOUR_S, MINUTE_S, load_timezone
from .devices import get_field

ARRIVAL = "arrival"  # a `time_field` that ignores the payload's time
TIME_KEYS = ("last_seen", "time", "Time", "timestamp", "ts")  # a Zigbee device's `time` may be a timer
UNTIMED_REASON = "the message has no usable time, and the broker held it for an unknown period"
MIN_CLOCK_S = datetime(2001, 1, 1, tzinfo=UTC).timestamp()  # a clock that has not been set starts in 1970 or 2000
ZONE_STEP_S, MAX_ZONE_OFFSET_S, MAX_TRANSIT_S = 15 * MINUTE_S, 14 * HOUR_S, 2 * MINUTE_S
# Tasmota's and rtl_433's. Both publish as they measure, by a clock whose zone is often not the farm's.
_REAL_TIME_KEYS = ("Time", "model")


class SourceMessage(NamedTuple):
    payload: bytes
    topic: str = ""
    published_s: float | None = None  # None if it is unknown, as for a message that an MQTT broker stored
    is_retained: bool = False

    @classmethod
    def from_dead_letter(cls, payload: bytes, source: str) -> Self:
        _, _, published, topic = [*source.split(":", 3), "", ""][:4]
        return cls(payload, topic, float(published) if published else None)

    def format_source(self) -> str:
        """Return a dead letter's `source`, with what a retry needs."""
        published = "" if self.published_s is None else f"{self.published_s:.3f}"
        return f"{build_uplink_source(self.payload)}:{published}:{self.topic}"


class UntimedError(ValueError):
    """Stamping a stored message with the present would report an old value as current."""


def resolve_time_s(
    document: dict[str, Any], message: SourceMessage, time_field: str | None, timezone: str | None, now_s: float
) -> float:
    """Return the document's own time, or the message's if it has none or its clock is unset or fast."""
    stated = _find_stated_time(document, time_field)
    try:
        candidates_s = [] if stated is None else [parse_time_ms(stated) / 1000]
    except ValueError:
        if isinstance(stated, str) and not stated.isdigit():
            candidates_s = _list_local_times_s(stated, document, message, timezone)
        else:
            candidates_s = []  # an uptime
    limit_s = (message.published_s or now_s) + MAX_LIVE_AHEAD_S
    time_s = max((time_s for time_s in candidates_s if MIN_CLOCK_S <= time_s <= limit_s), default=message.published_s)
    if time_s is None:
        raise UntimedError(UNTIMED_REASON)
    return time_s


def _find_stated_time(document: dict[str, Any], time_field: str | None) -> str | float | None:
    if time_field == ARRIVAL:
        return None
    values = (get_field(document, key) for key in ([time_field] if time_field else TIME_KEYS))
    stated = next((value for value in values if isinstance(value, str | int | float)), None)
    if time_field and stated is None:
        raise ValueError(f"the message has no time in the field {time_field!r}")
    return stated


def _list_local_times_s(
    text: str, document: dict[str, Any], message: SourceMessage, timezone: str | None
) -> list[float]:
    """Return the instants that a time without a zone can be: two in the hour when daylight saving ends."""
    try:
        local = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"cannot parse the time {text!r:.40}; set `time_field` to another, or to {ARRIVAL}") from None
    wall_s = local.replace(tzinfo=UTC).timestamp()
    if message.is_retained or local.tzinfo or wall_s < MIN_CLOCK_S:
        return []
    if message.published_s and any(key in document for key in _REAL_TIME_KEYS):
        offset_s = round((wall_s - message.published_s) / ZONE_STEP_S) * ZONE_STEP_S
        if abs(offset_s) <= MAX_ZONE_OFFSET_S and abs(wall_s - offset_s - message.published_s) <= MAX_TRANSIT_S:
            return [wall_s - offset_s]
        if not timezone:
            return []
    if not timezone:
        raise ValueError("the message's time has no zone; give the farm a `timezone` in the catalog")
    return [local.replace(tzinfo=load_timezone(timezone), fold=fold).timestamp() for fold in (0, 1)]
