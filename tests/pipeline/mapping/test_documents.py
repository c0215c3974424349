import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headland.pipeline.errors import HeadlandError
from headland.pipeline.mapping.documents import decode_documents, parse_documents
from headland.pipeline.mapping.line_protocol import decode_lines

NOW = "2026-06-01T00:00:00Z"
NOW_S = int(datetime.fromisoformat(NOW).timestamp())
OBSERVATION = json.dumps({"farm": "farm", "time": NOW, "readings": [{"sensor": "air", "value": float("nan")}]})
METRIC = {"fields": {"temp": 4.5, "on": True, "mode": "idle"}, "name": "env", "tags": {"site": "a"}, "timestamp": NOW_S}


def decode_text(text, farm=None):
    return decode_documents(parse_documents(text), farm, NOW_S)


@pytest.mark.parametrize("text", [f"[{OBSERVATION}, {OBSERVATION}]", f"{OBSERVATION}\r\n{OBSERVATION}\r\n"])
def test_json_is_an_array_or_lines(text):
    upload = decode_text(text)
    assert (upload.messages, upload.errors) == ([("farm", OBSERVATION.encode(), NOW_S * 1000)] * 2, [])


def test_an_array_that_is_newest_first_is_sorted():
    upload = decode_text(json.dumps([{"farm": "a", "time": NOW_S - age, "readings": {"air": 1}} for age in range(3)]))
    assert [NOW_S - message.time_ms // 1000 for message in upload.messages] == [2, 1, 0]


def test_an_invalid_observation_is_named_and_the_next_is_kept():
    upload = decode_text(f"[{OBSERVATION.replace('Z', '')}, 7, {OBSERVATION}]")
    assert [error.partition(":")[0] for error in upload.errors] == ["observation 1", "observation 2"]
    assert len(upload.messages) == 1


@pytest.mark.parametrize("text", ["", " \n", OBSERVATION[:-1], "[" * 100_000])
def test_damaged_json_is_refused(text):
    with pytest.raises(HeadlandError, match="the body is"):
        decode_text(text)


@pytest.mark.parametrize("timestamp", [NOW_S, NOW_S * 1000, NOW_S * 10**9, NOW])
@pytest.mark.parametrize("is_batch", [False, True])
def test_telegraf_json_gives_the_observations_of_its_line_protocol(timestamp, is_batch):
    other = {"fields": {"value": 41}, "name": "shed", "tags": {"farm": "north", "unit": "degF"}}
    metrics = [metric | {"timestamp": timestamp} for metric in (METRIC, other)]
    upload = decode_text(json.dumps({"metrics": metrics}) if is_batch else "\n".join(map(json.dumps, metrics)), "home")
    lines = f'env,site=a temp=4.5,on=true,mode="idle" {NOW_S}\nshed,farm=north,unit=degF value=41i {NOW_S}000000000'
    assert upload == decode_lines(lines, None, "home", NOW_S)
    assert [json.loads(message.payload)["readings"] for message in upload.messages] == [
        [{"sensor": "env.a.temp", "value": 4.5}, {"sensor": "env.a.on", "value": 1}],
        [{"sensor": "shed", "value": 41, "unit": "degF"}],
    ]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["farm", "unit", "value"]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(METRIC)), ANY_JSON))
def test_any_metric_is_decoded_or_reported(changes):
    upload = decode_text(json.dumps(METRIC | changes), "home")
    assert upload.messages or upload.errors or upload.ignored_count or changes["fields"] == {}
