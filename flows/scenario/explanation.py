"""Describes a scenario in prose, for `headland explain`."""

from collections.abc import Iterator, Mapping

from ...pipeline.model.times import format_iso
from ...pipeline.notices import Rule
from ...pipeline.strict import serialize_duration
from ...pipeline.text import format_count
from ...producers.plants.scripts import Input, Script
from .formatting import format_elapsed, format_flow_style, format_time_clause
from .model import Scenario
from .plants import describe_parts
from .variants import flatten_keys


def explain_scenario(scenario: Scenario) -> dict[str, list[str]]:
    """Return sentences by section heading, omitting empty sections."""
    inputs, expectations = scenario.plant_model.inputs, []
    for name, expectation in zip(scenario.expectation_ids, scenario.expect, strict=True):
        known_failure = f" (known to fail: {expectation.known})" if expectation.known else ""
        claim = expectation.describe(scenario.build_lane(expectation.lane).namespace)
        expectations.append(f"{name}: {claim}{known_failure}")
    sections = {
        "Plant": list(_describe_plant(scenario)),
        "Inputs": [_describe_input(name, spec, scenario.inputs.get(name, Script())) for name, spec in inputs.items()],
        "Timeline": _describe_timeline(scenario),
        "Checks": [_describe_rule(rule) for rule in scenario.checks],
        "Lanes": [f"{name}: the same, but {'; '.join(_describe_lane(scenario, name))}" for name in scenario.lanes],
        "Expects": expectations or ["nothing, so it cannot fail"],
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _format_pairs(data: Mapping[str, object]) -> str:
    return ", ".join(f"{key} {format_flow_style(value)}" for key, value in flatten_keys(data).items())


def _describe_plant(scenario: Scenario) -> Iterator[str]:
    sensors, farms = scenario.namespace.sensors, scenario.farms
    yield scenario.plant_model.summary
    subject = farms[0] if len(farms) == 1 else f"Each of {len(farms):,}, {farms[0]} to {farms[-1]},"
    yield f"{subject} publishes {format_count(len(sensors), 'signal')}: {', '.join(sensors)}."
    span = f"{format_elapsed(scenario.duration_s)} from {format_iso(scenario.start)}"
    ticks = f"{format_count(scenario.tick_count, 'tick')} of {serialize_duration(scenario.tick_s)}"
    yield f"It runs for {span}, in {ticks}, with seed {scenario.seed}."
    overrides = scenario.settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    yield f"Its settings are the defaults{f', but for {_format_pairs(overrides)}' if overrides else ''}."
    for path, (low, high) in scenario.family.vary.items() if scenario.family else ():
        yield f"Each draws {path} from {low:g} to {high:g}."
    yield from (f"Warning: {warning}." for warning in scenario.plant_model.warnings(scenario.settings))


def _describe_input(name: str, spec: Input, script: Script) -> str:
    def format_value(value: float | str | None) -> str:
        return f"{value:g} {spec.unit}" if isinstance(value, float | int) else value or "not given"

    parts = [f"{name} is {format_value(spec.default if script.value is None else script.value)}"]
    for step in script.steps:
        ramp = f", reached over {format_elapsed(step.over_s)}" if step.over_s else ""
        parts.append(f"from {format_elapsed(step.at_s)} {format_value(step.value)}{ramp}")
    if script.steps and not (script.steps[0].at_s or script.steps[0].over_s):
        parts[:2] = [f"{name} is {format_value(script.steps[0].value)}"]
    if wave := script.wave:
        period, peak = format_elapsed(wave.period_s), format_elapsed(wave.peak_at_s)
        parts.append(f"it swings by {format_value(wave.amplitude)} every {period}, highest at {peak}")
    if noise := script.wander:
        parts.append(f"it wanders by about {format_value(noise.std)} over {format_elapsed(noise.over_s)}")
    return "; ".join(parts)


def _describe_timeline(scenario: Scenario) -> list[str]:
    plant, signals = scenario.plant_model, scenario.namespace.signals
    entries = [(restart.at_s, "the controller restarts") for restart in scenario.restarts]
    for outage in scenario.outages:
        duration = format_time_clause("for", outage.lasts_s)
        entries.append((outage.at_s, f"the {outage.part} is out{duration}. {describe_parts(plant)[outage.part]}"))
    for fault in scenario.faults:
        duration = format_time_clause("for", fault.lasts_s)
        if defect := plant.defects.get(fault.kind):
            text = f"{fault.kind}{duration}. {defect.description.replace('`size`', f'{fault.size or 0:g}')}"
        else:
            sensor = signals[str(fault.sensor)].to_sensor(plant.name, scenario.tick_s)
            truth = fault.to_fault(fault.farm or "", sensor, 0.0, scenario.tick_s).as_truth()
            text = f"{fault.sensor} {truth.description}{duration}"
        entries.append((fault.at_s, f"on {fault.farm}, {text}" if fault.farm else text))
    return [f"At {format_elapsed(at_s)}, {text}." for at_s, text in sorted(entries)]


def _describe_lane(scenario: Scenario, name: str) -> Iterator[str]:
    lane = scenario.lanes[name]
    if lane.settings:
        yield f"with {_format_pairs(lane.settings)}"
    yield from (_describe_input(key, scenario.plant_model.inputs[key], script) for key, script in lane.inputs.items())
    if lane.model_fields_set & {"faults", "outages", "restarts"}:
        yield f"its timeline is: {' '.join(_describe_timeline(scenario.build_lane(name))) or 'empty'}"
    if "checks" in lane.model_fields_set:
        yield f"its checks are: {'; '.join(map(_describe_rule, lane.checks)) or 'as usual'}"


def _describe_rule(rule: Rule) -> str:
    return _format_pairs(rule.model_dump(exclude_none=True))
