"""Convert the sheets of an XLSX workbook to CSV text, so that every format reader can parse them."""

import io
import re
import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from ..text import Text, check_decompressed_size, make_no_table_error, make_parse_error, read_bytes

MAX_WORKBOOK_BYTES = 200_000_000  # decompressed, because a workbook is loaded into memory
MAX_SHEET_CELLS = 20_000_000  # the used range, including empty cells


def read_sheets(path: Path) -> dict[str, Text]:
    """Return the non-empty sheets by name."""
    data = read_bytes(path, MAX_WORKBOOK_BYTES)
    try:
        _check_size(path, zipfile.ZipFile(io.BytesIO(data)))
        book = fastexcel.read_excel(data)
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    except zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError:
        raise make_parse_error(path, None, "this is not an XLSX workbook, or it is damaged") from None
    if not (sheets := [sheet for sheet in sheets if sheet.width]):
        raise make_no_table_error(path, "the workbook is empty")
    return {
        sheet.name: Text(path, content=pl.DataFrame(sheet).write_csv(include_header=False), sheet=sheet.name)
        for sheet in sheets
    }


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    hint = "; save it as CSV"
    check_decompressed_size(path, sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES, hint)
    for xml in (archive.read(name) for name in archive.namelist() if "worksheets/" in name):
        last_row = re.match(rb'r="[A-Z]+(\d+)', xml[xml.rfind(b"<c ") + 3 :])
        last_column = max(set(re.findall(rb'<c r="([A-Z]+)', xml)), key=lambda name: (len(name), name), default=b"")
        width = sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(last_column)))
        if last_row and int(last_row[1]) * width > MAX_SHEET_CELLS:
            raise make_parse_error(path, None, f"a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells{hint}")
