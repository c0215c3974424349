"""Parse the sensor catalog, `sensors.csv`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ....pipeline.catalog import MAX_SENSORS_PER_FARM, Sensor
from ....pipeline.errors import HeadlandError, format_unknown_name, format_validation_error
from ....pipeline.model.names import find_name_error
from ....pipeline.model.quantities import Quantity
from ....pipeline.model.times import parse_duration_s
from ....pipeline.text import unescape_formula
from ..grid import normalize_header, split_head, text_grid
from ..options import DEFAULTS, ReadOptions
from ..text import Text, make_parse_error

IGNORE = "ignore"  # a quantity that excludes a column from reading
SENSOR_LIMIT_MESSAGE = f"a farm has more than the limit of {MAX_SENSORS_PER_FARM:,} sensors"

_REQUIRED_COLUMNS = ("sensor", "quantity", "unit")
_NUMERIC_COLUMNS = ("depth_m", "resolution", "latitude", "longitude", "gain", "offset")
_OTHER_COLUMNS = ("farm", "feature", "interval", "regulated", "cumulative", "column", "timezone", "crop", "states")
_UPLINK_COLUMNS = ("device", "topic", "match", "field", "time_field", "zero_if_absent")
_KNOWN_COLUMNS = (*_REQUIRED_COLUMNS, *_NUMERIC_COLUMNS, *_OTHER_COLUMNS, *_UPLINK_COLUMNS)
_COMMENT_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")  # never read
_MISSING = ("NA", "N/A", "#N/A", "NULL", "NAN", "-")
_NAME_COLUMNS = ("farm", "sensor", "column")  # in which NA is a valid name
_BOOL_ADAPTER = TypeAdapter(bool)
_ZERO_DEFAULTABLE = (Quantity.RAIN, Quantity.IRRIGATION, Quantity.WIND_SPEED, Quantity.SOLAR_RADIATION, Quantity.OTHER)


class UplinkField(NamedTuple):
    """The location of a sensor's value in LoRaWAN uplinks, or in the messages of a topic."""

    device: str  # DevEUI or device name; empty for a topic
    field: str  # dot-separated path in the decoded payload; empty if the payload is the value
    zero_if_absent: bool
    topic: str = ""  # an MQTT topic filter, or a Kafka topic
    match: tuple[tuple[str, str], ...] = ()  # the fields and values that identify the sender on a shared topic
    time_field: str | None = None


@dataclass(frozen=True)
class SensorList:
    """A parsed catalog file. Sensors under the farm key None belong to every farm."""

    path: Path | None  # None for a draft
    by_farm: dict[str | None, list[Sensor]]
    ignored: frozenset[str] = frozenset()  # normalized headings
    uplink_fields: Mapping[tuple[str | None, str], UplinkField] = field(default_factory=dict)  # by farm and sensor
    ignored_devices: frozenset[str] = frozenset()

    def get_sensors(self, farm: str) -> list[Sensor]:
        sensors = [*self.by_farm.get(None, ()), *self.by_farm.get(farm, ())]
        return list({sensor.name: sensor for sensor in sensors}.values())

    def is_ignored(self, *headings: str) -> bool:
        return not self.ignored.isdisjoint(map(normalize_header, headings))

    @property
    def is_draft(self) -> bool:
        return self.path is None

    @property
    def all_sensors(self) -> list[Sensor]:
        return [sensor for sensors in self.by_farm.values() for sensor in sensors]

    @property
    def timezones(self) -> dict[str | None, str]:
        return {farm: sensor.timezone for farm in self.by_farm for sensor in self.by_farm[farm] if sensor.timezone}

    @property
    def farms(self) -> list[str]:
        return [farm for farm in self.by_farm if farm is not None]


def read_sensors(path: Path, options: ReadOptions = DEFAULTS) -> SensorList:
    by_farm: dict[str | None, dict[str, Sensor]] = {}
    ignored, uplink_fields, ignored_devices = set(), {}, set()
    for line, row in _iter_rows(Text(path, options.encoding)):
        if normalize_header(row.get("quantity", "")) == IGNORE:
            ignored.add(normalize_header(row.get("column") or row.get("sensor", "")))
            ignored_devices.update(filter(None, [row.get("device")]))
            continue
        farm = row.pop("farm", None)
        uplink_cells = {name: row.pop(name) for name in _UPLINK_COLUMNS if name in row}
        try:
            sensor = _parse_sensor(row)
            _add_sensor(by_farm.setdefault(farm, {}), farm, sensor)
            if uplink_cells:
                source = _parse_uplink_field(sensor, uplink_cells)
                if uplink_fields.setdefault((farm, sensor.name), source) != source:
                    raise HeadlandError(f"sensor {sensor.name!r} is listed twice, with different devices or fields")
        except HeadlandError as error:
            raise make_parse_error(path, line, str(error)) from None
    if not by_farm:
        raise make_parse_error(path, None, "the catalog lists no sensors")
    if any(len(sensors.keys() | by_farm.get(None, {}).keys()) > MAX_SENSORS_PER_FARM for sensors in by_farm.values()):
        raise make_parse_error(path, None, SENSOR_LIMIT_MESSAGE)
    lists = {farm: list(sensors.values()) for farm, sensors in by_farm.items()}
    return SensorList(path, lists, frozenset(ignored), uplink_fields, frozenset(ignored_devices))


