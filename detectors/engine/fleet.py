"""Many farms' states, concatenated in record arrays so that one kernel call serves them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from ...pipeline.catalog import Calibration, Sensor, deduplicate_value, get_sensor_conversion
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FarmKey, Finding
from ...pipeline.model.units import get_conversion
from ...pipeline.notices import Rule
from ...pipeline.structs import Int32, UInt64, to_dtype
from ..api import FARM, SENSOR, WATCH, Detector
from ..registry import list_check_names, resolve_rules
from ..sensor_index import SensorIndex
from .farm_state import HISTORY, DetectorState, FarmState, PreviousUnit, copy_records
from .migration import migrate_records
from .pool import Pool

_REMOVED = Sensor("(removed)", Quantity.OTHER, "")
_FARM_WEIGHT, _MIN_STALE_WEIGHT = 10, 200  # in slots


class Intake(Protocol):
    """A sensor's unit conversion, and scratch space for ordering a message's rows."""

    scale: float
    zero: float
    is_graded: bool
    is_cumulative: bool
    unit_code: Int32  # see `Fleet.unit_codes`
    pending_row: Int32  # -1 between messages


class NameEntry(Protocol):
    """An entry of the name index, which is sorted by hash within each farm."""

    name_hash: UInt64
    slot: Int32


NAME_ENTRY = to_dtype(NameEntry)


@dataclass
class FarmEntry:
    """A farm's offsets into the arrays, and the part of its state that is not in them."""

    run: str
    farm: str
    index: int
    slots: slice
    state_ranges: list[tuple[int, tuple[int, ...]]]  # by detector: its first state index, and the watched positions
    catalog: list[Sensor | None]  # as in `FarmState.sensors`
    sensors: list[Sensor]  # as detectors see them
    rules: tuple[Rule, ...]
    open_findings: dict[tuple[str, str], Finding]
    removed_sensors: dict[str, PreviousUnit]


class _WatchPlan(NamedTuple):
    """The sensors that one detector watches on one farm."""

    positions: list[int]
    enabled_masks: list[int]
    tunings: list[tuple[Any, ...]]


class DetectorArrays:
    """One detector's arrays, as `Batch` describes them."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.watches, self.tunings = Pool(WATCH), Pool(detector.tuning)
        self.states, self.farm_states = Pool(detector.state), Pool(detector.farm_state)

    def append_farm(self, plan: _WatchPlan, state: FarmState, entry: FarmEntry) -> None:
        """Also copy to `entry` the open findings whose check is still enabled."""
        watches = [(-1, 0, 0, 0)] * len(entry.sensors)
        check_names = list_check_names(self.detector) if state.open_findings else ()
        watched = zip(plan.positions, plan.enabled_masks, strict=True)
        for state_index, (position, enabled_mask) in enumerate(watched, len(self.states.array)):
            open_mask = 0
            for bit, check in enumerate(check_names):
                key = entry.sensors[position].name, check
                if enabled_mask >> bit & 1 and key in state.open_findings:
                    open_mask |= 1 << bit
                    entry.open_findings[key] = state.open_findings[key]
            watches[position] = state_index, enabled_mask, open_mask, open_mask
        self.watches.extend(watches)
        self.tunings.extend(plan.tunings)
        self._append_states(plan.positions, state.detector_states.get(self.detector.name))

    def _append_states(self, positions: list[int], saved: DetectorState | None) -> None:
        """Append the saved state of the sensors at `positions`, and zeros for those that have none."""
        detector, size = self.detector, self.detector.state.itemsize
        saved = saved or DetectorState([], np.zeros(0, detector.state), np.zeros(1, detector.farm_state))
        data = migrate_records(saved.states, detector.state, detector.renamed_fields, detector.name).tobytes()
        by_position = {position: data[size * n : size * (n + 1)] for n, position in enumerate(saved.positions)}
        states = b"".join(by_position.get(position) or bytes(size) for position in positions)
        farm_state = migrate_records(saved.farm_state, detector.farm_state, detector.renamed_fields, detector.name)
        self.states.extend(np.frombuffer(states, detector.state))
        self.farm_states.extend(farm_state)


class Fleet:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.entries: dict[FarmKey, FarmEntry] = {}
        self.entries_by_index: list[FarmEntry] = []  # includes stale entries until `compact_arrays`
        self.farms, self.clocks_s = Pool(FARM), Pool(np.float64)
        self.sensors, self.histories = Pool(SENSOR), Pool(HISTORY)
        self.intakes, self._name_index = Pool(to_dtype(Intake)), Pool(NAME_ENTRY)
        self.unit_codes: dict[tuple[Quantity, str, Calibration], int] = {}  # numbers each distinct catalog encoding
        self._indexed_farm_count = self._stale_slot_count = 0
        self.detector_arrays = [DetectorArrays(detector) for detector in detectors]

    def load_farm(self, state: FarmState) -> list[Finding]:
        """Append a farm, superseding its earlier entry. Return the open findings whose check is gone or disabled."""
        sensors = SensorIndex(_fill_farm_location(state.sensors))
        rules = [[rule for rule in state.rules if rule.covers(state.farm, sensor)] for sensor in sensors]
        # Planned before any array grows, so that a rejected setting changes nothing.
        plans = {arrays: _plan_watches(arrays.detector, sensors, rules) for arrays in self.detector_arrays}
        slots = slice(len(self.sensors.array), len(self.sensors.array) + len(sensors))
        index = len(self.entries_by_index)
        setup = state.sensors, list(sensors), state.rules
        entry = FarmEntry(state.run, state.farm, index, slots, [], *setup, {}, state.removed_sensors)
        graded = set()
        for arrays, plan in plans.items():
            entry.state_ranges.append((len(arrays.states.array), deduplicate_value(tuple(plan.positions))))
            arrays.append_farm(plan, state, entry)
            graded.update(compress(plan.positions, plan.enabled_masks) if arrays.detector.grades else ())
        self.farms.extend([(slots.start, slots.stop)])
        self.clocks_s.extend([state.clock_s])
        self.histories.extend(state.history)
        self.sensors.extend(_build_sensor_records(sensors, state.history["replaced_s"]))
        self.intakes.extend([self._build_intake(sensor, position in graded) for position, sensor in enumerate(sensors)])
        self.drop_farm((state.run, state.farm))
        self.entries[state.run, state.farm] = entry
        self.entries_by_index.append(entry)
        return [finding for key, finding in state.open_findings.items() if key not in entry.open_findings]

    def drop_farm(self, farm: FarmKey) -> None:
        """Make the farm's entry, if any, stale."""
        if entry := self.entries.pop(farm, None):
            self._stale_slot_count += len(entry.sensors)

    def _build_intake(self, sensor: Sensor, is_graded: bool) -> tuple[Any, ...]:
        unit_code = self.unit_codes.setdefault((sensor.quantity, sensor.unit, sensor.calibration), len(self.unit_codes))
        return *get_sensor_conversion(sensor), is_graded, sensor.cumulative, unit_code, -1

    def update_name_index(self) -> Pool:
        """Index the farms that were loaded since the last call, in one pass, and return the index."""
        if added := self.entries_by_index[self._indexed_farm_count :]:
            hashes = hash_names(pl.Series([sensor.name for farm in added for sensor in farm.sensors], dtype=pl.String))
            farms = np.repeat(np.arange(len(added)), [len(farm.sensors) for farm in added])
            order, records = np.lexsort((hashes, farms)), np.empty(len(hashes), NAME_ENTRY)
            records["name_hash"], records["slot"] = hashes[order], added[0].slots.start + order
            self._name_index.extend(records)
            self._indexed_farm_count = len(self.entries_by_index)
        return self._name_index

    def copy_state(self, entry: FarmEntry) -> FarmState:
        detector_states = {
            arrays.detector.name: DetectorState(
                list(positions),
                copy_records(arrays.states.array[first : first + len(positions)]),
                copy_records(arrays.farm_states.array[entry.index : entry.index + 1]),
            )
            for arrays, (first, positions) in zip(self.detector_arrays, entry.state_ranges, strict=True)
        }
        clock_s, history = float(self.clocks_s.array[entry.index]), copy_records(self.histories.array[entry.slots])
        setup = entry.run, entry.farm, list(entry.catalog), entry.rules
        return FarmState(
            *setup, clock_s, history, detector_states, dict(entry.open_findings), dict(entry.removed_sensors)
        )

    def compact_arrays(self) -> Fleet:
        """Return a copy without the stale entries if they outweigh the current ones, and otherwise `self`.

        The weight is that of copying, so the amortized cost of a load is linear in that farm's own size.
        """
        stale_weight = self._stale_slot_count + _FARM_WEIGHT * (len(self.entries_by_index) - len(self.entries))
        total_weight = len(self.sensors.array) + _FARM_WEIGHT * len(self.entries_by_index)
        if 2 * stale_weight <= total_weight + _MIN_STALE_WEIGHT:
            return self
        compacted = Fleet([arrays.detector for arrays in self.detector_arrays])
        for entry in self.entries.values():
            compacted.load_farm(self.copy_state(entry))
        return compacted


