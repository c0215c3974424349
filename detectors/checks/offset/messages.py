"""Messages and evidence for bias and drift findings."""

from ... import Alarm, Words
from . import records as causes
from .peers import MIN_RELATIVE_MEAN

TEMPLATES = {
    causes.STEP_CHANGE: "jumped {amount} {direction} on {since}, faster than weather can, and has stayed there",
    causes.PEER_BIAS: "has read {amount} {side} what its neighbours imply since {since}",
    causes.PEER_DRIFT: "has drifted to {amount} {side} what its neighbours imply since {since}",
    causes.PEER_DISAGREEMENT: "disagrees with {peer}: it has read {amount} {side} their usual gap since {since}."
    " Either may be wrong: check both against a third",
    causes.DEW_ABOVE_AIR: "has read {amount} above the air temperature since {since}, which a dew point cannot:"
    " it reads high, or the thermometer low",
    causes.ALWAYS_SATURATED: "has read saturated since {since}, even on warm afternoons: it may be wet or read high",
    causes.DRY_IN_RAIN: "reads {amount} in rain and has not come near saturation since {since}: it reads low",
    causes.SUN_AT_NIGHT: "has read {amount} at night since {since}: check its zero, its clock and its longitude",
    causes.ABOVE_CLEAR_SKY: "has read {amount} more than a clear sky can give since {since}:"
    " check its calibration, its clock and its longitude",
    causes.SUN_HEATED: "has read about {amount} above its neighbours by day, and not by night, since {since}:"
    " it heats in sunshine, so clean or replace its radiation shield",
    causes.SOIL_FAR_FROM_AIR: "has averaged {amount} {side} the air since {since}, further than soil in the open can",
}


def describe_offset(alarm: Alarm) -> Words:
    cause, size, peer_position, _ = alarm.figures
    is_peer_test = cause in (causes.PEER_BIAS, causes.PEER_DRIFT, causes.PEER_DISAGREEMENT)
    is_relative = is_peer_test and alarm.sensor.quantity in MIN_RELATIVE_MEAN
    size = size / (1 - size / 2) if is_relative and size < 2 else size  # rebase from the pair's mean to the peer
    peer = alarm.farm_sensors[int(peer_position)].name if cause == causes.PEER_DISAGREEMENT else None
    message = TEMPLATES[int(cause)].format(
        amount=f"{100 * abs(size):.0f} %" if is_relative else alarm.amount(float(f"{abs(size):.2g}")),
        side="above" if size > 0 else "below",
        direction="up" if size > 0 else "down",
        since=alarm.local(alarm.since_s),
        peer=peer,
    )
    evidence = {"share" if is_relative else "offset": round(size, 3)}
    return Words(message, evidence | ({"disagrees_with": peer} if peer else {}))
