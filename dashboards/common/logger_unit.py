"""Converts results from standard units to the unit of the grower's logger, for display."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ...pipeline.catalog import Sensor
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FROST_CHECKS
from ...pipeline.model.units import Conversion, get_conversion

# 5 °C is 41 °F as an absolute value and 9 °F as a difference, so the conversion depends on the check.
_ABSOLUTE_CHECKS = {"range", "spike", "stuck", *FROST_CHECKS}
_DIFFERENCE_CHECKS = {"noise", "bias", "drift"}
_NUMBER = r"-?\d+(?:\.\d+)?"


@dataclass(frozen=True)
class LoggerUnit:
    label: str
    standard_label: str
    to_standard: Conversion

    @classmethod
    def from_sensor(cls, sensor: Sensor | None) -> Self:
        return cls.from_unit(sensor.quantity, sensor.unit) if sensor else cls("", "", Conversion())

    @classmethod
    def from_unit(cls, quantity: Quantity, unit: str) -> Self:
        to_standard, standard_unit = get_conversion(quantity, unit), quantity.unit or unit
        unit = standard_unit if to_standard == Conversion() else unit
        return cls(unit.replace("deg", "°"), standard_unit.replace("deg", "°"), to_standard)

    @property
    def is_standard(self) -> bool:
        return self.to_standard == Conversion()

    def convert[Values: (float, pl.Series, np.ndarray)](self, standard_values: Values) -> Values:
        return standard_values / self.to_standard.scale + self.to_standard.zero

    def convert_trace(self, trace: np.ndarray) -> np.ndarray:
        converted = trace.copy()
        converted["value"] = self.convert(trace["value"])
        return converted

    def annotate_amounts(self, message: str, check: str) -> str:
        """Repeat each amount in `message` in this unit: `read 0.9 m3/m3` becomes `read 0.9 m3/m3 (90 %)`."""
        is_ambiguous = self.to_standard.zero and check not in _ABSOLUTE_CHECKS | _DIFFERENCE_CHECKS
        if self.is_standard or is_ambiguous:
            return message
        zero = self.to_standard.zero if check in _ABSOLUTE_CHECKS else 0

        def append_conversion(amount: re.Match[str]) -> str:
            values = (float(number) / self.to_standard.scale + zero for number in amount.groups() if number)
            numbers = (format(value, ".0f" if abs(value) >= 100 else "z.3g") for value in values)
            return f"{amount[0]} ({' to '.join(numbers)} {self.label})"

        pattern = rf"(?<![\w.+-])(?:({_NUMBER}) to )?({_NUMBER}) {re.escape(self.standard_label)}(?![\w/])"
        return re.sub(pattern, append_conversion, message)
