"""Write the cleaned table as delimited text or Parquet."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from ...pipeline.errors import HeadlandError
from .table import CleanedTable

# A spreadsheet evaluates such text as a formula, unless it is a number or a placeholder like `---`.
_FORMULA_START = r"^\s*[=+@-]"
_HARMLESS_TEXT = r"^(-+|[+-][\d.,:]+([eE][+-]?\d+)? ?%?)$"


def write_delimited(table: CleanedTable, path: Path, separator: str, has_bom: bool) -> None:
    text_headings = [heading for heading, dtype in table.schema.items() if dtype == pl.String]
    escapes = [
        _escape_formulas(pl.nth(table.schema.names().index(name)))
        for name in text_headings
        if name not in table.value_headings
    ]
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 if has_bom else b"")
        header = pl.DataFrame([table.schema.names()], orient="row")
        header.select(_escape_formulas(pl.all())).write_csv(file, include_header=False, separator=separator)
        for chunk in table.iter_chunks():
            chunk.with_columns(escapes).write_csv(file, include_header=False, separator=separator)


def check_flat_columns(table: CleanedTable) -> None:
    """Raise HeadlandError if a column of a Parquet input has a type that neither text nor a worksheet can hold."""
    for heading, dtype in table.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise HeadlandError(f"column {heading!r} has type {dtype}, which only a .parquet output can hold")


def write_parquet(table: CleanedTable, path: Path) -> None:
    def iter_frames(*_: object) -> Iterator[pl.DataFrame]:
        return map(convert_enums, table.iter_chunks())

    register_io_source(iter_frames, schema=convert_enums(table.schema.to_frame()).schema).sink_parquet(path)


def convert_enums(chunk: pl.DataFrame) -> pl.DataFrame:
    """Return flags and reasons as strings, because comparing an Enum with a name that it lacks is an error."""
    return pl.DataFrame(
        {column.name: column.cast(pl.String) if column.dtype == pl.Enum else column for column in chunk}
    )


def _escape_formulas(texts: pl.Expr) -> pl.Expr:
    is_formula = texts.str.contains(_FORMULA_START) & ~texts.str.contains(_HARMLESS_TEXT)
    return pl.when(is_formula).then("'" + texts).otherwise(texts).name.keep()