def _iter_rows(text: Text) -> Iterator[tuple[int, dict[str, str]]]:
    """Validate the header, then yield each row's line number and non-missing cells."""
    rows, separator = split_head(text)
    index = max(range(len(rows)), key=lambda i: sum(normalize_header(cell) in _KNOWN_COLUMNS for cell in rows[i]))
    grid = text_grid(text, separator, rows[index], index + 1, index + 2)
    names = [normalize_header(heading) for heading in grid.headings if heading]
    for name in _REQUIRED_COLUMNS:
        if name not in names:
            raise grid.refusal(f"the catalog has no column {name!r}; it needs sensor, quantity and unit")
    for name in names:
        if name not in (*_KNOWN_COLUMNS, *_COMMENT_COLUMNS):
            raise grid.refusal(format_unknown_name("column", name, (*_KNOWN_COLUMNS, "notes")))
        if names.count(name) > 1:
            raise grid.refusal(f"there are two columns {name!r}")
    keys = list(map(normalize_header, grid.headings))
    for chunk in grid.iter_chunks():
        for line, *cells in chunk.iter_rows():
            pairs = zip(keys, cells, strict=True)
            row = {key: unescape_formula(cell) for key, cell in pairs if cell and key in _KNOWN_COLUMNS}
            yield line, {key: cell for key, cell in row.items() if key in _NAME_COLUMNS or cell.upper() not in _MISSING}


def _add_sensor(sensors: dict[str, Sensor], farm: str | None, sensor: Sensor) -> None:
    if farm and (message := find_name_error(farm)):
        raise HeadlandError(message)
    if sensors.setdefault(sensor.name, sensor) != sensor:
        raise HeadlandError(f"sensor {sensor.name!r} is listed twice, and the rows differ")
    if len(sensors) > MAX_SENSORS_PER_FARM:
        raise HeadlandError(SENSOR_LIMIT_MESSAGE)


def _parse_bool(column: str, text: str) -> bool:
    try:
        return _BOOL_ADAPTER.validate_python(text)
    except ValidationError:
        raise HeadlandError(f"{column} is {text!r}; expected yes or no") from None


def _parse_uplink_field(sensor: Sensor, cells: dict[str, str]) -> UplinkField:
    if "topic" in cells and "device" in cells:
        raise HeadlandError("give a topic or a LoRaWAN device, not both; `match` selects a sender on a topic")
    if "topic" not in cells and ("match" in cells or "time_field" in cells):
        raise HeadlandError("match and time_field need a topic")
    if "topic" not in cells and ("device" not in cells or "field" not in cells):
        raise HeadlandError("an uplink sensor needs both a device and a field, or a topic")
    conditions = [condition.partition("=") for condition in cells["match"].split("&")] if "match" in cells else []
    if not all(key.strip() and value.strip() for key, _, value in conditions):
        raise HeadlandError(f"match is {cells['match']!r}; write it like model=Acurite-Tower&id=1234")
    zero_if_absent = _parse_bool("zero_if_absent", cells.get("zero_if_absent", "no"))
    if zero_if_absent and sensor.quantity not in _ZERO_DEFAULTABLE:
        raise HeadlandError(f"a missing {sensor.quantity.label} is a gap, and cannot be zero_if_absent")
    match = tuple((key.strip(), value.strip()) for key, _, value in conditions)
    device, field_path, topic = (cells.get(name, "") for name in ("device", "field", "topic"))
    return UplinkField(device, field_path, zero_if_absent, topic, match, cells.get("time_field"))


def _parse_sensor(row: dict[str, str]) -> Sensor:
    if normalize_header(row.get("quantity", "")) == "other":
        row.setdefault("unit", "")
    for name in _REQUIRED_COLUMNS:
        if name not in row:
            raise HeadlandError(f"the row has no {name}; fill it in, or set the quantity to {IGNORE}")
    fields: dict[str, Any] = {"name": row.pop("sensor")}
    for name, text in row.items():
        if name == "interval":
            fields["interval_s"] = parse_duration_s(text.replace(",", "."))
        elif name == "cumulative":
            fields[name] = _parse_bool(name, text)
        elif name == "states":
            fields["states"] = tuple(state.strip() for state in text.split("|"))
        else:  # a comma is a decimal mark: few catalog numbers reach 1,000
            fields[name] = text.replace(",", ".").replace("−", "-") if name in _NUMERIC_COLUMNS else text
    try:
        return Sensor(**fields)
    except ValidationError as error:
        message = format_validation_error(error).removeprefix("quantity: ").removeprefix("name: ")
        raise HeadlandError(message) from None
