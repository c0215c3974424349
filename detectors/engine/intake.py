"""Converts a table of observations into the arrays of a `Batch`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ...pipeline.factorize import factorize_rows
from ...pipeline.kernels import kernel
from ...pipeline.model.records import COUNTER, Quality, Revision, find_message_starts
from ...pipeline.model.times import to_datetime
from ...pipeline.refusals import Refusals
from ...pipeline.structs import Records
from ..api import MESSAGE, NO_REASON, REASONS, UNCHECKED_REASON, FarmSlots, Message, SensorInfo
from .counters import convert_total, select_counter
from .farm_state import History
from .fleet import Fleet, Intake, NameEntry, hash_names
from .stated_units import StatedUnits, resolve_stated_units

# The disposition of a row that detectors do not see. That of any other row is its index in `AcceptedRows`.
DROPPED = -1  # a gap, a refused reading, a counter's first or late total, or a duplicate of the sensor's newest reading
UNKNOWN = -2  # its sensor is not in the catalog
LATE = -3  # older than its sensor's newest reading
BEFORE_UNIT_CHANGE = -4  # late, and in a unit that cannot be known for certain
_ACCEPTED, _UNCONFIRMED = 0, 1  # until `_group_rows` assigns the index

_COUNTER_CODE = REASONS.index(COUNTER)
_RETRACTION = np.dtype([("row", "i8"), ("time_s", "f8")])  # a counter's total, and the time of the glitch before it


class InputRows(NamedTuple):
    """The input table's columns, and the slot and disposition of each row."""

    messages: np.ndarray
    times_ms: np.ndarray
    name_hashes: np.ndarray
    values: np.ndarray  # converted in place to the standard unit
    farms: np.ndarray  # by message: the farm's index, or -1
    slots: np.ndarray  # -1 for a gap or an unknown sensor
    dispositions: np.ndarray


class AcceptedRows(NamedTuple):
    """The first five fields of a `Batch`."""

    messages: Records[Message]
    slots: np.ndarray
    values: np.ndarray
    qualities: np.ndarray
    reasons: np.ndarray


class PreparedBatch(NamedTuple):
    rows: InputRows
    accepted: AcceptedRows
    revisions: list[Revision]  # of amounts that came from a counter's glitch
    refusals: Refusals


class _FleetArrays(NamedTuple):
    clocks_s: np.ndarray
    sensors: Records[SensorInfo]
    intakes: Records[Intake]
    histories: Records[History]


def allocate_accepted_rows(messages: Records[Message], row_count: int) -> AcceptedRows:
    return AcceptedRows(messages, *(np.empty(row_count, dtype) for dtype in ("i4", "f8", "u1", "u2")))


def prepare_batch(observations: pl.DataFrame, fleet: Fleet) -> PreparedBatch:
    count = observations.height
    first_rows = find_message_starts(observations)
    keys, codes = factorize_rows(pl.DataFrame([observations["run"][first_rows], observations["farm"][first_rows]]))
    farms = np.array([entry.index if (entry := fleet.entries.get(key)) else -1 for key in keys], np.int32)
    rows = InputRows(
        _make_read_only(observations["message"].to_numpy()),
        _make_read_only(observations["time"].to_physical().to_numpy()),
        _make_read_only(hash_names(observations["sensor"])),
        observations["value"].to_numpy(writable=True),
        farms[codes],
        np.empty(count, np.int32),
        np.empty(count, np.int32),
    )
    _assign_slots(rows, fleet.farms.array, fleet.update_name_index().array)
    stated_units, refusals = resolve_stated_units(observations, rows.slots, fleet)
    arrays = _FleetArrays(*(pool.array for pool in (fleet.clocks_s, fleet.sensors, fleet.intakes, fleet.histories)))
    retractions = np.empty(count, _RETRACTION)  # untouched pages cost no memory
    retractions = retractions[: _convert_rows(rows, stated_units, arrays, retractions)]
    buffers = allocate_accepted_rows(np.empty(len(first_rows), MESSAGE), count)
    message_count, row_count = _group_rows(rows, arrays, buffers)
    accepted = AcceptedRows(buffers.messages[:message_count], *(column[:row_count] for column in buffers[1:]))
    revisions = [_build_retraction(observations, row, time_s) for row, time_s in retractions.tolist()]
    return PreparedBatch(rows, accepted, revisions, refusals)


def _build_retraction(observations: pl.DataFrame, row: int, time_s: float) -> Revision:
    reading, time = observations.row(row, named=True), to_datetime(time_s)
    return Revision(reading["run"], reading["farm"], reading["sensor"], time, time, Quality.BAD, COUNTER)


def _make_read_only(array: np.ndarray) -> np.ndarray:
    """polars returns either a read-only view or a writable copy, and numba would compile once for each type."""
    array.flags.writeable = False
    return array


@kernel
def _find_slot(name_index: Records[NameEntry], farm: FarmSlots, name_hash: int) -> int:
    """Return the slot of the farm's sensor with `name_hash`, or -1, by branchless binary search."""
    low, count = np.int64(farm.first_slot), farm.end_slot - farm.first_slot
    while count > 1:
        half = count >> 1
        low += half * (name_index[np.uint64(low + half)].name_hash <= name_hash)
        count -= half
    return name_index[low].slot if count and name_index[low].name_hash == name_hash else -1


