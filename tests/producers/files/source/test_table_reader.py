"""Variants of one table either yield the same readings or raise an error that names the cause."""

import gzip
import re
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from headland.pipeline.errors import HeadlandError
from headland.producers.files.recording import Recording
from headland.producers.files.source import ordering, table_reader

CLEAN = "time,air,rain\n2026-04-13 23:00,1.5,0.2\n2026-04-14 00:00,-0.5,0\n"
READINGS = [
    ("air", "2026-04-13 23:00", 1.5),
    ("rain", "2026-04-13 23:00", 0.2),
    ("air", "2026-04-14 00:00", -0.5),
    ("rain", "2026-04-14 00:00", 0.0),
]


def make_csv(first, second):
    return f'time,air,rain\n"{first}",1.5,0.2\n"{second}",-0.5,0\n'


CSV_VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "padding": CLEAN.replace(",1.5,", ',\t1.5 , "').replace("0.2", '0.2"').replace("\n2026-04-14", "\n 2026-04-14"),
    "quoted blanks": CLEAN + '"","",""\n"2026-04-14 01:00","",""\n',
    "title": "Alder Brook\nExported,2026-05-01\n\n" + CLEAN,
    "empty rows": CLEAN.replace("0.2\n", "0.2\n\n,,\n  \n") + ",,\n",
    "letter case": CLEAN.replace("time,air,rain", "Time, AIR ,Rain"),
    "row of units": CLEAN.replace("rain\n", "rain\n,°C,mm\n"),
    "units in headings": CLEAN.replace("air,rain", "air (°C),rain [mm]"),
    "units in cells": CLEAN.replace("5,", "5 °C,").replace("0.2", "0.2mm"),
    "typographic minus": CLEAN.replace("-0.5", "−0.5"),
    "newest first": "time,air,rain\n2026-04-14 00:00,-0.5,0\n2026-04-13 23:00,1.5,0.2\n",
    "repeated header": CLEAN.replace("0.2\n", "0.2\ntime,air,rain\n"),
    "margin": CLEAN.replace("time", ",,,time").replace("2026", ",,,2026"),
    "row numbers": ",time,air,rain\n0,2026-04-13 23:00,1.5,0.2\n1,2026-04-14 00:00,-0.5,0\n",
    "separate date and time": CLEAN.replace("time", "date,time").replace(" ", ","),
    "date in parts": "year,month,day,hour,air,rain\n2026.0,4,13,23,1.5,0.2\n2026.0,4,14,0,-0.5,0\n",
    "day first": make_csv("13.04.2026 23:00", "14.04.2026"),
    "month first": make_csv("4/13/26 11:00 PM", "4/14/26 12:00 AM"),
    "month names": make_csv("13 Apr 2026 23:00", "April 14, 2026 00:00"),
    "compact": make_csv("202604132300", "20260414T000000Z"),
    "24:00": make_csv("2026-04-13 23:00", "2026-04-13 24:00"),
    "offsets": make_csv("2026-04-14T01:00:00+02:00", "2026-04-13T18:30:00.000-0530"),
    "spreadsheet days": make_csv("46125.958333333", "46126"),
    "epoch seconds": make_csv("1776121200", "1776124800"),
    "fill values": CLEAN + "2026-04-14 01:00,-999,-9999.0\n2026-04-14 02:00,NaN,#N/A\n",
}


@pytest.fixture
def sensors(data_directory):
    return data_directory / "wide.sensors.csv"


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_read_the_same(text, save_text, read_readings, sensors):
    assert read_readings(save_text(text), sensors=sensors, timezone="UTC") == READINGS


def test_other_containers_read_the_same(tmp_path, save_text, read_readings, sensors):
    wide = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    long = wide.unpivot(index="time", variable_name="sensor")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    wide.cast({"rain": pl.Float32}).write_parquet(tmp_path / "wide.parquet")
    long.write_parquet(tmp_path / "long.parquet")
    long.with_columns(pl.col("sensor").str.to_uppercase()).write_csv(tmp_path / "long.csv")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "The readings are on the next sheets")
        wide[:1].write_excel(workbook, "Monday", position="B3")
        wide[1:].write_excel(workbook, "Tuesday", position="B3")
    for name in ("a.csv.gz", "wide.parquet", "long.parquet", "long.csv", "a.xlsx"):
        assert read_readings(tmp_path / name, sensors=sensors, timezone="UTC") == READINGS, name


