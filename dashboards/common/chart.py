"""Chart specifications, which `chart.js` draws with uPlot.

A layer's `style` is a class in `chart.css`. A layer with a `name` appears in the legend.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import product
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import load_timezone, to_datetime
from .templating import render_template
from .trace import EncodedTrace, encode_trace, make_trace

type Layer = dict[str, Any]


def is_circular(quantity: Quantity | None) -> bool:
    """Return whether `quantity` is an angle, which is drawn as points, since 359 is beside 0."""
    return quantity is Quantity.WIND_DIRECTION


def make_line(trace: EncodedTrace | str, style: str = "reading", name: str = "", is_scatter: bool = False) -> Layer:
    """Draw `trace`, with its suspect and bad points in colour. A string is the id of an element that holds it."""
    return {"kind": "line", "style": style, "name": name, "trace": trace, "isScatter": is_scatter}


def make_plain_line(times_s: ArrayLike, values: ArrayLike, style: str = "reading", name: str = "") -> Layer:
    return make_line(encode_trace(make_trace(times_s, values)), style, name)


def make_rain(trace: EncodedTrace | str, unit: str) -> Layer:
    """Draw bars on an axis of their own, summed over a period that suits the zoom."""
    return {"kind": "rain", "style": "rain", "name": "Rain", "trace": trace, "unit": unit}


def make_bars(x: ArrayLike, y: ArrayLike, style: str, name: str = "", width: float = 0.7) -> Layer:
    """Draw bars from zero. `width` is in the units of `x`."""
    return {"kind": "bars", "style": style, "name": name, "trace": encode_trace(make_trace(x, y)), "width": width}


def make_spans(starts_s: ArrayLike, ends_s: ArrayLike, style: str, name: str = "", is_strip: bool = False) -> Layer:
    """Shade intervals at full height, or as a strip along the top. An end may be infinite."""
    pairs = np.column_stack([starts_s, ends_s]).tolist()
    spans = [(start_s, end_s if math.isfinite(end_s) else None) for start_s, end_s in pairs]
    return {"kind": "strip" if is_strip else "spans", "style": style, "name": name, "spans": spans}


def make_level(value: float, name: str, style: str = "threshold") -> Layer:
    """Draw a dashed horizontal line, which the y axis always covers."""
    return {"kind": "level", "style": style, "name": name, "value": value}


@dataclass(frozen=True)
class Chart:
    description: str  # the `aria-label`
    layers: Sequence[Layer]  # from back to front
    x_range: tuple[float, float]  # in epoch seconds, unless there are `x_labels`
    unit: str = ""
    timezone: str = "UTC"
    reasons: Sequence[str] = ()  # the labels that the traces' `reason` indexes
    x_labels: Sequence[str] = ()  # categories at 0, 1, 2 and so on
    y_labels: Sequence[str] = ()
    y_range: tuple[float, float] | None = None  # by default, that of the visible values without outliers
    zoom_limits: tuple[float, float] | None = None  # the x range that a user may zoom and pan within
    source_url: str | None = None  # returns `to_dict()` for the query parameters `start` and `end`
    size: Literal["full", "compact"] = "full"

    def to_dict(self) -> dict[str, Any]:
        layers = [layer for layer in self.layers if not _is_empty(layer)]
        years = (to_datetime(time_s).year for time_s in self.zoom_limits or self.x_range)
        return vars(self) | {"layers": layers, "timezone_names": _list_timezone_names(self.timezone, *years)}

    def render(self) -> Markup:
        return render_template("common/chart.html", chart=self.to_dict())


@lru_cache
def _list_timezone_names(timezone: str, first_year: int, last_year: int) -> dict[str, str]:
    """Return the abbreviations that the page's text uses, by UTC offset such as `+01:00`. `Intl` lacks most."""
    months = product(range(first_year, last_year + 1), range(1, 13))
    moments = (datetime(year, month, 15, tzinfo=load_timezone(timezone)) for year, month in months)
    names = {f"{moment:%:z}": moment.tzname() or "" for moment in moments}
    return {offset: name if name.isalpha() else f"UTC{name}" for offset, name in names.items()}


def _is_empty(layer: Layer) -> bool:
    trace = layer.get("trace")
    return layer.get("spans") == [] or (isinstance(trace, dict) and not trace["count"])
