"""Records of the state topic, as 0.1.0 and 0.2.0 wrote them after twelve days of `faulty_fleet("live", days=16)`.

Never regenerate the files with later code.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from farms import make_faulty_fleet

from headland.detectors import record
from headland.detectors.engine import Engine
from headland.detectors.engine.farm_state import FarmState
from headland.detectors.engine.migration import migrate_records
from headland.detectors.registry import list_detectors
from headland.pipeline.model.records import FROST_CHECKS, LIVE, Quality
from headland.pipeline.worker.state_store import SavedFarm

FARM, SAVED_AT = (LIVE, "farm"), datetime(2026, 3, 17, tzinfo=UTC)


class Release(NamedTuple):
    version: str
    farm_settings: dict
    sensor_count: int
    open_finding_ids: set


RELEASES = [
    Release("0.1.0", {}, 24, {"6260a5d0004ee24c", "720e74bb0275a40f", "098d75acc815f9be"}),
    Release(
        "0.2.0",
        {"trough": {}, "tunnel": {}, "well": True},
        27,
        {"6260a5d0004ee24c", "720e74bb0275a40f", "d5220f31b0d43431", "383d433b2784c992"},
    ),
]


@pytest.fixture(params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture
def saved(release):
    return SavedFarm.from_bytes((Path(__file__).parents[1] / f"data/farm-state-{release.version}.bin").read_bytes())


@pytest.fixture
def engine(saved):
    engine = Engine()
    assert engine.restore(saved.state) == []
    return engine


def assert_fields_kept(before, after, renamed_fields, path):
    """Return the number of scalar and array fields that were compared."""
    if not before.dtype.names:
        np.testing.assert_allclose(after, before, rtol=1e-6, err_msg=path)
        return 1
    field_count = 0
    for old_name in set(before.dtype.names) - {"unused"}:
        new_name = renamed_fields.get(old_name) if renamed_fields.get(old_name) in after.dtype.names else old_name
        assert new_name in after.dtype.names, f"{path}.{old_name} is missing from renamed_fields"
        field_count += assert_fields_kept(before[old_name], after[new_name], renamed_fields, f"{path}.{old_name}")
    return field_count


def test_the_offset_catalog_and_open_findings_are_kept(release, saved, engine):
    assert (saved.next_offsets, saved.last_message_s) == ({0: 577}, SAVED_AT.timestamp())
    assert len(engine.get_catalog(FARM).sensors) == release.sensor_count
    assert {finding.id for finding in engine.list_open_findings(FARM)} == release.open_finding_ids


def test_every_state_field_keeps_its_value(saved, engine):
    before, after = (
        FarmState.from_bytes(saved.state).detector_states,
        FarmState.from_bytes(engine.save(FARM)).detector_states,
    )
    field_count = 0
    for detector in list_detectors():
        if detector.name not in before:  # newer than these releases
            continue
        old, new = before[detector.name], after[detector.name]
        assert old.positions == new.positions
        if detector.name == "soil_offset":  # a model replaced its rules, and keeps only the open finding
            for old_name, new_name in ("since_s", "since_s"), ("offset", "offset"), ("is_proven", "is_confirmed"):
                assert_fields_kept(old.states["verdict"][old_name], new.states["fault"][new_name], {}, old_name)
            continue
        field_count += assert_fields_kept(old.states, new.states, detector.renamed_fields, detector.name)
        field_count += assert_fields_kept(old.farm_state, new.farm_state, detector.renamed_fields, detector.name)
    assert field_count > 100


def test_the_farm_resumes_from_its_state(release, engine):
    _, observations = make_faulty_fleet(LIVE, days=16, **release.farm_settings)
    later = engine.assess(observations.filter(pl.col("time") >= SAVED_AT))
    changed = {(finding.sensor, finding.check) for finding in later.findings if finding.check not in FROST_CHECKS}
    assert changed == {("bed1.vwc.a", "range")}  # the drifting probe leaves the scale; both known faults stay open
    assert sum(finding.check == "frost" and finding.closed is not None for finding in later.findings) >= 3


def test_soil_probes_are_unassessed_until_the_model_has_warmed_up(release, engine):
    _, observations = make_faulty_fleet(LIVE, days=16, **release.farm_settings)
    readings = engine.assess(observations.filter(pl.col("time") >= SAVED_AT)).readings.filter(sensor="bed3.vwc.b")
    assert set(readings["quality"][:36]) == {Quality.UNASSESSED} and set(readings["quality"][48:]) == {Quality.GOOD}


def test_a_released_bias_finding_closes_when_the_probe_is_repaired(release, engine):
    [finding] = [finding for finding in engine.list_open_findings(FARM) if finding.sensor == "bed2.vwc.b"]
    _, observations = make_faulty_fleet(LIVE, days=24, **release.farm_settings)
    repaired_at = SAVED_AT + timedelta(days=6)
    is_repaired = (pl.col("sensor") == finding.sensor) & (pl.col("time") >= repaired_at)
    later = observations.filter(pl.col("time") >= SAVED_AT).with_columns(pl.col("value") + 0.08 * is_repaired)
    [closed] = [change for change in engine.assess(later).findings if change.sensor == finding.sensor]
    assert closed.id == finding.id and repaired_at < closed.closed < repaired_at + timedelta(days=1)


def test_a_mapped_field_is_kept_at_any_depth_and_an_unmapped_one_is_logged(caplog):
    old = np.array([(1.5, (2.5, 3.5))], record(score="f4", timer=record(calm_s="f8", forgotten="f8")))
    dtype = record(cusum="f8", hold_down=record(duration_s="f8", added="f8"))
    renamed_fields = {"score": "cusum", "timer": "hold_down", "calm_s": "duration_s"}
    assert migrate_records(old, dtype, renamed_fields, "example").tolist() == [(1.5, (2.5, 0.0))]
    assert [entry.args for entry in caplog.records] == [("example.timer.forgotten",)]
