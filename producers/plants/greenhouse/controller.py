"""A PID controller with derivative on measurement, anti-windup by conditional integration, and bumpless transfer."""

import math
from typing import Protocol

from ....pipeline.kernels import kernel
from ..parts import make_record, share_per_tick
from ..plant import get_state_codes
from .settings import Pid

AUTO, MANUAL = get_state_codes("greenhouse", "mode")
DERIVATIVE_FILTER_RATIO = 0.5  # the filter's time constant, as a fraction of the derivative time


class PidState(Protocol):
    gain_pct_per_c: float
    integral_ratio: float  # tick / integral time
    derivative_ratio: float  # filter_alpha * derivative time / tick
    filter_alpha: float
    demand_pct: float
    integral_pct: float
    filtered_c: float = math.nan  # the low-pass filtered reading


def make_controller(pid: Pid, tick_s: float, demand_pct: float) -> PidState:
    alpha = share_per_tick(DERIVATIVE_FILTER_RATIO * pid.derivative_s, tick_s)
    integral_ratio = tick_s / pid.integral_s if pid.integral_s else 0.0
    ratios = {"integral_ratio": integral_ratio, "derivative_ratio": alpha * pid.derivative_s / tick_s}
    return make_record(PidState, pid, **ratios, filter_alpha=alpha, demand_pct=demand_pct, integral_pct=demand_pct)


@kernel
def restart_controller(controller: PidState) -> None:
    """Reset the derivative filter, and initialize the integral to the last demand for a bumpless restart."""
    controller.integral_pct, controller.filtered_c = controller.demand_pct, math.nan


@kernel
def update_controller(
    controller: PidState, reading_c: float, setpoint_c: float, mode: float, manual_demand_pct: float
) -> None:
    """Update `demand_pct`. Hold it if `reading_c` is NaN, or in manual mode if `manual_demand_pct` is NaN."""
    if mode == MANUAL and not math.isnan(manual_demand_pct):
        controller.demand_pct = manual_demand_pct
    if math.isnan(reading_c + controller.filtered_c):
        controller.filtered_c = reading_c
    if math.isnan(reading_c):
        return
    change_c = reading_c - controller.filtered_c
    controller.filtered_c += controller.filter_alpha * change_c
    error_c = setpoint_c - reading_c
    pd_pct = controller.gain_pct_per_c * (error_c - controller.derivative_ratio * change_c)
    if mode == MANUAL:
        controller.integral_pct = controller.demand_pct - pd_pct
        return
    unclamped_pct = pd_pct + controller.integral_pct
    controller.demand_pct = min(max(unclamped_pct, 0.0), 100.0)
    is_winding_up = (unclamped_pct - controller.demand_pct) * error_c > 0
    if not is_winding_up:
        controller.integral_pct += controller.gain_pct_per_c * controller.integral_ratio * error_c
