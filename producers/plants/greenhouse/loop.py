"""The greenhouse's process model and closed loop."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ..parts import Instruments, apply_delay, make_delay_line, make_record, read, share_per_tick
from ..plant import CONTROLLER, Columns, Defect, Loop, get_states
from ..scripts import Input
from .controller import PidState, make_controller, restart_controller, update_controller
from .settings import GreenhouseSettings

DYNAMIC_FRICTION_RATIO = 0.5  # the dynamic friction band, as a fraction of the static band


class House(Protocol):
    """A valve, dead time, and first-order lags for the pipes, the air and the sensor."""

    heater_kw: float
    loss_kw_per_c: float
    sunlit_m2: float
    pipe_alpha: float  # smoothing factors of the three lags
    air_alpha: float
    sensor_alpha: float
    valve_pct: float
    heat_kw: float
    air_c: float
    sensed_c: float


def _make_house(settings: GreenhouseSettings, tick_s: float, drive: Columns) -> House:
    """Return the steady state closest to the first setpoint, or `initial_c` with the valve closed if that is set."""
    unheated_c = drive["outside"][0] + drive["sunlight"][0] * settings.sunlit_m2 / 1000 / settings.loss_kw_per_c
    heat_kw = min(max((drive["setpoint"][0] - unheated_c) * settings.loss_kw_per_c, 0.0), settings.heater_kw)
    air_c = unheated_c + heat_kw / settings.loss_kw_per_c
    if settings.initial_c is not None:
        air_c, heat_kw = settings.initial_c, 0.0
    lags_s = {"air": settings.air_lag_s, "pipe": settings.pipe_lag_s, "sensor": settings.sensor_lag_s}
    alphas = {f"{name}_alpha": share_per_tick(lag_s, tick_s) for name, lag_s in lags_s.items()}
    valve_pct = 100 * heat_kw / settings.heater_kw
    return make_record(House, settings, **alphas, air_c=air_c, sensed_c=air_c, heat_kw=heat_kw, valve_pct=valve_pct)


@kernel
def apply_stiction(valve_pct: float, demand_pct: float, static_band_pct: float) -> float:
    """Return the new valve position by the stick-slip model of He et al. (2007)."""
    error_pct = demand_pct - valve_pct
    if abs(error_pct) <= static_band_pct:
        return valve_pct
    return demand_pct - math.copysign(DYNAMIC_FRICTION_RATIO * static_band_pct, error_pct)


@kernel
def step_house(house: House, pipe: np.ndarray, tick: int, outside_c: float, sunlight_w_m2: float) -> None:
    supply_kw = house.heater_kw * apply_delay(pipe, tick, house.valve_pct) / 100
    house.heat_kw += house.pipe_alpha * (supply_kw - house.heat_kw)
    gain_kw = house.heat_kw + sunlight_w_m2 * house.sunlit_m2 / 1000
    house.air_c += house.air_alpha * (outside_c + gain_kw / house.loss_kw_per_c - house.air_c)
    house.sensed_c += house.sensor_alpha * (house.air_c - house.sensed_c)


class Drive(NamedTuple):
    """Inputs, defects and outages, indexed by tick."""

    setpoint: np.ndarray
    outside: np.ndarray
    sunlight: np.ndarray
    mode: np.ndarray
    manual_demand: np.ndarray
    stiction: np.ndarray
    seized: np.ndarray
    short_travel: np.ndarray
    controller_is_out: np.ndarray
    restarts: np.ndarray


def _run_loop(
    settings: GreenhouseSettings, tick_s: float, drive: Columns, sensors: Instruments, rows: np.ndarray
) -> None:
    house = _make_house(settings, tick_s, drive)
    pipe = make_delay_line(settings.pipe_delay_s, tick_s, house.valve_pct)
    simulate_ticks(house, pipe, make_controller(settings.pid, tick_s, house.valve_pct), Drive(**drive), sensors, rows)


@kernel
def simulate_ticks(
    house: House, pipe: np.ndarray, controller: PidState, drive: Drive, sensors: Instruments, rows: np.ndarray
) -> None:
    transmitter, outside_sensor = sensors
    for tick in range(len(rows)):
        row, previous = rows[tick], rows[tick - 1]
        row.true_temperature, row.true_outside, row.heat = house.air_c, drive.outside[tick], house.heat_kw
        row.temperature = read(transmitter, tick, house.sensed_c, previous.temperature)
        row.outside = read(outside_sensor, tick, drive.outside[tick], previous.outside)
        row.setpoint, row.mode = drive.setpoint[tick], drive.mode[tick]
        if drive.restarts[tick]:
            restart_controller(controller)
        if not drive.controller_is_out[tick]:
            update_controller(controller, row.temperature, row.setpoint, row.mode, drive.manual_demand[tick])
        if not drive.seized[tick]:
            valve_pct = apply_stiction(house.valve_pct, controller.demand_pct, drive.stiction[tick])
            house.valve_pct = min(valve_pct, 100 - drive.short_travel[tick])
        row.demand, row.valve = controller.demand_pct, house.valve_pct
        row.valve_error = row.demand - row.valve
        step_house(house, pipe, tick, drive.outside[tick], drive.sunlight[tick])


GREENHOUSE = Loop(
    name="greenhouse",
    summary="A greenhouse whose PID controller holds the air at a setpoint, through a valve on the heating pipes.",
    settings=GreenhouseSettings,
    tick="10s",
    longest_tick_s=60,
    inputs={
        "setpoint": Input("The air temperature setpoint", 18.0, "degC", 0, 40),
        "outside": Input("The outside air temperature", 6.0, "degC", -40, 50),
        "sunlight": Input("The solar irradiance on the roof", 0.0, "W/m2", 0, 1400),
        "mode": Input("The controller's mode", "auto", states=get_states("greenhouse", "mode")),
        "manual_demand": Input("The demand in manual mode; if omitted, the last demand is held", None, "%", 0, 100),
    },
    defects={
        "stiction": Defect("The valve holds until the demand is `size` % away, then slips to half of that", 100),
        "seized": Defect("The valve does not move"),
        "short_travel": Defect("The valve saturates `size` % short of wide open", 100),
    },
    parts={CONTROLLER: "The last demand is held"},
    events={"to_manual": "mode == manual", "full_demand": "demand >= 100"},
    noise={"temperature": 0.01, "outside": 0.04},
    run=_run_loop,
)
