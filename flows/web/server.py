"""Run the application under uvicorn."""

import logging
import os
import signal
import socket
import sys
from typing import override

import uvicorn

from ...deploy.common import WEB_READY
from ...pipeline.config import Services, WebSettings
from ...pipeline.errors import HeadlandError
from ...producers.uplinks.devices import Devices
from .app import create_app

SHUTDOWN_TIMEOUT_S = 10
LISTEN_BACKLOG = 2_048

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            log.info("%s on %s port %d", WEB_READY, self.config.host, self.config.port)


def serve_web(services: Services, settings: WebSettings, devices: Devices | None) -> None:
    """Run until SIGTERM or SIGINT."""
    app, host, port = create_app(services, devices), settings.web_host, settings.web_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower() if (error.errno or 0) > 0 else "the host is unknown"
        raise HeadlandError(f"cannot listen on {host} port {port} ({cause}); set --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
    # No access log and no WebSocket handshake log: a station's URL holds its token.
    options = {"access_log": False, "ws": "none", "log_config": None, "server_header": False}
    config = uvicorn.Config(app, host, port, http="httptools", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S, **options)
    for signal_number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again after a graceful shutdown
        signal.signal(signal_number, lambda *_: sys.exit(0))
    _Server(config).run([listener])
