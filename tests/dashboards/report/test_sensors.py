import re
from dataclasses import replace

import polars as pl
import pytest
from reports import PROBES, Page, make_finding, make_probe_series, make_series, to_time, write_results

from headland.dashboards.report.page import SourceInfo
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.truth import TrueFault


def test_open_findings_are_listed_first_with_labels_and_local_times(tmp_path):
    findings = [
        make_finding("probe.a", "noise", 24, 48),
        make_finding("probe.b", "drift", 120, message="reads 0.05 high"),
    ]
    write_results(tmp_path, make_probe_series(hours=241), findings)
    page = Page(tmp_path)
    items = r"probe.b Drifting since 6 Apr Reads 0.05 high\. probe.a Noisy from 2 Apr to 3 Apr"
    assert re.search(f"1 sensor needs attention .*{items} .*Sensors in trouble", page.text)
    assert "Flagged 6 Apr 12:00 CDT, still open" in page.text
    assert page.get_timelines("finding") == ["M125 0H250", "M25 0H50"]
    assert page.get_layers("finding", "spans")[0]["spans"] == [[to_time(120).timestamp(), None]]
    assert {layer["name"] for layer in page.get_layers("neighbour")} == {"probe.c"}


def test_true_faults_are_listed_beside_findings_including_missed_ones(tmp_path):
    faults = [
        TrueFault("alder", "probe.a", "drift", to_time(24), None, "drifts up"),
        TrueFault("alder", "probe.b", "bias", to_time(24), to_time(48), "reads low"),
    ]
    findings = [
        make_finding("probe.a", "drift", 30),
        make_finding("probe.b", "noise", 100, 101),
        make_finding("probe.c", "spike", 9, 9),
    ]
    write_results(tmp_path, make_probe_series(), findings, truth=pl.concat(make_probe_series()))
    page = Page(tmp_path, faults=faults)
    assert "drifts up Began 2 Apr 12:00 CDT, to the end; flagged after 6 h" in page.text
    assert "reads low Began 2 Apr 12:00 CDT, for 24 h; never flagged" in page.text
    assert page.text.count("No true fault") == 2
    assert (len(page.get_layers("truth", "strip")), len(page.get_layers("truth"))) == (4, 6)


@pytest.mark.parametrize("evidence", [{}, {"since": "last week"}, {"since": 3.5, "slope": [1, 2]}])
def test_a_plugin_check_is_reported_like_a_builtin_check(tmp_path, evidence):
    write_results(
        tmp_path, make_probe_series(), [replace(make_finding("probe.a", "salt_creep", 30), evidence=evidence)]
    )
    page = Page(tmp_path, faults=[TrueFault("alder", "probe.a", "salt", to_time(24), None, "salts up")])
    assert re.search("1 sensor needs attention .*probe.a Salt creep since 2 Apr Reads oddly", page.text)
    assert "flagged after 6 h" in page.text


def test_skipped_columns_are_named_in_the_summary(tmp_path):
    write_results(tmp_path, make_probe_series())
    page = Page(tmp_path, source=SourceInfo(["Read as a spreadsheet."], ["North", "South"]))
    assert re.search("No sensor was flagged, but 2 went unchecked .*: North, South.*Read as a spreadsheet", page.text)


@pytest.mark.parametrize(
    ("quantity", "unit", "check", "message", "expected"),
    [
        ("soil_moisture", "%", "range", "outside 0.001 to 0.7 m3/m3", "outside 0.001 to 0.7 m3/m3 (0.1 to 70 %)"),
        ("soil_moisture", "cm3/cm3", "range", "read 0.9 m3/m3", "read 0.9 m3/m3"),
        ("soil_temperature", "degF", "spike", "from -5 °C to 20 °C", "from -5 °C (23 °F) to 20 °C (68 °F)"),
        ("soil_temperature", "degF", "noise", "by ±5 °C", "by ±5 °C (9 °F)"),
        ("soil_temperature", "degF", "salt_creep", "by 5 °C", "by 5 °C"),
        ("water_level", "ft", "salt_creep", "3.048 m in 5 min, 1e+03 m", "3.048 m (10 ft) in 5 min, 1e+03 m"),
    ],
)
def test_amounts_in_a_message_are_repeated_in_the_logger_unit(tmp_path, quantity, unit, check, message, expected):
    write_results(tmp_path, make_probe_series()[:1], [make_finding("probe.a", check, 5, message=message)])
    assert f" {expected} Flagged" in Page(tmp_path, {"alder": [Sensor("probe.a", quantity, unit)]}).text


