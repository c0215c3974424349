"""The station's signals that no other model depends on. Each is a function of the weather, the key and the time."""

import numpy as np

from ....pipeline.model.times import HOUR_S
from ..prng import sample_smooth_noise, split_keys

PRESSURE_SENSOR, VANE_SENSOR, BATTERY_SENSOR = "station.pressure", "station.vane", "station.battery"
STATION_SIGNALS = {"air_pressure": PRESSURE_SENSOR, "wind_direction": VANE_SENSOR, "battery_voltage": BATTERY_SENSOR}
MEAN_PRESSURE_HPA, TIDE_HPA, TIDE_PEAK_H = 990.0, 0.7, 10.0  # the atmospheric tide peaks twice a day
PREVAILING_WIND_DEG = 250.0
# Pairs of a standard deviation and a correlation time in hours.
PRESSURE_SCALES = ((5.0, 55.0), (1.2, 17.0), (0.15, 2.3))
DIRECTION_SCALES = ((70.0, 31.0), (15.0, 2.9), (8.0, 0.17))
RESTING_V, CHARGING_V, HALF_CHARGE_W_M2, V_PER_C = 12.6, 1.2, 250.0, 0.008  # a lead-acid battery with a solar panel


def compute_station_signal(name: str, keys: np.ndarray, times_s: np.ndarray, weather: np.ndarray) -> np.ndarray:
    """Return the true values for the sensor `name`, indexed like `weather` by [tick, farm]."""
    if name == PRESSURE_SENSOR:
        tide_hpa = TIDE_HPA * np.cos(2 * np.pi * (weather["solar_hour"] - TIDE_PEAK_H) / 12)
        return MEAN_PRESSURE_HPA + tide_hpa + _sum_noise(name, keys, times_s, PRESSURE_SCALES)
    if name == VANE_SENSOR:
        return (PREVAILING_WIND_DEG + _sum_noise(name, keys, times_s, DIRECTION_SCALES)) % 360
    charging_v = CHARGING_V * np.tanh(weather["solar_w_m2"] / HALF_CHARGE_W_M2)
    return RESTING_V + charging_v + V_PER_C * (weather["air_c"] - 20)


def _sum_noise(name: str, keys: np.ndarray, times_s: np.ndarray, scales: tuple[tuple[float, float], ...]) -> np.ndarray:
    times_h = times_s[:, np.newaxis] / HOUR_S
    terms = [
        std * sample_smooth_noise(split_keys(keys, f"{name} {index}"), times_h / correlation_h)
        for index, (std, correlation_h) in enumerate(scales)
    ]
    return np.sum(terms, axis=0)
