import numpy as np
import pytest
from series import assess_series, make_sensor, make_time_axis, select_detectors, to_day

METER, GAUGE = make_sensor("meter", "irrigation", feature="bed"), make_sensor("gauge", "rain")
PROBE = make_sensor("probe", "soil_moisture", feature="bed", depth_m=0.15)
DAYS = make_time_axis(45)
DOSES_MM = 15.0 * (np.arange(len(DAYS)) % 72 == 5)  # every third day


def make_moisture(delivered_mm):
    """Return soil that dries by 0.013 a day, the same as a dose in three days."""
    return (0.38 + np.cumsum(delivered_mm) * 0.04 / 15 - DAYS * 0.04 / 3).round(3)


def find_findings(*series):
    return assess_series(DAYS, *series, detectors=select_detectors("irrigation")).findings


@pytest.mark.parametrize("is_event_driven", [False, True])
@pytest.mark.parametrize("quantity", ["soil_moisture", "soil_tension"])
def test_second_missed_dose_opens_a_finding_that_closes_when_water_arrives(quantity, is_event_driven):
    moisture = make_moisture(DOSES_MM * ((DAYS < 21) | (DAYS > 33)))
    values = moisture if quantity == "soil_moisture" else (20 * (0.42 / moisture) ** 4).round()
    logged_mm = np.where(DOSES_MM > 0, DOSES_MM, np.nan) if is_event_driven else DOSES_MM
    [finding] = find_findings((METER, logged_mm), (make_sensor("probe", quantity, feature="bed"), values))
    assert (finding.sensor, int(to_day(finding.opened)), int(to_day(finding.closed))) == ("meter", 25, 34)
    assert (finding.evidence["logged_mm"], finding.evidence["probe"]) == (30, "probe")


def test_rain_on_the_day_of_a_dose_does_not_close_the_finding():
    rain_mm = DOSES_MM * (DAYS // 3 == 10)
    moisture = make_moisture(DOSES_MM * (DAYS < 21) + rain_mm)
    [finding] = find_findings((METER, DOSES_MM), (PROBE, moisture), (GAUGE, rain_mm))
    assert finding.closed is None


@pytest.mark.parametrize(
    ("logged_mm", "probe", "moisture"),
    [
        (DOSES_MM, PROBE, make_moisture(DOSES_MM)),
        (np.roll(DOSES_MM, 8), PROBE, make_moisture(DOSES_MM)),
        (DOSES_MM, PROBE, np.where(DAYS < 20, make_moisture(DOSES_MM), 0.45)),
        (DOSES_MM / 5, PROBE, 0.35 - DAYS / 300),
        (DOSES_MM, make_sensor("probe", "soil_moisture", feature="bed", depth_m=0.6), 0.35 - DAYS / 300),
        (DOSES_MM, make_sensor("probe", "soil_moisture", feature="paddock"), 0.35 - DAYS / 300),
    ],
    ids=["delivered", "logged at its end", "saturated soil", "light doses", "deep probe", "another feature"],
)
def test_no_finding(logged_mm, probe, moisture):
    assert not find_findings((METER, logged_mm), (probe, moisture))
