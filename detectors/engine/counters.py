"""Converts the running total of a rain gauge or water meter to the amount since its previous reading.

Each total is compared with the last two, since only the packet after a glitch shows that it was one.
"""

import math
from typing import Protocol

from ...pipeline.kernels import kernel
from ...pipeline.model.times import HOUR_S, MINUTE_S
from ...pipeline.structs import UInt32
from ..stats.change_limits import MAX_RAIN_MM

RESET_RATIO = 0.9  # a total below this fraction of the last is a reset, and a smaller drop is a weighing gauge's jitter
JITTER_MM = 0.5
MIN_GLITCH_MM = 1.0  # a counter that is reset daily can refill to a smaller total by chance
# A rise above this, times the square root of the elapsed hours, is withheld until the next total confirms it.
MAX_PROMPT_MM = 40.0
MAX_CONFIRMED_RATIO = MAX_RAIN_MM / MAX_PROMPT_MM  # a larger rise is a glitch, or another counter's total
# 16 bits of 0.01, 0.1, 0.2, 0.254, 0.5 and 1 mm; and displays that end at 999.9 mm, 99.99 in and 9,999.9 mm.
COMMON_MODULI_MM = (655.36, 6553.6, 13107.2, 16646.144, 32768.0, 65536.0, 1000.0, 2540.0, 10000.0)
# A counter that stops at the top of its scale: 15 or 16 bits of the same tips, and the same displays.
FULL_SCALES_MM = (
    *((2.0**bits - 1) * tip_mm for bits in (15, 16) for tip_mm in (0.01, 0.1, 0.2, 0.254, 0.5, 1.0)),
    *(999.9, 99.99 * 25.4, 9999.9),
)
TIP_MODULI = (2.0**8, 2.0**12, 2.0**16)  # in units of the catalog's resolution
SWITCH_TIMEOUT_S = 15 * MINUTE_S  # until another counter replaces one that has stopped reporting


class CounterState(Protocol):
    time_s: float  # of `total_mm`
    total_mm: float
    previous_mm: float  # the total before `total_mm`, ignoring glitches
    before_reset_mm: float  # the last total before the latest reset
    amount_mm: float  # as reported at `time_s`
    withheld_mm: float  # added once the next total confirms `total_mm`
    has_total: bool
    is_unconfirmed: bool  # `total_mm` is an implausible jump
    counter_id: UInt32  # of the counter that the totals are from


@kernel
def select_counter(counter: CounterState, time_s: float, counter_id: int) -> bool:
    """Return whether to use a total of `counter_id`. The difference between two counters' totals is not rain."""
    if counter_id != counter.counter_id:
        if counter.has_total and time_s < counter.time_s + SWITCH_TIMEOUT_S:
            return False
        counter.counter_id, counter.has_total = counter_id, False
    return True


@kernel
def convert_total(counter: CounterState, time_s: float, total_mm: float, tip_mm: float) -> tuple[float, bool, bool]:
    """Return the amount, whether it is suspect, and whether the previous amount came from a glitch.

    The amount is NaN for the first total and for one that is not the newest. `tip_mm` is the resolution, or NaN.
    """
    if counter.has_total and time_s <= counter.time_s:
        return math.nan, False, False
    if total_mm < 0:  # an error code
        return 0.0, True, False
    if not counter.has_total:
        counter.time_s, counter.total_mm, counter.previous_mm = time_s, total_mm, total_mm
        counter.amount_mm = counter.withheld_mm = counter.before_reset_mm = 0.0
        counter.has_total, counter.is_unconfirmed = True, False
        return math.nan, False, False
    limit_mm = MAX_PROMPT_MM * math.sqrt((time_s - counter.time_s) / HOUR_S)
    was_glitch = _is_last_total_a_glitch(counter, total_mm, limit_mm)
    baseline_mm = counter.previous_mm if was_glitch else counter.total_mm
    confirmed_mm = counter.withheld_mm if not was_glitch and total_mm >= baseline_mm - JITTER_MM else 0.0
    recent_mm = 0.0 if was_glitch else max(counter.amount_mm, confirmed_mm)
    limit_mm = max(limit_mm, 2 * recent_mm)  # a storm that is under way needs no confirmation
    rise_mm = _compute_rise_mm(counter, baseline_mm, total_mm, limit_mm, recent_mm, tip_mm)
    is_retracted = was_glitch and counter.amount_mm > 0
    counter.is_unconfirmed = rise_mm > limit_mm
    is_credible = total_mm > baseline_mm and limit_mm < rise_mm <= MAX_CONFIRMED_RATIO * limit_mm
    counter.withheld_mm = rise_mm if is_credible else 0.0
    counter.amount_mm = confirmed_mm + (0.0 if counter.is_unconfirmed else rise_mm)
    counter.time_s, counter.total_mm, counter.previous_mm = time_s, total_mm, baseline_mm
    is_saturated = total_mm == baseline_mm and _is_full_scale(total_mm, tip_mm)
    return counter.amount_mm, counter.is_unconfirmed or is_saturated, is_retracted


