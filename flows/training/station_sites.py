"""Healthy hourly stations to train on: a panel of rural stations, airports, and simulated farms."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...detectors.checks.station.records import AIR, CHANNEL_COUNT, HUMIDITY, PRESSURE
from ...detectors.checks.station.tuning import QUANTITIES
from ...pipeline.catalog import Sensor
from ...pipeline.formulas import compute_saturation_pressure_kpa
from ...pipeline.model.quantities import QUANTITY_SPECS, Quantity
from ...pipeline.model.times import HOUR_S
from .faults import apply_low_pass, sample_log_uniform
from .sites import Site, build_site, load_panel, simulate_site

AIRPORTS = "airports"
EXCLUSIONS_PATH = Path(__file__).with_name("station_exclusions.csv")  # real faults, model-labelled from plots


class Station(NamedTuple):
    network: str
    latitude: float
    first_hour: int  # counted from the epoch
    values: np.ndarray  # by channel and hour; NaN in a gap, and in an absent channel


def convert_to_humidity_pct(air_c: np.ndarray, dew_point_c: np.ndarray) -> np.ndarray:
    return 100 * compute_saturation_pressure_kpa(dew_point_c) / compute_saturation_pressure_kpa(air_c)


def _synthesize_pressure(rng: np.random.Generator, hour_count: int) -> np.ndarray:
    """Return synoptic waves, a tide, deep depressions and thunderstorm highs. Few real sites have a barometer."""
    hours, waves = np.arange(hour_count), rng.standard_normal(hour_count)
    waves[0] = 0
    for span_h in (sample_log_uniform(rng, 30, 120), 12, 4):
        apply_low_pass(waves, span_h)
    deviation_hpa = rng.uniform(3, 11)
    season = 1 + rng.uniform(0.2, 0.5) * np.sin(2 * np.pi * (hours / 8766 + rng.random()))
    pressure = waves * season * deviation_hpa / waves.std() + rng.uniform(0.2, 1.2) * np.sin(np.pi * hours / 6)
    for center in rng.integers(hour_count, size=hour_count // 1500):
        pressure -= deviation_hpa * rng.uniform(1, 3.5) / (1 + ((hours - center) / rng.uniform(4, 20)) ** 2)
    for start in rng.integers(hour_count - 12, size=hour_count // 300):
        pressure[start : start + 12] += rng.uniform(0.5, 3.5) * np.exp(-np.arange(12) / rng.uniform(1, 4))
    return 980 + pressure + rng.normal(0, 0.12, hour_count)


def _to_station(rng: np.random.Generator, site: Site) -> Station:
    """Keep the first sensor of each channel, without its readings that are out of range."""
    rows = {sensor.quantity: row for sensor, row in reversed(list(zip(site.sensors, site.values, strict=True)))}
    values = np.full((CHANNEL_COUNT, site.values.shape[1]), np.nan, np.float32)
    for channel, quantity in enumerate(QUANTITIES):
        if (row := rows.get(quantity)) is not None:
            spec = QUANTITY_SPECS[quantity]
            values[channel] = np.where((row >= spec.minimum) & (row <= spec.maximum), row, np.nan)
    if Quantity.RELATIVE_HUMIDITY not in rows and Quantity.DEW_POINT in rows:
        values[HUMIDITY] = np.minimum(convert_to_humidity_pct(values[AIR], rows[Quantity.DEW_POINT]), 100)
    if Quantity.AIR_PRESSURE not in rows:
        values[PRESSURE] = _synthesize_pressure(rng, values.shape[1])
    latitude = site.sensors[0].latitude
    return Station(site.network, math.nan if latitude is None else latitude, site.first_hour, values)


def load_stations(rng: np.random.Generator, readings_path: Path, sensors_path: Path) -> Iterator[Station]:
    """Load a panel as `load_panel` does, without the spans in EXCLUSIONS_PATH."""
    exclusions = pl.read_csv(EXCLUSIONS_PATH, schema_overrides={"start": pl.Date, "end": pl.Date})
    names = pl.read_csv(sensors_path)["site"].unique(maintain_order=True)
    for name, site in zip(names, load_panel(readings_path, sensors_path), strict=True):
        spans = exclusions.filter(site=name).select("sensor", pl.col("start", "end").dt.epoch("s") // int(HOUR_S))
        for sensor, start, end in spans.rows():
            index = [other.name for other in site.sensors].index(sensor)
            site.values[index, max(start - site.first_hour, 0) : end - site.first_hour] = np.nan
        yield _to_station(rng, site)


def load_airports(rng: np.random.Generator, path: Path) -> Iterator[Station]:
    """Load hourly Parquet with the columns `farm`, `latitude`, `time`, and one named after each quantity."""
    for _, table in pl.read_parquet(path).group_by("farm", maintain_order=True):
        quantities = [quantity for quantity in Quantity if quantity.label in table.columns]
        sensors = [
            Sensor(quantity.label, quantity, quantity.unit, latitude=table["latitude"][0]) for quantity in quantities
        ]
        yield _to_station(rng, build_site(AIRPORTS, sensors, table))


def simulate_station(rng: np.random.Generator) -> Station:
    labels = [quantity.label for quantity in QUANTITIES]
    return _to_station(rng, simulate_site(int(rng.integers(2**31)), QUANTITIES, station=labels))
