"""Apply the vocabulary of the network in networks.toml whose signature a table's headings match."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from ..grid import normalize_header
from ..meanings import UNSUPPORTED, is_unit_of
from ..options import ReadOptions
from ..table import Column, Table
from ..vocabulary import NETWORKS


def apply_network(table: Table, options: ReadOptions) -> Table:
    """Return table with the network's variables, units and conventions, or unchanged if no signature matches."""
    keys = {*map(normalize_header, table.grid.headings), *(normalize_header(column.name) for column in table.columns)}
    name = _find_network(frozenset(keys))
    return _apply_vocabulary(replace(table, format=name), NETWORKS[name], options) if name else table


@lru_cache(maxsize=16)  # successive downloads repeat their headings
def _find_network(keys: frozenset[str]) -> str | None:
    for name, network in NETWORKS.items():
        if all(any(_match_key(pattern, key) for key in keys) for pattern in network["signature"]):
            return name
    return None


def _match_key(pattern: str, key: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, key) or re.fullmatch(pattern, key.replace("_", ""))


def _apply_vocabulary(table: Table, network: dict[str, Any], options: ReadOptions) -> Table:
    skip_reason = None
    if rows := network.get("skipped_rows"):
        label = table.grid.col(rows["column"])
        reasons = rows["reasons"].items()
        skip_reason = pl.coalesce(pl.when(label.str.contains(f"^{key}$")).then(pl.lit(text)) for key, text in reasons)
    return replace(
        table,
        columns=[_describe_column(column, network, options) for column in table.columns],
        fill_values=(*table.fill_values, *network.get("fill_values", ())),
        notes=[*table.notes, *filter(None, [network.get("note")])],
        skip_reason=skip_reason,
        value_suffix=network.get("value_suffix"),
        skip_text=network.get("skip_text", False),
    )


def _describe_column(column: Column, network: dict[str, Any], options: ReadOptions) -> Column:
    key = normalize_header(column.name)
    for pattern, (measures, *units) in network["columns"].items():
        if not (match := _match_key(pattern, key)):
            continue
        system = options.units or network.get("units")
        unit = units[0] if len(units) == 1 else system and units[system == "us"]
        unit = column.unit if column.unit and is_unit_of(measures, column.unit) else unit
        depth_cm = match.groupdict().get("cm")
        depth_m = int(depth_cm) / 100 if depth_cm else None
        cumulative = bool(re.fullmatch(network.get("cumulative", ""), key))
        known = Column(column.position, column.heading, column.name, measures, unit or None, depth_m)
        return replace(known, cumulative=cumulative, suffix=column.suffix)
    if network.get("infer_others"):
        return replace(column, is_ambiguous=False, reason=UNSUPPORTED if column.is_ambiguous else column.reason)
    reason = column.reason if column.reason and not column.is_ambiguous else UNSUPPORTED
    reason = "the format's column for this quantity is read instead" if column.measures else reason
    return Column(column.position, column.heading, column.name, reason=reason)
