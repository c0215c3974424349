"""Parse numbers with a decimal point or comma, digit grouping, a % sign or a missing-value marker."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ....pipeline.errors import HeadlandError
from ..grid import Grid
from ..options import SKIP_INVALID_HINT, DecimalMark, Guess, asking
from ..table import Column, Table
from ..text import make_parse_error
from ..vocabulary import CELLS, join_patterns

MISSING_PATTERN = f"(?i)^{join_patterns(CELLS['missing'])}$"
ACCOUNTING_NEGATIVE = r"^\(([\d.,]+)\)$|^([\d.,]*\d)-$"  # `(0.47)` or `0.47-`
_THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"


def detect_decimal_mark(grid: Grid, columns: Sequence[Column]) -> DecimalMark | None:
    """Return the decimal mark if the first rows are unambiguous: 0,281 and 12,5 are, and 1,234 is not."""
    if grid.separator is None or not columns:
        return None
    cells = grid.read_first_chunk()
    texts = pl.concat([cells[str(column.position)].drop_nulls().head(2_000) for column in columns], rechunk=True)
    for mark in (r"\.", ","):
        number = rf"((0?|[0-9]{{4,}}){mark}[0-9]+|[0-9., ]+{mark}([0-9][0-9]?|[0-9]{{4,}}))"
        if texts.str.contains(rf"^[(+−-]?{number}([^0-9.,].*)?$").any():
            return "comma" if mark == "," else "point"
    return None


def parse_numbers(
    table: Table, texts: pl.Series, column: Column, decimal: DecimalMark | None
) -> tuple[pl.Series, pl.Series]:
    """Return texts as Float64 with null for gaps, and the indices of the texts that are neither numbers nor gaps."""
    grid, no_indices = table.grid, pl.Series([], dtype=pl.UInt32)
    if texts.dtype == pl.Float32:
        texts = texts.cast(pl.String)  # so that 0.281 does not become 0.28099998831748962
    if texts.dtype.is_numeric() or texts.dtype in (pl.Boolean, pl.Null):
        return _mask_fill_values(texts.cast(pl.Float64), table.fill_values), no_indices
    if texts.dtype.is_nested() or texts.dtype.is_temporal():
        raise grid.refusal(f"column {column.heading!r} has type {texts.dtype}, which is not numeric")
    texts = texts.cast(pl.String)
    values = texts.cast(pl.Float64, strict=False)
    if decimal != "comma" and values.null_count() == texts.null_count():
        return _mask_fill_values(values, table.fill_values), no_indices
    distinct = texts.drop_nulls().unique()  # a logger's values repeat, so this is much less text to rewrite
    numbers = distinct.str.replace(rf"([\dT]){table.value_suffix}$", "$1") if table.value_suffix else distinct
    numbers = numbers.str.strip_suffix(column.suffix).str.strip_chars() if column.suffix else numbers
    numbers_by_text = CELLS["numbers"].get(column.measures, {})
    by_word = numbers.str.to_lowercase().replace_strict(numbers_by_text, default=None, return_dtype=pl.Float64)
    numbers = _normalize_numbers(numbers, decimal).cast(pl.Float64, strict=False).fill_null(by_word)
    invalid = distinct.filter(numbers.is_null() & ~distinct.str.contains(MISSING_PATTERN))
    values = numbers.gather(texts.cast(pl.Enum(distinct)).to_physical()).alias(texts.name)
    return _mask_fill_values(values, table.fill_values), texts.is_in(invalid.implode()).arg_true()


def _mask_fill_values(values: pl.Series, fill_values: tuple[float, ...]) -> pl.Series:
    """Replace fill_values, NaN and infinities with null."""
    numbers = values.to_numpy()
    if numbers.min() > max(fill_values, default=-np.inf) and numbers.max() < np.inf:
        return values
    return values.set(pl.Series(~np.isfinite(numbers) | np.isin(numbers, fill_values)), None)


def _normalize_numbers(texts: pl.Series, decimal: DecimalMark | None) -> pl.Series:
    text = pl.first().str.normalize("NFKC").str.replace("[−–]", "-").str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2")
    text = text.str.replace(r"(\d)\s*%$", "$1")
    text = text.str.replace(ACCOUNTING_NEGATIVE, "-$1$2")
    if decimal:
        group, mark = (".", ",") if decimal == "comma" else (",", ".")
        is_grouped = text.str.contains(_THOUSANDS_PATTERN % (f"[{group}]", f"[{mark}]"))
        text = pl.when(is_grouped).then(text.str.replace_all(group, "", literal=True)).otherwise(text)
        text = text.str.replace(mark, ".", literal=True)
    return texts.to_frame().select(text).to_series()


def make_number_error(grid: Grid, text: str, line: int, heading: str) -> HeadlandError:
    if not re.fullmatch(r"[+-]?[\d.]*,[\d,.]+", text):
        return make_parse_error(
            grid.path, line, f"{text[:40]!r} in column {heading!r} is not a number{SKIP_INVALID_HINT}"
        )
    message = f"the comma in {text!r} (column {heading!r}) is ambiguous; give --decimal comma or --decimal point"
    error = make_parse_error(grid.path, line, message)
    if grid.separator == ";":
        return asking(error, Guess("decimal", "comma", "the delimiter is a semicolon"))
    return asking(error, Guess("decimal", "point", "the comma is then a thousands separator"))
