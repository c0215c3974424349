"""Semantic diff of two scenarios."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from ...pipeline.text import align_columns
from .formatting import format_flow_style
from .model import Scenario
from .variants import flatten_keys

type Change = dict[str, Any]  # with the keys `what`, `before` and `after`

_LIST_SECTIONS = ("faults", "outages", "restarts", "checks", "expect")
_IDENTITY_KEYS = ("kind", "id", "sensor", "part")


def diff_mappings(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    changed_keys = (key for key in {**before, **after} if before.get(key) != after.get(key))
    return [{"what": key, "before": before.get(key), "after": after.get(key)} for key in changed_keys]


def diff_scenarios(old: Scenario, new: Scenario) -> list[Change]:
    """Return the changes, ignoring comments, key order, explicit defaults and duration units (`60min` for `1h`)."""
    changes = diff_mappings(_flatten_mapping_sections(old), _flatten_mapping_sections(new))
    for section in _LIST_SECTIONS:
        changes += _diff_entries(section, getattr(old, section), getattr(new, section))
    return changes


def _flatten_mapping_sections(scenario: Scenario) -> dict[str, Any]:
    data = {key: value for key, value in scenario.dump_with_defaults().items() if key not in _LIST_SECTIONS}
    data["lanes"] = {name: _dump_entry(lane) for name, lane in scenario.lanes.items()}
    return {path: value for path, value in flatten_keys(data).items() if value not in ({}, [])}


def _dump_entry(model: BaseModel) -> dict[str, Any]:
    """Dump the `kind` and non-default fields. An explicit `[]` in a lane is an override, so it becomes "none"."""
    data = model.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if kind := getattr(model, "kind", None):
        return {"kind": kind} | data
    return data | {key: "none" for key in model.model_fields_set if getattr(model, key) == ()}


def _diff_entries(section: str, old: Sequence[BaseModel], new: Sequence[BaseModel]) -> Iterator[Change]:
    """Pair entries by `_IDENTITY_KEYS` rather than by index, so an insertion or deletion is a single change."""
    before, after = list(map(_dump_entry, old)), list(map(_dump_entry, new))
    removed = [entry for entry in before if entry not in after]
    for index, entry in enumerate(after):
        if entry in before:
            continue
        matches = (other for other in removed if all(other.get(key) == entry.get(key) for key in _IDENTITY_KEYS))
        if (previous := next(matches, None)) is None:
            yield {"what": section, "before": None, "after": entry}
        else:
            removed.remove(previous)
            prefix = f"{section}[{entry.get('id', index)}]"
            yield from diff_mappings(flatten_keys(previous, prefix), flatten_keys(entry, prefix))
    yield from ({"what": section, "before": entry, "after": None} for entry in removed)


def format_changes(changes: Sequence[Change]) -> list[str]:
    def format_value(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.10g}"
        return "-" if value is None else format_flow_style(value)

    rows = [(row["what"], f"{format_value(row['before'])}  ->  {format_value(row['after'])}") for row in changes]
    return align_columns(rows, indent=2)
