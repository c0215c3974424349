"""The sensor catalog: what each sensor measures, in which unit, and where."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainSerializer
from pydantic.dataclasses import dataclass

from .errors import HeadlandError, format_unknown_name
from .model.names import Name
from .model.quantities import BY_LABEL, Quantity
from .model.times import load_timezone
from .model.units import Conversion, are_same_unit, get_conversion, has_conversion, resolve_conversion
from .text import escape_formulas

MAX_SENSORS_PER_FARM = 5_000
CUMULATIVE_QUANTITY_ERROR = "only rain and irrigation can be cumulative"


def _parse_quantity(label: Any) -> Quantity:
    if isinstance(label, Quantity):
        return label
    normalized = str(label).lower().replace(" ", "_").replace("-", "_")
    if normalized not in BY_LABEL:
        raise ValueError(format_unknown_name("quantity", str(label), BY_LABEL))
    return BY_LABEL[normalized]


@lru_cache(maxsize=10_000, typed=True)
def deduplicate_value[T: Hashable](value: T) -> T:
    """Intern `value`, so that a fleet of similar farms holds one copy."""
    return value


_INTERNED = AfterValidator(deduplicate_value)  # depths, intervals and coordinates are half of a catalog's memory


class Calibration(NamedTuple):
    gain: float = 1.0
    offset: float = 0.0


NO_CALIBRATION = Calibration()


@dataclass(frozen=True, slots=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Sensor:
    """A row of `sensors.csv`."""

    name: Name
    quantity: Annotated[Quantity, BeforeValidator(_parse_quantity), PlainSerializer(lambda quantity: quantity.label)]
    unit: str  # of the values that it reports, after any calibration
    feature: Name | None = None  # the bed or station that it belongs to
    depth_m: Annotated[float, Field(ge=0), _INTERNED] | None = None
    resolution: Annotated[float, Field(gt=0), _INTERNED] | None = None  # in `unit`
    interval_s: Annotated[float, Field(gt=0), _INTERNED] | None = None
    regulated: bool = False  # a controller holds it steady
    column: str | None = None  # its heading in a file, if not its name
    latitude: Annotated[float, Field(ge=-90, le=90), _INTERNED] | None = None
    longitude: Annotated[float, Field(ge=-180, le=360), _INTERNED] | None = None
    timezone: str | None = None
    crop: str | None = None
    states: tuple[Name, ...] | None = None  # what the values 0, 1, 2 and so on stand for
    cumulative: Annotated[bool, Field(exclude_if=operator.not_)] = False  # it reports a running total
    gain: float | None = None  # value in `unit` = gain * reported value + offset
    offset: float | None = None

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.gain or 1.0, self.offset or 0.0)

    def __post_init__(self) -> None:
        if self.gain == 0 or (self.cumulative and self.calibration.gain < 0):
            raise ValueError("gain cannot be 0, or negative for a running total")
        if self.cumulative and not self.quantity.is_amount:
            raise ValueError(CUMULATIVE_QUANTITY_ERROR)
        try:
            get_conversion(self.quantity, self.unit)
            if self.timezone:
                load_timezone(self.timezone)
        except HeadlandError as error:
            raise ValueError(str(error)) from None


type Catalog = Mapping[str, Sequence[Sensor]]  # each farm's sensors


def get_farm_coordinates(sensors: Sequence[Sensor]) -> tuple[float, float] | None:
    """Return the first latitude and longitude among `sensors`, with the longitude between -180 and 180."""
    for sensor in sensors:
        if sensor.latitude is not None and sensor.longitude is not None:
            return sensor.latitude, sensor.longitude - 360 * (sensor.longitude > 180)
    return None


def get_sensor_conversion(sensor: Sensor, unit: str | None = None, message_unit: str | None = None) -> Conversion:
    """Return the conversion from a reported value to the standard unit, including the sensor's calibration."""
    return compose_conversion(sensor.quantity, sensor.unit, sensor.calibration, unit, message_unit)


def compose_conversion(
    quantity: Quantity, catalog_unit: str, calibration: Calibration, unit: str | None, message_unit: str | None
) -> Conversion:
    """Convert from the stated unit to `catalog_unit`, calibrate, and convert to the standard unit, in one step.

    With a calibration, a stated unit of another quantity, such as mV, is that of the raw value.
    """
    if calibration == NO_CALIBRATION:
        return resolve_conversion(quantity, catalog_unit, unit, message_unit)
    is_raw = unit and not has_conversion(quantity, unit)
    listed, (gain, offset) = get_conversion(quantity, catalog_unit), calibration
    stated = listed if is_raw else resolve_conversion(quantity, catalog_unit, unit, message_unit)
    shift = (gain * listed.zero + offset - listed.zero) * listed.scale  # in the standard unit
    return Conversion(gain * stated.scale, stated.zero - shift / (gain * stated.scale))


def to_standard_unit(sensor: Sensor) -> Sensor:
    """Return the catalog row for the sensor's stored readings, which are in the standard unit and under its name."""
    resolution = sensor.resolution and sensor.resolution * get_conversion(sensor.quantity, sensor.unit).scale
    unit = sensor.quantity.unit or sensor.unit
    return replace(sensor, unit=unit, resolution=resolution, column=None, cumulative=False, gain=None, offset=None)


def have_same_encoding(first: Sensor, second: Sensor) -> bool:
    """Return whether a reported value means the same under both rows, however they spell the unit."""
    is_same_kind = (first.quantity, first.cumulative) == (second.quantity, second.cumulative)
    is_same_unit = first.unit == second.unit or are_same_unit(first.unit, second.unit)
    return is_same_kind and is_same_unit and first.calibration == second.calibration


def write_catalog(catalog: Catalog, path: Path) -> None:
    escape_formulas(build_catalog_table(catalog)).write_csv(path)


def build_catalog_table(catalog: Catalog) -> pl.DataFrame:
    """Return the table of `sensors.csv`, without the optional columns that no sensor uses."""
    rows = [
        {
            "farm": farm,
            "sensor": sensor.name,
            "quantity": sensor.quantity.label,
            "unit": sensor.unit,
            "feature": sensor.feature,
            "depth_m": sensor.depth_m,
            "resolution": sensor.resolution,
            "interval": f"{sensor.interval_s:.15g}s" if sensor.interval_s else None,
            "regulated": sensor.regulated or None,
            "cumulative": sensor.cumulative or None,
            "gain": sensor.gain,
            "offset": sensor.offset,
            "column": sensor.column,
            "latitude": sensor.latitude,
            "longitude": sensor.longitude,
            "timezone": sensor.timezone,
            "crop": sensor.crop,
            "states": "|".join(sensor.states) if sensor.states else None,
        }
        for farm, sensors in catalog.items()
        for sensor in sensors
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.select(column.name for column in table if column.null_count() < table.height)
