"""Regroups readings by sensor in one pass, through temporary files, so that memory holds one sensor's at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ...pipeline.model.records import QUALITY_LABELS
from ...pipeline.results.reader import to_epoch_s
from ..common.trace import POINT

_BATCH_ROWS = 500_000

type SensorKey = tuple[str, str]  # farm and sensor


class TraceStore:
    def __init__(
        self, directory: Path, table: pl.LazyFrame | None, keys: Iterable[SensorKey], reasons: Sequence[str] = ()
    ) -> None:
        """Copy the rows of `keys` from `table` into the new `directory`. A point's `reason` is 1 + its index."""
        directory.mkdir()
        self._paths = {key: directory / str(index) for index, key in enumerate(dict.fromkeys(keys))}
        for path in self._paths.values():
            path.touch()
        if table is not None and self._paths:
            self._write_points(table, reasons)

    def load(self, key: SensorKey) -> np.ndarray:
        """Return the sensor's trace, in standard units."""
        trace = np.fromfile(self._paths[key], POINT)
        is_sorted = (np.diff(trace["time_s"]) >= 0).all()  # late readings are stored last
        return trace if is_sorted else trace[np.argsort(trace["time_s"], kind="stable")]

    def _write_points(self, table: pl.LazyFrame, reasons: Sequence[str]) -> None:
        farms, sensors = (list(dict.fromkeys(names)) for names in zip(*self._paths, strict=True))
        paths = list(self._paths.values())
        path_indices = np.full((len(farms) + 1, len(sensors) + 1), len(paths), np.uint16)
        for index, (farm, sensor) in enumerate(self._paths):
            path_indices[farms.index(farm) + 1, sensors.index(sensor) + 1] = index
        rows = table.select(
            _encode_names("farm", farms),
            _encode_names("sensor", sensors),
            "value",
            time_s=to_epoch_s("time"),
            quality=pl.col("quality").cast(pl.Enum(QUALITY_LABELS)).to_physical(),
            reason=_encode_names("reason", reasons) if reasons else 0,
        ).filter(pl.col("farm") > 0, pl.col("sensor") > 0, pl.col("value").is_finite())
        for batch in rows.collect_batches(chunk_size=_BATCH_ROWS):
            indices = path_indices[batch["farm"].to_numpy(), batch["sensor"].to_numpy()]
            order, points = np.argsort(indices, kind="stable"), np.empty(batch.height, POINT)
            for name in POINT.names or ():
                points[name] = batch[name].to_numpy()[order]
            parts = np.split(points, np.bincount(indices, minlength=len(paths)).cumsum())
            for path, part in zip(paths, parts, strict=False):
                if len(part):
                    with path.open("ab") as file:
                        file.write(part.view(np.uint8).data)


def _encode_names(column: str, names: Sequence[str]) -> pl.Expr:
    """Return 1 + the index in `names`, or 0 for any other value."""
    return (pl.col(column).cast(pl.Enum(names), strict=False).to_physical().cast(pl.UInt16) + 1).fill_null(0)
