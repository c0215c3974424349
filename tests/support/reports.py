"""Builds small output directories, and parses their reports."""

import base64
import json
import re
import zlib
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from typing import override

import numpy as np
import polars as pl

from headland.dashboards.report.page import write_report
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import FROST_OUTLOOK, Finding
from headland.pipeline.results.writer import READINGS, select_readings

START = datetime(2026, 4, 1, 17, tzinfo=UTC)  # noon in Chicago
AIR = Sensor("air", "air_temperature", "degC", timezone="America/Chicago")
PROBES = [Sensor(name, "soil_moisture", "m3/m3") for name in ("probe.a", "probe.b", "probe.c")]
CATALOG = {"alder": [AIR, *PROBES]}


def to_time(hours):
    return None if hours is None else START + timedelta(hours=hours)


def make_finding(sensor, check, opened_h, closed_h=None, message="reads oddly", farm="alder"):
    return Finding("", farm, sensor, check, "warning", to_time(opened_h), to_time(closed_h), message, {})


def make_series(sensor, values, farm="alder", quality="good"):
    """Return hourly readings from `START`."""
    times_ms = int(START.timestamp() * 1000) + np.arange(len(values)) * 3_600_000
    columns = {"farm": farm, "sensor": sensor, "time": times_ms, "value": values, "quality": quality}
    return select_readings(pl.DataFrame(columns))


def make_air_series(*minima_c):
    """Return one night for each of `minima_c`, at that temperature from 03:00 to 06:00."""
    return make_series("air", np.concatenate([[8.0] * 15 + [minimum_c] * 4 + [8.0] * 5 for minimum_c in minima_c]))


def make_probe_series(farm="alder", hours=240):
    return [make_series(probe.name, 0.3 + 0.02 * np.sin(np.arange(hours) / 9), farm) for probe in PROBES]


def write_results(directory, readings, findings=(), outlook=(), truth=None):
    pl.concat([READINGS.to_frame(), *readings]).write_parquet(directory / "readings.parquet")
    (directory / "findings.jsonl").write_text("".join(json.dumps(finding.to_dict()) + "\n" for finding in findings))
    rows = [("", "alder", "air", to_time(hours), *values, None) for hours, *values in outlook]
    pl.DataFrame(rows, FROST_OUTLOOK, orient="row").drop("run").write_parquet(directory / "frost.parquet")
    if truth is not None:
        truth.drop("quality").with_columns(fault=pl.lit(None, pl.String)).write_parquet(directory / "truth.parquet")


class Page(HTMLParser):
    """Writes the report of `directory`, and parses it into `text`, `elements` and `charts`."""

    def __init__(self, directory, catalog=CATALOG, title="spring", **options):
        super().__init__()
        write_report(directory, catalog, title, **options)
        self.html = (directory / "report.html").read_text(encoding="utf-8")
        self.text, self.elements, self.charts, self._traces = "", [], [], {}
        self.feed(self.html[self.html.index("<body") :])

    @override
    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    @override
    def handle_data(self, data):
        if self.cdata_elem == "script":
            attributes = self.elements[-1][1]
            if "id" in attributes:
                self._traces[attributes["id"]] = json.loads(data)
            elif attributes["type"] == "application/json":
                self.charts.append(json.loads(data))
        elif text := re.sub(r"[ \n]+", " ", data).strip(" "):
            self.text += text + " "

    def get_layers(self, style, kind="line"):
        """Return the matching layers of every chart. A faulty sensor has two charts: in the table and on its card."""
        layers = (layer for chart in self.charts for layer in chart["layers"])
        return [layer for layer in layers if (layer["style"], layer["kind"]) == (style, kind)]

    def get_trace(self, layer):
        return decode_trace(self._traces[layer["trace"]])

    def get_timelines(self, style):
        return [attrs["d"] for tag, attrs in self.elements if tag == "path" and attrs["class"] == style]


def decode_trace(encoded):
    """Decode the result of `encode_trace`, as `trace.js` does."""
    columns, count = {}, encoded["count"]
    for name, text in encoded["columns"].items():
        planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(-1 if count else 0, count)
        zigzag = (planes.astype(np.int64) << 8 * np.arange(len(planes))[:, None]).sum(axis=0)
        columns[name] = ((zigzag >> 1) ^ -(zigzag & 1)).cumsum()
    levels = np.frombuffer(zlib.decompress(base64.b64decode(encoded["levels"])), "<f4")
    times_s = (encoded["firstMs"] + columns["ticks"] * encoded["stepMs"]) / 1000
    return columns | {"times_s": times_s, "values": levels[columns["codes"]]}
