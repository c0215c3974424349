"""One farm's whole state, detached from the fleet's arrays so that it can be edited and serialized."""

import ast
import json
import math
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import NamedTuple, Protocol, Self

import numpy as np
from cramjam import zstd
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from pydantic import TypeAdapter

from ...pipeline.catalog import MAX_SENSORS_PER_FARM, Sensor, get_sensor_conversion, have_same_encoding
from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import Finding
from ...pipeline.notices import Rule
from ...pipeline.structs import to_dtype
from .counters import CounterState
from .migration import UNUSED, migrate_records

# Version 2 renamed state fields. A 0.2.0 worker would reset them to zero, so it must refuse the state.
STATE_VERSION = 2


class PreviousUnit(NamedTuple):
    """How a sensor's values were converted before it changed unit or left the catalog."""

    until_s: float  # the farm's clock at the change
    scale: float  # 0 if there was no change. NaN for a counter, whose late totals are dropped
    zero: float


class History(Protocol):
    """The engine's own state for one sensor."""

    newest_s: float
    replaced_s: float
    previous_unit: PreviousUnit
    counter: CounterState


HISTORY = to_dtype(History)
NO_HISTORY = np.zeros((), HISTORY)
NO_HISTORY["newest_s"] = NO_HISTORY["replaced_s"] = -math.inf

_PREFIX = struct.Struct("<HIII")  # the version, and the lengths of the three texts that come before the arrays
_SETUP = TypeAdapter(tuple[list[Sensor | None], tuple[Rule, ...]])


@dataclass
class DetectorState:
    """One detector's state on one farm."""

    positions: list[int]  # of the sensors that it watches
    states: np.ndarray  # a record for each of those
    farm_state: np.ndarray  # one record


