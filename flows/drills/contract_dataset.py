"""The input data for the contract drill."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import polars as pl

from ...pipeline.model.records import LIVE, as_observations
from ...pipeline.notices import FarmCatalog, Notice
from ...producers.simulation.farm.settings import DEFAULT_STATION, FarmSettings
from ..evaluation.scoring import READING_KEY
from ..scenario import Scenario
from ..simulation import Simulation

MAX_FARMS = 3

# Two months with a fault for every built-in detector. It starts in March so that it includes frosts.
DEFAULT_SCENARIO = {
    "name": "contract",
    "description": "",
    "plant": "farm",
    "seed": 3,
    "start": "2026-03-05",
    "duration": "60d",
    "tick": "1h",
    "settings": {
        "name": "farm",
        "count": MAX_FARMS,
        "trough": {},
        "station": (*DEFAULT_STATION, "battery_voltage"),
        "rain_cumulative": True,
        "beds": (
            *FarmSettings().beds,
            {"name": "bed4", "soil": "sand", "irrigation_mm": 12, "probe_depths_m": (0.1,), "root_depth_m": 0.3},
        ),
    },
    "checks": [
        {"check": "threshold", "quantity": "air_temperature", "above": 15, "below": 2, "duration": "2h"},
        {"check": "threshold", "quantity": "air_temperature", "below": -1, "severity": "critical"},
    ],
    "faults": [
        {"at": "2d", "sensor": "bed1.temp.a", "kind": "stuck"},
        {"at": "3d", "sensor": "bed1.vwc.a", "kind": "drift", "size": 0.05},
        {"at": "3d", "sensor": "bed2.vwc.b", "kind": "bias", "size": -0.08},
        {"at": "3d", "sensor": "bed3.temp.c", "kind": "rail", "size": -127, "lasts": "1d"},
        {"at": "4d", "sensor": "bed2.vwc.c", "kind": "noise", "size": 0.03, "lasts": "1d"},
        {"at": "4d", "sensor": "station.wind", "kind": "dead", "lasts": "1d"},
        {"at": "5d", "sensor": "bed3.vwc.c", "kind": "spike", "size": 0.08},
        {"at": "9d", "sensor": "station.rain", "kind": "stuck"},
        {"at": "7d", "sensor": "station.rain", "kind": "rail", "size": -1, "lasts": "12h"},
        {"at": "6d", "sensor": "station.air", "kind": "floor", "size": 2, "lasts": "10d"},
        {"at": "18d", "sensor": "station.air", "kind": "stale", "lasts": "8h"},
        {"at": "25d", "sensor": "station.battery", "kind": "drift", "size": -0.5, "lasts": "8d"},
        {"at": "30d", "sensor": "bed4.irrigation", "kind": "no_flow"},
        {"at": "20d", "kind": "float_shut", "lasts": "2d"},
        {"at": "30d", "sensor": "bed2.temp.a", "kind": "bias", "size": 6, "lasts": "12d"},
        {"at": "30d", "sensor": "station.solar", "kind": "gain", "size": 0.5, "lasts": "18d"},
        {"at": "30d", "sensor": "station.air", "kind": "dead", "lasts": "2d"},
        {"at": "35d", "sensor": "bed3.vwc.a", "kind": "bias", "size": 0.08, "lasts": "9d"},
        {"at": "47d", "sensor": "bed1.vwc.b", "kind": "swapped", "with": "bed1.vwc.c", "lasts": "7d"},
    ],
}


class ContractDataset(NamedTuple):
    """The catalogs of two or three farms, and their deduplicated observations sorted by time."""

    catalogs: list[FarmCatalog]
    observations: pl.DataFrame

    @classmethod
    def from_stream(cls, stream: Iterable[Notice | pl.DataFrame]) -> Self:
        """Load the first `MAX_FARMS` farms. If there is only one, add a copy whose values are reversed in time."""
        catalogs: dict[str, FarmCatalog] = {}
        batches = []
        for item in stream:
            if isinstance(item, FarmCatalog) and len(catalogs) < MAX_FARMS:
                catalogs.setdefault(item.farm, item.model_copy(update={"run": LIVE}))
            elif isinstance(item, pl.DataFrame):
                batches.append(item.select(*READING_KEY, "value").filter(pl.col("farm").is_in(list(catalogs))))
        readings = pl.concat(batches).filter(pl.col("value").is_finite()).unique(READING_KEY, maintain_order=True)
        if len(catalogs) == 1:
            [catalog] = catalogs.values()
            copy_name = f"not {catalog.farm[:100]}"
            catalogs[copy_name] = catalog.model_copy(update={"farm": copy_name})
            reversed_values = pl.col("value").reverse().over("sensor")
            readings = pl.concat([readings, readings.with_columns(reversed_values, farm=pl.lit(copy_name))])
        return cls(list(catalogs.values()), as_observations(readings.sort("time", "farm", maintain_order=True)))

    @classmethod
    def from_scenario(cls, scenario: Scenario | None = None) -> Self:
        return cls.from_stream(Simulation(scenario or Scenario.model_validate(DEFAULT_SCENARIO)).stream(LIVE))
