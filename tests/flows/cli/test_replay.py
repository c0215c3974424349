import json
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.pipeline.errors import HeadlandError

DATA = Path(__file__).parents[2] / "data"


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def get_suggestion(*arguments):
    """Return the error message, and the arguments of the command that its last line suggests."""
    with pytest.raises(HeadlandError) as error:
        run_cli(*arguments)
    return str(error.value), shlex.split(str(error.value).splitlines()[-1])[1:]


def read_report(directory):
    """Return report.html with its whitespace collapsed, as a browser renders it."""
    return " ".join(Path(directory, "report.html").read_text(encoding="utf-8").split())


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A temporary working directory, with the system time zone set to Chicago."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TZ", "America/Chicago")
    return tmp_path


def test_unambiguous_file_needs_no_options_and_nothing_is_overwritten(working_directory):
    Path("a.csv").write_text(
        '"Time, GMT-07:00",VWC,Air (C),North\n2026-07-01 12:00,0.3,21,5\n2026-07-01 13:00,0.95,22,5\n'
    )
    Path("a-results").write_text("mine")
    output = " ".join(run_cli("replay", "a.csv").split())
    assert "1 sensor needs attention." in output and "Not checked, for want of a quantity or a unit: North." in output
    assert "VWC: impossible values since 1 Jul. Read 0.95 m3/m3 on 1 Jul 13:00" in output
    assert output.endswith("--sensors a-results-2/draft-sensors.csv Report: a-results-2/report.html")
    assert "Flagged 1 Jul 13:00" in read_report("a-results-2")
    run_cli("replay", "a.csv", "--sensors", "a-results-2/draft-sensors.csv")
    for name in ("findings.jsonl", "standard-sensors.csv"):
        assert Path("a-results-3", name).read_text() == Path("a-results-2", name).read_text()
    Path("a-results-2/draft-sensors.csv").write_text("corrected")
    assert "draft-sensors-2.csv" in run_cli("replay", "a.csv", "--out", "a-results-2")
    assert [Path(name).read_text() for name in ("a-results", "a-results-2/draft-sensors.csv")] == ["mine", "corrected"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_suggested_command_reads_the_draft_in_any_encoding(working_directory, encoding):
    Path("-é.csv").write_text("time,Air pré (°C)\n2026-07-01T12:00Z,21\n", encoding)
    output = run_cli("replay", "./-é.csv", "--encoding", encoding)
    (command,) = (line for line in output.splitlines() if line.strip().startswith("headland replay"))
    run_cli(*shlex.split(command)[1:])
    assert pl.read_parquet("-é-results-2/readings.parquet").select("sensor", "value").rows() == [("Air pré", 21)]


def test_all_missing_options_are_reported_together_and_the_suggestion_runs(working_directory):
    rows = "".join(f"7/{day}/2026 12:00;{value};1,234\n" for day, value in ((1, 68), (2, 77)))
    Path("Jo's é.csv").write_text("Date;Température air;Rain\n" + rows, encoding="cp1252")
    message, command = get_suggestion("replay", "Jo's é.csv", "--farm", "top field", "--out", "out")
    assert message.count("\n- ") == 4
    assert [path.name for path in working_directory.iterdir()] == ["Jo's é.csv"]
    assert " ".join(command).endswith("--date-order mdy --decimal comma --units us")
    run_cli(*command)
    air, rain = pl.read_parquet("out/readings.parquet").drop("sensor", "quality", "reason").head(2).rows()
    assert air == ("top field", datetime(2026, 7, 1, 17, tzinfo=UTC), 20)
    assert rain[2] == pytest.approx(1.234 * 25.4)


def test_standard_time_is_suggested_for_a_logger_that_ignores_dst(working_directory):
    Path("a.csv").write_text("time,air (C)\n2026-03-08 01:30,3\n2026-03-08 02:30,3\n")
    assert get_suggestion("replay", "a.csv")[1][-2:] == ["--timezone", "UTC-06:00"]
    assert get_suggestion("replay", "a.csv", "--timezone", "America/Denver")[1] == [
        "replay",
        "a.csv",
        "--timezone",
        "UTC-07:00",
    ]


def test_unrecognized_headings_produce_a_catalog_to_fill_in(working_directory):
    Path("a.csv").write_text("time,North,Notes\n2026-07-01 12:00,28,mowed\n")
    _, command = get_suggestion("replay", "a.csv")
    assert Path("a-sensors.csv").read_text() == "sensor,quantity,unit\nNorth,,\nNotes,ignore,\n"
    Path("a-sensors.csv").write_text("sensor,quantity,unit\nNorth,soil_moisture,%\nNotes,ignore,\n")
    assert "Not checked: Notes (the catalog ignores it)" in run_cli(*command)


@pytest.mark.parametrize(("zone", "local_time"), [("America/Chicago", "07:00 CDT"), ("UTC+05:30", "17:30 IST")])
def test_findings_and_report_use_the_given_time_zone(working_directory, zone, local_time):
    Path("a.csv").write_text("time,vwc\n2026-07-01T11:00Z,0.3\n2026-07-01T12:00Z,0.95\n")
    run_cli("replay", "a.csv", "--timezone", zone)
    assert f"1 Jul {local_time}" in json.loads(Path("a-results/findings.jsonl").read_text())["message"]
    assert f"Flagged 1 Jul {local_time}" in read_report("a-results")


def test_shuffled_and_duplicated_rows_give_the_same_results(shared, tmp_path):
    path = shared / "data/real-faults/kings_creek_10.csv.gz"
    table = pl.read_csv(path, infer_schema=False)
    pl.concat([table, table[:500]]).sample(fraction=1, shuffle=True, seed=1).write_csv(
        tmp_path / "b.tsv", separator="\t"
    )
    for source, out in ((path, "a"), (tmp_path / "b.tsv", "b")):
        run_cli("replay", source, "--sensors", DATA / "kings-creek.sensors.csv", "--farm", "k", "--out", tmp_path / out)
    texts = [(tmp_path / out / "findings.jsonl").read_text() for out in "ab"]
    first, second = (re.sub(r"(?m), between lines .*$", "", text) for text in texts)  # an outage names its lines
    assert first == second != ""
    assert pl.read_parquet(tmp_path / "a/readings.parquet").equals(pl.read_parquet(tmp_path / "b/readings.parquet"))


def test_an_unknown_sensor_is_stored_unassessed_and_reported(tmp_path):
    (tmp_path / "a.csv").write_text("sensor,time,value\nair,2026-07-01T12:00Z,21\nec,2026-07-01T12:00Z,3\n")
    output = run_cli("replay", tmp_path / "a.csv", "--sensors", DATA / "wide.sensors.csv", "--out", tmp_path / "out")
    assert "stored unassessed: a/ec" in output
    readings = pl.read_parquet(tmp_path / "out/readings.parquet").select("farm", "sensor", "quality")
    assert readings.rows() == [("a", "air", "good"), ("a", "ec", "unassessed")]


def test_an_invalid_last_line_leaves_no_output(tmp_path):
    (tmp_path / "a.csv").write_text("time,air (C)\n2026-07-01T12:00Z,21\n2026-07-01T13:00Z,warm\n")
    with pytest.raises(HeadlandError, match="line 3"):
        run_cli("replay", tmp_path / "a.csv", "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_daily_record_lists_assumptions_and_has_no_frost_findings(shared, tmp_path):
    path = shared / "data/formats/ghcnd_cdo_pullman_head.csv"
    summary = json.loads(run_cli("replay", path, "--out", tmp_path, "--json"))
    assert all(phrase in " ".join(summary["notes"]) for phrase in ("GHCN-daily", "degF", "Each row is a day"))
    assert not any(check.startswith("frost") for check in summary["findings"])


def test_inspect_describes_a_file_and_its_draft_replays(tmp_path):
    path, draft = tmp_path / "a.csv", tmp_path / "sensors.csv"
    rows = "".join(f"2026-07-01 {hour}:00,28.{hour},{60 + hour},ok\n" for hour in (1, 2, 3, 4, 9))
    path.write_text("Date Time,=VWC 30cm,Air temp (°F),Status (text)\n" + rows, encoding="utf-8")
    summary = json.loads(run_cli("inspect", path, "--draft", draft, "--json"))
    assert (summary["timezone"], summary["first"], summary["step_s"]) == (None, "2026-07-01T01:00:00", 3600)
    assert summary["longest_gaps"] == [{"after": "2026-07-01T04:00:00", "length_s": 5 * 3600}]
    assert draft.read_text(encoding="utf-8").splitlines() == [
        "sensor,quantity,unit,depth_m",
        "'=VWC 30cm,soil_moisture,%,0.3",
        "Air temp,air_temperature,°F,",
        "Status (text),ignore,,",
    ]
    run_cli("replay", path, "--sensors", draft, "--timezone", "UTC", "--out", tmp_path / "out")
    first = pl.read_parquet(tmp_path / "out/readings.parquet").select("sensor", "value").head(2)
    assert first.rows() == [("=VWC 30cm", 0.281), ("Air temp", pytest.approx(16.1111111))]
    with pytest.raises(HeadlandError, match="exists already"):
        run_cli("inspect", path, "--draft", draft)
