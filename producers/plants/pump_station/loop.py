"""The pump station's process model (the basin's mass balance, and a pump with a first-order lag) and closed loop."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ..parts import Instruments, make_record, read, share_per_tick
from ..plant import CONTROLLER, Columns, Defect, Loop, get_states
from ..scripts import Input
from .controller import LevelController, apply_interlocks, estimate_state, make_controller, reset_state, update_demand
from .settings import PumpStationSettings


class Basin(Protocol):
    tick_s: float
    area_m2: float
    weir_level_m: float
    capacity_m3_s: float
    pump_alpha: float  # smoothing factor of the pump's lag
    level_m: float
    speed: float = 0.0  # 0 to 1
    outflow_m3_s: float = 0.0
    spill_m3_s: float = 0.0
    spilled_m3: float = 0.0


@kernel
def step_basin(basin: Basin, inflow_m3_s: float, demand_pct: float, clogged_pct: float) -> None:
    """Advance one tick. Outflow is limited to the stored volume, and any volume above the weir spills."""
    basin.speed += basin.pump_alpha * (demand_pct / 100 - basin.speed)
    volume_m3 = basin.level_m * basin.area_m2 + inflow_m3_s * basin.tick_s
    basin.outflow_m3_s = min(basin.speed * basin.capacity_m3_s * (1 - clogged_pct / 100), volume_m3 / basin.tick_s)
    volume_m3 -= basin.outflow_m3_s * basin.tick_s
    spill_m3 = max(volume_m3 - basin.weir_level_m * basin.area_m2, 0.0)
    basin.spill_m3_s = spill_m3 / basin.tick_s
    basin.spilled_m3 += spill_m3
    basin.level_m = (volume_m3 - spill_m3) / basin.area_m2


class Drive(NamedTuple):
    """Inputs, defects and outages, indexed by tick."""

    inflow: np.ndarray
    mode: np.ndarray
    manual_demand: np.ndarray
    clog: np.ndarray
    controller_is_out: np.ndarray
    restarts: np.ndarray


def _run_loop(
    settings: PumpStationSettings, tick_s: float, drive: Columns, sensors: Instruments, rows: np.ndarray
) -> None:
    level_m = min(settings.initial_level_m, settings.weir_level_m)
    pump_alpha = share_per_tick(settings.pump_lag_s, tick_s)
    basin = make_record(Basin, settings, tick_s=tick_s, pump_alpha=pump_alpha, level_m=level_m)
    simulate_ticks(basin, make_controller(settings, tick_s), Drive(**drive), sensors, rows)


@kernel
def simulate_ticks(
    basin: Basin, controller: LevelController, drive: Drive, sensors: Instruments, rows: np.ndarray
) -> None:
    level_sensor, inlet_meter, outlet_meter = sensors
    for tick in range(len(rows)):
        row, previous = rows[tick], rows[tick - 1]
        row.true_level, row.true_inflow, row.true_outflow = basin.level_m, drive.inflow[tick], basin.outflow_m3_s
        row.spill, row.spilled, row.mode = basin.spill_m3_s, basin.spilled_m3, drive.mode[tick]
        row.level = read(level_sensor, tick, row.true_level, previous.level)
        row.inflow = read(inlet_meter, tick, row.true_inflow, previous.inflow)
        row.outflow = read(outlet_meter, tick, row.true_outflow, previous.outflow)
        if drive.restarts[tick]:
            reset_state(controller)
        if drive.controller_is_out[tick]:
            row.volume = row.net_flow = row.direction = row.flow_source = row.safety = math.nan
        else:
            estimate_state(controller, row.level, row.inflow, row.outflow)
            apply_interlocks(controller)
            update_demand(controller, drive.mode[tick], drive.manual_demand[tick])
            row.volume, row.net_flow = controller.volume_m3, controller.net_flow_m3_s
            row.direction, row.flow_source = controller.direction, controller.flow_source
            row.safety, row.demand = controller.safety, controller.demand_pct
        step_basin(basin, drive.inflow[tick], row.demand, drive.clog[tick])


PUMP_STATION = Loop(
    name="pump_station",
    summary="A drainage basin, whose pump is ramped on the level and protected from running dry and from overflow.",
    settings=PumpStationSettings,
    tick="1s",
    longest_tick_s=10,
    inputs={
        "inflow": Input("The flow into the basin", 0.03, "m3/s", 0, 100),
        "mode": Input("The controller's mode", "auto", states=get_states("pump_station", "mode")),
        "manual_demand": Input("The demand in manual mode", 0.0, "%", 0, 100),
    },
    defects={"clog": Defect("The pump loses `size` % of its flow", 100)},
    parts={CONTROLLER: "The pump stops"},
    events={
        "safety_trip": "safety != clear",
        "dry_run_trip": "safety == dry_run",
        "overflow_trip": "safety == overflow",
        "spill": "spill > 0",
    },
    warnings=PumpStationSettings.list_warnings,
    noise={"level": 0.001, "inflow": 0.0002, "outflow": 0.0002},
    run=_run_loop,
)
