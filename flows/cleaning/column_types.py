"""Infer the types of the columns that are copied from a text file, for outputs that have types."""

from collections.abc import Sequence

import polars as pl

from ...producers.files.options import DecimalMark
from ...producers.files.parse.numbers import MISSING_PATTERN
from .layout import OutputColumn, Role

# Up to 15 digits survive as a float. A leading zero marks a code, which stays text.
_INTEGER_PATTERN = r"^[+-]?(0|[1-9]\d{0,14})"
_LOCAL_TIME_PATTERN = r"(?i)^[^:]*\w[-/. ]+\w+[-/., ]+\d[^:]*(:[\d:.]+ ?([ap]m?)?)?$"  # with no zone after it


class TypeInference:
    """A column gets the first type that all of its cells have, apart from missing values. Otherwise it stays text."""

    def __init__(self, decimal_mark: DecimalMark, is_daily: bool) -> None:
        self._mark, self._is_daily = "," if decimal_mark == "comma" else ".", is_daily
        self._conversions: dict[str, list[pl.Expr]] = {}  # by key: those that have lost no cell so far
        self._nonempty_keys: set[str] = set()

    def add_chunk(self, columns: Sequence[OutputColumn], chunk: pl.DataFrame) -> None:
        for column in columns:
            if column.role not in (Role.TIME, Role.OTHER):
                continue
            conversions = self._conversions.setdefault(column.key, self._list_conversions(column))
            rows = chunk.select(column.key, "clock").filter(~pl.col(column.key).str.contains(MISSING_PATTERN))
            conversions[:] = [entry for entry in conversions if not rows.select(entry).to_series().has_nulls()]
            if rows.height:
                self._nonempty_keys.add(column.key)

    def convert_chunk(self, chunk: pl.DataFrame) -> pl.DataFrame:
        conversions = ((key, self._conversions[key]) for key in self._nonempty_keys)
        return chunk.with_columns(entries[0].alias(key) for key, entries in conversions if entries)

    def _list_conversions(self, column: OutputColumn) -> list[pl.Expr]:
        texts = pl.col(column.key)
        numbers = texts.str.replace(self._mark, ".", literal=True).cast(pl.Float64, strict=False)
        conversions: list[pl.Expr] = [
            pl.when(texts.str.contains(f"{_INTEGER_PATTERN}$")).then(texts.cast(pl.Int64, strict=False)),
            pl.when(texts.str.contains(rf"{_INTEGER_PATTERN}([{self._mark}]\d+([eE][+-]?\d\d?)?)?$")).then(numbers),
        ]
        if column.role is Role.TIME:
            times = pl.when(texts.str.contains(_LOCAL_TIME_PATTERN)).then(pl.col("clock").cast(pl.Datetime("ms")))
            conversions.append(times.dt.date() if self._is_daily else times)
        return conversions
