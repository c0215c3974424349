"""Tests of nodes, link and gateway. Each reading's value encodes the tick at which it was sampled."""

import tracemalloc
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from headland.pipeline.catalog import Sensor
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.records import OBSERVATIONS
from headland.producers.simulation.radio.layout import DATA_RATES, compute_airtime_s
from headland.producers.simulation.radio.network import Network
from headland.producers.simulation.radio.settings import RadioSettings

START_S, TICK_S, HOUR, DAY = 1_775_001_600, 300, 12, 288  # the last two in ticks
SENSORS = [
    Sensor(f"{bed}.vwc.{letter}", "soil_moisture", "m3/m3", bed, resolution=0.001)
    for letter in "ab"
    for bed in ("east", "west")
]
LOSSY_LINK = {"loss": 0.3, "lost_acks": 0.2, "duplicates": 0.2, "delay": "4min"}
TEN_HOUR_OUTAGE = [{"at": "6h", "lasts": "10h"}]


def make_network(farms=1, tick_s=TICK_S, seed=1, sensors=SENSORS, **radio):
    return Network(RadioSettings(**radio), {f"farm{index}": sensors for index in range(farms)}, seed, START_S, tick_s)


def make_readings(ticks, farms=1):
    return np.arange(ticks).repeat(farms * len(SENSORS)).reshape(ticks, -1) / 1000


def run_network(ticks=DAY, split_ticks=(), farms=1, values=None, **radio):
    """Return the observations and statistics. `true_tick` is a row's sampling tick, and `batch` its output batch."""
    network, values = make_network(farms, **radio), make_readings(ticks, farms) if values is None else values
    spans = pairwise([0, *sorted(split_ticks), ticks])
    batches = [*(network.send_readings(values[start:end], "test") for start, end in spans), network.finish("test")]
    assert all(batch.schema == OBSERVATIONS for batch in batches)
    table = pl.concat(batch.with_columns(batch=number) for number, batch in enumerate(batches))
    return table.with_columns(
        message=pl.struct("batch", "message").rle_id(),
        true_tick=(pl.col("value") * 1000).round().cast(int),
        reported_s=pl.col("time").dt.epoch("ms") / 1000 - START_S,
    ), network.get_statistics()


def run_per_tick(ticks=DAY, **radio):
    """Run one tick per batch, so that `batch` is the arrival tick."""
    return run_network(ticks, range(1, ticks), **radio)


def assert_complete_with_true_times(table, ticks=DAY):
    ticks_by_sensor = table.group_by("farm", "sensor").agg("true_tick")["true_tick"].to_list()
    assert ticks_by_sensor == [list(range(ticks))] * len(SENSORS)
    assert (table["reported_s"] == table["true_tick"] * TICK_S).all()


@pytest.mark.parametrize(("payload", "rate", "expected_ms"), [(51, 0, 2793.5), (115, 3, 676.9), (10, 5, 61.7)])
def test_airtime_matches_semtech_formula(payload, rate, expected_ms):
    """The expected values are computed from the formula in AN1200.13."""
    assert compute_airtime_s(payload, DATA_RATES[rate]) * 1000 == pytest.approx(expected_ms, abs=0.05)


def test_lossless_link_delivers_on_schedule_with_one_node_per_message():
    table, statistics = run_per_tick()
    assert_complete_with_true_times(table)
    assert (table["batch"] - table["true_tick"]).max() <= 3
    assert table.group_by("message").agg(pl.col("sensor").str.head(4).n_unique())["sensor"].max() == 1
    assert statistics["frames"] == pytest.approx(2 * 96, abs=2)
    assert statistics["frames_resent"] == statistics["still_buffered"] == 0


def test_a_node_may_serve_several_features():
    table, statistics = run_network(nodes=[{"name": "mast", "features": ["east", "west"]}])
    assert (table["message"].n_unique(), list(statistics["nodes"])) == (DAY, ["mast"])


def test_lossy_link_delivers_each_reading_exactly_once():
    table, statistics = run_network(2 * DAY, **LOSSY_LINK)
    assert_complete_with_true_times(table, 2 * DAY)
    assert statistics["frames_lost"] / statistics["frames"] == pytest.approx(0.3, abs=0.05)
    assert statistics["frames_resent"] == statistics["frames_lost"] + statistics["acks_lost"]
    assert statistics["repeats_dropped"] > statistics["acks_lost"] > 0


