"""The compacted alerts topic: the sender saves its state there, and commands write mutes and acknowledgements."""

import asyncio
import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from pydantic import TypeAdapter

from ..config import Services
from ..errors import HeadlandError
from ..kafka import clients
from ..kafka.topics import ensure_topics
from .health import HealthTracker
from .routes import Routing
from .state import Acknowledgement, AlertState, Mute, MuteKey, RouteHealth
from .tracker import AlertTracker

RENAMED_KEYS = {"told": "last_notified_by_route", "is_news": "should_notify"}  # from the 0.2.0 name to the current
# A record's key is a JSON list that starts with one of these.
_STATE_KIND, _MUTE_KIND, _ACKNOWLEDGEMENT_KIND, _HEALTH_KIND = "case", "mute", "acknowledgement", "route"
_LINK_KEY_KIND = "link key"
_STATE_ADAPTER, _MUTE_ADAPTER = TypeAdapter(AlertState), TypeAdapter(Mute)
_ACKNOWLEDGEMENT_ADAPTER, _HEALTH_ADAPTER = TypeAdapter(Acknowledgement), TypeAdapter(RouteHealth)

type _Record = tuple[Sequence[str | None], bytes | None]  # a key, and a value or None to delete it


def parse_alert_state(value: bytes) -> AlertState:
    """Raise on an unknown key, since dropping one that was renamed would repeat or lose notifications."""
    stored = {RENAMED_KEYS.get(key) or key: item for key, item in json.loads(value).items()}
    if unknown_keys := stored.keys() - {field.name for field in fields(AlertState)}:
        raise HeadlandError(f"the alert state has unknown keys {sorted(unknown_keys)}, from a newer Headland: upgrade")
    return _STATE_ADAPTER.validate_python(stored)


@dataclass
class AlertSnapshot:
    """The topic's content, which can be read without the routes."""

    states: dict[str, AlertState] = field(default_factory=dict)  # by finding id
    mutes: dict[MuteKey, Mute] = field(default_factory=dict)
    acknowledgements: dict[str, Acknowledgement] = field(default_factory=dict)  # by finding id
    routes: dict[str, RouteHealth] = field(default_factory=dict)  # by name
    link_key: bytes | None = field(default=None, repr=False)  # signs the links in alerts

    @classmethod
    async def load(cls, topic: str, consumer: AIOKafkaConsumer) -> Self:
        partition, snapshot = TopicPartition(topic, 0), cls()
        records = {record.key: record async for record in clients.read_to_end(consumer, [partition])}.values()
        # The consumer may have fetched, and skipped, a command's record that was written during the read.
        consumer.seek(partition, max((record.offset + 1 for record in records), default=0))
        for record in records:
            snapshot.apply_record(record)
        return snapshot

    def apply_record(self, record: ConsumerRecord) -> None:
        kind, *names = json.loads(record.key or b"")
        tables: dict[str, tuple[dict[Any, Any], Callable[[bytes], object]]] = {
            _STATE_KIND: (self.states, parse_alert_state),
            _MUTE_KIND: (self.mutes, _MUTE_ADAPTER.validate_json),
            _ACKNOWLEDGEMENT_KIND: (self.acknowledgements, _ACKNOWLEDGEMENT_ADAPTER.validate_json),
            _HEALTH_KIND: (self.routes, _HEALTH_ADAPTER.validate_json),
        }
        if kind == _LINK_KEY_KIND:
            self.link_key = record.value
        elif kind in tables:
            (table, parse_value), key = tables[kind], tuple(names) if kind == _MUTE_KIND else names[0]
            if record.value:
                table[key] = parse_value(record.value)
            else:
                table.pop(key, None)

    def list_critical_states(self) -> list[AlertState]:
        """Return the open critical alerts, by farm and sensor."""
        states = (state for state in self.states.values() if state.should_notify and not state.finding.closed)
        critical_states = (state for state in states if state.severity == "critical")
        return sorted(critical_states, key=lambda state: (state.finding.farm, state.finding.sensor))

    def get_revision(self, finding_id: str) -> int:
        """A finding has no alert state if it is in a run, or if no route is configured."""
        return state.revision if (state := self.states.get(finding_id)) else 0

    def get_acknowledgement(self, finding_id: str) -> Acknowledgement | None:
        """Return the acknowledgement of the alert's current revision."""
        acknowledgement = self.acknowledgements.get(finding_id)
        return (
            acknowledgement if acknowledgement and acknowledgement.revision == self.get_revision(finding_id) else None
        )

    def build_tracker(self, routing: Routing) -> AlertTracker:
        tracker = AlertTracker(routing, self.states.values())
        for key, mute in self.mutes.items():
            tracker.set_mute(key, mute)
        for acknowledgement in self.acknowledgements.values():
            tracker.set_acknowledgement(acknowledgement)
        return tracker


