"""Random soil columns, driven by a real site's weather.

A few hundred real probes are few enough to memorize, and hold few deep wetting fronts, water tables and thaws. Blending
each with a new column gives healthy records that never repeat.
"""

import math
from typing import NamedTuple

import numpy as np

from ...detectors.stats.neighbours import get_depth_m
from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from .faults import apply_low_pass, sample_log_uniform
from .sites import Site

LAYER_THICKNESSES_MM = np.array([60.0, 80, 110, 150, 200, 270, 350, 450, 550])
LAYER_DEPTHS_M = (LAYER_THICKNESSES_MM.cumsum() - LAYER_THICKNESSES_MM / 2) / 1000
YEAR_H = 8766


class Column(NamedTuple):
    """Each array has an element for each layer."""

    capacities_mm: np.ndarray  # the water between dry and saturated
    conductivities_mm_per_h: np.ndarray  # at saturation
    root_fractions: np.ndarray
    bypass_fractions: np.ndarray  # of the infiltration, which macropores carry to the layer at once
    exponent: int  # conductivity is proportional to this power of the saturation
    diffusivity: float
    stress_saturation: float  # below this, roots take up less
    drainage_mm_per_h: float  # the most that leaves the bottom; a low limit builds a water table


@kernel
def _run_column(column: Column, water_mm: np.ndarray, demand_mm: np.ndarray, saturations: np.ndarray) -> None:
    """Fill `saturations`, by hour and layer. Its last row is the initial state."""
    capacities_mm, last = column.capacities_mm, len(column.capacities_mm) - 1
    for hour in range(len(water_mm)):
        before, after, inflow_mm = saturations[hour - 1], saturations[hour], 0.0
        for layer in range(last + 1):
            saturation = before[layer]
            conductivity = column.conductivities_mm_per_h[layer] * saturation**column.exponent
            if layer < last:
                outflow_mm = conductivity * (1 + column.diffusivity * (saturation - before[layer + 1]))
                outflow_mm = min(max(outflow_mm, 0.0), (1 - before[layer + 1]) * capacities_mm[layer + 1])
            else:
                outflow_mm = min(conductivity, column.drainage_mm_per_h)
            outflow_mm = min(outflow_mm, 0.1 * saturation * capacities_mm[layer])
            uptake_mm = demand_mm[hour] * column.root_fractions[layer] * min(saturation / column.stress_saturation, 1.0)
            net_mm = inflow_mm + water_mm[hour] * column.bypass_fractions[layer] - outflow_mm - uptake_mm
            after[layer], inflow_mm = min(max(saturation + net_mm / capacities_mm[layer], 0.0), 1.0), outflow_mm


@kernel
def _apply_snow(water_mm: np.ndarray, air_c: np.ndarray, melt_mm_per_degree_h: float) -> None:
    snow_mm = 0.0
    for hour in range(len(water_mm)):
        if air_c[hour] < 0.5:
            snow_mm, water_mm[hour] = snow_mm + water_mm[hour], 0.0
        else:
            melt_mm = min(snow_mm, melt_mm_per_degree_h * air_c[hour])
            snow_mm, water_mm[hour] = snow_mm - melt_mm, water_mm[hour] + melt_mm


def _sample_column(rng: np.random.Generator) -> Column:
    count = len(LAYER_DEPTHS_M)
    roots, bypass = (
        LAYER_THICKNESSES_MM * np.exp(-LAYER_DEPTHS_M / sample_log_uniform(rng, *depths_m))
        for depths_m in ((0.12, 1.2), (0.02, 0.3))
    )
    return Column(
        LAYER_THICKNESSES_MM * rng.uniform(0.15, 0.42),
        sample_log_uniform(rng, 0.7, 40) * np.exp(rng.normal(0, 0.5, count).cumsum()),
        roots / roots.sum(),
        bypass / bypass.sum(),
        int(rng.integers(4, 15)),
        rng.uniform(0, 5),
        rng.uniform(0.15, 0.8),
        sample_log_uniform(rng, 0.005, 0.1) if rng.random() < 0.35 else math.inf,
    )


def _find_row(site: Site, quantity: Quantity) -> np.ndarray | None:
    rows = (row for sensor, row in zip(site.sensors, site.values, strict=True) if sensor.quantity is quantity)
    return next(rows, None)


