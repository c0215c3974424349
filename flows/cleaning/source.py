"""Read a recording's table again, with each row's raw cells beside its parsed time and values."""

from collections.abc import Iterator

import polars as pl

from ...producers.files.grid import LINE
from ...producers.files.recording import Recording
from ...producers.files.source.scan import WRONG_CLOCK


def iter_source_chunks(recording: Recording, table_index: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each chunk of the table's grid, and its parsed rows, which are null for a row with a wrong clock.

    Any other row that was not read, such as a footnote or a row of totals, is omitted.
    """
    misdated_lines = recording.get_skipped_rows(table_index).filter(reason=WRONG_CLOCK)[LINE].implode()
    parsed = recording.iter_rows(table_index)
    if (pending := next(parsed, None)) is None:
        return
    for cells in recording.tables[table_index].grid.iter_chunks():
        if cells.is_empty():
            continue
        last_line = cells[LINE][-1]
        while (pending.is_empty() or pending[LINE][-1] < last_line) and (more := next(parsed, None)) is not None:
            pending = pl.concat([pending, more])
        count = pending[LINE].search_sorted(last_line, "right")
        rows, pending = pending[:count], pending[count:]
        if rows.height != cells.height:
            cells = cells.filter(pl.col(LINE).is_in(rows[LINE].implode()) | pl.col(LINE).is_in(misdated_lines))
            rows = cells.select(LINE).join(rows, LINE, "left", maintain_order="left")
        if rows.height:
            yield cells, rows
