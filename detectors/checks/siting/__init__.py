"""Siting: a probe that is no longer at its catalog location, because it was moved up or down, pulled out or swapped.

A soil thermometer's diurnal wave is compared with those of the air and of its peers, so that common weather cancels.
A moisture probe has no diurnal wave, so only a swap with a peer is detected.
"""

import heapq
import math
from typing import Annotated, override

from pydantic import Field

from ....pipeline.model.times import DAY_S, HOUR_S, format_duration
from ....pipeline.structs import to_dtype
from ... import Alarm, Batch, Check, Detector, Quality, Quantity, Sensor, Settings, Words, kernel
from ...sensor_index import SensorIndex
from ...stats.neighbours import NO_SENSOR, pad_positions
from .diurnal import update_diurnal_dft
from .findings import REFERENCE_COUNT, SitingState, SitingTuning, check_depth, check_swap
from .jumps import detect_jump

DAMPING_DEPTH_M = 0.12  # of a moist mineral soil
MIN_SOIL_C, MIN_AIR_C = 4.0, -2.0  # a colder day is excluded, because ice and snow flatten the wave
CHECK_DELAY_S = 2 * HOUR_S  # after midnight UTC, so that references on other nodes have completed the previous day
NO_PEER_FACTOR = 1.3  # multiplies the tolerance of a probe whose only reference is the air


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        time_s, hour = message.time_s, math.floor(message.time_s / HOUR_S)
        for row in range(message.first_row, message.end_row):
            slot, value = batch.slots[row], batch.values[row]
            state_index = batch.watches[slot].place
            if state_index < 0:
                continue
            state, tuning = batch.states[state_index], batch.tunings[state_index]
            if tuning.is_moisture:
                if detect_jump(state.jump, time_s, value):
                    check_swap(batch, message, slot, state)
            elif hour != state.hour:
                state.hour, dft = hour, state.dft
                is_usable = batch.qualities[row] != Quality.BAD.value and value >= tuning.minimum_c
                update_diurnal_dft(dft, time_s, value, is_usable)
                if tuning.tolerance and state.checked_day != dft.day and time_s - dft.day * DAY_S >= CHECK_DELAY_S:
                    state.checked_day = dft.day
                    check_depth(batch, message, slot, state, tuning)


def _select_references(sensor: Sensor, farm_sensors: SensorIndex, quantity: Quantity, count: int) -> list[int]:
    """Return `count` padded positions, ranked by depth (shallow waves are the strongest) and then by same feature."""
    ranked = (
        (other.depth_m or 0, other.feature != sensor.feature, position)
        for position, other in farm_sensors.list_candidates(sensor, quantity)
        if other.name != sensor.name and not other.regulated
    )
    return pad_positions([position for *_, position in heapq.nsmallest(count, ranked)], count)


class SitingSettings(Settings):
    tolerance_m: Annotated[float, Field(gt=0)] = 0.05  # the allowed change in apparent depth


class Siting(Detector):
    name = "siting"
    order = 60
    checks = (Check("siting", taints=Quality.SUSPECT),)
    quantities = frozenset({Quantity.SOIL_TEMPERATURE, Quantity.SOIL_MOISTURE, Quantity.AIR_TEMPERATURE})
    witnesses = frozenset({Quantity.AIR_TEMPERATURE})
    grades = False
    settings = SitingSettings
    tuning = to_dtype(SitingTuning)
    state = to_dtype(SitingState)
    renamed_fields = {
        "is_whole": "is_complete",
        "today": "accumulator",
        "days": "phasors",
        "at_s": "jump_s",
        "wave": "dft",
        "gains_before": "baseline_gains",
        "judged_day": "checked_day",
    }
    scan = staticmethod(scan_batch)

    @override
    def tune(self, sensor: Sensor, settings: SitingSettings, farm_sensors: SensorIndex) -> tuple[object, ...]:
        if sensor.quantity != Quantity.SOIL_TEMPERATURE or sensor.regulated:
            return 0.0, MIN_AIR_C, [NO_SENSOR] * REFERENCE_COUNT, sensor.quantity == Quantity.SOIL_MOISTURE
        air = _select_references(sensor, farm_sensors, Quantity.AIR_TEMPERATURE, 1)
        peers = _select_references(sensor, farm_sensors, Quantity.SOIL_TEMPERATURE, REFERENCE_COUNT - 1)
        factor = NO_PEER_FACTOR if peers[0] == NO_SENSOR else 1.0
        return factor * settings.tolerance_m / DAMPING_DEPTH_M, MIN_SOIL_C, air + peers, False

    @override
    def describe(self, alarm: Alarm) -> Words:
        since = alarm.local(alarm.since_s)
        if alarm.sensor.quantity == Quantity.SOIL_MOISTURE:
            before, after, partner, _ = alarm.figures
            name = alarm.farm_sensors[int(partner)].name
            message = (
                f"seems to have been swapped with {name} on {since}: it jumped from"
                f" {before:.3f} to {alarm.amount(after)} as that one jumped the other way"
            )
            return Words(message, {"swapped_with": name, "before": round(before, 3), "after": round(after, 3)})
        damping, delay = alarm.figures[:2]
        depth_change_m, delay_s = DAMPING_DEPTH_M * (damping + delay) / 2, delay / (2 * math.pi) * DAY_S
        size, timing, move = (
            ("smaller", "later", "buried") if damping > 0 else ("larger", "earlier", "raised or pulled out")
        )
        message = (
            f"seems to have been {move} by about {100 * abs(depth_change_m):.0f} cm, or swapped, since {since}:"
            f" its daily wave is {math.exp(abs(damping)):.1f} times {size} and {format_duration(abs(delay_s))} {timing}"
        )
        evidence = {"deeper_m": depth_change_m, "wave_ratio": math.exp(-damping), "later_h": delay_s / HOUR_S}
        return Words(message, {name: round(value, 3) for name, value in evidence.items()})


DETECTOR = Siting()
