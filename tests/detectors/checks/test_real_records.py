"""The sensor-fault checks together, on real third-party data."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
from series import SIGNAL_DETECTORS, make_sensor

from headland.detectors.registry import list_detectors
from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor


def assess_table(wide, catalog, detectors=SIGNAL_DETECTORS):
    readings = wide.unpivot(index=["farm", "time"], variable_name="sensor").drop_nulls().sort("farm", "time")
    return assess(readings, catalog, detectors=detectors).findings


def load_meadow(shared):
    """Return the readings, in logger time, and the probe names, such as `VWC_10cm_CM1SM`."""
    path = shared / "data/real-faults/compiled_Control_Dec2021.csv.gz"
    table = pl.read_csv(path, null_values="NA", try_parse_dates=True, infer_schema_length=None)
    probes = table.columns[1:]
    return table.select(*probes, farm=pl.lit("meadow"), time=pl.col("Date").dt.replace_time_zone("UTC")), probes


def test_meadow_failed_erratic_and_healthy_probes_are_distinguished(shared):
    wide, probes = load_meadow(shared)
    findings = assess_table(wide, {"meadow": [make_sensor(name, "soil_moisture") for name in probes]})
    failure_dates = {"VWC_30cm_CM1SM": (2020, 9, 5), "VWC_10cm_CMSM4": (2021, 8, 31), "VWC_30cm_CMSM4": (2021, 9, 30)}
    for name, day in failure_dates.items():
        [open_finding] = [finding for finding in findings if finding.sensor == name and finding.closed is None]
        assert timedelta(0) <= open_finding.opened - datetime(*day, tzinfo=UTC) < timedelta(days=1)
    counts = Counter(finding.sensor for finding in findings)
    assert not counts.keys() & {"VWC_10cm_CM1SM", "VWC_1m_CMSM3", "VWC_1m_CMSM4"}
    assert all(counts[name] for name in ("VWC_10cm_CMSM3", "VWC_30cm_CMSM3", "VWC_10cm_CM2SM", "VWC_1m_CM2SM"))
    assert max(counts.values()) <= 12


def test_meadow_floods_cause_about_one_false_finding_per_probe_year(shared):
    wide, names = load_meadow(shared)
    depths_m, location = {"10cm": 0.1, "30cm": 0.3, "1m": 1.0}, {"latitude": 40.3, "longitude": -121.2}
    probes = [
        Sensor(name, "soil_moisture", "m3/m3", name.split("_")[2], depths_m[name.split("_")[1]], **location)
        for name in names
    ]
    in_utc = wide.with_columns(pl.col("time") + timedelta(hours=8))
    detectors = [detector for detector in list_detectors() if detector.name != "frost"]
    findings = assess_table(in_utc, {"meadow": probes}, detectors)
    counts = Counter(finding.sensor for finding in findings if finding.check in ("bias", "drift"))
    assert counts.total() <= 25
    assert not counts.keys() & {"VWC_10cm_CM1SM", "VWC_1m_CMSM4"}


def test_airport_weather_has_only_one_spike(shared):
    panel = pl.read_parquet(shared / "exam/data/frost_panel.parquet").drop("latitude", "longitude")
    station = [make_sensor(name, name) for name in ("air_temperature", "dew_point", "wind_speed")]
    findings = assess_table(panel, dict.fromkeys(panel["farm"].unique(), station))
    # The one finding is a wind of 45.8 m/s on a calm summer evening.
    assert [(finding.sensor, finding.check) for finding in findings] == [("wind_speed", "spike")]
