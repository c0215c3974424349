"""Clock faults and outages are findings with line numbers. Line 2 holds hour 0."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from headland.flows.replay import build_assessment_stream
from headland.pipeline.notices import Rule
from headland.producers.files import text
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

START = datetime(2020, 6, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
TIMES = [START + hour * HOUR for hour in range(200)]


@pytest.fixture
def open_times(save_text):
    def open_recording(times, heading="air (C)", **options):
        rows = "".join(f"{time:%F %R},{10 + time.hour}\n" for time in times)
        return Recording([save_text(f"time,{heading}\n{rows}")], None, ReadOptions(**{"timezone": "UTC"} | options))

    return open_recording


def summarize_findings(recording):
    return [(finding.check, finding.evidence.get("cause"), finding.evidence["line"]) for finding in recording.findings]


def make_reset_times(year, count):
    return [datetime(year, 1, 1, tzinfo=UTC) + hour * HOUR for hour in range(count)]


@pytest.mark.parametrize(
    ("times", "cause", "line", "stored_count"),
    [
        (TIMES[:50] + make_reset_times(2000, 30) + TIMES[80:], "reset", 52, 170),
        (TIMES[:50] + make_reset_times(1970, 150), "reset", 52, 50),
        (TIMES[:150] + make_reset_times(2010, 50), "reset", 152, 150),
        (make_reset_times(1990, 20) + TIMES[20:], "reset", 2, 180),
        ((TIMES[:50] + make_reset_times(2000, 30) + TIMES[80:])[::-1], "reset", 122, 170),
        ([*TIMES, TIMES[0].replace(year=2106)], "future", 202, 200),
        ([*TIMES[:9], TIMES[9].replace(year=2021), *TIMES[10:]], "misdated", 11, 199),
        ([*TIMES[:9], TIMES[9].replace(year=2019), *TIMES[10:]], "misdated", 11, 199),
    ],
)
def test_misdated_rows_are_reported_and_left_out(times, cause, line, stored_count, open_times):
    recording = open_times(times)
    assert summarize_findings(recording) == [("clock", cause, line)]
    assert f"line{'s' if stored_count < 199 else ''} {line}" in recording.findings[0].message
    assert pl.concat(recording.iter_batches()).height == recording.reading_count == stored_count
    assert START <= recording.first < recording.last <= TIMES[-1]


def test_a_reset_in_a_long_table_is_one_finding(save_text):
    times = TIMES[:50] + make_reset_times(2000, 30) + TIMES[80:]
    rows = "".join(f"{name},{time:%FT%RZ},5\n" for name in ("air (C)", "soil temp (C)") for time in times)
    recording = Recording([save_text("sensor,time,value\n" + rows)])
    assert (summarize_findings(recording), recording.reading_count) == ([("clock", "reset", 52)], 340)


def test_a_stopped_clock_is_a_finding(save_text):
    times = TIMES[:50] + [TIMES[49]] * 6 + TIMES[50:]
    rows = "".join(f"{time:%FT%RZ},{index / 10}\n" for index, time in enumerate(times))
    assert summarize_findings(Recording([save_text("time,air (C)\n" + rows)])) == [("clock", "frozen", 52)]


def test_a_backward_step_is_a_finding(open_times):
    recording = open_times(TIMES[:100] + [time - 4.5 * HOUR for time in TIMES[100:]])
    assert summarize_findings(recording) == [("clock", "backward", 102)]
    assert "backward by 3.5 h" in recording.findings[0].message
    assert recording.reading_count == 200


@pytest.mark.parametrize(
    "times",
    [TIMES, TIMES[::-1], TIMES[:120] + TIMES[80:], [time for time in TIMES if 6 <= time.hour < 18]],
    ids=["ordered", "newest first", "overlapping downloads", "daytime only"],
)
def test_an_ordinary_record_has_no_finding(times, open_times):
    assert open_times(times).findings == []


def test_a_record_that_starts_in_2000_is_not_a_reset(open_times):
    recording = open_times(make_reset_times(2000, 300) + TIMES)
    assert (summarize_findings(recording), recording.reading_count) == ([("silent", None, 302)], 500)


@pytest.mark.parametrize("block_size", [300, 10**6])
def test_an_outage_is_a_finding(block_size, open_times, monkeypatch):
    monkeypatch.setattr(text.Text.iter_blocks, "__defaults__", (block_size,))
    (finding,) = open_times(TIMES[:50] + TIMES[121:150] + TIMES[154:]).findings
    assert (finding.check, finding.opened, finding.closed) == ("silent", TIMES[49], TIMES[121])
    assert "3 days" in finding.message
    assert "lines 51 and 52 of farm.csv" in finding.message


def test_a_rain_log_has_no_outages(open_times):
    assert open_times(TIMES[:50] + TIMES[150:], "rain (mm)").findings == []


def test_a_rule_disables_the_outage_findings(open_times):
    recording = open_times(TIMES[:50] + TIMES[150:])
    for rule, count in (Rule(check="silent", enabled=False), 0), (Rule(check="silent", farm="x", enabled=False), 1):
        *_, assessment = build_assessment_stream(recording, [rule])
        assert len(assessment.findings) == count


@pytest.mark.parametrize("direction", [1, -1])
def test_midnight_under_the_previous_date_is_moved(direction, save_text, read_readings):
    rows = [f"{time - HOUR:%F},{time.hour}:00,{hour}\n" for hour, time in enumerate(TIMES[1:60])]
    path = save_text("date,time,air (C)\n" + "".join(rows[::direction]))
    expected = [("air", f"{time:%F %R}", hour) for hour, time in enumerate(TIMES[1:60])]
    assert read_readings(path, timezone="UTC") == expected


@pytest.mark.parametrize("direction", [1, -1])
def test_the_ambiguous_dst_hour_may_span_chunks(direction, save_text, read_readings, monkeypatch):
    monkeypatch.setattr(text.Text.iter_blocks, "__defaults__", (70,))
    times = pl.datetime_range(datetime(2020, 10, 24, 22), datetime(2020, 10, 25, 4), "15m", time_zone="UTC", eager=True)
    clocks = times.dt.convert_time_zone("Europe/London").dt.strftime("%F %R")
    rows = [f"{clock},{number}\n" for number, clock in enumerate(clocks)][::direction]
    actual = read_readings(save_text("time,air (C)\n" + "".join(rows)), timezone="Europe/London")
    assert actual == [("air", time, number) for number, time in enumerate(times.dt.strftime("%F %R"))]
