"""Single-node configuration of Kafka, InfluxDB and Grafana, whose working directory is the stack's home."""

import base64
import json
import os
import shutil
import socket
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from ...pipeline.errors import HeadlandError
from ..common import LOOPBACK, Progress
from ..credentials import GRAFANA_PASSWORD, ensure_credentials
from ..process import ProcessSpec, extract_error_line
from .install import InstallError, find_java, install_influxd, install_kafka
lazy from ...dashboards.grafana.provisioning import DASHBOARDS_PATH, write_provisioning
lazy from ...pipeline.config import Services

type KafkaProperties = Mapping[str, str | int]
type InfluxSettings = Mapping[str, Mapping[str, str | int | bool]]  # such as {"http": {"auth-enabled": True}}

_LISTENER_PROPERTIES = ("listeners", "advertised.listeners", "listener.security.protocol.map")
_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # logs the ready marker
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ssXXX",
)
# Grafana 13's Debian and RPM packages move its data source plugins here, and tell only their own service.
PACKAGED_PLUGINS_DIRECTORY = Path("/var/lib/grafana/plugins-bundled")
# compose.yaml has the same Grafana settings.
PRIVACY_SETTINGS = {
    "GF_ANALYTICS_REPORTING_ENABLED": "false",
    "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
    "GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES": "false",
    "GF_AUTH_ANONYMOUS_ENABLED": "false",
    "GF_NEWS_NEWS_FEED_ENABLED": "false",
    "GF_PLUGINS_PREINSTALL_DISABLED": "true",
    "GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED": "true",
    "GF_SECURITY_DISABLE_GRAVATAR": "true",
    "GF_SNAPSHOTS_EXTERNAL_ENABLED": "false",
    "GF_USERS_ALLOW_SIGN_UP": "false",
}


def find_free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def choose_port(preferred: int) -> int:
    """Return `preferred` if it is free, and otherwise any free port."""
    try:
        socket.create_server((LOOPBACK, preferred)).close()
    except OSError:
        return find_free_port()
    return preferred


def require_free_port(server: str, port: int, hint: str = "") -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        message = f"{server} cannot bind port {port} ({os.strerror(error.errno or 0).lower()})"
        raise HeadlandError(f"{message}; free it, or set --{server}-port{hint}") from None


def prepare_kafka(home: Path, port: int, overrides: KafkaProperties, progress: Progress) -> ProcessSpec:
    """Write the broker's properties. On first use, also install it and format its storage."""
    java = [find_java(), *_JAVA_OPTIONS, "-cp", install_kafka(progress) / "*"]
    properties = _build_kafka_properties(port)
    for key, value in overrides.items():
        properties[key] = f"{properties[key]},{value}" if key in _LISTENER_PROPERTIES else value
    (home / "kafka.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    if not (home / "kafka/meta.properties").exists():
        progress("Preparing Kafka's storage")
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", "--config=kafka.properties", f"--cluster-id={cluster_id}"]
        result = subprocess.run([*java, "-XX:TieredStopAtLevel=1", *tool], cwd=home, capture_output=True, text=True)
        if result.returncode:
            cause = extract_error_line(result.stdout + result.stderr)
            raise HeadlandError(f"failed to format Kafka's storage in {home / 'kafka'} ({cause})")
    return ProcessSpec([*java, "kafka.Kafka", "kafka.properties"], os.environ, "Kafka Server started")


def _build_kafka_properties(port: int) -> dict[str, str | int]:
    broker, controller = f"{LOOPBACK}:{port}", f"{LOOPBACK}:{find_free_port()}"
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": "kafka",
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{broker}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,  # after a crash, a restart waits for the old session to expire
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.flush.interval.messages": 1,  # fsync before acknowledging, since there is no replica; covers offsets too
        "offsets.retention.minutes": 365 * 24 * 60,  # a farm may be switched off for the winter
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    }


def prepare_influx(home: Path, port: int, overrides: InfluxSettings, progress: Progress) -> ProcessSpec:
    """Write InfluxDB's configuration file. On first use, also install it."""
    executable = install_influxd(progress)
    sections = _build_influx_settings(port)
    for section, settings in overrides.items():
        sections[section] = {**sections.get(section, {}), **settings}
    lines = []
    for section, settings in sections.items():
        lines += [f"[{section}]"] if section else []
        lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (home / "influx.toml").write_text("\n".join(lines) + "\n")
    _close_wal_segments(home / "influx/wal")
    # INFLUXDB_* variables meant for another server would override the file.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("INFLUXDB_")}
    return ProcessSpec([executable, "run", "-config", "influx.toml"], environment, "Listening for signals")


