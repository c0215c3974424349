"""Open a recording for a command, ask for the options that it needs, and print how it was read."""

import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
lazy from dataclasses import replace

import typer

from ...pipeline.errors import HeadlandError
from ...pipeline.text import format_sentence
from .options import show_progress
lazy from ...pipeline.model.records import WHOLE_FARM, Finding
lazy from ...producers.files.infer.missing_options import OPTION_CHOICES, MissingOptions, open_recording
lazy from ...producers.files.options import ReadOptions
lazy from ...producers.files.recording import Recording
lazy from ...producers.files.text import get_stem
lazy from ..replay import save_draft

MAX_LINE_WIDTH = 120
MAX_LISTED_FINDINGS = 8


def open_or_ask(context: typer.Context, files: Sequence[Path], sensors: Path | None, options: ReadOptions) -> Recording:
    """Return the recording. Prompt once for all missing options on a terminal, and otherwise raise an error."""
    while True:
        with show_progress("Checking the files", None):
            result = open_recording(files, sensors, options)
        if not isinstance(result, MissingOptions):
            return result
        if result.catalog or not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise _make_missing_options_error(context, result, files[0])
        answers = _request_options(result)
        context.params.update(answers)  # so that a suggested command repeats them
        options = replace(options, **answers)


def _describe_guesses(missing: MissingOptions) -> list[str]:
    lines = []
    for option, guess in missing.guesses.items():
        lines += [f"- {missing.messages[option]}.", f"  Perhaps {guess.value}: {guess.reason}."]
    return lines


def _request_options(missing: MissingOptions) -> dict[str, Any]:
    """Ask for one value per missing option, all on one line."""
    names, default = list(missing.guesses), " ".join(str(guess.value) for guess in missing.guesses.values())

    def parse_answer(answer: str) -> dict[str, Any]:
        values = [word for word in answer.replace(",", " ").split() if not word.startswith("--")]
        if len(values) != len(names):
            raise typer.BadParameter(f"expected a value for each of {', '.join(names)}, such as: {default}")
        for name, value in zip(names, values, strict=True):
            if value not in OPTION_CHOICES.get(name, [value]):
                raise typer.BadParameter(f"{name} is one of {', '.join(OPTION_CHOICES[name])}, not {value!r}")
        return dict(zip(names, values, strict=True))

    typer.echo("\n".join(_describe_guesses(missing)), err=True)
    return typer.prompt(", ".join(names).replace("_", " ").capitalize(), default, value_proc=parse_answer, err=True)


def _make_missing_options_error(context: typer.Context, missing: MissingOptions, file: Path) -> HeadlandError:
    """Return an error that lists the missing options and suggests a command. Save the draft catalog, if any."""
    suggestions: dict[str, object] = {option: guess.value for option, guess in missing.guesses.items()}
    lines = [
        "the file leaves something open, and a wrong guess would give wrong results.",
        "",
        *_describe_guesses(missing),
    ]
    if missing.catalog:
        path = save_draft(missing.catalog.draft, Path(f"{get_stem(file.resolve())}-sensors.csv"))
        suggestions["sensors"] = path
        hint = f"  Fill in the blanks of {path}, like soil_moisture and %, or air_temperature and degC."
        lines += [f"- {missing.catalog}.", hint]
    prompt = "Then, if the rest is right, run:" if missing.catalog else "If that is right, run:"
    return HeadlandError("\n".join([*lines, "", prompt, f"  {format_command(context, suggestions)}"]))


def print_reading_summary(recording: Recording, notes: Sequence[str], findings: Sequence[Finding]) -> None:
    """Print those of `findings` that concern a whole farm, then the accounting of the input, and `notes`."""
    if farm_findings := [
        finding for finding in findings if finding.sensor == WHOLE_FARM and "line" in finding.evidence
    ]:
        print("\nClock faults and outages")
        by_priority = sorted(farm_findings, key=lambda f: (f.check != "clock", -f.evidence.get("duration_s", 0)))
        for finding in sorted(by_priority[:MAX_LISTED_FINDINGS], key=lambda finding: finding.opened):
            prefix = f"{finding.farm}: " if len(recording.catalog) > 1 else ""
            print(wrap_text(prefix + format_sentence(finding.message), "  - "))
        if (omitted_count := len(farm_findings) - MAX_LISTED_FINDINGS) > 0:
            print(f"  And {omitted_count:,} more.")
    if sentences := [*recording.accounting.describe(), *notes]:
        print("\nHow the file was read", *(wrap_text(sentence, "  - ") for sentence in sentences), sep="\n")


def wrap_text(text: str, bullet: str = "") -> str:
    width = min(shutil.get_terminal_size((MAX_LINE_WIDTH, 0)).columns, MAX_LINE_WIDTH)
    indent = " " * len(bullet)
    return textwrap.fill(
        text, width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def format_command(context: typer.Context, overrides: Mapping[str, object]) -> str:
    """Return the current command line with `overrides` applied to its options, quoted for the shell."""
    values = {**context.params, **overrides}
    paths = map(str, values.pop("files"))
    arguments = ["headland", str(context.info_name), *(f"./{path}" if path.startswith("-") else path for path in paths)]
    for option in context.command.params:
        value = values.get(option.name or "")
        if value and value != option.default:
            arguments += option.opts[:1] if value is True else [option.opts[0], str(value)]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
