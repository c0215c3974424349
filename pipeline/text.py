"""Plurals, lists and tables for messages, and formula escaping for CSV cells."""

import re
from collections.abc import Sequence

lazy import polars as pl

# A leading apostrophe stops a spreadsheet from evaluating a cell. One that is already there gets another, so
# unescaping is lossless.
_FORMULA = r"('*[=+@-])"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].removesuffix('.')}."


def format_list(names: Sequence[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def align_columns(rows: Sequence[Sequence[str]], indent: int = 0) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" " * indent + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]


def unescape_formula(cell: str) -> str:
    return re.sub(f"^'{_FORMULA}", r"\1", cell)


def escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.String).str.replace(f"^{_FORMULA}", "'$1"))


def unescape_formulas(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'{_FORMULA}", "$1") if cells.str.starts_with("'").any() else cells
