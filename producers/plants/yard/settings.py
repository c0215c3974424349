"""Scenario settings of the yard."""

from typing import Literal

from pydantic import Field

from ....pipeline.strict import Seconds, Strict
from ...simulation.farm.settings import ShortName

KW_PER_A = 0.230  # per phase, at 230 V
MIN_CHARGING_A = 6.0  # charging pauses below this current


class Battery(Strict):
    capacity_kwh: float = Field(default=10.0, gt=0, le=1e4)
    """The energy capacity."""
    power_kw: float = Field(default=5.0, ge=0, le=1e3)
    """The maximum charge or discharge power, spread over the three phases. 0 means no battery."""
    initial_pct: float = Field(default=50.0, ge=0, le=100)
    """The initial state of charge."""
    floor_pct: float = Field(default=10.0, ge=0, le=100)
    """The state of charge at which discharging stops."""
    latency_s: Seconds = Field(default=2.0, alias="latency", le=600)
    """The delay from a command to its effect."""
    watchdog_s: Seconds = Field(default=60.0, alias="watchdog")
    """The time without a command after which the battery falls back to `default_mode`."""
    default_mode: Literal["idle", "self_consumption"] = "idle"
    """The battery's behaviour after the watchdog expires."""


class Charger(Strict):
    max_a: int = Field(default=16, ge=6, le=63)
    """The maximum current per phase."""
    delay_s: Seconds = Field(default=5.0, alias="delay", le=600)
    """The delay from a command to its effect."""
    readback_lag_s: Seconds = Field(default=10.0, alias="readback_lag", le=600)
    """The delay in the current that the charger reports."""
    balancer_a: float | None = Field(default=None, gt=0)
    """If set, the charger's built-in load balancer limits each phase to this current, regardless of the command."""


class Vehicle(Strict):
    phases: int = Field(default=3, ge=1, le=3)
    """The number of phases used, starting with phase 1."""
    max_kw: float = Field(default=11.0, gt=0, le=50)
    """The maximum charging power."""
    needs_kwh: float = Field(default=40.0, ge=0)
    """The energy that fills the vehicle, in each charging session."""


class Manager(Strict):
    margin_a: float = Field(default=1.0, ge=0, le=20)
    """The safety margin below the fuse rating."""
    hold_off_s: Seconds = Field(default=30.0, alias="patience")
    """The hold-off time: the minimum wait from a command change to a raise, and how long a PV deficit is tolerated."""
    stale_after_s: Seconds = Field(default=60.0, alias="stale_after")
    """After this long without a meter reading, the command is limited to 6 A and battery commands stop."""
    remembers: bool = True
    """Whether the command persists across a restart."""


class YardSettings(Strict):
    name: ShortName = "yard"
    """The farm name under which readings are published."""
    fuse_a: float = Field(default=25.0, ge=16, le=35)
    """The rating of each phase's gG fuse, which is also the current limit."""
    battery: Battery = Battery()
    """The three-phase battery."""
    charger: Charger = Charger()
    """The charger. It accepts whole amperes, and pauses below 6 A."""
    vehicle: Vehicle = Vehicle()
    """The vehicle at the charger."""
    manager: Manager = Manager()
    """The load manager. It is configured with the charger's delays, the vehicle's phases and the battery's size."""

    def list_warnings(self) -> list[str]:
        if (self.charger.balancer_a or 0) > self.fuse_a:
            return [f"the charger's balancer_a ({self.charger.balancer_a:g}) is above fuse_a ({self.fuse_a:g})"]
        return []
