"""The records of the alerts topic, and the pending alerts that are derived from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..model.records import CONDITION_CHECKS, Finding, Severity
from ..model.times import HOUR_S
from .evidence import FrostEvidence

# Why a route is notified of a finding. "upgraded" is a higher severity, and "restated" a new night or a crossing.
type Transition = Literal[
    "opened", "upgraded", "restated", "repeated", "escalated", "acknowledged", "closed", "opened_and_closed"
]


@dataclass(frozen=True)
class Delivery:
    """What one route has received of one revision of an alert."""

    revision: int = 0
    sent_s: float = 0.0  # of the latest message
    message_count: int = 0
    has_escalation: bool = False
    has_acknowledgement: bool = False


@dataclass
class AlertState:
    """Field names are stored: add any rename to RENAMED_KEYS in store.py."""

    finding: Finding  # its latest update
    timezone: str
    severity: Severity  # never decreases, and may exceed the finding's
    changed_s: float
    should_notify: bool  # False for a historical finding
    is_late: bool  # its latest revision was received more than LATE_AFTER_S after it happened
    is_superseded: bool = False  # another finding replaced it, so its closing sends no alert
    last_notified_by_route: dict[str, Severity | Literal["closed"]] = field(default_factory=dict)
    revision: int = 0  # incremented by a higher severity, a crossing or a new night
    has_arrived: bool = False  # frost arrived on the finding's latest night
    actionable_s: float | None = None  # repeats and escalations start from this time; None disables them
    deliveries: dict[str, Delivery] = field(default_factory=dict)  # by route name

    def select_acknowledgement(self, acknowledgement: Acknowledgement | None) -> Acknowledgement | None:
        """Return `acknowledgement` if it is of the current revision."""
        return acknowledgement if acknowledgement and acknowledgement.revision == self.revision else None


@dataclass(frozen=True)
class Acknowledgement:
    """Applies to one revision, so that acknowledging a warning does not silence the crossing."""

    finding_id: str
    revision: int
    person: str
    time_s: float


@dataclass(frozen=True)
class Mute:
    farm: str
    sensor: str
    check: str | None  # None matches every check but CONDITION_CHECKS
    until_s: float | None


type MuteKey = tuple[str, str, str | None]  # farm, sensor and check


def list_active_mutes(mutes: Mapping[MuteKey, Mute], farm: str, sensor: str, check: str, now_s: float) -> list[Mute]:
    """Return the mutes that suppress the alerts of `check` on the sensor."""
    matches = (mutes.get((farm, sensor, name)) for name in ([check] if check in CONDITION_CHECKS else [check, None]))
    return [mute for mute in matches if mute and now_s < (mute.until_s or math.inf)]


@dataclass
class RouteHealth:
    name: str
    attempted_s: float | None = None
    delivered_s: float | None = None
    failing_since_s: float | None = None  # the first of the current consecutive failures
    error: str | None = None  # the latest of them
    is_down: bool = False  # they have lasted long enough to be reported
    informed_routes: set[str] = field(default_factory=set)  # notified that it is down, and not yet of its recovery
    canary_run: str | None = None  # the latest that reached the sender
    canary_status: Literal["skipped", "pending", "delivered"] = "skipped"

    def is_retried(self, now_s: float) -> bool:
        """Return False once no worker uses the route, since a failing one is retried every few minutes."""
        return now_s - (self.attempted_s or 0.0) < HOUR_S


class PendingAlert(NamedTuple):
    """A snapshot, since the state may change while the message is in flight."""

    id: str
    transition: Transition
    ready_s: float  # the earliest time at which a message may include it
    finding: Finding
    severity: Severity
    timezone: str
    revision: int
    has_arrived: bool
    is_actionable: bool
    acknowledgement: Acknowledgement | None
    frost: FrostEvidence  # for `frost_unknown`, that of the farm's open watch or warning
    is_farm_warned: bool  # the farm has an open `frost` finding

    @property
    def is_closed(self) -> bool:
        return self.finding.closed is not None

    @property
    def is_all_clear(self) -> bool:
        """Whether a reading caused the closing. This applies only to CONDITION_CHECKS."""
        return self.is_closed and self.finding.evidence.get("phase") == "over"
