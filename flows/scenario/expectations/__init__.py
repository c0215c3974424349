"""Expectations. Each kind is a pydantic model of an entry under `expect`, and evaluates itself on a run."""

from typing import Annotated, get_args

from pydantic import Field

from .always import Always
from .base import Expectation
from .finding import FindingOpens
from .measures import Count, Saturation, Shift, Stat
from .settles import Settles
from .visible import Visible

_Union = Stat | Shift | Count | Saturation | Settles | Always | Visible | FindingOpens
AnyExpectation = Annotated[_Union, Field(discriminator="kind")]
EXPECTATION_KINDS: dict[str, type[Expectation]] = {
    model.model_fields["kind"].default: model for model in get_args(_Union)
}
