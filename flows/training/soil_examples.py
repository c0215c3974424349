"""Training examples for the soil model: a window of an augmented site, with faults, as the engine's features."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...detectors.api import WATCH
from ...detectors.checks.soil.features import FEATURE_BUFFER_SIZE, FEATURE_COUNT, compute_features, is_frozen
from ...detectors.checks.soil.records import ERROR_UNIT, FAULT_LOGIT, FIRST_PEER, OUTPUT_COUNT, STEP_LOGIT, SoilState
from ...detectors.checks.soil.tuning import TUNING, SoilSettings, build_tuning
from ...detectors.learned.blocks import BLOCK_H, add_sample
from ...detectors.sensor_index import SensorIndex
from ...detectors.stats.hourly import FarmView
from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from ...pipeline.structs import to_dtype
from .faults import inject_fault, sample_log_uniform
from .sites import SIMULATED, Site
from .soil_augmentation import (
    WINDOW_BLOCKS,
    WINDOW_H,
    augment_site,
    blend_site,
    decouple_peers,
    degrade_sampling,
    drop_context,
    list_probes,
)

MAX_HISTORY_H = 380 * 24  # before the window; it only warms up the features
BLEND_FRACTION = 0.4  # of the examples from real sites
MIN_ERROR = 0.02  # in m3/m3; a fault has no label until its error has reached this
STEP_DEADLINE_BLOCKS, DEADLINE_BLOCKS = (2, 20), 120  # from the first labelled block
VALID_RANGE = (0.002, 0.7)  # outside it, the range check withholds readings from the model
STATE, SETTINGS = to_dtype(SoilState), SoilSettings.model_validate({})


class Example(NamedTuple):
    features: np.ndarray  # by block; NaN in a block without readings
    targets: np.ndarray  # by block and output; NaN where an output has no label
    has_history: bool
    deadline: int  # the block by which a fault should be detected


@kernel
def _scan_hours(
    farm: FarmView, tunings: np.ndarray, site: Site, flagged_hours: np.ndarray, probe: int, features: np.ndarray
) -> None:
    """Feed `site` to the engine's kernels. Fill the rows of `features` with the last blocks of `probe`."""
    state, hour_count = farm.states[probe], site.values.shape[1]
    first_row_block = (site.first_hour + hour_count) // BLOCK_H - (len(features) - 1)
    for index in range(hour_count):
        hour = site.first_hour + index
        for position in range(len(site.values) - 1, -1, -1):  # thermometers first
            value, tuning = site.values[position, index], tunings[position]
            if not math.isnan(value) and not (tuning.detects_freezing and is_frozen(farm, tuning, hour)):
                add_sample(farm.states[position].blocks, hour, value, tuning.is_amount)
        block = state.blocks.ring[state.blocks.head]
        if hour % BLOCK_H == BLOCK_H - 1 and block.number == hour // BLOCK_H:
            for position in range(len(site.values)):
                farm.watches[position].open_mask = flagged_hours[position, 0] <= index < flagged_hours[position, 1]
            row = block.number - first_row_block
            compute_features(farm, state.history, tunings[probe], block, features[row if row >= 0 else -1])


def compute_site_features(
    site: Site, probe: int, block_count: int, flagged_hours: np.ndarray | None = None
) -> np.ndarray:
    """Return a probe's features in the site's last blocks. `flagged_hours` gives each sensor's open finding."""
    count = len(site.sensors)
    tunings, watches = np.zeros(count, TUNING), np.zeros(count, WATCH)
    sensors, watches["place"] = SensorIndex(site.sensors), range(count)
    tunings[:] = [build_tuning(sensor, SETTINGS, sensors) for sensor in sensors]
    features = np.full((block_count + 1, FEATURE_BUFFER_SIZE), np.nan, np.float32)  # the last row is scratch space
    flagged_hours = np.zeros((count, 2), np.int64) if flagged_hours is None else flagged_hours
    arrays = site._replace(network=0, sensors=0)  # numba cannot take the catalog
    _scan_hours(FarmView(np.zeros(count, STATE), watches, 0), tunings, arrays, flagged_hours, probe, features)
    return features[:-1, :FEATURE_COUNT]


def select_references(site: Site, probe: int, peers: Sequence[int]) -> list[int]:
    """Return the indices of `probe`, and of the sensors that it would use if `peers` were the only other probes."""
    others = [index for index, sensor in enumerate(site.sensors) if sensor.quantity is not Quantity.SOIL_MOISTURE]
    indices = [probe, *peers, *others]
    tuning = build_tuning(site.sensors[probe], SETTINGS, SensorIndex(site.sensors[index] for index in indices))
    references = np.array(tuning, TUNING)["references"]
    return [
        probe,
        *(indices[position] for position in (*references[FIRST_PEER:], *references[:FIRST_PEER]) if position > 0),
    ]