@kernel
def _is_full_scale(total_mm: float, tip_mm: float) -> bool:
    is_full_scale = abs(total_mm - (TIP_MODULI[-1] - 1) * tip_mm) < 1e-3
    for full_scale_mm in FULL_SCALES_MM:
        is_full_scale |= abs(total_mm - full_scale_mm) < 1e-3
    return is_full_scale


@kernel
def _is_last_total_a_glitch(counter: CounterState, total_mm: float, limit_mm: float) -> bool:
    """Return whether `total_mm` continues from `counter.previous_mm` rather than from `counter.total_mm`."""
    previous_mm, last_mm = counter.previous_mm, counter.total_mm
    if total_mm < previous_mm - JITTER_MM:
        return False
    has_returned = abs(total_mm - previous_mm) < 0.5 * abs(last_mm - previous_mm)
    if last_mm < previous_mm:
        was_reset = last_mm < RESET_RATIO * previous_mm
        return total_mm - last_mm > limit_mm or (has_returned and (previous_mm > MIN_GLITCH_MM or not was_reset))
    if total_mm >= last_mm - JITTER_MM:
        return False
    may_be_reset = total_mm < RESET_RATIO * last_mm and total_mm <= limit_mm and not 0 < total_mm == previous_mm
    return has_returned and (counter.is_unconfirmed or previous_mm > 2 * MIN_GLITCH_MM or not may_be_reset)


@kernel
def _compute_rise_mm(
    counter: CounterState, baseline_mm: float, total_mm: float, limit_mm: float, recent_mm: float, tip_mm: float
) -> float:
    if total_mm < RESET_RATIO * baseline_mm:
        counter.before_reset_mm = baseline_mm
        # A wrap differs from a reset only by the remainder, which must be in line with the current rain.
        remainder_mm = _find_remainder_mm(baseline_mm, tip_mm)
        return total_mm + (remainder_mm if remainder_mm <= max(2 * recent_mm, 2 * total_mm, MIN_GLITCH_MM) else 0.0)
    if total_mm - baseline_mm > limit_mm and 0 <= total_mm - counter.before_reset_mm <= limit_mm:
        return min(total_mm - counter.before_reset_mm, total_mm - baseline_mm)  # the reset was a longer glitch
    return max(total_mm - baseline_mm, 0.0)


@kernel
def _find_remainder_mm(total_mm: float, tip_mm: float) -> float:
    """Return the distance from `total_mm` up to the nearest modulus, or infinity."""
    remainder_mm = math.inf
    for modulus_mm in COMMON_MODULI_MM:
        if modulus_mm > total_mm:
            remainder_mm = min(remainder_mm, modulus_mm - total_mm)
    for modulus in TIP_MODULI:
        if modulus * tip_mm > total_mm:
            remainder_mm = min(remainder_mm, modulus * tip_mm - total_mm)
    return remainder_mm
