"""The record layouts of the soil check. Moisture is in m3/m3."""

from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, Int8, Int16, Int32, Records, UInt8, to_dtype
from ...learned.blocks import BlockBuffer

PEER_COUNT, HIDDEN_SIZE = 5, 48
HIDDEN_SCALE = 32_767
SOIL_THERMOMETER, AIR_THERMOMETER, GAUGE, METER, FIRST_PEER = range(5)  # indices into `SoilTuning.references`
OUTPUT_COUNT = 5
FAULT_LOGIT, ERROR, STEP_LOGIT, DAMPING_LOGIT, LOG_AGE = range(OUTPUT_COUNT)
ERROR_UNIT = 0.05  # of the ERROR output
FROZEN_C = 0.5  # above zero by a soil thermometer's tolerance


class SoilTuning(Protocol):
    is_probe: bool
    is_amount: bool
    detects_freezing: bool  # its soil thermometer is at least as deep
    depth_m: Float32
    latitude: Float32  # NaN if unknown, as is `longitude`
    longitude: Float32
    min_step: Float32
    caution: Float32
    references: Annotated[np.ndarray, ("i2", FIRST_PEER + PEER_COUNT)]  # positions in the farm, or NO_SENSOR
    peer_depth_ratios: Annotated[np.ndarray, ("f4", PEER_COUNT)]  # logarithms
    peer_shares_feature: Annotated[np.ndarray, ("u1", PEER_COUNT)]


class Pair(Protocol):
    """A probe's statistics of one peer."""

    moments: Annotated[np.ndarray, ("f4", (2, 5))]  # recent and lagged means of x, y, xx, xy and yy; y is the peer
    level_ewmas: Annotated[np.ndarray, ("f4", 2)]
    activity_ewmas: Annotated[np.ndarray, ("f4", 2)]
    last: Float32
    age_days: Float32
    first_hour: Int32  # with `position`, identifies the peer, so that a replaced one starts anew
    position: Int16
    is_current: bool  # it was used in the last evaluated block


class History(Protocol):
    """A probe's statistics of its evaluated blocks."""

    block_number: Int32
    age_days: Float32
    last: Float32
    resolution: Float32
    level_ewmas: Annotated[np.ndarray, ("f4", 4)]
    activity_ewmas: Annotated[np.ndarray, ("f4", 2)]
    roughness_ewmas: Annotated[np.ndarray, ("f4", 2)]
    rise_ewmas: Annotated[np.ndarray, ("f4", 2)]
    water_ewmas: Annotated[np.ndarray, ("f4", 3)]
    water_totals_mm: Annotated[np.ndarray, ("f4", 2)]  # by gauge and meter
    temperatures_c: Annotated[np.ndarray, ("f4", (2, 2))]  # by thermometer: the last sample and an EWMA
    extremes: Annotated[np.ndarray, ("f4", (3, 4))]  # by epoch: the maxima of level, -level, rise and fall
    pairs: Annotated[Records[Pair], (to_dtype(Pair), PEER_COUNT)]


class Jump(Protocol):
    """The largest recent rise or fall between consecutive readings, which dates and sizes a step."""

    time_s: float
    size: Float32
    level: Float32  # just after it


class Fault(Protocol):
    """The open finding."""

    since_s: float
    offset: Float32
    recovery_level: Float32  # the probe's earlier extreme, which it cannot reach while `offset` lasts
    is_measured: bool  # `since_s` and `offset` are those of a jump, not estimates
    is_confirmed: bool  # a low score alone does not close it
    low_count: UInt8  # blocks since the score was last high, up to 255


class SoilState(Protocol):
    blocks: BlockBuffer
    history: History
    hidden: Annotated[np.ndarray, ("i2", HIDDEN_SIZE)]  # the GRU's state, within ±1, times HIDDEN_SCALE
    outputs: Annotated[np.ndarray, ("f4", OUTPUT_COUNT)]
    jumps: Annotated[Records[Jump], (to_dtype(Jump), 2)]  # a fall and a rise
    fault: Fault
    upgrade_day: Int32  # the last day in the history that was discarded with 0.2.0's rules, or 0
    previous_value: Float32
    ramp_level: Float32  # in the last evaluated block
    ramp_count: Int8  # consecutive blocks of fast change; negative if falling
    gauge_countdown: Int8  # blocks until a gap in the rain record no longer matters
    high_count: UInt8  # consecutive blocks above the threshold
    is_rise_pending: bool  # an upward bias is waiting to see whether it drains
    has_changed: bool  # since its first reading
    peer_count: UInt8  # in the last evaluated block
    is_due: bool  # within a message: it has a new hourly sample, and then new outputs
