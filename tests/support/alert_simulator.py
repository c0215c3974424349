"""The alert tracker, rate limiter and message formatting together, on a simulated clock. Nothing is sent."""

from dataclasses import replace
from datetime import UTC, datetime

from pydantic import TypeAdapter

from headland.pipeline.alerts.channel import Channel
from headland.pipeline.alerts.health import HealthTracker
from headland.pipeline.alerts.rate_limit import RateLimiter
from headland.pipeline.alerts.routes import Routing
from headland.pipeline.alerts.state import Acknowledgement
from headland.pipeline.alerts.store import AlertSnapshot
from headland.pipeline.model.records import Finding
from headland.pipeline.model.times import format_iso, to_datetime

EVENING_S = datetime(2026, 4, 7, 1, tzinfo=UTC).timestamp()  # 20:00 on the 6th in Chicago
SEVERITIES = {"frost_watch": "info", "frost": "critical", "range": "critical"}
WEBHOOK_URL = "json://127.0.0.1:1/unused"
SMS_URL = f"twilio://AC{'a' * 32}:{'b' * 32}@15550100000/15550100001"  # 160 characters
_SNAPSHOT_ADAPTER = TypeAdapter(AlertSnapshot)


class AlertSimulator:
    """Each keyword is a route's name, with its keys."""

    def __init__(self, **routes):
        routes = routes or {"phone": {}}
        self.routing = Routing(routes=[{"name": name, "url": WEBHOOK_URL} | keys for name, keys in routes.items()])
        self.channels = {route.name: Channel(route) for route in self.routing.routes}
        self.now_s, self.failing_routes, self.timezone = EVENING_S, set(), "America/Chicago"
        self.sent, self.sent_s = {name: [] for name in routes}, {name: [] for name in routes}
        self.build_link = None
        self.load_snapshot(AlertSnapshot())

    def load_snapshot(self, snapshot):
        self.tracker = snapshot.build_tracker(self.routing)
        self.health = HealthTracker(self.tracker, snapshot.routes.values())
        fits_by_route = {name: channel.fits_message for name, channel in self.channels.items()}
        self.limiter = RateLimiter(self.tracker, self.health, fits_by_route, self.build_link)

    def restart(self):
        snapshot = AlertSnapshot(self.tracker.states, {}, self.tracker.acknowledgements, self.health.routes)
        snapshot = _SNAPSHOT_ADAPTER.validate_json(_SNAPSHOT_ADAPTER.dump_json(snapshot))
        snapshot.mutes = self.tracker.mutes
        self.load_snapshot(snapshot)

    def update_finding(self, finding, page=True):
        self.tracker.update_finding(finding.to_dict() | {"page": page, "timezone": self.timezone}, self.now_s)
        return finding

    def open(self, check, sensor="air", farm="alder", age_s=0.0, page=True, severity=None, **evidence):
        severity, opened = severity or SEVERITIES.get(check, "warning"), to_datetime(self.now_s - age_s)
        finding = Finding("live", farm, sensor, check, severity, opened, None, f"<{check}>", evidence)
        return self.update_finding(finding, page)

    def open_frost(self, air_c, onset_s=None, **keys):
        """Open a warning of frost `onset_s` from now, or else a finding of frost that has arrived."""
        evidence = {"air_c": air_c, "trend_c_per_h": -1.2, "wet_bulb_c": air_c - 1, "threshold_c": 0.0, "chance": 0.85}
        evidence |= {"predicted_minimum_c": -3.1, "night": "2026-04-06", "observed_at": self.format_time()}
        evidence |= {"phase": "expected" if onset_s else "arrived", "expected_at": self.format_time(onset_s or 0)}
        return self.open("frost", **evidence | keys)

    def update_frost(self, finding, air_c, **evidence):
        reading = {"air_c": air_c, "wet_bulb_c": air_c - 1, "observed_at": self.format_time()}
        closed = to_datetime(self.now_s) if evidence.get("phase") == "over" else None
        return self.update_finding(replace(finding, closed=closed, evidence=finding.evidence | reading | evidence))

    def close(self, finding, page=True, **evidence):
        closed = replace(finding, closed=to_datetime(self.now_s), evidence=finding.evidence | evidence)
        return self.update_finding(closed, page)

    def acknowledge(self, finding, person="Sam"):
        revision = self.tracker.states[finding.id].revision
        self.tracker.set_acknowledgement(Acknowledgement(finding.id, revision, person, self.now_s))

    def format_time(self, offset_s=0.0):
        return format_iso(to_datetime(self.now_s + offset_s))

    def advance(self, seconds=60, step_s=1):
        """A send takes no time."""
        for _ in range(round(seconds / step_s)):
            self.now_s += step_s
            while notifications := list(self.limiter.take_due_notifications(self.now_s)):
                for notification in notifications:
                    name = notification.route_state.route.name
                    error = f"route {name!r} (JSON) answered 503" if name in self.failing_routes else None
                    if not error:
                        self.sent[name].append(notification.message)
                        self.sent_s[name].append(self.now_s)
                    self.limiter.record_result(notification, error, self.now_s)

    def get_titles(self, name="phone"):
        """Advance the clock by a minute, and return the titles of all messages sent on the route."""
        self.advance()
        return [message.title for message in self.sent[name]]

    def get_minutes(self, name="phone"):
        """Return the time of each message on the route, in whole minutes from the start."""
        return [int((sent_s - EVENING_S) // 60) for sent_s in self.sent_s[name]]