@pytest.mark.parametrize(
    ("text", "pattern", "option", "expected"),
    [
        (
            make_csv("03/04/2026 23:00", "04/04/2026"),
            "line 2: .*--date-order",
            {"date_order": "mdy"},
            "03-04 23:00', 1.5",
        ),
        (make_csv("26-04-13 23:00", "26-04-14"), "line 2: .*--date-order ymd", {"date_order": "ymd"}, "2026-04-13"),
        ('time,air\n2026-04-13 23:00,"1,234"\n', "line 2: .*--decimal", {"decimal": "comma"}, "1.234"),
        ("time,air,ec\n2026-04-13 23:00,1.5,3\n", "'ec'.*--skip-unlisted", {"skip_unlisted": True}, "1.5"),
    ],
)
def test_an_ambiguity_error_names_the_option_that_resolves_it(
    text, pattern, option, expected, save_text, read_readings, sensors
):
    path = save_text(text, encoding="cp1252")
    with pytest.raises(HeadlandError, match=pattern):
        read_readings(path, sensors=sensors, timezone="UTC")
    assert expected in repr(read_readings(path, sensors=sensors, timezone="UTC", **option)[0])


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("", ": the file is empty"),
        ("time,air\n", ": there are no rows"),
        (CLEAN.replace("air", "aire"), "line 1: column 'aire' is not in .*did you mean 'air'"),
        (CLEAN.replace("air", "air (°F)"), "line 1: .* is in °F, but the catalog says degC"),
        (CLEAN + "\n2026-04-14 01:00,cold,0\n", "line 5: 'cold' in column 'air' is not a number"),
        (CLEAN + "2026-04-14 01:00,1,5,0\n", "line 4: the row has more cells"),
        (CLEAN + "2026-02-30 01:00,1,0\n", "line 4: cannot read '2026-02-30 01:00'"),
        (CLEAN + "2026-04-14 25:00,1,0\n", "line 4: cannot read"),
        (CLEAN + "2026-04-14 01:00 XYZ,1,0\n", "line 4: cannot read"),
        (CLEAN + "14/4/202,1,0\n", "line 4: cannot read"),
        (CLEAN + ",1,0\n", "line 4: the row has readings but no time"),
        (CLEAN + "2026-03-29 01:30,1,0\n", "line 4: clocks in Europe/London skipped"),
        ("sensor,time,value\nair\\,2026-04-13 23:00,1\n", "line 2: the name .* backslash"),
        ("time," + ",".join(f"s{n}" for n in range(6000)) + "\n", "line 1: there are 6,001 columns"),
        (CLEAN + "x" * 2_000_000, "line 4: the line is longer"),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_input_is_rejected_with_its_file_and_line(text, pattern, save_text, read_readings, sensors):
    with pytest.raises(HeadlandError, match=r"farm\.csv.*" + pattern):
        read_readings(save_text(text), sensors=sensors, timezone="Europe/London")


def test_files_over_the_decompression_limits_are_rejected(tmp_path, read_readings, sensors):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode() + (b" " * 9999 + b"\n") * 6000))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(200_000_001))
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        workbook.add_worksheet().write_row(500_000, 99, [1, 2])
    for name in ("a.csv.gz", "a.xlsx", "b.xlsx"):
        with pytest.raises(HeadlandError, match="more than the limit"):
            read_readings(tmp_path / name, sensors=sensors, timezone="UTC")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.avro"])
def test_a_damaged_file_is_rejected(name, save_text, read_readings, sensors):
    with pytest.raises(HeadlandError, match=re.escape(name) + ".*damaged"):
        read_readings(save_text(CLEAN, name), sensors=sensors)


