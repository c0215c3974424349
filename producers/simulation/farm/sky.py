"""Solar and long-wave radiation, and the effect of cloud cover (0 to 1). Radiation named `_mj` is in MJ/m2."""

import numpy as np

from ....pipeline import formulas
from ....pipeline.formulas import Number
from ....pipeline.kernels import formula, kernel

SOLAR_CONSTANT_W_M2 = 1367.0
CLEAR_SKY_TRANSMISSION = 0.75
STEFAN_BOLTZMANN_W = 5.670e-8
ZERO_C_IN_K = 273.15
OVERCAST_ATTENUATION, CLOUD_EXPONENT = 0.78, 2.4


def compute_pressure_kpa(elevation_m: Number) -> Number:
    """Return the atmospheric pressure (FAO-56 eq. 7)."""
    return 101.3 * ((293 - 0.0065 * elevation_m) / 293) ** 5.26


def compute_extraterrestrial_mj(day: Number, latitude_deg: Number) -> Number:
    """Return the daily extraterrestrial radiation on day of year `day` (FAO-56 eq. 21)."""
    latitude, declination = np.radians(latitude_deg), formulas.compute_declination_rad(day)
    sunset = formulas.compute_day_length_h(day, latitude_deg) * np.pi / 24
    sines = sunset * np.sin(latitude) * np.sin(declination)
    cosines = np.cos(latitude) * np.cos(declination) * np.sin(sunset)
    return 1440 / np.pi * 0.082 * (1 + 0.033 * np.cos(2 * np.pi * day / 365)) * (sines + cosines)


def compute_clear_sky_mj(day: Number, latitude_deg: Number, elevation_m: Number) -> Number:
    """Return the daily clear-sky radiation (FAO-56 eq. 37)."""
    return (0.75 + 2e-5 * elevation_m) * compute_extraterrestrial_mj(day, latitude_deg)


def compute_full_clear_sky_mj(day: Number, latitude_deg: Number, elevation_m: Number, vapour_kpa: Number) -> Number:
    """Return the daily clear-sky radiation by Ref-ET's full model, which accounts for sun angle and water vapour."""
    latitude, air_kpa = np.radians(latitude_deg), compute_pressure_kpa(elevation_m)
    sun_angle = 0.85 + 0.3 * latitude * formulas.compute_declination_rad(day) / 0.409 - 0.42 * latitude**2
    sun_sine = np.maximum(np.sin(sun_angle), 0.1)
    precipitable_mm = 0.14 * vapour_kpa * air_kpa + 2.1
    direct = 0.98 * np.exp(-0.00146 * air_kpa / sun_sine - 0.075 * (precipitable_mm / sun_sine) ** 0.4)
    diffuse = np.minimum(0.35 - 0.36 * direct, 0.18 + 0.82 * direct)
    return (direct + diffuse) * compute_extraterrestrial_mj(day, latitude_deg)


@kernel
def compute_clear_sky_w_m2(epoch_s: float, latitude_deg: float, longitude_deg: float) -> float:
    inverse_distance = 1 + 0.033 * np.cos(2 * np.pi * formulas.compute_day_of_year(epoch_s) / 365)
    elevation_sine = max(formulas.compute_sun_elevation_sine(epoch_s, latitude_deg, longitude_deg), 0.0)
    return CLEAR_SKY_TRANSMISSION * SOLAR_CONSTANT_W_M2 * inverse_distance * elevation_sine


@formula
def compute_clear_sky_index(cloud: Number) -> Number:
    """Return the ratio of solar radiation to its clear-sky value."""
    return 1 - OVERCAST_ATTENUATION * cloud**CLOUD_EXPONENT


def infer_cloud_from_solar(clear_sky_index: Number) -> Number:
    return np.clip((1 - clear_sky_index) / OVERCAST_ATTENUATION, 0, 1) ** (1 / CLOUD_EXPONENT)


@formula
def compute_sky_emissivity(air_c: Number, dew_point_c: Number, cloud: Number) -> Number:
    """Return the effective emissivity: Brutsaert's (1975) clear-sky formula, with cloud as a black body."""
    clear = 1.24 * (10 * formulas.compute_saturation_pressure_kpa(dew_point_c) / (air_c + ZERO_C_IN_K)) ** (1 / 7)
    return cloud + (1 - cloud) * clear


def infer_cloud_from_long_wave(long_wave_w_m2: Number, air_c: Number, dew_point_c: Number) -> Number:
    clear = compute_sky_emissivity(air_c, dew_point_c, 0.0)
    return np.clip((long_wave_w_m2 / (STEFAN_BOLTZMANN_W * (air_c + ZERO_C_IN_K) ** 4) - clear) / (1 - clear), 0, 1)
