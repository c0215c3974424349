"""Infer a catalog from a file. It is used if no catalog is given, and saved as a draft for the user to correct."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from ....pipeline.catalog import MAX_SENSORS_PER_FARM, Sensor
from ....pipeline.errors import HeadlandError
from ....pipeline.model.names import find_name_error
from ....pipeline.model.quantities import BY_LABEL, Quantity
from ....pipeline.model.times import DAY_S
from ....pipeline.model.units import are_same_unit
from ....pipeline.text import escape_formulas, format_list
from ..meanings import DAILY_EXTREMES, UNSUPPORTED
from ..options import ReadOptions, asking
from ..parse.catalog import IGNORE, SENSOR_LIMIT_MESSAGE, SensorList
from ..table import Column, Location, Table
from ..text import make_parse_error
from .columns import TEXT, infer_columns, is_numeric_column
from .units import infer_unit_system, needs_unit_system


class CatalogRequiredError(HeadlandError):
    """The file identifies none of its sensors' quantities."""

    draft: bytes  # a `sensors.csv` with blank cells to fill in


class CatalogDraft:
    """A catalog with a sensor for each column whose quantity and unit can be inferred."""

    def __init__(self, tables: Sequence[Table], options: ReadOptions) -> None:
        self._path, self._encoding = tables[0].grid.path, options.encoding or "utf-8"
        self._sensors: dict[str, Sensor] = {}
        self._columns: dict[str, tuple[Column, Table]] = {}
        locations = {table.place for table in tables} - {Location()}
        self._location = locations.pop() if len(locations) == 1 else Location()
        self.unknown_columns: list[str] = []  # names of possible sensors with an unknown quantity or unit
        inferred = [infer_columns(table, options) for table in tables]
        for table, columns in zip(tables, inferred, strict=True):
            _require_units(table, columns, options)
            for column in columns:
                self._add_column(column, table)
        self.unknown_columns = [name for name in self.unknown_columns if name not in self._sensors]
        # Each wide table with its inferred columns, whose units may differ from the catalog's.
        pairs = zip(tables, inferred, strict=True)
        self.tables = [table if table.is_long else replace(table, columns=columns) for table, columns in pairs]
        self.is_blank = not self._sensors
        if self.is_blank and not self.unknown_columns:
            raise make_parse_error(self._path, None, "no column has a quantity that Headland checks")

    @property
    def sensors(self) -> SensorList:
        """A blank draft lists the unknown columns as placeholders, so that the rest of the file is still validated."""
        sensors = list(self._sensors.values()) or [Sensor(name, Quantity.OTHER, "") for name in self.unknown_columns]
        return SensorList(None, {None: sensors})

    def get_reason(self, name: str) -> str | None:
        """Return why the column or the long table's sensor of this name is not in the catalog."""
        return explain_column(*self._columns[name]) if name in self._columns else None

    def to_csv(self, used: Iterable[str]) -> bytes:
        """Return a `sensors.csv` that ignores every column not in used, encoded as --encoding will read it."""
        used_names = set(used)
        rows = build_draft_table(
            build_draft_row(column, self._location, table.is_daily, is_ignored=name not in used_names)
            for name, (column, table) in self._columns.items()
        )
        return rows.write_csv().encode(self._encoding.removesuffix("-sig"), errors="replace")

    def make_catalog_error(self) -> CatalogRequiredError:
        names = self.unknown_columns
        message = f"the quantity or the unit of {format_list(names)} is not stated"
        if (column := self._columns[names[0]][0]).measures and column.reason:
            message = f"{names[0]!r} cannot be checked: {column.reason}"
        error = CatalogRequiredError(str(make_parse_error(self._path, None, f"{message}; give --sensors")))
        error.draft = self.to_csv(names)
        return error

    def _add_column(self, column: Column, table: Table) -> None:
        """Merge the evidence of several files: they vote on a running total, and one contradiction holds for all."""
        if error := find_name_error(column.name):
            raise table.grid.refusal(error)
        name, (earlier, _) = column.name, self._columns.get(column.name, (None, None))
        if earlier and _is_contradicted(earlier):
            return
        if (sensor := _build_sensor(column, table)) and (listed := self._sensors.get(name)):
            if listed.quantity != sensor.quantity or (table.is_long and not are_same_unit(listed.unit, sensor.unit)):
                message = f"{name!r} has another quantity or unit in an earlier file; replay them separately"
                raise make_parse_error(table.grid.path, None, message)
            if earlier:
                votes = earlier.total_votes + column.total_votes
                cumulative = listed.quantity.is_amount and (votes > 0 if votes else listed.cumulative)
                self._sensors[name] = replace(listed, cumulative=cumulative)
                self._columns[name] = replace(earlier, cumulative=cumulative, total_votes=votes), table
        elif sensor:
            self._sensors[name], self._columns[name] = fill_coordinates(sensor, self._location), (column, table)
        elif not earlier or _is_contradicted(column):
            self._columns[name] = column, table
            self._sensors.pop(name, None)
            is_unknown = is_sensor_candidate(column, table.is_daily) and name not in self.unknown_columns
            if is_unknown and (table.is_long or _has_readings(column, table)):
                self.unknown_columns.append(name)
        if len(self._sensors) > MAX_SENSORS_PER_FARM:
            raise make_parse_error(table.grid.path, None, SENSOR_LIMIT_MESSAGE)


