"""Formats times and values in the syntax of a scenario file."""

import json

from ...pipeline.strict import serialize_duration


def format_elapsed(seconds: float) -> str:
    """Format an elapsed time, rounded to the second: `45s`, `2h 10min`, `16d 3h`."""
    parts, remaining_s = [], round(seconds)
    for unit_s in (86400, 3600, 60, 1):
        count, remaining_s = divmod(remaining_s, unit_s)
        parts += [serialize_duration(count * unit_s)] if count else []
    return " ".join(parts) or "0s"


def format_time_clause(preposition: str, seconds: float | None) -> str:
    """Return a clause such as " within 2h", or "" if `seconds` is None."""
    return "" if seconds is None else f" {preposition} {format_elapsed(seconds)}"


def format_flow_style(value: object) -> str:
    """Approximate YAML's flow style, for display only: `{soil: loam, compacted: true}`."""
    return json.dumps(value, ensure_ascii=False).replace('"', "")
