"""The tests of `stuck` that use a station's other sensors, or the jump into a run."""

import numpy as np
import pytest
from series import get_flagged_mask, make_noise, make_sensor, make_time_axis, mask_days, summarize_findings, to_day
from stations import assess_station, hold_values, make_station_series


def hold_station(days, is_frozen, names, frozen_names=None):
    series = make_station_series(days, names)
    return series | {name: hold_values(series[name], is_frozen) for name in frozen_names or names}


@pytest.mark.parametrize("interval_s", [60, 600, 3600])
@pytest.mark.parametrize("onset_day", [5, 5.5])
@pytest.mark.parametrize("names", [("air", "rh", "wind"), ("air", "rh", "wind", "vane", "solar", "pressure", "rain")])
def test_stale_console_is_flagged_within_two_hours_and_clears(interval_s, onset_day, names):
    days = make_time_axis(7, interval_s)
    is_frozen = mask_days(days, onset_day, onset_day + 0.75)
    result = assess_station(days, hold_station(days, is_frozen, names))
    assert sorted(summarize_findings(result)) == sorted((name, "stuck") for name in names if name != "rain")
    for finding in result.findings:
        assert onset_day < to_day(finding.opened) <= onset_day + 2.001 / 24
        assert onset_day + 0.75 <= to_day(finding.closed) < onset_day + 0.85
        assert "console" in finding.evidence["likely_cause"]
    assert get_flagged_mask(result, "air")[is_frozen].all()
    assert (
        "rain" not in names or get_flagged_mask(result, "rain")[mask_days(days, onset_day + 0.1, onset_day + 0.7)].all()
    )


def test_finer_resolution_makes_two_frozen_channels_enough():
    days = make_time_axis(6)
    series = {
        name: (values + make_noise(days, 0.3)).round(2)
        for name, values in make_station_series(days, ("air", "rh")).items()
    }
    findings = assess_station(days, {name: hold_values(values, days >= 5) for name, values in series.items()}).findings
    assert [to_day(finding.opened) for finding in findings] == pytest.approx([5 + 2 / 24] * 2)


def test_live_hygrometer_shows_that_a_steady_afternoon_is_not_stale():
    days = make_time_axis(7)
    series = hold_station(days, mask_days(days, 5.6, 5.77), ("air", "rh", "wind", "vane"), ("air", "wind", "vane"))
    series["rh"] += 3 * (np.arange(len(days)) % 2)
    assert not assess_station(days, series).findings


def test_three_frozen_channels_are_stale_beside_live_ones():
    days = make_time_axis(7, 1800)
    series = hold_station(days, mask_days(days, 5.5), ("air", "rh", "wind", "vane", "solar"), ("air", "rh", "solar"))
    findings = assess_station(days, series).findings
    assert {finding.sensor for finding in findings if to_day(finding.opened) < 5.6} == {"air", "rh", "solar"}
    assert not {finding.sensor for finding in findings} & {"wind", "vane"}


def test_stuck_vane_implicates_no_channel_that_is_constant_by_chance():
    days = make_time_axis(7)
    series = make_station_series(days)
    series["vane"] = hold_values(series["vane"], mask_days(days, 5))
    series |= {name: hold_values(series[name], mask_days(days, 5.1, 5.22)) for name in ("air", "rh")}
    assert summarize_findings(assess_station(days, series)) == [("vane", "stuck")]


def test_source_that_updates_every_three_hours_is_not_stale():
    days = make_time_axis(10)
    series = {name: values[::3].repeat(3) for name, values in make_station_series(days).items()}
    assert not [finding for finding in assess_station(days, series).findings if finding.check == "stuck"]


def test_shortest_run_also_delays_a_stale_console():
    days = make_time_axis(7)
    series = hold_station(days, mask_days(days, 5, 5.4), ("air", "rh", "wind"))
    assert not assess_station(days, series, rules=[{"check": "stuck", "shortest_h": 12}]).findings


@pytest.mark.parametrize(("humidity_pct", "expected"), [(60, [("air", "stuck")]), (97, [])])
def test_air_may_stay_at_freezing_only_while_humid(humidity_pct, expected):
    days = make_time_axis(6)
    series, is_freezing = make_station_series(days, ("air", "rh")), mask_days(days, 5, 5.5)
    series["air"] = np.where(is_freezing, 0, series["air"] - 5)
    series["rh"] = np.where(is_freezing, humidity_pct + np.arange(len(days)) % 3, series["rh"])
    assert summarize_findings(assess_station(days, series)) == expected


