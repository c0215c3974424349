"""Run the detector engine on a batch of Kafka records. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from aiokafka import ConsumerRecord

from ..assessment import Assessment
from ..catalog import Sensor
from ..errors import HeadlandError
from ..influx.records import CatalogRecord, FindingStatusRecord, NoticeRecord, SinkRecord
from ..kafka.topics import compute_partition
from ..mapping.registry import SchemaRegistry
from ..model.records import LIVE, FarmKey, Finding
from ..model.times import to_datetime
from ..monitor.status import DELETED, FarmStatus, build_finding, decode_status, encode_status
from ..notices import FalseAlarm, FarmCatalog, FarmDeletion, Notice, Primed
from ..refusals import summarize_refusals
from .conversion import decode_records
from .engine import DetectorEngine
from .monitor import FarmMonitor
from .router import RoutedBatch, route_messages
from .stages import split_stages
from .state_store import AssignedFarm, SavedFarm, StateRecordKey, encode_farm_key


@dataclass
class BatchOutput:
    assessments: list[Assessment] = field(default_factory=list)
    records: list[SinkRecord] = field(default_factory=list)
    dead_letters: list[tuple[ConsumerRecord, str]] = field(default_factory=list)  # with the reason
    misrouted: list[tuple[ConsumerRecord, str]] = field(default_factory=list)  # with the farm
    unpaged_findings: list[Finding] = field(default_factory=list)  # from priming or a deletion, so they send no alert
    deleted_farms: set[FarmKey] = field(default_factory=set)
    timezones: dict[tuple[str, str], str] = field(default_factory=dict)  # by live farm and sensor, for alerts

    def add_findings(self, findings: list[Finding]) -> None:
        if findings:
            self.assessments.append(Assessment(findings=findings))


class BatchProcessor:
    def __init__(self, engine: DetectorEngine, partition_count: int, registry: SchemaRegistry | None = None) -> None:
        self.engine, self._partition_count = engine, partition_count
        self.registry = registry or SchemaRegistry()  # the caller fetches a batch's schemas before `process`
        self.is_repartitioning = False  # if so, a farm's messages are accepted from any partition
        self.farms: dict[FarmKey, AssignedFarm] = {}
        self._monitor = FarmMonitor(engine, self.farms, partition_count)

    def restore(
        self, saved_farms: dict[FarmKey, SavedFarm], valid_offsets: Mapping[int, int]
    ) -> tuple[list[Finding], set[StateRecordKey]]:
        """Load the farms, emptying `saved_farms` so that a fleet's state is not in memory twice.

        Return the findings that changed, and the records that are corrupt.
        """
        findings, corrupt_records = [], set()
        while saved_farms:
            key, saved = saved_farms.popitem()
            partition = compute_partition(key[1], self._partition_count)
            try:
                findings += self.engine.restore(saved.state) if saved.state else []
            except Exception as error:
                # Intact state that fails to load must not be discarded.
                if saved.has_checksum or isinstance(error, HeadlandError):
                    raise
                corrupt_records.add(StateRecordKey(partition, encode_farm_key(key)))
                continue
            numbers = saved.next_offsets.keys() & self._select_source_partitions(partition, valid_offsets)
            offsets = {number: min(saved.next_offsets[number], valid_offsets[number]) for number in numbers}
            status = decode_status(saved.status) if saved.status else FarmStatus(key[1]) if key[0] == LIVE else None
            is_dirty = offsets != saved.next_offsets
            self.farms[key] = AssignedFarm(partition, saved.last_message_s, is_dirty, status, offsets)
        return findings, corrupt_records

    def save(self, key: FarmKey, next_offsets: Mapping[int, int]) -> SavedFarm:
        farm = self.farms[key]
        numbers = self._select_source_partitions(farm.partition, next_offsets)
        offsets = {number: max(next_offsets[number], farm.restored_offsets.get(number, 0)) for number in numbers}
        status = encode_status(farm.status) if farm.status else b""
        return SavedFarm(offsets, farm.last_message_s, self.engine.save(key) or b"", status)

    def _select_source_partitions(self, partition: int, assigned: Iterable[int]) -> Iterable[int]:
        return assigned if self.is_repartitioning else (partition,)

    def drop_farms(self, keys: Sequence[FarmKey]) -> None:
        self.engine.drop_farms(keys)
        for key in keys:
            del self.farms[key]

    def check_live_farms(self, watermarks_s: Mapping[int, float], timeout_s: float) -> BatchOutput:
        return self._add_timezones(BatchOutput(self._monitor.check_farms(watermarks_s, timeout_s)))

    def flush_refreshes(self) -> BatchOutput:
        """Return the findings whose figures were refreshed. Once a checkpoint is often enough, even in a backlog."""
        output = BatchOutput()
        output.add_findings(self.engine.flush_refreshes())
        return self._add_timezones(output)

    def report_data_loss(self, partition: int, cause: str, now_s: float) -> BatchOutput:
        """Open `data_loss` on the live farms of `partition`. `cause` is the finding's message."""
        findings = self._monitor.report_data_loss(partition, cause, now_s)
        return self._add_timezones(BatchOutput([Assessment(findings=findings)]))

    def is_expirable(self, key: FarmKey) -> bool:
        """Return whether the farm can be dropped once idle: it is in a run, or has no catalog and no finding."""
        status = self.farms[key].status
        return not status or not (status.findings or self._monitor.find_catalog(key))

    def get_metadata(self, key: FarmKey, catalog_time_s: float, now_s: float) -> list[SinkRecord]:
        catalog = self.find_catalog(key)
        records = [CatalogRecord(catalog, round(catalog_time_s * 1000))] if catalog else []
        return [*records, FindingStatusRecord(self._list_open_findings(key), int(now_s * 1000))]

    def find_catalog(self, key: FarmKey) -> FarmCatalog | None:
        return self._monitor.find_catalog(key)

    def _list_open_findings(self, key: FarmKey) -> list[Finding]:
        status = farm.status if (farm := self.farms.get(key)) else None
        findings = self.engine.list_open_findings(key) if self.find_catalog(key) else []
        return [*findings, *(status.findings.values() if status else ())]

    def process(self, records: Sequence[ConsumerRecord]) -> BatchOutput:
        records, decoded, dead_letters, forwarded = decode_records(records, self.registry, self._partition_count)
        routed = route_messages(records, decoded, self.farms, self._partition_count, self.is_repartitioning)
        observations, untimed, findings = self._monitor.check_timestamps(records, routed, decoded.observations)
        output = BatchOutput(dead_letters=dead_letters, misrouted=routed.misrouted + forwarded)
        reasons = routed.rejected | untimed
        output.add_findings(findings)
        for notice_indices, rows in split_stages(routed, decoded.notices, observations):
            for index in notice_indices:
                self._apply_notice(decoded.notices[index], records[index], output)
            if not rows.is_empty():
                assessment, findings = self._monitor.check_assessment(records, rows, self.engine.assess(rows))
                output.assessments.append(assessment)
                output.add_findings(findings)
                for index, refusals in assessment.refusals.items():
                    reasons[index] = summarize_refusals(decoded.refusals.get(index, []) + refusals)
        output.dead_letters += [(records[index], reason) for index, reason in sorted(reasons.items())]
        output.add_findings(self._monitor.check_dead_letters(output.dead_letters, output.deleted_farms))
        self._update_last_message_times(routed)
        return self._add_timezones(output)

    def _add_timezones(self, output: BatchOutput) -> BatchOutput:
        """A sensor that has no time zone, or has just left the catalog, gets its farm's first."""
        findings = (finding for assessment in output.assessments for finding in assessment.findings)
        sensor_keys = {(finding.farm, finding.sensor) for finding in findings if finding.run == LIVE}
        for farm, keys in groupby(sorted(sensor_keys), key=lambda key: key[0]):
            sensors = catalog.sensors if (catalog := self._monitor.find_catalog((LIVE, farm))) else ()
            if zones := {sensor.name: sensor.timezone for sensor in sensors if sensor.timezone}:
                output.timezones |= {key: zones.get(key[1]) or next(iter(zones.values())) for key in keys}
        return output

    def _update_last_message_times(self, routed: RoutedBatch) -> None:
        newest_ms = np.full(len(routed.keys), -1)
        np.maximum.at(newest_ms, routed.codes, routed.broker_times_ms)
        for key, time_ms in zip(routed.keys, newest_ms.tolist(), strict=True):
            if time_ms >= 0 and (farm := self.farms.get(key)):
                farm.last_message_s, farm.is_dirty = time_ms / 1000, True

    def _delete_farm(self, key: FarmKey, time_s: float, output: BatchOutput) -> None:
        """Close the open findings for the findings topic's consumers, after `deleted`, so that none sends an alert."""
        marker = [build_finding(key[1], DELETED, time_s, "the farm was deleted", {})] if key[0] == LIVE else []
        findings = [*marker, *self._list_open_findings(key)]
        findings = [replace(finding, closed=max(to_datetime(time_s), finding.opened)) for finding in findings]
        output.add_findings(findings)
        output.unpaged_findings += findings
        output.deleted_farms.add(key)
        self.drop_farms([key] if key in self.farms else [])

    def _apply_notice(self, notice: Notice, record: ConsumerRecord, output: BatchOutput) -> None:
        if isinstance(notice, FarmDeletion):
            return self._delete_farm((notice.run, notice.farm), record.timestamp / 1000, output)
        if isinstance(notice, FarmCatalog) and notice.keeps_existing_rows:
            current = self._monitor.find_catalog((notice.run, notice.farm))
            if not (sensors := select_new_rows(notice.sensors, current.sensors if current else ())):
                return
            notice = notice.model_copy(update={"sensors": sensors, "keeps_other_sensors": True})
        try:
            findings = self.engine.apply(notice)
        except HeadlandError as error:
            output.dead_letters.append((record, str(error)))
            return
        output.records.append(NoticeRecord(self.engine.record_notice(notice), record.offset, record.timestamp))
        output.add_findings(findings)
        if isinstance(notice, FalseAlarm):
            output.assessments += [Assessment(revisions=self.engine.list_restorations(closed)) for closed in findings]
        if isinstance(notice, Primed):
            output.unpaged_findings += findings
        if isinstance(notice, FarmCatalog | Primed):
            key = notice.run, notice.farm
            self._monitor.ensure_farm(key, record)
            output.records.append(CatalogRecord(catalog := self.engine.get_catalog(key), record.timestamp))
            output.add_findings(self._monitor.check_catalog(catalog, record))


def select_new_rows(offered: Sequence[Sensor], current: Sequence[Sensor]) -> tuple[Sensor, ...]:
    """Return the rows of new sensors, and each current row that gains a location which the whole farm lacked."""
    by_name = {sensor.name: sensor for sensor in current}
    unknown = [
        name for name in ("latitude", "longitude", "timezone") if all(getattr(row, name) is None for row in current)
    ]
    rows = []
    for sensor in offered:
        location = {name: value for name in unknown if (value := getattr(sensor, name)) is not None}
        if sensor.name not in by_name:
            rows.append(sensor)
        elif location:
            rows.append(replace(by_name[sensor.name], **location))
    return tuple(rows)
