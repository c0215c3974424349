"""Resolve the farm and the sensor that an annotation names."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from ...pipeline.catalog import Sensor
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...producers.files.grid import normalize_header
from ...producers.files.recording import Recording


class _Entry(NamedTuple):
    farm: str
    station: str | None  # in a network, whose stations are one farm
    sensor: Sensor
    names: set[str]  # the sensor's name with and without its station, and its headings in the files


class SensorSelector:
    def __init__(self, recording: Recording) -> None:
        headings: dict[str, set[str]] = {}
        for table in recording.tables:
            for column in table.columns:
                headings.setdefault(column.name, set()).add(column.heading)
        stations, self._entries = {table.station for table in recording.tables if table.station}, []
        for farm, sensors in recording.final_catalog.items():
            for sensor in sensors:
                station = max((name for name in stations if sensor.name.startswith(f"{name}.")), key=len, default=None)
                names = {sensor.name, sensor.name.removeprefix(f"{station}."), *headings.get(sensor.name, ())}
                self._entries.append(_Entry(farm, station, sensor, {*names, sensor.column or sensor.name}))

    def select_sensors(self, farm: str | None, name: str) -> dict[str, list[Sensor]]:
        """Return the sensors by farm. `name` is a sensor, a heading, a pattern with `*`, a feature or `all`."""
        entries = self._entries if farm is None else self._filter_farm(farm)
        key, pattern = normalize_header(name), name.lower().replace("[", "[[]")
        for is_match in (  # an exact match has precedence
            lambda entry: name in entry.names,
            lambda entry: "*" in name and any(fnmatchcase(other.lower(), pattern) for other in entry.names),
            lambda entry: key in map(normalize_header, entry.names),
            lambda entry: key in map(normalize_header, _list_groups(entry)),
        ):
            selected: dict[str, list[Sensor]] = {}
            for entry in filter(is_match, entries):
                selected.setdefault(entry.farm, []).append(entry.sensor)
            if selected:
                return selected
        raise HeadlandError(format_unknown_name("sensor", name, {entry.sensor.name for entry in entries}))

    def _filter_farm(self, farm: str) -> list[_Entry]:
        for normalize in (str, normalize_header):
            if entries := [
                entry
                for entry in self._entries
                if normalize(farm) in map(normalize, (entry.farm, entry.station or entry.farm))
            ]:
                return entries
        raise HeadlandError(format_unknown_name("farm", farm, {entry.station or entry.farm for entry in self._entries}))


def _list_groups(entry: _Entry) -> list[str]:
    feature = entry.sensor.feature or "all"
    return ["all", feature, feature.removeprefix(f"{entry.station}.")]
