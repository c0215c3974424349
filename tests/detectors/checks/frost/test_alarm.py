"""Frost outlooks, watches and warnings, on synthetic nights."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from frost_series import (
    DAWN_H,
    DAYS,
    START,
    assess_frost,
    find_onset_h,
    get_findings,
    make_air,
    make_hours,
    make_stream,
    mask_hours,
    to_hour,
)

from headland.detectors.checks.frost import DETECTOR
from headland.detectors.engine import Engine
from headland.pipeline.formulas import compute_saturation_pressure_kpa


@pytest.mark.parametrize("interval_s", [5, 300, 2400, 3600, 3 * 3600])
def test_frost_gets_one_warning_hours_ahead_at_any_interval(interval_s):
    result = assess_frost(make_hours(interval_s), air=make_air(make_hours(interval_s)))
    (warning,) = get_findings(result, "frost")
    assert 3 <= find_onset_h() - to_hour(warning.opened) <= 14
    assert DAWN_H < to_hour(warning.closed) < DAWN_H + 8
    assert abs(to_hour(datetime.fromisoformat(warning.evidence["expected_at"])) - find_onset_h()) < 3
    assert result.frost.height == pytest.approx(DAYS * 24 / max(interval_s / 3600, 1), abs=2)
    assert not get_findings(result, "frost_unknown")


def test_watch_precedes_and_is_replaced_by_warning():
    result = assess_frost(make_hours(), air=make_air(make_hours()))
    assert get_findings(result, "frost_watch")[0].closed == get_findings(result, "frost")[0].opened


def test_each_cold_night_has_one_warning_that_opens_after_noon():
    times_h = make_hours(3600, 12)
    result = assess_frost(
        times_h, air=make_air(times_h, -6, -6)
    )  # below 0 °C from 20:00 to 09:00, with a maximum of 6 °C
    warnings = [finding for finding in get_findings(result, "frost") if to_hour(finding.opened) > 48]
    assert [to_hour(finding.opened) // 24 for finding in warnings] == list(range(2, 12))
    assert all(13 <= finding.opened.hour <= 16 for finding in warnings)


def test_frost_likely_by_dusk_is_warned_by_day():
    air = np.interp(make_hours(), [DAWN_H - 22, DAWN_H - 17, DAWN_H - 12], [8, 2, -3])
    (warning,) = get_findings(assess_frost(make_hours(), air=air), "frost")
    assert 9.5 < to_hour(warning.opened) % 24 < 14.5


@pytest.mark.parametrize("location", [None, {}])
def test_first_readings_of_cool_steady_night_open_only_a_watch(location):
    assert {finding.check for finding in assess_frost(make_hours(days=0.5), location=location, air=4.0).findings} == {
        "frost_watch"
    }


def test_watch_stays_open_between_marginal_nights():
    air = make_air(make_hours(3600), 0.4, 0.4)  # at so regular a site, the chance falls to about 3 %
    (watch,) = assess_frost(make_hours(3600), [{"watch_chance": 0.04, "warn_chance": 0.5}], air=air).findings
    assert (watch.check, watch.closed) == ("frost_watch", None)


def test_open_warning_is_restated_daily_at_night_start():
    catalog, observations = make_stream(make_hours(days=5), air=make_air(make_hours(days=5), -15, -15))
    engine = Engine([DETECTOR])
    engine.apply(catalog)
    _, *restated, _refreshed = engine.assess(observations).findings
    assert [finding.evidence["expected_at"] for finding in restated] == [
        f"2026-04-0{day}T14:30:00Z" for day in range(1, 6)
    ]


def test_outlook_converges_to_true_minimum():
    outlook = assess_frost(make_hours(), air=make_air(make_hours())).frost
    midnight = outlook.filter(time=START + timedelta(days=7)).row(0, named=True)
    assert midnight["predicted_minimum_c"] == pytest.approx(-2, abs=1)
    assert midnight["chance"] > 0.8
    assert outlook.filter(pl.col("time").is_between(START + timedelta(3), START + timedelta(5)))["chance"].max() < 0.05


def test_mild_nights_open_no_finding():
    assert assess_frost(make_hours(), air=make_air(make_hours(), 8, 8)).findings == []


def test_model_is_skipped_in_summer():
    outlook = assess_frost(make_hours(), air=make_air(make_hours(), 18, 18)).frost
    assert outlook["chance"].unique().to_list() == [0]
    assert outlook["predicted_minimum_c"].null_count() == outlook.height


@pytest.mark.parametrize(
    ("location", "longitude", "month"),
    [
        ({"latitude": -45.0, "longitude": 170.0}, 170, 10),
        ({"timezone": "America/Denver"}, -105, 4),
        ({"timezone": "UTC"}, 120, 4),
        ({}, -75, 4),
        ({"latitude": 78.0, "longitude": 15.0}, 15, 6),
        ({"latitude": -90.0, "longitude": 0.0}, 0, 6),
    ],
)
def test_warning_works_at_any_or_unknown_location(location, longitude, month):
    start = START.replace(month=month) - timedelta(hours=longitude / 15)
    (warning,) = get_findings(
        assess_frost(make_hours(), start=start, location=location, air=make_air(make_hours())), "frost"
    )
    assert 3 <= find_onset_h() - to_hour(warning.opened, start) <= 14
    assert to_hour(warning.closed, start) < DAWN_H + 8


def test_timestamps_before_1970_give_same_results():
    air = np.where(mask_hours(make_hours(), 60, 70), np.nan, make_air(make_hours()))
    old_result, new_result = (
        assess_frost(make_hours(), start=start, air=air, battery=3.6) for start in (START.replace(year=1962), START)
    )
    assert [finding.check for finding in old_result.findings] == [finding.check for finding in new_result.findings]
    assert (old_result.frost["predicted_minimum_c"] - new_result.frost["predicted_minimum_c"]).abs().max() < 0.05


def test_daily_readings_get_warning_and_are_not_stale():
    times_h = 24.0 * np.arange(12) + 18
    air = np.array([18, 17, 19, 18, 12, 4, 2, 9, 16, 18, 19, 18.0])
    result = assess_frost(times_h, air=air)
    (warning,) = get_findings(result, "frost")
    assert times_h[4] <= to_hour(warning.opened) <= times_h[5]
    assert warning.closed
    assert not get_findings(result, "frost_unknown")


def test_record_starting_below_freezing_gets_one_immediate_warning():
    (warning,) = get_findings(assess_frost(make_hours(days=3), air=make_air(make_hours(days=3), -15, -15)), "frost")
    assert (warning.opened, warning.closed) == (START, None)
    assert warning.message.startswith("frost now")


def test_threshold_crossing_warns_between_hours():
    times_h = make_hours(60)
    air = np.interp(times_h, [100.1, 100.6], [8, -1])
    (warning,) = get_findings(assess_frost(times_h, air=air), "frost")
    assert to_hour(warning.opened) == pytest.approx(times_h[np.argmax(air <= 0)])


def test_dry_calm_air_predicts_lower_minimum_than_humid_windy_air():
    air = make_air(make_hours(), 4, 4)

    def predict_evening_minimum_c(**series):
        outlook = assess_frost(make_hours(), air=air, **series).frost
        return outlook.filter(time=START + timedelta(days=6, hours=19))["predicted_minimum_c"].item()

    def make_step(before, after):
        return np.where(make_hours() < DAWN_H - 20, before, after)

    dry_dew = make_step(2.0, -5.0)
    dry = predict_evening_minimum_c(dew=dry_dew, wind=make_step(3, 0.3))
    assert dry < predict_evening_minimum_c(dew=make_step(2.0, air - 1), wind=make_step(3, 7)) - 0.5
    humidity = 100 * compute_saturation_pressure_kpa(dry_dew) / compute_saturation_pressure_kpa(air)
    assert predict_evening_minimum_c(humidity=humidity, wind=make_step(3, 0.3)) == pytest.approx(dry, abs=0.01)


@pytest.mark.parametrize("lag_h", [-0.01, 0.01])
def test_humidity_may_arrive_in_separate_message(lag_h):
    times_h = make_hours(3600)
    air = make_air(times_h)
    humidity = 100 * compute_saturation_pressure_kpa(-3.0) / compute_saturation_pressure_kpa(air)
    gap = np.full(len(times_h), np.nan)
    separate = assess_frost(np.r_[times_h, times_h + lag_h], air=np.r_[air, gap], humidity=np.r_[gap, humidity]).frost
    combined = assess_frost(times_h, air=air, humidity=humidity).frost
    assert (separate["predicted_minimum_c"] - combined["predicted_minimum_c"])[48:].abs().max() < 0.05
