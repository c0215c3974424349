"""Compare the findings of a new assessment with the stored ones."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ...pipeline.model.records import Finding
from ...pipeline.model.times import Span, to_epoch_ms

ARRIVAL_CHECKS = ("silent", "frost_unknown")  # these record what a worker had received, and when
OPEN_AT_END_KEY = "open_at_end"  # in the evidence of a finding that was closed only because the record ended


class FindingChanges(NamedTuple):
    added: list[Finding]
    updated: list[Finding]
    removed: list[Finding]
    unconfirmed: list[Finding]  # open on the live farm, where they stay, but not at the end of the new assessment


def compare_findings(
    stored: Sequence[Finding], assessed: Sequence[Finding], sensors: Container[str], span: Span, end: datetime
) -> FindingChanges:
    """Only closed findings of `sensors` that opened in `span` change. `end` is the time of the newest reading."""
    stored, assessed = (
        [finding for finding in findings if finding.sensor in sensors and finding.check not in ARRIVAL_CHECKS]
        for findings in (stored, assessed)
    )

    def index_span(findings: Iterable[Finding]) -> dict[str, Finding]:
        return {finding.id: finding for finding in findings if to_epoch_ms(finding.opened) in range(*span)}

    live = {(finding.sensor, finding.check): finding for finding in stored if not finding.closed}
    old = index_span(finding for finding in stored if finding.closed)
    new = index_span(_close_findings(assessed, live, end))
    open_keys = {(finding.sensor, finding.check) for finding in assessed if not finding.closed}
    return FindingChanges(
        added=[finding for finding_id, finding in new.items() if finding_id not in old],
        updated=[finding for finding_id, finding in new.items() if old.get(finding_id, finding) != finding],
        removed=[finding for finding_id, finding in old.items() if finding_id not in new],
        unconfirmed=[finding for key, finding in live.items() if key not in open_keys],
    )


def _close_findings(
    assessed: Iterable[Finding], live: dict[tuple[str, str], Finding], end: datetime
) -> Iterator[Finding]:
    """Only a worker may have a finding open, since nothing would close another. Its `live` ones take precedence."""
    for finding in assessed:
        if successor := live.get((finding.sensor, finding.check)):
            if finding.opened < successor.opened:
                yield replace(finding, closed=min(finding.closed or successor.opened, successor.opened))
        elif finding.closed:
            yield finding
        else:
            yield replace(finding, closed=end, evidence=finding.evidence | {OPEN_AT_END_KEY: True})
