"""Parses and evaluates conditions such as `level < 0.4 and mode == auto`, without `eval`."""

import re
from dataclasses import dataclass
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple, Self

import numpy as np

from ....pipeline.strict import KeyPathError, require_known
from ....producers.plants.scripts import NUMBER_PATTERN
from .run_data import RunData, ScenarioNamespace

MAX_CONDITION_LENGTH = 2000
_OPERATORS = {"<=": le, ">=": ge, "==": eq, "!=": ne, "<": lt, ">": gt}


class Comparison(NamedTuple):
    signal: str
    operator: str
    operand: str | float  # a signal name or a constant


@dataclass(frozen=True)
class Condition:
    clauses: list[list[Comparison]]  # disjunctive normal form: an OR of ANDs

    @classmethod
    def parse(cls, text: str, namespace: ScenarioNamespace, key: str) -> Self:
        """Parse `text`, raising `KeyPathError` at `key` if it is invalid."""
        if len(text) > MAX_CONDITION_LENGTH:
            raise KeyPathError((key,), f"must be at most {MAX_CONDITION_LENGTH} characters, got {len(text)}")
        clauses = " ".join(text.split()).split(" or ")
        return cls([[_parse_comparison(part, namespace, key) for part in clause.split(" and ")] for clause in clauses])

    @property
    def signals(self) -> list[str]:
        operands = (value for clause in self.clauses for left, _, right in clause for value in (left, right))
        return list(dict.fromkeys(name for name in operands if isinstance(name, str)))

    def evaluate(self, run: RunData, farm: str, ticks: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the true and the false `ticks`. In this three-valued logic, a missing sample is unknown."""
        is_true, is_false = np.zeros(len(run.times_s), bool), np.ones(len(run.times_s), bool)
        for clause in self.clauses:
            all_true, any_false = np.ones_like(is_true), np.zeros_like(is_true)
            for signal, operator, operand in clause:
                left = run.get_values(farm, signal)
                right = run.get_values(farm, operand) if isinstance(operand, str) else operand
                is_known, result = ~np.isnan(left + right), _OPERATORS[operator](left, right)
                all_true &= is_known & result
                any_false |= is_known & ~result
            is_true |= all_true
            is_false &= any_false
        return is_true[ticks], is_false[ticks]

    def find_rising_edges_s(self, run: RunData, farm: str) -> np.ndarray:
        """Return the times at which the condition becomes true, treating it as false before the run."""
        is_true, is_false = self.evaluate(run, farm, slice(None))
        is_known = is_true | is_false
        return run.times_s[is_known][np.diff(is_true[is_known].astype(np.int8), prepend=0) > 0]


def _parse_comparison(text: str, namespace: ScenarioNamespace, key: str) -> Comparison:
    parts = [part.strip() for part in re.split(f"({'|'.join(_OPERATORS)})", text)]
    if len(parts) != 3 or not all(parts) or NUMBER_PATTERN.fullmatch(parts[0]):
        raise KeyPathError((key,), f"cannot read {text!r}; expected a condition like `level < 0.4 and mode == auto`")
    name, operator, operand = parts
    states = namespace.get_signal(name, key).states
    if operand in states:
        return Comparison(name, operator, float(states.index(operand)))
    if NUMBER_PATTERN.fullmatch(operand):
        return Comparison(name, operator, float(operand))
    require_known((key,), "state" if states else "signal", operand, states or namespace.signals)
    return Comparison(name, operator, operand)
