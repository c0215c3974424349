"""Parse and format the time zones of options and headings."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import load_timezone
from .vocabulary import CELLS

type Zone = str | int  # an IANA name, or seconds east of UTC

ABBREVIATIONS: dict[str, dict[str, float]] = CELLS["zones"]
OFFSET_PATTERN = r"(?P<sign>[+-])(?P<offset_h>\d\d?):?(?P<offset_min>\d\d)?"
_ZONE_IN_HEADING = re.compile(r"(?i)(?<![a-z])(utc|gmt)( ?[+−-]\d\d?:?(\d\d)?|(?![a-z]|[\W_]*\d))|[a-z]+/[a-z_/]+")
_ZONE_NAME = re.compile(rf"(?i)\b({'|'.join(CELLS['zone_names'])}) (standard )?time\b")
_ZONE_STATEMENT = re.compile(
    r"(?i)(time[ _]?zone|zeitzone|tijdzone|fuseau horaire|zona horaria|fuso (?:orario|hor[aá]rio)|utc[ _]offset"
    r"|\btime(?:stamp)?s (?:are(?: given)?(?: in)?|in))\W(.*)"
)
# The tz database has `Etc/` names only for whole hours. These zones have the other common offsets, without DST.
_ZONE_BY_OFFSET_H = {4.5: "Asia/Kabul", 5.5: "Asia/Kolkata", 5.75: "Asia/Kathmandu", 6.5: "Asia/Yangon"}
_ZONE_BY_OFFSET_H |= {3.5: "Asia/Tehran", 9.5: "Australia/Darwin"}


def parse_zone(text: str) -> Zone:
    """Parse a zone such as `America/Chicago`, `UTC-06:00` or `-6`."""
    if offset := re.fullmatch(rf"(?:utc|gmt)? ?{OFFSET_PATTERN}", text.lower().replace("−", "-")):
        seconds = int(offset["offset_h"]) * 3600 + int(offset["offset_min"] or 0) * 60
        if seconds <= 14 * 3600:
            return -seconds if offset["sign"] == "-" else seconds
    return 0 if text.lower() in ("utc", "gmt", "z") else load_timezone(text).key


def zone_in(heading: str) -> Zone | None:
    """Return the zone stated in a heading such as `timestamp_utc`, `Date Time, GMT-07:00` or `Hour (PST)`."""
    heading = re.sub(r"(?i)(?<=utc|gmt) ?([+−-]) (?=\d)", r"\1", heading)
    heading = re.sub(r"(?i)((?:utc|gmt) ?[+−-]\d\d?)[.,](5|75)0?\b", _format_decimal_offset, heading)
    if match := _ZONE_IN_HEADING.search(heading):
        with suppress(HeadlandError):  # "Date/Time" is not a zone
            return parse_zone(match[0])
        if (zone := zone_in(heading[match.end() :])) is not None:
            return zone
    if named := _ZONE_NAME.search(heading):
        zone = CELLS["zone_names"][named[1].lower()]
        return get_standard_offset_s(zone, datetime.now().year) if named[2] else zone
    meanings = [
        ABBREVIATIONS[word] for word in re.findall(r"(?<![A-Za-z])[A-Z]+(?![a-z])", heading) if word in ABBREVIATIONS
    ]
    if len(meanings) > 1:  # such as EST/EDT
        return next(iter(meanings[0].keys() & meanings[1].keys()), None)
    return int(sum(meanings[0].values()) * 3600) if meanings and len(meanings[0]) == 1 else None


def _format_decimal_offset(match: re.Match[str]) -> str:
    return f"{match[1]}:{30 if match[2] == '5' else 45}"


def find_stated_zone(lines: Iterable[str]) -> Zone | None:
    """Return the zone in a line of metadata such as `Time Zone,UTC-7`."""
    matches = filter(None, map(_ZONE_STATEMENT.search, lines))
    zones = (zone_in(re.sub(r"^[^\w+-]*(?=[+-]\d)", "UTC", match[2])) for match in matches)
    return next((zone for zone in zones if zone is not None), None)


def get_abbreviation_offset_s(abbreviation: str, zone: Zone | None) -> int | None:
    """Return the UTC offset of a key of ABBREVIATIONS. zone selects among several meanings; None if it does not."""
    offsets_s = {int(hours * 3600) for hours in ABBREVIATIONS[abbreviation].values()}
    if len(offsets_s) > 1 and zone is not None:
        standard_s = get_standard_offset_s(zone, datetime.now().year)
        offsets_s = offsets_s & {standard_s} or offsets_s & {standard_s + 3600, standard_s - 3600}
    return offsets_s.pop() if len(offsets_s) == 1 else None


def format_zone(zone: Zone) -> str:
    if isinstance(zone, str):
        return zone
    hours, minutes = divmod(abs(zone) // 60, 60)
    return f"UTC{'-' if zone < 0 else '+'}{hours:02}:{minutes:02}" if zone else "UTC"


def get_zone_name(zone: Zone) -> str | None:
    """Return the IANA name for a catalog's `timezone`, or None for UTC, which does not imply the farm's local time."""
    if isinstance(zone, str):
        return None if zone.endswith("UTC") else zone
    hours = zone / 3600
    if hours and hours.is_integer() and hours >= -12:
        return f"Etc/GMT{-int(hours):+}"  # Etc/GMT offsets are positive to the west
    return _ZONE_BY_OFFSET_H.get(hours)


def get_standard_offset_s(zone: Zone, year: int) -> int:
    """Return the zone's UTC offset without DST."""
    if isinstance(zone, int):
        return zone
    offsets = (datetime(year, month, 1, tzinfo=load_timezone(zone)).utcoffset() for month in (1, 7))
    return int(min(offset.total_seconds() for offset in offsets if offset is not None))


def get_system_zone() -> Zone:
    name = os.environ.get("TZ") or str(Path("/etc/localtime").resolve()).rpartition("zoneinfo/")[2]
    with suppress(HeadlandError):
        return parse_zone(name.removeprefix("Etc/") if name.endswith("UTC") else name)
    return -time.timezone  # Windows has no IANA name
