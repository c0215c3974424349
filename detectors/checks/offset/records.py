"""The record layouts of the offset check, and the cause codes of its four tests."""

from typing import Annotated, NamedTuple, Protocol

import numpy as np

from ....pipeline.structs import Float32, Int16, Records, UInt8, to_dtype
from ... import kernel
from ...stats.change_limits import ChangeLimit

NO_FAULT, STEP_CHANGE, PEER_BIAS, PEER_DRIFT, PEER_DISAGREEMENT = range(5)  # stored, so never renumbered
DEW_ABOVE_AIR, ALWAYS_SATURATED, DRY_IN_RAIN, SUN_AT_NIGHT, ABOVE_CLEAR_SKY, SOIL_FAR_FROM_AIR = range(5, 11)
SUN_HEATED = 11
PEER_COUNT = 3


class Diagnosis(Protocol):
    """The result of one test: a cause code, with the fault's onset and size."""

    since_s: float
    size: Float32
    cause: UInt8


class StepTest(Protocol):
    diagnosis: Diagnosis
    baseline: Float32
    reading_count: UInt8  # 0 with no step in progress


class PeerTest(Protocol):
    diagnosis: Diagnosis
    difference_fast_ewma: Annotated[np.ndarray, ("f4", PEER_COUNT)]
    difference_slow_ewma: Annotated[np.ndarray, ("f4", PEER_COUNT)]
    deviation_ewma: Annotated[np.ndarray, ("f4", PEER_COUNT)]
    window_s: Annotated[np.ndarray, ("f4", PEER_COUNT)]  # the time that the slow EWMAs cover
    debounce_s: Float32  # time above the limit or, once diagnosed, below the clear ratio
    rise_s: Float32  # time from the onset to the limit


class PhysicsTest(Protocol):
    diagnosis: Diagnosis
    failing_s: Float32
    passing_s: Float32


class Contrast(Protocol):
    """The difference from one peer, by day and by night."""

    warm_ewma_c: Float32
    cool_ewma_c: Float32
    usual_c: Float32  # a slow EWMA of the first minus the second
    usual_warm_c: Float32
    deviation_c: Float32
    window_s: Float32  # the time that the slow EWMAs cover


class SunshineTest(Protocol):
    diagnosis: Diagnosis
    contrasts: Annotated[Records[Contrast], (to_dtype(Contrast), PEER_COUNT)]
    debounce_s: Float32


class PeerFilter(NamedTuple):
    """How a difference from peers is smoothed, and how far and how long it must diverge."""

    fast_window_s: Float32
    deviation_factor: Float32
    debounce_s: Float32


class OffsetTuning(Protocol):
    max_change: ChangeLimit
    tolerance: Float32
    min_relative_mean: Float32  # 0 selects absolute differences
    check_period_s: Float32
    peer_filter: PeerFilter
    peers: Annotated[np.ndarray, ("i2", PEER_COUNT)]  # peers, thermometer and gauge are positions
    thermometer: Int16
    gauge: Int16
    has_physics: bool
    is_gauge: bool
    is_circular: bool
    anemometer: Int16  # a vane's; a position
    sunshine_peer_count: UInt8  # the first `peers`, which share an air thermometer's feature


class OffsetState(Protocol):
    time_s: float  # of the last reading; for a gauge, of the last rain
    last_check_s: float  # for a gauge, the start of the current rain
    value: Float32
    level_ewma: Float32  # over about a day
    interval_s: Float32
    check_interval_s: Float32  # the time that the latest peer and physics tests account for
    peer_position: Int16
    is_initialized: bool
    is_suspect: bool  # excludes the sensor as a reference for others
    is_fault_confirmed: bool
    step: StepTest
    peers: PeerTest
    physics: PhysicsTest
    sunshine: SunshineTest


RENAMED_FIELDS = {
    "level_before": "baseline",
    "readings": "reading_count",
    "gap": "difference_fast_ewma",
    "usual_gap": "difference_slow_ewma",
    "wander": "deviation_ewma",
    "learned_s": "window_s",
    "beyond_s": "debounce_s",
    "astray_s": "rise_s",
    "wrong_s": "failing_s",
    "right_s": "passing_s",
    "looked_s": "last_check_s",
    "level": "level_ewma",
    "look_s": "check_interval_s",
    "witness": "peer_position",
    "has_begun": "is_initialized",
    "is_doubted": "is_suspect",
    "is_guilty": "is_fault_confirmed",
    "verdict": "diagnosis",
}


@kernel
def is_fault_confirmed(diagnosis: Diagnosis) -> bool:
    """Return False for PEER_DISAGREEMENT too, which does not identify which of two sensors is faulty."""
    return diagnosis.cause != NO_FAULT and diagnosis.cause != PEER_DISAGREEMENT
