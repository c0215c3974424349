"""End-to-end tests of farm scenarios with a radio or with siting faults."""

import json

import polars as pl
import pytest
from farms import assess_in_process

from headland.flows.evaluation.run import run_scenario
from headland.flows.scenario import Scenario, find_scenario, load_scenario
from headland.flows.simulation import Simulation
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.records import FROST_CHECKS

HEADER = {"name": "test", "description": "", "plant": "farm", "start": "2026-06-01", "duration": "3d"}
LOSSY_RADIO = {"loss": 0.2, "lost_acks": 0.1, "duplicates": 0.05, "delay": "30s"}


def assess_scenario(**overrides):
    return assess_in_process(Simulation(Scenario.model_validate(HEADER | overrides)).stream("test"))


def test_ten_hour_backlog_is_stored_at_sample_times_and_assessed(tmp_path):
    scenario = load_scenario(find_scenario("ten-hour-outage"))
    assert run_scenario(scenario, tmp_path).ok
    wired = scenario.model_copy(update={"settings": scenario.settings.model_copy(update={"radio": None})})
    expected = assess_in_process(Simulation(wired).stream("test")).readings.sort("sensor", "time")
    stored = pl.read_parquet(tmp_path / "readings.parquet").sort("sensor", "time")
    assert stored.equals(expected)
    assert "unassessed" not in stored["quality"]
    radio = json.loads((tmp_path / "summary.json").read_text())["radio"]
    assert (radio["delivered"], radio["evicted"]) == (stored.height, 0)
    assert radio["frames_resent"] > 0
    assert radio["nodes"]["bed2"]["longest_wait_s"] > 10 * 3600 > radio["nodes"]["bed1"]["longest_wait_s"]


@pytest.mark.parametrize("confirmed", [True, False])
def test_lossy_link_adds_no_finding_to_fault_free_month(confirmed):
    def get_fault_findings(**settings):
        findings = assess_scenario(settings={"layout": "reference", **settings}, duration="30d").findings
        return {(finding.sensor, finding.check) for finding in findings if finding.check not in FROST_CHECKS}

    assert get_fault_findings(radio=LOSSY_RADIO | {"confirmed": confirmed}) <= get_fault_findings()


def simulate_siting_fault(**fault):
    """Return day 2's readings with and without `fault`, and the changed sensors. Assert that other days are equal."""
    faulty, baseline = (
        assess_scenario(faults=faults).readings.pivot("sensor", index="time", values="value")
        for faults in ([fault | {"at": "1d", "lasts": "1d"}], [])
    )
    assert faulty[:288].equals(baseline[:288])
    assert faulty[576:].equals(baseline[576:])
    changed = {name for name in baseline.columns if not faulty[name].equals(baseline[name])}
    return faulty[288:576], baseline[288:576], changed


def test_moved_probe_reads_like_probe_at_new_depth():
    faulty, baseline, changed = simulate_siting_fault(kind="moved", sensor="bed1.vwc.a", size=0.2)
    assert changed == {"bed1.vwc.a", "bed1.temp.a"}
    assert (faulty["bed1.temp.a"] - baseline["bed1.temp.c"]).std() < 0.07 < baseline["bed1.temp.a"].std() / 5


def test_pulled_probe_reads_dry_and_follows_air_temperature():
    faulty, baseline, _ = simulate_siting_fault(kind="pulled", sensor="bed1.temp.a")
    assert faulty["bed1.vwc.a"].max() < 0.06
    assert faulty["bed1.temp.a"].std() > baseline["station.air"].std()


def test_swapped_probes_exchange_readings():
    faulty, baseline, changed = simulate_siting_fault(
        **{"kind": "swapped", "sensor": "bed1.temp.a", "with": "bed2.vwc.c"}
    )
    assert changed == {"bed1.vwc.a", "bed1.temp.a", "bed2.vwc.c", "bed2.temp.c"}
    assert (faulty["bed2.temp.c"] - baseline["bed1.temp.a"]).std() < 0.07


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("faults: [{at: 1d, sensor: station.air, kind: pulled}]", "unknown soil probe 'station.air'"),
        ("faults: [{at: 1d, sensor: bed1.vwc.a, kind: moved}]", "needs a size"),
        ("faults: [{at: 1d, sensor: bed1.vwc.a, kind: moved, size: -0.1}]", "at most 1 m, got 0 m"),
        ("faults: [{at: 1d, sensor: bed1.vwc.a, kind: swapped}]", "needs `with`"),
        ("faults: [{at: 1d, sensor: bed1.vwc.a, kind: swapped, with: bed1.temp.a}]", "the same probe"),
        ("faults: [{at: 1d, sensor: bed1.vwc.a, kind: stuck, with: bed1.vwc.b}]", "takes no `with`"),
        ("settings: {radio: {los: 0.1}}", "did you mean 'loss'"),
        ("settings: {radio: {data_rate: 0, loss: 0.9}}", "its link carries one sample in"),
        ("settings: {radio: {outages: [{at: 4d, lasts: 1h}]}}", "4d is after the last tick"),
    ],
)
def test_invalid_fault_or_radio_is_rejected_with_line_number(tmp_path, line, message):
    path = tmp_path / "farm.yaml"
    path.write_text("".join(f"{key}: {value!r}\n" for key, value in HEADER.items()) + line)
    with pytest.raises(HeadlandError, match=f"farm.yaml:6: .*{message}"):
        load_scenario(path)
