"""Sends the dashboards and alert rules to a running Grafana, through its HTTP API."""

import json
import re
from dataclasses import dataclass

from urllib3.exceptions import HTTPError, SSLError

from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.http_client import create_http_client
from .panels import DATASOURCE, Json
from .provisioning import FOLDER_TITLE, RULE_GROUP, build_dashboards, build_datasource
from .rules import build_alert_rules

TOKEN_VARIABLE = "HEADLAND_GRAFANA_TOKEN"
FOLDER_UID = "headland"
TIMEOUT_S = 30
_RULES_PATH = "/api/v1/provisioning/alert-rules"


@dataclass(frozen=True)
class PushResult:
    dashboards: list[str]  # their URLs
    alert_rules: int
    made_datasource: bool


def push_dashboards(url: str, token: str, services: Services) -> PushResult:
    """Create or replace the dashboards and alert rules. An existing data source is not changed."""
    client = _GrafanaClient(url, token, services)
    if not client.request("GET", f"/api/folders/{FOLDER_UID}"):
        client.request("POST", "/api/folders", {"uid": FOLDER_UID, "title": FOLDER_TITLE})
    if needs_datasource := not client.request("GET", f"/api/datasources/uid/{DATASOURCE['uid']}"):
        client.request("POST", "/api/datasources", build_datasource(services))
    dashboards, rules = build_dashboards(), build_alert_rules()
    for model in dashboards:
        client.request("POST", "/api/dashboards/db", {"dashboard": model, "folderUid": FOLDER_UID, "overwrite": True})
    for rule in rules:
        path, body = f"{_RULES_PATH}/{rule['uid']}", rule | {"folderUID": FOLDER_UID, "ruleGroup": RULE_GROUP}
        if client.request("GET", path):
            client.request("PUT", path, body)
        else:
            client.request("POST", _RULES_PATH, body)
    return PushResult([f"{client.url}/d/{model['uid']}" for model in dashboards], len(rules), needs_datasource)


class _GrafanaClient:
    """Uses no proxy and follows no redirect, so the secrets are sent only to `url`."""

    def __init__(self, url: str, token: str, services: Services) -> None:
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s@?#]*)?", url):
            raise HeadlandError(f"--push must be a URL like http://127.0.0.1:3000, with the token in {TOKEN_VARIABLE}")
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise HeadlandError(f"set {TOKEN_VARIABLE} to the token of a Grafana service account")
        self.url = url.rstrip("/")
        self._http = create_http_client(url, TIMEOUT_S, use_proxy=False)
        # Disabling provenance keeps the rules editable in Grafana.
        self._headers = {**self._http.headers, "Authorization": f"Bearer {token}", "X-Disable-Provenance": "true"}
        influx_secrets = filter(None, (services.influx_token, services.influx_password))
        self._secrets = [token, *(secret.get_secret_value() for secret in influx_secrets)]

    def request(self, method: str, path: str, body: Json | None = None) -> bool:
        """Return whether the resource exists. Raise HeadlandError on any failure except a 404 response to GET."""
        try:
            response = self._http.request(method, self.url + path, json=body, headers=self._headers, redirect=False)
        except SSLError as error:
            raise HeadlandError(f"TLS connection to Grafana at {self.url} failed: {error}") from None
        except HTTPError:
            raise HeadlandError(f"cannot connect to Grafana at {self.url}") from None
        if (method, response.status) == ("GET", 404):
            return False
        try:
            content = json.loads(response.data)
        except ValueError:
            raise HeadlandError(f"expected JSON from Grafana at {self.url} (HTTP {response.status})") from None
        if response.status >= 300:
            raise HeadlandError(self._format_error(f"{method} {path}", response.status, content))
        return content is not None

    def _format_error(self, request: str, status: int, content: object) -> str:
        message = str(content.get("message", content) if isinstance(content, dict) else content)
        for secret in self._secrets:
            message = message.replace(secret, "***")
        hint = f"; {TOKEN_VARIABLE} needs a service account with the Admin role" if status in (401, 403) else ""
        return f"Grafana at {self.url} returned HTTP {status} for {request}: {' '.join(message.split())[:200]}{hint}"
