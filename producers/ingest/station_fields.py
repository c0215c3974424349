"""The fields of the Weather Underground and Ecowitt upload protocols that are measurements of a known quantity."""

from typing import NamedTuple

from ...pipeline.model.quantities import Quantity


class StationSensor(NamedTuple):
    name: str  # after the station's name and a dot
    quantity: Quantity
    unit: str  # of the field
    keys: tuple[str, ...]  # the first that an upload has is used
    feature: str | None = None  # after the station's name and a dot; None for the station itself
    resolution: float | None = None  # in the standard unit


def _build_channels(
    quantity: Quantity, unit: str, feature: str, keys: dict[int, str], resolution: float | None = None
) -> list[StationSensor]:
    """A numbered channel may be anywhere on the farm, so it is a feature of its own."""
    names = {channel: f"{feature}{channel}" for channel in keys}
    return [
        StationSensor(f"{names[channel]}.{quantity.label}", quantity, unit, (key,), names[channel], resolution)
        for channel, key in keys.items()
    ]


def _build_keys(template: str, count: int, first_suffix: str = "1") -> dict[int, str]:
    return {channel: template.format(first_suffix if channel == 1 else channel) for channel in range(1, count + 1)}


_SHARED = [
    StationSensor("air_temperature", Quantity.AIR_TEMPERATURE, "degF", ("tempf",)),
    StationSensor("relative_humidity", Quantity.RELATIVE_HUMIDITY, "%", ("humidity",)),
    StationSensor("dew_point", Quantity.DEW_POINT, "degF", ("dewptf",)),
    StationSensor("wind_speed", Quantity.WIND_SPEED, "mph", ("windspeedmph",)),
    StationSensor("wind_direction", Quantity.WIND_DIRECTION, "deg", ("winddir",)),
    StationSensor("solar_radiation", Quantity.SOLAR_RADIATION, "W/m2", ("solarradiation",)),
    *_build_channels(Quantity.AIR_TEMPERATURE, "degF", "channel", _build_keys("temp{}f", 8)),
    *_build_channels(Quantity.RELATIVE_HUMIDITY, "%", "channel", _build_keys("humidity{}", 8)),
]
# `rainin` is the last hour's rain. Successive uploads overlap in it, so it is neither an amount nor a running total.
WUNDERGROUND_SENSORS = [
    *_SHARED,
    StationSensor("air_pressure", Quantity.AIR_PRESSURE, "inHg", ("baromin",)),
    StationSensor("rain", Quantity.RAIN, "in", ("dailyrainin",)),
    *_build_channels(Quantity.SOIL_TEMPERATURE, "degF", "soil", _build_keys("soiltemp{}f", 8, "")),
    *_build_channels(Quantity.SOIL_MOISTURE, "%", "soil", _build_keys("soilmoisture{}", 8, ""), 0.01),
    *_build_channels(Quantity.LEAF_WETNESS, "%", "leaf", _build_keys("leafwetness{}", 2, "")),
]
# The rain total that is reset least often comes first, since a reset loses the rain since the previous upload.
ECOWITT_SENSORS = [
    *_SHARED,
    StationSensor("air_pressure", Quantity.AIR_PRESSURE, "inHg", ("baromabsin", "baromrelin")),
    StationSensor("rain", Quantity.RAIN, "in", ("totalrainin", "yearlyrainin", "monthlyrainin", "dailyrainin")),
    StationSensor("rain_piezo", Quantity.RAIN, "in", ("yrain_piezo", "mrain_piezo", "drain_piezo")),
    *_build_channels(Quantity.SOIL_MOISTURE, "%", "soil", _build_keys("soilmoisture{}", 16), 0.01),
    *_build_channels(Quantity.SOIL_TEMPERATURE, "degF", "probe", _build_keys("tf_ch{}", 8)),
    *_build_channels(Quantity.LEAF_WETNESS, "%", "leaf", _build_keys("leafwetness_ch{}", 8)),
    # The other battery fields are flags or levels from 0 to 5.
    StationSensor("battery_voltage", Quantity.BATTERY_VOLTAGE, "V", ("wh90batt", "wh80batt", "wh68batt")),
    *_build_channels(Quantity.BATTERY_VOLTAGE, "V", "soil", _build_keys("soilbatt{}", 16), 0.1),
    *_build_channels(Quantity.BATTERY_VOLTAGE, "V", "probe", _build_keys("tf_batt{}", 8)),
    *_build_channels(Quantity.BATTERY_VOLTAGE, "V", "leaf", _build_keys("leaf_batt{}", 8)),
]
