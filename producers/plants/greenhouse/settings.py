"""Scenario settings of the greenhouse. The defaults suit about 500 m2 of single glazing."""

from pydantic import Field

from ....pipeline.strict import Seconds, Strict
from ...simulation.farm.settings import ShortName


class Pid(Strict):
    gain_pct_per_c: float = Field(default=15.0, ge=0, le=1000)
    """The proportional gain."""
    integral_s: Seconds = Field(default=1800.0, alias="integral_time")
    """The integral time. `0s` disables integral action."""
    derivative_s: Seconds = Field(default=60.0, alias="derivative_time")
    """The derivative time. It acts on the measurement, so a setpoint step causes no kick. `0s` disables it."""


class GreenhouseSettings(Strict):
    name: ShortName = "greenhouse"
    """The farm name under which readings are published."""
    heater_kw: float = Field(default=100.0, gt=0, le=1e5)
    """The heating power with the valve fully open."""
    loss_kw_per_c: float = Field(default=3.5, ge=0.01, le=1e4)
    """The heat loss through the cover, per °C of difference between inside and outside."""
    sunlit_m2: float = Field(default=150.0, ge=0, le=1e6)
    """The effective area over which sunlight heats the air."""
    air_lag_s: Seconds = Field(default=2400.0, alias="air_lag")
    """The time constant of the air, crop and benches."""
    pipe_lag_s: Seconds = Field(default=480.0, alias="pipe_lag")
    """The time constant of the pipes."""
    pipe_delay_s: Seconds = Field(default=60.0, alias="pipe_delay", le=3600)
    """The transport delay from the valve to the pipes."""
    sensor_lag_s: Seconds = Field(default=20.0, alias="sensor_lag")
    """The time constant of the transmitter."""
    initial_c: float | None = Field(default=None, ge=-40, le=60)
    """The initial temperature, with the valve closed. If omitted, the loop starts in steady state."""
    pid: Pid = Pid()
    """The controller's tuning."""
