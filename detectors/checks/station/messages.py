"""Describes a station finding for a grower: what was seen, the likely cause, and what to do."""

from typing import NamedTuple

from ... import Alarm, Quantity, Words
from .records import (
    AIR,
    AMPLIFIED,
    DAMPED,
    DIRECTION,
    ERRATIC,
    HIGH,
    HUMIDITY,
    LOW,
    MAXIMUM,
    MEAN,
    PRESSURE,
    RAIN,
    RANGE,
    SOLAR,
    SYMPTOMS,
    WIND,
)
from .signals import CLEAR_SKY_LEVEL, ORIGINS, UNITS
from .tuning import CHANNELS, QUANTITIES


class Wording(NamedTuple):
    seen: str  # follows "has", and precedes the onset
    signal: int | None  # whose recent and usual values the message quotes
    likely_cause: str
    action: str


RECALIBRATE = "Compare it with a reference instrument, then recalibrate or replace it."
WIRING = "A wet or loose connection, or a failing sensor.", "Dry and tighten its connections, or else replace it."
SHELTER = (
    "It is indoors, covered or caked in dirt, or another sensor has its channel.",
    "Check where it is and what covers it.",
)
AGED_ELEMENT = "Its sensing element has aged or is contaminated.", f"Clean its filter. {RECALIBRATE}"
CUPS = "A worn bearing, a broken cup, or a new obstacle.", "Spin its cups by hand, and replace the bearing if it drags."
FUNNEL = (
    "Its funnel is blocked, or its bucket does not tip.",
    "Clear the funnel, and pour in a measured amount of water.",
)
SCALE = "Its multiplier or unit has changed, or its wiring is wet.", f"Check the logger's settings. {RECALIBRATE}"
CALIBRATION = "Its calibration has shifted, or its connector is wet.", RECALIBRATE
# By channel and symptom. A channel's first entry also serves for the symptoms that it lacks.
WORDINGS = {
    AIR: {
        ERRATIC: Wording("changed in ways that the weather does not explain", None, *WIRING),
        LOW: Wording("read too cold", MEAN, *CALIBRATION),
        HIGH: Wording("read too warm", MEAN, *CALIBRATION),
        DAMPED: Wording("followed day and night too little", RANGE, *SHELTER),
        AMPLIFIED: Wording(
            "varied too much between day and night",
            RANGE,
            "It heats in sunshine.",
            "Clean or replace its radiation shield.",
        ),
    },
    HUMIDITY: {
        ERRATIC: Wording("changed in ways that the temperature does not explain", None, *WIRING),
        LOW: Wording("read too dry", MAXIMUM, *AGED_ELEMENT),
        HIGH: Wording("read too humid", MEAN, *AGED_ELEMENT),
        DAMPED: Wording(
            "followed day and night too little", RANGE, "Its filter is clogged, or it is indoors.", AGED_ELEMENT[1]
        ),
    },
    SOLAR: {
        ERRATIC: Wording(
            "departed from the sun's daily curve",
            None,
            "It is shaded for part of the day, or tilted.",
            "Level it, and clear what shades it.",
        ),
        LOW: Wording("read too low", MAXIMUM, "Dirt, droppings or snow cover it.", "Clean and level it."),
        HIGH: Wording("read too high", MAXIMUM, *SCALE),
    },
    WIND: {LOW: Wording("read too low", MEAN, *CUPS), HIGH: Wording("read too high", MEAN, *SCALE)},
    RAIN: {
        LOW: Wording("measured too little rain for the weather", None, *FUNNEL),
        HIGH: Wording(
            "recorded rain that the weather does not explain",
            None,
            "Wind shakes it, a sprinkler reaches it, or its switch bounces.",
            "Brace its mount, and check its switch and what can wet it.",
        ),
        DAMPED: Wording("dripped for hours instead of following the showers", None, *FUNNEL),
    },
    DIRECTION: {
        HIGH: Wording(
            "pointed away from the site's usual winds",
            None,
            "It has turned on its mast.",
            "Align it with north, and tighten its clamp.",
        ),
        DAMPED: Wording(
            "stayed within a narrow sector",
            None,
            "It is jammed, or its potentiometer is worn.",
            "Turn it through a full circle while watching its reading.",
        ),
        ERRATIC: Wording("pointed in random directions", None, *WIRING),
    },
    PRESSURE: {
        ERRATIC: Wording("changed in ways that weather does not", None, *WIRING),
        LOW: Wording("read too low", MEAN, "Its calibration or its elevation setting has changed.", RECALIBRATE),
        HIGH: Wording("read too high", MEAN, "Its calibration or its elevation setting has changed.", RECALIBRATE),
        DAMPED: Wording("varied too little", RANGE, "Its vent is blocked.", "Clear its vent."),
    },
}
SIGNAL_NAMES = {MEAN: "daily mean", MAXIMUM: "daily maximum", RANGE: "daily range"}
SIGNS = {LOW: -1, DAMPED: -1, HIGH: 1, AMPLIFIED: 1}  # of the change in the quoted signal


def _format_value(channel: int, value: float) -> str:
    unit = "%" if channel == SOLAR else QUANTITIES[channel].unit.replace("deg", "°")
    return f"{value:.{1 if channel in (AIR, WIND) else 0}f} {unit}"


def _get_signal_values(alarm: Alarm, channel: int, signal: int) -> list[float]:
    """Return the recent and the usual value in the standard unit, or for radiation in percent of a clear sky's."""
    unit = 100 / CLEAR_SKY_LEVEL if channel == SOLAR else UNITS[channel]
    origin = 0.0 if signal == RANGE else ORIGINS[channel] + alarm.figures[1]
    return [origin + unit * value for value in alarm.extra_figures[signal::4]]


def describe_fault(alarm: Alarm) -> Words:
    channel, symptom, step = CHANNELS[alarm.sensor.quantity], int(alarm.figures[0]), alarm.figures[2]
    symptom = symptom if symptom in WORDINGS[channel] else next(iter(WORDINGS[channel]))
    seen, signal, likely_cause, action = WORDINGS[channel][symptom]
    message = f"has {seen} since about {alarm.local(alarm.since_s)}"
    evidence = {"symptom": SYMPTOMS[symptom], "likely_cause": likely_cause, "action": action}
    subject = "the humidity that it implies" if alarm.sensor.quantity is Quantity.DEW_POINT else "it"
    if symptom in (LOW, HIGH) and step * SIGNS[symptom] > 0:
        message += f", when {subject} jumped {'up' if step > 0 else 'down'} by {_format_value(channel, abs(step))}"
        return Words(message, evidence | {"step": round(step, 1)})
    if signal is None or (channel == SOLAR and alarm.sensor.latitude is None):
        return Words(message, evidence)
    recent, usual = _get_signal_values(alarm, channel, signal)
    if (recent - usual) * SIGNS[symptom] > 0:  # on the first day, the onset can hide the change
        scale = " of a clear sky's" if channel == SOLAR else ""
        message += f": {subject} has a {SIGNAL_NAMES[signal]} of {_format_value(channel, recent)}{scale},"
        message += f" against a usual {_format_value(channel, usual)}"
        evidence |= {"recent": round(recent, 1), "usual": round(usual, 1)}
    return Words(message, evidence)
