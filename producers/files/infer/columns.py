"""Check what each heading suggests against the column's values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ....pipeline.model.quantities import QUANTITY_SPECS
from ....pipeline.model.units import get_conversion
from ..meanings import UNIT_QUANTITIES, described, has_tokens, is_unit_of, split_tokens
from ..options import Guess, ReadOptions, asking
from ..parse.numbers import MISSING_PATTERN
from ..parse.timestamps import DAY_MS
from ..table import Column, Table
from ..vocabulary import CELLS, HEADINGS
from .percent import is_percentage
from .rain import classify_rain
from .samples import Sample, sample_columns, sample_sensors
from .units import infer_unit, is_bare_probe

TEXT = "text, not readings"
_MIN_DISTINCT_VALUES = 5  # with fewer, an impossible value is a failed sensor's, and the checks report it
_MAX_FLAG = 9
_FLAG = "it has only a few single digits, like a quality flag"
_MAX_MEDIAN_C = 45  # no station's median air temperature is higher
_MIN_AIR_CYCLE_C, _MIN_CYCLE_DAYS = 2, 3  # outdoor air has a larger daily range on at least one day in ten
_MAX_PORE_PERCENT = 100 * QUANTITY_SPECS[UNIT_QUANTITIES["soil_moisture"]].maximum
_MAX_SMOOTH_STEP_PERCENT = 5
_RELATIVE_SCALE = (
    f"it moves smoothly above {_MAX_PORE_PERCENT:g} %, so it is a relative scale, not water content; "
    "for peat or a substrate, list it in a catalog and raise the range check's `highest`"
)


def infer_columns(table: Table, options: ReadOptions) -> list[Column]:
    """Return a wide table's columns, or a column for each sensor name in a long table."""
    if table.sensor is None:
        positions = [column.position for column in table.columns if column.measures or is_bare_probe(column)]
        by_position = sample_columns(table, positions, options)
        columns, samples = table.columns, [by_position.get(column.position, Sample()) for column in table.columns]
    else:
        by_name = sample_sensors(table, options)
        units = _read_stated_units(table, table.sensor, table.unit) if table.unit is not None else {}
        columns, samples = [describe_sensor(name, units.get(name)) for name in by_name], list(by_name.values())
    inferred = check_columns(columns, samples, options)
    if not table.is_long:
        inferred = [_skip_text(table, *pair) for pair in zip(inferred, samples, strict=True)]
    for stated, column, sample in zip(columns, inferred, samples, strict=True):
        if not stated.unit and column.measures == "air_temperature" and options.units == "metric":
            _require_celsius(table, column, sample)
    return inferred


def _skip_text(table: Table, column: Column, sample: Sample) -> Column:
    """A column such as `Temp source` names a variable, and has words but no number."""
    if not column.measures or len(sample.values):
        return column
    cells = table.grid.read_first_chunk()[str(column.position)].drop_nulls()
    if cells.dtype != pl.String or (texts := cells.filter(~cells.str.contains(MISSING_PATTERN))).is_empty():
        return column
    # Every word must be known: in another language's compass points, `O` may be east or west.
    is_known = texts.str.to_lowercase().is_in([*CELLS["numbers"].get(column.measures, ())])
    if is_known.all() or texts.str.contains(r"^[^\pL]*\d").any():
        return column
    return Column(column.position, column.heading, column.name, reason=TEXT)


def describe_sensor(name: str, unit: str | None = None) -> Column:
    """Infer a Column from a sensor's name in a long table or a log, and the unit stated beside it."""
    column = replace(described(0, name), name=name)
    if unit and not (column.measures and is_unit_of(column.measures, unit)):
        return replace(described(0, name, unit=unit), name=name)
    return replace(column, unit=unit or column.unit)


def check_columns(columns: Sequence[Column], samples: Sequence[Sample], options: ReadOptions) -> list[Column]:
    """Return columns with their units, and with a `reason` where the values contradict the heading."""
    checked = []
    for stated, sample in zip(columns, samples, strict=True):
        column = infer_unit(stated, sample, options.units)
        if not stated.unit and _is_flag(column, sample, columns):
            column = Column(column.position, column.heading, column.name, is_ambiguous=True, reason=_FLAG)
        elif not stated.unit and _is_sample_count(column, sample):
            column = Column(column.position, column.heading, column.name, is_ambiguous=True, reason="a count")
        elif reason := _find_contradiction(column, sample, bool(stated.unit), columns):
            column = replace(column, reason=reason, is_ambiguous=True)
        checked.append(column)
    return _skip_sea_level_pressure(classify_rain(checked, dict(enumerate(samples))))


def _is_sample_count(column: Column, sample: Sample) -> bool:
    """`temp_n` is the number of samples in a mean if it has only whole numbers. Otherwise `n` may mean north."""
    is_whole = len(sample.values) > 0 and bool(((sample.values >= 0) & (sample.values % 1 == 0)).all())
    is_amount = column.measures in ("rain", "irrigation")  # whose count is of tips
    return bool(column.measures) and is_whole and not is_amount and has_tokens(column.name, ["(n|count|cnt|nobs)$"])


def _is_flag(column: Column, sample: Sample, columns: Sequence[Column]) -> bool:
    """Return whether the values are a few single digits, beside another column that the name extends: `temp_ok`.

    Digits that change need only be beside the same variable. A constant may be a failed sensor's.
    """
    if column.measures in (None, "rain", "irrigation", "leaf_wetness") or not len(levels := np.unique(sample.values)):
        return False
    if len(levels) >= _MIN_DISTINCT_VALUES or not np.isin(levels, range(_MAX_FLAG + 1)).all():
        return False
    siblings = [other for other in columns if other.measures == column.measures and other.name != column.name]
    if siblings and len(levels) > 1 and sample.step_ms * len(sample.values) >= _MIN_CYCLE_DAYS * DAY_MS:
        return True
    stems = {word[:4] for word in split_tokens(column.name).split()}  # so that `temp` matches `temperature`
    subsets = ({word[:4] for word in split_tokens(other.name).split()} for other in siblings)
    return any(other < stems and any(re.fullmatch(r"\D{2,}", word) for word in stems - other) for other in subsets)


