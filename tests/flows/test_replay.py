from datetime import UTC, datetime, timedelta
from pathlib import Path

from headland.flows.replay import replay, replay_stream
from headland.pipeline.catalog import Sensor
from headland.pipeline.notices import FarmCatalog, Rule, encode_notice
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

DATA = Path(__file__).parents[1] / "data"


def test_additive_catalog_notice_in_a_log_stays_additive(tmp_path):
    air, probe = Sensor("air", "air_temperature", "degC"), Sensor("vwc", "soil_moisture", "%")
    log_rule, given_rule = Rule(check="spike", enabled=False), Rule(check="frost", enabled=False)
    addition = FarmCatalog(farm="f", sensors=(probe,), rules=(log_rule,), keeps_rules=True, keeps_other_sensors=True)
    reading = b'{"farm": "f", "time": "2026-07-01T12:00:00Z", "readings": [{"sensor": "air", "value": 21}]}'
    lines = encode_notice(FarmCatalog(farm="f", sensors=(air,))), encode_notice(addition), reading
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    with Recording([tmp_path / "a.jsonl"]) as recording:
        stream = replay_stream(recording, [given_rule, Rule(check="stuck", farm="other", enabled=False)])
        catalogs = [item for item in stream if isinstance(item, FarmCatalog)]
        assert catalogs[-1] == addition.model_copy(update={"rules": (log_rule, given_rule)})
        assert recording.final_catalog == {"f": [air, probe]}
        assert replay(recording, tmp_path / "out").qualities == {"good": 1}


def test_three_failed_chester_meadow_probes_are_detected_within_a_day(shared, tmp_path):
    path, options = shared / "data/real-faults/compiled_Control_Dec2021.csv.gz", ReadOptions(timezone="UTC-08:00")
    with Recording([path], DATA / "chester-meadow.sensors.csv", options) as recording:
        findings = replay(recording, tmp_path).findings
    failure_dates = {"VWC_30cm_CM1SM": (2020, 9, 5), "VWC_10cm_CMSM4": (2021, 8, 31), "VWC_30cm_CMSM4": (2021, 9, 30)}
    for sensor, day in failure_dates.items():
        midnight = datetime(*day, 8, tzinfo=UTC)
        opened = [finding.opened for finding in findings if finding.sensor == sensor and finding.check == "range"]
        assert any(midnight <= time <= midnight + timedelta(days=1) for time in opened), sensor


def test_rules_reach_the_detectors(tmp_path):
    with Recording([DATA / "wide.csv"], DATA / "wide.sensors.csv", ReadOptions(timezone="UTC")) as recording:
        enabled = replay(recording, tmp_path, [Rule(check="frost", enabled=True)]).findings
        disabled = replay(recording, tmp_path, [Rule(check="frost", enabled=False)]).findings
    assert "frost" in {finding.check for finding in enabled} - {finding.check for finding in disabled}
