"""Map the fields of each device's or topic's payload to sensors."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from paho.mqtt.matcher import MQTTMatcher

from ...pipeline.catalog import Sensor, get_sensor_conversion
from ...pipeline.codecs.values import choose_unit, find_unit, parse_value
from ...pipeline.errors import HeadlandError
from ...pipeline.model.names import find_name_error
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.units import has_conversion
from ..files.parse.catalog import SensorList, UplinkField
from .envelopes import Uplink

_UNIT_SUFFIXES = ("_unit", "_units", "Unit", "Units")  # as in `temperature_unit`
_TASMOTA_UNIT_KEYS = ("TempUnit", "PressureUnit", "SpeedUnit")  # at the top level, for every sensor of that kind
ABSENT = sentinel("ABSENT")


class FieldMapping(NamedTuple):
    farm: str
    sensor: Sensor
    source: UplinkField


class Devices:
    def __init__(self, catalog: SensorList | None, farm: str | None = None) -> None:
        """`farm` selects one farm of `catalog`, or names the farm if there is no `farm` column, or no catalog."""
        if catalog and not farm and not catalog.farms:
            raise HeadlandError(f"{catalog.path} has no `farm` column; name the farm with --farm")
        if farm and (error := find_name_error(farm)):
            raise HeadlandError(error)
        self.farms = frozenset(([farm] if farm else catalog.farms) if catalog else ())
        self.default_farm = min(self.farms) if len(self.farms) == 1 else farm
        self._by_device, by_topic = defaultdict[str, list[FieldMapping]](list), defaultdict(list)
        for mapping in _iter_mappings(catalog, sorted(self.farms)) if catalog else ():
            if mapping.source.topic:
                by_topic[mapping.source.topic].append(mapping)
            else:
                self._by_device[_normalize_device_id(mapping.source.device)].append(mapping)
        if catalog and not (self._by_device or by_topic):
            farm_clause = f" of farm {farm!r}" if farm else ""
            raise HeadlandError(f"{catalog.path} gives no sensor{farm_clause} a `device` and a `field`, or a `topic`")
        self.topics, self.has_uplinks = list(by_topic), bool(self._by_device)
        self._matcher = MQTTMatcher()
        for topic, mappings in by_topic.items():
            self._matcher[topic] = mappings
        sources = catalog.uplink_fields.values() if catalog else ()  # of unselected farms too
        device_ids = (*(catalog.ignored_devices if catalog else ()), *(source.device for source in sources))
        self._known_ids = set(map(_normalize_device_id, filter(None, device_ids)))

    def find_topic_mappings(self, topic: str) -> list[FieldMapping]:
        return [mapping for mappings in self._matcher.iter_match(topic) for mapping in mappings] if topic else []

    def find_mappings(self, uplink: Uplink) -> list[FieldMapping] | None:
        """Return the device's mappings: an empty list if the catalog ignores it, and None if it is not listed."""
        device_ids = list(dict.fromkeys(map(_normalize_device_id, (uplink.eui, uplink.name))))
        if self._known_ids.isdisjoint(device_ids):
            return None
        return [mapping for device_id in device_ids for mapping in self._by_device.get(device_id, ())]


def _iter_mappings(catalog: SensorList, farms: list[str]) -> Iterator[FieldMapping]:
    """A sensor that has no time zone gets its farm's first."""
    for farm in farms:
        sensors = catalog.get_sensors(farm)
        timezone = next((sensor.timezone for sensor in sensors if sensor.timezone), None)
        for sensor in sensors:
            keys = (farm, sensor.name), (None, sensor.name)
            if source := next(filter(None, map(catalog.uplink_fields.get, keys)), None):
                is_local = source.topic and timezone and not sensor.timezone
                yield FieldMapping(farm, replace(sensor, timezone=timezone) if is_local else sensor, source)


def _normalize_device_id(device: str) -> str:
    """Fold case, and strip the separators from a DevEUI."""
    digits = re.sub(r"[-: ]", "", device).lower()
    return digits if re.fullmatch(r"[0-9a-f]{16}", digits) else device.casefold()


def get_field(decoded: Any, path: str) -> Any:
    """Return the value at a `path` such as `probes.0.vwc`, or `ABSENT`. A key may itself contain dots."""
    if not (fields := index_fields(decoded)):
        return ABSENT
    head, _, rest = path.partition(".")
    return fields[path] if path in fields else get_field(fields.get(head), rest)


def index_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def extract_readings(
    decoded: dict[str, Any], mappings: list[FieldMapping]
) -> tuple[dict[str, list[dict[str, Any]]], list[str], list[str]]:
    """Return the readings by farm, the reason for each invalid one, and the mapped fields that are absent."""
    values = [get_field(decoded, mapping.source.field) for mapping in mappings]
    # A status report must not imply zero rain. It has no mapped field, though the device has a mandatory one.
    are_all_optional = all(mapping.source.zero_if_absent for mapping in mappings)
    is_measurement = are_all_optional or any(value is not ABSENT for value in values)
    readings, refusals, absent_fields = {}, [], []
    for (farm, sensor, source), value in zip(mappings, values, strict=True):
        if value is ABSENT and not (source.zero_if_absent and is_measurement):
            absent_fields.append(source.field)
            continue
        try:
            zero = {"sensor": sensor.name, "value": 0.0}
            if reading := zero if value is ABSENT else parse_reading(decoded, source.field, sensor):
                readings.setdefault(farm, []).append(reading)
        except ValueError as error:
            refusals.append(f"field {source.field!r}: {error}" if source.field else str(error))
    return readings, refusals, absent_fields


def parse_reading(decoded: dict[str, Any], path: str, sensor: Sensor) -> dict[str, Any] | None:
    """Return the reading at `path`, or None for a gap. Raise ValueError for an invalid value or unit."""
    value, (parent_path, _, key) = get_field(decoded, path), path.rpartition(".")
    parent = get_field(decoded, parent_path) if parent_path and path not in decoded else decoded
    sibling_unit = find_unit(parent) if isinstance(parent, dict) else None
    units = [get_field(decoded, f"{path}{suffix}") for suffix in _UNIT_SUFFIXES]
    if isinstance(value, dict) and "value" in value:
        value, units = value["value"], [*units, find_unit(value)]
    elif key == "value":
        units.append(sibling_unit)
    number, text_unit = _parse_field_value(value, sensor)
    if not math.isfinite(number):
        return None
    reading = {"sensor": sensor.name, "value": number}
    unit = choose_unit(text_unit, *(unit for unit in units if unit not in (ABSENT, "")))
    shared_units = sibling_unit, *map(decoded.get, _TASMOTA_UNIT_KEYS)  # each may instead describe another field
    for shared_unit in shared_units:
        if not unit and isinstance(shared_unit, str) and has_conversion(sensor.quantity, shared_unit):
            unit = shared_unit
    try:
        get_sensor_conversion(sensor, unit)
    except HeadlandError as error:
        raise ValueError(str(error)) from None
    return reading | {"unit": unit} if unit else reading


def _parse_field_value(value: Any, sensor: Sensor) -> tuple[float, str | None]:
    if isinstance(value, str) and value in (sensor.states or ()):
        return float((sensor.states or ()).index(value)), None
    return parse_value(float(value) if isinstance(value, bool) and sensor.quantity is Quantity.OTHER else value)
