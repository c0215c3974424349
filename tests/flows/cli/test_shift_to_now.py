"""`--shift-to-now`, of `headland replay` and `headland run`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app, publishing
from headland.flows.replay import apply_time_shift, compute_day_shift
from headland.pipeline.notices import Forecast, ForecastPoint, SensorReplaced

DATA = Path(__file__).parents[2] / "data"
NOW = datetime(2027, 4, 7, 23, 50, tzinfo=UTC)
REPLAY = ["replay", str(DATA / "wide.csv"), "--sensors", str(DATA / "wide.sensors.csv"), "--timezone", "UTC"]


def concat_batches(items):
    return pl.concat([item for item in items if isinstance(item, pl.DataFrame)])


@pytest.mark.parametrize("hours_ago", [0, 23.9, 24, 1e6, -0.1, -500])
def test_shifted_recording_ends_in_the_last_24_hours(hours_ago):
    last = NOW - timedelta(hours=hours_ago)
    shifted = last + compute_day_shift(last, NOW)
    assert NOW - timedelta(days=1) < shifted <= NOW and shifted.time() == last.time()


def test_notice_times_are_shifted():
    def make_notices(time):
        point = ForecastPoint(time=time, air_temperature_c=1)
        return [SensorReplaced(farm="a", sensor="b", time=time), Forecast(farm="a", issued=time, points=(point,))]

    assert list(apply_time_shift(make_notices(NOW), timedelta(days=3))) == make_notices(NOW + timedelta(days=3))


@pytest.mark.parametrize("command", [REPLAY, ["run", "demo", "--tick", "1h"]], ids=["replay", "run"])
def test_command_changes_only_the_dates(monkeypatch, tmp_path, command):
    published = []
    monkeypatch.setenv("HEADLAND_HOME", str(tmp_path))
    monkeypatch.setattr(publishing, "publish_stream", lambda stream, *_: published.append(concat_batches(stream)) or 0)
    for options in [], ["--shift-to-now"]:
        assert CliRunner().invoke(app, [*command, "--kafka", "--run", "spring", *options]).exit_code == 0
    original, shifted = published
    (shift,) = (shifted["time"] - original["time"]).unique()
    assert not shift % timedelta(days=1) and shifted.drop("time").equals(original.drop("time"))
    assert shifted.schema == original.schema and timedelta() <= datetime.now(UTC) - shifted["time"].max() < timedelta(
        hours=25
    )
    for invalid_options in ["--out", "anywhere"], ["--kafka", "--run", "live"], ["--kafka", "--prime"]:
        assert CliRunner().invoke(app, [*command, "--shift-to-now", *invalid_options]).exit_code == 2
