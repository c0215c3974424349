"""The result of a format reader: a grid, the positions of its times and values, and the file's metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from .grid import Grid
from .options import DateOrder
from .zones import Zone

# Sentinels that loggers and weather services write for a missing reading. No sensor measures these values.
FILL_VALUES = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -888.88, -6999.0, -7999.0, -9999.0, -9999.9, -99999.0)


@dataclass(frozen=True)
class Location:
    latitude: float | None = None
    longitude: float | None = None
    elevation_m: float | None = None


@dataclass(frozen=True)
class Column:
    """One sensor's column in a wide table."""

    position: int
    heading: str
    name: str  # the sensor name, unless a catalog gives another
    measures: str | None = None  # the variable: a Quantity label or a key of WEATHER_ONLY
    unit: str | None = None
    depth_m: float | None = None
    height_m: float | None = None
    feature: str | None = None
    cumulative: bool = False
    values: pl.Expr | None = None  # converts the raw numbers, `pl.first()`, to `unit`
    is_ambiguous: bool = False  # possibly a supported sensor, but the heading does not identify the quantity
    typical: float | None = None  # the median of the positive values, if it was computed to infer the unit
    suffix: str | None = None  # the unit as each cell writes it, as in `54.3 °F`
    total_votes: int = 0  # the files whose values show a running total, less those that show amounts
    reason: str | None = None  # why the column is not read, unless a catalog lists it
    is_optional: bool = False  # a catalog may omit it without --skip-unlisted


@dataclass(frozen=True)
class Table:
    format: str
    grid: Grid
    time: pl.Expr  # each row's time, as a string or a temporal type
    columns: Sequence[Column] = ()  # empty for a long table
    sensor: int | None = None  # sensor, value and farm are column positions; only a long table has the first two
    value: int | None = None
    farm: int | None = None
    zone: Zone | None = None
    place: Location = Location()
    is_daily: bool = False  # each row covers one day
    fill_values: tuple[float, ...] = FILL_VALUES
    notes: Sequence[str] = ()  # assumptions to report to the user
    sensor_aliases: Mapping[str, str] = field(default_factory=dict)  # name in a long table -> name in the catalog
    percent_sensors: Sequence[str] = ()  # names in a long worksheet whose cells store 30 % as 0.3
    unit: int | None = None  # the position of a long table's column of units
    station: str | None = None  # as the file states it; after grouping, the station's name in a network
    default_farm: str | None = None  # of rows that name none, if it is not ReadOptions.farm
    date_order: DateOrder | None = None  # as other tables with the same headings show it
    skip_reason: pl.Expr | None = None  # non-null for the rows that are not readings
    value_suffix: str | None = None  # the pattern of a flag that may follow a number
    skip_text: bool = False  # cells that are not numbers are expected, and are skipped
    skipped_columns: Sequence[Column] = ()  # moved out of `columns` when the catalog is bound

    @property
    def is_long(self) -> bool:
        return self.value is not None

    @property
    def value_columns(self) -> Sequence[Column]:
        return self.columns if self.value is None else [Column(self.value, self.grid.headings[self.value], "value")]
