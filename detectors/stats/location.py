"""Sensor location inferred from the catalog."""

import math
from datetime import datetime

from ...pipeline.catalog import Sensor
from ...pipeline.model.times import HOUR_S, load_timezone


def infer_longitude_deg(sensor: Sensor) -> float:
    """Return the catalog's longitude, else the central meridian of the sensor's time zone, else NaN."""
    if sensor.longitude is not None:
        return sensor.longitude
    zone = load_timezone(sensor.timezone or "UTC")
    if zone.key.endswith("UTC"):  # a logger setting, not a location
        return math.nan
    offsets = (datetime(2025, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
    return min(offset.total_seconds() for offset in offsets if offset is not None) / HOUR_S * 15
