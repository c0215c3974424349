import numpy as np
import pytest
from series import get_flagged_mask, make_air_series, make_time_axis, mask_days, summarize_findings, to_day
from stations import assess_station


@pytest.mark.parametrize("interval_s", [300, 3600])
@pytest.mark.parametrize("floor_c", [0.0, 3.2])
def test_floor_is_one_finding_that_flags_only_readings_at_it_until_a_lower_one(floor_c, interval_s):
    days = make_time_axis(12, interval_s)
    true_c = (floor_c + 4 + 6 * np.cos(2 * np.pi * (days - 15 / 24)) + 6 * (1 - np.minimum(days, 3) / 3)).round(1)
    air = np.where(days < 10, np.maximum(true_c, floor_c), true_c)
    result = assess_station(days, {"air": air})
    *earlier, finding = result.findings
    assert len(earlier) <= 1  # the first night may be `stuck`
    assert (finding.check, finding.evidence["value"]) == ("floor", floor_c)
    assert to_day(finding.opened) < 4.3 and 10 <= to_day(finding.closed) < 10.1
    is_known = mask_days(days, 4.5, 10)
    assert (get_flagged_mask(result, "air") == (air == floor_c))[is_known].all()


def test_two_thaws_at_zero_with_a_frost_between_them_are_no_floor():
    days = make_time_axis(9)
    air = np.where(mask_days(days, 3, 3.3) | mask_days(days, 6, 6.3), 0, make_air_series(days) - 5)
    assert air[mask_days(days, 3.3, 6)].min() < 0
    assert summarize_findings(assess_station(days, {"air": air})) == []


def test_whole_degree_minima_may_repeat_every_night():
    days = make_time_axis(30)
    assert not assess_station(days, {"air": (27 + 3 * np.cos(2 * np.pi * (days - 0.6))).round()}).findings
