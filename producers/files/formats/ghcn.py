"""Read GHCN-daily CSV. NOAA serves it in US units, metric units or tenths, and the file does not state which."""

from dataclasses import replace

import polars as pl

from ..grid import Grid, grid_under
from ..options import Guess, ReadOptions, asking
from ..parse.timestamps import HAS_CLOCK_PATTERN
from ..table import Column, Location, Table
from ..text import Text

# Variable, metric unit and US unit, by element.
_ELEMENTS = {
    "TMIN": ("air_minimum", "degC", "degF"),
    "TMAX": ("air_maximum", "degC", "degF"),
    "TAVG": ("air_temperature", "degC", "degF"),
    "PRCP": ("rain", "mm", "in"),
    "AWND": ("wind_speed", "m/s", "mph"),
}
_SYSTEMS = {"us": "US units (°F, inches)", "metric": "metric units", "tenths": "tenths of °C and mm"}


def read(text: Text, options: ReadOptions) -> Table | None:
    grid = grid_under(text, "station", "date")
    positions = {name: position for name in _ELEMENTS if grid and (position := grid.find(name)) is not None}
    if not grid or not positions or any("(" in grid.headings[position] for position in positions.values()):
        return None
    if grid.read_first_chunk().select(grid.col("date").str.contains(HAS_CLOCK_PATTERN).any()).item():
        return None  # an hourly product with the same codes
    system = options.units or _infer_system(grid, positions)
    values = pl.first() / 10 if system == "tenths" else None
    columns = [
        Column(positions[name], name, name, measures, us_unit if system == "us" else metric_unit, values=values)
        for name, (measures, metric_unit, us_unit) in _ELEMENTS.items()
        if name in positions
    ]
    farm = grid.find_varying("station")
    location = Location(*map(grid.read_first_number, ("latitude", "longitude", "elevation")))
    notes = [] if options.units else [f"The way that the numbers are written shows {_SYSTEMS[system]}."]
    table = Table("GHCN-daily", grid, grid.col("date"), columns, is_daily=True, fill_values=(-9999.0,), notes=notes)
    return replace(table, place=location) if farm is None else replace(table, farm=farm)


def _infer_system(grid: Grid, positions: dict[str, int]) -> str:
    """Infer the units from the decimal places: one for metric temperatures, two for inches and none for tenths."""
    rows = grid.read_first_chunk()

    def has_match(pattern: str, *names: str) -> bool:
        return any(rows[str(positions[name])].str.contains(pattern).any() for name in names if name in positions)

    if has_match(r"[.,][1-9]", "TMIN", "TMAX", "TAVG"):
        return "metric"
    if has_match(r"[.,]\d\d", "PRCP"):
        return "us"
    if not has_match(r"[.,]", *positions) and has_match(r"^(1[4-9]\d|[2-9]\d\d)$", "TMAX", "PRCP"):
        return "tenths"
    error = grid.refusal("cannot infer this GHCN file's units; give --units metric or --units us")
    raise asking(error, Guess("units", "us", "NOAA gives whole degrees in °F"))
