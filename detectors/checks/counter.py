"""Counter: a running total that cannot be converted to amounts, because it is saturated or is an error code.

The engine grades each such reading suspect (`engine/counters.py`). A single glitch needs no visit, so only a lasting
one is a finding.
"""

from typing import Protocol, override

from ...pipeline.model.records import COUNTER
from ...pipeline.structs import UInt8, to_dtype
from .. import HOUR_S, Alarm, Batch, Check, Detector, Quantity, Words, kernel
from ..api import REASONS, close_finding, open_finding

COUNTER_CHECK, COUNTER_REASON = 0, REASONS.index(COUNTER)
MIN_DURATION_S, MIN_READINGS = 3 * HOUR_S, 3


class CounterCheckState(Protocol):
    since_s: float
    reading_count: UInt8  # consecutive unusable totals


@kernel
def scan_batch(batch: Batch) -> None:
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot = batch.slots[row]
            state_index = batch.watches[slot].place
            if state_index < 0:
                continue
            state = batch.states[state_index]
            if batch.reasons[row] != COUNTER_REASON:
                state.reading_count = 0
                close_finding(batch, message, slot, COUNTER_CHECK)
                continue
            state.since_s = state.since_s if state.reading_count else message.time_s
            state.reading_count = min(state.reading_count + 1, MIN_READINGS)
            if state.reading_count == MIN_READINGS and message.time_s - state.since_s >= MIN_DURATION_S:
                open_finding(batch, message, slot, COUNTER_CHECK, state.since_s, (0.0, 0.0, 0.0, 0.0))


class Counter(Detector):
    name = "counter"
    order = 5  # before any check replaces the engine's reason
    checks = (Check("counter"),)
    quantities = frozenset({Quantity.RAIN, Quantity.IRRIGATION})
    grades = False
    state = to_dtype(CounterCheckState)
    scan = staticmethod(scan_batch)

    @override
    def describe(self, alarm: Alarm) -> Words:
        since = alarm.local(alarm.since_s)
        return Words(f"has counted nothing since {since}: its total is at full scale or is an error code", {})


DETECTOR = Counter()
