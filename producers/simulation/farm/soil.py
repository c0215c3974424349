"""A soil column 1 m deep: its layers, textures and state record."""

from typing import Annotated, NamedTuple, Protocol

import numpy as np

from ....pipeline.structs import Int32, to_dtype

LAYER_BOTTOMS_M = np.array([0.075, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0])
LAYER_COUNT = len(LAYER_BOTTOMS_M)
THICKNESS_MM = np.diff(LAYER_BOTTOMS_M, prepend=0) * 1000
# Precomputed reciprocals, because division would dominate the cost of a tick.
PER_THICKNESS_MM = 1 / THICKNESS_MM
PER_SPACING_MM = 2 / (THICKNESS_MM[:-1] + THICKNESS_MM[1:])  # between layer centres
STRESS_THRESHOLD = 0.5  # fraction of available water; from FAO-56's typical depletion fraction p
FIELD_CAPACITY_KPA, WILTING_KPA = 10.0, 1500.0


class Texture(NamedTuple):
    porosity: float  # this and the next two in m3/m3
    field_capacity: float
    wilting_point: float
    drainage_per_h: float  # fraction of the water above field capacity, at saturation
    suction_mm: float  # at the wetting front
    conductivity_mm_per_h: float


# Porosity, suction and conductivity are from Rawls, Brakensiek and Miller (1983). Drainage rates are estimates.
TEXTURES = {
    "sand": Texture(0.437, 0.10, 0.05, 6.0, 49.5, 117.8),
    "loam": Texture(0.463, 0.28, 0.14, 2.5, 88.9, 3.4),
    "silt_loam": Texture(0.501, 0.31, 0.11, 2.0, 166.8, 6.5),
    "clay_loam": Texture(0.464, 0.36, 0.22, 0.8, 208.8, 1.0),
}

type LayerValues = Annotated[np.ndarray, ("f8", LAYER_COUNT)]


class SoilColumn(Protocol):
    # Parameters
    porosity: LayerValues
    field_capacity: LayerValues
    wilting_point: LayerValues
    drainage_per_h: LayerValues
    root_fraction: LayerValues
    per_available: LayerValues  # 1 / (field_capacity - wilting_point)
    per_drainable: LayerValues  # 1 / (porosity - field_capacity)
    crop_coefficient: float
    root_compensation: float
    catch_ratio: float  # multiplies rain and irrigation
    cover_mm: float
    suction_mm: float
    conductivity_mm_per_h: float
    subsoil_mm_per_h: float
    first_subsoil_layer: Int32
    is_cracked: Int32
    # State
    moisture: LayerValues  # includes `ice`
    ice: LayerValues
    temperature_c: LayerValues
    canopy_mm: float
    pond_mm: float
    infiltrated_mm: float  # Green-Ampt F
    moisture_deficit: float  # Green-Ampt Δθ
    # Cumulative totals
    evaporated_mm: float  # includes `transpired_mm`
    transpired_mm: float
    unmet_mm: float  # transpiration prevented by water stress
    drained_mm: float
    run_off_mm: float


COLUMN = to_dtype(SoilColumn)


class SoilHistory(NamedTuple):
    moisture: np.ndarray  # apparent m3/m3, lower when frozen; indexed by [tick, farm, column, layer]
    temperature_c: np.ndarray  # indexed like `moisture`
    irrigation_mm: np.ndarray  # indexed by [tick, farm, bed]
    drainage_mm: np.ndarray  # deep percolation, averaged over columns; indexed by [tick, farm]


def find_layer(depth_m: float) -> int:
    return int(np.searchsorted(LAYER_BOTTOMS_M, depth_m))


def compute_tension_kpa(moisture: np.ndarray, texture: Texture) -> np.ndarray:
    """Return the tension on Campbell's power law through the texture's field capacity and wilting point."""
    exponent = np.log(WILTING_KPA / FIELD_CAPACITY_KPA) / np.log(texture.field_capacity / texture.wilting_point)
    return FIELD_CAPACITY_KPA * (texture.field_capacity / moisture) ** exponent