def _sample_irrigation_mm(rng: np.random.Generator, hour_count: int) -> np.ndarray:
    """Return hourly irrigation that no meter logs. Its timer skips some runs, and is changed every few weeks."""
    water_mm, period_days = np.zeros(hour_count), round(sample_log_uniform(rng, 0.6, 12))
    start, duration_h, skip_rate = int(rng.integers(24)), int(rng.integers(1, 7)), rng.uniform(0, 0.4)
    depth_mm = period_days * rng.uniform(1.5, 6)
    for _ in range(hour_count // (24 * period_days)):
        if rng.random() < period_days / 30:
            depth_mm = period_days * rng.uniform(1, 7)
        water_mm[start : start + duration_h] = depth_mm / duration_h * (rng.random() >= skip_rate)
        start += 24 * period_days
    return water_mm


def _sample_forcing(rng: np.random.Generator, site: Site, probes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hourly infiltration and evaporative demand."""
    sensor, hours = site.sensors[0], site.first_hour + np.arange(site.values.shape[1])
    summer = -np.cos(2 * np.pi * (hours / YEAR_H - rng.uniform(-0.03, 0.08))) * math.copysign(1, sensor.latitude or 1)
    sun = -np.cos(2 * np.pi * (hours / 24 + (sensor.longitude or 0) / 360))
    if (rain_mm := _find_row(site, Quantity.RAIN)) is None:  # the most active probe serves as a gauge
        rises = np.nan_to_num(np.diff(site.values[probes], prepend=np.nan))
        rises *= rises > 0.0025
        rain_mm = rises[rises.sum(1).argmax()] * sample_log_uniform(rng, 100, 500)
    water_mm = np.nan_to_num(rain_mm).astype(float) * sample_log_uniform(rng, 0.7, 2)
    if (irrigation_mm := _find_row(site, Quantity.IRRIGATION)) is not None:
        water_mm += np.nan_to_num(irrigation_mm)
    air_c = _find_row(site, Quantity.AIR_TEMPERATURE)
    if air_c is None:
        air_c = rng.uniform(4, 25) + 12 * summer + 5 * sun
    _apply_snow(water_mm, np.nan_to_num(air_c, nan=5).astype(float), rng.uniform(0.05, 0.25))
    if rng.random() < 0.2:
        water_mm += _sample_irrigation_mm(rng, len(hours)) * (summer > rng.uniform(-1, 0.4))
    season = np.maximum(1 + rng.uniform(0.5, 1.6) * summer, 0.03)
    demand_mm = season * np.maximum(sun, 0) * np.pi * rng.uniform(0.8, 3.5) / 24
    return water_mm, demand_mm


def _sample_water_table_m(rng: np.random.Generator, water_mm: np.ndarray, demand_mm: np.ndarray) -> np.ndarray:
    """Return the hourly depth of groundwater, which follows the recent surplus of water."""
    surplus_mm = np.append(water_mm.mean() - demand_mm.mean(), water_mm - demand_mm)
    for span_h in (sample_log_uniform(rng, 200, 2000), sample_log_uniform(rng, 2, 200)):
        apply_low_pass(surplus_mm, span_h)
    anomaly = (surplus_mm[1:] - surplus_mm.mean()) / (surplus_mm.std() + 0.01)
    return sample_log_uniform(rng, 0.3, 2) * np.exp(-rng.uniform(0.3, 0.9) * anomaly)


def blend_random_soil(rng: np.random.Generator, site: Site, probes: list[int], weight: float) -> None:
    """Replace the fraction `weight` of each of `probes` with a random column's moisture at its depth, in place."""
    forcing, hour_count = _sample_forcing(rng, site, probes), site.values.shape[1]
    for feature in dict.fromkeys(site.sensors[probe].feature for probe in probes):
        column = _sample_column(rng)
        saturations = np.full((hour_count, len(LAYER_DEPTHS_M)), rng.uniform(0.3, 0.8))
        for _ in range(2):  # the first pass spins the column up
            _run_column(column, *forcing, saturations)
        water_table_m = _sample_water_table_m(rng, *forcing) if rng.random() < 0.2 else None
        for probe in probes:
            if site.sensors[probe].feature == feature:
                depth_m = get_depth_m(site.sensors[probe]) * sample_log_uniform(rng, 0.7, 1.4) + 0.01
                row = saturations[:, np.abs(np.log(LAYER_DEPTHS_M / depth_m)).argmin()]
                row = rng.uniform(0.02, 0.15) + rng.uniform(0.25, 0.6) * row
                row = site.values[probe] + weight * (row - site.values[probe])
                if water_table_m is not None:  # the capillary fringe lifts the probe to a plateau
                    fringe = np.exp(-np.maximum(water_table_m - depth_m, 0) / sample_log_uniform(rng, 0.01, 0.3))
                    row += fringe * rng.uniform(0.9, 1) * (np.fmax.reduce(row) + rng.uniform(0, 0.15) - row)
                site.values[probe] = row


def flood_row(rng: np.random.Generator, row: np.ndarray, start: int) -> None:
    """Lift `row` towards saturation from the hour `start`, for weeks, in place."""
    durations_h = [start, *(sample_log_uniform(rng, *span_h) for span_h in ((3, 300), (200, 2400), (12, 500)))]
    fraction = np.interp(np.arange(len(row)), np.cumsum(durations_h), [0, 1, 1, 0])
    row += fraction * rng.uniform(0.6, 1) * (np.fmax.reduce(row) + rng.uniform(0, 0.15) - row)


def dry_row(rng: np.random.Generator, row: np.ndarray, start: int) -> None:
    """Make `row` dry steadily from the hour `start`, in place, as when water stops reaching a deep probe."""
    progress = 1 - np.exp(-np.arange(len(row) - start) / sample_log_uniform(rng, 300, 1500))
    if not math.isnan(row[start]):
        row[start:] = row[start] * (1 - rng.uniform(0.15, 0.7) * progress)