@dataclass
class FarmState:
    run: str
    farm: str
    sensors: list[Sensor | None] = field(default_factory=list)  # by position; None where one was removed
    rules: tuple[Rule, ...] = ()
    clock_s: float = -math.inf  # the newest instant in any of its observations
    history: np.ndarray = field(default_factory=lambda: np.zeros(0, HISTORY))  # by position
    detector_states: dict[str, DetectorState] = field(default_factory=dict)  # by detector
    open_findings: dict[tuple[str, str], Finding] = field(default_factory=dict)  # by sensor and check
    removed_sensors: dict[str, PreviousUnit] = field(default_factory=dict)  # by name, oldest first

    def find_position(self, name: str) -> int | None:
        return next((index for index, sensor in enumerate(self.sensors) if sensor and sensor.name == name), None)

    def reset_sensor_states(self, positions: Collection[int], time_s: float) -> None:
        """Zero the sensors' state in every detector, and record `time_s` so that their peers can discard theirs."""
        if not (indices := list(positions)):
            return
        self.history["replaced_s"][indices], self.history["counter"][indices] = time_s, NO_HISTORY["counter"]
        for state in self.detector_states.values():
            state.states[np.isin(state.positions, indices)] = np.zeros((), state.states.dtype)

    def set_sensors(self, sensors: Sequence[Sensor]) -> set[str]:
        """Replace the catalog. Return the names of the sensors that were removed, or changed their encoding."""
        requested = {sensor.name: sensor for sensor in sensors}
        if len(requested) > MAX_SENSORS_PER_FARM:
            raise HeadlandError(f"farm {self.farm!r} would have more than {MAX_SENSORS_PER_FARM:,} sensors")
        dropped = {}
        for position, old in enumerate(self.sensors):
            if old and (new := requested.get(old.name)) and have_same_encoding(old, new):
                self.sensors[position] = requested.pop(old.name)
            elif old:
                dropped[position] = old.name
                self._remove_sensor(position, old)
        self.reset_sensor_states(dropped, self.clock_s)
        # By name, so that the order of a catalog's rows changes no result.
        added = [requested[name] for name in sorted(requested, reverse=True)]
        self.sensors = [sensor or (added.pop() if added else None) for sensor in self.sensors]
        self.sensors += reversed(added)
        self.history = np.concatenate([self.history, np.full(len(added), NO_HISTORY)], dtype=HISTORY)
        for position, sensor in enumerate(self.sensors if self.removed_sensors else ()):
            if sensor and sensor.name in self.removed_sensors:
                self.history["previous_unit"][position] = self.removed_sensors.pop(sensor.name)
        self.removed_sensors = dict(list(self.removed_sensors.items())[-MAX_SENSORS_PER_FARM:])
        return set(dropped.values())

    def _remove_sensor(self, position: int, sensor: Sensor) -> None:
        """Keep the unit of the sensor's stored readings, so that a repeated message cannot overwrite them."""
        previous = PreviousUnit(*self.history["previous_unit"][position].tolist())
        if self.history["newest_s"][position] > -math.inf:
            scale, zero = get_sensor_conversion(sensor)
            previous = PreviousUnit(self.clock_s, math.nan if sensor.cumulative else scale, zero)
        if previous.scale != 0:
            self.removed_sensors[sensor.name] = previous
        self.sensors[position], self.history[position] = None, NO_HISTORY

    def rebase_onto(self, other: FarmState) -> None:
        """Take the catalog and rules of `other`, and keep this state's values for the sensors that both have."""
        requested = {sensor.name: sensor for sensor in other.sensors if sensor}
        for position, sensor in enumerate(self.sensors):
            # State is in standard units, so it is valid whatever unit either catalog gives.
            if sensor and sensor.name in requested and requested[sensor.name].quantity is sensor.quantity:
                self.sensors[position] = requested[sensor.name]
        dropped = self.set_sensors(list(requested.values()))
        self.open_findings = {key: value for key, value in self.open_findings.items() if key[0] not in dropped}
        self.rules, self.clock_s = other.rules, max(self.clock_s, other.clock_s)
        self.removed_sensors = other.removed_sensors
        other_positions = {sensor.name: position for position, sensor in enumerate(other.sensors) if sensor}
        for position, sensor in enumerate(self.sensors):
            if sensor:
                history, other_history = self.history[position], other.history[other_positions[sensor.name]]
                # Readings that `other` has already stored must still count as duplicates.
                history["newest_s"] = max(history["newest_s"], other_history["newest_s"])
                history["previous_unit"], history["counter"] = other_history["previous_unit"], other_history["counter"]

    def to_bytes(self) -> bytes:
        parts = (part for state in self.detector_states.values() for part in (state.states, state.farm_state))
        arrays = [self.history, *parts]
        header = {
            "run": self.run,
            "farm": self.farm,
            "clock_s": self.clock_s,
            "open_findings": [finding.to_dict() for finding in self.open_findings.values()],
            "positions": {name: state.positions for name, state in self.detector_states.items()},
            "removed_sensors": self.removed_sensors,
            "lengths": [len(array) for array in arrays],
        }
        setup = _SETUP.dump_json((self.sensors, self.rules), exclude_none=True)
        texts = json.dumps(header).encode(), setup, _serialize_dtypes(tuple(array.dtype for array in arrays))
        body = b"".join([*texts, *(array.tobytes() for array in arrays)])
        return _PREFIX.pack(STATE_VERSION, *map(len, texts)) + bytes(zstd.compress(body, level=1))

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        version, *lengths = _PREFIX.unpack_from(saved)
        if version > STATE_VERSION:
            raise HeadlandError(f"saved state has version {version}, but this Headland reads {STATE_VERSION}: upgrade")
        body = bytes(zstd.decompress(saved[_PREFIX.size :]))
        setup_start, dtypes_start, offset = accumulate(lengths)
        header = json.loads(body[:setup_start])
        sensors, rules = _SETUP.validate_json(body[setup_start:dtypes_start])
        arrays = []
        for dtype, length in zip(_parse_dtypes(body[dtypes_start:offset]), header["lengths"], strict=True):
            arrays.append(copy_records(np.frombuffer(body, dtype, length, offset)))
            offset += arrays[-1].nbytes
        parts = zip(header["positions"].items(), arrays[1::2], arrays[2::2], strict=True)
        states = {name: DetectorState(positions, *records) for (name, positions), *records in parts}
        findings = map(Finding.from_dict, header["open_findings"])
        open_findings = {(finding.sensor, finding.check): finding for finding in findings}
        history = migrate_records(arrays[0], HISTORY, {"newest_quality": UNUSED}, "sensor history")
        removed = {name: PreviousUnit(*fields) for name, fields in header.get("removed_sensors", {}).items()}
        setup = header["run"], header["farm"], sensors, rules
        return cls(*setup, header["clock_s"], history, states, open_findings, removed)


def copy_records(records: np.ndarray) -> np.ndarray:
    """Copy as raw bytes: `ndarray.copy` goes field by field, and is a hundred times slower."""
    return np.frombuffer(bytearray(records.tobytes()), records.dtype)


@cache
def _serialize_dtypes(dtypes: tuple[np.dtype, ...]) -> bytes:
    return repr([dtype_to_descr(dtype) for dtype in dtypes]).encode()


@cache
def _parse_dtypes(text: bytes) -> list[np.dtype]:
    return [descr_to_dtype(descr) for descr in ast.literal_eval(text.decode())]
