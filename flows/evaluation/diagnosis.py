"""The result of a scenario run, as `summary.json` and as terminal text, and its comparison with an earlier run's."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from ...detectors.registry import load_detectors
from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import DAY_S, format_duration, format_iso, to_datetime
from ...pipeline.plants import Signal
from ...pipeline.strict import serialize_duration
from ...pipeline.text import align_columns, format_count
from ..scenario import Scenario
from ..scenario.differences import diff_mappings, format_changes
from ..scenario.expectations.base import ExpectationResult
from ..scenario.expectations.run_data import Event
from ..scenario.formatting import format_elapsed
from ..scenario.plants import FARM, SCORED_EVENTS
from .lane_run import Scores
from .scorecard import format_fault_score, format_frost_score

MAX_PRINTED_EVENTS, MAX_SUMMARY_EVENTS = 12, 1000
MAX_ELAPSED_FORMAT_S = 366 * DAY_S  # a longer run prints dates with years instead of elapsed times
_UNPRINTED_EVENTS = SCORED_EVENTS.keys() - {"finding", "frost"}  # the scorecard already reports these
_EVENT_KEYS = ("at_s", "farm", "name", "words")  # in summary.json


@dataclass(frozen=True)
class Diagnosis:
    scenario: Scenario
    sensor_count: int
    scores: Scores
    checks: list[ExpectationResult]  # in file order
    sample_times_s: list[float]
    samples: dict[Signal, list[float]]  # of the first farm, at every 10 % of the run
    events: list[Event]
    statistics: dict[str, dict[str, float]]  # by signal name

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def counts(self) -> dict[str, int]:
        statuses = Counter(check.status.lower() for check in self.checks)
        return {status: statuses[status] for status in ("pass", "fail", "error", "known")}

    @property
    def metrics(self) -> dict[str, float | None]:
        """The values that `--against` compares."""
        faults, event_counts = self.scores.faults, Counter(event.name for event in self.events)
        return {
            **{f"events.{name}": event_counts[name] for name in self.scenario.namespace.events},
            **{f"{signal}.{name}": value for signal, row in self.statistics.items() for name, value in row.items()},
            **{"reading_recall": faults.reading_recall, "reading_precision": faults.reading_precision},
            **{f"readings.{quality}": count for quality, count in self.scores.qualities.items()},
            **{f"expect.{check.id}": check.evidence["measured"] for check in self.checks},
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `summary.json`."""
        scenario, scores = self.scenario, self.scores
        parameters = {"seed": scenario.seed, "start": format_iso(scenario.start)}
        parameters |= {"duration_s": scenario.duration_s, "tick_s": scenario.tick_s}
        versions = {name: version(name) for name in ("headland", "numpy", "numba", "polars")}
        versions |= {detector.package: detector.version for detector in load_detectors()}
        return {
            "scenario": scenario.name,
            "description": scenario.description,
            "plant": scenario.plant,
            "ok": self.ok,
            "counts": self.counts,
            "checks": [asdict(check) for check in self.checks],
            "reproduce": {"config_hash": scenario.config_hash, **parameters, "versions": versions},
            **parameters,
            "farms": len(scenario.farms),
            "sensors": self.sensor_count,
            "readings": sum(scores.qualities.values()),
            "qualities": scores.qualities,
            **scores.faults.to_dict(),
            **scores.frost.to_dict(),
            **({"radio": scores.radio} if scores.radio else {}),
            "metrics": self.metrics,
            "events": [dict(zip(_EVENT_KEYS, event, strict=True)) for event in self.events[:MAX_SUMMARY_EVENTS]],
        }

    def format_scorecard(self) -> str:
        return "\n".join([*self._format_heading(), "", *self._format_scores()])

    def render(self) -> str:
        """Return the text that `headland run` prints."""
        sections = [self._format_heading(), self._format_samples(), self._format_events()]
        sections += [[*self._format_statistics(), *self._format_scores()], self._format_checks()]
        return "\n\n".join(map("\n".join, sections))

    def _format_heading(self) -> Iterator[str]:
        scenario = self.scenario
        plants = format_count(len(scenario.farms), scenario.plant.replace("_", " "))
        sensors, duration = format_count(self.sensor_count, "sensor"), format_duration(scenario.duration_s)
        readings = format_count(sum(self.scores.qualities.values()), "reading")
        lanes = f"; lanes {', '.join(scenario.lanes)}" if scenario.lanes else ""
        yield f"{scenario.name}: {scenario.description}\n{plants}, {sensors}, {duration}, {readings}{lanes}"

    def _format_time(self, elapsed_s: float) -> str:
        if self.scenario.duration_s <= MAX_ELAPSED_FORMAT_S:
            return format_elapsed(elapsed_s)
        return f"{to_datetime(self.scenario.start.timestamp() + elapsed_s):%Y-%m-%d %H:%M}Z"

    def _format_samples(self) -> Iterator[str]:
        farms, tick = self.scenario.farms, serialize_duration(self.scenario.tick_s)
        yield f"Samples{f' of {farms[0]}' if len(farms) > 1 else ''}, from ticks of {tick}"
        columns = [["time", "", *map(self._format_time, self.sample_times_s)]]
        for signal, values in self.samples.items():
            columns.append([signal.name, signal.unit, *map(signal.format_value, values)])
        yield from align_columns(list(zip(*columns, strict=True)), indent=2)

    def _format_events(self) -> Iterator[str]:
        events = [event for event in self.events if event.name not in _UNPRINTED_EVENTS]
        yield f"Events: {len(events) or 'none'}"
        printed, is_fleet = events[:MAX_PRINTED_EVENTS], len(self.scenario.farms) > 1
        rows = [(self._format_time(at_s), *[farm] * is_fleet, name, message) for at_s, farm, name, message in printed]
        yield from align_columns(rows, indent=2)
        if omitted := Counter(event.name for event in events[MAX_PRINTED_EVENTS:]):
            yield f"  and then {', '.join(f'{count:,} × {name}' for name, count in omitted.most_common())}"

    def _format_scores(self) -> Iterator[str]:
        is_fleet, with_year = len(self.scenario.farms) > 1, self.scenario.duration_s > MAX_ELAPSED_FORMAT_S
        if radio := self.scores.radio:
            yield (
                f"Radio: {radio['delivered']:,} of {radio['readings']:,} readings delivered and {radio['evicted']:,}"
                f" evicted; {radio['frames_lost']:,} of {radio['frames']:,} frames lost and"
                f" {radio['frames_resent']:,} resent; the longest wait {format_duration(radio['longest_wait_s'])}"
            )
        yield from format_fault_score(self.scores.faults, is_fleet, with_year)
        if self.scenario.plant_model is FARM or self.scores.frost.frosts or self.scores.frost.false_nights:
            yield from format_frost_score(self.scores.frost, is_fleet, with_year)

    def _format_statistics(self) -> list[str]:
        rows = [
            (f"  {name}", signal.unit, *map(signal.format_value, self.statistics[name].values()))
            for name, signal in self.scenario.namespace.signals.items()
            if (signal.is_headline or signal.is_total) and name in self.statistics
        ]
        return align_columns([("Metrics", "", "min", "mean", "max", "final"), *rows]) if rows else []

    def _format_checks(self) -> Iterator[str]:
        for check in self.checks:
            yield f"{check.status:5}  {check.id}: {check.claim}  ->  {check.found}"
            if check.note and check.status != "PASS":
                yield f"       {check.note}"
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items() if count) or "none"
        yield f"Expectations: {counts} (config {self.scenario.config_hash}, seed {self.scenario.seed})"


