"""Spikes, noise and stuck values in pressure, surface temperature, soil tension and conductivity."""

import numpy as np
import pytest
from series import assess_series, make_noise, make_sensor, make_time_axis, mask_days, summarize_findings
from stations import hold_values

DAYS = make_time_axis(40, 1800)
# A healthy series, and the size of a spike in it.
SERIES = {
    "air_pressure": ((1005 + 6 * np.sin(DAYS) + 0.6 * np.cos(4 * np.pi * DAYS)).round(1), 12),
    "surface_temperature": ((18 + 14 * np.cos(2 * np.pi * DAYS) + make_noise(DAYS, 0.5)).round(1), 35),
    "soil_tension": ((8 + 8 * (DAYS % 9) + make_noise(DAYS, 0.3)).round(), 90),
    "soil_conductivity": ((0.4 + 0.5 * np.exp(-(DAYS % 9) / 4) + make_noise(DAYS, 0.002)).round(3), 3),
}


@pytest.mark.parametrize("quantity", SERIES)
@pytest.mark.parametrize("check", [None, "spike", "noise", "stuck"])
def test_each_fault_opens_its_check_and_a_healthy_series_opens_none(quantity, check):
    healthy, size = SERIES[quantity]
    values = {
        None: healthy,
        "spike": healthy + size * (DAYS == 15),
        "noise": healthy
        + make_noise(DAYS, size / 20 if quantity == "soil_conductivity" else size / 4, 1) * mask_days(DAYS, 15, 17),
        "stuck": hold_values(healthy, mask_days(DAYS, 15)),
    }[check]
    findings = summarize_findings(assess_series(DAYS, (make_sensor("probe", quantity), values)))
    assert findings == [("probe", check)] * bool(check)


def test_scatter_of_a_ceramic_sensor_in_dry_soil_is_proportional_to_its_reading():
    tension = 10 * np.exp(DAYS / 6) * (1 + make_noise(DAYS, 0.02))
    assert not assess_series(DAYS, (make_sensor("probe", "soil_tension"), tension.round(1))).findings
