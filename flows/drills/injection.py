"""Inject faults into healthy readings, and collect what the detectors report beyond the fault-free control."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import polars.selectors as cs

from ...detectors.api import LOOK_BACK_S
from ...detectors.engine import Engine
from ...pipeline.catalog import Catalog, Sensor
from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import CONDITION_CHECKS, LIVE, READING_OPTIONS, Finding, as_observations
from ...pipeline.model.times import format_duration
from ...pipeline.notices import Rule
from ...pipeline.results.writer import ResultsWriter
from ...producers.files.recording import Recording
from ...producers.simulation.faults import Fault, FaultKind
from ..assess import build_catalog_notices
from ..evaluation.scoring import READING_KEY, FaultScore, score_faults, select_flagged_readings
from .faulty_readings import get_times_s, has_totals, inject_fault

FARMS_PER_GROUP = 20
MIN_FAULT_READINGS = 4
READINGS_PER_BATCH = 1_000_000

type FarmReadings = dict[str, pl.DataFrame]


class InjectionCase(NamedTuple):
    """A window of a healthy farm's readings, with the sensor and onset time for one fault."""

    seed: int
    farm: str
    state: bytes  # the farm's serialized engine state before `readings`
    readings: pl.DataFrame
    sensor: Sensor
    onset_s: float


class DetectionResults(NamedTuple):
    findings: list[Finding]
    flagged: pl.DataFrame  # keys of the suspect and bad readings


class InjectionTarget(NamedTuple):
    """Which recorded sensors are eligible for a fault, and the data required before and after its onset."""

    description: str  # such as "a soil_moisture probe"
    is_eligible: Callable[[Sensor], bool]
    warm_up_s: float
    fault_duration_s: float


class InjectionHarness(NamedTuple):
    groups: Sequence[Sequence[InjectionCase]]  # the cases in a group have distinct farms and share one engine
    control: DetectionResults  # without any injected fault

    @classmethod
    def from_cases(cls, cases: Sequence[InjectionCase]) -> Self:
        """Build a harness from `cases`, whose farms must be distinct."""
        groups = list(batched(cases, FARMS_PER_GROUP, strict=False))
        inputs = (([case.state for case in group], [case.readings for case in group]) for group in groups)
        return cls(groups, _merge_results([_run_detectors(states, readings) for states, readings in inputs]))

    @classmethod
    def from_readings(
        cls, by_farm: FarmReadings, catalog: Catalog, rules: Sequence[Rule], seeds: range, target: InjectionTarget
    ) -> Self:
        """Sample a sensor and an onset per seed, avoiding any real faults that the readings contain."""
        states = {farm: build_initial_state(farm, catalog[farm], rules) for farm in by_farm}
        controls = {farm: _run_detectors([states[farm]], [readings]) for farm, readings in by_farm.items()}
        candidates = [
            (farm, sensor, onsets_s)
            for farm, readings in by_farm.items()
            for sensor in filter(target.is_eligible, catalog[farm])
            if not has_totals(readings, sensor)  # which a fault's size does not apply to
            if len(onsets_s := _find_onsets_s(readings, sensor.name, controls[farm].findings, target))
        ]
        if not candidates:
            duration = format_duration(target.warm_up_s + target.fault_duration_s)
            raise HeadlandError(f"--readings needs {target.description} with {duration} of readings and no finding")
        cases = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            farm, sensor, onsets_s = candidates[rng.integers(len(candidates))]
            cases.append(InjectionCase(seed, farm, states[farm], by_farm[farm], sensor, float(rng.choice(onsets_s))))
        trimmed = {case.seed: case for case in _trim_cases(cases, target.fault_duration_s)}
        return cls([[trimmed[seed]] for seed in seeds], _merge_results(list(controls.values())))

    def run_trials(self, kind: FaultKind, get_size: Callable[[int], float | None]) -> Iterator[FaultScore]:
        """Inject a `kind` fault of size `get_size(case.seed)` into every case, and yield the score of each group.

        Findings and flags that the control also has are excluded.
        """
        control_ids = {finding.id for finding in self.control.findings}
        for cases in self.groups:
            faults = [Fault(case.farm, case.sensor, kind, case.onset_s, size=get_size(case.seed)) for case in cases]
            modified, affected = zip(
                *map(inject_fault, (case.readings for case in cases), faults, strict=True), strict=True
            )
            results = _run_detectors([case.state for case in cases], modified)
            findings = [finding for finding in results.findings if finding.id not in control_ids]
            excluded = pl.concat(self._select_control_flags(case) for case in cases)
            faulty = pl.concat(affected).join(excluded, on=READING_KEY, how="anti")
            flagged = results.flagged.join(excluded, on=READING_KEY, how="anti")
            yield score_faults([fault.as_truth() for fault in faults], findings, faulty, flagged)

    def _select_control_flags(self, case: InjectionCase) -> pl.DataFrame:
        """Return only those in the case's window: years of flags from a broken probe would slow the join."""
        times = case.readings["time"]
        return self.control.flagged.filter(pl.col("time").is_between(times[0], times[-1]), farm=case.farm)


