"""The Farm dashboard: each sensor's readings and their quality."""

from grafanalib.core import Panel

from ...pipeline.model.quantities import Quantity
from .dashboard import build_dashboard
from .findings import IS_FAULT, make_annotation, make_fault_stats, make_findings_table, make_frost_annotation
from .influxql import select_series
from .panels import FULL, QUARTER, SENSOR_ALIAS, Json, make_chart, make_timeline, to_grafana_unit
from .selection import FARM_VARIABLES, make_omission_stats, make_sensor_variable, match_readings, match_sensors

QUALITY_COLOURS = {"good": "green", "suspect": "orange", "bad": "red", "unassessed": "gray"}


def build_farm_dashboard() -> Json:
    where, labels = match_sensors(), {quality: (quality, colour) for quality, colour in QUALITY_COLOURS.items()}
    health_help = "The quality of the last reading in each interval. A gap has no reading."
    panels = [
        *make_fault_stats(where, QUARTER),
        *make_omission_stats(QUARTER),
        make_findings_table(where, "Whatever the time range."),
        make_timeline("Sensor health", select_series(where, 'last("quality")'), labels, health_help, FULL, 15, "1h"),
        *map(_make_quantity_chart, Quantity),
    ]
    variables = [*FARM_VARIABLES, make_sensor_variable(), *map(make_sensor_variable, Quantity)]
    annotations = [make_annotation("Faults", f"{where} AND {IS_FAULT}", "orange"), make_frost_annotation(where)]
    description = "What each sensor reads, and whether to believe it."
    return build_dashboard("farm", description, "14d", panels, variables, annotations, sibling="frost")


def _make_quantity_chart(quantity: Quantity) -> Panel:
    if quantity.is_amount:
        function, summary, style = "sum", "total", {"drawStyle": "bars", "fillOpacity": 80}
    elif quantity is Quantity.WIND_DIRECTION:  # the mean of 350° and 10° would be south
        function, summary, style = "last", "last reading", {"drawStyle": "points", "fillOpacity": 0}
    else:
        function, summary, style = "mean", "mean", {"drawStyle": "line", "fillOpacity": 0}
    return make_chart(
        quantity.label.replace("_", " ").capitalize(),
        {SENSOR_ALIAS: select_series(match_readings(quantity), f'{function}("value")')},
        to_grafana_unit(quantity.unit),
        f"The {summary} in each interval, faulty readings included.",
        no_value="No such sensor, or no reading in this range",
        **style,
    )
