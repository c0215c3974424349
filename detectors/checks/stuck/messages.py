"""Messages and evidence for `stuck` findings."""

from ....pipeline.model.times import DAY_S, format_duration
from ....pipeline.text import format_count
from ... import Alarm, Quantity, Words
from ...advice import Advice
from .records import EXPOSED, PINNED, STALE_CONSOLE

EXPOSURES = {
    Quantity.WIND_DIRECTION: "though the wind should have moved it",
    Quantity.WIND_SPEED: "while another anemometer shows wind",
    Quantity.LEAF_WETNESS: "dry through rain",
    Quantity.SOIL_TENSION: "off its scale through heavy rain",
}
STALE_ADVICE = Advice(
    "The console or gateway has lost its link to the outdoor sensors, and repeats their last packet.",
    "Check the outdoor transmitter's battery and its radio link or cable, then restart the console.",
)
PINNED_ADVICE = Advice(
    "A broken or shorted wire, or a failed chip, makes the logger report an error value.",
    "Check the cable and its terminals. If they are intact, replace the sensor.",
)


def describe_stuck(alarm: Alarm) -> Words:
    value, changes_per_day, detail, cause = alarm.figures
    message = f"has read exactly {alarm.amount(value)} since {alarm.local(alarm.since_s)}"
    if cause == STALE_CONSOLE:
        message += f", and {format_count(int(detail), 'other channel')} froze with it: the station's data is stale"
        return Words(message, {"value": value, "frozen_channels": int(detail) + 1, **STALE_ADVICE._asdict()})
    evidence = {"value": value, "moves_per_day": round(changes_per_day, 1)}
    if cause == PINNED:
        message += f", when it jumped from {alarm.amount(detail)}: check for a broken wire"
        return Words(message, evidence | PINNED_ADVICE._asdict())
    if cause == EXPOSED:
        return Words(f"{message}, {EXPOSURES[alarm.sensor.quantity]}", evidence)
    if detail >= 5:
        message += f", through at least {detail:.0f} mm of rain"
    if changes_per_day >= 0.1:
        message += f"; it used to change every {format_duration(DAY_S / changes_per_day)} or so"
    return Words(message, evidence)
