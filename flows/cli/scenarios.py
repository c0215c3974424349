"""Commands for scenario authors: `validate`, `explain`, `diff`, `describe`, `examples` and `schema`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from ...pipeline.errors import HeadlandError, format_unknown_name
from .options import AsJson, print_json, print_result
lazy from ...pipeline.text import align_columns, format_count
lazy from ..scenario import find_scenario, list_shipped_scenarios, load_scenario
lazy from ..scenario.differences import diff_scenarios, format_changes
lazy from ..scenario.explanation import explain_scenario
lazy from ..scenario.guide import LINE_WIDTH, build_json_schema, describe_topic, format_description, list_topics

SCENARIO_HELP = "A YAML file, or a shipped scenario's name."


def validate_scenarios(
    sources: Annotated[list[str], typer.Argument(metavar="SCENARIO...", help=SCENARIO_HELP)], as_json: AsJson = False
) -> None:
    """Check scenario files without running them. Exits with 1 if any is invalid.

    Example: headland validate my-yard.yaml
    """
    all_valid = True
    for source in sources:
        try:
            scenario = load_scenario(find_scenario(source))
        except HeadlandError as error:
            all_valid = False
            if as_json:
                print_json({"file": source, "valid": False, "error": str(error)})
            print(f"headland: {error}", file=sys.stderr)
            continue
        count, warnings = len(scenario.expect), scenario.plant_model.warnings(scenario.settings)
        details = {"config_hash": scenario.config_hash, "expectations": count, "warnings": warnings}
        text = f"{source}: valid, with {format_count(count, 'expectation')} (config {scenario.config_hash})"
        text += "".join(f"\n  warning: {warning}" for warning in warnings)
        print_result({"file": source, "valid": True, **details}, text, as_json)
    if not all_valid:
        raise typer.Exit(1)


def show_explanation(scenario: Annotated[str, typer.Argument(help=SCENARIO_HELP)], as_json: AsJson = False) -> None:
    """Describe a scenario's plant, events and expectations in plain English.

    Example: headland explain yard-day
    """
    loaded = load_scenario(find_scenario(scenario))
    sections = explain_scenario(loaded)
    if as_json:
        metadata = {"scenario": loaded.name, "description": loaded.description, "config_hash": loaded.config_hash}
        return print_json(metadata | {heading.lower(): lines for heading, lines in sections.items()})
    print(f"{loaded.name}: {loaded.description}")
    wrapper = textwrap.TextWrapper(LINE_WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
    for heading, lines in sections.items():
        print("", heading, *map(wrapper.fill, lines), sep="\n")


def show_diff(
    old: Annotated[str, typer.Argument(help=SCENARIO_HELP)],
    new: Annotated[str, typer.Argument(help="The scenario after the edit.")],
    as_json: AsJson = False,
) -> None:
    """Show what an edit changed in a scenario, and whether it changes the run.

    Example: headland diff storm-surge my-storm.yaml
    """
    before, after = (load_scenario(find_scenario(source)) for source in (old, new))
    changes, is_same_config = diff_scenarios(before, after), before.config_hash == after.config_hash
    if is_same_config:
        heading = f"The run is the same (config {after.config_hash}){':' if changes else ', and so is all else.'}"
    else:
        heading = f"The run changes (config {before.config_hash} -> {after.config_hash}):"
    text = "\n".join([heading, *format_changes(changes)])
    print_result({"same_config": is_same_config, "changes": changes}, text, as_json)


def show_reference(
    topic: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="An expectation, a plant or a section of a scenario file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show an expectation's keys, or a plant's settings, inputs, signals, faults and events.

    Without KIND, list the topics.

    Example: headland describe settles
    """
    if as_json:
        return print_json(describe_topic(topic) if topic else list_topics())
    if topic:
        return print(*format_description(describe_topic(topic)), sep="\n")
    for heading, summaries in list_topics().items():
        print(heading, *(f"  {name:12}  {summary}" for name, summary in summaries.items()), "", sep="\n")
    print("For any of them: headland describe NAME")


def show_examples(
    name: Annotated[str | None, typer.Argument(help="The shipped scenario to copy.")] = None,
    to: Annotated[Path, typer.Argument(help="A new file, a directory, or - for standard output.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """List the shipped scenarios, or copy one as a template. No file is overwritten.

    Example: headland examples storm-surge my-storm.yaml
    """
    shipped = list_shipped_scenarios()
    if name is None:
        scenarios = sorted(map(load_scenario, shipped.values()), key=lambda scenario: (scenario.plant, scenario.name))
        rows = [(scenario.name, scenario.plant, scenario.description) for scenario in scenarios]
        entries = [dict(zip(("name", "plant", "description"), row, strict=True)) for row in rows]
        return print_result(entries, "\n".join(align_columns(rows)), as_json)
    if name not in shipped:
        raise HeadlandError(format_unknown_name("scenario", name, shipped))
    text = shipped[name].read_text(encoding="utf-8")
    if str(to) == "-":
        return print(text, end="")
    target = to / f"{name}.yaml" if to.is_dir() else to
    with target.open("x", encoding="utf-8") as file:
        file.write(text)
    message = f"Copied {name} to {target}. Next: headland run {target}"
    print_result({"name": name, "file": str(target)}, message, as_json)


def print_schema() -> None:
    """Print the JSON Schema of a scenario file, for validation and completion in an editor.

    Example: headland schema > scenario.schema.json
    """
    print(json.dumps(build_json_schema(), ensure_ascii=False, indent=2))
