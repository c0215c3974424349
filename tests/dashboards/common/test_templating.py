import pytest
from jinja2 import UndefinedError

from headland.dashboards.common.templating import ENVIRONMENT, render_template


def test_a_missing_variable_is_an_error():
    with pytest.raises(UndefinedError, match="'cards' is undefined"):
        render_template("report/signals.html", farm="alder")


def test_macros_escape_text_but_not_rendered_fragments():
    template = ENVIRONMENT.from_string('{% from "common/macros.html" import row %}{{ row(cells) }}')
    fragment = render_template("report/signals.html", farm="<i>", cards=[])
    html = template.render(cells=["<b>", fragment])
    assert "<td>&lt;b&gt;</td>" in html
    assert "<h2>Signals of &lt;i&gt;</h2>" in html
