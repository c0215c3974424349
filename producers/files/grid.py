"""Read the cells of delimited text or Parquet in chunks."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

import polars as pl

from ...pipeline.errors import HeadlandError
from ...pipeline.text import unescape_formulas
from .delimited import LINE, TOO_WIDE, detect_delimiter, find_skip_reasons, parse_block, split_line
from .options import SKIP_INVALID_HINT
from .text import Text, is_gzip, make_no_table_error, make_parse_error, open_bytes, read_bytes, slice_blocks
from .vocabulary import CELLS, join_patterns

MAX_COLUMNS = 5_010  # MAX_SENSORS_PER_FARM plus a few time columns
MAX_DECOMPRESSED_PARQUET_BYTES = 500_000_000
CHUNK_CELLS = 1_000_000
SKIPPED_ROWS = pl.Schema({LINE: pl.UInt32, "reason": pl.String})
SUMMARY_PATTERN = f"(?i)^{join_patterns(CELLS['summary'])}:?$"
_NOT_PARQUET = "this is not a Parquet file, or it is damaged"


@lru_cache(maxsize=20_000)
def normalize_header(heading: str) -> str:
    """Return heading in snake case: `Depth (m)` becomes `depth_m`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


@dataclass(frozen=True, eq=False)
class Grid:
    """Chunk columns are named by position, because headings may repeat. LINE is each row's line number."""

    path: Path
    headings: Sequence[str]
    heading_line: int | None
    separator: str | None  # None for Parquet
    iter_chunks: Callable[[], Iterator[pl.DataFrame]]
    sheet: str | None = None
    first_line: int = 1  # first_line and end_line are as given to text_grid
    end_line: int = 0
    # What iter_chunks has read, by each block's first line: the row count, and the SKIPPED_ROWS among those rows.
    blocks: dict[int, tuple[int, pl.DataFrame]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.path}, sheet {self.sheet}" if self.sheet else str(self.path)

    def find(self, *names: str) -> int | None:
        """Return the position of the first of names that matches a heading after normalization."""
        keys = [normalize_header(heading) for heading in self.headings]
        return next((keys.index(key) for key in map(normalize_header, names) if key in keys), None)

    def find_varying(self, name: str) -> int | None:
        """Return the position of column name if it has several distinct values in otherwise non-empty rows."""
        if (position := self.find(name)) is None:
            return None
        return position if len(self.read_distinct(position)) > 1 else None

    def read_distinct(self, position: int) -> set[str]:
        """Return the distinct values of a column in rows of data, stopping once there are several."""
        values = select_column(position).filter(pl.sum_horizontal(pl.exclude(LINE).is_not_null()) > 1).drop_nulls()
        distinct: set[str] = set()
        for chunk in self.iter_chunks():
            texts = chunk.select(values.unique().cast(pl.String)).to_series()
            distinct.update(texts.filter(~texts.str.contains(SUMMARY_PATTERN)))
            if len(distinct) > 1:
                break
        return distinct

    def col(self, *names: str) -> pl.Expr:
        if (position := self.find(*names)) is None:
            raise self.refusal(f"there is no column {names[0]!r}")
        return select_column(position)

    @lru_cache(maxsize=1)  # noqa: B019 (format detection rereads it; the cache retains only the latest grid)
    def read_first_chunk(self) -> pl.DataFrame:
        if (chunk := next(self.iter_chunks(), None)) is None:
            raise make_no_table_error(self.path, "there are no rows below the header")
        return chunk

    def read_first_number(self, name: str) -> float | None:
        """Return the value of a constant column, such as the latitude, or None if it is absent or empty."""
        if self.find(name) is None:
            return None
        rows = self.read_first_chunk().select(LINE, text=self.col(name)).filter(pl.col("text").str.contains(r"\d"))
        if rows.is_empty():
            return None
        line, text = rows.row(0)
        number = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", normalize("NFKC", text))  # accounting formats
        try:
            return float(number.replace(",", ".").replace("−", "-"))
        except ValueError:
            raise make_parse_error(self.path, line, f"{text[:40]!r} in column {name!r} is not a number") from None

    def get_names(self, chunk: pl.DataFrame, position: int) -> pl.Series:
        """Return a column of farm or sensor names, without CSV formula escaping or no-break spaces."""
        names = chunk[str(position)].cast(pl.String)
        return unescape_formulas(names.str.replace_all("\xa0", " ", literal=True)) if self.separator else names

    def refusal(self, cause: str) -> HeadlandError:
        """Return a parse error located at the header line."""
        return make_parse_error(self.path, self.heading_line, cause)


