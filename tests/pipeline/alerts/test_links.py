"""Which alerts carry a link to their finding."""

import re
from functools import partial

import pytest
from alert_simulator import SMS_URL, WEBHOOK_URL, AlertSimulator

from headland.pipeline.access.links import build_link_url, verify_link

KEY, PUBLIC_URL, LOOPBACK_URL = (
    b"k" * 32,
    "https://frost-alerts.alder-brook-orchards.example.org",
    "http://127.0.0.1:8470",
)


def send_frosts(route_url, web_url, farm_count):
    """Return the findings' ids, the ids in the links that were sent, and the message count."""
    simulator = AlertSimulator(phone={"url": route_url})
    simulator.build_link = web_url and partial(build_link_url, web_url, KEY)
    simulator.restart()
    findings = [simulator.open_frost(2.0, onset_s=3600, farm=f"farm-{index}") for index in range(farm_count)]
    simulator.advance(30)
    codes = [code for message in simulator.sent["phone"] for code in re.findall(r"/a/(\S+)", message.body)]
    linked_ids = {verify_link(code, KEY, simulator.now_s).finding_id for code in codes}
    return {finding.id for finding in findings}, linked_ids, len(simulator.sent["phone"])


@pytest.mark.parametrize(
    ("route_url", "web_url", "farm_count"),
    [(WEBHOOK_URL, LOOPBACK_URL, 1), (WEBHOOK_URL, PUBLIC_URL, 10), (SMS_URL, PUBLIC_URL, 1)],
)
def test_each_alert_links_to_its_own_finding(route_url, web_url, farm_count):
    finding_ids, linked_ids, message_count = send_frosts(route_url, web_url, farm_count)
    assert (linked_ids, message_count) == (finding_ids, 1)


@pytest.mark.parametrize(("web_url", "farm_count"), [(LOOPBACK_URL, 1), (PUBLIC_URL, 40)])
def test_links_add_no_text_messages_to_a_long_batch_or_for_a_loopback_address(web_url, farm_count):
    assert send_frosts(SMS_URL, web_url, farm_count)[2] == send_frosts(SMS_URL, None, farm_count)[2]
    assert len(send_frosts(SMS_URL, web_url, farm_count)[1]) == (farm_count > 1)  # only the last, which is alone
