"""Schedule each route's next message: priorities, batching, rate limits and retries with backoff. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from ..model.records import CONDITION_CHECKS, FROST_CHECKS
from ..model.times import HOUR_S, MINUTE_S
from .channel import Message
from .health import HealthTracker, RouteNotice
from .messages import FitsMessage, compose_message, compose_notice
from .repeats import INITIAL_INTERVAL_S as INITIAL_REPEAT_INTERVAL_S
from .routes import Route
from .state import PendingAlert
from .tracker import AlertTracker

BURST_SIZE = 3  # batches within RATE_WINDOW_S; after these the interval doubles with each batch
RATE_WINDOW_S = 6 * HOUR_S
INITIAL_INTERVAL_S = MINUTE_S
INITIAL_RETRY_DELAY_S = 1.0
RECHECK_INTERVAL_S = MINUTE_S  # to detect an expired mute, or a repeat that is almost due
SHORT_WINDOW_FRACTION = 0.2  # of `gather`


class Priority(IntEnum):
    """Each has its own BackoffState, so that a lower priority's messages and failures never delay a higher one."""

    IMMEDIATE = 0
    URGENT = 1
    REPEAT = 2
    NOTICE = 3
    NORMAL = 4


def get_priority(alert: PendingAlert) -> Priority:
    check = alert.finding.check
    if alert.transition == "repeated":
        return Priority.REPEAT
    if alert.transition == "acknowledged":
        return Priority.URGENT
    is_frost_due = check in FROST_CHECKS and not alert.is_closed and (alert.has_arrived or alert.is_actionable)
    if is_frost_due or alert.transition == "escalated":
        return Priority.IMMEDIATE
    return Priority.URGENT if check in CONDITION_CHECKS and alert.severity == "critical" else Priority.NORMAL


@dataclass
class BackoffState:
    gather_s: float
    min_interval_s: float
    max_interval_s: float
    max_retry_delay_s: float
    sent_times_s: list[float] = field(default_factory=list)
    retry_delay_s: float = 0.0  # 0 unless the last attempt failed
    next_send_s: float = 0.0

    def record_success(self, now_s: float, is_batch_complete: bool) -> None:
        """A batch counts once, however many messages it needs."""
        self.retry_delay_s = 0.0
        if is_batch_complete:
            # The interval has reached its maximum long before 16 batches.
            self.sent_times_s = [
                *(sent_s for sent_s in self.sent_times_s[-15:] if now_s - sent_s < RATE_WINDOW_S),
                now_s,
            ]
            excess = len(self.sent_times_s) - BURST_SIZE
            interval_s = min(INITIAL_INTERVAL_S * 2**excess, self.max_interval_s) if excess >= 0 else 0
            self.next_send_s = now_s + max(interval_s, self.min_interval_s)

    def record_failure(self, now_s: float) -> None:
        self.retry_delay_s = min(2 * self.retry_delay_s or INITIAL_RETRY_DELAY_S, self.max_retry_delay_s)
        self.next_send_s = now_s + self.retry_delay_s


class RouteState:
    def __init__(self, route: Route, fits_message: FitsMessage, gather_s: float) -> None:
        self.route, self.fits_message = route, fits_message
        short_gather_s = gather_s * SHORT_WINDOW_FRACTION
        # Combines the repeats of farms whose alerts started at different times.
        repeat_s = min(route.repeat_s or INITIAL_REPEAT_INTERVAL_S, INITIAL_REPEAT_INTERVAL_S) / 2
        self.backoffs = {
            Priority.IMMEDIATE: BackoffState(short_gather_s, gather_s / 2, gather_s / 2, 30.0),
            Priority.URGENT: BackoffState(gather_s, 0.0, 10 * MINUTE_S, 30.0),
            Priority.REPEAT: BackoffState(short_gather_s, repeat_s, repeat_s, 30.0),
            Priority.NOTICE: BackoffState(gather_s, 0.0, 2 * HOUR_S, 5 * MINUTE_S),
            Priority.NORMAL: BackoffState(gather_s, 0.0, 2 * HOUR_S, 5 * MINUTE_S),
        }
        self.is_sending = False  # one message is in flight at a time, so a crash repeats at most one
        self.next_check_s = 0.0


class Notification(NamedTuple):
    route_state: RouteState
    priority: Priority
    message: Message
    alerts: list[PendingAlert]  # those that the message names
    notices: list[RouteNotice]
    is_batch_complete: bool


class RateLimiter:
    def __init__(
        self,
        tracker: AlertTracker,
        health: HealthTracker,
        fits_by_route: Mapping[str, FitsMessage],
        build_link: Callable[[str, float, str], str] | None = None,
    ) -> None:
        """`build_link` takes a route's name, the time and a finding's id, and returns the finding's URL."""
        self._build_link = build_link
        self._tracker, self._health, self._gather_s = tracker, health, tracker.routing.gather_s
        self._route_states = {
            route.name: RouteState(route, fits_by_route[route.name], self._gather_s) for route in tracker.routing.routes
        }

    def take_due_notifications(self, now_s: float) -> Iterator[Notification]:
        """Yield at most one notification per route. The caller must pass each to `record_result`."""
        while self._tracker.changed_routes:
            state = self._route_states[self._tracker.changed_routes.pop()]
            state.next_check_s = min(state.next_check_s, now_s + self._gather_s * SHORT_WINDOW_FRACTION)
        for state in self._route_states.values():
            if not state.is_sending and now_s >= state.next_check_s and (notification := self._find_due(state, now_s)):
                state.is_sending = True
                yield notification

    def record_result(self, notification: Notification, error: str | None, now_s: float) -> None:
        state = notification.route_state
        state.is_sending, state.next_check_s = False, now_s
        backoff = state.backoffs[notification.priority]
        if error:
            backoff.record_failure(now_s)
            self._health.record_failure(state.route, error, now_s)
        else:
            backoff.record_success(now_s, notification.is_batch_complete)
            self._tracker.record_delivery(state.route, notification.alerts, now_s)
            self._health.record_delivery(state.route, notification.notices, now_s)

    def _find_due(self, state: RouteState, now_s: float) -> Notification | None:
        pending = self._tracker.get_pending_notifications(state.route, now_s, RECHECK_INTERVAL_S)
        queues: defaultdict[Priority, list[PendingAlert]] = defaultdict(list)
        for alert in pending:
            queues[get_priority(alert)].append(alert)
        notices = list(self._health.iter_notices(state.route, any(alert.ready_s <= now_s for alert in pending)))
        state.next_check_s = now_s + RECHECK_INTERVAL_S
        for priority, backoff in state.backoffs.items():
            if not (items := notices if priority == Priority.NOTICE else queues[priority]):
                continue
            due_s = max(min(item.ready_s for item in items) + backoff.gather_s, backoff.next_send_s)
            if due_s <= now_s and priority == Priority.NOTICE:
                message, included = compose_notice(notices, state.fits_message)
                return Notification(state, priority, message, [], included, len(included) == len(notices))
            if due_s <= now_s:
                batch = [alert for alert in queues[priority] if alert.ready_s <= now_s]
                build_link = self._build_link and partial(self._build_link, state.route.name, now_s)
                message, named = compose_message(batch, state.fits_message, now_s, build_link)
                return Notification(state, priority, message, named, [], len(named) == len(batch))
            state.next_check_s = min(state.next_check_s, due_s)
            if priority <= Priority.URGENT and due_s <= now_s + self._gather_s and not backoff.retry_delay_s:
                break  # a message of higher priority is almost due, and a slow send would delay it
        return None
