"""Find where a text file's header is repeated with changes, as after a new logger program or a change of units."""

import re
from collections.abc import Iterator

from ..delimited import split_line
from ..grid import Grid, split_head
from ..text import Text
from .spreadsheet import is_data_cell

type _Rows = list[list[str]]


def find_section_starts(text: Text, grid: Grid) -> list[int]:
    """Return the first line of each repetition of grid's header that differs from the one before it."""
    if not grid.heading_line or not grid.separator or grid.end_line:
        return []
    header, heading_index = split_head(text)[0][: grid.first_line - 1], grid.heading_line - 1
    starts = []
    for line, above, below in _iter_repetitions(text, grid, grid.separator, heading_index):
        has_title = bool(above) and _get_label(above[0]) == _get_label(header[0]) != ""
        has_units = len(below) > 1 and not any(map(is_data_cell, below[1]))
        rows = [*(above if has_title else header[:heading_index]), *(below if has_units else below[:1])]
        if rows != header[: len(rows)]:
            starts.append(line - len(above) if has_title else line)
            header = rows + header[len(rows) :]
    return starts


def _iter_repetitions(text: Text, grid: Grid, separator: str, heading_index: int) -> Iterator[tuple[int, _Rows, _Rows]]:
    """Yield each later line that starts like the headings, with the rows above it and from it that a header spans."""
    if not (prefix := re.match(rf"[{separator} ]*[^{separator}]+{separator}", text.head[heading_index])):
        return
    for first_line, block in text.iter_blocks():
        lines = block.split("\n") if prefix[0] in block else []
        for index, line in enumerate(lines):
            if line.startswith(prefix[0]) and first_line + index >= grid.first_line:
                spans = (
                    lines[max(index - heading_index, 0) : index],
                    lines[index : index + grid.first_line - 1 - heading_index],
                )
                above, below = ([split_line(row, separator) for row in span] for span in spans)
                yield first_line + index, above, below


def _get_label(row: list[str]) -> str:
    """Return `Plot Title` for the row `Plot Title: 21700455`."""
    return "".join(row[:1]).partition(":")[0]
