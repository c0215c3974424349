"""Account for each row and column of a table."""

from collections.abc import Iterator, Sequence

import polars as pl

from ....pipeline.catalog import Catalog
from ....pipeline.results.accounting import ColumnAccount, FileAccount, SkippedRows
from ..grid import LINE, SKIPPED_ROWS
from ..infer.catalog import CatalogDraft
from ..meanings import find_role_positions
from ..parse.rows import NO_READINGS
from ..source.scan import TableScan
from ..text import make_parse_error
from .duplicates import Duplicates
from .segments import merge_lines

_UNUSED = "not among the columns that are checked in this format"
_MAX_CONFLICT_FRACTION, _MIN_REFUSED_CONFLICTS = 0.25, 10  # of a table's rows, with other rows of that table


def list_skipped_rows(scan: TableScan, repeated_rows: pl.DataFrame) -> pl.DataFrame:
    """Return the SKIPPED_ROWS of a table, given its part of `Duplicates.rows`."""
    above = [skipped for _, skipped in scan.table.grid.blocks.values()]
    parts = [*above, *scan.state.skipped_rows, scan.skipped_rows, repeated_rows.select(LINE, "reason")]
    if not (parts := [part for part in parts if part.height]):
        return SKIPPED_ROWS.to_frame()
    rows = pl.concat(part.cast(SKIPPED_ROWS) for part in parts).sort(LINE)
    is_text = pl.any_horizontal(
        False, *(pl.col(LINE).is_in(pl.concat(lines).implode()) for lines in scan.state.invalid_lines.values())
    )
    is_only_text = is_text & (pl.col("reason") == NO_READINGS)
    return rows.with_columns(reason=pl.when(is_only_text).then(pl.lit("text in place of a number")).otherwise("reason"))


def build_file_account(
    scan: TableScan, repeated_rows: pl.DataFrame, catalog: Catalog, draft: CatalogDraft | None
) -> FileAccount:
    table, groups = scan.table, list_skipped_rows(scan, repeated_rows).group_by("reason", maintain_order=True)
    skipped = [SkippedRows(reason, rows.height, merge_lines(rows[LINE])) for (reason,), rows in groups]
    row_count = sum(count for count, _ in table.grid.blocks.values())
    stored_count = int(scan.segments["row_count"].sum()) - repeated_rows.height
    columns = list(_iter_column_accounts(scan, catalog, draft))
    return FileAccount(scan.name, table.format, table.station, row_count, stored_count, skipped, columns)


def _iter_column_accounts(scan: TableScan, catalog: Catalog, draft: CatalogDraft | None) -> Iterator[ColumnAccount]:
    table, grid = scan.table, scan.table.grid
    counts = dict(scan.series.group_by("sensor", maintain_order=True).agg(pl.sum("count")).iter_rows())
    roles = {int(name): "time" for name in table.time.meta.root_names()}
    roles |= {table.farm: "farm", table.sensor: "sensor", table.value: "value", table.unit: "unit"}
    read, skipped = (
        {column.position: column for column in columns} for columns in (table.columns, table.skipped_columns)
    )
    other_reasons = {"station": "the station's name", "index": "a row number", "time": "another column gives the time"}
    reasons = {i: reason for role, reason in other_reasons.items() for i in find_role_positions(grid.headings, role)}
    for position, heading in enumerate(grid.headings):
        if column := read.get(position):
            count = counts.get(column.name, 0)
            yield ColumnAccount(
                heading, column.name, column.measures, column.unit, count, reason=None if count else "empty"
            )
        elif position in roles:
            yield ColumnAccount(heading or f"column {position + 1}", role=roles[position])
        elif heading:
            reason = (column := skipped.get(position)) and (draft.get_reason(column.name) if draft else column.reason)
            yield ColumnAccount(heading, reason=reasons.get(position) or reason or _UNUSED)
        elif grid.read_first_chunk()[str(position)].count():
            yield ColumnAccount(
                f"column {position + 1}",
                reason="it has no heading" if any(grid.headings) and grid.heading_line else _UNUSED,
            )
    if table.is_long:
        sensors = {sensor.name: sensor for farm in scan.series["farm"].unique() for sensor in catalog.get(farm, ())}
        for name, count in counts.items():
            if sensor := sensors.get(name):
                yield ColumnAccount(name, name, sensor.quantity.label, sensor.unit, count)
            else:
                reason = (draft and draft.get_reason(name)) or "not in the catalog"
                yield ColumnAccount(name, name, reading_count=count, reason=f"stored unassessed: {reason}")


def reject_mixed_series(scans: Sequence[TableScan], duplicates: Duplicates) -> None:
    """Raise an error if much of a table conflicts with itself: keeping each first value could discard a frost."""
    conflicts = duplicates.conflicts.filter(pl.col("table") == pl.col("kept_table"))
    for (index,), rows in conflicts.group_by("table", maintain_order=True):
        scan, count, first = scans[index], rows[LINE].n_unique(), rows.row(0, named=True)
        if count >= max(_MIN_REFUSED_CONFLICTS, _MAX_CONFLICT_FRACTION * scan.segments["row_count"].sum()):
            message = (
                f"{count:,} rows conflict with earlier rows of the same time, as this one does with line "
                f"{first['kept_line']}. If the file holds several stations, head their column `farm`; if the times "
                "lack the hour or AM and PM, add them; or give --skip-invalid to keep each first row"
            )
            raise make_parse_error(scan.table.grid.path, first[LINE], message)
