"""Soil water balance: interception, bypass flow or Green-Ampt infiltration, drainage, capillary flow, root uptake."""

import numpy as np

from ....pipeline.kernels import kernel
from .soil import LAYER_COUNT, PER_SPACING_MM, PER_THICKNESS_MM, STRESS_THRESHOLD, THICKNESS_MM, SoilColumn

ROOT_FRACTIONS = np.array([0.24, 0.17, 0.16, 0.12, 0.13, 0.11, 0.07])  # by layer, for a root depth of 1 m
CANOPY_STORAGE_MM = 1.5
DEPRESSION_STORAGE_MM = 2.0
BYPASS_FRACTION = 0.65  # of infiltration into cracked soil: macropore flow, which reaches every layer at once
REDISTRIBUTION_H = 4.0  # time constant with which infiltration capacity recovers once the surface is dry
CAPILLARY_DIFFUSIVITY_MM2_PER_H = 25.0  # at field capacity


@kernel
def solve_green_ampt_mm(
    infiltrated_mm: float, drive_mm: float, conductivity_mm_per_h: float, duration_h: float
) -> float:
    """Return ponded infiltration over `duration_h` by Newton's method. `drive_mm` is suction times moisture deficit."""
    gravity_mm = conductivity_mm_per_h * duration_h
    intake_mm = gravity_mm + np.sqrt(gravity_mm**2 + 2 * drive_mm * gravity_mm)  # an upper bound
    for _ in range(4):
        residual_mm = intake_mm - drive_mm * np.log1p(intake_mm / (infiltrated_mm + drive_mm)) - gravity_mm
        intake_mm -= residual_mm * (infiltrated_mm + intake_mm + drive_mm) / (infiltrated_mm + intake_mm)
    return intake_mm


@kernel
def _get_pore_space_mm(column: SoilColumn, layer: int) -> float:
    return (column.porosity[layer] - column.moisture[layer]) * THICKNESS_MM[layer]


@kernel
def _step_surface_mm(column: SoilColumn, throughfall_mm: float, tick_h: float) -> float:
    """Return the infiltration in this tick. The excess ponds, and runs off beyond `DEPRESSION_STORAGE_MM`."""
    column.pond_mm += throughfall_mm
    if column.infiltrated_mm < 1:
        column.moisture_deficit = max(column.porosity[0] - column.moisture[0], 0.01)
    if column.pond_mm == 0:
        decay_mm = (column.infiltrated_mm + 0.01) * tick_h * (1 / REDISTRIBUTION_H)
        column.infiltrated_mm = max(column.infiltrated_mm - decay_mm, 0.0)
        return 0.0
    drive_mm = column.suction_mm * column.moisture_deficit
    capacity_mm = solve_green_ampt_mm(column.infiltrated_mm, drive_mm, column.conductivity_mm_per_h, tick_h)
    intake_mm = min(column.pond_mm, capacity_mm, _get_pore_space_mm(column, 0))
    runoff_mm = max(column.pond_mm - intake_mm - DEPRESSION_STORAGE_MM, 0.0)
    column.infiltrated_mm += intake_mm
    column.pond_mm -= intake_mm + runoff_mm
    column.run_off_mm += runoff_mm
    return intake_mm


@kernel
def get_available_fraction(column: SoilColumn, layer: int) -> float:
    """Return the fraction of available water: 0 at the wilting point and 1 at field capacity."""
    return (column.moisture[layer] - column.wilting_point[layer]) * column.per_available[layer]


@kernel
def _compute_uptake_fraction(column: SoilColumn, layer: int) -> float:
    """Return the layer's root fraction times FAO-56's water stress coefficient Ks for its liquid water."""
    available = get_available_fraction(column, layer) - column.ice[layer] * column.per_available[layer]
    return column.root_fraction[layer] * min(max(available, 0.0) * (1 / STRESS_THRESHOLD), 1.0)


@kernel
def _compute_compensation(column: SoilColumn) -> float:
    """Return the factor by which uptake from moist layers rises to compensate for dry layers."""
    if column.root_compensation == 0:
        return 1.0
    uptake_fraction = 0.0
    for layer in range(LAYER_COUNT):
        uptake_fraction += _compute_uptake_fraction(column, layer)
    return 1 / max(uptake_fraction, 1 - column.root_compensation)


@kernel
def _compute_outflow_mm(column: SoilColumn, layer: int, tick_h: float) -> float:
    """Return the flow to the next layer: gravity drainage plus capillary flow, which may be negative (upward)."""
    outflow_mm, excess = 0.0, column.moisture[layer] - column.ice[layer] - column.field_capacity[layer]
    if excess > 0:
        # The rate is nonlinear: macropores drain in hours, and the remaining excess in days.
        rate = column.drainage_per_h[layer] * tick_h * (0.012 + (excess * column.per_drainable[layer]) ** 2)
        outflow_mm = excess * THICKNESS_MM[layer] * rate / (1 + rate)
    if layer < LAYER_COUNT - 1:
        upper, lower = get_available_fraction(column, layer), get_available_fraction(column, layer + 1)
        available_range = column.field_capacity[layer] - column.wilting_point[layer]
        gradient = (upper - lower) * available_range * PER_SPACING_MM[layer]
        outflow_mm += CAPILLARY_DIFFUSIVITY_MM2_PER_H * min((upper + lower) / 2, 1.5) ** 2 * gradient * tick_h
        if not column.is_cracked:
            outflow_mm = min(outflow_mm, _get_pore_space_mm(column, layer + 1))
            if layer + 1 >= column.first_subsoil_layer:  # a perched water table can form
                outflow_mm = min(outflow_mm, column.subsoil_mm_per_h * tick_h)
    return outflow_mm


@kernel
def step_soil_water(column: SoilColumn, supply_mm: float, reference_et_mm: float, tick_h: float) -> float:
    """Advance the water balance by `tick_h`, and return the drainage from the bottom layer in mm."""
    column.canopy_mm += supply_mm
    throughfall_mm = max(column.canopy_mm - CANOPY_STORAGE_MM, 0.0)
    demand_mm = column.crop_coefficient * reference_et_mm
    canopy_loss_mm = min(column.canopy_mm - throughfall_mm, demand_mm)
    column.canopy_mm -= throughfall_mm + canopy_loss_mm
    potential_mm = demand_mm - canopy_loss_mm
    compensated_mm, transpired_mm = potential_mm * _compute_compensation(column), 0.0

    bypass_mm = BYPASS_FRACTION * throughfall_mm if column.is_cracked else 0.0
    inflow_mm = throughfall_mm - bypass_mm if column.is_cracked else _step_surface_mm(column, throughfall_mm, tick_h)
    for layer in range(LAYER_COUNT):
        uptake_mm = compensated_mm * _compute_uptake_fraction(column, layer)
        outflow_mm = _compute_outflow_mm(column, layer, tick_h)
        gain_mm = inflow_mm + bypass_mm * ROOT_FRACTIONS[layer] - uptake_mm - outflow_mm
        column.moisture[layer] += gain_mm * PER_THICKNESS_MM[layer]
        if column.moisture[layer] > column.porosity[layer]:
            column.run_off_mm -= _get_pore_space_mm(column, layer)
            column.moisture[layer] = column.porosity[layer]
        transpired_mm += uptake_mm
        inflow_mm = outflow_mm
    column.evaporated_mm += canopy_loss_mm + transpired_mm
    column.transpired_mm += transpired_mm
    column.unmet_mm += potential_mm - transpired_mm
    column.drained_mm += inflow_mm
    return inflow_mm
