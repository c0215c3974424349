import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from uplinks import CATALOG, make_chirpstack_uplink, make_things_stack_uplink

from headland.pipeline.errors import HeadlandError
from headland.producers.files.parse.catalog import read_sensors
from headland.producers.uplinks.devices import Devices
from headland.producers.uplinks.messages import SourceMessage
from headland.producers.uplinks.translator import Translator

NOW_S = datetime(2026, 4, 8, tzinfo=UTC).timestamp()
MAST = {"eui": "2000000000000002", "name": "mast"}
both_servers = pytest.mark.parametrize("make_uplink", [make_chirpstack_uplink, make_things_stack_uplink])


def make_devices(directory, catalog=CATALOG, farm=None):
    (directory / "sensors.csv").write_text(catalog)
    return Devices(read_sensors(directory / "sensors.csv"), farm)


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return make_devices(tmp_path_factory.mktemp("catalog"))


def translate_uplinks(devices, *messages):
    result = Translator(devices).translate(
        [SourceMessage(message, "v3/app/devices/a/up") for message in messages], NOW_S
    )
    return [json.loads(message) for _, message in result.observations], [reason for _, reason, _ in result.dead_letters]


def translate_to_values(devices, *messages):
    observations, reasons = translate_uplinks(devices, *messages)
    assert reasons == []
    return [
        {reading["sensor"]: reading["value"] for reading in observation["readings"]} for observation in observations
    ]


@pytest.mark.parametrize(
    ("sample", "time"),
    [("ChirpStack", "2023-05-22T07:47:05.404Z"), ("ThingsStackCommunity", "2023-05-19T05:33:35.641Z")],
)
def test_real_envelopes_with_and_without_a_codec(shared, tmp_path, caplog, sample, time):
    catalog = "sensor,quantity,unit,device,field\nsoil,soil_temperature,degC,1000000000000001,temperature\n"
    devices = make_devices(tmp_path, catalog, "alder")
    raw = (shared / f"data/formats/EM500-SMTC_{sample}_payload.json").read_bytes()
    assert translate_uplinks(devices, raw) == ([], [])
    assert "check its codec" in caplog.text
    event = json.loads(raw)
    event.get("uplink_message", event)["object" if sample == "ChirpStack" else "decoded_payload"] = {
        "temperature": 28.1
    }
    expected = {"farm": "alder", "time": time, "readings": [{"sensor": "soil", "value": 28.1}]}
    assert translate_uplinks(devices, json.dumps(event).encode()) == ([expected], [])


@both_servers
def test_numbers_as_text_and_true_zeros_are_readings(devices, make_uplink):
    assert translate_to_values(devices, make_uplink({"moisture": " 28.5", "probes": [{"temperature": 0}]})) == [
        {"vwc": 28.5, "air": 0}
    ]


@both_servers
@pytest.mark.parametrize("probes", [[], [{}], None, *([{"temperature": gap}] for gap in (None, "", "NaN", "NULL"))])
def test_a_missing_temperature_is_never_zero(devices, make_uplink, probes):
    assert translate_to_values(devices, make_uplink({"moisture": 30, "probes": probes})) == [{"vwc": 30}]


@pytest.mark.parametrize(
    "invalid_value", [False, "error", "1_0", [3], {"reading": 3}, {"value": 3, "unit": "mm"}], ids=range(6)
)
def test_a_non_numeric_value_is_dead_lettered_and_other_readings_are_published(devices, invalid_value):
    (observation,), (reason,) = translate_uplinks(
        devices, make_chirpstack_uplink({"moisture": 30, "probes": [{"temperature": invalid_value}]})
    )
    assert observation["readings"] == [{"sensor": "vwc", "value": 30}]
    assert "'probes.0.temperature'" in reason


def test_every_invalid_field_is_named(devices):
    uplink = make_chirpstack_uplink({"moisture": "ERR", "probes": [{"temperature": True}]})
    observations, (reason,) = translate_uplinks(devices, uplink)
    assert observations == []
    assert "'moisture': the value 'ERR'" in reason
    assert "'probes.0.temperature': the value True" in reason


@pytest.mark.parametrize(
    ("field", "decoded", "unit"),
    [
        ("t", {"t": "41 °F"}, "°F"),
        ("t", {"t": {"value": 41, "unit": "°F"}}, "°F"),
        ("t.value", {"t": {"value": 41, "unit": "°F"}}, "°F"),
        ("t", {"t": 41, "t_unit": "F"}, "F"),
        ("t", {"t": 41, "unit": "F"}, "F"),
        ("t", {"t": 41, "depth": 2, "unit": "cm"}, None),
    ],
)
def test_a_stated_unit_is_published(tmp_path, field, decoded, unit):
    devices = make_devices(tmp_path, f"sensor,quantity,unit,device,field\na,air_temperature,degC,mast,{field}\n", "f")
    (observation,), _ = translate_uplinks(devices, make_chirpstack_uplink(decoded, **MAST))
    assert [(reading["value"], reading.get("unit")) for reading in observation["readings"]] == [(41, unit)]