def explain_column(column: Column, table: Table) -> str:
    """Return why an inferred column is not a sensor."""
    if column.is_ambiguous and not table.is_long and not column.measures and not is_numeric_column(table, column):
        return TEXT
    if column.reason:
        return column.reason
    if _get_quantity(column, table.is_daily) is None:
        return "an extreme or a statistic of the interval" if column.measures in DAILY_EXTREMES else UNSUPPORTED
    return "its unit is not stated" if column.typical or table.is_long or _has_readings(column, table) else "empty"


def _is_contradicted(column: Column) -> bool:
    return bool(column.measures and column.reason and column.is_ambiguous)


def _require_units(table: Table, columns: Sequence[Column], options: ReadOptions) -> None:
    """Raise OptionRequiredError for a sensor without a unit: skipping a thermometer would miss every frost."""
    sensors = [column for column in columns if _get_quantity(column, table.is_daily) is not None]
    if not options.skip_unlisted and (names := [column.name for column in sensors if needs_unit_system(column)]):
        fix = "give --units metric (°C, mm, m/s) or --units us (°F, in, mph)"
        error = table.grid.refusal(f"no unit is stated for {format_list(names)}; {fix}")
        raise asking(error, infer_unit_system(columns))


def is_sensor_candidate(column: Column, is_daily: bool) -> bool:
    return column.is_ambiguous or (not column.reason and _get_quantity(column, is_daily) is not None)


def _has_readings(column: Column, table: Table) -> bool:
    return is_numeric_column(table, column) and table.grid.read_first_chunk()[str(column.position)].count() > 0


def _get_quantity(column: Column, is_daily: bool) -> Quantity | None:
    is_extreme = is_daily and column.measures in DAILY_EXTREMES
    return Quantity.AIR_TEMPERATURE if is_extreme else BY_LABEL.get(column.measures or "")


def _get_feature(column: Column, is_daily: bool) -> str | None:
    """Give each daily air temperature its own feature, so that the minimum and maximum are not compared as peers."""
    return column.name if is_daily and _get_quantity(column, is_daily) is Quantity.AIR_TEMPERATURE else column.feature


def _build_sensor(column: Column, table: Table) -> Sensor | None:
    if (quantity := _get_quantity(column, table.is_daily)) is None or not column.unit or column.reason:
        return None
    feature, interval_s = _get_feature(column, table.is_daily), DAY_S if table.is_daily else None
    cumulative = column.cumulative and quantity.is_amount
    return Sensor(column.name, quantity, column.unit, feature, column.depth_m, None, interval_s, cumulative=cumulative)


def fill_coordinates(sensor: Sensor, location: Location) -> Sensor:
    """Return sensor with the coordinates of location, if they are valid and it has none."""
    if location.latitude is None or location.longitude is None or (sensor.latitude, sensor.longitude) != (None, None):
        return sensor
    is_valid = abs(location.latitude) <= 90 and -180 <= location.longitude <= 360
    return replace(sensor, latitude=location.latitude, longitude=location.longitude) if is_valid else sensor


def build_draft_row(column: Column, location: Location, is_daily: bool, is_ignored: bool) -> dict[str, object]:
    """Return a row of `sensors.csv`. Unknown fields are blank, so that `replay` requires them."""
    quantity = _get_quantity(column, is_daily)
    return {
        "sensor": column.name,
        "quantity": IGNORE if is_ignored else None if quantity is None or column.reason else quantity.label,
        "unit": column.unit,
        "feature": _get_feature(column, is_daily),
        "depth_m": column.depth_m,
        "interval": "1d" if is_daily else None,
        "cumulative": column.cumulative or None,
        "latitude": location.latitude,
        "longitude": location.longitude,
    }


def build_draft_table(rows: Iterable[dict[str, object]]) -> pl.DataFrame:
    """Return rows as a table, without the optional columns that are entirely null."""
    table = pl.DataFrame(list(rows), infer_schema_length=None)
    names = (column.name for column in table if column.count() or column.name in ("quantity", "unit"))
    return escape_formulas(table.select(names))
