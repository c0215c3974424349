"""The README and the manual: links resolve, and the commands and files that they name exist."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from headland.flows.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
HEADLAND = get_command(app)

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read_prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Derive anchors from headings as GitHub does."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def iter_links(page):
    """Yield the file and anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", read_prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def list_code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", read_prose(page))]


def list_printed_commands(page):
    """Return the arguments after `headland`. In prose that name may be left out before an option: `replay --kafka`."""
    blocks = "".join(text for _, text in BLOCK.findall(page.read_text(encoding="utf-8")))
    lines = re.findall(r"^(?:\$ | +)?headland (.*)", blocks, re.MULTILINE)
    for span in list_code_spans(page):
        first, _, rest = span.partition(" ")
        if first == "headland" or (first in HEADLAND.commands and "--" in rest):
            lines.append(span.removeprefix("headland"))
    return [shlex.split(line, comments=True) for line in lines]


def list_options(command):
    """Include the options of subcommands."""
    names = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    return names.union({"--help"}, *map(list_options, getattr(command, "commands", {}).values()))


def find_unknown_arguments(arguments):
    command = HEADLAND
    while hasattr(command, "commands") and arguments and arguments[0][0].islower():  # neither an option nor a NAME
        if arguments[0] not in command.commands:
            return arguments[:1]
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return sorted(set(re.findall(r"--[\w-]+", " ".join(arguments))) - list_options(command))


def test_a_wrong_command_or_option_would_be_noticed():
    assert find_unknown_arguments(["stack", "upp"]) == ["upp"]
    assert find_unknown_arguments(["replay", "x.csv", "--out", "y", "--once"]) == ["--once"]
    assert ["stack", "up", "--demo"] in list_printed_commands(ROOT / "README.md")


@for_each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        (target.name, anchor)
        for target, anchor in iter_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in iter_links(PAGES[0])}


@for_each_page
def test_printed_commands_and_options_exist(page):
    lone_options = [span.split()[:1] for span in list_code_spans(page) if re.match(r"--\w", span)]
    assert [
        (arguments, unknown)
        for arguments in list_printed_commands(page) + lone_options
        if (unknown := find_unknown_arguments(arguments))
    ] == []


@for_each_page
def test_the_source_files_that_it_names_exist(page):
    is_source = re.compile(
        r"(benchmarks|dashboards|deploy|detectors|flows|pipeline|producers|tests)/[\w/.]*(\.py|\.avsc|/)"
    )
    named = {span for span in list_code_spans(page) if is_source.fullmatch(span)}
    to_write = {"producers/files/formats/acme.py", "producers/plants/cold_store.py"}
    assert [name for name in named - to_write if not (ROOT / name).exists()] == []
