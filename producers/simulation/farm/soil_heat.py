"""Soil temperature: one-dimensional heat conduction, with latent heat of freezing by the enthalpy method."""

import numpy as np

from ....pipeline.kernels import kernel
from .soil import LAYER_COUNT, PER_SPACING_MM, PER_THICKNESS_MM, SoilColumn

BASE_COVER_MM = 170.0  # soil thickness equivalent to the insulation between the air and the top layer's centre
MULCH_COVER_RATIO = 8.0  # straw has about 1/8 of the conductivity of moist soil
SOLAR_C_PER_W_M2 = 0.007  # surface temperature above the air, per unit of solar radiation
THERMAL_DIFFUSIVITY_MM2_PER_H = 1500.0
LATENT_HEAT_C = 134.0  # latent heat of water (334 MJ/m3) / heat capacity of soil (2.5 MJ/m3/°C)
HALF_FROZEN_DEPRESSION_C = 0.4
BOUND_WATER_FRACTION = 0.6  # of the water at the wilting point, which never freezes
ICE_APPARENT_FRACTION = 0.1  # from the permittivities of ice (3.2), water (80) and air (1)


@kernel
def solve_freezing(enthalpy_c: float, freezable: float) -> tuple[float, float]:
    """Return the temperature and ice content for `enthalpy_c` = temperature - `LATENT_HEAT_C` * ice."""
    if enthalpy_c >= 0:
        return enthalpy_c, 0.0
    linear = HALF_FROZEN_DEPRESSION_C + LATENT_HEAT_C * freezable + enthalpy_c
    depression_c = (np.sqrt(linear**2 - 4 * enthalpy_c * HALF_FROZEN_DEPRESSION_C) - linear) / 2
    return -depression_c, freezable * depression_c / (depression_c + HALF_FROZEN_DEPRESSION_C)


@kernel
def step_soil_heat(column: SoilColumn, surface_c: float, tick_h: float) -> None:
    """Take one explicit Euler step of the heat equation. It is stable for `tick_h` up to 1."""
    temperature_c = column.temperature_c
    gradient_above = (surface_c - temperature_c[0]) / column.cover_mm
    for layer in range(LAYER_COUNT):
        is_last = layer == LAYER_COUNT - 1
        gradient_below = 0.0 if is_last else (temperature_c[layer] - temperature_c[layer + 1]) * PER_SPACING_MM[layer]
        warming_c_per_h = THERMAL_DIFFUSIVITY_MM2_PER_H * (gradient_above - gradient_below) * PER_THICKNESS_MM[layer]
        enthalpy_c = temperature_c[layer] - LATENT_HEAT_C * column.ice[layer] + warming_c_per_h * tick_h
        freezable = max(column.moisture[layer] - BOUND_WATER_FRACTION * column.wilting_point[layer], 0.0)
        temperature_c[layer], column.ice[layer] = solve_freezing(enthalpy_c, freezable)
        gradient_above = gradient_below


@kernel
def get_sensed_moisture(column: SoilColumn, layer: int) -> float:
    return column.moisture[layer] - (1 - ICE_APPARENT_FRACTION) * column.ice[layer]
