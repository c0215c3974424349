"""Readings that the soil model cannot assess, or that are not water content."""

import numpy as np
import polars as pl
import pytest
from fields import simulate_field

from headland.detectors.checks.soil import DETECTOR
from headland.producers.simulation.farm.settings import Bed, Climate

PROBE = "bed.vwc.a"


@pytest.fixture(scope="module")
def field():
    return simulate_field(30, [Bed(name="bed", probe_depths_m=(0.3,))], climate=Climate(rain_mm_per_year=0))


def collect_grades(result, mask):
    return set(result.readings.filter(sensor=PROBE).sort("time").filter(pl.Series(mask))["quality", "reason"].rows())


def test_new_probe_is_good_from_its_first_reading(field):
    assert collect_grades(field.assess(), field.mask_days(0)) == {("good", None)}


def test_frozen_soil_is_suspect_and_opens_no_finding(field):
    is_frozen = field.mask_days(10, 20)
    frozen = field.with_values("bed.temp.a", np.where(is_frozen, -2.0, field.table["bed.temp.a"]))
    result = frozen.add_error(PROBE, -0.12 * is_frozen).assess()
    assert not result.findings
    assert collect_grades(result, is_frozen) == {("suspect", "frozen")}
    assert collect_grades(result, field.mask_days(20)) == {("good", None)}


def test_probe_that_is_constant_from_its_first_reading_is_not_good_and_recovers_without_a_finding(field):
    is_constant = field.mask_days(0, 12)
    result = field.with_values(PROBE, np.where(is_constant, 0.45, field.table[PROBE])).assess()
    assert not result.findings
    assert collect_grades(result, field.mask_days(1, 12)) == {("unassessed", "constant")}
    assert collect_grades(result, field.mask_days(13)) == {("good", None)}


def test_state_is_under_one_kilobyte_per_probe():
    assert DETECTOR.state.itemsize < 1000
