"""Control messages, which change a farm's results and are ordered with its observations."""

import operator
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from .catalog import MAX_SENSORS_PER_FARM, Sensor
from .errors import format_unknown_name
from .model.names import Name
from .model.quantities import BY_LABEL
from .model.records import CONDITION_CHECKS, LIVE, WHOLE_FARM

FALSE_ALARM_KEY = "false_alarm_by"  # in the evidence of a finding that a `FalseAlarm` closed: the person


class Rule(BaseModel):
    """Adjusts or turns off one check, everywhere or on one farm, quantity or sensor. Later rules win.

    Any further key is a setting of that check.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    check: str
    farm: str | None = None
    quantity: str | None = None
    sensor: str | None = None
    enabled: bool | None = None

    @field_validator("quantity")
    @classmethod
    def _validate_quantity(cls, label: str | None) -> str | None:
        if label is not None and label not in BY_LABEL:
            raise ValueError(format_unknown_name("quantity", label, BY_LABEL))
        return label

    def covers(self, farm: str, sensor: Sensor) -> bool:
        return (
            self.farm in (None, farm)
            and self.quantity in (None, sensor.quantity.label)
            and self.sensor in (None, sensor.name)
        )


class _FarmNotice(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    run: Name = LIVE
    farm: Name


class FarmCatalog(_FarmNotice):
    """A farm's sensors and settings from here on. Sensors that it already had keep their state."""

    kind: Literal["catalog"] = "catalog"
    sensors: Annotated[tuple[Sensor, ...], Field(max_length=MAX_SENSORS_PER_FARM)]
    rules: tuple[Rule, ...] = ()
    keeps_rules: bool = False  # the farm's rules stay, and these come after them
    keeps_other_sensors: bool = False
    # A row is ignored if it would change a sensor's quantity, unit, calibration or `cumulative`.
    keeps_units: Annotated[bool, Field(exclude_if=operator.not_)] = False
    # A worker ignores each row whose sensor the farm already has, so that a station can repeat its own rows.
    keeps_existing_rows: Annotated[bool, Field(exclude_if=operator.not_)] = False

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        if len({sensor.name for sensor in self.sensors}) < len(self.sensors):
            raise ValueError(f"farm {self.farm!r} lists a sensor twice")
        return self


class SensorReplaced(_FarmNotice):
    """A sensor was swapped or recalibrated: its findings close and its state is reset."""

    kind: Literal["sensor_replaced"] = "sensor_replaced"
    sensor: Name
    time: AwareDatetime


class FalseAlarm(_FarmNotice):
    """An open finding is wrong: it closes, its check starts afresh on the sensor, and its readings become good."""

    kind: Literal["false_alarm"] = "false_alarm"
    sensor: Name
    check: Name
    opened: AwareDatetime  # identifies the finding, so that a repeated notice cannot close a later one
    person: Name


def can_be_false_alarm(sensor: str, check: str) -> bool:
    """Only a sensor's fault can. Closing a frost warning or a silence would claim that all is well."""
    return sensor != WHOLE_FARM and check not in (*CONDITION_CHECKS, "silent")


class ForecastPoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    time: AwareDatetime
    air_temperature_c: Annotated[float, Field(ge=-90, le=60)]


class Forecast(_FarmNotice):
    """The air temperature that a weather service expects at the farm."""

    kind: Literal["forecast"] = "forecast"
    issued: AwareDatetime
    points: Annotated[tuple[ForecastPoint, ...], Field(min_length=1)]


class Primed(_FarmNotice):
    """Copies the farm's detector state from another run, which replayed its history."""

    kind: Literal["primed"] = "primed"
    from_run: Name


class FarmDeletion(_FarmNotice):
    """Drops the farm's catalog, state and alerts. `headland delete` then deletes its series."""

    kind: Literal["deletion"] = "deletion"


Notice = FarmCatalog | SensorReplaced | FalseAlarm | Forecast | Primed | FarmDeletion
NOTICE: TypeAdapter[Notice] = TypeAdapter(Annotated[Notice, Field(discriminator="kind")])


class AppliedNotice(BaseModel):
    """A notice that was applied, and its position among its farm's readings. An export replays from these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    after: AwareDatetime | None = None  # the farm's newest reading by then, if it had any
    notice: Annotated[FarmCatalog | SensorReplaced | FalseAlarm | Forecast, Field(discriminator="kind")]


def encode_notice(notice: Notice | AppliedNotice) -> bytes:
    """Encode as JSON without the null fields, of which a large catalog has many."""
    return notice.model_dump_json(exclude_none=True).encode()
