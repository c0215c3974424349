import csv
import json
import shutil
from datetime import UTC, datetime

import fastavro
import polars as pl
import pytest
from exports import FARM, FORMATS, NAMES, assert_same_results, convert_raw_values, make_eventful_record, run_cli

from headland.flows.export import parse_span
from headland.flows.output import write_results
from headland.pipeline.errors import HeadlandError
from headland.pipeline.export import avro_reader, sources, tables
from headland.pipeline.export.verify import verify_export
from headland.pipeline.model.times import ALL_TIME, load_timezone, to_epoch_ms


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    write_results(directory, make_eventful_record("spring", days=7))
    return directory


@pytest.fixture(scope="module")
def exports(results, tmp_path_factory):
    """Write and read in small chunks, to exercise every chunk boundary."""
    directory = tmp_path_factory.mktemp("exports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "MAX_WINDOW_READINGS", 3_000)
        patch.setattr(tables, "_CHUNK_READINGS", 2_500)
        patch.setattr(tables, "_CHUNK_BYTES", 200_000)
        patch.setattr(avro_reader, "CHUNK_ROWS", 2_500)
        for file_format in FORMATS:
            run_cli("export", results, "--format", file_format, "--out", directory / file_format)
        yield directory


@pytest.fixture
def csv_export(exports, tmp_path):
    return shutil.copytree(exports / "csv", tmp_path / "copy")


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_verifies_and_replays_to_the_same_results(results, exports, tmp_path, file_format):
    assert run_cli("verify", exports / file_format).startswith("Intact")
    assert verify_export(exports / file_format).manifest.sensors == verify_export(exports / "parquet").manifest.sensors
    run_cli("replay", exports / file_format, "--out", tmp_path)
    assert_same_results(results, tmp_path)
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("file_format", FORMATS[:4])
def test_the_readings_file_replays_alone_without_notices(results, exports, tmp_path, file_format):
    directory = exports / file_format
    run_cli("replay", directory / f"readings.{file_format}", "--sensors", directory / "sensors.csv", "--out", tmp_path)
    paths = results / "readings.parquet", tmp_path / "readings.parquet"
    expected, actual = (pl.read_parquet(path).sort("time", "sensor") for path in paths)
    assert convert_raw_values(expected).drop("quality", "reason").equals(actual.drop("quality", "reason"))
    assert not expected["quality"].equals(actual["quality"])


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_includes_the_frost_outlooks(results, exports, file_format):
    expected = pl.read_parquet(results / "frost.parquet").sort("time", "sensor")
    if file_format == "csv":
        actual = pl.read_csv(exports / "csv/frost.csv", schema=expected.schema).with_columns(farm=pl.lit(FARM))
    else:
        actual = pl.read_parquet(exports / file_format / "frost.parquet")
    assert expected["expected_at"].count() and actual.equals(expected)


def test_no_cell_of_a_csv_is_a_formula(exports):
    for name in ("readings.csv", "frost.csv", "findings.csv", "sensors.csv"):
        cells = {cell for row in read_csv_rows(exports / "csv" / name) for cell in row}
        assert f"'{FARM}" in cells
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


def get_grade(observation):
    return observation["resultQuality"], observation.get("parameters", {}).get("reason")


def test_avro_and_sensorthings_contain_the_same_readings(results, exports):
    expected = sorted(convert_raw_values(pl.read_parquet(results / "readings.parquet")).drop("farm").rows())
    with (exports / "avro/readings.avro").open("rb") as file:
        records = [(reading, record["time"]) for record in fastavro.reader(file) for reading in record["readings"]]
    rows = [(entry["sensor"], time, entry["value"], entry["quality"], entry["reason"]) for entry, time in records]
    assert sorted(rows) == expected

    thing = json.loads((exports / "sensorthings/sensorthings.json").read_bytes())
    actual = [
        (stream["name"], datetime.fromisoformat(reading["phenomenonTime"]), reading["result"], *get_grade(reading))
        for stream in thing["Datastreams"]
        for reading in stream["Observations"]
    ]
    assert (thing["name"], sorted(actual)) == (FARM, expected)
    assert thing["Locations"][0]["location"] == {"type": "Point", "coordinates": [-90, 41]}
    air = next(stream for stream in thing["Datastreams"] if stream["name"] == "station.air")
    assert air["unitOfMeasurement"]["symbol"] == "degC"
    assert air.keys() >= {"description", "observationType"}
    assert air["Sensor"].keys() == {"name", "description", "encodingType", "metadata"}
    assert air["ObservedProperty"].keys() == {"name", "description", "definition"}


def test_window_size_is_bounded_with_an_uneven_rate(results, tmp_path, monkeypatch):
    directory = shutil.copytree(results, tmp_path / "uneven")
    readings = pl.read_parquet(directory / "readings.parquet")
    readings = pl.concat([readings, readings[:1].with_columns(pl.col("time").dt.offset_by("-70y"))])
    readings.write_parquet(directory / "readings.parquet")
    monkeypatch.setattr(sources, "MAX_WINDOW_READINGS", 1_000)
    windows = list(sources.iter_windows(sources.DirectorySource(directory, FARM), ALL_TIME))
    assert max(window.height for window in windows) <= 1_000
    assert pl.concat(windows).equals(readings.sort("time", "sensor"))


def test_a_span_covers_local_days_and_includes_the_initial_notices(results, tmp_path):
    run_cli("export", results, "--from", "2026-03-08", "--to", "2026-03-08", "--out", tmp_path / "day")
    manifest = verify_export(tmp_path / "day").manifest
    # Daylight saving time began that night.
    assert (manifest.first, manifest.last) == (
        datetime(2026, 3, 8, 6, tzinfo=UTC),
        datetime(2026, 3, 9, 4, 30, tzinfo=UTC),
    )
    notices = map(json.loads, (tmp_path / "day/notices.jsonl").read_bytes().splitlines())
    assert [line["notice"]["kind"] for line in notices] == ["catalog", "forecast"]
    assert 0 < manifest.findings < len((results / "findings.jsonl").read_bytes().splitlines())
    run_cli("replay", tmp_path / "day", "--out", tmp_path / "again")


@pytest.mark.parametrize(
    ("start", "end", "first", "after"),
    [
        ("2024-02", "2024-02", "2024-02-01", "2024-03-01"),
        ("2007", "2007-12", "2007-01-01", "2008-01-01"),
        ("2007-03-04", "2009", "2007-03-04", "2010-01-01"),
    ],
)
def test_a_month_or_year_bound_is_inclusive(start, end, first, after):
    midnights_ms = tuple(to_epoch_ms(datetime.fromisoformat(f"{day}T00:00-06:00")) for day in (first, after))
    assert parse_span(start, end, load_timezone("America/Chicago")) == midnights_ms


def test_the_sensors_option_replaces_an_expired_catalog(results, exports, tmp_path):
    directory = shutil.copytree(results, tmp_path / "expired")
    (directory / "notices.jsonl").write_bytes((results / "notices.jsonl").read_bytes().splitlines(keepends=True)[1])
    with pytest.raises(HeadlandError, match="give one with --sensors"):
        run_cli("export", directory, "--out", tmp_path / "export")
    run_cli("export", directory, "--sensors", exports / "csv/sensors.csv", "--out", tmp_path / "export")
    assert json.loads(run_cli("replay", tmp_path / "export", "--out", tmp_path / "again", "--json"))["sensors"] == 24


def test_the_summary_lists_faults(exports):
    summary = (exports / "csv/summary.txt").read_text(encoding="utf-8")
    assert "From 4 Mar 2026 18:00" in summary
    assert "bed3.temp.c, 7 Mar 2026 18:00 to" in summary


def test_verify_reports_every_missing_or_altered_file(csv_export):
    header, *rows = read_csv_rows(csv_export / "readings.csv")
    next(row for row in rows if row[1] == "station.air")[3] = "99"
    rows.remove(next(row for row in rows if row[1] == NAMES["bed3.vwc.a"]))
    with (csv_export / "readings.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    (csv_export / "findings.jsonl").write_text("")
    (csv_export / "sensors.csv").unlink()
    (csv_export / "notes.txt").write_text("mine")
    result = verify_export(csv_export)
    prefixes = [
        "findings.jsonl is altered: it has 0 lines",
        "readings.csv is altered",
        "sensors.csv is missing",
        f"readings.csv: sensor {NAMES['bed3.vwc.a']!r} has 335 readings, and had 336",
        "readings.csv: sensor 'station.air' has a changed",
    ]
    assert [problem[: len(prefix)] for problem, prefix in zip(result.problems, prefixes, strict=True)] == prefixes
    assert result.unlisted == ["notes.txt"]
    for command in (["verify", csv_export], ["replay", csv_export, "--out", csv_export / "again"]):
        with pytest.raises(HeadlandError, match=r"findings\.jsonl is altered"):
            run_cli(*command)


@pytest.mark.parametrize("file_format", FORMATS[:4])
def test_verify_reports_a_truncated_readings_file(exports, tmp_path, file_format):
    path = shutil.copytree(exports / file_format, tmp_path / "copy") / f"readings.{file_format}"
    path.write_bytes(path.read_bytes()[:5_000])
    first, *others = verify_export(path.parent).problems
    assert first.startswith(f"{path.name} is altered: it has 5,000 bytes")
    assert others


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"readings": 1}, "does not match its own checksum"),
        ({"format_version": 3, "new": 1}, "has version 3, but this Headland reads 2"),
        ({"files": {"../other.csv": {"bytes": 1, "sha256": ""}}}, r"manifest\.json is altered"),
        ({"format_version": None}, "damaged"),
    ],
)
def test_a_changed_manifest_is_detected(csv_export, change, message):
    (csv_export / "manifest.json").write_text(
        json.dumps(json.loads((csv_export / "manifest.json").read_bytes()) | change)
    )
    with pytest.raises(HeadlandError, match=message):
        run_cli("verify", csv_export)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--farm", "other"], "no farm 'other'"),
        (["--from", "2027-01-01"], "record is from 2026-03-05T00"),
        (["--to", "May"], "--to: "),
    ],
)
def test_a_failed_export_leaves_no_files(results, tmp_path, options, message):
    with pytest.raises(HeadlandError, match=message):
        run_cli("export", results, *options, "--out", tmp_path / "export")
    assert list(tmp_path.iterdir()) == []


