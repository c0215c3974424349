"""The scripts and styles that every page shares. They are concatenated as they are, with no build step."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from markupsafe import Markup

_ROOT = Path(__file__).parents[1]
_SCRIPTS = ("common/uplot/uPlot.iife.min.js", "common/trace.js", "common/plot.js", "common/chart.js")
_STYLES = ("common/uplot/uPlot.min.css", "common/page.css", "common/chart.css")


@cache
def load_script(*extra_paths: str) -> Markup:
    """Return the chart scripts and `extra_paths`, which are relative to `dashboards/`, after uPlot's licence."""
    return Markup(f"/* uPlot: {read_files('common/uplot/LICENSE')}*/\n{read_files(*_SCRIPTS, *extra_paths)}")


@cache
def load_styles(*extra_paths: str) -> Markup:
    return Markup(read_files(*_STYLES, *extra_paths))


def compute_source_hash(text: str) -> str:
    """Return the Content-Security-Policy source that allows the inline script `text`."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def read_files(*paths: str) -> str:
    return "\n".join((_ROOT / path).read_text(encoding="utf-8") for path in paths)
