import io
import json
import math
from datetime import UTC, datetime, timedelta

import fastavro
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headland.pipeline.codecs.avro import AVRO_MARKER, SCHEMA, encode_avro
from headland.pipeline.codecs.decode import decode_messages
from headland.pipeline.codecs.json import encode_json
from headland.pipeline.codecs.limits import MAX_MESSAGE_BYTES
from headland.pipeline.model.names import find_name_error
from headland.pipeline.model.records import LIVE, OBSERVATIONS
from headland.pipeline.notices import SensorReplaced

NOON = datetime(2026, 4, 7, 12, tzinfo=UTC)
VALID_JSON = b'{"farm": "a", "time": "2026-04-07T12:00:00Z", "readings": [{"sensor": "s", "value": 0.281}]}'
HEADER = AVRO_MARKER + bytes.fromhex(
    fastavro.schema.fingerprint(fastavro.schema.to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO")
)

names = st.text(min_size=1, max_size=12).filter(lambda name: not find_name_error(name))
values = st.floats(allow_nan=False, allow_infinity=False) | st.decimals(-500, 500, places=3).map(float)
messages = st.lists(
    st.fixed_dictionaries(
        {
            "farm": names,
            "time": st.integers(-(10**12), 10**12).map(lambda ms: NOON + timedelta(milliseconds=ms)),
            "readings": st.lists(st.fixed_dictionaries({"sensor": names, "value": values}), min_size=1, max_size=70),
            "run": st.none() | names.filter(lambda name: name != LIVE),
        }
    ),
    max_size=4,
)


def make_observations(batch):
    rows = [
        (index, message["run"] or LIVE, message["farm"], message["time"], reading["sensor"], reading["value"])
        for index, message in enumerate(batch)
        for reading in message["readings"]
    ]
    return pl.DataFrame(rows, schema=OBSERVATIONS, orient="row")


def encode_with_fastavro(message):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMA, message)
    return HEADER + body.getvalue()


@given(messages)
def test_avro_matches_fastavro_and_round_trips(batch):
    payloads = encode_avro(make_observations(batch))
    assert payloads == [encode_with_fastavro(message) for message in batch]
    assert decode_messages(payloads).observations.equals(make_observations(batch))


@given(messages)
def test_json_matches_the_standard_library_and_round_trips(batch):
    lines = encode_json(make_observations(batch)).to_list()
    parsed = [json.loads(line) for line in lines]
    assert [{"run": None, **message, "time": datetime.fromisoformat(message["time"])} for message in parsed] == batch
    assert decode_messages([line.encode() for line in lines]).observations.equals(make_observations(batch))


@given(messages, st.booleans(), st.sampled_from([None, 2]), st.booleans())
def test_a_batch_may_mix_json_and_avro(batch, ensure_ascii, indent, sort_keys):
    def as_json(message):
        extra = {"gateway": {"rssi": [-97, {"note": '}]",'}]}, "time": message["time"].isoformat()}
        return json.dumps(message | extra, ensure_ascii=ensure_ascii, indent=indent, sort_keys=sort_keys).encode()

    payloads = [(encode_with_fastavro if index % 2 else as_json)(message) for index, message in enumerate(batch)]
    assert decode_messages(payloads).observations.equals(make_observations(batch))


@given(st.data(), st.booleans())
def test_a_damaged_message_does_not_affect_adjacent_messages(data, as_avro):
    valid = encode_avro(decode_messages([VALID_JSON]).observations)[0] if as_avro else VALID_JSON
    offset = data.draw(st.integers(0, len(valid) - 1))
    damaged = [valid[:offset], valid[:offset] + data.draw(st.binary(min_size=1, max_size=9)) + valid[offset + 1 :]]
    decoded = decode_messages([valid, damaged[0], valid, damaged[1], valid])
    assert 1 in decoded.rejected
    assert set(decoded.rejected) <= {1, 3}
    other_rows = decoded.observations.filter(pl.col("message") != 3)
    assert other_rows.rows() == [(index, LIVE, "a", NOON, "s", 0.281) for index in (0, 2, 4)]


@pytest.mark.parametrize("gap", [b"null", b"NaN", b"Infinity", b"-Infinity", b"1e999", b"-" + b"9" * 309], ids=range(6))
def test_gaps_are_not_errors(gap):
    decoded = decode_messages([VALID_JSON.replace(b"0.281", gap)])
    assert not decoded.rejected
    assert not math.isfinite(decoded.observations["value"].item())


@given(st.lists(st.sampled_from(["NaN", "-Infinity", "1e999", '"', "\\", ":", "run", "x"]), max_size=6).map("".join))
def test_replacing_gaps_preserves_strings_and_finite_numbers(text):
    name, numbers = f"{text}.", [math.nan, 1e-7, -math.inf, -2.5, 1e300]
    readings = [{"sensor": name, "value": number} for number in numbers]
    message = json.loads(VALID_JSON) | {"farm": name, "run": name, text + "_": math.nan, "readings": readings}
    observations = decode_messages([json.dumps(message).encode()]).observations
    assert observations.select("run", "farm", "sensor").unique().rows() == [(name, name, name)]
    assert observations["value"].fill_nan(None).to_list() == [None, 1e-7, None, -2.5, 1e300]


