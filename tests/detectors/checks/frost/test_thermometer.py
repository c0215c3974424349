"""Frost findings when thermometers are faulty, silent, redundant or regulated."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from farms import assess_in_process
from frost_series import (
    DAWN_H,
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

from headland.detectors.api import Check, Detector, grade
from headland.detectors.checks.frost import DETECTOR
from headland.detectors.engine import Engine
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.model.records import LIVE, Quality


@pytest.mark.parametrize(("glitch_c", "duration_h"), [(-46, 0.1), (-46.85, 30), (-40, 3), (0, 0.4), (-127, 0.1)])
@pytest.mark.parametrize("first_h", [0, 100])
def test_glitch_raises_no_frost_alarm(glitch_c, duration_h, first_h):
    first_h += 1 if glitch_c == 0 else 0  # a first reading of 0 °C is indistinguishable from frost
    air = np.where(mask_hours(make_hours(), first_h, first_h + duration_h), glitch_c, make_air(make_hours(), 10, 10))
    result = assess_frost(make_hours(), air=air)
    assert not get_findings(result, "frost") + get_findings(result, "frost_watch")
    assert len(get_findings(result, "frost_unknown")) == (duration_h > 1 and (first_h > 0 or duration_h > 3))


def test_sharp_front_is_accepted_at_second_reading():
    air = np.where(make_hours() < 100, make_air(make_hours(), 10, 10), -1 - (make_hours() - 100) / 10)
    (warning,) = get_findings(assess_frost(make_hours(), air=air), "frost")
    assert to_hour(warning.opened) == pytest.approx(100 + 1 / 6)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "silent"), (85.0, "faulty")])
def test_silent_or_faulty_thermometer_opens_frost_unknown(value, cause):
    result = assess_frost(
        make_hours(), air=np.where(mask_hours(make_hours(), 60, 90), value, make_air(make_hours(), 9, 9)), battery=3.6
    )
    (unknown,) = get_findings(result, "frost_unknown")
    assert 60.5 < to_hour(unknown.opened) < 61.5
    assert (to_hour(unknown.closed), unknown.evidence["cause"]) == (90, cause)
    assert not any(60 <= to_hour(time) < 90 for time in result.frost["time"])


@pytest.mark.parametrize(("interval_s", "timeout_h"), [(900, 2), (3600, 6)])
def test_lossy_link_at_most_doubles_timeout(interval_s, timeout_h):
    times_h = make_hours(interval_s, 120)
    is_lost = (np.random.default_rng(1).random(len(times_h)) < 0.2) | (times_h > 2800)
    is_lost[times_h == 2800] = False
    (unknown,) = assess_frost(times_h, air=np.where(is_lost, np.nan, make_air(times_h, 18, 18)), battery=3.6).findings
    assert 2800 < to_hour(unknown.opened) <= 2800 + timeout_h + 2 * interval_s / 3600


def test_outage_does_not_extend_timeout():
    air = np.where(mask_hours(make_hours(), 30, 40) | (make_hours() >= 60), np.nan, make_air(make_hours(), 9, 9))
    _, second = get_findings(assess_frost(make_hours(), air=air, battery=3.6), "frost_unknown")
    assert to_hour(second.opened) < 61.5


def test_thermometer_that_never_reports_opens_frost_unknown():
    (unknown,) = assess_frost(make_hours(), air=np.nan, battery=3.6).findings
    assert (unknown.check, unknown.closed) == ("frost_unknown", None)


def test_idle_farm_opens_frost_unknown_but_recorded_gap_does_not():
    times_h = make_hours()[~mask_hours(make_hours(), 60, 90)]
    assert assess_frost(times_h, air=make_air(times_h, 9, 9)).findings == []
    catalog, observations = make_stream(make_hours(days=2), air=make_air(make_hours(days=2), 9, 9))
    engine = Engine([DETECTOR])
    engine.apply(catalog)
    engine.assess(observations)
    (unknown,) = engine.advance_clock([(LIVE, "farm")], (START + timedelta(hours=50)).timestamp()).findings
    assert unknown.check == "frost_unknown"


def test_warning_stays_open_until_morning_after_thermometer_fails():
    result = assess_frost(
        make_hours(days=10),
        air=np.where(make_hours(days=10) < DAWN_H - 6, make_air(make_hours(days=10)), np.nan),
        battery=3.6,
    )
    (warning,) = get_findings(result, "frost")
    assert DAWN_H < to_hour(warning.closed) < DAWN_H + 12
    assert get_findings(result, "frost_unknown")[0].closed is None


def test_second_thermometer_provides_failover():
    result = assess_frost(
        make_hours(), air=np.where(make_hours() < 60, make_air(make_hours()), np.nan), spare=make_air(make_hours())
    )
    assert [finding.sensor for finding in get_findings(result, "frost")] == ["spare"]
    assert not get_findings(result, "frost_unknown")


@pytest.mark.parametrize(("features", "warning_count"), [({}, 1), ({"spare": "hollow"}, 2)])
def test_feature_gets_one_warning_per_night(features, warning_count):
    result = assess_frost(
        make_hours(), features=features, air=make_air(make_hours()), spare=make_air(make_hours()) - 0.7
    )
    assert len(get_findings(result, "frost")) == warning_count


class SuspectGrader(Detector):
    """Grades every reading of the farm's first sensor as suspect."""

    name, order, checks, quantities = "suspect_grader", 50, (Check("bias"),), frozenset({Quantity.AIR_TEMPERATURE})

    @staticmethod
    def scan(batch):
        for row in np.flatnonzero(batch.slots == 0):
            grade(batch, row, Quality.SUSPECT)