def build_initial_state(farm: str, sensors: Sequence[Sensor], rules: Sequence[Rule]) -> bytes:
    """Return the serialized engine state of a farm that has a catalog and no readings."""
    engine = Engine()
    engine.apply(*build_catalog_notices({farm: sensors}, rules))
    return save_farm_state(engine, farm)


def save_farm_state(engine: Engine, farm: str) -> bytes:
    state = engine.save((LIVE, farm))
    assert state, f"no catalog was applied for farm {farm!r}"
    return state


def group_by_farm(recording: Recording) -> FarmReadings:
    """Return the readings of each farm in the catalog, sorted by time, without nulls or NaNs."""
    batches = (item for item in recording.iter_batches() if isinstance(item, pl.DataFrame))
    option_columns = cs.by_name(READING_OPTIONS, require_all=False)
    readings = pl.concat((batch.select(*READING_KEY, "value", option_columns) for batch in batches), how="diagonal")
    return {
        str(farm): partition.drop_nulls("value").drop_nans("value").sort("time", maintain_order=True)
        for (farm,), partition in readings.partition_by("farm", as_dict=True).items()
        if farm in recording.final_catalog
    }


def _run_detectors(states: Sequence[bytes], readings: Sequence[pl.DataFrame]) -> DetectionResults:
    engine = Engine()
    for state in states:
        engine.restore(state)
    with ResultsWriter() as results:
        for batch in _split_batches(pl.concat(readings)):
            results.add(engine.assess(batch))
        return DetectionResults(results.list_findings(), select_flagged_readings(results.scan_readings()))


def _split_batches(readings: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Split at message boundaries, because readings with the same timestamp must be assessed together."""
    observations = as_observations(readings)
    message_ids = observations["message"].to_numpy()
    start_rows = np.unique(message_ids.searchsorted(message_ids[::READINGS_PER_BATCH])).tolist()
    return (observations[start:end] for start, end in pairwise([*start_rows, len(message_ids)]))


def _merge_results(parts: Sequence[DetectionResults]) -> DetectionResults:
    findings = [finding for part in parts for finding in part.findings]
    return DetectionResults(findings, pl.concat(part.flagged for part in parts))


def _trim_cases(cases: Sequence[InjectionCase], fault_duration_s: float) -> Iterator[InjectionCase]:
    """Trim each case to a window around its onset, replacing earlier readings with a snapshot of the engine state.

    One pass computes all snapshots. Findings revise at most `LOOK_BACK_S` back, so no fault affects earlier readings.
    """
    engine, assessed_rows = Engine(), {}
    for case in sorted(cases, key=lambda case: case.onset_s):
        window_s = [case.onset_s - LOOK_BACK_S, case.onset_s + fault_duration_s]
        start, end = get_times_s(case.readings).searchsorted(window_s).tolist()
        if case.farm not in assessed_rows:
            engine.restore(case.state)
        for batch in _split_batches(case.readings[assessed_rows.get(case.farm, 0) : start]):
            engine.assess(batch)
        assessed_rows[case.farm] = start
        yield case._replace(state=save_farm_state(engine, case.farm), readings=case.readings[start:end])


def _find_onsets_s(readings: pl.DataFrame, sensor: str, findings: list[Finding], target: InjectionTarget) -> np.ndarray:
    """Return the sensor's timestamps whose warm-up and fault windows have data and overlap none of its findings."""
    times_s = np.unique(get_times_s(readings.filter(sensor=sensor)))
    if not len(times_s):
        return times_s
    starts_s, ends_s = times_s - target.warm_up_s, times_s + target.fault_duration_s
    is_usable = (starts_s >= times_s[0]) & (ends_s <= times_s[-1])
    is_usable &= np.searchsorted(times_s, ends_s) - np.arange(len(times_s)) >= MIN_FAULT_READINGS
    for finding in findings:
        if finding.sensor == sensor and finding.check not in CONDITION_CHECKS:
            closed_s = finding.closed.timestamp() if finding.closed else np.inf
            is_usable &= (ends_s < finding.opened.timestamp()) | (starts_s > closed_s)
    return times_s[is_usable]
