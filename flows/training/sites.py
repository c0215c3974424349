"""Healthy hourly records to train on: panels of real sites, and simulated farms."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...pipeline.catalog import Sensor
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import DAY_S, HOUR_S
from ...producers.simulation.farm.fleet import Fleet
from ...producers.simulation.farm.settings import Bed, Climate, FarmSettings
from ...producers.simulation.farm.soil import TEXTURES

SIMULATED, KINGS_CREEK = "simulated", "Kings Creek"  # network names
SIMULATED_DAYS = 400


class Site(NamedTuple):
    network: str
    sensors: list[Sensor]
    first_hour: int  # counted from the epoch
    values: np.ndarray  # by sensor and hour, in standard units; NaN in a gap


def compute_site_weights(sizes: Sequence[Any], networks: Sequence[str], simulated_fraction: float) -> np.ndarray:
    """Return sampling probabilities. A real network's is proportional to the square root of the sum of its `sizes`."""
    totals = Counter[str]()
    for size, network in zip(sizes, networks, strict=True):
        totals[network] += size
    weights = np.array([size / max(totals[network], 1) ** 0.5 for size, network in zip(sizes, networks, strict=True)])
    is_simulated = np.array(networks) == SIMULATED
    if weights[is_simulated].any():
        weights[is_simulated] *= simulated_fraction / weights[is_simulated].sum()
    weights[~is_simulated] *= (1 - weights[is_simulated].sum()) / weights[~is_simulated].sum()
    return weights


def build_site(network: str, sensors: list[Sensor], table: pl.DataFrame) -> Site:
    table = table.sort("time").upsample("time", every="1h")
    values = table.select(sensor.name for sensor in sensors).to_numpy().T
    return Site(network, sensors, int(table["time"][0].timestamp() // HOUR_S), np.ascontiguousarray(values, np.float32))


def load_panel(readings_path: Path, sensors_path: Path) -> Iterator[Site]:
    """Load hourly Parquet (site, sensor, time, value), and a CSV catalog that also has `site` and `network`."""
    readings = pl.read_parquet(readings_path).partition_by("site", as_dict=True)
    for (site, network), rows in pl.read_csv(sensors_path).group_by("site", "network", maintain_order=True):
        sensors = [Sensor(**row) for row in rows.drop("site", "network").rename({"sensor": "name"}).to_dicts()]
        yield build_site(str(network), sensors, readings[site,].pivot("sensor", index="time", values="value"))


def load_kings_creek(path: Path) -> Site:
    """Load hourly Parquet with the columns `time`, `rain`, `air` and STATION.KIND.DEPTH_CM, such as `s01.vwc.20`."""
    table = pl.read_parquet(path)
    rows: list[dict[str, Any]] = [{"name": "rain", "quantity": "rain", "unit": "mm"}]
    rows += [{"name": "air", "quantity": "air_temperature", "unit": "degC"}]
    for name in filter(lambda name: "." in name, table.columns):
        station, kind, depth_cm = name.split(".")
        quantity, unit = ("soil_moisture", "m3/m3") if kind == "vwc" else ("soil_temperature", "degC")
        rows.append(
            {"name": name, "quantity": quantity, "unit": unit, "feature": station, "depth_m": int(depth_cm) / 100}
        )
    return build_site(KINGS_CREEK, [Sensor(**row, latitude=39.09, longitude=-96.58) for row in rows], table)


def _sample_bed(name: str, rng: np.random.Generator) -> Bed:
    layouts = [(0.1, 0.1, 0.3), (0.1, 0.1, 0.1), (0.05, 0.2, 0.6), (0.1, 0.5), (0.05, 0.1, 0.2, 0.4, 0.9), (0.3, 0.3)]
    return Bed(
        name=name,
        soil=str(rng.choice(list(TEXTURES))),
        probe_depths_m=layouts[0 if rng.random() < 0.3 else rng.integers(len(layouts))],
        irrigation_mm=rng.uniform(6, 35) * (rng.random() < 0.45),
        irrigation_logged=bool(rng.random() < 0.55),
        mulch_mm=50 * (rng.random() < 0.15),
        compacted=bool(rng.random() < 0.15),
        subsoil=str(rng.choice(list(TEXTURES))) if rng.random() < 0.15 else None,
        root_depth_m=min(rng.uniform(0.4, 2), 1),
    )


def simulate_site(seed: int, quantities: Collection[Quantity], **options: Any) -> Site:
    """Simulate a farm with a random climate and beds, and keep its sensors of `quantities`.

    `options` are further `FarmSettings`.
    """
    rng = np.random.default_rng(seed)
    climate = Climate(
        mean_c=rng.uniform(8, 18),
        seasonal_swing_c=rng.uniform(6, 14),
        rain_mm_per_year=max(rng.uniform(-200, 1400), 0),
    )
    beds = tuple(_sample_bed(f"bed{number}", rng) for number in range(3))
    latitude = rng.uniform(30, 50) * (-1 if rng.random() < 0.2 else 1)
    settings = FarmSettings(latitude=latitude, longitude=rng.uniform(-180, 180), climate=climate, beds=beds, **options)
    start_s = datetime(2020, 1, 1, tzinfo=UTC).timestamp() + DAY_S * int(rng.integers(365))
    fleet = Fleet(settings, int(rng.integers(1_000, 2**31)), start_s, HOUR_S)  # drills and tests use small seeds
    [sensors] = fleet.catalog.values()
    values = np.concatenate([chunk.readings for chunk in fleet.iter_chunks(24 * SIMULATED_DAYS)])
    indices = [index for index, sensor in enumerate(sensors) if sensor.quantity in quantities]
    values = np.ascontiguousarray(values.reshape(-1, len(sensors)).T[indices], np.float32)
    return Site(SIMULATED, [sensors[index] for index in indices], int(start_s // HOUR_S), values)
