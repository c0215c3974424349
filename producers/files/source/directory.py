"""Expand directories to the files that may hold readings, and open their tables."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ....pipeline.errors import HeadlandError
from ..formats import open_tables
from ..options import ReadOptions
from ..table import Table
from ..text import NoTableError, get_file_type, make_parse_error
from .log_reader import is_export, is_log

MAX_DIRECTORY_FILES = 10_000
_TABLE_TYPES = ("csv", "tsv", "txt", "dat", "xlsx", "parquet", "pq", "stm", "mts", "mdf", "out", "tab", "asc")
_METHODS_SUFFIX = ".methods.txt"  # of the file that `headland clean` writes beside its output

type Source = Path | pl.DataFrame


class Inputs:
    """The sources that paths name. A file that was found in a directory is skipped if it holds no readings."""

    def __init__(self, paths: Sequence[Source], excluded_paths: Sequence[Path]) -> None:
        self.sources: list[Source] = []
        self.skipped: dict[str, str] = {}  # the reason, by the name of a file or a sheet
        self._found: set[Path] = set()
        self._excluded = {path.resolve() for path in excluded_paths}
        for path in paths:
            if isinstance(path, Path) and path.is_dir() and not is_export(path):
                self._add_directory(path)
            else:
                self.sources.append(path)
        parents = [str(path if path.is_dir() else path.parent) for path in paths if isinstance(path, Path)]
        try:
            self._root = os.path.commonpath(parents)
        except ValueError:  # only frames, or both relative and absolute paths
            self._root = "."

    def open_tables(self, options: ReadOptions) -> list[Table]:
        """Return the tables of every source. A directory's daily summaries are skipped if it has finer readings."""
        tables = []
        for source in self.sources:
            try:
                tables += open_tables(source, options, self.skipped)
            except NoTableError as error:
                self.skip_file(source, error)
        if not tables:
            name, reason = next(iter(self.skipped.items()))
            raise HeadlandError(f"no file holds a table of readings; for example, {name}: {reason}")
        is_mixed = not all(table.is_daily for table in tables)
        summaries = [table for table in tables if is_mixed and table.is_daily and table.grid.path in self._found]
        self.skipped |= {table.grid.name: "daily rows, beside finer readings; replay it alone" for table in summaries}
        return [table for table in tables if table.grid.name not in self.skipped]

    def get_relative_name(self, name: str) -> str:
        """Return a file's name relative to the directory that holds all the inputs, which results should not reveal."""
        return name.removeprefix(f"{self._root or os.curdir}{os.sep}")

    def skip_file(self, source: Source, error: NoTableError) -> None:
        """Record error as the reason for a file that was found in a directory, and otherwise raise it."""
        if not isinstance(source, Path) or source not in self._found:
            raise error
        self.skipped[str(source)] = str(error).removeprefix(str(source)).lstrip(",: ")

    def _add_directory(self, directory: Path) -> None:
        files = []
        for path in self._iter_files(directory):
            files.append(path)
            if len(files) > MAX_DIRECTORY_FILES:
                raise make_parse_error(directory, None, f"it has more than the limit of {MAX_DIRECTORY_FILES:,} files")
        if not files:
            raise make_parse_error(directory, None, "this directory is not an export, and holds no file of readings")
        if tables := [path for path in files if not is_log(path)]:
            self.skipped |= {str(path): "an observation log, beside tables" for path in files if is_log(path)}
        self.sources += tables or files
        self._found.update(tables)

    def _iter_files(self, directory: Path) -> Iterator[Path]:
        for path in sorted(directory.iterdir()):
            if path.name.startswith((".", "~$")):  # hidden, or a spreadsheet's lock file
                continue
            if reason := self._find_skip_reason(path):
                self.skipped[str(path)] = reason
            elif path.is_dir():
                yield from self._iter_files(path)
            else:
                yield path

    def _find_skip_reason(self, path: Path) -> str | None:
        if path.resolve() in self._excluded or path.name.lower().startswith("annotations"):
            return "the catalog, the annotations or the output"
        if path.is_dir():
            is_output = (path / "findings.jsonl").exists() or is_export(path)
            return "a link to a directory" if path.is_symlink() else "Headland's output" if is_output else None
        if path.name.endswith(_METHODS_SUFFIX) or path.with_name(path.name + _METHODS_SUFFIX).exists():
            return "Headland's output"
        is_supported = path.is_file() and (get_file_type(path) in _TABLE_TYPES or is_log(path))
        return None if is_supported else "not a supported type of file"
