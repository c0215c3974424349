"""The charts of a farm's night, and of a sensor's history."""

import math
from collections.abc import Sequence

import numpy as np

from ...pipeline.model.quantities import BY_LABEL, Quantity
from ...pipeline.model.records import Quality
from ...pipeline.model.times import HOUR_S, format_duration
from ...pipeline.status.models import FarmDetail, FindingStatus, Point, SensorHistory
from ..common.chart import Chart, Layer, is_circular, make_level, make_line, make_rain, make_spans
from ..common.labels import format_reason
from ..common.logger_unit import LoggerUnit
from ..common.trace import POINT, EncodedTrace, encode_trace
from .formatter import PageFormatter

NIGHT_PAST_S, NIGHT_FUTURE_S = 18 * HOUR_S, 2 * HOUR_S  # shown before the last reading, and after any expected frost
_MAX_TRACE_BYTES = 100_000  # more than a query's points need
_SPAN_STYLES = {"frost": "Frost warning", "frost_watch": "Frost watch", "frost_unknown": "Frost not watched"}


def build_night_chart(farm: FarmDetail, formatter: PageFormatter) -> Chart | None:
    if not (air := farm.air):
        return None
    unit = formatter.get_unit(next(sensor for sensor in farm.sensors if sensor.sensor == air.sensor))
    trace, reasons = _encode_points(air.history, unit)
    latest_s, now_s = air.latest.time.timestamp(), formatter.now.timestamp()
    end_s, layers = min(max(latest_s, now_s), latest_s + NIGHT_PAST_S), []
    if frost := farm.frost:
        if frost.expected_at:
            expected_s = max(frost.expected_at.timestamp(), latest_s)
            layers.append(make_spans([expected_s], [math.inf], "frost", "Frost expected"))
            end_s = max(end_s, expected_s)
        if frost.threshold_c is not None:
            layers.append(make_level(unit.convert(frost.threshold_c), "Threshold"))
        if frost.predicted_minimum_c is not None:
            layers.append(make_level(unit.convert(frost.predicted_minimum_c), "Predicted low", "predicted"))
    layers.append(make_line(trace, "reading", "Air"))
    limits_s = latest_s - NIGHT_PAST_S, end_s + NIGHT_FUTURE_S
    return Chart("The air temperature and tonight's outlook", layers, limits_s, unit.label, farm.timezone, reasons)


def build_history_chart(history: SensorHistory, formatter: PageFormatter, source_url: str | None = None) -> Chart:
    """With `source_url`, the chart zooms out to the sensor's first reading and loads each range from there."""
    sensor, unit = history.sensor, formatter.get_unit(history.sensor)
    trace, reasons = _encode_points(history.points, unit, history.bucket_s)
    quantity, name = BY_LABEL.get(sensor.quantity or "", Quantity.OTHER), "Readings"
    if history.bucket_s and quantity.is_amount:
        name = f"Total per {format_duration(history.bucket_s)}"
    layers = [*_make_finding_spans(history.findings), make_line(trace, "reading", name, is_circular(quantity))]
    if rain := history.rain:
        rain_unit = formatter.get_unit(rain.gauge)
        rain_trace, _ = _encode_points([Point(time, total_mm, "good") for time, total_mm in rain.totals_mm], rain_unit)
        layers.insert(-1, make_rain(rain_trace, rain_unit.label))
    frost_evidence = next((finding.evidence for finding in history.findings if finding.check in _SPAN_STYLES), {})
    if (threshold_c := frost_evidence.get("threshold_c")) is not None:
        layers.insert(0, make_level(unit.convert(threshold_c), "Threshold"))
    range_s = limits_s = history.start.timestamp(), history.end.timestamp()
    if source_url:
        first = min(history.start, history.first_reading_at or history.start)
        limits_s = first.timestamp(), max(history.end, formatter.now).timestamp()
    return Chart(
        *(f"Readings of {sensor.sensor}", layers, range_s, unit.label, history.timezone, reasons),
        y_labels=sensor.states or (),
        zoom_limits=limits_s,
        source_url=source_url,
    )


def _make_finding_spans(findings: Sequence[FindingStatus]) -> list[Layer]:
    layers, styles = [], [finding.check if finding.check in _SPAN_STYLES else "finding" for finding in findings]
    for style, name in (_SPAN_STYLES | {"finding": "Finding"}).items():
        matches = [finding for finding, finding_style in zip(findings, styles, strict=True) if finding_style == style]
        ends_s = [finding.closed.timestamp() if finding.closed else math.inf for finding in matches]
        layers.append(make_spans([finding.opened.timestamp() for finding in matches], ends_s, style, name))
    return layers


def _encode_points(
    points: Sequence[Point], unit: LoggerUnit, bucket_s: float | None = None
) -> tuple[EncodedTrace, list[str]]:
    """Return the trace and its reasons. A bucket becomes its minimum and its maximum, so that a peak still shows."""
    reasons, rows = {"": 0}, []
    for point in points:
        grade = Quality[point.quality.upper()], reasons.setdefault(format_reason(point.reason), len(reasons))
        time_s = point.time.timestamp()
        if bucket_s and point.minimum is not None:
            rows += (time_s, point.minimum, *grade), (time_s + bucket_s / 2, point.maximum, *grade)
        else:
            rows.append((time_s, point.value, *grade))
    trace = encode_trace(unit.convert_trace(np.array(rows, POINT)), _MAX_TRACE_BYTES)
    return trace | {"isDownsampled": bool(bucket_s)}, list(reasons)
