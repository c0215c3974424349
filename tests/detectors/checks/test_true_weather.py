"""Unusual but real weather, which no rule check may flag."""

import numpy as np
import pytest
from series import make_noise, make_time_axis, mask_days, summarize_findings
from stations import assess_station, make_station_series

ONSET_DAY = 10


def make_transition(days, first_day, end_day, ramp_h):
    """Return a weight that rises to 1 over `ramp_h` from `first_day`, and falls over six hours from `end_day`."""
    return np.clip((days - first_day) * 24 / ramp_h, 0, 1) * np.clip(1 - (days - end_day) * 4, 0, 1)


def blend_values(weight, healthy, **targets):
    return {name: (1 - weight) * healthy[name] + weight * target for name, target in targets.items()}


def make_fog(days, healthy):
    is_foggy = mask_days(days, ONSET_DAY, ONSET_DAY + 3)
    air = 8 + 0.4 * np.cos(2 * np.pi * (days - 0.6)) + make_noise(days, 0.06)
    wind = np.maximum(make_noise(days, 0.4, 7) - 0.3, 0)
    calm = {
        "wind": np.where(is_foggy, wind, healthy["wind"]),
        "vane": np.where(is_foggy & (wind == 0), 0, healthy["vane"]),
    }
    weight = make_transition(days, ONSET_DAY, ONSET_DAY + 3, 4)
    return calm | blend_values(weight, healthy, air=air, rh=100, solar=0.1 * healthy["solar"])


def make_front(days, healthy):
    weight = make_transition(days, ONSET_DAY + 0.6, ONSET_DAY + 4, 0.5)
    changes = {"air": -12, "rh": 14, "wind": 9, "pressure": 5, "vane": 150}
    rain = 60 * 24 * days[1] * mask_days(days, ONSET_DAY + 0.6, ONSET_DAY + 0.65)
    return {name: healthy[name] + change * weight for name, change in changes.items()} | {"rain": rain}


def make_chinook(days, healthy):
    weight = make_transition(days, ONSET_DAY + 0.1, ONSET_DAY + 2, 1)
    changes = {"air": healthy["air"] - 25 + 17 * weight, "wind": healthy["wind"] + 14 * weight}
    return changes | {"rh": healthy["rh"] * (1 - 0.6 * weight)}


def make_calm_week(days, healthy):
    is_calm = mask_days(days, ONSET_DAY, ONSET_DAY + 7)
    wind = np.where(is_calm, np.maximum(healthy["wind"] - 3.4, 0) * (healthy["solar"] > 0), healthy["wind"])
    last_windy_indices = np.maximum.accumulate(np.arange(len(days)) * (wind > 0))
    return {"wind": wind, "vane": healthy["vane"][last_windy_indices]}


def make_desert_month(days, healthy):
    solar = 1000 * np.maximum(np.cos(2 * np.pi * (days - 0.5)), 0)
    return {"air": 31 + 2 * (healthy["air"] - 12) - 6 * np.sin(days), "rh": healthy["rh"] / 5 - 6, "solar": solar}


def make_wind_machine(days, healthy):
    """On three frost nights a fan mixes down warm air, whose temperature varies as the fan turns."""
    is_running = mask_days(days, ONSET_DAY, ONSET_DAY + 3) & (np.abs(days % 1 - 0.17) < 0.09)
    sweep = np.sin(2 * np.pi * days * 24 * 60 / 4.7)
    return {
        "air": healthy["air"] - 7 + is_running * (3 + 0.5 * sweep),
        "wind": healthy["wind"] + is_running * (4 + 2 * sweep),
    }


@pytest.mark.parametrize("interval_s", [60, 600, 3600])
@pytest.mark.parametrize(
    "make_weather", [make_fog, make_front, make_chinook, make_calm_week, make_desert_month, make_wind_machine]
)
def test_true_weather_opens_no_finding_and_flags_no_reading(make_weather, interval_s):
    days = make_time_axis(30 if make_weather is make_desert_month else 18, interval_s)
    series = make_station_series(days)
    series |= {
        name: values.round(int(name not in ("rh", "vane"))) for name, values in make_weather(days, series).items()
    }
    result = assess_station(days, series | {"vane": series["vane"] % 360, "rh": np.minimum(series["rh"], 100)})
    assert summarize_findings(result) == []
    assert set(result.readings["quality"]) == {"good"}
