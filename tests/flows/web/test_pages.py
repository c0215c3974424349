"""Drives each page and action in Chromium, against real Kafka and InfluxDB."""

import json
import re
import secrets
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from browser import DEVICES, PHONE, call_in_thread, has_horizontal_overflow
from integration import wait_until
from playwright.sync_api import expect
from servers import running_servers
from web_service import STATION, run_web_service
from webhook import Webhook

from headland.flows.nightly.scores import Score, store_scores
from headland.pipeline.model.quantities import Quantity
from headland.pipeline.model.times import DAY_S, format_iso, to_datetime
from headland.pipeline.notices import FarmCatalog

NAME_PREFIX = "<img src=x> a/b&"  # must stay text in every page and link
ALERTED_PREFIX, FAILING_PREFIX = "alerted-", "failing-"


@contextmanager
def start_service(*arguments, **settings):
    with ExitStack() as exit_stack:
        yield call_in_thread(exit_stack.enter_context, run_web_service(*arguments, **settings))


@pytest.fixture(scope="module")
def phone():
    server = Webhook()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def web(stack, phone, tmp_path_factory):
    """Only the farms that test alerts have a route, since its rate limit would delay alerts after the third."""
    directory = tmp_path_factory.mktemp("web")
    prefixes = {"phone": ALERTED_PREFIX, "pager": FAILING_PREFIX}
    routes = [{"name": name, "url": phone.get_url(name), "farms": [f"{prefix}*"]} for name, prefix in prefixes.items()]
    (directory / "routes.yaml").write_text(json.dumps({"routes": routes}))
    with start_service(stack, directory, alerts=str(directory / "routes.yaml")) as service:
        yield service


@pytest.fixture(params=DEVICES)
def device(request):
    return DEVICES[request.param]


@pytest.fixture
def page(web, open_page, device):
    return open_page(f"{web.url}/sign-in?token={web.token}", device)


def publish_farm(web, last_row=None, count=40, last_air_c=30.0, sensors=STATION, prefix=NAME_PREFIX):
    """Publish a farm whose air has cooled by 0.6 °C an hour to `last_air_c`. Return its name."""
    farm = prefix + secrets.token_hex(3)
    rows = [
        {"air": last_air_c + 0.1 * min(age, 40) + age % 3 / 50, "humidity": 60 + age % 5, "soil": 15 + age % 7 / 10}
        for age in reversed(range(count))
    ]
    rows[-1] |= last_row or {}
    call_in_thread(web.publish_farm, farm, rows, sensors)
    return farm


def send_readings(web, farm, age_s=0, **values):
    readings = [{"sensor": name, "value": value} for name, value in values.items()]
    message = {"farm": farm, "time": format_iso(to_datetime(time.time() - age_s)), "readings": readings}
    call_in_thread(web.harness.send_raw, [json.dumps(message).encode()], farm.encode())


def open_farm(page, web, farm):
    assert page.goto(f"{web.url}/farm?{urlencode({'farm': farm})}").status != 500


def open_finding(page, web):
    """Open the finding of a new farm whose soil thermometer reads an impossible value. Return the farm."""
    farm = publish_farm(web, {"soil": 99})
    web.wait_for_farm(farm, lambda detail: detail["open_findings"], "the finding")
    open_farm(page, web, farm)
    page.get_by_role("link", name="Impossible values").click()
    return farm


def wait_for_text(page, text):
    """Trigger refreshes until `text` shows, then check the page's layout and that no name became markup."""

    def has_text():
        if page.get_by_text(text).first.is_visible():
            return True
        page.locator("body").dispatch_event("online")
        page.wait_for_timeout(300)

    wait_until(has_text, f"the text {text!r}", timeout_s=90)
    page.wait_for_load_state()
    assert not has_horizontal_overflow(page)
    assert page.locator("img").count() == 0


def test_signing_in_returns_to_the_requested_page_and_signing_out_ends_the_session(web, open_page, device):
    page = open_page(f"{web.url}/setup", device)
    wait_for_text(page, "Open the sign-in link")
    page.get_by_label("Link or token").fill("mistyped")
    page.get_by_role("button", name="Sign in").click()
    wait_for_text(page, "The token is unknown, revoked or expired.")
    page.get_by_label("Link or token").fill(f"{web.url}/sign-in?token={web.token}")
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(f"{web.url}/setup")
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{web.url}/sign-in")
    assert page.goto(web.url).status == 401


