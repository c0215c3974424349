"""Options and output functions that several commands share."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from ...pipeline.errors import HeadlandError
lazy from ...pipeline.notices import Rule
lazy from ...producers.files.options import ReadOptions
lazy from ...producers.files.recording import Recording
lazy from ..compiling import compile_in_parallel
lazy from ..config.rules import load_general_rules, load_rules

COMPILING_MESSAGE = "Compiling, on the first run only (up to 2 min)"
DATE_FORMATS = ["%Y-%m-%d"]
EXIT_FAILED = 3  # the command ran, but a pass criterion was not met

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
AssumeYes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation. Required without a terminal.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
SettingsFile = Annotated[
    Path | None, typer.Option(metavar="YAML", help="Rules that adjust or disable checks (docs/reference/settings.md).")
]
CatalogFile = Annotated[
    Path | None, typer.Option(metavar="CSV", help="The sensor catalog.  [default: inferred from the header]")
]
DefaultFarm = Annotated[
    str | None, typer.Option(metavar="NAME", help="The farm of readings that name none. [default: the file's name]")
]
AnnotationsFile = Annotated[
    Path | None,
    typer.Option(
        metavar="CSV", help="Maintenance visits, bad spans, false alarms, calibrations (docs/how-to/clean-a-file.md)."
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="TZ", help="The logger's time zone: America/Chicago, UTC, or UTC-06:00 if it ignores DST."),
]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to parse dates such as 03/04/26.")]
Decimal = Annotated[Literal["point", "comma"] | None, typer.Option(help="The decimal mark, if 1,234 is ambiguous.")]
Units = Annotated[
    Literal["metric", "us"] | None, typer.Option(help="For columns with no unit: °C, mm and m/s, or °F, in and mph.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", show_default=False, help="The text encoding, such as cp1250 or utf-16.")
]
Stations = Annotated[
    Literal["one", "many"] | None, typer.Option(help="Whether several files are one station's downloads, if unclear.")
]
SkipInvalid = Annotated[bool, typer.Option("--skip-invalid", help="Skip and list unreadable cells and rows.")]


@dataclass(frozen=True, kw_only=True)
class ParseOptions:
    date_order: DateOrder = None
    decimal: Decimal = None
    units: Units = None
    encoding: Encoding = None
    stations: Stations = None
    skip_invalid: SkipInvalid = False

    def to_read_options(self, timezone: str | None, **options: Any) -> ReadOptions:
        return ReadOptions(timezone, **asdict(self), **options)


def expand_option_groups[T](function: Callable[..., T]) -> Callable[..., T]:
    """Expose the fields of each dataclass parameter as options, recursively. Typer has no reusable option groups."""
    parameters, groups = [], {}
    for name, parameter in signature(function).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = expand_option_groups(parameter.annotation)
        parameters += signature(groups[name]).parameters.values() if name in groups else [parameter]

    @wraps(function, updated=())
    def call_with_groups(**options: Any) -> T:
        for name, build_group in groups.items():
            options[name] = build_group(**{key: options.pop(key) for key in signature(build_group).parameters})
        return function(**options)

    call_with_groups.__signature__ = Signature(parameters)  # pyright: ignore[reportAttributeAccessIssue]
    return call_with_groups


def print_json(result: object) -> None:
    print(json.dumps(result, ensure_ascii=False))


def print_result(result: object, text: str, as_json: bool, passed: bool = True) -> None:
    """Print `result` as JSON, or else `text`. Then exit with `EXIT_FAILED` unless `passed`."""
    print(json.dumps(result, ensure_ascii=False) if as_json else text)
    if not passed:
        raise typer.Exit(EXIT_FAILED)


def require_confirmation(consequence: str, assume_yes: bool) -> None:
    """Ask whether to continue. `consequence` completes "This will". A script's input is never read as an answer."""
    if assume_yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise HeadlandError(f"this would {consequence}, so nothing was changed; pass --yes to confirm")
    if not typer.confirm(f"This will {consequence}. Continue?", err=True):
        raise HeadlandError("cancelled; nothing was changed")


@contextmanager
def show_progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar on stderr if it is a terminal, and yield the function that advances the bar."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        with compile_in_parallel(lambda: bar.update(task, description=COMPILING_MESSAGE)):
            yield lambda amount: bar.update(task, advance=amount, description=description)


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    readings: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Use recorded readings instead of simulated farms.")
    ] = None
    sensors: Annotated[Path | None, typer.Option(metavar="CSV", help="The sensor catalog for --readings.")] = None
    timezone: Timezone = None
    parsing: ParseOptions

    def __post_init__(self) -> None:
        if not self.readings and (self.sensors or self.timezone):
            raise typer.BadParameter("--sensors and --timezone require --readings")

    def open(self) -> AbstractContextManager[Recording | None]:
        """Open --readings. Without that option the context yields None, and the drill uses simulated farms."""
        options = self.parsing.to_read_options(self.timezone, skip_unlisted=True)
        return Recording(self.readings, self.sensors, options) if self.readings else nullcontext()


def load_drill_rules(settings: Path | None, recording: Recording | None) -> list[Rule]:
    return load_rules(settings, recording.final_catalog) if recording else load_general_rules(settings)


def reject_nan(value: float) -> float:
    """Validate a float option: NaN passes Typer's `min` and `max`."""
    if math.isnan(value):
        raise typer.BadParameter(f"expected a number, got {value}")
    return value
