import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from reports import (
    AIR,
    CATALOG,
    Page,
    make_air_series,
    make_finding,
    make_probe_series,
    make_series,
    to_time,
    write_results,
)

from headland.dashboards.report.page import SourceInfo
from headland.dashboards.report.scenario import render_expectations
from headland.pipeline.model.truth import TrueFault
from headland.pipeline.results import accounting


def test_names_and_messages_are_escaped(tmp_path):
    name = """"'><script>alert(1)</script>&amp;"""
    catalog = {name: [replace(AIR, name=name), replace(AIR, name=name + "2")], "other": []}
    readings = [make_series(sensor.name, [5.0, -1.0, 4.0], farm=name) for sensor in catalog[name]]
    write_results(
        tmp_path, readings, [make_finding(name, check, 0, message=name, farm=name) for check in (name, "frost")]
    )
    page = Page(
        tmp_path,
        catalog,
        name,
        faults=[TrueFault(name, name, name, to_time(0), None, name)],
        source=SourceInfo([name], [name]),
    )
    assert "<script>" not in page.html
    assert 'http-equiv="Content-Security-Policy"' in page.html
    assert "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" in page.html
    assert f"{name} · {name}" in page.text
    assert f"Readings of {name}2" in [attrs.get("aria-label") for _, attrs in page.elements]


def test_the_page_is_self_contained_and_deterministic(tmp_path):
    write_results(
        tmp_path,
        [make_air_series(-2, 3), *make_probe_series()],
        [make_finding("probe.a", "drift", 5), make_finding("air", "frost", 9, 21)],
    )
    page = Page(tmp_path)
    assert not re.search(r"src=|url\(|@import|<link", page.html)
    links = {attrs["href"] for _, attrs in page.elements if "href" in attrs}
    assert links == {f"#{attrs['id']}" for tag, attrs in page.elements if tag == "article"} == {"#sensor-0", "#night-0"}
    assert Page(tmp_path).html == page.html


@pytest.mark.parametrize(
    ("catalog", "readings", "findings", "expected", "chart_count"),
    [
        (CATALOG, make_probe_series(), [], "No sensor was flagged", 3),
        (CATALOG, [], [], "No reading was checked", 0),
        ({}, [], [], "Frost is not watched", 0),
        (CATALOG, [make_series("stray", [1.0], quality="unassessed")], [], "stray not in the catalog", 1),
        (CATALOG, make_probe_series()[:1], [make_finding("probe.c", "silent", 5)], "It has no readings to draw", 1),
        (CATALOG, [make_series("probe.a", [1e308, np.nan, -1e308, 1e-320], quality="bad")], [], "probe.a", 1),
        (
            CATALOG,
            [],
            [make_finding("air", "frost", 5, 9), make_finding("x", "drift", 5, farm="y")],
            "1 false alarm",
            1,
        ),
    ],
)
def test_empty_and_degenerate_results_render(tmp_path, catalog, readings, findings, expected, chart_count):
    write_results(tmp_path, readings, findings)
    page = Page(tmp_path, catalog)
    assert expected in page.text
    assert len(page.charts) == chart_count


def test_a_fleet_report_is_bounded_and_counts_omitted_items(tmp_path):
    farms = [f"farm-{number}" for number in range(300)]
    air_series = make_air_series(-2, -3, 4)
    readings = [
        series
        for farm in farms
        for series in (*make_probe_series(farm, 72), air_series.with_columns(farm=pl.lit(farm)))
    ]
    findings = [make_finding("probe.a", "spike", hours, hours, farm=farm) for farm in farms for hours in range(20)]
    write_results(tmp_path, readings, [*findings, make_finding("probe.b", "stuck", 5, farm="farm-217")])
    page = Page(tmp_path, dict.fromkeys(farms, CATALOG["alder"]))
    assert len(page.html) < 1_200_000
    assert re.search(r"1 sensor needs attention 300 others had trouble that has cleared. farm-217 · probe.b", page.text)
    assert "The 12 gravest of 301 are drawn" in page.text
    assert "These are 300 of 1,200 sensors" in page.text
    assert "A sensor needs attention at 1 of 300 farms. These are the 50 with the gravest faults." in page.text
    assert "farm-217 1 288 100 % – – –" in page.text
    assert "280 more farms had frost" in page.text
    assert "These are 6 of 600 nights" in page.text


def test_a_caller_can_add_a_section(tmp_path):
    write_results(tmp_path, make_probe_series())
    page = Page(tmp_path, sections=[render_expectations([("PASS", "pump", "on & off", "<3", None)])])
    assert "All as expected Expectation Claim Found PASS pump on & off <3 Every sensor" in page.text


def test_rows_columns_and_files_that_were_not_read_are_named(tmp_path):
    write_results(tmp_path, make_probe_series())
    columns = [
        accounting.ColumnAccount("VWC", "probe.a", "soil_moisture", "%", 718),
        accounting.ColumnAccount("<b>", reason="text"),
    ]
    skipped_rows = [accounting.SkippedRows("repeated header", 2, [(25, 26)])]
    file = accounting.FileAccount("a.csv", "CSV", None, 720, 718, skipped_rows, columns)
    accounting.write_accounting(accounting.Accounting([file], [accounting.SkippedFile("b.pdf", "no table")]), tmp_path)
    text = Page(tmp_path).text
    assert "Read 718 of 720 rows and 1 of 2 columns." in text
    assert "a.csv CSV 718 of 720 2 rows (lines 25-26): repeated header Column <b>: text b.pdf None no table" in text
    assert "VWC soil moisture % 718 <b> Not read: text" in text
