"""Scenario settings of a farm."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ....pipeline.errors import HeadlandError, format_unknown_name
from ....pipeline.formulas import Number
from ....pipeline.model.names import Name
from ....pipeline.model.times import load_timezone
from ....pipeline.strict import Strict
from ..radio.settings import RadioSettings
from .soil import TEXTURES

StationQuantity = Literal[
    "air_temperature",
    "relative_humidity",
    "dew_point",
    "wind_speed",
    "solar_radiation",
    "rain",
    "wind_direction",
    "air_pressure",
    "battery_voltage",
]
ShortName = Annotated[Name, Field(max_length=100)]  # leaves space for a sensor suffix or a farm number
ProbeDepth = Annotated[float, Field(gt=0, le=1)]

DEFAULT_STATION = ("air_temperature", "relative_humidity", "wind_speed", "solar_radiation", "rain")
# The defaults of `layout: reference`, which use every model of the farm.
REFERENCE_FARM: dict[str, Any] = {
    "station": ("air_temperature", "relative_humidity", "dew_point", "wind_speed", "solar_radiation", "rain"),
    "beds": (
        {"name": "bed1"},
        {"name": "bed2", "soil": "silt_loam", "mulch_mm": 50},
        {"name": "bed3", "irrigation_mm": 20},
        {"name": "bed4", "soil": "sand", "irrigation_mm": 12, "root_depth_m": 0.5},
        {"name": "bed5", "soil": "clay_loam", "irrigation_mm": 20, "irrigation_logged": False},
        {"name": "bed6", "soil": "silt_loam", "subsoil": "clay_loam", "subsoil_from_m": 0.35},
        {"name": "paddock", "compacted": True, "probe_depths_m": (0.1,), "root_compensation": 0.3},
        {"name": "plot", "soil": "silt_loam", "crop_coefficient": 1.0, "probe_depths_m": (0.05, 0.1, 0.2, 0.4, 0.6)},
    ),
    "trough": {},
    "well": True,
    "tunnel": {},
    "forecast": {},
    "radio": {"loss": 0.1, "lost_acks": 0.05, "duplicates": 0.02, "delay": "5s"},
}


class Climate(Strict):
    mean_c: Annotated[float, Field(ge=-10, le=30)] = 11.5
    seasonal_swing_c: Annotated[float, Field(ge=0, le=20)] = 12.0
    """The amplitude of the annual cycle: the midsummer mean minus the annual mean."""
    daily_range_c: Annotated[float, Field(ge=2, le=20)] = 12.0
    variability_c: Annotated[float, Field(ge=0, le=7)] = 4.0
    """The standard deviation of the daily mean temperature."""
    rain_mm_per_year: Annotated[float, Field(ge=0, le=4000)] = 850.0
    wind_m_s: Annotated[float, Field(ge=0, le=10)] = 3.0


class Bed(Strict):
    name: ShortName
    soil: str = "loam"
    # The probes are lettered a to z.
    probe_depths_m: Annotated[tuple[ProbeDepth, ...], Field(min_length=1, max_length=26)] = (0.1, 0.1, 0.3)
    irrigation_mm: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The dose applied at dawn when the bed is dry."""
    irrigation_logged: bool = True
    tension: bool = False
    """Whether a tension sensor lies beside the first probe."""
    mulch_mm: Annotated[float, Field(ge=0, le=300)] = 0.0
    compacted: bool = False
    """Whether the soil has no cracks, so that rain infiltrates by the Green-Ampt model and may run off."""
    subsoil: str | None = None
    """A second soil type below the first. A bed with a subsoil is always compacted."""
    subsoil_from_m: Annotated[float, Field(ge=0.05, le=0.8)] = 0.25
    crop_coefficient: Annotated[float, Field(gt=0, le=1.5)] | None = None
    """Crop water use as a fraction of reference ET. If omitted, about 0.8, depending on the seed."""
    root_depth_m: Annotated[float, Field(ge=0.05, le=1)] = 1.0
    root_compensation: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    """The fraction of root uptake that moist layers can compensate for when others are dry."""

    @field_validator("soil", "subsoil")
    @classmethod
    def _validate_soil(cls, soil: str | None) -> str | None:
        if soil is not None and soil not in TEXTURES:
            raise ValueError(format_unknown_name("soil", soil, TEXTURES))
        return soil


