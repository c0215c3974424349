"""Scenario settings of the pump station."""

from itertools import pairwise

from pydantic import Field

from ....pipeline.strict import Seconds, Strict
from ...simulation.farm.settings import ShortName

_LEVEL_ORDER = ("dry_run_level_m", "min_level_m", "start_level_m", "max_level_m", "high_level_m", "weir_level_m")


class PumpStationSettings(Strict):
    name: ShortName = "pump-station"
    """The farm name under which readings are published."""
    area_m2: float = Field(default=20.0, ge=0.1, le=1e6)
    """The surface area of the basin, which has vertical walls."""
    initial_level_m: float = Field(default=1.0, ge=0, le=100)
    """The initial level."""
    capacity_m3_s: float = Field(default=0.1, gt=0, le=100)
    """The pump's flow at full demand."""
    pump_lag_s: Seconds = Field(default=5.0, alias="pump_lag")
    """The time constant of the flow's response to the demand."""
    dry_run_level_m: float = Field(default=0.3, ge=0, le=100)
    """At this level the dry-run interlock stops the pump, until the level is back at `min_level_m`."""
    min_level_m: float = Field(default=0.6, ge=0, le=100)
    """Below this level the demand is 0. Between it and `start_level_m` the demand is held."""
    start_level_m: float = Field(default=1.0, ge=0, le=100)
    """The level at which the demand starts to ramp up from 0."""
    max_level_m: float = Field(default=2.5, ge=0, le=100)
    """The level at which the demand reaches 100 %."""
    high_level_m: float = Field(default=2.8, ge=0, le=100)
    """At this level the overflow interlock forces 100 % demand, until the level is back at `max_level_m`."""
    weir_level_m: float = Field(default=3.0, gt=0, le=100)
    """The level at which the basin spills."""
    dead_band_m3_s: float = Field(default=0.002, ge=0)
    """`direction` leaves `steady` when the net flow exceeds this, and returns below a quarter of it."""

    def list_warnings(self) -> list[str]:
        levels = [(name, getattr(self, name)) for name in _LEVEL_ORDER]
        return [
            f"{lower} ({low:g}) should be below {upper} ({high:g})"
            for (lower, low), (upper, high) in pairwise(levels)
            if low >= high
        ]
