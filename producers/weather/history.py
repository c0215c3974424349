"""Download historical weather for one location as the service's CSV, with a disk cache."""

import hashlib
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import DAY_S
from ..files.weather import Weather, read_weather
from .client import Service, WeatherSettings

FINAL_AFTER_DAYS = 120  # POWER replaces its near-real-time values within a few months
PROVISIONAL_TTL_S = DAY_S

type SourceName = Literal["power", "open-meteo"]
ATTRIBUTIONS = {
    "power": "Data from the POWER Project of NASA Langley Research Center.",
    "open-meteo": "Weather data by Open-Meteo.com, under CC BY 4.0. Its free service is for non-commercial use.",
}
_FIRST_YEARS = {"power": (2001, 1981), "open-meteo": (1940, 1940)}  # of hourly and of daily data
_POWER_HOURLY = "T2M,T2MDEW,RH2M,PRECTOTCORR,WS2M,ALLSKY_SFC_SW_DWN"
_POWER_DAILY = f"T2M_MIN,T2M_MAX,{_POWER_HOURLY}"
_OPEN_METEO_HOURLY = (
    "temperature_2m,dew_point_2m,relative_humidity_2m,precipitation,wind_speed_10m,shortwave_radiation,cloud_cover"
)
_OPEN_METEO_DAILY = (
    "temperature_2m_min,temperature_2m_max,dew_point_2m_mean,precipitation_sum,wind_speed_10m_mean,"
    "shortwave_radiation_sum"
)


@dataclass(frozen=True)
class HistoryRequest:
    source: SourceName
    latitude: float
    longitude: float
    first_day: date
    last_day: date
    is_daily: bool = False

    def __post_init__(self) -> None:
        if not (abs(self.latitude) <= 90 and abs(self.longitude) <= 180):
            raise HeadlandError(f"--lat {self.latitude} must be within ±90, and --lon {self.longitude} within ±180")
        if self.first_day > self.last_day:
            raise HeadlandError(f"the span from {self.first_day} to {self.last_day} is empty; --from is after --to")
        if self.last_day > datetime.now(UTC).date():
            raise HeadlandError(f"--to {self.last_day} is in the future; only past weather is available")
        if self.first_day.year < (year := _FIRST_YEARS[self.source][self.is_daily]):
            hint = "; --daily goes back to 1981, and --source open-meteo to 1940" if self.source == "power" else ""
            raise HeadlandError(f"--from {self.first_day} is before this dataset begins in {year}{hint}")


class Download(NamedTuple):
    path: Path  # in the cache
    weather: Weather
    was_cached: bool


def download_history(
    request: HistoryRequest, settings: WeatherSettings, cache_directory: Path, refresh: bool = False
) -> Download:
    service, path, parameters = _build_request(request, settings)
    cache_key = hashlib.blake2b(repr((service.url, path, parameters)).encode(), digest_size=10).hexdigest()
    cache_path = cache_directory / f"{request.source}-{cache_key}.csv"
    if not refresh and cache_path.is_file() and _is_fresh(cache_path, request.last_day):
        weather = _read_weather_file(cache_path, f"the cached {cache_path} is damaged, so use --refresh")
        return Download(cache_path, weather, was_cached=True)
    body = service.get(path, parameters)
    cache_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory) as temp_directory:
        (temp_path := Path(temp_directory, "response.csv")).write_bytes(body)
        weather = _read_weather_file(temp_path, f"{service} sent weather that cannot be parsed")
        temp_path.replace(cache_path)
    return Download(cache_path, weather, was_cached=False)


def _build_request(request: HistoryRequest, settings: WeatherSettings) -> tuple[Service, str, dict[str, object]]:
    location = {"latitude": f"{request.latitude:.4f}", "longitude": f"{request.longitude:.4f}"}
    resolution = "daily" if request.is_daily else "hourly"
    # Hourly data is requested in UTC, and daily data in local time so that a night's minimum has the right date.
    if request.source == "power":
        span = {"start": f"{request.first_day:%Y%m%d}", "end": f"{request.last_day:%Y%m%d}"}
        fields = {"parameters": _POWER_DAILY if request.is_daily else _POWER_HOURLY, "community": "AG", "format": "CSV"}
        service = Service("NASA POWER", settings.power_url, settings.weather_timeout)
        time_standard = {"time-standard": "LST" if request.is_daily else "UTC"}
        return service, f"/api/temporal/{resolution}/point", {**location, **span, **fields, **time_standard}
    span = {"start_date": str(request.first_day), "end_date": str(request.last_day)}
    fields = {resolution: _OPEN_METEO_DAILY if request.is_daily else _OPEN_METEO_HOURLY, "format": "csv"}
    service = settings.create_open_meteo_service("archive-api", settings.open_meteo_archive_url)
    return service, "/v1/archive", {**location, **span, **fields, "timezone": "auto" if request.is_daily else "GMT"}


def _is_fresh(cache_path: Path, last_day: date) -> bool:
    fetched_s = cache_path.stat().st_mtime
    was_final = (datetime.fromtimestamp(fetched_s, UTC).date() - last_day).days > FINAL_AFTER_DAYS
    return was_final or time.time() - fetched_s < PROVISIONAL_TTL_S


def _read_weather_file(path: Path, error_prefix: str) -> Weather:
    try:
        return read_weather(path)
    except HeadlandError as error:
        raise HeadlandError(error_prefix + str(error).removeprefix(str(path))) from None
