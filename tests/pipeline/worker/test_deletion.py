from live_worker import AIR, SimulatedWorker, encode_observation

from headland.pipeline.notices import FarmDeletion, encode_notice


def test_a_deletion_applies_at_its_position_in_a_batch():
    worker, deletion = SimulatedWorker(), encode_notice(FarmDeletion(farm="farm"))
    worker.push_catalog(AIR)
    worker.publish([*(encode_observation(minute, {"air": -127}) for minute in range(4)), b'{"farm": "farm"}', deletion])
    assert (worker.processor.farms, worker.get_open_findings()) == ({}, {})
    assert {finding.check for finding in worker.findings.values()} == {"range", "deleted"}
    worker.publish([deletion, encode_observation(0)])
    assert list(worker.get_open_findings()) == ["uncataloged"]
