"""Read tables as one stream of observations, in time order within each farm."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from unicodedata import normalize

import polars as pl

from ....pipeline.catalog import Sensor
from ....pipeline.errors import HeadlandError
from ....pipeline.model.names import find_name_error
from ....pipeline.model.records import TIME, as_observations
from ....pipeline.text import format_list
from ..audit.stations import get_name_key, group_stations
from ..infer.catalog import CatalogDraft, fill_coordinates
from ..options import DateOrder, OptionRequiredError, ReadOptions
from ..parse.catalog import SensorList
from ..parse.readings import bind_catalog, to_long_format
from ..parse.timestamps import infer_date_order
from ..table import Location, Table
from ..text import NoTableError, get_stem, make_parse_error
from .counts import ReadingCounts
from .directory import Inputs
from .ordering import OrderTracker, align_to_observations, sort_by_time
from .scan import TableScan

MAX_CACHED_CELLS = 12_000_000  # about 150 MB. Parsing text is slow, so tables that fit are parsed only once
MAX_PEER_DISTANCE_KM = 100  # stations farther apart have different weather, and are separate farms
_KM_PER_DEGREE = 111.2


class TableReader:
    """The constructor validates every row of inputs. If sensors is None, it infers a draft catalog."""

    def __init__(self, inputs: Inputs, default_farm: str, sensors: SensorList | None, options: ReadOptions) -> None:
        tables = inputs.open_tables(options)
        if len(tables) > 1 and not options.date_order:
            tables = _fill_date_orders(tables)
        self.draft = None
        if sensors is None:
            self.draft = CatalogDraft(tables, options)
            tables, sensors = self.draft.tables, self.draft.sensors
        self.sensors = sensors
        options = replace(options, farm=options.farm or (sensors.farms[0] if len(sensors.farms) == 1 else default_farm))
        self.scans: list[TableScan] = []
        for table in _assign_farms(tables, sensors, options):
            try:
                table = bind_catalog(table, sensors, options)
            except NoTableError as error:
                inputs.skip_file(table.grid.path, error)
                continue
            capacity = MAX_CACHED_CELLS - sum(scan.cached_cell_count for scan in self.scans)
            self.scans.append(
                TableScan(inputs.get_relative_name(table.grid.name), table, options, sensors.timezones, capacity)
            )
        self._add_sensor_aliases()
        listed_names = {sensor.name for sensor in sensors.all_sensors}
        self.used_names = listed_names & {name for scan in self.scans for name in scan.sensor_names}  # without stations
        self._network_sensors: dict[str, list[Sensor]] = {}  # by farm
        self._group_stations(options)
        self.counts = ReadingCounts()
        for scan in self.scans:
            self.counts.add_series(scan.table.grid.path, scan.series)
            self.counts.extend_span(pl.concat([scan.segments["first_ms"], scan.segments["last_ms"]]).cast(TIME))

    def get_sensors(self, farm: str) -> list[Sensor]:
        """Return the farm's sensors, with the location that its files state."""
        if farm in self._network_sensors:
            return self._network_sensors[farm]
        tables = [scan.table for scan in self.scans if scan.table.farm is not None or scan.table.default_farm == farm]
        return [fill_coordinates(sensor, _get_location(tables)) for sensor in self.sensors.get_sensors(farm)]

    def iter_batches(self, run: str, interleave_farms: bool) -> Iterator[pl.DataFrame]:
        """Yield OBSERVATIONS batches. interleave_farms sorts by time across farms as well."""
        order = OrderTracker.concatenate([scan.order for scan in self.scans])
        chunks = (to_long_format(scan.table, rows) for scan in self.scans for rows in scan.iter_rows())
        if interleave_farms or not order.is_in_order:
            chunks = sort_by_time(chunks, order.compute_boundaries_ms())
        return (as_observations(readings, run) for readings in align_to_observations(chunks))

    def _add_sensor_aliases(self) -> None:
        """Map a long table's sensor to a catalog name that differs only in case or Unicode normalization."""
        catalog_names = {sensor.name for sensor in self.sensors.all_sensors}
        names_by_key = {normalize("NFKC", name).casefold(): name for name in sorted(catalog_names)}
        for scan in self.scans:
            keys = {name: normalize("NFKC", name).casefold() for name in scan.sensor_names if name not in catalog_names}
            if aliases := {name: names_by_key[key] for name, key in keys.items() if key in names_by_key}:
                scan.rename_sensors(aliases)

    def _group_stations(self, options: ReadOptions) -> None:
        """Prefix each sensor and feature of a network with its station, so that stations are peers within one farm."""
        scans_by_farm: dict[str, list[TableScan]] = {}
        for scan in self.scans:
            if scan.table.farm is None and not scan.segments.is_empty():
                scans_by_farm.setdefault(scan.table.default_farm or "", []).append(scan)
        groups = {farm: group_stations(scans, options.stations) for farm, scans in scans_by_farm.items()}
        for scan in self.scans:
            scan.table = replace(scan.table, station=None)
        for farm, stations in groups.items():
            for station, scans in stations.items():
                names = {name: f"{station}.{name}" for scan in scans for name in scan.sensor_names}
                for scan in scans:
                    scan.rename_sensors(
                        names | {column.name: f"{station}.{column.name}" for column in scan.table.columns}
                    )
                    scan.table = replace(scan.table, station=station)
                    ReadingCounts().add_series(scan.table.grid.path, scan.series)  # validates the new names
                location = _get_location([scan.table for scan in scans])
                self._network_sensors.setdefault(farm, []).extend(
                    fill_coordinates(_move_sensor(sensor, station), location)
                    for sensor in self.sensors.get_sensors(farm)
                    if sensor.name in names
                )


