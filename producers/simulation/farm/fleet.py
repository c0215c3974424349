"""Farms with their sensors and faults, as a stream of batches ordered by tick and then by farm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ....pipeline.catalog import Catalog, Sensor
from ....pipeline.model.records import OBSERVATIONS, TIME
from ....pipeline.model.truth import TRUTH
from ..faults import (
    FAULT_KINDS,
    FLOAT_KINDS,
    SIGNAL_KINDS,
    SITING_KINDS,
    STATION_KINDS,
    Fault,
    Injection,
    round_to_resolution,
)
from ..prng import derive_keys
from .record import WeatherRecord
from .sensors import fill_readings, iter_mounts, make_instruments
from .settings import FarmSettings
from .siting_faults import get_faulty_exposure
from .world import DryLine, StuckFloat, WeatherGenerator, World

READINGS_PER_BATCH = 250_000
_KINDS = (None, *FAULT_KINDS, *SITING_KINDS, *STATION_KINDS)
INITIAL_TOTAL_MM = 250.0  # of a cumulative gauge
_FAULT_LABELS = pl.Series(_KINDS, dtype=pl.String)


@dataclass(frozen=True)
class TickChunk:
    """Consecutive ticks of every farm."""

    labels: pl.DataFrame  # the message, farm, time and sensor of each value below
    true_values: np.ndarray
    readings: np.ndarray  # NaN for a missing reading
    faults: np.ndarray  # index into `_KINDS`; 0 is no fault

    def to_observations(self, run: str) -> pl.DataFrame:
        table = self.labels.with_columns(run=pl.lit(run), value=self.readings).select(OBSERVATIONS.names())
        is_missing = np.isnan(self.readings)
        return table.filter(~is_missing) if is_missing.any() else table

    def to_truth(self) -> pl.DataFrame:
        columns = {"value": self.true_values.round(5), "fault": _FAULT_LABELS.gather(self.faults)}
        return self.labels.with_columns(**columns).select(TRUTH.names())


def build_labels(catalog: Catalog, tick_count: int) -> pl.DataFrame:
    """Return the message, farm and sensor columns of `tick_count` ticks. Every farm must have the same sensors."""
    names = [sensor.name for sensor in next(iter(catalog.values()))]
    messages, sensor_indices = np.divmod(np.arange(tick_count * len(catalog) * len(names)), len(names))
    farms, sensors = pl.Series(list(catalog)).gather(messages % len(catalog)), pl.Series(names).gather(sensor_indices)
    return pl.DataFrame({"message": messages.astype(np.uint32), "farm": farms, "sensor": sensors})


class Fleet:
    """One or more farms with the same layout. Every iteration restarts the simulation, and is deterministic."""

    def __init__(
        self, settings: FarmSettings, seed: int, start_s: float, tick_s: float, record: WeatherRecord | None = None
    ) -> None:
        self._settings, self._seed, self._start_s, self._tick_s = settings, seed, start_s, tick_s
        self._mounts = list(iter_mounts(settings))
        farms = settings.list_farm_names()
        self._keys = derive_keys(seed, farms)
        self._record, self.weather_generator = record, WeatherGenerator(settings, self._keys, record)
        coordinates = self.weather_generator.sites[["latitude", "longitude"]].tolist()
        self.catalog: dict[str, list[Sensor]] = {
            farm: [mount.to_sensor(tick_s, latitude, longitude, settings.timezone) for mount in self._mounts]
            for farm, (latitude, longitude) in zip(farms, coordinates, strict=True)
        }

    def iter_chunks(
        self, tick_count: int, faults: Sequence[Fault] = (), readings_per_batch: int = READINGS_PER_BATCH
    ) -> Iterator[TickChunk]:
        instruments = make_instruments(self._mounts, self._keys)
        farm_indices = {farm: index for index, farm in enumerate(self.catalog)}
        targets = [(fault, farm_indices[fault.farm], self.catalog[fault.farm].index(fault.sensor)) for fault in faults]
        exposure_faults = [target for target in targets if target[0].kind in (*SITING_KINDS, "sun_heated")]
        injections = [
            (Injection(fault, self._seed), farm, index)
            for fault, farm, index in targets
            if fault.kind in (*FAULT_KINDS, *SIGNAL_KINDS)
        ]
        stuck_floats = [
            StuckFloat(farm, fault.start_s, fault.end_s, float(fault.kind == "float_open"))
            for fault, farm, _ in targets
            if fault.kind in FLOAT_KINDS
        ]
        dry_lines = [
            DryLine(farm, self._mounts[index].source_index, fault.start_s, fault.end_s)
            for fault, farm, index in targets
            if fault.kind == "no_flow"
        ]
        world = World(self._settings, self._keys, self._start_s, self._tick_s, self._record, stuck_floats, dry_lines)
        totals = {
            index: np.full(len(self._keys), INITIAL_TOTAL_MM)
            for index, mount in enumerate(self._mounts)
            if mount.cumulative
        }
        ticks_per_batch = min(max(readings_per_batch // instruments.size, 1), tick_count)
        labels = build_labels(self.catalog, ticks_per_batch)
        for start in range(0, tick_count, ticks_per_batch):
            times_s = self._start_s + self._tick_s * np.arange(start, min(start + ticks_per_batch, tick_count))
            times_ms = np.rint(times_s * 1000).astype(np.int64)
            conditions = world.advance(times_s)
            true_values, sensor_c, readings = (np.empty((len(times_s), *instruments.shape)) for _ in range(3))
            for index, mount in enumerate(self._mounts):
                true_values[:, :, index], sensor_c[:, :, index] = mount.get_exposure(conditions)
            fault_codes = np.zeros(readings.shape, np.uint8)
            sensed = true_values.copy() if exposure_faults else true_values
            for fault, farm, index in exposure_faults:
                fault_ticks = slice(*times_s.searchsorted([fault.start_s, fault.end_s]))
                value, temperature_c = get_faulty_exposure(fault, self._mounts, conditions)
                sensed[fault_ticks, farm, index] = value[fault_ticks, farm]
                sensor_c[fault_ticks, farm, index] = temperature_c[fault_ticks, farm]
                fault_codes[fault_ticks, farm, index] = _KINDS.index(fault.kind)
            fill_readings(instruments, times_ms, sensed, sensor_c, readings)
            for index, last_totals in totals.items():
                running_totals = last_totals + readings[:, :, index].cumsum(axis=0)
                readings[:, :, index] = round_to_resolution(running_totals, instruments["resolution"][:, index])
                last_totals[:] = readings[-1, :, index]
            for injection, farm, index in injections:
                if injection.fault.start_s <= times_s[-1] and times_s[0] < injection.fault.end_s:
                    rows = injection.apply(times_s, readings[:, farm, index])
                    fault_codes[rows, farm, index] = _KINDS.index(injection.fault.kind)
            times = pl.Series("time", times_ms.repeat(instruments.size)).cast(TIME)
            timed_labels = labels.head(readings.size).with_columns(times)
            yield TickChunk(timed_labels, true_values.ravel(), readings.ravel(), fault_codes.ravel())
