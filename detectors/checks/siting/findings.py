"""Opens and closes siting findings, from a changed diurnal wave or from a pair of opposite jumps."""

import math
from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, Int16, Int32
from ... import DAY_S, Batch, close_finding, is_open, kernel, open_finding
from ...api import Message
from ...stats.neighbours import NO_SENSOR, get_state_index
from . import diurnal
from .jumps import Jump, measure_mismatch

SITING = 0
REFERENCE_COUNT = 4  # index 0 is the air thermometer
HYSTERESIS_CLEAR_RATIO = 0.6  # of the tolerance


class SitingTuning(Protocol):
    tolerance: Float32  # in damping depths; 0 for a sensor that is only a reference
    minimum_c: Float32
    references: Annotated[np.ndarray, ("i2", REFERENCE_COUNT)]
    is_moisture: bool


class SitingState(Protocol):
    jump: Jump
    hour: Int32
    dft: diurnal.DiurnalDft
    baseline_gains: Annotated[np.ndarray, ("c8", REFERENCE_COUNT)]
    checked_day: Int32
    partner: Int16


@kernel
def _is_restored(batch: Batch, message: Message, state: SitingState, tuning: SitingTuning) -> bool:
    """Take a majority vote of the references. Damping has half weight, since it varies more with the seasons."""
    votes = 0
    for index in range(REFERENCE_COUNT):
        state_index = get_state_index(batch, message, tuning.references[index])
        if state_index >= 0 and state.baseline_gains[index] != 0:
            gain, _ = diurnal.fit_recent_gain(state.dft, batch.states[state_index].dft)
            if gain != 0:
                damping, delay = diurnal.compare_gains(state.baseline_gains[index], gain)
                votes += 1 if max(abs(damping) / 2, abs(delay)) < HYSTERESIS_CLEAR_RATIO * tuning.tolerance else -1
    return votes > 0


@kernel
def _detect_move(batch: Batch, message: Message, slot: int, state: SitingState, tuning: SitingTuning) -> None:
    """Open a finding by majority vote: the air and at least half the peers or, with no air, two peers unopposed."""
    fault_votes = no_fault_votes = 0
    first_damping = first_delay = 0.0
    for index in range(REFERENCE_COUNT):
        state.baseline_gains[index] = 0
        state_index = get_state_index(batch, message, tuning.references[index])
        if state_index < 0 or is_open(batch, batch.farms[message.farm].first_slot + tuning.references[index], SITING):
            continue
        baseline_gain, baseline_error = diurnal.fit_baseline_gain(state.dft, batch.states[state_index].dft)
        recent_gain, recent_error = diurnal.fit_recent_gain(state.dft, batch.states[state_index].dft)
        if baseline_gain == 0 or recent_gain == 0:
            if index == 0:
                return
            continue
        damping, delay = diurnal.compare_gains(baseline_gain, recent_gain)
        depth_change = diurnal.estimate_depth_change(damping, delay, baseline_error, recent_error)
        if abs(depth_change) >= tuning.tolerance and damping * first_damping >= 0:
            if not fault_votes:
                first_damping, first_delay = damping, delay
            fault_votes, state.baseline_gains[index] = fault_votes + 1, baseline_gain
        elif index == 0:
            return
        else:
            no_fault_votes += 1
    has_air = tuning.references[0] != NO_SENSOR
    if (fault_votes > no_fault_votes) if has_air else (fault_votes >= 2 and not no_fault_votes):
        since_s = (state.dft.day - diurnal.RECENT_DAYS - 1) * DAY_S
        open_finding(batch, message, slot, SITING, since_s, (first_damping, first_delay, 0.0, 0.0))


@kernel
def check_depth(batch: Batch, message: Message, slot: int, state: SitingState, tuning: SitingTuning) -> None:
    if not is_open(batch, slot, SITING):
        _detect_move(batch, message, slot, state, tuning)
    elif _is_restored(batch, message, state, tuning):
        close_finding(batch, message, slot, SITING)
        diurnal.clear_baseline(state.dft)  # otherwise the restoration would be detected as another move


@kernel
def check_swap(batch: Batch, message: Message, slot: int, state: SitingState) -> None:
    """Find the probe whose jump best mirrors this one's. Open a finding on both, or close both if they swapped back."""
    first_slot, min_mismatch, best_slot = batch.farms[message.farm].first_slot, math.inf, NO_SENSOR
    for other_slot in range(first_slot, batch.farms[message.farm].end_slot):
        state_index = batch.watches[other_slot].place
        mismatch = measure_mismatch(state.jump, batch.states[state_index].jump) if state_index >= 0 else math.inf
        if mismatch < min_mismatch:
            min_mismatch, best_slot = mismatch, other_slot
    if best_slot == NO_SENSOR or batch.states[batch.watches[best_slot].place].jump.is_pending:
        return  # a pending partner repeats this search when it settles
    is_reverted = is_open(batch, slot, SITING) and state.partner == best_slot - first_slot
    for side in range(2):
        probe_slot, partner_slot = (best_slot if side else slot), (slot if side else best_slot)
        probe = batch.states[batch.watches[probe_slot].place]
        probe.partner, probe.jump.is_settled = partner_slot - first_slot, False
        if is_reverted:
            close_finding(batch, message, probe_slot, SITING)
        else:
            figures = (probe.jump.before * 1.0, probe.jump.after * 1.0, probe.partner * 1.0, 0.0)
            open_finding(batch, message, probe_slot, SITING, probe.jump.jump_s, figures)
