"""The services of the Compose file, for tests that run one's commands outside its container."""

import re

import yaml

from headland.deploy.compose.stack import COMPOSE_FILE


def load_service(name, replacements):
    """Return a service with its variables' default values, and with `replacements` for ports, hosts and paths."""
    text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", COMPOSE_FILE.read_text()).replace("$$", "$")
    service_yaml = yaml.safe_dump(yaml.safe_load(text)["services"][name], width=10_000)
    pattern = "|".join(map(re.escape, replacements))
    service = yaml.safe_load(re.sub(pattern, lambda match: str(replacements[match[0]]), service_yaml))
    environment = {name: str(value) for name, value in service["environment"].items() if value is not None}
    return service | {"environment": environment}


def get_health_check(service):
    kind, *command = service["healthcheck"]["test"]
    return ["sh", "-c", *command] if kind == "CMD-SHELL" else command
