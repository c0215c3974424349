"""Opens the report in Chromium."""

import re

import numpy as np
import polars as pl
import pytest
from browser import DESKTOP, DEVICES, PHONE, has_horizontal_overflow
from playwright.sync_api import expect
from reports import CATALOG, Page, make_air_series, make_finding, make_probe_series, make_series, write_results

from headland.pipeline.catalog import Sensor

HOUR_COUNT = 3 * 8760
SPIKE_HOUR = 13_000  # 25 Sep 2027 04:00 CDT
NAME = "<img src=x>"


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    directory, hours = tmp_path_factory.mktemp("report"), np.arange(HOUR_COUNT)
    probe_a, *other_probes = make_probe_series(hours=HOUR_COUNT)
    is_spike = pl.int_range(pl.len()) == SPIKE_HOUR
    flags = {"value": 6553.5, "quality": "bad", "reason": "range"}
    probe_a = probe_a.with_columns(
        pl.when(is_spike).then(pl.lit(value)).otherwise(name).alias(name) for name, value in flags.items()
    )
    rain, vane = make_series("rain", np.where(hours % 240 < 2, 1.5, 0)), make_series(NAME, hours * 7 % 360)
    findings = [make_finding("probe.a", "range", SPIKE_HOUR, SPIKE_HOUR), make_finding("air", "frost", 9, 21)]
    write_results(directory, [probe_a, *other_probes, rain, vane, make_air_series(-2, 3)], findings, [(9, -1, 0.8, 0)])
    Page(directory, {"alder": [*CATALOG["alder"], Sensor("rain", "rain", "mm"), Sensor(NAME, "wind_direction", "deg")]})
    return (directory / "report.html").as_uri()


@pytest.mark.parametrize("device", DEVICES)
def test_the_whole_record_is_drawn_offline_and_can_be_zoomed(report_url, open_page, device):
    page = open_page(report_url, DEVICES[device])
    card = page.locator("#sensor-0")
    status, legend = card.locator("output"), card.locator(".legend")
    card.scroll_into_view_if_needed()
    expect(status).to_have_text("1 Apr 2026 12:00 CDT to 31 Mar 2029 11:00 CDT")
    expect(legend).to_contain_text("Off the scale, to 6553.5")
    expect(page.locator("#night-0 canvas")).to_have_count(2)
    card.get_by_text("Zoom to it").click()
    expect(status).to_have_text("24 Sep 2027 04:00 CDT to 26 Sep 2027 04:00 CDT")
    expect(legend).to_contain_text("Bad")
    card.get_by_label("Earlier").click()
    card.get_by_label("Earlier").click()
    expect(legend).not_to_contain_text("Bad")
    expect(legend).to_contain_text("Rain, up to 1.5 mm per hour")
    card.get_by_text("Reset").click()
    expect(status).to_contain_text("1 Apr 2026")
    assert not has_horizontal_overflow(page)
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_the_cursor_shows_a_reading_with_its_flag_and_dragging_zooms(report_url, open_page):
    page = open_page(report_url, DESKTOP)
    card = page.locator("#sensor-0")
    card.get_by_text("Zoom to it").click()
    expect(card.locator("output")).to_contain_text("24 Sep 2027")
    card.locator(".u-over").hover()
    expect(card.locator("output")).to_contain_text(
        "25 Sep 2027 04:00 CDT · Readings 6553.5 m3/m3 (bad: range) · probe.b"
    )
    box = card.locator(".u-over").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(card.locator("output")).to_have_text(re.compile(r"25 Sep 2027 0[34]:\d\d CDT to 25 Sep 2027 1[56]:\d\d CDT"))


def test_two_fingers_zoom(report_url, open_page):
    page = open_page(report_url, PHONE)
    plot = page.locator("#sensor-0 .u-over")
    plot.scroll_into_view_if_needed()
    box, session = plot.bounding_box(), page.context.new_cdp_session(page)
    for event, distance in (("touchStart", 20), ("touchMove", 60), ("touchMove", 120)):
        points = [{"x": box["x"] + box["width"] / 2 + side * distance, "y": box["y"] + 50} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    expect(page.locator("#sensor-0 output")).to_have_text(re.compile(r".* 2027 .* to .* 202[78] .*"))


def test_a_row_expands_to_its_chart_and_the_timeline_selects_a_period(report_url, open_page):
    page = open_page(report_url)
    row = page.locator(".row", has_text=NAME)
    detail = row.locator("+ tr")
    expect(detail.locator("canvas")).to_have_count(0)
    row.get_by_role("button").click()
    expect(detail.locator("output")).to_contain_text("1 Apr 2026")
    row.locator(".timeline").click()
    expect(detail.locator("output")).to_have_text(re.compile(r"\d+ Aug 2027 .* to \d+ Nov 2027 .*"))
    row.get_by_role("button").click()
    expect(detail).to_be_hidden()
    expect(page.locator("img")).to_have_count(0)
