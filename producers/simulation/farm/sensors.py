"""Fault-free sensors: their locations and their measurement error models."""

from collections import Counter
from collections.abc import Iterator
from string import ascii_lowercase
from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.catalog import Sensor
from ....pipeline.kernels import kernel
from ....pipeline.model.quantities import BY_LABEL, QUANTITY_SPECS, Quantity
from ....pipeline.structs import UInt64, to_dtype
from ..faults import round_to_resolution
from ..prng import sample_normal, split_keys
from .beds import count_columns
from .settings import FarmSettings
from .soil import TEXTURES, Texture, compute_tension_kpa, find_layer
from .station import BATTERY_SENSOR, PRESSURE_SENSOR, VANE_SENSOR
from .world import TROUGH_SENSOR, TUNNEL_SENSOR, WELL_SENSOR, Conditions

CALIBRATED_AT_C = 20.0


class SensorModel(NamedTuple):
    """An error model in the quantity's standard unit. Each sensor's offset and gain are sampled from it."""

    offset_std: float = 0.0
    gain_std: float = 0.0
    noise: float = 0.0
    temperature_coefficient: float = 0.0
    start_threshold: float = -np.inf  # the reading is 0 at or below this true value
    minimum: float = -np.inf
    maximum: float = np.inf
    is_counter: bool = False  # like a tipping bucket, it carries the remainder over to the next reading


SENSOR_MODELS = {
    Quantity.SOIL_MOISTURE: SensorModel(0.01, 0.04, noise=0.00012, temperature_coefficient=0.0003, minimum=0.005),
    Quantity.SOIL_TEMPERATURE: SensorModel(0.2, noise=0.02),
    Quantity.AIR_TEMPERATURE: SensorModel(0.15, noise=0.04),
    Quantity.DEW_POINT: SensorModel(0.3, noise=0.08),
    Quantity.RELATIVE_HUMIDITY: SensorModel(1.2, noise=0.3, temperature_coefficient=-0.02, minimum=1, maximum=100),
    Quantity.WIND_SPEED: SensorModel(0, 0.03, noise=0.05, start_threshold=0.4, minimum=0),
    Quantity.SOLAR_RADIATION: SensorModel(0, 0.03, noise=1.0, start_threshold=0, minimum=0),
    Quantity.RAIN: SensorModel(0, 0.04, is_counter=True),
    Quantity.IRRIGATION: SensorModel(0, 0.02, is_counter=True),
    Quantity.WATER_LEVEL: SensorModel(0.004, 0.005, noise=0.0008),
    Quantity.AIR_PRESSURE: SensorModel(0.4, noise=0.03),
    Quantity.WIND_DIRECTION: SensorModel(),  # its turbulence is in the true value, which stays within 0 to 360
    Quantity.BATTERY_VOLTAGE: SensorModel(0.03, noise=0.01),
    Quantity.SOIL_TENSION: SensorModel(0, 0.1, noise=0.2, minimum=0, maximum=200),  # a granular matrix sensor
}
# Quantity -> the station sensor's name, and the `WEATHER` field that it measures unless it is a facility.
STATION = {
    Quantity.AIR_TEMPERATURE: ("station.air", "air_c"),
    Quantity.DEW_POINT: ("station.dew", "dew_point_c"),
    Quantity.RELATIVE_HUMIDITY: ("station.rh", "humidity_pct"),
    Quantity.WIND_SPEED: ("station.wind", "wind_m_s"),
    Quantity.SOLAR_RADIATION: ("station.solar", "solar_w_m2"),
    Quantity.RAIN: ("station.rain", "rain_mm"),
    Quantity.WIND_DIRECTION: (VANE_SENSOR, ""),
    Quantity.AIR_PRESSURE: (PRESSURE_SENSOR, ""),
    Quantity.BATTERY_VOLTAGE: (BATTERY_SENSOR, ""),
}


class SensorState(Protocol):
    key: UInt64
    is_counter: bool
    offset: float
    gain: float
    noise: float
    temperature_coefficient: float
    resolution: float
    start_threshold: float
    minimum: float
    maximum: float
    remainder: float


INSTRUMENT = to_dtype(SensorState)


