"""Converts the events that kernels emit into findings, revisions and output rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ...pipeline.kernels import kernel
from ...pipeline.model.records import SERIES, TIME, Finding, Quality, Revision
from ...pipeline.model.times import to_datetime
from ...pipeline.structs import Records
from ..api import CLOSE, EXTRA, LOOK_BACK_S, OPEN, REFRESH, RESOLVE, REVISE, ROW, Alarm, Detector, Event, Message, Watch
from .batteries import BatteryLog
from .descriptions import DeferredRefreshes, Description, describe_finding
from .fleet import DetectorArrays, FarmEntry
from .intake import AcceptedRows

_TAINTS = (Quality.SUSPECT, Quality.BAD)


@kernel
def taint_readings(
    accepted: AcceptedRows, watches: Records[Watch], events: Records[Event], taint_table: np.ndarray, first_reason: int
) -> None:
    """Apply `Check.taints` to each reading that was taken while a finding was open."""
    next_event = 0
    for message in accepted.messages:
        while next_event < len(events) and events[next_event].message == message.number:
            event = events[next_event]
            if event.action == OPEN:
                watches[event.slot].taint_mask |= 1 << event.check
            elif event.action == CLOSE or event.action == RESOLVE:
                watches[event.slot].taint_mask &= ~(1 << event.check)
            next_event += 1
        for row in range(message.first_row, message.end_row):
            mask = watches[accepted.slots[row]].taint_mask
            if mask and taint_table[mask, 0] > accepted.qualities[row]:
                accepted.qualities[row] = taint_table[mask, 0]
                accepted.reasons[row] = first_reason + taint_table[mask, 1]


def build_taint_table(detector: Detector) -> np.ndarray:
    """Return, for each mask of open findings, the worst quality that they impose and the first check to impose it."""
    taints = np.array([check.taints if check.taints in _TAINTS else 0 for check in detector.checks])
    imposed = taints * (np.arange(1 << len(taints))[:, None] >> np.arange(len(taints)) & 1)
    return np.column_stack([imposed.max(axis=1), imposed.argmax(axis=1)]).astype(np.uint8)


def mark_closed(finding: Finding, time_s: float) -> Finding:
    """Return `finding` closed at `time_s`, or at its opening if a backlog made `time_s` earlier."""
    return replace(finding, closed=to_datetime(max(time_s, finding.opened.timestamp())))


def read_events(
    arrays: DetectorArrays,
    events: Records[Event],
    messages: Records[Message],
    entries: Sequence[FarmEntry],
    deferred: DeferredRefreshes,
    batteries: BatteryLog,
    is_final_only: bool,
) -> Iterator[tuple[int, Finding | Revision]]:
    """Yield each change with its message's number, and update the `open_findings` of `entries`. Refreshes go to
    `deferred`. With `is_final_only`, a finding is described once, in its last state in the batch.
    """
    detector, tunings, state_indices = arrays.detector, arrays.tunings.array, arrays.watches.array["place"]
    all_figures, actions = events["figures"], events["action"]
    indices = np.flatnonzero((actions != ROW) & (actions != EXTRA))
    is_superseded = _find_superseded(events["slot"][indices], events["check"][indices], actions[indices])
    is_superseded &= is_final_only | (actions[indices] == REFRESH)
    is_kept = ~is_superseded | (actions[indices] == OPEN)
    indices, is_superseded = indices[is_kept], is_superseded[is_kept]
    boundaries = np.append(np.flatnonzero(actions != EXTRA), len(actions))
    ends = boundaries[boundaries.searchsorted(indices, "right")]  # of each event's EXTRA events
    columns = [indices, ends, is_superseded]
    columns += [events[name][indices] for name in ("since_s", "figures", "message", "slot", "action", "check")]
    columns += [messages[name][events["message"][indices]] for name in ("time_s", "farm")]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for index, end, skips_description, since_s, figures, number, slot, action, check_index, time_s, farm in rows:
        entry, check = entries[farm], detector.checks[check_index]
        sensor = entry.sensors[slot - entry.slots.start]
        series, key = (entry.run, entry.farm, sensor.name), (sensor.name, check.name)
        since_s = since_s if since_s < time_s else time_s  # also replaces NaN
        first_s = max(since_s, time_s - LOOK_BACK_S)
        if action == CLOSE:
            deferred.update_open_findings(entry)
            yield number, mark_closed(entry.open_findings.pop(key), time_s)
            continue
        if action == REVISE:
            last, reason = to_datetime(min(figures[0], time_s)), detector.list_reasons()[int(figures[2])]
            yield number, Revision(*series, to_datetime(first_s), last, Quality(int(figures[1])), reason)
            continue
        opened = to_datetime(time_s) if action == OPEN else entry.open_findings[key].opened
        if skips_description:
            entry.open_findings[key] = Finding(*series, check.name, check.severity, opened, None, "", {})
        else:
            extra_figures = tuple(all_figures[index + 1 : end].ravel().tolist()) if end > index + 1 else ()
            details = tuple(figures), extra_figures, tunings[state_indices[slot]], action == RESOLVE
            alarm = Alarm(check.name, sensor, entry.sensors, time_s, since_s, *details)
            description = Description(detector, check, alarm, batteries.find_failing_battery(entry, alarm, number))
            deferred.discard_refresh(entry, key)
            if action == REFRESH:
                deferred.put_refresh(entry, key, description)
                continue
            entry.open_findings[key] = finding = describe_finding(entry, description, opened)
            if finding.closed:
                del entry.open_findings[key]
            yield number, finding
        if action == OPEN and check.taints in _TAINTS and since_s < time_s:
            yield number, Revision(*series, to_datetime(first_s), opened, check.taints, check.name)


def _find_superseded(slots: np.ndarray, checks: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Return a mask of the events whose finding's next event replaces their description."""
    is_superseded = np.zeros(len(actions), np.bool_)
    if (is_update := (actions > OPEN) & (actions <= RESOLVE)).any():
        keys = np.where(actions == REVISE, -1, slots.astype(np.int64) << 8 | checks)
        order = np.argsort(keys, kind="stable")
        is_superseded[order[:-1]] = (keys[order[:-1]] == keys[order[1:]]) & is_update[order[1:]]
    return is_superseded


def read_output_rows(
    schema: pl.Schema, events: Records[Event], messages: Records[Message], entries: Sequence[FarmEntry]
) -> pl.DataFrame:
    """Convert `events`, which are all of `emit_row`, to a table with `schema`."""
    slots, first_events, codes = np.unique(events["slot"], return_index=True, return_inverse=True)
    farms = zip((entries[farm] for farm in messages["farm"][events["message"][first_events]]), slots, strict=True)
    series = [(entry.run, entry.farm, entry.sensors[slot - entry.slots.start].name) for entry, slot in farms]
    columns = [pl.Series(names)[codes] for names in zip(*series, strict=True)]
    numbers = messages["time_s"][events["message"]], *events["figures"].T
    for values, dtype in zip(numbers, schema.dtypes()[len(SERIES) :], strict=False):
        column = pl.Series(np.rint(values * 1000) if dtype == TIME else values, nan_to_null=True)
        columns.append(column.cast(dtype, strict=False))
    return pl.DataFrame(dict(zip(schema, columns, strict=True)))
