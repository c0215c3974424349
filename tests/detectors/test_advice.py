from headland.detectors.advice import get_advice
from headland.detectors.registry import list_check_names, list_detectors
from headland.flows.assess import assess
from headland.flows.drills.contract_dataset import ContractDataset
from headland.pipeline.model.records import CONDITION_CHECKS


def test_every_built_in_fault_check_has_advice_for_each_of_its_quantities():
    missing = [
        (check, quantity)
        for detector in list_detectors()
        for check in set(list_check_names(detector)) - set(CONDITION_CHECKS)
        for quantity in detector.quantities
        if not get_advice(check, quantity)
    ]
    assert missing == []


def test_fault_findings_carry_a_likely_cause_and_an_action():
    catalogs, observations = ContractDataset.from_scenario()
    findings = assess(observations, {catalog.farm: catalog.sensors for catalog in catalogs}).findings
    faults = [finding for finding in findings if finding.check not in ("frost", "frost_watch", "threshold")]
    assert len({finding.check for finding in faults}) > 10
    assert all(finding.evidence["likely_cause"] and finding.evidence["action"] for finding in faults)