class _Check(BaseModel):
    id: str
    status: str


class _Summary(BaseModel):
    """The subset of `summary.json` that a comparison reads."""

    scenario: str
    checks: list[_Check]
    config_hash: str = Field(validation_alias=AliasPath("reproduce", "config_hash"))
    metrics: dict[str, float | None]


def read_earlier_summaries(directory: Path, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Read the summary of each scenario in `names` from `directory`, or from its subdirectory of that name."""
    summaries = {}
    for name in names:
        for path in filter(Path.is_file, (directory / "summary.json", directory / name / "summary.json")):
            try:
                summary = _Summary.model_validate_json(path.read_bytes())
            except ValidationError:
                raise HeadlandError(f"{path}: not a summary written by `headland run`") from None
            if summary.scenario == name or len(names) == 1:
                summaries[name] = summary.model_dump()
    if not summaries:
        raise HeadlandError(f"{directory}: no summary.json of {' or '.join(names[:3])}; give an earlier run's --out")
    return summaries


def compare_summaries(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    statuses = ({check["id"]: check["status"] for check in summary["checks"]} for summary in (before, after))
    return {
        "same_config": before["config_hash"] == after["reproduce"]["config_hash"],
        "checks": diff_mappings(*statuses),
        "metrics": diff_mappings(before["metrics"], after["metrics"]),
    }


def format_comparison(changes: Mapping[str, Any] | None, directory: Path) -> list[str]:
    if changes is None:
        return [f"Against {directory}: it has no run of this scenario"]
    config = "the same config" if changes["same_config"] else "another config"
    heading = f"Against {directory}, which had {config}: {len(changes['metrics']) or 'no'} metrics moved"
    return [heading, *format_changes(changes["checks"] + changes["metrics"])]
