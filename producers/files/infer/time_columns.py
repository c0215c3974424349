"""Find the columns of a generic table that give each row's time."""

import re

import polars as pl

from ..grid import LINE, Grid, joined, select_column
from ..meanings import find_role_positions
from ..parse.time_spellings import normalize_time_texts
from ..parse.timestamps import HAS_CLOCK_PATTERN, SPREADSHEET_EPOCH_DAYS, is_timestamp
from ..text import NoTableError
from ..zones import ABBREVIATIONS, Zone, zone_in

# A worksheet prefixes a time of day with its epoch date.
_TIME_OF_DAY = r"(?i)^(1899-12-3. )?\d\d?[:h]\d\d(:[\d.]+)?\s?([apmz.\s]*|[a-z]{3,4}|[+–-] ?\d\d?:?\d\d)$"
_INTERVAL_END = r"^[\d:]+ ?[–-] ?(\d\d?:\d\d)$"  # as in `13:00-14:00`
_12_HOUR_CLOCK = r"[ T](0?[1-9]|1[0-2]):\d\d(:\d\d)?$"  # without its AM or PM
_MAX_MATCHED_CELLS = 20
_CLOCK_NUMBER = r"^\d{1,6}([.,]\d+)?( ?[A-Z]{3})?$"  # an hour, HHMM or HHMMSS


def is_daily_table(grid: Grid, time: pl.Expr) -> bool:
    """Return whether the first chunk has only dates, or more than two distinct times that are all midnight."""
    texts = grid.read_first_chunk().select(time.cast(pl.String)).to_series().drop_nulls().unique()
    texts = normalize_time_texts(texts.filter(texts.str.contains(r"\d")))
    if len(texts) > 2:
        texts = texts.str.replace(r"[ T]0?0:00(:00)?[.0]*(Z|\+00:00)?$", "")
    return bool(texts.str.contains(r"^(\d{8}|\w+[-/. ]+\w+[-/., ]+\w+)$").all())


def find_time_columns(grid: Grid) -> tuple[pl.Expr, list[int], Zone | None]:
    """Return the expression for each row's time, the positions of the time columns, and the zone that one names."""
    sample = grid.read_first_chunk().head(200)
    cell_columns = [column.to_list() for column in sample.drop(LINE)]

    def has_match(position: int, pattern: str) -> bool:
        """Return whether most of the column's sampled cells match."""
        cells = [cell for cell in cell_columns[position] if cell is not None][:_MAX_MATCHED_CELLS]
        return sum(bool(re.search(pattern, str(cell))) for cell in cells) > len(cells) / 2

    hour_positions = find_role_positions(grid.headings, "hour")
    clock_positions = [i for i in range(len(grid.headings)) if has_match(i, _TIME_OF_DAY)]
    clock_positions.sort(key=lambda i: i not in hour_positions)  # before a column such as `Sunrise`
    number_positions = [
        i for i in hour_positions if has_match(i, _CLOCK_NUMBER) and not has_match(i, r"^[2-7]\d{4}([.,]|$)")
    ]
    date, positions = _find_date(grid, sample, [*clock_positions, *number_positions])
    texts = date.cast(pl.String)
    has_clock = sample.select(texts.str.contains(HAS_CLOCK_PATTERN).any()).item()
    serial_date = (texts.str.extract(r"^(\d{5})([.,]0+)?$").cast(pl.Int32) - SPREADSHEET_EPOCH_DAYS).cast(pl.Date)
    date_only = pl.coalesce(serial_date.cast(pl.String), texts.str.replace(r"[ T]0?0:00(:00.*)?$|^(\d{8})\.0$", "$2"))
    if not has_clock and clock_positions:
        time_of_day = select_column(clock_positions[0]).cast(pl.String).str.replace("^1899-12-3. ", "")
        if sample.select(time_of_day.str.extract(_INTERVAL_END).drop_nulls().n_unique()).item() > 2:  # not UTC offsets
            time_of_day = time_of_day.str.extract(_INTERVAL_END).str.replace("^0?0:00$", "24:00")
        date = pl.concat_str(date_only, time_of_day, separator=" ")
    elif not has_clock and number_positions:
        # `mm` is also a unit of rain, so it is the minute only after another that is the month.
        second_mm = [i for i, heading in enumerate(grid.headings) if heading.lower() == "mm"][1:]
        minute_positions = find_role_positions(grid.headings, "minute") or second_mm
        number_positions = [number_positions[0], *minute_positions[:1]]
        date = pl.concat_str(date_only, _format_clock_numbers(grid, number_positions), separator=" ")
        positions += number_positions
    half_positions = [i for i in range(len(grid.headings)) if has_match(i, r"(?i)^[ap]\.?m\.?$")][:1]
    if half_positions and sample.select(date.cast(pl.String).str.contains(_12_HOUR_CLOCK).all()).item():
        date = pl.concat_str(date.cast(pl.String), select_column(half_positions[0]), separator=" ")
    return _apply_zone_column(grid, date, positions + clock_positions + half_positions)


