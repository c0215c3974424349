"""`headland web`, and `headland token`, which manages its credentials."""

from pathlib import Path
from typing import Annotated, Any
lazy import asyncio
lazy import os
lazy import time

import typer
lazy from pydantic import ValidationError

from ...pipeline.errors import HeadlandError, format_validation_error
from .farm import Latitude, Longitude, Timezone
from .options import AsJson, Encoding, print_json, print_result
from .services import InfluxUrl, KafkaAddress, find_services
from .worker import start_logging
lazy from ...pipeline.access.tokens import Grant, create_token, read_tokens, revoke_token
lazy from ...pipeline.config import WebSettings
lazy from ...pipeline.kafka.clients import translate_kafka_errors
lazy from ...pipeline.model.times import parse_duration_s, to_datetime
lazy from ...pipeline.text import align_columns
lazy from ...producers.files.options import ReadOptions
lazy from ...producers.files.parse.catalog import read_sensors
lazy from ...producers.uplinks.devices import Devices
lazy from ..live.sign_in import format_sign_in_url
lazy from ..web.server import serve_web

MAX_TOKEN_LIFETIME = "36500d"

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The person or the station.")]


def run_web(
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="[default: HEADLAND_WEB_HOST, or 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="[default: HEADLAND_WEB_PORT, or 8470]")] = None,
    sensors: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="A catalog with `device` and `field` columns, for LoRaWAN webhooks."),
    ] = None,
    encoding: Encoding = "utf-8-sig",
    kafka_address: KafkaAddress = None,
    influx_url: InfluxUrl = None,
) -> None:
    """Serve the web pages and the JSON API, and accept uploads from stations, until SIGTERM or Ctrl-C.

    `headland stack up` runs this. Each request needs a token from `headland token create`.

    Example: headland web --port 8470
    """
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # its tables are small
    start_logging()
    settings = WebSettings.from_environment(web_host=host, web_port=port, web_sensors=sensors)
    catalog = settings.web_sensors and read_sensors(settings.web_sensors, ReadOptions(encoding=encoding))
    serve_web(find_services(kafka_address, influx_url), settings, catalog and Devices(catalog))


def create_access_token(
    name: TokenName,
    farms: Annotated[
        list[str] | None,
        typer.Option("--farm", metavar="NAME", help="A farm, or a prefix followed by *. May be repeated."),
    ] = None,
    all_farms: Annotated[bool, typer.Option("--all-farms", help="Every farm, now and later.")] = False,
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scope", metavar="SCOPE", help="read, act or ingest. May be repeated.  [default: read, act]"),
    ] = None,
    lifetime: Annotated[str | None, typer.Option("--for", metavar="SPAN", help="[default: until revoked]")] = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    timezone: Timezone = None,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Create a token, and print its secret, which is stored nowhere.

    A weather station that uploads with the token is cataloged at its --latitude, --longitude and --timezone.

    \b
    Examples:
      headland token create Sam --farm alder-brook
      headland token create roof-station --farm alder-brook --scope ingest --timezone America/Chicago
    """
    if bool(farms) == all_farms:
        raise typer.BadParameter("give --farm NAME or --all-farms")
    if lifetime and parse_duration_s(lifetime) > parse_duration_s(MAX_TOKEN_LIFETIME):
        raise HeadlandError(f"--for {lifetime} is longer than {MAX_TOKEN_LIFETIME}; omit it")
    scope_names = [scope.strip() for text in scopes or ["read,act"] for scope in text.split(",")]
    fields: dict[str, Any] = {"latitude": latitude, "longitude": longitude, "timezone": timezone, "scopes": scope_names}
    fields["expires"] = to_datetime(round(time.time() + parse_duration_s(lifetime))) if lifetime else None
    try:
        grant = Grant(name=name, farms=tuple(farms) if farms and "*" not in farms else None, **fields)
    except ValidationError as error:
        raise HeadlandError(format_validation_error(error)) from None
    with translate_kafka_errors(services := find_services(kafka_address)):
        secret = asyncio.run(create_token(services, grant))
    url = format_sign_in_url(services.web_url, secret) if services.web_url and "read" in grant.scopes else None
    text = f"Token: {secret}" + (f"\nSign in: {url}" if url else "")
    print_result(grant.model_dump(mode="json") | {"token": secret, "sign_in_url": url}, text, as_json)


def list_tokens(kafka_address: KafkaAddress = None, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets.

    Example: headland token list
    """
    with translate_kafka_errors(services := find_services(kafka_address)):
        table = asyncio.run(read_tokens(services))
    rows = [("name", "scopes", "farms", "expires")]
    for grant in sorted(table.grants.values(), key=lambda grant: grant.name):
        fields = grant.model_dump(mode="json")
        rows.append((grant.name, ", ".join(grant.scopes), ", ".join(grant.farms or "*"), fields["expires"] or "never"))
        if as_json:
            print_json(fields)
    if not as_json:
        print("\n".join(align_columns(rows)))


def revoke_access_token(name: TokenName, kafka_address: KafkaAddress = None, as_json: AsJson = False) -> None:
    """Revoke a token, which also signs out every browser that uses it.

    Example: headland token revoke Sam
    """
    with translate_kafka_errors(services := find_services(kafka_address)):
        asyncio.run(revoke_token(services, name))
    print_result({"revoked": name}, f"Revoked: {name}", as_json)