@pytest.mark.parametrize("interval_s", [300, 3600])
def test_iced_anemometer_is_flagged_after_36_hours_alone_and_4_beside_a_peer(interval_s):
    days = make_time_axis(10, interval_s)
    wind = make_station_series(days)["wind"]
    iced, peer = {"wind": wind * ~mask_days(days, 5.4, 8)}, (make_sensor("peer", "wind_speed"), wind + 2)
    [alone], [beside_peer] = assess_station(days, iced).findings, assess_station(days, iced, peer).findings
    assert (alone.check, beside_peer.check, beside_peer.sensor) == ("stuck", "stuck", "wind")
    assert to_day(alone.opened) == pytest.approx(5.4 + 36 / 24, abs=0.05)
    assert to_day(beside_peer.opened) == pytest.approx(5.4 + 4 / 24, abs=0.05)
    assert "cups" in alone.evidence["action"]


def test_two_anemometers_that_are_both_calm_are_not_flagged():
    days = make_time_axis(9)
    wind = make_station_series(days)["wind"] * ~mask_days(days, 5, 8)
    assert not assess_station(days, {"wind": wind}, (make_sensor("peer", "wind_speed"), wind)).findings


def test_sheltered_anemometer_that_stops_each_night_beside_a_peer_is_flagged_at_most_once():
    days = make_time_axis(20)
    wind = make_station_series(days)["wind"]
    sheltered = {"wind": wind * (np.abs(days % 1 - 0.5) < 0.25)}
    findings = assess_station(days, sheltered, (make_sensor("peer", "wind_speed"), wind + 2)).findings
    assert sum(finding.check == "stuck" for finding in findings) <= 1


@pytest.mark.parametrize(
    ("names", "step_deg", "within_h"), [(("wind", "vane"), 1, 7), (("wind", "vane"), 22.5, 48), (("vane",), 1, 25)]
)
def test_stuck_vane_is_flagged(names, step_deg, within_h):
    days = make_time_axis(12, 1800)
    series = make_station_series(days, names)
    series["vane"] = np.where(days < 8, (series["vane"] / step_deg).round() * step_deg, 157.5)
    [finding] = assess_station(days, series).findings
    assert (finding.sensor, finding.check) == ("vane", "stuck")
    assert 8 < to_day(finding.opened) <= 8 + within_h / 24


def test_daily_compass_point_may_repeat_for_a_week():
    days = make_time_axis(40, 86400)
    series = make_station_series(days, ("wind", "vane"))
    series["vane"] = np.where(mask_days(days, 20, 27), 270, days % 16 * 22.5)
    assert not assess_station(days, series).findings


@pytest.mark.parametrize("error_c", [-30.0, 45.0])
def test_jump_to_a_constant_value_is_flagged_at_the_third_reading(error_c):
    days = make_time_axis(4, 1800)
    is_pinned = mask_days(days, 3, 3.1)
    result = assess_station(days, {"air": np.where(is_pinned, error_c, make_station_series(days)["air"])})
    [finding] = [finding for finding in result.findings if finding.check == "stuck"]
    assert to_day(finding.opened) == pytest.approx(3 + 1 / 24)
    assert (result.readings["quality"].to_numpy()[is_pinned] == "bad").all()


TENSION, GAUGE = make_sensor("tension", "soil_tension", depth_m=0.2), make_sensor("gauge", "rain")


def make_tension_series(days, period_days=9, kpa_per_day=9):
    return np.minimum(5 + kpa_per_day * (days % period_days) + make_noise(days, 0.3), 200).round()


def test_open_circuit_pins_a_tension_sensor():
    days = make_time_axis(20)
    [finding] = assess_station(days, {}, (TENSION, np.where(days < 13, make_tension_series(days), 200))).findings
    assert (finding.check, to_day(finding.opened)) == ("stuck", pytest.approx(13 + 2 / 24))


def test_tension_may_fall_at_once_and_rest_at_either_end_of_its_scale():
    days = make_time_axis(100)
    tension = np.where(days < 70, make_tension_series(days, 100), 0)
    assert not assess_station(days, {}, (TENSION, tension), (GAUGE, 8.0 * mask_days(days, 69.5, 70))).findings


def test_tension_off_its_scale_through_heavy_rain_is_flagged():
    days = make_time_axis(45)
    series = (TENSION, make_tension_series(days, 100)), (GAUGE, 8.0 * mask_days(days, 40, 40.5))
    [finding] = assess_station(days, {}, *series).findings
    assert (finding.check, to_day(finding.opened)) == ("stuck", pytest.approx(42.2, abs=0.1))


@pytest.mark.parametrize(("feature", "expected"), [("mast", [("leaf", "stuck")]), ("tunnel", [])])
def test_leaf_sensor_beside_the_gauge_must_wet_in_rain(feature, expected):
    days = make_time_axis(12)
    leaf = make_sensor("leaf", "leaf_wetness", feature=feature), 100.0 * (days % 1 < 0.2) * (days < 4)
    assert summarize_findings(assess_station(days, {"rain": 2.0 * mask_days(days, 10, 10.3)}, leaf)) == expected
