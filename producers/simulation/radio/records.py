"""Record layouts of the radio's kernels. Times are whole seconds from the start of the run, unless named `_ms`."""

from typing import NamedTuple, Protocol

import numpy as np

from ....pipeline.structs import Int32, Records, UInt64

MISSING = np.iinfo(np.int32).min  # the count that encodes a missing reading
NEVER_S = 2**62
ALL_NODES = -1


class Node(Protocol):
    """Samples are numbered consecutively. The ring buffer holds the half-open range from `tail` to `head`."""

    first_sensor: int  # offsets into `Radio.columns`, `Radio.samples` and `Radio.counts`
    first_sample: int
    first_count: int
    sensor_count: int
    capacity: int
    samples_per_frame: int
    report_every_s: int
    phase_s: int
    tail: int
    head: int
    frame_end: int  # if `attempts` is not 0, the pending frame holds the samples from `tail` to here
    attempts: int
    boot_count: int
    sequence: int
    evicted: int
    next_send_s: int
    next_reboot: int  # index into `Radio.reboots`
    clock_zero_s: float
    clock_rate: float
    confirmed: bool
    ages_at_sampling: bool


class Sample(Protocol):
    clock_s: float
    true_s: int  # this and `was_received` are only for `Counters`
    reading_count: Int32
    was_received: bool


class Link(Protocol):
    key: UInt64
    plan_index: int  # the node's index within its farm
    last_arrival_s: int
    loss: float
    lost_acks: float
    duplicates: float
    delay_s: float


class Session(Protocol):
    """The gateway's state for one node."""

    boot_count: int
    sequence: int
    evicted: int
    newest_ms: int


class Counters(Protocol):
    """One node's statistics. The field names are keys in summary.json."""

    readings: int
    delivered: int
    evicted: int
    lost_in_reboots: int
    lost_on_air: int
    evictions_reported: int
    frames: int
    frames_lost: int
    frames_resent: int
    acks_lost: int
    repeats_dropped: int
    reboots: int
    longest_wait_s: int
    airtime_s: float


class RadioEvent(Protocol):
    """An outage or a reboot."""

    start_s: int
    end_s: int
    plan_index: int  # or ALL_NODES


class Delivery(Protocol):
    arrival_s: int
    time_ms: int
    node: int


class Radio(NamedTuple):
    nodes: Records[Node]  # this and the next three have one record per node
    links: Records[Link]
    sessions: Records[Session]
    counters: Records[Counters]
    samples: Records[Sample]  # all ring buffers, concatenated
    counts: np.ndarray  # the samples' readings, as multiples of the sensor's resolution
    columns: np.ndarray  # for each node's sensors, the column in the fleet's readings
    resolutions: np.ndarray  # indexed like `columns`
    airtimes_s: np.ndarray  # indexed by [plan_index, samples in the frame]
    outages: Records[RadioEvent]
    reboots: Records[RadioEvent]  # in time order


class Outbox(NamedTuple):
    """Samples that the gateway has received."""

    deliveries: Records[Delivery]
    counts: np.ndarray  # indexed by [delivery, sensor of the node]
    size: np.ndarray  # one element, so that kernels can update it
