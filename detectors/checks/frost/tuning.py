"""Frost settings, and the per-thermometer tuning derived from them and from the catalog."""

import math
from datetime import date, datetime, time
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from ....pipeline.model.times import DAY_S, HOUR_S, load_timezone
from ....pipeline.structs import Int32
from ... import HeadlandError, Quantity, Sensor, Settings, kernel
from ...sensor_index import SensorIndex
from ...stats.location import infer_longitude_deg
from ...stats.neighbours import NO_SENSOR
from .crops import MAX_STAGES, get_critical_c

STAGE_TTL_S = 30 * DAY_S  # buds only become less hardy, so an outdated stage must expire
STAGE_LEAD_S = 14 * HOUR_S  # a stage also covers the night before its start date

Chance = Annotated[float, Field(gt=0, lt=1)]


class FrostSettings(Settings):
    threshold_c: Annotated[float, Field(ge=-30, le=20)] = 0.0  # used when no stage applies
    crop: str | None = None  # overrides the catalog's
    stages: dict[str, date] = Field(default={}, max_length=MAX_STAGES)  # the start date of each stage
    # `frost` opens when the chance of frost within `within_h` reaches `warn_chance`; see docs/reference/frost.md.
    warn_chance: Chance = 0.27
    within_h: Annotated[float, Field(ge=1, le=24)] = 9.0
    watch_chance: Chance = 0.15  # of frost at any time in the night
    elevation_m: Annotated[float, Field(ge=-500, le=6000)] = 0.0  # sets the air pressure for the wet-bulb temperature


class FrostTuning(Protocol):
    threshold_c: float
    stage_starts_s: Annotated[np.ndarray, ("f8", MAX_STAGES)]  # ascending; infinity where unused
    stage_thresholds_c: Annotated[np.ndarray, ("f8", MAX_STAGES)]
    warn_chance: float
    within_h: float
    watch_chance: float
    elevation_m: float
    longitude_deg: float  # from the catalog or its time zone, or NaN
    hygrometer: Int32  # hygrometer to last_peer are positions in the farm, or NO_SENSOR
    anemometer: Int32
    first_peer: Int32  # first_peer and last_peer bound the thermometers that share findings
    last_peer: Int32
    is_regulated: bool


@kernel
def get_threshold_c(tuning: FrostTuning, time_s: float) -> float:
    for stage in range(MAX_STAGES - 1, -1, -1):
        if 0 <= time_s + STAGE_LEAD_S - tuning.stage_starts_s[stage] < STAGE_TTL_S:
            return tuning.stage_thresholds_c[stage]
    return tuning.threshold_c


def build_tuning(sensor: Sensor, settings: FrostSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
    """Return the fields of `FrostTuning`."""
    if sensor.feature:  # a heated house is independent of the outside air, even if they share a feature
        peers = farm_sensors.find_positions(Quantity.AIR_TEMPERATURE, sensor.feature, sensor.regulated)
    else:
        peers = [farm_sensors.get_position(sensor.name)]
    dew_points, humidities, anemometers = (
        farm_sensors.find_positions(quantity, sensor.feature)
        for quantity in (Quantity.DEW_POINT, Quantity.RELATIVE_HUMIDITY, Quantity.WIND_SPEED)
    )
    hygrometers = dew_points or humidities
    anemometers = anemometers or [position for position, _ in farm_sensors.find_by_quantity(Quantity.WIND_SPEED)[:1]]
    return (
        settings.threshold_c,
        *zip(*_resolve_stages(sensor, settings), strict=True),
        *(settings.warn_chance, settings.within_h, settings.watch_chance),
        *(settings.elevation_m, infer_longitude_deg(sensor)),
        *(next(iter(positions), NO_SENSOR) for positions in (hygrometers, anemometers)),
        *(peers[0], peers[-1], sensor.regulated),
    )


def _resolve_stages(sensor: Sensor, settings: FrostSettings) -> list[tuple[float, float]]:
    """Return MAX_STAGES pairs of start time and threshold, sorted and padded."""
    crop, zone = settings.crop or sensor.crop or "", load_timezone(sensor.timezone or "UTC")
    if settings.stages and not crop:
        raise HeadlandError(f"frost stages need a crop: set crop for sensor {sensor.name!r} in the catalog or settings")
    stages = sorted(
        (datetime.combine(day, time(), zone).timestamp(), get_critical_c(crop, stage))
        for stage, day in settings.stages.items()
    )
    return stages + [(math.inf, 0.0)] * (MAX_STAGES - len(stages))
