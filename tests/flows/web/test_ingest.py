"""Uploads from real clients, through the service and a worker, into InfluxDB."""

import json
import subprocess
import sys
import time
from importlib import resources

import pytest
from configobj import ConfigObj
from influxdb_client import InfluxDBClient, Point, WritePrecision
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException
from uplinks import make_chirpstack_uplink, make_things_stack_uplink

from headland.pipeline.model.times import format_iso, to_datetime

WUNDERGROUND_PATH = "/weatherstation/updateweatherstation.php"


def format_dateutc(age_s):
    return f"{to_datetime(time.time() - age_s):%Y-%m-%d %H:%M:%S}"


def get_latest_values(detail):
    return {sensor["sensor"]: sensor["latest"]["value"] for sensor in detail["sensors"] if sensor["latest"]}


def count_cataloged(detail):
    return sum(bool(sensor["quantity"]) for sensor in detail["sensors"])


def write_weewx_config(directory, url, farm, token):
    """WeeWX's own default configuration, with its simulator, and no output but the upload."""
    config = ConfigObj((resources.files("weewx_data") / "weewx.conf").read_text().splitlines(), interpolation=False)
    config["WEEWX_ROOT"] = str(directory)
    config["Station"]["station_type"] = "Simulator"
    config["Simulator"] = {"driver": "weewx.drivers.simulator", "mode": "simulator", "loop_interval": "1"}
    upload = {"enable": "true", "station": farm, "password": token, "server_url": url + WUNDERGROUND_PATH}
    config["StdRESTful"] = {"Wunderground": upload | {"rapidfire": "true"}}
    config["Engine"]["Services"].update({"restful_services": "weewx.restx.StdWunderground", "report_services": ""})
    syslog = {"address": str(directory / "no-syslog")}
    config["Logging"] = {"root": {"handlers": ["console"]}, "handlers": {"syslog": syslog}}
    config.filename = str(directory / "weewx.conf")
    config.write()
    return config.filename


def test_weewx_is_assessed_and_gets_an_outlook_without_a_catalog(web, tmp_path):
    token = web.create_token(["weewx"], "ingest", latitude=44.0, longitude=-121.0, timezone="America/Los_Angeles")
    command = [sys.executable, "-m", "weewxd", "--config", write_weewx_config(tmp_path, web.url, "weewx", token)]
    with subprocess.Popen(command) as weewx:
        try:
            detail = web.wait_for_farm(
                "weewx", lambda detail: weewx.poll() is not None or (detail["frost"] and detail["air"]), "an outlook"
            )
            assert weewx.poll() is None
        finally:
            weewx.kill()
    assert (detail["timezone"], detail["air"]["latest"]["quality"]) == ("America/Los_Angeles", "good")
    assert -10 < detail["air"]["latest"]["value"] < 25  # the simulator's 30 to 70 °F
    assert detail["air"]["wet_bulb_c"] <= detail["air"]["latest"]["value"]
    quantities = {sensor["quantity"] for sensor in detail["sensors"]}
    assert quantities >= {"air_temperature", "relative_humidity", "air_pressure", "wind_speed", "solar_radiation"}
    assert None not in quantities


def test_a_daily_rain_total_becomes_amounts_across_midnight(web):
    upload = {"ID": "rainy", "PASSWORD": web.create_token(["rainy"], "ingest"), "action": "updateraw"}
    totals, client = ["0.50", "0.60", "-9999", "0.70", "0.00", "0.02", "0.02"], web.connect()
    for index, total in enumerate(totals):
        fields = {"dateutc": format_dateutc(600 * (len(totals) - index)), "dailyrainin": total, "rainin": "0.3"}
        assert client.get(WUNDERGROUND_PATH, params=upload | fields).text == "success\n"
    assert client.get(WUNDERGROUND_PATH, params=upload | {"dateutc": "now", "tempf": "50"}).status_code == 200
    web.wait_for_farm("rainy", lambda detail: detail["air"], "the last upload")
    points = web.get_json("sensor", farm="rainy", sensor="station.rain")["points"]
    assert [point["value"] for point in points] == pytest.approx([2.54, 2.54, 0, 0.508, 0])


def test_a_station_keeps_the_rows_and_sensors_that_a_user_gave(web):
    row = {"farm": "mixed", "sensor": "roof.air_temperature", "quantity": "air_temperature", "unit": "degF"}
    web.post_json("sensor/confirm", feature="orchard", **row)
    web.post_json("sensor/confirm", farm="mixed", sensor="well", quantity="water_level", unit="m")
    form = "PASSKEY=A0&stationtype=GW2000A&dateutc=now&tempf=50.0&humidity=61&soilmoisture1=30&tempinf=70"
    token = web.create_token(["mixed"], "ingest", timezone="Europe/Paris")
    assert web.connect().post(f"/ecowitt/{token}/:roof/", content=form).status_code == 200
    detail = web.wait_for_farm("mixed", lambda detail: count_cataloged(detail) == 4 and detail["air"], "the upload")
    expected = {"roof.air_temperature": 10, "roof.relative_humidity": 61, "roof.soil1.soil_moisture": 0.3}
    assert get_latest_values(detail) == pytest.approx(expected)
    assert [sensor["feature"] for sensor in detail["sensors"]][:2] == ["orchard", "roof"]
    assert detail["timezone"] == "Europe/Paris"
    assert web.connect().post(f"/ecowitt/{token}/other", content=form).status_code == 403


