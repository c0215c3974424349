"""Parse dates and times in the formats of loggers and spreadsheets, and convert them to UTC."""

import re
from collections.abc import Callable, Collection
from datetime import date
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import polars as pl

from ....pipeline.model.records import TIME
from ..grid import LINE
from ..options import DateOrder, Guess, asking
from ..source.ordering import find_run_starts
from ..table import Table
from ..text import make_parse_error
from ..vocabulary import CELLS, join_patterns
from ..zones import ABBREVIATIONS, OFFSET_PATTERN, Zone
from .time_spellings import normalize_time_text, normalize_time_texts

_PART = rf"\d\d?|{join_patterns(CELLS['months'])}[a-zçéû]{{0,7}}"
_DATE = (  # a, b and c are the date fields in written order
    r"^(?:(?:19|20)\d\d[01]\d[0-3]\d|(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<a>\d{{4}}|{_PART})(?:st|nd|rd|th)?[-/. ]+(?P<b>{_PART})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{{4}}|\d\d?))"
)
_TIME_OF_DAY = (
    r"(?:[t ,_]*(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    rf"\s*(?:(?P<half>[ap])\.? ?m?\.?|uhr|h)?)? *(?P<utc>z|utc|gmt)? *(?:{OFFSET_PATTERN})?"
    rf" *\(?(?P<abbreviation>{'|'.join(ABBREVIATIONS).lower()})?\)?$"
)
SPREADSHEET_EPOCH_DAYS = 25_569  # the spreadsheet serial number of 1970-01-01
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d(:\d\d)?(Z?)")
HAS_CLOCK_PATTERN = r"[1-9]\d?:\d\d|:[1-9]|:0[1-9]|^\d{9}|^\d{5}[.,]\d*[1-9]"  # a time other than midnight
DAY_MS = 86_400_000
_TICKS_PER_MS = {"ms": 1, "us": 1_000, "ns": 1_000_000}
_MIN_TIME_MS, _MAX_TIME_MS = np.array(["1700-01-01", "2200-01-01"], "datetime64[ms]").astype(np.int64)
_TIMESTAMP_REGEX, _DATE_REGEX = re.compile(_DATE + _TIME_OF_DAY), re.compile(_DATE)
_MAX_SMALL_ROWS = 1_440  # the minutes of a day
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def is_timestamp(text: str) -> bool:
    return bool(_TIMESTAMP_REGEX.match(" ".join(normalize_time_text(text).lower().split())))


