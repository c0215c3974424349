"""Renders a page with the functions that its templates share, and loads the static files."""

import hashlib
from functools import cache
from typing import NamedTuple

from ..common import labels
from ..common.assets import load_script, load_styles, read_files
from ..common.templating import render_template
from . import status
from .formatter import UNIT_SYSTEMS, PageFormatter, build_url, format_chance

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class StaticFile(NamedTuple):
    media_type: str
    text: str


@cache
def load_static_files() -> dict[str, StaticFile]:
    return {
        "app.js": StaticFile("text/javascript", load_script("web/static/refresh.js")),
        "app.css": StaticFile("text/css", load_styles("web/static/app.css")),
        "night.js": StaticFile("text/javascript", read_files("web/static/night.js")),
        "icon.svg": StaticFile("image/svg+xml", read_files("web/static/icon.svg")),
    }


@cache
def build_static_url(name: str) -> str:
    """The URL changes with the file's content, so that a browser may cache it indefinitely."""
    return f"/static/{name}?v={hashlib.sha256(load_static_files()[name].text.encode()).hexdigest()[:12]}"


def render_page(name: str, formatter: PageFormatter, **context: object) -> str:
    """Render `web/NAME.html`."""
    shared = {"build_url": build_url, "build_static_url": build_static_url, "format_chance": format_chance}
    shared |= {"labels": labels, "status": status, "unit_systems": UNIT_SYSTEMS, "formatter": formatter}
    defaults = {"health": None, "notice": None, "grant": None}
    return render_template(f"web/{name}.html", **shared | defaults | context)
