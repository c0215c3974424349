"""Run docs/how-to/replay-weather.md verbatim on two years with known spring frosts."""

import gzip
import json
import re
import shlex
import subprocess
from contextlib import chdir
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app

PAGE = (Path(__file__).parents[3] / "docs/how-to/replay-weather.md").read_text(encoding="utf-8")
SCENARIO, COMMANDS, LATE_WARNINGS, LAST_FROSTS, WARNING_HOURS = re.findall(
    r"```\w+\n(.*?)```", PAGE.replace("1985", "2006").replace("2014-12-31", "2007-07-31"), re.DOTALL
)
FROSTS = [date(2006, 2, 1), date(2006, 4, 10), date(2006, 5, 2), date(2007, 4, 8), date(2007, 7, 20)]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("decades")
    days = pl.DataFrame({"date": pl.date_range(date(2006, 1, 1), date(2007, 12, 31), eager=True)})
    minimum_c = pl.when(pl.col("date").is_in(FROSTS)).then(-4).otherwise(12 + pl.col("date").dt.day() % 3)
    days = days.with_columns(minimum_c.alias("Tmin (C)"), (minimum_c + 12).alias("Tmax (C)"))
    (directory / "champion_climate.txt.gz").write_bytes(gzip.compress(days.write_csv().encode()))
    (directory / "champion.yaml").write_text(SCENARIO)
    with chdir(directory):
        for command in [*re.findall(r"`(headland replay .*?)`", PAGE), *COMMANDS.splitlines()]:
            result = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return directory


def run_recipe(code, working_directory):
    with chdir(working_directory / "thirty"):
        exec(code, namespace := {})
    return namespace["answer"]


def test_export_spans_three_months_in_the_farm_time_zone(working_directory):
    manifest = json.loads((working_directory / "spring-2007/manifest.json").read_bytes())
    assert (manifest["first"], manifest["last"]) == ("2007-03-01T07:00:00Z", "2007-06-01T05:00:00Z")


def test_late_warnings_are_spring_frosts_with_short_or_no_lead_time(working_directory, tmp_path):
    summary = json.loads((working_directory / "thirty/summary.json").read_bytes())
    for frost, lead_s in zip(summary["frosts"], [0, 3600, 3 * 3600, None, 0], strict=True):
        frost["lead_s"] = lead_s
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    lines = subprocess.check_output(["bash", "-c", LATE_WARNINGS], cwd=tmp_path, text=True).splitlines()
    assert [line.split("\t")[::2] for line in lines] == [["2006-04-09", "3600"], ["2007-04-07", ""]]


def test_last_frosts_match_the_weather_record(working_directory):
    assert run_recipe(LAST_FROSTS, working_directory).rows() == [(2006, FROSTS[2]), (2007, FROSTS[3])]


def test_each_spring_frost_has_a_warning_of_1_to_24_hours(working_directory):
    answer = run_recipe(WARNING_HOURS, working_directory)
    assert answer["year"].to_list() == [2006, 2007]
    assert (answer["warnings"] >= pl.Series([2, 1])).all()
    assert (answer["hours"] / answer["warnings"]).is_between(1, 24).all()
