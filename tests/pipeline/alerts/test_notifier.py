"""End-to-end tests of alerts, from real workers and Kafka to a webhook."""

import asyncio
import json
import time
from datetime import datetime
from itertools import chain

import numpy as np
import polars as pl
import yaml
from integration import wait_until
from typer.testing import CliRunner
from webhook import SECRET

from headland.flows.cli import app
from headland.pipeline.alerts.background import run_in_background
from headland.pipeline.alerts.notifier import Notifier
from headland.pipeline.alerts.reload import RoutingSource
from headland.pipeline.alerts.routes import Routing
from headland.pipeline.catalog import Sensor
from headland.pipeline.kafka import clients
from headland.pipeline.kafka.topics import ensure_topics
from headland.pipeline.model.records import LIVE, TIME, Finding, as_observations
from headland.pipeline.model.times import DAY_S, HOUR_S, format_iso, format_local_time, to_datetime
from headland.pipeline.notices import FarmCatalog, SensorReplaced

TIMEZONE = "Asia/Kolkata"


def make_frost_night(farm, end_s, run=LIVE):
    """Return mild days up to 22:00, a -4 °C night up to 03:00, and the morning. `end_s` is solar noon."""
    hours = np.arange(-96, 0.01, 1 / 6)
    solar_h = (hours + 12) % 24
    daily_c = np.interp(solar_h, [0, 6, 9, 14, 17, 20, 24], [-3.5, -7, 1, 7, 5, -0.5, -3.5])
    air_c = daily_c + np.interp(hours, [-22, -14, -6, 0], [22, 3, 3, 16]) + np.random.default_rng(1).normal(0, 0.1, 577)
    longitude = (15 * (12 - end_s % DAY_S / HOUR_S) + 180) % 360 - 180
    air = Sensor("air", "air_temperature", "degC", latitude=10, longitude=longitude, timezone=TIMEZONE)
    times = pl.Series(np.rint((end_s + hours * HOUR_S) * 1000).astype(np.int64)).cast(TIME)
    readings = as_observations(pl.DataFrame({"farm": farm, "time": times, "sensor": "air", "value": air_c}), run)
    return [FarmCatalog(run=run, farm=farm, sensors=(air,)), readings[:-84]], [readings[-84:-54]], [readings[-54:]]


def test_a_frost_night_sends_its_warning_crossing_and_true_all_clear_across_a_restart(harness, webhook, tmp_path):
    farms_by_route = {"dead": ["swapped"], "phone": ["North/2", "a-drill", "last-year", "muted"]}
    farms_by_route |= {"neighbour": ["Nroth"], "swapped": ["swapped"]}
    routes = [{"name": name, "url": webhook.get_url(name), "farms": farms} for name, farms in farms_by_route.items()]
    (tmp_path / "routes.yaml").write_text(yaml.safe_dump({"gather": "0.2s", "routes": routes}))
    webhook.statuses["dead"] = 503
    settings = {"alerts": tmp_path / "routes.yaml", "heartbeat_url": webhook.get_url("ping", "http")}
    settings["heartbeat_every"] = "1s"
    now_s = time.time() // 60 * 60
    evening, night, morning = make_frost_night("North/2", now_s)
    harness.publish(
        [*make_frost_night("a-drill", now_s, "drill-1")[0], *make_frost_night("last-year", now_s - 365 * DAY_S)[0]]
    )
    harness.publish([*evening, *make_frost_night("muted", now_s)[0][:1]])
    first = harness.start_worker(**settings)
    harness.wait_for_zero_lag()
    harness.run_json_command("sensor", "mute", "muted", "air", "--check", "frost")
    harness.publish(make_frost_night("muted", now_s)[0][1:])
    wait_until(
        lambda: webhook.get_messages("phone") and webhook.get_messages("ping") and not harness.get_lag(),
        "the warning and a ping",
    )
    harness.publish([*night, *chain(*make_frost_night("swapped", now_s)[:2])])
    wait_until(lambda: len(webhook.get_titles("phone")) > 1 and webhook.get_titles("swapped"), "the crossings")
    first.drain()

    second = harness.start_worker(**settings).wait_for_log_line("sending alerts")
    harness.publish([*morning, SensorReplaced(farm="swapped", sensor="air", time=to_datetime(now_s))])
    wait_until(lambda: len(webhook.get_messages("phone")) > 2, "the all-clear")
    wait_until(lambda: "Frost status unknown: swapped" in webhook.get_titles("swapped"), "the unconfirmed closing")
    status = json.loads(harness.run_command("alerts", "status", "--json", **settings).stdout)
    second.drain()

    lines = [json.loads(record.value) for record in harness.read_records("findings")]
    warnings = {line["farm"]: line for line in lines if line["check"] == "frost"}
    assert set(warnings) == {"North/2", "a-drill", "last-year", "muted", "swapped"}
    assert webhook.get_titles("phone") == [
        f"Frost {event}: North/2" for event in ("warning", "arrived", "warning over")
    ]
    closed = format_local_time(datetime.fromisoformat(warnings["North/2"]["closed"]), TIMEZONE).split(" ", 2)[2]
    assert closed.endswith("IST") and f"°C at {closed}, rising" in webhook.get_messages("phone")[2]["message"]
    assert all(message["type"] != "success" for message in webhook.get_messages("swapped"))
    assert not webhook.get_messages("neighbour") and status["routes"][2]["unknown_farms"] == ["Nroth"]
    assert [mute["farm"] for mute in status["mutes"]] == ["muted"]
    assert "route 'dead' (JSON) answered 503" in first.log and SECRET not in first.log + second.log


