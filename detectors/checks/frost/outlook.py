"""A thermometer's outlook for the night: the model's prediction, blended with any forecast."""

import math

import numpy as np

from ....pipeline.formulas import compute_solar_hour
from ... import HOUR_S, kernel
from .climatology import update_climatology
from .features import resolve_longitude_deg, write_features
from .forecast import (
    HourlyForecast,
    blend_forecast,
    estimate_forecast_chance,
    find_forecast_minimum,
    get_forecast_c,
    is_current,
    update_error_stats,
)
from .history import update_history
from .model import (
    MEDIAN,
    QUANTILES,
    WHOLE_NIGHT,
    Model,
    Workspace,
    estimate_onset_h,
    get_drop_chance,
    get_drop_chance_within,
    predict_drops,
)
from .sun import get_hours_until_morning, get_hours_until_night, update_sun
from .thermometer import Thermometer, get_dew_point_c, get_extra_lead_h, is_early, is_fresh
from .tuning import FrostTuning, get_threshold_c

MILD_MARGIN_C = 16.0  # the model is skipped if the last 24 h stayed this far above the threshold
EARLY_REDUCTION_H = 3.0  # of `within_h`, or each frosty evening of a cold spell would raise a warning at noon
TOMORROW_LEADS_H = (12, 44)  # the first and last forecast hour to search
DIP_MARGIN_C = 0.4  # the model is fitted to hourly values, so misses the dips that faster sampling shows


@kernel
def _compute_margin_c(state: Thermometer) -> float:
    """Return the drop in hourly air temperature at which a reading is expected to reach the threshold."""
    rounding_c, dip_c = state.climatology.resolution_c / 2, DIP_MARGIN_C * max(1 - state.interval_s / HOUR_S, 0.0)
    return state.last_accepted_c - state.outlook.threshold_c - rounding_c - dip_c


@kernel
def _fill_outlook(
    state: Thermometer, tuning: FrostTuning, hour: float, forecast: HourlyForecast, drops_c: np.ndarray
) -> float:
    """Fill tonight's outlook from `drops_c`. Return the chance of frost within the warning horizon."""
    time_s, air_c, outlook = state.last_accepted_s, state.last_accepted_c, state.outlook
    start_h = get_hours_until_night(hour)
    dawn_h, end_h = get_hours_until_morning(state.sun, hour)
    if is_current(forecast, time_s):
        blend_forecast(forecast, state.forecast_error, time_s, air_c, (start_h, end_h), drops_c)
    drop_c, margin_c = drops_c[WHOLE_NIGHT * len(QUANTILES) + MEDIAN], _compute_margin_c(state)
    outlook.minimum_c = air_c - (drop_c if start_h > 0 else max(drop_c, 0.0))
    outlook.chance = get_drop_chance(drops_c, WHOLE_NIGHT, margin_c)
    if outlook.chance >= min(tuning.watch_chance, tuning.warn_chance):
        onset_h = estimate_onset_h(drops_c, margin_c, outlook.chance, dawn_h)
        outlook.expected_s = time_s + max(onset_h, start_h) * HOUR_S
    within_h = max(tuning.within_h - EARLY_REDUCTION_H, 1.0) if is_early(state, hour) else tuning.within_h
    return get_drop_chance_within(drops_c, within_h + get_extra_lead_h(state), margin_c)


@kernel
def update_outlook(
    state: Thermometer,
    tuning: FrostTuning,
    hours: int,
    latitude_deg: float,
    forecast: HourlyForecast,
    model: Model,
    workspace: Workspace,
) -> tuple[float, float]:
    """Append the last accepted reading to the history, and recompute tonight's outlook.

    Return the chance of frost within the warning horizon, and the solar hour.
    """
    time_s, air_c, outlook = state.last_accepted_s, state.last_accepted_c, state.outlook
    wind_ms = float(state.wind_ms) if is_fresh(state.wind_s, time_s) else math.nan
    update_history(state.history, time_s, hours, air_c, get_dew_point_c(state), wind_ms)
    update_climatology(state.climatology, state.history)
    hour = compute_solar_hour(time_s, resolve_longitude_deg(state.history, tuning.longitude_deg))
    if 2 <= hour < 6:
        update_error_stats(state.forecast_error, air_c - get_forecast_c(forecast, time_s))
    outlook.minimum_c, outlook.chance, outlook.expected_s = math.nan, 0.0, math.nan
    outlook.threshold_c = get_threshold_c(tuning, time_s)
    is_mild = state.history.min_c > outlook.threshold_c + MILD_MARGIN_C
    if tuning.is_regulated or (is_mild and not is_current(forecast, time_s)):
        return 0.0, hour
    update_sun(state.sun, time_s, latitude_deg)
    write_features(state.history, state.climatology, state.sun, hour, workspace.features)
    predict_drops(model, workspace)
    return _fill_outlook(state, tuning, hour, forecast, workspace.drops_c), hour


@kernel
def record_frost(state: Thermometer, tuning: FrostTuning) -> None:
    """Set the outlook to certain frost, starting at the last accepted reading."""
    outlook = state.outlook
    outlook.threshold_c = get_threshold_c(tuning, state.last_accepted_s)
    outlook.minimum_c = outlook.minimum_c if outlook.minimum_c < state.last_accepted_c else state.last_accepted_c
    outlook.chance, outlook.expected_s = 1.0, state.last_accepted_s


@kernel
def extend_outlook(state: Thermometer, tuning: FrostTuning, forecast: HourlyForecast) -> None:
    """Use the forecast for tomorrow night if its chance is higher and tonight's is below `watch_chance`."""
    time_s, outlook = state.last_accepted_s, state.outlook
    if is_current(forecast, time_s) and outlook.chance < tuning.watch_chance and not tuning.is_regulated:
        min_c, min_time_s = find_forecast_minimum(forecast, state.forecast_error, time_s, *TOMORROW_LEADS_H)
        chance = estimate_forecast_chance(state.forecast_error, min_c - outlook.threshold_c)
        if chance > outlook.chance:
            outlook.minimum_c, outlook.chance, outlook.expected_s = min_c, chance, min_time_s
