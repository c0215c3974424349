"""Random changes to a window of a healthy site, whose first sensor is the probe under test."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...detectors.checks.soil.tuning import AMOUNTS
from ...detectors.learned.blocks import BLOCK_H
from ...detectors.stats.neighbours import get_depth_m
from ...pipeline.catalog import Sensor
from ...pipeline.model.quantities import Quantity
from .faults import sample_log_uniform
from .hydrology import blend_random_soil, dry_row, flood_row
from .sites import Site

WINDOW_BLOCKS = 288
WINDOW_H = WINDOW_BLOCKS * BLOCK_H


def list_probes(sensors: Sequence[Sensor]) -> list[int]:
    return [index for index, sensor in enumerate(sensors) if sensor.quantity is Quantity.SOIL_MOISTURE]


def blend_site(rng: np.random.Generator, site: Site) -> None:
    """Blend the probes with a random soil column, in place. The more of it, the deeper they may be."""
    probes, weight = list_probes(site.sensors), 1 - 0.8 * rng.random() ** 2
    depth_scale = min(sample_log_uniform(rng, 0.7, 8) ** weight, 2 / max(map(get_depth_m, site.sensors)))
    site.sensors[:] = [
        replace(sensor, depth_m=sensor.depth_m and sensor.depth_m * depth_scale) for sensor in site.sensors
    ]
    blend_random_soil(rng, site, probes, weight)


def decouple_peers(rng: np.random.Generator, site: Site) -> None:
    """Sometimes let water reach the peers but not the probe, in place, so that this alone is not a fault."""
    probe, *peers = list_probes(site.sensors)
    sensor, start = site.sensors[probe], site.values.shape[1] - int(rng.integers(WINDOW_H // 4, WINDOW_H))
    is_network = any(site.sensors[peer].feature != sensor.feature for peer in peers)
    if rng.random() < (0.3 if is_network else 0.04):
        for peer in peers:
            if rng.random() < 0.7:
                flood_row(rng, site.values[peer], start + int(rng.integers(100)))
    elif any(2 * get_depth_m(site.sensors[peer]) < get_depth_m(sensor) for peer in peers) and rng.random() < 0.08:
        dry_row(rng, site.values[probe], start)


def drop_context(rng: np.random.Generator, site: Site) -> Site:
    """Return `site` without some of its thermometers and gauges."""
    drop_rate, probes = rng.choice((0, 0.3, 1), p=(0.6, 0.3, 0.1)), list_probes(site.sensors)
    indices = [index for index in range(len(site.sensors)) if index in probes or rng.random() >= drop_rate]
    return site._replace(sensors=[site.sensors[index] for index in indices], values=site.values[indices])


def augment_site(rng: np.random.Generator, site: Site) -> None:
    """Change the soil, the gauge and the catalog in place, so that the network cannot memorize a site."""
    values, probes, hour_count = site.values, list_probes(site.sensors), site.values.shape[1]
    if len(probes) > 1 and rng.random() < 0.25:  # a probe between two real ones
        values[0] += rng.uniform(0, 0.6) * (values[rng.choice(probes[1:])] - values[0])
    site_scale, site_shift = sample_log_uniform(rng, 0.55, 1.7), rng.normal(0.01, 0.03)
    location = {"latitude": None, "longitude": None} if rng.random() < 0.15 else {}
    depth_scale = None if rng.random() < 0.05 else sample_log_uniform(rng, 0.5, 2)
    for index, sensor in enumerate(site.sensors):
        row = values[index]
        if index in probes:
            minimum, maximum = np.fmin.reduce(row), np.fmax.reduce(row)
            scale = min(site_scale * sample_log_uniform(rng, 0.75, 1.33), 0.6 / (maximum - minimum + 1e-3))
            floor = min(max(minimum * rng.uniform(0.5, 1.5) + site_shift, 0.01), 0.65 - scale * (maximum - minimum))
            saturation = (row - minimum) / (maximum - minimum + 1e-6)
            curvature, frequency = rng.uniform(-0.7, 0.7), rng.uniform(4, 14)  # another calibration curve
            phase, amplitude = rng.uniform(0, 2 * math.pi), rng.uniform(0, 0.5) / frequency
            saturation += amplitude * (np.sin(frequency * saturation + phase) - math.sin(phase))
            row[:] = floor + scale * (maximum - minimum) * saturation * (1 + curvature * (1 - saturation))
        elif sensor.quantity in AMOUNTS:
            row *= sample_log_uniform(rng, 0.6, 1.6)
            if rng.random() < 0.08:  # a clogged gauge
                row[rng.integers(hour_count) :] = 0
        else:
            row[:] = row * rng.uniform(0.8, 1.2) + rng.normal(0, 0.3)
        if rng.random() < 0.1:
            start = hour_count - int(rng.integers(WINDOW_H))
            row[start : start + int(sample_log_uniform(rng, 3, 500))] = np.nan
        depth_m = depth_scale and sensor.depth_m and sensor.depth_m * depth_scale
        site.sensors[index] = replace(sensor, depth_m=depth_m, **location)


def degrade_sampling(rng: np.random.Generator, site: Site) -> None:
    """Add noise, quantize, and sometimes decimate, in place. This follows the faults, so it cannot reveal them."""
    noise = sample_log_uniform(rng, 0.0001, 0.0015) if rng.random() < 0.2 else 0
    resolution = rng.choice((0.0001, 0.001, 0.002, 0.005, 0.01), p=(0.4, 0.49, 0.03, 0.03, 0.05))
    interval_h = rng.choice((1, 2, 3, 4, 6, 12, 24), p=(0.85, 0.02, 0.02, 0.01, 0.04, 0.01, 0.05))
    phase = rng.integers(interval_h)
    for sensor, row in zip(site.sensors, site.values, strict=True):
        if sensor.quantity is Quantity.SOIL_MOISTURE:
            noisy = row + noise * rng.standard_normal(len(row), np.float32) if noise else row
            row[:] = np.rint(noisy * np.float32(1 / resolution)) * np.float32(resolution)
        if interval_h > 1:
            samples = row[phase::interval_h].copy()
            if sensor.quantity in AMOUNTS:
                samples += np.diff(np.nancumsum(row, dtype=float)[phase::interval_h], prepend=0) - np.nan_to_num(
                    samples
                )
            row[:] = np.nan
            row[phase::interval_h] = samples
