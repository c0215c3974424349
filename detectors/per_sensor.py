"""The per-sensor interface: a class with one `update` method, and its adapter to the batch interface."""

import inspect
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, NamedTuple, get_type_hints

from ..pipeline.catalog import Sensor
from ..pipeline.errors import HeadlandError
from ..pipeline.kernels import kernel
from ..pipeline.model.quantities import Quantity
from ..pipeline.model.records import Quality, Severity
from ..pipeline.structs import to_dtype
from . import api
from .api import Alarm, Batch, Check, Detector, Figures, SensorInfo, Words, close_finding, is_open, open_finding
from .sensor_index import SensorIndex

_SETTING_FORMATS = {bool: "?", int: "i8", float: "f8", float | None: "f8"}


class SensorDetector:
    """A detector that sees one sensor at a time, and has one check of the same name.

    `update` and `get_figures` are compiled by numba. Their `self` has only the four instance attributes below.
    """

    name: ClassVar[str]
    quantities: ClassVar[Collection[Quantity]]
    message: ClassVar[str] = "has been faulty since {since}"  # may also use {value}
    severity: ClassVar[Severity] = "warning"
    taints: ClassVar[Quality | None] = Quality.SUSPECT
    order: ClassVar[int] = 70
    renamed_fields: ClassVar[Mapping[str, str]] = {}
    State: ClassVar[Any] = None  # a class of annotated fields; one named `since_s` is the finding's onset
    Settings: ClassVar[Any] = api.Settings

    state: Any
    settings: Any
    sensor: SensorInfo
    is_faulty: bool  # whether a finding is open, for hysteresis

    def update(self, time_s: float, value: float) -> bool:
        """Take the next reading that no earlier detector flagged, and return whether the sensor is faulty."""
        raise NotImplementedError

    def get_figures(self, value: float) -> Figures:
        """Return the `figures` for `describe`. It is called when a finding opens."""
        return value, 0.0, 0.0, 0.0

    def describe(self, alarm: Alarm) -> Words:
        value = alarm.figures[0]
        return Words(self.message.format(since=alarm.local(alarm.since_s), value=alarm.amount(value)), {"value": value})


class _SensorView(NamedTuple):
    """The `self` of a compiled method."""

    state: Any
    settings: Any
    sensor: SensorInfo
    is_faulty: bool


class _Adapter(Detector):
    wrapped: ClassVar[SensorDetector]  # on the class, since the contract forbids instance attributes

    def tune(self, sensor: Sensor, settings: api.Settings, farm_sensors: SensorIndex) -> tuple[Any, ...]:
        return tuple(math.nan if value is None else value for _, value in settings) or (0,)

    def describe(self, alarm: Alarm) -> Words:
        return self.wrapped.describe(alarm)


def to_batch_detector(detector: Detector | SensorDetector) -> Detector:
    """Return the adapter of a `SensorDetector`, and any other detector unchanged."""
    return _build_adapter(type(detector)) if isinstance(detector, SensorDetector) else detector


@cache
def _build_adapter(cls: type[SensorDetector]) -> Detector:
    _validate_class(cls)
    hints = get_type_hints(cls.Settings)  # without `Annotated`, which pydantic keeps inside a union
    formats = {name: _SETTING_FORMATS.get(hints[name]) for name in cls.Settings.model_fields}
    if name := next((name for name in formats if not formats[name]), None):
        raise HeadlandError(f"{cls.__name__}.Settings.{name} must be a bool, an int, a float or `float | None`")
    try:
        state = to_dtype(cls.State) if cls.State else Detector.state
    except TypeError as error:
        raise HeadlandError(f"{cls.__name__}.State: {error}") from None
    attributes = {
        "__module__": cls.__module__,
        "wrapped": cls(),
        "name": cls.name,
        "order": cls.order,
        "checks": (Check(cls.name, cls.severity, cls.taints),),
        "quantities": frozenset(cls.quantities),
        "grades": cls.taints is not None,
        "settings": cls.Settings,
        "tuning": api.record(**formats) if formats else Detector.tuning,
        "state": state,
        "renamed_fields": cls.renamed_fields,
        "scan": staticmethod(_build_scan(cls, "since_s" in (state.names or ()))),
    }
    return type(cls.__name__, (_Adapter,), attributes)()


def _validate_class(cls: type[SensorDetector]) -> None:
    for attribute in ("name", "quantities", "update"):
        if getattr(cls, attribute, None) in (None, SensorDetector.update):
            raise HeadlandError(f"{cls.__name__} has no `{attribute}`")
    with suppress(OSError):  # a class that was read from standard input has no source
        if "return" not in inspect.getsource(cls.update):
            raise HeadlandError(f"{cls.__name__}.update must return whether the sensor is faulty")
    if hasattr(cls, "output_columns"):
        raise HeadlandError(f"{cls.__name__}.output_columns needs the batch interface: subclass Detector")
    if not isinstance(cls.quantities, Collection):
        raise HeadlandError(f"{cls.__name__}.quantities must be a set, such as `{{Quantity.WIND_SPEED}}`")
    if not issubclass(cls.Settings, api.Settings):
        raise HeadlandError(f"{cls.__name__}.Settings must be a subclass of headland.detectors.Settings")
    for name in get_type_hints(cls.State) if cls.State else ():
        if getattr(cls.State, name, 0):
            raise HeadlandError(f"{cls.__name__}.State.{name} cannot have a default, since state starts as zeros")
    try:
        cls.message.format(since="", value="")
    except (LookupError, ValueError) as error:
        raise HeadlandError(f"{cls.__name__}.message may use only {{since}} and {{value}}: {error!r}") from None


def _build_scan(cls: type[SensorDetector], has_onset: bool) -> Any:
    update: Any = kernel(cls.update)
    get_figures: Any = kernel(cls.get_figures)

    def scan(batch: Batch) -> None:
        for message in batch.messages:
            for row in range(message.first_row, message.end_row):
                slot, value = batch.slots[row], batch.values[row]
                index = batch.watches[slot].place
                if index < 0 or batch.qualities[row] >= Quality.SUSPECT.value:
                    continue
                was_faulty = is_open(batch, slot, 0)
                view = _SensorView(batch.states[index], batch.tunings[index], batch.sensors[slot], was_faulty)
                is_faulty = update(view, message.time_s, value)
                if is_faulty is None or not is_faulty:  # numba raises on `not None`, from a path with no `return`
                    close_finding(batch, message, slot, 0)
                elif not was_faulty:
                    since_s = view.state.since_s if has_onset else 0.0  # numba prunes the dead branch before typing
                    open_finding(batch, message, slot, 0, since_s or message.time_s, get_figures(view, value))

    # The kernel cache is keyed by these, so each class gets an entry that its own source invalidates.
    scan.__module__, scan.__qualname__ = cls.__module__, f"{cls.__qualname__}.scan"
    return kernel(scan)
