"""Runs the contract suite on every detector, alone and with all the others."""

from functools import cache
from itertools import product

import pytest

from headland.detectors import Check, Detector, Quantity, Words, close_finding, kernel, open_finding, record
from headland.detectors.registry import list_check_names, list_detectors
from headland.flows.assess import assess
from headland.flows.drills.contract import CLAUSES, ContractSuite
from headland.flows.drills.contract_dataset import ContractDataset
from headland.flows.scenario import Scenario
from headland.pipeline.model.records import FROST_CHECKS

DETECTOR_SETS = [*((detector,) for detector in list_detectors()), list_detectors()]
DOCUMENTED_CHECKS = ("range", "spike", "stuck", "noise", "bias", "drift", "silent", "clogged", "siting", "level")

build_dataset = cache(ContractDataset.from_scenario)


@cache
def build_suite(detectors):
    return ContractSuite(detectors, build_dataset())


def test_the_detectors_declare_the_named_checks_once_a_quantity():
    assert {name for detector in list_detectors() for name in list_check_names(detector)} >= {
        *DOCUMENTED_CHECKS,
        *FROST_CHECKS,
    }
    owners = [
        pair
        for detector in list_detectors()
        for pair in product(list_check_names(detector), detector.quantities - detector.witnesses)
    ]
    assert len(owners) == len(set(owners))


@pytest.mark.parametrize("clause", CLAUSES.values(), ids=lambda clause: clause.__name__)
@pytest.mark.parametrize(
    "detectors", DETECTOR_SETS, ids=lambda detectors: detectors[0].name if len(detectors) == 1 else "all"
)
def test_a_detector_satisfies_the_contract(detectors, clause):
    clause(build_suite(detectors))


def test_a_finding_has_an_id_of_its_own_and_its_times_in_order():
    catalogs, observations = build_dataset()
    findings = assess(observations, {catalog.farm: catalog.sensors for catalog in catalogs}, as_arrived=True).findings
    assert len({finding.id for finding in findings}) == len(findings) > 0
    assert all(finding.evidence["since"] <= finding.to_dict()["opened"] for finding in findings)
    assert all((finding.closed or finding.opened) >= finding.opened for finding in findings)


NO_FLAW, OPENS_NOTHING, LOOKS_AHEAD, BY_BATCH, FIRST_STATE, BY_SLOT = range(6)


@kernel
def scan_for_gusts(batch):
    """A gust is twice the reading before. One kernel has every flaw, so that it is compiled once."""
    for message in batch.messages:
        for row in range(message.first_row, message.end_row):
            slot = batch.slots[row]
            index = batch.watches[slot].place
            if index < 0:
                continue
            flaw = batch.tunings[index].flaw
            state = batch.states[0 if flaw == FIRST_STATE else index]
            baseline = batch.values[-1] if flaw == LOOKS_AHEAD else state.last
            is_skipped = flaw == OPENS_NOTHING or (flaw == BY_BATCH and row < 100) or (flaw == BY_SLOT and slot > 0)
            if batch.values[row] > 2 * baseline and not is_skipped:
                open_finding(batch, message, slot, 0, message.time_s, (batch.values[row], 0, 0, 0))
            else:
                close_finding(batch, message, slot, 0)
            state.last = batch.values[row]


class Gusts(Detector):
    name, order, flaw = "gusts", 70, NO_FLAW
    checks = (Check("gust"),)
    quantities = frozenset({Quantity.WIND_SPEED})
    tuning, state = record(flaw="i4"), record(last="f8")
    scan = staticmethod(scan_for_gusts)

    def tune(self, sensor, settings, farm_sensors):
        return (self.flaw,)

    def describe(self, alarm):
        return Words("gusts", {})


def describe_with_side_effect(self, alarm):
    self.last_s = alarm.time_s
    return Words("gusts", {})


@cache
def build_wind_dataset():
    """Use one farm, so that the dataset must clone it, and a rule for a detector that is not under test."""
    farm = {"beds": [], "station": ["wind_speed"]}
    scenario = {"name": "windy", "description": "", "plant": "farm", "start": "2026-03-05", "duration": "5d"}
    scenario |= {"tick": "1h", "settings": farm, "checks": [{"check": "spike", "enabled": False}]}
    return ContractDataset.from_scenario(Scenario.model_validate(scenario))


@pytest.mark.parametrize(
    ("flaw", "clause", "message"),
    [
        ({"flaw": OPENS_NOTHING}, ContractSuite.check_finds_something, "opens nothing"),
        ({"flaw": LOOKS_AHEAD}, ContractSuite.check_causality, "what comes after"),
        ({"flaw": BY_BATCH}, ContractSuite.check_batch_size, "findings differ, first gust on station.wind"),
        ({"flaw": BY_BATCH}, ContractSuite.check_duplicates, "findings differ"),
        ({"flaw": FIRST_STATE}, ContractSuite.check_farm_isolation, "findings differ"),
        ({"flaw": BY_SLOT}, ContractSuite.check_restarts, "findings differ"),
        ({"describe": describe_with_side_effect}, ContractSuite.check_state_size, "keeps `last_s` on itself"),
        ({"describe": lambda *_: Words("is nan", {})}, ContractSuite.check_non_finite_values, "message is 'is nan'"),
        (
            {"describe": lambda *_: Words("gusts", {"of": {1}})},
            ContractSuite.check_finds_something,
            "not JSON serializable",
        ),
        (
            {"describe": lambda _, alarm: Words(f"{alarm.figures[0] ** 2}", {})},
            ContractSuite.check_extreme_input,
            "OverflowError",
        ),
    ],
)
def test_a_flawed_detector_breaks_its_clause(flaw, clause, message):
    assert ContractSuite([Gusts()], build_wind_dataset()).run_clause(clause) is None
    assert message in ContractSuite([type("Flawed", (Gusts,), flaw)()], build_wind_dataset()).run_clause(clause)