class Trough(Strict):
    head: Annotated[int, Field(ge=1, le=60)] = 20
    """The number of cattle."""


class Tunnel(Strict):
    film: Literal["plain", "infrared"] = "plain"


class ForecastSettings(Strict):
    """Errors are standard deviations of the hourly air temperature."""

    error_c: Annotated[float, Field(ge=0, le=5)] = 1.2
    """The error at zero lead time."""
    error_growth_c_per_day: Annotated[float, Field(ge=0, le=2)] = 0.4
    bias_c: Annotated[float, Field(ge=-10, le=10)] = 0.0
    """The forecast's mean error. Positive for a farm in a frost hollow."""
    members: Annotated[int, Field(ge=1, le=100)] = 1
    every_h: Annotated[int, Field(ge=1, le=24)] = 24
    reach_h: Annotated[int, Field(ge=12, le=240)] = 60
    rain_wrong: Annotated[float, Field(ge=0, le=1)] = 0.25
    """The probability that the same-day rain forecast is wrong."""

    def compute_error_std_c(self, lead_h: Number) -> Number:
        return self.error_c + self.error_growth_c_per_day * lead_h / 24


class FarmSettings(Strict):
    """The defaults give 24 sensors."""

    name: ShortName = "alder-brook"
    layout: Literal["small", "reference"] = "small"
    """Selects the defaults of the other settings."""
    count: Annotated[int, Field(ge=1, le=100_000)] = 1
    """The number of farms. More than 1 gives a fleet with randomized variation."""
    latitude: Annotated[float, Field(ge=-60, le=60)] = 41.0
    longitude: Annotated[float, Field(ge=-180, le=180)] = -90.0
    timezone: str | None = None
    climate: Climate = Climate()
    weather: Path | None = None
    """A weather file to replay instead of generating weather from `climate`."""
    station: tuple[StationQuantity, ...] = DEFAULT_STATION
    rain_cumulative: bool = False
    """Whether the gauge reports a running total."""
    beds: Annotated[tuple[Bed, ...], Field(max_length=90)] = (
        Bed(name="bed1"),
        Bed(name="bed2", soil="silt_loam"),
        Bed(name="bed3", irrigation_mm=20),
    )
    trough: Trough | None = None
    well: bool = False
    tunnel: Tunnel | None = None
    radio: RadioSettings | None = None
    forecast: ForecastSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_layout(cls, data: Any) -> Any:
        return REFERENCE_FARM | data if isinstance(data, dict) and data.get("layout") == "reference" else data

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str | None) -> str | None:
        try:
            return name and load_timezone(name).key
        except HeadlandError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _validate_sensors(self) -> Self:
        if len({bed.name for bed in self.beds}) < len(self.beds):
            raise ValueError(f"bed names must be unique, got {[bed.name for bed in self.beds]}")
        facilities = {name for name in ("trough", "well", "tunnel") if getattr(self, name)}
        if collisions := {bed.name for bed in self.beds} & facilities:
            raise ValueError(f"bed name {collisions.pop()!r} conflicts with the farm's facility of that name")
        if len(set(self.station)) < len(self.station):
            raise ValueError(f"station quantities must be unique, got {list(self.station)}")
        if not self.beds and not self.station:
            raise ValueError("`station` and `beds` cannot both be empty")
        return self

    def list_farm_names(self) -> list[str]:
        return [self.name] if self.count == 1 else [f"{self.name}-{number:04}" for number in range(1, self.count + 1)]
