"""Formats times in a farm's time zone, and values in the units that a user chose."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode

from ...pipeline.model.quantities import BY_LABEL, QUANTITY_SPECS, Quantity
from ...pipeline.model.records import LIVE
from ...pipeline.model.times import DAY_S, HOUR_S, MINUTE_S, format_local_time, load_timezone
from ...pipeline.status.models import FindingStatus, SensorStatus
from ...pipeline.text import format_count, format_sentence
from ..common.logger_unit import LoggerUnit

type UnitSystem = Literal["logger", "metric", "imperial"]
UNIT_SYSTEMS: dict[UnitSystem, str] = {"logger": "As reported", "metric": "°C, mm", "imperial": "°F, in"}
_IMPERIAL_UNITS = {"degC": "degF", "mm": "in", "m/s": "mph", "m": "ft", "hPa": "inHg"}  # by standard unit
_MAX_DECIMALS = 3


def build_url(path: str, **parameters: object) -> str:
    """Omit empty parameters, and the default run."""
    pairs = [(name, value) for name, value in parameters.items() if value and (name, value) != ("run", LIVE)]
    return f"{path}?{urlencode(pairs)}" if pairs else path


@dataclass(frozen=True)
class PageFormatter:
    now: datetime
    unit_system: UnitSystem = "logger"
    timezone: str = "UTC"

    def get_unit(self, sensor: SensorStatus | None) -> LoggerUnit:
        if not sensor or (quantity := BY_LABEL.get(sensor.quantity or "")) is None:
            return LoggerUnit.from_sensor(None)
        unit = sensor.reported_unit or ""
        if self.unit_system != "logger" and quantity.unit in _IMPERIAL_UNITS:
            unit = quantity.unit if self.unit_system == "metric" else _IMPERIAL_UNITS[quantity.unit]
        return LoggerUnit.from_unit(quantity, unit)

    def format_value(self, sensor: SensorStatus, value: float) -> str:
        """Format a standard `value` to the resolution of a typical sensor, or as the name of a state."""
        if sensor.states and value in range(len(sensor.states)):
            return sensor.states[int(value)]
        unit, quantity = self.get_unit(sensor), BY_LABEL.get(sensor.quantity or "", Quantity.OTHER)
        format_spec = "z.5g"
        if quantity is not Quantity.OTHER and abs(value) < 1e6:
            decimals = math.ceil(-math.log10(abs(QUANTITY_SPECS[quantity].resolution / unit.to_standard.scale)) - 0.3)
            format_spec = f"z.{min(max(decimals, 0), _MAX_DECIMALS)}f"
        return _join_unit(format(unit.convert(value), format_spec), unit.label)

    def format_trend(self, sensor: SensorStatus, change_per_h: float) -> str:
        unit = self.get_unit(sensor)
        if not (change := round(change_per_h / unit.to_standard.scale, 1)):
            return "Steady"
        return f"{'Rising' if change > 0 else 'Falling'} {_join_unit(f'{abs(change):.1f}', unit.label)} an hour"

    def format_message(self, finding: FindingStatus, sensor: SensorStatus | None) -> str:
        message = self.get_unit(sensor).annotate_amounts(finding.message, finding.check)
        return format_sentence(message).replace(" °", "\N{NO-BREAK SPACE}°")

    def format_time(self, time: datetime) -> str:
        """Return a local time such as `2 Apr 14:00 CDT`, with the year unless it is the current one."""
        day, month, time_of_day = format_local_time(time, self.timezone).split(" ", 2)
        year, current_year = (moment.astimezone(load_timezone(self.timezone)).year for moment in (time, self.now))
        return f"{day} {month}{'' if year == current_year else f' {year}'} {time_of_day}"

    def format_time_of_day(self, time: datetime) -> str:
        return format_local_time(time, self.timezone).split(" ", 2)[2]

    def format_age(self, time: datetime) -> str:
        age_s = (self.now - time).total_seconds()
        if abs(age_s) < MINUTE_S:
            return "just now"
        if abs(age_s) >= 2 * DAY_S:
            span = format_count(int(abs(age_s) // DAY_S), "day")
        else:
            span = f"{abs(age_s) // HOUR_S:.0f} h" if abs(age_s) >= 2 * HOUR_S else f"{abs(age_s) // MINUTE_S:.0f} min"
        return f"{span} ago" if age_s > 0 else f"{span} in the future"


def format_chance(chance: float) -> str:
    """Never round a chance to certainty."""
    percent = round(100 * chance)
    return _join_unit("<1" if percent < 1 else ">99" if percent > 99 else str(percent), "%")


def _join_unit(number: str, unit: str) -> str:
    return f"{number.replace('-', '−')}\N{NO-BREAK SPACE}{unit}".strip()
