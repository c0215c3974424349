"""The Prefect server: external at PREFECT_API_URL, or else a local process on the loopback interface."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from prefect import get_client
lazy from prefect.events.worker import EventsWorker
lazy from prefect.logging.handlers import APILogWorker

from ...deploy.common import LOOPBACK
from ...deploy.local.servers import require_free_port
from ...deploy.process import START_TIMEOUT_S, Process, ProcessSpec, lock_file
from ...pipeline.errors import HeadlandError

DRAIN_TIMEOUT_S = 10.0


class PrefectServer:
    """Instantiate before importing Prefect, whose background threads keep the PREFECT_API_URL set at import time."""

    def __init__(self, directory: Path, port: int) -> None:
        self._directory, self._process, self._port_file = directory, Process(directory, "prefect"), directory / "port"
        self._is_local = not os.environ.get("PREFECT_API_URL")
        self._port = int(self._port_file.read_text()) if self._process.pid else port
        if self._is_local:
            os.environ["PREFECT_API_URL"] = f"http://{LOOPBACK}:{self._port}/api"
        self.url = os.environ["PREFECT_API_URL"].removesuffix("/api")

    @contextmanager
    def ensure_running(self, take_ownership: bool) -> Iterator[None]:
        """Start the local server if needed. On exit, stop it if this call started it or `take_ownership` is set."""
        is_owner = self._is_local and take_ownership
        try:
            if self._is_local:
                with lock_file(self._directory / "start.lock"):
                    if not self._process.pid:
                        is_owner = True
                        self._start()
            with get_client(sync_client=True) as client:
                if error := client.api_healthcheck():
                    raise HeadlandError(f"Prefect health check failed at PREFECT_API_URL ({type(error).__name__})")
            yield
        finally:
            if is_owner:
                for worker in (APILogWorker, EventsWorker):  # flush their background queues
                    worker.drain_all(DRAIN_TIMEOUT_S)
                self._process.stop()

    def _start(self) -> None:
        require_free_port("prefect", self._port, ", or PREFECT_API_URL if a Prefect server is using it")
        self._port_file.write_text(str(self._port))
        self._process.start(self._build_process_spec())
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline_s:
            self._process.wait_for_log_line(self.url)  # raises if it exited; the URL is logged before the port opens
            with suppress(OSError), socket.create_connection((LOOPBACK, self._port)):
                return
            time.sleep(0.1)
        raise HeadlandError(f"Prefect was not ready after {START_TIMEOUT_S:.0f} s; see {self._process.log_path}")

    def _build_process_spec(self) -> ProcessSpec:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HEADLAND_")} | {
            "PREFECT_HOME": str(self._directory),
            "PREFECT_UI_STATIC_DIRECTORY": str(self._directory / "ui"),
            "PREFECT_UI_API_URL": "/api",
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self.url,  # by default, any web page may read it
            "PYTHONUNBUFFERED": "1",
        }
        options = ["--host", LOOPBACK, "--port", str(self._port), "--analytics-off"]
        return ProcessSpec([sys.executable, "-P", "-m", "prefect", "server", "start", *options], environment, self.url)
