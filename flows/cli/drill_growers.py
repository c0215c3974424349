"""`headland drill forecast`, `irrigation` and `lawn`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ...pipeline.errors import HeadlandError
from .options import AsJson, Timezone, print_result, reject_nan, show_progress
lazy from ...producers.simulation.farm.settings import ForecastSettings
lazy from ..drills.forecast import run_forecast_drill
lazy from ..drills.irrigation import PROGRESS_STEPS, run_irrigation_drill
lazy from ..drills.lawn import YARDS, run_lawn_drill
lazy from ..drills.report import DrillResult
lazy from ..drills.seasons import SPRING, SUMMER, Season, Seasons, WeatherSource

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write report.html.  [default: out/drill-NAME]")]
SITE_HELP = "Used unless the weather file gives one."


@dataclass(frozen=True, kw_only=True)
class SeasonOptions:
    weather: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Daily or hourly weather to use instead of a synthetic climate.")
    ] = None
    years: Annotated[int | None, typer.Option(min=1, max=100, help="The number of years.  [default: up to 10]")] = None
    last_year: Annotated[int | None, typer.Option(min=1900, max=2200, help="The latest year to use.")] = None
    latitude: Annotated[float, typer.Option(min=-60, max=60, callback=reject_nan, help=SITE_HELP)] = 41.0
    longitude: Annotated[float, typer.Option(min=-180, max=180, callback=reject_nan, help=SITE_HELP)] = -90.0
    timezone: Timezone = None
    seed: Annotated[int, typer.Option(min=0, help="Seeds the climate, soil, sensors and forecast errors.")] = 1

    def load_seasons(self, season: Season) -> Seasons:
        source = WeatherSource(self.weather, self.latitude, self.longitude, self.timezone, self.seed)
        return Seasons.from_source(source, season, self.years, self.last_year)


def run_forecast_command(
    *,
    source: SeasonOptions,
    members: Annotated[int, typer.Option(min=1, max=100, help="The ensemble size.")] = 20,
    error: Annotated[
        float, typer.Option(min=0, max=5, metavar="DEGC", callback=reject_nan, help="The forecast error at issue time.")
    ] = 1.2,
    bias: Annotated[
        float, typer.Option(min=-10, max=10, metavar="DEGC", callback=reject_nan, help="Positive for a frost hollow.")
    ] = 0.0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Score forecasts against the farm's station, and frost watches based on them.

    Exits with 3 if the control fails. docs/reference/drills.md explains the tables.

    Example: headland drill forecast --weather station.csv --years 30 --bias 1.5
    """
    springs = source.load_seasons(SPRING)
    with show_progress("Drilling", len(springs.years) + 1) as advance:
        result = run_forecast_drill(springs, ForecastSettings(members=members, error_c=error, bias_c=bias), advance)
    _write_result(result, out, as_json)


def run_irrigation_command(
    *,
    source: SeasonOptions,
    pyfao56: Annotated[bool, typer.Option("--pyfao56", help="Also score pyfao56. Needs headland[fao56].")] = False,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Compare irrigation rules on identical summers, and measure the cost of a drifting probe.

    Exits with 3 if the control fails. docs/reference/drills.md explains the tables.

    Example: headland drill irrigation --weather station.csv --years 30
    """
    if pyfao56 and not find_spec("pyfao56"):
        raise HeadlandError("--pyfao56 requires the fao56 extra: pip install 'headland[fao56]'")

    summers = source.load_seasons(SUMMER)
    with show_progress("Drilling", PROGRESS_STEPS) as advance:
        result = run_irrigation_drill(summers, pyfao56, advance)
    _write_result(result, out, as_json)


def run_lawn_command(*, source: SeasonOptions, out: Out = None, as_json: AsJson = False) -> None:
    """Compare sprinkler systems on two lawns, by water, runoff, and dry and soggy hours.

    Exits with 3 if the control fails. docs/reference/drills.md explains the tables.

    Example: headland drill lawn --weather station.csv --years 5
    """
    summers = source.load_seasons(SUMMER)
    with show_progress("Drilling", len(YARDS) * SUMMER.day_count) as advance:
        result = run_lawn_drill(summers, advance)
    _write_result(result, out, as_json)


def _write_result(result: DrillResult, output_directory: Path | None, as_json: bool) -> None:
    path = result.write_report(output_directory or Path("out") / f"drill-{result.name}")
    text = f"{result.format_text()}\n\nReport: {path}"
    print_result(result.to_dict() | {"report": str(path)}, text, as_json, result.holds)
