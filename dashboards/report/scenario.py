"""The report's sections for a scenario: its expectations, and the signals of a closed loop."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from ...pipeline.plants import SIGNALS, TRUTH_PREFIX, Signal
from ..common.chart import Chart, make_line
from ..common.templating import render_template
from ..common.trace import encode_trace, make_trace

_TONES = {"PASS": "good", "FAIL": "bad", "ERROR": "bad", "KNOWN": "warning"}
_LANE_STYLES = ("warning", "cold", "bad")
_MAX_TRACE_BYTES = 100_000

type SignalsByLane = Mapping[str, Mapping[str, np.ndarray]]


def render_expectations(checks: Sequence[tuple[str, str, str, str, str | None]]) -> Markup:
    """Render a table of each check's status, id, claim, actual result and note, with failures first."""
    rows = sorted(((_TONES[check[0]], *check) for check in checks), key=lambda row: row[0] != "bad")
    return render_template("report/expectations.html", rows=rows, failure_count=sum(row[0] == "bad" for row in rows))


def render_signals(plant: str, farm: str, times_s: np.ndarray, lanes: SignalsByLane) -> Markup:
    """Chart the headline signals of `plant`, in the first of `lanes` and up to three others."""
    signals = [signal for signal in SIGNALS[plant] if signal.is_headline and not signal.name.startswith(TRUTH_PREFIX)]
    signals.sort(key=lambda signal: bool(signal.states))
    cards = [(signal, _render_signal(signal, times_s, lanes)) for signal in signals]
    return render_template("report/signals.html", farm=farm, cards=cards)


def _render_signal(signal: Signal, times_s: np.ndarray, lanes: SignalsByLane) -> Markup:
    (main_name, main), *others = lanes.items()
    series = [(lane[signal.name], style, name) for (name, lane), style in zip(others, _LANE_STYLES, strict=False)]
    if signal.setpoint:
        series.append((main[signal.setpoint], "threshold", signal.setpoint))
    if TRUTH_PREFIX + signal.name in main:
        series.append((main[TRUTH_PREFIX + signal.name], "truth", "true"))
    series.append((main[signal.name], "reading", main_name if others else "read" if series else ""))
    lines = [
        make_line(encode_trace(make_trace(times_s, values), _MAX_TRACE_BYTES), style, name)
        for values, style, name in series
    ]
    limits_s = float(times_s[0]), max(float(times_s[-1]), float(times_s[0]) + 1)
    unit, size = signal.unit.replace("deg", "°"), "compact" if signal.states else "full"
    states = signal.states or ()
    return Chart(signal.description, lines, limits_s, unit, y_labels=states, zoom_limits=limits_s, size=size).render()