@kernel
def _assign_slots(rows: InputRows, farms: Records[FarmSlots], name_index: Records[NameEntry]) -> None:
    message = 0
    for row in range(len(rows.messages)):
        message += row > 0 and rows.messages[row] != rows.messages[row - 1]
        farm, is_gap = rows.farms[message], not np.isfinite(rows.values[row])
        rows.slots[row] = -1 if is_gap or farm < 0 else _find_slot(name_index, farms[farm], rows.name_hashes[row])
        rows.dispositions[row] = DROPPED if is_gap else UNKNOWN


@kernel
def _round_value(value: float) -> float:
    """Round, so that 28.1 % becomes 0.281 and not 0.28100000000000003."""
    return np.rint(value * 1e9) / 1e9 if abs(value) < 1e6 else value


@kernel
def _convert_rows(rows: InputRows, stated: StatedUnits, fleet: _FleetArrays, retractions: np.ndarray) -> int:
    """Convert each known sensor's value and set its disposition. Return the number of `retractions`."""
    retraction_count = 0
    for row in range(len(rows.slots)):
        slot = rows.slots[row]
        if slot < 0:
            continue
        intake, history, time_s = fleet.intakes[slot], fleet.histories[slot], rows.times_ms[row] / 1000
        scale, zero, is_total, counter_id = intake.scale, intake.zero, intake.is_cumulative, 0
        disposition = _ACCEPTED if time_s > history.newest_s else LATE if time_s < history.newest_s else DROPPED
        if history.previous_unit.scale != 0 and time_s <= history.previous_unit.until_s:
            scale, zero, is_total = history.previous_unit.scale, history.previous_unit.zero, False
            disposition = BEFORE_UNIT_CHANGE
        if len(stated.codes):
            override = stated.overrides[stated.codes[row]]
            is_total = is_total if override.cumulative < 0 else override.cumulative > 0
            counter_id = override.counter_id
            if override.scale != 0:
                scale, zero = override.scale, override.zero
                disposition = LATE if disposition == BEFORE_UNIT_CHANGE else disposition
        value = rows.values[row] if scale == 1 and zero == 0 else _round_value((rows.values[row] - zero) * scale)
        is_counted = is_total and intake.is_cumulative and disposition == LATE  # a later amount already includes it
        is_dropped = not np.isfinite(value) or disposition == DROPPED or is_counted
        if is_dropped or (is_total and not select_counter(history.counter, time_s, counter_id)):
            rows.dispositions[row] = DROPPED
            continue
        if disposition == _ACCEPTED:
            history.newest_s = time_s
            history.counter.has_total &= is_total  # or the next total would count this amount again
        if is_total:
            last_s = history.counter.time_s
            value, is_suspect, is_retracted = convert_total(
                history.counter, time_s, value, fleet.sensors[slot].resolution
            )
            if is_retracted:
                retractions[retraction_count].row, retractions[retraction_count].time_s = row, last_s
                retraction_count += 1
            value = _round_value(value)
            if not np.isfinite(value):
                disposition = DROPPED
            elif is_suspect and disposition == _ACCEPTED:
                disposition = _UNCONFIRMED
        rows.values[row], rows.dispositions[row] = value, disposition
    return retraction_count


@kernel
def _group_rows(rows: InputRows, fleet: _FleetArrays, accepted: AcceptedRows) -> tuple[int, int]:
    """Copy the accepted rows to `accepted`. Return the numbers of messages and rows in it."""
    row = input_message = message_count = row_count = 0
    while row < len(rows.messages):
        farm, number = rows.farms[input_message], rows.messages[row]
        input_message += 1
        time_s = rows.times_ms[row] / 1000
        first_row, min_slot, max_slot = row_count, len(fleet.intakes), -1
        while row < len(rows.messages) and rows.messages[row] == number:
            if rows.dispositions[row] >= _ACCEPTED:
                slot = rows.slots[row]
                fleet.intakes[slot].pending_row = row
                min_slot, max_slot = min(min_slot, slot), max(max_slot, slot)
            row += 1
        # In order of slot, so that the order within a message changes no result.
        for slot in range(min_slot, max_slot + 1):
            intake = fleet.intakes[slot]
            if intake.pending_row >= 0:
                if rows.dispositions[intake.pending_row] == _UNCONFIRMED:
                    quality, reason = Quality.SUSPECT.value, _COUNTER_CODE
                elif intake.is_graded:
                    quality, reason = Quality.GOOD.value, NO_REASON
                else:
                    quality, reason = Quality.UNASSESSED.value, UNCHECKED_REASON
                rows.dispositions[intake.pending_row] = row_count
                accepted.slots[row_count], accepted.values[row_count] = slot, rows.values[intake.pending_row]
                accepted.qualities[row_count], accepted.reasons[row_count] = quality, reason
                intake.pending_row = -1
                row_count += 1
        if row_count > first_row:
            message = accepted.messages[message_count]
            message.time_s, message.number, message.farm = time_s, message_count, farm
            message.first_row, message.end_row = first_row, row_count
            message_count += 1
            fleet.clocks_s[farm] = max(fleet.clocks_s[farm], time_s)
    return message_count, row_count