def publish_findings(harness, findings):
    async def send_records():
        topics = await ensure_topics(harness.services)
        values = [json.dumps(finding.to_dict() | {"page": True}).encode() for finding in findings]
        async with clients.open_producer(harness.services) as producer:
            await asyncio.gather(*[await producer.send(topics.findings, value) for value in (b"[invalid", *values)])

    asyncio.run(send_records())


def publish_finding(harness, sensor):
    finding = Finding(LIVE, "alder", sensor, "stuck", "warning", to_datetime(time.time()), None, "is stuck", {})
    publish_findings(harness, [finding])


def make_crossing(farm, air_c):
    now = to_datetime(time.time())
    evidence = {"air_c": air_c, "threshold_c": 0, "observed_at": format_iso(now), "night": "2026-04-06"}
    return Finding(LIVE, farm, "air", "frost", "critical", now, None, "frost now", evidence | {"phase": "arrived"})


def configure_routes(harness, webhook, **routes):
    """Return the Routing, and a function that runs a command with it and returns the exit code and the output."""
    config = {
        "gather": "0.1s",
        "routes": [{"name": name, "url": webhook.get_url(name)} | routes[name] for name in routes],
    }
    (path := harness.directory / "routes.yaml").write_text(yaml.safe_dump(config))

    def run_command(*arguments):
        result = CliRunner().invoke(app, arguments, env=harness.build_environment(alerts=path))
        return result.exit_code, result.stdout or str(result.exception)

    return Routing(**config), run_command


