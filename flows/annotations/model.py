"""An annotation, resolved to one farm's sensors and to UTC."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import polars as pl

from ...pipeline.catalog import Sensor
from ...pipeline.model.times import ALL_TIME, Span

REASON_PREFIX = "annotation: "


class Kind(StrEnum):
    MAINTENANCE = "maintenance"
    BAD = "bad"
    REPLACED = "replaced"
    CALIBRATION = "calibration"
    FALSE_ALARM = "false_alarm"


@dataclass(frozen=True, slots=True)
class Calibration:
    """corrected = gain * reading + offset, in the sensor's unit. The offset changes linearly to `end_offset`."""

    gain: float
    offset: float
    end_offset: float


@dataclass(frozen=True, slots=True)
class Annotation:
    path: Path
    line: int
    kind: Kind
    farm: str
    sensors: tuple[Sensor, ...]
    span: Span  # empty for a replacement at a known instant
    note: str = ""
    check: str | None = None  # of a false alarm; None selects every fault check
    covers_whole_findings: bool = False  # a false alarm with no end applies to each finding that overlaps `span`
    calibration: Calibration | None = None

    @property
    def reason(self) -> str:
        """The `reason` of the readings that it applies to."""
        return f"{REASON_PREFIX}{self.kind}" + (f" ({self.note})" if self.note else "")

    @property
    def excludes_readings(self) -> bool:
        return self.kind is not Kind.FALSE_ALARM and self.calibration is None

    @property
    def reset_times_ms(self) -> list[int]:
        """When the detectors discard the sensors' history. A calibration puts a step at each end of its span."""
        if self.calibration:
            return [time_ms for time_ms in self.span if time_ms not in ALL_TIME]
        return [self.span.end_ms] if self.kind in (Kind.REPLACED, Kind.CALIBRATION) else []

    def contains_time(self, time: pl.Expr) -> pl.Expr:
        return time.to_physical().is_between(*self.span, closed="left")

    def calibrate_values(self, value: pl.Expr, time: pl.Expr) -> pl.Expr:
        """Return `value`, which is in the sensor's unit, with the calibration applied whatever the time."""
        if self.calibration is None:
            return value
        gain, offset, end_offset = self.calibration.gain, self.calibration.offset, self.calibration.end_offset
        fraction = (time.to_physical() - self.span.start_ms) / (self.span.end_ms - self.span.start_ms)
        return (gain * value + offset + (end_offset - offset) * fraction).round(9)
