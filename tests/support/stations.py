"""A synthetic lone weather station, for the rule checks."""

import numpy as np
from series import (
    SIGNAL_DETECTORS,
    assess_series,
    make_air_series,
    make_noise,
    make_sensor,
    select_detectors,
)

QUANTITIES = {
    "air": "air_temperature",
    "rh": "relative_humidity",
    "wind": "wind_speed",
    "vane": "wind_direction",
    "solar": "solar_radiation",
    "pressure": "air_pressure",
    "rain": "rain",
}
RULE_DETECTORS = [*select_detectors("counter", "battery"), *SIGNAL_DETECTORS, *select_detectors("irrigation", "silent")]


def make_station_series(days, names=tuple(QUANTITIES)):
    """Return healthy values by sensor name, for a breezy site at longitude 0."""
    sun = np.maximum(np.cos(2 * np.pi * (days - 0.5)), 0)
    series = {
        "air": make_air_series(days),
        "rh": (70 - 15 * np.cos(2 * np.pi * (days - 15 / 24)) + make_noise(days, 1.5, 1)).round(),
        "wind": np.abs(2.5 + sun + make_noise(days, 0.6, 2)).round(1),
        "vane": (350 + 40 * np.sin(days / 2) + make_noise(days, 12, 3)).round() % 360,
        "solar": (sun * (600 + make_noise(days, 60, 4))).round(),
        "pressure": (1005 + 6 * np.sin(days) + 0.6 * np.cos(4 * np.pi * days) + make_noise(days, 0.05, 5)).round(1),
        "rain": 0 * days,
    }
    return {name: series[name] for name in names}


def assess_station(days, series, *others, rules=()):
    """Assess the station's `series` by name, and `others`, which are `(sensor, values)` pairs."""
    pairs = [(make_sensor(name, QUANTITIES[name], feature="mast"), values) for name, values in series.items()]
    return assess_series(days, *pairs, *others, rules=rules, detectors=RULE_DETECTORS)


def hold_values(values, is_frozen):
    return np.where(is_frozen, values[is_frozen.argmax()], values)
