"""Read daily and hourly NASA POWER data: a header that lists the parameters with their units, then the table."""

import re
from dataclasses import replace

import polars as pl

from ..grid import grid_under, joined, normalize_header
from ..meanings import is_unit_of
from ..options import ReadOptions
from ..table import Column, Location, Table
from ..text import Text

_PARAMETERS = {
    "t2m": "air_temperature",
    "t2m_min": "air_minimum",
    "t2m_max": "air_maximum",
    "t2mdew": "dew_point",
    "rh2m": "relative_humidity",
    "prectotcorr": "rain",
    "prectot": "rain",
    "ws2m": "wind_speed",
    "ws10m": "wind_speed",
    "allsky_sfc_sw_dwn": "solar_radiation",
    "allsky_sfc_lw_dwn": "longwave",
    "cloud_amt": "cloud",
}
_UNIT_ALIASES = {"mm/day": "mm", "mm/hour": "mm", "kw-hr/m^2/day": "kWh/m2/day", "wh/m^2": "W/m2", "mj/hr": "MJ/m2/h"}


def read(text: Text, options: ReadOptions) -> Table | None:
    header = "\n".join(text.head).partition("-END HEADER-")[0]
    if "-BEGIN HEADER-" not in header or not (grid := grid_under(text, "year")):
        return None
    if any(grid.find_varying(name) is not None for name in ("lat", "lon")):
        raise grid.refusal("this is a regional download; download a single point")

    def find_number(pattern: str) -> float | None:
        match = re.search(pattern + r"\s*(-?[\d.]+)", header, re.IGNORECASE)
        return float(match[1]) if match else None

    location = Location(find_number("latitude"), find_number("longitude"), find_number("elevation.*="))
    is_daily = grid.find("hr") is None
    if grid.find("doy") is None:
        time = joined(grid.col("year"), grid.col("mo"), grid.col("dy"))
    else:
        time = joined(grid.col("year"), grid.col("doy")).str.to_date("%Y-%j", strict=False)
    zone, notes = None, []
    if not is_daily:
        time = joined(time, grid.col("hr"), separator=" ")
        time_standard = re.search(r"\b(UTC|LST)\b", header + " " + text.path.name.replace("_", " "))
        if time_standard and time_standard[1] == "UTC":
            zone = 0
        elif time_standard and location.longitude is not None:
            zone = round(location.longitude / 15) * 3600
            notes = [f"Local solar time is taken as UTC{zone // 3600:+}, the whole hour nearest to the longitude's."]
    columns = [
        _build_column(position, heading, header, is_daily)
        for position, heading in enumerate(grid.headings)
        if normalize_header(heading) not in ("", "lat", "lon", "year", "mo", "dy", "doy", "hr")
    ]
    table = Table("NASA POWER", grid, time, columns, zone=zone, place=location, is_daily=is_daily, notes=notes)
    return replace(table, fill_values=(find_number("missing.*:") or -999.0,))


def _build_column(position: int, heading: str, header: str, is_daily: bool) -> Column:
    match = re.search(rf"(?im)^\W*{re.escape(normalize_header(heading))}\s.*\((.*)\)", header)
    raw_unit = match[1].lower() if match else ""
    unit = _UNIT_ALIASES.get(raw_unit, match[1] if match else None)
    measures = _PARAMETERS.get(normalize_header(heading))
    if not (measures and unit and is_unit_of(measures, unit)):
        return Column(position, heading, heading, unit=unit)
    values = pl.first() / 24 if raw_unit == "mm/day" and not is_daily else None
    height_m = {"ws2m": 2.0, "ws10m": 10.0}.get(normalize_header(heading))
    return Column(position, heading, heading, measures, unit, height_m=height_m, values=values)
