"""Validates the generated files against Grafana's models (`grafana-foundation-sdk`)."""

import enum
import inspect
import json
import os
import re
import subprocess
import types
import typing
from functools import cache
from importlib import import_module
from itertools import combinations

import pytest
import yaml
from grafana_foundation_sdk.models import alerting, expr
from grafana_foundation_sdk.models import dashboard as schema
from integration import COMMAND

from headland.dashboards.grafana.provisioning import build_dashboards, build_provisioning_files
from headland.dashboards.grafana.rules import build_alert_rules
from headland.pipeline.config import Services
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.plants import SIGNALS

DASHBOARDS = build_dashboards()
for_each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda dashboard: dashboard["title"])


@cache
def get_field_types(model):
    """Return the field types by JSON key. Only the source of `from_json` maps the keys to attributes."""
    pairs = re.findall(r'if "(\w+)" in data:.*?args\["(\w+)"\]', inspect.getsource(model.from_json), re.DOTALL)
    hints = typing.get_type_hints(model)
    return {key: hints[name] for key, name in pairs}


def find_errors(value, expected_type, path=""):
    """Return an error for each key, type or constant in `value` that `expected_type` does not allow."""
    origin, arguments = typing.get_origin(expected_type), typing.get_args(expected_type)
    if origin in (typing.Union, types.UnionType):
        return min(
            (find_errors(value, option, path) for option in arguments if value is None or option is not type(None)),
            key=len,
        )
    if origin is list and isinstance(value, list):
        return [
            error for index, item in enumerate(value) for error in find_errors(item, arguments[0], f"{path}[{index}]")
        ]
    if origin is dict and isinstance(value, dict):
        return [error for key, item in value.items() for error in find_errors(item, arguments[1], f"{path}.{key}")]
    # A Dataquery is specific to its data source, and has no model.
    if expected_type is object or getattr(expected_type, "__name__", "") == "Dataquery":
        return []
    if hasattr(expected_type, "from_json") and isinstance(value, dict):
        constants = {
            key: constant
            for key, constant in expected_type().to_json().items()
            if key not in get_field_types(expected_type)
        }
        field_types = get_field_types(expected_type) | {
            key: typing.Literal[constant] for key, constant in constants.items()
        }
        unknown_keys = [f"{path}.{key} is unknown" for key in value if key not in field_types]
        return unknown_keys + [
            error
            for key in value
            if key in field_types
            for error in find_errors(value[key], field_types[key], f"{path}.{key}")
        ]
    if origin is typing.Literal or isinstance(expected_type, enum.EnumType):
        is_valid = value in (arguments or list(expected_type))
    else:
        is_valid = isinstance(value, (int, float) if expected_type is float else origin or expected_type)
    return [] if is_valid else [f"{path} cannot be {value!r}"]


def iter_objects(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from iter_objects(child)


def get_panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def test_schema_validation_reports_errors():
    invalid = {"style": "dark", "graphTooltip": 7, "panels": [{"type": "stat", "gridPos": {"w": "wide"}}]}
    assert len(find_errors(invalid, schema.Dashboard)) == 3


@for_each_dashboard
def test_a_dashboard_matches_the_grafana_schema(dashboard):
    # An annotation's target is an InfluxDB query, but the schema only models Grafana's built-in data source.
    annotations = [
        {key: annotation[key] for key in annotation if key != "target"}
        for annotation in dashboard["annotations"]["list"]
    ]
    errors = find_errors(dashboard | {"annotations": {"list": annotations}}, schema.Dashboard)
    for panel in get_panels(dashboard):
        plugin = import_module(f"grafana_foundation_sdk.models.{panel['type'].replace('-', '')}")
        errors += find_errors(panel["options"], plugin.Options, panel["title"])
        custom = panel["fieldConfig"]["defaults"]["custom"]
        errors += find_errors(custom, plugin.FieldConfig, panel["title"]) if custom else []
        for setting in (
            setting for override in panel["fieldConfig"]["overrides"] for setting in override["properties"]
        ):
            name = setting["id"].removeprefix("custom.")
            model = schema.FieldConfig if name == setting["id"] else plugin.FieldConfig
            errors += find_errors({name: setting["value"]}, model, panel["title"])
    assert errors == []


def test_alert_rules_match_the_grafana_schema():
    for rule in build_alert_rules():
        _, reduce, threshold = (step["model"] for step in rule["data"])
        assert (
            find_errors(rule, alerting.Rule)
            + find_errors(reduce, expr.TypeReduce)
            + find_errors(threshold, expr.TypeThreshold)
            == []
        )


@for_each_dashboard
def test_panels_are_inside_the_grid_and_do_not_overlap(dashboard):
    positions = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        {(position["x"] + x, position["y"] + y) for x in range(position["w"]) for y in range(position["h"])}
        for position in positions
    ]
    assert all(0 <= x < 24 for panel in cells for x, _ in panel)
    assert not any(first & second for first, second in combinations(cells, 2))
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(positions)


