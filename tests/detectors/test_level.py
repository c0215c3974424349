import polars as pl
import pytest

from headland.detectors.checks.level import DETECTOR
from headland.flows.assess import assess
from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import FarmSettings
from headland.producers.simulation.faults import Fault

JUNE_S = 1_780_272_000.0


def simulate_findings(kind=None, head=20, days=12, count=4):
    settings = FarmSettings(count=count, station=[], beds=[{"name": "bed"}], trough={"head": head}, well=True)
    fleet = Fleet(settings, 1, JUNE_S, 900.0)
    span = JUNE_S + 5 * DAY_S, JUNE_S + 8 * DAY_S
    faults = [Fault(farm, sensors[-2], kind, *span) for farm, sensors in fleet.catalog.items() if kind]
    readings = pl.concat(chunk.to_observations("a") for chunk in fleet.iter_chunks(96 * days, faults))
    return assess(readings, fleet.catalog, detectors=[DETECTOR]).findings


@pytest.mark.parametrize(("kind", "within_h"), [("float_shut", 24), ("float_open", 25)])
def test_a_stuck_float_is_caught_once_and_cleared_when_it_frees(kind, within_h):
    findings = simulate_findings(kind)
    assert [finding.sensor for finding in findings] == ["trough.level"] * 4
    assert all(0 < finding.opened.timestamp() - JUNE_S - 5 * DAY_S <= within_h * HOUR_S for finding in findings)
    assert all(0 <= finding.closed.timestamp() - JUNE_S - 8 * DAY_S < DAY_S for finding in findings)
    assert all(kind.replace("float_", "stuck ") in finding.message for finding in findings)


@pytest.mark.parametrize("head", [8, 20, 30])
def test_storms_and_thirsty_herds_are_no_fault(head):
    assert simulate_findings(head=head, days=90, count=8) == []


def test_a_herd_that_outdrinks_the_valve_for_hours_is_reported():
    assert {finding.evidence["value"] < 0.39 for finding in simulate_findings(head=60, days=90)} == {True}
