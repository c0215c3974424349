"""Reference evapotranspiration (ET0) of well-watered grass by the FAO-56 Penman-Monteith equation.

Radiation named `_mj` is in MJ/m2. `slope` (of the saturation curve) and `gamma` (psychrometric) are in kPa/°C.
"""

import numpy as np

from ....pipeline.formulas import Number, compute_saturation_pressure_kpa
from ....pipeline.kernels import formula, kernel
from .sky import compute_pressure_kpa

SEA_LEVEL_GAMMA = 0.0674
STEFAN_BOLTZMANN_MJ_PER_H = 2.043e-10
MJ_PER_WATT_HOUR = 0.0036
MJ_PER_WATT_DAY = 24 * MJ_PER_WATT_HOUR
GRASS_ALBEDO = 0.23


def convert_wind_to_2_m(wind_m_s: Number, height_m: float) -> Number:
    """Convert wind speed at `height_m` to 2 m by the logarithmic profile (FAO-56 eq. 47)."""
    return wind_m_s * 4.87 / np.log(67.8 * height_m - 5.42)


def compute_daily_et0_mm(
    minimum_c: Number,
    maximum_c: Number,
    vapour_kpa: Number,
    wind_m_s: Number,
    solar_mj: Number,
    clear_mj: Number,
    elevation_m: Number,
) -> Number:
    """Return the daily ET0 (FAO-56 eq. 6). `wind_m_s` is at 2 m, and `clear_mj` is the clear-sky radiation."""
    mean_c, gamma = (minimum_c + maximum_c) / 2, 0.000665 * compute_pressure_kpa(elevation_m)
    saturation_kpa = (compute_saturation_pressure_kpa(minimum_c) + compute_saturation_pressure_kpa(maximum_c)) / 2
    slope = 4098 * compute_saturation_pressure_kpa(mean_c) / (mean_c + 237.3) ** 2
    clear_sky_index = np.clip(solar_mj / clear_mj, 0.3, 1)
    black_body_mj = 24 * STEFAN_BOLTZMANN_MJ_PER_H * ((minimum_c + 273.16) ** 4 + (maximum_c + 273.16) ** 4) / 2
    net_mj = (1 - GRASS_ALBEDO) * solar_mj - black_body_mj * _compute_net_emissivity(vapour_kpa, clear_sky_index)
    radiation_term = 0.408 * slope * net_mj
    aerodynamic_term = gamma * 900 / (mean_c + 273) * wind_m_s * np.maximum(saturation_kpa - vapour_kpa, 0)
    return (radiation_term + aerodynamic_term) / (slope + gamma * (1 + 0.34 * wind_m_s))


@formula
def _compute_net_emissivity(vapour_kpa: Number, clear_sky_index: Number) -> Number:
    """Return the humidity and cloudiness factors of net long-wave radiation (FAO-56 eq. 39)."""
    return (0.34 - 0.14 * np.sqrt(vapour_kpa)) * (1.35 * clear_sky_index - 0.35)


@kernel
def compute_hourly_et0_mm(
    air_c: float, humidity_pct: float, wind_m_s: float, solar_w_m2: float, clear_sky_index: float
) -> float:
    """Return ET0 in mm/h at sea level (FAO-56 eq. 53). `clear_sky_index` is required at night too."""
    saturation_kpa = compute_saturation_pressure_kpa(air_c)
    vapour_kpa = saturation_kpa * humidity_pct / 100
    slope = 4098 * saturation_kpa / (air_c + 237.3) ** 2
    black_body_mj = STEFAN_BOLTZMANN_MJ_PER_H * (air_c + 273.16) ** 4
    long_wave_mj = black_body_mj * _compute_net_emissivity(vapour_kpa, clear_sky_index)
    net_mj = (1 - GRASS_ALBEDO) * solar_w_m2 * MJ_PER_WATT_HOUR - long_wave_mj
    soil_heat_flux_mj = (0.1 if solar_w_m2 > 0 else 0.5) * net_mj
    radiation_term = 0.408 * slope * (net_mj - soil_heat_flux_mj)
    aerodynamic_term = SEA_LEVEL_GAMMA * 37 / (air_c + 273) * wind_m_s * (saturation_kpa - vapour_kpa)
    return max((radiation_term + aerodynamic_term) / (slope + SEA_LEVEL_GAMMA * (1 + 0.34 * wind_m_s)), 0.0)
