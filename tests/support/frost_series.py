"""Synthetic nights for testing the frost detector. Times are in hours from START."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from farms import assess_in_process

from headland.detectors.checks.frost import DETECTOR
from headland.detectors.checks.range import Range
from headland.flows.assess import build_catalog_notices
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.model.records import as_observations
from headland.pipeline.notices import Rule

START = datetime(2026, 4, 1, tzinfo=UTC)
DAYS = 7.5
DAWN_H = 7 * 24 + 5.5  # of the last night, in solar hours from the start
QUANTITIES = {
    "air": Quantity.AIR_TEMPERATURE,
    "spare": Quantity.AIR_TEMPERATURE,
    "dew": Quantity.DEW_POINT,
    "humidity": Quantity.RELATIVE_HUMIDITY,
    "wind": Quantity.WIND_SPEED,
    "battery": Quantity.BATTERY_VOLTAGE,
}


def make_hours(interval_s=600, days=DAYS):
    return np.arange(0, days * 24, interval_s / 3600)


def make_air(times_h, low_c=7.0, last_low_c=-2.0):
    """Return clear days with a diurnal range of 12 °C. The minimum moves from `low_c` to `last_low_c`."""
    cycle = np.interp(times_h % 24, [0, 5.5, 9, 12, 15, 18, 21, 24], [2.6, 0, 6, 10.5, 12, 9, 4.8, 2.6])
    return cycle + np.interp(times_h, [DAWN_H - 30, DAWN_H - 10], [low_c, last_low_c])


def make_stream(times_h, rules=(), start=START, location=None, features=None, **series):
    """Return a farm's catalog notice and observations. NaN is a missing reading."""
    location = {"latitude": 45.0, "longitude": 0.0} if location is None else location
    sensors = [
        Sensor(name, QUANTITIES[name], QUANTITIES[name].unit, (features or {}).get(name, "station"), **location)
        for name in series
    ]
    times = (
        pl.Series(np.rint((start.timestamp() + times_h * 3600) * 1000)).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    )
    table = pl.DataFrame({"time": times} | {name: values + 0 * times_h for name, values in series.items()})
    readings = table.unpivot(index="time", variable_name="sensor").drop_nans().sort("time", maintain_order=True)
    rules = [Rule(**{"check": "frost"} | rule) for rule in rules]
    return [
        *build_catalog_notices({"farm": sensors}, rules),
        as_observations(readings.with_columns(farm=pl.lit("farm"))),
    ]


def assess_frost(*args, **kwargs):
    return assess_in_process(make_stream(*args, **kwargs), [Range(), DETECTOR])


def get_findings(result, check):
    return [finding for finding in result.findings if finding.check == check]


def to_hour(timestamp, start=START):
    return (timestamp - start) / timedelta(hours=1)


def mask_hours(times_h, first_h, last_h):
    return (times_h >= first_h) & (times_h < last_h)


def find_onset_h(threshold_c=0.0):
    return make_hours(60)[np.argmax(make_air(make_hours(60)) <= threshold_c)]
