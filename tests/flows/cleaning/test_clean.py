import codecs
import os
import zipfile
from datetime import date, datetime
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from logger_files import AIR, SOIL, TIME, make_logger_table, set_values, write_logger_file
from typer.testing import CliRunner

from headland.flows.clean import clean
from headland.flows.cleaning import spool, workbook
from headland.flows.cli import app
from headland.pipeline.catalog import Sensor
from headland.pipeline.errors import HeadlandError
from headland.producers.files import text

HEALTHY = make_logger_table()
FAULTY = set_values(set_values(HEALTHY, AIR, 100, 190.5), AIR, 120, -9999)
AIR_FLAG, AIR_REASON = f"{AIR}_flag", f"{AIR}_reason"
ZONE = "America/Chicago"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_clean(*arguments):
    result = CliRunner().invoke(app, ["clean", *map(str, arguments), "--timezone", ZONE], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def read_text_table(path, **options):
    return pl.read_csv(path, infer_schema=False, **options)


def read_sheet(path, name="Data"):
    return pl.DataFrame(fastexcel.read_excel(path).load_sheet(name))


def test_only_faulty_cells_change_and_each_has_a_flag_and_a_reason():
    source = write_logger_file(FAULTY.with_columns(Operator=pl.lit("007")), Path("north.csv"), float_precision=2)
    original = source.read_bytes()
    output = run_clean(source, "--out", "cleaned.csv")
    cleaned, expected = read_text_table("cleaned.csv"), read_text_table(source)
    assert cleaned.columns == [TIME, AIR, AIR_FLAG, AIR_REASON, SOIL, f"{SOIL}_flag", f"{SOIL}_reason", "Operator"]
    assert cleaned.select(expected.columns).equals(expected.with_columns(expected[AIR].scatter([100, 120], None)))
    expected_flags = [("good", None), ("bad", "range"), ("missing", None)]
    assert cleaned[[99, 100, 120], [AIR_FLAG, AIR_REASON]].rows() == expected_flags
    assert source.read_bytes() == original
    for methods in (output, Path("cleaned.csv.methods.txt").read_text()):
        assert "Of 960 values from 2 sensors" in methods and "1 (0.1%; range 1) are bad and were removed" in methods
        assert "No value was changed or estimated." in methods


@pytest.mark.parametrize("name", ["cleaned.parquet", "cleaned.xlsx"])
def test_typed_outputs_have_numbers_local_times_and_text(name):
    table = FAULTY.with_columns(Plot=pl.lit("007"), Count=pl.int_range(pl.len()), Comment=pl.lit("=1+1 & <b>_x0041_"))
    run_clean(write_logger_file(table, Path("north.csv")), "--out", name)
    cleaned = pl.read_parquet(name) if name.endswith("parquet") else read_sheet(name)
    expected = table.with_columns(table[AIR].scatter([100, 120], None))
    assert cleaned.select(table.columns).rows() == expected.rows()
    assert cleaned[AIR_FLAG].dtype == pl.String and cleaned[AIR_REASON][100] == "range"


def test_a_workbook_has_no_formula_and_describes_the_cleaning():
    table = FAULTY.with_columns(pl.lit("=HYPERLINK(1)").alias("=A1"))
    run_clean(write_logger_file(table, Path("=north.csv")), "--out", "cleaned.xlsx")
    with zipfile.ZipFile("cleaned.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
    assert read_sheet("cleaned.xlsx")["=A1"][0] == "=HYPERLINK(1)"
    assert read_sheet("cleaned.xlsx", "Sensors").select("unit", "bad", "missing").row(0) == ("°F", 1, 1)
    assert read_sheet("cleaned.xlsx", "Findings").select("check", "start").rows() == [
        ("range", datetime(2026, 4, 5, 4))
    ]
    assert "were screened" in read_sheet("cleaned.xlsx", "Methods").columns[0]


def test_formulas_are_escaped_in_csv_but_numbers_are_not():
    comments = pl.Series("@note", ["=1+1", "-2+3", " +cmd", "-4.5", "---", "'=1"] * 80)
    run_clean(write_logger_file(HEALTHY.with_columns(comments), Path("north.csv")), "--out", "cleaned.csv")
    assert read_text_table("cleaned.csv")["'@note"][:6].to_list() == ["'=1+1", "'-2+3", "'+cmd", "-4.5", "---", "'=1"]


def test_rows_beyond_excels_limit_continue_on_further_sheets(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 201)
    output = run_clean(write_logger_file(HEALTHY, Path("north.csv")), "--out", "cleaned.xlsx")
    sheets = [read_sheet("cleaned.xlsx", name)[TIME, AIR] for name in ("Data", "Data 2", "Data 3")]
    assert [sheet.height for sheet in sheets] == [200, 200, 80] and "continue on 3 sheets" in output
    assert pl.concat(sheets).rows() == HEALTHY[TIME, AIR].rows()


@pytest.mark.parametrize(
    "out",
    [
        "data/north.csv",
        "./data/../data/north.csv",
        "absent/../data/north.csv",
        "soft.csv",
        "hard.csv",
        "link/north.csv",
    ],
)
@pytest.mark.parametrize("source", ["data/north.csv", "data"])
def test_the_original_is_never_overwritten(source, out):
    original = write_logger_file(FAULTY, Path("data/north.csv")).read_bytes()
    Path("soft.csv").symlink_to("data/north.csv")
    Path("link").symlink_to("data")
    os.link("data/north.csv", "hard.csv")
    with pytest.raises(HeadlandError, match="would be overwritten"):
        run_clean(source, "--out", out)
    assert Path("data/north.csv").read_bytes() == Path("hard.csv").read_bytes() == original
    assert sorted(path.name for path in Path().iterdir()) == ["data", "hard.csv", "link", "soft.csv"]


def test_neither_the_annotations_nor_a_skipped_file_is_overwritten():
    write_logger_file(FAULTY, Path("data/north.csv"))
    Path("data/budget.csv").write_text("item,cost\nprobe,120\n")
    Path("notes.csv").write_text("kind,sensor\n")
    for out in ("data/budget.csv", "notes.csv"):
        with pytest.raises(HeadlandError, match="would be overwritten"):
            run_clean("data", "--annotations", "notes.csv", "--out", out)


def test_an_unsupported_suffix_is_refused_before_reading():
    with pytest.raises(HeadlandError, match=r"--out must end in one of \.csv"):
        run_clean("absent.csv", "--out", "cleaned.xls")


def test_overlapping_downloads_become_one_table_and_a_second_run_is_the_same(monkeypatch):
    monkeypatch.setattr(spool, "_SORT_CELLS", 1)
    write_logger_file(FAULTY[200:], Path("data/a.csv"))
    write_logger_file(FAULTY[:250].drop(SOIL), Path("data/b.csv"))
    assert "50 fewer" in run_clean("data", "--out", "data/cleaned.csv", "--date-order", "mdy")
    first_run = Path("data/cleaned.csv").read_bytes()
    cleaned = pl.read_csv(first_run, infer_schema_length=None)
    assert cleaned[AIR].equals(FAULTY[AIR].clone().scatter([100, 120], None))
    assert cleaned[SOIL][200:240].equals(FAULTY[SOIL][200:240]) and set(cleaned[f"{SOIL}_flag"][:200]) == {"missing"}
    run_clean("data", "--out", "data/cleaned.csv", "--date-order", "mdy")
    assert Path("data/cleaned.csv").read_bytes() == first_run


def test_conflicting_values_are_both_suspect():
    table = pl.concat([HEALTHY[:51], set_values(HEALTHY, AIR, 50, 60.0)[50:]])
    run_clean(write_logger_file(table, Path("north.csv")), "--out", "cleaned.csv")
    assert (
        read_text_table("cleaned.csv")[50:52, [AIR, AIR_FLAG, AIR_REASON]].rows() == [(None, "suspect", "conflict")] * 2
    )


def test_a_networks_stations_are_named_and_annotated_separately():
    write_logger_file(HEALTHY, Path("data/north.csv"))
    write_logger_file(HEALTHY.with_columns((pl.col(AIR, SOIL) + 1).round(1)), Path("data/south.csv"))
    Path("data/visits.csv").write_text(f"station,kind,sensor,start,end\nsouth,bad,{AIR},2026-04-02,2026-04-02")
    run_clean("data", "--out", "cleaned.csv", "--annotations", "data/visits.csv")
    cleaned = pl.read_csv("cleaned.csv")
    assert cleaned["station"].to_list() == ["north"] * 480 + ["south"] * 480
    assert (cleaned[AIR_REASON] == "annotation: bad").arg_true().to_list() == list(range(504, 528))


def test_a_row_with_a_wrong_clock_stays_in_position_and_is_bad():
    table = HEALTHY.with_columns(HEALTHY[TIME].clone().scatter(300, datetime(2000, 1, 1)))
    run_clean(write_logger_file(table, Path("north.csv")), "--out", "cleaned.csv")
    assert read_text_table("cleaned.csv").row(300)[:4] == ("01/01/2000 00:00", None, "bad", "clock")


def test_a_european_file_keeps_its_delimiter_decimal_comma_and_byte_order_mark():
    options = {"separator": ";", "decimal_comma": True, "include_bom": True}
    write_logger_file(FAULTY, Path("north.csv"), "%d.%m.%Y %H:%M", **options)
    run_clean("north.csv", "--out", "cleaned.csv", "--fill-gaps", "1h")
    assert Path("cleaned.csv").read_bytes().startswith(codecs.BOM_UTF8)
    cleaned = pl.read_csv("cleaned.csv", separator=";", decimal_comma=True)
    assert cleaned[AIR].to_list() == pytest.approx(HEALTHY[AIR].to_list(), abs=1)


def test_a_workbooks_percent_cells_and_split_times_are_returned_as_displayed():
    with xlsxwriter.Workbook("north.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Date", "Time", SOIL])
        for index, (time, value) in enumerate(HEALTHY[TIME, SOIL].iter_rows(), 1):
            sheet.write_row(index, 0, [time.date(), time.time(), value / 100])
    run_clean("north.xlsx", "--out", "cleaned.csv")
    assert read_text_table("cleaned.csv").row(1)[:3] == ("2026-04-01", "01:00:00", str(HEALTHY[SOIL][1]))


def test_a_frame_keeps_its_types_and_its_row_order():
    frame = FAULTY.reverse().with_columns(pl.col(AIR).cast(pl.Float32), pl.col(TIME).dt.replace_time_zone(ZONE))
    frame = frame.with_columns(pl.lit("mine").alias(AIR_FLAG), Plot=pl.lit("12"))
    result = clean(frame, qartod=True)
    assert result.table.select(frame.columns).equals(frame.with_columns(frame[AIR].clone().scatter([359, 379], None)))
    assert result.table[f"{AIR_FLAG}_2"].gather([0, 359, 379]).to_list() == [1, 9, 4]
    unchecked = clean(HEALTHY[TIME, SOIL], [Sensor(SOIL, "other", "")], timezone=ZONE, qartod=True)
    assert set(unchecked.table[f"{SOIL}_flag"]) == {2}
    assert "QARTOD" in result.methods and "range" in [finding.check for finding in result.findings]


def test_a_long_table_keeps_each_rows_unit():
    frame = pl.DataFrame({"time": HEALTHY[TIME], "sensor": "air", "value": FAULTY[AIR], "unit": "degF"})
    frame = pl.concat([frame, frame.with_columns(sensor=pl.lit("unlisted"))])
    Path("notes.csv").write_text("kind,sensor,start,offset\ncalibration,air,2026-04-20,1")
    sensors = [Sensor("air", "air_temperature", "degC")]
    table = clean(frame, sensors, timezone=ZONE, fill_gaps="1h", annotations="notes.csv").table
    assert table.columns == ["time", "sensor", "value", "value_flag", "value_reason", "unit"]
    assert table["value"][100] == pytest.approx(HEALTHY[AIR][100], abs=1)
    assert table["value_reason"][100] == "range; estimated by filling"
    assert table.row(479)[2:4] == (pytest.approx(HEALTHY[AIR][479] + 1.8), "estimated")
    assert table.row(580)[2:5] == (190.5, "unassessed", "uncataloged")


def test_daily_rows_have_dates():
    Path("daily.csv").write_text(
        f"Date,{AIR}\n" + "".join(f"2026-04-{day:02},{50 + day % 7}\n" for day in range(1, 20))
    )
    run_clean("daily.csv", "--out", "cleaned.parquet")
    assert pl.read_parquet("cleaned.parquet")["Date"][0] == date(2026, 4, 1)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), block_size=st.sampled_from([2_000, 4_000_000]))
