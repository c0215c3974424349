"""An unheated film tunnel: a linearized energy balance of ground, air and film, with heat storage in the soil.

Plain film transmits long-wave radiation to the sky but blocks convective warming by wind, so on a clear night the
inside air can be colder than the outside. Balance temperatures are relative to the outside air.
"""

from typing import Protocol

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.structs import Records, to_dtype
from .sky import STEFAN_BOLTZMANN_W, ZERO_C_IN_K, compute_sky_emissivity
from .weather import WeatherSample

# Long-wave transmittance and emissivity, as estimated by the fieldmesh project. The remainder is reflected.
FILMS = {"plain": (0.70, 0.25), "infrared": (0.20, 0.70)}

SOLAR_ABSORPTANCE = 0.4  # of outside solar radiation, by the ground; the rest is reflected or evaporates water
# Heat transfer coefficients in W/m2/°C, like each `h_` below. The vents open in proportion to the inside temperature.
SOIL_CONDUCTANCE, INSIDE_CONVECTION, LEAKAGE, VENT_CONDUCTANCE = 5.0, 6.0, 1.0, 12.0
VENTS_OPEN_C, VENTS_FULL_C = 18.0, 32.0
SOIL_J_PER_M2_C = 6e5
AIR_LAG_S = 900.0


class TunnelState(Protocol):
    transmittance: float
    emissivity: float
    air_c: float
    soil_c: float


TUNNEL = to_dtype(TunnelState)


@kernel
def _solve_energy_balance_c(tunnel: TunnelState, sample: WeatherSample) -> tuple[float, float]:
    """Return the steady-state temperatures of the ground and the inside air, relative to the outside air."""
    black_body_w_m2 = STEFAN_BOLTZMANN_W * (sample.air_c + ZERO_C_IN_K) ** 4
    h_radiative = 4 * black_body_w_m2 / (sample.air_c + ZERO_C_IN_K)
    sky_deficit_w_m2 = (1 - compute_sky_emissivity(sample.air_c, sample.dew_point_c, sample.cloud)) * black_body_w_m2
    opening = min(max((tunnel.air_c - VENTS_OPEN_C) / (VENTS_FULL_C - VENTS_OPEN_C), 0.0), 1.0)
    h_vent = LEAKAGE * (1 + sample.wind_m_s / 3) + VENT_CONDUCTANCE * opening
    # The air has negligible heat capacity, so it only couples the ground, the film and the outside.
    air_weight = INSIDE_CONVECTION / (2 * INSIDE_CONVECTION + h_vent)
    h_coupling, h_outside = tunnel.emissivity * h_radiative + INSIDE_CONVECTION * air_weight, h_vent * air_weight
    h_ground = SOIL_CONDUCTANCE + tunnel.transmittance * h_radiative + h_outside + h_coupling
    h_film = 5.7 + 3.8 * sample.wind_m_s + tunnel.emissivity * h_radiative + h_outside + h_coupling
    ground_w_m2 = SOLAR_ABSORPTANCE * sample.solar_w_m2 + SOIL_CONDUCTANCE * (tunnel.soil_c - sample.air_c)
    ground_w_m2 -= tunnel.transmittance * sky_deficit_w_m2
    film_w_m2 = -tunnel.emissivity * sky_deficit_w_m2
    ground_c = (ground_w_m2 * h_film + h_coupling * film_w_m2) / (h_ground * h_film - h_coupling**2)
    film_c = (film_w_m2 + h_coupling * ground_c) / h_film
    return ground_c, air_weight * (ground_c + film_c)


@kernel
def advance_tunnels(tunnels: Records[TunnelState], weather: np.ndarray, tick_s: float, air_c: np.ndarray) -> None:
    """Advance each tunnel, and fill `air_c[tick, farm]`."""
    steps = int(np.ceil(3 * tick_s / AIR_LAG_S))
    step_s = tick_s / steps
    for tick in range(weather.shape[0]):
        for farm in range(weather.shape[1]):
            tunnel, sample = tunnels[farm], weather[tick, farm]
            for _ in range(steps):
                ground_c, gain_c = _solve_energy_balance_c(tunnel, sample)
                flux_w_m2 = SOIL_CONDUCTANCE * (sample.air_c + ground_c - tunnel.soil_c)
                tunnel.soil_c += flux_w_m2 * step_s / SOIL_J_PER_M2_C
                tunnel.air_c += (sample.air_c + gain_c - tunnel.air_c) * step_s / AIR_LAG_S
            air_c[tick, farm] = tunnel.air_c
