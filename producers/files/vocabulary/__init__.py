"""Format knowledge as data. Each TOML file in this package documents its keys."""

import tomllib
from importlib.resources import files
from typing import Any


def _load_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


HEADINGS, CELLS, NETWORKS = map(_load_toml, ("headings", "cells", "networks"))


def join_patterns(patterns: list[str]) -> str:
    return f"(?:{'|'.join(patterns)})"
