"""Runs a scenario in process: simulates its lanes, runs the detectors and evaluates its expectations."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from ...dashboards.report.page import write_report
from ...dashboards.report.scenario import render_expectations, render_signals
from ...pipeline.catalog import write_catalog
from ...pipeline.model.records import TIME
from ...pipeline.plants import Signal
from ..assess import Advance
from ..output import stage_output
from ..scenario import Scenario
from ..scenario.consistency import require_runnable
from ..scenario.variants import MAIN_LANE
from .diagnosis import Diagnosis
from .lane_run import LaneRun

MAX_FARM_HEADLINES = 6


def run_scenario(
    scenario: Scenario, output_directory: Path | None = None, advance: Advance = lambda _: None
) -> Diagnosis:
    """Write the results to `output_directory`, if given. `advance` receives each main-lane batch's tick count."""
    require_runnable(scenario)
    lanes = {name: _make_lane_run(scenario, name) for name in (MAIN_LANE, *scenario.lanes)}
    main = lanes[MAIN_LANE]
    if output_directory is None:
        return _build_diagnosis(scenario, lanes)
    with stage_output(output_directory) as directory:
        main.assess(directory, keeps_log=True, advance=advance)
        diagnosis = _build_diagnosis(scenario, lanes)
        write_catalog(main.simulation.catalog, directory / "sensors.csv")
        summary = json.dumps(diagnosis.to_dict(), ensure_ascii=False, indent=2) + "\n"
        (directory / "summary.json").write_text(summary, encoding="utf-8")
        checks = [(check.status, check.id, check.claim, check.found, check.note) for check in diagnosis.checks]
        sections = [render_expectations(checks)]
        if main.simulation.signals:
            for name, lane in lanes.items():
                _write_ticks(lane, directory / ("ticks.jsonl" if name == MAIN_LANE else f"ticks.{name}.jsonl"))
            farm = main.namespace.farms[0]
            signals = {name: lane.simulation.signals[farm] for name, lane in lanes.items()}
            sections.append(render_signals(scenario.plant, farm, main.start_s + main.times_s, signals))
        write_report(directory, main.simulation.catalog, scenario.name, main.simulation.true_faults, sections)
    return diagnosis


def _select_headlines(scenario: Scenario) -> list[Signal]:
    """Return the signals to print: a plant's headline signals, or a farm's first sensors, faulty ones first."""
    namespace = scenario.namespace
    names = dict.fromkeys([*(fault.sensor for fault in scenario.faults if fault.sensor), *namespace.sensors])
    signals = namespace.signals
    headlines = [signal for signal in signals.values() if signal.is_headline]
    return headlines or [signals[name] for name in names][:MAX_FARM_HEADLINES]


def _make_lane_run(scenario: Scenario, name: str) -> LaneRun:
    lane = scenario.build_lane(name)
    namespace = lane.namespace
    series = {(namespace.farms[0], signal.name) for signal in _select_headlines(lane)}
    for expectation in (expectation for expectation in scenario.expect if expectation.lane == name):
        series.update(product(expectation.select_farms(namespace), expectation.list_required_signals(namespace)))
    return LaneRun(lane, series)


def _build_diagnosis(scenario: Scenario, lanes: dict[str, LaneRun]) -> Diagnosis:
    main = lanes[MAIN_LANE]
    scores, farm = main.scores, main.namespace.farms[0]
    expectations = zip(scenario.expect, scenario.expectation_ids, strict=True)
    checks = [expectation.evaluate_run(lanes[expectation.lane], name) for expectation, name in expectations]
    sample_ticks = np.unique(np.minimum(np.arange(11) * scenario.tick_count // 10, scenario.tick_count - 1))
    headlines = _select_headlines(scenario)
    samples = {signal: main.get_values(farm, signal.name)[sample_ticks].tolist() for signal in headlines}
    statistics = _compute_statistics(main) if main.simulation.signals else {}
    sensor_count, times_s = sum(map(len, main.simulation.catalog.values())), main.times_s[sample_ticks].tolist()
    return Diagnosis(scenario, sensor_count, scores, checks, times_s, samples, main.list_events(), statistics)


def _compute_statistics(lane: LaneRun) -> dict[str, dict[str, float]]:
    """Return the min, mean, max and mean final value of each numeric signal, over all plants of the lane."""
    statistics = {}
    for name in (name for name, signal in lane.namespace.signals.items() if not signal.states):
        series = [signals[name][~np.isnan(signals[name])] for signals in lane.simulation.signals.values()]
        if len(values := np.concatenate(series)):
            final = np.mean([plant_values[-1] for plant_values in series if len(plant_values)])
            summary = {"min": values.min(), "mean": values.mean(), "max": values.max(), "final": final}
            statistics[name] = {key: round(float(value), 5) + 0.0 for key, value in summary.items()}
    return statistics


def _write_ticks(lane: LaneRun, path: Path) -> None:
    """Write one flat JSON object per tick, with states as names and NaN as null."""
    times_ms = np.rint((lane.start_s + lane.times_s) * 1000).astype(np.int64)
    pattern = "%Y-%m-%dT%H:%M:%S%.3fZ" if times_ms[0] % 1000 else "%Y-%m-%dT%H:%M:%SZ"
    times = {"time": pl.Series(times_ms).cast(TIME).dt.strftime(pattern), "elapsed_s": lane.times_s.astype(np.int64)}
    states = [
        pl.lit(pl.Series(signal.states)).gather(pl.col(name).cast(pl.UInt32)).alias(name)
        for name, signal in lane.namespace.signals.items()
        if signal.states
    ]
    with path.open("wb") as file:
        for farm, signals in lane.simulation.signals.items():
            ticks = pl.DataFrame({**times, **signals}).fill_nan(None).with_columns(states)
            ticks.select(pl.lit(farm).alias("farm"), pl.all()).write_ndjson(file)
