from datetime import timedelta

import polars as pl
import pytest
from farms import assess_in_process, make_faulty_fleet

from headland.detectors.engine import Engine
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.records import Quality
from headland.pipeline.notices import FalseAlarm

FARM = ("test", "farm")


@pytest.fixture
def engine_and_remainder():
    """An engine that has assessed all but the last hour of a faulty farm."""
    notices, observations = make_faulty_fleet("test")
    is_early, engine = pl.col("time") < pl.col("time").max() - timedelta(hours=1), Engine()
    for notice in notices:
        engine.apply(notice)
    engine.assess(observations.filter(is_early))
    return engine, observations.filter(~is_early)


def build_notice(finding, **overrides):
    fields = {name: getattr(finding, name) for name in ("run", "farm", "sensor", "check", "opened")}
    return FalseAlarm(person="Sam", **fields | overrides)


def test_a_dismissed_finding_stays_closed_and_its_sensor_is_good_again(engine_and_remainder):
    engine, remainder = engine_and_remainder
    findings = engine.list_open_findings(FARM)
    stuck = next(finding for finding in findings if finding.check == "stuck")
    assert engine.apply(build_notice(stuck, opened=stuck.opened - timedelta(days=1))) == []
    (closed,) = engine.apply(build_notice(stuck))
    assert (closed.id, closed.evidence["false_alarm_by"]) == (stuck.id, "Sam")
    assert engine.apply(build_notice(stuck)) == []
    assert {finding.id for finding in engine.list_open_findings(FARM)} == {finding.id for finding in findings} - {
        stuck.id
    }
    restoration = engine.list_restorations(closed)[0]
    assert (restoration.quality, restoration.reason, restoration.last) == (Quality.GOOD, "stuck", closed.closed)
    assert restoration.first < stuck.opened
    assessment = engine.assess(remainder)
    assert not [finding for finding in assessment.findings if finding.check == "stuck"]
    assert "stuck" not in assessment.readings.filter(sensor=stuck.sensor)["reason"].to_list()


def test_a_replay_restores_only_the_dismissed_findings_readings():
    notices, observations = make_faulty_fleet("test")
    before = assess_in_process([*notices, observations])
    stuck = next(finding for finding in before.findings if finding.check == "stuck" and not finding.closed)
    after = assess_in_process([*notices, observations, build_notice(stuck)])
    order, is_flagged = ["sensor", "time"], (pl.col("sensor") == stuck.sensor) & pl.col("reason").eq_missing("stuck")
    old_readings = before.readings.cast({"quality": pl.String, "reason": pl.String}).sort(order)
    assert old_readings.filter(is_flagged).height > 100
    expected = old_readings.select(pl.when(is_flagged).then(pl.lit("good")).otherwise("quality"))
    assert (
        after.readings.cast({"quality": pl.String}).sort(order)["quality"].to_list() == expected.to_series().to_list()
    )


@pytest.mark.parametrize("check", ["frost", "frost_unknown", "threshold", "silent"])
def test_a_finding_that_flags_no_readings_cannot_be_dismissed(engine_and_remainder, check):
    engine, _ = engine_and_remainder
    with pytest.raises(HeadlandError, match="cannot be marked a false alarm"):
        engine.apply(build_notice(engine.list_open_findings(FARM)[0], check=check))
