"""Messages and evidence for frost findings."""

import math
from functools import lru_cache

from ....pipeline.formulas import compute_pressure_kpa, compute_wet_bulb_c
from ....pipeline.model.times import MINUTE_S, format_iso, format_local_time, load_timezone, to_datetime
from ... import Alarm, Words
from .figures import FrostFigures

_ONSET_RESOLUTION_S = 30 * MINUTE_S
_MIN_DEW_POINT_C, _MAX_AIR_C = -80.0, 60.0  # the domain of the wet-bulb formula


def describe_unknown(alarm: Alarm) -> Words:
    is_reporting, last_good_s, _, _ = alarm.figures
    evidence = {"cause": "faulty" if is_reporting else "silent"}
    if alarm.is_resolved:
        cause = "its readings could not be trusted" if is_reporting else "it was silent"
        period = f"from {alarm.local(alarm.since_s)} to {alarm.local(alarm.time_s)}"
        return Words(f"could not tell whether frost was coming {period}: {cause}", evidence | {"phase": "over"})
    cause = "its readings cannot be trusted" if is_reporting else "it is silent"
    since = f"since {alarm.local(alarm.since_s)}" if last_good_s else "so far"
    message = f"cannot tell whether frost is coming: {cause}, with no valid reading {since}; check the air another way"
    return Words(message, evidence)


def describe_outlook(alarm: Alarm) -> Words:
    figures = FrostFigures(*alarm.figures, *alarm.extra_figures)
    has_arrived, expected_s = not math.isnan(figures.arrived_s), figures.expected_s
    if has_arrived:
        expected_s = figures.arrived_s
    elif not math.isnan(expected_s):
        expected_s -= expected_s % _ONSET_RESOLUTION_S  # rounding up would leave a grower less time than stated
        if expected_s < alarm.time_s and not alarm.is_resolved:
            expected_s = alarm.time_s + -alarm.time_s % _ONSET_RESOLUTION_S
    wet_bulb_c = math.nan
    if _MIN_DEW_POINT_C <= figures.dew_c <= figures.air_c <= _MAX_AIR_C:
        pressure_kpa = compute_pressure_kpa(float(alarm.tuning["elevation_m"]))
        wet_bulb_c = float(compute_wet_bulb_c(figures.air_c, figures.dew_c, pressure_kpa))
    evidence = {
        "predicted_minimum_c": _round_value(figures.minimum_c),
        "chance": 1.0 if has_arrived else round(figures.chance, 3),
        "threshold_c": figures.threshold_c,
        "expected_at": _format_utc(expected_s),
        "air_c": _round_value(figures.air_c, 2),
        "trend_c_per_h": _round_value(figures.trend_c_per_h),
        "wet_bulb_c": _round_value(wet_bulb_c),
        "observed_at": _format_utc(figures.observed_s),
        "is_suspect": bool(figures.is_suspect),
        "night": _format_date(figures.night_s, alarm.sensor.timezone),
        "phase": "over" if figures.is_over else "arrived" if has_arrived else "expected",
    }
    if alarm.check == "frost":
        evidence["arrived_at"] = _format_utc(figures.first_arrived_s)
        evidence["lowest_c"], evidence["lowest_at"] = _round_value(figures.lowest_c, 2), _format_utc(figures.lowest_s)
    air = _describe_air(alarm, figures, wet_bulb_c)
    if alarm.is_resolved:
        return Words(f"{_describe_ending(alarm, figures)}; {air}", evidence)
    if has_arrived:
        return Words(_describe_arrival(alarm, figures, air), evidence)
    prefix = "frost warning" if alarm.check == "frost" else "frost is possible"
    return Words(f"{prefix}: {_describe_prediction(alarm, figures, expected_s)}; {air}", evidence)


def _describe_air(alarm: Alarm, figures: FrostFigures, wet_bulb_c: float) -> str:
    time_of_day = _format_local(figures.observed_s, alarm.sensor.timezone).split()[2]
    text = f"air {_format_celsius(figures.air_c)} at {time_of_day}"
    if (name := alarm.farm_sensors[int(figures.position)].name) != alarm.sensor.name:
        text += f" on {name}"
    if figures.is_suspect:
        text += " (a suspect reading)"
    if not math.isnan(trend := round(figures.trend_c_per_h, 1)):
        text += f", {'rising' if trend > 0 else 'falling'} {abs(trend):g} °C/h" if trend else ", steady"
    return text if math.isnan(wet_bulb_c) else f"{text}, wet bulb {_format_celsius(wet_bulb_c)}"


def _describe_prediction(alarm: Alarm, figures: FrostFigures, expected_s: float) -> str:
    percent = min(max(round(100 * figures.chance), 1), 99)
    text = f"{percent} % chance of {alarm.amount(figures.threshold_c)} or below"
    if not math.isnan(expected_s):
        text += f", from about {_format_local(expected_s, alarm.sensor.timezone)}"
    return text + _describe_minimum(figures.minimum_c)


def _describe_minimum(minimum_c: float) -> str:
    return "" if math.isnan(minimum_c) else f"; the low is likely to be near {_format_celsius(minimum_c)}"


def _describe_arrival(alarm: Alarm, figures: FrostFigures, air: str) -> str:
    is_freezing = figures.air_c <= figures.threshold_c
    text = f"{'frost now' if is_freezing else 'frost warning'}: {air}; {_describe_history(alarm, figures)}"
    is_colder_ahead = is_freezing and round(figures.minimum_c, 1) < round(figures.air_c, 1)
    return text + _describe_minimum(figures.minimum_c) * is_colder_ahead


def _describe_ending(alarm: Alarm, figures: FrostFigures) -> str:
    kind = "frost warning" if alarm.check == "frost" else "frost watch"
    heading = f"{kind} over" if figures.is_over else f"{kind} ended without a valid reading to confirm it"
    if alarm.check == "frost":
        return f"{heading}: {_describe_history(alarm, figures)}"
    return f"{heading}: frost was possible from {_format_local(alarm.since_s, alarm.sensor.timezone)}"


def _describe_history(alarm: Alarm, figures: FrostFigures) -> str:
    """Return when the warning opened, when frost first arrived, and the lowest reading since the opening."""
    zone, parts = alarm.sensor.timezone, []
    if figures.first_arrived_s != alarm.since_s:
        parts.append(f"warned {_format_local(alarm.since_s, zone)}")
    if math.isnan(figures.first_arrived_s):
        parts.append("no frost was measured")
    else:
        parts.append(f"frost from {_format_local(figures.first_arrived_s, zone)}")
    if figures.lowest_s != figures.observed_s:
        parts.append(f"lowest {_format_celsius(figures.lowest_c)} on {_format_local(figures.lowest_s, zone)}")
    return ", ".join(parts)


def _round_value(value: float, digit_count: int = 1) -> float:
    return round(value, digit_count) + 0.0  # adding zero drops the sign of -0.0


def _format_celsius(value_c: float) -> str:
    return f"{_round_value(value_c):g} °C"


def _format_utc(time_s: float) -> str | None:
    return None if math.isnan(time_s) else _format_iso(time_s)


# The farms of a region share their sampling times, so these three are cached.
@lru_cache(maxsize=4096)
def _format_iso(time_s: float) -> str:
    return format_iso(to_datetime(time_s))


@lru_cache(maxsize=4096)
def _format_local(time_s: float, timezone: str | None) -> str:
    return format_local_time(to_datetime(time_s), timezone)


@lru_cache(maxsize=4096)
def _format_date(time_s: float, timezone: str | None) -> str:
    return to_datetime(time_s).astimezone(load_timezone(timezone or "UTC")).date().isoformat()
