"""`headland weather` and `headland forecast`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal
lazy import shutil
lazy import sys
lazy import time

import typer

from ...pipeline.errors import HeadlandError
from .options import DATE_FORMATS, AsJson, print_json, print_result, show_progress
from .services import KafkaAddress, find_services
lazy from ...deploy.local.install import get_cache_directory
lazy from ...pipeline.model.times import format_iso, parse_duration_s
lazy from ...pipeline.notices import Forecast
lazy from ...producers.weather.client import WeatherSettings
lazy from ...producers.weather.history import ATTRIBUTIONS, HistoryRequest, download_history
lazy from ..live.forecast import publish_forecasts, read_farm_locations
lazy from ..output import stage_output

MIN_POLL_INTERVAL_S = 600


def download_weather(
    latitude: Annotated[float, typer.Option("--lat", metavar="DEGREES", help="North is positive.")],
    longitude: Annotated[float, typer.Option("--lon", metavar="DEGREES", help="East is positive.")],
    first: Annotated[datetime, typer.Option("--from", formats=DATE_FORMATS, metavar="YYYY-MM-DD", help="First day.")],
    last: Annotated[datetime, typer.Option("--to", formats=DATE_FORMATS, metavar="YYYY-MM-DD", help="Last day.")],
    source: Annotated[Literal["power", "open-meteo"], typer.Option(help="NASA POWER, or Open-Meteo.")] = "power",
    is_daily: Annotated[bool, typer.Option("--daily", help="Daily rows, instead of hourly rows.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The output file.  [default: named for the location and dates]")
    ] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Download even if the data is cached.")] = False,
    as_json: AsJson = False,
) -> None:
    """Download historical weather for a location, for `run --weather` or `replay`.

    Example: headland weather --lat 39.1 --lon -96.6 --from 2007-03-01 --to 2007-05-31 --out spring.csv
    """
    request = HistoryRequest(source, latitude, longitude, first.date(), last.date(), is_daily)
    step = "daily" if is_daily else "hourly"
    out = out or Path(f"{source}_{step}_{latitude:g}_{longitude:g}_{request.first_day}_{request.last_day}.csv")
    if out.is_dir():
        raise HeadlandError(f"{out} is a directory; --out must name a file")
    cache_directory = get_cache_directory() / "weather"
    with show_progress("Downloading", None):
        download = download_history(request, WeatherSettings.from_environment(), cache_directory, refresh)
    with stage_output(out.parent) as directory:
        shutil.copyfile(download.path, directory / out.name)
    row_count = download.weather.table["minimum_c" if download.weather.is_daily else "air_c"].count()
    gap_count = max(((last - first).days + 1) * (1 if is_daily else 24) - row_count, 0)
    result = {"out": str(out), "source": source, "rows": row_count, "gaps": gap_count, "cached": download.was_cached}
    text = f"Saved {row_count:,} {step} rows to {out}{', from the cache' if download.was_cached else ''}."
    print_result(result, f"{text} {ATTRIBUTIONS[source]}", as_json)
    if gap_count and not as_json:
        print(f"Note: rows with no temperature: {gap_count:,}. The latest days are published about a week late.")


def poll_forecasts(
    farm: Annotated[str | None, typer.Option(metavar="NAME", help="Only this farm.")] = None,
    every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The polling interval, such as 1h.  [default: once]")
    ] = None,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Fetch Open-Meteo's forecast for each live farm, and publish it to improve the frost warnings.

    A farm's location is the latitude and longitude in its pushed catalog.

    Example: headland forecast --every 1h
    """
    interval_s = parse_duration_s(every) if every else None
    if interval_s is not None and interval_s < MIN_POLL_INTERVAL_S:
        raise typer.BadParameter("--every must be at least 10min; forecasts change about once an hour")
    services, settings = find_services(kafka_address), WeatherSettings.from_environment()
    while True:
        try:
            locations = read_farm_locations(services, farm)
            with show_progress("Fetching forecasts", len(locations)) as advance:
                forecasts, errors = publish_forecasts(locations, services, settings, advance)
            _report_forecasts(forecasts, [name for name in locations if not locations[name]], errors, as_json)
        except HeadlandError as error:
            if interval_s is None:
                raise
            typer.echo(f"headland: {error}. Retrying in {every}", err=True)
        if interval_s is None:
            return
        time.sleep(interval_s)


def _report_forecasts(forecasts: list[Forecast], skipped: list[str], errors: dict[str, str], as_json: bool) -> None:
    """Print each farm's minimum forecast temperature. Raise HeadlandError if any download failed."""
    published = {}
    for forecast in forecasts:
        low = min(forecast.points, key=lambda point: point.air_temperature_c)
        published[forecast.farm] = {"lowest_c": low.air_temperature_c, "at": format_iso(low.time)}
    if as_json:
        print_json({"published": published, "unplaced": skipped, "failed": errors})
    else:
        for farm, low in published.items():
            print(f"{farm}: published, with a low of {low['lowest_c']:g} °C at {low['at']}")
        for farm in skipped:
            print(f"{farm}: skipped, as its catalog has no latitude and longitude")
    sys.stdout.flush()
    if errors:
        (farm, reason), other_count = next(iter(errors.items())), len(errors) - 1
        raise HeadlandError(f"no forecast for {farm}{f' and {other_count:,} more' if other_count else ''}: {reason}")
