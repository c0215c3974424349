"""Build the rows that a table lacks within short gaps, with their times written as the table writes its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from ...pipeline.model.records import TIME
from .gaps import find_gaps, list_gap_points
from .layout import Role
from .render import TableRenderer

_SAMPLE_ROWS = 300
_TOKEN = re.compile(r"\d+|[A-Za-z]+|.")
_DIRECTIVES = "%Y %m %d %H %M %S %-m %-d %-H %I %-I %y %j %-j %p %P %b %B %a %A %H%M %-H%M %H%M%S %Y%m%d %Y%m%d%H"
_CLOCK = pl.col("clock").cast(pl.Datetime("ms"))
_UTC_OFFSET_MS = pl.col("clock") - pl.col("time").to_physical()
# What a token of a timestamp can stand for.
_FIELDS = [
    *(_CLOCK.dt.strftime(directive) for directive in (*_DIRECTIVES.split(), "%Y%m%d%H%M", "%Y%m%d%H%M%S")),
    *(_UTC_OFFSET_MS.abs().cast(pl.Datetime("ms")).dt.strftime(directive) for directive in ("%H", "%H%M")),
    *(pl.col("time").dt.epoch(unit).cast(pl.String) for unit in ("s", "ms")),
]


@dataclass
class _RowSeries:
    """The rows of one farm, or of one sensor in a long table, over all tables that have the same columns."""

    renderer: TableRenderer
    cells: pl.DataFrame  # the first row, for the names that inserted rows repeat
    rows: pl.DataFrame
    times: list[pl.DataFrame] = field(default_factory=list)


class MissingRowBuilder:
    def __init__(self, max_gap_s: float) -> None:
        self._max_gap_s = max_gap_s
        self._series: dict[tuple[object, ...], _RowSeries] = {}
        self._formats: dict[int, dict[str, pl.Expr] | None] = {}  # by the id of a renderer
        self.unformatted_paths: dict[str, None] = {}  # an ordered set of the files whose times cannot be reproduced

    def add_chunk(self, renderer: TableRenderer, cells: pl.DataFrame, rows: pl.DataFrame) -> None:
        is_read = rows["time"].is_not_null()
        cells, rows = cells.filter(is_read), rows.filter(is_read)
        if rows.height and id(renderer) not in self._formats:
            step = rows.height // _SAMPLE_ROWS + 1
            self._formats[id(renderer)] = _infer_formats(renderer, cells.gather_every(step), rows.gather_every(step))
        keys = ["farm", "sensor"] if renderer.table.is_long else ["farm"]
        signature = *renderer.columns, *(column.name for column in renderer.table.columns)
        for key, group in rows.select(*keys, "time", "clock").with_row_index().group_by(keys, maintain_order=True):
            first = _RowSeries(renderer, cells[group["index"][:1]], rows[group["index"][:1]])
            self._series.setdefault((*signature, *key), first).times.append(group.select("time", "clock"))

    def iter_chunks(self) -> Iterator[tuple[TableRenderer, pl.DataFrame, pl.DataFrame]]:
        """Yield the cells and the parsed rows, with no values, of each series' missing rows."""
        for series in self._series.values():
            times = pl.concat(series.times).unique("time").sort("time")
            times_ms = times["time"].to_physical().to_numpy()
            gap_indices, points_ms = list_gap_points(gaps := find_gaps(times_ms, self._max_gap_s))
            if not len(points_ms):
                continue
            if (formats := self._formats[id(series.renderer)]) is None:
                self.unformatted_paths[series.renderer.table.grid.path.name] = None
                continue
            offsets_ms = times["clock"].to_numpy() - times_ms
            before, after = (offsets_ms[gaps.indices[gap_indices] + side] for side in (0, 1))
            # Where the UTC offset changes within a gap, the clock time of its rows is unknown.
            new_times = pl.DataFrame({"time": points_ms, "clock": points_ms + before}).filter(before == after)
            new_times = new_times.cast({"time": TIME})
            name_positions = [str(i) for i, column in enumerate(series.renderer.columns) if column.role is Role.NAME]
            cells = _repeat_row(series.cells, name_positions, new_times.height)
            rows = _repeat_row(series.rows, ["farm", "sensor", "unit"], new_times.height)
            yield series.renderer, cells.with_columns(new_times.select(**formats)), rows.with_columns(new_times)


def _repeat_row(row: pl.DataFrame, names: list[str], count: int) -> pl.DataFrame:
    """Return `count` rows that are null except in the columns `names`."""
    return row.clear(count).with_columns(row[name].new_from_index(0, count) for name in names if name in row)


def _infer_formats(renderer: TableRenderer, cells: pl.DataFrame, rows: pl.DataFrame) -> dict[str, pl.Expr] | None:
    """Return an expression of `time` and `clock` for each time column, or None if one cannot be reproduced."""
    fields = rows.select(expression.alias(str(index)) for index, expression in enumerate(_FIELDS))
    fields_by_texts = {tuple(texts): _FIELDS[int(texts.name)] for texts in reversed(fields.get_columns())}
    formats = {}
    for name in renderer.table.time.meta.root_names():
        dtype = cells[name].dtype
        if isinstance(dtype, pl.Datetime | pl.Date | pl.Time):
            formats[name] = (pl.col("time") if getattr(dtype, "time_zone", None) else _CLOCK).cast(dtype)
            continue
        tokens = [_TOKEN.findall(text or "") for text in cells[name].cast(pl.String)]
        if len(set(map(len, tokens))) > 1 or not tokens[0]:
            return None
        parts = [
            fields_by_texts.get(texts, pl.lit(texts[0]) if len(set(texts)) == 1 else None)
            for texts in zip(*tokens, strict=True)
        ]
        if any(part is None for part in parts):
            return None
        formats[name] = pl.concat_str(parts).cast(dtype)
    return formats
