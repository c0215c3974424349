"""The frost drill: score frost warnings per night against fixed-threshold thermometer alarms.

The readings are their own ground truth. A night is a frost if the air reaches the threshold, and safe if it stays more
than 1 °C above. Safe nights are the control: a warning on one is a false positive.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from ...detectors.api import Detector
from ...detectors.stats.location import infer_longitude_deg
from ...pipeline.catalog import Catalog, Sensor
from ...pipeline.errors import HeadlandError
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import Finding
from ...pipeline.notices import FarmCatalog, Notice, Rule
from ...pipeline.results.writer import ResultsWriter
from ..assess import assess_stream
from ..scenario import Scenario
from ..simulation import Simulation
from .frost_nights import (
    COLD_START_MARGIN_C,
    EVENING_H,
    AlarmCounts,
    AlarmIntervals,
    Night,
    compute_reliability,
    iter_nights,
)

BASELINE_MARGINS_C = (2.0, 4.0, 6.0)  # above the frost threshold, for the fixed-threshold alarms
HEADLAND = "Headland"


class FrostDrill:
    def __init__(self) -> None:
        self._nights: list[Night] = []
        self._counts = defaultdict[str, AlarmCounts](AlarmCounts)

    def run(self, stream: Iterable[Notice | pl.DataFrame], detectors: Sequence[Detector] | None = None) -> None:
        """Assess `stream`, and add its nights to the accumulated score."""
        catalog: dict[str, Sequence[Sensor]] = {}

        def record_catalog(item: Notice | pl.DataFrame) -> Notice | pl.DataFrame:
            if isinstance(item, FarmCatalog):
                catalog[item.farm] = item.sensors
            return item

        with ResultsWriter() as results:
            assess_stream(map(record_catalog, stream), results, detectors)
            self._add_results(results, catalog)

    def _add_results(self, results: ResultsWriter, catalog: Catalog) -> None:
        """Score each station on the minimum of its thermometers."""
        stations, time_s = list(_iter_stations(catalog)), pl.col("time").dt.epoch("ms").alias("time_s") / 1000
        is_air = pl.col("sensor").is_in({name for _, names, _ in stations for name in names})
        tables = results.scan_readings().filter(is_air, pl.col("quality") != "bad"), results.scan_tables()["frost"]
        air_by_farm, outlook_by_farm = (
            table.with_columns(time_s).collect().partition_by("farm", as_dict=True) for table in tables
        )
        warnings = defaultdict(list)
        for finding in results.list_findings():
            if finding.check == "frost":
                warnings[finding.farm, finding.sensor].append(finding)
        for farm, names, longitude in stations:
            if (farm,) in air_by_farm and (farm,) in outlook_by_farm:
                is_station = pl.col("sensor").is_in(names)
                air = air_by_farm[farm,].filter(is_station).group_by("time_s").agg(pl.col("value").min()).sort("time_s")
                findings = [finding for name in names for finding in warnings[farm, name]]
                self._add_station(air, outlook_by_farm[farm,].filter(is_station).sort("time_s"), findings, longitude)

    def _add_station(self, air: pl.DataFrame, outlook: pl.DataFrame, warnings: list[Finding], longitude: float) -> None:
        air = air.join_asof(outlook, on="time_s", strategy="nearest").drop_nulls("threshold_c")
        if air.is_empty():
            return
        times_s, margins_c = air["time_s"].to_numpy(), (air["value"] - air["threshold_c"]).round(6).to_numpy()
        closed_s = np.sort([warning.closed.timestamp() for warning in warnings if warning.closed])
        alarms = {HEADLAND: AlarmIntervals(np.sort([warning.opened.timestamp() for warning in warnings]), closed_s)}
        for margin_c in BASELINE_MARGINS_C:
            edges_s = times_s[np.diff(margins_c <= margin_c, prepend=False)]
            alarms[f"air within {margin_c:g} °C"] = AlarmIntervals(edges_s[::2], edges_s[1::2])
        predicted_c = (air["predicted_minimum_c"] - air["threshold_c"]).to_numpy()
        for night in iter_nights(times_s, margins_c, predicted_c, air["chance"].to_numpy(), longitude):
            self._nights.append(night)
            for name, alarm in alarms.items():
                self._counts[name].add(night, alarm)

    def to_dict(self) -> dict[str, Any]:
        if not (nights := self._nights):
            raise HeadlandError("no night to score: each needs air temperatures at most 3 h apart from 15:00 to 10:00")
        frost_count = sum(night.is_frost and not night.is_cold_start for night in nights)
        errors_c = [abs(night.minimum_error_c) for night in nights if not math.isnan(night.minimum_error_c)]
        headland = self._counts[HEADLAND]
        competitive = (counts for counts in self._counts.values() if counts.false_nights <= headland.false_nights)
        return {
            "holds": all(counts.warned_3h <= headland.warned_3h for counts in competitive),
            "nights": len(nights),
            "frosts": frost_count,
            "safe_nights": sum(night.is_safe and not night.is_cold_start for night in nights),
            "cold_start_frosts": sum(night.is_frost and night.is_cold_start for night in nights),
            "evening_minimum_error_c": _compute_ratio(sum(errors_c), len(errors_c)),
            "evening_reliability": compute_reliability(nights),
            "alarms": [
                {
                    "alarm": name,
                    "warned_3h_ahead": _compute_ratio(counts.warned_3h, frost_count),
                    "warned_6h_ahead": _compute_ratio(counts.warned_6h, frost_count),
                    "false_nights_per_100_frosts": _compute_ratio(100 * counts.false_nights, frost_count),
                    "openings_per_warned_night": _compute_ratio(counts.openings, counts.warned_nights),
                    "counts": asdict(counts),
                }
                for name, counts in self._counts.items()
            ],
        }


def simulate_year(seed: int, rules: Sequence[Rule] = ()) -> Iterator[Notice | pl.DataFrame]:
    """Yield one year of 10-minute weather station readings from eight varied farms."""
    settings = {"count": 8, "beds": [], "station": ["air_temperature", "relative_humidity", "wind_speed"]}
    spec = {"name": "frost-drill", "description": "", "plant": "farm", "seed": seed, "settings": settings}
    spec |= {"start": "2026-01-01T00:00:00Z", "duration": "365d", "tick": "10min"}
    for item in Simulation(Scenario.model_validate(spec)).stream("drill"):
        yield item.model_copy(update={"rules": tuple(rules)}) if isinstance(item, FarmCatalog) else item


def format_frost_table(report: dict[str, Any]) -> str:
    def format_cell(value: float | None, spec: str) -> str:
        return "-" if value is None else format(value, spec)

    rows = [("Alarm", "3 h ahead", "6 h ahead", "False nights", "per 100 frosts", "Openings a night")]
    for alarm in report["alarms"]:
        recalls = format_cell(alarm["warned_3h_ahead"], ".1%"), format_cell(alarm["warned_6h_ahead"], ".1%")
        false_nights = str(alarm["counts"]["false_nights"]), format_cell(alarm["false_nights_per_100_frosts"], ".1f")
        rows.append((alarm["alarm"], *recalls, *false_nights, format_cell(alarm["openings_per_warned_night"], ".2f")))
    lines = ["Nights: {nights}. Frosts: {frosts}. Safe, as the control: {safe_nights}.".format_map(report), ""]
    widths = [len(heading) + 2 for heading in rows[0][1:]]
    lines += [f"{name:16}" + "".join(map(str.rjust, cells, widths, strict=True)) for name, *cells in rows]
    if total := report["cold_start_frosts"]:
        summary = f"{report['alarms'][0]['counts']['cold_starts_warned']} of {total} warned"
        lines += ["", f"Frosts on nights that began within {COLD_START_MARGIN_C:g} °C of one: {summary}."]
    if (error_c := report["evening_minimum_error_c"]) is not None:
        lines += [f"At {EVENING_H}:00 solar time, the predicted minimum was out by {error_c:.1f} °C on average."]
    if bins := report["evening_reliability"]:
        lines += ["", f"{f'Chance at {EVENING_H}:00':16}{'Nights':>8}{'Mean chance':>13}{'Frosts':>8}"]
        for row in bins:
            label = "{from_chance:.0%} to {to_chance:.0%}".format_map(row)
            lines.append(f"{label:16}" + "{nights:8}{mean_chance:13.1%}{frost_fraction:8.1%}".format_map(row))
    return "\n".join(lines)


def _compute_ratio(numerator: float, denominator: int) -> float | None:
    return round(numerator / denominator, 4) if denominator else None


def _iter_stations(catalog: Catalog) -> Iterator[tuple[str, list[str], float]]:
    """Yield the farm, sensor names and longitude of each group of air thermometers that share a feature."""
    for farm, sensors in catalog.items():
        stations = defaultdict(list)
        for sensor in sensors:
            if sensor.quantity == Quantity.AIR_TEMPERATURE:
                stations[sensor.feature or (sensor.name,)].append(sensor)
        for station in stations.values():
            located = min([*station, *sensors], key=lambda sensor: (sensor.longitude is None, sensor.timezone is None))
            yield farm, [sensor.name for sensor in station], infer_longitude_deg(located)
