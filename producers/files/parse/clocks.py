"""Convert wall-clock times to UTC: zones, their abbreviations, DST, and midnight written under the previous date."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ....pipeline.model.records import TIME
from ..grid import LINE
from ..options import SKIP_INVALID_HINT, Guess, ReadOptions, asking
from ..source.ordering import find_run_starts
from ..table import Table
from ..text import make_parse_error
from ..zones import (
    ABBREVIATIONS,
    Zone,
    format_zone,
    get_abbreviation_offset_s,
    get_standard_offset_s,
    get_system_zone,
    parse_zone,
)
from .timestamps import DAY_MS, convert_clock_to_utc

type FarmZones = Mapping[str | None, str]  # time zone by farm; the key None applies to every farm


@dataclass(frozen=True)
class UtcConverter:
    table: Table
    options: ReadOptions
    zones: FarmZones
    notes: dict[str, None]  # receives the assumptions

    def apply_abbreviations(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Replace the column `abbreviation` with its `offset_ms`."""
        offsets_ms = {}
        first_rows = rows.drop_nulls("abbreviation").unique("abbreviation", keep="first", maintain_order=True)
        names = first_rows["abbreviation"].to_list()
        for name, farm, line in first_rows.select("abbreviation", "farm", LINE).iter_rows():
            siblings = [zone for other in names if other != name for zone in ABBREVIATIONS[other]]  # CDT beside CST
            zones = [self._get_given_zone(farm), *(zone for zone in siblings if zone in ABBREVIATIONS[name])]
            candidates = (get_abbreviation_offset_s(name, parse_zone(zone) if zone else None) for zone in zones)
            if (offset_s := next((offset_s for offset_s in candidates if offset_s is not None), None)) is None:
                meanings = list(ABBREVIATIONS[name])
                message = f"{name} names several zones; give --timezone {' or '.join(meanings)}"
                guess = Guess("timezone", meanings[0], f"that is the most common meaning of {name}")
                raise asking(make_parse_error(self.table.grid.path, line, message), guess)
            offsets_ms[name] = offset_s * 1000
        offset_ms = pl.col("abbreviation").replace_strict(offsets_ms, default=None, return_dtype=pl.Int64)
        return rows.with_columns(pl.col("offset_ms").fill_null(offset_ms)).drop("abbreviation")

    def add_utc_time(self, rows: pl.DataFrame, ambiguous: pl.Expr) -> pl.DataFrame:
        """Set `time` from `clock` and `offset_ms`, or from the farm's zone where `offset_ms` is null."""
        time = (pl.col("clock") - pl.col("offset_ms")).cast(TIME)
        if rows["offset_ms"].has_nulls():
            naive = rows.select("farm", LINE).filter(rows["offset_ms"].is_null())
            is_one_farm = self.table.farm is None
            first_rows = naive.head(1) if is_one_farm else naive.unique("farm", keep="first", maintain_order=True)
            farms_by_zone: dict[Zone, list[str]] = {}
            for farm, line in first_rows.iter_rows():
                farms_by_zone.setdefault(self._get_zone(farm, line), []).append(farm)
            for zone, farms in farms_by_zone.items():
                utc = convert_clock_to_utc(pl.col("clock"), zone, ambiguous)
                time = time.fill_null(pl.when(pl.col("farm").is_in(farms)).then(utc) if len(farms_by_zone) > 1 else utc)
        return rows.with_columns(time=time)

    def resolve_ambiguous_times(self, rows: pl.DataFrame, is_descending: bool) -> pl.DataFrame:
        """Fill the null times of the repeated hour at the end of DST by row order. A nonexistent time stays null.

        The later hour gets the last occurrence of a duplicated clock value, and unique values after a backward step.
        """
        clock, indices = pl.col("clock"), rows["time"].is_null().arg_true()
        indices = indices.reverse() if is_descending else indices
        series_key = [name for name in ("farm", "sensor") if name in rows.columns]
        ambiguous = rows[indices].with_columns(night=(clock + DAY_MS // 2) // DAY_MS)
        has_stepped_back = (clock < clock.cum_max()).cum_max().over(*series_key, "night")
        is_later = pl.when(pl.len().over(*series_key, clock) > 1).then(clock.is_last_distinct().over(series_key))
        fold = pl.when(is_later.otherwise(has_stepped_back)).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
        times = self.add_utc_time(ambiguous.with_columns(fold=fold), pl.col("fold"))["time"]
        if times.count():
            self.notes["Where the clocks went back, the order of the rows told the two hours apart."] = None
        return rows.with_columns(rows["time"].clone().scatter(indices, times))

    def make_nonexistent_time_error(self, row: pl.DataFrame) -> Exception:
        line, farm, time = row.select(LINE, "farm", pl.col("clock").cast(pl.Datetime("ms"))).row(0)
        zone = self._get_zone(farm, line)
        standard = format_zone(get_standard_offset_s(zone, time.year))
        is_stated = self.table.zone is not None
        fix = f"; if the logger uses standard time all year, give --timezone {standard}"
        message = f"clocks in {zone} skipped {time:%Y-%m-%d %H:%M}{SKIP_INVALID_HINT if is_stated else fix}"
        error = make_parse_error(self.table.grid.path, line, message)
        guess = Guess("timezone", standard, f"that is standard time in {zone}, and the file has no summer time")
        return error if is_stated else asking(error, guess)

    def _get_given_zone(self, farm: str) -> str | None:
        return self.options.timezone or self.zones.get(farm) or self.zones.get(None)

    def _get_zone(self, farm: str, line: int) -> Zone:
        """Return the zone of a farm's naive times: the file's, else --timezone, else the catalog's."""
        table, option = self.table, self.options.timezone
        if table.zone is not None:
            if option and parse_zone(option) != table.zone:
                zone = format_zone(table.zone)
                self.notes[f"The file's times are read in {zone}, as it states, and not in {option}."] = None
            return table.zone
        if name := self._get_given_zone(farm):
            return parse_zone(name)
        if table.is_daily:
            return 0
        message = "the times have no zone; give --timezone, such as America/Chicago, UTC or UTC-06:00"
        guess = Guess("timezone", format_zone(get_system_zone()), "this computer keeps that time")
        raise asking(make_parse_error(table.grid.path, line, message), guess)


def find_late_midnights(clocks: pl.Series, previous_ms: int | None) -> np.ndarray:
    """Return a mask of the midnights that end their date: those between its evening and the next date's morning.

    previous_ms is the last clock of the previous chunk. The last row has one neighbor, which then decides.
    So does the first row's, if other midnights are late.
    """
    starts = find_run_starts(clocks)
    distinct = clocks.to_numpy()[starts].astype(float)
    padded = np.concatenate([[np.nan if previous_ms is None else previous_ms], distinct, [np.nan]])
    before, after = (padded[:-2] - distinct) / DAY_MS, (padded[2:] - distinct) / DAY_MS
    is_between = (np.minimum(before, after) > 0.5) & (np.minimum(before, after) < 1)
    is_between &= (np.maximum(before, after) > 1) & (np.maximum(before, after) <= 1.5)
    is_late = (is_between | (np.isnan(after) & (before > 0.8) & (before < 1))) & (distinct % DAY_MS == 0)
    is_late[0] |= is_late.any() and np.isnan(before[0]) and 1 < after[0] < 1.2 and distinct[0] % DAY_MS == 0
    return np.repeat(is_late, np.diff(starts, append=len(clocks)))