def test_flags_follow_their_rows_in_any_order_and_across_chunks(tmp_path_factory, seed, block_size):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("shuffled")
    faulty_rows = rng.choice(np.arange(0, 480, 60), 3, replace=False)
    table = set_values(HEALTHY, AIR, faulty_rows, 190.5)[rng.permutation(480)]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(text.Text.iter_blocks, "__defaults__", (block_size,))
        run_clean(write_logger_file(table, directory / "north.csv"), "--out", directory / "cleaned.parquet")
    cleaned = pl.read_parquet(directory / "cleaned.parquet")
    assert cleaned[TIME].to_list() == table[TIME].to_list()
    assert (cleaned[AIR_FLAG] == "bad").to_list() == (table[AIR] == 190.5).to_list()


def test_unnamed_columns_are_numbered_or_dropped_if_empty_and_any_heading_is_literal():
    Path("north.csv").write_text(f",time,{AIR},*,^a$,,\n0,2026-04-01 10:00,50,=x,=y,,\n1,2026-04-01 11:00,51,a,b,,\n")
    run_clean("north.csv", "--out", "cleaned.csv")
    assert Path("cleaned.csv").read_text().splitlines()[:2] == [
        f"column 1,time,{AIR},{AIR_FLAG},{AIR_REASON},*,^a$",
        "0,2026-04-01 10:00,50,good,,'=x,'=y",
    ]