def test_zone_precedence_is_heading_then_option_then_catalog(save_text, read_readings, sensors):
    with pytest.raises(HeadlandError, match="line 2: the times have no zone; give --timezone"):
        read_readings(save_text(CLEAN), sensors=sensors)
    in_paris = save_text("sensor,quantity,unit,timezone\nair,air_temperature,C,Europe/Paris\nrain,rain,mm,\n", "s.csv")
    assert read_readings(save_text(CLEAN), sensors=in_paris)[0][1] == "2026-04-13 21:00"
    assert read_readings(save_text(CLEAN), sensors=in_paris, timezone="UTC-06:00")[0][1] == "2026-04-14 05:00"
    assert (
        read_readings(save_text(CLEAN.replace("time", "timestamp_utc")), sensors=in_paris, timezone="Asia/Tokyo")
        == READINGS
    )


@pytest.mark.parametrize("step_min", [30, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_ambiguous_dst_hour_is_resolved_by_row_order(step_min, direction, save_text, read_readings, sensors):
    utc_times = pl.datetime_range(datetime(2026, 10, 24, 22), datetime(2026, 10, 25, 4), f"{step_min}m", eager=True)
    clocks = utc_times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/London").dt.strftime("%F %R")
    rows = [f"{clock},{number}\n" for number, clock in enumerate(clocks)][::direction]
    actual = read_readings(save_text("time,air\n" + "".join(rows)), sensors=sensors, timezone="Europe/London")
    assert actual == [("air", time, number) for number, time in enumerate(utc_times.dt.strftime("%F %R"))]


def test_overlapping_files_are_merged_with_a_stable_sort(save_text, read_readings, sensors):
    may = save_text("time,air\n2026-05-01 00:00,3\n2026-05-01 01:00,4\n", "may.csv")
    april = save_text("time,air\n2026-04-30 23:00,1\n2026-05-01 00:00,2\n", "april.csv")
    assert [value for *_, value in read_readings(may, april, sensors=sensors, timezone="UTC")] == [1, 3, 2, 4]


def test_tables_over_the_cache_limit_read_the_same(save_text, read_readings, sensors, monkeypatch):
    paths = save_text(CLEAN.replace("2026", "2025"), "a.csv"), save_text(CLEAN, "b.csv")
    cached = read_readings(*paths, sensors=sensors, timezone="UTC")
    monkeypatch.setattr(table_reader, "MAX_CACHED_CELLS", 10)  # only the first file fits
    assert read_readings(*paths, sensors=sensors, timezone="UTC") == cached
    assert cached[4:] == READINGS


def test_similar_farm_names_are_reported(save_text, sensors):
    rows = "".join(f"{farm},2026-04-13T00:00Z,3\n" for farm in ("Alder", "alder.", "Birch"))
    with Recording([save_text("farm,time,air\n" + rows)], sensors) as recording:
        assert recording.notes == ["Spelt almost alike, and taken as different farms: 'Alder' and 'alder.'."]


@pytest.mark.parametrize("order", [("farm", "time"), ("time", "farm"), ("time", "sensor"), ("sensor",), ("shuffle",)])
def test_rows_in_any_order_yield_complete_observations_in_time_order(order, tmp_path, sensors, monkeypatch):
    monkeypatch.setattr(ordering, "BATCH_ROWS", 250)
    monkeypatch.setattr(ordering, "SORT_ROWS", 1_000)
    start = datetime(2026, 4, 1, tzinfo=UTC)
    rows = [(f, s, start + timedelta(hours=h), h) for f in "ab" for h in range(700) for s in ("air", "rain", "other")]
    table = pl.DataFrame(rows, ["farm", "sensor", "time", "value"], orient="row")
    table.with_columns(shuffle=pl.int_range(pl.len()).shuffle(1)).sort(order).write_parquet(tmp_path / "a.parquet")
    with Recording([tmp_path / "a.parquet"], sensors) as recording:
        batches = list(recording.iter_batches("spring"))
        assert recording.reading_count == len(rows)
        assert set(recording.catalog) == {"a", "b"}
        assert recording.unknown_sensors == {("a", "other"): 700, ("b", "other"): 700}
    assert len(batches) > 4
    assert all((batch["message"].unique_counts() == 3).all() for batch in batches)
    for _, farm in pl.concat(batches).group_by("farm"):
        assert farm["value"].to_list() == [hour for hour in range(700) for _ in range(3)]
