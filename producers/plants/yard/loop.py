"""The yard's closed loop."""

import math
from typing import NamedTuple

import numpy as np

from ....pipeline.kernels import kernel
from ..parts import Instruments, Record, apply_delay, make_delay_line, read
from ..plant import CONTROLLER, Columns, Defect, Loop, get_states
from ..scripts import Input
from .controller import LoadManager, make_manager, restart_manager, update_manager
from .devices import PLUGGED, Devices, build_transition_matrix, make_devices, step_battery, step_charger, step_fuse
from .settings import KW_PER_A, YardSettings


class Connection(NamedTuple):
    rating_a: float
    currents_a: np.ndarray  # indexed by phase, like the next two
    is_blown: np.ndarray
    rises: np.ndarray
    transition: np.ndarray
    unsafe_raises: np.ndarray  # delay line: whether each pending command is a raise that exceeded the headroom


class Drive(NamedTuple):
    """Inputs, defects and outages, indexed by tick."""

    load_l1: np.ndarray
    load_l2: np.ndarray
    load_l3: np.ndarray
    pv: np.ndarray
    vehicle: np.ndarray
    mode: np.ndarray
    unsigned: np.ndarray
    controller_is_out: np.ndarray
    meter_is_out: np.ndarray
    battery_is_out: np.ndarray
    charger_is_out: np.ndarray
    restarts: np.ndarray


def _run_loop(settings: YardSettings, tick_s: float, drive: Columns, sensors: Instruments, rows: np.ndarray) -> None:
    fuses = np.zeros(3), np.zeros(3, bool), np.zeros((3, 3)), build_transition_matrix(tick_s)
    connection = Connection(settings.fuse_a, *fuses, make_delay_line(settings.charger.delay_s, tick_s))
    simulate_ticks(connection, make_devices(settings), make_manager(settings), Drive(**drive), sensors, rows)


@kernel
def _update_currents(
    connection: Connection, devices: Devices, tick: int, drive: Drive, command_a: float, row: Record
) -> None:
    """Step the charger, then update the phase currents, the fuses and the ground truth in `row`."""
    charger, currents_a, rating_a = devices.charger, connection.currents_a, connection.rating_a
    other_load_a, is_powered = -math.inf, True
    for phase, load_kw in enumerate((drive.load_l1[tick], drive.load_l2[tick], drive.load_l3[tick])):
        currents_a[phase] = (load_kw - (drive.pv[tick] + devices.battery.output_kw) / 3) / KW_PER_A
        if phase < charger.phases:
            other_load_a = max(other_load_a, currents_a[phase])
            is_powered = is_powered and not connection.is_blown[phase]
    step_charger(devices, tick, command_a, drive.vehicle[tick] == PLUGGED and is_powered, other_load_a)
    for phase in range(3):
        currents_a[phase] += charger.current_a if phase < charger.phases else 0.0
        if connection.is_blown[phase]:
            currents_a[phase], row.fuse = 0.0, 1.0
        melt_fraction = step_fuse(connection.rises[phase], connection.transition, currents_a[phase] / rating_a)
        connection.is_blown[phase] |= melt_fraction >= 1
        row.fuse_heat = max(row.fuse_heat, 100 * melt_fraction)
        row.peak_current = max(row.peak_current, abs(currents_a[phase]))
    row.true_current_l1, row.true_current_l2, row.true_current_l3 = currents_a[0], currents_a[1], currents_a[2]
    row.true_grid_power = (currents_a[0] + currents_a[1] + currents_a[2]) * KW_PER_A
    row["room"], row.excess = rating_a - other_load_a, max(row.peak_current - rating_a, 0.0)
    row.true_charger_current, row.charged = charger.current_a, charger.charged_kwh
    row.true_battery_power, row.battery_mode = devices.battery.output_kw, devices.battery.mode