def _find_contradiction(column: Column, sample: Sample, is_unit_stated: bool, columns: Sequence[Column]) -> str | None:
    """Return why the values are not the column's variable in its unit, or None."""
    values = sample.values
    if not column.measures or not len(values):
        return None
    span = f"{values.min():g} to {values.max():g}"
    if not column.unit:
        is_raw = column.measures == "soil_moisture" and column.typical
        return f"it reads {span}, so it is raw counts, not water content" if is_raw else None
    if len(np.unique(values)) < _MIN_DISTINCT_VALUES or column.values is not None:
        return None
    quantity = UNIT_QUANTITIES[column.measures]
    scale, zero = get_conversion(quantity, column.unit)
    standard, spec = (values - zero) * scale, QUANTITY_SPECS[quantity]
    if column.measures == "soil_moisture" and is_percentage(column) and _is_relative_scale(values):
        return _RELATIVE_SCALE
    is_possible = (standard >= spec.minimum) & (standard <= spec.maximum)
    if not is_unit_stated and not quantity.is_amount and is_possible.mean() < 0.1:
        return f"it reads {span}, which is not {column.measures.replace('_', ' ')} in {column.unit}"
    if column.measures == "air_temperature" and _is_buried(column, standard, sample.clocks_ms, columns):
        return "it has too little daily cycle to be outdoor air, and may be the temperature of a soil probe"
    return None


def _is_relative_scale(percents: np.ndarray) -> bool:
    """A failed probe jumps to a limit, whereas an index of 0 to 100 passes through the values on its way."""
    high = np.unique(percents[(percents > _MAX_PORE_PERCENT) & (percents <= 100)])
    has_approach = (
        (percents > _MAX_PORE_PERCENT - 2 * _MAX_SMOOTH_STEP_PERCENT) & (percents <= _MAX_PORE_PERCENT)
    ).any()
    is_smooth = np.quantile(np.abs(np.diff(percents)), 0.9) <= _MAX_SMOOTH_STEP_PERCENT
    return bool(len(high) >= 3 and is_smooth and (has_approach or percents.min() > _MAX_PORE_PERCENT))


def _is_buried(column: Column, values_c: np.ndarray, clocks_ms: np.ndarray, columns: Sequence[Column]) -> bool:
    """Return whether a bare `Temp` beside soil moisture, and no humidity, lacks the daily cycle of outdoor air."""
    variables = {other.measures for other in columns}
    if has_tokens(column.name, HEADINGS["qualifiers"]["outdoor_air"]) or "soil_moisture" not in variables:
        return False
    days = pl.DataFrame({"day": clocks_ms // DAY_MS, "value": values_c}).group_by("day")
    ranges_c = days.agg(pl.max("value") - pl.min("value"), pl.len()).filter(pl.col("len") >= 4)["value"].to_numpy()
    if "relative_humidity" in variables or len(ranges_c) < _MIN_CYCLE_DAYS:
        return False
    return bool(np.quantile(ranges_c, 0.9) < _MIN_AIR_CYCLE_C)


def _require_celsius(table: Table, column: Column, sample: Sample) -> None:
    """Refuse `--units metric` for air that reads like °F: as °C, every frost would be missed."""
    if column.unit == "degC" and len(np.unique(sample.values)) >= _MIN_DISTINCT_VALUES:
        low, median, high = np.quantile(sample.values, (0.1, 0.5, 0.9))
        if median > _MAX_MEDIAN_C and low < high < 125:
            cause = f"{column.name!r} reads about {median:.3g}"
            error = table.grid.refusal(f"{cause}, which contradicts --units metric; give --units us, or a catalog")
            raise asking(error, Guess("units", "us", cause))


def _skip_sea_level_pressure(columns: list[Column]) -> list[Column]:
    """Pressure reduced to sea level is the same barometer's, so it must not serve as that barometer's peer."""
    pressures = [column for column in columns if column.measures == "air_pressure"]
    reduced = [column for column in pressures if has_tokens(column.name, HEADINGS["qualifiers"]["sea_level"])]
    if len(reduced) == len(pressures):
        return columns
    names = {column.name for column in reduced}
    return [
        replace(column, reason="derived from other readings") if column.name in names else column for column in columns
    ]


def is_numeric_column(table: Table, column: Column) -> bool:
    """Return False for text such as comments, which is skipped rather than rejected."""
    cells = table.grid.read_first_chunk()[str(column.position)].drop_nulls()
    if column.measures or cells.dtype != pl.String:
        return bool(column.measures) or cells.dtype.is_numeric()
    return bool(cells.str.contains(r"^[-+−\d.,eE %]+$").sum() >= 0.5 * len(cells))


def _read_stated_units(table: Table, sensor_position: int, unit_position: int) -> Mapping[str, str]:
    """Return the first unit that a long table states for each sensor."""
    units: dict[str, str] = {}
    for chunk in table.grid.iter_chunks():
        pairs = pl.DataFrame([table.grid.get_names(chunk, position) for position in (sensor_position, unit_position)])
        units = dict(pairs.drop_nulls().unique(pairs.columns[0], keep="first").iter_rows()) | units
    return units
