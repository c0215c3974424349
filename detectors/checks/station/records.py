"""The record layouts of the station check."""

from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, Int32, Records, UInt8, to_dtype
from ...stats.hourly import HourlyBuffer

# A channel selects a sensor's network, and its row in the hourly window. The first five can be references.
CHANNEL_COUNT, REFERENCE_COUNT, PEER_COUNT = 7, 5, 2
AIR, HUMIDITY, SOLAR, WIND, RAIN, DIRECTION, PRESSURE = range(CHANNEL_COUNT)
SYMPTOMS = ("low", "high", "damped", "amplified", "erratic")
LOW, HIGH, DAMPED, AMPLIFIED, ERRATIC = range(len(SYMPTOMS))
FAULT_LOGIT, LOG_AGE, FIRST_SYMPTOM_LOGIT = range(3)
HIDDEN_SIZE, OUTPUT_COUNT = 24, FIRST_SYMPTOM_LOGIT + len(SYMPTOMS)
SIGNAL_COUNT = 14
MEAN, MAXIMUM, RANGE, ROUGHNESS = range(4)  # the first signals, which findings quote
FAST, MEDIUM, SLOW, BASELINE = range(4)  # indices into `Signal.ewmas`
DAY_H = 24


class StationTuning(Protocol):
    channel: UInt8
    is_evaluated: bool  # False for a sensor that is at most a reference
    has_dew_point: bool  # the humidity channel is derived from a dew point
    latitude: Float32  # NaN if unknown
    caution: Float32
    references: Annotated[np.ndarray, ("i2", REFERENCE_COUNT)]  # by channel: a position in the farm, or NO_SENSOR
    peers: Annotated[np.ndarray, ("i2", PEER_COUNT)]  # of the same quantity


class Signal(Protocol):
    """Weighted EWMAs of one statistic of the last 24 hours."""

    ewmas: Annotated[np.ndarray, ("f4", 4)]
    weights: Annotated[np.ndarray, ("f4", 4)]
    deviation: Float32  # the usual distance between the fast and the slow EWMA


class History(Protocol):
    """A sensor's statistics of its evaluated blocks."""

    block_number: Int32
    age_days: Float32
    signals: Annotated[Records[Signal], (to_dtype(Signal), SIGNAL_COUNT)]
    # By hour of the day: the usual change, and that of the coupled channel. A vane keeps its wind rose in the first.
    profiles: Annotated[np.ndarray, ("f4", (2, DAY_H))]
    moments: Annotated[np.ndarray, ("f4", 3)]  # EWMAs of xy, yy and |residual|, for the anomalies x and y of those
    envelopes: Annotated[np.ndarray, ("f4", 2)]  # a fast and a slow decaying maximum of the MAXIMUM signal
    low_run: Annotated[np.ndarray, ("f4", 4)]  # days, and three kinds of evidence, since the sensor last read high
    sample_counts: Annotated[np.ndarray, ("f4", 2)]  # in the last 24 hours, and a slow EWMA of that
    origin: Float32  # a barometer's first mean, which depends on its elevation
    jump_hour: Int32  # of the largest recent unexplained change
    jump_size: Float32


class StationFarmState(Protocol):
    swept_block: Int32  # the last in which superseded findings were closed


class StationState(Protocol):
    hours: HourlyBuffer
    history: History
    hidden: Annotated[np.ndarray, ("f4", HIDDEN_SIZE)]
    outputs: Annotated[np.ndarray, ("f4", OUTPUT_COUNT)]
    excess: Float32  # the log-odds of a fault, minus the opening threshold
    next_block: Int32  # the first that has not been evaluated or skipped
    resumed_block: Int32  # the first evaluated block, or the first after a long gap
    opened_block: Int32  # of the open finding
    high_block: Int32  # the last in which its score was at least CLOSE_LOGIT
    renewed_block: Int32  # the last in which its score was near the opening threshold
    since_s: float
    step: Float32  # the jump at `since_s`, or 0 if that is an estimate
    is_confirmed: bool  # its finding does not expire
    is_due: bool  # within a message: it has a complete block, and then new outputs
