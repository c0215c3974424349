"""Measure the errors of `clean --fill-gaps` and `clean --correct` on real records, beside two baselines.

    python benchmarks/clean_errors.py gaps|faults READINGS.parquet SENSORS.csv [--network NAME ...]

READINGS has hourly `site, sensor, time, value`. SENSORS has `site, network, sensor, quantity, unit, depth_m`, and the
coordinates. `gaps` removes known readings, and `faults` adds offsets and drifts. Errors are in standard units.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from headland.detectors.registry import list_detectors
from headland.flows.assess import Detectors, assess_stream, build_catalog_notices
from headland.flows.cleaning.estimates import SensorEstimates, compute_estimates
from headland.flows.cleaning.options import CleanOptions
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.model.records import Quality, as_observations
from headland.pipeline.results.series_store import SeriesStore
from headland.pipeline.results.writer import ResultsWriter

SEED = 17
GAP_HOURS, GAP_SPACING_H = (1, 3, 6, 24), 200
HISTORY_H, FAULT_H, RECOVERY_H = 120 * 24, 45 * 24, 30 * 24
# The size of an offset, or of a drift at its end.
FAULT_SIZES = {
    Quantity.SOIL_MOISTURE: (0.04, 0.1),
    Quantity.SOIL_TEMPERATURE: (4.0, 8.0),
    Quantity.AIR_TEMPERATURE: (3.0, 6.0),
    Quantity.RELATIVE_HUMIDITY: (10.0, 20.0),
}


class Site(NamedTuple):
    sensors: list[Sensor]
    table: pl.DataFrame  # `time` and a column for each sensor, with a row for every hour


def load_sites(readings_path: Path, sensors_path: Path, networks: list[str] | None) -> list[Site]:
    catalog = pl.read_csv(sensors_path, schema_overrides={"depth_m": pl.Float64})
    catalog = catalog.filter(pl.col("network").is_in(networks)) if networks else catalog
    readings, sites = pl.read_parquet(readings_path).partition_by("site", as_dict=True), []
    for key, rows in catalog.group_by("site", maintain_order=True):
        fields = rows.select("quantity", "unit", "depth_m", "latitude", "longitude", name="sensor").to_dicts()
        table = readings[key].pivot("sensor", index="time", values="value").sort("time").upsample("time", every="1h")
        sites.append(Site([Sensor(**entry, feature="station") for entry in fields], table))
    return sites


def estimate_sites(
    sites: list[Site], options: CleanOptions, detectors: Detectors
) -> Iterator[dict[str, tuple[SensorEstimates, np.ndarray]]]:
    """Yield, for each site, each sensor's estimates and the times of its suspect readings."""
    catalog = {str(index): site.sensors for index, site in enumerate(sites)}
    batches = (
        site.table.unpivot(index="time", variable_name="sensor")
        .drop_nulls()
        .sort("time")
        .with_columns(farm=pl.lit(farm))
        for farm, site in zip(catalog, sites, strict=True)
    )
    with tempfile.TemporaryDirectory() as directory, ResultsWriter() as results:
        assess_stream([*build_catalog_notices(catalog), *map(as_observations, batches)], results, detectors)
        store = SeriesStore(results, Path(directory, "series.rows"))
        estimates = compute_estimates(store, catalog, results.list_findings(), options)
        for farm, sensors in catalog.items():
            rows = {sensor.name: store.read_series(farm, sensor.name) for sensor in sensors}
            yield {
                name: (
                    estimates.get((farm, name), SensorEstimates()),
                    rows["time_ms"][rows["quality"] == Quality.SUSPECT],
                )
                for name, rows in rows.items()
            }


