"""Connect the monitor's checks to the worker's farms, records and engine."""

from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
import polars as pl
from aiokafka import ConsumerRecord

from ..assessment import Assessment
from ..errors import HeadlandError
from ..kafka.topics import compute_partition
from ..model.records import LIVE, TIME, FarmKey, Finding
from ..monitor import coverage, losses
from ..monitor.farms import check_farm, correct_fast_clocks, list_unknown_sensors, refuse_sensors
from ..monitor.status import FarmStatus
from ..notices import FarmCatalog
from .engine import DetectorEngine
from .router import NOTICE_TIME_MS, RoutedBatch
from .state_store import AssignedFarm

UNTIMED_REASON = "the time is in the future, and the message came with others, so the time of measurement is unknown"


class FarmMonitor:
    """Every live farm in `farms` has a status. A live farm joins `farms` with its first message, catalog or not."""

    def __init__(self, engine: DetectorEngine, farms: dict[FarmKey, AssignedFarm], partition_count: int) -> None:
        self._engine, self._farms, self._partition_count = engine, farms, partition_count

    def ensure_farm(self, key: FarmKey, record: ConsumerRecord) -> AssignedFarm:
        """Return the farm, marked as changed. `record` is a new farm's first message."""
        if not (farm := self._farms.get(key)):
            partition = compute_partition(key[1], self._partition_count)
            farm = self._farms[key] = AssignedFarm(partition, record.timestamp / 1000)
        farm.is_dirty = True
        return farm

    def find_catalog(self, key: FarmKey) -> FarmCatalog | None:
        try:
            return self._engine.get_catalog(key)
        except HeadlandError:
            return None

    def check_timestamps(
        self, records: Sequence[ConsumerRecord], routed: RoutedBatch, observations: pl.DataFrame
    ) -> tuple[pl.DataFrame, dict[int, str], list[Finding]]:
        """Return `observations` with fast clocks corrected, the reasons for those that cannot be, and the findings."""
        is_observation = routed.times_ms != NOTICE_TIME_MS
        arrays = routed.codes, routed.times_ms, routed.broker_times_ms, routed.indices
        codes, stamps_ms, arrivals_ms, indices = (array[is_observation] for array in arrays)
        last_positions = np.full(len(routed.keys), -1)
        last_positions[codes] = np.arange(len(codes))
        statuses: list[FarmStatus | None] = [None] * len(routed.keys)
        observed_codes = np.flatnonzero(last_positions >= 0)
        last_positions = last_positions[observed_codes]
        columns = observed_codes, indices[last_positions], stamps_ms[last_positions] / 1000
        for code, index, stamp_s in zip(*(column.tolist() for column in columns), strict=True):
            if (key := routed.keys[code])[0] == LIVE:
                farm = self._farms.get(key)
                statuses[code] = status = (farm and farm.status) or self._get_status(key[1], records[index])
                status.last_stamp_s = stamp_s
        corrections, findings = correct_fast_clocks(statuses, codes, stamps_ms, arrivals_ms)
        if not corrections:
            return observations, {}, findings
        times_ms = {int(indices[position]): time_s and round(time_s * 1000) for position, time_s in corrections.items()}
        time = pl.col("message").replace_strict(times_ms, default=pl.col("time").to_physical(), return_dtype=pl.Int64)
        untimed = {index: UNTIMED_REASON for index, time_ms in times_ms.items() if time_ms is None}
        return observations.with_columns(time=time.cast(TIME)).drop_nulls("time"), untimed, findings

    def check_assessment(
        self, records: Sequence[ConsumerRecord], observations: pl.DataFrame, assessment: Assessment
    ) -> tuple[Assessment, list[Finding]]:
        """Return `assessment` without the uncataloged sensors that exceed a farm's limit, and the findings."""
        findings, excess = [], []
        for farm, sensor, *indices in list_unknown_sensors(observations, assessment.unknown_sensors):
            status = self._get_status(farm, records[indices[0]])
            if not coverage.admit_unknown_sensor(status, sensor):
                excess.append((farm, sensor))
                continue
            for index in indices:
                findings += coverage.record_unknown_sensor(status, sensor, records[index].timestamp / 1000)
        return refuse_sensors(observations, assessment, excess), findings

    def check_catalog(self, catalog: FarmCatalog, record: ConsumerRecord) -> list[Finding]:
        if catalog.run != LIVE:
            return []
        names = {sensor.name for sensor in catalog.sensors}
        return coverage.record_catalog(self._get_status(catalog.farm, record), names, record.timestamp / 1000)

    def check_dead_letters(
        self, letters: Iterable[tuple[ConsumerRecord, str]], deleted_farms: Container[FarmKey]
    ) -> list[Finding]:
        """Attribute each to the farm that it names, or else to the known farm that is its key."""
        findings = []
        for record, reason in sorted(letters, key=lambda letter: (letter[0].timestamp, letter[0].offset)):
            sender = losses.parse_sender(record.value or b"")
            key = sender or (LIVE, (record.key or b"").decode(errors="replace"))
            is_new_farm = sender and compute_partition(key[1], self._partition_count) == record.partition
            if key[0] == LIVE and (key in self._farms or (is_new_farm and key not in deleted_farms)):
                findings += losses.record_rejection(self._get_status(key[1], record), reason, record.timestamp / 1000)
        return findings

    def check_farms(self, watermarks_s: Mapping[int, float], timeout_s: float) -> list[Assessment]:
        """Run the periodic checks, and advance the clock of each farm that has had no usable reading for `timeout_s`.

        `watermarks_s` gives, by partition, the broker time up to which every message has been processed.
        """
        findings: list[Finding] = []
        idle_keys: dict[float, list[FarmKey]] = {now_s: [] for now_s in watermarks_s.values()}
        for key, farm in self._farms.items():
            if (status := farm.status) and (now_s := watermarks_s.get(farm.partition)):
                clock_s = self._engine.get_clock_s(key)
                sensors = catalog.sensors if np.isinf(clock_s) and (catalog := self.find_catalog(key)) else ()
                changes = check_farm(status, sensors, clock_s, farm.last_message_s, now_s, timeout_s)
                if is_idle := now_s - (status.last_progress_s or status.cataloged_s or now_s) > timeout_s:
                    idle_keys[now_s].append(key)
                farm.is_dirty |= is_idle or bool(changes)
                findings += changes
        ticks = [self._engine.advance_clock(keys, now_s) for now_s, keys in idle_keys.items() if keys]
        return [Assessment(findings=findings), *ticks]

    def report_data_loss(self, partition: int, cause: str, now_s: float) -> list[Finding]:
        farms = [farm for farm in self._farms.values() if farm.partition == partition]
        if not (statuses := [farm.status for farm in farms if farm.status]):
            return [losses.build_fleet_data_loss(cause, now_s)]
        for farm in farms:
            farm.is_dirty = True
        return [finding for status in statuses for finding in losses.record_data_loss(status, cause, now_s)]

    def _get_status(self, name: str, record: ConsumerRecord) -> FarmStatus:
        """Return a live farm's status, which the caller may change."""
        farm = self.ensure_farm((LIVE, name), record)
        farm.status = farm.status or FarmStatus(name)
        return farm.status
