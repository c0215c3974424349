"""Cross-field validation, which `Scenario.model_validate` does not do. `load_scenario` and `Simulation` call it."""

import re

from pydantic import BaseModel

from ...detectors.registry import list_detectors, validate_rules
from ...pipeline.errors import HeadlandError
from ...pipeline.strict import MAX_DURATION_S, KeyPathError, prefix_key_path, require_known, serialize_duration
from ...producers.plants.plant import CONTROLLER, Loop
from ...producers.simulation.farm.sensors import iter_mounts
from ...producers.simulation.farm.siting_faults import is_same_probe
from ...producers.simulation.faults import FLOAT_KINDS, KIND_QUANTITIES, SITING_KINDS
from ...producers.simulation.radio.layout import plan_nodes
from .model import Scenario
from .plants import FARM, describe_parts
from .variants import MAIN_LANE, cast_like, override_settings, unflatten_keys

MAX_LOOP_TICKS = 3_000_000  # over all lanes and members, since a closed loop's run is held in memory
VALID_YEARS = range(1900, 2201)
_FILE_NAME = re.compile(r"\w[\w.-]{0,99}")


def require_runnable(scenario: Scenario, context: str = "") -> None:
    """Validate a scenario built in code. Raise `HeadlandError` with its name, `context` and the dotted key path."""
    try:
        validate_scenario(scenario)
    except KeyPathError as error:
        raise HeadlandError(f"{scenario.name}{context}: {'.'.join(map(str, error.key_path))}: {error}") from None


def validate_scenario(scenario: Scenario) -> None:
    """Raise `KeyPathError` for the first inconsistency."""
    _validate_limits(scenario)
    _validate_lane(scenario)
    namespaces = {MAIN_LANE: scenario.namespace}
    for name, overrides in scenario.lanes.items():
        with prefix_key_path("lanes", name):
            if name == MAIN_LANE or not _FILE_NAME.fullmatch(name):
                raise KeyPathError((), f"a lane name must use letters, digits and hyphens, and not be {MAIN_LANE!r}")
            if not overrides.model_fields_set or {"name", "count"} & set(overrides.settings):
                raise KeyPathError((), "a lane must override a key, and cannot override the settings `name` or `count`")
            _validate_lane(lane := scenario.build_lane(name))
            namespaces[name] = lane.namespace
    ids = scenario.expectation_ids
    for index, expectation in enumerate(scenario.expect):
        with prefix_key_path("expect", index):
            require_known(("lane",), "lane", expectation.lane, namespaces)
            expectation.select_farms(namespaces[expectation.lane])
            expectation.list_required_signals(namespaces[expectation.lane])
            if ids.index(ids[index]) < index:
                raise KeyPathError(("id",), f"two expectations are named {ids[index]!r}")


def _validate_limits(scenario: Scenario) -> None:
    max_tick_s = scenario.plant_model.longest_tick_s
    if not _FILE_NAME.fullmatch(scenario.name):  # used as the directory name and the run name
        raise KeyPathError(("name",), "use up to 100 letters, digits, dots, hyphens and underscores")
    if not (1 <= scenario.tick_s <= max_tick_s and scenario.tick_s.is_integer()):
        allowed = f"whole seconds, from 1s to {serialize_duration(max_tick_s)}" if max_tick_s > 1 else "1s"
        raise KeyPathError(("tick",), f"a {scenario.plant}'s tick must be {allowed}, got {scenario.tick_s:g}s")
    if (year := scenario.start.year) not in VALID_YEARS:
        raise KeyPathError(("start",), f"the year must be from {VALID_YEARS[0]} to {VALID_YEARS[-1]}, got {year}")
    if not scenario.tick_s <= scenario.duration_s <= MAX_DURATION_S:
        raise KeyPathError(("duration",), "must be from one tick to 100 years")
    total_ticks = scenario.tick_count * len(scenario.farms) * (1 + len(scenario.lanes))
    if isinstance(scenario.plant_model, Loop) and total_ticks > MAX_LOOP_TICKS:
        raise KeyPathError(("duration",), f"all lanes and members together may take {MAX_LOOP_TICKS:,} ticks")


