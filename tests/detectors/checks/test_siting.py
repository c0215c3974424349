"""Moved and swapped probes, in soil simulated with the heat equation and in real prairie data."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from series import START_S, make_noise, make_sensor, make_time_axis, mask_days, summarize_findings, to_day

from headland.detectors.checks import range as range_check
from headland.detectors.checks.siting import DETECTOR
from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor
from headland.pipeline.notices import Rule

DAYS = make_time_axis(40)


def assess_table(wide, sensors, rules=()):
    readings = wide.unpivot(index="time", variable_name="sensor").drop_nans().drop_nulls().sort("time")
    return assess(
        readings.with_columns(farm=pl.lit("farm")), {"farm": sensors}, rules, [range_check.DETECTOR, DETECTOR]
    )


def assess_siting(*series, days=DAYS, rules=()):
    times = pl.Series("time", np.rint((START_S + days * 86400) * 1000).astype(int)).cast(pl.Datetime("ms", "UTC"))
    wide = pl.DataFrame([times, *(pl.Series(sensor.name, values) for sensor, values in series)])
    return assess_table(wide, [sensor for sensor, _ in series], rules)


def make_heat_series(depth_m, days=DAYS, mean_c=18, shade=1):
    """Solve the heat equation for a damping depth of 12 cm, with alternating sunny and overcast periods."""
    wave = (6 + 2 * np.sin(days)) * np.exp(-depth_m / 0.12) * np.cos(2 * np.pi * days - depth_m / 0.12)
    return (mean_c + 0.1 * days + shade * wave + make_noise(days, 0.03)).round(1)


def make_probe(name, depth_m, **options):
    return make_sensor(name, "soil_temperature", depth_m=0.1), make_heat_series(depth_m, **options)


def make_air(days=DAYS, **options):
    return make_sensor("air", "air_temperature"), make_heat_series(0, days, **options)


def make_depth_series(to_m, end_day=np.inf, days=DAYS):
    return np.where(mask_days(days, 15.4, end_day), to_m, 0.1)


@pytest.mark.parametrize("interval_s", [300, 3600, 3 * 3600])
@pytest.mark.parametrize("to_m", [0.0, 0.2, 0.35])
def test_move_is_detected_measured_and_stays_open(to_m, interval_s):
    days = make_time_axis(40, interval_s)
    [finding] = assess_siting(
        make_air(days), make_probe("a", make_depth_series(to_m, days=days), days=days), days=days
    ).findings
    assert (finding.sensor, finding.closed) == ("a", None)
    assert 16 < to_day(finding.opened) < 19.3
    assert finding.evidence["deeper_m"] == pytest.approx(to_m - 0.1, rel=0.3)
    assert ("buried" if to_m else "pulled out") in finding.message


def test_restoring_depth_closes_finding_and_opens_no_other():
    result = assess_siting(make_air(), make_probe("a", make_depth_series(0.25, end_day=24)))
    [finding] = result.findings
    assert 25 < to_day(finding.closed) < 28
    assert result.readings.filter(sensor="a")["quality"][24 * 16 : 24 * 24].unique().to_list() == ["suspect"]


def test_shade_changes_only_amplitude_and_opens_no_finding():
    assert summarize_findings(assess_siting(make_air(), make_probe("a", 0.1, shade=np.where(DAYS > 15, 0.3, 1)))) == []


def test_change_common_to_peers_opens_no_finding():
    assert (
        summarize_findings(assess_siting(make_air(), *(make_probe(name, make_depth_series(0.2)) for name in "abc")))
        == []
    )


def test_two_peers_suffice_without_air_thermometer():
    assert summarize_findings(
        assess_siting(make_probe("a", make_depth_series(0.2)), make_probe("b", 0.1), make_probe("c", 0.1))
    ) == [("a", "siting")]
    assert summarize_findings(assess_siting(make_probe("a", make_depth_series(0.2)), make_probe("b", 0.1))) == []


def test_freezing_days_are_excluded():
    assert (
        summarize_findings(assess_siting(make_air(mean_c=-1), make_probe("a", make_depth_series(0.25), mean_c=6))) == []
    )


def test_data_gap_opens_no_finding():
    sensor, values = make_probe("a", 0.1)
    is_missing = mask_days(DAYS, 15.2, 15.8) | mask_days(DAYS, 20, 34.5)
    assert summarize_findings(assess_siting(make_air(), (sensor, np.where(is_missing, np.nan, values)))) == []


def test_tolerance_is_configurable():
    farm = make_air(), make_probe("a", make_depth_series(0.14))
    assert summarize_findings(assess_siting(*farm)) == []
    assert summarize_findings(assess_siting(*farm, rules=[Rule(check="siting", tolerance_m=0.02)])) == [("a", "siting")]


def assess_moisture(**series):
    return assess_siting(*((make_sensor(name, "soil_moisture"), values) for name, values in series.items()))


def test_swapped_moisture_probes_reference_each_other_until_swapped_back():
    wet, dry, is_swapped = 0.33 - DAYS / 1000, 0.25 - DAYS / 2000, mask_days(DAYS, 10, 20)
    findings = assess_moisture(a=np.where(is_swapped, dry, wet), b=np.where(is_swapped, wet, dry), c=wet).findings
    assert [(finding.sensor, finding.evidence["swapped_with"]) for finding in findings] == [("a", "b"), ("b", "a")]
    assert {(round(to_day(finding.opened)), round(to_day(finding.closed))) for finding in findings} == {(10, 20)}


def test_simultaneously_removed_probe_is_not_matched_as_partner():
    def make_step(before, after):
        return np.where(DAYS >= 10, after, before)

    result = assess_moisture(a=make_step(0.28, 0.02), b=make_step(0.08, 0.33), c=make_step(0.34, 0.09))
    assert summarize_findings(result) == [("b", "siting"), ("c", "siting")]


def test_single_jump_or_wetting_front_is_not_a_swap():
    assert summarize_findings(assess_moisture(a=np.where(DAYS >= 10, 0.25, 0.33), b=np.full(len(DAYS), 0.25))) == []
    hours = (DAYS - 10) * 24
    shallow, deep = np.interp(hours, [0, 1, 2], [0.25, 0.4, 0.3]), np.interp(hours, [1, 2], [0.3, 0.4])
    assert summarize_findings(assess_moisture(a=shallow, b=deep)) == []


def parse_sensor(name):
    if name == "air":
        return make_sensor(name, "air_temperature")
    site, kind, depth_cm = name.split(".")
    quantity, unit = ("soil_moisture", "m3/m3") if kind == "vwc" else ("soil_temperature", "degC")
    return Sensor(name, quantity, unit, site, int(depth_cm) / 100)


def assess_recording(wide):
    return assess_table(wide, [parse_sensor(name) for name in wide.columns if name != "time"]).findings


@pytest.fixture
def prairie(shared):
    return pl.read_parquet(shared / "exam/data/soil_panel.parquet").drop("rain")


def test_prairie_and_desert_data_open_no_finding_together_or_per_probe(prairie, shared):
    names = ["air", *(f"crn.{kind}.{cm}" for kind in ("vwc", "temp") for cm in (5, 10, 20, 50, 100))]
    table = np.loadtxt(shared / "data/formats/CRNH0203-2013-CO_Dinosaur_2_E.txt.gz", usecols=(8, *range(28, 38)))
    desert = pl.DataFrame(np.where(table > -99, table, np.nan), names).with_columns(prairie["time"][: len(table)])
    for wide in (prairie, desert):
        single_probe_tables = [wide.select("time", "air", name) for name in wide.columns if ".temp." in name]
        assert [
            finding for farm in (wide, wide.drop("air"), *single_probe_tables) for finding in assess_recording(farm)
        ] == []


@pytest.mark.parametrize("month", [5, 7, 9])
def test_real_probes_swapped_between_depths_are_both_detected(prairie, month):
    onset, pair = datetime(2022, month, 10, 15, tzinfo=UTC), ["s05.temp.5", "s05.temp.20"]
    window = prairie.filter((pl.col("time") - onset).abs() < timedelta(days=20))
    swaps = (pl.when(pl.col("time") < onset).then(name).otherwise(other) for name, other in (pair, pair[::-1]))
    findings = assess_recording(window.with_columns(swaps))
    assert sorted(finding.sensor for finding in findings) == sorted(pair)
    assert all(onset < finding.opened < onset + timedelta(days=5) and finding.closed is None for finding in findings)
