"""Beds: builds soil columns from settings, irrigates them, and advances them through the weather."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.model.times import HOUR_S
from ....pipeline.structs import to_dtype
from ..prng import sample_symmetric, split_keys
from .settings import Bed
from .soil import COLUMN, LAYER_BOTTOMS_M, LAYER_COUNT, STRESS_THRESHOLD, TEXTURES, SoilColumn, SoilHistory
from .soil_heat import BASE_COVER_MM, MULCH_COVER_RATIO, SOLAR_C_PER_W_M2, get_sensed_moisture, step_soil_heat
from .soil_water import ROOT_FRACTIONS, get_available_fraction, step_soil_water
from .weather import WeatherSample

MAX_STEP_S = 300.0  # water moves one layer per step, so a longer step turns a storm into a travelling spike
IRRIGATION_HOUR = 5.0
IRRIGATION_MM_PER_H = 8.0
MAX_MULCH_SAVING, FULL_MULCH_MM = 0.15, 50.0  # the fraction of water use saved, and the mulch depth that achieves it


class BedState(Protocol):
    first_column: int  # its moisture triggers irrigation
    end_column: int
    dose_mm: float  # 0 disables automatic irrigation
    pending_mm: float  # still to be applied; a caller may set it directly
    mm_per_h: float
    duty: float  # water flows during this first fraction of each hour


BED = to_dtype(BedState)


def count_columns(bed: Bed) -> int:
    """Return the largest number of probes at one depth. Each gets its own column, as soil varies within a bed."""
    return max(Counter(bed.probe_depths_m).values())


def make_beds(settings: Sequence[Bed], keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `BED` and `COLUMN` records at field capacity, with one farm per key."""
    edges = np.cumsum([0, *map(count_columns, settings)])
    beds, columns = np.zeros((len(keys), len(settings)), BED), np.zeros((len(keys), edges[-1]), COLUMN)
    beds["first_column"], beds["end_column"] = edges[:-1], edges[1:]
    beds["dose_mm"], beds["mm_per_h"], beds["duty"] = [bed.irrigation_mm for bed in settings], IRRIGATION_MM_PER_H, 1
    for bed, first_column in zip(settings, edges, strict=False):
        bed_keys = split_keys(keys, f"bed {bed.name}")
        for index in range(count_columns(bed)):
            column_keys = split_keys(bed_keys, f"spot {index}")
            _init_soil(columns[:, first_column + index], bed, bed_keys, column_keys)
            _init_crop(columns[:, first_column + index], bed, bed_keys, column_keys)
    return beds, columns


def _count_layers_above(depth_m: float) -> int:
    """Return the number of layers above the layer boundary nearest to `depth_m`."""
    return 1 + int(np.abs(LAYER_BOTTOMS_M - depth_m).argmin())


def _init_soil(columns: np.ndarray, bed: Bed, bed_keys: np.ndarray, keys: np.ndarray) -> None:
    top, sub = TEXTURES[bed.soil], TEXTURES[bed.subsoil or bed.soil]
    top_layers = _count_layers_above(bed.subsoil_from_m) if bed.subsoil else LAYER_COUNT
    porosity, capacity, wilting, drainage, *_ = np.transpose([top] * top_layers + [sub] * (LAYER_COUNT - top_layers))
    retention = 1 + 0.08 * sample_symmetric(bed_keys, "holding") + 0.06 * sample_symmetric(keys, "holding")
    columns["porosity"] = porosity
    columns["field_capacity"] = columns["moisture"] = capacity * retention[:, np.newaxis]
    columns["wilting_point"] = wilting * retention[:, np.newaxis]
    columns["per_available"] = 1 / (columns["field_capacity"] - columns["wilting_point"])
    columns["per_drainable"] = 1 / (porosity - columns["field_capacity"])
    columns["drainage_per_h"] = drainage * 2 ** sample_symmetric(keys, "drainage")[:, np.newaxis]
    columns["suction_mm"], columns["conductivity_mm_per_h"] = top.suction_mm, top.conductivity_mm_per_h
    columns["first_subsoil_layer"], columns["subsoil_mm_per_h"] = top_layers, sub.conductivity_mm_per_h
    columns["is_cracked"] = not (bed.compacted or bed.subsoil)


