"""Read Campbell Scientific's TOA5, whose four header lines are the logger, field names, units and processing."""

from ..grid import normalize_header, split_head, text_grid
from ..meanings import described
from ..options import ReadOptions
from ..table import Table
from ..text import Text, make_parse_error


def read(text: Text, options: ReadOptions) -> Table | None:
    rows, separator = split_head(text)
    lines = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
    if (start := next((i for i, (_, row) in enumerate(lines) if normalize_header(row[0]) == "toa5"), None)) is None:
        return None
    if len(lines) < start + 4:
        raise make_parse_error(text.path, None, "the TOA5 header has fewer than four lines")
    (names_line, names), (_, units), (processing_line, _) = lines[start + 1 : start + 4]
    grid = text_grid(text, separator, names, names_line, processing_line + 1)
    columns = [
        described(position, name, unit=unit)
        for position, (name, unit) in enumerate(zip(names, units + [""] * len(names), strict=False))
        if normalize_header(name) not in ("", "timestamp", "record") and unit != "TS"
    ]
    return Table("Campbell TOA5", grid, grid.col("timestamp"), columns, station="".join(lines[start][1][1:2]) or None)
