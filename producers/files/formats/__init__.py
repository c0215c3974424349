"""One reader module per file format. Its `read` returns a Table, or None if the file has another format."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import polars as pl

from ....pipeline.errors import HeadlandError
from ..grid import open_frame_grid, open_parquet_grid, split_head
from ..infer.percent import scale_percent_columns
from ..infer.stated_units import apply_stated_units
from ..options import OptionRequiredError, ReadOptions
from ..source.workbook import read_sheets
from ..table import Location, Table
from ..text import NoTableError, Text, get_file_type, make_parse_error
from ..zones import find_stated_zone
from . import (
    agrimet,
    davis,
    ghcn,
    hobo,
    ismn,
    knmi,
    oklahoma,
    open_meteo,
    power,
    ref_et,
    spreadsheet,
    toa5,
    tomst,
    uscrn,
    zentra,
)
from .networks import apply_network
from .sections import find_section_starts

FORMATS = (ismn, power, open_meteo, toa5, hobo, zentra, davis, uscrn, ghcn, knmi, ref_et, agrimet, oklahoma, tomst)
FRAME_PATH = Path("frame")  # names a DataFrame in messages


def open_tables(
    source: Path | pl.DataFrame, options: ReadOptions, skipped: dict[str, str] | None = None
) -> list[Table]:
    """Return the tables of a file or a frame. skipped receives the reason that each other sheet is not read."""
    if isinstance(source, pl.DataFrame):
        return [apply_network(spreadsheet.build_table(open_frame_grid(FRAME_PATH, source.lazy()), "frame"), options)]
    match get_file_type(source):
        case "parquet" | "pq":
            return [apply_network(spreadsheet.build_table(open_parquet_grid(source), "Parquet"), options)]
        case "xlsx":
            return _read_workbook_tables(read_sheets(source), options, {} if skipped is None else skipped)
        case _:
            return _read_sections(Text(source, options.encoding, skip_invalid=options.skip_invalid), options)


def _read_table(text: Text, options: ReadOptions) -> Table:
    table = next(filter(None, (module.read(text, options) for module in FORMATS)), None)
    table = table or apply_network(spreadsheet.read(text), options)
    if (grid := table.grid).heading_line and not grid.end_line:
        rows = enumerate(split_head(text)[0][: grid.heading_line - text.line_offset - 1], text.line_offset + 1)
        lines = [line for line, row in rows if len(row) >= len(grid.headings) and spreadsheet.is_data_row(row)]
        if lines:
            raise make_parse_error(
                text.path, lines[0], f"this row of readings is above the header at line {grid.heading_line}"
            )
    return _apply_metadata(table, text.head[: max(grid.first_line - 2, 0)])


def _apply_metadata(table: Table, lines: list[str]) -> Table:
    """Fill the table's zone, units and location from lines such as `Time Zone,UTC-7` and `Latitude: 43.61`."""
    matches = (
        re.search(rf"(?i)\b{name}[\s:=,;\"]+(-?\d+\.\d+)\"?[,;\s]*$", "\n".join(lines), re.MULTILINE)
        for name in ("latitude", "longitude")
    )
    coordinates = [float(match[1]) for match in matches if match]
    location = Location(*coordinates) if len(coordinates) == 2 and table.place == Location() else table.place
    table = apply_stated_units(table, lines)
    return replace(table, zone=find_stated_zone(lines) if table.zone is None else table.zone, place=location)


def _read_sections(text: Text, options: ReadOptions) -> list[Table]:
    """Return one table, or one for each header if it changes within the file, as after a new logger program."""
    table = _read_table(text, options)
    if not (starts := find_section_starts(text, table.grid)):
        return [table]
    sections = (replace(text, line_offset=start - 1, end_line=end) for start, end in pairwise([1, *starts, 0]))
    tables = [_read_table(section, options) for section in sections]
    note = f"The header changes at line {starts[0]} of {text.path.name}, and each part is read under its own."
    return [
        replace(part, zone=table.zone if part.zone is None else part.zone, notes=[*part.notes, note]) for part in tables
    ]


def _read_workbook_tables(sheets: dict[str, Text], options: ReadOptions, skipped: dict[str, str]) -> list[Table]:
    """Read the largest sheet that is a table, and its continuations: other months, or other logger configurations."""
    candidates = [name for name in sheets if not name.startswith(zentra.UNCALIBRATED_SHEET_PREFIX)] or list(sheets)
    candidates.sort(key=lambda name: -len(sheets[name].content or ""))
    tables, metadata = {}, []
    reasons = dict.fromkeys(sheets, "uncalibrated readings")
    for name in candidates:
        try:
            tables[name] = scale_percent_columns(
                _read_table(replace(sheets[name], skip_invalid=options.skip_invalid), options)
            )
            reasons[name] = "its columns differ from the largest sheet's"
        except OptionRequiredError:
            raise
        except HeadlandError as error:
            if not isinstance(error, NoTableError) and name == candidates[0]:
                raise
        if name not in tables or "meta" in name.lower():
            reasons[name] = "not a table of readings"
            metadata += sheets[name].head if (sheets[name].content or "").strip() else []
    main = next(iter(tables.values()), None) or _read_table(sheets[candidates[0]], options)
    selected = [name for name in sheets if name in tables and _is_continuation(tables[name], main)]
    skipped |= {f"{main.grid.path}, sheet {name}": reasons[name] for name in sheets if name not in selected}
    return [_apply_metadata(tables[name], metadata) for name in selected]


def _is_continuation(table: Table, main: Table) -> bool:
    return table.grid.headings == main.grid.headings or table.format == main.format == zentra.FORMAT
