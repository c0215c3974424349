"""Flap damping: a hold-down timer with exponential backoff, so that an intermittent fault is a single finding."""

from typing import Protocol

from ...pipeline.kernels import kernel
from ...pipeline.model.times import DAY_S, HOUR_S
from ...pipeline.structs import Float32

MIN_HOLD_DOWN_S, MAX_HOLD_DOWN_S = 6 * HOUR_S, 21 * DAY_S
BACKOFF_FACTOR = 3
BACKOFF_RESET_S = 30 * DAY_S  # without a fault
MAX_COUNTED_GAP_S = DAY_S  # the remainder of a data gap does not count as fault-free time
MIN_SUPPRESSION_S = 7 * DAY_S


class HoldDown(Protocol):
    last_fault_s: float
    last_update_s: float
    hold_down_s: Float32


HOLD_DOWN_RENAMES = {
    "trouble": "hold_down",
    "last_s": "last_fault_s",
    "seen_s": "last_update_s",
    "calm_s": "hold_down_s",
}


@kernel
def record_fault(timer: HoldDown, time_s: float) -> None:
    """Start a fault episode. A recurrence multiplies the hold-down, or the fault-free time if that was longer."""
    fault_free_s = time_s - timer.last_fault_s
    if timer.hold_down_s > 0 and fault_free_s < BACKOFF_RESET_S:
        timer.hold_down_s = min(BACKOFF_FACTOR * max(timer.hold_down_s, fault_free_s), MAX_HOLD_DOWN_S)
    else:
        timer.hold_down_s = MIN_HOLD_DOWN_S
    timer.last_fault_s = timer.last_update_s = time_s


@kernel
def is_expired(timer: HoldDown, time_s: float) -> bool:
    """Advance `timer` to `time_s` and return whether it has expired. Call on each reading while the finding is open."""
    uncounted_s = time_s - max(timer.last_update_s, timer.last_fault_s) - MAX_COUNTED_GAP_S
    timer.last_fault_s, timer.last_update_s = timer.last_fault_s + max(uncounted_s, 0.0), time_s
    return time_s - timer.last_fault_s >= timer.hold_down_s


@kernel
def record_rejection(rejections: HoldDown, last_accepted_s: float, time_s: float) -> None:
    """Record a reading that an upstream check rejected. Consecutive rejections are one episode."""
    if last_accepted_s >= rejections.last_fault_s:
        record_fault(rejections, time_s)
    rejections.last_fault_s = time_s


@kernel
def is_already_reported(rejections: HoldDown, time_s: float) -> bool:
    """Return whether a fault at `time_s` follows upstream rejections closely enough to be a duplicate finding."""
    suppression_s = max(rejections.hold_down_s, MIN_SUPPRESSION_S)
    return rejections.hold_down_s > 0 and time_s - rejections.last_fault_s < suppression_s
