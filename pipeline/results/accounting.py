"""What was read from each input file, and why the rest was not: `inputs.json` in an output directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..text import format_count, format_list

ACCOUNTING_FILE = "inputs.json"
MAX_LINE_RANGES = 100  # stored per reason; the count is always complete
_MAX_LISTED_NAMES = 30

type LineRanges = Sequence[tuple[int, int]]  # first and last line, inclusive


@dataclass(frozen=True)
class SkippedRows:
    reason: str  # such as "repeated header"
    count: int
    lines: LineRanges

    def describe(self) -> str:
        return f"{format_count(self.count, 'row')} ({format_lines(self.lines)}): {self.reason}"


@dataclass(frozen=True)
class ColumnAccount:
    """A column of a wide table, or a sensor of a long one."""

    heading: str
    sensor: str | None = None  # None unless the column is stored as a sensor
    quantity: str | None = None
    unit: str | None = None
    reading_count: int = 0  # including duplicates
    role: str | None = None  # time, farm, sensor, value or unit, for a column that is read but is not a sensor
    reason: str | None = None  # why the column was not read


@dataclass(frozen=True)
class FileAccount:
    """One table. `row_count` is every row below the header, and equals `stored_row_count` plus `skipped_rows`."""

    name: str  # of the file, and of the sheet in a workbook
    format: str
    station: str | None  # None unless the files are several stations
    row_count: int
    stored_row_count: int
    skipped_rows: Sequence[SkippedRows] = ()
    columns: Sequence[ColumnAccount] = ()

    @property
    def skipped_columns(self) -> list[ColumnAccount]:
        return [column for column in self.columns if column.reason]


@dataclass(frozen=True)
class SkippedFile:
    name: str
    reason: str


@dataclass(frozen=True)
class Accounting:
    files: Sequence[FileAccount] = ()
    skipped_files: Sequence[SkippedFile] = ()  # including a workbook's sheets

    def summarize(self) -> str:
        """Return a sentence such as `Read 718 of 720 rows and 5 of 7 columns in 2 tables.`"""
        stored_count = sum(file.stored_row_count for file in self.files)
        rows = f"{stored_count:,} of {format_count(sum(file.row_count for file in self.files), 'row')}"
        headings = {column.heading for file in self.files for column in file.columns}
        read_headings = {column.heading for file in self.files for column in file.columns if not column.reason}
        columns = f" and {len(read_headings):,} of {format_count(len(headings), 'column')}" if headings else ""
        return f"Read {rows}{columns}" + (f" in {len(self.files):,} tables." if len(self.files) > 1 else ".")

    def describe(self) -> list[str]:
        """Return sentences for a terminal: the summary, then what was not read, by reason."""
        if not self.files:
            return []
        rows, columns, files = {}, {}, {}
        for file in self.files:
            suffix = f" of {file.name}" if len(self.files) > 1 else ""
            for skipped in file.skipped_rows:
                rows.setdefault(skipped.reason, {})[format_lines(skipped.lines) + suffix] = skipped.count
        read_headings = {column.heading for file in self.files for column in file.columns if not column.reason}
        for column in (column for file in self.files for column in file.skipped_columns):
            if column.heading not in read_headings:
                columns.setdefault(column.reason, {})[column.heading] = None
        for skipped_file in self.skipped_files:
            files.setdefault(skipped_file.reason, []).append(skipped_file.name)
        return [
            self.summarize(),
            *(
                f"Not stored: {format_count(sum(counts.values()), 'row')} ({reason}), at {format_list([*counts], 3)}."
                for reason, counts in rows.items()
            ),
            *(
                f"Not checked: {format_list(list(names), _MAX_LISTED_NAMES)} ({reason})."
                for reason, names in columns.items()
            ),
            *(f"Not read: {format_list(names, _MAX_LISTED_NAMES)} ({reason})." for reason, names in files.items()),
        ]


def format_lines(ranges: LineRanges, limit: int = 3) -> str:
    """Return text such as `line 25` or `lines 482-577, 600`."""
    texts = [f"{first}-{last}" if last > first else str(first) for first, last in ranges]
    is_single = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return f"line{'' if is_single else 's'} {format_list(texts[:limit])}{' and others' if len(texts) > limit else ''}"


def write_accounting(accounting: Accounting, directory: Path) -> None:
    (directory / ACCOUNTING_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(accounting)))


def read_accounting(directory: Path) -> Accounting | None:
    """Return None for a simulation's output, or for a directory that an earlier release wrote."""
    path = directory / ACCOUNTING_FILE
    return msgspec.json.decode(path.read_bytes(), type=Accounting) if path.exists() else None
