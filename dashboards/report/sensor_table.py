"""The report's table of sensors: each one's qualities, its timeline, and a chart of its whole record."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl
from markupsafe import Markup

from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import WHOLE_FARM, Quality
from ...pipeline.results.reader import ResultsReader
from ..common.chart import Chart, Layer, is_circular, make_line, make_rain, make_spans
from ..common.labels import format_reason
from ..common.trace import (
    EncodedTrace,
    Reducer,
    downsample_trace,
    encode_trace,
    measure_encoded_size,
    sample_points,
    sum_amounts,
)
from .coverage import Coverage, measure_coverage
from .faults import FaultRanking, FaultySensor
from .formatter import ReportFormatter, SummaryItem
from .sensors import make_fault_item
from .store import SensorKey, TraceStore
from .timeline import Timeline

MAX_SENSORS = 300
MAX_CARDS = 12  # faulty sensors whose charts are open at the start
MAX_PRIORITY_SENSORS = 100  # faulty sensors that are listed before whole farms are
# These bound the file's size, and are divided among the listed sensors.
MAX_TRACE_BYTES = 7_500_000
MAX_SPANS = 10_000
MAX_EPISODES = 1_000


@dataclass(frozen=True)
class SensorRow:
    farm: str
    name: str
    coverage: Coverage
    timeline_paths: dict[str, str]  # by CSS class
    chart: Markup | None
    fault: FaultySensor | None
    item: SummaryItem | None


class SensorTable:
    """`keys` and `truth_keys` are the traces that `build_rows` needs."""

    def __init__(self, results: ResultsReader, ranking: FaultRanking, sensor_counts: pl.DataFrame) -> None:
        """`sensor_counts` has a row for each `farm` and `sensor` with readings."""
        self._results, self._formatter = results, ReportFormatter(results)
        self.timeline = Timeline(results.first_s, results.last_s)
        faulty_keys = ranking.sensors["farm", "sensor"].rows()
        names_by_farm: dict[str, dict[str, None]] = {}  # the worst farm first, and its worst sensor first
        cataloged_keys = ((farm, sensor.name) for farm, sensors in results.catalog.items() for sensor in sensors)
        for farm, name in chain(faulty_keys, cataloged_keys, sensor_counts["farm", "sensor"].iter_rows()):
            names_by_farm.setdefault(farm, {})[name] = None
        self.farms = list(names_by_farm)
        all_keys = [(farm, name) for farm, names in names_by_farm.items() for name in names]
        self.sensor_count = len(all_keys)
        self.keys = list(islice(dict.fromkeys(chain(faulty_keys[:MAX_PRIORITY_SENSORS], all_keys)), MAX_SENSORS))
        self.listed_count = len(self.keys)
        farms = {farm for farm, _ in self.keys}.intersection(ranking.farm_findings["farm"])
        self.keys += ((farm, WHOLE_FARM) for farm in sorted(farms))
        self._faults = {(sensor.farm, sensor.name): sensor for sensor in ranking.get_sensors(self.keys)}
        self.truth_keys = faulty_keys[:MAX_CARDS] if results.truth is not None else []
        self.max_episodes = MAX_EPISODES // max(len(self._faults), 20)
        self.traces: dict[str, EncodedTrace] = {}  # by element id
        self._trace_ids: dict[tuple[str, SensorKey], str] = {}
        self._remaining_bytes = MAX_TRACE_BYTES

    def build_rows(self, readings: TraceStore, truth: TraceStore, reasons: Sequence[str]) -> list[SensorRow]:
        gauges = {key[0]: key for key in self._list_by_quantity(Quantity.RAIN)[::-1]}
        pending_count = len(self.keys) + len(self.truth_keys) + len(gauges)
        for index, key in enumerate(gauges.values()):
            trace = readings.load(key)
            trace = trace[(trace["value"] > 0) & (trace["quality"] != Quality.BAD)]
            self._add_trace("rain", key, trace, pending_count - index, sum_amounts)
        for index, key in enumerate(self.truth_keys, len(gauges)):
            self._add_trace("truth", key, truth.load(key), pending_count - index)
        coverages = {}
        limits_s = self._results.farm_starts.join(self._results.farm_ends, "farm").rows_by_key("farm", unique=True)
        for index, key in enumerate(self.keys):
            trace, sensor = readings.load(key), self._results.find_sensor(*key)
            coverages[key] = measure_coverage(trace, sensor, *limits_s.get(key[0], self.timeline.limits_s))
            reduce = sample_points if is_circular(sensor and sensor.quantity) else downsample_trace
            self._add_trace("reading", key, trace, len(self.keys) - index, reduce)
        labels, rows = ["", *map(format_reason, reasons)], []
        for rank, key in enumerate(self.keys):
            fault, coverage = self._faults.get(key), coverages[key]
            paths = {"outage": self.timeline.format_path(*coverage.outages_s.T)}
            if fault:
                paths["finding"] = self.timeline.format_path(fault.findings["since_s"], fault.findings["closed_s"])
            chart = self._render_chart(key, gauges.get(key[0]), labels) if ("reading", key) in self._trace_ids else None
            item = fault and make_fault_item(self._formatter, fault, rank)
            rows.append(SensorRow(key[0], key[1], coverage, paths, chart, fault, item))
        return rows

    def _list_by_quantity(self, quantity: Quantity) -> list[SensorKey]:
        """List the sensors of `quantity`, those with no finding first."""
        keys = (key for key in self.keys if (sensor := self._results.find_sensor(*key)) and sensor.quantity is quantity)
        return sorted(keys, key=self._faults.__contains__)

    def _add_trace(
        self, role: str, key: SensorKey, trace: np.ndarray, pending_count: int, reduce: Reducer = downsample_trace
    ) -> None:
        """Encode `trace` in its share of the remaining bytes, so that what one trace leaves goes to the others."""
        if len(trace):
            trace = self._formatter.get_unit(*key).convert_trace(trace)
            self._trace_ids[role, key] = trace_id = f"trace-{len(self.traces)}"
            self.traces[trace_id] = encode_trace(trace, self._remaining_bytes // pending_count, reduce)
            self._remaining_bytes -= measure_encoded_size(self.traces[trace_id])

    def _find_peer(self, key: SensorKey) -> SensorKey | None:
        """Find a healthy sensor with the same quantity, unit and depth, preferring the same feature."""
        farm, sensor = key[0], self._results.find_sensor(*key)
        if sensor is None or not sensor.quantity.unit:
            return None
        for peer in sorted(self._results.catalog[farm], key=lambda peer: peer.feature != sensor.feature):
            is_similar = (peer.quantity, peer.unit, peer.depth_m) == (sensor.quantity, sensor.unit, sensor.depth_m)
            peer_key = farm, peer.name
            if is_similar and peer_key not in self._faults and ("reading", peer_key) in self._trace_ids:
                return peer_key
        return None

    def _render_chart(self, key: SensorKey, gauge: SensorKey | None, reasons: Sequence[str]) -> Markup:
        layers = self._make_fault_layers(self._faults[key]) if key in self._faults else []
        sensor = self._results.find_sensor(*key)
        is_scatter = is_circular(sensor and sensor.quantity)
        if gauge and gauge != key and (trace_id := self._trace_ids.get(("rain", gauge))):
            layers.append(make_rain(trace_id, self._formatter.get_unit(*gauge).label))
        if trace_id := self._trace_ids.get(("truth", key)):
            layers.append(make_line(trace_id, "truth", "True value", is_scatter))
        elif key in self._faults and (peer := self._find_peer(key)):
            layers.append(make_line(self._trace_ids["reading", peer], "neighbour", peer[1], is_scatter))
        layers.append(make_line(self._trace_ids["reading", key], "reading", "Readings", is_scatter))
        limits_s, unit = self.timeline.limits_s, self._formatter.get_unit(*key).label
        timezone = self._formatter.get_timezone(key[0]).key
        return Chart(f"Readings of {key[1]}", layers, limits_s, unit, timezone, reasons, zoom_limits=limits_s).render()

    def _make_fault_layers(self, sensor: FaultySensor) -> list[Layer]:
        max_spans = MAX_SPANS // len(self._faults)
        findings, faults = sensor.findings.head(max_spans), sensor.faults.head(max_spans)
        backdated = findings.filter(pl.col("since_s") < pl.col("opened_s"))
        return [
            make_spans(backdated["since_s"], backdated["opened_s"], "onset", "Since its likely onset"),
            make_spans(findings["opened_s"], findings["closed_s"], "finding", "Finding"),
            make_spans(faults["start_s"], faults["end_s"], "truth", "True fault", is_strip=True),
        ]
