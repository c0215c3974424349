"""Infer the unit that a heading omits from the column's values and `--units`."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ....pipeline.model.units import get_conversion
from ..grid import normalize_header
from ..meanings import UNIT_QUANTITIES, is_unit_of, parse_depth_m
from ..options import Guess, UnitSystem
from ..table import Column
from .samples import Sample

# The range of the median positive value that implies each unit. Between two ranges, the unit is unknown.
_MEDIAN_RANGES = {
    "soil_moisture": {"m3/m3": (0, 1.5), "%": (1.5, 100)},
    "relative_humidity": {"fraction": (0, 1.5), "%": (1.5, 110)},
    "battery_voltage": {"V": (0, 30), "mV": (1_000, 60_000)},  # in between, it may be the charge in %
    "air_pressure": {
        "inHg": (20, 33),
        "kPa": (55, 110),
        "hPa": (800, 1_090),
        "Pa": (55_000, 110_000),
    },  # 550 to 800 is hPa or mmHg
    "wind_direction": {"deg": (16, 360)},  # smaller numbers may be radians or compass sectors
}
POTENTIAL_UNIT = "-kPa"
_KELVIN_RANGE = (225, 335)
_MAX_NIGHT_W_M2, _DAY_RANGE_W_M2 = 5, (60, 1_700)
_MIN_SOIL_FRACTION, _MAX_SOIL_FRACTION = 0.02, 0.6
_MAX_MEDIAN_C = 30
_METRIC_TO_US_UNIT = {"degC": "degF", "mm": "in", "m/s": "mph"}
_BARE_PROBE = re.compile(r"(soil_)?probe_?(\d+|[a-z])?(_\d+_?(cm|in))?")


def infer_unit(column: Column, sample: Sample, system: UnitSystem | None) -> Column:
    """Return column with its `typical` value, and with a unit if it has none and one follows."""
    median, values = sample.positive_median, sample.values
    column = replace(column, typical=median)
    if is_bare_probe(column) and median and _MIN_SOIL_FRACTION < median < _MAX_SOIL_FRACTION:
        depth_m = parse_depth_m(column.name)
        column = replace(column, measures="soil_moisture", depth_m=depth_m, is_ambiguous=False, reason=None)
    if column.measures == "soil_tension" and column.unit and len(values) and np.median(values) < 0:
        return convert_column(column, POTENTIAL_UNIT)
    if column.unit or not column.measures:
        return column
    if metric_unit := _get_metric_unit(column):
        if (
            metric_unit == "degC"
            and len(values)
            and all(_is_within(np.quantile(values, q), _KELVIN_RANGE) for q in (0.05, 0.95))
        ):
            return replace(column, unit="K")
        return replace(column, unit=system and (_METRIC_TO_US_UNIT[metric_unit] if system == "us" else metric_unit))
    if column.measures == "solar_radiation" and len(values):
        has_daily_cycle = np.quantile(values, 0.1) <= _MAX_NIGHT_W_M2 and _is_within(
            np.quantile(values, 0.98), _DAY_RANGE_W_M2
        )
        return replace(column, unit="W/m2" if has_daily_cycle else None)
    ranges = _MEDIAN_RANGES.get(column.measures, {}) if median else {}
    unit = next((unit for unit, bounds in ranges.items() if _is_within(median or 0, bounds)), None)
    return replace(column, unit=unit or ("deg" if column.measures == "wind_direction" and not median else None))


def convert_column(column: Column, unit: str) -> Column:
    """Return column with its values converted to unit. A matric potential keeps its sign."""
    quantity = UNIT_QUANTITIES[column.measures or ""]
    (scale, zero), (target_scale, target_zero) = (
        get_conversion(quantity, name or unit) for name in (column.unit, unit)
    )
    if (abs(scale), zero) == (abs(target_scale), target_zero):
        return replace(column, unit=unit)
    values = pl.first() if column.values is None else column.values
    return replace(column, unit=unit, values=((values - zero) * abs(scale / target_scale) + target_zero).round(9))


def _is_within(value: float | np.floating, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] < value <= bounds[1])


def is_bare_probe(column: Column) -> bool:
    return not column.measures and bool(_BARE_PROBE.fullmatch(normalize_header(column.name)))


def needs_unit_system(column: Column) -> bool:
    """Return whether column has no unit and `--units` would supply one."""
    return not column.unit and not column.reason and _get_metric_unit(column) is not None


def infer_unit_system(columns: Sequence[Column]) -> Guess:
    """Suggest `--units` from another column's unit, or else from a median temperature."""
    for column in columns:
        if column.unit and _get_metric_unit(column):
            system = "us" if re.search(r"(?i)f$|fahr|^in|mph", column.unit) else "metric"
            return Guess("units", system, f"{column.name!r} is in {column.unit}")
    for column in sorted(columns, key=lambda column: column.measures != "air_temperature"):
        if column.typical is not None and column.measures and is_unit_of(column.measures, "degC"):
            system = "us" if column.typical > _MAX_MEDIAN_C else "metric"
            return Guess("units", system, f"{column.name!r} reads about {column.typical:.3g}")
    return Guess("units", "metric", "nothing in the file shows which")


def _get_metric_unit(column: Column) -> str | None:
    """Return the standard unit of the column's variable, if its US unit differs."""
    quantity = UNIT_QUANTITIES.get(column.measures or "")
    return quantity.unit if quantity is not None and quantity.unit in _METRIC_TO_US_UNIT else None
