"""`assess` on DataFrames with varied row order, time zones and column types."""

import polars as pl
import pytest
from farms import assert_outcomes_equal, make_faulty_fleet

from headland.flows.assess import assess
from headland.flows.output import write_results
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.records import LIVE
from headland.pipeline.results.writer import READINGS
from headland.producers.files.source import ordering


@pytest.fixture(scope="module")
def fleet():
    return make_faulty_fleet(LIVE, count=3)


@pytest.fixture(scope="module")
def inputs(fleet):
    catalogs, observations = fleet
    return observations.select("farm", "time", "sensor", "value"), {notice.farm: notice.sensors for notice in catalogs}


def test_result_is_independent_of_row_order_time_zone_and_column_types(inputs):
    readings, catalog = inputs
    expected = assess(readings, catalog)
    assert {finding.check for finding in expected.findings} >= {"bias", "stuck", "frost"}
    assert_outcomes_equal(assess(readings.sort("sensor", "time"), catalog), expected)
    local_time = pl.col("time").dt.convert_time_zone("America/Chicago").dt.cast_time_unit("ns")
    assert_outcomes_equal(
        assess(readings.reverse().with_columns(local_time, pl.col("farm").cast(pl.Categorical)), catalog), expected
    )


def test_result_is_independent_of_batch_size(inputs, monkeypatch):
    readings, catalog = inputs
    expected = assess(readings, catalog)
    monkeypatch.setattr(ordering, "BATCH_ROWS", readings.height // 14)
    assert_outcomes_equal(assess(readings, catalog), expected)
    assert_outcomes_equal(assess(readings.sort("sensor", "time"), catalog), expected)


def test_as_arrived_preserves_row_order(inputs):
    readings, catalog = inputs
    assert "bias" not in {finding.check for finding in assess(readings.reverse(), catalog, as_arrived=True).findings}


def test_no_readings_give_no_findings(inputs):
    outcome = assess(inputs[0].clear(), inputs[1])
    assert (outcome.readings.schema, outcome.readings.height, outcome.findings) == (READINGS, 0, [])


@pytest.mark.parametrize(
    ("corrupt", "pattern"),
    [
        (lambda frame: frame.drop("farm"), "no column 'farm'"),
        (lambda frame: frame.with_columns(pl.col("time").dt.replace_time_zone(None)), "needs a time zone"),
        (lambda frame: frame.with_columns(pl.col("time").cast(pl.String)), "is String"),
        (lambda frame: frame.with_columns(pl.col("sensor").shift(-1)), "'sensor' is null in row 2"),
        (lambda frame: frame.with_columns(value=pl.lit("wet")), "'value'.*wet"),
    ],
)
def test_invalid_frame_is_rejected_with_the_cause(inputs, corrupt, pattern):
    with pytest.raises(HeadlandError, match=pattern):
        assess(corrupt(inputs[0].head(3)), inputs[1])


def test_written_readings_have_string_columns_that_filter_correctly(fleet, inputs, tmp_path):
    results = write_results(tmp_path, [*fleet[0], fleet[1]])
    expected, stored = assess(*inputs).readings, pl.scan_parquet(tmp_path / "readings.parquet")
    assert stored.collect_schema() == READINGS
    assert results.qualities == dict(expected["quality"].value_counts().iter_rows())
    for predicate in (pl.col("quality") == "bad", pl.col("sensor") > "bed2", pl.col("farm") == expected["farm"].max()):
        assert stored.filter(predicate).collect().sort(pl.all()).equals(expected.filter(predicate).sort(pl.all()))
