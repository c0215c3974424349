"""Random access to the final readings by sensor and time, in bounded memory."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..model.times import ALL_TIME, Span
from .writer import ROW, ResultsWriter


class _Block(NamedTuple):
    """Consecutive rows of one series in the store's file."""

    offset: int
    row_count: int
    first_ms: int
    last_ms: int


class SeriesStore:
    """Copies the readings of `results` to the file `path`, with each part's rows grouped by series."""

    def __init__(self, results: ResultsWriter, path: Path) -> None:
        self.reasons = results.list_reasons()  # indexed by a row's `reason`
        self._path, self._blocks = path, defaultdict[tuple[str, str], list[_Block]](list)
        keys = results.list_series()
        id_dtype = np.min_scalar_type(len(keys))  # numpy radix-sorts up to 16 bits
        with path.open("wb") as file:
            for rows in filter(len, results.iter_final_parts()):
                rows = rows.take(np.argsort(rows["series"].astype(id_dtype), kind="stable"))
                starts = np.flatnonzero(np.diff(rows["series"], prepend=-1))
                bounds_ms = (
                    function.reduceat(rows["time_ms"], starts).tolist() for function in (np.minimum, np.maximum)
                )
                offsets, counts = file.tell() + starts * ROW.itemsize, np.diff(starts, append=len(rows))
                blocks = map(_Block, offsets.tolist(), counts.tolist(), *bounds_ms, strict=True)
                for series_id, block in zip(rows["series"][starts].tolist(), blocks, strict=True):
                    self._blocks[keys[series_id]].append(block)
                file.write(rows.view(np.uint8).data)

    def read_series(self, farm: str, sensor: str, span: Span = ALL_TIME) -> np.ndarray:
        """Return the sensor's `ROW` records in time order. They include all of those in `span`, and maybe more."""
        blocks = self._blocks.get((farm, sensor), ())
        blocks = [block for block in blocks if block.first_ms < span.end_ms and span.start_ms <= block.last_ms]
        buffer = bytearray()
        with self._path.open("rb") as file:
            for block in blocks:
                file.seek(block.offset)
                buffer += file.read(block.row_count * ROW.itemsize)
        rows = np.frombuffer(buffer, ROW)
        is_sorted = (rows["time_ms"][1:] >= rows["time_ms"][:-1]).all()
        return rows if is_sorted else rows.take(np.argsort(rows["time_ms"]))
