"""The contract drill: metamorphic tests that transform a dataset in ways that must not change a detector's output."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from ...detectors.api import Detector
from ...detectors.engine import Engine
from ...detectors.engine.farm_state import FarmState
from ...detectors.registry import list_check_names
from ...pipeline.model.records import COUNTER
from ...pipeline.model.times import DAY_S, HOUR_S
from ...pipeline.notices import FarmCatalog, Rule
from ...pipeline.results.writer import ResultsWriter
from ..assess import Outcome
from ..evaluation.scoring import READING_KEY
from .contract_dataset import ContractDataset
from .injection import save_farm_state

RANDOM_SPLIT_ROUNDS = 4
MAX_STATE_BYTES = 2_000  # per sensor of the farm
EXTREME_FACTORS = [1.0] * 40 + [0.0, -1.0, 1e-300, 1e30, 1e300]
EXTREME_STEPS_S = [0.001, 1, HOUR_S, DAY_S, -10 * HOUR_S, 40 * DAY_S]


class ContractViolationError(Exception):
    """Raised by a failed clause, with the message that the drill prints."""


class ContractSuite:
    """Runs `detectors` on `dataset`. Each method in `CLAUSES` raises `ContractViolationError` if it fails."""

    def __init__(self, detectors: Sequence[Detector], dataset: ContractDataset) -> None:
        self._detectors, self._observations = detectors, dataset.observations
        self._checks = [name for detector in detectors for name in list_check_names(detector)]
        self._catalogs = [  # without the rules for detectors that are not under test
            catalog.model_copy(update={"rules": tuple(rule for rule in catalog.rules if rule.check in self._checks)})
            for catalog in dataset.catalogs
        ]
        self._message_ids = dataset.observations["message"].to_numpy()

    def run_clause(self, clause: Callable[[ContractSuite], None]) -> str | None:
        """Run `clause`, and return its violation message, or None if it passes."""
        try:
            clause(self)
        except ContractViolationError as violation:
            return str(violation)
        except Exception as error:  # any exception would crash a worker
            return f"it raised {type(error).__name__}: {error}"
        return None

    def check_finds_something(self) -> None:
        if not self._baseline.findings:
            message = "it opens nothing, so the rest proves little; give a scenario or record with its fault"
            raise ContractViolationError(message)
        _require_valid_findings(self._baseline)

    def check_batch_size(self) -> None:
        for splits in self._sample_splits():
            single_messages = range(splits[0], splits[0] + 30)
            _require_equal(self._run(self._split([*splits, *single_messages])), self._baseline)

    def check_causality(self) -> None:
        findings, times = self._baseline.findings, self._observations["time"]
        ends = [times[int(self._message_ids.searchsorted(splits[0]))] for splits in self._sample_splits()]
        for end in [*ends, *(finding.opened for finding in findings[:1])]:
            truncated = self._run([self._observations.filter(pl.col("time") <= end)])
            expected = [
                (finding.id, finding.closed if finding.closed and finding.closed <= end else None)
                for finding in findings
                if finding.opened <= end
            ]
            if [(finding.id, finding.closed) for finding in truncated.findings] != expected:
                raise ContractViolationError(f"its findings up to {end:%Y-%m-%d %H:%M} UTC depend on what comes after")

    def check_restarts(self) -> None:
        for splits in self._sample_splits():
            _require_equal(self._run(self._split(splits), restart=True), self._baseline)

    def check_duplicates(self) -> None:
        doubled = pl.concat([self._observations] * 2).sort("message", maintain_order=True)
        _require_equal(self._run([doubled]), self._baseline)
        batches = self._split(np.linspace(0, self._message_ids[-1], 7)[1:-1].tolist())
        redelivered = [item for batch in batches for item in (batch, *self._catalogs, batches[0], batch)]
        _require_equal(self._run(redelivered), self._baseline)

    def check_non_finite_values(self) -> None:
        count, rng = self._observations.height, np.random.default_rng(1)
        is_missing = rng.random(count) < 0.1
        is_missing[count // 5 : count // 4] = True
        non_finite = pl.Series(rng.choice([np.nan, np.inf, -np.inf], count)).scatter(range(0, count // 10, 2), None)
        values = non_finite.zip_with(pl.Series(is_missing), self._observations["value"])
        outcome = self._run([self._observations.with_columns(value=values)])
        _require_equal(outcome, self._run([self._observations.filter(~is_missing)]))
        _require_valid_findings(outcome)

    def check_farm_isolation(self) -> None:
        baseline = self._baseline
        for catalog in self._catalogs:
            farm, reordered = catalog.farm, catalog.model_copy(update={"sensors": catalog.sensors[::-1]})
            shuffled = self._observations.filter(farm=farm).sample(fraction=1, shuffle=True, seed=1).sort("message")
            findings = [finding for finding in baseline.findings if finding.farm == farm]
            tables = {name: table.filter(farm=farm) for name, table in baseline.tables.items()}
            expected = Outcome(baseline.readings.filter(farm=farm), findings, tables)
            _require_equal(self._run([shuffled], [reordered]), expected)

    def check_state_size(self) -> None:
        engine, catalog = Engine(self._detectors), self._catalogs[0]
        engine.apply(catalog)
        engine.assess(self._observations)
        states = FarmState.from_bytes(save_farm_state(engine, catalog.farm)).detector_states.values()
        size = sum(state.states.nbytes + state.farm_state.nbytes for state in states) / len(catalog.sensors)
        if size >= MAX_STATE_BYTES:
            message = f"it keeps {size:,.0f} bytes for each of the farm's sensors, and may {MAX_STATE_BYTES:,}"
            raise ContractViolationError(message)
        if attributes := [name for detector in self._detectors for name in vars(detector)]:
            message = f"it keeps `{attributes[0]}` on itself, where all farms share it and nothing saves it"
            raise ContractViolationError(message)

    def check_extreme_input(self) -> None:
        rng, observations = np.random.default_rng(2), self._observations
        factors = rng.choice(EXTREME_FACTORS, observations.height)
        times_ms = (1000 * rng.choice(EXTREME_STEPS_S, 1 + self._message_ids[-1])).astype(np.int64).cumsum()
        times = pl.Series(times_ms[self._message_ids]).cast(observations["time"].dtype)
        extreme = observations.with_columns(pl.col("value") * factors, time=times)
        outcome = self._run([extreme.filter(pl.col("time").dt.year() < 2200)])
        if any(finding.closed and finding.closed < finding.opened for finding in outcome.findings):
            raise ContractViolationError("a finding closes before it opens")
        if not outcome.frost["chance"].drop_nulls().is_between(0, 1).all():
            raise ContractViolationError("a chance of frost is not between 0 and 1")

    def check_disabling_rules(self) -> None:
        rules = tuple(Rule(check=name, enabled=False) for name in self._checks)
        catalogs = [catalog.model_copy(update={"rules": rules}) for catalog in self._catalogs]
        outcome = self._run([self._observations], catalogs)
        readings = outcome.readings.filter(pl.col("reason").ne_missing(COUNTER))  # the engine itself grades those
        if outcome.findings or set(readings["quality"]) != {"unassessed"}:
            raise ContractViolationError("it still judges readings")

    @cached_property
    def _baseline(self) -> Outcome:
        return self._run([self._observations])

    def _run(
        self, items: Iterable[FarmCatalog | pl.DataFrame], catalogs: Sequence[FarmCatalog] = (), restart: bool = False
    ) -> Outcome:
        """Assess `items` in one engine, so that the farms share its arrays. Optionally `restart` after each batch."""
        engine = Engine(self._detectors)
        with ResultsWriter() as results:
            for item in (*(catalogs or self._catalogs), *items):
                if isinstance(item, FarmCatalog):
                    engine.apply(item)
                else:
                    results.add(engine.assess(item))
                    engine = self._restart_engine(engine) if restart else engine
            return Outcome.from_results(results)

    def _restart_engine(self, engine: Engine) -> Engine:
        """Restore the farms' saved states into a new engine, in reverse order."""
        restarted = Engine(self._detectors)
        for catalog in reversed(self._catalogs):
            if restarted.restore(save_farm_state(engine, catalog.farm)):
                raise ContractViolationError("a restart closes a finding")
        return restarted

    def _sample_splits(self) -> Iterator[list[int]]:
        """Yield a list of 1 to 11 random message IDs per round."""
        rng = np.random.default_rng(0)
        for _ in range(RANDOM_SPLIT_ROUNDS):
            yield rng.integers(1, self._message_ids[-1], rng.integers(1, 12), endpoint=True).tolist()

    def _split(self, message_ids: Sequence[float]) -> list[pl.DataFrame]:
        """Split the observations into batches, starting a new one at each of `message_ids`."""
        rows = [0, *self._message_ids.searchsorted(sorted(message_ids)).tolist(), self._observations.height]
        return [self._observations[start:end] for start, end in pairwise(rows)]