def test_a_nested_column_requires_parquet():
    HEALTHY.with_columns(tags=pl.lit(["a"])).write_parquet("north.parquet")
    with pytest.raises(HeadlandError, match="'tags' has type List"):
        run_clean("north.parquet", "--out", "cleaned.xlsx")


def test_a_later_download_in_another_unit_does_not_mix_units_in_one_column():
    Path("data").mkdir()
    Path("data/log-1.csv").write_text("time,air temp\n,degF\n2026-04-01 10:00,50\n2026-04-01 11:00,51.8\n")
    Path("data/log-2.csv").write_text("time,air temp\n,degC\n2026-04-01 12:00,12\n2026-04-01 13:00,13\n")
    run_clean("data", "--out", "cleaned.csv", "--stations", "one")
    assert read_text_table("cleaned.csv")["air temp"].to_list() == ["50", "51.8", "53.6", "55.4"]


def test_values_in_tenths_stay_in_tenths():
    rows = (f"260,202604{day:02},{'' if day == 3 else 100 + 2 * day}\n" for day in range(1, 6))
    Path("etmgeg_260.txt").write_text("# STN,YYYYMMDD,TG\n" + "".join(rows))
    run_clean("etmgeg_260.txt", "--out", "cleaned.parquet", "--fill-gaps", "1d")
    assert pl.read_parquet("cleaned.parquet")["TG"].to_list() == [102, 104, 106, 108, 110]
