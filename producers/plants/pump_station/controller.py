"""The level controller. It uses only its settings and instrument readings, where NaN is a missing reading."""

import math
from typing import Protocol

from ....pipeline.kernels import kernel
from ..parts import make_record, share_per_tick
from ..plant import get_state_codes
from .settings import PumpStationSettings

AUTO, MANUAL = get_state_codes("pump_station", "mode")
CLEAR, DRY_RUN, OVERFLOW = get_state_codes("pump_station", "safety")
STEADY, FILLING, DRAINING = get_state_codes("pump_station", "direction")
METERS, LEVEL, PREDICTED = get_state_codes("pump_station", "flow_source")
LEVEL_RATE_LAG_S = 60.0  # low-pass filter, because the level's change in one tick is mostly noise
MIN_HYSTERESIS_M = 0.05  # prevents an interlock from chattering if the configured levels are out of order


class LevelController(Protocol):
    tick_s: float
    area_m2: float
    capacity_m3_s: float
    dead_band_m3_s: float
    dry_run_level_m: float
    min_level_m: float
    start_level_m: float
    max_level_m: float
    high_level_m: float
    weir_level_m: float
    rate_alpha: float  # smoothing factor of `level_flow_m3_s`
    volume_m3: float
    last_level_m: float = math.nan
    level_flow_m3_s: float = 0.0  # net flow estimated from the level's rate of change
    inflow_m3_s: float = 0.0
    net_flow_m3_s: float = 0.0
    demand_pct: float = 0.0
    flow_source: float = METERS
    direction: float = STEADY
    safety: float = CLEAR


def make_controller(settings: PumpStationSettings, tick_s: float) -> LevelController:
    rate_alpha, volume_m3 = share_per_tick(LEVEL_RATE_LAG_S, tick_s), settings.initial_level_m * settings.area_m2
    return make_record(LevelController, settings, tick_s=tick_s, rate_alpha=rate_alpha, volume_m3=volume_m3)


@kernel
def reset_state(controller: LevelController) -> None:
    """Reset the demand and the level rate filter. The volume estimate and a tripped interlock persist."""
    controller.demand_pct, controller.level_flow_m3_s, controller.last_level_m = 0.0, 0.0, math.nan


@kernel
def estimate_state(controller: LevelController, level_m: float, inflow_m3_s: float, outflow_m3_s: float) -> None:
    """Estimate the net flow from the best available source, and the volume from the level or else by integration."""
    rise_m3_s = (level_m - controller.last_level_m) * controller.area_m2 / controller.tick_s
    controller.last_level_m = level_m
    if not math.isnan(rise_m3_s):
        controller.level_flow_m3_s += controller.rate_alpha * (rise_m3_s - controller.level_flow_m3_s)
    pumped_m3_s = controller.capacity_m3_s * controller.demand_pct / 100 if math.isnan(outflow_m3_s) else outflow_m3_s
    if not math.isnan(inflow_m3_s + outflow_m3_s):
        controller.flow_source, net_m3_s = METERS, inflow_m3_s - outflow_m3_s
    elif not math.isnan(level_m):
        controller.flow_source, net_m3_s = LEVEL, controller.level_flow_m3_s
    else:
        controller.flow_source = PREDICTED
        net_m3_s = (controller.inflow_m3_s if math.isnan(inflow_m3_s) else inflow_m3_s) - pumped_m3_s
    controller.net_flow_m3_s, controller.inflow_m3_s = net_m3_s, net_m3_s + pumped_m3_s
    is_steady = abs(net_m3_s) <= controller.dead_band_m3_s * (1.0 if controller.direction == STEADY else 0.25)
    controller.direction = STEADY if is_steady else FILLING if net_m3_s > 0 else DRAINING
    if math.isnan(level_m):
        volume_m3 = max(controller.volume_m3 + net_m3_s * controller.tick_s, 0.0)
        controller.volume_m3 = min(volume_m3, controller.weir_level_m * controller.area_m2)
    else:
        controller.volume_m3 = level_m * controller.area_m2


@kernel
def apply_interlocks(controller: LevelController) -> None:
    """Trip or reset the dry-run and overflow interlocks, with hysteresis."""
    level_m = controller.volume_m3 / controller.area_m2
    is_refilled = level_m >= max(controller.min_level_m, controller.dry_run_level_m + MIN_HYSTERESIS_M)
    is_drawn_down = level_m <= min(controller.max_level_m, controller.high_level_m - MIN_HYSTERESIS_M)
    if level_m <= controller.dry_run_level_m:
        controller.safety = DRY_RUN
    elif level_m >= controller.high_level_m:
        controller.safety = OVERFLOW
    elif is_refilled if controller.safety == DRY_RUN else is_drawn_down:
        controller.safety = CLEAR


@kernel
def update_demand(controller: LevelController, mode: float, manual_demand_pct: float) -> None:
    """Set `demand_pct`. A tripped interlock overrides both automatic and manual mode."""
    level_m = controller.volume_m3 / controller.area_m2
    if controller.safety != CLEAR:
        controller.demand_pct = 0.0 if controller.safety == DRY_RUN else 100.0
    elif mode == MANUAL:
        controller.demand_pct = manual_demand_pct
    elif level_m < controller.min_level_m:
        controller.demand_pct = 0.0
    elif level_m >= controller.max_level_m:
        controller.demand_pct = 100.0
    elif level_m >= controller.start_level_m:
        ramp_m = controller.max_level_m - controller.start_level_m
        controller.demand_pct = 100 * (level_m - controller.start_level_m) / ramp_m
