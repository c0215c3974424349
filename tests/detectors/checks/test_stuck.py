import numpy as np
import pytest
from series import (
    assess_series,
    get_flagged_mask,
    make_air_series,
    make_noise,
    make_sensor,
    make_soil_series,
    make_time_axis,
    mask_days,
    summarize_findings,
    to_day,
)
from stations import hold_values

PROBE, AIR = make_sensor("probe", "soil_moisture", depth_m=0.1), make_sensor("air", "air_temperature")
DEEP, GAUGE = make_sensor("deep", "soil_moisture", depth_m=0.4), make_sensor("gauge", "rain")


@pytest.mark.parametrize(
    ("sensor", "make_series", "interval_s", "within_days"),
    [
        (PROBE, make_soil_series, 300, 2.1),
        (PROBE, make_soil_series, 3600, 2.1),
        (PROBE, make_soil_series, 86400, 7),
        (AIR, make_air_series, 60, 0.4),
        (AIR, make_air_series, 3600, 0.6),
    ],
)
def test_constant_value_is_one_finding_that_closes_on_recovery(sensor, make_series, interval_s, within_days):
    days = make_time_axis(40, interval_s)
    is_stuck = mask_days(days, 12, 35)
    result = assess_series(days, (sensor, hold_values(make_series(days), is_stuck)))
    assert summarize_findings(result) == [(sensor.name, "stuck")]
    [finding] = result.findings
    assert 12 < to_day(finding.opened) <= 12 + within_days
    assert to_day(finding.closed) == 35
    assert get_flagged_mask(result, sensor.name)[is_stuck].all()


def make_slow_soil_series(days):
    """Return soil moisture that falls by 0.001 every three days, and is constant from day 30."""
    return np.where(days < 1, 0.2, 0.35 - np.minimum(days, 30) / 3000).round(3)


def test_deep_probe_may_be_constant_for_weeks_but_not_through_rain():
    days = make_time_axis(55)
    assert not summarize_findings(assess_series(days, (DEEP, make_slow_soil_series(days)), (GAUGE, 0 * days)))
    result = assess_series(days, (DEEP, make_slow_soil_series(days)), (GAUGE, 5.0 * mask_days(days, 45, 45.4)))
    assert summarize_findings(result) == [("deep", "stuck")]
    assert "mm of rain" in result.findings[0].message


def test_subsoil_probe_may_be_constant_through_rain():
    days = make_time_axis(55)
    subsoil, rain = make_sensor("subsoil", "soil_moisture", depth_m=1.6), 5.0 * mask_days(days, 45, 45.4)
    assert not summarize_findings(assess_series(days, (subsoil, make_slow_soil_series(days)), (GAUGE, rain)))


@pytest.mark.parametrize(("changing_count", "expected"), [(1, []), (2, [("deep", "stuck")])])
def test_peer_evidence_requires_both_peers(changing_count, expected):
    days = make_time_axis(36)
    wetting = 0.05 * mask_days(days, 33)
    peers = [
        (
            make_sensor(f"peer{n}", "soil_moisture", depth_m=0.4),
            make_slow_soil_series(days) + wetting * (n < changing_count),
        )
        for n in (0, 1)
    ]
    assert summarize_findings(assess_series(days, (DEEP, make_slow_soil_series(days)), *peers)) == expected


@pytest.mark.parametrize(("delay_days", "expected"), [(0.25, []), (9, [("deep", "stuck")])])
def test_wetting_front_may_reach_dry_deep_probe_hours_after_peers(delay_days, expected):
    days = make_time_axis(36)
    dried = (0.2 - 0.001 * np.minimum(days, 24)).round(3)
    peers = [
        (make_sensor(f"peer{n}", "soil_moisture", depth_m=0.4), dried + 0.05 * mask_days(days, 33)) for n in (0, 1)
    ]
    deep, storm = dried + 0.05 * mask_days(days, 33 + delay_days), 10.0 * mask_days(days, 32.9, 33.05)
    assert summarize_findings(assess_series(days, (DEEP, deep), (GAUGE, storm), *peers)) == expected


@pytest.mark.parametrize(
    ("quantity", "plateau", "duration_days"),
    [
        ("relative_humidity", 100, 8),
        ("wind_speed", 0, 1.4),
        ("solar_radiation", 0, 2),
        ("air_temperature", 0, 1),
        ("soil_temperature", -0.1, 60),
        ("battery_voltage", 3.6, 60),
        ("rain", 0, 60),
    ],
)
def test_natural_plateau_opens_no_finding(quantity, plateau, duration_days):
    days = make_time_axis(5 + duration_days)
    variation = np.abs(make_air_series(days) - 12) / 2
    varying = plateau - variation if quantity == "relative_humidity" else plateau + variation
    values = np.where(days < 5, varying, plateau)
    assert not summarize_findings(assess_series(days, (make_sensor("plateau", quantity), values)))


def test_pyranometer_sampled_only_at_night_opens_no_finding():
    days = make_time_axis(60, 86400)
    assert not summarize_findings(assess_series(days, (make_sensor("sun", "solar_radiation"), 0 * days)))


def test_seized_anemometer_is_detected():
    days = make_time_axis(12)
    wind = np.abs(3 + make_noise(days, 1)).round(1) * (days < 5)
    assert summarize_findings(assess_series(days, (make_sensor("wind", "wind_speed"), wind))) == [("wind", "stuck")]


@pytest.mark.parametrize(("regulated", "expected"), [(True, []), (False, [("tank", "stuck")])])
def test_regulated_level_may_be_constant(regulated, expected):
    days = make_time_axis(12, 300)
    level = hold_values((1 + make_noise(days, 0.003)).round(3), mask_days(days, 4))
    tank = make_sensor("tank", "water_level", regulated=regulated)
    assert summarize_findings(assess_series(days, (tank, level))) == expected


def test_data_gap_does_not_extend_a_run():
    days = make_time_axis(20)
    values = hold_values(make_air_series(days), mask_days(days, 5, 15.1))
    assert not summarize_findings(assess_series(days, (AIR, np.where(mask_days(days, 5.05, 15), np.nan, values))))


def test_minimum_and_maximum_run_are_configurable():
    days = make_time_axis(45)
    min_rule, max_rule = {"check": "stuck", "shortest_h": 48}, {"check": "stuck", "longest_h": 240}
    assert not summarize_findings(
        assess_series(days, (AIR, hold_values(make_air_series(days), mask_days(days, 5, 6.5))), rules=[min_rule])
    )
    assert summarize_findings(assess_series(days, (DEEP, make_slow_soil_series(days)), rules=[max_rule])) == [
        ("deep", "stuck")
    ]


@pytest.mark.parametrize(("rain_mm", "opened_day"), [(20, 5), (0, 14)])
def test_probe_that_never_changes_is_stuck_after_a_storm_or_two_weeks(rain_mm, opened_day):
    days = make_time_axis(20, 3600)
    rain = np.where(np.isclose(days, 4), rain_mm, 0.0)
    probe = make_sensor("probe", "soil_moisture", depth_m=0.15)
    result = assess_series(days, (probe, np.full_like(days, 0.052)), (GAUGE, rain))
    assert summarize_findings(result) == [("probe", "stuck")]
    assert to_day(result.findings[0].opened) == pytest.approx(opened_day, abs=0.1)
    assert get_flagged_mask(result, "probe").all()
