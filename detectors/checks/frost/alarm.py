"""One thermometer's alarm level: a state machine with hysteresis, driven by its outlook."""

from ... import DAY_S, HOUR_S, MINUTE_S, kernel
from .sun import NIGHT_START_H, ROLLOVER_H
from .thermometer import Thermometer, is_warming_up
from .tuning import FrostTuning

NO_ALARM, WATCH, WARNING = range(3)

MIN_WARMUP_CHANCE = 0.5  # for a warning while `is_warming_up`
HYSTERESIS_C = 1.0  # above the threshold
MAX_CONFIRMED_INTERVAL_S = 20 * MINUTE_S  # at this sampling or faster, one warm reading may be a spike
MORNING_H = 6.0  # solar time; a warning can clear from then until NIGHT_START_H
ALARM_TIMEOUT_S = 12 * HOUR_S  # after the last trigger, if no morning reading cleared the alarm


@kernel
def _can_clear_alarm(state: Thermometer, tuning: FrostTuning, imminent_chance: float, hour: float) -> bool:
    """Clear only by day, so that a night has one alarm. A watch also waits for the coming night's outlook."""
    outlook, since_trigger_s = state.outlook, state.last_accepted_s - state.last_trigger_s
    if state.alarm == WARNING:
        is_thawed = state.last_accepted_c > outlook.threshold_c + HYSTERESIS_C
        is_thawed &= state.previous_c > outlook.threshold_c or state.interval_s > MAX_CONFIRMED_INTERVAL_S
        is_safe = is_thawed and imminent_chance < tuning.warn_chance / 2
        return is_safe and (MORNING_H <= hour < NIGHT_START_H or since_trigger_s >= ALARM_TIMEOUT_S)
    is_safe = outlook.chance < tuning.watch_chance / 3
    return is_safe and (ROLLOVER_H <= hour < NIGHT_START_H or since_trigger_s >= DAY_S)


@kernel
def update_alarm_level(state: Thermometer, tuning: FrostTuning, imminent_chance: float, hour: float) -> None:
    """Raise `state.alarm` immediately, or lower it with hysteresis. `hour` is solar time, or NaN."""
    min_chance = tuning.warn_chance
    if state.alarm != WARNING and is_warming_up(state):
        min_chance = max(min_chance, MIN_WARMUP_CHANCE)
    is_watch = state.outlook.chance >= tuning.watch_chance
    level = WARNING if imminent_chance >= min_chance else WATCH if is_watch else NO_ALARM
    if level >= state.alarm or _can_clear_alarm(state, tuning, imminent_chance, hour):
        state.alarm, state.last_trigger_s = level, state.last_accepted_s
