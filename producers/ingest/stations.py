"""Uploads in the Weather Underground and Ecowitt protocols, which are flat forms whose keys imply the units."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from ...pipeline.catalog import Sensor
from ...pipeline.codecs.values import parse_value
from ...pipeline.errors import HeadlandError
from ...pipeline.mapping.upload import DecodedUpload, Reading
from ...pipeline.model.names import find_name_error
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import to_epoch_ms
from ...pipeline.model.units import get_conversion
from .station_fields import ECOWITT_SENSORS, WUNDERGROUND_SENSORS, StationSensor

DEFAULT_STATION = "station"
MAX_STATION_CHARACTERS = 100
MISSING_VALUE = -9999
MIN_CLOCK_YEAR = 2001  # a console that has not yet set its clock starts in 1970 or 2000
# Keys that describe the upload, and so do not count as ignored readings.
_ENVELOPE_KEYS = {"id", "password", "passkey", "action", "dateutc", "softwaretype", "stationtype", "realtime", "rtfreq"}
_UNPADDED_TIME = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)[ +T](\d\d?):(\d\d?):(\d\d?)", re.ASCII)
# WeeWX sends these in the station's own unit, such as centibars for Davis probes, rather than in percent.
_UNCONVERTED_BY_WEEWX = (Quantity.SOIL_MOISTURE, Quantity.LEAF_WETNESS)
_READING_OPTIONS = {
    quantity: {"unit": quantity.unit} | ({"cumulative": True} if quantity.is_amount else {}) for quantity in Quantity
}


class Station(NamedTuple):
    farm: str
    name: str = DEFAULT_STATION  # its feature, and the prefix of its sensors
    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None


def decode_wunderground(fields: Mapping[str, str], station: Station, received_s: float) -> DecodedUpload:
    return _decode_upload(fields, "wunderground", station, received_s)


def decode_ecowitt(fields: Mapping[str, str], station: Station, received_s: float) -> DecodedUpload:
    return _decode_upload(fields, "ecowitt", station, received_s)


def _decode_upload(fields: Mapping[str, str], protocol: str, station: Station, received_s: float) -> DecodedUpload:
    """`fields` has lowercase keys. Values are converted to standard units, in which the sensors are cataloged."""
    if error := find_name_error(station.name) or find_name_error(station.farm):
        raise HeadlandError(error)
    if len(station.name) > MAX_STATION_CHARACTERS:
        raise HeadlandError(f"the station's name is longer than {MAX_STATION_CHARACTERS} characters")
    upload, readings, cataloged = DecodedUpload(received_s), list[Reading](), []
    is_weewx = fields.get("softwaretype", "").startswith("weewx")
    if not (matches := _match_fields(protocol, tuple(fields))):
        raise HeadlandError(
            "the upload has no known field; expected a query or URL-encoded form with one such as tempf"
        )
    for spec, key in matches:
        try:
            value = _parse_station_value(fields[key])
        except ValueError as error:
            upload.errors.append(f"{key}: {error}")
            continue
        if not math.isfinite(value):
            continue
        if is_weewx and spec.quantity in _UNCONVERTED_BY_WEEWX:  # left for a person to confirm
            readings.append({"sensor": f"{station.name}.{spec.name}", "value": value})
        else:
            readings.append(_build_reading(station, spec, key, value))
            cataloged.append(spec)
    upload.ignored_count = len(fields.keys() - _ENVELOPE_KEYS) - len(readings) - len(upload.errors)
    try:
        upload.add_observation(station.farm, _parse_time_ms(fields.get("dateutc") or "now", received_s), readings)
    except ValueError as error:
        raise HeadlandError(f"dateutc: {error}") from None
    upload.implied_sensors = {station.farm: _build_sensors(station[1:], tuple(cataloged))} if cataloged else {}
    return upload


@lru_cache(maxsize=256)
def _match_fields(protocol: str, keys: tuple[str, ...]) -> list[tuple[StationSensor, str]]:
    """Return each sensor that `keys` has, with its key. One model of station always sends the same keys."""
    specs = ECOWITT_SENSORS if protocol == "ecowitt" else WUNDERGROUND_SENSORS
    return [(spec, key) for spec in specs if (key := next((key for key in spec.keys if key in keys), None))]


def _parse_station_value(text: str) -> float:
    """Return NaN for the markers of a missing sensor."""
    try:
        value = float(text)
    except ValueError:
        value, unit = parse_value(text.strip("-. ") and text)
        if unit:
            raise ValueError(f"the value {text!r:.40} is not a number") from None
    return math.nan if value == MISSING_VALUE else value


def _build_reading(station: Station, spec: StationSensor, key: str, value: float) -> Reading:
    """State the unit and the kind of total, which then hold even if the user's catalog has another row."""
    scale, zero = get_conversion(spec.quantity, spec.unit)
    value = round((value - zero) * scale, 6)
    reading = {"sensor": f"{station.name}.{spec.name}", "value": value, **_READING_OPTIONS[spec.quantity]}
    return reading | {"counter": key} if spec.quantity.is_amount else reading


def _parse_time_ms(text: str, received_s: float) -> int:
    if text.strip().lower() == "now":
        return round(received_s * 1000)
    try:
        parts = _UNPADDED_TIME.fullmatch(text.strip())
        moment = datetime(*map(int, parts.groups())) if parts else datetime.fromisoformat(text)  # pyright: ignore
    except ValueError:
        raise ValueError(f"cannot parse {text!r:.40}; expected `now` or a form like 2026-04-07 05:00:00") from None
    if moment.year < MIN_CLOCK_YEAR:
        return round(received_s * 1000)
    return to_epoch_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


@lru_cache(maxsize=20_000)
def _build_sensors(
    station: tuple[str, float | None, float | None, str | None], specs: tuple[StationSensor, ...]
) -> tuple[Sensor, ...]:
    name, latitude, longitude, timezone = station
    return tuple(
        Sensor(
            *(f"{name}.{spec.name}", spec.quantity, spec.quantity.unit),
            feature=f"{name}.{spec.feature}" if spec.feature else name,
            resolution=spec.resolution,
            latitude=latitude,
            longitude=longitude,
            timezone=timezone,
            cumulative=spec.quantity.is_amount,
        )
        for spec in specs
    )
