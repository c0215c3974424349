"""A synthetic logger table in US units and local time, for the tests of cleaning and annotations."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from series import make_air_series, make_soil_series, make_time_axis

from headland.producers.files.options import ReadOptions

START = datetime(2026, 4, 1)
OPTIONS = ReadOptions(timezone="America/Chicago")
TIME, AIR, SOIL = "Date Time", "Air temp (°F)", "VWC 15cm (%)"


def make_logger_table(days=20):
    """Return healthy hourly readings."""
    axis = make_time_axis(days)
    times = [START + timedelta(hours=index) for index in range(len(axis))]
    air_f, soil_percent = make_air_series(axis) * 1.8 + 32, make_soil_series(axis) * 100
    return pl.DataFrame({TIME: times, AIR: air_f.round(1), SOIL: soil_percent.round(1)})


def set_values(table, heading, rows, values):
    """Return `table` with `values` in the `rows` of a column, which are an index or a slice. NaN becomes null."""
    column = table[heading].to_numpy(writable=True)
    column[rows] = values
    return table.with_columns(pl.Series(heading, column, nan_to_null=True))


def add_offsets(table, heading, rows, offsets):
    return set_values(table, heading, rows, np.round(table[heading].to_numpy()[rows] + offsets, 1))


def write_logger_file(table, path, time_format="%m/%d/%Y %H:%M", **options):
    path.parent.mkdir(exist_ok=True)
    table.write_csv(path, datetime_format=time_format, **options)
    return path
