"""The registry of plants that a scenario can simulate: the farm and the closed loops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from ...pipeline.model.times import HOUR_S
from ...pipeline.plants import TRUTH_PREFIX, Signal
from ...producers.plants.greenhouse.loop import GREENHOUSE
from ...producers.plants.plant import UPLINK, Defect, Plant
from ...producers.plants.pump_station.loop import PUMP_STATION
from ...producers.plants.yard.loop import YARD
from ...producers.simulation.farm.sensors import iter_mounts
from ...producers.simulation.farm.settings import FarmSettings

TIMELINE_EVENTS = {
    "fault": "A fault begins",
    "outage": "An outage begins",
    "restart": "The controller restarts",
    "startup_warning": "A setting is valid but not recommended",
}
SCORED_EVENTS = {  # these require running the detectors
    "finding": "A finding of any check opens",
    "false_finding": "A sensor fault finding opens that matches no injected fault",
    "caught_fault": "A sensor fault gets its first finding",
    "missed_fault": "A sensor fault begins, and never gets a finding",
    "frost": "A night's frost begins",
    "warned_frost": "A frost begins while a warning is open",
    "missed_frost": "A frost begins while no warning is open",
    "false_frost_warning": "A night has a warning and no frost",
    "lost_readings": "The run ends with readings that the radio never delivered",
}


class Farm(Plant):
    @override
    def list_signals(self, settings: FarmSettings) -> Sequence[Signal]:
        """Return a published signal for each sensor, followed by a ground-truth signal for each."""
        measured, truths = [], []
        for mount in iter_mounts(settings):
            sensor = mount.to_sensor(HOUR_S, 0.0, 0.0, None)
            name, label = sensor.name, sensor.quantity.label
            signal = Signal(name, sensor.unit, f"Measured {label}", sensor.resolution, sensor.quantity)
            measured.append(signal)
            truths.append(replace(signal, name=TRUTH_PREFIX + name, description=f"True {label}", is_published=False))
        return measured + truths


FARM = Farm(
    name="farm",
    summary="A weather station, and beds of soil with probes in them.",
    settings=FarmSettings,
    tick="5min",
    longest_tick_s=HOUR_S,
    defects={
        "float_shut": Defect("The trough's valve lets nothing in, and the stock drink it dry"),
        "float_open": Defect("The trough's valve stays wide open, and it overflows"),
    },
)
PLANTS: dict[str, Plant] = {plant.name: plant for plant in (FARM, PUMP_STATION, GREENHOUSE, YARD)}


def describe_parts(plant: Plant) -> dict[str, str]:
    """Return the effect of an outage, by part name."""
    return {**plant.parts, UPLINK: "The plant runs on, and the readings that it sends are lost"}


def describe_events(plant: Plant) -> dict[str, str]:
    condition_events = {name: f"`{condition}` becomes true" for name, condition in plant.events.items()}
    return condition_events | TIMELINE_EVENTS | SCORED_EVENTS
