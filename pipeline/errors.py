"""User-facing errors."""

from collections.abc import Iterable
from difflib import get_close_matches

lazy from pydantic import ValidationError


class HeadlandError(Exception):
    """Bad input or a failed service. The message is one line that names the cause."""


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return an error message for a `name` that is not in `known`, with the closest match or else the choices."""
    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; use one of {', '.join(choices)}" if choices else f"unknown {kind} {name!r}"


def format_validation_error(error: ValidationError) -> str:
    """Return the first of pydantic's errors as one line."""
    details = error.errors()[0]
    location = ".".join(str(part) for part in details["loc"])
    message = details["msg"].removeprefix("Value error, ")
    return f"{location}: {message}" if location else message