def test_a_resend_keeps_its_sequence_number():
    """Otherwise the gateway could not distinguish it from a new frame."""
    table, statistics = run_network(lost_acks=0.5)
    assert_complete_with_true_times(table)
    assert statistics["repeats_dropped"] == statistics["frames_resent"] > 100


def test_delay_changes_arrival_time_but_not_timestamp():
    table, _ = run_per_tick(delay="1h")
    assert_complete_with_true_times(table)
    assert (table["batch"] - table["true_tick"]).mean() > HOUR
    assert not table["time"].is_sorted()


def test_one_lost_frame_never_stalls_delivery():
    table, statistics = run_per_tick(loss=0.1)
    assert statistics["frames_lost"] > 10
    assert (table["batch"] - table["true_tick"]).max() <= 4
    # An unconfirmed frame, which is never retransmitted, does not stall delivery either.
    table, statistics = run_per_tick(loss=0.1, confirmed=False)
    assert statistics["lost_on_air"] == DAY * len(SENSORS) - table.height > 0
    assert (table["batch"] - table["true_tick"]).max() <= 3
    assert table["true_tick"].max() == DAY - 1


def test_a_ten_hour_outage_loses_nothing_that_the_buffer_can_hold():
    table, statistics = run_per_tick(outages=TEN_HOUR_OUTAGE, buffer=126)
    assert_complete_with_true_times(table)
    assert table.filter(pl.col("batch").is_between(6 * HOUR + 1, 16 * HOUR - 1)).is_empty()
    assert statistics["evicted"] == 0
    assert 10 * 3600 < statistics["longest_wait_s"] < 10.5 * 3600


def test_outage_can_affect_a_single_node():
    table, _ = run_per_tick(outages=[TEN_HOUR_OUTAGE[0] | {"node": "east"}])
    assert set(table.filter(pl.col("batch").is_between(7 * HOUR, 15 * HOUR))["sensor"]) == {"west.vwc.a", "west.vwc.b"}


def test_full_buffer_evicts_the_oldest_samples_and_reports_the_count():
    table, statistics = run_network(outages=TEN_HOUR_OUTAGE, buffer=48)
    missing = sorted(set(range(DAY)) - set(table.filter(sensor="east.vwc.a")["true_tick"]))
    assert missing == list(range(missing[0], missing[-1] + 1))
    assert missing[0] == pytest.approx(6 * HOUR, abs=3)
    assert missing[-1] == pytest.approx(16 * HOUR - 48, abs=2)
    assert statistics["evictions_reported"] == statistics["evicted"] == DAY * len(SENSORS) - table.height


def test_a_node_drains_its_backlog_as_fast_as_the_duty_cycle_allows():
    """Six samples fill a frame at data rate 0, after which the duty cycle blocks the node for 263 s."""
    table, _ = run_per_tick(outages=TEN_HOUR_OUTAGE, data_rate=0, report_every="1h")
    backlog = table.filter(pl.col("true_tick").is_between(6 * HOUR, 16 * HOUR), sensor="east.vwc.a")
    assert (backlog["batch"].max() - backlog["batch"].min()) * TICK_S == pytest.approx(20 * 263, abs=2 * TICK_S)


def test_unreachable_node_respects_the_duty_cycle():
    _, statistics = run_network(outages=[{"at": "0s", "lasts": "9d"}], data_rate=0, buffer=10)
    assert 0 < statistics["nodes"]["east"]["airtime_s"] <= 0.01 * 86400
    assert (statistics["delivered"], statistics["still_buffered"]) == (0, 10 * len(SENSORS))


def test_clock_offset_does_not_change_the_output():
    assert_frame_equal(
        run_network(outages=TEN_HOUR_OUTAGE, clock_error_h=-6, **LOSSY_LINK)[0],
        run_network(outages=TEN_HOUR_OUTAGE, **LOSSY_LINK)[0],
    )


def test_clock_drift_affects_timestamps_but_not_the_link():
    """A clock that is 1 % fast overstates ages by 1 %. The outage uses true time, so it does not move."""
    fast, _ = run_per_tick(outages=TEN_HOUR_OUTAGE, clock_drift_ppm=10_000, clock_error_h=6)
    assert fast["batch"].equals(run_per_tick(outages=TEN_HOUR_OUTAGE)[0]["batch"])
    assert (fast["true_tick"] * TICK_S - fast["reported_s"]).max() == pytest.approx(360, abs=15)