def _find_date(grid: Grid, sample: pl.DataFrame, clock_positions: list[int]) -> tuple[pl.Expr, list[int]]:
    def rank_column(position: int) -> tuple[bool, ...]:
        """Prefer real times, then a zone, a time of day, and the end of an interval."""
        heading, texts = grid.headings[position], sample[str(position)].drop_nulls().cast(pl.String)
        is_time = any(is_timestamp(text) or text.replace(".", "").isdigit() for text in texts.head(5))
        return is_time, zone_in(heading) is not None, texts.str.contains(":").any(), heading.lower().endswith("end")

    if positions := sorted(set(find_role_positions(grid.headings, "time")) - set(clock_positions)):
        best, *others = sorted(positions, key=rank_column, reverse=True)
        if rank_column(best)[0]:
            return select_column(best), [best, *(position for position in others if rank_column(position)[0])]
    years, months, days, year_days = (
        find_role_positions(grid.headings, role)[:1] for role in ("year", "month", "day", "day_of_year")
    )
    if years and months and days:
        return joined(*map(select_column, years + months + days)), years + months + days
    if years and year_days:
        return joined(*map(select_column, years + year_days)).str.to_date("%Y-%j", strict=False), years + year_days
    matches = (i for row in sample.drop(LINE).rows() for i, cell in enumerate(row) if is_timestamp(str(cell)))
    if (position := next(matches, positions[0] if positions else None)) is None:
        raise NoTableError(str(grid.refusal("found no time column; name it time, timestamp or date")))
    return select_column(position), [position]


def _format_clock_numbers(grid: Grid, positions: list[int]) -> pl.Expr:
    """Return `H:MM:SS` from an hour and a minute, or from one column of decimal hours, HHMM or HHMMSS."""
    texts = select_column(positions[0]).cast(pl.String)
    number = texts.str.extract(r"^([\d.,]+)").str.replace(",", ".").cast(pl.Float64, strict=False)
    padded_width = texts.str.extract(r"^(0\d*)").str.len_chars()
    largest, width = grid.read_first_chunk().select(largest=number.max(), width=padded_width.max().fill_null(0)).row(0)
    if largest > 2400 or width > 4:
        seconds = number // 10_000 * 3600 + number // 100 % 100 * 60 + number % 100
    elif largest > 24 or width > 2:
        seconds = pl.when(number % 100 < 60).then(number // 100 * 3600 + number % 100 * 60)
    elif largest < 1 and not positions[1:]:  # a spreadsheet's fraction of a day
        seconds = number * 86_400
    elif grid.read_first_chunk().select(_has_dotted_minutes(number)).item():
        seconds = number.floor() * 3600 + (number % 1 * 100).round() * 60
    else:
        minutes = select_column(positions[1]).cast(pl.Float64, strict=False) if positions[1:] else 0
        seconds = number * 3600 + minutes * 60
    seconds = seconds.round().cast(pl.Int64)
    parts = (part.cast(pl.String).str.zfill(2) for part in (seconds // 3600, seconds // 60 % 60, seconds % 60))
    return pl.concat_str(*parts, separator=":") + texts.str.extract(r"( ?[A-Z]{3})$").fill_null("")


def _has_dotted_minutes(number: pl.Expr) -> pl.Expr:
    """Distinguish `13.30` from decimal hours, whose fractions reach 0.6 unless they are quarters or halves."""
    hundredths = (number % 1 * 100).round(3)
    return ((hundredths < 60) & (hundredths % 1 == 0)).all() & (hundredths % 25 != 0).any()


def _apply_zone_column(grid: Grid, time: pl.Expr, positions: list[int]) -> tuple[pl.Expr, list[int], Zone | None]:
    """Append a column of abbreviations or offsets to time, or return the only zone that the column names."""
    for position in find_role_positions(grid.headings, "zone")[:1]:
        zones = select_column(position).cast(pl.String)
        times, names = grid.read_first_chunk().select(time=time.cast(pl.String), zone=zones).drop_nulls().get_columns()
        if not len(names):
            break
        if is_timestamp(f"{times[0]} {names[0]}"):
            return pl.concat_str(time.cast(pl.String), zones, separator=" "), [*positions, position], None
        if names.n_unique() == 1 and (zone := zone_in(names[0])) is not None:
            return time, [*positions, position], zone
    # An abbreviation with several meanings is resolved by --timezone, as it is in a cell.
    tokens = {token for position in positions for token in re.findall(r"[A-Z]+(?![a-z])", grid.headings[position])}
    if len(names := [*tokens & ABBREVIATIONS.keys()]) == 1 and len(ABBREVIATIONS[names[0]]) > 1:
        zoned = time.cast(pl.String) + f" {names[0]}"
        first = grid.read_first_chunk().select(zoned.drop_nulls().first()).item() or ""
        if ":" in first and is_timestamp(first):
            return zoned, positions, None
    return time, positions, None
