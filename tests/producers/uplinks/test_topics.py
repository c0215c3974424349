"""Messages that the catalog maps by topic, in the forms that ESPHome, Zigbee2MQTT, rtl_433 and Tasmota publish."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from uplinks import TOPIC_CATALOG

from headland.pipeline.errors import HeadlandError
from headland.producers.files.parse.catalog import read_sensors
from headland.producers.uplinks.devices import Devices
from headland.producers.uplinks.messages import SourceMessage
from headland.producers.uplinks.translator import Translator

NOW = "2026-07-01T17:00:03Z"  # 12:00:03 in the catalog's zone
NOW_S = datetime.fromisoformat(NOW).timestamp()
ESPHOME, ZIGBEE, RTL, TASMOTA = "shed/sensor/air/state", "zigbee2mqtt/bed 1", "rtl_433/pi/events", "tele/tunnel/SENSOR"
TOWER = {"model": "Acurite-Tower", "id": 1234, "temperature_C": 9.5}


def load_devices(directory, catalog=TOPIC_CATALOG):
    (directory / "sensors.csv").write_text(catalog)
    return Devices(read_sensors(directory / "sensors.csv"))


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return load_devices(tmp_path_factory.mktemp("catalog"))


def build_message(topic, payload, published_s=NOW_S, is_retained=False):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    return SourceMessage(text.encode(), topic, published_s, is_retained)


def translate_messages(devices, *messages, now_s=NOW_S):
    """Return each reading's time and fields, the dead letters' reasons, and the outcomes."""
    translator = Translator(devices)
    result = translator.translate(messages, now_s)
    observations = [json.loads(payload) for _, payload in result.observations]
    readings = [(entry["time"], *reading.values()) for entry in observations for reading in entry["readings"]]
    return readings, [reason for _, reason, _ in result.dead_letters], dict(translator.counts)


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        *((ESPHOME, text, [("shed.air", -3.5)]) for text in ("-3.5", '"-3.5"', "-3,5\n", '{"value": -3.5}')),
        *((ESPHOME, gap, []) for gap in ("nan", "None", "", "unavailable")),
        ("shed/switch/pump/state", "ON", [("pump", 1)]),
        (ZIGBEE, {"soil_moisture": 31, "linkquality": 90, "battery": None}, [("bed1.vwc", 31)]),
        (RTL, TOWER, [("mast.air", 9.5)]),
        (RTL, [TOWER | {"id": 7, "temperature_C": 30}, TOWER], [("mast.air", 9.5)]),
        (TASMOTA, {"AM2301": {"Temperature": 41}, "PressureUnit": "hPa", "TempUnit": "F"}, [("tunnel.air", 41, "F")]),
        ("any/topic", "tank value=1.2", [("tank", 1.2)]),
    ],
)
def test_a_payload_without_a_time_takes_its_arrival(devices, topic, payload, expected):
    assert translate_messages(devices, build_message(topic, payload))[:2] == ([(NOW, *row) for row in expected], [])


@pytest.mark.parametrize(
    ("topic", "fields", "expected"),
    [
        (ZIGBEE, {"last_seen": "2026-07-01T11:40:00-05:00"}, "2026-07-01T16:40:00Z"),
        (ZIGBEE, {"last_seen": int(NOW_S - 3) * 1000}, "2026-07-01T17:00:00Z"),
        (ZIGBEE, {"time": "2026-07-01 11:00:00"}, "2026-07-01T16:00:00Z"),
        (ZIGBEE, {"time": 86400}, NOW),
        (ZIGBEE, {"time": "2036-07-01T00:00:00Z"}, NOW),
        (RTL, {"time": "2026-07-01 17:00:02"}, "2026-07-01T17:00:02Z"),  # in a container, whose zone is UTC
        (RTL, {"time": f"{NOW_S - 0.75:.6f}"}, "2026-07-01T17:00:02.250Z"),
        (TASMOTA, {"Time": "2026-07-01T12:00:02"}, "2026-07-01T17:00:02Z"),
        (TASMOTA, {"Time": "2026-07-01T18:00:02"}, "2026-07-01T17:00:02Z"),  # its default zone is UTC+1
        (TASMOTA, {"Time": "1970-01-01T00:00:09"}, NOW),
    ],
)
def test_the_time_of_measurement(devices, topic, fields, expected):
    values = {ZIGBEE: {"soil_moisture": 31}, RTL: TOWER, TASMOTA: {"AM2301": {"Temperature": 5}}}[topic]
    readings, reasons, _ = translate_messages(devices, build_message(topic, values | fields))
    assert ([reading[0] for reading in readings], reasons) == ([expected], [])


@pytest.mark.parametrize("utc", ["2026-11-01T06:30:00Z", "2026-11-01T07:30:00Z"])
def test_the_repeated_hour_is_resolved_by_the_arrival(devices, utc):
    payload = {"soil_moisture": 31, "time": "2026-11-01T01:30:00"}
    message = build_message(ZIGBEE, payload, datetime.fromisoformat(utc).timestamp() + 5)
    assert translate_messages(devices, message)[0] == [(utc, "bed1.vwc", 31)]


def test_a_retained_message_is_used_only_if_it_has_an_absolute_time(devices):
    payloads = {
        ESPHOME: "4.5",
        "any/topic": "tank value=1.2",
        RTL: TOWER | {"time": "2026-06-01 12:00:00"},
        ZIGBEE: {"soil_moisture": 31, "last_seen": "2026-06-01T00:00:00Z"},
    }
    messages = [build_message(topic, payload, None, is_retained=True) for topic, payload in payloads.items()]
    expected = [("2026-06-01T00:00:00Z", "bed1.vwc", 31)], [], {"retained": 3, "published": 1}
    assert translate_messages(devices, *messages) == expected


def test_a_queued_message_needs_a_time_of_its_own(devices):
    payloads = {ESPHOME: "4.5", "any/topic": "tank value=1.2", RTL: TOWER | {"time": "2026-07-01 09:00:03"}}
    readings, reasons, _ = translate_messages(devices, *(build_message(*entry, None) for entry in payloads.items()))
    assert readings == [("2026-07-01T14:00:03Z", "mast.air", 9.5)]
    assert ["unknown period" in reason for reason in reasons] == [True, True]


def test_a_repeat_is_dropped_but_an_unchanged_value_is_not(devices):
    messages = [
        build_message(ESPHOME, value, NOW_S + delay_s) for value, delay_s in ((4, 0), (4, 0.1), (5, 0.2), (4, 1))
    ]
    readings, _, counts = translate_messages(devices, *messages)
    assert ([reading[2] for reading in readings], counts) == ([4, 5, 4], {"published": 3, "repeats": 1})


def test_other_senders_and_topics_are_logged_once_and_counted(devices, caplog):
    messages = [build_message(RTL, TOWER | {"id": 7}), build_message("shed/status", "online")] * 2
    assert translate_messages(devices, *messages) == ([], [], {"unmapped": 4})
    assert (caplog.text.count("model=Acurite-Tower&id=7"), caplog.text.count("shed/status")) == (1, 1)


@pytest.mark.parametrize(
    ("topic", "payload", "reason"),
    [
        (ESPHOME, "warm", "'warm' is not a number"),
        (ESPHOME, "false", "False is not a number"),
        (ZIGBEE, '{"soil_moisture": 3', "not valid JSON"),
        (ZIGBEE, {"soil_moisture": 3, "time": "07/01/2026 12:00"}, "set `time_field`"),
        ("any/topic", "tank,farm=elsewhere value=1", "not in the bridge's catalog"),
        ("any/topic", {"farm": "alder", "run": "drill-1", "time": NOW, "readings": {"a": 1}}, '"run"'),
        ("kafka-topic", "hello", "no known format"),
    ],
)
def test_a_dead_letter_names_the_topic_and_the_cause(devices, topic, payload, reason):
    readings, (letter,), _ = translate_messages(devices, build_message(topic, payload))
    assert (readings, reason in letter, topic in letter) == ([], True, True)


def test_a_dead_letter_is_retried_at_its_first_arrival(tmp_path, devices):
    message = build_message(ZIGBEE, {"soil_moisture": 3, "time": "2026-07-01 12:00:03"})
    translator = Translator(load_devices(tmp_path, TOPIC_CATALOG.replace("America/Chicago", "")))
    ((payload, reason, source),) = translator.translate([message], NOW_S).dead_letters
    assert "give the farm a `timezone`" in reason
    assert SourceMessage.from_dead_letter(payload, source) == message
    assert translate_messages(devices, message, now_s=NOW_S + 86400)[0] == [(NOW, "bed1.vwc", 3)]


def test_time_field_selects_the_time(tmp_path):
    header = "farm,sensor,quantity,unit,topic,field,time_field\n"
    devices = load_devices(tmp_path, header + "f,a,other,,t,x,meta.at\nf,b,other,,t,x,arrival\n")
    message = build_message("t", {"x": 1, "time": "noon", "meta": {"at": NOW_S - 3}})
    assert translate_messages(devices, message)[0] == [("2026-07-01T17:00:00Z", "a", 1), (NOW, "b", 1)]
    assert "no time in the field 'meta.at'" in translate_messages(devices, build_message("t", {"x": 1}))[1][0]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4) | st.datetimes().map(str),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["soil_moisture", "time", "value"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from([ESPHOME, ZIGBEE, "other"]), st.binary(max_size=9) | ANY_JSON.map(json.dumps).map(str.encode))
def test_every_message_has_exactly_one_outcome(devices, topic, payload):
    assert sum(translate_messages(devices, SourceMessage(payload, topic, NOW_S))[2].values()) == 1


@pytest.mark.parametrize(
    ("cells", "expected_error"),
    [("mast,t,", "not both"), (",,id=1", "need a topic"), (",t,1234", "write it like model=")],
)
def test_an_invalid_row_is_rejected(tmp_path, cells, expected_error):
    with pytest.raises(HeadlandError, match=f"line 2: .*{expected_error}"):
        load_devices(tmp_path, f"farm,sensor,quantity,unit,device,topic,match\nf,a,other,,{cells}\n")