def _close_wal_segments(directory: Path) -> None:
    """Add an empty segment to each shard's write-ahead log, so that InfluxDB does not append to the last one.

    After a torn write, as on a full disk, InfluxDB 1.6 truncates that segment but appends at its former length. The
    next start then discards everything after the hole, although it was acknowledged.
    """
    for shard in directory.glob("*/*/*"):
        last = max(shard.glob("_*.wal"), key=lambda path: int(path.stem[1:]), default=None)
        if last and last.stat().st_size:
            (shard / f"_{int(last.stem[1:]) + 1:05}.wal").touch()


def _build_influx_settings(port: int) -> dict[str, Mapping[str, str | int | bool]]:
    return {
        # Debian's build reads `reporting-enabled`, and InfluxData's reads `reporting-disabled`.
        "": {"reporting-enabled": False, "reporting-disabled": True, "bind-address": f"{LOOPBACK}:{find_free_port()}"},
        "meta": {"dir": "influx/meta"},
        "data": {
            "dir": "influx/data",
            "wal-dir": "influx/wal",
            "max-series-per-database": 0,
            "max-values-per-tag": 0,
            "query-log-enabled": False,
        },
        "http": {"bind-address": f"{LOOPBACK}:{port}", "log-enabled": False, "pprof-enabled": False},
        "monitor": {"store-enabled": False},
    }


def prepare_grafana(home: Path, port: int, influx_url: str) -> ProcessSpec:
    """Rewrite the provisioning directory, so that the dashboards match this version of Headland."""
    executable, homepath = _locate_grafana()
    directory, secrets = home / "grafana", ensure_credentials(home)
    provisioning = directory / "provisioning"
    services = Services(influx_url=influx_url, influx_database=Services.from_environment().influx_database)
    write_provisioning(provisioning, services, str(provisioning))
    settings = {
        "GF_SERVER_HTTP_ADDR": LOOPBACK,
        "GF_SERVER_HTTP_PORT": str(port),
        "GF_LOG_MODE": "console",
        "GF_PATHS_DATA": str(directory / "data"),
        "GF_PATHS_LOGS": str(directory / "logs"),
        "GF_PATHS_PLUGINS": str(directory / "plugins"),
        "GF_PATHS_PROVISIONING": str(provisioning),
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": str(provisioning / DASHBOARDS_PATH / "headland-fleet.json"),
        "GF_SECURITY_ADMIN_PASSWORD": secrets[GRAFANA_PASSWORD],
        "GF_SECURITY_SECRET_KEY": secrets["STACK_GRAFANA_KEY"],
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GF_", "HEADLAND_"))}
    environment = inherited | PRIVACY_SETTINGS | settings
    # In a file, since Grafana 13.2.0 has no default for this key, and overrides only the keys that it has.
    plugins = homepath / "data/plugins-bundled"
    plugins = plugins if any(plugins.glob("*")) else PACKAGED_PLUGINS_DIRECTORY
    (config_path := directory / "grafana.ini").write_text(f"[paths]\nbundled_plugins = `{plugins}`\n")
    command = [executable, "server", f"--homepath={homepath}", f"--config={config_path}"]
    return ProcessSpec(command, environment, "HTTP Server Listen")


def _locate_grafana() -> tuple[Path, Path]:
    """Return the executable, and the directory of its static files and default settings."""
    if not (path := shutil.which("grafana")):
        raise InstallError("grafana not found on PATH; install it, or omit --grafana")
    executable = Path(path).resolve()
    for homepath in (executable.parents[1], executable.parents[1] / "share/grafana"):
        if (homepath / "conf/defaults.ini").exists():
            # Linux packages put a wrapper script on PATH, which would read the system-wide settings.
            return (homepath / "bin/grafana" if (homepath / "bin/grafana").exists() else executable), homepath
    raise InstallError(f"conf/defaults.ini not found for {executable}; pass --no-grafana")
