"""A mock of the responses in which InfluxDB 2.9 differs from version 1, written from its source and documentation."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

OPERATOR_TOKEN = "operator-s3cret"
DEFAULT_RULE = {"type": "expire", "everySeconds": 0, "shardGroupDurationSeconds": 7 * 86400}


class MockInflux2(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.version_headers = {"X-Influxdb-Build": "OSS", "X-Influxdb-Version": "v2.9.0"}
        self.buckets = [{"id": "b1", "orgID": "o1", "name": "headland", "retentionRules": [DEFAULT_RULE]}]
        permissions = [{"action": action, "resource": {"type": "buckets"}} for action in ("read", "write")]
        self.tokens = [{"id": "t0", "token": OPERATOR_TOKEN, "status": "active", "permissions": permissions}]
        self.lines, self.patch_status = [], 200
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def route_request(self, method, path, body):
        match method, *path.strip("/").removeprefix("api/v2/").split("/"):
            case "GET", "ping":
                return 204, None
            case "GET", "buckets":
                return 200, {"buckets": self.buckets}
            case "PATCH", "buckets", "b1":
                self.buckets[0] |= json.loads(body) if self.patch_status == 200 else {}
                return self.patch_status, self.buckets[0]
            case "GET", "authorizations":  # a token is returned only when it is created
                return 200, {"authorizations": [token | {"token": ""} for token in self.tokens]}
            case "POST", "authorizations":
                generated = {"id": secrets.token_hex(8), "token": f"{secrets.token_urlsafe()}=="}
                self.tokens.append(json.loads(body) | {"status": "active"} | generated)
                return 201, self.tokens[-1]
            case "DELETE", "authorizations", token_id:
                self.tokens = [token for token in self.tokens if token["id"] != token_id]
                return 204, None
            case "POST", "write":
                return self.write_lines(body.splitlines())
            case "POST", "query":
                return 200, self.run_statement(parse_qs(body)["q"][0])

    def write_lines(self, lines):
        if not self.buckets:
            return 404, {"code": "not found", "message": "no dbrp mapping found"}
        if errors := [f"unable to parse '{line}': missing fields" for line in lines if " " not in line]:
            return 400, {"code": "invalid", "message": "\n".join(errors)}
        self.lines += lines
        return 204, None

    def run_statement(self, statement):
        names = [["_tasks"], *([bucket["name"]] for bucket in self.buckets)]
        result = {
            "SHOW": {"series": [{"columns": ["name"], "values": names}]},
            "CREATE": {"error": "not implemented: CREATE DATABASE"},
            "DELETE": None,
        }[statement.split()[0]]
        return result and {"results": [{"statement_id": 0} | result]}


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        status, content = 401, {"message": self.headers["Authorization"]}
        if self.headers["Authorization"] == f"Token {OPERATOR_TOKEN}":
            status, content = self.server.route_request(self.command, urlsplit(self.path).path, body)
        self.send_response(status)
        for name, value in self.server.version_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode() if content else b"")

    do_GET = do_POST = do_PATCH = do_DELETE = handle_request

    def log_message(self, *_):
        pass


@pytest.fixture
def influx2():
    with MockInflux2() as server:
        yield server
        server.shutdown()
