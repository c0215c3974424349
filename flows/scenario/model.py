"""The scenario model. It validates individual fields; `consistency` validates their combination."""

import hashlib
import json
import re
from datetime import UTC, date, datetime
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from ...pipeline.model.times import format_iso
from ...pipeline.notices import Rule
from ...pipeline.strict import Seconds, Strict, prefix_key_path, require_known
from ...producers.plants.plant import Plant
from ...producers.plants.scripts import Script, ShortScript
from .expectations import AnyExpectation
from .expectations.run_data import ScenarioNamespace, Transition
from .plants import FARM, PLANTS, describe_events
from .timeline import Outage, PlannedFault, Restart
from .variants import Family, Lane, flatten_keys, override_settings, unflatten_keys


def _parse_start(value: object) -> object:
    """Convert a date to midnight UTC, leaving a timestamp for pydantic to parse."""
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        value = date.fromisoformat(value)
    if not isinstance(value, date) and not (isinstance(value, str) and re.match(r"\d{4}-", value)):
        raise ValueError("expected a date or a timestamp, such as 2026-04-01 or 2026-04-01T06:00:00Z")
    return datetime(value.year, value.month, value.day, tzinfo=UTC) if type(value) is date else value


_NEWER_KEYS = ("tension", "rain_cumulative")


