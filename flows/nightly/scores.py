"""Nightly scores: storage in InfluxDB, regression detection and formatting."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import polars as pl

from ...pipeline.influx.client import Influx
from ...pipeline.influx.lines import DRILL_FIELDS, DRILL_SCORES, encode_point
from ...pipeline.model.times import MINUTE_S, format_duration
from ...pipeline.text import align_columns
from ..evaluation.scorecard import format_percent

HISTORY_RUN_COUNT = 30
# Drills are seeded, so the tolerances cover only rounding and, for the canary, machine load.
RECALL_ABS_TOL, FALSE_ALARM_REL_TOL, DELAY_REL_TOL, DELAY_ABS_TOL_S = 0.02, 0.1, 0.25, MINUTE_S


@dataclass(frozen=True)
class Score:
    drill: str
    case: str
    recall: float | None = None
    false_alarms: float | None = None
    delay_s: float | None = None
    problem: str | None = None  # the failure message, or None if the case passed

    @property
    def passed(self) -> float:
        return float(self.problem is None)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"passed": self.problem is None}


def store_scores(influx: Influx, scores: Sequence[Score], time_ms: int, is_baseline: bool = False) -> None:
    """Write `scores`. With `is_baseline`, regression detection ignores earlier runs of the cases that passed."""
    lines = []
    for score in scores:
        values = {name: getattr(score, name) for name in DRILL_FIELDS} | {"problem": score.problem}
        values["baseline"] = (is_baseline and score.passed) or None
        lines.append(encode_point(DRILL_SCORES, {"drill": score.drill, "case": score.case}, values, time_ms))
    influx.write(b"".join(lines))


def flag_regressions(influx: Influx, scores: Sequence[Score]) -> list[Score]:
    """Fail scores worse than the best recent passing run, so that gradual and persistent regressions keep failing."""
    query = f"SELECT * FROM {DRILL_SCORES} WHERE passed = 1 GROUP BY * ORDER BY time DESC LIMIT {HISTORY_RUN_COUNT}"
    (table,) = influx.query([query])
    histories = {} if table.is_empty() else table.partition_by("drill", "case", as_dict=True)
    flagged = []
    for score in scores:
        history = histories.get((score.drill, score.case))
        regressions = [] if history is None else _iter_regressions(score, _find_best_values(history))
        flagged.append(replace(score, problem="; ".join(filter(None, [score.problem, *regressions])) or None))
    return flagged


def _find_best_values(history: pl.DataFrame) -> dict[str, Any]:
    """Return the best value of each field since the latest baseline."""
    if "baseline" in history and history["baseline"].null_count() < history.height:
        history = history.filter(pl.col("time") >= pl.col("time").filter(pl.col("baseline").is_not_null()).max())
    columns = (column for column in history if column.name in DRILL_FIELDS)
    return {column.name: column.max() if column.name == "recall" else column.min() for column in columns}


def _iter_regressions(score: Score, best: dict[str, Any]) -> Iterator[str]:
    recall, false_alarms, delay_s = best.get("recall"), best.get("false_alarms"), best.get("delay_s")
    if recall is not None and score.recall is not None and score.recall < recall - RECALL_ABS_TOL:
        yield f"recall fell from {format_percent(recall)} to {format_percent(score.recall)}"
    if false_alarms is not None and (score.false_alarms or 0) > false_alarms * (1 + FALSE_ALARM_REL_TOL):
        yield f"false alarms rose from {false_alarms:g} to {score.false_alarms:g}"
    if delay_s is not None and score.delay_s and score.delay_s > delay_s * (1 + DELAY_REL_TOL) + DELAY_ABS_TOL_S:
        yield f"the delay grew from {format_duration(delay_s)} to {format_duration(score.delay_s)}"


def list_failures(scores: Sequence[Score]) -> list[str]:
    return [f"{score.drill}/{score.case}: {score.problem}" for score in scores if score.problem]


def format_text_table(scores: Sequence[Score]) -> str:
    return "\n".join(align_columns(_format_rows(scores)))


def format_markdown_table(scores: Sequence[Score]) -> str:
    def escape_markdown(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~!#]", r"\\\g<0>", " ".join(text.split()))

    header, *rows = _format_rows(scores)
    lines = [f"| {' | '.join(map(escape_markdown, row))} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*(f"- {escape_markdown(failure)}" for failure in list_failures(scores)), "", *lines]).strip()


def _format_rows(scores: Sequence[Score]) -> list[tuple[str, ...]]:
    rows = [("drill", "case", "recall", "false alarms", "delay", "result")]
    for score in scores:
        false_alarms, delay = "-" if score.false_alarms is None else f"{score.false_alarms:g}", "-"
        if score.delay_s is not None:
            delay = f"{score.delay_s:.1f} s" if score.delay_s < MINUTE_S else format_duration(score.delay_s)
        status = "passed" if score.passed else "FAILED"
        rows.append((score.drill, score.case, format_percent(score.recall), false_alarms, delay, status))
    return rows
