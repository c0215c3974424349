"""Loads the hourly station records that the frost model is fitted to."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...pipeline.formulas import compute_dew_point_c
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import HOUR_S
from .sites import Site

QUANTITIES = (Quantity.AIR_TEMPERATURE, Quantity.DEW_POINT, Quantity.WIND_SPEED)
_REFERENCE_YEAR_START = datetime(2010, 1, 1, tzinfo=UTC)  # the first row is 01:00 CET
_REFERENCE_YEAR_COLUMNS = (8, 11, 7)  # air temperature, relative humidity and wind speed


class Station(NamedTuple):
    network: str  # the unit of cross-validation
    latitude: float
    longitude: float
    first_hour: int  # counted from the epoch
    values: np.ndarray  # by hour and index in QUANTITIES, in standard units; NaN in a gap


def load_wide_panel(path: Path) -> Iterator[Station]:
    """Load Parquet with `farm`, `latitude`, `longitude`, `time` and a column for each of QUANTITIES.

    The network is the name of the farm up to its first underscore.
    """
    for table in pl.read_parquet(path).sort("farm", "time").partition_by("farm"):
        farm, latitude, longitude, start = table.select("farm", "latitude", "longitude", "time").row(0)
        values = table.upsample("time", every="1h").select(quantity.label for quantity in QUANTITIES).to_numpy()
        yield Station(farm.partition("_")[0], latitude, longitude, int(start.timestamp() // HOUR_S), values)


def load_reference_years(directory: Path) -> Iterator[Station]:
    """Load the German weather service's test reference years, `TRY2010_*.dat`, as the network `dwd`."""
    for path in sorted(directory.glob("TRY2010_*.dat")):
        header, _, rows = path.read_text(encoding="latin-1").partition("***")
        [position] = re.findall(r"Lage:\D*(\d+)\D+(\d+)\D+(\d+)\D+(\d+)", header)  # degrees and minutes, north and east
        latitude, longitude = np.array(position, float).reshape(2, 2) @ [1, 1 / 60]
        values = np.loadtxt(rows.splitlines(), usecols=_REFERENCE_YEAR_COLUMNS)
        values[:, 1] = compute_dew_point_c(values[:, 0], values[:, 1])
        yield Station("dwd", latitude, longitude, int(_REFERENCE_YEAR_START.timestamp() // HOUR_S), values)


def extract_thermometers(sites: Iterable[Site]) -> Iterator[Station]:
    """Yield a station without humidity and wind for each air thermometer of the soil model's `sites`."""
    for site in sites:
        for sensor, air_c in zip(site.sensors, site.values, strict=True):
            if sensor.quantity == Quantity.AIR_TEMPERATURE and sensor.latitude and sensor.longitude:
                values = np.pad(air_c[:, None].astype(float), ((0, 0), (0, 2)), constant_values=np.nan)
                network = site.network.lower().replace(" ", "-")
                yield Station(network, sensor.latitude, sensor.longitude, site.first_hour, values)
