"""Write the cleaned table as an XLSX workbook.

XlsxWriter builds the workbook, its styles and its headers. The data rows are formatted with polars and inserted into
the sheets' XML, because XlsxWriter takes a Python call for each cell.
"""

import io
import shutil
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import polars as pl
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from ...pipeline.errors import HeadlandError

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767  # Excel's limits
_EPOCH_SERIAL, _MIN_SERIAL = 25_569, 61  # Excel's day numbers of 1970-01-01 and 1900-03-01; earlier ones are off by one
_NUMBER_FORMATS = ("yyyy-mm-dd hh:mm", "yyyy-mm-dd hh:mm:ss", "yyyy-mm-dd")
_MINUTE_STYLE, _SECOND_STYLE, _DATE_STYLE = 1, 2, 3  # XlsxWriter numbers styles in order of first use
_BATCH_CELLS = 500_000
_XML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(32), 0xFFFE, 0xFFFF) if chr(code) not in "\t\n"
}


def write_sheet_rows(chunks: Iterable[pl.DataFrame], directory: Path) -> list[tuple[Path, int]]:
    """Write the rows' XML to a file for each sheet that they need. Return each file and its row count."""
    sheets: list[tuple[Path, int]] = []
    for chunk in chunks:
        if chunk.width > MAX_SHEET_COLUMNS:
            raise HeadlandError(f"{chunk.width:,} columns exceed Excel's {MAX_SHEET_COLUMNS:,}; write .csv or .parquet")
        while chunk.height:
            if not sheets or sheets[-1][1] == MAX_SHEET_ROWS - 1:
                sheets.append((directory / f"rows-{len(sheets)}.xml", 0))
            path, row_count = sheets[-1]
            batch = chunk.head(min(MAX_SHEET_ROWS - 1 - row_count, _BATCH_CELLS // chunk.width))
            numbers = pl.int_range(row_count + 2, row_count + 2 + batch.height, eager=True)
            cells = [cell for column in batch for cell in _format_cells(column).get_columns()]
            parts = [pl.select('<row r="' + pl.lit(numbers).cast(pl.String) + '">').to_series(), *cells]
            rows = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
            with path.open("ab") as file:
                rows.select(pl.concat_str(pl.all())).write_csv(
                    file, include_header=False, quote_style="never", line_terminator="</row>"
                )
            sheets[-1], chunk = (path, row_count + batch.height), chunk[batch.height :]
    return sheets


def write_workbook(
    path: Path,
    headings: Sequence[str],
    sheets: Sequence[tuple[Path, int]],
    methods: str,
    tables: Mapping[str, pl.DataFrame],
) -> None:
    """Write the data `sheets` from `write_sheet_rows`, a sheet of `methods`, and one for each of `tables`."""
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(skeleton := io.BytesIO(), options) as book:
        for number_format in _NUMBER_FORMATS:
            book.add_format({"num_format": number_format})._get_xf_index()
        bold = book.add_format({"bold": True})
        time_format = book.add_format({"num_format": _NUMBER_FORMATS[0]})

        def add_sheet(name: str, names: Sequence[str], row_count: int) -> Worksheet:
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, row_count, len(names) - 1)
            for index, heading in enumerate(names):
                sheet.write_string(0, index, heading, bold)
                sheet.set_column(index, index, min(max(len(heading) + 4, 19), 40))
            return sheet

        for index, (_, row_count) in enumerate(sheets):
            sheet = add_sheet(f"Data {index + 1}" if index else "Data", headings, row_count)
            sheet._check_dimensions(row_count, len(headings) - 1)  # some readers stop at the declared dimension
        sheet = book.add_worksheet("Methods")
        sheet.set_column(0, 0, 140, book.add_format({"text_wrap": True, "valign": "top"}))
        sheet.write_column(0, 0, methods.splitlines())
        for name, table in tables.items():
            sheet = add_sheet(name, table.columns, table.height)
            for index, column in enumerate(table):
                sheet.write_column(1, index, column, time_format if column.dtype.is_temporal() else None)
    _insert_rows(zipfile.ZipFile(skeleton), [rows_path for rows_path, _ in sheets], path)


def _insert_rows(skeleton: zipfile.ZipFile, rows_paths: Sequence[Path], path: Path) -> None:
    paths_by_name = {f"xl/worksheets/sheet{number}.xml": entry for number, entry in enumerate(rows_paths, 1)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in skeleton.namelist():
            if (rows_path := paths_by_name.get(name)) is None:
                archive.writestr(name, skeleton.read(name))
                continue
            head, end_tag, tail = skeleton.read(name).partition(b"</sheetData>")
            needs_zip64 = rows_path.stat().st_size > 0.99 * zipfile.ZIP64_LIMIT
            with archive.open(name, "w", force_zip64=needs_zip64) as member, rows_path.open("rb") as rows:
                member.write(head)
                shutil.copyfileobj(rows, member, 1 << 20)
                member.write(end_tag + tail)


def _format_cells(column: pl.Series) -> pl.DataFrame:
    """Return each cell's XML. Text is an inline string, which a spreadsheet never evaluates."""
    cell, dtype = pl.first(), column.dtype
    if isinstance(dtype, pl.Enum):  # format each label once
        labels = _format_cells(dtype.categories).to_series()
        return labels.gather(column.to_physical()).fill_null("<c/>").to_frame()
    text = cell.cast(pl.String)
    if dtype.is_numeric():
        xml = pl.when(cell.cast(pl.Float64).is_finite()).then(pl.format("<c><v>{}</v></c>", text))
    elif dtype == pl.Boolean:
        xml = pl.format('<c t="b"><v>{}</v></c>', cell.cast(pl.Int8))
    elif dtype in (pl.Datetime, pl.Date):
        clock_ms = (cell.dt.replace_time_zone(None) if dtype == pl.Datetime else cell).dt.epoch("ms")
        serial = clock_ms / 86_400_000 + _EPOCH_SERIAL
        style = (
            _DATE_STYLE
            if dtype == pl.Date
            else pl.when(clock_ms % 60_000 == 0).then(_MINUTE_STYLE).otherwise(_SECOND_STYLE)
        )
        xml = pl.when(serial >= _MIN_SERIAL).then(pl.format('<c s="{}"><v>{}</v></c>', pl.lit(0) + style, serial))
        xml = xml.otherwise(pl.format('<c t="inlineStr"><is><t>{}</t></is></c>', text))
    else:
        if (column.cast(pl.String).str.len_chars() > MAX_CELL_LENGTH).any():
            raise HeadlandError(f"a cell in {column.name!r} exceeds Excel's {MAX_CELL_LENGTH:,} characters; write .csv")
        text = text.str.replace_all("(_x[0-9A-Fa-f]{4}_)", "_x005F$1").str.replace_many(_XML_ESCAPES)
        xml = pl.format('<c t="inlineStr"><is><t>{}</t></is></c>', text)
    return column.to_frame().select(xml.fill_null("<c/>"))
