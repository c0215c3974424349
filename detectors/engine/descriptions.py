"""Describes findings, at once or, for refreshes, when they are needed."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ...pipeline.model.records import FarmKey, Finding
from ...pipeline.model.times import format_iso, to_datetime
from ..advice import BATTERY_ADVICE, get_advice
from ..api import Alarm, Check, Detector
from .fleet import FarmEntry

type FindingKey = tuple[str, str]  # sensor and check


class Description(NamedTuple):
    """What a finding is described from."""

    detector: Detector
    check: Check
    alarm: Alarm
    failing_battery: str | None


def describe_finding(entry: FarmEntry, description: Description, opened: datetime) -> Finding:
    detector, check, alarm, battery = description
    message, evidence = detector.describe(alarm)
    evidence = {name: _to_json_value(value) for name, value in evidence.items()}
    evidence = {"since": format_iso(to_datetime(alarm.since_s))} | evidence
    if "likely_cause" not in evidence and (advice := get_advice(check.name, alarm.sensor.quantity)):
        evidence = evidence | advice._asdict() | evidence
    if battery and battery != alarm.sensor.name:
        message += f". Its battery ({battery}) is failing, the likely cause"
        evidence |= {"battery": battery, **BATTERY_ADVICE._asdict()}
    severity = detector.get_severity(alarm) or check.severity
    closed = max(to_datetime(alarm.time_s), opened) if alarm.is_resolved else None
    return Finding(entry.run, entry.farm, alarm.sensor.name, check.name, severity, opened, closed, message, evidence)


def _to_json_value(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


class DeferredRefreshes:
    """The latest refresh of each open finding. In a backlog, most are replaced before anything reads them."""

    def __init__(self) -> None:
        # None once it is described in `open_findings`, but is still to be published.
        self._refreshes: dict[FarmKey, dict[FindingKey, Description | None]] = defaultdict(dict)

    def put_refresh(self, entry: FarmEntry, key: FindingKey, description: Description) -> None:
        self._refreshes[entry.run, entry.farm][key] = description

    def discard_refresh(self, entry: FarmEntry, key: FindingKey) -> None:
        if refreshes := self._refreshes.get((entry.run, entry.farm)):
            refreshes.pop(key, None)

    def discard_farm(self, farm: FarmKey) -> None:
        self._refreshes.pop(farm, None)

    def update_open_findings(self, entry: FarmEntry) -> None:
        refreshes = self._refreshes.get((entry.run, entry.farm), {})
        for key, refresh in refreshes.items():
            if refresh:
                entry.open_findings[key] = describe_finding(entry, refresh, entry.open_findings[key].opened)
                refreshes[key] = None

    def flush_findings(self, entries: Mapping[FarmKey, FarmEntry]) -> list[Finding]:
        """Return the refreshed findings that are still open."""
        findings = []
        for farm, refreshes in self._refreshes.items():
            self.update_open_findings(entry := entries[farm])
            findings += filter(None, map(entry.open_findings.get, refreshes))
        self._refreshes.clear()
        return findings
