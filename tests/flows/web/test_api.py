"""The JSON API's data and actions, against real servers."""

import math
import re
import time

import pytest
from integration import wait_until
from web_service import STATION

from headland.flows.nightly.scores import Score, store_scores
from headland.pipeline.model.times import DAY_S, format_iso, to_datetime

AWKWARD_NAME = """O'Neil "north"/2; DROP DATABASE x --\\n<b>é"""


def make_rows(count, **overrides):
    """Return mild readings that vary, with `overrides` in the last six."""
    rows = [
        {"air": round(20 + math.sin(index / 9), 2), "humidity": 50 + index % 5, "soil": round(15 + index % 7 / 20, 2)}
        for index in range(count)
    ]
    return rows[:-6] + [row | overrides for row in rows[-6:]]


def wait_for_finding(web, farm, check):
    def find_finding(detail):
        return next((finding for finding in detail["open_findings"] if finding["check"] == check), None)

    return find_finding(web.wait_for_farm(farm, find_finding, f"the {check} finding of {farm}"))


def test_a_farm_shows_its_air_outlook_and_sensors(web):
    rows = [{"air": round(9 - index / 6, 2), "humidity": 70 + index % 3, "soil": 8 + index / 50} for index in range(25)]
    web.publish_farm("cooling", rows)
    detail = web.wait_for_farm("cooling", lambda detail: detail["frost"], "the outlook")
    assert (detail["timezone"], detail["is_stale"]) == ("America/Chicago", False)
    assert (detail["air"]["latest"]["value"], len(detail["air"]["history"])) == (5, 25)
    assert detail["air"]["trend_c_per_h"] == pytest.approx(-1, abs=0.02)
    assert detail["air"]["wet_bulb_c"] == pytest.approx(2.9, abs=0.1)  # 5 °C and 70 % on a psychrometric chart
    assert detail["frost"]["predicted_minimum_c"] <= 6
    assert [(sensor["sensor"], sensor["latest"]["quality"]) for sensor in detail["sensors"]] == [
        (sensor.name, "good") for sensor in STATION
    ]
    wait_until(lambda: web.get_json("health")["problems"] == [], "the worker's first report")


def test_the_list_has_the_worst_farm_first_and_can_be_searched(web):
    web.publish_farm("list-a", make_rows(10))
    web.publish_farm("list-b", make_rows(10, soil=-127))
    wait_for_finding(web, "list-b", "range")

    def list_farms():
        farms = web.get_json("farms", search="LIST-")["farms"]
        return len(farms) == 2 and farms[0]["open_finding_count"] and farms

    farms = wait_until(list_farms, "both farms")
    assert [(farm["farm"], farm["open_checks"], farm["is_stale"]) for farm in farms] == [
        ("list-b", ["range"], False),
        ("list-a", [], False),
    ]
    page = web.get_json("farms", search="list-", offset=1, limit=1)
    assert ([farm["farm"] for farm in page["farms"]], page["total_count"]) == (["list-a"], 2)


def test_old_readings_are_stale_and_give_no_outlook(web):
    web.publish_farm("stale", make_rows(20), age_s=2 * 3600)
    detail = web.get_json("farm", farm="stale")
    assert (detail["is_stale"], detail["air"]["is_stale"], detail["frost"]) == (True, True, None)
    (summary,) = wait_until(lambda: web.get_json("farms", search="stale")["farms"], "the farm")
    assert (summary["is_stale"], summary["frost_chance"]) == (True, None)


def test_a_long_history_keeps_its_extremes_and_flags(web):
    rows = make_rows(2_000)
    rows[700]["soil"] = -127
    web.publish_farm("long", rows)
    history = web.get_json(
        "sensor", farm="long", sensor="soil", start=format_iso(to_datetime(time.time() - 900 * DAY_S))
    )
    assert history["bucket_s"] == 900
    (flagged,) = [point for point in history["points"] if point["quality"] == "bad"]
    assert (flagged["minimum"], flagged["reason"]) == (-127, "range")
    recent = web.get_json("sensor", farm="long", sensor="soil")
    assert (recent["bucket_s"], len(recent["points"])) == (None, 145)


