"""Writes Grafana's provisioning directory: the data source, the dashboards and the alert rules."""

import json
from collections.abc import Callable
from pathlib import Path

import yaml

from ...pipeline.config import Services
from .dashboard import TAG
from .farm import build_farm_dashboard
from .fleet import build_fleet_dashboard
from .frost import build_frost_dashboard
from .operations import build_drills_dashboard, build_pipeline_dashboard
from .panels import DATASOURCE, Json
from .plants import build_plants_dashboard
from .rules import build_alert_rules

FOLDER_TITLE, RULE_GROUP = "Headland", "headland"
DEFAULT_INSTALL_PATH = "/etc/grafana/provisioning"  # in Grafana's image and in its Linux packages
DASHBOARDS_PATH = "dashboards/headland"


def build_dashboards() -> list[Json]:
    farm_dashboards = [build_fleet_dashboard(), build_farm_dashboard(), build_frost_dashboard()]
    return [*farm_dashboards, build_plants_dashboard(), build_drills_dashboard(), build_pipeline_dashboard()]


def build_datasource(services: Services, format_secret: Callable[[str, str], str] = lambda _, value: value) -> Json:
    """`format_secret` maps a secret's environment variable and value to the text that the data source holds."""
    settings = {"version": "InfluxQL", "dbName": services.influx_database, "httpMode": "POST"}
    source = {"name": "Headland", **DATASOURCE, "access": "proxy", "url": services.influx_url, "jsonData": settings}
    if services.influx_token:
        token = format_secret("HEADLAND_INFLUX_TOKEN", services.influx_token.get_secret_value())
        settings["httpHeaderName1"] = "Authorization"
        source["secureJsonData"] = {"httpHeaderValue1": f"Token {token}"}
    elif services.influx_password:
        password = format_secret("HEADLAND_INFLUX_PASSWORD", services.influx_password.get_secret_value())
        source |= {"basicAuth": True, "basicAuthUser": services.influx_username}
        source["secureJsonData"] = {"basicAuthPassword": password}
    return source


def build_provisioning_files(
    services: Services, install_path: str = DEFAULT_INSTALL_PATH, with_secrets: bool = False
) -> dict[str, str]:
    """Return each file's text by relative path. Unless `with_secrets`, Grafana reads secrets from its environment."""
    source = build_datasource(services, lambda name, value: _escape_dollars(value) if with_secrets else f"${{{name}}}")
    source |= {key: _escape_dollars(source[key]) for key in ("url", "basicAuthUser") if source.get(key)}
    # The rules name the folder by title. With a `folderUid` here, Grafana would create a second folder of that title.
    options = {"path": _escape_dollars(f"{install_path.rstrip('/')}/{DASHBOARDS_PATH}")}
    provider = {"name": TAG, "type": "file", "folder": FOLDER_TITLE, "options": options}
    group = {"orgId": 1, "name": RULE_GROUP, "folder": FOLDER_TITLE, "interval": "1m", "rules": build_alert_rules()}
    files = {
        "datasources/headland.yaml": _to_yaml({"datasources": [source]}),
        "dashboards/headland.yaml": _to_yaml({"providers": [provider]}),
        "alerting/headland.yaml": _to_yaml({"groups": [group]}),
    }
    for dashboard in build_dashboards():
        files[f"{DASHBOARDS_PATH}/{dashboard['uid']}.json"] = json.dumps(dashboard, indent=2, sort_keys=True) + "\n"
    return files


def write_provisioning(
    directory: Path, services: Services, install_path: str = DEFAULT_INSTALL_PATH, with_secrets: bool = False
) -> list[Path]:
    """Replace each file atomically, since Grafana may be running. Other files in `directory` are kept."""
    files = build_provisioning_files(services, install_path, with_secrets)
    paths = [directory / name for name in files]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, files.values(), strict=True):
        path.with_suffix(".partial").write_text(text, encoding="utf-8")
        path.with_suffix(".partial").replace(path)
    return paths


def _escape_dollars(text: str) -> str:
    return text.replace("$", "$$")


def _to_yaml(content: Json) -> str:
    copy = json.loads(json.dumps({"apiVersion": 1, **content}))  # PyYAML would write shared objects as anchors
    return yaml.safe_dump(copy, sort_keys=False, width=120)