def test_a_farm_is_found_by_search_and_shown_in_its_time_zone_and_the_chosen_units(web, page):
    hosts = set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    farm = publish_farm(web, sensors=(replace(STATION[0], timezone="America/Phoenix"), *STATION[1:]))
    page.get_by_label("Farm name").fill("no such farm")
    page.get_by_role("button", name="Search").click()
    wait_for_text(page, "No farm matches")
    page.get_by_label("Farm name").fill(farm.upper())
    page.get_by_role("button", name="Search").click()
    wait_for_text(page, "1–1 of 1")
    page.get_by_role("link", name=farm).click()
    wait_for_text(page, "Frost is unlikely")
    expect(page.locator("#now")).to_contain_text(
        re.compile(r"30.0\s°C\s+Falling 0.6\s°C an hour\s*Wet bulb 2\d.\d\s°C")
    )
    expect(page.locator("#now")).to_contain_text(re.compile(r"\d\d:\d\d MST"))
    expect(page.locator("#now canvas")).to_be_visible()
    page.get_by_role("button", name="°F, in").click()
    expect(page.locator("#now")).to_contain_text(re.compile(r"86.0\s°F\s+Falling 1.1\s°F an hour"))
    expect(page.locator("#now .legend b")).to_have_text("°F")
    assert hosts == {f"127.0.0.1:{web.port}"}


def test_every_page_and_chart_names_the_farm_time_zone_alike(web, open_page):
    farm = publish_farm(web, sensors=(replace(STATION[0], timezone="Africa/Algiers"), *STATION[1:]))
    page = open_page(f"{web.url}/sign-in?token={call_in_thread(web.create_token, (farm,), 'read')}", PHONE)
    for path in ("/", "/setup", "/drills", f"/sensor?{urlencode({'farm': farm, 'sensor': 'air'})}"):
        page.goto(web.url + path)
        expect(page.locator("#updated time")).to_have_text(re.compile(r"\d\d:\d\d CET$"))
    expect(page.locator("output")).to_have_text(re.compile(r" CET to .* CET$"))


def test_a_sensor_chart_shows_the_farm_rain_in_the_chosen_unit(web, page):
    gauge = replace(STATION[2], name="gauge", quantity=Quantity.RAIN, unit="mm")
    farm = publish_farm(web, {"gauge": 2.54}, sensors=(*STATION, gauge))
    page.goto(f"{web.url}/sensor?{urlencode({'farm': farm, 'sensor': 'soil', 'period': 'all'})}")
    expect(page.locator(".legend")).to_contain_text("Rain, up to 2.54 mm per hour")
    page.get_by_role("button", name="°F, in").click()
    expect(page.locator(".legend")).to_contain_text("Rain, up to 0.1 in per hour")


def test_a_farm_page_says_when_no_route_covers_its_alerts(web, phone, open_page, monkeypatch):
    page = open_page(f"{web.url}/sign-in?token={web.token}", PHONE)
    open_farm(page, web, publish_farm(web))
    wait_for_text(page, "No alert route covers this farm")
    open_farm(page, web, farm := publish_farm(web, prefix=FAILING_PREFIX))
    expect(page.locator("#findings .banner")).to_have_count(0)
    monkeypatch.setitem(phone.statuses, "pager", 500)
    send_readings(web, farm, soil=99)
    wait_for_text(page, "Alerts are not reaching pager.")


def test_a_farm_page_updates_by_itself(web, open_page):
    page = open_page(f"{web.url}/sign-in?token={web.token}", PHONE)
    open_farm(page, web, farm := publish_farm(web))
    send_readings(web, farm, air=29.7)
    expect(page.locator(".value.large")).to_contain_text("29.7")
    assert page.locator("#now canvas").count() == 1


def test_a_frost_warning_is_acknowledged_from_the_farm_page(web, page):
    open_farm(page, web, publish_farm(web, last_air_c=-1.0))
    wait_for_text(page, "Acknowledge: I’m on it")
    expect(page.locator("#now h2")).to_have_text("Frost warning")
    page.get_by_role("button", name="Acknowledge").click()
    wait_for_text(page, "Acknowledged by operator")
    expect(page.locator("#finding")).to_contain_text("What to do")
    expect(page.locator(".legend")).to_contain_text("Threshold")


