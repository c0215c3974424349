"""The records that every part of Headland shares: observations, qualities, findings and results."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from .times import format_iso

LIVE = "live"  # the `run` of a real farm, and of any message that names none
DRILL_PREFIX = "drill-"  # begins the name of a run whose data expires
WHOLE_FARM = "(farm)"  # the `sensor` of a finding that concerns no single sensor
TIME = pl.Datetime("ms", "UTC")

# Observations in columns, a row a reading. Adjacent rows with one `message` number are one observation.
OBSERVATIONS = pl.Schema(
    {"message": pl.UInt32, "run": pl.String, "farm": pl.String, "time": TIME, "sensor": pl.String, "value": pl.Float64}
)
# Optional columns of observations, where a value overrides the catalog. `message_unit` is stated for a whole message.
READING_OPTIONS = pl.Schema(
    {
        "unit": pl.String,
        "message_unit": pl.String,
        "cumulative": pl.Boolean,
        "counter": pl.String,  # which of a device's running totals the value is
        "calibrated": pl.Boolean,  # the catalog's gain and offset do not apply
    }
)
SERIES = ["run", "farm", "sensor"]
ASSESSED = pl.Schema(
    {
        "run": pl.String,
        "farm": pl.String,
        "sensor": pl.String,
        "time": TIME,
        "value": pl.Float64,  # in the standard unit
        "quality": pl.UInt8,  # a provisional `Quality`
        "reason": pl.Categorical(),  # why it is not good
        "late": pl.Boolean,  # older than its sensor's newest reading, so perhaps a duplicate: a store keeps the first
    }
)
# The reasons that the engine itself gives. Every other is the name of a check, or is declared by a detector.
LATE, UNCATALOGED, UNCHECKED, COUNTER = ENGINE_REASONS = "late", "uncataloged", "unchecked", "counter"
FROST_COLUMNS = ("predicted_minimum_c", "chance", "threshold_c", "expected_at")  # of the frost output table
# Headland's own Parquet files and InfluxDB measurements, which an output table cannot be named after.
RESERVED_TABLE_NAMES = frozenset(
    {"readings", "truth", "findings", "sensors", "farms", "standing", "notices", "worker_health", "drill_scores"}
)

FROST_CHECKS = ("frost_watch", "frost", "frost_unknown")
CONDITION_CHECKS = (*FROST_CHECKS, "threshold")  # these report conditions on the farm, not a sensor's fault

type FarmKey = tuple[str, str]  # run and farm
Severity = Literal["info", "warning", "critical"]


class Quality(IntEnum):
    """Ordered so that the worse of two qualities is the greater."""

    UNASSESSED = 0
    GOOD = 1
    SUSPECT = 2
    BAD = 3


QUALITY_LABELS = pl.Series("quality", [quality.name.lower() for quality in Quality])


def label_quality_counts(counts: np.ndarray) -> dict[str, int]:
    """Return the nonzero `counts`, which are indexed by `Quality`, by label."""
    return {label: count for label, count in sorted(zip(QUALITY_LABELS, counts.tolist(), strict=True)) if count}


def build_output_schema(columns: Iterable[str]) -> pl.Schema:
    """Return the schema of a detector's output table. A column whose name ends in `_at` is a time."""
    values = {name: TIME if name.endswith("_at") else pl.Float64 for name in columns}
    return pl.Schema({**dict.fromkeys(SERIES, pl.String), "time": TIME, **values})


FROST_OUTLOOK = build_output_schema(FROST_COLUMNS)


def find_message_starts(observations: pl.DataFrame) -> np.ndarray:
    """Return the index of each observation's first row."""
    numbers = observations["message"].to_numpy()
    return np.flatnonzero(np.diff(numbers, prepend=~numbers[:1]))


def as_observations(readings: pl.DataFrame, run: str = LIVE) -> pl.DataFrame:
    """Convert `farm, time, sensor, value` rows to observations: one for each run of equal farm and time."""
    rows = readings.cast({"farm": pl.String, "time": TIME})
    schema = pl.Schema(OBSERVATIONS | {name: dtype for name, dtype in READING_OPTIONS.items() if name in readings})
    farms, times_ms = rows["farm"].hash().to_numpy(), rows["time"].to_physical().to_numpy()
    messages = np.ones(rows.height, np.uint32)
    messages[1:] = (farms[1:] != farms[:-1]) | (times_ms[1:] != times_ms[:-1])
    if "message_unit" in rows:
        messages[1:] |= np.diff(rows["message_unit"].rle_id().to_numpy())
    numbered = rows.with_columns(message=messages.cumsum(dtype=np.uint32), run=pl.lit(run))
    return numbered.select(schema.names()).cast(schema)


@dataclass(frozen=True, slots=True)
class Finding:
    """One episode of one check on one sensor."""

    run: str
    farm: str
    sensor: str
    check: str
    severity: Severity
    opened: datetime
    closed: datetime | None
    message: str
    evidence: dict[str, Any]

    @property
    def id(self) -> str:
        identity = json.dumps([self.run, self.farm, self.sensor, self.check, format_iso(self.opened)])
        return hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """Return a line of `findings.jsonl`."""
        return {
            "id": self.id,
            **({"run": self.run} if self.run != LIVE else {}),
            "farm": self.farm,
            "sensor": self.sensor,
            "check": self.check,
            "severity": self.severity,
            "opened": format_iso(self.opened),
            "closed": format_iso(self.closed) if self.closed else None,
            "message": self.message,
            "evidence": self.evidence,
        }

    @classmethod
    def from_dict(cls, line: dict[str, Any]) -> Self:
        opened = datetime.fromisoformat(line["opened"])
        closed = datetime.fromisoformat(line["closed"]) if line["closed"] else None
        series = line.get("run", LIVE), line["farm"], line["sensor"]
        return cls(*series, line["check"], line["severity"], opened, closed, line["message"], line["evidence"])


@dataclass(frozen=True, slots=True)
class Revision:
    """Downgrades a sensor's stored readings from `first` to `last` to `quality`. Late readings are exempt."""

    run: str
    farm: str
    sensor: str
    first: datetime
    last: datetime
    quality: Quality
    reason: str
