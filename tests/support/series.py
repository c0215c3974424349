"""Synthetic single-sensor series, for testing one check at a time."""

import numpy as np
import polars as pl

from headland.detectors.registry import list_detectors
from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.quantities import BY_LABEL
from headland.pipeline.notices import Rule

START_S = 1_775_001_600  # 1 April 2026, 00:00 UTC


def select_detectors(*names):
    return [detector for detector in list_detectors() if detector.name in names]


SIGNAL_DETECTORS = select_detectors("range", "spike", "floor", "stuck", "noise", "offset")


def make_sensor(name, quantity, **fields):
    return Sensor(name=name, quantity=quantity, unit=BY_LABEL[quantity].unit, **fields)


def make_time_axis(days, interval_s=3600):
    """Return the reading times, in days from the start."""
    return np.arange(0, days * 86400, interval_s) / 86400


def make_noise(days, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, len(days))


def make_air_series(days, seed=0):
    """Return a diurnal cycle that peaks at 15:00, plus a slower weather cycle."""
    return (12 + 6 * np.cos(2 * np.pi * (days - 15 / 24)) + 3 * np.sin(days) + make_noise(days, 0.1, seed)).round(1)


def make_soil_series(days, seed=0):
    """Return soil moisture that is irrigated every ten days and dries exponentially."""
    return (0.18 + 0.15 * np.exp(-(days % 10) / 8) + make_noise(days, 0.0002, seed)).round(3)


def mask_days(days, first_day, end_day=np.inf):
    return (days >= first_day) & (days < end_day)


def to_day(timestamp):
    return (timestamp.timestamp() - START_S) / 86400


def assess_series(days, *series, rules=(), detectors=SIGNAL_DETECTORS):
    """Assess `(sensor, values)` pairs, where NaN is a missing reading. Each rule is a dict."""
    times = pl.Series("time", np.rint((START_S + days * 86400) * 1000).astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
    wide = pl.DataFrame([times, *(pl.Series(sensor.name, values, pl.Float64) for sensor, values in series)])
    readings = wide.unpivot(index="time", variable_name="sensor").drop_nans().sort("time", "sensor")
    catalog, rules = {"farm": [sensor for sensor, _ in series]}, [Rule(**rule) for rule in rules]
    return assess(readings.with_columns(farm=pl.lit("farm")), catalog, rules, detectors, as_arrived=True)


def summarize_findings(result):
    return [(finding.sensor, finding.check) for finding in result.findings]


def get_flagged_mask(result, name):
    """Return a mask of the sensor's readings whose final quality is suspect or bad."""
    return result.readings.filter(sensor=name).sort("time")["quality"].is_in(["suspect", "bad"]).to_numpy()
