"""Applies a user's `FalseAlarm` notice."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import Finding, Quality, Revision
from ...pipeline.notices import FALSE_ALARM_KEY, FalseAlarm, can_be_false_alarm
from ..api import LOOK_BACK_S, Detector
from .events import mark_closed
from .farm_state import FarmState


def dismiss_finding(state: FarmState, notice: FalseAlarm, detectors: Sequence[Detector]) -> list[Finding]:
    """Close the finding if it is still open, and zero its detector's state for the sensor, which would reopen it."""
    if not can_be_false_alarm(notice.sensor, notice.check):
        raise HeadlandError(f"a {notice.check!r} finding of {notice.sensor!r} cannot be marked a false alarm")
    key = notice.sensor, notice.check
    if not (finding := state.open_findings.get(key)) or finding.opened != notice.opened:
        return []
    del state.open_findings[key]
    for detector in detectors:
        if any(check.name == notice.check for check in detector.checks):
            saved = state.detector_states[detector.name]
            is_sensor = np.isin(saved.positions, [state.find_position(notice.sensor) or 0])
            saved.states[is_sensor] = np.zeros((), saved.states.dtype)
    return [mark_closed(replace(finding, evidence=finding.evidence | {FALSE_ALARM_KEY: notice.person}), state.clock_s)]


def build_restorations(
    dismissed: Finding, open_findings: Iterable[Finding], detectors: Sequence[Detector]
) -> list[Revision]:
    """Revert the flags of `dismissed`, and apply again those of the sensor's other findings, which they may hide."""
    series, last = (dismissed.run, dismissed.farm, dismissed.sensor), dismissed.closed or dismissed.opened
    taints = {check.name: check.taints for detector in detectors for check in detector.checks}
    revisions = [Revision(*series, _get_onset(dismissed), last, Quality.GOOD, dismissed.check)]
    for finding in open_findings:
        if finding.sensor == dismissed.sensor and (quality := taints.get(finding.check)):
            revisions.append(Revision(*series, _get_onset(finding), last, quality, finding.check))
    return revisions


def _get_onset(finding: Finding) -> datetime:
    since = datetime.fromisoformat(finding.evidence["since"]) if "since" in finding.evidence else finding.opened
    return max(min(since, finding.opened), finding.opened - timedelta(seconds=LOOK_BACK_S))
