"""Implements `RunData` for one lane of a scenario. Series, scores and events are computed lazily and cached."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...pipeline.codecs.json import encode_json
from ...pipeline.model.records import Finding
from ...pipeline.notices import Forecast, encode_notice
from ...pipeline.plants import TRUTH_PREFIX
from ...pipeline.results.reader import ResultsReader
from ...producers.plants.plant import CONTROLLER
from ...producers.simulation.farm.fleet import TickChunk
from ..assess import Advance, StreamItem
from ..output import WrittenResults, write_results
from ..scenario import Scenario
from ..scenario.expectations.conditions import Condition
from ..scenario.expectations.run_data import Event
from ..scenario.plants import SCORED_EVENTS
from ..scenario.timeline import PlannedFault
from ..simulation import Simulation
from .scoring import READING_KEY, FaultScore, FrostScore, score_faults, score_frosts, select_flagged_readings

type SeriesKey = tuple[str, str]  # (farm, signal)


@dataclass(frozen=True)
class Scores(WrittenResults):
    faults: FaultScore
    frost: FrostScore
    radio: dict[str, Any] | None  # delivery statistics of readings and frames


class LaneRun:
    def __init__(self, scenario: Scenario, required_series: Collection[SeriesKey] = ()) -> None:
        """A fleet may not fit in memory, so for a farm `values` can return only the `required_series`."""
        self.scenario, self.simulation, self.namespace = scenario, Simulation(scenario), scenario.namespace
        self.start_s, self.tick_s = self.simulation.start_s, scenario.tick_s
        self.times_s = scenario.tick_s * np.arange(scenario.tick_count)
        self._row_by_series = {series: row for row, series in enumerate(required_series)}
        self._blocks: list[np.ndarray] = []  # one per chunk, of shape (required series, ticks)
        self._control_runs: dict[int, LaneRun] = {}

    def get_values(self, farm: str, signal: str) -> np.ndarray:
        if self.simulation.signals:
            return self.simulation.signals[farm][signal]
        if not self._blocks:
            self._blocks = [self._extract_block(chunk) for chunk in self.simulation.iter_chunks()]
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks, axis=1)]
        return self._blocks[0][self._row_by_series[farm, signal]]

    def get_findings(self, farm: str) -> Sequence[Finding]:
        return self._findings_by_farm[farm]

    def get_events(self, farm: str, name: str) -> Sequence[Event]:
        return (self._scored_events if name in SCORED_EVENTS else self._plant_events)[farm, name]

    def list_events(self) -> list[Event]:
        groups = [*self._plant_events.values(), *self._scored_events.values()]
        return sorted((event for group in groups for event in group), key=attrgetter("at_s", "farm", "name"))

    def get_control_run(self, fault: PlannedFault) -> LaneRun:
        if id(fault) not in self._control_runs:
            other_faults = tuple(other for other in self.scenario.faults if other is not fault)
            control = self.scenario.model_copy(update={"faults": other_faults, "expect": ()})
            self._control_runs[id(fault)] = LaneRun(control, self._row_by_series)
        return self._control_runs[id(fault)]

    @cached_property
    def scores(self) -> Scores:
        """Computed in a temporary directory, unless `assess` has already set it."""
        with tempfile.TemporaryDirectory(prefix="headland-") as directory:
            return self.assess(Path(directory))

    def assess(self, directory: Path, keeps_log: bool = False, advance: Advance = lambda _: None) -> Scores:
        """Run and score the detectors, writing results to `directory`. Call `advance` with each chunk's tick count."""
        stream = self._stream_with_truth(directory, advance)
        results = write_results(directory, _log_stream(stream, directory) if keeps_log else stream)
        reader = ResultsReader(directory, self.simulation.catalog)
        truth = pl.scan_parquet(directory / "truth.parquet", glob=False)
        faulty = truth.filter(pl.col("fault") != "dead").select(READING_KEY).collect()
        flagged = select_flagged_readings(reader.readings)
        fault_score = score_faults(self.simulation.true_faults, results.findings, faulty, flagged)
        radio = self.simulation.network.get_statistics() if self.simulation.network else None
        self.scores = Scores(results.findings, results.qualities, fault_score, score_frosts(reader), radio)
        return self.scores

    def _stream_with_truth(self, directory: Path, advance: Advance) -> Iterator[StreamItem]:
        """Yield the simulation's stream, and write `truth.parquet` when it ends."""
        part_paths: list[Path] = []
        should_keep_series = not self.simulation.signals and not self._blocks

        def on_chunk(chunk: TickChunk) -> None:
            part_paths.append(directory / f"truth-{len(part_paths)}.arrow")
            chunk.to_truth().write_ipc(part_paths[-1], compression="lz4")
            if should_keep_series:
                self._blocks.append(self._extract_block(chunk))
            advance(len(chunk.readings) // len(self._column_by_sensor))

        yield from self.simulation.stream(self.scenario.name, on_chunk)
        pl.scan_ipc(part_paths, glob=False).sink_parquet(directory / "truth.parquet", compression="lz4")
        for path in part_paths:
            path.unlink()

    @cached_property
    def _column_by_sensor(self) -> dict[SeriesKey, int]:
        keys = ((farm, sensor.name) for farm, sensors in self.simulation.catalog.items() for sensor in sensors)
        return {key: column for column, key in enumerate(keys)}

    @cached_property
    def _required_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Each required series' column in a chunk, and whether it is the reading rather than the true value."""
        columns, is_reading = [], []
        for farm, name in self._row_by_series:
            is_reading.append((farm, name) in self._column_by_sensor)
            columns.append(self._column_by_sensor[farm, name if is_reading[-1] else name.removeprefix(TRUTH_PREFIX)])
        return np.array(columns, int), np.array(is_reading, bool)

    def _extract_block(self, chunk: TickChunk) -> np.ndarray:
        (columns, is_reading), width = self._required_columns, len(self._column_by_sensor)
        readings, truths = (values.reshape(-1, width)[:, columns] for values in (chunk.readings, chunk.true_values))
        return np.ascontiguousarray(np.where(is_reading, readings, truths).T)

    @cached_property
    def _findings_by_farm(self) -> dict[Hashable, list[Finding]]:
        return _group_by(self.scores.findings, "farm")

    @cached_property
    def _plant_events(self) -> dict[Hashable, list[Event]]:
        return _group_by(sorted(self._iter_plant_events()), "farm", "name")

    @cached_property
    def _scored_events(self) -> dict[Hashable, list[Event]]:
        return _group_by(sorted(self._iter_scored_events(self.scores)), "farm", "name")

    def _iter_plant_events(self) -> Iterator[Event]:
        """Yield the timeline events and the plant's condition events, which do not require the detectors."""
        scenario, plant, record = self.scenario, self.scenario.plant_model, self.simulation.weather_record
        conditions = {name: Condition.parse(text, self.namespace, name) for name, text in plant.events.items()}
        restarts_s = [restart.at_s for restart in scenario.restarts]
        outage_ends_s = (outage.get_span_s(self.tick_s)[1] for outage in scenario.outages if outage.part == CONTROLLER)
        restarts_s += [end_s for end_s in outage_ends_s if end_s <= scenario.last_tick_s]
        for farm in self.namespace.farms:
            warnings = [*plant.warnings(scenario.build_member(farm).settings), *(record.notes if record else [])]
            faults = (fault for fault in scenario.faults if fault.farm in (None, farm))
            yield from (Event(0.0, farm, "startup_warning", warning) for warning in warnings)
            yield from (Event(fault.at_s, farm, "fault", fault.label) for fault in faults)
            yield from (Event(outage.at_s, farm, "outage", outage.part) for outage in scenario.outages)
            yield from (Event(at_s, farm, "restart") for at_s in restarts_s)
            for name, condition in conditions.items():
                yield from (Event(at_s, farm, name) for at_s in condition.find_rising_edges_s(self, farm).tolist())

    def _iter_scored_events(self, scores: Scores) -> Iterator[Event]:
        def make_event(time: datetime, farm: str, name: str, message: str = "") -> Event:
            return Event(max(time.timestamp() - self.start_s, 0.0), farm, name, message)

        for name, group in (("finding", scores.findings), ("false_finding", scores.faults.false_findings)):
            for finding in group:
                yield make_event(finding.opened, finding.farm, name, f"{finding.check} on {finding.sensor}")
        for detection in scores.faults.detections:
            fault, matches = detection.fault, detection.findings
            time, name = (matches[0].opened, "caught_fault") if matches else (fault.start, "missed_fault")
            yield make_event(time, fault.farm, name, f"{fault.kind} on {fault.sensor}")
        for frost in scores.frost.frosts:
            for name in ("frost", "missed_frost" if frost.lead_s is None else "warned_frost"):
                yield make_event(frost.began, frost.farm, name, f"down to {frost.minimum_c:g} degC")
        yield from (make_event(night.noon, night.farm, "false_frost_warning") for night in scores.frost.false_nights)
        if self.simulation.network:
            for farm, count in self.simulation.network.count_undelivered().items():
                yield Event(self.scenario.last_tick_s, farm, "lost_readings", f"{count:,} readings")


def _group_by[T](items: Iterable[T], *attributes: str) -> defaultdict[Hashable, list[T]]:
    groups, get_key = defaultdict(list), attrgetter(*attributes)
    for item in items:
        groups[get_key(item)].append(item)
    return groups


def _log_stream(stream: Iterator[StreamItem], directory: Path) -> Iterator[StreamItem]:
    with (directory / "observations.jsonl").open("wb") as log:
        for item in stream:
            if isinstance(item, pl.DataFrame):
                encode_json(item).to_frame().write_csv(log, include_header=False, quote_style="never")
            elif isinstance(item, Forecast):  # so that a replay of the log gives the same frost warnings
                log.write(encode_notice(item) + b"\n")
                log.flush()
            yield item
