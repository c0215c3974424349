import numpy as np
import pytest
from series import make_air_series, make_noise, make_sensor, make_time_axis, mask_days, summarize_findings, to_day
from stations import assess_station

BATTERY = make_sensor("battery", "battery_voltage", feature="mast")
DAYS = make_time_axis(30)
DIURNAL = np.cos(2 * np.pi * (DAYS - 0.55))


def make_discharge(full_v, empty_v, days=DAYS):
    """Return a voltage that falls from day 20 to `empty_v` on day 28."""
    return (np.interp(days, [20, 28], [full_v, empty_v]) + make_noise(days, 0.005)).round(2)


@pytest.mark.parametrize("interval_s", [600, 6 * 3600])
@pytest.mark.parametrize(
    ("full_v", "empty_v"),
    [(1.5, 0.9), (3.0, 2.3), (3.0, 2.62), (3.6, 2.8), (4.1, 3.1), (6.3, 4.2), (12.7, 10.8), (25.4, 22)],
)
def test_discharge_is_found_before_the_node_dies_and_its_readings_stay_good(full_v, empty_v, interval_s):
    days = make_time_axis(28, interval_s)
    result = assess_station(days, {}, (BATTERY, make_discharge(full_v, empty_v, days)))
    [finding] = result.findings
    assert finding.check == "battery" and 20 < to_day(finding.opened) < 27.5
    assert set(result.readings["quality"]) == {"good"}


@pytest.mark.parametrize(
    "voltage",
    [
        12.5 + 1.6 * np.maximum(DIURNAL, 0) * (DAYS < 20),
        np.interp(DAYS, [10, 20, 22], [4.15, 3.65, 4.15]),
        2.95 + 0.08 * DIURNAL - 0.15 * mask_days(DAYS, 12, 16),
        np.where(DAYS % 1 == 0, 2.9, 3.6),
    ],
    ids=["lead-acid under cloud", "lithium-ion under cloud", "coin cell in a cold spell", "sag during a transmission"],
)
def test_healthy_battery_opens_no_finding(voltage):
    assert not assess_station(DAYS, {}, (BATTERY, voltage.round(2))).findings


def test_solar_battery_that_is_low_each_night_is_one_finding_that_closes_after_replacement():
    [finding] = assess_station(DAYS, {}, (BATTERY, 12.6 + 0.6 * DIURNAL - 0.9 * mask_days(DAYS, 10, 20))).findings
    assert 10 < to_day(finding.opened) < 10.3 and 21.5 < to_day(finding.closed) < 22.5


def test_limit_is_configurable():
    series = BATTERY, make_discharge(3.6, 3.4)
    assert not assess_station(DAYS, {}, series).findings
    assert assess_station(DAYS, {}, series, rules=[{"check": "battery", "low_v": 3.5}]).findings


@pytest.mark.parametrize(
    ("feature", "onset_day", "is_named"), [("mast", 26, True), ("shed", 26, False), ("mast", 12, False)]
)
def test_failing_battery_is_the_likely_cause_of_a_later_drift_on_its_feature(feature, onset_day, is_named):
    air, drift = make_air_series(DAYS), 2 * np.clip(DAYS - onset_day, 0, 4)
    probe = make_sensor("probe", "air_temperature", feature=feature), air + drift
    peers = [
        (make_sensor(f"peer{index}", "air_temperature", feature=feature), make_air_series(DAYS, index))
        for index in (1, 2)
    ]
    result = assess_station(DAYS, {"rain": 0 * DAYS}, (BATTERY, make_discharge(3.0, 2.3)), probe, *peers)
    assert sorted(sensor for sensor, _ in summarize_findings(result)) == ["battery", "probe"]
    [finding] = [finding for finding in result.findings if finding.sensor == "probe"]
    assert ("battery" in finding.message, "battery" in finding.evidence["likely_cause"]) == (is_named, is_named)