def test_datasource_references_and_dashboard_links_resolve():
    files = build_provisioning_files(Services())
    (source,) = yaml.safe_load(files["datasources/headland.yaml"])["datasources"]
    nodes = list(iter_objects([DASHBOARDS, yaml.safe_load(files["alerting/headland.yaml"])]))
    queries = [node for node in nodes if "query" in node]
    assert queries and all(query["datasource"] == {"type": source["type"], "uid": source["uid"]} for query in queries)
    assert {node["datasourceUid"] for node in nodes if "datasourceUid" in node} == {source["uid"], "__expr__"}
    linked = set(re.findall(r"/d/([\w-]+)", json.dumps(DASHBOARDS)))
    assert linked and linked <= {dashboard["uid"] for dashboard in DASHBOARDS}


def test_the_dashboards_and_the_rules_share_one_folder():
    files = build_provisioning_files(Services())
    (provider,) = yaml.safe_load(files["dashboards/headland.yaml"])["providers"]
    (group,) = yaml.safe_load(files["alerting/headland.yaml"])["groups"]
    assert provider["folder"] == group["folder"] and "folderUid" not in provider  # grafana/grafana#125079


@for_each_dashboard
def test_time_series_queries_are_aggregated(dashboard):
    for panel in (panel for panel in get_panels(dashboard) if panel["type"] in ("timeseries", "state-timeline")):
        assert all("$timeFilter GROUP BY time($__interval)" in target["query"] for target in panel["targets"])


def test_every_quantity_and_published_signal_is_shown():
    farm, plants = (json.dumps(dashboard) for dashboard in DASHBOARDS if dashboard["title"] in ("Farm", "Plants"))
    assert all(f"${{{quantity.label}:regex}}" in farm for quantity in Quantity)
    assert all(
        (f"'{signal.name}'" in plants) == signal.is_published for signals in SIGNALS.values() for signal in signals
    )


def test_output_is_deterministic_and_contains_no_secret(tmp_path):
    def generate_files(name):
        environment = {"HEADLAND_INFLUX_TOKEN": "influx-secret", "HEADLAND_HOME": str(tmp_path), "PYTHONHASHSEED": name}
        subprocess.run([*COMMAND, "dashboards", "--out", tmp_path / name], env=os.environ | environment, check=True)
        return {path.relative_to(tmp_path / name): path.read_bytes() for path in (tmp_path / name).rglob("*.*")}

    first = generate_files("1")
    assert len(first) == 9 and first == generate_files("2")
    contents = b"".join(first.values())
    assert b"influx-secret" not in contents and b"Token ${HEADLAND_INFLUX_TOKEN}" in contents


@pytest.mark.parametrize(("with_secrets", "expected"), [(False, "${HEADLAND_INFLUX_PASSWORD}"), (True, "pa$$word")])
def test_a_password_is_referenced_or_escaped(with_secrets, expected):
    services = Services(influx_username="grafana", influx_password="pa$word")
    files = build_provisioning_files(services, with_secrets=with_secrets)
    (source,) = yaml.safe_load(files["datasources/headland.yaml"])["datasources"]
    assert (source["basicAuthUser"], source["secureJsonData"]) == ("grafana", {"basicAuthPassword": expected})
