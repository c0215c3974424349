"""The Plants dashboard: the published signals of a pump station, a greenhouse and a yard."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from grafanalib.core import Panel

from ...pipeline.influx.lines import SENSORS
from ...pipeline.plants import SIGNALS, Signal
from .dashboard import build_dashboard
from .influxql import SELECTED_RUN, match_any, match_variable, select_series, show_tag_values
from .panels import HALF, SENSOR_ALIAS, Json, make_chart, make_row, make_timeline, to_grafana_unit
from .selection import RUN_VARIABLE, make_multi_variable

STATE_COLOURS = ("green", "blue", "orange", "purple")


def build_plants_dashboard() -> Json:
    """A plant is stored as a farm whose sensors have the plant's type as their feature."""
    variables, panels = [RUN_VARIABLE], []
    for plant, signals in SIGNALS.items():
        title = plant.replace("_", " ").capitalize()
        farms = show_tag_values(SENSORS, "farm", f"{SELECTED_RUN} AND {match_any('feature', plant)}")
        variables.append(make_multi_variable(plant, farms, title, all_value=None))
        where = f"{SELECTED_RUN} AND {match_variable('farm', plant)}"
        panels += [make_row(title), *_make_panels(where, [signal for signal in signals if signal.is_published])]
    return build_dashboard("plants", "A pump station, a greenhouse and a yard.", "24h", panels, variables)


def _make_panels(where: str, signals: Sequence[Signal]) -> Iterator[Panel]:
    """Yield a chart for each unit of the numeric signals, and a timeline for each categorical signal."""
    for unit in dict.fromkeys(signal.unit for signal in signals if not signal.states):
        meanings = {signal.name: signal.description for signal in signals if signal.unit == unit and not signal.states}
        query = select_series(f"{where} AND {match_any('sensor', *meanings)}")
        description = "\n".join(f"- `{name}`: {meaning}" for name, meaning in meanings.items())
        title = ", ".join(meanings).replace("_", " ").capitalize()
        yield make_chart(title, {SENSOR_ALIAS: query}, to_grafana_unit(unit), description, interval="1s")
    for signal in (signal for signal in signals if signal.states):
        labels = {str(index): label for index, label in enumerate(zip(signal.states, cycle(STATE_COLOURS)))}
        query = select_series(f"{where} AND {match_any('sensor', signal.name)}", 'last("value")')
        title = signal.name.replace("_", " ").capitalize()
        yield make_timeline(title, query, labels, signal.description, HALF, 4, "1m")
