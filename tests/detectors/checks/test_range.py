import numpy as np
import pytest
from series import (
    assess_series,
    get_flagged_mask,
    make_air_series,
    make_sensor,
    make_soil_series,
    make_time_axis,
    mask_days,
    summarize_findings,
    to_day,
)

from headland.pipeline.catalog import Sensor
from headland.pipeline.errors import HeadlandError

PROBE, AIR = make_sensor("probe", "soil_moisture"), make_sensor("air", "air_temperature")


@pytest.mark.parametrize("rail", [0.0, 0.72])
def test_railed_probe_is_one_finding_that_closes_on_recovery(rail):
    days = make_time_axis(30)
    is_railed = mask_days(days, 5, 20)
    result = assess_series(days, (PROBE, np.where(is_railed, rail, make_soil_series(days))))
    assert summarize_findings(result) == [("probe", "range")]
    assert to_day(result.findings[0].opened) == 5
    assert 20 < to_day(result.findings[0].closed) < 20.5
    assert (get_flagged_mask(result, "probe") == is_railed).all()


def test_unsigned_decoding_is_diagnosed():
    days = make_time_axis(2)
    [finding] = assess_series(days, (AIR, np.where(days == 1, 6553.1, make_air_series(days)))).findings
    assert finding.evidence["likely_value"] == -0.5
    assert "sign lost" in finding.message


def test_flapping_probe_has_at_most_two_findings_and_all_readings_flagged():
    days = make_time_axis(60)
    is_railed = mask_days(days, 5) & (np.random.default_rng(0).random(len(days)) < 0.15)
    result = assess_series(days, (PROBE, np.where(is_railed, 0.72, make_soil_series(days))))
    assert 1 <= len(result.findings) <= 2
    assert get_flagged_mask(result, "probe")[mask_days(days, 10)].all()


def test_weekly_glitch_does_not_flag_other_readings():
    days = make_time_axis(60)
    is_glitch = days % 7 == 3
    result = assess_series(days, (AIR, np.where(is_glitch, -127, make_air_series(days))))
    assert (get_flagged_mask(result, "air") == is_glitch).all()


def test_limits_are_configurable():
    days = make_time_axis(3)
    series = PROBE, make_soil_series(days) + 0.5
    assert summarize_findings(assess_series(days, series)) == [("probe", "range")]
    assert not summarize_findings(assess_series(days, series, rules=[{"check": "range", "highest": 0.95}]))
    with pytest.raises(HeadlandError, match="is empty"):
        assess_series(days, series, rules=[{"check": "range", "lowest": 0.8}])


@pytest.mark.parametrize(
    ("unit", "reported", "expected_c"),
    [("degC", 255.3, -0.7), ("degC", 126.5, -1.5), ("degC", 652.36, -3), ("degC", 3278.8, -2), ("degF", 254, -18.89)],
)
def test_other_unsigned_encodings_are_diagnosed(unit, reported, expected_c):
    days = make_time_axis(2)
    sensor = Sensor("air", "air_temperature", unit)
    [finding] = assess_series(days, (sensor, np.where(days == 1, reported, make_air_series(days)))).findings
    assert finding.evidence["likely_value"] == expected_c


@pytest.mark.parametrize("first_day", [0, 2])
@pytest.mark.parametrize("code_c", [-46.8, -46.85, -45, -40, -39.7, -50])
def test_failure_code_inside_the_range_is_bad_from_its_first_reading(code_c, first_day):
    days = make_time_axis(5, 1800)
    is_code = mask_days(days, first_day, first_day + 2)
    result = assess_series(days, (AIR, np.where(is_code, code_c, make_air_series(days))))
    assert summarize_findings(result) == [("air", "range")]
    assert ((result.readings["quality"] == "bad").to_numpy() == is_code).all()


def test_real_cold_passes_through_the_failure_codes():
    days = make_time_axis(10, 600)
    assert not assess_series(days, (AIR, (make_air_series(days) - 56).round(1))).findings


@pytest.mark.parametrize(
    ("interval_s", "rain_mm", "is_possible"),
    [(1800, 305, False), (1800, 90, True), (300, 80, False), (300, 25, True), (3600, 200, False), (86400, 305, True)],
)
def test_rain_limit_grows_with_the_interval(interval_s, rain_mm, is_possible):
    days = make_time_axis(4, interval_s)
    series = make_sensor("gauge", "rain"), rain_mm * (days == 2.0)
    result = assess_series(days, series)
    assert summarize_findings(result) == ([] if is_possible else [("gauge", "range")])
    assert result.readings.filter(quality="good")["value"].sum() == rain_mm * is_possible
    assert not assess_series(days, series, rules=[{"check": "range", "highest": 400}]).findings
