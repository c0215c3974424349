"""Reads an output directory, for the report and for scoring."""

import math
from pathlib import Path

import polars as pl

from ..catalog import Catalog, Sensor
from ..model.records import TIME
from ..model.times import ISO_TIME

_FINDING_COLUMNS = ("farm", "sensor", "check", "severity", "opened", "closed", "message")


class ResultsReader:
    """The tables of an output directory. All but `findings` are lazy scans, since they may not fit in memory."""

    def __init__(self, directory: Path, catalog: Catalog) -> None:
        self.catalog = catalog
        self.readings = pl.scan_parquet(directory / "readings.parquet", glob=False)
        self.outlook = pl.scan_parquet(directory / "frost.parquet", glob=False)
        self.findings = _read_findings(directory / "findings.jsonl")
        self.truth = None
        if (directory / "truth.parquet").exists():
            self.truth = pl.scan_parquet(directory / "truth.parquet", glob=False).with_columns(quality=pl.lit("good"))
        farms = self.readings.group_by("farm").agg(pl.len(), start=pl.min("time"), end=pl.max("time"))
        farms = farms.collect(engine="streaming").with_columns(start_s=to_epoch_s("start"), end_s=to_epoch_s("end"))
        self.farm_starts, self.farm_ends = farms["farm", "start_s"], farms["farm", "end_s"]
        totals = farms.select(pl.sum("len"), pl.min("start_s"), pl.max("end_s"))
        self.reading_count, self.first_s, self.last_s = totals.fill_null(0).row(0)

    def find_sensor(self, farm: str, name: str) -> Sensor | None:
        return next((sensor for sensor in self.catalog.get(farm, ()) if sensor.name == name), None)


def to_epoch_s(column: str) -> pl.Expr:
    return pl.col(column).dt.epoch("ms") / 1000


def _read_findings(path: Path) -> pl.DataFrame:
    """Return the findings with times as `opened_s`, `since_s` and `closed_s`, which is infinite if `is_open`."""
    evidence = pl.Struct(dict.fromkeys(("since", "likely_cause", "action"), pl.String))
    schema = pl.Schema(dict.fromkeys(_FINDING_COLUMNS, pl.String) | {"evidence": evidence})
    findings = pl.read_ndjson(path.read_bytes(), schema=schema) if path.stat().st_size else schema.to_frame()
    time_columns = ("opened", "closed", "since")
    return (
        findings.unnest("evidence")
        .with_columns(pl.col(time_columns).str.strptime(TIME, ISO_TIME, strict=False))
        .with_columns(
            opened_s=to_epoch_s("opened"),
            closed_s=to_epoch_s("closed").fill_null(math.inf),
            since_s=to_epoch_s("since").fill_null(to_epoch_s("opened")),
            is_open=pl.col("closed").is_null(),
        )
        .drop(time_columns)
    )
