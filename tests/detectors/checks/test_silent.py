"""The silent check, on a farm whose nodes transmit separately and with delays."""

from datetime import timedelta

import numpy as np
from farms import assess_in_process
from series import START_S, make_sensor, to_day

from headland.detectors.checks.silent import DETECTOR
from headland.flows.assess import build_catalog_notices
from headland.producers.simulation.radio.network import Network
from headland.producers.simulation.radio.settings import RadioSettings

CATALOG = {"farm": [make_sensor(name, "soil_moisture", interval_s=300) for name in "abcdef"]}
LOSSY_LINK = {"loss": 0.3, "lost_acks": 0.1, "delay": "1min", "data_rate": 2}


def simulate_findings(days, failure_day=None, **radio):
    readings = np.full((288 * days, 6), 0.3)
    if failure_day:
        readings[288 * failure_day :, 0] = np.nan
    network = Network(RadioSettings(**radio), CATALOG, 1, START_S, 300)
    stream = [*build_catalog_notices(CATALOG), network.send_readings(readings, "live"), network.finish("live")]
    return assess_in_process(stream, [DETECTOR]).findings


def test_lossy_link_neither_causes_nor_masks_a_finding():
    [finding] = simulate_findings(10, failure_day=8, **LOSSY_LINK)
    assert (finding.sensor, finding.closed) == ("a", None)
    assert 3 < 24 * (to_day(finding.opened) - 8) < 4.5


def test_outage_finding_closes_when_backlog_catches_up():
    [finding] = simulate_findings(3, outages=[{"at": "1d", "lasts": "10h", "node": "b"}], **LOSSY_LINK)
    assert finding.sensor == "b"
    assert timedelta(0) < finding.closed - finding.opened < timedelta(hours=7)


def test_interleaved_backlogs_give_at_most_one_finding_per_sensor():
    findings = simulate_findings(4, outages=[{"at": "1d", "lasts": "22h"}], **LOSSY_LINK | {"data_rate": 5})
    assert len(findings) == len({finding.sensor for finding in findings}) > 0
    assert all(finding.closed for finding in findings)


def test_upload_delay_is_learned_and_failure_is_still_detected():
    findings = simulate_findings(12, failure_day=10, report_every="12h")
    [finding] = [finding for finding in findings if to_day(finding.opened) > 2]
    assert (finding.sensor, int(to_day(finding.opened))) == ("a", 10)
