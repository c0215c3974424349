"""Scenario settings of a farm's radio network."""

from typing import Annotated

from pydantic import Field

from ....pipeline.model.names import Name
from ....pipeline.model.times import DAY_S, HOUR_S, MINUTE_S
from ....pipeline.strict import Seconds, Strict

Probability = Annotated[float, Field(ge=0, lt=1)]
DataRateIndex = Annotated[int, Field(ge=0, le=6)]
SampleCount = Annotated[int, Field(ge=1, le=10_000)]


class NodeSettings(Strict):
    """A node that serves several features, or overrides the radio's settings."""

    name: Name
    features: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The features, such as beds, whose sensors it serves. If omitted, the feature with the node's name."""
    data_rate: DataRateIndex | None = None
    """Overrides the radio's `data_rate`."""
    buffer: SampleCount | None = None
    """Overrides the radio's `buffer`."""
    loss: Probability | None = None
    """Overrides the radio's `loss`."""


class Reboot(Strict):
    at_s: Seconds = Field(alias="at")
    """The time from the start of the run."""
    node: str | None = None
    """The node that reboots. If omitted, every node."""


class Outage(Strict):
    at_s: Seconds = Field(alias="at")
    """The time from the start of the run."""
    lasts_s: Seconds = Field(alias="lasts", gt=0)
    node: str | None = None
    """The unreachable node. If omitted, the gateway is down."""


class RadioSettings(Strict):
    """Nodes that sample at every tick, and the LoRaWAN link to their gateway."""

    nodes: tuple[NodeSettings, ...] = ()
    """Explicit nodes. Every other feature gets a node with the feature's name."""
    data_rate: DataRateIndex = 5
    """The EU868 data rate, from 0 (longest range) to 6 (highest throughput)."""
    buffer: SampleCount = 288
    """A node's buffer capacity in samples. A sample is one reading of each of its sensors."""
    report_every_s: Seconds = Field(15 * MINUTE_S, alias="report_every", ge=1, le=DAY_S)
    """The transmission interval of a node with no backlog."""
    confirmed: bool = True
    """Whether a frame is retransmitted until it is acknowledged, or sent once."""
    loss: Probability = 0.0
    """The probability that a frame is lost."""
    lost_acks: Probability = 0.0
    """The probability that an acknowledgement is lost."""
    duplicates: Probability = 0.0
    """The probability that a frame arrives twice."""
    delay_s: Seconds = Field(0.0, alias="delay", le=HOUR_S)
    """The mean delay from the gateway's antenna to the pipeline."""
    outages: tuple[Outage, ...] = ()
    """Periods in which every frame is lost."""
    reboots: tuple[Reboot, ...] = ()
    """A reboot clears the node's buffer, and resets its clock and sequence number."""
    clock_error_h: Annotated[float, Field(ge=-1e6, le=1e6)] = 0.0
    """The offset of the nodes' clocks; positive is ahead."""
    clock_drift_ppm: Annotated[float, Field(ge=-50_000, le=50_000)] = 0.0
    """The rate error of the nodes' clocks; positive is fast."""
    ages_at_sampling: bool = False
    """Simulates a firmware bug: a sample's age is recorded at sampling time, so it is always 0."""
