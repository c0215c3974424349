"""InfluxDB line protocol, which is the same in versions 1 and 2."""

import re
from collections.abc import Iterator

from ..codecs.timestamps import parse_time_ms
from ..codecs.values import parse_value
from ..errors import HeadlandError, format_unknown_name
from .points import PointMerger
from .upload import DecodedUpload, require_observation_count

NS_PER_TICK = {"ns": 1, "n": 1, "us": 10**3, "u": 10**3, "µ": 10**3, "ms": 10**6, "s": 10**9}
NS_PER_TICK |= {"m": 60 * 10**9, "h": 3600 * 10**9}
MIN_TIME_MS = 60 * 86_400_000  # a present-day timestamp in a coarser unit than `precision` is in January 1970

_NAME = r"(?:\\[^\n]|[^\\ ,=\n])++"
_VALUE = r'"(?:\\.|[^"\\])*+"|[^\s,"]++'
_TAG_PATTERN = re.compile(rf",({_NAME})=({_NAME})")
_FIELD_PATTERN = re.compile(rf"({_NAME})=({_VALUE})", re.DOTALL)
_LINE_PATTERN = re.compile(
    rf"""[ \t]*+(?:
        \#[^\n]*+
      | (?P<measurement>(?:\\[^\n]|[^\\ ,\n])++) (?P<tags>(?:,{_NAME}={_NAME})*+)
        [ ]++ (?P<fields>{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+) (?:[ ]++ (?P<time>-?[0-9]{{1,19}}+))?
      |
    )[ \t\r]*+(?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_NUMBER_PATTERN = re.compile(r"(-?\d++)[iu]|([-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?)", re.ASCII)
_BOOLEANS: dict[str, float] = dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0)
_BOOLEANS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), 0.0)


def has_point(text: str) -> bool:
    return any(match for _, match in _iter_lines(text))


def decode_lines(text: str, precision: str | None, default_farm: str | None, received_s: float) -> DecodedUpload:
    """`default_farm` is for a point with no `farm` tag. Without `precision`, a timestamp's magnitude gives its unit."""
    if precision is not None and precision not in NS_PER_TICK:
        raise HeadlandError(format_unknown_name("precision", precision[:20], ("ns", "us", "ms", "s", "m", "h")))
    upload = DecodedUpload(received_s)
    points = PointMerger(upload, default_farm)
    for line_number, match in _iter_lines(text):
        try:
            if not match:
                raise ValueError("expected `measurement,tag=value field=value timestamp`")
            tags = {_unescape_name(key): _unescape_name(value) for key, value in _TAG_PATTERN.findall(match["tags"])}
            pairs = _FIELD_PATTERN.findall(match["fields"])
            fields = {_unescape_name(key): _parse_field(key, value) for key, value in pairs}
            time_ms = _parse_timestamp_ms(int(match["time"]), precision) if match["time"] else None
            points.add_point(_unescape_name(match["measurement"]), tags, fields, time_ms)
        except ValueError as error:
            upload.errors.append(f"line {line_number}: {error}")
        require_observation_count(points.observation_count + len(upload.errors))
    points.flush_observations()
    return upload


def _iter_lines(text: str) -> Iterator[tuple[int, re.Match[str] | None]]:
    """Yield the number and the match, or None, of each line that is neither blank nor a comment."""
    offset, line_number = 0, 1
    while offset < len(text):
        match = _LINE_PATTERN.match(text, offset)
        end = match.end() if match else text.find("\n", offset) + 1 or len(text)
        if not match or match["fields"]:
            yield line_number, match
        offset, line_number = end, line_number + text.count("\n", offset, end)


def _parse_timestamp_ms(ticks: int, precision: str | None) -> int:
    if precision is None:
        return parse_time_ms(ticks)
    if 0 <= (time_ms := ticks * NS_PER_TICK[precision] // 10**6) < MIN_TIME_MS:
        raise ValueError(f"the time is in early 1970; is its precision really {precision!r}?")
    return time_ms


def _unescape_name(name: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", name) if "\\" in name else name


def _parse_field(key: str, text: str) -> float | str:
    if number := _NUMBER_PATTERN.fullmatch(text):
        return float(number[1] or number[2])
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if not text.startswith('"'):
        try:
            parse_value(text)
        except ValueError:
            raise ValueError(f"the field {key!r:.40} has the invalid value {text!r:.40}") from None
    return text.strip('"')
