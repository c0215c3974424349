"""Names a failing battery as the likely cause of the faults that began with it on the sensors that it powers."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from ...pipeline.catalog import Sensor
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FarmKey, Finding, Revision
from ...pipeline.model.times import DAY_S
from ..api import Alarm
from .fleet import FarmEntry

BATTERY_CHECK = "battery"
SUPPLY_CHECKS = frozenset({"bias", "drift", "inconsistent", "noise", "spike", "stuck", "silent"})
MAX_LEAD_S = 14 * DAY_S  # a falling supply shifts readings before it reaches the battery's limit


class BatteryLog:
    """One batch's changes to `battery` findings, so that the result does not depend on where the batch ends."""

    def __init__(self, changes: Iterable[tuple[int, Finding | Revision]] = ()) -> None:
        self._changes: dict[FarmKey, list[tuple[int, Finding]]] = defaultdict(list)
        for message_number, change in changes:
            if isinstance(change, Finding):
                self._changes[change.run, change.farm].append((message_number, change))

    def find_failing_battery(self, entry: FarmEntry, alarm: Alarm, message_number: int) -> str | None:
        """Return the name of a battery that powers the alarm's sensor and had a finding at that message."""
        if alarm.check not in SUPPLY_CHECKS:
            return None
        failing = {
            sensor: finding for (sensor, check), finding in entry.open_findings.items() if check == BATTERY_CHECK
        }
        for number, finding in reversed(self._changes.get((entry.run, entry.farm), ())):
            if number > message_number and finding.closed:
                failing[finding.sensor] = finding
            elif number > message_number:
                del failing[finding.sensor]
        for battery in entry.sensors if failing else ():
            finding = failing.get(battery.name)
            onset_s = datetime.fromisoformat(finding.evidence["since"]).timestamp() if finding else math.inf
            if alarm.since_s >= onset_s - MAX_LEAD_S and _is_powered_by(alarm.sensor, battery, entry):
                return battery.name
        return None


def _is_powered_by(sensor: Sensor, battery: Sensor, entry: FarmEntry) -> bool:
    """A battery powers its own feature, or the whole farm if it is the only battery and is alone on its feature."""
    return sensor.feature == battery.feature or not any(
        other is not battery and (other.quantity == Quantity.BATTERY_VOLTAGE or other.feature == battery.feature)
        for other in entry.sensors
    )
