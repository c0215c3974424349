"""Fetch a forecast for each live farm, and publish it to the workers."""

import time
from collections.abc import Mapping

from ...pipeline.catalog import get_farm_coordinates
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka.publisher import publish_stream
from ...pipeline.model.times import to_datetime
from ...pipeline.notices import Forecast
from ...producers.weather.client import ServiceUnavailableError, WeatherSettings
from ...producers.weather.forecast import fetch_forecast
from ..assess import Advance
from .farms import read_live_farms

type Coordinates = tuple[float, float]  # latitude and longitude


def read_farm_locations(services: Services, farm: str | None = None) -> dict[str, Coordinates | None]:
    states = read_live_farms(services, farm or None)
    return {state.farm: get_farm_coordinates(list(filter(None, state.sensors))) for state in states}


def publish_forecasts(
    locations: Mapping[str, Coordinates | None], services: Services, settings: WeatherSettings, advance: Advance
) -> tuple[list[Forecast], dict[str, str]]:
    """Return the published forecasts, and the error message of each farm whose location failed.

    Make one request per location, sequentially as Open-Meteo asks.
    """
    farms_by_location: dict[Coordinates, list[str]] = {}
    for farm, location in locations.items():
        if location:
            farms_by_location.setdefault(location, []).append(farm)
    if not farms_by_location:
        raise HeadlandError("no live farm has a latitude and a longitude; add them, and run `headland catalog push`")
    forecasts, errors, outage = [], {}, None
    for location, farms in farms_by_location.items():
        try:
            if outage:  # circuit breaker: do not repeat the retries for each location
                raise outage
            points, now = fetch_forecast(*location, settings), to_datetime(time.time())
            forecasts += (Forecast(farm=farm, issued=now, points=points) for farm in farms)
        except HeadlandError as error:
            outage = error if isinstance(error, ServiceUnavailableError) else None
            errors |= dict.fromkeys(farms, str(error))
        advance(len(farms))
    publish_stream(forecasts, services)
    return forecasts, errors
