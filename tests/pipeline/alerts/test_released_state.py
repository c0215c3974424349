"""The alert topic as a 0.2.0 worker left it. Never regenerate the file with later code.

Farms alder and birch each have an open frost warning, and birch's is muted. Route `phone` was notified of alder's, and
route `office` was returning HTTP 503.
"""

import asyncio
import json
from pathlib import Path

import pytest
from alert_simulator import AlertSimulator

from headland.pipeline.alerts.routes import Routing
from headland.pipeline.alerts.store import AlertSnapshot, parse_alert_state, read_snapshot
from headland.pipeline.errors import HeadlandError
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.topics import ensure_topics
from headland.pipeline.model.times import HOUR_S

RECORDS = list(map(json.loads, (Path(__file__).parents[2] / "data/alert-state-0.2.0.jsonl").read_bytes().splitlines()))
SAVED_AT_S = 1_799_278_480


async def load_tracker(services, routing):
    topics = await ensure_topics(services)
    async with clients.open_producer(services) as producer:
        for record in RECORDS:
            await producer.send_and_wait(topics.alerts, record["value"].encode(), record["key"].encode())
    return (await read_snapshot(services)).build_tracker(routing)


def test_notifications_resume_with_none_repeated_and_none_lost(harness):
    routing = Routing(routes=[{"name": name, "url": f"json://127.0.0.1/{name}"} for name in ("phone", "office")])
    tracker = asyncio.run(load_tracker(harness.services, routing))

    def list_pending():
        return [
            [(alert.finding.farm, alert.transition) for alert in tracker.get_pending_notifications(route, SAVED_AT_S)]
            for route in routing.routes
        ]

    assert len(tracker.states) == 4
    assert list(tracker.mutes) == [("birch", "air", "frost")]
    assert list_pending() == [[], [("alder", "opened")]]
    finding = json.loads(RECORDS[0]["value"])["finding"]
    tracker.update_finding(finding | {"closed": "2027-01-06T23:30:00Z", "page": True}, SAVED_AT_S)
    assert list_pending()[0] == [("alder", "closed")]


def test_an_open_critical_alert_does_not_repeat_or_escalate_until_it_is_restated():
    simulator = AlertSimulator(phone={"escalate_to": "neighbour"}, neighbour={"escalation_only": True})
    state = parse_alert_state(RECORDS[3]["value"].encode())
    simulator.now_s = SAVED_AT_S
    simulator.load_snapshot(AlertSnapshot({state.finding.id: state}))
    simulator.advance(2 * HOUR_S, step_s=10)
    assert simulator.sent == {"phone": [], "neighbour": []}
    simulator.update_frost(state.finding, -1.0, night="2027-01-06", phase="arrived")
    simulator.advance(15 * 60)
    assert simulator.get_titles() == ["Frost now: alder", "Frost now: alder (reminder)"]
    assert simulator.get_titles("neighbour") == ["Frost now: alder (not acknowledged)"]


def test_an_unknown_stored_key_is_an_error():
    with pytest.raises(HeadlandError, match="acknowledged_by"):
        parse_alert_state(json.dumps(json.loads(RECORDS[0]["value"]) | {"acknowledged_by": "sam"}).encode())
