import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from influxdb_client import Point, WritePrecision

from headland.pipeline.errors import HeadlandError
from headland.pipeline.mapping.line_protocol import decode_lines
from headland.pipeline.mapping.upload import MAX_OBSERVATIONS, UploadTooLargeError

NOW_S = 1_780_272_000.0  # 1 June 2026
NAMES = st.text("ab ,=\"'é#/", min_size=1, max_size=6).map("n{}".format)


def list_readings(upload):
    messages = [json.loads(message.payload) for message in upload.messages]
    return [(item["farm"], item["time"], *reading.values()) for item in messages for reading in item["readings"]]


@given(
    NAMES,
    NAMES,
    NAMES,
    NAMES,
    st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53),
    st.text(),
)
def test_it_reads_what_influxdb_client_writes(measurement, farm, tag, field, value, note):
    point = Point(measurement).tag("farm", farm).tag("t", tag).field(field, value).field("z", f"text {note}")
    upload = decode_lines(point.time(int(NOW_S), WritePrecision.S).to_line_protocol(), "s", None, NOW_S)
    assert list_readings(upload) == [(farm, "2026-06-01T00:00:00Z", f"{measurement}.{tag}.{field}", value)]
    assert (upload.errors, upload.ignored_count) == ([], 1)


@given(st.text('ab ,="\\\n#1.-ie', max_size=40))
def test_any_text_is_decoded_or_reported(text):
    upload = decode_lines(text, "ns", "farm", NOW_S)
    has_point = any(line.strip() and not line.strip().startswith("#") for line in text.split("\n"))
    assert bool(upload.messages or upload.errors or upload.ignored_count) == has_point


def test_points_are_merged_by_instant_and_sorted_by_time():
    text = '# comment\r\n\r\nair,unit=degF value=41 1780272000\r\npump on=t,n=2u 1780271940\r\nsoil t="3 °C" 1780272000'
    upload = decode_lines(text, "s", "farm", NOW_S)
    assert len(upload.messages) == 2
    assert [reading[1:] for reading in list_readings(upload)] == [
        ("2026-05-31T23:59:00Z", "pump.on", 1),
        ("2026-05-31T23:59:00Z", "pump.n", 2),
        ("2026-06-01T00:00:00Z", "air", 41, "degF"),
        ("2026-06-01T00:00:00Z", "soil.t", 3, "°C"),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("air value=1 1780272000", "precision"),
        ("air value=1 9000000000000000000", "in the future"),
        ("air value=warm", "invalid value 'warm'"),
        ("air,farm=x value", "expected `measurement"),
        ('air value="open', "expected `measurement"),
        (f"{'a' * 201} value=1", "longer than 200"),
    ],
)
def test_an_invalid_line_is_named_and_the_next_is_kept(line, cause):
    upload = decode_lines(f"{line}\nsoil value=2", "ns", "farm", NOW_S)
    assert [cause in error for error in upload.errors] == [True]
    assert [reading[2:] for reading in list_readings(upload)] == [("soil", 2)]


def test_the_limit_counts_instants_and_not_lines():
    assert len(decode_lines("air value=1 1780272000\n" * (MAX_OBSERVATIONS + 1), "s", "farm", NOW_S).messages) == 1
    with pytest.raises(UploadTooLargeError):
        decode_lines(
            "".join(f"air value=1 {1780272000 - age}\n" for age in range(MAX_OBSERVATIONS + 1)), "s", "farm", NOW_S
        )


def test_an_unknown_precision_is_refused():
    with pytest.raises(HeadlandError, match="unknown precision 'days'"):
        decode_lines("air value=1 1", "days", "farm", NOW_S)
