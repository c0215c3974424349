"""`headland replay --from` and `--to`."""

import json

import polars as pl
import pytest
from exports import make_eventful_record, run_cli

from headland.flows.cli import publishing
from headland.flows.output import write_results
from headland.pipeline.errors import HeadlandError


@pytest.fixture
def logger_file(tmp_path):
    """Hourly from 1 to 9 April, with an outage on the 2nd and a value out of range on the 5th and the 9th."""
    rows = [
        f"2026-04-{day:02} {hour:02}:00,{99 if day in (5, 9) and hour == 8 else 15 - abs(hour - 14) / 2 + day / 10}\n"
        for day in (1, *range(3, 10))
        for hour in range(24)
    ]
    (tmp_path / "air.csv").write_text("time,Air temperature (C)\n" + "".join(rows))
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut/air.csv").write_text("time,Air temperature (C)\n" + "".join(rows[48:144]))
    return tmp_path / "air.csv"


@pytest.mark.parametrize("zone", ["America/Chicago", "UTC-08:00", "UTC+05:30"])
def test_a_span_gives_the_results_of_a_file_with_only_those_rows(logger_file, tmp_path, zone):
    def replay_file(path, name, *options):
        return json.loads(run_cli("replay", path, "--timezone", zone, "--out", tmp_path / name, "--json", *options))

    actual = replay_file(logger_file, "actual", "--from", "2026-04-04", "--to", "2026-04-07")
    expected = replay_file(tmp_path / "cut/air.csv", "expected")
    keys = "readings", "first", "last", "qualities", "findings"
    assert [actual[key] for key in keys] == [expected[key] for key in keys] and actual["findings"]
    assert pl.read_parquet(tmp_path / "actual/readings.parquet").equals(
        pl.read_parquet(tmp_path / "expected/readings.parquet")
    )
    assert "Not assessed: 96 readings outside --from and --to." in actual["notes"]


def test_an_empty_span_is_reported_with_the_extent_of_the_record(logger_file, tmp_path):
    with pytest.raises(HeadlandError, match="the record is from 2026-04-01T00:00:00Z to 2026-04-09T23:00:00Z"):
        run_cli("replay", logger_file, "--timezone", "UTC", "--from", "2027", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_the_span_is_published(logger_file, monkeypatch, tmp_path):
    items = []
    monkeypatch.setenv("HEADLAND_HOME", str(tmp_path))
    monkeypatch.setattr(publishing, "publish_stream", lambda stream, *_: items.extend(stream) or 0)
    run_cli("replay", logger_file, "--timezone", "UTC", "--kafka", "--from", "2026-04-09T12:00")
    assert pl.concat(items[1:])["time"].dt.hour().to_list() == list(range(12, 24))


@pytest.mark.parametrize("day", ["2026-03-06", "2026-03-07", "2026-03-08", "2026-03-09"])
def test_a_log_keeps_the_notices_that_an_export_of_the_span_has(tmp_path, day):
    write_results(tmp_path, make_eventful_record("spring", days=7))
    span = "--from", day, "--to", day
    run_cli("export", tmp_path, "--out", tmp_path / "whole")
    run_cli("export", tmp_path, *span, "--out", tmp_path / "day")
    run_cli("replay", tmp_path / "whole", *span, "--out", tmp_path / "actual")
    run_cli("replay", tmp_path / "day", "--out", tmp_path / "expected")
    for name in "readings.parquet", "frost.parquet":
        assert pl.read_parquet(tmp_path / "actual" / name).equals(pl.read_parquet(tmp_path / "expected" / name))