def interpolate_linearly(values: np.ndarray, is_removed: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(~is_removed & ~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else values


def measure_gaps(sites: list[Site], rng: np.random.Generator) -> pl.DataFrame:
    """Remove gaps from each sensor at different times, or from all sensors at once, as in an outage."""
    range_check, errors = [detector for detector in list_detectors() if detector.name == "range"], []
    for scope in ("one sensor", "outage"):
        lengths, gapped = [], []
        for site in sites:
            lengths.append({})
            for index, sensor in enumerate(site.sensors):
                if scope == "one sensor" or index == 0:
                    gap_hours = np.zeros(site.table.height, int)
                    for start in range(0, site.table.height - GAP_SPACING_H, GAP_SPACING_H):
                        start, length = start + rng.integers(1, GAP_SPACING_H - 25), rng.choice(GAP_HOURS)
                        gap_hours[start : start + length] = length
                lengths[-1][sensor.name] = gap_hours
            columns = (site.table[name].set(pl.Series(hours > 0), None) for name, hours in lengths[-1].items())
            gapped.append(Site(site.sensors, site.table.with_columns(columns)))
        results = estimate_sites(gapped, CleanOptions(max_gap_s=max(GAP_HOURS) * 3600), range_check)
        for site, gapped_site, hours, estimates in zip(sites, gapped, lengths, results, strict=True):
            for sensor in site.sensors:
                truth, is_removed = site.table[sensor.name].to_numpy(), hours[sensor.name] > 0
                estimated = {
                    "headland": estimates[sensor.name][0].get_filled(site.table["time"].dt.epoch("ms").to_numpy()),
                    "linear": interpolate_linearly(truth, is_removed),
                    "last_value": gapped_site.table[sensor.name].forward_fill().to_numpy(),
                }
                rows = pl.DataFrame({name: np.abs(values - truth) for name, values in estimated.items()})
                rows = rows.with_columns(quantity=pl.lit(sensor.quantity.label), scope=pl.lit(scope))
                errors.append(rows.with_columns(gap_h=hours[sensor.name]).filter(is_removed).drop_nans())
    statistics = pl.col("last_value", "linear", "headland").mean(), pl.len().alias("readings")
    return pl.concat(errors).group_by("quantity", "scope", "gap_h").agg(*statistics).sort("quantity", "scope", "gap_h")


def draw_fault(
    site: Site, quantity: Quantity, kind: str, rng: np.random.Generator
) -> tuple[Site, str, np.ndarray] | None:
    """Return an excerpt with a fault, the faulty sensor and its true values. Half of the faults last to the end."""
    candidates = [sensor for sensor in site.sensors if sensor.quantity is quantity]
    length = HISTORY_H + FAULT_H + RECOVERY_H * int(rng.integers(2))
    if not candidates or site.table.height <= length:
        return None
    table = site.table.slice(int(rng.integers(site.table.height - length)), length)
    name, errors = candidates[rng.integers(len(candidates))].name, np.zeros(length)
    rise_h = {"offset": rng.choice([1, rng.integers(2, 13)]), "drift": FAULT_H, "none": np.inf}[kind]
    shape = (np.arange(1, FAULT_H + 1) / rise_h).clip(max=1)  # half of the offsets develop over hours
    errors[HISTORY_H : HISTORY_H + FAULT_H] = rng.choice([-1, 1]) * rng.uniform(*FAULT_SIZES[quantity]) * shape
    truth = table[name].to_numpy()
    if np.isnan(truth).mean() > 0.1 or (quantity is Quantity.SOIL_MOISTURE and np.nanmin(truth + errors) < 0.005):
        return None
    faulty = (truth + errors).clip(max=100).round(4)
    return Site(site.sensors, table.with_columns(pl.Series(name, faulty, nan_to_null=True))), name, truth


def measure_faults(sites: list[Site], case_count: int) -> pl.DataFrame:
    """Compare the errors over the readings that were corrected. With the kind `none`, those are false alarms."""
    cases, rows = [], []
    for quantity in sorted(FAULT_SIZES.keys() & {sensor.quantity for site in sites for sensor in site.sensors}):
        for kind in ("offset", "drift", "none"):
            rng = np.random.default_rng([SEED, quantity, len(kind)])
            draws = (draw_fault(sites[rng.integers(len(sites))], quantity, kind, rng) for _ in range(20 * case_count))
            cases += [(quantity, kind, *draw) for draw, _ in zip(filter(None, draws), range(case_count), strict=False)]
    results = estimate_sites([case[2] for case in cases], CleanOptions(correct=True), None)
    for (quantity, kind, site, name, truth), estimates in zip(cases, results, strict=True):
        times_ms, faulty = site.table["time"].dt.epoch("ms").to_numpy(), site.table[name].to_numpy()
        corrected, is_suspect = estimates[name][0].get_corrected(times_ms), np.isin(times_ms, estimates[name][1])
        is_corrected = ~np.isnan(corrected)
        row = {"quantity": quantity.label, "kind": kind, "is_corrected": bool(is_corrected.any())}
        row["is_flagged"] = bool(is_suspect[HISTORY_H : HISTORY_H + FAULT_H].any())
        if is_corrected.any():
            values = {"uncorrected": faulty, "linear": interpolate_linearly(faulty, is_suspect), "headland": corrected}
            row |= {key: float(np.abs(series - truth)[is_corrected].mean()) for key, series in values.items()}
        rows.append(row)
    counts = {"cases": pl.len(), "flagged": pl.sum("is_flagged"), "corrected": pl.sum("is_corrected")}
    means = {key: pl.mean(key) for key in ("uncorrected", "linear", "headland")}
    table = pl.DataFrame(rows, infer_schema_length=None).group_by("quantity", "kind")
    return table.agg(**counts, **means, worse=(pl.col("headland") > pl.col("uncorrected")).sum()).sort(
        "quantity", "kind"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=["gaps", "faults"])
    parser.add_argument("readings", type=Path)
    parser.add_argument("sensors", type=Path)
    parser.add_argument("--network", nargs="+", help="use only these networks")
    parser.add_argument("--cases", type=int, default=40, help="faults of each kind and quantity")
    args = parser.parse_args()
    sites, rng = load_sites(args.readings, args.sensors, args.network), np.random.default_rng(SEED)
    table = measure_gaps(sites, rng) if args.experiment == "gaps" else measure_faults(sites, args.cases)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, tbl_formatting="ASCII_MARKDOWN"):
        print(table.with_columns(pl.col(pl.Float64).round_sig_figs(3)))


if __name__ == "__main__":
    main()
