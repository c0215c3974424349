"""Score the rule checks on real weather stations, by network: recall of injected faults, and findings with none.

    python benchmarks/rule_checks.py station_readings.parquet station_sensors.csv

The readings have the columns site, sensor, time and value, in standard units. The sensors have site, network, sensor,
quantity, unit, latitude and longitude. The thresholds of `stuck` and `noise` were chosen with these scores.
"""

import argparse
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from headland.detectors.registry import list_detectors
from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import Finding
from headland.producers.simulation.faults import Fault, Injection

DETECTOR_NAMES = ("range", "spike", "floor", "stuck", "noise", "offset")
WARM_UP, MIN_COVERAGE = timedelta(days=30), 0.9


class Case(NamedTuple):
    name: str
    quantity: str
    kind: Any
    size: float | None
    deadline_h: int


CASES = (
    Case("air stuck", "air_temperature", "stuck", None, 6),
    Case("air noise", "air_temperature", "noise", 2.5, 48),
    Case("wind stalled", "wind_speed", "rail", 0.0, 48),
    Case("vane stuck", "wind_direction", "stuck", None, 48),
    Case("stale console", "air_temperature", "stale", None, 2),
)


def find_findings(readings: list[pl.DataFrame], sensors: list[Sensor]) -> list[Finding]:
    """Assess each table as a farm named by its index."""
    farms = pl.concat(table.with_columns(farm=pl.lit(str(index))) for index, table in enumerate(readings))
    detectors = [detector for detector in list_detectors() if detector.name in DETECTOR_NAMES]
    return assess(farms, dict.fromkeys(farms["farm"].unique(), sensors), detectors=detectors, as_arrived=True).findings


def inject_fault(readings: pl.DataFrame, case: Case, sensors: list[Sensor], onset_s: float, seed: int) -> pl.DataFrame:
    values, times_s = readings["value"].to_numpy(writable=True), readings["time"].dt.epoch("s").to_numpy()
    for sensor in sensors:
        rows = (readings["sensor"] == sensor.name).to_numpy()
        sensor_values = values[rows]
        Injection(Fault("", sensor, case.kind, onset_s, size=case.size), seed).apply(times_s[rows], sensor_values)
        values[rows] = sensor_values
    return readings.with_columns(value=values)


def score_site(readings: pl.DataFrame, sensors: list[Sensor], trial_count: int, seed: int) -> Iterator[dict[str, Any]]:
    findings = [finding for finding in find_findings([readings], sensors) if finding.check != "range"]
    spans = readings.group_by("sensor").agg(span=pl.col("time").max() - pl.col("time").min())["span"]
    yield {"measure": "findings a sensor-year", "count": len(findings), "total": spans.dt.total_days().sum() / 365.25}
    rng = np.random.default_rng(seed)
    for case in CASES:
        for sensor in (sensor for sensor in sensors if sensor.quantity.label == case.quantity):
            times, deadline = readings.filter(sensor=sensor.name)["time"], timedelta(hours=case.deadline_h)
            onsets, trials = [], []
            for onset in times.gather(rng.integers(len(times), size=trial_count)):
                coverage = times.is_between(onset - WARM_UP, onset + deadline).sum() / (
                    WARM_UP.days * 24 + case.deadline_h
                )
                if coverage >= MIN_COVERAGE and onset + deadline in times:
                    window = readings.filter(pl.col("time").is_between(onset - WARM_UP, onset + deadline))
                    faulty_sensors = sensors if case.kind == "stale" else [sensor]
                    trials.append(inject_fault(window, case, faulty_sensors, onset.timestamp(), seed))
                    onsets.append(onset)
            findings = find_findings(trials, sensors) if trials else []
            detected = {
                finding.farm
                for finding in findings
                if finding.sensor == sensor.name and finding.opened > onsets[int(finding.farm)]
            }
            yield {"measure": case.name, "count": len(detected), "total": float(len(trials))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readings", type=Path)
    parser.add_argument("sensors", type=Path)
    parser.add_argument("--trials", type=int, default=20, help="onsets drawn for each fault at each site")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    readings, rows = pl.read_parquet(arguments.readings).sort("site", "time", "sensor"), []
    for (site, network), catalog in pl.read_csv(arguments.sensors).group_by("site", "network", maintain_order=True):
        fields = catalog.select("quantity", "unit", "latitude", "longitude", name="sensor").iter_rows(named=True)
        sensors = [Sensor(**row, feature="station") for row in fields]
        scores = score_site(readings.filter(site=site).drop("site"), sensors, arguments.trials, arguments.seed)
        rows += [score | {"network": label} for score in scores for label in ("all", network)]
    ratios = (
        pl.DataFrame(rows)
        .group_by("measure", "network", maintain_order=True)
        .agg(ratio=pl.sum("count") / pl.sum("total"))
    )
    print(ratios.with_columns(pl.col("ratio").round(2)).pivot("network", index="measure"))


if __name__ == "__main__":
    main()
