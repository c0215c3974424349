import tracemalloc

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from headland.pipeline.model.records import OBSERVATIONS
from headland.pipeline.model.times import DAY_S
from headland.pipeline.model.truth import TRUTH
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.settings import FarmSettings
from headland.producers.simulation.faults import FAULT_KINDS, Fault

JUNE_S = 1_780_272_000.0


def make_fleet(count=2, seed=1):
    return Fleet(FarmSettings(name="farm", count=count), seed, JUNE_S, 300.0)


def collect_readings(fleet, faults=(), days=3, **batching):
    chunks = fleet.iter_chunks(288 * days, faults, **batching)
    return pl.concat(chunk.to_observations("test") for chunk in chunks).drop("message")


def make_all_faults(fleet):
    probes = fleet.catalog["farm-0002"][5:]
    pairs = zip(probes, FAULT_KINDS, strict=False)
    return [Fault("farm-0002", probe, kind, JUNE_S + DAY_S, size=0.3) for probe, kind in pairs]


def test_output_depends_on_the_seed_and_not_on_batch_size():
    faults = make_all_faults(make_fleet())
    expected = collect_readings(make_fleet(), faults)
    assert_frame_equal(expected, collect_readings(make_fleet(), faults, readings_per_batch=500), check_exact=True)
    assert (collect_readings(make_fleet())["value"] != collect_readings(make_fleet(seed=2))["value"]).mean() > 0.8


def test_faults_change_no_other_sensor_and_no_true_value():
    faults = make_all_faults(make_fleet())
    is_faulty = (pl.col("farm") == "farm-0002") & pl.col("sensor").is_in([fault.sensor.name for fault in faults])
    expected = collect_readings(make_fleet()).filter(~is_faulty)
    assert collect_readings(make_fleet(), faults).filter(~is_faulty).equals(expected)
    [clean], [faulty] = make_fleet().iter_chunks(600), make_fleet().iter_chunks(600, faults)
    assert clean.to_truth().drop("fault").equals(faulty.to_truth().drop("fault"))
    counts = dict(faulty.to_truth()["fault"].drop_nulls().value_counts().iter_rows())
    assert counts == dict.fromkeys(FAULT_KINDS, 600 - 288) | {"spike": 1}


def test_farms_differ_and_are_independent_of_fleet_size():
    readings = collect_readings(make_fleet(5))
    assert readings.filter(pl.col("farm") <= "farm-0002").equals(collect_readings(make_fleet(2)))
    assert readings.group_by("farm").agg(pl.sum("value"))["value"].n_unique() == 5
    assert len({sensors[0].latitude for sensors in make_fleet(5).catalog.values()}) == 5


def test_a_message_is_one_farm_at_one_tick_in_order_of_time():
    [chunk] = make_fleet(3).iter_chunks(10)
    observations = chunk.to_observations("test")
    assert (observations.schema, chunk.to_truth().schema) == (OBSERVATIONS, TRUTH)
    assert observations["time"].is_sorted()
    assert observations.group_by("message", "farm", "time").len()["len"].to_list() == [24] * 30


def test_fault_free_readings_are_quantized_and_close_to_the_truth():
    [chunk] = make_fleet().iter_chunks(288 * 15)
    table = chunk.to_truth().with_columns(read=chunk.readings)
    assert table["read"].cast(pl.String).str.contains(r"^\d+\.\d{1,3}$").all()
    errors = table.filter(pl.col("sensor").str.contains("vwc")).with_columns(error=pl.col("read") - pl.col("value"))
    by_probe = errors.group_by("farm", "sensor").agg(mean=pl.mean("error"), spread=pl.std("error"))
    assert 0.005 < by_probe["mean"].std() < 0.03
    assert 0 < by_probe["spread"].min() <= by_probe["spread"].max() < 0.006
    rain = table.filter(sensor="station.rain")
    assert rain["read"].sum() == pytest.approx(rain["value"].sum(), rel=0.1)


def test_memory_does_not_grow_with_duration():
    def measure_peak_bytes(days):
        tracemalloc.start()
        for chunk in make_fleet(10).iter_chunks(288 * days, readings_per_batch=50_000):
            chunk.to_observations("test")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak_bytes(1)
    assert measure_peak_bytes(40) < 1.1 * measure_peak_bytes(4)
