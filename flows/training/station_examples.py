"""Training examples for the station model: a window of an augmented station, with faults, as the engine's features."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ...detectors.api import WATCH
from ...detectors.checks.station import add_sample
from ...detectors.checks.station.features import FEATURE_COUNT, compute_features
from ...detectors.checks.station.records import (
    AIR,
    CHANNEL_COUNT,
    DIRECTION,
    FAULT_LOGIT,
    FIRST_SYMPTOM_LOGIT,
    HUMIDITY,
    LOG_AGE,
    OUTPUT_COUNT,
    RAIN,
    SYMPTOMS,
    StationState,
    StationTuning,
)
from ...detectors.checks.station.tuning import QUANTITIES, REFERENCES, StationSettings, build_tuning
from ...detectors.checks.station.window import allocate_window
from ...detectors.learned.blocks import BLOCK_H
from ...detectors.sensor_index import SensorIndex
from ...detectors.stats.hourly import FarmView
from ...pipeline.catalog import Sensor
from ...pipeline.formulas import compute_dew_point_c
from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from ...pipeline.structs import to_dtype
from .faults import sample_log_uniform
from .station_augmentation import add_warming, vary_climate, vary_logger, vary_siting
from .station_faults import MIN_ERRORS, RULE_KINDS, move_indoors, sample_fault
from .station_sites import Station

WINDOW_BLOCKS = 192
WINDOW_H = WINDOW_BLOCKS * BLOCK_H
MAX_HISTORY_H = 170 * 24  # before the window; it only warms up the features
DEADLINE_DAYS = (3, 7, 14, 14, 20, 14, 2)  # by channel, from the first labelled block; longer for a gradual fault
PHANTOM_DEADLINE_DAYS = 4
RULE_DELAY_H, RECOVERY_H = 30, 36
STATE, TUNING = to_dtype(StationState), to_dtype(StationTuning)


class Example(NamedTuple):
    features: np.ndarray  # by block; NaN in a block without readings
    targets: np.ndarray  # by block and output; NaN where an output has no label
    has_history: bool
    deadline: int  # the block by which a fault should be detected


@kernel
def _scan_hours(
    farm: FarmView,
    tunings: np.ndarray,
    channel: int,
    first_hour: int,
    values: np.ndarray,
    flagged_hours: np.ndarray,
    window: np.ndarray,
    features: np.ndarray,
) -> None:
    """Feed `values` to the engine's kernels. Fill the rows of `features`, but the last, with the latest blocks."""
    hour_count = values.shape[1]
    first_row_block = (first_hour + hour_count) // BLOCK_H - (len(features) - 1)
    for index in range(hour_count):
        hour = first_hour + index
        for position in range(CHANNEL_COUNT):
            if not math.isnan(values[position, index]):
                add_sample(farm.states[position], tunings[position], hour, values[position, index] * 1.0)
        if hour % BLOCK_H == BLOCK_H - 1:
            for position in range(CHANNEL_COUNT):
                farm.watches[position].open_mask = flagged_hours[position, 0] <= index < flagged_hours[position, 1]
            number, is_learning = hour // BLOCK_H, not farm.watches[channel].open_mask
            row = features[max(number - first_row_block, -1)]
            compute_features(farm, farm.states[channel], tunings[channel], number, is_learning, window, row)


@cache
def _build_tunings(has_dew_point: bool) -> np.ndarray:
    quantities: list[Quantity] = list(QUANTITIES)
    quantities[HUMIDITY] = Quantity.DEW_POINT if has_dew_point else Quantity.RELATIVE_HUMIDITY
    sensors = SensorIndex(Sensor(quantity.label, quantity, quantity.unit) for quantity in quantities)
    return np.array([build_tuning(sensor, StationSettings.model_validate({}), sensors) for sensor in sensors], TUNING)


def compute_station_features(
    station: Station,
    channel: int,
    block_count: int,
    has_dew_point: bool = False,
    flagged_hours: np.ndarray | None = None,
) -> np.ndarray:
    """Return a channel's features in the last blocks. `flagged_hours` gives the span of each channel's open finding."""
    tunings, watches = _build_tunings(has_dew_point).copy(), np.zeros(CHANNEL_COUNT, WATCH)
    tunings["latitude"], watches["place"] = station.latitude, range(CHANNEL_COUNT)
    features = np.full((block_count + 1, FEATURE_COUNT), np.nan, np.float32)
    flagged_hours = np.zeros((CHANNEL_COUNT, 2), np.int64) if flagged_hours is None else flagged_hours
    farm = FarmView(np.zeros(CHANNEL_COUNT, STATE), watches, 0)
    _scan_hours(farm, tunings, channel, station.first_hour, station.values, flagged_hours, allocate_window(), features)
    return features[:-1]