def test_names_stay_text(web):
    web.publish_farm(AWKWARD_NAME, make_rows(8))
    assert web.get_json("sensor", farm=AWKWARD_NAME, sensor="air")["farm"] == AWKWARD_NAME
    client = web.connect(web.create_token([AWKWARD_NAME], "read"))
    assert [farm["farm"] for farm in client.get("/api/v1/farms").json()["farms"]] == [AWKWARD_NAME]
    for name in ("x' OR farm != 'x", "x\\", "x\0", "x\n", "x" * 300, ""):
        assert web.client.get("/api/v1/farm", params={"farm": name}).status_code == 404
        assert web.client.get("/api/v1/sensor", params={"farm": AWKWARD_NAME, "sensor": name}).status_code == 404
        assert web.client.get("/api/v1/finding", params={"farm": AWKWARD_NAME, "id": name}).status_code == 404


@pytest.mark.parametrize("client", ["api", "command"])
def test_a_false_alarm_closes_the_finding_and_restores_its_readings(web, client):
    web.publish_farm(farm := f"hot-compost-{client}", make_rows(12, soil=72))
    finding = wait_for_finding(web, farm, "range")
    assert "false_alarm" in web.get_json("finding", farm=farm, id=finding["id"])["actions"]
    if client == "api":
        web.post_json("finding/false-alarm", farm=farm, id=finding["id"])
    else:
        web.harness.run_json_command("sensor", "false-alarm", farm, "soil", "range", "--by", "operator")

    def find_restored():
        detail = web.get_json("finding", farm=farm, id=finding["id"])
        return {point["quality"] for point in detail["history"]["points"]} == {"good"} and detail

    detail = wait_until(find_restored, "good readings")
    assert detail["finding"]["closed"]
    assert detail["finding"]["evidence"]["false_alarm_by"] == "operator"
    assert web.get_json("farm", farm=farm)["open_findings"] == []
    assert web.client.post("/api/v1/finding/false-alarm", json={"farm": farm, "id": finding["id"]}).status_code == 400


def test_a_replacement_closes_the_finding_and_keeps_its_flags(web):
    web.publish_farm("swapped", make_rows(12, soil=-127))
    finding = wait_for_finding(web, "swapped", "range")
    web.post_json("sensor/replaced", farm="swapped", sensor="soil")
    web.wait_for_farm("swapped", lambda detail: not detail["open_findings"], "the closing")
    assert web.get_json("finding", farm="swapped", id=finding["id"])["history"]["points"][-1]["quality"] == "bad"
    assert web.client.post("/api/v1/sensor/replaced", json={"farm": "swapped", "sensor": "no"}).status_code == 404


def test_a_mute_is_the_same_as_the_commands(web):
    web.publish_farm("muted", make_rows(12, soil=-127))
    key = {"farm": "muted", "id": wait_for_finding(web, "muted", "range")["id"]}
    web.post_json("finding/mute", duration="forever", **key)
    detail = web.get_json("finding", **key)
    assert (detail["finding"]["is_muted"], detail["finding"]["muted_until"]) == (True, None)
    (status,) = web.harness.run_json_command("alerts", "status")
    assert status["mutes"] == [{"farm": "muted", "sensor": "soil", "check": "range", "until": None}]
    web.post_json("finding/unmute", **key)
    wait_until(lambda: "mute" in web.get_json("finding", **key)["actions"], "the mute's removal")
    assert "cannot read 'soon'" in web.client.post("/api/v1/finding/mute", json=key | {"duration": "soon"}).text


def test_an_alert_links_to_its_finding_and_only_a_post_acknowledges(web, receiver):
    rows = [{"air": round(3 - index / 4, 2), "humidity": 80 + index % 3} for index in range(20)]
    web.publish_farm("sam-orchard", rows, STATION[:2])
    pattern = re.compile(rf"{web.url}/a/([\w-]+)")
    alerts = wait_until(
        lambda: [item for item in receiver.get_messages("sam") if item["type"] == "failure"], "an alert"
    )
    path = "/api/v1/alert/" + pattern.search(alerts[0]["message"])[1]
    finding, anonymous = wait_for_finding(web, "sam-orchard", "frost"), web.connect()
    for _ in range(2):
        detail = anonymous.get(path).json()
        assert (detail["finding"]["id"], detail["actions"]) == (finding["id"], ["acknowledge"])
    assert anonymous.post(path[:-1] + ("A" if path[-1] != "A" else "B")).status_code == 403
    assert anonymous.post(path).status_code == 200
    assert web.get_json("finding", farm="sam-orchard", id=finding["id"])["finding"]["acknowledged_by"] == "sam"
    wait_until(lambda: any("sam acknowledged" in item["message"] for item in receiver.get_messages("office")), "news")
    response = web.client.post("/api/v1/finding/false-alarm", json={"farm": "sam-orchard", "id": finding["id"]})
    assert (response.status_code, "mute it instead" in response.text) == (400, True)


