"""Sentences for the user on what was assumed in reading a recording."""

from collections.abc import Iterator, Sequence
from itertools import chain
from unicodedata import normalize

import polars as pl

from ....pipeline.catalog import Catalog
from ....pipeline.model.times import format_iso, to_datetime
from ....pipeline.results.accounting import format_lines
from ....pipeline.text import format_count, format_list
from ..grid import LINE, normalize_header
from ..source.scan import TableScan
from .duplicates import Duplicates
from .segments import merge_lines


def iter_notes(scans: Sequence[TableScan], duplicates: Duplicates) -> Iterator[str]:
    """Yield sentences on what was assumed, corrected or discarded."""
    yield from _describe_stations(scans)
    for index, scan in enumerate(scans):
        yield from (*scan.table.notes, *scan.state.notes)
        if scan.state.late_midnight_lines:
            location = _format_location(scan, pl.concat(scan.state.late_midnight_lines))
            yield f"Midnight is written under the date that it ends, and is read as the next day's start ({location})."
        for heading, parts in scan.state.invalid_lines.items():
            count, location = format_count(sum(map(len, parts)), "cell"), _format_location(scan, pl.concat(parts))
            yield f"{heading!r} has text in {count}, read as gaps ({location})."
        if not (conflicts := duplicates.conflicts.filter(table=index)).is_empty():
            first = conflicts.row(0, named=True)
            yield (
                f"{format_count(conflicts.height, 'reading')} ({_format_location(scan, conflicts[LINE])}) conflicted "
                "with an earlier one for the same time, which is kept and marked suspect. At "
                f"{format_iso(to_datetime(first['time_ms'] / 1000))}, {first['sensor']} is {first['value']:g} there, "
                f"and {first['kept_value']:g} at line {first['kept_line']} of {scans[first['kept_table']].name}."
            )


def _format_location(scan: TableScan, lines: pl.Series) -> str:
    return f"{format_lines(merge_lines(lines))} of {scan.name}"


def _describe_stations(scans: Sequence[TableScan]) -> Iterator[str]:
    names_by_station: dict[tuple[str | None, str | None], dict[str, None]] = {}
    for table in (scan.table for scan in scans if scan.table.farm is None):
        names_by_station.setdefault((table.default_farm, table.station), {})[
            table.grid.sheet or table.grid.path.name
        ] = None
    labels = [
        f"{station or farm} ({format_list(list(names), 3)})" for (farm, station), names in names_by_station.items()
    ]
    if len({farm for farm, _ in names_by_station}) > 1:
        yield f"The files are read as separate farms: {format_list(labels)}."
    elif len(labels) > 1:
        yield (
            f"The files are {len(labels):,} stations, which serve as each other's peers: {format_list(labels)}. "
            "If they are one, give --stations one."
        )
    elif any(len(names) > 1 for names in names_by_station.values()):
        yield "The files are read as one station's record. If they are different stations, give --stations many."


def describe_similar_farms(farms: Sequence[str]) -> list[str]:
    farms_by_key: dict[str, list[str]] = {}
    for farm in farms:
        farms_by_key.setdefault(normalize_header(normalize("NFKC", farm)), []).append(repr(farm))
    similar = [" and ".join(names) for names in farms_by_key.values() if len(names) > 1]
    return [f"Spelt almost alike, and taken as different farms: {format_list(similar, 3)}."] if similar else []


def describe_catalog(catalog: Catalog) -> str:
    names_by_type: dict[str, dict[str, None]] = {}
    for sensor in chain.from_iterable(catalog.values()):
        unit = f"{sensor.unit}, a running total" if sensor.cumulative else sensor.unit
        names_by_type.setdefault(f"{sensor.quantity.label.replace('_', ' ')} ({unit})", {})[sensor.name] = None
    return "; ".join(f"{format_list(list(names), 3)} as {label}" for label, names in names_by_type.items())
