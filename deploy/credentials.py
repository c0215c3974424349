"""The stack's passwords and token, in a file with mode 0600."""

import secrets
from pathlib import Path

from ..pipeline.errors import HeadlandError
from .common import replace_file
from .process import lock_file

INFLUX_TOKEN, GRAFANA_PASSWORD = "STACK_INFLUX_TOKEN", "STACK_GRAFANA_PASSWORD"
NAMES = (GRAFANA_PASSWORD, "STACK_GRAFANA_KEY", "STACK_INFLUX_PASSWORD", INFLUX_TOKEN)


def get_credentials_path(home: Path) -> Path:
    return home / "secrets.env"


def ensure_credentials(home: Path) -> dict[str, str]:
    """Return the credentials, generating them only once, since the servers store those of their first start."""
    path = get_credentials_path(home)
    with lock_file(path.with_suffix(".lock")):
        if not path.exists():
            replace_file(path, "".join(f"{name}={secrets.token_hex(24)}\n" for name in NAMES), mode=0o600)
    values = {name: value for name, _, value in (line.partition("=") for line in path.read_text().splitlines())}
    if missing := [name for name in NAMES if not values.get(name)]:
        raise HeadlandError(f"{missing[0]} is missing from {path}; restore that line")
    return {name: values[name] for name in NAMES}
