from datetime import UTC, datetime, timedelta

import polars as pl

from headland.flows.live.demo_farms import DemoFarms

NOW = datetime(2027, 4, 7, 23, 50, tzinfo=UTC)


def concat_batches(items):
    return pl.concat([item for item in items if isinstance(item, pl.DataFrame)])


def test_demo_has_two_weeks_of_history_and_continues_past_midnight():
    farms, later = DemoFarms("demo", NOW.timestamp()), NOW + timedelta(minutes=20)
    history = concat_batches(farms.read_until(NOW.timestamp()))
    assert (history["time"].min(), history["time"].max()) == (NOW - timedelta(days=14), NOW)
    assert farms.read_until(NOW.timestamp()) == []
    new_readings = concat_batches(farms.read_until(later.timestamp()))
    assert new_readings["time"].min() > NOW and new_readings["time"].max() == later
    assert sorted(new_readings.group_by("farm").agg(pl.col("time").n_unique())["time"]) == [4, 4, 4, 20, 20, 20]