def test_an_acknowledgement_stops_repeats_and_escalations_and_survives_a_restart(harness, webhook):
    routing, run_command = configure_routes(
        harness,
        webhook,
        phone={"farms": ["alder"], "repeat": "0.3s", "escalate_to": "neighbour", "escalate_after": "0.5s"},
        neighbour={"escalation_only": True, "repeat": "0.3s"},
        control={"farms": ["birch"], "repeat": "0.3s"},
        fleet={"farms": ["orchard-*"]},
    )
    orchards = [f"orchard-{number:03}" for number in range(300)]
    with run_in_background([Notifier(harness.services, RoutingSource(lambda: routing)).run]):
        publish_findings(harness, [make_crossing(farm, -2.0) for farm in ("alder", "birch", *orchards)])
        wait_until(lambda: len(webhook.get_titles("phone")) > 2 and webhook.get_titles("neighbour"), "an escalation")
        wait_until(lambda: all(farm in str(webhook.get_messages("fleet")) for farm in orchards), "every orchard")
    assert webhook.get_titles("neighbour")[0] == "Frost now: alder (not acknowledged)"
    assert run_command("alerts", "acknowledge", "aldr") == (
        1,
        "no open critical alert matches 'aldr'; `headland alerts status` lists them",
    )
    assert run_command("alerts", "acknowledge", "alder", "--by", "a\nb")[0] == 1
    for person in ("Sam", "Alex"):  # while no sender runs
        exit_code, output = run_command("alerts", "acknowledge", "alder", "--by", person)
        assert exit_code == 0 and "alder/air, frost, acknowledged by Sam at 20" in output

    webhook.received.clear()
    for message_count in (3, 6):
        with run_in_background([Notifier(harness.services, RoutingSource(lambda: routing)).run]):
            wait_until(lambda count=message_count: len(webhook.get_titles("control")) > count, "the control's repeats")
            run_command("alerts", "acknowledge", "orchard-*", "--by", "fleet")
    assert webhook.get_titles("phone") == webhook.get_titles("neighbour") == ["Frost alert acknowledged: alder"]
    assert not webhook.get_titles("fleet")
    alerts = json.loads(run_command("alerts", "status", "--json")[1])["critical_alerts"]
    assert [alert["acknowledged_by"] for alert in alerts] == ["Sam", None, *["fleet"] * len(orchards)]


def test_a_failing_route_shows_in_both_statuses_and_on_another_route_until_it_recovers(harness, webhook):
    routing, run_command = configure_routes(harness, webhook, phone={}, office={}, stranger={"farms": ["birch"]})

    def get_statuses():
        return [run_command("alerts", "status"), run_command("stack", "status", "--home", str(harness.stack.home))]

    webhook.statuses["phone"] = 503
    with run_in_background([Notifier(harness.services, RoutingSource(lambda: routing)).run]):
        publish_finding(harness, "probe")
        wait_until(lambda: "Alert route failing: phone" in webhook.get_titles("office"), "the failure's notice")
        for exit_code, output in get_statuses():
            assert exit_code == 1 and "FAILING since" in output and "route 'phone' (JSON) answered 503" in output
        webhook.statuses.clear()
        wait_until(lambda: "Alert route working again: phone" in webhook.get_titles("office"), "the recovery's notice")
    assert [(exit_code, "FAILING" in output) for exit_code, output in get_statuses()] == [(0, False)] * 2
    assert webhook.get_titles("phone") == ["Sensor trouble (stuck): alder"] and not webhook.get_titles("stranger")


def test_one_of_two_notifiers_sends_and_a_slow_or_failing_route_blocks_no_other(harness, webhook):
    routes = [{"name": name, "url": webhook.get_url(name) + "?rto=60"} for name in ("slow", "flaky", "phone")]
    routing = Routing(routes=routes, gather="0.1s")
    webhook.statuses["flaky"] = 500
    with run_in_background([Notifier(harness.services, RoutingSource(lambda: routing)).run]):
        publish_finding(harness, "first")
        wait_until(lambda: webhook.get_messages("phone") and webhook.failure_count > 1, "a message and a retry")
        assert not webhook.get_messages("slow")
        webhook.statuses.clear()
        with run_in_background([Notifier(harness.services, RoutingSource(lambda: routing)).run]):
            time.sleep(1.5)  # so that the group rebalances with a send in flight
            webhook.unblocked.set()
            publish_finding(harness, "second")
            wait_until(lambda: str(webhook.received).count("second: is stuck") >= 3, "the second finding")
        publish_finding(harness, "third")
        wait_until(lambda: str(webhook.received).count("third: is stuck") >= 3, "the third finding")
    for name in ("slow", "flaky", "phone"):
        assert [str(webhook.get_messages(name)).count(sensor) for sensor in ("first", "second", "third")] == [1, 1, 1]
