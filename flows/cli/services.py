"""Address options and service discovery for the commands that use Kafka or InfluxDB."""

from pathlib import Path
from typing import Annotated

import typer

lazy from ...deploy.common import Progress
lazy from ...deploy.compose.stack import Compose
lazy from ...deploy.credentials import INFLUX_TOKEN, ensure_credentials
lazy from ...deploy.local.stack import Stack
lazy from ...pipeline.config import Services

KafkaAddress = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Kafka's address.  [default: HEADLAND_KAFKA, or the running stack's]"),
]
InfluxUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="InfluxDB's URL.  [default: HEADLAND_INFLUX_URL, or the running stack's]"),
]


def find_stack(home: Path | None = None, progress: Progress = lambda step: None) -> Stack | Compose:
    """Return the Compose launcher of `home` if it is up, or else the local launcher."""
    return compose if (compose := Compose(home, progress)).is_up else Stack(home, progress=progress)


def find_services(kafka_address: str | None = None, influx_url: str | None = None) -> Services:
    """Resolve each address from its option, then the environment, then the running stack."""
    stack = find_stack()
    defaults = (
        {"kafka": stack.kafka_address, "influx_url": stack.influx_url, "web_url": stack.web_url} if stack.is_up else {}
    )
    services = Services.from_environment(defaults, kafka=kafka_address, influx_url=influx_url)
    if isinstance(stack, Compose) and services.influx_url == stack.influx_url:  # never send its token to another server
        defaults["influx_token"] = ensure_credentials(stack.home)[INFLUX_TOKEN]
    return Services.from_environment(defaults, kafka=kafka_address, influx_url=influx_url)
