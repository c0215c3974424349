"""Infer a column's variable, unit and depth from a heading such as `VWC_30cm` or `Air temp (°F)`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from unicodedata import normalize

import polars as pl

from ...pipeline.model.quantities import BY_LABEL, Quantity
from ...pipeline.model.units import has_conversion, is_known_unit
from .grid import normalize_header
from .table import Column
from .vocabulary import HEADINGS, join_patterns

# Variables that occur only in weather records, each with the Quantity whose units it uses.
WEATHER_ONLY = {
    "air_minimum": Quantity.AIR_TEMPERATURE,
    "air_maximum": Quantity.AIR_TEMPERATURE,
    "cloud": Quantity.RELATIVE_HUMIDITY,
    "longwave": Quantity.SOLAR_RADIATION,
    "reference_et": Quantity.RAIN,
}
UNIT_QUANTITIES = BY_LABEL | WEATHER_ONLY
SOIL_VARIABLES = ("soil_moisture", "soil_temperature", "soil_tension", "soil_conductivity")
DAILY_EXTREMES = ("air_minimum", "air_maximum")
UNSUPPORTED = "not a quantity that Headland checks"

_CRITICAL_VARIABLES = ("soil_moisture", "soil_temperature", "air_temperature")  # skipping one could miss a frost
_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]")
_SCALED_UNIT = re.compile(r"[(\[](?:in )?(0[.,]0?1|1/100?) ?([^\d()\[\]][^()\[\]]*)[)\]]")  # as in `Temp (0.1 °C)`
_TRAILING_UNIT_PATTERNS = (r"(.*)(?:,| - )\s*(.+)", r"(.*)[ _]([^ _]+)")
_DEPTH = re.compile(r'(?i)(?<![\d.])(\d+(?:\.\d+)?)[ _]?(cm|mm|meters?|metres?|m|inch(?:es)?|in|")(?![a-z/])')
_METRES_PER_UNIT = {"cm": 0.01, "mm": 0.001, "in": 0.0254, "inch": 0.0254, "inches": 0.0254, '"': 0.0254}
_WORD_BOUNDARY = (
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=Temp|Hum|Dir|Avg|Max|Min)|(?<=\dM)(?=AVG|MAX|MIN|STD)"
    r"|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])"
)


@lru_cache(maxsize=20_000)
def to_ascii_key(heading: str) -> str:
    """Return heading in snake case without accents: `Température (°C)` becomes `temperature_c`."""
    return normalize_header(re.sub(r"[\u0300-\u036f]", "", normalize("NFKD", heading.replace("ß", "ss"))))


def find_role_positions(headings: Sequence[str], role: str) -> list[int]:
    """Return the positions of the headings that have a `role` of headings.toml, in the order of its patterns."""
    return list(_match_role(tuple(headings), role))


@lru_cache(maxsize=1_000)
def _match_role(headings: tuple[str, ...], role: str) -> tuple[int, ...]:
    suffix = rf"(_{join_patterns(HEADINGS['roles']['time_suffix'])}(_?\d+)*)?" if role in ("time", "hour") else ""
    keys = list(map(to_ascii_key, headings))
    patterns = [re.compile(f"(?:{pattern}){suffix}") for pattern in HEADINGS["roles"][role]]
    return tuple(dict.fromkeys(i for pattern in patterns for i, key in enumerate(keys) if pattern.fullmatch(key)))


@lru_cache(maxsize=20_000)
def split_tokens(label: str) -> str:
    return to_ascii_key(re.sub(_WORD_BOUNDARY, " ", label)).replace("_", " ")


def has_tokens(label: str, patterns: list[str]) -> bool:
    return bool(re.search(rf"\b{join_patterns(patterns)}\b", split_tokens(label)))


def is_unit_of(measures: str, unit: str) -> bool:
    return has_conversion(UNIT_QUANTITIES[measures], unit)


def normalize_unit(unit: str) -> str:
    """Return a spelling of unit that the catalog accepts, or else unit unchanged."""
    if is_known_unit(unit):
        return unit
    key, spellings = unit.lower().replace(" ", ""), HEADINGS["unit_spellings"]
    return next((spelling for spelling, pattern in spellings.items() if re.fullmatch(pattern, key)), unit)


def is_unit(text: str) -> bool:
    is_other = re.fullmatch(HEADINGS["other_units"]["pattern"], text.lower().replace(" ", ""))
    return bool(is_other) or is_known_unit(normalize_unit(text))


def parse_depth_m(label: str) -> float | None:
    depth = _DEPTH.search(label)
    return round(float(depth[1]) * _METRES_PER_UNIT.get(depth[2].lower(), 1), 4) if depth else None


@lru_cache(maxsize=20_000)  # successive downloads repeat their headings
def described(position: int, heading: str, label: str = "", unit: str | None = None) -> Column:
    """Infer a Column from its heading. Pass label or unit if the format states them separately."""
    if (scaled := _SCALED_UNIT.search(f"({unit})" if unit else label or heading)) and is_known_unit(
        normalize_unit(scaled[2])
    ):
        column = described(position, heading, (label or heading).replace(scaled[0], "").strip(), scaled[2])
        if column.measures and not (column.measures in SOIL_VARIABLES and _DEPTH.fullmatch(scaled[0].strip("()[]"))):
            return replace(column, values=pl.first() / 10 ** scaled[1].count("0"))
    label, unit = (label or heading, normalize_unit(unit)) if unit else _split_unit(label or heading)
    measures, reason, is_ambiguous = _infer_variable(label, unit)
    if measures and not unit:
        fragments = HEADINGS["unit_fragments"].items()
        units = (name for name, pattern in fragments if re.search(pattern, _DEPTH.sub("", label), re.IGNORECASE))
        unit = next((name for name in units if is_unit_of(measures, name)), None)
    depth_m = parse_depth_m(label) if measures in SOIL_VARIABLES else None
    cumulative = measures in ("rain", "irrigation") and has_tokens(label, HEADINGS["qualifiers"]["cumulative"])
    column = Column(position, heading, label, measures, unit, depth_m)
    return replace(column, cumulative=cumulative, is_ambiguous=is_ambiguous, reason=reason)


def _split_unit(label: str) -> tuple[str, str | None]:
    """Return label without its unit, and the unit. One without brackets must suit the variable: `Bed C` has none."""
    for match in reversed(list(_BRACKETS.finditer(label))):
        remainder = (label[: match.start()] + label[match.end() :]).strip()
        if unit := next(filter(is_unit, (match[1], *map(str.strip, match[1].split(",")))), None):
            unit = normalize_unit(unit)
            return remainder if remainder and _infer_variable(remainder, unit)[0] else label, unit
    for parts in filter(None, (re.fullmatch(pattern, label) for pattern in _TRAILING_UNIT_PATTERNS)):
        unit = normalize_unit(parts[2])
        is_depth = re.search(r"[ _]\d+$", parts[1]) and _DEPTH.fullmatch("1" + parts[2])  # as in `VWC 10 cm`
        is_letter = len(parts[2]) == 1 and parts[2].isalpha()
        measures = None if is_depth else _infer_variable(parts[1], unit)[0]
        if measures and (not is_letter or measures == _infer_variable(parts[1], None)[0]):
            return parts[1], unit
    for index, part in enumerate(fields := label.split(", ")):  # HOBOlink's `Temperature (S-THB), *F, Orchard`
        remainder, unit = ", ".join(fields[:index] + fields[index + 1 :]), normalize_unit(part)
        if index and len(part) > 1 and is_known_unit(unit) and _infer_variable(remainder, unit)[0]:
            return remainder, unit
    return label, None


def _infer_variable(label: str, unit: str | None) -> tuple[str | None, str | None, bool]:
    """Return the variable, or else the reason that there is none and whether the column may still be a sensor."""
    mismatched = None
    for entry in HEADINGS["words"]:
        variable = entry.get("variable")
        if not has_tokens(label, entry["patterns"]) or (variable in DAILY_EXTREMES and "soil" in label.lower()):
            continue
        if variable is None and mismatched is None:
            return None, entry["reason"], False
        if variable and (is_unit_of(variable, unit) if unit else not entry.get("needs_unit")):
            return variable, None, False
        mismatched = mismatched or (None if entry.get("needs_unit") else variable)
    if mismatched:
        return None, f"{unit} is not a unit of {mismatched.replace('_', ' ')}", mismatched in _CRITICAL_VARIABLES
    if unit and "3" in normalize("NFKC", unit) and is_unit_of("soil_moisture", unit):  # only water content has m3/m3
        return "soil_moisture", None, False
    if unit and not any(is_unit_of(variable, unit) for variable in _CRITICAL_VARIABLES):
        return None, UNSUPPORTED, False
    return None, "the heading does not name a quantity", True


def deduplicate_names(columns: Iterable[Column]) -> list[Column]:
    """Return columns with the suffix `.1`, `.2` and so on added to each duplicated name."""
    columns = list(columns)
    totals, seen = Counter(column.name for column in columns), Counter()
    for index, column in enumerate(columns):
        if totals[column.name] > 1:
            seen[column.name] += 1
            columns[index] = replace(column, name=f"{column.name}.{seen[column.name]}")
    return columns
