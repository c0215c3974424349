"""A limit on wind direction: the sector clockwise from `above` to `below`, which may include north.

The kernel compares a reading's proximity to the sector's centre with one limit, so crossing north changes nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....pipeline.structs import Float32
from ... import HeadlandError, Sensor, kernel
from .settings import Amount, Limit, ThresholdSettings, build_limits, convert_amount


class Sector(NamedTuple):
    first_deg: Float32
    width_deg: Float32


NO_SECTOR = Sector(math.nan, math.nan)


@kernel
def compute_proximity_deg(sector: Sector, direction_deg: float) -> float:
    """Return 180 at the sector's centre, falling to 0 opposite it."""
    return abs((direction_deg - sector.first_deg - sector.width_deg / 2) % 360 - 180)


def build_sector_limits(sensor: Sensor, rules: Sequence[ThresholdSettings]) -> tuple[Sector, list[list[Limit]]]:
    """Return the sector of the last rule, and its limit on `compute_proximity_deg`. A missing bound is north."""
    if len({rule.severity for rule in rules}) > 1:
        raise HeadlandError("a wind direction can have one sector, so its rules must have the same severity")
    rule = rules[-1]
    first_deg = convert_amount(sensor, rule.above) % 360 if rule.above else 0.0
    width_deg = ((convert_amount(sensor, rule.below) if rule.below else 0.0) - first_deg) % 360
    if width_deg == 0:
        raise HeadlandError(f"the sector starts and ends at {first_deg:g} deg")
    proximity_rule = rule.model_copy(update={"above": Amount(180 - width_deg / 2, "deg"), "below": None})
    return Sector(first_deg, width_deg), build_limits(sensor, [proximity_rule])
