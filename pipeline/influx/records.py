"""Typed records that the sink stores in addition to assessments."""

from typing import NamedTuple

from ..model.records import Finding
from ..notices import AppliedNotice, FarmCatalog

type SinkRecord = CatalogRecord | FindingStatusRecord | NoticeRecord | HealthRecord


class CatalogRecord(NamedTuple):
    catalog: FarmCatalog
    time_ms: int


class FindingStatusRecord(NamedTuple):
    findings: list[Finding]
    time_ms: int


class NoticeRecord(NamedTuple):
    applied: AppliedNotice
    offset: int
    broker_time_ms: int


class HealthRecord(NamedTuple):
    worker: str
    metrics: dict[str, float]  # by field of `worker_health`
    time_ms: int
