"""Run the detectors in process, on a DataFrame or on a stream of notices and observation batches."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Self

import numpy as np
import polars as pl

from ..detectors import Detector, SensorDetector
from ..detectors.engine import Engine
from ..pipeline.assessment import Assessment
from ..pipeline.catalog import Catalog
from ..pipeline.errors import HeadlandError
from ..pipeline.model.records import FROST_OUTLOOK, LIVE, Finding, as_observations
from ..pipeline.notices import FalseAlarm, FarmCatalog, Notice, Rule
from ..pipeline.results.writer import ResultsWriter
from ..producers.files.source.ordering import OrderTracker, align_to_observations

type StreamItem = Notice | pl.DataFrame
type Detectors = Sequence[Detector | SensorDetector] | None  # None selects all installed detectors
type Advance = Callable[[int], None]  # a progress callback, which receives the number of completed steps

SHARD_COUNT = 2  # fixed, so that the order of the output rows is the same on every machine
MAX_PENDING_TASKS = 4


@dataclass(frozen=True)
class Outcome:
    readings: pl.DataFrame  # farm, sensor, time, value, quality, reason: as in `readings.parquet`
    findings: list[Finding]  # the final state of each, in order of opening
    tables: dict[str, pl.DataFrame]  # each detector's output table
    refusals: Counter[str] = field(default_factory=Counter)  # readings whose `unit` does not suit them, by reason

    @property
    def frost(self) -> pl.DataFrame:
        """The frost outlook, as in `frost.parquet`. It is empty if the frost detector did not run."""
        return self.tables.get("frost", FROST_OUTLOOK.to_frame().drop("run"))

    @classmethod
    def from_results(cls, results: ResultsWriter) -> Self:
        tables = {name: table.collect() for name, table in results.scan_tables().items()}
        return cls(results.scan_readings().collect(), results.list_findings(), tables, results.refusals)


def build_catalog_notices(catalog: Catalog, rules: Sequence[Rule] = (), run: str = LIVE) -> Iterable[FarmCatalog]:
    for farm, sensors in catalog.items():
        farm_rules = tuple(rule for rule in rules if rule.farm in (None, farm))
        yield FarmCatalog(run=run, farm=farm, sensors=tuple(sensors), rules=farm_rules)


def assess_stream(
    stream: Iterable[StreamItem | Assessment], results: ResultsWriter, detectors: Detectors = None
) -> None:
    """Assess the items of `stream` in order, and add the output to `results`. An `Assessment` is added as it is.

    Farms are independent, so they are sharded by name hash. Each shard has one engine and one thread, while the calling
    thread reads ahead and writes. Kernels and polars release the GIL.
    """
    engines = [Engine(detectors, is_final_only=True) for _ in range(SHARD_COUNT)]
    # So that a table with no rows still exists.
    results.add(Assessment(tables={name: schema.to_frame() for name, schema in engines[0].output_schemas.items()}))
    pending: deque[Future[Assessment]] = deque()
    with ExitStack() as exit_stack:
        executors = [exit_stack.enter_context(ThreadPoolExecutor(1)) for _ in engines]
        for item in stream:
            if isinstance(item, Assessment):
                results.add(item)
                continue
            for shard, part in _split_by_shard(item):
                pending.append(executors[shard].submit(process_item, engines[shard], part))
            while len(pending) > MAX_PENDING_TASKS:
                results.add(pending.popleft().result())
        for future in pending:
            results.add(future.result())


def collect_outcome(stream: Iterable[StreamItem], detectors: Detectors = None) -> Outcome:
    with ResultsWriter() as results:
        assess_stream(stream, results, detectors)
        return Outcome.from_results(results)


def _split_by_shard(item: StreamItem) -> list[tuple[int, StreamItem]]:
    if not isinstance(item, pl.DataFrame):
        return [(_get_shard(item.farm), item)]
    shards = _compute_shards(item["farm"])
    if not len(shards) or shards.min() == shards.max():
        return [(int(shard), item) for shard in shards[:1]]
    # Renumber the messages, so that two with the same number do not merge when the rows between them are filtered out.
    item = item.with_columns(pl.col("message").rle_id())
    return [(shard, item.filter(shards == shard)) for shard in range(SHARD_COUNT)]


def _compute_shards(farms: pl.Series) -> np.ndarray:
    return (farms.hash().to_numpy() >> np.uint64(32)).astype(np.uint8) % SHARD_COUNT


@lru_cache
def _get_shard(farm: str) -> int:
    return int(_compute_shards(pl.Series([farm]))[0])


def process_item(engine: Engine, item: StreamItem) -> Assessment:
    if isinstance(item, pl.DataFrame):
        return engine.assess(item)
    findings = engine.apply(item)
    revisions = engine.list_restorations(findings[0]) if findings and isinstance(item, FalseAlarm) else []
    return Assessment(findings=findings, revisions=revisions, notices=[engine.record_notice(item)])


def assess(
    readings: pl.DataFrame,
    catalog: Catalog,
    rules: Sequence[Rule] = (),
    detectors: Detectors = None,
    *,
    as_arrived: bool = False,
) -> Outcome:
    """Assess `farm, time, sensor, value` rows, and any `unit`, in time order or, with `as_arrived`, as given."""
    observations = _convert_readings(readings)
    if not as_arrived and observations.height:
        (order := OrderTracker()).add_rows(observations)
        if not order.is_in_order:  # sorting invalidates the message numbers
            observations = as_observations(observations.sort("time", "farm", maintain_order=True))
    stream = chain(build_catalog_notices(catalog, rules), align_to_observations([observations]))
    return collect_outcome(stream, detectors)


def _convert_readings(readings: pl.DataFrame) -> pl.DataFrame:
    """Convert `readings` to observations. Raise HeadlandError for a missing column, a null key or an invalid type."""
    if missing := [name for name in ("farm", "time", "sensor", "value") if name not in readings]:
        raise HeadlandError(f"the readings have no column {missing[0]!r}; they need farm, time, sensor, value")
    if not getattr(readings["time"].dtype, "time_zone", None):
        hint = 'set one with pl.col("time").dt.replace_time_zone("Europe/London")'
        raise HeadlandError(f"the column 'time' is {readings['time'].dtype}, and needs a time zone; {hint}")
    for name in ("farm", "time", "sensor"):
        if readings[name].has_nulls():
            raise HeadlandError(f"the column {name!r} is null in row {readings[name].is_null().arg_max()}")
    try:
        return as_observations(readings)
    except pl.exceptions.InvalidOperationError as error:
        raise HeadlandError(f"invalid readings: {str(error).splitlines()[0]}") from None
