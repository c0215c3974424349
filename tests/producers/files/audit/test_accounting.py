"""Every row and column of the input is stored, or is reported with its line and a reason."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from headland.flows.replay import replay
from headland.pipeline.catalog import Sensor
from headland.pipeline.errors import HeadlandError
from headland.pipeline.results.accounting import read_accounting
from headland.producers.files import text
from headland.producers.files.audit.duplicates import CONFLICT, DUPLICATE
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

START = datetime(2026, 5, 1, tzinfo=UTC)
SENSORS = [Sensor("air", "air_temperature", "degC")]


def make_damaged_table(seed, is_long):
    """Return the lines of a table, the reason expected for each skipped line, and the expected value by time."""
    generator = random.Random(seed)
    prefix, header = ("air,", "sensor,time,value") if is_long else ("", "time,air")
    lines, reasons, values = [header], {}, {}
    for hour in range(120):
        time = START + timedelta(hours=hour)
        values[time] = generator.randrange(300) / 10
        lines.append(f"{prefix}{time:%FT%RZ},{values[time]}")
        earlier = generator.choice(list(values))
        damage = {
            "blank": "",
            "a comment": "# probe cleaned",
            "a repeated header": header,
            "a summary": f"{prefix}Total,12",
            "no readings": f"{prefix}{time + timedelta(minutes=1):%FT%RZ},NaN",
            "text in place of a number": f"{prefix}{time + timedelta(minutes=2):%FT%RZ},cold",
            "no valid time, farm or sensor": f"{prefix}yesterday,3",
            "more cells than headings": f"{prefix}{time:%FT%RZ},1,2",
            "a wrong clock": f"{prefix}2000-01-01T00:{hour % 60:02}Z,3",
            DUPLICATE: f"{prefix}{earlier:%FT%RZ},{values[earlier]}",
            CONFLICT: f"{prefix}{earlier:%FT%RZ},-1",
        }
        if generator.random() < 0.15:
            reason = generator.choice(list(damage))
            lines.append(damage[reason])
            reasons[len(lines)] = reason
    return lines, reasons, values


@pytest.mark.parametrize("seed", range(12))
def test_rows_in_equal_rows_stored_plus_rows_reported(seed, save_text, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(text.Text.iter_blocks, "__defaults__", (900,))
    lines, expected_reasons, expected_values = make_damaged_table(seed, is_long=seed % 2)
    with Recording([save_text("\n".join(lines) + "\n")], SENSORS, ReadOptions(skip_invalid=True)) as recording:
        (account,) = recording.accounting.files
        assert dict(recording.get_skipped_rows(0).iter_rows()) == expected_reasons
        stored = pl.concat(recording.iter_batches()).unique("time", keep="first")
    assert dict(stored.select("time", "value").iter_rows()) == expected_values
    assert {rows.reason: rows.count for rows in account.skipped_rows} == Counter(expected_reasons.values())
    assert account.stored_row_count == len(expected_values)
    assert account.row_count == len(lines) - 1 == account.stored_row_count + len(expected_reasons)


def test_every_column_has_a_sensor_a_role_or_a_reason(save_text):
    path = save_text("record,time,Air (C),Inside temp (C),Notes,,Rain (mm)\n1,2026-05-01T00:00Z,3,20,mowed,7,\n")
    with Recording([path]) as recording:
        columns = recording.accounting.files[0].columns
    assert [(column.heading, column.reason or column.role or column.sensor) for column in columns] == [
        ("record", "a row number"),
        ("time", "time"),
        ("Air (C)", "Air"),
        ("Inside temp (C)", "indoors, or inside the logger"),
        ("Notes", "text, not readings"),
        ("column 6", "it has no heading"),
        ("Rain (mm)", "empty"),
    ]


def test_a_conflicting_value_is_reported_and_the_kept_reading_is_suspect(save_text, tmp_path):
    rows = "".join(f"2026-05-01T0{hour}:00Z,{value}\n" for hour, value in ((0, 9), (1, 8), (1, -2), (2, 7)))
    with Recording([save_text("time,air\n" + rows)], SENSORS) as recording:
        result = replay(recording, tmp_path / "out")
    assert "air is -2 there, and 8 at line 3 of farm.csv" in " ".join(result.notes)
    readings = pl.read_parquet(tmp_path / "out/readings.parquet")
    assert readings.filter(quality="suspect").select("value", "reason").rows() == [(8, "conflict")]
    assert read_accounting(tmp_path / "out").summarize() == "Read 3 of 4 rows and 2 of 2 columns."


def test_a_table_that_mostly_conflicts_with_itself_is_refused(save_text):
    rows = "".join(f"{START + timedelta(hours=hour):%F %I:%M},{hour}\n" for hour in range(48))  # no AM or PM
    with pytest.raises(HeadlandError, match=r"line 14: 24 rows conflict .* with line 2"):
        Recording([save_text("time,air\n" + rows)], SENSORS, ReadOptions(timezone="UTC"))


def test_wide_and_long_tables_are_compared_with_each_other(save_text):
    wide = save_text("time,air\n2026-05-01T00:00Z,1\n2026-05-01T01:00Z,2\n", "a.csv")
    long = save_text("sensor,time,value\nair,2026-05-01T01:00Z,2\nair,2026-05-01T02:00Z,3\n", "b.csv")
    with Recording([wide, long], SENSORS) as recording:
        assert recording.get_skipped_rows(1).rows() == [(2, DUPLICATE)]


def test_line_numbers_count_quoted_line_breaks(save_text, read_readings):
    table = 'time,"Air temp\n(°C)",notes\n2026-05-01T00:00Z,3,"mowed,\nthen left"\n'
    assert read_readings(save_text(table)) == [("Air temp", "2026-05-01 00:00", 3)]
    with pytest.raises(HeadlandError, match="line 5: 'cold'"):
        read_readings(save_text(table + "2026-05-01T01:00Z,cold,\n"))


def test_readings_above_the_header_are_refused(save_text, read_readings):
    with pytest.raises(HeadlandError, match="line 1: this row of readings is above the header at line 2"):
        read_readings(save_text("2026-05-01T00:00Z,3\ntime,air (C)\n2026-05-01T01:00Z,4\n"))


def test_a_frame_is_read_like_a_file():
    frame = pl.DataFrame({"time": [START, START + timedelta(hours=1)], "Air (°F)": [50.0, None]})
    with Recording([frame]) as recording:
        assert pl.concat(recording.iter_batches()).select("sensor", "value").rows() == [("Air", 50)]
        assert recording.get_skipped_rows(0).rows() == [(2, "no readings")]