def _add_fault(rng: np.random.Generator, values: np.ndarray, channel: int, targets: np.ndarray) -> tuple[int, int, int]:
    """Inject a fault and label `targets` by hour. Return the hours in which a finding is open, and the deadline."""
    hour_count, row = values.shape[1], values[channel]
    for _ in range(6):
        onset_days = rng.uniform(-50, 0) if rng.random() < 0.12 else rng.uniform(2, 26)
        onset = hour_count - WINDOW_H + int(24 * onset_days)
        if onset < 5 * 24 or math.isnan(row[onset]):
            continue
        fault = sample_fault(rng, channel, values[:, onset:])
        errors = np.abs(np.nan_to_num(fault.values - row[onset:]))
        errors = np.minimum(errors, 360 - errors) if channel == DIRECTION else errors
        length = len(errors) if rng.random() < 0.7 else min(int(sample_log_uniform(rng, 72, 50 * 24)), len(errors))
        accumulate = np.cumsum if channel == RAIN else np.maximum.accumulate
        delay = int(accumulate(errors[:length]).searchsorted(MIN_ERRORS[channel]))
        if delay + 24 > length:
            continue
        end, span = onset + length, slice(onset, onset + length)
        if channel == AIR and fault.kind == "sun" and rng.random() < 0.5:  # the hygrometer shares the shield
            add_warming(values[:, span], np.nan_to_num(fault.values[:length] - row[span]))
        elif fault.kind == "indoors" and rng.random() < 0.3 and not math.isnan(values[HUMIDITY, onset]):
            values[HUMIDITY, span] = move_indoors(rng, values[HUMIDITY, span], HUMIDITY).clip(5, 100)
        row[span] = fault.values[:length]
        targets[span, FAULT_LOGIT], targets[span, LOG_AGE] = 1, np.log(np.arange(length) / 24 + 0.25)
        targets[span, FIRST_SYMPTOM_LOGIT:] = np.arange(len(SYMPTOMS)) == fault.symptom
        targets[onset : onset + delay] = np.nan
        if fault.kind in RULE_KINDS:
            targets[onset : onset + RULE_DELAY_H, FAULT_LOGIT] = 0
        first_labelled = hour_count - WINDOW_H + 4 * 24 if onset_days < 0 else 0  # the hidden state missed the onset
        targets[:first_labelled] = np.nan
        # A repair shows only in weather that the fault would have distorted.
        targets[end : end + int(accumulate(errors[length:]).searchsorted(MIN_ERRORS[channel])) + RECOVERY_H] = np.nan
        deadline_days = PHANTOM_DEADLINE_DAYS if fault.kind == "phantom" else DEADLINE_DAYS[channel]
        deadline_h = 24 * deadline_days * rng.uniform(0.5, 1.5) + 0.7 * fault.duration_h
        detected = onset + delay + int(sample_log_uniform(rng, 6, 2 * deadline_h))
        return detected, end + int(rng.integers(24, 120)), max(onset + delay, first_labelled) + int(deadline_h)
    return 0, 0, 0


def _sample_window(rng: np.random.Generator, source: Station, channel: int) -> Station:
    """Return a random span of `channel` and of a random subset of its references, shifted in solar time."""
    history_h = 0 if rng.random() < 0.2 else int(rng.integers(MAX_HISTORY_H))
    end = int(rng.integers(WINDOW_H, source.values.shape[1] + 1))
    values = source.values[:, max(end - WINDOW_H - history_h, 0) : end].copy()
    end_hour = (source.first_hour + end) // BLOCK_H * BLOCK_H + BLOCK_H * int(rng.integers(4))
    drop_rate = rng.choice((0, 0.35, 1), p=(0.62, 0.3, 0.08))
    for other in range(CHANNEL_COUNT):
        if other != channel and (other not in REFERENCES[channel] or rng.random() < drop_rate):
            values[other] = np.nan
    return Station(
        source.network, source.latitude if rng.random() < 0.85 else math.nan, end_hour - values.shape[1], values
    )


def sample_example(rng: np.random.Generator, source: Station, channel: int) -> Example | None:
    """Return a sensor that is faulty, healthy, or beside a faulty reference. Return None if it has too many gaps."""
    station = _sample_window(rng, source, channel)
    values, hour_count = station.values, station.values.shape[1]
    if np.isfinite(values[channel, -WINDOW_H:]).mean() < 0.4:
        return None
    vary_climate(rng, values)
    vary_siting(rng, values)
    targets, deadline = np.full((hour_count, OUTPUT_COUNT), np.nan, np.float32), 0
    targets[:, FAULT_LOGIT], flagged_hours = 0, np.zeros((CHANNEL_COUNT, 2), np.int64)
    has_dew_point = rng.random() < 0.18 and np.isfinite(values[AIR]).any() and np.isfinite(values[HUMIDITY]).any()
    healthy_air = values[AIR].copy()
    if is_faulty := rng.random() < 0.45:
        *flagged_hours[channel], deadline = _add_fault(rng, values, channel, targets)
    elif rng.random() < 0.5:  # a false finding, so that frozen baselines are no sign of a fault
        start = hour_count - int(rng.integers(WINDOW_H + 60 * 24))
        flagged_hours[channel] = max(start, 6 * 24), start + int(sample_log_uniform(rng, 10 * 24, 150 * 24))
    for reference in REFERENCES[channel]:
        is_coupled = {channel, reference} == {AIR, HUMIDITY}
        if rng.random() < (0.03 if is_faulty else 0.3 if is_coupled else 0.15):
            *flagged_hours[reference], _ = _add_fault(rng, values, reference, targets.copy())
            flagged_hours[reference] *= rng.random() < 0.6  # the rest are never detected
    if has_dew_point:  # measured, or computed with the faulty thermometer
        values[HUMIDITY] = compute_dew_point_c(healthy_air if rng.random() < 0.6 else values[AIR], values[HUMIDITY])
    vary_logger(rng, values)
    features = compute_station_features(station, channel, WINDOW_BLOCKS, has_dew_point, flagged_hours)
    deadline_block = (deadline - (hour_count - WINDOW_H)) // BLOCK_H
    return Example(features, targets[BLOCK_H - 1 - WINDOW_H :: BLOCK_H], hour_count > WINDOW_H, deadline_block)