def select_column(position: int) -> pl.Expr:
    return pl.col(str(position))


def joined(*parts: pl.Expr, separator: str = "-") -> pl.Expr:
    """Concatenate integer columns, such as date parts, dropping the `.0` of a value like 2026.0."""
    return pl.concat_str((part.cast(pl.String).str.strip_suffix(".0") for part in parts), separator=separator)


@lru_cache(maxsize=1)
def split_head(text: Text) -> tuple[list[list[str]], str]:
    """Return the cells of text.head and the detected delimiter."""
    separator = detect_delimiter(text.head)
    return [split_line(line, separator) for line in text.head], separator


def grid_under(text: Text, *headings: str) -> Grid | None:
    """Find the first line of text.head that has all of headings (lower case), and return the grid below it."""
    for line_number, line in enumerate(text.head, 1):
        if headings[0] in (lowered := line.lower()) and all(heading in lowered for heading in headings):
            separator = detect_delimiter([line])
            if set(headings) <= set(map(normalize_header, row := split_line(line, separator))):
                return text_grid(text, separator, row, line_number, line_number + 1)
    return None


def text_grid(
    text: Text, separator: str, headings: Sequence[str], heading_line: int | None, first_line: int, end_line: int = 0
) -> Grid:
    """Return the stripped rows from first_line up to end_line (0 is EOF), without blanks, comments or headers."""
    _check_width(text.path, heading_line, len(headings))
    names = [str(position) for position in range(len(headings))]
    overflow, blocks = str(len(headings)), {}
    header_rows = [split_line(line, separator) for line in text.head[: first_line - 1]]

    def parse_chunks() -> Iterator[pl.DataFrame]:
        for line, block in slice_blocks(text.iter_blocks(), first_line, end_line):
            rows = parse_block(text.path, block, line + text.line_offset, separator, [*names, overflow])
            reasons = find_skip_reasons(rows, header_rows)
            blocks[line] = rows.height, (skipped := reasons.drop_nulls())
            if not text.skip_invalid and len(too_wide := skipped.filter(reason=TOO_WIDE)):
                message = f"the row has more cells than the {len(names)} headings{SKIP_INVALID_HINT}"
                raise make_parse_error(text.path, too_wide[LINE][0], message)
            if skipped.height < rows.height:
                yield (rows.filter(reasons["reason"].is_null()) if skipped.height else rows).drop(overflow)

    def iter_chunks() -> Iterator[pl.DataFrame]:
        return iter(_collect_chunks(parse_chunks)) if text.is_small else parse_chunks()

    heading_line = heading_line and heading_line + text.line_offset
    return Grid(text.path, headings, heading_line, separator, iter_chunks, text.sheet, first_line, end_line, blocks)


@lru_cache(maxsize=1_000)  # inference and validation read a file six times; at most about 200 MB
def _collect_chunks(parse_chunks: Callable[[], Iterator[pl.DataFrame]]) -> tuple[pl.DataFrame, ...]:
    return tuple(parse_chunks())


def open_parquet_grid(path: Path) -> Grid:
    with open_bytes(path):  # raises the shared error for a missing file
        source = read_bytes(path, MAX_DECOMPRESSED_PARQUET_BYTES) if is_gzip(path) else path.absolute()
    try:
        scan = pl.scan_parquet(source, glob=False)
        scan.collect_schema()
    except pl.exceptions.PolarsError:
        raise make_parse_error(path, None, _NOT_PARQUET) from None
    return open_frame_grid(path, scan)


def open_frame_grid(path: Path, scan: pl.LazyFrame) -> Grid:
    headings, blocks = scan.collect_schema().names(), {}
    _check_width(path, None, len(headings))

    def iter_chunks() -> Iterator[pl.DataFrame]:
        row_number = 1
        try:
            for chunk in scan.collect_batches(chunk_size=CHUNK_CELLS // max(len(headings), 1)):
                chunk.columns = [str(position) for position in range(len(headings))]
                blocks[row_number] = chunk.height, SKIPPED_ROWS.to_frame()
                yield chunk.with_row_index(LINE, row_number)
                row_number += chunk.height
        except pl.exceptions.PolarsError:
            raise make_parse_error(path, None, _NOT_PARQUET) from None

    return Grid(path, headings, None, None, iter_chunks, blocks=blocks)


def _check_width(path: Path, line: int | None, width: int) -> None:
    if width > MAX_COLUMNS:
        raise make_parse_error(path, line, f"there are {width:,} columns, and the limit is {MAX_COLUMNS:,}")
