import re
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.cli.menu import SECTIONS

COMMANDS = get_command(app).commands


def test_menu_lists_each_command_once():
    assert sorted(name for commands in SECTIONS.values() for name in commands) == sorted(COMMANDS)


def test_help_describes_five_commands_and_names_the_others():
    first, _, others = CliRunner().invoke(app, ["--help"]).stdout.partition("Start here:")[2].partition("More, by job")
    first_names = re.findall(r"^  (\S+)", first, re.MULTILINE)
    assert len(first_names) == 5 and set(COMMANDS) - set(re.findall(r"[\w-]+", others)) <= set(first_names)


def test_help_all_describes_every_command():
    result = CliRunner().invoke(app, ["--help-all"])
    assert result.exit_code == 0 and set(COMMANDS) <= set(re.findall(r"^  (\S+)  +[A-Z]", result.stdout, re.MULTILINE))


def test_version_is_that_of_the_project():
    expected = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]["version"]
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"headland {expected}\n")


@pytest.mark.parametrize(
    "group", [[], *([name] for name, command in COMMANDS.items() if hasattr(command, "commands"))], ids=str
)
def test_no_summary_is_truncated(group):
    text = CliRunner().invoke(app, [*group, "--help"]).stdout
    assert text.startswith("Usage:")
    assert [line for line in text.splitlines()[1:] if line.endswith("...")] == []


def test_stack_help_does_not_list_hidden_provision_command():
    result = CliRunner().invoke(app, ["stack", "--help"])
    listed_names = re.findall(r"^  (\S+)", result.stdout.partition("Commands:")[2], re.MULTILINE)
    assert (result.exit_code, listed_names) == (0, ["up", "down", "status", "demo"])
    assert "provision" not in result.stdout
    assert CliRunner().invoke(app, ["stack", "provision", "--help"]).exit_code == 0  # the Compose file runs it
