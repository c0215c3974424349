"""Detects swapped moisture probes: from a steady value, each jumps in one reading to the other's, and stays steady.

After rain a shallow probe also falls while a deep one rises, but neither is steady just before and just after.
"""

import math
from typing import Protocol

from ....pipeline.structs import Float32
from ... import HOUR_S, kernel

MIN_JUMP = 0.02  # m3/m3
STEADY_FRACTION, MAX_MISMATCH = 0.1, 0.5  # fractions of the jump; two probes at one location read slightly differently
MAX_GAP_S = 3 * HOUR_S
MAX_SKEW_S = HOUR_S  # between the two jumps


class Jump(Protocol):
    time_s: float  # time_s, value and change describe the previous reading
    value: Float32
    change: Float32
    jump_s: float  # the remaining fields describe the last jump
    before: Float32
    after: Float32
    is_pending: bool
    is_settled: bool


@kernel
def detect_jump(jump: Jump, time_s: float, value: float) -> bool:
    """Record a reading, and return whether the previous one was a jump between two steady levels."""
    change, has_settled = value - jump.value, False
    if jump.is_pending:
        has_settled = abs(change) <= STEADY_FRACTION * abs(jump.change)
        jump.is_pending, jump.is_settled = False, has_settled
    elif abs(change) >= MIN_JUMP and abs(jump.change) <= STEADY_FRACTION * abs(change):
        jump.jump_s, jump.before, jump.after = time_s, jump.value, value
        jump.is_pending, jump.is_settled = time_s - jump.time_s <= MAX_GAP_S, False
    jump.time_s, jump.value, jump.change = time_s, value, change
    return has_settled


@kernel
def measure_mismatch(jump: Jump, other: Jump) -> float:
    """Return the error, in m3/m3, of `other` as the reverse of `jump`, or infinity if they cannot be a swap."""
    if not (other.is_settled or other.is_pending) or abs(jump.jump_s - other.jump_s) > MAX_SKEW_S:
        return math.inf
    error = max(abs(jump.after - other.before), abs(other.after - jump.before))
    smaller_jump = min(abs(jump.after - jump.before), abs(other.after - other.before))
    return error if error <= MAX_MISMATCH * smaller_jump else math.inf
