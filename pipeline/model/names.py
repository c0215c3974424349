"""Validates the names of runs, farms and sensors: InfluxDB's line protocol must preserve them."""

import re
from typing import Annotated

from pydantic import AfterValidator

MAX_NAME_CHARACTERS = 200

# Line protocol cannot escape a control character, nor a backslash that stands last or before a separator.
_UNESCAPABLE = re.compile(r"[\x00-\x1f\x7f]|\\($|[ ,=])")


def find_name_error(name: str) -> str | None:
    """Return why `name` is invalid, or None."""
    if not name:
        return "a name is empty"
    if len(name) > MAX_NAME_CHARACTERS:
        return f"the name {name[:40]!r}... is longer than {MAX_NAME_CHARACTERS} characters"
    if _UNESCAPABLE.search(name):
        return f"the name {name!r} has a control character, or a backslash last or before a space, comma or ="
    return None


def _validate_name(name: str) -> str:
    if message := find_name_error(name):
        raise ValueError(message)
    return name


Name = Annotated[str, AfterValidator(_validate_name)]
