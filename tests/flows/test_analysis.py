"""Run each recipe of docs/how-to/analyse-results.md verbatim on a small output directory with known results."""

import json
import re
import subprocess
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from headland.detectors.registry import list_check_names, list_detectors
from headland.flows.output import write_results
from headland.pipeline.catalog import Sensor, write_catalog
from headland.pipeline.model.records import as_observations
from headland.pipeline.notices import FarmCatalog, Rule

PAGE = (Path(__file__).parents[2] / "docs/how-to/analyse-results.md").read_text(encoding="utf-8")
RECIPES = {heading: recipe for heading, *recipe in re.findall(r"## (.+?)\n.*?```(\w+)\n(.*?)```", PAGE, re.DOTALL)}
START = datetime(2026, 4, 30, 5, tzinfo=UTC)  # midnight in Chicago on a Thursday, 19 hours before May in UTC
HOUR_COUNT = 119
FROST_HOURS = (2, 3, 4, 99, 100)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The probe `april` fails briefly in April; `may` fails permanently for the last quarter of May's hours."""
    series = {
        "station.air": lambda hour: -1.0 if hour in FROST_HOURS else 8.0,
        "april": lambda hour: 0.9 if hour == 1 else 0.2,
        "may": lambda hour: 0.9 if hour >= 94 else 0.3,
    }
    rows = [
        ("f", START + timedelta(hours=hour), name, get_value(hour))
        for hour in range(HOUR_COUNT)
        for name, get_value in series.items()
    ]
    sensors = [Sensor(name, "soil_moisture", "m3/m3", "bed") for name in ("april", "may")]
    sensors.append(Sensor("station.air", "air_temperature", "degC"))
    rules = [
        Rule(check=check, enabled=False)
        for detector in list_detectors()
        for check in list_check_names(detector)
        if check != "range"
    ]
    readings = pl.DataFrame(rows, ["farm", "time", "sensor", "value"], orient="row")
    directory = tmp_path_factory.mktemp("results")
    write_results(directory, [FarmCatalog(farm="f", sensors=sensors, rules=rules), as_observations(readings)])
    write_catalog({"f": sensors}, directory / "sensors.csv")
    return directory


RESULT_PREDICATES = {
    "Which sensors need attention now?": lambda text: text == "f\tmay\trange\t2026-05-04T03:00:00Z\n",
    "Which probes had a finding in May?": lambda text: text == "f\tmay\n",
    "How many findings did each check raise?": lambda text: json.loads(text) == {"range": 2},
    "Which probes were bad in May, and how bad?": lambda table: table.rows() == [("f", "may", 0.25, 0)],
    "How many hours of frost were there each week?": lambda table: (
        table.rows() == [("f", date(2026, 4, 27), 3, -1), ("f", date(2026, 5, 4), 2, -1)]
    ),
    "A wide table of good readings only": lambda table: (
        table.shape == (HOUR_COUNT, 5) and (table["may"].null_count(), table["may"].max()) == (25, 0.3)
    ),
    "How wet was each bed, day by day?": lambda table: (
        table.row(2)[3:] == (pytest.approx(0.25), 2) and table.row(4)[3:] == (pytest.approx(0.2), 1)
    ),
}


def test_every_recipe_has_an_expected_result():
    assert list(RECIPES) == list(RESULT_PREDICATES)
    assert PAGE.count("```") == 2 * len(RECIPES)


@pytest.mark.parametrize("question", RECIPES)
def test_recipe_returns_the_expected_result(output_directory, monkeypatch, question):
    monkeypatch.chdir(output_directory)
    language, code = RECIPES[question]
    if language == "sh":
        answer = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", code], capture_output=True, text=True, check=True
        ).stdout
    else:
        exec(code, namespace := {})
        answer = namespace["answer"]
    assert RESULT_PREDICATES[question](answer), answer
