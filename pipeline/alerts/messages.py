"""Compose a route's next message from as many of its pending alerts as fit."""

import math
import shlex
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

from ..access.links import is_public
from ..model.records import CONDITION_CHECKS, FROST_CHECKS
from ..model.times import format_local_time, to_datetime
from ..text import format_count, format_list, format_sentence
from .channel import Message
from .health import RouteNotice
from .routes import SEVERITY_RANKS, Route
from .state import PendingAlert
from .wording import format_compact_line, format_group_line, format_headline, format_line, get_notify_type

MAX_ITEMS_PER_MESSAGE = 400  # bounds the cost of composing one
MAX_UNGROUPED_ALERTS = 3  # more alerts than this for one farm and fault share a line
COMPACT_AFTER_MESSAGES = 10  # lines are compact if more messages than this would each hold fewer alerts than this
MAX_MESSAGES_WITH_LINKS = 3  # a longer batch has none, so that they never delay a warning for long

type FitsMessage = Callable[[Message], bool]
type BuildLink = Callable[[str], str]  # from a finding's id to its URL


def compose_message(
    alerts: Sequence[PendingAlert], fits_message: FitsMessage, now_s: float, build_link: BuildLink | None = None
) -> tuple[Message, list[PendingAlert]]:
    """Return the message and the alerts that it names: the most severe first, and among frosts the coldest."""
    alerts = sorted(alerts, key=_get_sort_key)
    kind = _get_kind(alerts[0], now_s)
    alerts = [alert for alert in alerts if _get_kind(alert, now_s) == kind]
    group_sizes = Counter(map(_get_group_key, alerts))
    is_acknowledgement = alerts[0].transition == "acknowledged"

    def pack_alerts(format_alert: Callable[[PendingAlert, float], str], has_links: bool = False) -> tuple[Message, int]:
        def format_link(alert: PendingAlert) -> str:
            return f"\n{build_link(alert.id)}" if build_link and has_links else ""

        def render_message(count: int) -> Message:
            lines, has_many_farms = [], len({alert.finding.farm for alert in alerts[:count]}) > 1
            for (farm, check, is_closed), group in groupby(alerts[:count], _get_group_key):
                is_large = group_sizes[farm, check, is_closed] > MAX_UNGROUPED_ALERTS
                if is_large and check not in CONDITION_CHECKS and not is_acknowledgement:
                    texts = [format_group_line(members := list(group)) + format_link(members[0])]
                else:
                    texts = [format_alert(alert, now_s) + format_link(alert) for alert in group]
                lines += [f"{farm}: {text}" for text in texts] if has_many_farms else texts
            lines += [f"{len(alerts) - count:,} more to follow."] if count < len(alerts) else []
            return Message(_format_title(alerts[:count], now_s), "\n".join(lines), get_notify_type(alerts[0]))

        return _pack_items(len(alerts), render_message, fits_message)

    if build_link:
        message, count = pack_alerts(format_line, has_links=True)
        # Links may cost a few more messages. Only a lone critical alert is worth splitting in two for its link.
        is_worth_splitting = (
            len(alerts) == 1 and _needs_acknowledgement(alerts[0]) and is_public(build_link(alerts[0].id))
        )
        if len(alerts) / count <= MAX_MESSAGES_WITH_LINKS and (fits_message(message) or is_worth_splitting):
            return _add_acknowledgement_hint(message, alerts[:count], fits_message), alerts[:count]
    message, count = pack_alerts(format_line)
    if count < COMPACT_AFTER_MESSAGES < len(alerts) / count:
        message, count = pack_alerts(format_compact_line)
    return _add_acknowledgement_hint(message, alerts[:count], fits_message), alerts[:count]


def compose_notice(notices: Sequence[RouteNotice], fits_message: FitsMessage) -> tuple[Message, list[RouteNotice]]:
    """Return a message about routes, and the notices that it holds. It names no farm."""
    kind, name = notices[0].kind, notices[0].health.name
    notices = [notice for notice in notices if notice.kind == kind]
    if kind == "canary":
        return Message("Headland nightly test", f"Route {name} works. No action is needed.", is_silent=True), notices
    if kind == "probe":
        return Message(f"Alert route working again: {name}", "It had been failing.", is_silent=True), notices

    def render_message(count: int) -> Message:
        subject = name if count == 1 else format_count(count, "route")
        lines = "\n".join(map(_format_notice, notices[:count]))
        if kind == "down":
            return Message(f"Alert route failing: {subject}", lines, "warning")
        return Message(f"Alert route working again: {subject}", lines, is_silent=True)

    message, count = _pack_items(len(notices), render_message, fits_message)
    return message, notices[:count]


