"""Read the catalogs of live farms, compare them with new ones, and format them as `catalog push` reads them."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from aiokafka import ConsumerRecord, TopicPartition

from ...detectors.engine import Engine
from ...detectors.engine.farm_state import FarmState
from ...pipeline.catalog import Sensor, build_catalog_table, have_same_encoding
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.kafka import clients
from ...pipeline.kafka.backlog import fetch_offsets
from ...pipeline.kafka.topics import compute_partition, ensure_topics
from ...pipeline.model.records import LIVE, FarmKey
from ...pipeline.notices import NOTICE, FarmCatalog, Rule
from ...pipeline.text import escape_formulas
from ...pipeline.worker.processor import BatchProcessor
from ...pipeline.worker.state_store import SavedFarm, read_saved_farms

type Cells = dict[str, Any]  # by column of `sensors.csv`


@dataclass(frozen=True)
class CatalogDiff:
    """What a push changes on one farm. The fields are those of `--json`."""

    farm: str
    is_new: bool
    added: dict[str, Cells]  # by sensor
    dropped: list[str]
    changed: dict[str, dict[str, tuple[Any, Any]]]  # by sensor and column: the old and the new cell
    reset: list[str]  # the changed sensors whose values get another meaning, so that their state is reset
    settings: tuple[list[Cells], list[Cells]] | None  # the old and the new rules, if they differ

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.dropped or self.changed or self.settings)


def read_catalogs(services: Services, farms: Collection[str] | None = None) -> dict[str, FarmCatalog]:
    """Return the catalog of those of `farms`, or of all live farms, that have one, in name order.

    This includes every push that Kafka has acknowledged, even if no worker has read it yet.
    """
    with clients.translate_kafka_errors(services):
        saved_farms, records, partition_count = asyncio.run(_read_state_and_notices(services, farms))
    pending = [(record, farm) for record in records if (farm := _parse_notice_farm(record))]
    catalogs = {}
    if pending_farms := {farm for _, farm in pending}:
        processor = BatchProcessor(Engine(), partition_count)
        affected = {key: saved_farms.pop(key) for key in list(saved_farms) if key[1] in pending_farms}
        processor.restore(affected, dict.fromkeys(range(partition_count), 2**63))
        processor.process([record for record, _ in pending])
        catalogs = {farm: catalog for farm in pending_farms if (catalog := processor.find_catalog((LIVE, farm)))}
    for (run, farm), saved in saved_farms.items():
        if run == LIVE and saved.state and (farms is None or farm in farms):
            state = FarmState.from_bytes(saved.state)
            catalogs[farm] = FarmCatalog(farm=farm, sensors=tuple(filter(None, state.sensors)), rules=state.rules)
    return {farm: catalogs[farm] for farm in sorted(catalogs) if farms is None or farm in farms}


def require_catalog(services: Services, farm: str) -> FarmCatalog:
    if catalog := read_catalogs(services, {farm}).get(farm):
        return catalog
    raise HeadlandError(f"no catalog: {format_unknown_name('live farm', farm, read_catalogs(services))}")


async def _read_state_and_notices(
    services: Services, farms: Collection[str] | None
) -> tuple[dict[FarmKey, SavedFarm], list[ConsumerRecord], int]:
    """Return the saved farms, the later records that may be notices, and the partition count."""
    topics = await ensure_topics(services)
    count = topics.partitions
    numbers = list(range(count) if farms is None else {compute_partition(farm, count) for farm in farms})
    committed, _ = await fetch_offsets(services)  # first, so that the state includes every earlier message
    saved_farms = await read_saved_farms(services, topics, numbers)
    async with clients.open_consumer(services, fetch_max_wait_ms=10) as consumer:
        partitions = [TopicPartition(topics.observations, number) for number in numbers]
        unsaved = clients.read_to_end(consumer, partitions, dict(enumerate(committed)))
        records = [record async for record in unsaved if b'"kind"' in (record.value or b"")]
    return saved_farms, records, count


def _parse_notice_farm(record: ConsumerRecord) -> str | None:
    try:
        return NOTICE.validate_json(record.value or b"").farm
    except ValueError:
        return None


def compare_catalogs(current: FarmCatalog | None, pushed: FarmCatalog) -> CatalogDiff:
    old, new = ({sensor.name: sensor for sensor in catalog.sensors} if catalog else {} for catalog in (current, pushed))
    different = [sensor for name, sensor in new.items() if sensor != old.get(name)]
    new_cells = _build_cells(different)
    old_cells = _build_cells([old[name] for name in new_cells if name in old])
    changed = {
        name: {
            column: (cells.get(column), new_cells[name].get(column))
            for column in cells | new_cells[name]
            if cells.get(column) != new_cells[name].get(column)
        }
        for name, cells in old_cells.items()
    }
    old_rules, new_rules = _dump_rules(current.rules if current else ()), _dump_rules(pushed.rules)
    return CatalogDiff(
        pushed.farm,
        is_new=current is None,
        added={name: cells for name, cells in new_cells.items() if name not in old},
        dropped=[] if pushed.keeps_other_sensors else sorted(old.keys() - new.keys()),
        changed=changed,
        reset=[name for name in changed if not have_same_encoding(old[name], new[name])],
        settings=None if pushed.keeps_rules or old_rules == new_rules else (old_rules, new_rules),
    )


def _build_cells(sensors: Sequence[Sensor]) -> dict[str, Cells]:
    rows = build_catalog_table({"": sensors}).drop("farm").iter_rows(named=True) if sensors else ()
    return {row.pop("sensor"): {column: cell for column, cell in row.items() if cell is not None} for row in rows}


def _dump_rules(rules: Iterable[Rule]) -> list[Cells]:
    """Omit `farm`, which is this farm or unset, and the other unset keys. A setting may be null."""
    dumps = (rule.model_dump(mode="json", exclude={"farm"}).items() for rule in rules)
    return [{key: value for key, value in dump if value is not None or key not in Rule.model_fields} for dump in dumps]


def format_diff(diff: CatalogDiff) -> str:
    if diff.is_new:
        return f"{diff.farm}: a new farm. Sensors: {len(diff.added):,}."
    lines = [f"{diff.farm}:"]
    lines += (
        f"  + {name}: {cells['quantity']}, {cells.get('unit') or 'no unit'}" for name, cells in diff.added.items()
    )
    lines += (f"  - {name} (no longer checked; its findings close)" for name in diff.dropped)
    for name, columns in diff.changed.items():
        cells = (f"{column} {_format_cell(old)} -> {_format_cell(new)}" for column, (old, new) in columns.items())
        note = " (its baselines restart; its findings close)" if name in diff.reset else ""
        lines.append(f"  ~ {name}: {', '.join(cells)}{note}")
    if diff.settings:
        old, new = diff.settings
        changes = [("-", rule) for rule in old if rule not in new] + [("+", rule) for rule in new if rule not in old]
        lines += [f"  {sign} rule {_format_rule(rule)}" for sign, rule in changes] or ["  ~ the order of the rules"]
    return "\n".join(lines)


def _format_cell(cell: object) -> str:
    return "(empty)" if cell is None else str(cell)


def _format_rule(rule: Cells) -> str:
    return yaml.safe_dump(rule, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**31).strip()


def format_sensors_csv(catalogs: Iterable[FarmCatalog]) -> str:
    sensors = {catalog.farm: sorted(catalog.sensors, key=lambda sensor: sensor.name) for catalog in catalogs}
    return escape_formulas(build_catalog_table(sensors)).write_csv()


def format_settings_yaml(catalogs: Iterable[FarmCatalog]) -> str:
    """Omit a rule for a sensor that its farm lacks: it has no effect, and a settings file may not name one."""
    rules = [
        {"check": rule["check"], "farm": catalog.farm} | rule
        for catalog in catalogs
        for rule in _dump_rules(catalog.rules)
        if rule.get("sensor") in (None, *(sensor.name for sensor in catalog.sensors))
    ]
    return yaml.safe_dump({"checks": rules}, sort_keys=False, allow_unicode=True)
