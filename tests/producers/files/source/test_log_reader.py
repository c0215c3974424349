import json
from datetime import datetime

import fastavro
import polars as pl
import pytest

from headland.pipeline.codecs.avro import SCHEMA
from headland.pipeline.errors import HeadlandError
from headland.producers.files.recording import Recording

REPLACED = {"kind": "sensor_replaced", "farm": "alder", "sensor": "air", "time": "2026-04-13T02:00:00Z"}


def make_observation(hour, **overrides):
    return {
        "farm": "alder",
        "time": f"2026-04-13T0{hour}:00:00Z",
        "readings": [{"sensor": "air", "value": hour}],
        **overrides,
    }


def to_json_lines(*messages):
    return "".join((json.dumps(message) if message else "") + "\n" for message in messages)


def test_a_log_preserves_the_order_of_observations_and_notices(save_text, data_directory):
    log = save_text(
        to_json_lines(make_observation(2), None, make_observation(1), REPLACED, make_observation(3)), "log.jsonl"
    )
    with Recording([log], data_directory / "wide.sensors.csv") as recording:
        before, notice, after = recording.iter_batches("again")
    assert (before["value"].to_list(), after["value"].to_list()) == ([2, 1], [3])
    assert (notice.kind, notice.run, *pl.concat([before, after])["run"].unique()) == (
        "sensor_replaced",
        "again",
        "again",
    )


def test_an_avro_container_reads_the_same_as_json_lines(tmp_path, save_text, read_readings, data_directory):
    messages, sensors = [make_observation(2), make_observation(1)], data_directory / "wide.sensors.csv"
    records = [message | {"time": datetime.fromisoformat(message["time"])} for message in messages]
    with (tmp_path / "log.avro").open("wb") as file:
        fastavro.writer(file, SCHEMA, records, "deflate")
    expected = [("air", "2026-04-13 02:00", 2), ("air", "2026-04-13 01:00", 1)]
    assert read_readings(tmp_path / "log.avro", sensors=sensors) == expected
    assert read_readings(save_text(to_json_lines(*messages), "log.jsonl"), sensors=sensors) == expected


@pytest.mark.parametrize(
    ("last_message", "pattern"),
    [
        (make_observation(2, time="2026-04-13T02:00"), "has no zone"),
        (make_observation(2, run="drill"), "several runs"),
        (REPLACED | {"sensor": "gone"}, "'gone', which is not in the catalog"),
        ({"kind": "deletion", "farm": REPLACED["farm"]}, "the notice deletes farm"),
    ],
)
def test_an_invalid_line_is_rejected_with_its_number(last_message, pattern, save_text, read_readings, data_directory):
    with pytest.raises(HeadlandError, match=rf"log\.jsonl, line 3: .*{pattern}"):
        read_readings(
            save_text(to_json_lines(make_observation(1), None, last_message), "log.jsonl"),
            sensors=data_directory / "wide.sensors.csv",
        )


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        ({"time": 1_776_000_000}, "record 3: the time 1776000000 is not in milliseconds"),
        ({"farm": ""}, "record 3: .*name"),
        ({"farm": None}, 'record 3: "farm" is missing'),
    ],
)
def test_an_invalid_avro_record_is_rejected_with_its_number(change, pattern, tmp_path, read_readings, data_directory):
    valid = make_observation(1, time=1_776_000_000_000)
    schema = SCHEMA | {"fields": [{"name": "farm", "type": ["null", "string"]}, *SCHEMA["fields"][1:]]}
    with (tmp_path / "log.avro").open("wb") as file:
        fastavro.writer(file, schema, [valid, valid | {"readings": []}, valid | change])
    with pytest.raises(HeadlandError, match=pattern):
        read_readings(tmp_path / "log.avro", sensors=data_directory / "wide.sensors.csv")