def test_a_running_total_is_published_unchanged(tmp_path):
    devices = make_devices(tmp_path, "sensor,quantity,unit,device,field,cumulative\na,rain,mm,mast,total,yes\n", "f")
    assert translate_to_values(devices, make_chirpstack_uplink({"total": 310.2}, **MAST)) == [{"a": 310.2}]


@both_servers
def test_absent_rain_is_zero_only_with_another_measurement(devices, make_uplink):
    messages = make_uplink({"valve": "open"}, **MAST), make_uplink({"firmware": 3}, **MAST), make_uplink(None, **MAST)
    assert translate_to_values(devices, *messages) == [{"gauge": 0, "valve": 1}]


def test_absent_rain_is_zero_if_it_is_the_only_mapped_field(tmp_path):
    devices = make_devices(
        tmp_path, "sensor,quantity,unit,device,field,zero_if_absent\ng,rain,mm,mast,rain,yes\n", "alder"
    )
    assert translate_to_values(
        devices, make_chirpstack_uplink({"battery": 3.1}, **MAST), make_chirpstack_uplink(None, **MAST)
    ) == [{"g": 0}]


@pytest.mark.parametrize(
    ("make_uplink", "counter"), [(make_chirpstack_uplink, "fCnt"), (make_things_stack_uplink, "f_cnt")]
)
def test_retransmissions_are_deduplicated_but_not_after_a_restart(devices, make_uplink, counter):
    receptions = [("05:00:00", None), ("05:00:00", None), ("05:00:04", 0), ("05:01:00", 1), ("05:20:00", None)]
    messages = [
        make_uplink({"rain": 0.2}, f"2026-04-07T{time}Z", **MAST, **{counter: count}) for time, count in receptions
    ]
    assert [observation["time"][11:19] for observation in translate_uplinks(devices, *messages)[0]] == [
        "05:00:00",
        "05:01:00",
        "05:20:00",
    ]


@pytest.mark.parametrize("invalid_time", [None, "1970-01-01T00:00:09Z", "2080-01-06T00:00:00Z", "2026-04-07T05:00"])
def test_an_invalid_gateway_time_falls_back_to_the_server_time(devices, invalid_time):
    message = make_chirpstack_uplink(
        {"moisture": 30}, invalid_time, rxInfo=[{"gwTime": invalid_time, "nsTime": "2026-04-07T07:00:00+02:00"}]
    )
    assert translate_uplinks(devices, message)[0][0]["time"] == "2026-04-07T05:00:00Z"


def test_a_simulated_uplink_is_skipped(devices):
    uplink = json.loads(make_things_stack_uplink({"moisture": 30})) | {"simulated": True}
    assert translate_uplinks(devices, json.dumps(uplink).encode()) == ([], [])


def test_other_events_and_ignored_devices_are_skipped(devices):
    join = b'{"deviceInfo": {"devEui": "01"}, "devAddr": "02"}', b'{"end_device_ids": {}, "join_accept": {}}'
    assert translate_uplinks(devices, *join, make_chirpstack_uplink({"open": 1}, eui="03", name="gate")) == ([], [])


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (b"\x0a\x24\xff", "json=true"),
        (b"[" * 100_000, "not JSON"),
        (b" " * 1_000_001, "larger than"),
        (b'{"devEUI": "01"}', "not an event of"),
        (b'{"deviceInfo": 3, "fCnt": 1, "time": "2026-04-07T05:00:00Z"}', "wrong type"),
        (make_chirpstack_uplink({"moisture": 30}, time=None), "no time"),
        (make_things_stack_uplink([30]), "not an object"),
        (
            make_things_stack_uplink({"moisture": 30}, eui="99", app_s_key="s3cret"),
            "device '99' 'probe' is not in the catalog",
        ),
    ],
    ids=range(8),
)
def test_an_invalid_uplink_is_dead_lettered_and_logged_once(devices, caplog, message, expected_error):
    observations, reasons = translate_uplinks(devices, message, message, make_chirpstack_uplink({"moisture": 30}))
    assert len(observations) == 1
    assert [expected_error in reason for reason in reasons] == [True, True]
    assert caplog.text.count(expected_error) == 1
    assert "s3cret" not in caplog.text


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["moisture", "devEui", "time"]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["time", "deviceInfo", "rxInfo", "fCnt", "data", "object"]), ANY_JSON))
def test_every_message_has_exactly_one_outcome(devices, changes):
    translator = Translator(devices)
    payload = json.dumps(json.loads(make_chirpstack_uplink({"moisture": 30})) | changes).encode()
    translator.translate([SourceMessage(payload)], NOW_S)
    assert translator.counts.total() == 1


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        ("air_temperature,degC,mast,t,yes,", "line 2: a missing air_temperature is a gap"),
        ("rain,mm,mast,,,", "line 2: .* both a device and a field"),
        ("rain,mm,,,,", "gives no sensor"),
    ],
)
def test_an_unusable_catalog_is_rejected(tmp_path, row, expected_error):
    with pytest.raises(HeadlandError, match=expected_error):
        make_devices(tmp_path, f"sensor,quantity,unit,device,field,zero_if_absent,cumulative\na,{row}\n", "alder")
