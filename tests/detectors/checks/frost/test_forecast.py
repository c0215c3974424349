"""Frost findings with a weather service's forecast."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from farms import assess_in_process
from frost_series import DAWN_H, DAYS, START, find_onset_h, get_findings, make_air, make_hours, make_stream, to_hour

from headland.detectors.checks.frost import DETECTOR
from headland.pipeline.notices import Forecast


def assess_with_forecasts(air, forecasts, days=DAYS):
    """Assess `air` with interleaved `forecasts`, each a tuple of issue hour, hours and temperatures."""
    catalog, observations = make_stream(make_hours(days=days), air=air)
    stream = [catalog]
    for issued_h, times_h, values in forecasts:
        issued = START + timedelta(hours=issued_h)
        points = [
            {"time": START + timedelta(hours=float(hour)), "air_temperature_c": value}
            for hour, value in zip(times_h, values, strict=True)
        ]
        stream += [observations.filter(pl.col("time") < issued), Forecast(farm="farm", issued=issued, points=points)]
        observations = observations.filter(pl.col("time") >= issued)
    return assess_in_process([*stream, observations], [DETECTOR])


def make_front(times_h):
    """Return a mild night that falls to frost in three hours, with no precursor in the readings."""
    return make_air(times_h, 8, 8) - np.interp(times_h, [DAWN_H - 4, DAWN_H - 1], [0, 13])


@pytest.mark.parametrize("forecast_error_c", [0, 4])
def test_biased_forecast_gives_early_warning_of_front(forecast_error_c):
    daily = [
        (day * 24 + 6, times_h := day * 24 + np.arange(6, 78, 3), make_front(times_h) + forecast_error_c)
        for day in range(7)
    ]
    result = assess_with_forecasts(make_front(make_hours()), daily)
    assert to_hour(get_findings(result, "frost_watch")[0].opened) < DAWN_H - 30
    assert to_hour(get_findings(result, "frost")[0].opened) < DAWN_H - 5
    assert to_hour(get_findings(assess_with_forecasts(make_front(make_hours()), []), "frost")[0].opened) > DAWN_H - 5


def test_warm_forecast_does_not_suppress_warning():
    times_h = np.arange(150, 190)
    (warning,) = get_findings(
        assess_with_forecasts(make_air(make_hours()), [(150, times_h, make_air(times_h) + 6)]), "frost"
    )
    assert find_onset_h() - to_hour(warning.opened) >= 3


def test_single_forecast_point_opens_watch_and_older_forecast_is_ignored():
    cold, older = (130, [DAWN_H], [-3]), (120, [DAWN_H], [9])
    watch = get_findings(
        assess_with_forecasts(make_air(make_hours(days=6), 8, 8), [cold, older], days=6), "frost_watch"
    )[0]
    assert (to_hour(watch.opened), watch.evidence["predicted_minimum_c"]) == (130, -3)


def test_watch_for_tomorrow_stays_open_while_forecast_fluctuates():
    forecasts = [(issued_h, [DAWN_H], [low_c]) for issued_h, low_c in [(130, 1.5), (131, 2.8), (134, 1.5)]]
    (watch,) = get_findings(assess_with_forecasts(make_air(make_hours(days=6), 8, 8), forecasts, days=6), "frost_watch")
    assert (to_hour(watch.opened), watch.closed) == (130, None)