def test_charts_use_the_logger_unit(tmp_path):
    write_results(tmp_path, make_probe_series()[:2], [make_finding("probe.a", "drift", 5)])
    page = Page(tmp_path, {"alder": [replace(probe, unit="%") for probe in PROBES[:2]]})
    assert {chart["unit"] for chart in page.charts} == {"%"}
    assert [page.get_trace(layer)["values"][0] for layer in page.get_layers("reading")] == [30] * 3


def test_a_long_record_is_charted_whole_and_its_dates_have_years(tmp_path):
    finding = make_finding("probe.a", "stuck", 100_000, 100_000 + 12 * 24, "is stuck since 27 Aug 09:00 CDT")
    write_results(tmp_path, make_probe_series(hours=30 * 8766)[:1], [finding])
    page = Page(tmp_path)
    assert len(page.get_trace(page.get_layers("reading")[0])["values"]) == 30 * 8766
    assert "is stuck since 27 Aug 2037 09:00 CDT Flagged 28 Aug 2037 04:00 CDT" in page.text


def test_the_table_gives_each_quality_and_the_missing_readings(tmp_path):
    complete = make_series("probe.a", [0.3] * 1000, quality=["good"] * 899 + ["suspect"] * 100 + ["bad"])
    interrupted = make_series("probe.b", [0.3] * 1000).filter(~pl.int_range(1000).is_between(400, 599)).head(-100)
    late_rows_last = pl.concat([interrupted[10:], interrupted[:10]])
    write_results(tmp_path, [complete, late_rows_last])
    page = Page(tmp_path)
    assert "probe.a soil moisture 89.9 % 10.0 % 0.1 % – – " in page.text
    assert (
        "probe.b soil moisture 70.0 % – – – 30.0 % 2 outages. The longest: no readings from 18 Apr 03:00" in page.text
    )
    assert "probe.c soil moisture 100 % It has no readings to draw" in page.text
    assert page.get_timelines("outage")[1] == "M99 0H151M224 0H250"


def test_neither_a_changed_interval_nor_a_tipping_bucket_has_missing_readings(tmp_path):
    hour = pl.int_range(pl.len())
    probe = make_series("probe.a", [0.3] * 1201).filter((hour < 600) | (hour % 6 == 0))
    tips = make_series("rain", [0.2] * 1201).filter(hour % 300 < 40)
    write_results(tmp_path, [probe, tips])
    page = Page(tmp_path, {"alder": [PROBES[0], Sensor("rain", "rain", "mm")]})
    assert "probe.a soil moisture 100 % – – – – " in page.text
    assert page.get_timelines("outage") == []
    assert page.get_trace(page.get_layers("rain", "rain")[0])["values"].sum() == pytest.approx(161 * 0.2)


def test_an_outage_of_the_whole_farm_is_on_the_timeline_and_is_no_sensor(tmp_path):
    write_results(tmp_path, make_probe_series(hours=241), [make_finding("(farm)", "silent", 24, 48, "has no rows")])
    page = Page(tmp_path)
    assert "No sensor was flagged The record has 1 outage." in page.text
    assert "(farm) all sensors Silent: has no rows" in page.text
    assert page.get_timelines("finding") == ["M25 0H50"]


def test_a_finding_shows_its_cause_and_action(tmp_path):
    evidence = {"likely_cause": "A loose cable.", "action": "Check it."}
    write_results(tmp_path, make_probe_series(), [replace(make_finding("probe.a", "noise", 5), evidence=evidence)])
    assert "reads oddly A loose cable. Check it. Flagged" in Page(tmp_path).text
    assert "Reads oddly. A loose cable. Check it." in Page(tmp_path).text  # in the summary, which `replay` prints


def test_unassessed_readings_are_counted_by_reason(tmp_path):
    series = [
        make_series("probe.a", [0.3] * count, quality="unassessed").with_columns(reason=pl.lit(reason, pl.String))
        for count, reason in enumerate(["late", "uncataloged", "warm_up", None], 1)
    ]
    write_results(tmp_path, [*make_probe_series(), *series])
    assert (
        "4 readings went unchecked, as no check covers the sensor. "
        "3 readings went unchecked, while the checks learned how the sensor behaves. "
        "2 readings went unchecked, as the catalog lacks the sensor. 1 reading went unchecked, having arrived after"
    ) in Page(tmp_path).text


def test_frozen_soil_is_named_in_the_summary(tmp_path):
    frozen = make_series("probe.a", [0.1] * 3, quality="suspect").with_columns(reason=pl.lit("frozen"))
    write_results(tmp_path, [*make_probe_series(), frozen])
    assert "The soil was frozen, which leaves 3 readings suspect." in Page(tmp_path).text
