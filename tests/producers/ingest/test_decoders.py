"""The station protocols and LoRaWAN webhooks."""

import json
from datetime import datetime
from urllib.parse import parse_qsl

import pytest
from uplinks import CATALOG, make_chirpstack_uplink, make_things_stack_uplink

from headland.pipeline.errors import HeadlandError
from headland.producers.files.parse.catalog import read_sensors
from headland.producers.ingest.stations import Station, decode_ecowitt, decode_wunderground
from headland.producers.ingest.webhooks import WebhookDecoder
from headland.producers.uplinks.devices import Devices

NOW = "2026-06-01T00:00:00Z"
NOW_S = datetime.fromisoformat(NOW).timestamp()


def decode_form(decode, form):
    return decode(dict(parse_qsl(form, keep_blank_values=True)), Station("farm"), NOW_S)


def get_values(upload):
    ((_, payload, _),) = upload.messages
    return {reading["sensor"].removeprefix("station."): reading["value"] for reading in json.loads(payload)["readings"]}


def get_time(upload):
    return json.loads(upload.messages[0][1])["time"]


def test_wunderground_fields_are_converted_and_cataloged():
    form = "tempf=32&humidity=050&baromin=29.921&windspeedmph=10&dailyrainin=0.1&rainin=0.3&soiltemp2f=50&uv=2"
    upload = decode_form(decode_wunderground, form)
    expected = {"air_temperature": 0, "relative_humidity": 50, "air_pressure": 1013.24, "wind_speed": 4.47}
    assert get_values(upload) == pytest.approx(expected | {"rain": 2.54, "soil2.soil_temperature": 10}, abs=0.01)
    sensors = upload.implied_sensors["farm"]
    assert [sensor.name for sensor in sensors if sensor.cumulative] == ["station.rain"]
    assert (len(sensors), upload.ignored_count, upload.errors) == (6, 2, [])


@pytest.mark.parametrize("marker", ["-9999", "-9999.0", "", "--", "---.-", "N/A", "nan", "inf"])
def test_a_missing_sensor_is_neither_a_reading_nor_cataloged(marker):
    upload = decode_form(decode_wunderground, f"tempf={marker}&humidity=50")
    assert (get_values(upload), upload.errors) == ({"relative_humidity": 50}, [])
    assert len(upload.implied_sensors["farm"]) == 1


@pytest.mark.parametrize("form", ["dateutc=now", "dateutc=now&tempc=5&tempinf=70"])
def test_an_upload_without_a_known_field_is_refused(form):
    with pytest.raises(HeadlandError, match="no known field"):
        decode_form(decode_ecowitt, form)


def test_an_invalid_value_refuses_only_its_reading():
    upload = decode_form(decode_wunderground, "tempf=warm&humidity=50")
    assert (get_values(upload), upload.errors) == (
        {"relative_humidity": 50},
        ["tempf: the value 'warm' is not a number"],
    )


@pytest.mark.parametrize(
    ("dateutc", "expected"),
    [
        ("now", NOW),
        ("2026-05-31+23%3A59%3A05", "2026-05-31T23:59:05Z"),
        ("2026-5-1%203:9:5", "2026-05-01T03:09:05Z"),
        ("2026-05-31T23:00:00%2B02:00", "2026-05-31T21:00:00Z"),
        ("2000-01-01+00:00:16", NOW),
    ],
)
def test_dateutc(dateutc, expected):
    assert get_time(decode_form(decode_wunderground, f"dateutc={dateutc}&tempf=50")) == expected


@pytest.mark.parametrize("dateutc", ["yesterday", "2026-13-01 00:00:00", "9999-01-01 00:00:00"])
def test_an_invalid_dateutc_is_refused(dateutc):
    with pytest.raises(HeadlandError, match="dateutc"):
        decode_form(decode_wunderground, f"dateutc={dateutc}&tempf=50")


def test_weewx_soil_moisture_is_not_assumed_to_be_in_percent():
    upload = decode_form(decode_wunderground, "softwaretype=weewx-5.5.2&soilmoisture=120")
    assert (get_values(upload), upload.implied_sensors) == ({"soil1.soil_moisture": 120}, {})


def test_ecowitt_uses_the_longest_rain_total_and_no_indoor_sensor():
    form = "tempinf=70&dailyrainin=0.1&yearlyrainin=10&yrain_piezo=1&temp2f=50&tf_ch1=41&wh65batt=0&soilbatt1=1.3"
    expected = {"rain": 254, "rain_piezo": 25.4, "channel2.air_temperature": 10, "probe1.soil_temperature": 5}
    assert get_values(decode_form(decode_ecowitt, form)) == expected | {"soil1.battery_voltage": 1.3}
    readings = json.loads(decode_form(decode_ecowitt, form).messages[0].payload)["readings"]
    assert [reading["counter"] for reading in readings if "counter" in reading] == ["yearlyrainin", "yrain_piezo"]


def test_a_webhook_uses_the_catalog_and_repeats_a_retransmission_at_its_first_time(tmp_path):
    (tmp_path / "sensors.csv").write_text(CATALOG)
    decoder = WebhookDecoder(Devices(read_sensors(tmp_path / "sensors.csv")))
    events = [make_chirpstack_uplink({"moisture": 30}, f"2026-05-31T23:00:0{second}Z") for second in (0, 7)]
    first, second = (decoder.decode_event(event, None, NOW_S) for event in events)
    assert (first.messages[0][0], get_values(first)) == ("alder", {"vwc": 30})
    assert second.messages == first.messages
    with pytest.raises(HeadlandError, match="not in the catalog"):
        decoder.decode_event(make_chirpstack_uplink({"x": 1}, eui="0" * 16), None, NOW_S)


def test_a_simulated_uplink_or_a_join_has_no_readings():
    simulated = json.loads(make_things_stack_uplink({"air": -5})) | {"simulated": True}
    for event in (simulated, {"end_device_ids": {"device_id": "probe"}, "join_accept": {}}):
        assert WebhookDecoder(None).decode_event(json.dumps(event).encode(), "farm", NOW_S).messages == []
