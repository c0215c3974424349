"""Read plain or gzipped text files in blocks, within size limits."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, cast

lazy import charset_normalizer

from ...pipeline.errors import HeadlandError
from .options import Guess, asking

MAX_LINE_CHARACTERS = 1_000_000
MAX_DECOMPRESSED_BYTES = 20_000_000_000
MAX_COMPRESSION_RATIO = 300  # readings compress about 10:1, and a file of one repeated byte 1,000:1
BLOCK_CHARACTERS = 4_000_000
HEAD_LINES = 200
_MAX_SMALL_FILE_BYTES = 50_000
_MAX_CELL_LINES = 20
_ENCODING_SAMPLE_BYTES = 100_000
_OPEN_CELL = re.compile(r'(^|[,;\t|]) ?"([^"]|"")*$')
# A logger file has too few non-ASCII bytes to distinguish code pages: with cp1250 listed, cp1252 is misdetected.
_CANDIDATE_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]


class NoTableError(HeadlandError):
    """The file holds no table of readings. In a directory, such a file is skipped."""


def make_no_table_error(path: Path, message: str) -> NoTableError:
    return NoTableError(f"{path}: {message}")


def make_parse_error(path: Path, line: int | None, message: str) -> HeadlandError:
    label = "row" if get_file_type(path) in ("parquet", "xlsx") else "line"
    return HeadlandError(f"{path}, {label} {line}: {message}" if line else f"{path}: {message}")


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def get_file_type(path: Path) -> str:
    """Return the lower-case extension without `.gz`: `csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.stem if is_gzip(path) else path).suffix.lower().removeprefix(".")


def get_stem(path: Path) -> str:
    return Path(path.stem).stem if is_gzip(path) else path.stem


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if not path.is_file():
        raise make_parse_error(path, None, "this directory is not an export" if path.is_dir() else "no such file")
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise make_parse_error(path, None, "the gzip file is damaged or truncated") from None


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    with open_bytes(path) as stream:
        data = stream.read(limit_bytes + 1)
    check_decompressed_size(path, len(data), limit_bytes)
    return data


def check_decompressed_size(path: Path, size_bytes: int, limit_bytes: int, hint: str = "") -> None:
    if size_bytes > limit_bytes:
        raise make_parse_error(path, None, f"it decompresses to more than the limit of {limit_bytes:,} bytes{hint}")


def _detect_encoding(data: bytes) -> str | None:
    # The default threshold rejects a short file whose header is mostly unit symbols.
    match = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=_CANDIDATE_ENCODINGS).best()
    return None if match is None else match.encoding.replace("utf_8", "utf-8-sig").replace("_", "-")


def _has_unclosed_quote(block: str) -> bool:
    return '"' in block and block.count('"') % 2 == 1  # `in` is much faster than count


def slice_blocks(blocks: Iterator[tuple[int, str]], first_line: int, end_line: int) -> Iterator[tuple[int, str]]:
    """Yield the non-empty parts of numbered blocks from first_line up to end_line, which is 0 for no limit."""
    for line, block in blocks:
        if end_line and line >= end_line:
            return
        if end_line:
            block = block[: len(block) - len(block.split("\n", end_line - line)[-1])]
        if (skip_count := first_line - line) > 0:
            line, block = first_line, "".join(block.split("\n", skip_count)[skip_count:])
        if block:
            yield line, block


@dataclass(frozen=True, eq=False)
class Text:
    """A plain or gzipped text file, or the CSV `content` of a worksheet."""

    path: Path
    encoding: str | None = None  # None detects it
    content: str | None = None
    sheet: str | None = None
    skip_invalid: bool = False  # skip rows with too many cells
    line_offset: int = 0  # a section of a file starts after this many lines, and numbers its own from 1
    end_line: int = 0  # of a section, exclusive; 0 is the end of the file

    @cached_property
    def head(self) -> list[str]:
        """The first HEAD_LINES lines, for format detection. A row with quoted line breaks is on its last line."""
        block = "".join(block for _, block in islice(self.iter_blocks(size=200_000), 2 if self.line_offset else 1))
        if not block.strip():
            raise make_no_table_error(self.path, "the file is empty")
        lines = block.split("\n", HEAD_LINES)[:-1]
        for index in range(len(lines) - 1):
            line = lines[index]
            is_open = _has_unclosed_quote(line) and _OPEN_CELL.search(line)
            if is_open and any(map(_has_unclosed_quote, lines[index + 1 : index + _MAX_CELL_LINES])):
                lines[index : index + 2] = "", f"{line} {lines[index + 1]}"
        return lines

    @cached_property
    def is_small(self) -> bool:
        """Whether parsing costs mostly a fixed overhead, and the parsed cells are cheap to retain."""
        if self.content is not None:
            return len(self.content) <= _MAX_SMALL_FILE_BYTES
        return self.path.stat().st_size <= _MAX_SMALL_FILE_BYTES and not is_gzip(self.path)

    def iter_blocks(self, size: int = BLOCK_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Yield the first line number and the text of each block: about `size` characters of complete lines."""
        blocks = slice_blocks(self._iter_file_blocks(size), self.line_offset + 1, self.end_line)
        return ((line - self.line_offset, block) for line, block in blocks)

    def _iter_file_blocks(self, size: int) -> Iterator[tuple[int, str]]:
        line, character_count = 1, 0
        with self._open() as stream:
            ratio_limit = max(MAX_COMPRESSION_RATIO * self.path.stat().st_size, 10 * BLOCK_CHARACTERS)
            while block := stream.read(size):
                block += stream.readline(MAX_LINE_CHARACTERS + 1)
                while _has_unclosed_quote(block) and len(block) < size + 10_000 and (more := stream.readline(10_000)):
                    block += more  # a quoted cell may contain line breaks
                self._check_line_lengths(block, line)
                character_count += len(block)
                if is_gzip(self.path):
                    check_decompressed_size(self.path, character_count, min(MAX_DECOMPRESSED_BYTES, ratio_limit))
                yield line, block if block.endswith("\n") else block + "\n"
                line += block.count("\n")

    def _check_line_lengths(self, block: str, first_line: int) -> None:
        start = 0
        while len(block) - start > MAX_LINE_CHARACTERS:
            if (end := block.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)) < 0:
                message = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise make_parse_error(self.path, first_line + block.count("\n", 0, start), message)
            start = end + 1

    @cached_property
    def _detected_encoding(self) -> str:
        with open_bytes(self.path) as stream:
            sample = stream.read(_ENCODING_SAMPLE_BYTES)
        try:  # first, because the library takes some valid UTF-8 for cp1252
            codecs.getincrementaldecoder("utf-8")().decode(sample)
        except UnicodeDecodeError:
            return _detect_encoding(sample) or "utf-8-sig"
        return "utf-8-sig"

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        if self.content is not None:
            yield io.StringIO(self.content)
            return
        encoding = self.encoding or self._detected_encoding
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise HeadlandError(f"unknown encoding {encoding!r}; use a name such as cp1252 or utf-16") from None
        try:
            with open_bytes(self.path) as stream:
                yield io.TextIOWrapper(stream, encoding=encoding)
        except UnicodeDecodeError as decode_error:
            name = encoding.removesuffix("-sig").upper()
            message = f"this is not {name} text; save it as UTF-8, or give its --encoding, such as cp1252 or utf-16"
            error = make_parse_error(self.path, None, message)
            if detected := _detect_encoding(decode_error.object):
                error = asking(error, Guess("encoding", detected.removesuffix("-sig"), "detected from its bytes"))
            raise error from None
