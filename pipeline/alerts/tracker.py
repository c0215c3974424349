"""Track live findings and each route's last notification of them, to derive the pending alerts. No I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any

from ..model.records import CONDITION_CHECKS, FROST_CHECKS, WHOLE_FARM, Finding, Severity
from ..model.times import DAY_S, HOUR_S
from ..monitor.status import DELETED
from .evidence import OUTLOOK_CHECKS, FrostEvidence, parse_frost_evidence
from .repeats import compute_actionable_s
from .routes import SEVERITY_RANKS, Route, Routing
from .state import Acknowledgement, AlertState, Delivery, Mute, MuteKey, PendingAlert, Transition, list_active_mutes
from .transitions import find_next_transition, list_subscriptions

LATE_AFTER_S = HOUR_S
MAX_NEW_SILENCE_S = 7 * DAY_S  # a sensor that reports daily is detected as silent on the fourth day


class AlertTracker:
    """Updates are idempotent, so the findings topic may contain duplicates."""

    def __init__(self, routing: Routing, states: Iterable[AlertState] = ()) -> None:
        self.routing = routing
        self.states: dict[str, AlertState] = {}  # by finding id
        self.acknowledgements: dict[str, Acknowledgement] = {}  # by finding id
        self.mutes: dict[MuteKey, Mute] = {}
        self.dirty_ids: set[str] = set()  # changed or removed since the last save
        self.changed_routes: set[str] = set()  # the names of routes that may have new pending alerts
        self.get_subscriptions = cache(partial(list_subscriptions, routing))  # by farm
        self._candidate_ids: defaultdict[str, set[str]] = defaultdict(set)  # possibly pending, by route name
        self._last_opened: dict[tuple[str, str, str], AlertState] = {}  # by farm, sensor and check
        self._frost_states: defaultdict[str, dict[str, AlertState]] = defaultdict(dict)  # by farm and finding id
        for state in sorted(states, key=lambda state: state.finding.opened):
            self._put_state(state)
        self.dirty_ids.clear()

    def update_finding(self, payload: dict[str, Any], now_s: float) -> None:
        """Apply a live farm's message from the findings topic."""
        finding = Finding.from_dict(payload)
        if (finding.sensor, finding.check) == (WHOLE_FARM, DELETED):
            return self._remove_farm(finding.farm)
        frost = parse_frost_evidence(finding)
        should_notify = payload["page"] and self._is_current(finding, frost, now_s)
        if state := self.states.get(finding.id):
            if state.finding.closed or state.finding == finding:
                return
            if finding.closed:
                state.finding, state.changed_s = finding, now_s
            elif not _apply_restatement(state, finding, frost, should_notify, now_s):
                self.dirty_ids.add(finding.id)
                return
        else:
            timezone = payload.get("timezone") or "UTC"
            state = AlertState(finding, timezone, finding.severity, now_s, should_notify, is_late=False)
            _start_revision(state, frost, now_s)
            self._close_predecessor(finding, now_s)
        self._put_state(state)
        if finding.check in FROST_CHECKS:
            self._update_frost_states(finding.farm, now_s)
        if finding.closed and not state.should_notify:
            self._remove_state(finding.id)

    def set_mute(self, key: MuteKey, mute: Mute | None) -> None:
        if mute:
            self.mutes[key] = mute
        else:
            self.mutes.pop(key, None)
        self.changed_routes.update(self._candidate_ids)

    def set_acknowledgement(self, acknowledgement: Acknowledgement) -> None:
        previous = self.acknowledgements.get(finding_id := acknowledgement.finding_id)
        if (state := self.states.get(finding_id)) and not (previous and previous.revision > acknowledgement.revision):
            self.acknowledgements[finding_id] = acknowledgement
            self._mark_candidate(finding_id, state)

    def get_pending_notifications(self, route: Route, now_s: float, lookahead_s: float = 0.0) -> list[PendingAlert]:
        """Include a repeat or an escalation only if it is ready within `lookahead_s`."""
        alerts, gather_s = [], self.routing.gather_s
        for finding_id in list(self._candidate_ids[route.name]):
            state, pending = self.states.get(finding_id), None
            if state:
                acknowledgement = state.select_acknowledgement(self.acknowledgements.get(finding_id))
                subscription = self.get_subscriptions(state.finding.farm)[route.name]
                pending = find_next_transition(state, subscription, acknowledgement, gather_s)
            if not (state and pending):
                self._candidate_ids[route.name].discard(finding_id)
            elif pending[0] in ("repeated", "escalated") and pending[1] > now_s + lookahead_s:
                continue
            elif not self._is_muted(state.finding, now_s):
                alerts.append(self._build_alert(finding_id, *pending, now_s))
            elif state.finding.closed:
                state.last_notified_by_route[route.name] = "closed"
                self.dirty_ids.add(finding_id)
        return alerts

    def record_delivery(self, route: Route, alerts: Iterable[PendingAlert], now_s: float) -> None:
        """Record `alerts` as they were sent, since their findings may have changed during the send."""
        for alert in alerts:
            if state := self.states.get(alert.id):
                previous = state.deliveries.get(route.name)
                previous = previous if previous and previous.revision == alert.revision else Delivery()
                has_escalation = previous.has_escalation or alert.transition == "escalated"
                flags = has_escalation, alert.acknowledgement is not None
                state.deliveries[route.name] = Delivery(alert.revision, now_s, previous.message_count + 1, *flags)
                state.last_notified_by_route[route.name] = "closed" if alert.is_closed else alert.severity
                self.dirty_ids.add(alert.id)
                self._candidate_ids[route.name].add(alert.id)

    def prune(self, now_s: float) -> None:
        """Remove findings that closed so long ago that a duplicate would count as history."""
        for finding_id, state in list(self.states.items()):
            if state.finding.closed and state.changed_s < now_s - 2 * self.routing.history_after_s:
                self._remove_state(finding_id)

    def _is_current(self, finding: Finding, frost: FrostEvidence, now_s: float) -> bool:
        if finding.sensor == WHOLE_FARM and not finding.closed:
            return True  # its time is the broker's, so it is old only if the worker was down
        # After old history is published as live, the wall clock soon marks its farm as silent.
        since = finding.evidence.get("since") if finding.check in ("silent", "frost_unknown") else None
        if since and now_s - datetime.fromisoformat(since).timestamp() > MAX_NEW_SILENCE_S:
            return False
        event_s = max((frost.expected_at or finding.opened).timestamp(), finding.opened.timestamp(), frost.observed_s)
        return now_s - event_s <= self.routing.history_after_s

    def _is_muted(self, finding: Finding, now_s: float) -> bool:
        return bool(list_active_mutes(self.mutes, finding.farm, finding.sensor, finding.check, now_s))

    def _build_alert(self, finding_id: str, transition: Transition, ready_s: float, now_s: float) -> PendingAlert:
        state = self.states[finding_id]
        finding, open_findings = state.finding, self._list_open_frost_findings(state.finding.farm)
        if transition == "opened" and finding.closed:  # a `data_loss` event
            finding = replace(finding, closed=None)
        outlooks = (other for other in open_findings if other.check in OUTLOOK_CHECKS)
        source = next(outlooks, finding) if finding.check == "frost_unknown" else finding
        return PendingAlert(
            *(finding_id, transition, ready_s, finding, state.severity, state.timezone, state.revision),
            has_arrived=state.has_arrived,
            is_actionable=(state.actionable_s or math.inf) <= now_s,
            acknowledgement=state.select_acknowledgement(self.acknowledgements.get(finding_id)),
            frost=parse_frost_evidence(source),
            is_farm_warned=any(other.check == "frost" for other in open_findings),
        )

    def _close_predecessor(self, finding: Finding, now_s: float) -> None:
        """Supersede the earlier finding of the same sensor and check, if its closing would now mislead."""
        earlier = self._last_opened.get((finding.farm, finding.sensor, finding.check))
        if not earlier or earlier.finding.id not in self.states:
            return
        if earlier.finding.closed:  # as after `sensor replaced` during a frost
            is_superseded = finding.check in CONDITION_CHECKS and earlier.finding.evidence.get("phase") != "over"
        else:  # after a crash, the next worker may report a silence under a new id
            is_superseded = earlier.finding.opened < finding.opened
        if is_superseded:
            earlier.finding = replace(earlier.finding, closed=earlier.finding.closed or finding.opened)
            earlier.is_superseded, earlier.changed_s = True, now_s
            self._put_state(earlier)

    def _update_frost_states(self, farm: str, now_s: float) -> None:
        """Supersede a watch that became a warning, and upgrade `frost_unknown` while frost is possible."""
        states = list(self._frost_states[farm].values())
        warning_times = {state.finding.opened for state in states if state.finding.check == "frost"}
        is_frost_possible = any(finding.check in OUTLOOK_CHECKS for finding in self._list_open_frost_findings(farm))
        for state in states:
            check, closed = state.finding.check, state.finding.closed
            if check == "frost_watch" and closed in warning_times and not state.is_superseded:
                state.is_superseded = True
                self._put_state(state)
            elif check == "frost_unknown" and is_frost_possible and not closed and state.severity != "critical":
                state.severity, state.revision = "critical", state.revision + 1
                _start_revision(state, FrostEvidence(), now_s)
                self._put_state(state)

    def _list_open_frost_findings(self, farm: str) -> list[Finding]:
        return [state.finding for state in self._frost_states[farm].values() if not state.finding.closed]

    def _put_state(self, state: AlertState) -> None:
        finding, finding_id = state.finding, state.finding.id
        self.states[finding_id] = state
        if not finding.closed:
            self._last_opened[finding.farm, finding.sensor, finding.check] = state
        if finding.check in FROST_CHECKS:
            self._frost_states[finding.farm][finding_id] = state
        self.dirty_ids.add(finding_id)
        self._mark_candidate(finding_id, state)

    def _mark_candidate(self, finding_id: str, state: AlertState) -> None:
        for name in self.get_subscriptions(state.finding.farm) if state.should_notify else ():
            self._candidate_ids[name].add(finding_id)
            self.changed_routes.add(name)

    def _remove_farm(self, farm: str) -> None:
        for finding_id in [finding_id for finding_id, state in self.states.items() if state.finding.farm == farm]:
            self._remove_state(finding_id)

    def _remove_state(self, finding_id: str) -> None:
        self._frost_states[self.states.pop(finding_id).finding.farm].pop(finding_id, None)
        self.acknowledgements.pop(finding_id, None)
        self.dirty_ids.add(finding_id)