@kernel
def _read_devices(devices: Devices, meter: Instruments, tick: int, drive: Drive, previous: Record, row: Record) -> None:
    """Write each device's readings to `row`, or NaN if the device is unreachable."""
    row.current_l1 = read(meter[0], tick, row.true_current_l1, previous.current_l1)
    row.current_l2 = read(meter[1], tick, row.true_current_l2, previous.current_l2)
    row.current_l3 = read(meter[2], tick, row.true_current_l3, previous.current_l3)
    row.grid_power = read(meter[3], tick, row.true_grid_power, previous.grid_power)
    if drive.unsigned[tick]:
        row.current_l1, row.current_l2, row.current_l3 = abs(row.current_l1), abs(row.current_l2), abs(row.current_l3)
    if drive.meter_is_out[tick]:
        row.current_l1 = row.current_l2 = row.current_l3 = row.grid_power = math.nan
    row.battery_power = math.nan if drive.battery_is_out[tick] else devices.battery.output_kw
    row.battery_charge = math.nan if drive.battery_is_out[tick] else devices.battery.charge_pct
    row.charger_current = math.nan if drive.charger_is_out[tick] else devices.charger.readback_a
    row.vehicle = math.nan if drive.charger_is_out[tick] else devices.charger.vehicle
    row.pv_power, row.mode = drive.pv[tick], drive.mode[tick]


@kernel
def simulate_ticks(
    connection: Connection, devices: Devices, manager: LoadManager, drive: Drive, meter: Instruments, rows: np.ndarray
) -> None:
    state, is_unsafe_raise = manager.state, False
    for tick in range(len(rows)):
        row, sent_a = rows[tick], state.command_a
        net_load_kw = drive.load_l1[tick] + drive.load_l2[tick] + drive.load_l3[tick] - drive.pv[tick]
        net_load_kw += devices.charger.current_a * devices.charger.phases * KW_PER_A
        is_unreachable = drive.battery_is_out[tick] or drive.controller_is_out[tick]
        step_battery(devices, tick, math.nan if is_unreachable else state.battery_command_kw, net_load_kw)
        _update_currents(connection, devices, tick, drive, math.nan if drive.charger_is_out[tick] else sent_a, row)
        _read_devices(devices, meter, tick, drive, rows[tick - 1], row)
        if drive.restarts[tick]:
            restart_manager(manager)
        if drive.controller_is_out[tick]:
            state.meter_age_s += 1
        else:
            update_manager(manager, tick, row)
        row.command, row.meter_age, row.raised = state.command_a, state.meter_age_s, max(state.command_a - sent_a, 0.0)
        row.own_excess = row.excess * apply_delay(connection.unsafe_raises, tick, 1.0 if is_unsafe_raise else 0.0)
        is_unsafe_raise = row.command > max(row.room, 0.0) and (row.raised > 0 or is_unsafe_raise)


YARD = Loop(
    name="yard",
    summary="A three-phase grid connection, whose load manager fits a vehicle's charging in beside PV and a battery.",
    settings=YardSettings,
    tick="1s",
    longest_tick_s=1,
    inputs={
        **{f"load_l{phase}": Input(f"The non-vehicle load on phase {phase}", 0.5, "kW", 0, 50) for phase in (1, 2, 3)},
        "pv": Input("The PV output, spread over the three phases", 0.0, "kW", 0, 100),
        "vehicle": Input("Whether the vehicle is plugged in", "plugged", states=get_states("yard", "vehicle")[:2]),
        "mode": Input("The charging mode", "now", states=get_states("yard", "mode")),
    },
    defects={"unsigned": Defect("The meter drops the sign of its currents, but not of its total power")},
    parts={
        CONTROLLER: "The charger keeps its last command, and the battery receives none",
        "meter": "It reports nothing",
        "battery": "It is offline: it reports nothing, and after its watchdog falls back to its default mode",
        "charger": "It reports nothing and keeps its last command",
    },
    events={
        "charging_starts": "true_charger_current > 0",
        "overload": "excess > 0",
        "battery_falls_back": "battery_mode == default",
        "vehicle_full": "vehicle == full",
        "fuse_blows": "fuse == blown",
    },
    warnings=YardSettings.list_warnings,
    noise={"current_l1": 0.02, "current_l2": 0.02, "current_l3": 0.02, "grid_power": 0.005},
    run=_run_loop,
)
