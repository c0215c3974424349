"""Real and simulated fields, for testing the soil checks. A field is a wide table with one column per sensor."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from series import select_detectors

from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import LIVE
from headland.pipeline.notices import Rule
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import FarmSettings

SOIL_DETECTORS = select_detectors("range", "soil_offset", "clogged")
KONZA = {"latitude": 39.09, "longitude": -96.58}


class Field:
    """An immutable table of readings and its catalog. Methods that change readings return a new field."""

    def __init__(self, table, sensors):
        self.table, self.sensors = table, [sensor for sensor in sensors if sensor.name in table.columns]
        self.days = (table["time"] - table["time"][0]).dt.total_seconds().to_numpy() / 86400

    def add_error(self, name, error):
        return self.with_values(name, (self.table[name].to_numpy() + error).round(3))

    def with_values(self, name, values):
        return Field(self.table.with_columns(pl.Series(name, values)), self.sensors)

    def drop_columns(self, *substrings):
        names = [name for name in self.table.columns if any(substring in name for substring in substrings)]
        return Field(self.table.drop(names), self.sensors)

    def mask_days(self, first_day, end_day=np.inf):
        return (self.days >= first_day) & (self.days < end_day)

    def get_days_since(self, day):
        return np.maximum(self.days - day, 0)

    def to_day(self, timestamp):
        return (timestamp - self.table["time"][0]).total_seconds() / 86400

    def assess(self, rules=(), delays_h=None, detectors=SOIL_DETECTORS):
        """Assess the field. `delays_h` maps a sensor's name to the hours by which its readings arrive late."""
        readings = self.table.unpivot(index="time", variable_name="sensor").drop_nulls().drop_nans()
        lag = pl.duration(hours=pl.col("sensor").replace_strict(delays_h, default=0) if delays_h else 0)
        readings = readings.sort(pl.col("time") + lag, "time").with_columns(farm=pl.lit("farm"))
        rules = [Rule(**rule) for rule in rules]
        return assess(readings, {"farm": self.sensors}, rules, detectors, as_arrived=True)


def simulate_field(days, beds, tick_s=3600, seed=1, **settings):
    """Simulate one farm from 1 May."""
    start_s = datetime(2026, 5, 1, tzinfo=UTC).timestamp()
    fleet = Fleet(FarmSettings(beds=beds, **settings), seed, start_s, tick_s)
    readings = pl.concat(chunk.to_observations(LIVE) for chunk in fleet.iter_chunks(round(days * 86400 / tick_s)))
    [sensors] = fleet.catalog.values()
    return Field(readings.pivot("sensor", index="time", values="value"), sensors)


def build_recorded_field(table, **location):
    """Build a field from the columns `rain`, `air` and SITE.KIND.DEPTH_CM, such as `s01.vwc.20` or `s01.temp.20`."""
    sensors = [Sensor("rain", "rain", "mm", **location), Sensor("air", "air_temperature", "degC")]
    for name in table.columns:
        if "." in name:
            site, kind, depth_cm = name.split(".")
            quantity_and_unit = ("soil_moisture", "m3/m3") if kind == "vwc" else ("soil_temperature", "degC")
            sensors.append(Sensor(name, *quantity_and_unit, site, int(depth_cm) / 100))
    return Field(table, sensors)


def load_prairie(shared, *sites):
    """Load two years of healthy probes, from 1 July. `sites` are patterns: `s01`, or `s01.*.20` for one depth."""
    panel = pl.read_parquet(shared / "exam/data/soil_panel.parquet")
    return build_recorded_field(panel.select("time", "rain", "air", *(f"^{site}(\\..*)?$" for site in sites)), **KONZA)
