"""The record layouts of the stuck check, and its cause codes."""

from typing import Annotated, Protocol

import numpy as np

from ....pipeline.structs import Float32, Int16, UInt32
from ...stats.change_limits import ChangeLimit

STUCK = 0
LONG_RUN, PINNED, EXPOSED, STALE_CONSOLE = 0.0, 1.0, 2.0, 3.0  # which test opened a `stuck` finding
CHANNEL_COUNT = 8


class SoilTuning(Protocol):
    peers: Annotated[np.ndarray, ("i2", 2)]
    thermometer: Int16
    depth_m: Float32


class SoilState(Protocol):
    farm_rain_mm: float
    rain_mm: Float32
    infiltrating_mm: Float32
    minimum: Float32
    maximum: Float32
    peer_baselines: Annotated[np.ndarray, ("f4", 2)]
    is_tracking: bool


class Exposure(Protocol):
    duration_s: Float32  # in the current run
    max_duration_s: Float32  # a decaying maximum
    rain_mm: Float32  # decayed, in the current run
    farm_rain_mm: Float32  # at the last check


class StuckTuning(Protocol):
    first_check_s: Float32  # no test flags a shorter run
    min_s: Float32  # min_s to hourly_change come from RunLimits
    max_s: Float32
    plateau_s: Float32
    fine_s: Float32
    exposure_s: Float32
    missed_changes: Float32
    plateau_min: Float32
    plateau_max: Float32
    pin_jump: ChangeLimit
    hourly_change: Float32
    nominal_resolution: Float32
    gauge_weight: Float32  # in the farm's mean rainfall; 0 except for rain gauges
    reference: Int16  # a position; see `select_reference`
    channels: Annotated[np.ndarray, ("i2", CHANNEL_COUNT)]  # positions
    is_soil_moisture: bool
    soil: SoilTuning


class StuckState(Protocol):
    time_s: float
    value: float
    previous_value: float  # of the previous run
    since_s: float
    run_s: float
    changes_per_s: float
    checked_run_s: float  # `run_s` at the last check
    window_s: Float32  # the time that `changes_per_s` covers
    max_run_s: Float32
    max_plateau_s: Float32  # as `max_run_s`, of the runs on the plateau
    interval_s: Float32
    resolution: Float32
    repeats: UInt32
    anchor: Int16  # 1 + the position of the channel that found the console stale; 0 for a run that was not flagged so
    is_stuck: bool
    is_initialized: bool
    began_with_jump: bool
    soil: SoilState
    exposure: Exposure


class StuckFarmState(Protocol):
    rain_mm: float  # cumulative


RENAMED_FIELDS = {
    "value_before": "previous_value",
    "held_s": "run_s",
    "moves_per_s": "changes_per_s",
    "looked_s": "checked_run_s",
    "learned_s": "window_s",
    "longest_s": "max_run_s",
    "step": "resolution",
    "has_begun": "is_initialized",
    "sinking_mm": "infiltrating_mm",
    "driest": "minimum",
    "wettest": "maximum",
    "peers_were": "peer_baselines",
    "is_watching": "is_tracking",
}