def _init_crop(columns: np.ndarray, bed: Bed, bed_keys: np.ndarray, keys: np.ndarray) -> None:
    roots = ROOT_FRACTIONS * (np.arange(LAYER_COUNT) < _count_layers_above(bed.root_depth_m))
    columns["root_fraction"], columns["root_compensation"] = roots / roots.sum(), bed.root_compensation
    sampled = 0.8 + 0.15 * sample_symmetric(bed_keys, "crop") + 0.1 * sample_symmetric(keys, "crop")
    mulch_factor = 1 - MAX_MULCH_SAVING * min(bed.mulch_mm / FULL_MULCH_MM, 1)
    columns["crop_coefficient"] = (bed.crop_coefficient or sampled) * mulch_factor
    columns["catch_ratio"] = 1 + 0.15 * sample_symmetric(keys, "catch")
    columns["cover_mm"] = BASE_COVER_MM + MULCH_COVER_RATIO * bed.mulch_mm


@kernel
def _step_irrigation_mm(bed: BedState, column: SoilColumn, solar_hour: float, tick_h: float) -> float:
    """Queue a dose at dawn if the soil is unfrozen and near water stress. Return the depth applied in this tick."""
    if bed.dose_mm > 0 and 0 <= solar_hour - IRRIGATION_HOUR < tick_h:
        available = get_available_fraction(column, 1)
        bed.pending_mm = bed.dose_mm if available < STRESS_THRESHOLD + 0.1 and column.ice[0] == 0 else bed.pending_mm
    if bed.pending_mm == 0 or solar_hour % 1 >= bed.duty:
        return 0.0
    applied_mm = min(bed.pending_mm, bed.mm_per_h * tick_h)
    bed.pending_mm -= applied_mm
    return applied_mm


@kernel
def _advance_beds(
    beds: np.ndarray,
    columns: np.ndarray,
    weather: np.ndarray,
    is_dry: np.ndarray,
    tick_h: float,
    steps: int,
    history: SoilHistory,
) -> None:
    step_fraction = 1 / steps
    step_h = step_fraction * tick_h
    for farm in range(weather.shape[1]):
        for tick in range(weather.shape[0]):
            sample: WeatherSample = weather[tick, farm]
            et_mm, drained_mm = step_fraction * sample.reference_et_mm, 0.0
            surface_c = sample.air_c + SOLAR_C_PER_W_M2 * sample.solar_w_m2
            for bed_index in range(beds.shape[1]):
                bed: BedState = beds[farm, bed_index]
                irrigation_mm = _step_irrigation_mm(bed, columns[farm, bed.first_column], sample.solar_hour, tick_h)
                history.irrigation_mm[tick, farm, bed_index] = irrigation_mm
                delivered_mm = 0.0 if is_dry[tick, farm, bed_index] else irrigation_mm
                for index in range(bed.first_column, bed.end_column):
                    column: SoilColumn = columns[farm, index]
                    supply_mm = column.catch_ratio * (sample.rain_mm + delivered_mm)
                    for _ in range(steps):
                        drained_mm += step_soil_water(column, step_fraction * supply_mm, et_mm, step_h)
                        step_soil_heat(column, surface_c, step_h)
                    for layer in range(LAYER_COUNT):
                        history.moisture[tick, farm, index, layer] = get_sensed_moisture(column, layer)
                        history.temperature_c[tick, farm, index, layer] = column.temperature_c[layer]
            history.drainage_mm[tick, farm] = drained_mm / max(columns.shape[1], 1)


def advance_soil(
    beds: np.ndarray,
    columns: np.ndarray,
    weather: np.ndarray,
    tick_s: float,
    max_step_s: float = MAX_STEP_S,
    is_dry: np.ndarray | None = None,
) -> SoilHistory:
    """Advance the `BED` and `COLUMN` records in place through `weather[tick, farm]`.

    Where `is_dry[tick, farm, bed]` is set, irrigation is logged but does not reach the soil.
    """
    is_dry = np.zeros((len(weather), *beds.shape), bool) if is_dry is None else is_dry
    by_layer = (len(weather), *columns.shape, LAYER_COUNT)
    history = SoilHistory(*map(np.empty, (by_layer, by_layer, (len(weather), *beds.shape), weather.shape)))
    _advance_beds(beds, columns, weather, is_dry, tick_s / HOUR_S, math.ceil(tick_s / max_step_s), history)
    return history
