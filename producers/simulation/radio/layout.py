"""Assigns sensors to nodes, and checks each link's capacity against the LoRaWAN limits of the EU868 band."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....pipeline.catalog import Sensor
from ....pipeline.errors import HeadlandError, format_unknown_name
from ....pipeline.model.quantities import QUANTITY_SPECS
from ....pipeline.model.times import format_duration
from .settings import NodeSettings, RadioSettings

DUTY_CYCLE = 0.01  # of the sub-band that holds the three default channels
FRAMING_BYTES = 13


HEADER_BYTES = 5  # a boot count, a sequence number and a count of evicted readings
AGE_BYTES = 3  # in seconds


class DataRate(NamedTuple):
    spreading_factor: int
    bandwidth_hz: float
    payload_bytes: int  # the maximum application payload


DATA_RATES = (
    DataRate(12, 125e3, 51),
    DataRate(11, 125e3, 51),
    DataRate(10, 125e3, 51),
    DataRate(9, 125e3, 115),
    DataRate(8, 125e3, 242),
    DataRate(7, 125e3, 242),
    DataRate(7, 250e3, 242),
)


def compute_airtime_s(payload_bytes: int, rate: DataRate) -> float:
    """Return the time on air by Semtech AN1200.13: coding rate 4/5, CRC, explicit header, 8 preamble symbols."""
    spreading = rate.spreading_factor
    bits_per_symbol = spreading - 2 if spreading >= 11 else spreading  # the low data rate optimisation
    bits = 8 * (payload_bytes + FRAMING_BYTES) - 4 * spreading + 44
    return 2**spreading / rate.bandwidth_hz * (20.25 + 5 * math.ceil(bits / (4 * bits_per_symbol)))


@dataclass(frozen=True)
class NodePlan:
    name: str
    sensor_indices: list[int]  # indices of its sensors in the farm's catalog
    sample_bytes: int
    data_rate: int
    buffer: int
    loss: float

    @property
    def samples_per_frame(self) -> int:
        return (DATA_RATES[self.data_rate].payload_bytes - HEADER_BYTES) // self.sample_bytes

    def compute_airtime_s(self, sample_count: int) -> float:
        return compute_airtime_s(HEADER_BYTES + sample_count * self.sample_bytes, DATA_RATES[self.data_rate])


def get_resolution(sensor: Sensor) -> float:
    return sensor.resolution or QUANTITY_SPECS[sensor.quantity].resolution or 0.001


def plan_nodes(radio: RadioSettings, sensors: Sequence[Sensor], tick_s: float) -> list[NodePlan]:
    """Return one plan per node. Raise `HeadlandError` for an unknown or duplicate name, or an overloaded link."""
    features = [sensor.feature or sensor.name for sensor in sensors]
    node_by_feature: dict[str, NodeSettings] = {}
    for node in radio.nodes:
        for feature in node.features or [node.name]:
            if feature not in features:
                raise HeadlandError(format_unknown_name("feature", feature, set(features)))
            if feature in node_by_feature:
                raise HeadlandError(f"the feature {feature!r} is on two nodes")
            node_by_feature[feature] = node
    implicit = [NodeSettings(name=feature) for feature in dict.fromkeys(features) if feature not in node_by_feature]
    plans = []
    for node in [*radio.nodes, *implicit]:
        if any(plan.name == node.name for plan in plans):
            raise HeadlandError(f"two nodes are named {node.name!r}")
        indices = [index for index, feature in enumerate(features) if feature in (node.features or [node.name])]
        sample_bytes = AGE_BYTES + sum(_get_reading_bytes(sensors[index]) for index in indices)
        merged = radio.model_copy(update=node.model_dump(include={"data_rate", "buffer", "loss"}, exclude_none=True))
        plans.append(NodePlan(node.name, indices, sample_bytes, merged.data_rate, merged.buffer, merged.loss))
        _check_capacity(plans[-1], radio, tick_s)
    names = [plan.name for plan in plans]
    for event in (*radio.outages, *radio.reboots):
        if event.node is not None and event.node not in names:
            raise HeadlandError(format_unknown_name("node", event.node, names))
    return plans


def _get_reading_bytes(sensor: Sensor) -> int:
    spec = QUANTITY_SPECS[sensor.quantity]
    return 2 if (spec.maximum - spec.minimum) / get_resolution(sensor) < 2**15 else 4


def _check_capacity(plan: NodePlan, radio: RadioSettings, tick_s: float) -> None:
    node = f"node {plan.name!r}"
    if not plan.samples_per_frame:
        raise HeadlandError(
            f"{node} needs {HEADER_BYTES + plan.sample_bytes} bytes for one sample, and a frame at data rate"
            f" {plan.data_rate} holds {DATA_RATES[plan.data_rate].payload_bytes}; raise its data_rate"
        )
    if plan.buffer * tick_s < radio.report_every_s:
        required = math.ceil(radio.report_every_s / tick_s)
        raise HeadlandError(f"{node} takes {required} samples between reports, and its buffer holds {plan.buffer}")
    attempts = 1 / ((1 - plan.loss) * (1 - radio.lost_acks)) if radio.confirmed else 1.0
    sample_count = min(plan.samples_per_frame, plan.buffer)
    min_tick_s = attempts * math.ceil(plan.compute_airtime_s(sample_count) / DUTY_CYCLE) / sample_count
    if tick_s < min_tick_s:
        raise HeadlandError(
            f"{node} samples every {format_duration(tick_s)}, and at data rate {plan.data_rate} its link carries"
            f" one sample in {math.ceil(min_tick_s)} s; raise its data_rate or the tick"
        )
