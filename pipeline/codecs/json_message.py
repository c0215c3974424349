"""Decodes one JSON observation: by a strict decoder that is fast, or else reading by reading."""

import math
import re
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from ..refusals import format_refusal
from .values import UNIT_KEYS, choose_unit, find_unit, parse_value

NO_READINGS_ERROR = '"readings" is missing or is not a list or an object'
_FIELD_ERRORS = {
    "farm": '"farm" is missing or is not a string',
    "time": '"time" is missing, or is neither a string such as "2026-04-07T05:00:00Z" nor a number',
    "run": '"run" is not a string',
    "readings": NO_READINGS_ERROR,
}
_OPTION_TYPES = {"cumulative": bool | None, "counter": str | None, "calibrated": bool | None}
_FIELD_IN_ERROR = re.compile(r"(?:field `|\.)(\w+)`")  # msgspec names a missing field, or ends with a path
_NUMBER_PATTERN = re.compile(
    rb"""
    (?:                                           # skip:
        "run" \s*:\s* [-\w]+                      #   the value of "run", where null would mean a live farm
      | " (?: [^"\\]++ | \\. )*+ "?               #   strings
      | -?\d{1,308}+ (?:\.\d++)?+ (?![\deE])      #   numbers that cannot overflow
      | [^-"\dNI]++
    )++
    | (?P<number> -? (?: NaN | Infinity | (?:0|[1-9]\d*) (?:\.\d+)? (?:[eE][-+]?\d+)? ) )
    """,
    re.VERBOSE | re.DOTALL,
)


def _build_message_decoder(readings_type: Any, unit_type: Any) -> msgspec.json.Decoder[Any]:
    # `readings` is before `time`, which a notice may lack too: msgspec reports the first missing field.
    fields = [("farm", str), ("readings", readings_type), ("time", str | int | float), ("run", str | None, None)]
    units = [(key, unit_type, None) for key in UNIT_KEYS]
    return msgspec.json.Decoder(msgspec.defstruct("Observation", fields + units, gc=False))


def _build_reading_type(**option_types: Any) -> Any:
    """An option outside `option_types` fails validation unless it is null, so the result needs no test for one."""
    options = [(key, option_types.get(key), None) for key in (*UNIT_KEYS, *_OPTION_TYPES)]
    fields = [("sensor", str), ("value", float | None), *options]
    return msgspec.defstruct("Reading", fields, namespace={"message_unit": None}, gc=False)


_PlainReading, _ReadingWithOptions = _build_reading_type(), _build_reading_type(unit=str | None, **_OPTION_TYPES)
decode_strict = _build_message_decoder(list[_PlainReading], None).decode
_decode_with_options = _build_message_decoder(list[_ReadingWithOptions] | dict[str, float | None], None).decode
_decode_envelope = _build_message_decoder(list[msgspec.Raw] | dict[str, msgspec.Raw], Any).decode
_decode_reading = msgspec.json.Decoder(float_hook=float).decode  # the hook turns an overflow into infinity


class Reading(NamedTuple):
    sensor: str
    value: float
    unit: str | None  # this and the rest are the `READING_OPTIONS`
    message_unit: str | None
    cumulative: bool | None = None
    counter: str | None = None
    calibrated: bool | None = None


class TolerantMessage(NamedTuple):
    run: str | None
    farm: str
    time: str | float
    readings: list[Reading]
    refusals: list[str]  # the reason for each invalid reading


def decode_tolerant(payload: bytes) -> TolerantMessage:
    """Decode `payload` without its invalid readings. Raise ValueError with the reason if it is invalid as a whole."""
    with suppress(ValueError, RecursionError):  # ten times as fast, for a farm that states every reading's unit
        valid = _decode_with_options(payload)
        if isinstance(readings := valid.readings, dict):
            readings = [_PlainReading(*entry) for entry in readings.items()]
        return TolerantMessage(valid.run, valid.farm, valid.time, readings, [])
    try:
        try:
            envelope = _decode_envelope(payload)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError) and "out of range" not in str(error):
                raise
            # JSON has no NaN or Infinity, but Python writes them. msgspec also rejects an overflow such as 1e999.
            envelope = _decode_envelope(_NUMBER_PATTERN.sub(_replace_non_finite, payload))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ValueError(_describe_error(payload, error)) from None
    message = TolerantMessage(envelope.run, envelope.farm, envelope.time, [], [])
    message_units = find_unit(msgspec.structs.asdict(envelope))
    is_map = isinstance(envelope.readings, dict)
    for sensor, raw_reading in envelope.readings.items() if is_map else zip(repeat(None), envelope.readings):
        try:
            message.readings.append(_parse_reading(raw_reading, sensor, message_units))
        except ValueError as error:
            message.refusals.append(str(error))
    return message


def _parse_reading(raw_reading: msgspec.Raw, key: str | None, message_units: Any) -> Reading:
    """`key` names the sensor if the readings are a map. `message_units` is one unit, or a map of them by sensor."""
    try:
        fields = _decode_reading(raw_reading)
    except msgspec.DecodeError, RecursionError, UnicodeError:
        raise ValueError("a reading is not valid UTF-8 or JSON") from None
    if key is not None:
        fields = (fields if isinstance(fields, dict) else {"value": fields}) | {"sensor": key}
    if not isinstance(fields, dict) or not isinstance(sensor := fields.get("sensor"), str):
        raise ValueError('a reading\'s "sensor" is missing or is not a string')
    try:
        if "value" not in fields:
            raise ValueError('"value" is missing')
        value, unit = parse_value(fields["value"])
        if not isinstance(fields.get("cumulative"), _OPTION_TYPES["cumulative"]):
            raise ValueError('"cumulative" is not true or false')
        listed_unit = message_units.get(sensor) if isinstance(message_units, dict) else None
        unit = choose_unit(unit, find_unit(fields), listed_unit or None)
    except ValueError as error:
        raise ValueError(format_refusal(sensor, str(error))) from None
    message_unit = message_units if isinstance(message_units, str) else None
    # A key of another type is the producer's own, such as a frame counter, and is ignored.
    options: dict[str, Any] = {
        name: fields[name] for name, kind in _OPTION_TYPES.items() if isinstance(fields.get(name, ()), kind)
    }
    return Reading(sensor, value, unit, message_unit, **options)


def _replace_non_finite(match: re.Match[bytes]) -> bytes:
    return b"null" if match["number"] and not math.isfinite(float(match["number"])) else match[0]


def _describe_error(payload: bytes, error: Exception) -> str:
    if not payload.lstrip().startswith(b"{"):
        return "the message is neither a JSON object nor in another supported format"
    if isinstance(error, msgspec.ValidationError):
        field = _FIELD_IN_ERROR.search(str(error))
        return _FIELD_ERRORS.get(field[1] if field else "", str(error))
    if isinstance(error, UnicodeError) or "UTF-8" in str(error) or "surrogate" in str(error):
        return "a string is not valid UTF-8"
    return "the JSON is damaged or truncated"
