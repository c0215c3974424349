"""Applies a fault to one farm's table of readings, in whatever units they state."""

import math
from functools import cache

import numpy as np
import polars as pl

from ...pipeline.catalog import Sensor, get_sensor_conversion
from ...pipeline.errors import HeadlandError
from ...pipeline.model.units import get_conversion
from ...producers.simulation.faults import Fault, Injection
from ..evaluation.scoring import READING_KEY


def inject_fault(readings: pl.DataFrame, fault: Fault) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `readings` with `fault` applied, and the keys of the affected readings."""
    rows = np.flatnonzero((readings["sensor"] == fault.sensor.name).to_numpy())
    values = readings["value"].to_numpy(writable=True)
    scales, zeros = _get_stated_conversions(readings[rows], fault.sensor)
    sensor_values = (values[rows] - zeros) * scales  # in the catalog's unit
    affected = Injection(fault, seed=0).apply(get_times_s(readings)[rows], sensor_values)
    affected_rows = rows[affected]
    values[affected_rows] = (sensor_values / scales + zeros)[affected]
    modified = readings.with_columns(value=values)
    return modified.drop_nans(), modified[affected_rows].drop_nans().select(READING_KEY).unique()


def has_totals(readings: pl.DataFrame, sensor: Sensor) -> bool:
    return sensor.cumulative or ("cumulative" in readings and readings.filter(sensor=sensor.name)["cumulative"].any())


def _get_stated_conversions(readings: pl.DataFrame, sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """Return each reading's scale and zero from its stated unit to the catalog's. They are NaN for a refused unit."""
    catalog_scale, catalog_zero = get_conversion(sensor.quantity, sensor.unit)

    @cache
    def convert_units(unit: str | None, message_unit: str | None) -> tuple[float, float]:
        try:
            scale, zero = get_sensor_conversion(sensor, unit, message_unit)
        except HeadlandError:
            return math.nan, math.nan
        return scale / catalog_scale, zero - catalog_zero * catalog_scale / scale

    units = (readings[name] if name in readings else [None] * readings.height for name in ("unit", "message_unit"))
    scales, zeros = np.reshape(list(map(convert_units, *units, strict=True)), (-1, 2)).T
    return scales, zeros


def get_times_s(readings: pl.DataFrame) -> np.ndarray:
    return readings["time"].dt.epoch("ms").to_numpy() / 1000
