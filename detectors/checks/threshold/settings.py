"""A user's limits as rules give them, and their conversion to one sensor's tuning."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self, get_args, override

from pydantic import PlainValidator, model_validator

from ....pipeline.model.quantities import QUANTITY_SPECS
from ....pipeline.model.records import Severity
from ....pipeline.model.units import Conversion, get_conversion
from ....pipeline.strict import Seconds
from ... import HeadlandError, Quantity, Sensor, Settings

SIGNS = {"above": 1.0, "below": -1.0}
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # ascending
DEFAULT_HYSTERESIS_STEPS = 5  # of the quantity's typical resolution
DEFAULT_HYSTERESIS_FRACTION = 0.02  # of the limit, for the quantity `other`

_AMOUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) *([^\d,.].{0,31})?")


class Amount(NamedTuple):
    value: float
    unit: str  # empty if the rule gives none

    @override
    def __str__(self) -> str:
        return f"{self.value:g} {self.unit}".strip()


def _parse_amount(text: Any) -> Amount:
    match = _AMOUNT.fullmatch(str(text).strip().replace("\N{MINUS SIGN}", "-"))
    if not match or not math.isfinite(float(match[1])):
        raise ValueError(f"cannot read {text!r} as a number with an optional unit; write it like 35 degC or 0.3 m")
    return Amount(float(match[1]), match[2] or "")


class ThresholdSettings(Settings):
    """One rule. Its duration, hysteresis and severity apply to its own limits only."""

    above: Annotated[Amount, PlainValidator(_parse_amount)] | None = None
    below: Annotated[Amount, PlainValidator(_parse_amount)] | None = None
    duration: Seconds = 0.0
    hysteresis: Annotated[Amount, PlainValidator(_parse_amount)] | None = None
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _validate_rule(self) -> Self:
        if self.model_fields_set and not self.list_limits():
            raise ValueError("`above` or `below` is required: a rule's other settings apply only to its own limits")
        if self.hysteresis and self.hysteresis.value < 0:
            raise ValueError(f"hysteresis: {self.hysteresis} is negative")
        return self

    @property
    def rules(self) -> list[ThresholdSettings]:
        """As in `SensorRules`. The default settings are no rule."""
        return [self] if self.list_limits() else []

    def list_limits(self) -> list[tuple[str, Amount]]:
        return [(side, amount) for side in SIGNS if (amount := getattr(self, side)) is not None]

    @classmethod
    @override
    def merge_rules(cls, rules: Sequence[Mapping[str, Any]]) -> Any:
        return SensorRules.model_construct(rules=[cls(**rule) for rule in rules if rule])


class SensorRules(Settings):
    """The rules that cover one sensor, in order."""

    rules: list[ThresholdSettings] = []


class Limit(NamedTuple):
    """In the standard unit. Both levels are multiplied by the sign of their side, so that beyond is always greater."""

    level: float = math.nan
    clear_level: float = math.nan
    duration_s: float = 0.0


def resolve_conversion(sensor: Sensor, unit: str) -> Conversion:
    """Return the conversion from a rule's `unit`, which is the standard unit if empty."""
    if unit and sensor.quantity is Quantity.OTHER and unit != sensor.unit:
        raise HeadlandError(f"the unit {unit!r} cannot be converted to the catalog's {sensor.unit!r}; use that or none")
    return get_conversion(sensor.quantity, unit) if unit else Conversion()


def require_unambiguous_unit(sensor: Sensor, side: str, amount: Amount) -> None:
    """Raise if `amount` has no unit, and may not be meant in the standard unit."""
    spec = QUANTITY_SPECS[sensor.quantity]
    if amount.unit:
        return
    if get_conversion(sensor.quantity, sensor.unit) != Conversion():
        choices = f"`{amount} {sensor.unit}` or `{amount} {spec.unit}`"
        raise HeadlandError(f"`{side}: {amount}` needs a unit, since the sensor reports {sensor.unit}; write {choices}")
    if not min(spec.minimum, 0) <= amount.value <= spec.maximum:
        valid_range = f"{spec.minimum:g} to {spec.maximum:g} {spec.unit}"
        raise HeadlandError(f"`{side}: {amount}` needs a unit, since it is outside the range of {valid_range}")


def build_limits(sensor: Sensor, rules: Sequence[ThresholdSettings]) -> list[list[Limit]]:
    """Return the limits by side and severity. A later rule replaces the limit of the same side and severity."""
    latest = {(side, rule.severity): (rule, amount) for rule in rules for side, amount in rule.list_limits()}
    levels = {key: SIGNS[key[0]] * convert_amount(sensor, amount) for key, (_, amount) in latest.items()}
    labels = {key: f"`{key[0]}: {amount}` ({key[1]})" for key, (_, amount) in latest.items()}
    limits = {}
    for side, opposite_side in (("above", "below"), ("below", "above")):
        keys = [(side, severity) for severity in SEVERITIES if (side, severity) in latest]
        for milder, graver in pairwise(keys):
            if levels[graver] < levels[milder]:
                raise HeadlandError(f"{labels[graver]} would be reached before the less severe {labels[milder]}")
        opposite = min((key for key in latest if key[0] == opposite_side), key=levels.__getitem__, default=None)
        for key in keys:
            spec, (rule, amount) = QUANTITY_SPECS[sensor.quantity], latest[key]
            if opposite and levels[key] + levels[opposite] <= 0:
                raise HeadlandError(f"{labels[key]} and {labels[opposite]} leave no value within both limits")
            far_level = -levels[opposite] if opposite else spec.minimum if side == "above" else -spec.maximum
            margin = max(levels[key] - far_level, 0.0)
            if rule.hysteresis is None:
                hysteresis = min(_get_default_hysteresis(sensor, levels[key]), margin / 2)
            else:  # a difference, in the limit's unit unless it has its own
                scale = resolve_conversion(sensor, rule.hysteresis.unit or amount.unit).scale
                if (hysteresis := rule.hysteresis.value * scale) > margin:
                    bound = labels[opposite] if opposite else f"the range of {sensor.quantity.label}"
                    raise HeadlandError(f"with `hysteresis: {rule.hysteresis}`, {labels[key]} clears beyond {bound}")
            limits[key] = Limit(levels[key], round(levels[key] - hysteresis, 9), rule.duration)
    return [[limits.get((side, severity), Limit()) for severity in SEVERITIES] for side in SIGNS]


def convert_amount(sensor: Sensor, amount: Amount) -> float:
    """Round as the engine rounds a converted reading, so that a reading equal to the limit is not beyond it."""
    scale, zero = resolve_conversion(sensor, amount.unit)
    return round((amount.value - zero) * scale, 9)


def _get_default_hysteresis(sensor: Sensor, level: float) -> float:
    if sensor.quantity is Quantity.OTHER:
        return 0.0 if sensor.states else DEFAULT_HYSTERESIS_FRACTION * abs(level)
    return DEFAULT_HYSTERESIS_STEPS * QUANTITY_SPECS[sensor.quantity].resolution
