"""Models of the fuses, the battery, and the charger with its vehicle. A tick is 1 s, and NaN means no command."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.model.times import HOUR_S
from ..parts import apply_delay, make_delay_line, make_record
from ..plant import get_state_codes
from .settings import KW_PER_A, MIN_CHARGING_A, YardSettings

AWAY, PLUGGED, FULL = get_state_codes("yard", "vehicle")
MANAGED, DEFAULT = get_state_codes("yard", "battery_mode")


# A gG fuse is a three-node thermal RC ladder: element, body and holder.
# The constants are srcfl/device-simulator's fit to the IEC 60269-1 gates and ABB's melting times at 25 A.
RESISTANCES = np.array([0.0736, 0.3984, 0.528])  # they sum to 1, so the rated current gives a temperature rise of 1
TIME_CONSTANTS_S = np.array([0.128, 8.82, 1295.0])
MELTING_RISE = 1.396**2


class BatteryState(Protocol):
    capacity_kwh: float
    power_kw: float
    floor_pct: float
    watchdog_s: float
    self_consumes: float
    charge_pct: float
    mode: float = MANAGED
    command_age_s: float = 0.0
    command_kw: float = 0.0
    output_kw: float = 0.0  # negative while charging


class ChargerState(Protocol):
    balancer_a: float  # NaN if there is no balancer
    phases: float
    max_kw: float
    needs_kwh: float
    vehicle: float = AWAY
    session_kwh: float = 0.0
    charged_kwh: float = 0.0
    command_a: float = 0.0
    current_a: float = 0.0
    readback_a: float = 0.0


class Devices(NamedTuple):
    battery: BatteryState
    battery_commands: np.ndarray  # a delay line, like the other two arrays
    charger: ChargerState
    charger_commands: np.ndarray
    readbacks: np.ndarray


def make_devices(settings: YardSettings) -> Devices:
    battery, charger = settings.battery, settings.charger
    self_consumes = battery.default_mode == "self_consumption"
    return Devices(
        make_record(BatteryState, battery, self_consumes=self_consumes, charge_pct=battery.initial_pct),
        make_delay_line(battery.latency_s, 1),
        make_record(ChargerState, charger, settings.vehicle),
        make_delay_line(charger.delay_s, 1),
        make_delay_line(charger.readback_lag_s, 1),
    )


@kernel
def step_battery(devices: Devices, tick: int, command_kw: float, net_load_kw: float) -> None:
    battery = devices.battery
    battery.command_age_s = battery.command_age_s + 1 if math.isnan(command_kw) else 0
    battery.mode = DEFAULT if battery.command_age_s > battery.watchdog_s else MANAGED
    if battery.mode == DEFAULT:
        battery.command_kw = net_load_kw if battery.self_consumes else 0.0
    elif not math.isnan(command_kw):
        battery.command_kw = command_kw
    kw_per_pct = battery.capacity_kwh * HOUR_S / 100  # the power that changes the charge by 1 % in one tick
    max_kw = min(battery.power_kw, max(battery.charge_pct - battery.floor_pct, 0.0) * kw_per_pct)
    min_kw = -min(battery.power_kw, (100 - battery.charge_pct) * kw_per_pct)
    battery.output_kw = min(max(apply_delay(devices.battery_commands, tick, battery.command_kw), min_kw), max_kw)
    battery.charge_pct -= battery.output_kw / kw_per_pct


@kernel
def step_charger(devices: Devices, tick: int, command_a: float, is_plugged: bool, other_load_a: float) -> None:
    """Advance one tick. `other_load_a` is the largest non-vehicle current among the vehicle's phases."""
    charger = devices.charger
    if not math.isnan(command_a):
        charger.command_a = command_a
    offered_a = apply_delay(devices.charger_commands, tick, charger.command_a)
    if not math.isnan(charger.balancer_a):
        offered_a = min(offered_a, np.floor(charger.balancer_a - other_load_a))
    if not is_plugged:
        charger.session_kwh = 0.0
    charger.vehicle = AWAY if not is_plugged else FULL if charger.session_kwh >= charger.needs_kwh else PLUGGED
    kw_per_a = charger.phases * KW_PER_A
    is_charging = charger.vehicle == PLUGGED and offered_a >= MIN_CHARGING_A
    charger.current_a = min(offered_a, charger.max_kw / kw_per_a) if is_charging else 0.0
    charger.session_kwh += charger.current_a * kw_per_a / HOUR_S
    charger.charged_kwh += charger.current_a * kw_per_a / HOUR_S
    charger.readback_a = apply_delay(devices.readbacks, tick, charger.current_a)


def build_transition_matrix(tick_s: float) -> np.ndarray:
    """Return the 3x4 matrix that maps the temperature rises and the Joule heating to the next tick's rises.

    The discretization is exact (zero-order hold), because the element's time constant is shorter than a tick.
    """
    g1, g2, g3 = 1 / RESISTANCES
    conductance = np.array([[g1, -g1, 0], [-g1, g1 + g2, -g2], [0, -g2, g2 + g3]])
    eigenvalues, eigenvectors = np.linalg.eig(conductance * (RESISTANCES / TIME_CONSTANTS_S)[:, np.newaxis])
    decay = (eigenvectors * np.exp(-eigenvalues * tick_s) @ np.linalg.inv(eigenvectors)).real
    steady_state = np.cumsum(RESISTANCES[::-1])[::-1]
    return np.column_stack([decay, steady_state - decay @ steady_state]).round(12)


@kernel
def step_fuse(rises: np.ndarray, transition: np.ndarray, current_ratio: float) -> float:
    """Advance `rises` one tick at `current_ratio` times the rated current. Return the melting fraction (1 melts)."""
    element, body, holder, heating = rises[0], rises[1], rises[2], current_ratio**2
    for node in range(3):
        rises[node] = transition[node, 0] * element + transition[node, 1] * body + transition[node, 2] * holder
        rises[node] += transition[node, 3] * heating
    return rises[0] / MELTING_RISE