def test_an_uncataloged_sensor_is_suggested_and_confirmed(web):
    web.publish_farm("growing", make_rows(8, **{"bed2.vwc_30cm": 31.0, "shed.temp": 68.0, "x17": 3.0}))
    wait_for_finding(web, "growing", "uncataloged")
    rows = wait_until(lambda: [row for row in web.get_json("setup")["sensors"] if row["farm"] == "growing"], "the rows")
    assert [(row["sensor"], row["suggested_quantity"], row["suggested_unit"]) for row in rows] == [
        ("bed2.vwc_30cm", "soil_moisture", "%"),
        ("shed.temp", "air_temperature", "degF"),
        ("x17", None, None),
    ]
    row = {"farm": "growing", "sensor": "shed.temp", "quantity": "air_temperature"}
    assert "unknown unit 'mph'" in web.client.post("/api/v1/sensor/confirm", json=row | {"unit": "mph"}).text
    web.post_json("sensor/confirm", unit="degF", **row)
    web.harness.run_json_command("catalog", "add", "growing", "x17", "other", "counts")
    wait_until(lambda: len(web.get_json("setup", farm="growing")["sensors"]) == 1, "both additions")
    detail = web.get_json("farm", farm="growing")
    assert {sensor["sensor"]: sensor["reported_unit"] for sensor in detail["sensors"]} == {
        **{sensor.name: sensor.unit for sensor in STATION},
        **{"shed.temp": "degF", "x17": "counts", "bed2.vwc_30cm": None},
    }
    assert detail["air"]["sensor"] == "air"
    # Its stored readings are in Fahrenheit, and must not be shown as 68 °C.
    assert next(sensor for sensor in detail["sensors"] if sensor["sensor"] == "shed.temp")["latest"] is None
    assert web.get_json("sensor", farm="growing", sensor="shed.temp")["points"] == []


def test_a_grower_tests_only_their_own_route(web, receiver):
    grower = web.connect(web.create_token(["sam-*"], "read", "act"))
    routes = grower.get("/api/v1/setup").json()["routes"]
    assert [(route["name"], route["can_test"]) for route in routes] == [("office", False), ("sam", True)]
    assert grower.post("/api/v1/route/test", json={"route": "office"}).status_code == 403
    assert grower.post("/api/v1/route/test", json={"route": "sam"}).json() == {"is_sent": True, "problem": None}
    assert "Headland test" in receiver.get_titles("sam")
    assert "Headland test" not in receiver.get_titles("office")


def test_drills_are_listed_by_night(web):
    now_ms = round(time.time() * 1000)
    store_scores(web.harness.influx, [Score("faults", "drift", recall=1.0)], now_ms - 86_400_000)
    store_scores(web.harness.influx, [Score("faults", "drift", recall=0.5, problem="recall fell")], now_ms)
    history = web.get_json("drills")
    assert [(run["has_passed"], run["scores"][0]["problem"]) for run in history["runs"]] == [
        (False, "recall fell"),
        (True, None),
    ]
    assert not history["is_overdue"]


def test_metrics_cover_the_service_and_the_worker(web):
    web.publish_farm("measured", make_rows(8))
    wait_until(lambda: "headland_worker_readings_total{" in web.client.get("/metrics").text, "the worker's report")
    text = web.client.get("/metrics").text
    assert 'headland_http_requests_total{route="/api/v1/farm",status="200"}' in text
    assert "headland_kafka_up 1.0" in text
    assert web.connect(web.create_token(["measured"], "read")).get("/metrics").status_code == 403
