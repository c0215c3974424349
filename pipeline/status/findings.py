"""Query a farm's findings."""

import json
from dataclasses import fields

import polars as pl

from ..alerts.routes import SEVERITY_RANKS
from ..influx.client import Influx, build_farm_filter, quote_string
from ..influx.lines import FINDING_STATUS, FINDINGS
from ..influx.queries import format_epoch_ms
from ..model.records import Finding
from ..model.times import to_datetime
from .common import NotFoundError, Row, iter_rows
from .models import FindingStatus

SELECT_STATUSES = f'SELECT last("open") AS "open", opened_ms, severity, message FROM {FINDING_STATUS}'


def build_open_statements(where: str) -> list[str]:
    """Return the statements whose tables `parse_open_findings` takes."""
    return [f"{SELECT_STATUSES} {where} GROUP BY *", f'SELECT * FROM {FINDINGS} {where} AND "open" = true']


def parse_open_findings(statuses: pl.DataFrame, details: pl.DataFrame) -> list[FindingStatus]:
    """Return the open findings, worst first. One that is older than InfluxDB's retention has no evidence."""
    by_id = {finding.id: finding for finding in map(parse_finding, iter_rows(details))}
    findings = []
    for row in iter_rows(statuses):
        if row["open"]:
            identity = row["run"], row["farm"], row["sensor"], row["check"], row["severity"]
            finding = Finding(*identity, to_datetime(row["opened_ms"] / 1000), None, row["message"], {})
            findings.append(by_id.get(finding.id) or to_finding_status(finding))
    return sorted(findings, key=lambda finding: (-SEVERITY_RANKS[finding.severity], -finding.opened.timestamp()))


def parse_finding(row: Row) -> FindingStatus:
    decoded = {"opened": format_epoch_ms(row["time"]), "evidence": json.loads(row["evidence"])}
    return to_finding_status(Finding.from_dict({**row, **decoded}))


def query_finding(influx: Influx, run: str, farm: str, finding_id: str) -> FindingStatus:
    where = build_farm_filter(run, farm)
    (table,) = influx.query([f'SELECT * FROM {FINDINGS} {where} AND "id" = {quote_string(finding_id)}'])
    if not table.is_empty():
        return parse_finding(table.row(0, named=True))
    for finding in query_open_findings(influx, run, farm):
        if finding.id == finding_id:
            return finding
    raise NotFoundError(f"farm {farm!r} has no finding {finding_id!r}")


def query_open_findings(influx: Influx, run: str, farm: str) -> list[FindingStatus]:
    return parse_open_findings(*influx.query(build_open_statements(build_farm_filter(run, farm))))


def to_finding_status(finding: Finding) -> FindingStatus:
    return FindingStatus(finding.id, **{field.name: getattr(finding, field.name) for field in fields(Finding)})
