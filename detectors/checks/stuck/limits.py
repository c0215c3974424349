"""How long a healthy sensor of each quantity may repeat one value. `benchmarks/rule_checks.py` scores them."""

import math
from typing import NamedTuple

from ....pipeline.model.times import HOUR_S
from ... import Quantity, Sensor, kernel
from ...stats.change_limits import NO_LIMIT, ChangeLimit
from .records import StuckTuning

CALM_M_S = 0.5  # a cup anemometer's starting threshold
DRY_LEAF_PCT, WET_SOIL_KPA, OFF_SCALE_KPA = 10.0, 10.0, 195.0  # a granular matrix sensor's scale ends at 199 to 255
POLAR_LATITUDE_DEG = 60.0


class RunLimits(NamedTuple):
    min_h: (
        float  # a shorter run is not a fault by its length, at the nominal resolution; scaled up for a coarser sensor
    )
    missed_changes: float  # a longer run is a fault once this many changes were expected during it
    max_h: float  # a longer run is always a fault, even in a sensor that has never changed
    # The values at which the quantity is naturally constant. If plateau_min > plateau_max, both ends of the scale.
    plateau_min: float = math.inf
    plateau_max: float = math.inf
    plateau_h: float = math.inf  # replaces the first three limits on the plateau
    fine_h: float = math.inf  # a lower `min_h`, for a sensor of the nominal resolution that seldom repeats
    exposure_h: float = math.inf  # the limit under conditions that move a healthy sensor; see exposure.py
    pin_jump: ChangeLimit = NO_LIMIT  # a run that starts with a larger jump is an error code or an open circuit
    hourly_change: float = 0.0  # typical of a quiet night; 0 for a quantity that is not on a station's console


RUN_LIMITS = {
    Quantity.SOIL_MOISTURE: RunLimits(8, 60, 120 * 24),
    Quantity.SOIL_TEMPERATURE: RunLimits(24, 30, 45 * 24, -1.5, 1.5, pin_jump=ChangeLimit(5, 3)),
    Quantity.AIR_TEMPERATURE: RunLimits(
        8, 6, 3 * 24, -0.6, 0.6, 36, fine_h=5.9, pin_jump=ChangeLimit(5, 5), hourly_change=0.5
    ),
    Quantity.DEW_POINT: RunLimits(12, 8, 4 * 24, -0.6, 0.6, 48, pin_jump=ChangeLimit(8, 8), hourly_change=0.2),
    Quantity.RELATIVE_HUMIDITY: RunLimits(18, 10, 5 * 24, 93, math.inf, hourly_change=2),
    Quantity.WIND_SPEED: RunLimits(
        12, 8, 3 * 24, 0, CALM_M_S, 5 * 24, exposure_h=3.9, pin_jump=ChangeLimit(12, 8), hourly_change=0.8
    ),
    Quantity.WIND_DIRECTION: RunLimits(math.inf, math.inf, math.inf, exposure_h=5.9, hourly_change=30),
    Quantity.SOLAR_RADIATION: RunLimits(4, 2, 2 * 24, -math.inf, 20, 5 * 24, hourly_change=100),
    Quantity.AIR_PRESSURE: RunLimits(12, 8, 3 * 24, pin_jump=ChangeLimit(3, 3), hourly_change=0.4),
    Quantity.SURFACE_TEMPERATURE: RunLimits(12, 8, 10 * 24, -1.5, 1.5, pin_jump=ChangeLimit(12, 12), hourly_change=0.5),
    Quantity.LEAF_WETNESS: RunLimits(5 * 24, 8, 14 * 24, -math.inf, DRY_LEAF_PCT, exposure_h=1.9),
    Quantity.SOIL_TENSION: RunLimits(
        7 * 24, 30, 120 * 24, OFF_SCALE_KPA, WET_SOIL_KPA, exposure_h=48, pin_jump=ChangeLimit(30, 15)
    ),
    Quantity.SOIL_CONDUCTIVITY: RunLimits(14 * 24, 200, 120 * 24, -math.inf, 0.02),  # dry or frozen soil insulates
    Quantity.WATER_LEVEL: RunLimits(48, 200, math.inf),
}
_NO_LIMITS = RunLimits(math.inf, math.inf, math.inf)


def resolve_limits(sensor: Sensor, min_h: float | None, max_h: float | None) -> tuple[RunLimits, float]:
    """Return the limits with the user's `min_h` and `max_h` applied, and the shortest run that any test flags, in s."""
    limits = RUN_LIMITS.get(sensor.quantity, _NO_LIMITS)
    if sensor.quantity == Quantity.SOLAR_RADIATION and abs(sensor.latitude or 0) > POLAR_LATITUDE_DEG:
        limits = limits._replace(plateau_h=math.inf)
    if sensor.regulated:
        limits = _NO_LIMITS
    if max_h:
        limits = limits._replace(
            min_h=min(limits.min_h, max_h), max_h=max_h, plateau_min=math.inf, plateau_max=math.inf
        )
    has_early_test = limits.hourly_change or limits.pin_jump != NO_LIMIT or math.isfinite(limits.exposure_h)
    first_check_h = min_h or (min(1.0, limits.min_h) if has_early_test else limits.min_h)
    return limits._replace(min_h=min_h or limits.min_h), first_check_h * HOUR_S


@kernel
def is_on_plateau(value: float, tuning: StuckTuning) -> bool:
    if tuning.plateau_min > tuning.plateau_max:
        return value >= tuning.plateau_min or value <= tuning.plateau_max
    return tuning.plateau_min <= value <= tuning.plateau_max
