"""Discrete-event simulation of each node, the gateway, and the link's loss, duplication and delay, in true time."""

import math

import numpy as np

from ....pipeline.kernels import kernel
from ....pipeline.structs import Records
from ..prng import sample_uniform
from .gateway import receive_frame
from .layout import DUTY_CYCLE
from .node import fill_frame, release_samples, restart_node, schedule_send_s, take_sample
from .records import ALL_NODES, NEVER_S, Link, Node, Outbox, Radio, RadioEvent

_FRAME, _ACK, _COPY, _DELAY, _JITTER = range(5)  # independent random streams


@kernel
def _sample_link(link: Link, now_s: int, stream: int) -> float:
    return sample_uniform(link.key, 5 * now_s + stream)


@kernel
def _is_frame_delivered(link: Link, outages: Records[RadioEvent], now_s: int) -> bool:
    for outage in outages:
        is_affected = outage.plan_index == ALL_NODES or outage.plan_index == link.plan_index
        if is_affected and outage.start_s <= now_s < outage.end_s:
            return False
    return _sample_link(link, now_s, _FRAME) >= link.loss


@kernel
def _sample_arrival_s(link: Link, now_s: int, airtime_s: float) -> int:
    """Return when a received frame reaches the pipeline, after an exponential delay. Each link is FIFO."""
    delay_s = -link.delay_s * math.log(_sample_link(link, now_s, _DELAY))
    link.last_arrival_s = max(link.last_arrival_s, now_s + math.ceil(airtime_s + delay_s))
    return link.last_arrival_s


@kernel
def _send_frame(radio: Radio, index: int, outbox: Outbox) -> None:
    """Transmit one frame if the node has buffered samples, and schedule the next transmission within the duty cycle."""
    node, link, counters = radio.nodes[index], radio.links[index], radio.counters[index]
    now_s, airtime_s = node.next_send_s, 0.0
    if node.tail < node.head:
        fill_frame(node)
        airtime_s = radio.airtimes_s[link.plan_index, node.frame_end - node.tail]
        counters.frames += 1
        counters.frames_resent += node.attempts > 1
        counters.airtime_s += airtime_s
        is_done = not node.confirmed
        if _is_frame_delivered(link, radio.outages, now_s):
            arrival_s = _sample_arrival_s(link, now_s, airtime_s)
            for _ in range(2 if _sample_link(link, now_s, _COPY) < link.duplicates else 1):
                receive_frame(radio, index, now_s, arrival_s, outbox)
            is_done = is_done or _sample_link(link, now_s, _ACK) >= link.lost_acks
            counters.acks_lost += not is_done
        else:
            counters.frames_lost += 1
        if is_done:
            counters.lost_on_air += release_samples(radio, node, node.frame_end)
    allowed_s = now_s + math.ceil(airtime_s / DUTY_CYCLE)
    node.next_send_s = max(allowed_s, schedule_send_s(node, now_s, _sample_link(link, now_s, _JITTER)))


@kernel
def _find_next_reboot_s(radio: Radio, node: Node, plan_index: int) -> int:
    while node.next_reboot < len(radio.reboots):
        event = radio.reboots[node.next_reboot]
        if event.plan_index == ALL_NODES or event.plan_index == plan_index:
            return event.start_s
        node.next_reboot += 1
    return NEVER_S


@kernel
def _run_until(radio: Radio, index: int, end_s: int, outbox: Outbox) -> None:
    node = radio.nodes[index]
    while True:
        reboot_s = _find_next_reboot_s(radio, node, radio.links[index].plan_index)
        if min(reboot_s, node.next_send_s) >= end_s:
            return
        if reboot_s <= node.next_send_s:
            restart_node(radio, node, radio.counters[index], reboot_s)
            node.next_reboot += 1
        else:
            _send_frame(radio, index, outbox)


@kernel
def step_network(radio: Radio, readings: np.ndarray, first_s: int, tick_s: int, end_s: int, outbox: Outbox) -> None:
    """Sample `readings[tick, sensor]`, and process every transmission and reboot before `end_s`."""
    for index in range(len(radio.nodes)):
        for tick in range(len(readings)):
            now_s = first_s + tick * tick_s
            _run_until(radio, index, now_s, outbox)
            take_sample(radio, radio.nodes[index], radio.counters[index], readings[tick], now_s)
        _run_until(radio, index, end_s, outbox)