CLAUSES: dict[str, Callable[[ContractSuite], None]] = {
    "It finds something in the story": ContractSuite.check_finds_something,
    "The size of a batch changes nothing": ContractSuite.check_batch_size,
    "Later data changes no earlier finding": ContractSuite.check_causality,
    "Saving and restoring changes nothing": ContractSuite.check_restarts,
    "A repeated reading or catalog changes nothing": ContractSuite.check_duplicates,
    "A value that is no number is a gap": ContractSuite.check_non_finite_values,
    "Other farms and the order within a message change nothing": ContractSuite.check_farm_isolation,
    "Its state is small, and all in the batch": ContractSuite.check_state_size,
    "Wild values and times break nothing": ContractSuite.check_extreme_input,
    "A rule turns it off": ContractSuite.check_disabling_rules,
}


def _require_equal(actual: Outcome, expected: Outcome) -> None:
    if actual.findings != expected.findings:
        differences = [finding for finding in actual.findings if finding not in expected.findings]
        differences += [finding for finding in expected.findings if finding not in actual.findings]
        first = min(differences, key=lambda finding: finding.opened)
        message = f"the findings differ, first {first.check} on {first.sensor} at {first.opened:%Y-%m-%d %H:%M} UTC"
        raise ContractViolationError(message)
    if not actual.readings.sort(READING_KEY).equals(expected.readings.sort(READING_KEY)):
        raise ContractViolationError("the readings' qualities differ")
    for name in actual.tables | expected.tables:
        rows = [Counter(outcome.tables.get(name, pl.DataFrame()).iter_rows()) for outcome in (actual, expected)]
        if rows[0] != rows[1]:
            raise ContractViolationError(f"the rows of the output table {name!r} differ")


def _require_valid_findings(outcome: Outcome) -> None:
    """Require that every finding serializes to strict JSON, and has a non-empty message without "nan"."""
    for finding in outcome.findings:
        json.dumps(finding.to_dict(), allow_nan=False)
        if not isinstance(finding.message, str) or not finding.message or "nan" in finding.message.split():
            raise ContractViolationError(f"a finding's message is {finding.message!r}")
