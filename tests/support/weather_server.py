"""A stub of NASA POWER and Open-Meteo on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest


class StubResponse(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: tuple = ()
    delay_s: float = 0


def make_forecast_response(air_c):
    """Return an hourly forecast of `air_c`, starting at the current hour."""
    times = [int(time.time() // 3600 + hour) * 3600 for hour in range(len(air_c))]
    return StubResponse(json.dumps({"hourly": {"time": times, "temperature_2m": air_c}}).encode())


class WeatherServer(ThreadingHTTPServer):
    """Sends the responses in `answers` in order, repeating the last one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.responses, self.requests, self.url = [StubResponse(status=404)], [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """Ignore a client that disconnects on timeout."""


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, responses = urlsplit(self.path), self.server.responses
        self.server.requests.append((address.path, dict(parse_qsl(address.query))))
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        threading.Event().wait(response.delay_s)
        self.send_response(response.status)
        for name, value in {"Content-Length": len(response.body), **dict(response.headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def weather_server(monkeypatch, tmp_path):
    """Point every weather service URL at a stub server, for this process and its children."""
    server = WeatherServer()
    for name in ("POWER_URL", "OPEN_METEO_URL", "OPEN_METEO_ARCHIVE_URL"):
        monkeypatch.setenv(f"HEADLAND_{name}", server.url)
    monkeypatch.delenv("HEADLAND_OPEN_METEO_KEY", raising=False)
    yield server
    server.shutdown()
    server.server_close()
