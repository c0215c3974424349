"""Hold the rendered chunks on disk, then yield them with one schema, merged if they came from several sources."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ...pipeline.model.records import TIME
from ...pipeline.model.times import EPOCH
from ...producers.files.source.ordering import sort_by_time
from .layout import Layout
from .options import Flag

_SAMPLE_STRIDE = 100
_SORT_CELLS = 6_000_000  # sorted in memory at once
_ROW_KEY = ("farm", "time", "sensor")


class Spool:
    def __init__(self, directory: Path, layout: Layout, row_counts: Counter[str]) -> None:
        self._directory, self._layout, self._row_counts = directory, layout, row_counts
        self._paths: dict[str | None, list[Path]] = {}  # by station
        self._samples_ms: dict[str | None, list[np.ndarray]] = {}
        self._source_ids: dict[str | None, set[int]] = {}
        self._empty = pl.DataFrame()

    def add_chunk(self, chunk: pl.DataFrame, station: str | None, source_id: int) -> None:
        path = self._directory / f"chunk-{sum(map(len, self._paths.values()))}.arrow"
        chunk.write_ipc(path)
        self._paths.setdefault(station, []).append(path)
        self._source_ids.setdefault(station, set()).add(source_id)
        samples_ms = chunk["time"].drop_nulls().to_physical().gather_every(_SAMPLE_STRIDE).to_numpy().copy()
        self._samples_ms.setdefault(station, []).append(samples_ms)
        self._empty = pl.concat([self._empty, chunk.clear()], how="diagonal_relaxed")

    def iter_chunks(self) -> Iterator[pl.DataFrame]:
        """Yield each station's rows. With one source they are in its order, and otherwise in time order."""
        for station, paths in self._paths.items():
            chunks = (self._align_schema(pl.read_ipc(path)) for path in paths)
            if len(self._source_ids[station]) == 1:
                yield from chunks
                continue
            step = max(_SORT_CELLS // (self._empty.width * _SAMPLE_STRIDE), 1)
            boundaries_ms = np.unique(np.sort(np.concatenate(self._samples_ms[station]))[step::step])
            # A row with a wrong clock follows the row above it.
            time = pl.col("time").forward_fill().backward_fill().fill_null(EPOCH).cast(TIME)
            chunks = (chunk.with_columns(time, pl.col("farm").forward_fill()) for chunk in chunks)
            yield from map(self._merge_rows, sort_by_time(chunks, boundaries_ms))

    def _align_schema(self, chunk: pl.DataFrame) -> pl.DataFrame:
        if chunk.schema == self._empty.schema:
            return chunk
        flag_keys = [column.flag_key for column in self._layout.value_columns]
        chunk = pl.concat([self._empty, chunk], how="diagonal_relaxed")
        return chunk.with_columns(pl.col(flag_keys).fill_null(Flag.MISSING.value))

    def _merge_rows(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Merge the rows of one instant. Each sensor keeps its first reading, which is the one that was assessed."""
        is_repeated = chunk.select(pl.struct(_ROW_KEY).is_duplicated() & pl.col("clock").is_not_null()).to_series()
        if not is_repeated.any():
            return chunk
        chunk = chunk.with_row_index()
        aggregations = {name: pl.col(name).drop_nulls().first() for name in chunk.columns if name not in _ROW_KEY}
        for column in self._layout.value_columns:
            first_index = (pl.col(column.flag_key) != Flag.MISSING.value).arg_max()
            for key in (column.key, column.flag_key, column.reason_key):
                aggregations[key] = pl.col(key).get(first_index)
        merged = chunk.filter(is_repeated).group_by(_ROW_KEY).agg(**aggregations).select(chunk.columns)
        self._row_counts["merged"] += int(is_repeated.sum()) - merged.height
        return pl.concat([chunk.filter(~is_repeated), merged]).sort("index").drop("index")
