"""Panel factories with a common style. Widths are in columns of Grafana's 24-column grid."""

# grafanalib declares its classes with attr.ib, from which pyright cannot infer their parameters.
# pyright: reportCallIssue=false

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from grafanalib import core
from grafanalib.influxdb import InfluxDBTarget

type Json = dict[str, Any]
type Steps = Sequence[tuple[float | None, str]]  # each colour's lower bound; the first is None
type Labels = Mapping[str, tuple[str, str]]  # each value's text and colour

DATASOURCE = {"type": "influxdb", "uid": "headland-influx"}
SENSOR_ALIAS = "$tag_farm: $tag_sensor"
FULL, HALF, THIRD, QUARTER, SIXTH, EIGHTH = 24, 12, 8, 6, 4, 3
MAX_CONNECTED_GAP_MS = 3 * 3_600_000

NO_COLOUR: Steps = ((None, "text"),)
RED_IF_ZERO: Steps = ((None, "red"), (1, "green"))
# Green starts at 0, so that a panel with no data is not green.
ORANGE_IF_ANY: Steps = (*NO_COLOUR, (0, "green"), (1, "orange"))
RED_IF_ANY: Steps = (*NO_COLOUR, (0, "green"), (1, "red"))

# Suffixes, because Grafana rescales its built-in units of length and power: 0.3 m would become "300 mm".
_UNITS = {
    "degC": "celsius",
    "deg": "degree",
    "%": "percent",
    "m3/m3": "suffix: m³/m³",
    "W/m2": "suffix: W/m²",
    "": "none",
}


def to_grafana_unit(unit: str) -> str:
    return _UNITS.get(unit, f"suffix: {unit.replace('m3', 'm³')}")


def drop_keys(model: Json, keys: Sequence[str]) -> Json:
    return {key: value for key, value in model.items() if key not in keys}


def make_target(query: str, ref_id: str = "A", alias: str = "", format: str = "time_series") -> Json:
    return InfluxDBTarget(query=query, refId=ref_id, alias=alias, format=format, datasource=DATASOURCE).to_json_data()


def make_override(matcher: str, name: str, settings: Json) -> Json:
    properties = [{"id": key, "value": value} for key, value in settings.items()]
    return {"matcher": {"id": matcher, "options": name}, "properties": properties}


def make_label_column(labels: Labels) -> Json:
    return {"mappings": _make_mappings(labels), "custom.cellOptions": {"type": "color-text"}, "custom.width": 100}


def make_thresholds(steps: Steps) -> Json:
    return {"mode": "absolute", "steps": [{"value": value, "color": colour} for value, colour in steps]}


def make_row(title: str) -> core.Panel:
    return core.RowPanel(title=title, gridPos=core.GridPos(1, FULL, 0, 0))


def make_stat(
    title: str,
    query: str,
    description: str,
    steps: Steps = NO_COLOUR,
    width: int = QUARTER,
    unit: str = "none",
    no_value: str = "0",
    alias: str = "",
) -> core.Panel:
    options = _make_options(title, [make_target(query, alias=alias)], description, width, 4, no_value)
    options["extraJson"]["fieldConfig"]["defaults"]["thresholds"] = make_thresholds(steps)
    style = {"graphMode": "none", "textMode": "value_and_name" if alias else "auto", "color": {"mode": "thresholds"}}
    return core.Stat(**options, **style, format=unit, reduceCalc="lastNotNull")


def make_chart(
    title: str,
    queries: Mapping[str, str],
    unit: str,
    description: str = "",
    width: int = HALF,
    no_value: str = "No data in this range",
    **style: Any,
) -> core.Panel:
    """`queries` maps series aliases to queries, which get the refIds A, B and so on. `style` goes to grafanalib."""
    targets = [make_target(queries[alias], ascii_uppercase[index], alias) for index, alias in enumerate(queries)]
    options = _make_options(title, targets, description, width, 8, no_value)
    options["extraJson"]["fieldConfig"]["defaults"]["custom"] = {"spanNulls": MAX_CONNECTED_GAP_MS}
    options["extraJson"]["options"] = {"legend": {"showLegend": True}}
    style = {"tooltipMode": "multi", "stacking": {"mode": "none"}, "interval": "1m"} | style
    return core.TimeSeries(**options, **style, unit=unit, maxDataPoints=500)


def make_timeline(
    title: str, query: str, labels: Labels, description: str, width: int, height: int, min_interval: str
) -> core.Panel:
    options = _make_options(title, [make_target(query, alias=SENSOR_ALIAS)], description, width, height, no_value="")
    options["extraJson"]["options"] = {"legend": {"showLegend": True}, "tooltip": {"sort": "none"}, "perPage": 30}
    # In the colour mode `thresholds`, a timeline shows ranges instead of the mapped states.
    style = {"colorMode": "fixed", "mappings": _make_mappings(labels), "showValue": "never"}
    return core.StateTimeline(**options, **style, interval=min_interval, maxDataPoints=350)


def make_table(
    title: str, query: str, columns: dict[str, Json], description: str, no_value: str, sort_by: str, width: int = FULL
) -> core.Panel:
    """`columns` maps names, in display order, to field settings. Rows are in descending order of `sort_by`."""
    options = _make_options(title, [make_target(query, format="table")], description, width, 9, no_value)
    options["extraJson"]["options"] = {"sortBy": [{"displayName": sort_by, "desc": True}]}
    # Without a per-column `noValue`, an empty cell would show the panel's `no_value`.
    overrides = [make_override("byName", name, {"noValue": "-", **settings}) for name, settings in columns.items()]
    transformations = [
        {"id": "filterFieldsByName", "options": {"include": {"names": list(columns)}}},
        {"id": "organize", "options": {"indexByName": {name: index for index, name in enumerate(columns)}}},
    ]
    return core.Table(**options, overrides=overrides, transformations=transformations, filterable=True)


def _make_mappings(labels: Labels) -> list[Json]:
    options = {value: {"text": text, "color": colour} for value, (text, colour) in labels.items()}
    return [{"type": "value", "options": options}]


def _make_options(title: str, targets: list[Json], description: str, width: int, height: int, no_value: str) -> Json:
    defaults = {"thresholds": make_thresholds(NO_COLOUR)} | ({"noValue": no_value} if no_value else {})
    return {
        "title": title,
        "description": description or None,
        "dataSource": DATASOURCE,
        "targets": targets,
        "gridPos": core.GridPos(height, width, 0, 0),
        "extraJson": {"fieldConfig": {"defaults": defaults}},
    }