def _start_revision(state: AlertState, frost: FrostEvidence, now_s: float) -> None:
    state.changed_s, state.has_arrived = now_s, state.finding.check == "frost" and frost.phase == "arrived"
    state.is_late = now_s - max(state.finding.opened.timestamp(), frost.observed_s) > LATE_AFTER_S
    state.actionable_s = None
    state.actionable_s = compute_actionable_s(state, frost, now_s)


def _apply_restatement(
    state: AlertState, finding: Finding, frost: FrostEvidence, should_notify: bool, now_s: float
) -> bool:
    """Apply an update of an open finding. Return whether it can change which alerts are pending."""
    previous = parse_frost_evidence(state.finding)
    if (frost.stage, frost.observed_s) < (previous.stage, previous.observed_s):
        return False  # replayed after a worker's crash
    severity: Severity = max(state.severity, finding.severity, key=SEVERITY_RANKS.__getitem__)
    has_new_stage, state.finding = frost.stage > previous.stage, finding
    # A primed or historical frost or threshold is sent once a current reading restates it.
    is_revived = (
        should_notify and not state.should_notify and (finding.check in ("frost", "threshold") or has_new_stage)
    )
    if has_new_stage or is_revived or severity != state.severity:
        state.severity, state.revision = severity, state.revision + 1
        state.should_notify |= is_revived
        _start_revision(state, frost, now_s)
        return True
    if finding.check != "frost":
        return False
    previous_s, state.actionable_s = state.actionable_s, compute_actionable_s(state, frost, now_s)
    return state.actionable_s != previous_s
