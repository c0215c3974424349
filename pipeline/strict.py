"""Validation that a scenario's models share: no unknown keys, durations with units, and errors with a key path."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, WithJsonSchema

from .errors import HeadlandError, format_unknown_name
from .model.times import DAY_S, HOUR_S, MINUTE_S, parse_duration_s

MAX_DURATION_S = 36_525 * DAY_S


class Strict(BaseModel):
    """A field's docstring is its description in `headland describe` and in the schema."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class KeyPathError(ValueError):
    """A validation error that spans fields, with the keys and indices that lead to it."""

    def __init__(self, key_path: tuple[int | str, ...], message: str) -> None:
        super().__init__(message)
        self.key_path = key_path


@contextmanager
def prefix_key_path(*key_path: int | str) -> Iterator[None]:
    """Prefix `key_path` to the path of any validation error that the block raises."""
    try:
        yield
    except KeyPathError as error:
        error.key_path = (*key_path, *error.key_path)
        raise
    except HeadlandError as error:
        raise KeyPathError(key_path, str(error)) from None


def require_known(key_path: tuple[int | str, ...], kind: str, name: str | None, known: Iterable[str]) -> None:
    if name is not None and name not in (names := list(known)):
        raise KeyPathError(key_path, format_unknown_name(kind, name, names))


def serialize_duration(seconds: float) -> str:
    """Format a duration losslessly, in the scenario file's syntax: `90s`, `5min`, `6h`, `24d`."""
    for unit, unit_s in (("d", DAY_S), ("h", HOUR_S), ("min", MINUTE_S)):
        if seconds and seconds % unit_s == 0:
            return f"{seconds / unit_s:.0f}{unit}"
    return f"{seconds:f}".rstrip("0").removesuffix(".") + "s"


def _parse_seconds(text: Any) -> float:
    try:
        seconds = 0.0 if str(text) == "0" else parse_duration_s(str(text))
    except HeadlandError as error:
        raise ValueError(str(error)) from None
    if seconds > MAX_DURATION_S:
        raise ValueError("that is more than a century")
    return seconds


_SCHEMA = {
    "title": "duration",
    "anyOf": [{"type": "string", "pattern": r"^(\d+(\.\d+)? ?[A-Za-z]+ ?)+$"}, {"const": 0}],
}
Seconds = Annotated[
    float,
    BeforeValidator(_parse_seconds),
    PlainSerializer(serialize_duration, when_used="json"),
    WithJsonSchema(_SCHEMA),
]
