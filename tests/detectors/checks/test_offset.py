from dataclasses import replace

import numpy as np
import pytest
from series import (
    START_S,
    assess_series,
    get_flagged_mask,
    make_air_series,
    make_noise,
    make_sensor,
    make_time_axis,
    mask_days,
    summarize_findings,
    to_day,
)

from headland.pipeline.formulas import compute_sun_elevation_sine

AIR = make_sensor("air", "air_temperature")
PYRANOMETER = make_sensor("sun", "solar_radiation", latitude=40, longitude=0)


def make_thermometers(days, *errors):
    """Return one (sensor, values) pair per error. Each also has a constant offset, as healthy sensors do."""
    return [
        (make_sensor(f"t{n}", "air_temperature"), make_air_series(days, n) + 0.7 * n + error)
        for n, error in enumerate(errors)
    ]


def make_radiation_series(days):
    return 950 * np.maximum(compute_sun_elevation_sine(START_S + days * 86400, 40, 0), 0)


def make_humidity_series(days):
    return (72 - 22 * np.cos(2 * np.pi * (days - 15 / 24)) + make_noise(days, 0.5)).round()


@pytest.mark.parametrize("interval_s", [300, 3600, 86400])
@pytest.mark.parametrize("sensor_count", [3, 5])
def test_peers_identify_biased_sensor_until_recovery(interval_s, sensor_count):
    days = make_time_axis(120, interval_s)
    is_biased = mask_days(days, 10, 100)
    result = assess_series(days, *make_thermometers(days, 0, -2.5 * is_biased, *[0] * (sensor_count - 2)))
    assert summarize_findings(result) == [("t1", "bias")]
    [finding] = result.findings
    assert finding.evidence["offset"] == pytest.approx(-2.5, abs=0.4)
    assert 10 < to_day(finding.opened) < 15 and 100 <= to_day(finding.closed) < 102
    assert get_flagged_mask(result, "t1")[is_biased].all() and not get_flagged_mask(result, "t0").any()


@pytest.mark.parametrize("per_day", [0.05, 0.2, 1.0])
def test_peers_identify_drifting_sensor(per_day):
    days = make_time_axis(30 + 5 / per_day)
    result = assess_series(days, *make_thermometers(days, 0, 0, per_day * np.maximum(days - 30, 0)))
    assert summarize_findings(result) == [("t2", "drift")]
    assert result.findings[0].closed is None


def test_diverging_pair_is_reported_as_disagreement_and_not_flagged():
    days = make_time_axis(20)
    result = assess_series(days, *make_thermometers(days, 0, 3 * mask_days(days, 10)))
    pairs = [(finding.sensor, finding.evidence["disagrees_with"]) for finding in result.findings]
    assert pairs == [("t0", "t1"), ("t1", "t0")]
    assert not get_flagged_mask(result, "t0").any() and not get_flagged_mask(result, "t1").any()


def make_station_thermometers(days, *errors):
    return [(replace(sensor, feature=sensor.name), values) for sensor, values in make_thermometers(days, *errors)]


@pytest.mark.parametrize("station_count", [2, 4])
def test_cold_air_pool_at_one_station_is_not_a_fault(station_count):
    days = make_time_axis(16)
    pool_c = -5 * np.maximum(1 - abs(days - 6.2) / 1.5, 0)
    stations = make_station_thermometers(days, pool_c, *[0] * (station_count - 1))
    assert summarize_findings(assess_series(days, *stations)) == []


@pytest.mark.parametrize(("station_count", "expected"), [(2, ["t0", "t1"]), (4, ["t0"])])
def test_lasting_offset_at_one_station_is_a_bias(station_count, expected):
    days = make_time_axis(30)
    stations = make_station_thermometers(days, -2.5 * mask_days(days, 15), *[0] * (station_count - 1))
    result = assess_series(days, *stations)
    assert summarize_findings(result) == [(name, "bias") for name in expected]
    assert 19 < to_day(result.findings[0].opened) < 21
    assert result.findings[0].evidence["offset"] == pytest.approx(-2.5, abs=0.3)


@pytest.mark.parametrize(("bed", "expected"), [("mulched", []), ("bare", [("lagging", "drift")])])
def test_soil_in_another_bed_has_a_wider_tolerance(bed, expected):
    days = make_time_axis(90)
    season = 25 - days / 15 + make_noise(days, 0.03)
    bare = [(make_sensor(name, "soil_temperature", feature="bare"), season) for name in "ab"]
    lagging = make_sensor("lagging", "soil_temperature", feature=bed), season + np.clip((days - 50) / 8, 0, 3.5)
    assert summarize_findings(assess_series(days, *bare, lagging)) == expected


def test_nightly_frost_hollow_opens_no_finding():
    days = make_time_axis(30)
    assert not summarize_findings(
        assess_series(days, *make_thermometers(days, 0, 0, -4 * (mask_days(days, 15, 22) & (days % 1 < 0.4))))
    )


def test_dirty_pyranometer_has_a_relative_bias():
    days = make_time_axis(20)
    gains = 1, 1.03, 1 - 0.3 * mask_days(days, 10)
    result = assess_series(
        days,
        *[
            (make_sensor(f"s{n}", "solar_radiation"), make_radiation_series(days) * gain)
            for n, gain in enumerate(gains)
        ],
    )
    assert summarize_findings(result) == [("s2", "bias")]
    assert result.findings[0].evidence["share"] == pytest.approx(-0.3, abs=0.04)


