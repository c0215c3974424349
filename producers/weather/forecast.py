"""Fetch Open-Meteo's air temperature forecast for one location."""

import json

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import to_datetime
from ...pipeline.notices import ForecastPoint
from .client import WeatherSettings

FORECAST_HOURS = 72  # the horizon of the frost warnings


def fetch_forecast(latitude: float, longitude: float, settings: WeatherSettings) -> tuple[ForecastPoint, ...]:
    """Return hourly points, omitting those whose temperature is null."""
    service = settings.create_open_meteo_service("api", settings.open_meteo_url)
    location = {"latitude": f"{latitude:.3f}", "longitude": f"{longitude:.3f}"}
    fields = {"hourly": "temperature_2m", "forecast_hours": FORECAST_HOURS, "temperature_unit": "celsius"}
    body = service.get("/v1/forecast", {**location, **fields, "timeformat": "unixtime"})
    try:
        hourly = json.loads(body)["hourly"]
        pairs = (pair for pair in zip(hourly["time"], hourly["temperature_2m"], strict=True) if pair[1] is not None)
        points = tuple(ForecastPoint(time=to_datetime(time_s), air_temperature_c=air_c) for time_s, air_c in pairs)
    except ValueError, KeyError, TypeError, OverflowError, RecursionError:
        raise HeadlandError(f"{service} sent a forecast that cannot be parsed") from None
    if not points:
        raise HeadlandError(f"{service} sent a forecast with no temperatures")
    return points
