"""Load the alert routes from HEADLAND_ALERTS."""

import re
from functools import partial
from pathlib import Path

from pydantic import SecretStr, ValidationError

from ...pipeline.alerts.channel import Channel
from ...pipeline.alerts.reload import RoutingSource
from ...pipeline.alerts.routes import Route, Routing
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.strict import KeyPathError
from ..config.yaml_file import YamlFile


def load_routing(services: Services) -> Routing | None:
    source = open_routing_source(services)
    return source and source.routing


def open_routing_source(services: Services) -> RoutingSource | None:
    """Parse HEADLAND_ALERTS: space-separated Apprise URLs, or the path of a routes file."""
    if not services.alerts:
        return None
    value = services.alerts.get_secret_value()
    if "://" in value:
        routes = (Route(name=f"url-{number}", url=SecretStr(url)) for number, url in enumerate(value.split(), 1))
        routing = Routing(routes=tuple(routes))
        for route in routing.routes:
            Channel(route)  # validates the URL
        return RoutingSource(lambda: routing)
    if not (path := Path(value).expanduser()).is_file():  # omitted from the error: it may be a mistyped URL
        raise HeadlandError("HEADLAND_ALERTS is neither an Apprise URL nor a file; give a routes file's full path")
    return RoutingSource(partial(_read_routing, path), path)


def _read_routing(path: Path) -> Routing:
    try:
        file = YamlFile(path)
    except HeadlandError as error:  # YAML errors quote the source text, which may hold a URL
        raise HeadlandError(re.sub(r"""(['"]).{3,}\1""", "(not shown)", str(error))) from None
    return _parse_routing(file)


def require_routing(services: Services) -> Routing:
    if routing := load_routing(services):
        return routing
    raise HeadlandError("there is no alert route; set HEADLAND_ALERTS to an Apprise URL or a routes file")


def _parse_routing(file: YamlFile) -> Routing:
    if not isinstance(file.content, dict):
        raise file.make_error((), "a routes file has the key `routes`, which lists each route's `name` and `url`")
    try:
        routing = Routing.model_validate(file.content)
    except ValidationError as error:
        raise file.make_error(*_describe_error(error)) from None
    for index, route in enumerate(routing.routes):
        try:
            Channel(route)
        except HeadlandError as error:
            raise file.make_error(("routes", index, "url"), str(error)) from None
    return routing


def _describe_error(error: ValidationError) -> tuple[tuple[int | str, ...], str]:
    """Return the key path and the message of the first error, preferring an unknown key."""
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    if isinstance(cause := detail.get("ctx", {}).get("error"), KeyPathError):
        return cause.key_path, str(cause)
    key_path = detail["loc"]
    key = next(part for part in reversed(key_path) if isinstance(part, str))
    if detail["type"] == "extra_forbidden":
        keys = [field.alias or name for name, field in (Route if len(key_path) > 1 else Routing).model_fields.items()]
        if re.fullmatch(r"[a-z_]{1,20}", key):  # any other key may be a misplaced secret URL
            return key_path, format_unknown_name("key", key, keys)
        return key_path, f"unknown key; use one of {', '.join(keys)}"
    hints = {
        "missing": f"{key} is missing",
        "tuple_type": f"{key} should be a list",
        "model_type": "a route has a `name` and a `url`",
        "string_pattern_mismatch": "a route's name has letters, digits, dots, hyphens and underscores",
        "value_error": f"write {key} like 5s or 24h" + (", or as never" if key == "repeat" else ""),
    }
    return key_path, hints.get(detail["type"], f"{key}: {detail['msg']}")
