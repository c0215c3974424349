"""The fault drill: inject known faults into healthy readings, one at a time, and score them against the control."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...pipeline.catalog import Sensor
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import LIVE
from ...pipeline.model.times import DAY_S, HOUR_S
from ...pipeline.notices import Rule
from ...pipeline.text import align_columns
from ...producers.files.recording import Recording
from ...producers.simulation.farm.fleet import Fleet
from ...producers.simulation.farm.settings import Bed, FarmSettings
from ...producers.simulation.faults import FaultKind
from ..assess import Advance
from ..evaluation.scorecard import format_delay, format_percent
from ..evaluation.scoring import READING_KEY, FaultScore, merge_scores, score_faults
from .injection import InjectionCase, InjectionHarness, InjectionTarget, build_initial_state, group_by_farm

FAULT_KINDS: tuple[FaultKind, ...] = ("rail", "stuck", "drift", "noise", "bias", "spike", "dead")
FAULT_SIZES = {"drift": 0.05, "noise": 0.03, "bias": 0.08, "spike": 0.05}  # m3/m3 (per day for drift), either sign
RAIL_VALUES = (0.0, 0.72)  # a broken wire, and the full scale of a common probe
PROBE_COUNTS = (1, 2, 3)
MIN_READING_RECALL = 0.9
TICK_S, WARM_UP_S, FAULT_DURATION_S = 300.0, 2 * DAY_S, 4 * DAY_S
SEASON_START_S = datetime(2026, 4, 1, tzinfo=UTC).timestamp()


class CaseResult(NamedTuple):
    probe_count: int | None  # None for recorded readings
    case: str  # a fault kind, or "control"
    score: FaultScore
    passed: bool | None  # None if the case has no pass criterion

    def to_dict(self) -> dict[str, Any]:
        return {
            "probes": self.probe_count,
            "case": self.case,
            "fault_recall": self.score.fault_recall,
            "median_delay_s": self.score.median_delay_s,
            "holds": self.passed,
            **self.score.to_dict(),
        }

    def format_cells(self) -> tuple[str, ...]:
        score = self.score
        return (
            str(self.probe_count),
            self.case,
            f"{score.detected_count}/{len(score.detections)}" if score.detections else "-",
            format_percent(score.reading_recall),
            format_percent(score.reading_precision) if score.detections else "-",
            str(len(score.false_findings)),
            format_delay(score.median_delay_s),
            ", ".join(score.first_checks) or "-",
            {True: "holds", False: "FAILS", None: "-"}[self.passed],
        )


@dataclass(frozen=True)
class FaultDrill:
    seeds: range = range(1, 21)
    scale: float = 1.0  # multiplies FAULT_SIZES
    rules: Sequence[Rule] = ()
    advance: Advance = lambda _: None  # one step per injected fault

    def run_simulated(self, probe_counts: Sequence[int] = PROBE_COUNTS) -> list[CaseResult]:
        results = []
        for probe_count in probe_counts:
            harness = InjectionHarness.from_cases([simulate_case(seed, probe_count, self.rules) for seed in self.seeds])
            results += self._score_cases(harness, probe_count)
        return results

    def run_recorded(self, recording: Recording) -> list[CaseResult]:
        target = InjectionTarget("a soil_moisture probe", _is_probe, WARM_UP_S, FAULT_DURATION_S)
        by_farm, catalog = group_by_farm(recording), recording.final_catalog
        return list(self._score_cases(InjectionHarness.from_readings(by_farm, catalog, self.rules, self.seeds, target)))

    def _score_cases(self, harness: InjectionHarness, probe_count: int | None = None) -> Iterator[CaseResult]:
        for kind in FAULT_KINDS:
            scores = []
            for group_score in harness.run_trials(kind, partial(self._choose_size, kind)):
                scores.append(group_score)
                self.advance(len(group_score.detections))
            score = merge_scores(scores)
            yield CaseResult(probe_count, kind, score, _is_passing(kind, score))
        score = score_faults([], harness.control.findings, flagged=harness.control.flagged)
        # Recorded readings may contain real faults, so their control has no pass criterion.
        yield CaseResult(probe_count, "control", score, None if probe_count is None else not score.false_findings)

    def _choose_size(self, kind: FaultKind, seed: int) -> float | None:
        is_upward = seed % 2 == 0
        if kind in FAULT_SIZES:
            return self.scale * FAULT_SIZES[kind] * (1 if is_upward else -1)
        return RAIL_VALUES[is_upward] if kind == "rail" else None


def simulate_case(seed: int, probe_count: int, rules: Sequence[Rule] = ()) -> InjectionCase:
    """Simulate six days at a random date in the growing season, on a bed that is irrigated with probability 1/3."""
    rng = np.random.default_rng(seed)
    is_southern, is_irrigated = rng.random(2) < (0.25, 1 / 3)
    start_s = SEASON_START_S + DAY_S * (int(rng.integers(180)) + 182 * int(is_southern))
    soil = str(rng.choice(["loam", "silt_loam", "clay_loam"]))
    bed = Bed(name="bed1", soil=soil, probe_depths_m=(0.1,) * probe_count, irrigation_mm=20 if is_irrigated else 0)
    site = {"latitude": -38.0, "longitude": 145.0} if is_southern else {}
    fleet = Fleet(FarmSettings.model_validate({"name": f"seed-{seed}", "beds": [bed], **site}), seed, start_s, TICK_S)
    chunks = fleet.iter_chunks(round((WARM_UP_S + FAULT_DURATION_S) / TICK_S))
    readings = pl.concat(chunk.to_observations(LIVE) for chunk in chunks).select(*READING_KEY, "value")
    [(farm, sensors)] = fleet.catalog.items()
    probe, onset_s = next(filter(_is_probe, sensors)), start_s + WARM_UP_S + HOUR_S * int(rng.integers(24))
    return InjectionCase(seed, farm, build_initial_state(farm, sensors, rules), readings, probe, onset_s)


def format_fault_table(results: Sequence[CaseResult]) -> str:
    rows = [("probes", "case", "caught", "readings", "precision", "false", "delay", "first check", "bar")]
    rows += [result.format_cells() for result in results]
    if results[0].probe_count is not None:
        return "\n".join(align_columns(rows))
    note = "The control is your record untouched, so its findings may be true. `headland replay` lists them."
    return "\n".join([*align_columns([row[1:] for row in rows]), "", note])


def _is_passing(kind: FaultKind, score: FaultScore) -> bool:
    if kind == "dead":
        return all(detection.checks == ["silent"] for detection in score.detections)
    return (score.reading_recall or 0) >= MIN_READING_RECALL


def _is_probe(sensor: Sensor) -> bool:
    return sensor.quantity is Quantity.SOIL_MOISTURE
