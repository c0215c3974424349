"""Node firmware: it samples into a ring buffer, and retransmits the oldest samples until they are acknowledged."""

import math

import numpy as np

from ....pipeline.kernels import kernel
from .records import MISSING, Counters, Node, Radio, Sample

INITIAL_RETRY_S, MAX_RETRY_S = 15, 600
_MAX_COUNT = 2.0**31 - 1


@kernel
def read_clock_s(node: Node, now_s: int) -> float:
    """Return the node's clock at true time `now_s`, including its offset and drift."""
    return node.clock_zero_s + node.clock_rate * now_s


@kernel
def get_sample(radio: Radio, node: Node, number: int) -> Sample:
    return radio.samples[node.first_sample + number % node.capacity]


@kernel
def get_count_offset(node: Node, number: int) -> int:
    return node.first_count + number % node.capacity * node.sensor_count


@kernel
def compute_age_s(node: Node, sample: Sample, now_s: int) -> int:
    """Return the sample's age by the node's clock. The clock's offset cancels out."""
    return 0 if node.ages_at_sampling else round(read_clock_s(node, now_s) - sample.clock_s)


@kernel
def release_samples(radio: Radio, node: Node, end: int) -> int:
    """Drop the samples numbered below `end`, and return how many of their readings the gateway never received."""
    lost_count = 0
    for number in range(node.tail, end):
        sample = get_sample(radio, node, number)
        lost_count += 0 if sample.was_received else sample.reading_count
    node.tail = end
    if end >= node.frame_end:
        node.attempts = 0
    return lost_count


@kernel
def take_sample(radio: Radio, node: Node, counters: Counters, readings: np.ndarray, now_s: int) -> None:
    if node.head - node.tail == node.capacity:
        node.evicted += get_sample(radio, node, node.tail).reading_count
        counters.evicted += release_samples(radio, node, node.tail + 1)
    sample, offset = get_sample(radio, node, node.head), get_count_offset(node, node.head)
    sample.clock_s, sample.true_s = read_clock_s(node, now_s), now_s
    sample.reading_count, sample.was_received = 0, False
    for index in range(node.sensor_count):
        count = readings[radio.columns[node.first_sensor + index]] / radio.resolutions[node.first_sensor + index]
        if math.isnan(count):
            radio.counts[offset + index] = MISSING
        else:
            radio.counts[offset + index] = np.rint(min(max(count, -_MAX_COUNT), _MAX_COUNT))
            sample.reading_count += 1
    counters.readings += sample.reading_count
    node.head += 1


@kernel
def restart_node(radio: Radio, node: Node, counters: Counters, now_s: int) -> None:
    """Reset all state but `boot_count`, whose increment tells the gateway that the sequence restarts."""
    counters.lost_in_reboots += release_samples(radio, node, node.head)
    counters.reboots += 1
    node.boot_count, node.sequence, node.evicted = node.boot_count + 1, 0, 0
    node.clock_zero_s = -node.clock_rate * now_s


@kernel
def fill_frame(node: Node) -> None:
    """Prepare a frame. A retransmission keeps its sequence number and samples, so the gateway can deduplicate it."""
    if not node.attempts:
        node.sequence += 1
        node.frame_end = min(node.head, node.tail + node.samples_per_frame)
    node.attempts += 1


@kernel
def schedule_send_s(node: Node, now_s: int, jitter: float) -> int:
    """Return the next send time, ignoring the duty cycle. Retries use exponential backoff with jitter."""
    if node.attempts:
        return now_s + int(min(INITIAL_RETRY_S << min(node.attempts - 1, 8), MAX_RETRY_S) * (0.5 + jitter / 2))
    if node.tail < node.head:
        return now_s  # a backlog is sent immediately
    return now_s + node.report_every_s - (now_s - node.phase_s) % node.report_every_s
