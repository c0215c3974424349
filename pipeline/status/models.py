"""What the web application's pages and JSON API show. Times are in UTC, and values in standard units."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ..model.records import Severity

type QualityLabel = Literal["unassessed", "good", "suspect", "bad"]
type Action = Literal["acknowledge", "mute", "unmute", "false_alarm", "replaced"]


@dataclass(frozen=True)
class Health:
    """The state of the pipeline. While `problems` has an entry, a farm without findings may still be at risk."""

    is_kafka_up: bool
    is_influx_up: bool
    worker_count: int  # that reported recently
    lag: int  # messages that those workers have yet to read
    problems: list[str]  # one sentence each


@dataclass(frozen=True)
class FarmSummary:
    farm: str
    last_reading_at: datetime | None
    is_stale: bool  # it has no reading, or its newest is overdue
    frost_chance: float | None  # tonight's, from 0 to 1; None without a current outlook
    predicted_minimum_c: float | None
    open_finding_count: int
    severity: Severity | None  # of its worst open finding
    headline: str | None  # that finding's message
    open_checks: list[str]


@dataclass(frozen=True)
class FarmList:
    run: str
    runs: list[str]  # that have a farm which the token covers, without drills
    farms: list[FarmSummary]  # one page, worst first
    total_count: int  # of the farms that match the search
    as_of: datetime  # a large fleet's list is cached
    health: Health


@dataclass(frozen=True)
class Point:
    """A reading, or the aggregate of the readings in a bucket that starts at `time`."""

    time: datetime
    value: float  # of a bucket: the mean; the sum of an amount; the last of a direction or a state
    quality: QualityLabel  # of a bucket: the worst
    reason: str | None = None  # why it is not good
    minimum: float | None = None  # these two only for a bucket whose value is a mean
    maximum: float | None = None


@dataclass(frozen=True)
class SensorStatus:
    sensor: str
    quantity: str | None  # None if it is not in the catalog
    unit: str | None  # of the values here
    reported_unit: str | None  # the catalog's
    feature: str | None
    depth_m: float | None
    states: list[str] | None  # what the values 0, 1, 2 and so on stand for
    latest: Point | None
    is_stale: bool


@dataclass(frozen=True)
class FindingStatus:
    id: str
    run: str
    farm: str
    sensor: str  # `(farm)` for the whole farm
    check: str
    severity: Severity
    opened: datetime
    closed: datetime | None
    message: str
    evidence: dict[str, Any]
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    is_muted: bool = False
    muted_until: datetime | None = None  # None for a mute without an end


@dataclass(frozen=True)
class AirStatus:
    """The farm's coldest current thermometer, preferring those that are outdoors and not flagged."""

    sensor: str
    latest: Point
    is_stale: bool
    trend_c_per_h: float | None
    wet_bulb_c: float | None
    history: list[Point]  # the 24 hours up to `latest`


@dataclass(frozen=True)
class FrostOutlook:
    """The current outlook with the highest chance among the farm's thermometers."""

    sensor: str
    predicted_at: datetime
    chance: float
    predicted_minimum_c: float | None  # None when it is too warm for the model to run
    threshold_c: float | None
    expected_at: datetime | None


@dataclass(frozen=True)
class FarmDetail:
    run: str
    farm: str
    timezone: str
    last_reading_at: datetime | None
    is_stale: bool
    air: AirStatus | None
    frost: FrostOutlook | None  # None means unknown, not safe
    sensors: list[SensorStatus]
    open_findings: list[FindingStatus]  # worst first
    closed_findings: list[FindingStatus]  # the most recently opened, newest first
    health: Health
    alert_problem: str | None = None  # a sentence, if a live farm has no route or a failing one


@dataclass(frozen=True)
class RainHistory:
    gauge: SensorStatus
    totals_mm: list[tuple[datetime, float]]  # by the end of each bucket that had rain, without bad readings


@dataclass(frozen=True)
class SensorHistory:
    run: str
    farm: str
    timezone: str
    sensor: SensorStatus
    start: datetime
    end: datetime
    first_reading_at: datetime | None  # over all time
    bucket_s: float | None  # None if the points are single readings
    points: list[Point]
    findings: list[FindingStatus]  # that overlap the range, newest first
    rain: RainHistory | None  # None if the farm has no gauge, or the sensor is one or has no reading


@dataclass(frozen=True)
class FindingDetail:
    finding: FindingStatus
    timezone: str
    history: SensorHistory | None  # from before its onset to after its closing; None for a whole farm's finding
    actions: list[Action]  # that apply now, and that the credential permits
    health: Health


@dataclass(frozen=True)
class UncatalogedSensor:
    farm: str
    sensor: str
    latest: Point  # as reported, since its unit is unknown
    suggested_quantity: str | None
    suggested_unit: str | None
    suggested_depth_m: float | None
    suggested_cumulative: bool


@dataclass(frozen=True)
class RouteStatus:
    name: str
    severity: Severity
    delivered_at: datetime | None
    failing_since: datetime | None
    problem: str | None
    can_test: bool


@dataclass(frozen=True)
class Setup:
    sensors: list[UncatalogedSensor]
    omitted_farm_count: int  # that also have uncataloged sensors; request one by name
    units: dict[str, list[str]]  # the choices, by quantity, with the standard unit first
    routes: list[RouteStatus]  # empty if no alert is sent
    health: Health
    routes_error: str | None  # why the routes file was not reloaded; only for a token with every farm


@dataclass(frozen=True)
class DrillScore:
    drill: str
    case: str
    has_passed: bool
    recall: float | None
    false_alarms: float | None
    delay_s: float | None
    problem: str | None


@dataclass(frozen=True)
class DrillRun:
    time: datetime
    has_passed: bool
    scores: list[DrillScore]


@dataclass(frozen=True)
class DrillHistory:
    runs: list[DrillRun]  # newest first
    is_overdue: bool  # no run has finished in the last 26 hours