def build_test_message(route: Route) -> Message:
    farms = format_list(route.farms) if route.farms else "every farm"
    scope = "receives only escalations" if route.escalation_only else f"covers {farms}, at {route.severity} and above"
    return Message("Headland test", f"Route {route.name} works. It {scope}.")


def _pack_items(
    item_count: int, render_message: Callable[[int], Message], fits_message: FitsMessage
) -> tuple[Message, int]:
    """Return the message with the most leading items that fits, and their count. A channel splits a lone item."""
    counts = range(1, min(item_count, MAX_ITEMS_PER_MESSAGE) + 1)
    count = max(bisect_left(counts, True, key=lambda count: not fits_message(render_message(count))), 1)
    return render_message(count), count


def _get_sort_key(alert: PendingAlert) -> tuple[object, ...]:
    finding, frost = alert.finding, alert.frost
    temperature_c = frost.air_c if alert.has_arrived or frost.predicted_minimum_c is None else frost.predicted_minimum_c
    is_success = get_notify_type(alert) == "success"
    status = alert.transition == "acknowledged", alert.is_closed, is_success, -SEVERITY_RANKS[alert.severity]
    coldness = not alert.has_arrived, math.inf if temperature_c is None else temperature_c
    return *status, finding.check != "frost", *coldness, *_get_group_key(alert), finding.sensor


def _get_kind(alert: PendingAlert, now_s: float) -> tuple[object, ...]:
    """Only alerts of one kind share a message, so that a title about frost is true of every line."""
    suffix = _get_title_suffix(alert)
    if alert.transition == "acknowledged" or (alert.is_closed and alert.finding.check in CONDITION_CHECKS):
        return format_headline(alert, now_s), suffix
    return alert.finding.check if alert.finding.check in FROST_CHECKS else None, alert.has_arrived, suffix


def _get_group_key(alert: PendingAlert) -> tuple[str, str, bool]:
    return alert.finding.farm, alert.finding.check, alert.is_closed


def _format_title(alerts: Sequence[PendingAlert], now_s: float) -> str:
    first = alerts[0]
    key = first.finding.check, first.is_closed
    farms = [alert.finding.farm for alert in alerts if (alert.finding.check, alert.is_closed) == key]
    location = farms[0] if len(set(farms)) == 1 else format_count(len(set(farms)), "farm")
    others = f", and {len(alerts) - len(farms):,} more" if len(farms) < len(alerts) else ""
    return f"{format_headline(first, now_s)}: {location}{others}{_get_title_suffix(first)}"


def _get_title_suffix(alert: PendingAlert) -> str:
    if alert.transition == "upgraded" and alert.finding.check not in FROST_CHECKS:  # their headlines show it
        return f" (now {alert.severity})"
    return {"repeated": " (reminder)", "escalated": " (not acknowledged)"}.get(alert.transition, "")


def _needs_acknowledgement(alert: PendingAlert) -> bool:
    return alert.severity == "critical" and not (alert.is_closed or alert.acknowledgement)


def _add_acknowledgement_hint(message: Message, alerts: Sequence[PendingAlert], fits_message: FitsMessage) -> Message:
    if not any(map(_needs_acknowledgement, alerts)):
        return message
    farms = {alert.finding.farm for alert in alerts}
    argument = shlex.quote(farms.pop()) if len(farms) == 1 else "FARM"
    extended = message._replace(body=f"{message.body}\nTo stop reminders: headland alerts acknowledge {argument}")
    return extended if fits_message(extended) else message


def _format_notice(notice: RouteNotice) -> str:
    health = notice.health
    if notice.kind == "recovered":
        return f"Route {health.name} is delivering alerts again."
    since = format_local_time(to_datetime(health.failing_since_s or 0), None)
    return f"{format_sentence(health.error or '')} It has delivered nothing since {since}."
