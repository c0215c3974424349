"""Count the readings per farm and sensor, and track their time span."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from ....pipeline.catalog import MAX_SENSORS_PER_FARM
from ....pipeline.factorize import factorize_hashes
from ....pipeline.model.names import find_name_error
from ..grid import LINE
from ..parse.catalog import SENSOR_LIMIT_MESSAGE
from ..text import make_parse_error


def factorize_series(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each distinct `farm` and any `sensor`, and each row's number among them."""
    hashes = rows["farm"].hash(0).to_numpy() * np.uint64(31)
    if "sensor" not in rows and hashes.min() == hashes.max():  # one station, for which no kernel need be loaded
        return np.zeros(1, np.int64), np.zeros(rows.height, np.int64)
    return factorize_hashes(hashes + rows["sensor"].hash(1).to_numpy() if "sensor" in rows else hashes)


class ReadingCounts:
    def __init__(self) -> None:
        self.by_sensor: Counter[tuple[str, str]] = Counter()  # keyed by farm and sensor
        self.refusals: Counter[str] = Counter()  # invalid readings, by reason
        self._sensor_counts: Counter[str] = Counter()  # by farm
        self.first, self.last = datetime.max.replace(tzinfo=UTC), datetime.min.replace(tzinfo=UTC)

    @property
    def farms(self) -> list[str]:
        return list(dict.fromkeys(farm for farm, _ in self.by_sensor))

    def add_long(self, path: Path, rows: pl.DataFrame) -> None:
        """Count `line, farm, time, sensor` rows, and validate their names."""
        first_indices, codes = factorize_series(rows)
        self.add_series(path, rows.select(LINE, "farm", "sensor")[first_indices].with_columns(count=np.bincount(codes)))
        self.extend_span(rows["time"])

    def add_series(self, path: Path, series: pl.DataFrame) -> None:
        """Add `line, farm, sensor, count` rows, and validate their names."""
        for line, farm, sensor, count in series.iter_rows():
            if not self.by_sensor[farm, sensor]:
                if error := find_name_error(farm) or find_name_error(sensor):
                    raise make_parse_error(path, line, error)
                self._sensor_counts[farm] += 1
                if self._sensor_counts[farm] > MAX_SENSORS_PER_FARM:
                    raise make_parse_error(path, line, SENSOR_LIMIT_MESSAGE)
            self.by_sensor[farm, sensor] += count

    def extend_span(self, times: pl.Series) -> None:
        first, last = times.min(), times.max()
        if isinstance(first, datetime) and isinstance(last, datetime):
            self.first, self.last = min(self.first, first), max(self.last, last)
