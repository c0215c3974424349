from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter
from logger_files import AIR, OPTIONS, SOIL, add_offsets, make_logger_table, set_values, write_logger_file

from headland.flows.annotations.reader import read_annotations
from headland.flows.output import write_results
from headland.flows.replay import replay, replay_stream
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.times import ALL_TIME, to_epoch_ms
from headland.producers.files.recording import Recording

HEADER = "kind,sensor,start,end,check,offset,end_offset,gain,note\n"
HEALTHY = make_logger_table()
STUCK = set_values(HEALTHY, AIR, slice(240, 288), 55.5)  # 11 and 12 April


def assess_file(directory, table, rows):
    """Return the findings' checks, the air and the soil readings, and the notes."""
    (directory / "annotations.csv").write_text(HEADER + rows)
    with Recording([write_logger_file(table, directory / "north.csv")], None, OPTIONS) as recording:
        annotations = read_annotations(directory / "annotations.csv", recording)
        results = write_results(directory, replay_stream(recording), annotations)
    readings = pl.read_parquet(directory / "readings.parquet").sort("time", maintain_order=True)
    air, soil = (readings.filter(pl.col("sensor").str.contains(pattern)) for pattern in ("(?i)air", "(?i)vwc"))
    checks = [finding.check for finding in results.findings if not finding.check.startswith("frost")]
    return checks, air, soil, results.annotation_notes


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    with Recording(
        [write_logger_file(HEALTHY, tmp_path_factory.mktemp("data") / "north.csv")], None, OPTIONS
    ) as opened:
        yield opened


def parse_text(recording, directory, text):
    (directory / "notes.csv").write_text(text)
    return read_annotations(directory / "notes.csv", recording)


def to_utc_ms(day, hour, minute=0):
    return to_epoch_ms(datetime(2026, 4, day, hour, minute, tzinfo=UTC))


def test_maintenance_readings_are_bad_and_open_no_finding(tmp_path):
    table = set_values(HEALTHY, SOIL, slice(249, 252), -5)  # the probe lies on the grass
    assert assess_file(tmp_path, table, "")[0] == ["range"]
    checks, air, soil, notes = assess_file(tmp_path, table, "maintenance,,2026-04-11 09:00,2026-04-11 11:00,,,,,mowed")
    assert checks == []
    for readings in (air, soil):
        assert readings["quality"][248:253].to_list() == ["good", "bad", "bad", "bad", "good"]
        assert readings["reason"][249] == "annotation: maintenance (mowed)"
    assert soil["value"][249] == -0.05
    assert notes == ["Annotations applied from annotations.csv: 1 maintenance."]


def test_a_false_alarm_removes_the_whole_finding_and_restores_its_readings(tmp_path):
    checks, air, *_ = assess_file(tmp_path, STUCK, "")
    assert "stuck" in checks and set(air["reason"][240:288]) == {"stuck"}
    checks, air, _, notes = assess_file(tmp_path, STUCK, f"wrong finding,{AIR},2026-04-12")
    assert "stuck" not in checks
    assert set(air[240:288].select("quality", "reason").rows()) == {("good", "annotation: false_alarm")}
    assert "They removed" in notes[0]


def test_a_finding_remains_while_it_flags_readings_outside_the_false_alarm(tmp_path):
    checks, air, *_ = assess_file(tmp_path, STUCK, f"false_alarm,{AIR},2026-04-11,2026-04-11")
    assert "stuck" in checks
    assert (air["quality"][263], air["quality"][264]) == ("good", "bad")


def test_a_false_alarm_that_names_a_check_leaves_other_checks_flags(tmp_path):
    table = set_values(STUCK, AIR, 100, 190.5)
    checks, air, *_ = assess_file(tmp_path, table, f"false_alarm,{AIR},2026-04-01,2026-04-20,range")
    assert "stuck" in checks and "range" not in checks
    assert (air["reason"][100], air["reason"][260]) == ("annotation: false_alarm", "stuck")


def test_a_replacement_resets_the_baseline(tmp_path):
    table = add_offsets(HEALTHY, AIR, slice(250, None), 45)
    assert "bias" in assess_file(tmp_path, table, "")[0]
    checks, air, *_ = assess_file(tmp_path, table, f"probe replaced,{AIR},2026-04-11 09:30")
    assert checks == [] and set(air["quality"]) == {"good"} and air.height == HEALTHY.height


def test_a_calibration_applies_in_the_sensors_unit_before_the_checks(tmp_path):
    _, expected, *_ = assess_file(tmp_path, HEALTHY, "")
    table = add_offsets(HEALTHY, AIR, slice(250, None), 45)
    checks, air, *_ = assess_file(tmp_path, table, f"calibration,{AIR},2026-04-11 10:00,,,-45")
    assert checks == [] and air["value"].to_list() == pytest.approx(expected["value"].to_list())
    assert air["reason"][249:251].to_list() == [None, "annotation: calibration"]


def test_an_end_offset_is_prorated_and_a_gain_multiplies(tmp_path):
    *_, soil, _ = assess_file(tmp_path, HEALTHY, f"calibration,{SOIL},2026-04-01,2026-04-10,,0,4,1.1")
    raw = HEALTHY[SOIL]
    expected = [1.1 * raw[0], 1.1 * raw[120] + 2, raw[240]]
    assert (soil["value"].gather([0, 120, 240]) * 100).to_list() == pytest.approx(expected)


