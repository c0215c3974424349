"""Battery: a voltage near the end of its discharge curve, while the node still reports.

The catalog names no chemistry, so it is inferred from the highest daily mean. The readings themselves are true.
"""

import math
from typing import Annotated, override

from pydantic import Field

from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import DAY_S, HOUR_S
from ..api import Alarm, Figures, Settings, Words
from ..per_sensor import SensorDetector

# For each pack: the highest daily mean that it can have, the knee of its discharge curve, and whether the curve is flat
# until then, so that a smaller sag already marks the end.
PACKS = (
    (1.9, 1.1, 0.0),  # one alkaline or NiMH cell
    (2.85, 2.25, 0.0),  # two NiMH cells
    (3.4, 2.6, 1.0),  # a lithium coin cell, two alkaline cells or LiFePO4
    (3.75, 3.1, 1.0),  # lithium thionyl chloride
    (4.3, 3.45, 0.0),  # lithium-ion
    (5.5, 3.6, 0.0),  # three alkaline cells
    (7.5, 4.8, 0.0),  # four alkaline cells, five NiMH cells or 6 V lead-acid
    (10.0, 6.8, 0.0),  # two lithium-ion cells or 9 V alkaline
    (17.0, 11.6, 0.0),  # lead-acid
    (34.0, 23.2, 0.0),
    (math.inf, 46.4, 0.0),
)
SAG_RATIO = 0.93  # of the monthly mean, which cold alone does not hold through two afternoons
MIN_LOW_S, MIN_SAG_S, MIN_READINGS = 3 * HOUR_S, 2 * DAY_S, 2  # a transmission or a pump sags the voltage briefly
CLEAR_RATIO, CLEAR_AFTER_S = 1.03, 2 * DAY_S  # a weak solar battery recovers each day
SLOW_WINDOW_S = 30 * DAY_S


class BatteryState:
    time_s: float
    observed_s: float
    daily_ewma_v: float
    monthly_ewma_v: float
    full_v: float  # the highest `daily_ewma_v`
    limit_v: float  # the higher of the two that applied to the last low reading
    since_s: float  # the first of the consecutive readings under either limit
    low_since_s: float  # likewise for the knee; 0 above it
    last_low_s: float
    low_count: int


class BatterySettings(Settings):
    low_v: Annotated[float, Field(gt=0)] | None = None  # replaces the inferred limits


@kernel
def _find_limits_v(state: BatteryState) -> tuple[float, float]:
    """Return the pack's knee, and the voltage under which it has sagged (0 unless its curve is flat)."""
    for max_v, knee_v, is_flat in PACKS:
        if state.full_v <= max_v:
            return knee_v, is_flat * SAG_RATIO * state.monthly_ewma_v
    return 0.0, 0.0


class Battery(SensorDetector):
    name = "battery"
    order = 15  # before the checks whose findings it can explain
    quantities = {Quantity.BATTERY_VOLTAGE}
    taints = None
    State, Settings = BatteryState, BatterySettings

    @override
    def update(self, time_s: float, value: float) -> bool:
        state: BatteryState = self.state
        elapsed_s = min(time_s - state.time_s, DAY_S) if state.observed_s else 1.0
        state.time_s, state.observed_s = time_s, state.observed_s + elapsed_s
        state.daily_ewma_v += (value - state.daily_ewma_v) * elapsed_s / min(state.observed_s, DAY_S + elapsed_s)
        if state.daily_ewma_v > state.full_v or state.observed_s < DAY_S:
            state.full_v = state.daily_ewma_v
        knee_v, sag_v = _find_limits_v(state) if math.isnan(self.settings.low_v) else (self.settings.low_v, 0.0)
        limit_v = max(knee_v, sag_v)
        if value < limit_v * (CLEAR_RATIO if self.is_faulty else 1.0):
            state.since_s = state.since_s if state.low_count else time_s
            state.low_count, state.last_low_s, state.limit_v = state.low_count + 1, time_s, limit_v
        else:
            state.low_count = 0
            state.monthly_ewma_v += (value - state.monthly_ewma_v) * elapsed_s / min(state.observed_s, SLOW_WINDOW_S)
        state.low_since_s = (state.low_since_s or time_s) if value < knee_v else 0.0
        if self.is_faulty:
            return time_s - state.last_low_s < CLEAR_AFTER_S
        is_low = value < knee_v and time_s - state.low_since_s >= MIN_LOW_S
        return state.low_count >= MIN_READINGS and (is_low or time_s - state.since_s >= MIN_SAG_S)

    @override
    def get_figures(self, value: float) -> Figures:
        return value, self.state.limit_v, self.state.full_v, 0.0

    @override
    def describe(self, alarm: Alarm) -> Words:
        value, limit_v, full_v, _ = alarm.figures
        message = (
            f"is down to {alarm.amount(value)}, and under {alarm.amount(limit_v)} since {alarm.local(alarm.since_s)}"
        )
        evidence = {"value": value, "limit": round(limit_v, 3), "full": round(full_v, 3)}
        return Words(f"{message}: replace or charge it before the node stops", evidence)


DETECTOR = Battery()