@pytest.mark.parametrize("time", ["2026-04-07t12:00:00z", "2026-04-07 14:00+02", "20260407T120000.000999999Z"])
def test_iso_8601_variants_are_accepted(time):
    payload = VALID_JSON.replace(b"2026-04-07T12:00:00Z", time.encode())
    assert decode_messages([payload]).observations["time"].item() == NOON


@given(st.integers(10**12, 7 * 10**12), st.sampled_from([1, 10**3, 10**6]), st.booleans())
def test_a_unix_time_is_read_in_any_unit(time_ms, ticks_per_ms, as_text):
    times = [time_ms * ticks_per_ms, time_ms / 1000, time_ms // 1000]
    messages = [json.loads(VALID_JSON) | {"time": str(time) if as_text else time} for time in times]
    observations = decode_messages([json.dumps(message).encode() for message in messages]).observations
    assert observations["time"].dt.epoch("ms").to_list() == [time_ms, time_ms, time_ms // 1000 * 1000]


@pytest.mark.parametrize(
    ("readings", "expected", "refusal_count"),
    [
        ({"a": 1, "b": None, "c": 2.5}, [("a", 1), ("c", 2.5)], 0),
        ({"a": "1,5", "b": math.nan, "c": {"value": 2, "unit": "mm"}}, [("a", 1.5), ("c", 2)], 0),
        ({"a": 1, "b": "ERR", "c": {"x": 1}, "": 4}, [("a", 1)], 3),
    ],
)
def test_readings_may_be_a_map(readings, expected, refusal_count):
    decoded = decode_messages([json.dumps(json.loads(VALID_JSON) | {"readings": readings}).encode()])
    assert decoded.observations.select("sensor", "value").drop_nans().rows() == expected
    assert len(decoded.refusals.get(0, ())) == refusal_count


def test_an_empty_batch_has_the_schema():
    for payloads in ([], [b""], [AVRO_MARKER], [json.dumps(json.loads(VALID_JSON) | {"readings": []}).encode()]):
        observations = decode_messages(payloads).observations
        assert (observations.height, observations.schema) == (0, OBSERVATIONS)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "neither"),
        (b"[]", "neither"),
        (VALID_JSON + VALID_JSON, "damaged"),
        (VALID_JSON.replace(b"0.281", b"0.2.81"), "damaged"),
        (VALID_JSON.replace(b"0.281", b"[" * 100_000), "damaged"),
        (VALID_JSON.replace(b'"a"', rb'"two\nlines"'), r"'two\nlines'"),
        (VALID_JSON.replace(b'"a"', b"7"), '"farm"'),
        (VALID_JSON.replace(b'"farm"', b'"frm"'), '"farm" is missing'),
        (VALID_JSON.replace(b'"readings"', b'"rdgs"'), '"readings" is missing'),
        (VALID_JSON.replace(b'"a"', b'"a", "run": 7'), '"run"'),
        (VALID_JSON.replace(b'"a"', b'"a", "run": NaN'), "damaged"),
        (VALID_JSON.replace(b'"a"', b'"a", "other": tru'), "damaged"),
        (VALID_JSON.replace(b'"a"', b'"a", "other": ' + b"[" * 900_000), "damaged"),
        (b'{"farm": "' + b'\\"' * 400_000, "damaged"),
        (VALID_JSON.replace(b"0.281", b"01"), "damaged"),
        (VALID_JSON.replace(b'"a"', b'"\xff"'), "UTF-8"),
        (VALID_JSON.replace(b'"a"', rb'"\ud800"'), "UTF-8"),
        (VALID_JSON.replace(b'"2026-04-07T12:00:00Z"', b"true"), '"time"'),
        *(
            (VALID_JSON.replace(b'"2026-04-07T12:00:00Z"', time), "not a Unix time")
            for time in (b"86400", b"-1775563200", b"202604071200", b"20260407120000", b"1e300")
        ),
        (VALID_JSON.replace(b"00Z", b"00"), "no zone"),
        (VALID_JSON.replace(b"2026", b"9026"), "2200"),
        (VALID_JSON + b" " * MAX_MESSAGE_BYTES, "larger"),
        (AVRO_MARKER + bytes(30), "schema other than"),
        (encode_with_fastavro({"farm": "a", "time": 1775563200, "readings": []}), "milliseconds"),
        (encode_with_fastavro({"farm": "a", "time": 1775563200 * 10**6, "readings": []}), "milliseconds"),
        (b'{"kind": "sensor_replaced", "farm": "a"}', "sensor: Field required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rejection_names_its_cause(payload, reason):
    decoded = decode_messages([VALID_JSON, payload])
    assert reason in decoded.rejected[1]
    assert decoded.observations["message"].to_list() == [0]


def test_a_notice_keeps_its_index():
    notice = SensorReplaced(farm="a", sensor="s", time=NOON)
    decoded = decode_messages([VALID_JSON, notice.model_dump_json().encode(), VALID_JSON])
    assert decoded.notices == {1: notice}
    assert decoded.observations["message"].to_list() == [0, 2]
