from dataclasses import replace

from reports import AIR, CATALOG, Page, make_air_series, make_finding, make_series, write_results

from headland.dashboards.report.page import SourceInfo
from headland.pipeline.results.frost_nights import find_frost_nights
from headland.pipeline.results.reader import ResultsReader


def test_frosts_in_a_daily_record_are_not_scored(tmp_path):
    write_results(tmp_path, [make_air_series(-2, -3)])
    page = Page(tmp_path, source=SourceInfo(is_daily=True))
    assert "Frost is not watched" in page.text
    assert "Night of" not in page.text


def test_a_fahrenheit_thermometer_shows_frosts_in_both_units(tmp_path):
    write_results(tmp_path, [make_air_series(-5)])
    page = Page(tmp_path, {"alder": [replace(AIR, unit="°F")]})
    assert "(23.0\N{NO-BREAK SPACE}°F)" in page.text
    assert [layer["name"] for layer in page.get_layers("threshold", "level")] == ["Threshold, 32 °F"]


def test_a_frost_at_the_first_reading_is_shown_but_not_counted(tmp_path):
    write_results(
        tmp_path,
        [make_air_series(-2, -3).tail(-16)],
        [make_finding("air", "frost", 16, 21), make_finding("air", "frost", 33, 45)],
    )
    text = Page(tmp_path).text
    assert "1 of 1 frost warned ahead" in text
    assert "Night of 1 Apr Under way at the start" in text
    write_results(tmp_path, [make_air_series(-2).tail(-16)], [make_finding("air", "frost", 16, 21)])
    assert "No frost to warn of" in Page(tmp_path).text


def test_each_night_is_classified_and_described(tmp_path):
    spans_h = [(9, 21), (24 + 16, 24 + 21), (72 + 9, 72 + 21), (120 + 9, None)]
    warnings = [make_finding("air", "frost", *span) for span in spans_h] + [make_finding("air", "frost_watch", 48, 70)]
    write_results(
        tmp_path,
        [make_air_series(-2, -1, -3, 2, 5, 5).head(132)],
        warnings,
        [(9, -1.5, 0.8, 0.0), (10, -1.8, 0.9, 0.0)],
    )
    nights = find_frost_nights(ResultsReader(tmp_path, CATALOG))
    assert nights["outcome"].to_list() == ["warned", "late", "missed", "false", "pending"]
    page = Page(tmp_path)
    assert "1 of 3 frosts warned ahead" in page.text
    assert "The notice was 6 h. 1 warned too late. 1 not warned at all. 1 false alarm." in page.text
    assert "Night of 1 Apr Warned 6 h ahead Frost from 2 Apr 03:00 CDT, down to −2.0\N{NO-BREAK SPACE}°C." in page.text
    assert "Warning, still open" in page.text
    layers = ("predicted", "line"), ("predicted", "bars"), ("threshold", "level")
    assert [len(page.get_layers(*layer)) for layer in layers] == [1, 1, 5]


def test_a_long_freeze_is_excluded_from_the_median_lead_time(tmp_path):
    write_results(tmp_path, [make_air_series(-2, -5, -5)], [make_finding("air", "frost", 13, 70)])
    assert "The notice was 2 h. For 2, a warning had stood for over a day. No false alarms." in Page(tmp_path).text


def test_bad_readings_neither_create_a_frost_nor_hide_a_true_one(tmp_path):
    saturated = make_series("air", [-127.0] * 48, quality="bad")
    write_results(tmp_path, [saturated])
    assert find_frost_nights(ResultsReader(tmp_path, CATALOG)).is_empty()
    write_results(tmp_path, [saturated], truth=make_air_series(4, -2))
    assert "0 of 1 frost warned ahead" in Page(tmp_path).text
