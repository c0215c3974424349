"""The Jinja2 environment of every page. A template is named by its path below `dashboards/`."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...pipeline.model.times import format_duration
from ...pipeline.text import format_sentence
from .assets import compute_source_hash, load_script, load_styles

ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.filters.update(duration=format_duration, sentence=format_sentence)
ENVIRONMENT.filters.update(percent="{:.1%}".format, thousands="{:,}".format)
ENVIRONMENT.globals.update(load_script=load_script, load_styles=load_styles, compute_source_hash=compute_source_hash)
ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render_template(name: str, /, **context: object) -> Markup:
    """Render a page or a fragment. Every string in `context` is escaped, unless it is `Markup`."""
    return Markup(ENVIRONMENT.get_template(name).render(context))