def test_a_farm_that_stopped_reporting_looks_stale(web, page):
    farm = NAME_PREFIX + secrets.token_hex(3)
    call_in_thread(web.harness.publish, [FarmCatalog(farm=farm, sensors=STATION)])
    send_readings(web, farm, age_s=5.5 * 3600, air=12.0)
    web.wait_for_farm(farm, lambda detail: detail["last_reading_at"], "the reading")
    open_farm(page, web, farm)
    wait_for_text(page, "This farm is not reporting. Its last reading was 5 h ago")
    expect(page.locator("#now h2")).to_have_text("Frost risk unknown")
    expect(page.locator(".value.large")).to_contain_class("stale")
    expect(page.locator("#sensors .pill")).to_have_text(["Stale", "No readings", "No readings"])


def test_a_sensor_zooms_from_hours_to_its_whole_record_and_reports_a_failed_request(web, page):
    open_farm(page, web, publish_farm(web, count=2000))
    page.locator("#sensors").get_by_role("link", name="soil").click()
    status = page.locator("output")
    page.get_by_role("link", name="All", exact=True).click()
    wait_for_text(page, "not every reading is drawn")
    with page.expect_response("**/sensor/chart?*"):
        page.get_by_label("Zoom in").click()
    expect(status).to_have_text(re.compile(r" to .* C[SD]T$"))
    requests = []
    page.route("**/sensor/chart?*", lambda route: requests.append(route))
    page.get_by_label("Earlier").click()
    wait_for_text(page, "Loading…")
    requests[0].abort()
    wait_for_text(page, "These readings could not be loaded")
    page.get_by_role("link", name="6 h").click()
    expect(status).to_have_text(re.compile(r" to .* C[SD]T$"))


def test_a_finding_is_acknowledged_muted_unmuted_and_marked_a_false_alarm(web, page):
    farm = open_finding(page, web)
    wait_for_text(page, "Read 99")
    expect(page.locator(".legend")).to_contain_text("Bad")
    page.get_by_role("button", name="Acknowledge").click()
    wait_for_text(page, "Acknowledged by operator")
    page.get_by_text("Mute", exact=True).click()
    page.get_by_label("Duration").select_option("Until unmuted")
    page.get_by_role("button", name="Mute alerts").click()
    wait_for_text(page, "Muted until it is unmuted")
    page.get_by_role("button", name="Unmute").click()
    page.get_by_text("Mute", exact=True).wait_for()
    assert not web.get_json("farm", farm=farm)["open_findings"][0]["is_muted"]
    page.get_by_text("False alarm", exact=True).click()
    wait_for_text(page, "restores the quality")
    page.get_by_role("button", name="Mark as a false alarm").click()
    wait_for_text(page, "Marked a false alarm by operator")


def test_recording_a_replacement_closes_the_finding(web, page):
    farm = open_finding(page, web)
    page.get_by_text("Sensor replaced").click()
    page.get_by_role("button", name="Record the replacement").click()
    wait_for_text(page, "· closed")
    assert web.get_json("farm", farm=farm)["open_findings"] == []


def test_an_alert_link_acknowledges_in_one_tap_without_signing_in(web, phone, open_page, device):
    farm = publish_farm(web, {"soil": 99}, prefix=ALERTED_PREFIX)

    def find_link():
        texts = (message["message"] for message in phone.get_messages("phone") if farm in message["title"])
        return next((link[0] for text in texts if (link := re.search(r"http\S+/a/\S+", text))), None)

    page = open_page(link := wait_until(find_link, "the alert"), device)
    wait_for_text(page, "Read 99")
    assert not web.get_json("farm", farm=farm)["open_findings"][0]["acknowledged_by"]
    expect(page.get_by_role("link", name="Set-up")).to_have_count(0)
    page.get_by_role("button", name="Acknowledge").click()
    wait_for_text(page, "Acknowledged by")
    assert page.goto(link[:-6]).status == 403
    wait_for_text(page, "Not allowed")


def test_a_read_only_token_sees_no_button_and_no_other_farm(web, open_page):
    other_farm = open_finding(operator_page := open_page(f"{web.url}/sign-in?token={web.token}"), web)
    reader_token = call_in_thread(web.create_token, (other_farm,), "read")
    wait_until(lambda: web.connect(reader_token).get("/").is_success, "the token")
    page = open_page(f"{web.url}/sign-in?token={reader_token}", PHONE)
    page.goto(operator_page.url)
    wait_for_text(page, "Your token may read but not act")
    expect(page.locator("main form")).to_have_count(0)
    open_farm(page, web, publish_farm(web))
    wait_for_text(page, "There is no farm")


