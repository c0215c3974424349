"""Bind a table to the catalog's sensors, and convert its parsed rows to long format."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl

from ....pipeline.catalog import Sensor
from ....pipeline.model.units import get_conversion
from ....pipeline.text import format_list
from ..grid import normalize_header
from ..infer.percent import PERCENT_NOTE, find_percent_formatted, scale_percent_columns, to_percent
from ..infer.rain import is_running_total
from ..infer.samples import sample_columns, sample_sensors
from ..infer.units import POTENTIAL_UNIT, convert_column
from ..meanings import is_unit_of
from ..options import ReadOptions
from ..table import Column, Table
from ..text import NoTableError, get_file_type
from .catalog import SensorList


def apply_catalog_names(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Return a long table's rows from parse_rows with the catalog's sensor names, and percentages scaled."""
    if table.percent_sensors:
        is_percent = pl.col("sensor").is_in(table.percent_sensors)
        rows = rows.with_columns(value=pl.when(is_percent).then(to_percent(pl.col("value"))).otherwise("value"))
    return rows.with_columns(pl.col("sensor").replace(table.sensor_aliases)) if table.sensor_aliases else rows


def to_long_format(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Convert a chunk from parse_rows to `farm, time, sensor, value`, in file order and without missing values."""
    if table.is_long:
        readings = rows.select("farm", "time", "sensor", "value", *(() if table.unit is None else ("unit",)))
        return readings.drop_nulls("value") if readings["value"].has_nulls() else readings
    values = rows.select(str(column.position) for column in table.columns).to_numpy(order="c").ravel()
    cell_indices = np.flatnonzero(~np.isnan(values)).astype(np.uint32)
    row_indices, column_indices = np.divmod(cell_indices, np.uint32(len(table.columns)))
    farms, times = rows["farm"].gather(row_indices), rows["time"].gather(row_indices)
    sensors = pl.Series("sensor", [column.name for column in table.columns]).gather(column_indices)
    return pl.DataFrame([farms, times, sensors, pl.Series("value", values[cell_indices])])


def bind_catalog(table: Table, catalog: SensorList, options: ReadOptions) -> Table:
    """Return table with the catalog's sensor names, and with a workbook's percent-formatted cells marked."""
    farm = table.default_farm or options.farm or ""
    sensors = catalog.get_sensors(farm) if table.farm is None else catalog.all_sensors
    if not table.is_long:
        return _bind_columns(table, sensors, catalog, options)
    table = replace(table, sensor_aliases={sensor.column: sensor.name for sensor in sensors if sensor.column})
    if get_file_type(table.grid.path) != "xlsx":
        return table
    samples = sample_sensors(table, options)
    by_name = {name: sensor for sensor in sensors for name in (sensor.name, sensor.column) if name and name in samples}
    columns = [
        Column(0, name, name, sensor.quantity.label, sensor.unit, typical=samples[name].positive_median)
        for name, sensor in by_name.items()
    ]
    scaled_names = [column.name for column in find_percent_formatted(columns)]
    notes = [PERCENT_NOTE.format(format_list(scaled_names))] if scaled_names else []
    return replace(table, percent_sensors=scaled_names, notes=[*table.notes, *notes])


def _bind_columns(table: Table, sensors: list[Sensor], catalog: SensorList, options: ReadOptions) -> Table:
    """Return a wide table with only the catalog's columns, each with its sensor's name, quantity and unit."""
    by_heading = {sensor.column or sensor.name: sensor for sensor in sensors}
    by_name, matched = {sensor.name: sensor for sensor in sensors}, _match_columns(table, by_heading, catalog)
    positions = {column.position for column in matched.values()}
    unmatched = [column for column in table.columns if column.position not in positions]
    if not catalog.is_draft:
        is_ignored = [catalog.is_ignored(column.heading, column.name) for column in unmatched]
        pairs = list(zip(unmatched, is_ignored, strict=True))
        unlisted = [column.heading for column, is_listed in pairs if not (is_listed or column.is_optional)]
        if unlisted and not (options.skip_unlisted and matched):
            candidates = [heading for heading, sensor in by_heading.items() if sensor.name not in matched]
            hint = f" (did you mean {near[0]!r}?)" if (near := get_close_matches(unlisted[0], candidates, 1)) else ""
            others = f", nor are {len(unlisted) - 1} more" if len(unlisted) > 1 else ""
            fix = "list it there" + (", or give --skip-unlisted" if matched else "")
            error = table.grid.refusal(f"column {unlisted[0]!r} is not in {catalog.path}{hint}{others}; {fix}")
            raise error if matched else NoTableError(str(error))
        reasons = {True: "the catalog ignores it", False: "not in the catalog"}
        unmatched = [replace(column, reason=reasons[is_listed]) for column, is_listed in pairs]
    if not matched:
        raise NoTableError(str(table.grid.refusal("there is no column of readings beside the time")))
    columns = [_apply_sensor(table, column, by_name[name], catalog) for name, column in matched.items()]
    table = replace(table, columns=columns, skipped_columns=unmatched)
    if catalog.is_draft:
        return table
    if get_file_type(table.grid.path) == "xlsx":  # the catalog's unit may be % where the heading has none
        table = scale_percent_columns(table)
    return replace(table, notes=[*table.notes, *_describe_unmarked_totals(table, options)])


def _apply_sensor(table: Table, column: Column, sensor: Sensor, catalog: SensorList) -> Column:
    """A draft's unit is the first file's, to which others are converted. The user's must match the heading."""
    quantity, unit = sensor.quantity, column.unit
    column = replace(column, name=sensor.name, measures=quantity.label, cumulative=sensor.cumulative)
    if not unit or not is_unit_of(quantity.label, unit):
        return replace(column, unit=sensor.unit)
    is_same_unit = get_conversion(quantity, unit) == get_conversion(quantity, sensor.unit)
    if not (is_same_unit or catalog.is_draft or sensor.unit == POTENTIAL_UNIT):
        raise table.grid.refusal(f"column {column.heading!r} is in {unit}, but the catalog says {sensor.unit}")
    return convert_column(column, sensor.unit)


def _describe_unmarked_totals(table: Table, options: ReadOptions) -> list[str]:
    amounts = [
        column for column in table.columns if column.measures in ("rain", "irrigation") and not column.cumulative
    ]
    samples = sample_columns(table, [column.position for column in amounts], options)
    names = [column.name for column in amounts if is_running_total(samples[column.position])]
    return [
        f"{name} rises like a running total, but is summed as amounts; if it is one, set `cumulative` in the catalog."
        for name in names
    ]


def _match_columns(table: Table, by_heading: dict[str, Sensor], catalog: SensorList) -> dict[str, Column]:
    """Return the columns by sensor name. An exact heading takes precedence over a normalized one."""
    by_normalized = {normalize_header(heading): sensor for heading, sensor in by_heading.items()}
    matched: dict[str, Column] = {}
    for column in table.columns:
        keys = column.heading, column.name
        candidates = *map(by_heading.get, keys), *map(by_normalized.get, map(normalize_header, keys))
        if not (sensor := by_heading.get(column.name) if catalog.is_draft else next(filter(None, candidates), None)):
            continue
        if (other := matched.setdefault(sensor.name, column)) is not column:
            raise table.grid.refusal(f"columns {other.heading!r} and {column.heading!r} are both {sensor.name!r}")
    return matched
