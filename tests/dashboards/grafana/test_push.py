"""`headland dashboards --push`, against a mock of Grafana's HTTP API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import override

import pytest
from typer.testing import CliRunner

from headland.dashboards.grafana.push import push_dashboards
from headland.flows.cli import app
from headland.pipeline.config import Services
from headland.pipeline.errors import HeadlandError

TOKEN = "glsa_s3cret"


class MockGrafanaHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.server.request_count += 1
        status, content = self.server.forced_response or self.route_request(self.path.removeprefix("/grafana"), body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def route_request(self, path, body):
        stored = self.server.stored
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": f"Invalid API key {self.headers['Authorization']}"}
        if self.command == "POST":
            path = f"{path.replace('datasources', 'datasources/uid')}/{body.get('dashboard', body)['uid']}"
            if path in stored and not body.get("overwrite"):
                return 409, {"message": "it exists"}
            if (
                folder_uid := body.get("folderUid") or body.get("folderUID")
            ) and f"/api/folders/{folder_uid}" not in stored:
                return 400, {"message": "folder not found"}
        elif path not in stored:
            return 404, b""
        stored[path] = body or stored[path]
        return 200, stored[path]

    do_GET = do_POST = do_PUT = handle_request

    @override
    def log_message(self, *_):
        pass


@pytest.fixture
def grafana():
    with HTTPServer(("127.0.0.1", 0), MockGrafanaHandler) as server:
        server.stored, server.forced_response, server.request_count = {}, None, 0
        server.url = f"http://127.0.0.1:{server.server_port}/grafana/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_second_push_replaces_all_but_the_datasource(grafana, tmp_path):
    def run_push(influx_url):
        secrets = {"HEADLAND_GRAFANA_TOKEN": TOKEN, "HEADLAND_INFLUX_TOKEN": "influx-s3cret"}
        arguments = ["dashboards", "--push", grafana.url, "--influx-url", influx_url, "--json"]
        result = CliRunner().invoke(
            app, arguments, env=secrets | {"HEADLAND_HOME": str(tmp_path)}, catch_exceptions=False
        )
        assert "s3cret" not in result.output
        return json.loads(result.stdout)

    first = run_push("http://influx:8086")
    assert (len(first["dashboards"]), first["made_datasource"]) == (6, True)
    assert len(grafana.stored) == 1 + 1 + 6 + first["alert_rules"]
    source = grafana.stored["/api/datasources/uid/headland-influx"]
    assert (source["url"], source["secureJsonData"]) == (
        "http://influx:8086",
        {"httpHeaderValue1": "Token influx-s3cret"},
    )

    before = dict(grafana.stored)
    grafana.stored |= {path: {"edited": True} for path in before if "rules" in path or "dashboards" in path}
    assert not run_push("http://another:8086")["made_datasource"]
    assert grafana.stored == before


@pytest.mark.parametrize(
    ("token", "forced_response", "pattern"),
    [
        ("wrong-s3cret", None, "HTTP 401 .*Admin role"),
        (TOKEN, (200, b"<html>"), "expected JSON from Grafana"),
        (TOKEN, (302, {}), "HTTP 302"),
        (TOKEN, (500, {"message": "database\nis locked"}), "500 .* database is locked"),
    ],
)
def test_an_error_response_gives_one_line_without_secrets(grafana, token, forced_response, pattern):
    grafana.forced_response = forced_response
    with pytest.raises(HeadlandError, match=pattern) as error:
        push_dashboards(grafana.url, token, Services())
    assert "s3cret" not in str(error.value)
    assert grafana.request_count == 1


def test_nothing_is_sent_without_a_token_or_with_a_secret_in_the_url(grafana):
    for url, token in (grafana.url, ""), (grafana.url.replace("//", "//admin:s3cret@"), TOKEN):
        with pytest.raises(HeadlandError, match="HEADLAND_GRAFANA_TOKEN") as error:
            push_dashboards(url, token, Services())
        assert "s3cret" not in str(error.value)
    assert grafana.request_count == 0


def test_proxy_variables_are_ignored(grafana, monkeypatch):
    monkeypatch.setenv("http_proxy", grafana.url)  # a proxied request has an absolute path, which the mock rejects
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    push_dashboards(grafana.url, TOKEN, Services())
    assert "/api/folders/headland" in grafana.stored
