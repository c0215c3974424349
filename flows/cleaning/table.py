"""Build the cleaned table of a recording, as a stream of chunks with the final headings."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from ...pipeline.factorize import factorize_rows
from ...producers.files.options import DecimalMark
from ...producers.files.recording import Recording
from .column_types import TypeInference
from .flags import Flagger
from .layout import Layout, OutputColumn, Role
from .missing_rows import MissingRowBuilder
from .options import QARTOD_CODES, CleanOptions, Flag
from .render import TableRenderer
from .source import iter_source_chunks
from .spool import Spool

_FLAG_LABELS = pl.Series([flag.label for flag in Flag], dtype=pl.Enum([flag.label for flag in Flag]))
_INSERTED = -1  # the source id of inserted rows

type CountKey = tuple[str, str, OutputColumn]  # farm, sensor and column


class CleanedTable:
    """With `is_text`, values keep their text from the input. `directory` is for temporary files."""

    def __init__(
        self, recording: Recording, flagger: Flagger, options: CleanOptions, directory: Path, is_text: bool
    ) -> None:
        self._recording, self._layout, self._options = recording, Layout(), options
        tables = recording.tables
        marks: list[DecimalMark] = [recording.get_decimal_mark(index) or "point" for index in range(len(tables))]
        self.separator = ";" if tables[0].grid.separator == ";" or marks[0] == "comma" else ","
        self.conversions, output_mark = self._layout.conversions, marks[0] if is_text else None
        self._renderers = [
            TableRenderer(table, self._layout.add_table(table), self.conversions, flagger, mark, output_mark)
            for table, mark in zip(tables, marks, strict=True)
        ]
        self._sensor_names = {  # by station and column; a long table's rows name their own
            (renderer.station, renderer.columns[column.position]): column.name
            for renderer in self._renderers
            for column in renderer.table.value_columns
        }
        self.headings = self._layout.build_headings(len({renderer.station for renderer in self._renderers}) > 1)
        self.value_headings = {self.headings[column.key] for column in self._layout.value_columns}
        self.counts: dict[CountKey, Counter[tuple[Flag, str | None]]] = {}  # complete after `iter_chunks`
        self.row_counts = Counter[str]()  # written, merged and inserted
        self._types = TypeInference(marks[0], recording.is_daily)
        self._missing_rows = MissingRowBuilder(options.max_gap_s)
        if is_text and len(tables) == 1 and not options.max_gap_s:  # there are no types to infer and no rows to merge
            chunks = (chunk for _, chunk, _ in self._iter_rendered_chunks())
        else:
            spool = Spool(directory, self._layout, self.row_counts)
            for renderer, chunk, source_id in self._iter_rendered_chunks():
                if renderer.table.grid.separator and not is_text:
                    self._types.add_chunk(renderer.columns, chunk)
                spool.add_chunk(chunk, renderer.station, source_id)
            chunks = spool.iter_chunks()
        first_chunk = next(chunks)
        self._chunks, self.schema = chain([first_chunk], chunks), self._finish_chunk(first_chunk.clear()).schema

    @property
    def unformatted_files(self) -> list[str]:
        """The files in which no row could be inserted, because their times cannot be reproduced."""
        return list(self._missing_rows.unformatted_paths)

    def iter_chunks(self) -> Iterator[pl.DataFrame]:
        """Yield the rows once, and count their flags."""
        for chunk in self._chunks:
            self._count_flags(chunk)
            self.row_counts["written"] += chunk.height
            yield self._finish_chunk(chunk)

    def _iter_rendered_chunks(self) -> Iterator[tuple[TableRenderer, pl.DataFrame, int]]:
        """Yield each table's chunks with its index as the source id, and then the inserted rows."""
        for index, renderer in enumerate(self._renderers):
            for cells, rows in iter_source_chunks(self._recording, index):
                yield renderer, renderer.render_chunk(cells, rows), index
                if self._options.max_gap_s:
                    self._missing_rows.add_chunk(renderer, cells, rows)
        for renderer, cells, rows in self._missing_rows.iter_chunks():
            flag_keys = [column.flag_key for column in renderer.columns if column.role is Role.VALUE]
            has_estimate = pl.any_horizontal(pl.col(flag_keys) == Flag.ESTIMATED.value)
            if (chunk := renderer.render_chunk(cells, rows).filter(has_estimate)).height:
                self.row_counts["inserted"] += chunk.height
                yield renderer, chunk, _INSERTED

    def _finish_chunk(self, chunk: pl.DataFrame) -> pl.DataFrame:
        labels = pl.Series(QARTOD_CODES, dtype=pl.Int8) if self._options.qartod else _FLAG_LABELS
        keys = [column.flag_key for column in self._layout.value_columns]
        chunk = self._types.convert_chunk(chunk.with_columns(labels.gather(chunk[key]).alias(key) for key in keys))
        return pl.DataFrame({heading: chunk.get_column(key) for key, heading in self.headings.items()})

    def _count_flags(self, chunk: pl.DataFrame) -> None:
        farm = pl.col("farm").forward_fill().backward_fill()  # a row with a wrong clock has none
        series, series_codes = factorize_rows(chunk.select(farm, "sensor"))
        for column in self._layout.value_columns:
            if (name := self._sensor_names.get((chunk["station"][0], column))) is None:
                continue
            flags, reasons = chunk[column.flag_key].to_numpy(), chunk[column.reason_key]
            reason_codes = (reasons.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()
            codes = series_codes.astype(np.int64) << 32 | reason_codes << 8 | flags
            starts = np.flatnonzero(np.diff(codes, prepend=-1))  # flags come in long runs, which are cheaper to group
            _, first_runs, groups = np.unique(codes[starts], return_index=True, return_inverse=True)
            counts = np.bincount(groups, np.diff(starts, append=len(codes))).astype(int)
            for index, count in zip(starts[first_runs].tolist(), counts.tolist(), strict=True):
                farm_name, sensor = series[series_codes[index]]
                if farm_name is not None and sensor is not None:
                    counter = self.counts.setdefault((farm_name, sensor or name, column), Counter())
                    counter[Flag(flags[index]), reasons[index]] += count
