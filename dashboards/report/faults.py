"""Ranks the sensors that have a finding or a true fault, most severe first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ...pipeline.model.records import CONDITION_CHECKS, WHOLE_FARM
from ...pipeline.model.times import to_datetime
from ...pipeline.model.truth import TrueFault, match_faults

_KEY = ["farm", "sensor"]
_FAULT_SCHEMA = pl.Schema(
    {"farm": pl.String, "sensor": pl.String, "start_s": pl.Float64, "end_s": pl.Float64, "description": pl.String}
)


@dataclass(frozen=True)
class FaultySensor:
    """One sensor's findings and true faults, each sorted by priority. One of the two tables may be empty."""

    farm: str
    name: str
    state: str  # `open`, `missed` (a true fault raised no finding) or `closed`
    findings: pl.DataFrame
    faults: pl.DataFrame  # with `flagged_s`, when the first finding opened during each


class FaultRanking:
    def __init__(self, findings: pl.DataFrame, faults: Sequence[TrueFault]) -> None:
        severity = pl.col("severity").cast(pl.Enum(["critical", "warning", "info"]))
        duration_s = pl.col("closed_s") - pl.col("opened_s")
        self._findings = findings.filter(~pl.col("check").is_in(CONDITION_CHECKS)).sort(
            ~pl.col("is_open"), severity, -duration_s, -pl.col("opened_s"), *_KEY, "check"
        )
        self._faults = _build_fault_table(faults, self._findings)
        rows_by_state = {
            "open": self._findings.filter("is_open"),
            "missed": self._faults.filter(pl.col("flagged_s").is_null()),
            "closed": self._findings,
        }
        ranked = pl.concat(rows.select(*_KEY, state=pl.lit(state)) for state, rows in rows_by_state.items())
        self._ranked = ranked.unique(_KEY, keep="first", maintain_order=True)
        self.sensors = self._ranked.filter(pl.col("sensor") != WHOLE_FARM)
        self.farm_findings = self._findings.filter(sensor=WHOLE_FARM)

    def get_top_sensors(self, count: int) -> list[FaultySensor]:
        return self.get_sensors(self.sensors.head(count).select(_KEY).rows())

    def get_sensors(self, keys: Sequence[tuple[str, str]]) -> list[FaultySensor]:
        """Return those of `keys`, pairs of farm and sensor, that are ranked."""
        requested = pl.DataFrame(keys, dict.fromkeys(_KEY, pl.String), orient="row")
        sensors, findings, faults = (
            table.join(requested, on=_KEY, how="semi", maintain_order="left")
            for table in (self._ranked, self._findings, self._faults)
        )
        groups = [(table.partition_by(_KEY, as_dict=True), table.clear()) for table in (findings, faults)]
        return [
            FaultySensor(farm, name, state, *(tables.get((farm, name), empty) for tables, empty in groups))
            for farm, name, state in sensors.iter_rows()
        ]


def _build_fault_table(faults: Sequence[TrueFault], findings: pl.DataFrame) -> pl.DataFrame:
    """Return one row per fault, missed ones first. `flagged_s` is null if no finding matches the fault."""
    rows = []
    for fault in faults:
        end_s = fault.end.timestamp() if fault.end else math.inf
        rows.append((fault.farm, fault.sensor, fault.start.timestamp(), end_s, fault.description))
    table = pl.DataFrame(rows, _FAULT_SCHEMA, orient="row")
    latest_first = findings.join(table, on=_KEY, how="semi").sort("opened_s", descending=True)[*_KEY, "opened_s"]
    openings = ((farm, sensor, to_datetime(opened_s)) for farm, sensor, opened_s in latest_first.iter_rows())
    first_opened_s = dict(zip(match_faults(faults, openings), latest_first["opened_s"], strict=True))
    flagged_s = pl.Series("flagged_s", [first_opened_s.get(index) for index in range(len(faults))], pl.Float64)
    return table.with_columns(flagged_s).sort(pl.col("flagged_s").is_not_null(), "start_s", *_KEY, "description")