@pytest.mark.parametrize("has_gzip", [False, True])
def test_influxdb_client_writes_points(web, has_gzip):
    farm = f"telegraf {has_gzip}"
    token = web.create_token(["telegraf*"], "ingest")
    point = Point("env").tag("site", "bed 1,a").field("temp", 4.5).field("count", 3).field("note", 'a "b"\nc')
    with InfluxDBClient(web.url, token, org="any", enable_gzip=has_gzip) as client:
        assert client.ping()
        writer = client.write_api(SYNCHRONOUS)
        writer.write(farm, record=point.time(int(time.time()), WritePrecision.S))
        with pytest.raises(ApiException, match="does not cover the farm") as error:
            writer.write("elsewhere", record=point)
        assert error.value.status == 403
    detail = web.wait_for_farm(farm, get_latest_values, "the points")
    assert get_latest_values(detail) == {"env.bed 1,a.temp": 4.5, "env.bed 1,a.count": 3}


def test_a_partial_write_keeps_the_valid_lines(web):
    token = web.create_token(["partial"], "ingest")
    response = web.connect().post("/write?db=telegraf", content="a value=1\nb value=\nc value=3", auth=("any", token))
    assert response.status_code == 400
    assert response.json()["error"].startswith("partial write, 2 readings accepted: line 2")
    assert get_latest_values(web.wait_for_farm("partial", get_latest_values, "the lines")) == {"a": 1, "c": 3}


def test_telegraf_json_goes_to_the_farm_of_the_token(web):
    metrics = [{"fields": {"temp": 4.5}, "name": "env", "tags": {"site": "a"}, "timestamp": int(time.time())}]
    client = web.connect(web.create_token(["metrics"], "ingest"))
    assert client.post("/api/v1/observations", json={"metrics": metrics}).json() == {"observations": 1, "readings": 1}
    assert get_latest_values(web.wait_for_farm("metrics", get_latest_values, "the metric")) == {"env.a.temp": 4.5}


def test_json_for_a_forbidden_farm_or_run_stores_nothing(web):
    client = web.connect(web.create_token(["json"], "ingest"))

    def make_observation(sensor, **fields):
        readings = [{"sensor": sensor, "value": 1}]
        return {"farm": "json", "time": format_iso(to_datetime(time.time())), "readings": readings} | fields

    for fields in ({"farm": "other"}, {"run": "drill-canary-1"}):
        body = [make_observation("refused"), make_observation("refused", **fields)]
        assert client.post("/api/v1/observations", json=body).status_code == 403
    assert (
        client.post("/api/v1/observations", json={"kind": "catalog", "farm": "json", "sensors": []}).status_code == 400
    )
    assert client.post("/api/v1/observations", json={"kind": "deletion", "farm": "json"}).status_code == 400
    response = client.post("/api/v1/observations", json=[make_observation("a"), make_observation("b")])
    assert response.json() == {"observations": 2, "readings": 2}
    detail = web.wait_for_farm("json", lambda detail: "b" in get_latest_values(detail), "the readings")
    assert get_latest_values(detail) == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("server", "make_uplink"), [("chirpstack", make_chirpstack_uplink), ("things-stack", make_things_stack_uplink)]
)
def test_a_webhook_stores_each_number_of_an_unlisted_device(web, server, make_uplink):
    uplink = make_uplink({"soil": {"vwc": 31.5}, "mode": "idle"}, format_iso(to_datetime(time.time())), eui=server)
    client = web.connect(web.create_token([server], "ingest"))
    assert client.post(f"/webhooks/{server}?event=up", content=uplink).status_code == 200
    assert get_latest_values(web.wait_for_farm(server, get_latest_values, "the uplink")) == {"probe.soil.vwc": 31.5}


def test_a_refused_uplink_is_a_dead_letter_that_cannot_reach_another_farm(web):
    observation = {"farm": "victim", "time": format_iso(to_datetime(time.time())), "readings": []}
    bodies = {b"webhook": json.dumps(observation).encode(), b"uplink": make_chirpstack_uplink({"x": 1})}
    scoped_client = web.connect(web.create_token(["gateway"], "ingest", name="gateway"))
    for client, body in zip((scoped_client, web.client), bodies.values(), strict=True):
        assert client.post("/webhooks/chirpstack", content=body).status_code == 400
    records = [record for record in web.harness.read_records("dead_letters") if record.key in bodies]
    assert {record.key: record.value for record in records} == bodies
    assert dict(records[0].headers)["reason"].startswith(b"webhook of token 'gateway': the message is not an event")
    web.harness.run_command("dead-letters", "--resend")
    assert not [record for record in web.harness.read_records("observations") if record.value in bodies.values()]
    assert "webhook of token 'operator': device 'probe' is not in" in web.harness.run_command("dead-letters").stdout


@pytest.mark.parametrize("zero_count", [1, 3])
def test_a_console_that_sends_zero_while_it_restarts_adds_no_rain(web, zero_count):
    farm, totals = f"restart {zero_count}", [1.0, 1.1, *[0] * zero_count, 1.1, 1.2]
    for index, total in enumerate(totals):
        fields = {"ID": farm, "dateutc": format_dateutc(300 * (len(totals) - index)), "dailyrainin": total}
        assert web.client.get(WUNDERGROUND_PATH, params=fields | {"humidity": 90 + index}).status_code == 200
    assert web.client.get(WUNDERGROUND_PATH, params={"ID": farm, "dateutc": "now", "tempf": 50}).status_code == 200
    web.wait_for_farm(farm, lambda detail: detail["air"], "the last upload")
    rain = web.get_json("sensor", farm=farm, sensor="station.relative_humidity")["rain"]
    assert sum(total_mm for _, total_mm in rain["totals_mm"]) == pytest.approx(0.2 * 25.4)
