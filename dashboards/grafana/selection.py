"""The dashboards' template variables, and the conditions that match the farms and sensors that they select.

Readings have no quantity or feature tag, and InfluxQL has no join. So hidden variables look up sensor names in the
catalogs of the shown farms, and the panels filter readings by name.
"""

from typing import Any

from grafanalib import core

from ...pipeline.influx.lines import FARMS, SENSORS
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import DRILL_PREFIX, LIVE
from .influxql import SELECTED_FARMS, SELECTED_RUN, count_farms, match_any, match_variable, show_tag_values
from .panels import DATASOURCE, ORANGE_IF_ANY, Json, drop_keys, make_stat

ALL = "$__all"
_OBSOLETE_KEYS = ("auto", "auto_count", "auto_min", "useTags")  # written by grafanalib, but not in Grafana's schema
MAX_FARMS = 10  # otherwise All would draw 24,000 lines for 1,000 farms
_SHOWN_FARMS = f"{SELECTED_RUN} AND {match_variable('farm', 'shown')}"
# The tag `edition` is a catalog's hash.
_CATALOG_HASHES = f'SELECT last("edition") AS "edition" FROM {FARMS} WHERE {_SHOWN_FARMS} GROUP BY "farm"'
_IN_CATALOG = f"{_SHOWN_FARMS} AND {match_variable('edition')}"
# A name is ambiguous if it has different quantities on different shown farms.
_NAME_QUANTITIES = f'SELECT last("unit") AS "unit" FROM {SENSORS} WHERE {_IN_CATALOG} GROUP BY "sensor", "quantity"'
_QUANTITY_COUNTS = f'SELECT count("unit") AS "quantities" FROM ({_NAME_QUANTITIES}) GROUP BY "sensor"'
_AMBIGUOUS_NAMES = f'SELECT "quantities", "sensor" FROM ({_QUANTITY_COUNTS}) WHERE "quantities" > 1'


def make_multi_variable(name: str, query: str, label: str, all_value: str | None = ".*") -> Json:
    """With `all_value=None`, All expands to the values that `query` returns.

    The default wildcard keeps queries short with 1,000 farms, and also matches sensors that have no feature.
    """
    return _make_variable(name, query, ALL, label=label, multi=True, includeAll=True, allValue=all_value)


def _make_hidden_variable(name: str, query: str) -> Json:
    """Return a variable that always expands to all the values that `query` returns."""
    variable = _make_variable(name, query, ALL, hide=core.HIDE_VARIABLE, multi=True, includeAll=True)
    return variable | {"skipUrlSync": True}


def _make_variable(name: str, query: str, default: str, **options: Any) -> Json:
    template = core.Template(name=name, query=query, dataSource=DATASOURCE, **options)  # pyright: ignore[reportCallIssue]
    current = {"text": "All" if default == ALL else default, "value": default}
    return drop_keys(template.to_json_data(), _OBSOLETE_KEYS) | {"current": current, "skipUrlSync": False}


# Without a `live` run Grafana selects the first option. Run names end in a date, hence the descending order.
_RUNS = show_tag_values(FARMS, "run", f'"run" !~ /^{DRILL_PREFIX}/')
RUN_VARIABLE = _make_variable("run", _RUNS, LIVE, label="Run", sort=core.SORT_ALPHA_DESC)
FARM_VARIABLE = make_multi_variable("farm", show_tag_values(FARMS, "farm", SELECTED_RUN), "Farm")
FARM_VARIABLES = (
    RUN_VARIABLE,
    FARM_VARIABLE,
    _make_hidden_variable("shown", f"{show_tag_values(FARMS, 'farm', SELECTED_FARMS)} LIMIT {MAX_FARMS}"),
    _make_hidden_variable("edition", f'SELECT distinct("edition") FROM ({_CATALOG_HASHES})'),
    _make_hidden_variable("clashing", f'SELECT distinct("sensor") FROM ({_AMBIGUOUS_NAMES})'),
    make_multi_variable("feature", show_tag_values(SENSORS, "feature", _IN_CATALOG), "Feature"),
)


def make_sensor_variable(quantity: Quantity | None = None) -> Json:
    """Return the variable that lists the selected features' sensors of `quantity`, or of any quantity."""
    where = f"{_IN_CATALOG} AND {match_variable('feature')}"
    where += "" if quantity is None else f" AND {match_any('quantity', quantity.label)}"
    return _make_hidden_variable(_get_variable_name(quantity), show_tag_values(SENSORS, "sensor", where))


def match_sensors(quantity: Quantity | None = None) -> str:
    """Match the sensors that `make_sensor_variable(quantity)` lists."""
    return f"{_SHOWN_FARMS} AND {match_variable('sensor', _get_variable_name(quantity))}"


def match_readings(quantity: Quantity) -> str:
    """Like `match_sensors`, but exclude ambiguous names, whose readings could be drawn in the wrong unit."""
    return f"{match_sensors(quantity)} AND {match_variable('sensor', 'clashing', negate=True)}"


def make_omission_stats(width: int) -> list[core.Panel]:
    """Count the farms and sensors that are not shown, so that they are not assumed to be healthy."""
    farms = count_farms(f"{SELECTED_FARMS} AND {match_variable('farm', 'shown', negate=True)}")
    farms_help = f"This page shows the first {MAX_FARMS} of the chosen farms. Fleet shows them all."
    names = f'SELECT count("quantities") FROM ({_AMBIGUOUS_NAMES})'
    names_help = "Sensor names that are one quantity on one farm and another on the next. Choose one farm to see them."
    return [
        make_stat("Farms left out", farms, farms_help, ORANGE_IF_ANY, width),
        make_stat("Sensors not drawn", names, names_help, ORANGE_IF_ANY, width),
    ]


def _get_variable_name(quantity: Quantity | None) -> str:
    return "sensors" if quantity is None else quantity.label