def _fill_date_orders(tables: Sequence[Table]) -> list[Table]:
    """Give a table whose dates are ambiguous the order that all the others with its headings show."""
    orders: dict[tuple[str, ...], set[DateOrder]] = {}
    own_orders: list[DateOrder | None] = [None] * len(tables)
    for index, table in enumerate(tables):
        with suppress(OptionRequiredError):
            own_orders[index] = order = infer_date_order(table)
            orders.setdefault(tuple(table.grid.headings), set()).update(filter(None, [order]))
    shared = {headings: found.pop() for headings, found in orders.items() if len(found) == 1}
    return [
        replace(table, date_order=order or shared.get(tuple(table.grid.headings)))
        for table, order in zip(tables, own_orders, strict=True)
    ]


def _move_sensor(sensor: Sensor, station: str) -> Sensor:
    feature = f"{station}.{sensor.feature}" if sensor.feature else station
    return replace(sensor, name=f"{station}.{sensor.name}", feature=feature, column=None)


def _get_location(tables: Sequence[Table]) -> Location:
    locations = {table.place for table in tables}
    return locations.pop() if len(locations) == 1 else Location()


def _assign_farms(tables: Sequence[Table], sensors: SensorList, options: ReadOptions) -> list[Table]:
    """Set each table's `default_farm`: a farm of the catalog that it is named for, else options.farm.

    Tables that state distant locations are each their own farm.
    """
    is_distant = any(_compute_distance_km(table.place, tables[0].place) > MAX_PEER_DISTANCE_KM for table in tables)
    farms_by_location: dict[Location, str] = {}
    assigned = []
    for table in tables:
        path, farm = table.grid.path, options.farm or ""
        names = list(filter(None, (table.station, get_stem(path), get_name_key(table), path.parent.name)))
        if farm not in sensors.farms and (listed := [name for name in names if name in sensors.farms]):
            farm = listed[0]
        elif is_distant and options.stations != "one" and not sensors.farms:
            unused = (name for name in names if name not in farms_by_location.values())
            farm = farms_by_location.setdefault(table.place, next(unused, str(path)))
        if error := find_name_error(farm):
            raise HeadlandError(f"{error}; give another with --farm")
        if table.farm is None and not sensors.get_sensors(farm):
            message = f"the catalog has no farm {farm!r}; select one of {format_list(sensors.farms)} with --farm"
            raise make_parse_error(path, None, message)
        assigned.append(replace(table, default_farm=farm))
    return assigned


def _compute_distance_km(first: Location, second: Location) -> float:
    """Return the equirectangular distance, or 0 if a location is unknown."""
    if first.latitude is None or first.longitude is None or second.latitude is None or second.longitude is None:
        return 0.0
    east_deg = ((first.longitude - second.longitude + 180) % 360 - 180) * math.cos(math.radians(first.latitude))
    return _KM_PER_DEGREE * math.hypot(first.latitude - second.latitude, east_deg)