class Mount(NamedTuple):
    """A sensor's location, which is the same on every farm of a fleet."""

    name: str
    quantity: Quantity
    feature: str
    depth_m: float | None = None
    source_index: int = 0  # the index of a probe's soil column, or of a water meter's bed
    regulated: bool = False
    cumulative: bool = False
    texture: Texture | None = None  # around a tension sensor

    def to_sensor(self, tick_s: float, latitude: float, longitude: float, timezone: str | None) -> Sensor:
        quantity, resolution = self.quantity, QUANTITY_SPECS[self.quantity].resolution
        fields = self.name, quantity, quantity.unit, self.feature, self.depth_m, resolution, tick_s, self.regulated
        return Sensor(*fields, latitude=latitude, longitude=longitude, timezone=timezone, cumulative=self.cumulative)

    def get_exposure(self, conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
        """Return the true value and the sensor's temperature, each indexed by [tick, farm]."""
        weather, soil, facilities = conditions
        if self.name in facilities:
            return facilities[self.name], weather["air_c"]
        if self.depth_m is not None:
            layer_index = np.s_[:, :, self.source_index, find_layer(self.depth_m)]
            if self.texture:
                return compute_tension_kpa(soil.moisture[layer_index], self.texture), soil.temperature_c[layer_index]
            sensed = soil.moisture if self.quantity is Quantity.SOIL_MOISTURE else soil.temperature_c
            return sensed[layer_index], soil.temperature_c[layer_index]
        if self.quantity is Quantity.IRRIGATION:
            return soil.irrigation_mm[:, :, self.source_index], weather["air_c"]
        return weather[STATION[self.quantity][1]], weather["air_c"]


def iter_mounts(settings: FarmSettings) -> Iterator[Mount]:
    for label in settings.station:
        yield Mount(
            STATION[BY_LABEL[label]][0],
            BY_LABEL[label],
            "station",
            cumulative=label == "rain" and settings.rain_cumulative,
        )
    first_column = 0
    for index, bed in enumerate(settings.beds):
        count_by_depth: Counter[float] = Counter()
        for letter, depth_m in zip(ascii_lowercase, bed.probe_depths_m, strict=False):
            location = bed.name, depth_m, first_column + count_by_depth[depth_m]
            yield Mount(f"{bed.name}.vwc.{letter}", Quantity.SOIL_MOISTURE, *location)
            yield Mount(f"{bed.name}.temp.{letter}", Quantity.SOIL_TEMPERATURE, *location)
            count_by_depth[depth_m] += 1
        if bed.tension:
            depth_m = bed.probe_depths_m[0]
            texture = TEXTURES[bed.subsoil if bed.subsoil and depth_m > bed.subsoil_from_m else bed.soil]
            yield Mount(f"{bed.name}.tension", Quantity.SOIL_TENSION, bed.name, depth_m, first_column, texture=texture)
        if bed.irrigation_mm and bed.irrigation_logged:
            yield Mount(f"{bed.name}.irrigation", Quantity.IRRIGATION, bed.name, source_index=index)
        first_column += count_columns(bed)
    if settings.trough:
        yield Mount(TROUGH_SENSOR, Quantity.WATER_LEVEL, "trough", regulated=True)
    if settings.well:
        yield Mount(WELL_SENSOR, Quantity.WATER_LEVEL, "well")
    if settings.tunnel:
        yield Mount(TUNNEL_SENSOR, Quantity.AIR_TEMPERATURE, "tunnel")


def make_instruments(mounts: list[Mount], farm_keys: np.ndarray) -> np.ndarray:
    """Return `INSTRUMENT` records indexed by [farm, mount], each with a random calibration."""
    instruments = np.zeros((len(farm_keys), len(mounts)), INSTRUMENT)
    for index, mount in enumerate(mounts):
        records, model = instruments[:, index], SENSOR_MODELS[mount.quantity]
        keys = split_keys(farm_keys, f"sensor {mount.name}")
        offset, gain, noise, coefficient = sample_normal(split_keys(keys, "calibration"), np.arange(4)[:, np.newaxis])
        records["key"], records["resolution"] = keys, QUANTITY_SPECS[mount.quantity].resolution
        records["offset"], records["gain"] = model.offset_std * offset, 1 + model.gain_std * gain
        records["noise"] = model.noise * np.exp(0.3 * noise)
        records["temperature_coefficient"] = model.temperature_coefficient * (1 + 0.5 * coefficient)
        for name in ("start_threshold", "minimum", "maximum", "is_counter"):
            records[name] = getattr(model, name)
    return instruments


@kernel
def fill_readings(
    instruments: np.ndarray, times_ms: np.ndarray, true_values: np.ndarray, sensor_c: np.ndarray, readings: np.ndarray
) -> None:
    """Apply each sensor's error model to `true_values`. The last three arrays are indexed by [tick, farm, mount]."""
    for tick in range(true_values.shape[0]):
        for farm in range(true_values.shape[1]):
            for mount in range(true_values.shape[2]):
                instrument: SensorState = instruments[farm, mount]
                true_value = true_values[tick, farm, mount]
                value = instrument.gain * true_value
                if instrument.is_counter:
                    instrument.remainder += value
                    value = np.floor(instrument.remainder / instrument.resolution) * instrument.resolution
                    instrument.remainder = max(instrument.remainder - value, 0.0)
                elif true_value <= instrument.start_threshold:
                    value = 0.0
                else:
                    value += instrument.offset + instrument.noise * sample_normal(instrument.key, times_ms[tick])
                    value += instrument.temperature_coefficient * (sensor_c[tick, farm, mount] - CALIBRATED_AT_C)
                    value = min(max(value, instrument.minimum), instrument.maximum)
                readings[tick, farm, mount] = round_to_resolution(value, instrument.resolution)