def test_ages_at_sampling_compresses_backlog_timestamps_but_keeps_them_unique():
    table, _ = run_network(outages=TEN_HOUR_OUTAGE, ages_at_sampling=True)
    backlog = table.filter(pl.col("true_tick").is_between(6 * HOUR, 16 * HOUR), sensor="east.vwc.a")
    assert backlog["reported_s"].min() >= 16 * 3600
    assert backlog["reported_s"].max() - backlog["reported_s"].min() < 180
    assert table.select("sensor", "time").n_unique() == table.height == DAY * len(SENSORS)


def test_reboot_clears_the_buffer_and_the_gateway_accepts_the_new_sequence():
    table, statistics = run_network(outages=TEN_HOUR_OUTAGE, reboots=[{"at": "601min", "node": "east"}])
    east = table.filter(sensor="east.vwc.a")
    assert east.filter(pl.col("true_tick") >= 6 * HOUR)["true_tick"].to_list() == list(range(10 * HOUR + 1, DAY))
    assert (table["reported_s"] == table["true_tick"] * TICK_S).all()
    assert statistics["lost_in_reboots"] == 2 * (DAY - east.height)
    assert [node["reboots"] for node in statistics["nodes"].values()] == [1, 0]


def test_values_keep_their_declared_resolution_and_a_silent_sensor_sends_nothing():
    table, _ = run_network(1, values=np.array([[86 * 0.001, 0.28149, np.nan, -127.0]]))
    assert repr(86 * 0.001) == "0.08600000000000001"
    assert list(map(repr, table.sort("sensor")["value"])) == ["0.086", "0.281", "-127.0"]


@given(st.lists(st.integers(0, DAY), max_size=8), st.integers(0, 99), st.booleans())
def test_output_is_independent_of_batching_and_every_reading_is_counted(split_ticks, seed, confirmed):
    radio = LOSSY_LINK | {"outages": TEN_HOUR_OUTAGE, "reboots": [{"at": "9h"}, {"at": "2h"}], "buffer": 40}
    radio |= {"farms": 3, "seed": seed, "confirmed": confirmed}
    unsplit, statistics = run_network(**radio)
    split, split_statistics = run_network(split_ticks=split_ticks, **radio)
    assert unsplit.drop("batch").equals(split.drop("batch"))
    assert statistics == split_statistics
    assert statistics["delivered"] == unsplit.select("farm", "sensor", "time").n_unique()
    assert statistics["still_buffered"] == 0


def test_output_is_deterministic_per_seed_and_differs_by_farm():
    first, repeated, other = (run_network(farms=2, seed=seed, **LOSSY_LINK)[0] for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)
    assert not first.filter(farm="farm0")["true_tick"].equals(first.filter(farm="farm1")["true_tick"])


def test_memory_does_not_grow_with_duration():
    network, traced_bytes = make_network(outages=[{"at": "20d", "lasts": "30d"}], **LOSSY_LINK), []
    network.send_readings(make_readings(DAY), "test")
    tracemalloc.start()
    for _ in range(100):
        network.send_readings(make_readings(DAY), "test")
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(traced_bytes) - traced_bytes[10] < 50_000  # one day's readings are 9,000 bytes


MANY_SENSORS = [Sensor(f"probe{index}", "soil_moisture", "m3/m3", "east") for index in range(22)]


@pytest.mark.parametrize(
    ("radio", "message"),
    [
        ({"data_rate": 0, "tick_s": 30}, "node 'east' samples every 30 s, .* one sample in 44 s"),
        ({"data_rate": 0, "tick_s": 60, "loss": 0.5}, "one sample in 88 s"),
        ({"nodes": [{"name": "west", "data_rate": 0}], "tick_s": 30}, "node 'west' samples"),
        ({"data_rate": 2, "sensors": MANY_SENSORS}, "needs 52 bytes for one sample, .* holds 51"),
        ({"buffer": 2}, "takes 3 samples between reports"),
        ({"nodes": [{"name": "eastt"}]}, "unknown feature 'eastt'; did you mean 'east'"),
        ({"nodes": [{"name": "east"}, {"name": "mast", "features": ["east"]}]}, "on two nodes"),
        ({"nodes": [{"name": "east", "features": ["west"]}]}, "two nodes are named 'east'"),
        ({"reboots": [{"at": "1h", "node": "wast"}]}, "unknown node 'wast'"),
    ],
)
def test_invalid_settings_are_rejected_at_construction(radio, message):
    with pytest.raises(HeadlandError, match=message):
        make_network(**radio)


def test_shortest_accepted_tick_builds_no_backlog():
    assert run_network(2000, data_rate=0, tick_s=44)[1]["longest_wait_s"] < 1200
