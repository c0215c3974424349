"""The monitor's checkpointed state for one live farm, and the opening and closing of its findings."""

from dataclasses import replace
from typing import Any

import msgspec

from ..model.records import LIVE, WHOLE_FARM, Finding
from ..model.times import format_iso, to_datetime

DELETED = "deleted"  # the check of a live farm's last finding, on which the notifier drops the farm's alerts

# The likely cause and the action, by check.
_ADVICE = {
    "uncataloged": (
        "A sensor was added or renamed, and the catalog was not updated.",
        "Confirm its quantity and unit on the set-up page, or push a catalog that lists it.",
    ),
    "silent": (
        "The logger is off, has no link, or publishes under another farm name.",
        "Check the logger's power and link, and the farm name in its settings.",
    ),
    "clock": (
        "The logger lost its time, or writes local time as UTC.",
        "Set the logger's time and time zone, and check its clock battery.",
    ),
    "rejected": (
        "The logger's format or units changed, or a probe sends an error text.",
        "List the messages with `headland dead-letters`, correct the sender, and resend them.",
    ),
    "data_loss": (
        "Kafka lost or deleted records before a worker read them.",
        "Push the farm's catalog again, and publish the missing readings from the logger's own files.",
    ),
    DELETED: ("An operator ran `headland delete`.", "Stop the farm's devices, whose messages would create it again."),
}


class FarmStatus(msgspec.Struct, omit_defaults=True):
    """Field names are stored. A `stamp` is by the farm's clock, and other times by the broker's. Each starts at 0."""

    farm: str
    findings: dict[str, Finding] = {}  # the open ones, by check
    last_fault_s: dict[str, float] = {}  # by check, for those that close after a hold-down
    unknown_sensors: dict[str, float] = {}  # when each last reported, in order of first report
    unknown_hashes: set[int] = set()  # of every uncataloged name that has a stored series
    sensor_count: int = 0  # in the catalog
    cataloged_s: float = 0.0
    last_stamp_s: float = 0.0  # the farm's own timestamp on its latest messages
    # A clock that is ahead: the correction, and the last message that needed it.
    offset_s: float = 0.0
    corrected_stamp_s: float = 0.0
    corrected_arrival_s: float = 0.0
    # Samples from the previous periodic check.
    sampled_clock_s: float | None = None  # the engine's clock
    sampled_stamp_s: float = 0.0
    sampled_arrival_s: float = 0.0
    last_progress_s: float = 0.0  # when the engine last accepted a newer reading
    behind_since_s: float = 0.0

    def open_finding(self, check: str, time_s: float, message: str, **evidence: Any) -> list[Finding]:
        """Open or restate the finding of `check`. Return it if it changed."""
        previous = self.findings.get(check)
        if previous and previous.message == message:
            return []
        opened = previous.opened if previous else to_datetime(time_s)
        self.findings[check] = build_finding(self.farm, check, opened.timestamp(), message, evidence)
        return [self.findings[check]]

    def close_finding(self, check: str, time_s: float) -> list[Finding]:
        self.last_fault_s.pop(check, None)
        finding = self.findings.pop(check, None)
        return [replace(finding, closed=max(to_datetime(time_s), finding.opened))] if finding else []

    def record_fault(self, check: str, time_s: float, message: str, **evidence: Any) -> list[Finding]:
        """Restart the hold-down of `check`, and open its finding unless one is open."""
        self.last_fault_s[check] = max(time_s, self.last_fault_s.get(check, 0.0))
        return [] if check in self.findings else self.open_finding(check, time_s, message, **evidence)

    def close_after_hold_down(self, check: str, time_s: float, hold_down_s: float) -> list[Finding]:
        is_over = time_s - self.last_fault_s.get(check, 0.0) >= hold_down_s
        return self.close_finding(check, time_s) if is_over else []


def build_finding(farm: str, check: str, opened_s: float, message: str, evidence: dict[str, Any]) -> Finding:
    opened, (likely_cause, action) = to_datetime(opened_s), _ADVICE[check]
    evidence = {"since": format_iso(opened), **evidence, "likely_cause": likely_cause, "action": action}
    return Finding(LIVE, farm, WHOLE_FARM, check, "warning", opened, None, message, evidence)


encode_status = msgspec.json.Encoder().encode
decode_status = msgspec.json.Decoder(FarmStatus).decode