def test_a_new_sensor_is_confirmed_with_its_suggested_quantity(web, page):
    open_farm(page, web, farm := publish_farm(web, {"soil_moisture_20cm": 31.5}))
    page.get_by_role("link", name="Set up the sensors").click()
    wait_for_text(page, "sent 31.5")
    expect(page.get_by_label("It measures")).to_have_value("soil_moisture %")
    expect(page.get_by_label("Depth in cm")).to_have_value("20")
    page.get_by_role("button", name="Confirm").click()
    wait_for_text(page, "No sensor is waiting")
    sensor = web.get_json("farm", farm=farm)["sensors"][-1]
    assert (sensor["quantity"], sensor["reported_unit"], sensor["depth_m"]) == ("soil_moisture", "%", 0.2)


def test_a_route_test_reports_success_and_failure(web, phone, page, monkeypatch):
    page.get_by_role("link", name="Set-up").click()
    test_button = page.get_by_role("form", name="phone").get_by_role("button", name="Send a test message")
    test_button.click()
    wait_for_text(page, "The test message was sent")
    assert any("test" in title.lower() for title in phone.get_titles("phone"))
    monkeypatch.setitem(phone.statuses, "phone", 500)
    test_button.click()
    wait_for_text(page, "That did not succeed")
    expect(page.locator("#error")).to_contain_text("500")


def test_drills_show_last_night_and_the_history(web, page):
    midnight_ms, day_ms = int(time.time() // DAY_S * DAY_S * 1000), int(DAY_S * 1000)
    passed = [Score("faults", "drift", 0.96, 0.0, 7200.0), Score("canary", "live", delay_s=2.0)]
    store_scores(web.harness.influx, passed, midnight_ms - day_ms)
    store_scores(web.harness.influx, [*passed, Score("frost", "spring", 0.5, problem="recall <fell>")], midnight_ms)
    page.get_by_role("link", name="Drills").click()
    wait_for_text(page, "1 of 3 failed")
    expect(page.locator("#drills li").first).to_contain_text(
        re.compile(r"frost · spring\s*Failed.*Recall <fell>", re.S)
    )
    expect(page.locator("#drills .list.card .pill")).to_have_text(["Passed"])


def test_a_form_cannot_redirect_to_another_site(web):
    for next_url in ("//example.test", "/\\example.test", "https://example.test", "/\t/example.test"):
        assert web.client.post("/units", data={"units": "metric", "next": next_url}).headers["location"] == "/"


def test_empty_pages_and_each_failed_service_are_stated_plainly(stack, tmp_path, open_page, device):
    with start_service(stack, tmp_path, has_worker=False) as web:
        page = open_page(f"{web.url}/sign-in?token={web.token}", device)
        for link, text in (("Drills", "unproven"), ("Set-up", "No route is"), ("Farms", "No farm has reported")):
            page.get_by_role("link", name=link).click()
            wait_for_text(page, text)
            wait_for_text(page, "No worker is running")
        worker = web.harness.start_worker().wait_for_log_line("worker ready")
        open_farm(page, web, publish_farm(web))
        wait_for_text(page, "Frost is unlikely")
        expect(page.locator("#problems")).to_be_empty()
        worker.kill()
        wait_for_text(page, "No worker is running")
        expect(page.locator("#now h2")).to_have_text("Frost risk unknown")

        stack.stop("influx")
        try:
            wait_for_text(page, "InfluxDB is unavailable. What you see is from")
            assert page.reload().status == 503
            wait_for_text(page, "Headland is not working")
        finally:
            call_in_thread(stack.start, "influx")
        expect(page.locator(".value.large")).to_be_visible()

        web.stop()
        wait_for_text(page, "Headland cannot be reached")
        expect(page.locator("body")).to_contain_class("disconnected")


def test_a_kafka_outage_shows_a_banner_and_fails_an_action_until_it_ends(tmp_path, open_page):
    with ExitStack() as exit_stack:
        stack = call_in_thread(exit_stack.enter_context, running_servers())
        web = exit_stack.enter_context(start_service(stack, tmp_path))
        page = open_page(f"{web.url}/sign-in?token={web.token}", PHONE)
        open_finding(page, web)
        stack.kill("kafka")
        wait_for_text(page, "Kafka is unavailable, so no reading arrives and no alert is sent.")
        page.get_by_role("button", name="Acknowledge").click()
        wait_for_text(page, "That did not succeed")
        page.get_by_role("link", name="Back").click()
        page.locator("a.back").click()
        expect(page.locator("#now h2")).to_have_text("Frost risk unknown")
        call_in_thread(stack.start, "kafka")
        wait_for_text(page, "Frost is unlikely")
        expect(page.locator("#problems")).to_be_empty()
