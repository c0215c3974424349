"""A regulated water level that its valve no longer holds: a trough's float stuck shut or open, or its supply lost.

An EWMA control chart: the level is faulty once it has stayed outside a band around its EWMA for long enough. The
readings themselves are true, so their quality is unchanged.
"""

from typing import Annotated, override

from pydantic import Field

from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import DAY_S, HOUR_S
from ..api import Alarm, Figures, Settings, Words
from ..per_sensor import SensorDetector

WARM_UP_S, EWMA_SPAN_S = 2 * DAY_S, 14 * DAY_S
BAND_DEVIATIONS = 5.0
# A herd can drink faster than the valve refills for an hour or two. A storm overfills the trough until they next drink.
MAX_LOW_S, MAX_HIGH_S = 3 * HOUR_S, DAY_S
MAX_GAP_S = HOUR_S  # a longer gap between readings counts as this long


class LevelState:
    time_s: float
    observed_s: float
    level_ewma_m: float
    deviation_ewma_m: float  # of the absolute deviation
    since_s: float
    excursion_s: float  # time outside the band: negative below it


class LevelSettings(Settings):
    least_m: Annotated[float, Field(gt=0)] = 0.06  # the band's minimum half-width


class Level(SensorDetector):
    name = "level"
    quantities = {Quantity.WATER_LEVEL}
    severity, taints = "critical", None
    State, Settings = LevelState, LevelSettings
    renamed_fields = {
        "learned_s": "observed_s",
        "usual_m": "level_ewma_m",
        "spread_m": "deviation_ewma_m",
        "away_s": "excursion_s",
    }

    @override
    def update(self, time_s: float, value: float) -> bool:
        if not self.sensor.regulated:
            return self.is_faulty
        state: LevelState = self.state
        elapsed_s = min(time_s - state.time_s, MAX_GAP_S) if state.observed_s else 1.0
        error_m, state.time_s = value - state.level_ewma_m, time_s
        band_m = max(self.settings.least_m, BAND_DEVIATIONS * state.deviation_ewma_m)
        if state.observed_s < WARM_UP_S or abs(error_m) <= band_m:
            state.observed_s, state.excursion_s = min(state.observed_s + elapsed_s, EWMA_SPAN_S), 0.0
            state.level_ewma_m += error_m * elapsed_s / state.observed_s
            deviation_m = abs(value - state.level_ewma_m)
            state.deviation_ewma_m += (deviation_m - state.deviation_ewma_m) * elapsed_s / state.observed_s
            return False
        if state.excursion_s * error_m <= 0:
            state.since_s, state.excursion_s = time_s, 0.0
        state.excursion_s += elapsed_s if error_m > 0 else -elapsed_s
        return self.is_faulty or not -MAX_LOW_S <= state.excursion_s <= MAX_HIGH_S

    @override
    def get_figures(self, value: float) -> Figures:
        return value, self.state.level_ewma_m, 0.0, 0.0

    @override
    def describe(self, alarm: Alarm) -> Words:
        level_m, usual_m, _, _ = alarm.figures
        side, advice = ("above", "stuck open") if level_m > usual_m else ("below", "stuck shut, or no supply")
        message = f"has been {side} its usual {alarm.amount(usual_m)} since {alarm.local(alarm.since_s)}"
        message += f" and is at {alarm.amount(level_m)}: look for a float or valve {advice}"
        return Words(message, {"value": level_m, "usual": round(usual_m, 3)})


DETECTOR = Level()
