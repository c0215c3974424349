from pathlib import Path

import polars as pl
import pytest

from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording


@pytest.fixture
def data_directory():
    return Path(__file__).parents[2] / "data"


@pytest.fixture
def save_text(tmp_path):
    """Return a function that writes text to a temporary file and returns its path."""

    def save_file(text, name="farm.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save_file


@pytest.fixture
def read_readings():
    """Return a function that lists each reading's `(sensor, UTC time, value)`, in batch order."""

    def read_files(*paths, sensors=None, **options):
        with Recording(paths, sensors, ReadOptions(**options)) as recording:
            table = pl.concat(batch for batch in recording.iter_batches() if isinstance(batch, pl.DataFrame))
        return table.select("sensor", pl.col("time").dt.strftime("%Y-%m-%d %H:%M"), "value").rows()

    return read_files