def hash_names(names: pl.Series) -> np.ndarray:
    """Hash names for use in kernels. The hashes are valid only in this process, and are never saved."""
    return names.hash().to_numpy()


def _fill_farm_location(catalog: Sequence[Sensor | None]) -> list[Sensor]:
    """Give every sensor the farm's coordinates and time zone, which a catalog often has on one row only."""
    sensors = [sensor or _REMOVED for sensor in catalog]
    for name in ("latitude", "longitude", "timezone"):
        values = [value for sensor in sensors if (value := getattr(sensor, name)) is not None]
        for position, sensor in enumerate(sensors):
            if values and sensor is not _REMOVED and getattr(sensor, name) is None:
                sensors[position] = replace(sensor, **{name: values[0]})
    return sensors


def _plan_watches(detector: Detector, sensors: SensorIndex, rules: list[list[Rule]]) -> _WatchPlan:
    plan = _WatchPlan([], [], [])
    for position, sensor in enumerate(sensors):
        if sensor.quantity in detector.quantities and sensor is not _REMOVED:
            is_reference = sensor.quantity in detector.witnesses
            enabled_mask, settings = resolve_rules(detector, rules[position])
            if enabled_mask or is_reference:
                plan.positions.append(position)
                plan.enabled_masks.append(0 if is_reference else enabled_mask)
                plan.tunings.append(detector.tune(sensor, settings, sensors))
    return plan


def _build_sensor_records(sensors: Sequence[Sensor], replaced_s: np.ndarray) -> list[tuple[Any, ...]]:
    """Return the fields of each sensor's `SensorInfo`."""
    feature_names = sorted({sensor.feature for sensor in sensors if sensor.feature})
    features = {name: number for number, name in enumerate(feature_names)}
    records = []
    for sensor, replaced in zip(sensors, replaced_s, strict=True):
        resolution = sensor.resolution and sensor.resolution * get_conversion(sensor.quantity, sensor.unit).scale
        optional = sensor.depth_m, resolution, sensor.interval_s, sensor.latitude, sensor.longitude
        numbers = (math.nan if number is None else number for number in optional)
        records.append((*numbers, replaced, features.get(sensor.feature or "", -1), sensor.quantity, sensor.regulated))
    return records
