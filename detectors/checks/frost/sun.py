"""Solar geometry at a thermometer, cached per day, and the solar hours that delimit a night."""

import math
from typing import Protocol

import numpy as np

from ....pipeline.formulas import compute_day_length_h, compute_day_of_year, compute_declination_rad
from ....pipeline.structs import Float32, Int32
from ... import DAY_S, kernel
from .history import DAY_H

# In solar hours. From ROLLOVER_H, the outlook is for the coming night.
ROLLOVER_H, NIGHT_START_H, NIGHT_END_H = 9.5, 14.5, 10.5
MAX_LATITUDE_DEG = 50.0  # higher latitudes are clipped, and the learned diurnal cycle compensates


class Sun(Protocol):
    day: Int32  # since the epoch; the other fields are computed for 12:00 UTC on that day
    sunrise_h: Float32
    day_length_h: Float32  # this and the following fields are NaN if the latitude is unknown
    sine_mean: Float32  # the sine of the sun's elevation is this plus `sine_amplitude` at noon, and minus at midnight
    sine_amplitude: Float32
    declination_rate: Float32  # in radians per day, signed so that it is positive in the local spring


@kernel
def update_sun(sun: Sun, time_s: float, latitude_deg: float) -> None:
    today = math.floor(time_s / DAY_S)
    if today == sun.day and sun.sunrise_h > 0:
        return
    day = compute_day_of_year((today + 0.5) * DAY_S)
    clipped_deg = math.copysign(min(abs(latitude_deg), MAX_LATITUDE_DEG), latitude_deg)
    latitude, declination = math.radians(clipped_deg), compute_declination_rad(day)
    sun.day, sun.day_length_h = today, compute_day_length_h(day, clipped_deg)
    sunrise_h = 12 - compute_day_length_h(day, latitude_deg) / 2
    sun.sunrise_h = 6.0 if math.isnan(latitude_deg) else min(max(sunrise_h, 4.0), 9.0)
    sun.sine_mean = math.sin(latitude) * math.sin(declination)
    sun.sine_amplitude = math.cos(latitude) * math.cos(declination)
    sun.declination_rate = (compute_declination_rad(day + 1) - declination) * np.sign(latitude)


@kernel
def get_hours_since_rollover(hour: float) -> float:
    return hour - ROLLOVER_H + (DAY_H if hour < ROLLOVER_H else 0)


@kernel
def get_hours_until_night(hour: float) -> float:
    """Return a negative value once the night has started, and 0 if the solar `hour` is NaN."""
    return 0.0 if math.isnan(hour) else NIGHT_START_H - ROLLOVER_H - get_hours_since_rollover(hour)


@kernel
def get_hours_until_morning(sun: Sun, hour: float) -> tuple[float, float]:
    """Return the hours from the solar `hour` until dawn, and until NIGHT_END_H."""
    if math.isnan(hour):
        return 14.0, float(DAY_H)
    to_midnight_h = DAY_H - ROLLOVER_H - get_hours_since_rollover(hour)
    return max(to_midnight_h + sun.sunrise_h, 1.0), to_midnight_h + NIGHT_END_H
