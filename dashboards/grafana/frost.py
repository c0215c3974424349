"""The Frost dashboard: tonight's outlook, temperatures, and past watches and warnings."""

from grafanalib.core import Panel

from ...pipeline.influx.lines import FINDINGS, FROST
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FROST_CHECKS
from .dashboard import build_dashboard
from .findings import FINDING_COLUMNS, make_farm_column, make_frost_annotation
from .influxql import SELECTED_FARMS, match_any, match_none, select_series
from .panels import (
    EIGHTH,
    FULL,
    NO_COLOUR,
    SENSOR_ALIAS,
    Json,
    Steps,
    make_chart,
    make_label_column,
    make_override,
    make_stat,
    make_table,
    make_thresholds,
)
from .selection import FARM_VARIABLES, make_omission_stats, make_sensor_variable, match_readings, match_sensors

# Green starts at 0, so that a missing outlook is not green.
CHANCE_STEPS: Steps = (*NO_COLOUR, (0, "green"), (0.1, "orange"), (0.5, "red"))
AIR, DEW_POINT = Quantity.AIR_TEMPERATURE, Quantity.DEW_POINT
THERMOMETERS = match_sensors(AIR)
IS_RECENT = "time > now() - 3h AND time <= now()"


def build_frost_dashboard() -> Json:
    chance = {SENSOR_ALIAS: select_series(THERMOMETERS, 'max("chance")', FROST)}
    chance_help = "Of reaching the crop's critical temperature."
    chance_style: Json = {"valueMin": 0, "valueMax": 1, "fillOpacity": 25}
    panels = [
        _make_outlook_stat("Chance of frost", "chance", "percentunit", CHANCE_STEPS),
        _make_outlook_stat("Predicted minimum", "predicted_minimum_c", "celsius"),
        _make_outlook_stat("Critical temperature", "threshold_c", "celsius"),
        *make_omission_stats(EIGHTH),
        _make_temperature_chart(),
        make_chart("Chance of frost, hour by hour", chance, "percentunit", chance_help, FULL, **chance_style),
        make_outlook_table(FULL),
        _make_history_table(),
    ]
    variables = [*FARM_VARIABLES, make_sensor_variable(AIR), make_sensor_variable(DEW_POINT)]
    description, annotations = "Whether tonight is dangerous.", [make_frost_annotation(THERMOMETERS)]
    return build_dashboard("frost", description, "7d", panels, variables, annotations, sibling="farm")


def make_outlook_table(width: int) -> Panel:
    query = (
        f'SELECT last("chance") AS "chance", "predicted_minimum_c" AS "low", "threshold_c" AS "critical" FROM {FROST} '
        f'WHERE {SELECTED_FARMS} AND {IS_RECENT} GROUP BY "farm", "sensor"'
    )
    chance: Json = {"unit": "percentunit", "decimals": 0, "thresholds": make_thresholds(CHANCE_STEPS)}
    chance["custom.cellOptions"] = {"type": "color-text"}
    celsius = {"unit": "celsius", "decimals": 1}
    columns = {"farm": make_farm_column("frost"), "sensor": {}, "chance": chance, "low": celsius, "critical": celsius}
    help_text = "The newest outlook of every thermometer on every chosen farm, if it is less than three hours old."
    return make_table("Frost outlook", query, columns, help_text, "No outlook in the last three hours", "chance", width)


def _make_outlook_stat(title: str, field: str, unit: str, steps: Steps = NO_COLOUR) -> Panel:
    query = f'SELECT last("{field}") FROM {FROST} WHERE {THERMOMETERS} AND {IS_RECENT} GROUP BY "farm", "sensor"'
    help_text = "From the newest outlook, if it is less than three hours old."
    # Label even a single series, so that one farm's outlook is not mistaken for that of a farm with none.
    return make_stat(title, query, help_text, steps, unit=unit, no_value="No outlook", alias=SENSOR_ALIAS)


def _make_temperature_chart() -> Panel:
    is_not_bad = match_none("quality", "bad")
    queries = {
        SENSOR_ALIAS: select_series(f"{match_readings(AIR)} AND {is_not_bad}", 'min("value")'),
        f"{SENSOR_ALIAS}, dew point": select_series(f"{match_readings(DEW_POINT)} AND {is_not_bad}"),
        f"{SENSOR_ALIAS}, predicted minimum": select_series(THERMOMETERS, 'min("predicted_minimum_c")', FROST),
        f"{SENSOR_ALIAS}, critical": select_series(THERMOMETERS, 'max("threshold_c")', FROST),
    }
    dashed = make_override("byFrameRefID", "C", {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}})
    red = make_override("byFrameRefID", "D", {"color": {"mode": "fixed", "fixedColor": "red"}})
    help_text = (
        "The lowest reading in each interval, less those known to be bad. A prediction stands where it was made."
    )
    return make_chart("Temperature", queries, "celsius", help_text, FULL, overrides=[dashed, red])


def _make_history_table() -> Panel:
    query = (
        f'SELECT "farm", "sensor", "check", "open", "message" FROM {FINDINGS} '
        f"WHERE {THERMOMETERS} AND {match_any('check', *FROST_CHECKS)} AND $timeFilter ORDER BY time DESC LIMIT 200"
    )
    columns = {"Time": {"custom.width": 170}, **{name: FINDING_COLUMNS[name] for name in ("farm", "sensor", "check")}}
    columns |= {"open": make_label_column({"true": ("open", "red"), "false": ("over", "text")}), "message": {}}
    help_text = "That opened in this range."
    return make_table("Watches and warnings", query, columns, help_text, "None in this range", "Time")