def _split_date_and_time(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split texts into dates and times of day. Both have low cardinality, so _map_distinct parses them quickly."""
    if len(texts) <= _MAX_SMALL_ROWS:  # the fixed cost of the polars queries exceeds that of Python's loop
        pairs = [_split_timestamp(text) if text else (text, text) for text in texts.to_list()]
        return pl.Series([pair[0] for pair in pairs], dtype=pl.String), pl.Series(
            [pair[1] for pair in pairs], dtype=pl.String
        )
    if texts.str.len_bytes().sum() > texts.str.len_chars().sum():  # such as the narrow space before AM and PM
        texts = texts.str.normalize("NFKC")
    texts = texts.str.to_lowercase()
    times_of_day = texts.str.replace(_DATE, "")
    return texts.str.head(texts.str.len_chars() - times_of_day.str.len_chars()), times_of_day


def _split_timestamp(text: str) -> tuple[str, str]:
    text = normalize("NFKC", text).lower()
    end = match.end() if (match := _DATE_REGEX.match(text)) else 0
    return text[:end], text[end:]


def _map_distinct(texts: pl.Series, parse: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    distinct = texts.drop_nulls().unique().sort()
    return parse(distinct)[texts.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)]


def _split_date(text: str) -> tuple[str, str, str] | None:
    """Return the three fields of a date in written order, or None if text is not a date."""
    if not (match := _DATE_REGEX.match(text)):
        return None
    return (match["a"], match["b"], match["c"]) if match["a"] else (text[:4], text[4:6], text[6:8])


def _is_numeric_time(texts: pl.Series) -> bool:
    """Return whether texts are epoch or spreadsheet serial numbers rather than dates such as 20260407."""
    candidates = (texts[index] for index in range(min(len(texts), 1_000)))
    first = next((text for text in candidates if text and re.search(r"\d", text)), None)
    return first is None or (bool(re.fullmatch(r"\d+([.,]\d+)?", first)) and not is_timestamp(first))


def infer_date_order(table: Table) -> DateOrder | None:
    """Scan until a date shows whether the day or the month comes first.

    Return None if the order makes no difference, and raise OptionRequiredError if it does and no date shows it.
    """
    path, ambiguity_error = table.grid.path, None
    for cells in table.grid.iter_chunks():
        texts, lines = cells.select(table.time).to_series(), cells[LINE]
        if (
            texts.dtype != pl.String
            or _is_numeric_time(texts := normalize_time_texts(texts))
            or texts.str.contains(r"^\d{4}").all()
        ):
            break  # temporal, numeric and year-first values have no day/month ambiguity
        dates = _split_date_and_time(texts)[0]
        fields = {text: parts for text in dates.unique(maintain_order=True) if text and (parts := _split_date(text))}
        two_digit = [(a, b, c) for a, b, c in fields.values() if len(a) <= 2 and len(c) <= 2]
        # The last field changes too often to be the year.
        if len({c for _, _, c in two_digit}) > len({(a, b) for a, b, _ in two_digit}):
            message = f"the year may come first in {texts[0]!r}; give --date-order ymd, dmy or mdy"
            guess = Guess("date_order", "ymd", "the last number changes fastest")
            raise asking(make_parse_error(path, lines[0], message), guess)
        pairs = {text: (int(a), int(b)) for text, (a, b, _) in fields.items() if a.isdigit() and b.isdigit()}
        if any(13 <= first <= 31 for first, _ in pairs.values()):
            return "dmy"
        if any(first <= 12 < second for first, second in pairs.values()):
            return "mdy"
        ambiguous = next((text for text, (first, second) in pairs.items() if first <= 12 and first != second), None)
        if ambiguity_error is None and ambiguous:
            row = dates.index_of(ambiguous) or 0
            message = f"cannot tell whether the day or the month comes first in {texts[row]!r}"
            error = make_parse_error(path, lines[row], f"{message}; give --date-order dmy or --date-order mdy")
            ambiguity_error = asking(error, _guess_date_order(pairs.values()))
    if ambiguity_error:
        raise ambiguity_error
    return None


def _guess_date_order(pairs: Collection[tuple[int, int]]) -> Guess:
    """Suggest that the field with more distinct values is the day."""
    first_count, second_count = len({first for first, _ in pairs}), len({second for _, second in pairs})
    if second_count > first_count:
        return Guess("date_order", "mdy", "the second number changes more often")
    reason = "the first number changes more often" if first_count > second_count else "nothing in the file shows which"
    return Guess("date_order", "dmy", reason)


def parse_times(texts: pl.Series, order: DateOrder) -> pl.DataFrame:
    """Return `clock`, the wall-clock time in ms since 1970 or null if invalid, and `offset_ms`, null for a naive time.

    Text has a third column, the zone `abbreviation`, if any time has one.
    """
    if texts.dtype == pl.Date:
        texts = texts.cast(pl.Datetime("ms"))
    if isinstance(texts.dtype, pl.Datetime) and not texts.has_nulls():
        clock = texts.to_physical().to_numpy() // _TICKS_PER_MS[texts.dtype.time_unit]
        offset_ms = pl.lit(0 if texts.dtype.time_zone else None, pl.Int64)
        times = pl.DataFrame({"clock": clock}).with_columns(offset_ms=offset_ms)
    else:
        texts = normalize_time_texts(texts.cast(pl.String))
        starts = find_run_starts(texts)
        distinct = texts.gather(starts)
        run_indices = np.repeat(np.arange(len(starts), dtype=np.uint32), np.diff(starts, append=len(texts)))
        parsed = _parse_numeric_times(distinct) if _is_numeric_time(distinct) else _parse_text_times(distinct, order)
        times = parsed[run_indices]
    clock = pl.when(pl.col("clock").is_between(_MIN_TIME_MS, _MAX_TIME_MS)).then("clock")
    return times.select(clock, pl.exclude("clock"))


def _parse_numeric_times(texts: pl.Series) -> pl.DataFrame:
    """Parse spreadsheet serial days, epoch seconds or epoch milliseconds, distinguished by magnitude."""
    number = pl.first().str.replace(",", ".").cast(pl.Float64, strict=False)
    days_ms = ((number - SPREADSHEET_EPOCH_DAYS) * 86_400).round() * 1000
    clock = pl.when(number.is_between(2e4, 8e4)).then(days_ms).when(number.is_between(1e8, 7e9)).then(number * 1000)
    clock = clock.when(number.is_between(1e11, 7e12)).then(number).round().cast(pl.Int64)
    return texts.to_frame().select(clock=clock, offset_ms=pl.when(number >= 1e8).then(pl.lit(0, pl.Int64)))


def _parse_text_times(texts: pl.Series, order: DateOrder) -> pl.DataFrame:
    if len(texts) and (match := _ISO_TIME.fullmatch(texts[0] or "")):  # polars parses the common case much faster
        pattern = f"%Y-%m-%d{match[1]}%H:%M{':%S' if match[2] else ''}{match[3]}"
        clock = texts.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False).to_physical().alias("clock")
        if clock.null_count() == texts.null_count() and texts.str.len_bytes().n_unique() == 1:
            return clock.to_frame().with_columns(offset_ms=pl.lit(0 if match[3] else None, pl.Int64))
    dates, times_of_day = _split_date_and_time(texts)
    parsed = _map_distinct(dates, lambda distinct: _parse_dates(distinct, order))
    parsed = parsed.hstack(_map_distinct(times_of_day, _parse_times_of_day))
    abbreviation = ["abbreviation"] if parsed["abbreviation"].count() else []
    return parsed.select("offset_ms", *abbreviation, clock=pl.col("date_ms") + pl.col("of_day_ms"))


def _to_integer(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _parse_month(text: str) -> int:
    """Return the number of a month that _DATE has matched."""
    return (
        int(text) if text.isdigit() else next(n for n, start in enumerate(CELLS["months"], 1) if re.match(start, text))
    )


def _parse_date_ms(text: str, order: DateOrder) -> int | None:
    if not (fields := _split_date(text)):
        return None
    a, b, c = fields
    if not a.isdigit():
        year, month, day = c, a, b
    elif int(a) > 31 or order == "ymd":
        year, month, day = a, b, c
    else:
        year, month, day = (c, a, b) if order == "mdy" and b.isdigit() else (c, b, a)
    century = 2000 if int(year) < 69 else 1900 if int(year) < 100 else 0
    try:
        return (date(century + int(year), _parse_month(month), int(day)).toordinal() - _EPOCH_ORDINAL) * DAY_MS
    except ValueError:
        return None


def _parse_dates(dates: pl.Series, order: DateOrder) -> pl.DataFrame:
    """Parse in Python: distinct dates are few, and building the equivalent polars query dominates a small file."""
    return pl.Series("date_ms", [_parse_date_ms(text, order) for text in dates], pl.Int64).to_frame()


def _parse_times_of_day(texts: pl.Series) -> pl.DataFrame:
    """Memoize a small set of texts, because each of a logger's daily files has the same one."""
    return _parse_memoized_times(tuple(texts)) if len(texts) <= _MAX_SMALL_ROWS else _extract_times_of_day(texts)


@lru_cache(maxsize=8)
def _parse_memoized_times(texts: tuple[str, ...]) -> pl.DataFrame:
    return _extract_times_of_day(pl.Series(texts, dtype=pl.String))


def _extract_times_of_day(texts: pl.Series) -> pl.DataFrame:
    hour, half = _to_integer("hour"), pl.col("half")
    hour_24 = pl.when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    hour = pl.when(half.is_null()).then(hour.fill_null(0)).otherwise(hour_24)
    minute = _to_integer("minute").fill_null(0)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    of_day_ms = (hour * 60 + minute) * 60_000 + (second * 1000).round().cast(pl.Int64)
    has_stray_digit = pl.col("text").str.contains(r"^(\d|\d{3})(\D|$)")  # from a mistyped date, such as 1/2/202
    is_valid = ~has_stray_digit & (minute < 60) & (second < 61)
    offset_ms = (_to_integer("offset_h") * 60 + _to_integer("offset_min").fill_null(0)) * 60_000
    offset_ms = pl.when(pl.col("sign") == "-").then(-offset_ms).otherwise(offset_ms)
    parts = texts.str.extract_groups(f"^(?P<text>{_TIME_OF_DAY})").struct.unnest()
    return parts.select(
        pl.col("abbreviation").str.to_uppercase(),
        of_day_ms=pl.when(is_valid & (of_day_ms <= DAY_MS)).then(of_day_ms),  # 24:00 is the next midnight
        offset_ms=offset_ms.fill_null(pl.when(pl.col("utc").is_not_null()).then(pl.lit(0, pl.Int64))),
    )


def convert_clock_to_utc(clock: pl.Expr, zone: Zone, ambiguous: pl.Expr) -> pl.Expr:
    """Convert clock from zone to UTC, with null for nonexistent times. ambiguous is earliest, latest or null."""
    if isinstance(zone, int):
        return (clock - zone * 1000).cast(TIME)
    local = clock.cast(pl.Datetime("ms")).dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")
    return local.dt.convert_time_zone("UTC")
