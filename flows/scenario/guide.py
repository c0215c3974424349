"""Generates the scenario format's reference from its models: `headland describe` and `headland schema`."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.notices import Rule
from ...producers.plants.plant import Loop, Plant
from ...producers.plants.scripts import Script
from .errors import get_fields_by_alias, iter_models
from .expectations import EXPECTATION_KINDS, Expectation
from .formatting import format_flow_style
from .model import Scenario
from .plants import PLANTS, describe_events, describe_parts
from .timeline import Outage, PlannedFault, Restart, get_sensor_fault_kinds
from .variants import Family, Lane

type Row = dict[str, str]  # with the keys `name`, `form` (type and bounds) and `meaning`

LINE_WIDTH = 116
SECTIONS: dict[str, type[BaseModel]] = {
    "scenario": Scenario,
    "inputs": Script,
    "faults": PlannedFault,
    "outages": Outage,
    "restarts": Restart,
    "checks": Rule,
    "lanes": Lane,
    "family": Family,
}
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping", "array": "list"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def build_json_schema() -> dict[str, Any]:
    """Build the JSON Schema, with an if/then clause for each plant's settings, inputs, faults and parts."""
    models = [Scenario, *(plant.settings for plant in PLANTS.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    root = schema["$defs"].pop("Scenario")
    root["properties"]["plant"]["enum"] = list(PLANTS)
    del root["properties"]["tick"]["default"]
    for model in EXPECTATION_KINDS.values():
        schema["$defs"][model.__name__].setdefault("required", []).insert(0, "kind")
    clauses = []
    for name, plant in PLANTS.items():
        properties = {
            "settings": references[plant.settings, "validation"],
            "inputs": {"propertyNames": {"enum": list(plant.inputs)}} if plant.inputs else {"maxProperties": 0},
            "faults": {"items": {"properties": {"kind": {"enum": [*get_sensor_fault_kinds(plant), *plant.defects]}}}},
            "outages": {"items": {"properties": {"part": {"enum": list(describe_parts(plant))}}}},
        }
        clauses.append({"if": {"properties": {"plant": {"const": name}}}, "then": {"properties": properties}})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "allOf": clauses, **schema}


def list_topics() -> dict[str, dict[str, str]]:
    """Return the one-line summary of each `describe` topic, grouped by heading."""
    return {
        "Expectations": {name: _get_docstring(model).splitlines()[0] for name, model in EXPECTATION_KINDS.items()},
        "Plants": {name: plant.summary for name, plant in PLANTS.items()},
        "Parts of a file": {name: _get_docstring(model).splitlines()[0] for name, model in SECTIONS.items()},
    }


def describe_topic(topic: str) -> dict[str, Any]:
    """Return the topic's summary and its tables of `Row`s."""
    if topic in PLANTS:
        return {"topic": topic, "summary": PLANTS[topic].summary, "tables": _build_plant_tables(PLANTS[topic])}
    if topic in SECTIONS:
        rows = list(_iter_field_rows(SECTIONS[topic], recursive=topic == "inputs"))
        return {"topic": topic, "summary": _get_docstring(SECTIONS[topic]), "tables": {"Keys": rows}}
    if topic not in EXPECTATION_KINDS:
        raise HeadlandError(format_unknown_name("topic", topic, [*EXPECTATION_KINDS, *PLANTS, *SECTIONS]))
    model = EXPECTATION_KINDS[topic]
    rows = [row for row in _iter_field_rows(model, recursive=False) if row["name"] != "kind"]
    common = [row for row in rows if row["name"] in get_fields_by_alias(Expectation)]
    specific = sorted((row for row in rows if row not in common), key=lambda row: "required" not in row["form"])
    tables = {"Keys": specific, "Keys of every expectation": common}
    return {"topic": topic, "summary": _get_docstring(model), "example": model.example, "tables": tables}


def format_description(description: dict[str, Any]) -> Iterator[str]:
    for paragraph in f"{description['topic']}: {description['summary']}".split("\n\n"):
        yield textwrap.fill(paragraph, LINE_WIDTH)
    if "example" in description:
        yield f"\n  - {description['example']}"
    for heading, rows in description["tables"].items():
        yield f"\n{heading}"
        name_width = max(len(row["name"]) for row in rows)
        for row in rows:
            text = " ".join(filter(None, [row["form"] and f"({row['form']})", row["meaning"]]))
            label = f"  {row['name']:{name_width}}  "
            wrapped = textwrap.fill(text, LINE_WIDTH, initial_indent=label, subsequent_indent=" " * len(label))
            yield wrapped or label.rstrip()


def _get_docstring(model: type[BaseModel]) -> str:
    return inspect.cleandoc(model.__doc__ or "")


def _make_row(name: str, form: str, meaning: str) -> Row:
    return {"name": name, "form": form, "meaning": meaning}


def _build_plant_tables(plant: Plant) -> dict[str, list[Row]]:
    inputs, published, truths = [], [], []
    for name, spec in plant.inputs.items():
        form = " | ".join(spec.states) or f"{spec.minimum:g} to {spec.maximum:g} {spec.unit}"
        form += "" if spec.default is None else f"; default {spec.default}"
        inputs.append(_make_row(name, form, spec.description))
    for signal in plant.list_signals(plant.settings()):
        row = _make_row(signal.name, " | ".join(signal.states) or signal.unit, signal.description)
        (published if signal.is_published else truths).append(row)
    sensors = ", ".join(plant.noise) if isinstance(plant, Loop) else "any sensor"
    sensor_faults = _make_row("a sensor's", " | ".join(get_sensor_fault_kinds(plant)), f"With `sensor`: {sensors}")
    tables = {
        f"Settings (the tick is {plant.tick} unless given)": list(_iter_field_rows(plant.settings, recursive=True)),
        "Inputs": inputs,
        "Published signals": published,
        "Ground truth, for expectations alone": truths if inputs else [_make_row("true_SENSOR", "", "For each sensor")],
        "Faults": [sensor_faults, *(_make_row(name, "", defect.description) for name, defect in plant.defects.items())],
        "Parts, for outages": [_make_row(name, "", meaning) for name, meaning in describe_parts(plant).items()],
        "Events, for count": [_make_row(name, "", meaning) for name, meaning in describe_events(plant).items()],
    }
    return {heading: rows for heading, rows in tables.items() if rows}


def _iter_field_rows(model: type[BaseModel], recursive: bool, prefix: str = "") -> Iterator[Row]:
    properties = model.model_json_schema()["properties"]
    defaults = model.model_construct().model_dump(mode="json", by_alias=True, warnings=False)
    for key, field in get_fields_by_alias(model).items():
        child, form = next(iter_models(field.annotation), None), _format_type(properties[key])
        if field.is_required():
            form += "; required"
        elif not child and defaults.get(key) not in (None, [], {}) and (model, key) != (Scenario, "tick"):
            form += f"; default {format_flow_style(defaults[key])}"
        yield _make_row(prefix + key, form, field.description or "")
        if child and recursive:
            yield from _iter_field_rows(child, recursive, f"{prefix}{key}{'[]' if form.startswith('list') else ''}.")


def _format_type(schema: dict[str, Any]) -> str:
    if schema.get("title") == "duration":
        return "duration"
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"]))
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_format_type(item) for item in schema["anyOf"] if item.get("type") != "null"))
    if "enum" in schema.get("items", {}):
        return f"list of {_format_type(schema['items'])}"
    bounds = [f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if abs(schema.get(key, 1e6)) < 1e6]
    json_type: str = schema.get("type", "object")
    return " ".join([schema.get("format") or _TYPES.get(json_type, json_type), ", ".join(bounds)]).strip()
