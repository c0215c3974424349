"""Messages and evidence for `threshold` findings."""

from ....pipeline.model.times import format_iso, to_datetime
from ... import Alarm, Quantity, Words
from .settings import SIGNS, resolve_conversion


def describe_threshold(alarm: Alarm) -> Words:
    if alarm.sensor.quantity is Quantity.WIND_DIRECTION:
        return _describe_sector(alarm)
    side, sign = list(SIGNS.items())[int(alarm.extra_figures[0])]
    value, level, extreme_level, crossed_s = alarm.figures
    limit, extreme = sign * level + 0.0, sign * extreme_level + 0.0
    message = f"is {'back ' * alarm.is_resolved}at {_format_value(alarm, value)}: it went {side} its limit of"
    message += f" {_format_value(alarm, limit)} on {alarm.local(crossed_s)}"
    if extreme != value:
        message += f", and reached {_format_value(alarm, extreme)}"
    return Words(message, {"value": value, "side": side, "limit": limit, "extreme": extreme} | _build_status(alarm))


def _build_status(alarm: Alarm) -> dict[str, str]:
    return {"observed_at": format_iso(to_datetime(alarm.time_s))} | ({"phase": "over"} if alarm.is_resolved else {})


def _describe_sector(alarm: Alarm) -> Words:
    direction_deg, (first_deg, width_deg) = alarm.extra_figures[2], alarm.tuning["sector"].item()
    last_deg = (first_deg + width_deg) % 360
    message = f"is {'back ' * alarm.is_resolved}at {direction_deg:.0f}°: it entered its sector of"
    message += f" {first_deg:.0f}° to {last_deg:.0f}° on {alarm.local(alarm.since_s)}"
    return Words(message, {"value": direction_deg, "sector": [first_deg, last_deg]} | _build_status(alarm))


def _format_value(alarm: Alarm, value: float) -> str:
    """Format a value in the unit of the sensor's last limit."""
    unit = str(alarm.tuning["unit"])
    scale, zero = resolve_conversion(alarm.sensor, unit)
    label = (unit or alarm.sensor.quantity.unit or alarm.sensor.unit).replace("deg", "°")
    converted = round(value / scale + zero, 6)
    digits = format(converted, "z.4g" if abs(converted) < 1000 else "z.6g" if abs(converted) < 1e5 else "z.0f")
    return f"{digits} {label}".strip()
