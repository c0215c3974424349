"""The gateway: it deduplicates frames, timestamps their samples, and decodes counts to readings."""

from typing import NamedTuple

import numpy as np

from ....pipeline.kernels import kernel
from ..faults import round_to_resolution
from .node import compute_age_s, get_count_offset, get_sample
from .records import MISSING, Outbox, Radio


class Rows(NamedTuple):
    """Observation columns, with one row per reading."""

    messages: np.ndarray
    times_ms: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@kernel
def receive_frame(radio: Radio, index: int, received_s: int, arrival_s: int, outbox: Outbox) -> None:
    """Accept the pending frame of node `index`, unless it is a duplicate. A sequence gap does not block delivery."""
    node, session, counters = radio.nodes[index], radio.sessions[index], radio.counters[index]
    if node.boot_count != session.boot_count:
        session.boot_count, session.sequence, session.evicted = node.boot_count, 0, 0
    counters.evictions_reported += node.evicted - session.evicted
    session.evicted = node.evicted
    if node.sequence <= session.sequence:
        counters.repeats_dropped += 1
        return
    session.sequence = node.sequence
    for number in range(node.tail, node.frame_end):
        sample, delivery = get_sample(radio, node, number), outbox.deliveries[outbox.size[0]]
        # A store holds one value per sensor and timestamp, so equal timestamps are separated by 1 ms.
        session.newest_ms = max(1000 * (received_s - compute_age_s(node, sample, received_s)), session.newest_ms + 1)
        delivery.arrival_s, delivery.time_ms, delivery.node = arrival_s, session.newest_ms, index
        offset = get_count_offset(node, number)
        for sensor in range(node.sensor_count):
            outbox.counts[outbox.size[0], sensor] = radio.counts[offset + sensor]
        outbox.size[0] += 1
        sample.was_received = True
        counters.delivered += sample.reading_count
        counters.longest_wait_s = max(counters.longest_wait_s, arrival_s - sample.true_s)


@kernel
def decode_deliveries(radio: Radio, outbox: Outbox, order: np.ndarray, rows: Rows) -> int:
    """Write one message to `rows` for each delivery index in `order`, and return the row count."""
    row = 0
    for message in range(len(order)):
        delivery_index = order[message]
        delivery = outbox.deliveries[delivery_index]
        node = radio.nodes[delivery.node]
        for index in range(node.sensor_count):
            count = outbox.counts[delivery_index, index]
            if count != MISSING:
                resolution = radio.resolutions[node.first_sensor + index]
                rows.messages[row], rows.times_ms[row] = message, delivery.time_ms
                rows.columns[row] = radio.columns[node.first_sensor + index]
                rows.values[row] = round_to_resolution(count * resolution, resolution)
                row += 1
    return row
