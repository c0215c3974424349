"""Evaluates a dashboard as Grafana does: resolves its variables in order, interpolates them, and queries InfluxDB.

It follows `@grafana/scenes` for variables and the `regex` format, and Grafana's InfluxDB data source for macros.
"""

import re
import time

from headland.pipeline.model.times import parse_duration_s

ALL = "$__all"


def format_regex(values):
    escaped = [re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", value) for value in values]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


def expand_macros(query, range_s, interval_s=1):
    now_ms = round(time.time() * 1000)
    query = query.replace("$timeFilter", f"time >= {now_ms - range_s * 1000:.0f}ms and time <= {now_ms}ms")
    return query.replace("$__interval", f"{interval_s:.0f}s")


def query_rows(influx, query):
    """Return the rows with their tags, except the empty ones that `fill(null)` adds."""
    assert not re.search(r"\$[\w{]", re.sub(r"\\.", "", query)), f"not expanded: {query}"
    rows = []
    for series in (series for result in influx.execute([query]) for series in result.get("series", [])):
        for values in series["values"]:
            row = dict(zip(series["columns"], values, strict=True))
            if any(value is not None for name, value in row.items() if name != "time"):
                rows.append(series.get("tags", {}) | row)
    return rows


class Viewer:
    """`selections` maps variable names to a value, a list of values, or `ALL`."""

    def __init__(self, influx, dashboard, **selections):
        self.influx, self.dashboard = influx, dashboard
        self.range_s = parse_duration_s(dashboard["time"]["from"].removeprefix("now-"))
        self.options, self.patterns = {}, {}
        for variable in dashboard["templating"]["list"]:
            self._resolve_variable(variable, selections.pop(variable["name"], variable["current"]["value"]))
        assert not selections

    def _resolve_variable(self, variable, selection):
        name, rows = variable["name"], self.query(variable["query"])
        # Grafana would turn the values of every column into options.
        assert all(len(set(row) - {"time", "key"}) == 1 for row in rows)
        options = {value for row in rows for column, value in row.items() if column not in ("time", "key")}
        self.options[name] = options = sorted(options, reverse=variable["sort"] == 2)
        if selection == ALL:
            assert variable["includeAll"]
            self.patterns[name] = variable.get("allValue") or format_regex(options)
        elif isinstance(selection, list):
            assert variable["multi"] and set(selection) <= set(options)
            self.patterns[name] = format_regex(selection)
        else:
            assert selection in options or selection == variable["current"]["value"]
            self.patterns[name] = format_regex([selection] if selection in options else options[:1] or [""])

    def query(self, query, interval_s=1):
        query = re.sub(r"\$\{(\w+):regex\}", lambda match: self.patterns[match[1]], query)
        return query_rows(self.influx, expand_macros(query, self.range_s, interval_s))

    def query_panel(self, panel):
        interval_s = max(self.range_s / panel["maxDataPoints"], parse_duration_s(panel.get("interval", "1s")))
        return [self.query(target["query"], interval_s) for target in panel["targets"]]

    @property
    def panels(self):
        return [panel for panel in self.dashboard["panels"] if panel["type"] != "row"]

    def get_rows(self, title, panel_type=None):
        (panel,) = (panel for panel in self.panels if panel["title"] == title and panel_type in (None, panel["type"]))
        return self.query_panel(panel)[0]

    def get_stat(self, title):
        (row,) = self.get_rows(title, "stat")
        (value,) = (value for name, value in row.items() if name != "time")
        return value

    def get_series(self, title):
        return {(row["farm"], row["sensor"]) for row in self.get_rows(title)}

    def get_sensors(self, title):
        return {row["sensor"] for row in self.get_rows(title)}
