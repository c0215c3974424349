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

PROBE, AIR = make_sensor("probe", "soil_moisture"), make_sensor("air", "air_temperature")


@pytest.mark.parametrize(("interval_s", "sigma"), [(10, 0.03), (300, 0.03), (3600, 0.03), (3600, 0.005)])
def test_persistent_noise_is_one_finding_that_closes_on_recovery(interval_s, sigma):
    days = make_time_axis(30, interval_s)
    is_noisy = mask_days(days, 3, 25)
    result = assess_series(days, (PROBE, (make_soil_series(days) + make_noise(days, sigma, 1) * is_noisy).round(3)))
    assert summarize_findings(result) == [("probe", "noise")]
    [finding] = result.findings
    assert 3 < to_day(finding.opened) < 5 and 25 < to_day(finding.closed) < 28
    assert finding.evidence["scatter"] == pytest.approx(sigma, rel=0.5)
    assert get_flagged_mask(result, "probe")[is_noisy].mean() > 0.95


def test_noise_onset_is_rarely_reported_as_spike():
    days = make_time_axis(3, 300)
    probes = [make_sensor(f"probe{seed}", "soil_moisture") for seed in range(200)]
    series = [
        (probe, make_soil_series(days) + make_noise(days, 0.03, seed) * mask_days(days, 2))
        for seed, probe in enumerate(probes)
    ]
    checks = [check for _, check in summarize_findings(assess_series(days, *series))]
    assert checks.count("noise") == 200
    assert checks.count("spike") <= 10


def test_noisy_thermometer_is_detected():
    days = make_time_axis(6, 300)
    assert summarize_findings(
        assess_series(days, (AIR, make_air_series(days) + make_noise(days, 1.5, 1) * mask_days(days, 3)))
    ) == [("air", "noise")]


@pytest.mark.parametrize("interval_s", [60, 300, 3600])
@pytest.mark.parametrize("sigma", [0.001, 0.002, 0.005])
def test_constant_noise_level_opens_no_finding(interval_s, sigma):
    days = make_time_axis(60, interval_s)
    assert not summarize_findings(
        assess_series(days, (PROBE, (make_soil_series(days) + make_noise(days, sigma, 1)).round(3)))
    )


def test_quantization_noise_opens_no_finding():
    days = make_time_axis(30, 300)
    coarse_soil = (make_soil_series(days) + make_noise(days, 0.001, 1)).round(2)
    assert not summarize_findings(assess_series(days, (AIR, make_air_series(days).round()), (PROBE, coarse_soil)))


@pytest.mark.parametrize("pulse_h", [4, 6, 12])
def test_irrigation_pulses_open_no_finding(pulse_h):
    days = make_time_axis(20)
    pulses = 0.04 * np.exp(-(np.arange(len(days)) % pulse_h) / 3) * mask_days(days, 5)
    assert not summarize_findings(assess_series(days, (PROBE, (make_soil_series(days) + pulses).round(3))))


def test_minimum_reversal_is_configurable():
    days = make_time_axis(8)
    series = PROBE, make_soil_series(days) + make_noise(days, 0.005, 1) * mask_days(days, 3)
    assert not summarize_findings(assess_series(days, series, rules=[{"check": "noise", "least": 0.02}]))
