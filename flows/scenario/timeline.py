"""A scenario's scheduled faults, outages and restarts."""

import math
from collections.abc import Collection
from typing import cast

from pydantic import Field

from ...pipeline.catalog import Sensor
from ...pipeline.strict import KeyPathError, Seconds, Strict, require_known
from ...producers.plants.parts import INSTRUMENT_FAULTS
from ...producers.plants.plant import Loop, Plant
from ...producers.simulation.faults import (
    FAULT_KINDS,
    SITING_KINDS,
    SIZED_KINDS,
    STATION_KINDS,
    UNSIZED_KINDS,
    Fault,
    FaultKind,
)

MAX_FAULT_SIZE = 1e9


class Restart(Strict):
    """A controller restart, which loses all state that is not saved to disk."""

    at_s: Seconds = Field(alias="at")
    """The time since the start of the run."""


class _Interval(Strict):
    at_s: Seconds = Field(alias="at")
    """The onset, as time since the start of the run."""
    lasts_s: Seconds | None = Field(None, alias="lasts", gt=0)
    """The duration. Default: until the end of the run."""

    def get_span_s(self, tick_s: float) -> tuple[float, float]:
        """Return the onset, rounded up to a multiple of `tick_s`, and the end."""
        onset_s = math.ceil(self.at_s / tick_s) * tick_s
        return onset_s, onset_s + (self.lasts_s or math.inf)


class Outage(_Interval):
    """A period in which a part is unavailable. A controller restarts when its outage ends."""

    part: str
    """One of the plant's parts: see `headland describe PLANT`."""


class PlannedFault(_Interval):
    """A fault injected into a sensor or into the plant's equipment."""

    kind: str
    """A sensor fault kind, or one of the plant's equipment faults."""
    sensor: str | None = None
    """The affected sensor. Required for a sensor fault."""
    farm: str | None = None
    """The affected member of a fleet or family. Default: all."""
    size: float | None = Field(None, ge=-MAX_FAULT_SIZE, le=MAX_FAULT_SIZE)
    """In the sensor's unit: drift per day, bias, spike, noise standard deviation or rail value. For `moved`, m down."""
    partner: str | None = Field(None, alias="with")
    """For `swapped`, a sensor of the other probe."""
    id: str | None = None
    """A name that `visible` and `settles` expectations can refer to."""

    @property
    def label(self) -> str:
        return self.id or (f"{self.kind} on {self.sensor}" if self.sensor else self.kind)

    def to_fault(self, farm: str, sensor: Sensor, start_s: float, tick_s: float) -> Fault:
        """Bind to `farm` and `sensor`, in a run that begins at Unix time `start_s`."""
        onset_s, end_s = self.get_span_s(tick_s)
        kind = cast(FaultKind, self.kind)
        return Fault(farm, sensor, kind, start_s + onset_s, start_s + end_s, self.size, self.partner)

    def check(self, plant: Plant, sensors: Collection[str]) -> None:
        """Raise `KeyPathError` unless this fault is valid for `plant` and its published `sensors`."""
        require_known(("kind",), "fault", self.kind, [*get_sensor_fault_kinds(plant), *plant.defects])
        if message := self._find_defect_error(plant) if self.kind in plant.defects else self._find_sensor_error(plant):
            raise KeyPathError((), f"a {self.kind} fault {message}")
        if isinstance(plant, Loop) and self.sensor in sensors and self.sensor not in plant.noise:
            raise KeyPathError(("sensor",), f"only an instrument can be faulty: {', '.join(plant.noise)}")
        require_known(("sensor",), "sensor", self.sensor, plant.noise if isinstance(plant, Loop) else sensors)

    def _find_defect_error(self, plant: Plant) -> str | None:
        max_size = plant.defects[self.kind].max_size
        if self.sensor:
            return "affects equipment, so it takes no `sensor`"
        if max_size is None:
            return None if self.size is None else "has no size"
        return None if 0 < (self.size or 0) <= max_size else f"needs a size above 0 and up to {max_size:g}"

    def _find_sensor_error(self, plant: Plant) -> str | None:
        if not self.sensor:
            return "needs a `sensor`"
        if (self.kind == "swapped") != bool(self.partner):
            return "takes no `with`" if self.partner else "needs `with`, a sensor of the other probe"
        if self.kind in SIZED_KINDS and not self.size:
            return "needs a size other than 0"
        if self.size is None and (self.kind == "floor" or (self.kind == "rail" and isinstance(plant, Loop))):
            return "needs a size, which is the value that the sensor reports"
        if self.kind in UNSIZED_KINDS and self.size is not None:
            return "has no size"
        return "affects one reading, so it takes no `lasts`" if self.kind == "spike" and self.lasts_s else None


def get_sensor_fault_kinds(plant: Plant) -> tuple[str, ...]:
    return INSTRUMENT_FAULTS if isinstance(plant, Loop) else (*FAULT_KINDS, *SITING_KINDS, *STATION_KINDS)