def _sample_window(rng: np.random.Generator, site: Site) -> Site:
    """Return a random span of one probe, which comes first, and its references, with a random subset of its peers."""
    probe, *peers = rng.permutation(list_probes(site.sensors)).tolist()
    peers = [] if rng.random() < 0.5 else peers if rng.random() < 0.7 else peers[: rng.integers(1, 4)]
    indices = select_references(site, probe, peers)
    is_new = rng.random() < (0.4 if site.network == SIMULATED else 0.08)
    history_h = 0 if is_new else int(rng.integers(MAX_HISTORY_H))
    end = int(rng.integers(WINDOW_H + BLOCK_H, site.values.shape[1] + 1))
    end -= (site.first_hour + end) % BLOCK_H
    speed = sample_log_uniform(rng, 0.5, 1.7) if rng.random() < 0.6 and end > 2 * WINDOW_H else 1
    hour_count = min(WINDOW_H + history_h, int((end - 2) / speed) + 2)
    if speed == 1:
        values = site.values[indices, end - hour_count : end]
    else:  # soil that responds more slowly or more quickly
        hours = np.maximum(end - 2 - speed * np.arange(hour_count)[::-1], 0)
        rows, columns, fractions = site.values[indices], hours.astype(int), (hours % 1).astype(np.float32)
        values = rows.take(columns, 1) * (1 - fractions) + rows.take(columns + 1, 1) * fractions
    return Site(site.network, [site.sensors[index] for index in indices], site.first_hour + end - hour_count, values)


def _add_fault(rng: np.random.Generator, site: Site, probe: int, targets: np.ndarray) -> tuple[int, int]:
    """Inject a fault in the window, and label `targets` by hour. Return the hours in which a finding would be open."""
    row, is_new = site.values[probe, -WINDOW_H:], site.values.shape[1] == WINDOW_H
    thermometers = [i for i, sensor in enumerate(site.sensors) if sensor.quantity is Quantity.SOIL_TEMPERATURE]
    for _ in range(6):
        onset = int(sample_log_uniform(rng, 36, 40 * 24) if is_new else rng.integers(5 * 24, 42 * 24))
        end = WINDOW_H if rng.random() < 0.7 else min(onset + int(sample_log_uniform(rng, 48, 50 * 24)), WINDOW_H)
        if math.isnan(row[onset]):
            continue
        clean = row[onset:end]
        temperatures_c = site.values[thermometers[0], -WINDOW_H:][onset:end] if thermometers else None
        fault = inject_fault(rng, clean, temperatures_c, MIN_ERROR)
        error = fault.values - clean
        is_invalid = (fault.values < VALID_RANGE[0]) | (fault.values > VALID_RANGE[1])
        max_error = np.fmax.accumulate(np.where(is_invalid, 0, np.abs(error)))
        if fault.kind in ("noise", "spikes"):
            row[onset:end] = np.where(is_invalid, np.nan, fault.values)
            return 0, 0
        if max_error[-1] < 1.2 * MIN_ERROR:
            continue
        row[onset:end] = np.where(is_invalid, np.nan, fault.values)
        labels = 1, error / ERROR_UNIT, fault.is_step, fault.is_damped, np.log(np.arange(len(error)) / 24 + 0.25)
        for output, label in enumerate(labels):
            targets[onset:end, output] = label
        targets[onset:end][(max_error < MIN_ERROR) | (fault.kind == "stuck")] = np.nan
        detected = onset + int(max_error.searchsorted(MIN_ERROR * rng.uniform(1, 4)) + sample_log_uniform(rng, 6, 300))
        history_h = site.values.shape[1] - WINDOW_H
        return history_h + detected, history_h + end + int(rng.integers(6, 48))
    return 0, 0


def sample_example(rng: np.random.Generator, source: Site) -> Example | None:
    """Return a probe that is faulty, healthy, or beside a faulty peer. Return None if the window has too many gaps."""
    site = _sample_window(rng, source)
    if np.isnan(site.values[0, -WINDOW_H:]).mean() > 0.4:
        return None
    if source.network != SIMULATED and rng.random() < BLEND_FRACTION:
        blend_site(rng, site)
    decouple_peers(rng, site)
    site = drop_context(rng, site)
    augment_site(rng, site)
    probes, flagged_hours = list_probes(site.sensors), np.zeros((len(site.sensors), 2), np.int64)
    targets = np.full((WINDOW_H, OUTPUT_COUNT), np.nan, np.float32)
    targets[:, FAULT_LOGIT] = 0
    if is_faulty := rng.random() < 0.5:
        _add_fault(rng, site, 0, targets)
    for peer in probes[1:]:
        if rng.random() < (0.15 if is_faulty else 0.6) / (len(probes) - 1):
            flagged_hours[peer] = _add_fault(rng, site, peer, targets.copy())
        elif rng.random() < 0.02:  # a false finding
            flagged_hours[peer] = site.values.shape[1] - np.sort(rng.integers(WINDOW_H, size=2))[::-1]
    degrade_sampling(rng, site)
    features = compute_site_features(site, 0, WINDOW_BLOCKS, flagged_hours)
    # Each block takes the label of its last reading.
    is_present = ~np.isnan(site.values[0, -WINDOW_H:])
    last_hours = np.maximum.accumulate(np.arange(WINDOW_H) * is_present)[BLOCK_H - 1 :: BLOCK_H]
    targets = targets[last_hours]
    first = int((targets[:, FAULT_LOGIT] == 1).argmax())
    deadline = first + (int(rng.choice(STEP_DEADLINE_BLOCKS)) if targets[first, STEP_LOGIT] == 1 else DEADLINE_BLOCKS)
    return Example(features, targets, site.values.shape[1] > WINDOW_H, deadline)
