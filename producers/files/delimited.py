"""Split delimited text into cells, and find the rows that are not data."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from .text import make_parse_error

LINE = "line"
WHITESPACE = " "  # as a separator, matches any run of spaces and tabs
TOO_WIDE = "more cells than headings"
_FULLWIDTH_REPLACEMENTS = str.maketrans({"（": "(", "）": ")", "［": "[", "］": "]", "℃": "°C", "℉": "°F"})


def _normalize_cell(text: str | None) -> str:
    text = text or ""
    return " ".join((text if text.isascii() else text.translate(_FULLWIDTH_REPLACEMENTS)).split())


def split_line(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        return line.split()
    if '"' not in line and line.isascii():  # the common case is several times faster without csv
        return [" ".join(cell.split()) for cell in line.split(separator)] if line else []
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell exceeds csv's field size limit, so the line is not a header
        return [line]
    return list(map(_normalize_cell, cells))


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that gives the most lines the same cell count. Commas may be decimal, so they weigh 0.7."""
    lines = [line for line in lines if line.strip()][-30:]

    def score_delimiter(delimiter: str) -> float:
        widths = Counter(
            width for line in lines if delimiter in line and (width := len(split_line(line, delimiter))) > 1
        )
        return max(widths.values(), default=0) * (0.7 if delimiter == "," else 1)

    best = max(("\t", ";", ",", "|"), key=score_delimiter)
    return best if score_delimiter(best) > len(lines) / 5 else WHITESPACE


def parse_block(path: Path, block: str, first_line: int, separator: str, names: list[str]) -> pl.DataFrame:
    needs_strip = _needs_strip(block, separator)
    if separator == WHITESPACE:
        block = re.sub(r"[ \t\xa0]+", WHITESPACE, re.sub(r"(?m)^[ \t\xa0]+", "", block))
    elif f'{separator} "' in block:  # polars needs a quotation mark to start its cell
        block = re.sub(f'("[^"]*")|({re.escape(separator)}) (?=")', r"\1\2", block)
    data = (separator * (len(names) - 1) + "\n" + block).encode()  # polars takes the width from the first row
    schema = dict.fromkeys(names, pl.String)
    try:  # null_values="" also makes quoted empty cells null
        rows = pl.read_csv(
            data, has_header=False, separator=separator, schema=schema, null_values="", truncate_ragged_lines=True
        )[1:]
    except pl.exceptions.PolarsError:
        unbalanced = (number for number, line in enumerate(block.split("\n"), first_line) if line.count('"') % 2)
        raise make_parse_error(path, next(unbalanced, None), "a quotation mark is misplaced or unclosed") from None
    if needs_strip:
        rows = rows.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()))
    rows = rows.with_row_index(LINE, first_line)
    if '"' in block and rows.height < block.count("\n"):  # a quoted cell has line breaks
        break_count = pl.sum_horizontal(pl.col(names).str.count_matches("\n", literal=True))
        rows = rows.with_columns(pl.col(LINE) + break_count.cum_sum() - break_count)
    return rows


def _needs_strip(block: str, separator: str) -> bool:
    """Return whether any cell may have surrounding whitespace. This is much cheaper than stripping every cell."""
    if not block.isascii():
        return True
    data = np.frombuffer(block.encode(), np.uint8)
    space_offsets = np.flatnonzero(data == ord(" "))
    adjacent = np.concatenate([data[space_offsets - 1], data[space_offsets + 1]])  # in bounds: block ends in "\n"
    return bool(np.isin(adjacent, list(f'{separator}"\n'.encode())).any()) or (separator != "\t" and "\t" in block)


def find_skip_reasons(rows: pl.DataFrame, header_rows: Sequence[Sequence[str]]) -> pl.DataFrame:
    """Return the `line` of each row from parse_block, and the `reason` that it is not data, or null.

    The last column of rows holds the cells beyond the headings. header_rows are the lines above the first row.
    """
    cells = [pl.col(name) for name in rows.columns[1:]]
    headers = {"\n".join(row[: len(cells)]).rstrip("\n") for row in header_rows} - {""}
    first_cells = {next((i, cell) for i, cell in enumerate(header.split("\n")) if cell) for header in headers}
    candidates = rows.filter(pl.any_horizontal(pl.col(LINE).is_null(), *(cells[i] == cell for i, cell in first_cells)))
    repeated = [
        line for line, *row in candidates.iter_rows() if "\n".join(map(_normalize_cell, row)).rstrip("\n") in headers
    ]
    conditions = {
        "blank": pl.all_horizontal(cell.is_null() for cell in cells),
        "a repeated header": pl.col(LINE).is_in(repeated),
        "a comment": cells[0].str.starts_with("# ") | (cells[0].str.starts_with("#") & cells[1].is_null()),
        TOO_WIDE: cells[-1].is_not_null(),
    }
    return rows.select(
        LINE, reason=pl.coalesce(pl.when(test).then(pl.lit(reason)) for reason, test in conditions.items())
    )
