"""Run the checks periodically, and alert the operators directly: Kafka may be what has failed."""

import logging
import socket
import time
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

from pydantic import Field

from ...deploy.local.stack import WATCHDOG_READY, Stack
from ...deploy.process import rotate_large_logs
from ...pipeline.alerts.channel import Message, send_to_routes
from ...pipeline.alerts.routes import Route
from ...pipeline.config import EnvironmentSettings, Seconds, Services
from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import DAY_S, MINUTE_S
from ..live.alerts import open_routing_source
from .checks import BackupCheck, DiskCheck, Problems, ProcessCheck

REPEAT_INTERVAL_S = DAY_S
RETRY_DELAY_S = MINUTE_S

log = logging.getLogger(__name__)


class WatchdogSettings(EnvironmentSettings):
    watchdog_every: Annotated[Seconds, Field(gt=0)] = 5.0
    backup_directory: Path | None = None
    backup_keep: Annotated[int, Field(ge=1)] = 14


class OperatorNotifier:
    """Sends each problem when it starts, daily while it lasts, and when it ends. The state is in memory only."""

    def __init__(self) -> None:
        self._sent_s: dict[str, dict[str, float]] = {}  # by route name and title
        self._retry_s: dict[str, float] = {}  # by route name

    def send_changes(self, problems: Problems, routes: Sequence[Route], now_s: float) -> None:
        for route in [route for route in routes if route.receives_drill_alerts] or routes:
            sent_s = self._sent_s.setdefault(route.name, {})
            for title in [title for title in problems if now_s >= sent_s.get(title, 0) + REPEAT_INTERVAL_S]:
                if self._send_message(route, Message(title, problems[title], "failure"), now_s):
                    sent_s[title] = now_s
            for title in [title for title in sent_s if title not in problems]:
                if self._send_message(route, Message(f"Resolved: {title}", "No action is needed.", "success"), now_s):
                    del sent_s[title]

    def _send_message(self, route: Route, message: Message, now_s: float) -> bool:
        if now_s < self._retry_s.get(route.name, 0):
            return False
        message = message._replace(body=f"Headland on {socket.gethostname()}: {message.body}")
        if error := send_to_routes([route], lambda _: message)[route.name]:
            log.warning("%s; retrying in %.0f s", error, RETRY_DELAY_S)
            self._retry_s[route.name] = now_s + RETRY_DELAY_S
        return not error


def run_watchdog(stack: Stack, services: Services, settings: WatchdogSettings) -> NoReturn:
    checks: list[DiskCheck | ProcessCheck | BackupCheck] = [DiskCheck(stack), ProcessCheck(stack)]
    if settings.backup_directory:
        checks.append(BackupCheck(stack.home, settings.backup_directory.expanduser(), settings.backup_keep))
    notifier, routing_source, problems = OperatorNotifier(), open_routing_source(services), {}
    problems_by_check: dict[object, Problems] = {}
    log.info(WATCHDOG_READY)
    while True:
        for check in checks:
            try:
                problems_by_check[check] = check.find_problems()
            except (HeadlandError, OSError) as error:  # its earlier problems stand
                log.error("%s failed: %s", type(check).__name__, error)
        previous, problems = problems, dict(ChainMap(*problems_by_check.values()))
        for title in problems.keys() ^ previous.keys():
            log.warning("%s: %s", title, problems.get(title, "resolved"))
        if routing_source:
            routing_source.poll()
            notifier.send_changes(problems, routing_source.routing.routes, time.time())
        rotate_large_logs(stack.home)
        time.sleep(settings.watchdog_every)