class AlertStore:
    """The sender's state. `consumer` is in no group, and is positioned at the end of `snapshot`."""

    def __init__(self, topic: str, consumer: AIOKafkaConsumer, snapshot: AlertSnapshot, routing: Routing) -> None:
        self._topic, self._consumer = topic, consumer
        self.tracker = snapshot.build_tracker(routing)
        self.health = HealthTracker(self.tracker, snapshot.routes.values())
        self._saved_ids = set(self.tracker.states)
        self.link_key, self._is_link_key_saved = snapshot.link_key or secrets.token_bytes(32), bool(snapshot.link_key)

    async def poll_commands(self) -> None:
        """Apply the mutes and acknowledgements that were written since the last call."""
        for records in (await self._consumer.getmany()).values():
            for record in records:
                self._apply_command(record)

    async def save(self, producer: AIOKafkaProducer) -> None:
        records: list[_Record] = [] if self._is_link_key_saved else [((_LINK_KEY_KIND, None), self.link_key)]
        while self.tracker.dirty_ids:
            finding_id = self.tracker.dirty_ids.pop()
            if state := self.tracker.states.get(finding_id):
                self._saved_ids.add(finding_id)
                records.append(((_STATE_KIND, finding_id), _STATE_ADAPTER.dump_json(state)))
            elif finding_id in self._saved_ids:
                self._saved_ids.remove(finding_id)
                records += [((_STATE_KIND, finding_id), None), ((_ACKNOWLEDGEMENT_KIND, finding_id), None)]
        while self.health.dirty_names:
            health = self.health.routes.get(name := self.health.dirty_names.pop())
            records.append(((_HEALTH_KIND, name), _HEALTH_ADAPTER.dump_json(health) if health else None))
        await _send_records(producer, self._topic, records)
        self._is_link_key_saved = True

    def _apply_command(self, record: ConsumerRecord) -> None:
        if (key := json.loads(record.key or b""))[0] == _MUTE_KIND:
            mute = _MUTE_ADAPTER.validate_json(record.value) if record.value else None
            self.tracker.set_mute((key[1], key[2], key[3]), mute)
        elif key[0] == _ACKNOWLEDGEMENT_KIND and record.value:
            self.tracker.set_acknowledgement(_ACKNOWLEDGEMENT_ADAPTER.validate_json(record.value))


async def read_snapshot(services: Services) -> AlertSnapshot:
    topics = await ensure_topics(services)
    async with clients.open_consumer(services, fetch_max_wait_ms=10) as consumer:
        return await AlertSnapshot.load(topics.alerts, consumer)


async def write_mute(services: Services, mute: Mute, is_removed: bool = False) -> None:
    key = _MUTE_KIND, mute.farm, mute.sensor, mute.check
    await _write_records(services, [(key, None if is_removed else _MUTE_ADAPTER.dump_json(mute))])


async def write_acknowledgements(services: Services, acknowledgements: Iterable[Acknowledgement]) -> None:
    records = [
        ((_ACKNOWLEDGEMENT_KIND, acknowledgement.finding_id), _ACKNOWLEDGEMENT_ADAPTER.dump_json(acknowledgement))
        for acknowledgement in acknowledgements
    ]
    await _write_records(services, records)


async def delete_alert_records(services: Services, finding_ids: Iterable[str], mute_keys: Iterable[MuteKey]) -> None:
    """Delete the state and acknowledgement of each finding, and the mutes."""
    keys = [(kind, finding_id) for finding_id in finding_ids for kind in (_STATE_KIND, _ACKNOWLEDGEMENT_KIND)]
    await _write_records(services, [(key, None) for key in (*keys, *((_MUTE_KIND, *key) for key in mute_keys))])


async def _write_records(services: Services, records: Iterable[_Record]) -> None:
    topics = await ensure_topics(services)
    async with clients.open_producer(services) as producer, asyncio.timeout(clients.REQUEST_TIMEOUT_S):
        await _send_records(producer, topics.alerts, records)


async def _send_records(producer: AIOKafkaProducer, topic: str, records: Iterable[_Record]) -> None:
    await asyncio.gather(*[await producer.send(topic, value, json.dumps(key).encode()) for key, value in records])
