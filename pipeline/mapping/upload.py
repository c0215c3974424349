"""What every decoder returns: Kafka messages, the catalog rows that the format implies, and the unused input."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from ..catalog import MAX_SENSORS_PER_FARM, Sensor
from ..codecs.limits import MAX_MESSAGE_BYTES, MAX_RUN_AHEAD_S, MIN_TIME_MS
from ..errors import HeadlandError
from ..model.names import find_name_error
from ..model.records import LIVE
from ..model.times import format_iso, to_datetime
from ..refusals import format_refusal

type Reading = dict[str, Any]  # as in an observation's JSON

MAX_OBSERVATIONS = 10_000  # in one upload, with its invalid ones: Kafka must acknowledge all within a client's timeout
MAX_LISTED_ERRORS = 10


class Message(NamedTuple):
    farm: str
    payload: bytes  # a JSON observation
    time_ms: int


class UploadTooLargeError(HeadlandError):
    """The sender should split the upload."""


def require_observation_count(count: int) -> None:
    if count > MAX_OBSERVATIONS:
        raise UploadTooLargeError(f"the upload has more than {MAX_OBSERVATIONS:,} observations; send smaller batches")


def format_errors(errors: list[str]) -> str:
    omitted = [f"and {len(errors) - MAX_LISTED_ERRORS:,} more"] if len(errors) > MAX_LISTED_ERRORS else []
    return "; ".join([*errors[:MAX_LISTED_ERRORS], *omitted])


@dataclass
class DecodedUpload:
    """Each reading of the input is in a message, is counted as ignored, or has an error."""

    received_s: float
    messages: list[Message] = field(default_factory=list)
    runs: set[str] = field(default_factory=set)
    implied_sensors: dict[str, tuple[Sensor, ...]] = field(default_factory=dict)  # by farm
    reading_count: int = 0
    ignored_count: int = 0  # fields that are gaps, text, or of no known meaning
    has_untimed_point: bool = False  # which took `received_s` as its time
    errors: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # of invalid readings that are in `messages`

    def add_observation(self, farm: str, time_ms: int, readings: list[Reading]) -> None:
        """Raise ValueError if a worker would reject the whole observation."""
        self.validate_header(LIVE, farm, time_ms)
        valid_readings = []
        for reading in readings:
            if error := find_name_error(reading["sensor"]):
                self.errors.append(format_refusal(reading["sensor"], error))
            else:
                valid_readings.append(reading)
        if valid_readings:
            observation = {"farm": farm, "time": format_iso(to_datetime(time_ms / 1000)), "readings": valid_readings}
            self.add_message(LIVE, Message(farm, msgspec.json.encode(observation), time_ms), len(valid_readings))

    def add_message(self, run: str, message: Message, reading_count: int) -> None:
        if len(message.payload) > MAX_MESSAGE_BYTES or reading_count > MAX_SENSORS_PER_FARM:
            raise ValueError(f"an observation exceeds {MAX_MESSAGE_BYTES:,} bytes or {MAX_SENSORS_PER_FARM:,} readings")
        self.messages.append(message)
        self.runs.add(run)
        self.reading_count += reading_count

    def validate_header(self, run: str, farm: str, time_ms: int) -> None:
        """A time that is ahead by less than MAX_RUN_AHEAD_S is valid, since a worker corrects a fast clock."""
        if error := find_name_error(farm) or find_name_error(run):
            raise ValueError(error)
        if not MIN_TIME_MS <= time_ms <= (self.received_s + MAX_RUN_AHEAD_S) * 1000:
            raise ValueError("the time is before the year 1700, or more than 366 days in the future")
