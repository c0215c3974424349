"""Measures the diurnal temperature wave with a single-bin DFT, and infers a change of depth from it.

Conduction attenuates the wave by a factor of e, and delays it by one radian, per damping depth of soil (about 12 cm;
van Wijk and de Vries 1963). Shade, cloud and crop growth mostly change its amplitude. Only a change of depth changes
its log-amplitude and its phase equally.
"""

import cmath
import math
from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Complex64, Float32, Int32
from ... import DAY_S, HOUR_S, kernel

BUFFER_DAYS, RECENT_DAYS = 14, 3  # the day between the baseline and the recent days may contain the move, so is skipped
MIN_RECENT_DAYS, MIN_BASELINE_DAYS = 2, 4
MAX_GAP_S = 4 * HOUR_S
MIN_Z_SCORE = 3.0
MAX_RELATIVE_ERROR = 0.25  # of the shallower wave; two waves below the quantization noise may have any ratio
QUANTIZATION_NOISE_C = 0.015  # in one day's phasor, at a resolution of 0.1 °C
_TWIDDLE_FACTORS = np.exp(-2j * np.pi * (np.arange(256) + 0.5) / 256) / np.pi


class DiurnalDft(Protocol):
    time_s: float  # of the last sample, which is the first reading of its hour
    value: Float32
    day: Int32  # the current UTC day
    is_complete: bool
    accumulator: Complex64
    phasors: Annotated[np.ndarray, ("c8", BUFFER_DAYS)]  # a ring buffer by day: °C and phase, or 0 if missing


@kernel
def update_diurnal_dft(dft: DiurnalDft, time_s: float, value: float, is_usable: bool) -> None:
    """Accumulate the one-cycle-per-day DFT bin of the first differences, in which a linear trend cancels."""
    day, gap_s = math.floor(time_s * (1 / DAY_S) + 1e-9), time_s - dft.time_s
    if is_usable and 0 < gap_s <= MAX_GAP_S:
        midpoint_index = math.floor((time_s - gap_s / 2) * (len(_TWIDDLE_FACTORS) / DAY_S)) % len(_TWIDDLE_FACTORS)
        dft.accumulator += (value - dft.value) * _TWIDDLE_FACTORS[midpoint_index]
    else:
        dft.is_complete = False
    if day != dft.day:
        for skipped_day in range(max(dft.day + 1, day - BUFFER_DAYS), day):
            dft.phasors[skipped_day % BUFFER_DAYS] = 0
        dft.phasors[dft.day % BUFFER_DAYS] = dft.accumulator if dft.is_complete else 0
        dft.day, dft.accumulator, dft.is_complete = day, 0, is_usable and time_s - day * DAY_S < MAX_GAP_S
    dft.time_s, dft.value = time_s, value


@kernel
def _get_phasor(dft: DiurnalDft, day: int) -> complex:
    return dft.phasors[day % BUFFER_DAYS] if dft.day - BUFFER_DAYS <= day < dft.day else 0j


@kernel
def _fit_gain(
    dft: DiurnalDft, reference: DiurnalDft, first_day: int, end_day: int, min_days: int
) -> tuple[complex, float]:
    """Return the least-squares gain from `reference` to `dft` and its relative standard error, or (0, inf)."""
    day_count, cross_power, power, reference_power = 0, 0j, 0.0, 0.0
    for day in range(first_day, end_day):
        phasor, reference_phasor = _get_phasor(dft, day), _get_phasor(reference, day)
        if phasor != 0 and reference_phasor != 0:
            day_count += 1
            cross_power += phasor * reference_phasor.conjugate()
            power += phasor.real**2 + phasor.imag**2
            reference_power += reference_phasor.real**2 + reference_phasor.imag**2
    if day_count < min_days or cross_power == 0:
        return 0j, math.inf
    residual = max(power * reference_power / (cross_power.real**2 + cross_power.imag**2) - 1, 0.0)
    return cross_power / reference_power, math.sqrt(residual / (2 * (day_count - 1)) + QUANTIZATION_NOISE_C**2 / power)


@kernel
def fit_recent_gain(dft: DiurnalDft, reference: DiurnalDft) -> tuple[complex, float]:
    return _fit_gain(dft, reference, dft.day - RECENT_DAYS, dft.day, MIN_RECENT_DAYS)


@kernel
def fit_baseline_gain(dft: DiurnalDft, reference: DiurnalDft) -> tuple[complex, float]:
    return _fit_gain(dft, reference, dft.day - BUFFER_DAYS, dft.day - RECENT_DAYS - 1, MIN_BASELINE_DAYS)


@kernel
def compare_gains(baseline: complex, recent: complex) -> tuple[float, float]:
    """Return the damping in nepers and the delay in radians, positive if deeper. The delay is unwrapped to match."""
    change = cmath.log(baseline / recent)
    return change.real, change.imag + 2 * math.pi * np.rint((change.real - change.imag) / (2 * math.pi))


@kernel
def estimate_depth_change(damping: float, delay: float, baseline_error: float, recent_error: float) -> float:
    """Return the move in damping depths (positive is down) that both measures support, or 0 if not significant."""
    magnitude = min(abs(damping), abs(delay))
    is_above_noise = (baseline_error if damping > 0 else recent_error) < MAX_RELATIVE_ERROR
    is_significant = is_above_noise and magnitude > MIN_Z_SCORE * math.hypot(baseline_error, recent_error)
    return math.copysign(magnitude, damping) if is_significant and damping * delay > 0 else 0.0


@kernel
def clear_baseline(dft: DiurnalDft) -> None:
    """Discard every phasor except yesterday's."""
    for day in range(dft.day - BUFFER_DAYS, dft.day - 1):
        dft.phasors[day % BUFFER_DAYS] = 0
