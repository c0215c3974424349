import subprocess
import sys
import time

import pytest
from integration import FaultInjectingProxy, wait_until
from webhook import SECRET

from headland.deploy.local.servers import find_free_port
from headland.pipeline.alerts import heartbeat
from headland.pipeline.alerts.background import run_in_background
from headland.pipeline.alerts.heartbeat import Heartbeat, LagMonitor, send_ping
from headland.pipeline.config import Services
from headland.pipeline.influx.lines import HEALTH, encode_point
from headland.pipeline.worker.metrics import get_worker_name


def test_the_lag_check_fails_once_a_message_is_uncommitted_for_five_minutes():
    check_progress = LagMonitor().check_progress
    assert all(check_progress([100 * minute - 200, 7], [100 * minute, 7], 60.0 * minute) for minute in range(2, 20))
    results = [check_progress([100 * minute, 7], [100 * minute, 8], 60.0 * minute) for minute in range(20, 27)]
    assert results == [True] * 5 + [False] * 2
    assert check_progress([2700, 8], [2700, 8], 60.0 * 27)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_ping_follows_redirects(webhook, status):
    webhook.statuses["old"], webhook.response_headers["old"] = status, {"Location": "new"}
    assert send_ping(webhook.get_url("old", "http")) is None
    assert webhook.get_messages("new") == [None]


@pytest.mark.parametrize(("status", "request_count"), [(404, 1), (503, 1), (302, 11)])
def test_a_failed_ping_reports_its_status_without_retrying_or_waiting(webhook, status, request_count):
    webhook.statuses["ping"], webhook.response_headers["ping"] = status, {"Location": "ping", "Retry-After": "5"}
    start_s = time.monotonic()
    assert send_ping(webhook.get_url("ping", "http")) == f"HEADLAND_HEARTBEAT_URL returned HTTP {status}"
    assert webhook.failure_count == request_count
    assert time.monotonic() - start_s < 5


def test_debug_logging_omits_the_url(webhook):
    """Use a new process, so that the result depends on no other module's logging configuration."""
    webhook.statuses["old"], webhook.response_headers["old"] = 302, {"Location": "new"}
    script = (
        "import logging, sys; from headland.pipeline.alerts.heartbeat import send_ping; "
        "logging.basicConfig(level=logging.DEBUG); print(*map(send_ping, sys.argv[1:]))"
    )
    urls = webhook.get_url("old", "http"), f"http://127.0.0.1:{find_free_port()}/{SECRET}"
    result = subprocess.run([sys.executable, "-P", "-c", script, *urls], capture_output=True, text=True, timeout=120)
    assert result.stdout == "None HEADLAND_HEARTBEAT_URL cannot be reached\n"
    assert SECRET not in result.stderr


def test_pings_stop_while_the_worker_is_unhealthy(harness, webhook, monkeypatch, caplog):
    def assert_pings_stop(reason):
        wait_until(lambda: reason in caplog.text, reason)
        webhook.received.clear()
        time.sleep(0.3)
        assert not webhook.received

    harness.influx.ensure_database()
    alert_failure = None
    with FaultInjectingProxy(harness.stack.influx_url) as proxy:
        services = Services(**harness.settings | {"influx_url": proxy.url, "heartbeat_every": "0.05s"})
        with run_in_background([Heartbeat(services, webhook.get_url("ping", "http"), lambda: alert_failure).run]):
            assert_pings_stop("this worker has stored no health report")
            now_ms = round(time.time() * 1000)
            harness.influx.write(encode_point(HEALTH, {"worker": get_worker_name()}, {"lag": 0}, now_ms))
            wait_until(lambda: webhook.get_messages("ping"), "a ping")
            alert_failure = "every alert route is failing"
            assert_pings_stop(alert_failure)
            alert_failure = None
            proxy.token = "changed"
            assert_pings_stop("returned HTTP 401")
            monkeypatch.setattr(heartbeat, "MAX_LAG_S", 0.2)
            harness.send_raw([b"never consumed"])
            proxy.token = None
            assert_pings_stop("behind")
