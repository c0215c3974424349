import signal
import sys
from types import SimpleNamespace

import pytest

from headland.deploy import process as process_module
from headland.deploy.common import ProcessStatus
from headland.deploy.process import Process, ProcessSpec, rotate_large_logs
from headland.flows.watchdog.checks import PID_SAMPLE_COUNT, ProcessCheck
from headland.flows.watchdog.loop import OperatorNotifier
from headland.pipeline.alerts.routes import Route

NOW_S, HOUR_S = 2e9, 3600
# Writes 2,000 bytes, and one more line on SIGUSR1.
LOGGER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("ready".ljust(1999), flush=True)
signal.sigwait([signal.SIGUSR1])
print("later")
"""


def test_a_large_log_is_rotated_while_its_process_writes(tmp_path, monkeypatch):
    process = Process(tmp_path, "logger")
    process.start(spec := ProcessSpec([sys.executable, "-c", LOGGER], {}, "ready"))
    process.wait_until_ready(spec)
    for limit_bytes, expected_bytes in (2_000, 2_000), (1_000, 0), (1_000, 0):
        monkeypatch.setattr(process_module, "MAX_LOG_BYTES", limit_bytes)
        rotate_large_logs(tmp_path)
        assert process.log_path.stat().st_size == expected_bytes
    process.send_signal(signal.SIGUSR1)
    process.wait_for_exit()
    logs = {path.name: path.read_text().strip() for path in (tmp_path / "logs").iterdir()}
    assert logs == {"logger.log": "later", "logger.previous.log": "ready"}


def test_a_problem_is_sent_once_then_daily_then_resolved_and_a_failed_send_is_retried(webhook):
    routes = [Route(name=name, url=webhook.get_url(name)) for name in ("office", "flaky")]
    routes.append(Route(name="grower", url=webhook.get_url("grower"), farms=("a",)))
    notifier, problems = OperatorNotifier(), {"Disk full": "0 MB are free."}
    webhook.statuses["flaky"] = 500
    for elapsed_s in 0, 5:
        notifier.send_changes(problems, routes, NOW_S + elapsed_s)
    assert webhook.failure_count == 1
    webhook.statuses.clear()
    for elapsed_s, current in (60, problems), (23 * HOUR_S, problems), (25 * HOUR_S, problems), (26 * HOUR_S, {}):
        notifier.send_changes(current, routes, NOW_S + elapsed_s)
    notifier.send_changes({}, routes, NOW_S + 60 * HOUR_S)
    expected = ["Disk full", "Disk full", "Resolved: Disk full"]
    assert [webhook.get_titles(route.name) for route in routes] == [expected, expected, []]

    OperatorNotifier().send_changes(problems, routes[2:], NOW_S)  # no route is an operator's
    assert webhook.get_titles("grower") == ["Disk full"]


@pytest.mark.parametrize(
    ("get_pid", "state", "is_failing"),
    [
        (lambda index: 7, "running", False),
        (lambda index: 7 if index < 25 else None if index < 35 else 8, "running", False),
        (lambda index: None, "stopped", False),
        (lambda index: None, "died", True),
        (lambda index: 7 + index // 15, "running", True),
    ],
)
def test_only_a_lasting_failure_or_a_restart_loop_is_a_problem(get_pid, state, is_failing):
    statuses = ([ProcessStatus("web", state, get_pid(index), None, "web.log")] for index in range(PID_SAMPLE_COUNT))
    check = ProcessCheck(SimpleNamespace(get_status=lambda: next(statuses)))
    *earlier, last = (check.find_problems() for _ in range(PID_SAMPLE_COUNT))
    assert not any(earlier) and list(last) == ["Process web is failing"] * is_failing