def test_suspect_thermometer_warns_only_without_good_peer():
    alone = assess_in_process(make_stream(make_hours(), air=make_air(make_hours())), [SuspectGrader(), DETECTOR])
    assert len(get_findings(alone, "frost")) == len(get_findings(alone, "frost_unknown")) == 1
    assert alone.frost["chance"].min() >= 0.15
    paired = make_stream(make_hours(), air=make_air(make_hours()), spare=make_air(make_hours(), 9, 9))
    assert assess_in_process(paired, [SuspectGrader(), DETECTOR]).findings == []


def test_regulated_thermometer_warns_only_at_threshold():
    (warning,) = assess_frost(make_hours(), location={"regulated": True}, air=make_air(make_hours())).findings
    assert to_hour(warning.opened) == pytest.approx(find_onset_h(), abs=0.2)


def assess_heated_house(inside, outside):
    """Assess two thermometers on one feature, of which `spare` is in a heated house."""
    catalog, observations = make_stream(make_hours(), air=outside, spare=inside)
    sensors = tuple(replace(sensor, regulated=sensor.name == "spare") for sensor in catalog.sensors)
    return assess_in_process([catalog.model_copy(update={"sensors": sensors}), observations], [DETECTOR])


def test_heated_house_is_warned_separately_from_outside():
    result = assess_heated_house(np.interp(make_hours(), [100, 110], [4, -1]), make_air(make_hours(), -15, -15))
    assert [(finding.sensor, round(to_hour(finding.opened))) for finding in get_findings(result, "frost")] == [
        ("air", 0),
        ("spare", 108),
    ]


def test_heated_house_is_no_failover_for_outside_thermometer():
    result = assess_heated_house(4.0, np.where(make_hours() < 60, make_air(make_hours(), 9, 9), np.nan))
    assert [(finding.sensor, finding.check) for finding in result.findings] == [("air", "frost_unknown")]


class StuckGrader(Detector):
    """Grades every reading of exactly 9 °C as bad, from the fourth consecutive one."""

    name, order, checks, quantities = "stuck_grader", 50, (Check("stuck"),), frozenset({Quantity.AIR_TEMPERATURE})

    @staticmethod
    def scan(batch):
        for row in np.flatnonzero(batch.values == 9)[3:]:
            grade(batch, row, Quality.BAD)


def test_stuck_thermometer_opens_frost_unknown_without_further_timeout():
    air = np.where(make_hours() < 100, make_air(make_hours(), 10, 10), 9.0)
    (unknown,) = assess_in_process(make_stream(make_hours(), air=air), [StuckGrader(), DETECTOR]).findings
    assert (unknown.check, to_hour(unknown.opened), unknown.evidence["cause"]) == ("frost_unknown", 100.5, "faulty")