def test_lines_without_effect_are_named(tmp_path):
    *_, notes = assess_file(tmp_path, HEALTHY, f"bad,{AIR},2025-04-01,2025-04-02\nfalse_alarm,{AIR},2026-04-05")
    assert notes == ["These lines of annotations.csv match no reading or finding, and had no effect: 2, 3."]


def test_replay_applies_annotations(recording, tmp_path):
    annotations = parse_text(recording, tmp_path, "kind,sensor,start,end\nbad,all,2026-04-05,2026-04-05")
    result = replay(recording, tmp_path / "out", annotations=annotations)
    assert result.qualities["bad"] == 48 and "Annotations applied from notes.csv: 1 bad." in result.notes


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("bad,all,2026-04-05,2026-04-06", (to_utc_ms(5, 5), to_utc_ms(7, 5))),
        ("bad,all,2026-04-05 09:00,2026-04-05 10:00", (to_utc_ms(5, 14), to_utc_ms(5, 15) + 1)),
        ("bad,all,2026-04-05 00:00,2026-04-06 00:00", (to_utc_ms(5, 5), to_utc_ms(6, 5) + 1)),
        ("bad,all,5 Apr 2026 9:00 pm,", (to_utc_ms(6, 2), ALL_TIME.end_ms)),
        ("bad,all,,2026-04-05T09:00Z", (ALL_TIME.start_ms, to_utc_ms(5, 9) + 1)),
        ("bad,all,4/5/2026,4/13/2026", (to_utc_ms(5, 5), to_utc_ms(14, 5))),
        ("Maintenance visit,,2026-04-05 09:30,", (to_utc_ms(5, 14, 30), to_utc_ms(5, 15, 30))),
        ("maintenance,,2026-04-05,", (to_utc_ms(5, 5), to_utc_ms(6, 5))),
        ("replaced,all,2026-04-05 09:30,", (to_utc_ms(5, 14, 30), to_utc_ms(5, 14, 30))),
    ],
)
def test_times_are_local_and_ends_are_inclusive(recording, tmp_path, row, expected):
    assert [entry.span for entry in parse_text(recording, tmp_path, f"Type,Sensor,From,To\n{row}")] == [expected]


def test_a_workbook_reads_like_text(recording, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "notes.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Field notes"])
        sheet.write_row(2, 0, ["kind", "sensor", "start", "end"])
        sheet.write_row(3, 0, ["bad", "air*", datetime(2026, 4, 5, 9, 30), datetime(2026, 4, 6)])
    (annotation,) = read_annotations(tmp_path / "notes.xlsx", recording)
    assert annotation.span == (to_utc_ms(5, 14, 30), to_utc_ms(7, 5)) and len(annotation.sensors) == 1


def test_an_ambiguous_date_requires_the_date_order(recording, tmp_path):
    text = "kind;sensor;start\nbad;all;05/04/2026"
    with pytest.raises(HeadlandError, match=r"line 2: cannot tell whether the day or the month"):
        parse_text(recording, tmp_path, text)
    with Recording(recording.paths, None, replace(OPTIONS, date_order="mdy")) as ordered:
        assert parse_text(ordered, tmp_path, text.replace("05/04", "04/05"))[0].span[0] == to_utc_ms(5, 5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("maintanance,,2026-04-05", "did you mean 'maintenance'"),
        ("bad,Air tmp,2026-04-05", "unknown sensor 'Air tmp'"),
        ("bad,,2026-04-05", "requires a sensor"),
        ("replaced,all,", "requires a start"),
        ("bad,all,2026-04-05,2026-04-03", "is before the start"),
        ("bad,all,yesterday", "cannot read 'yesterday' as a time"),
        ("false_alarm,all,2026-04-05,,stuk", "did you mean 'stuck'"),
        ("bad,all,2026-04-05,,,3", "applies only to the kind calibration"),
        (f"calibration,{AIR},2026-04-05,,,3 F", "expected a number"),
        (f"calibration,{AIR},2026-04-05,,,#N/A", "expected a number"),
        (f"calibration,{AIR},2026-04-05,,,0,3", "requires both a start and an end"),
        (f"calibration,{AIR},2026-04-05,,,,,0", "expected a positive number"),
        ("calibration,all,2026-04-05,,,3", "several quantities"),
    ],
)
def test_an_invalid_row_is_refused_with_its_line(recording, tmp_path, row, message):
    with pytest.raises(HeadlandError, match=f"line 2: .*{message}"):
        parse_text(recording, tmp_path, HEADER + row)


def test_an_unknown_column_is_refused(recording, tmp_path):
    with pytest.raises(HeadlandError, match="unknown column 'ofset'; did you mean 'offset'"):
        parse_text(recording, tmp_path, "kind,sensor,start,ofset\n")


def test_several_note_columns_are_joined(recording, tmp_path):
    (annotation,) = parse_text(recording, tmp_path, "kind,sensor,Reason,Who,Comments\nbad,all,flood,AB,see log")
    assert annotation.reason == "annotation: bad (flood; see log)"
