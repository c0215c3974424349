"""The load manager. It reduces the charging current immediately, and raises it only after a hold-off time.

It uses only device readings. The meter measures the vehicle and the other loads together, and the charger's readback
lags. To estimate the vehicle's current, the manager passes its commands through a model of the charger's dead times.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.model.times import HOUR_S
from ..parts import Record, apply_delay, make_delay_line, make_record
from ..plant import get_state_codes
from .devices import PLUGGED
from .settings import KW_PER_A, MIN_CHARGING_A, YardSettings

NOW, SURPLUS, PAUSED = get_state_codes("yard", "mode")
RAISE_MARGIN_A = 0.25  # hysteresis: extra headroom required for a raise, so that meter noise causes no chatter
FLOOR_LOOKAHEAD_S = 5.0  # added to the charger's delay
METER_TOLERANCE_A = 0.5  # between the sum of the phase currents and the total power


class ManagerState(Protocol):
    fuse_a: float
    margin_a: float
    max_a: float
    phases: float
    hold_off_s: float
    stale_after_s: float
    remembers: float
    low_charge_pct: float  # at or below this charge, the battery may reach its floor within the charger's delay
    meter_age_s: float = 0.0
    unchanged_s: float = math.inf  # since `command_a` last changed
    deficit_s: float = 0.0  # since the surplus fell below `command_a`
    unassisted_limit_a: float = 0.0  # the charging current that fits without the battery, at the last meter reading
    command_a: float = 0.0
    battery_command_kw: float = 0.0


class LoadManager(NamedTuple):
    state: ManagerState
    command_delay: np.ndarray  # delay line of commands that have not taken effect
    readback_delay: np.ndarray  # delay line of commands in effect that the readback does not show yet


def make_manager(settings: YardSettings) -> LoadManager:
    charger, battery = settings.charger, settings.battery
    reserve_kwh = battery.power_kw * (charger.delay_s + FLOOR_LOOKAHEAD_S) / HOUR_S
    low_pct = battery.floor_pct + 100 * reserve_kwh / battery.capacity_kwh
    state = make_record(ManagerState, settings, settings.manager, charger, settings.vehicle, low_charge_pct=low_pct)
    return LoadManager(state, make_delay_line(charger.delay_s, 1), make_delay_line(charger.readback_lag_s, 1))


@kernel
def restart_manager(manager: LoadManager) -> None:
    """Reset the timers and delay lines. The meter-derived state persists, as does the command if `remembers` is set."""
    state = manager.state
    state.command_a = state.command_a if state.remembers else 0.0
    state.unchanged_s = state.deficit_s = 0.0
    manager.command_delay[:] = state.command_a
    manager.readback_delay[:] = state.command_a


@kernel
def estimate_peak_import_a(readings: Record, phases: float) -> float:
    """Return the largest import current among the vehicle's phases.

    If the currents do not sum to the total power, the meter has dropped their signs. Then take the worst case among
    the sign combinations that do, or treat every phase as import if none does.
    """
    total_a, worst_a = readings.grid_power / KW_PER_A, -math.inf
    is_signed = abs(readings.current_l1 + readings.current_l2 + readings.current_l3 - total_a) <= METER_TOLERANCE_A
    for sign_mask in range(1 if is_signed else 8):
        l1_a = -readings.current_l1 if sign_mask & 1 else readings.current_l1
        l2_a = -readings.current_l2 if sign_mask & 2 else readings.current_l2
        l3_a = -readings.current_l3 if sign_mask & 4 else readings.current_l3
        if abs(l1_a + l2_a + l3_a - total_a) <= METER_TOLERANCE_A:
            worst_a = max(worst_a, l1_a, l2_a if phases > 1 else l1_a, l3_a if phases > 2 else l1_a)
    if math.isinf(worst_a):
        return max(abs(readings.current_l1), abs(readings.current_l2), abs(readings.current_l3))
    return worst_a


@kernel
def _compute_request_a(state: ManagerState, readings: Record, surplus_a: float) -> float:
    """Return the current that the charging mode requests, before the fuse limit is applied."""
    if readings.vehicle != PLUGGED or readings.mode == PAUSED:
        return 0.0
    if readings.mode == NOW:
        return state.max_a
    state.deficit_s = state.deficit_s + 1 if surplus_a < state.command_a else 0
    if 0 < state.deficit_s <= state.hold_off_s:
        return state.command_a
    return min(np.floor(surplus_a), state.max_a)


@kernel
def update_manager(manager: LoadManager, tick: int, readings: Record) -> None:
    """Update `command_a` and `battery_command_kw`, using only the published signals in `readings`."""
    state = manager.state
    applied_a = apply_delay(manager.command_delay, tick, state.command_a)
    reported_a = apply_delay(manager.readback_delay, tick, applied_a)
    # A lower bound on the vehicle's current, and an estimate that includes any raise not yet in the readback.
    min_draw_a = 0.0 if math.isnan(readings.charger_current) else min(applied_a, readings.charger_current)
    est_draw_a = applied_a if applied_a > reported_a else min_draw_a
    if math.isnan(readings.current_l1 + readings.current_l2 + readings.current_l3 + readings.grid_power):
        state.meter_age_s += 1
        command_a = min(state.command_a, _compute_request_a(state, readings, state.command_a))
        if state.meter_age_s > state.stale_after_s:
            command_a, state.battery_command_kw = min(command_a, MIN_CHARGING_A, state.unassisted_limit_a), math.nan
    else:
        state.meter_age_s = 0.0
        battery_kw = 0.0 if math.isnan(readings.battery_power) else readings.battery_power
        state.battery_command_kw = net_load_kw = readings.grid_power + battery_kw
        request_a = _compute_request_a(state, readings, est_draw_a - net_load_kw / (state.phases * KW_PER_A))
        headroom_a = state.fuse_a - state.margin_a - estimate_peak_import_a(readings, state.phases)
        battery_a = max(battery_kw, 0.0) / (3 * KW_PER_A)
        state.unassisted_limit_a = est_draw_a + headroom_a - battery_a
        if readings.battery_charge <= state.low_charge_pct:  # battery output could end before a reduction takes effect
            headroom_a -= battery_a
        command_a = min(state.command_a, np.floor((est_draw_a if headroom_a >= 0 else min_draw_a) + headroom_a))
        if state.unchanged_s >= state.hold_off_s:
            command_a = max(command_a, np.floor(min_draw_a + headroom_a - RAISE_MARGIN_A))
        command_a = min(command_a, request_a)
    command_a = command_a if command_a >= MIN_CHARGING_A else 0.0
    state.unchanged_s = state.unchanged_s + 1 if command_a == state.command_a else 0
    state.command_a = command_a