def test_export_and_replay_do_not_overwrite_their_input(results, csv_export):
    with pytest.raises(HeadlandError, match="not empty"):
        run_cli("export", results, "--out", results)
    with pytest.raises(HeadlandError, match="is an input"):
        run_cli("replay", csv_export, "--out", csv_export)
    assert verify_export(csv_export).problems == []


def test_replay_writes_a_standard_unit_catalog_without_changing_the_input(tmp_path):
    catalog = "sensor,quantity,unit,resolution,column\n=air,air_temperature,degF,0.9,T\n"
    (tmp_path / "sensors.csv").write_text(catalog)
    (tmp_path / "a.csv").write_text("time,T\n2026-07-01T12:00Z,68\n2026-07-01T13:00Z,77\n")
    run_cli("replay", tmp_path / "a.csv", "--sensors", tmp_path / "sensors.csv", "--out", tmp_path)
    assert (tmp_path / "sensors.csv").read_text() == catalog
    assert read_csv_rows(tmp_path / "standard-sensors.csv")[1] == ["a", "'=air", "air_temperature", "degC", "0.5"]
    run_cli("export", tmp_path, "--format", "csv", "--out", tmp_path / "export")
    assert read_csv_rows(tmp_path / "export/readings.csv")[1] == [
        "a",
        "'=air",
        "2026-07-01T12:00:00Z",
        "20.0",
        "good",
        "",
    ]
    assert "None could be given" not in (tmp_path / "export/summary.txt").read_text(encoding="utf-8")


def test_the_summary_of_daily_data_reports_frost_warnings_as_unavailable(tmp_path):
    (tmp_path / "a.csv").write_text("date,Tmin (C),Tmax (C)\n2026-04-01,-5,9\n2026-04-02,-4,8\n")
    run_cli("replay", tmp_path / "a.csv", "--out", tmp_path / "out")
    with pytest.raises(HeadlandError, match="`headland export` makes one"):
        run_cli("verify", tmp_path / "out")
    run_cli("export", tmp_path / "out", "--out", tmp_path / "export")
    assert "None could be given" in (tmp_path / "export/summary.txt").read_text(encoding="utf-8")
