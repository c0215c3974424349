"""Decide whether several tables are one station's successive downloads or a network's stations."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from pathlib import Path
from typing import Literal

import polars as pl

from ....pipeline.errors import HeadlandError
from ..options import Guess, StationCount, asking
from ..parse.readings import to_long_format
from ..source.scan import TableScan
from ..table import Table
from ..text import get_stem
from ..vocabulary import CELLS, join_patterns
from .duplicates import is_in_windows
from .segments import END_MS, START_MS

type _Pair = tuple[_Source, _Source]  # in order of their first times
type _Relation = Literal["same", "different", "renamed", "unclear"] | None  # None: there is no evidence

_PROBE_ROWS = 300  # at the start of each table, where it overlaps any earlier one
_MIN_COMPARED_TIMES = 10  # fewer may be a download's last, incomplete row
_MIN_SAME_FRACTION, _MAX_DIFFERENT_FRACTION = 0.8, 0.2  # of the shared times, at which every value agrees
_RELATIVE_TOLERANCE = 0.002  # for a download that is rounded otherwise, or in another unit
_MONTH = rf"{join_patterns(CELLS['months'])}(uary|ruary|ch|il|e|y|ust|t?ember|ober|t)?"
_DOWNLOAD_SUFFIX = re.compile(
    rf"(?i)(?<!\d)(19|20)\d\d([-_. ]?\d\d){{0,5}}(?!\d)|(?<!\d)\d\d?[-_.]\d\d?[-_.]\d{{2,4}}"
    rf"|\(\d+\)|(?<![a-z])({_MONTH}|copy|(download|part|week|export)[-_ ]?\d*)(?![a-z])"
)


@dataclass(frozen=True, eq=False)
class _Source:
    scan: TableScan
    key: str  # from get_name_key
    start_ms: int
    end_ms: int
    names: frozenset[str]
    sample: pl.DataFrame  # `time, sensor, value` at the start of every table

    @property
    def directory(self) -> Path:
        return self.scan.table.grid.path.parent


def get_name_key(table: Table) -> str:
    """Return the sheet's or the file's name without dates or download numbers: `north` for `north_2026-05 (2).csv`."""
    names = table.grid.sheet or "", get_stem(table.grid.path), table.grid.path.absolute().parent.name
    keys = (re.sub(r"[-_. ]{2,}", "_", _DOWNLOAD_SUFFIX.sub("", name)).strip("-_. ") for name in names)
    return next((key for key in keys if key and not re.match(r"(?i)sheet|processed|config", key)), names[1])


def group_stations(scans: Sequence[TableScan], station_count: StationCount | None) -> dict[str, list[TableScan]]:
    """Return the scans by station name, or nothing for one station. Raise OptionRequiredError if that is unclear."""
    if station_count == "one" or len(scans) < 2:
        return {}
    sources = sorted(_sample_sources(scans), key=lambda source: source.start_ms)
    relations: dict[_Pair, _Relation] = {
        pair: _compare_sources(*pair) for pair in combinations(sources, 2) if pair[0].names & pair[1].names
    }
    if station_count is None and (pair := next((pair for pair in relations if relations[pair] == "unclear"), None)):
        raise _make_question(*pair)
    separate = [pair for pair, relation in relations.items() if relation not in ("same", None)]
    if not separate and station_count is None:
        return {}
    groups = _merge_sources(sources, relations, separate)
    for first, second in combinations(groups, 2) if station_count is None else ():
        pairs = [
            pair
            for pair in relations
            if (pair[0] in first and pair[1] in second) or (pair[0] in second and pair[1] in first)
        ]
        if pairs and all(relations[pair] in (None, "renamed") for pair in pairs):
            raise _make_question(*pairs[-1])
    if len(groups) == 1:  # nothing tells them apart, but the user says that they differ
        groups = [[source] for source in sources]
    return _assign_station_names(groups)


def _merge_sources(
    sources: Sequence[_Source], relations: Mapping[_Pair, _Relation], separate: Sequence[_Pair]
) -> list[list[_Source]]:
    """Join the sources with the strongest evidence first, but never two groups with a `separate` pair between them."""
    # A prefix that different stations share, like `station_`, is no evidence.
    common_length = max((len(_get_common_prefix(pair)) for pair in separate), default=sys.maxsize)

    has_directory_per_station = all(first.directory != second.directory for first, second in separate)

    def score_pair(pair: _Pair) -> tuple[int, ...]:
        (first, second), prefix_length = (source.scan.table for source in pair), len(_get_common_prefix(pair))
        is_same_key, is_same_directory = pair[0].key == pair[1].key, pair[0].directory == pair[1].directory
        is_same_station = bool(first.station) and first.station == second.station
        weak_score = (prefix_length if prefix_length > common_length else 0) + (
            is_same_directory and has_directory_per_station and bool(separate)
        )
        return (
            relations.get(pair) == "same",
            is_same_station,
            is_same_key and is_same_directory,
            is_same_key,
            weak_score,
        )

    groups = {source: [source] for source in sources}
    excluded = {source: set[_Source]() for source in sources}
    for first, second in separate:
        excluded[first].add(second)
    scores = {pair: score for pair in combinations(sources, 2) if any(score := score_pair(pair))}
    for first, second in sorted(scores, key=scores.__getitem__, reverse=True):
        if groups[first] is not groups[second]:
            merged = groups[first] + groups[second]
            if all(excluded[source].isdisjoint(merged) for source in merged if excluded[source]):
                groups |= dict.fromkeys(merged, merged)
    return list({id(group): group for group in groups.values()}.values())


def _get_common_prefix(sources: Sequence[_Source]) -> str:
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*(source.key for source in sources), strict=False))
    return "".join(letters[0] for letters in columns)


def _sample_sources(scans: Sequence[TableScan]) -> list[_Source]:
    spans = [
        scan.segments.select(start=START_MS.min(), end=END_MS.max(), count=pl.sum("row_count")).row(0) for scan in scans
    ]
    windows = []
    for scan, (start_ms, end_ms, count) in zip(scans, spans, strict=True):
        row_count = count / (len(scan.sensor_names) if scan.table.is_long else 1)
        windows.append((start_ms, start_ms + int((end_ms - start_ms) * min(1, _PROBE_ROWS / row_count))))
    table = pl.DataFrame(sorted(windows), ["start_ms", "end_ms"], orient="row").with_columns(pl.col("end_ms").cum_max())
    sources = []
    for scan, (start_ms, end_ms, _) in zip(scans, spans, strict=True):
        has_overlap = sum(start <= end_ms and end >= start_ms for start, end, _ in spans) > 1
        chunks = scan.iter_reading_rows() if has_overlap else ()
        parts = [to_long_format(scan.table, rows.filter(is_in_windows(rows, table))) for rows in chunks]
        sample = pl.concat(parts).unique(["time", "sensor"], keep="first") if parts else pl.DataFrame()
        sources.append(_Source(scan, get_name_key(scan.table), start_ms, end_ms, frozenset(scan.sensor_names), sample))
    return sources


def _compare_sources(first: _Source, second: _Source) -> _Relation:
    """first starts no later than second."""
    table, other = first.scan.table, second.scan.table
    if first.scan.name == second.scan.name:
        return "same"  # the sections of one file
    relation = _compare_values(first, second) if second.start_ms <= first.end_ms else None
    if relation != "same" and table.station and other.station and table.station != other.station:
        return "different" if second.start_ms <= first.end_ms else "renamed"  # perhaps a replaced logger
    return relation


def _compare_values(first: _Source, second: _Source) -> _Relation:
    value, other = pl.col("value"), pl.col("value_right")
    shared = first.sample.join(second.sample, ["time", "sensor"])
    does_agree = (value - other).abs() <= _RELATIVE_TOLERANCE * pl.max_horizontal(value.abs(), other.abs())
    agreements = (
        shared.filter((value != 0) | (other != 0)).group_by("time").agg(does_agree.all())["value"]
    )  # zeros are dry or calm
    if len(agreements) and agreements.sum() >= _MIN_SAME_FRACTION * len(agreements):
        return "same"
    is_in_overlap = pl.col("time").to_physical().is_between(second.start_ms, first.end_ms)
    time_counts = [source.sample.filter(is_in_overlap)["time"].n_unique() for source in (first, second)]
    covers_most = min(first.end_ms, second.end_ms) - second.start_ms > (second.end_ms - second.start_ms) / 2
    if min(time_counts) < (2 if covers_most else _MIN_COMPARED_TIMES):
        return None
    if shared.is_empty():  # two loggers that sample at different instants
        return "different"
    if agreements.is_empty():
        return None
    return "different" if agreements.sum() <= _MAX_DIFFERENT_FRACTION * len(agreements) else "unclear"


def _make_question(first: _Source, second: _Source) -> HeadlandError:
    tables = first.scan.table, second.scan.table
    if second.start_ms <= first.end_ms:
        guess = Guess("stations", "one", "their values agree at some of the times that they share")
    elif tables[0].station != tables[1].station or first.key != second.key:
        guess = Guess("stations", "many", "their names differ")
    else:
        guess = Guess("stations", "one", "their names match")
    message = (
        f"cannot tell whether {first.scan.name} and {second.scan.name} are one station's downloads or two stations"
    )
    return asking(HeadlandError(f"{message}; give --stations one or --stations many"), guess)


def _assign_station_names(groups: list[list[_Source]]) -> dict[str, list[TableScan]]:
    """Use the first kind of name that is distinct for every group."""
    tables = [group[0].scan.table for group in groups]
    kinds = (
        [table.station for table in tables],
        [_get_common_prefix(group).strip("-_. ") for group in groups],
        [table.grid.path.absolute().parent.name for table in tables],
        [table.grid.sheet or get_stem(table.grid.path) for table in tables],
        [f"{group[0].key}-{number}" for number, group in enumerate(groups, 1)],
    )
    names = next(names for names in kinds if all(names) and len(set(names)) == len(names))
    return {str(name): [source.scan for source in group] for name, group in zip(names, groups, strict=True)}