@pytest.mark.parametrize("interval_s", [300, 3600])
def test_persistent_impossible_step_is_flagged_from_first_reading(interval_s):
    days = make_time_axis(30, interval_s)
    is_faulty = mask_days(days, 5, 25)
    result = assess_series(days, (AIR, make_air_series(days) - 25 * is_faulty))
    assert summarize_findings(result) == [("air", "bias")]
    assert to_day(result.findings[0].closed) == 25
    assert (
        get_flagged_mask(result, "air")[is_faulty].all()
        and not get_flagged_mask(result, "air")[mask_days(days, 25.2)].any()
    )


@pytest.mark.parametrize("glitch_index", [0, 58])
def test_recovery_from_initial_glitch_is_not_a_step(glitch_index):
    days = make_time_axis(6)
    values = make_air_series(days)
    values[48:58], values[glitch_index] = np.nan, -20
    assert ("air", "bias") not in summarize_findings(assess_series(days, (AIR, values)))


def test_jump_to_constant_value_is_reported_only_as_stuck():
    days = make_time_axis(10)
    result = assess_series(days, (AIR, np.where(mask_days(days, 5, 8), -46, make_air_series(days))))
    assert summarize_findings(result) == [("air", "stuck")]
    assert (
        get_flagged_mask(result, "air")[mask_days(days, 5, 8)].all()
        and not get_flagged_mask(result, "air")[mask_days(days, 8.2)].any()
    )


def make_physics_cases(days, is_faulty):
    """Map each case to its sensor, its values with a fault where `is_faulty`, and a substring of the message."""
    rh = make_sensor("rh", "relative_humidity")
    warming = 22 * np.clip(np.convolve(is_faulty, np.ones(12) / 12, "same"), 0, 1)
    return {
        "dew": (
            make_sensor("dew", "dew_point"),
            make_air_series(days, 1) - 1 + 5 * is_faulty,
            "above the air temperature",
        ),
        "wet": (rh, np.where(is_faulty, 100, make_humidity_series(days)), "saturated"),
        "dry": (rh, make_humidity_series(days) - 25 * is_faulty, "in rain"),
        "night": (PYRANOMETER, make_radiation_series(days) + (60 + make_noise(days, 1)) * is_faulty, "at night"),
        "bright": (PYRANOMETER, make_radiation_series(days) * (1 + 0.9 * is_faulty), "clear sky"),
        "soil": (
            make_sensor("soil", "soil_temperature", depth_m=0.1),
            make_air_series(days, 1) + warming,
            "above the air",
        ),
    }


@pytest.mark.parametrize("case", ["dew", "wet", "dry", "night", "bright", "soil"])
def test_physics_rules_detect_a_fault_without_peers(case):
    days = make_time_axis(40)
    station = (AIR, make_air_series(days)), (make_sensor("gauge", "rain"), 1.0 * (days % 1 < 0.2))
    assert not summarize_findings(assess_series(days, make_physics_cases(days, days < 0)[case][:2], *station))
    sensor, values, expected_text = make_physics_cases(days, mask_days(days, 5, 25))[case]
    result = assess_series(days, (sensor, values), *station)
    assert summarize_findings(result) == [(sensor.name, "bias")]
    assert expected_text in result.findings[0].message
    assert 25 < to_day(result.findings[0].closed) < 33


def test_tolerance_is_configurable_and_disabled_check_flags_nothing():
    days = make_time_axis(20)
    series = make_thermometers(days, 0, 0, 2.5 * mask_days(days, 10))
    assert not summarize_findings(assess_series(days, *series, rules=[{"check": "bias", "tolerance": 3}]))
    assert not get_flagged_mask(assess_series(days, *series, rules=[{"check": "bias", "enabled": False}]), "t2").any()


@pytest.mark.parametrize("turn_deg", [0, 60, -60, 180])
def test_turned_vane_is_found_by_its_circular_difference_from_peers(turn_deg):
    days = make_time_axis(12)
    vanes = [(350 + 30 * np.sin(3 * days) + make_noise(days, 5, seed)).round() for seed in range(3)]
    vanes[0] += turn_deg * mask_days(days, 8)
    series = [(make_sensor(f"vane{index}", "wind_direction"), vane % 360) for index, vane in enumerate(vanes)]
    findings = assess_series(days, *series).findings
    assert [finding.sensor for finding in findings] == ["vane0"] * bool(turn_deg)
    assert all(abs((finding.evidence["offset"] - turn_deg + 180) % 360 - 180) < 20 for finding in findings)


def test_scattered_false_tips_in_dry_air_do_not_implicate_the_hygrometer():
    days = make_time_axis(20)
    gauge = make_sensor("gauge", "rain"), 1.0 * (np.random.default_rng(0).random(len(days)) < 0.25)
    hygrometer = make_sensor("rh", "relative_humidity"), make_humidity_series(days) - 30
    assert not summarize_findings(assess_series(days, (AIR, make_air_series(days)), gauge, hygrometer))
