"""Sensor fault injection and quantization, for any series of readings, simulated or recorded."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ...pipeline.catalog import Sensor
from ...pipeline.formulas import Number
from ...pipeline.kernels import formula
from ...pipeline.model.quantities import QUANTITY_SPECS, Quantity
from ...pipeline.model.times import DAY_S, HOUR_S, to_datetime
from ...pipeline.model.truth import TrueFault
from ...pipeline.model.units import get_conversion
from .prng import derive_keys, sample_normal, sample_uniform

FaultKind = Literal["drift", "bias", "noise", "stuck", "spike", "rail", "dead"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
SIZED_KINDS = ("drift", "bias", "noise", "spike", "gain", "unsigned", "saturates", "phantom", "sun_heated", "moved")
UNSIZED_KINDS = ("stuck", "dead", "pulled", "swapped", "indoors", "stale", "no_flow")
# The faults of a weather station, which a farm has and a plant does not. `Injection` applies the first group.
SignalKind = Literal["gain", "floor", "unsigned", "saturates", "indoors", "phantom", "stale"]
SIGNAL_KINDS: tuple[SignalKind, ...] = get_args(SignalKind)
StationKind = SignalKind | Literal["sun_heated", "no_flow"]
STATION_KINDS = (*SIGNAL_KINDS, "sun_heated", "no_flow")
KIND_QUANTITIES = {  # of the kinds that suit only one
    "saturates": Quantity.RELATIVE_HUMIDITY,
    "indoors": Quantity.AIR_TEMPERATURE,
    "sun_heated": Quantity.AIR_TEMPERATURE,
    "phantom": Quantity.RAIN,
    "no_flow": Quantity.IRRIGATION,
}
INDOOR_C, INDOOR_DAMPING = 20.0, 0.1
PHANTOM_HOUR_FRACTION = 0.25  # of the hours, which have a false tip
SitingKind = Literal["moved", "pulled", "swapped"]  # apply only to a simulated soil probe
SITING_KINDS: tuple[SitingKind, ...] = get_args(SitingKind)
FloatKind = Literal["float_shut", "float_open"]  # apply to a simulated trough; its sensor stays accurate
FLOAT_KINDS: tuple[FloatKind, ...] = get_args(FloatKind)


@formula
def round_to_resolution(value: Number, resolution: Number) -> Number:
    """Return the nearest multiple of `resolution` with the shortest repr: 0.086, not 0.08600000000000001; no -0.0."""
    return np.rint(np.rint(value / resolution) * resolution * 1e9) / 1e9 + 0.0


@dataclass(frozen=True)
class Fault:
    """A fault over the half-open interval from `start_s` to `end_s`. A spike affects only the first reading in it."""

    farm: str
    sensor: Sensor
    kind: FaultKind | StationKind | SitingKind | FloatKind
    start_s: float
    end_s: float = math.inf
    # In the standard unit: drift per day, bias, spike height, noise standard deviation, or rail value (by default
    # above the physical range). For a moved probe, the depth increase in metres.
    # docs/reference/simulator.md gives it for each kind.
    size: float | None = None
    partner: str | None = None  # the other sensor of a swap

    @property
    def effective_size(self) -> float:
        if self.size is not None:
            return self.size
        spec = QUANTITY_SPECS[self.sensor.quantity]
        return round(spec.maximum + 0.2 * (spec.maximum - spec.minimum), 2)

    def as_truth(self) -> TrueFault:
        unit = self.sensor.quantity.unit.replace("deg", "°")
        size, is_positive = f"{abs(self.effective_size):g} {unit}", self.effective_size > 0
        description = {
            "drift": f"drifts {'up' if is_positive else 'down'} {size} a day",
            "bias": f"reads {size} {'high' if is_positive else 'low'}",
            "noise": f"noise of σ {size}",
            "stuck": "sticks at one value",
            "spike": f"spikes {'up' if is_positive else 'down'} {size}",
            "rail": f"rails at {self.effective_size:g} {unit}",
            "dead": "stops reporting",
            "gain": f"reads {self.effective_size:g} times the true value",
            "floor": f"never reads below {self.effective_size:g} {unit}",
            "unsigned": f"wraps negative values at {size}",
            "saturates": f"reads {size} high, up to saturation",
            "indoors": "is brought indoors",
            "phantom": f"counts {size} a day that never fell",
            "stale": "repeats its station's last packet",
            "sun_heated": f"reads {size} high in full sun",
            "no_flow": "logs water that never arrives",
            "moved": f"is moved {100 * abs(self.effective_size):g} cm {'down' if is_positive else 'up'}",
            "float_shut": "has its float stuck shut",
            "float_open": "has its float stuck open",
            "pulled": "is pulled out",
            "swapped": f"is swapped with {self.partner}",
        }[self.kind]
        end_s = self.start_s if self.kind == "spike" else self.end_s
        end = to_datetime(end_s) if math.isfinite(end_s) else None
        return TrueFault(self.farm, self.sensor.name, self.kind, to_datetime(self.start_s), end, description)


class Injection:
    """Applies one fault to one series, which may arrive in several batches."""

    def __init__(self, fault: Fault, seed: int) -> None:
        self.fault = fault
        self._key = derive_keys(seed, [f"{fault.farm}/{fault.sensor.name}/{fault.kind}/{fault.start_s}"])
        self._first_value: float | None = None
        self._last_hour, self._phantom_total = -1, 0.0

    def apply(self, times_s: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Modify `values` (in the sensor's unit, NaN if missing) in place, and return the affected row indices."""
        fault, sensor = self.fault, self.fault.sensor
        rows = np.arange(*np.searchsorted(times_s, (fault.start_s, fault.end_s)))
        rows = rows[~np.isnan(values[rows])]
        if fault.kind == "spike":
            rows = rows[: 1 if self._first_value is None else 0]
        if len(rows):
            if self._first_value is None:
                self._first_value = float(values[rows[0]])
            faulty = self._compute_faulty_values(times_s[rows], values[rows])
            if fault.kind in ("floor", "unsigned"):  # these leave most readings true
                is_changed = faulty != values[rows]
                rows, faulty = rows[is_changed], faulty[is_changed]
            if sensor.quantity is Quantity.WIND_DIRECTION and fault.kind != "rail":
                faulty %= 360 / get_conversion(sensor.quantity, sensor.unit).scale
            is_rounded = sensor.resolution and fault.kind not in ("stuck", "stale")
            values[rows] = round_to_resolution(faulty, sensor.resolution) if is_rounded else faulty
        return rows

    def _compute_faulty_values(self, times_s: np.ndarray, values: np.ndarray) -> np.ndarray:
        fault = self.fault
        scale, offset = get_conversion(fault.sensor.quantity, fault.sensor.unit)
        size = fault.effective_size / scale
        match fault.kind:
            case "drift":
                return values + size * (times_s - fault.start_s) / DAY_S
            case "bias" | "spike":
                return values + size
            case "noise":
                return values + size * sample_normal(self._key, np.rint(times_s * 1000).astype(np.int64))
            case "stale" if fault.sensor.quantity.is_amount and not fault.sensor.cumulative:
                return np.zeros_like(values)
            case "stuck" | "stale":
                return np.full_like(values, self._first_value)
            case "gain":
                return offset + (values - offset) * fault.effective_size
            case "floor":
                return np.maximum(values, size + offset)
            case "unsigned":
                return np.where(values < 0, values + size, values)
            case "saturates":
                return np.minimum(values + size, 100 / scale)
            case "indoors":
                return INDOOR_C / scale + offset + INDOOR_DAMPING * (values - (self._first_value or 0.0))
            case "phantom":
                return values + self._count_phantom_rain(times_s, size)
            case "rail":
                return np.full_like(values, size + offset)
            case _:  # dead
                return np.full_like(values, np.nan)

    def _count_phantom_rain(self, times_s: np.ndarray, per_day: float) -> np.ndarray:
        """Return false tips at the first reading of random hours, or their running total for a cumulative gauge."""
        hours = (times_s // HOUR_S).astype(np.int64)
        is_tip = (np.diff(hours, prepend=self._last_hour) > 0) & (
            sample_uniform(self._key, hours) < PHANTOM_HOUR_FRACTION
        )
        amounts = is_tip * per_day / (24 * PHANTOM_HOUR_FRACTION)
        totals = self._phantom_total + amounts.cumsum()
        self._last_hour, self._phantom_total = hours[-1], totals[-1]
        return totals if self.fault.sensor.cumulative else amounts