class Scenario(Strict):
    """A simulation of one plant, with its expected results. The file is data, and executes no code."""

    name: str
    """The name of the scenario, its run and its output directory."""
    description: str
    """A one-sentence summary."""
    plant: str = Field(description=f"One of {', '.join(PLANTS)}.")
    settings: Any = Field({}, validate_default=True)
    """Plant-specific settings: see `headland describe PLANT`."""
    seed: int = 1
    """The random seed. Together with the plant's name, it determines all random values."""
    start: Annotated[AwareDatetime, BeforeValidator(_parse_start, json_schema_input_type=date | datetime)]
    """A date (midnight UTC), or a timestamp with a time zone."""
    duration_s: Seconds = Field(alias="duration")
    """The length of the run."""
    tick_s: Seconds = Field(0.0, alias="tick")
    """The interval between readings. The default depends on the plant."""
    inputs: dict[str, ShortScript] = Field({})
    """By input name: a constant, a list of steps, or a full script."""
    faults: tuple[PlannedFault, ...] = ()
    """The sensor and equipment faults to inject."""
    outages: tuple[Outage, ...] = ()
    """The periods in which a part of the plant is unavailable."""
    restarts: tuple[Restart, ...] = ()
    """The times at which the controller restarts."""
    checks: tuple[Rule, ...] = ()
    """Rules that configure or disable a detector's check."""
    lanes: dict[str, Lane] = Field({})
    """Variants of the scenario, by name."""
    family: Family | None = None
    """Simulates many plants with randomized parameters. For a farm, use `settings.count` instead."""
    expect: tuple[AnyExpectation, ...] = ()
    """The expectations to evaluate on the run."""

    @property
    def plant_model(self) -> Plant:
        return PLANTS[self.plant]

    @property
    def tick_count(self) -> int:
        return int(self.duration_s // self.tick_s)

    @property
    def last_tick_s(self) -> float:
        return (self.tick_count - 1) * self.tick_s

    @property
    def farms(self) -> list[str]:
        """The farm name under which each fleet or family member publishes."""
        if self.plant_model is FARM:
            return self.settings.list_farm_names()
        name = self.settings.name
        return [f"{name}-{index + 1:04}" for index in range(self.family.count)] if self.family else [name]

    @property
    def namespace(self) -> ScenarioNamespace:
        steps = [Transition(step.at_s, step.id, False) for script in self.inputs.values() for step in script.steps]
        onsets = [Transition(fault.at_s, fault.id, True) for fault in self.faults]
        signals = {signal.name: signal for signal in self.plant_model.list_signals(self.settings)}
        transitions = sorted(steps + onsets, key=lambda transition: transition.at_s)
        return ScenarioNamespace(signals, self.farms, list(describe_events(self.plant_model)), self.faults, transitions)

    @property
    def expectation_ids(self) -> list[str]:
        return [expectation.id or f"{expectation.kind}-{number}" for number, expectation in enumerate(self.expect, 1)]

    @property
    def config_hash(self) -> str:
        """A hash of the keys that affect the run: all except `name`, `description` and `expect`."""
        config = self.dump_with_defaults()
        del config["name"], config["description"], config["expect"]
        return hashlib.sha256(json.dumps(_omit_unused_keys(config), sort_keys=True).encode()).hexdigest()[:16]

    def build_lane(self, name: str) -> Self:
        """Return lane `name` as a standalone scenario, without lanes or expectations."""
        lane = self.lanes.get(name, Lane())
        updates = {key: getattr(lane, key) for key in lane.model_fields_set}
        with prefix_key_path("settings"):
            updates["settings"] = override_settings(self.settings, lane.settings)
        if self.family:
            fixed_paths = flatten_keys(lane.settings, "settings").keys() | {f"inputs.{key}" for key in lane.inputs}
            vary = {path: bounds for path, bounds in self.family.vary.items() if path not in fixed_paths}
            updates["family"] = self.family.model_copy(update={"vary": vary})
        return self.model_copy(update=updates | {"inputs": self.inputs | lane.inputs, "lanes": {}, "expect": ()})

    def build_member(self, farm: str) -> Self:
        """Return the family member `farm` as a standalone scenario."""
        if not self.family:
            return self
        sampled = unflatten_keys(self.family.sample_parameters(self.seed, farm, self.get_numeric_parameters()))
        inputs = {
            name: self.inputs.get(name, Script()).model_copy(update={"value": value})
            for name, value in sampled.get("inputs", {}).items()
        }
        settings = override_settings(self.settings, sampled.get("settings", {})).model_copy(update={"name": farm})
        return self.model_copy(update={"settings": settings, "inputs": self.inputs | inputs, "family": None})

    def dump_with_defaults(self) -> dict[str, Any]:
        """Serialize in the file's format, with every default explicit."""
        data = self.model_dump(mode="json", by_alias=True, exclude={"settings"})
        data["start"] = format_iso(self.start)
        data["settings"] = self.settings.model_dump(mode="json", by_alias=True)
        for name, spec in self.plant_model.inputs.items():
            script = data["inputs"].setdefault(name, Script().model_dump(mode="json", by_alias=True))
            script["value"] = spec.default if script["value"] is None else script["value"]
        for name, lane in self.lanes.items():
            lane_data = self.build_lane(name).dump_with_defaults()
            data["lanes"][name] = {key: lane_data[key] for key in lane.model_fields_set}
        return data

    def get_numeric_parameters(self) -> dict[str, Any]:
        """Return the parameters that a family can vary, by dotted path, with their serialized values."""
        serialized = flatten_keys(self.settings.model_dump(mode="json", by_alias=True), "settings")
        parsed = flatten_keys(self.settings.model_dump(by_alias=True), "settings")
        settings = {path: value for path, value in serialized.items() if not isinstance(parsed[path], str | bool)}
        return settings | {f"inputs.{name}": 0.0 for name, spec in self.plant_model.inputs.items() if not spec.states}

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: object) -> object:
        """Set the plant's default `tick`, and drop null keys, such as a section whose entries are commented out."""
        if not isinstance(data, dict):
            return data
        data = {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}
        return {"tick": PLANTS.get(str(data.get("plant")), FARM).tick} | data

    @field_validator("plant")
    @classmethod
    def _validate_plant(cls, name: str) -> str:
        require_known((), "plant", name, PLANTS)
        return name

    @field_validator("settings")
    @classmethod
    def _parse_settings(cls, settings: object, info: ValidationInfo) -> object:
        return PLANTS[info.data["plant"]].settings.model_validate(settings) if "plant" in info.data else settings


def _omit_unused_keys(value: Any) -> Any:
    """Drop the settings that are newer than 0.2.0 and off, so that an earlier run keeps its `config_hash`."""
    if isinstance(value, dict):
        return {key: _omit_unused_keys(item) for key, item in value.items() if item or key not in _NEWER_KEYS}
    return list(map(_omit_unused_keys, value)) if isinstance(value, list) else value
