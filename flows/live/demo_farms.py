"""Simulated farms and plants that start with a history and then advance in real time."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from ...deploy.common import DEMO_RUN_PREFIX
from ...deploy.local.stack import DEMO_READY
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka.publisher import StreamItem, publish_stream
from ...pipeline.model.times import DAY_S, MINUTE_S, to_datetime
from ..assess import build_catalog_notices
from ..config.yaml_file import YamlFile
from ..scenario import Scenario, find_scenario, load_scenario
from ..simulation import Simulation

HISTORY_S = 14 * DAY_S
_DEFINITIONS_PATH = Path(__file__).with_suffix(".yaml")

log = logging.getLogger(__name__)


class DemoFarms:
    """The farms start HISTORY_S before `now_s`, and the plants at 00:00 UTC on the previous day."""

    def __init__(self, run: str, now_s: float) -> None:
        definitions = YamlFile(_DEFINITIONS_PATH).content
        start = to_datetime((now_s - HISTORY_S) // (5 * MINUTE_S) * 5 * MINUTE_S)
        farms = [_build_scenario(spec, plant="farm", start=start, duration="3650d") for spec in definitions["farms"]]
        yesterday = to_datetime(now_s // DAY_S * DAY_S - DAY_S)
        plants = [_build_scenario(spec, start=yesterday, duration="1d") for spec in definitions["plants"]]
        plants.append(load_scenario(find_scenario("yard-day")).model_copy(update={"start": yesterday}))
        self._streams = [Simulation(farm).stream(run) for farm in farms]
        self._streams += [_stream_plant_days(plant, run) for plant in plants]
        self._next_items: list[StreamItem] = [next(stream) for stream in self._streams]

    def read_until(self, now_s: float) -> list[StreamItem]:
        """Return the items up to `now_s` that no earlier call returned."""
        due: list[StreamItem] = []
        now = to_datetime(now_s)
        for index, stream in enumerate(self._streams):
            item = self._next_items[index]
            while not isinstance(item, pl.DataFrame) or item.is_empty() or item["time"][-1] <= now:
                due.append(item)
                item = next(stream)
            due_count = int((item["time"] <= now).sum())
            due.append(item[:due_count])
            self._next_items[index] = item[due_count:]
        return [item for item in due if not isinstance(item, pl.DataFrame) or item.height]


def publish_forever(services: Services, liveness_file: Path | None) -> NoReturn:
    """Publish as a non-live run, which sends no alerts, touching `liveness_file` whenever nothing is unsent."""
    run = f"{DEMO_RUN_PREFIX}{to_datetime(time.time()):%Y%m%d-%H%M%S}"
    farms = DemoFarms(run, time.time())
    reading_count = publish_stream(farms.read_until(time.time()), services)
    print(f"{DEMO_READY}: published {reading_count:,} readings as run {run}; continuing in real time", flush=True)
    unsent: list[StreamItem] = []
    while True:
        if liveness_file and not unsent:
            liveness_file.touch()
        time.sleep(MINUTE_S - time.time() % MINUTE_S)
        unsent += farms.read_until(time.time())
        try:
            publish_stream(unsent, services)
            unsent = []
        except HeadlandError as error:
            log.warning("%s; retrying in 60 s", error)


def _build_scenario(spec: dict[str, Any], **overrides: Any) -> Scenario:
    return Scenario.model_validate({"name": "demo", "description": "", **spec, **overrides})


def _stream_plant_days(first_day: Scenario, run: str) -> Iterator[StreamItem]:
    """Simulate each day separately, since a closed-loop run is held in memory. Keep one reading per minute."""
    catalog = Simulation(first_day).catalog
    downsampled = {farm: [replace(sensor, interval_s=MINUTE_S) for sensor in catalog[farm]] for farm in catalog}
    yield from build_catalog_notices(downsampled, first_day.checks, run)
    is_reported = pl.col("time").to_physical() % int(MINUTE_S * 1000) == 0
    for day in count():
        scenario = first_day.model_copy(update={"start": first_day.start + timedelta(days=day), "seed": day + 1})
        yield from (chunk.to_observations(run).filter(is_reported) for chunk in Simulation(scenario).iter_chunks())
