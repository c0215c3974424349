"""The engine that runs the detectors, in a replay, in a drill and in the worker."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ...pipeline.assessment import Assessment
from ...pipeline.catalog import Sensor, have_same_encoding
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.model.records import ASSESSED, LIVE, FarmKey, Finding, Quality, Revision, build_output_schema
from ...pipeline.model.times import to_datetime
from ...pipeline.notices import (
    AppliedNotice,
    FalseAlarm,
    FarmCatalog,
    FarmDeletion,
    Forecast,
    Notice,
    Primed,
    SensorReplaced,
)
from ..api import EVENT, MESSAGE, ROW, Batch, Detector
from ..per_sensor import SensorDetector
from ..plugins import adapt_detector
from ..registry import list_detectors, validate_rule_sensors, validate_rules
from .batteries import BATTERY_CHECK, BatteryLog
from .descriptions import DeferredRefreshes
from .events import build_taint_table, mark_closed, read_events, read_output_rows, taint_readings
from .false_alarms import build_restorations, dismiss_finding
from .farm_state import NO_HISTORY, FarmState
from .fleet import FarmEntry, Fleet
from .intake import AcceptedRows, allocate_accepted_rows, prepare_batch
from .readings import ReasonTable, build_assessed_readings, list_unknown_sensors

MAX_EVENTS_PER_READING = 12


class Engine:
    """Call `apply` with each farm's catalog, then `assess` with its observations, in batches of any size."""

    def __init__(
        self,
        detectors: Sequence[Detector | SensorDetector] | None = None,
        *,
        is_final_only: bool = False,
        defers_refreshes: bool = False,
    ) -> None:
        """With `is_final_only`, `assess` returns only the last state that each finding has in the batch.

        With `defers_refreshes`, only `flush_refreshes` returns what `refresh_finding` reports.
        """
        self._is_final_only, self._defers_refreshes = is_final_only, defers_refreshes
        self._deferred = DeferredRefreshes()
        self.detectors = list_detectors() if detectors is None else tuple(map(adapt_detector, detectors))
        self.output_schemas = {
            detector.name: build_output_schema(detector.output_columns)
            for detector in self.detectors
            if detector.output_columns
        }
        self._fleet = Fleet(self.detectors)
        self._taint_tables = [build_taint_table(detector) for detector in self.detectors]
        self._reason_table = ReasonTable(self.detectors)
        self._events = np.empty(0, EVENT)

    def assess(self, observations: pl.DataFrame) -> Assessment:
        """Run every detector over a batch with the `OBSERVATIONS` schema, and any of `READING_OPTIONS`.

        If there is a Boolean column `is_excluded`, its rows are `bad` before the first detector, so no check uses them.
        """
        if observations.is_empty():
            return Assessment()
        rows, accepted, retractions, refusals = prepare_batch(observations, self._fleet)
        if "is_excluded" in observations:
            indices = rows.dispositions[observations["is_excluded"].to_numpy()]
            accepted.qualities[indices[indices >= 0]] = Quality.BAD
        findings, revisions, tables = self._run_detectors(accepted)
        unknown = list_unknown_sensors(observations, rows)
        readings = build_assessed_readings(observations, rows, accepted, unknown, self._fleet, self._reason_table)
        return Assessment(readings, findings, retractions + revisions, tables, [], unknown, refusals)

    def advance_clock(self, farms: Iterable[FarmKey], now_s: float) -> Assessment:
        """Scan an empty message at `now_s` for each of `farms`, so that detectors can time out."""
        indices = [entry.index for key in farms if (entry := self._fleet.entries.get(key))]
        messages = np.array([(now_s, number, index, 0, 0) for number, index in enumerate(indices)], MESSAGE)
        return Assessment(ASSESSED.to_frame(), *self._run_detectors(allocate_accepted_rows(messages, 0)))

    def flush_refreshes(self) -> list[Finding]:
        """Return the open findings that were refreshed since the last call."""
        return self._deferred.flush_findings(self._fleet.entries)

    def apply(self, notice: Notice) -> list[Finding]:
        """Apply `notice` and return the findings that it changes. A rejected notice changes nothing."""
        match notice:
            case FarmCatalog():
                return self._apply_catalog(notice)
            case SensorReplaced():
                return self._replace_sensor(notice)
            case FalseAlarm():
                state = self._copy_state(self._get_entry(notice.run, notice.farm))
                return dismiss_finding(state, notice, self.detectors) + self._load_farm(state)
            case Primed():
                return self._prime_farm(notice)
            case FarmDeletion():
                raise HeadlandError("only a worker can apply a deletion notice")
            case Forecast():
                index = self._get_entry(notice.run, notice.farm).index
                for arrays in self._fleet.detector_arrays:
                    arrays.detector.take_forecast(notice, arrays.farm_states.array[index])
                return []

    def list_restorations(self, finding: Finding) -> list[Revision]:
        """Return the revisions for a finding that a `FalseAlarm` notice has just closed."""
        return build_restorations(finding, self.list_open_findings((finding.run, finding.farm)), self.detectors)

    def get_catalog(self, farm: FarmKey) -> FarmCatalog:
        entry = self._get_entry(*farm)
        return FarmCatalog(run=farm[0], farm=farm[1], sensors=tuple(filter(None, entry.catalog)), rules=entry.rules)

    def get_clock_s(self, farm: FarmKey) -> float:
        """Return the time of the farm's newest accepted reading, or -inf if it has no catalog or no reading."""
        entry = self._fleet.entries.get(farm)
        return float(self._fleet.clocks_s.array[entry.index]) if entry else -math.inf

    def list_open_findings(self, farm: FarmKey) -> list[Finding]:
        self._deferred.update_open_findings(entry := self._get_entry(*farm))
        return list(entry.open_findings.values())

    def record_notice(self, notice: Notice) -> AppliedNotice:
        """Return the log entry of a notice that was just applied. A catalog change is logged as the whole catalog."""
        clock_s = self.get_clock_s(key := (notice.run, notice.farm))
        logged = notice if isinstance(notice, SensorReplaced | FalseAlarm | Forecast) else self.get_catalog(key)
        return AppliedNotice(after=to_datetime(clock_s) if np.isfinite(clock_s) else None, notice=logged)

    def save(self, farm: FarmKey) -> bytes | None:
        """Serialize the farm's whole state. Return None if it has no catalog."""
        entry = self._fleet.entries.get(farm)
        return self._copy_state(entry).to_bytes() if entry else None

    def restore(self, saved: bytes) -> list[Finding]:
        """Load a saved farm. Return, closed, the open findings of checks that no longer exist."""
        state = FarmState.from_bytes(saved)
        self._deferred.discard_farm((state.run, state.farm))
        return self._load_farm(state)

    def drop_farms(self, farms: Iterable[FarmKey]) -> None:
        for farm in farms:
            self._fleet.drop_farm(farm)
            self._deferred.discard_farm(farm)
        self._fleet = self._fleet.compact_arrays()

    def _run_detectors(self, accepted: AcceptedRows) -> tuple[list[Finding], list[Revision], dict[str, pl.DataFrame]]:
        fleet = self._fleet
        capacity = MAX_EVENTS_PER_READING * (len(accepted.slots) + len(fleet.sensors.array))
        if len(self._events) < capacity:
            self._events = np.empty(capacity + capacity // 4, EVENT)  # untouched pages cost no memory
        changes, tables, batteries = [], {}, BatteryLog()
        for arrays, taint_table in zip(fleet.detector_arrays, self._taint_tables, strict=True):
            if not len(arrays.states.array):
                continue
            pools = fleet.farms, fleet.sensors, arrays.watches, arrays.tunings, arrays.states, arrays.farm_states
            outputs = self._events, np.zeros(1, np.int64), self._reason_table.first_codes[arrays.detector.name]
            batch = Batch._make([*accepted, *(pool.array for pool in pools), *outputs])
            type(arrays.detector).scan(batch)
            events = self._events[: batch.event_count[0]]
            if taint_table.any():
                taint_readings(accepted, arrays.watches.array, events, taint_table, batch.first_reason)
            if len(events):
                options = self._deferred, batteries, self._is_final_only
                new_changes = list(read_events(arrays, events, accepted.messages, fleet.entries_by_index, *options))
                batteries = BatteryLog(new_changes) if arrays.detector.name == BATTERY_CHECK else batteries
                changes += new_changes
            schema = self.output_schemas.get(arrays.detector.name)
            if schema and len(rows := events[events["action"] == ROW]):
                tables[arrays.detector.name] = read_output_rows(schema, rows, accepted.messages, fleet.entries_by_index)
        changes.sort(key=lambda numbered: numbered[0])
        findings = [change for _, change in changes if isinstance(change, Finding)]
        revisions = [change for _, change in changes if isinstance(change, Revision)]
        return findings + ([] if self._defers_refreshes else self.flush_refreshes()), revisions, tables

    def _copy_state(self, entry: FarmEntry) -> FarmState:
        self._deferred.update_open_findings(entry)
        return self._fleet.copy_state(entry)

    def _get_entry(self, run: str, farm: str) -> FarmEntry:
        if entry := self._fleet.entries.get((run, farm)):
            return entry
        raise HeadlandError(f"farm {farm!r} has no catalog" + ("" if run == LIVE else f" in run {run!r}"))

    def _load_farm(self, state: FarmState) -> list[Finding]:
        orphans = self._fleet.load_farm(state)
        self._fleet = self._fleet.compact_arrays()
        return [mark_closed(finding, state.clock_s) for finding in orphans]

    def _apply_catalog(self, notice: FarmCatalog) -> list[Finding]:
        validate_rules(notice.rules, self.detectors)
        entry = self._fleet.entries.get((notice.run, notice.farm))
        state = self._copy_state(entry) if entry else FarmState(notice.run, notice.farm)
        retained_rules = [rule for rule in state.rules if notice.keeps_rules and rule not in notice.rules]
        retained_sensors = [sensor for sensor in state.sensors if sensor and notice.keeps_other_sensors]
        state.rules = (*retained_rules, *notice.rules)
        sensors = _omit_unit_changes(notice.sensors, state.sensors) if notice.keeps_units else notice.sensors
        dropped = state.set_sensors([*retained_sensors, *sensors])
        validate_rule_sensors(notice.rules, notice.farm, state.sensors, self.detectors)
        return _close_findings(state, dropped, state.clock_s) + self._load_farm(state)

    def _replace_sensor(self, notice: SensorReplaced) -> list[Finding]:
        state = self._copy_state(self._get_entry(notice.run, notice.farm))
        if (position := state.find_position(notice.sensor)) is None:
            names = (sensor.name for sensor in state.sensors if sensor)
            raise HeadlandError(format_unknown_name("sensor", notice.sensor, names))
        time_s = notice.time.timestamp()
        if time_s <= state.history["replaced_s"][position]:
            return []  # a duplicate or superseded notice
        state.reset_sensor_states([position], time_s)
        return _close_findings(state, [notice.sensor], time_s) + self._load_farm(state)

    def _prime_farm(self, notice: Primed) -> list[Finding]:
        """Copy the state of `notice.from_run`. A finding that is open in both runs keeps the target's id."""
        state = self._copy_state(self._get_entry(notice.from_run, notice.farm))
        entry = self._fleet.entries.get((notice.run, notice.farm))
        before = self._copy_state(entry).open_findings if entry else {}
        state.run = notice.run
        state.history["counter"] = NO_HISTORY["counter"]  # or the rain since the history ended would be one reading
        if entry:
            state.rebase_onto(self._copy_state(entry))
        after = {key: before.get(key) or replace(new, run=state.run) for key, new in state.open_findings.items()}
        state.open_findings = after
        closed = [mark_closed(finding, state.clock_s) for key, finding in before.items() if key not in after]
        opened = [finding for key, finding in after.items() if key not in before]
        return closed + opened + self._load_farm(state)


def _omit_unit_changes(requested: Sequence[Sensor], current: Sequence[Sensor | None]) -> list[Sensor]:
    """Return `requested`, with the `current` row wherever the two give a reported value different meanings."""
    by_name = {sensor.name: sensor for sensor in current if sensor}
    pairs = ((by_name.get(sensor.name, sensor), sensor) for sensor in requested)
    return [new if have_same_encoding(old, new) else old for old, new in pairs]


def _close_findings(state: FarmState, sensors: Collection[str], time_s: float) -> list[Finding]:
    keys = [key for key in state.open_findings if key[0] in sensors]
    return [mark_closed(state.open_findings.pop(key), time_s) for key in keys]
