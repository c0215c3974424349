"""A catalog row's gain and offset."""

from dataclasses import replace

import polars as pl
import pytest
from streams import assess_rows, build_batch, build_catalog
from typer.testing import CliRunner

from headland.detectors.engine import Engine
from headland.flows.cli import app
from headland.flows.replay import build_publish_stream
from headland.pipeline.catalog import Sensor, write_catalog
from headland.pipeline.codecs.decode import decode_messages
from headland.pipeline.codecs.encode import encode_messages
from headland.pipeline.model.records import LIVE
from headland.producers.files.parse.catalog import read_sensors
from headland.producers.files.recording import Recording

PROBE = Sensor("probe", "soil_moisture", "%", gain=-0.025, offset=80)  # 2,000 counts are 30 %
AIR = Sensor("air", "air_temperature", "degF", gain=1.1, offset=-3)  # 50 °F reads as 52 °F
GAUGE = Sensor("gauge", "rain", "mm", gain=0.2, cumulative=True)


def assess_values(*stream):
    return [value for value, *_ in assess_rows(*stream)]


@pytest.mark.parametrize(
    ("sensor", "readings", "expected"),
    [
        (PROBE, [2000, "2040 mV", {"value": 30, "calibrated": True}], [0.3, 0.29, 0.3]),
        (AIR, [50, "10 degC", {"value": 10, "unit": "degC", "calibrated": True}], [100 / 9, 100 / 9, 10]),
        (GAUGE, [500, 503, 503], [0.6, 0]),
        (Sensor("flow", "other", "L", gain=2.5), [4], [10]),
    ],
)
def test_it_applies_in_the_catalog_unit(sensor, readings, expected):
    batch = build_batch(sensor.name, {10 * index: reading for index, reading in enumerate(readings)})
    assert assess_values(build_catalog(sensor), batch) == pytest.approx(expected)


def test_a_repeated_reading_keeps_the_calibration_of_its_time():
    first, engine = build_batch("probe", {0: 2000}), Engine(())
    engine.apply(build_catalog(PROBE))
    engine.assess(first)
    engine.apply(build_catalog(replace(PROBE, offset=70)))
    engine.restore(engine.save((LIVE, "f")))
    assert engine.assess(build_batch("probe", {0: 2000, 10: 2000})).readings["value"].to_list() == [0.3, 0.2]


@pytest.mark.parametrize("fields", [{"gain": 0}, {"gain": -1, "cumulative": True}, {"offset": "nan"}])
def test_an_invalid_calibration_is_refused(fields):
    with pytest.raises(ValueError, match=r"gain|offset"):
        Sensor("gauge", "rain", "mm", **fields)


@pytest.fixture
def logger_file(tmp_path):
    write_catalog({"f": [PROBE]}, tmp_path / "sensors.csv")
    rows = [f"2026-04-07T0{hour}:00Z,{counts}" for hour, counts in enumerate([2000, 2004, 4095, 2008])]
    (tmp_path / "raw.csv").write_text("\n".join(["time,probe", *rows]))
    return tmp_path / "raw.csv"


def test_a_replay_stores_calibrated_values_and_cleaning_keeps_the_counts(logger_file, tmp_path):
    for command, output in (("replay", "out"), ("clean", "clean.csv")):
        arguments = [command, logger_file, "--sensors", tmp_path / "sensors.csv", "--out", tmp_path / output]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert pl.read_parquet(tmp_path / "out/readings.parquet")["value"].to_list() == [0.3, 0.299, -0.22375, 0.298]
    assert read_sensors(tmp_path / "out/standard-sensors.csv").all_sensors[0].gain is None
    assert pl.read_csv(tmp_path / "clean.csv")["probe"].to_list() == [2000, 2004, None, 2008]


@pytest.mark.parametrize("live_sensor", [PROBE, Sensor("probe", "soil_moisture", "m3/m3")])
def test_a_replay_into_a_live_farm_is_calibrated_once(logger_file, tmp_path, live_sensor):
    recording = Recording([logger_file], tmp_path / "sensors.csv")
    notice, *batches = build_publish_stream(recording, (), LIVE, is_paced=False, prime=False)
    published = decode_messages(encode_messages(pl.concat(batches), "avro")).observations
    assert assess_values(build_catalog(live_sensor), notice, published) == [0.3, 0.299, -0.22375, 0.298]
