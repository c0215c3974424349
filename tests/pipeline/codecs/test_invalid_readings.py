"""An invalid reading costs only itself."""

import math

import polars as pl
import pytest
from streams import encode_message

from headland.pipeline.catalog import MAX_SENSORS_PER_FARM
from headland.pipeline.codecs.avro import encode_avro
from headland.pipeline.codecs.decode import decode_messages
from headland.pipeline.codecs.encode import encode_messages

VALID = encode_message(0, {"a": 1.5, "b": 2.5})


def insert_reading(reading):
    return VALID.replace(b"}, {", b"}, " + reading + b", {")


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        (b'{"sensor": "s", "value": "ERR"}', "sensor 's': the value 'ERR' is not a number"),
        *((b'{"sensor": "s", "value": %s}' % value, "not a number") for value in (b"true", b"false", b"[1]", b"{}")),
        *((b'{"sensor": "s", "value": "%s"}' % text, "not a number") for text in (b"1,234", b"0x1F", b"1_0", b"3rd")),
        (b'{"sensor": "s", "valeu": 1}', '"value" is missing'),
        (b'{"sensor": "s", "value": 1, "unit": 7}', "not a string"),
        (b'{"sensor": "s", "value": "1 F", "unit": "C"}', "conflict"),
        (b'{"sensor": "s", "value": 1, "cumulative": "maybe"}', "cumulative"),
        *((reading, '"sensor"') for reading in (b"3", b"null", b'{"value": 1}', b'{"sensor": NaN, "value": 1}')),
        (b'{"sensor": "", "value": 1}', "empty"),
        (rb'{"sensor": "two\nlines", "value": 1}', r"'two\nlines'"),
        (rb'{"sensor": "last\\", "value": 1}', "backslash"),
        (b'{"sensor": "%s", "value": 1}' % (b"s" * 201), "longer"),
        (b'{"sensor": "\xff", "value": 1}', "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_other_readings_are_kept_and_the_reason_is_given(reading, reason):
    decoded = decode_messages([VALID, insert_reading(reading), VALID])
    assert decoded.observations.select("sensor", "value").rows() == [("a", 1.5), ("b", 2.5)] * 3
    assert (list(decoded.rejected), len(decoded.refusals[1])) == ([1], 1)
    assert reason in decoded.rejected[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("12.5", 12.5), (" -3 ", -3), ("+.5", 0.5), ("1e3", 1000), ("−3.2", -3.2), ("12,5", 12.5), ("0,281", 0.281)],
)
def test_a_number_sent_as_text_is_read(text, expected):
    decoded = decode_messages([encode_message(0, {"s": text})])
    assert (decoded.observations["value"].to_list(), decoded.rejected) == ([expected], {})


@pytest.mark.parametrize("gap", ["", "NaN", "null", "-inf", "N/A", None, math.nan, 10**400], ids=range(8))
def test_a_gap_beside_text_is_no_error(gap):
    decoded = decode_messages([encode_message(0, {"a": "1", "b": gap})])
    assert (decoded.observations["value"].is_finite().to_list(), decoded.rejected) == ([True, False], {})


def test_a_key_of_the_producer_that_has_an_option_name_is_ignored():
    decoded = decode_messages([encode_message(0, {"a": {"value": 1, "counter": 42, "calibrated": "2025-03-01"}})])
    assert (decoded.observations.columns[-1], decoded.observations["value"].to_list()) == ("value", [1])


def test_an_invalid_name_in_avro_costs_only_its_reading():
    observations = decode_messages([VALID]).observations.with_columns(sensor=pl.Series(["a", "tab\t"]))
    decoded = decode_messages(encode_avro(observations))
    assert decoded.observations["sensor"].to_list() == ["a"]
    assert "control character" in decoded.rejected[0]


def test_names_that_join_to_the_same_text_stay_distinct():
    layouts = [{"a": 1, "b": 2}, {"a\nb": 3}, {"a\nb": 4, "c": 5}, {"a": 6, "b\nc": 7}, {}, {"": 8}]
    decoded = decode_messages([encode_message(0, layout) for layout in layouts])
    assert decoded.observations.select("sensor", "value").rows() == [("a", 1), ("b", 2), ("c", 5), ("a", 6)]


def test_the_reason_is_bounded_however_many_readings_are_refused():
    decoded = decode_messages([encode_message(0, {f"s{index}": "x" * 100 for index in range(4000)})])
    assert decoded.rejected[0].startswith("4,000 readings refused")
    assert len(decoded.rejected[0]) < 5000


def test_a_message_may_not_exceed_the_sensor_limit():
    counts = MAX_SENSORS_PER_FARM, MAX_SENSORS_PER_FARM + 1
    decoded = decode_messages([encode_message(0, dict.fromkeys(map(str, range(count)), 1)) for count in counts])
    assert decoded.observations.height == MAX_SENSORS_PER_FARM
    assert "5,001 sensors" in decoded.rejected[1]


@pytest.mark.parametrize("encoding", ["avro", "json"])
def test_stated_units_survive_republishing(encoding):
    readings = {"a": {"value": 1, "unit": "in", "cumulative": True}, "b": 2}
    avro = encode_avro(decode_messages([VALID]).observations)
    observations = decode_messages([*avro, encode_message(1, readings, unit="F"), VALID]).observations
    assert observations.select("unit", "message_unit", "cumulative")[2:4].rows() == [
        ("in", "F", True),
        (None, "F", None),
    ]
    assert decode_messages(encode_messages(observations, encoding)).observations.equals(observations)