def _validate_lane(scenario: Scenario) -> None:
    plant, namespace = scenario.plant_model, scenario.namespace
    for name, script in scenario.inputs.items():
        if not plant.inputs:
            raise KeyPathError(("inputs",), f"a {scenario.plant} has no inputs; configure its weather under `settings`")
        require_known(("inputs", name), "input", name, plant.inputs)
        with prefix_key_path("inputs", name):
            script.check(plant.inputs[name], scenario.last_tick_s)
    for index, fault in enumerate(scenario.faults):
        with prefix_key_path("faults", index):
            fault.check(plant, namespace.sensors)
            require_known(("farm",), "farm", fault.farm, namespace.farms)
    if plant is FARM:
        _validate_farm(scenario)
    for index, outage in enumerate(scenario.outages):
        require_known(("outages", index, "part"), "part", outage.part, describe_parts(plant))
    if scenario.restarts and CONTROLLER not in plant.parts:
        raise KeyPathError(("restarts",), f"a {scenario.plant} has no controller to restart")
    _validate_onsets(scenario, ("faults", "outages", "restarts"), scenario.last_tick_s)
    for index, rule in enumerate(scenario.checks):
        with prefix_key_path("checks", index):
            require_known(("farm",), "farm", rule.farm, namespace.farms)
            require_known(("sensor",), "sensor", rule.sensor, namespace.sensors)
            validate_rules([rule], list_detectors())
    _validate_family(scenario)


def _validate_onsets(model: BaseModel, sections: tuple[str, ...], last_tick_s: float) -> None:
    for section in sections:
        for index, entry in enumerate(getattr(model, section)):
            if entry.at_s > last_tick_s:
                raise KeyPathError((section, index, "at"), f"{serialize_duration(entry.at_s)} is after the last tick")


def _validate_farm(scenario: Scenario) -> None:
    """Validate the faults that need a certain sensor or equipment, and the radio."""
    settings, tick_s, mounts = scenario.settings, scenario.tick_s, list(iter_mounts(scenario.settings))
    depths_m = {mount.name: mount.depth_m for mount in mounts if mount.depth_m is not None and not mount.texture}
    quantities = {mount.name: mount.quantity for mount in mounts}
    for index, fault in enumerate(scenario.faults):
        with prefix_key_path("faults", index):
            if fault.kind in FLOAT_KINDS and not settings.trough:
                raise KeyPathError(("kind",), "the farm has no trough; add `trough: {}` to its settings")
            required = KIND_QUANTITIES.get(fault.kind)
            if required is not None and quantities[fault.sensor or ""] is not required:
                raise KeyPathError(("sensor",), f"a {fault.kind} fault needs a sensor of {required.label}")
            if fault.kind in SITING_KINDS and fault.sensor:
                require_known(("sensor",), "soil probe", fault.sensor, depths_m)
                require_known(("with",), "soil probe", fault.partner, depths_m)
                if fault.partner and is_same_probe(fault.sensor, fault.partner):
                    raise KeyPathError(("with",), f"{fault.partner} and {fault.sensor} are on the same probe")
                if not 0 < (depth_m := round(depths_m[fault.sensor] + (fault.size or 0), 6)) <= 1:
                    raise KeyPathError(("size",), f"the new depth must be over 0 and at most 1 m, got {depth_m:g} m")
    if settings.radio:
        with prefix_key_path("settings", "radio"):
            plan_nodes(settings.radio, [mount.to_sensor(tick_s, 0.0, 0.0, None) for mount in mounts], tick_s)
            _validate_onsets(settings.radio, ("outages", "reboots"), scenario.last_tick_s)


def _validate_family(scenario: Scenario) -> None:
    if not scenario.family:
        return
    if scenario.plant_model is FARM:
        raise KeyPathError(("family",), "not supported for a farm; set `count` under `settings` instead")
    parameters = scenario.get_numeric_parameters()
    for path, (low, high) in scenario.family.vary.items():
        with prefix_key_path("family", "vary", path):
            require_known((), "number", path, parameters)
            if low > high:
                raise KeyPathError((), f"the minimum {low:g} exceeds the maximum {high:g}")
            section, _, key = path.partition(".")
            for bound in (low, high):
                if section == "inputs":
                    scenario.plant_model.inputs[key].check((), bound)
                else:
                    override_settings(scenario.settings, unflatten_keys({key: cast_like(parameters[path], bound)}))
    with prefix_key_path("family", "vary"):
        for farm in scenario.farms:
            scenario.build_member(farm)
