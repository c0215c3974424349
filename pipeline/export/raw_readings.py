"""Keeps raw values, stored while their sensor was not in the catalog, apart from values in standard units."""

from collections.abc import Container, Iterable

import polars as pl

from ..catalog import Sensor, get_sensor_conversion, have_same_encoding
from ..model.names import MAX_NAME_CHARACTERS
from ..model.quantities import Quantity
from ..model.records import UNCATALOGED
from ..notices import AppliedNotice, FarmCatalog

RAW_SUFFIX = " (raw)"


class RawReadingConverter:
    """Converts a raw value if its sensor has had only one unit, and otherwise appends `RAW_SUFFIX` to its name."""

    def __init__(self, notices: Iterable[AppliedNotice], convertible: Container[str] | None) -> None:
        """`notices` are all of the farm's, in the units that it reports, and `convertible` are the exported sensors.

        If `convertible` is None, the notices are an export's own, and so no longer give the reported units.
        """
        first_rows: dict[str, Sensor] = {}
        self._ambiguous, self._unchecked = set[str](), set[str]()
        for catalog in (applied.notice for applied in notices if isinstance(applied.notice, FarmCatalog)):
            disabling_rules = [rule for rule in catalog.rules if rule.check == "range" and rule.enabled is False]
            for sensor in catalog.sensors:
                if convertible is not None and sensor.name not in convertible:
                    continue
                has_changed = not have_same_encoding(first_rows.setdefault(sensor.name, sensor), sensor)
                if has_changed or sensor.cumulative or convertible is None:
                    self._ambiguous.add(sensor.name)
                is_disabled = any(rule.covers(catalog.farm, sensor) for rule in disabling_rules)
                if is_disabled or sensor.quantity is Quantity.OTHER:
                    self._unchecked.add(sensor.name)
        self._conversions = {
            name: get_sensor_conversion(sensor) for name, sensor in first_rows.items() if name not in self._ambiguous
        }

    @property
    def is_raw(self) -> pl.Expr:
        sensor, reason = pl.col("sensor"), pl.col("reason")
        # 0.2.0 stored no reason. It left a cataloged sensor unassessed only if no check covered it.
        was_uncataloged = reason.is_null() & (pl.col("quality") == "unassessed") & ~sensor.is_in(self._unchecked)
        return reason.eq_missing(UNCATALOGED) | was_uncataloged

    def convert_window(self, readings: pl.DataFrame) -> pl.DataFrame:
        """Return `READINGS` in which each cataloged sensor's values are all in the standard unit."""
        sensor, value, is_raw = pl.col("sensor"), pl.col("value"), self.is_raw
        if not readings.select(is_raw.any()).item():
            return readings
        scales = {name: conversion.scale for name, conversion in self._conversions.items()}
        zeros = {name: conversion.zero for name, conversion in self._conversions.items()}
        scale = sensor.replace_strict(scales, default=1.0, return_dtype=pl.Float64)
        zero = sensor.replace_strict(zeros, default=0.0, return_dtype=pl.Float64)
        converted = ((value - zero) * scale).round(9)
        raw_name = sensor.str.head(MAX_NAME_CHARACTERS - len(RAW_SUFFIX)) + RAW_SUFFIX
        return readings.with_columns(
            value=pl.when(is_raw, (scale != 1) | (zero != 0)).then(converted).otherwise(value),
            sensor=pl.when(is_raw, sensor.is_in(self._ambiguous)).then(raw_name).otherwise(sensor),
        ).sort("time", "sensor")
